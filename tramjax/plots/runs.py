"""Pictures of training runs, and of a small net's weights and trajectories."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogFormatter, MaxNLocator, PercentFormatter

from tramjax.analysis.statistics import columns_of
from tramjax.errors import InputError
from tramjax.nets.binary import Trajectory
from tramjax.nets.rate import RateNet
from tramjax.nets.weights import Weights
from tramjax.plots.style import COLOURS, line_style, literal
from tramjax.training.driver import Result
from tramjax.training.seeds import Runs

CostName = Literal["iterations", "learning_steps", "presentations", "neuron_updates", "updates"]
MOST_CURVES = 12
_OFF, _ON = "#f0f0f0", "#404040"
MOST_LABELS = 24


def learning_curves(ax: Axes, result: Result) -> None:
    """Plot the error against the iteration, for one run or for the first dozen of a batch."""
    if result.history is None:
        raise InputError("this run kept no history: train with history=200, say")
    history = result.history
    iteration, error, validation_error = (
        np.reshape(column, (-1, column.shape[-1]))[:MOST_CURVES]
        for column in (history.iteration, history.error, history.validation_error)
    )
    errors, runs = {"training": error}, np.size(result.best_iteration)
    if not np.array_equal(error, validation_error, equal_nan=True):
        errors["validation"] = validation_error
    for index, (name, values) in enumerate(errors.items()):
        lines = ax.plot(
            iteration.T, values.T, color=COLOURS[index], alpha=max(1 / len(values), 0.45), lw=1.2
        )
        lines[0].set_label(name if len(values) == 1 else f"{name}, {len(values)} of {runs} runs")
    kept = (np.ravel(v)[:MOST_CURVES] for v in (result.best_iteration, result.validation_error))
    ax.plot(*kept, "o", color="black", markersize=4, clip_on=False, label="the net that is kept")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="iteration", ylabel="error", xlim=(0, None), ylim=(0, None))
    ax.legend(frameon=False)


def success(
    ax: Axes, table: Mapping[str, Any], cost: CostName = "iterations", by: str = "rule"
) -> None:
    """Plot the share of seeds solved within each cost, from `compare`'s or `tabulate`'s table."""
    spent, solved = np.asarray(table[cost], float).clip(1), np.asarray(table["solved"], bool)
    names = np.asarray(table[by], object) if by in table else np.full(len(spent), "solved")
    known = spent[np.isfinite(spent)]
    least, most = (known.min() / 1.3, known.max() * 1.3) if known.size else (np.nan, np.nan)
    for index, name in enumerate(dict.fromkeys(names)):
        x, count = np.sort(spent[solved & (names == name)]), (names == name).sum()
        shares = np.append(np.arange(len(x) + 1), len(x)) / count
        label = f"{literal(name)}: {len(x)} of {count}"
        ax.plot([least, *x, most], shares, drawstyle="steps-post", label=label, **line_style(index))
    ax.set(xscale="log", xlabel=cost.replace("_", " "), ylabel="seeds solved", ylim=(-0.02, 1.02))
    ax.xaxis.set(major_formatter=LogFormatter(), minor_formatter=LogFormatter())
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False, fontsize="small")


def overview(runs: Runs, title: str) -> Figure:
    """Plot the learning curves, the success over seeds, and the best net's weights."""
    several = len(runs.seeds) > 1
    panels = 1 + several + isinstance(runs.results.net, Weights | RateNet)
    figure = Figure(figsize=(4.4 * panels, 3.8))  # finding a layout would double the time to draw
    margins = {"left": 0.17 / panels, "right": 1 - 0.12 / panels, "bottom": 0.16, "top": 0.84}
    axes = figure.subplots(1, panels, squeeze=False, gridspec_kw=margins | {"wspace": 0.27})[0]
    figure.suptitle(literal(title))
    learning_curves(axes[0], runs.results)
    if several:
        success(axes[1], columns_of(runs))
    if isinstance(best := runs.best.net, Weights | RateNet):
        weights(axes[-1], best)
        axes[-1].set_title(f"seed {runs.seeds[runs.best_index]}", fontsize="medium")
    return figure


def trajectories(
    ax: Axes,
    net: Weights,
    actual: Trajectory,
    target: Trajectory,
    *,
    names: tuple[str, str] = ("actual", "target"),
) -> None:
    """Plot one pattern's actual trajectory, and beside it the target with its changes ringed."""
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
    label_ticks(ax.yaxis, _neuron_names(net))
    ax.set(xlabel="step", ylabel="neuron", ylim=(len(ran) - 0.5, -0.5))
    key = [
        Patch(fc=_ON, label="+1"),
        Patch(fc=_OFF, label="-1"),
        Line2D([], [], label="differs from\nthe left", **ring),
    ]
    ax.legend(handles=key, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def weights(ax: Axes, net: Weights | RateNet) -> None:
    """Plot all the weights, with a row for each neuron and a column for each source."""
    matrix = np.asarray(net.matrix())
    limit = np.abs(matrix).max() or 1
    image = ax.imshow(
        matrix, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest"
    )
    neurons, inputs = len(matrix), net.sizes.inputs
    for edge in (net.hidden, neurons, neurons + inputs):
        ax.axvline(edge - 0.5, color="black", linewidth=0.8)
    ax.axhline(net.hidden - 0.5, color="black", linewidth=0.8)
    label_ticks(ax.yaxis, _neuron_names(net))
    label_ticks(ax.xaxis, [*_neuron_names(net), *(f"x{j}" for j in range(inputs)), "bias"])
    ax.set(xlabel="from (h hidden, y output, x input)", ylabel="to")
    ax.figure.colorbar(image, ax=ax, label="weight")


def _neuron_names(net: Weights | RateNet) -> list[str]:
    return [f"h{i}" for i in range(net.hidden)] + [f"y{k}" for k in range(net.sizes.outputs)]


def label_ticks(axis: Any, names: list[str]) -> None:
    ticks = np.arange(len(names))
    if len(names) > MOST_LABELS:
        ticks = np.intersect1d(ticks, np.asarray(MaxNLocator(8).tick_values(0, len(names)), int))
    axis.set_ticks(ticks, [names[tick] for tick in ticks])
