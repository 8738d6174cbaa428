"""Pictures of drawings and motions, and of what nets make of them, in the file's units."""

import math
from collections.abc import Mapping, Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tramjax.errors import InputError
from tramjax.nets.base import Net
from tramjax.plots.style import COLOURS, literal, new_figure, shared_legend
from tramjax.traces.motion import ARRIVAL_DURATIONS, Motion
from tramjax.traces.orbits import Cycle
from tramjax.traces.repertoire import JUDGED_LAPS, Repertoire
from tramjax.traces.trace import Drawn, Trace, write
from tramjax.traces.verdicts import GRID, Verdict, grid_of, judge

MOST_PANELS = 6


def fit(task: Drawn, net: Net, title: str = "", verdict: Verdict | None = None) -> Figure:
    """Return the figure that `trace fit --plot` draws, for any kind of task."""
    if isinstance(task, Repertoire):
        return sheet(task, net, title, verdict or judge(net, task))
    if isinstance(task, Motion):
        paths, steps = np.asarray(task.paths), task.paths.shape[1]
        runs = task.runs(net, jnp.vstack([paths[:, 0], task.grid]))[:, : ARRIVAL_DURATIONS * steps]
        ticks = task.stride * (task.period or 1), "time" if task.period else "row"
        return _paths(task, paths, np.asarray(runs), ticks, title)
    assert isinstance(task, Trace)
    if task.coordinates == 2:
        return overview(task, net, title)
    runs = jnp.stack([net.rollout(start, task.steps) for start in [task.points[0], *grid_of(task)]])
    return _paths(task, np.asarray(task.points)[None], np.array(runs), (1, "step"), title)


def _paths(
    task: Drawn, given: np.ndarray, runs: np.ndarray, ticks: tuple[float, str], title: str
) -> Figure:
    """Plot the paths in space, and each coordinate in time. The first runs start as `given` do."""
    figure = new_figure(12, 5.5, title)
    given, runs = task.to_pixels(given), task.to_pixels(np.nan_to_num(runs).clip(-20, 20))
    names, own = [literal(name) for name in task.axes], runs[: len(given)]
    left, right = np.ravel(figure.subfigures(1, 2))  # type: ignore[arg-type]
    space = left.add_subplot(projection="3d" if task.coordinates > 2 else None)
    kinds = (
        ("given", given, {"color": "0.75", "lw": 3}),
        ("net, from new starts", runs[len(given) :], {"color": COLOURS[4], "lw": 0.6}),
        ("net, from their starts", own, {"color": COLOURS[0], "lw": 1}),
    )
    for label, paths, style in kinds:
        for path in paths:
            axes = path.T[:3] if task.coordinates > 1 else (ticks[0] * np.arange(len(path)), path)
            (line,) = space.plot(*axes, marker="o", ms=3, markevery=[0], **style)
        line.set_label(label)
    labels = names if task.coordinates > 1 else [ticks[1], *names]
    space.set(**dict(zip(("xlabel", "ylabel", "zlabel"), labels, strict=False)))
    left.legend(loc="outside lower center", ncols=3, frameon=False)
    panels = right.subplots(min(task.coordinates, MOST_PANELS), sharex=True, squeeze=False)[:, 0]
    times = ticks[0] * np.arange(given.shape[1])
    for axis, ax in enumerate(panels):
        for _, paths, style in kinds[::2]:
            ax.plot(times, paths[:, : len(times), axis].T, **style)
        ax.set_ylabel(names[axis])
    panels[-1].set_xlabel(ticks[1])
    return figure


def rollout(ax: Axes, trace: Trace, pen: ArrayLike | None = None) -> None:
    """Plot the drawing in grey, and over it a pen's points, which are given in normalised units."""
    ax.plot(*trace.to_pixels(trace.reference).T, color="0.75", lw=2.5, label="drawing")
    if pen is not None:
        ax.plot(*trace.to_pixels(pen).T, color=COLOURS[0], lw=0.7, label="net")
    corners = np.vstack([trace.reference, GRID])
    low, high = trace.to_pixels(np.array([corners.min(axis=0) - 0.4, corners.max(axis=0) + 0.4]))
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    ax.set(xlabel="x, pixels", ylabel="y, pixels")


