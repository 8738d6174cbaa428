"""Pictures of what is found inside a net: its attractors, fixed points or automaton."""

import textwrap
from collections.abc import Sequence

import jax
import numpy as np
import pandas as pd
from jaxtyping import PyTree
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.ticker import MaxNLocator
from scipy.sparse.csgraph import shortest_path

from tramjax.analysis.models import Basins, Cycles, Findings, Machine, Points
from tramjax.errors import InputError
from tramjax.nets.stationary import FixedPoints, as_rows
from tramjax.plots.style import COLOURS, literal, new_figure
from tramjax.plots.traces import hidden_cycles
from tramjax.tasks.automata import MOST_DRAWN, Automaton

MOST_TRAJECTORIES = 16
MOST_ARROWS = 12
"""With more transitions than this, a dead state, which rejects for ever, is left out."""
MOST_NAMES = 6
RADIUS = 0.3
SPACING = 1.7
BEND = 0.18
LAYOUT_STARTS, LAYOUT_ITERATIONS = 20, 200


def findings(found: Findings, title: str = "") -> Figure:
    """Return a whole figure of what `analysis.analyse` found."""
    figure = new_figure(7, 6)
    ax = figure.subplots()
    match found:
        case Machine():
            automaton(ax, found.built(), found.symbols, found.answers)
            side = 6 + 0.3 * len(found.answers)
            figure.set_size_inches(side, 1 + side * min(ax.get_data_ratio(), 1))
            title += "\nThe minimal automaton. A state shows its output."
        case Cycles():
            return hidden_cycles(found.cycles, f"{title}: its cycles in hidden space".lstrip(": "))
        case Basins():
            basins(ax, found.attractors)
            figure.set_size_inches(9, 4)
        case Points():
            name = next(iter(found.points))
            fixed_points(ax, found.points[name], found.trajectories[name])
            title += f"\nFixed points while the input is held at {name}"
    figure.suptitle(literal(title.strip()))
    return figure


def basins(ax: Axes, attractors: pd.DataFrame) -> None:
    """Plot where the states lead, for each pattern in the table of `analysis.attractors`."""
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


def fixed_points(ax: Axes, points: FixedPoints, trajectories: PyTree = None) -> None:
    """Plot the points and the saddles' unstable directions, in the states' principal components.

    `trajectories` are states as `analysis.hidden_states` gives them. A 3D Axes shows three
    components, and any other two.
    """
    one = jax.tree.map(lambda leaf: np.zeros(leaf.shape[1:], leaf.dtype), points.states)
    places, paths = as_rows(points.states, one), []
    if trajectories is not None:
        leaf, model = (jax.tree.leaves(tree)[0] for tree in (trajectories, one))
        steps = leaf.shape[leaf.ndim - model.ndim - 1]
        paths = list(as_rows(trajectories, one).reshape(-1, steps, places.shape[1]))
    cloud = np.vstack([places, *paths])
    centre, count = cloud.mean(axis=0), 3 if ax.name == "3d" else 2
    components = np.zeros((count, cloud.shape[1]))
    found = np.linalg.svd(cloud - centre, full_matrices=False).Vh[:count]
    components[: len(found)] = found

    def project(rows: np.ndarray) -> np.ndarray:
        return components @ (rows - centre).T

    for index, path in enumerate(paths[:MOST_TRAJECTORIES]):
        label = None if index else "trajectories"
        ax.plot(*project(path), color="0.6", lw=0.5, alpha=0.6, label=label)
        ax.plot(*project(path[:1]), ".", color="0.6", label=None if index else "their starts")
    radius, unstable = 0.07 * np.ptp(project(cloud)), points.fixed & ~points.stable
    for point, k in np.argwhere((np.abs(points.eigenvalues) > 1) & unstable[:, None]):
        vector, upper = points.eigenvectors[point, k], points.eigenvalues[point, k].imag >= 0
        direction = vector.real if upper else vector.imag  # a complex pair spans a plane
        ends = places[point] + np.outer([-radius, radius], direction / np.linalg.norm(direction))
        ax.plot(*project(ends), color=COLOURS[1], lw=1.2)
    kinds = {
        "stable": (points.stable, "o", COLOURS[0]),
        "unstable, with its unstable directions": (unstable, "x", COLOURS[1]),
        "slow": (~points.fixed, "^", COLOURS[2]),
    }
    for name, (chosen, marker, colour) in kinds.items():
        if chosen.any():
            ax.plot(*project(places[chosen]), marker, color=colour, label=f"{name}: {chosen.sum()}")
    for index, name in enumerate("xyz"[:count]):
        ax.set(**{f"{name}label": f"component {index + 1}"})
        getattr(ax, f"{name}axis").set_major_locator(MaxNLocator(5))
    ax.legend(frameon=False, fontsize="small", loc="upper left")


