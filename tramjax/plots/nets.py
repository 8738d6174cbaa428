"""Pictures of one net."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from tramjax.nets.binary import Trajectory
from tramjax.nets.weights import Weights
from tramjax.plots.style import COLOURS, literal

_OFF, _ON = "#f0f0f0", "#404040"
MOST_LABELS = 24


def trajectories(
    ax: Axes,
    net: Weights,
    actual: Trajectory,
    target: Trajectory,
    *,
    names: tuple[str, str] = ("actual", "target"),
) -> None:
    """One pattern's actual trajectory, and beside it its target with the flipped bits ringed."""
    steps = np.arange(max(int(actual.end), int(target.end)) + 1)
    ran, wanted = (np.asarray(p.states)[np.minimum(steps, int(p.end))].T for p in (actual, target))
    offset = len(steps) + 1
    both = np.hstack([ran, np.full((len(ran), 1), np.nan), wanted])
    edges = [np.arange(size + 1) - 0.5 for size in both.shape[::-1]]
    shades = ListedColormap([_OFF, "#a0a0a0", _ON])
    ax.pcolormesh(*edges, both, cmap=shades, vmin=-1, vmax=1, edgecolors="white", linewidth=0.5)
    neuron, step = np.nonzero(ran != wanted)
    ring: dict[str, Any] = {"marker": "o", "mfc": "none", "mec": COLOURS[1], "mew": 2, "ls": ""}
    ax.plot(step + offset, neuron, **ring)
    shown = steps[:: 1 + len(steps) // 9]
    ax.set_xticks([*shown, *(shown + offset)], [*shown, *shown])
    endings = [
        f"stable from step {int(p.end)}" if p.stable else "does not settle"
        for p in (actual, target)
    ]
    top = ax.secondary_xaxis("top")
    titles = [f"{literal(name)}\n{ending}" for name, ending in zip(names, endings, strict=True)]
    top.set_ticks([steps.mean(), steps.mean() + offset], titles)
    top.tick_params(length=0)
    _label(ax.yaxis, _neuron_names(net))
    ax.set(xlabel="step", ylabel="neuron", ylim=(len(ran) - 0.5, -0.5))
    key = [
        Patch(fc=_ON, label="+1"),
        Patch(fc=_OFF, label="-1"),
        Line2D([], [], label="flipped", **ring),
    ]
    ax.legend(handles=key, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def weights(ax: Axes, net: Weights) -> None:
    """All weights: a row for each neuron, a column for each source."""
    matrix = np.column_stack([net.recurrent, net.input, net.bias])
    reach = np.abs(matrix).max() or 1
    image = ax.imshow(
        matrix, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest"
    )
    neurons, inputs = net.input.shape
    for edge in (net.hidden, neurons, neurons + inputs):
        ax.axvline(edge - 0.5, color="black", linewidth=0.8)
    ax.axhline(net.hidden - 0.5, color="black", linewidth=0.8)
    _label(ax.yaxis, _neuron_names(net))
    _label(ax.xaxis, [*_neuron_names(net), *(f"x{j}" for j in range(inputs)), "bias"])
    ax.set(xlabel="from (h hidden, y output, x input)", ylabel="to")
    ax.figure.colorbar(image, ax=ax, label="weight")


def basins(ax: Axes, attractors: pd.DataFrame) -> None:
    """For each pattern of `analysis.attractors`' table, where its states lead."""
    kinds = np.select(
        [attractors.period == 0, attractors.from_start, attractors.period == 1], [3, 0, 1], 2
    )
    names = ("the start's attractor", "other fixed points", "other cycles", "no cycle found")
    shares = attractors.groupby(["pattern", kinds]).basin.sum().unstack(fill_value=0)
    for kind in shares:
        below = shares.loc[:, :kind].sum(axis=1) - shares[kind]
        ax.bar(shares.index, shares[kind], bottom=below, color=COLOURS[kind], label=names[kind])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="input pattern", ylabel="share of all states")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _neuron_names(net: Weights) -> list[str]:
    return [f"h{i}" for i in range(net.hidden)] + [f"y{k}" for k in range(net.outputs)]


def _label(axis: Any, names: list[str]) -> None:
    ticks = np.arange(len(names))
    if len(names) > MOST_LABELS:
        ticks = np.intersect1d(ticks, np.asarray(MaxNLocator(8).tick_values(0, len(names)), int))
    axis.set_ticks(ticks, [names[tick] for tick in ticks])
