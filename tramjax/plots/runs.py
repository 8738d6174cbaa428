"""Pictures of training runs."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tramjax.errors import InputError
from tramjax.plots.nets import weights
from tramjax.plots.style import COLOURS, line_style, literal, new_figure
from tramjax.training.driver import Result
from tramjax.training.seeds import Runs

CostName = Literal["iterations", "learning_steps", "presentations", "neuron_updates"]
MOST_CURVES = 12


def learning_curves(ax: Axes, result: Result) -> None:
    """The error against the iteration, for one run or for the first dozen of a batch."""
    if result.history is None:
        raise InputError("this run kept no history: train with history=200, say")
    history = result.history
    iteration, error, held_out = (
        np.reshape(column, (-1, column.shape[-1]))[:MOST_CURVES]
        for column in (history.iteration, history.error, history.validation_error)
    )
    curves = {"training": error}
    if not np.array_equal(error, held_out, equal_nan=True):
        curves["validation"] = held_out
    for index, (name, values) in enumerate(curves.items()):
        lines = ax.plot(
            iteration.T, values.T, color=COLOURS[index], alpha=max(1 / len(values), 0.45), lw=1.2
        )
        lines[0].set_label(name if len(values) == 1 else f"{name}, {len(values)} seeds")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="iteration", ylabel="error", xlim=(0, None), ylim=(0, None))
    ax.legend(frameon=False)


def success(ax: Axes, results: Mapping[str, Result], cost: CostName = "iterations") -> None:
    """For each named batch of seeds, the share that was solved within a given cost."""
    spent = {
        name: np.maximum(
            np.ravel(r.iterations if cost == "iterations" else getattr(r.cost, cost)), 1
        )
        for name, r in results.items()
    }
    least, most = (
        min(s.min() for s in spent.values()) / 1.3,
        max(s.max() for s in spent.values()) * 1.3,
    )
    for index, (name, result) in enumerate(results.items()):
        solved = np.ravel(result.solved)
        counts = np.append(np.arange(solved.sum() + 1), solved.sum())
        label = f"{literal(name)}: {solved.sum()} of {solved.size}"
        x = [least, *np.sort(spent[name][solved]), most]
        ax.plot(x, counts / solved.size, drawstyle="steps-post", label=label, **line_style(index))
    ax.set(xscale="log", xlabel=cost.replace("_", " "), ylabel="seeds solved", ylim=(-0.02, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False, fontsize="small")


def overview(runs: Runs, title: str) -> Figure:
    """Learning curves, success over seeds, and the best net's weights."""
    several = len(runs.seeds) > 1
    figure = new_figure(4.4 * (2 + several), 3.8)
    axes = figure.subplots(1, 2 + several)
    figure.suptitle(literal(title))
    learning_curves(axes[0], runs.results)
    if several:
        success(axes[1], {"solved": runs.results})
    weights(axes[-1], runs.best.net)
    axes[-1].set_title(f"seed {runs.seeds[runs.best_index]}", fontsize="medium")
    return figure