def automaton(
    ax: Axes,
    machine: Automaton,
    symbols: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
) -> None:
    """Draw each state with its number and its outputs, and each arrow with its symbols' names."""
    moves = np.array(machine.transitions)
    if len(moves) > MOST_DRAWN:
        raise InputError(
            f"the automaton has {len(moves):,} states, and a picture can hold {MOST_DRAWN}"
        )
    symbols = symbols or [str(n) for n in range(len(machine.symbols))]
    outputs = outputs or ["".join("-?+"[value + 1] for value in row) for row in machine.outputs]
    joined = np.zeros((len(moves), len(moves)), bool)
    joined[np.arange(len(moves))[:, None], moves] = True
    shown = list(range(len(moves)))
    for state in shown[1:]:
        is_dead = (moves[state] == state).all() and machine.outputs[state] == (-1,)
        if is_dead and moves.size > MOST_ARROWS and len(moves) > 3:
            shown.remove(state)
            note = f"Every other arrow leads to q{state}, which gives {outputs[state]} for ever."
            ax.set_title(literal(note), y=0, va="top", fontsize="medium")
    joined = (joined | joined.T)[np.ix_(shown, shown)]
    spots = _layout(joined)
    places = dict(zip(shown, spots, strict=True))

    for (state, place), near in zip(places.items(), joined, strict=True):
        taken = [other - place for other in spots[near] if (other != place).any()]
        fill = COLOURS[5] if machine.outputs[state][0] > 0 else "white"
        ax.add_patch(Circle(tuple(place), RADIUS, fc=fill, ec="black"))
        _write(ax, place, f"q{state}\n{outputs[state]}", "none")
        for target in sorted(places.keys() & set(moves[state].tolist())):
            names = _names(symbols, moves[state] == target)
            if target == state:
                taken.append(_freest(taken))
                _loop(ax, place, taken[-1], names)
            else:
                _move(ax, place, places[target], names)
        if state == 0:
            entry = _freest(taken)
            _arrow(ax, place + 2.2 * RADIUS * entry, place + RADIUS * entry, 0)
            _write(ax, place + 2.6 * RADIUS * entry, "start")
    low, high = spots.min(axis=0) - 1.1, spots.max(axis=0) + 1.1
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    ax.set_axis_off()


def _layout(joined: np.ndarray) -> np.ndarray:
    """Return positions whose distances are like those along the arrows, by stress majorisation."""
    apart = SPACING * shortest_path(joined.astype(float), unweighted=True)
    apart = np.minimum(apart, SPACING * len(joined))
    weights = np.divide(1, apart**2, out=np.zeros_like(apart), where=apart > 0)
    solver = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights)

    def relaxed(places: np.ndarray) -> np.ndarray:
        for _ in range(LAYOUT_ITERATIONS):
            gaps = places[:, None] - places[None]
            lengths = np.maximum(np.linalg.norm(gaps, axis=-1), 1e-9)
            places = solver @ ((weights * apart / lengths)[..., None] * gaps).sum(axis=1)
        return places

    def stress(places: np.ndarray) -> float:
        lengths = np.linalg.norm(places[:, None] - places[None], axis=-1)
        return float((weights * (lengths - apart) ** 2).sum())

    starts = np.random.default_rng(0).normal(size=(LAYOUT_STARTS, len(joined), 2))
    places = min(map(relaxed, starts), key=stress)
    places = places @ np.linalg.eigh(places.T @ places)[1][:, ::-1]  # the long side lies flat
    if len(places) > 1:  # states that all lead to each other would overlap
        lengths = np.linalg.norm(places[:, None] - places[None], axis=-1)
        places *= np.clip(4 * RADIUS / max(lengths[apart > 0].min(), 1e-9), 1, 3)
    return places * (-1 if places[0, 0] > 0 else 1)


def _freest(taken: list[np.ndarray]) -> np.ndarray:
    """Return the direction that is farthest from all the `taken` ones."""
    if not taken:
        return np.array([0.0, 1.0])
    angles = np.sort([np.arctan2(y, x) for x, y in taken])
    gaps = np.diff(angles, append=angles[0] + 2 * np.pi)
    return _turned(np.array([1.0, 0.0]), angles[gaps.argmax()] + gaps.max() / 2)


def _names(symbols: Sequence[str], chosen: np.ndarray) -> str:
    if chosen.sum() > MOST_NAMES and chosen.all():
        return "any"
    names = np.array([name if name.strip() else repr(name) for name in symbols])
    text = ", ".join(names[chosen])
    if chosen.sum() > max(MOST_NAMES, (~chosen).sum()):
        text = "all but " + ", ".join(names[~chosen])
    return textwrap.fill(text, 24)


def _move(ax: Axes, place: np.ndarray, target: np.ndarray, names: str) -> None:
    along = (target - place) / np.linalg.norm(target - place)
    tail, head = place + RADIUS * _turned(along, -0.35), target - RADIUS * _turned(along, 0.35)
    _arrow(ax, tail, head, BEND)
    _write(ax, 0.6 * tail + 0.4 * head + 0.48 * BEND * _turned(head - tail, -np.pi / 2), names)


def _loop(ax: Axes, place: np.ndarray, out: np.ndarray, names: str) -> None:
    _arrow(ax, place + RADIUS * _turned(out, -0.5), place + RADIUS * _turned(out, 0.5), 2.2)
    _write(ax, place + 2.4 * RADIUS * out, names)


def _arrow(ax: Axes, tail: np.ndarray, head: np.ndarray, bend: float) -> None:
    arrow = FancyArrowPatch(
        tuple(tail),
        tuple(head),
        color="0.25",
        arrowstyle="-|>",
        connectionstyle=f"arc3,rad={bend}",
        mutation_scale=13,
        shrinkA=0,
        shrinkB=0,
    )
    ax.add_patch(arrow)


def _write(ax: Axes, place: np.ndarray, text: str, colour: str = "white") -> None:
    box = {"fc": colour, "ec": "none", "pad": 1}
    ax.text(place[0], place[1], literal(text), ha="center", va="center", bbox=box)


def _turned(vector: np.ndarray, angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) @ vector