def starts(ax: Axes, trace: Trace, net: Net) -> None:
    """Plot rollouts from the 4 x 4 grid, each with its start and its first step marked."""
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


def overview(trace: Trace, net: Net, title: str) -> Figure:
    """Plot the drawing, the net's rollout, and the rollouts from the grid of starts."""
    figure = new_figure(12, 4.8, title)
    axes = figure.subplots(1, 3, sharey=True)
    rollout(axes[0], trace)
    rollout(axes[1], trace, trace.rollout(net, trace.points[0]))
    starts(axes[2], trace, net)
    for ax, name in zip(
        axes, ("the drawing", "a run five drawings long", "from 16 starts"), strict=True
    ):
        ax.set_title(name, fontsize="medium")
        ax.label_outer()
    shared_legend(axes[2], "lower", 4)
    return figure


def ink(ax: Axes, strokes: Sequence[np.ndarray], drawing: Sequence[np.ndarray] = ()) -> None:
    """Plot strokes in pixels, such as those of `traces.write`, over a drawing's strokes in grey."""
    for label, lines, colour, width in (
        ("drawing", drawing, "0.8", 4),
        ("net", strokes, COLOURS[0], 1),
    ):
        gap = np.full((1, 2), np.nan)
        points = np.vstack([gap, *(part for line in lines for part in (line, gap))])
        ax.plot(*points.T, ".-", color=colour, lw=width, ms=width, mew=0, label=label)
    ax.set_aspect("equal", adjustable="datalim")
    ax.yaxis.set_inverted(True)


def sheet(repertoire: Repertoire, net: Net, title: str, verdict: Verdict) -> Figure:
    """Plot each drawing, under three laps of the net's ink."""
    figure, axes = _panels(repertoire.cues, title)
    for cue, (name, ax) in enumerate(zip(repertoire.names, axes, strict=True)):
        drawn = write(net, repertoire, name, steps=JUDGED_LAPS * int(repertoire.lengths[cue]))
        ink(ax, drawn, repertoire.strokes(cue))
        found = verdict.each[name]
        outcome = f"{name}: {found.score:.2f}" + ("" if found.solved else ", failed")
        ax.set_title(literal(outcome), fontsize="medium")
    figure.supxlabel("x, pixels", fontsize="medium")
    figure.supylabel("y, pixels", fontsize="medium")
    shared_legend(axes[0])
    return figure


def hidden_cycles(cycles: Mapping[str, Cycle], title: str) -> Figure:
    """Plot each cycle's states in two principal components; and if several, all together."""
    runs = {name: cycle.states for name, cycle in cycles.items()}
    if not all(run.shape[1] > 1 and np.isfinite(run).all() for run in runs.values()):
        raise InputError("this net has no hidden state of two or more finite values to draw")
    figure, axes = _panels(len(runs) + (len(runs) > 1), title)
    for index, (name, ax) in enumerate(zip(runs, axes, strict=False)):
        _components(ax, name, {index: runs[name]})
    if len(runs) > 1:
        _components(axes[-1], "all", dict(enumerate(runs.values())))
    figure.supxlabel("first principal component of the state", fontsize="medium")
    figure.supylabel("second", fontsize="medium")
    return figure


def _components(ax: Axes, name: str, runs: dict[int, np.ndarray]) -> None:
    states = np.vstack(list(runs.values()), dtype=float)
    centre = states.mean(axis=0)
    variances, directions = np.linalg.eigh(np.cov(states.T))
    for index, run in runs.items():
        colour = COLOURS[index % len(COLOURS)]
        ax.plot(*((run - centre) @ directions[:, [-1, -2]]).T, lw=0.7, color=colour)
    share = variances[-2:].sum() / max(variances.sum(), 1e-30)
    ax.set_title(literal(f"{name}: {share:.0%} of variance"), fontsize="medium")


def _panels(count: int, title: str) -> tuple[Figure, list[Axes]]:
    columns = min(count, math.ceil(math.sqrt(1.8 * count)))
    rows, side = math.ceil(count / columns), max(2.0, 6 / columns)
    figure = new_figure(side * columns + 1.5, side * rows + 1, title)
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
