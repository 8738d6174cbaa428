"""Pictures of drawings, and of what nets draw. All are in the drawing's pixels, with y down."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tramjax.plots.style import COLOURS, literal, new_figure
from tramjax.traces.task import Trace
from tramjax.traces.verdicts import GRID


def rollout(ax: Axes, trace: Trace, pen: Any = None) -> None:
    """The drawing in grey, and over it a pen's points in normalised units."""
    ax.plot(*trace.to_pixels(trace.reference).T, color="0.75", lw=2.5, label="drawing")
    if pen is not None:
        ax.plot(*trace.to_pixels(pen).T, color=COLOURS[0], lw=0.7, label="net")
    corners = np.vstack([trace.reference, GRID])
    low, high = trace.to_pixels(np.array([corners.min(axis=0) - 0.4, corners.max(axis=0) + 0.4]))
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    ax.set(xlabel="x, pixels", ylabel="y, pixels")


def starts(ax: Axes, trace: Trace, net: Any) -> None:
    """Rollouts from the 4 x 4 grid, each with its start and its first step marked."""
    pens = np.array([net.rollout(start, len(trace.points)) for start in GRID])
    gaps = np.full((len(pens), 1, 2), np.nan)
    rollout(ax, trace, np.hstack([pens, gaps]).reshape(-1, 2))
    ax.lines[-1].set(linewidth=0.4, alpha=0.7)
    ax.plot(*trace.to_pixels(pens[:, 0]).T, "o", ms=5, color=COLOURS[3], label="start")
    ax.plot(
        *trace.to_pixels(pens[:, 1]).T,
        "^",
        ms=5,
        color=COLOURS[4],
        mec="k",
        mew=0.4,
        label="first step",
    )


def overview(trace: Trace, net: Any, title: str) -> Figure:
    """The drawing, the net's rollout, and the grid of starts."""
    figure = new_figure(12, 4.2)
    figure.suptitle(literal(title))
    axes = figure.subplots(1, 3, sharey=True)
    rollout(axes[0], trace)
    rollout(axes[1], trace, trace.rollout(net, trace.points[0]))
    starts(axes[2], trace, net)
    for ax, name in zip(
        axes, ("the drawing", "five drawings' steps", "from 16 starts"), strict=True
    ):
        ax.set_title(name, fontsize="medium")
        ax.label_outer()
    figure.legend(
        *axes[2].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    return figure
