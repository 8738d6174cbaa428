"""Curves, as NumPy arrays with a row for each point; and generated ones, for examples."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from tramjax.errors import InputError, check_choice, check_range

DOWN, UP = 1.0, -1.0
MAX_COORDINATES = 64
TOUCHING = 0.1
"""The distance within which the next stroke must begin for the pen to stay down."""
OVERLAP_AFTER, OVERLAP_GAP, OVERLAP_COSINE = 0.6, 0.3, 0.5
"""A stroke overlaps its start after this share of its length, this near, and this well aligned."""
SECTORS = 48
"""The number of angular sectors in which the laps round a circle are averaged."""
SHAPES = ("circle", "triangle", "eight", "switch")


def as_points(points: ArrayLike) -> np.ndarray:
    points = np.asarray(points)
    if points.ndim != 2 or points.dtype.kind not in "iuf":
        raise InputError(
            "a drawing has a row of numbers for each point, as io.read_drawing(file).points does, "
            f"and is not {points.dtype} of shape {points.shape}"
        )
    check_range(
        "the number of coordinates, which are the columns,", points.shape[1], 1, MAX_COORDINATES
    )
    points = points.astype(float)
    if (bad := np.flatnonzero(~(np.abs(points) < 1e30).all(axis=1))).size:
        raise InputError(f"point {bad[0]} is NaN, infinite or huge: correct it or leave it out")
    return points


def as_curve(points: ArrayLike) -> np.ndarray:
    points = as_points(points)
    if not len(points) or not np.ptp(points, axis=0).any():
        raise InputError("the drawing is a single point, or empty: draw a line")
    return points


def as_start(point: ArrayLike, coordinates: int) -> np.ndarray:
    start = np.asarray(point, float)
    if start.shape != (coordinates,) or not np.isfinite(start).all():
        raise InputError(f"the start must be {coordinates} finite numbers, not {start.tolist()}")
    return start


def at(places: ArrayLike, known: ArrayLike, points: np.ndarray) -> np.ndarray:
    """Interpolate the curve linearly at `places`, given its points at the `known` places."""
    return np.column_stack([np.interp(places, known, axis) for axis in points.T])  # type: ignore[arg-type]


def arc_lengths(points: np.ndarray) -> np.ndarray:
    """Return the distance along the curve to each point."""
    return np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))])


def resample(points: np.ndarray, spacing: float) -> np.ndarray:
    """Return points that are `spacing` apart along the curve."""
    arc = arc_lengths(points)
    return at(np.arange(0, arc[-1] + spacing * 1e-6, spacing), arc, points)


def paced(points: np.ndarray, steps: int = 100) -> np.ndarray:
    """Return the curve timed as a hand would take it, from rest to rest with the least jerk."""
    arc, t = arc_lengths(points), np.linspace(0, 1, steps)
    return at(arc[-1] * t**3 * (10 - 15 * t + 6 * t**2), arc, points)


def one_lap(points: np.ndarray, spacing: float) -> tuple[np.ndarray, float]:
    """Return the curve, cut where it overlaps itself or closed by a line, and the line's length."""
    arc, heading = arc_lengths(points), np.gradient(points, axis=0)
    heading /= np.linalg.norm(heading, axis=1, keepdims=True) + 1e-12
    gap = np.linalg.norm(points - points[0], axis=1)
    # Where the pen runs on past its start, it heads the same way as it did there.
    overlap = (
        (arc > OVERLAP_AFTER * arc[-1])
        & (gap < OVERLAP_GAP)
        & (heading @ heading[: len(arc) // 50 + 1].mean(axis=0) > OVERLAP_COSINE)
    )
    end = int(np.argmin(np.where(overlap, gap, np.inf))) if overlap.any() else len(points) - 1
    if _strays(points[end:], points[: end + 1]):  # such as the tail of a 9
        end = len(points) - 1
    bridge = np.linspace(points[end], points[0], round(gap[end] / spacing), endpoint=False)
    return np.vstack([points[:end], bridge]), float(gap[end])


def _strays(tail: np.ndarray, lap: np.ndarray) -> bool:
    near = resample(lap, 0.1)
    return any(np.linalg.norm(near - point, axis=1).min() > 0.4 for point in resample(tail, 0.1))


def plane_of(points: np.ndarray) -> np.ndarray:
    """Return two directions, as rows, in which the curve mostly lies: in a plane, its own axes."""
    if points.shape[1] <= 2:
        return np.eye(2) if points.shape[1] == 2 else np.array([[1.0], [0.2]])
    return np.linalg.eigh(np.cov(points.T))[1].T[:-3:-1]


def is_box(points: np.ndarray) -> bool:
    """Return whether the curve keeps to the edges of its bounding box, bar rounded corners."""
    if points.shape[1] != 2:
        return False
    low, high = points.min(axis=0), points.max(axis=0)
    x, y = (points - low).T
    area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    on_edges = (np.isclose(points, low) | np.isclose(points, high)).any(axis=1).all()
    once_round = arc_lengths(points)[-1] <= 2 * (high - low).sum()
    return bool(on_edges or (once_round and area > 0.95 * (high - low).prod()))


def circle_misfit(points: np.ndarray) -> tuple[float, float]:
    """Return how far the curve gets from its best circle, and the same with laps averaged."""
    centre, half_width = points.mean(axis=0), 1.0
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 7)] * 2), axis=-1).reshape(-1, 2)
    for _ in range(12):
        centres = centre + half_width * grid
        radii = np.linalg.norm(points[None] - centres[:, None], axis=2)
        best = np.ptp(radii, axis=1).argmin()
        centre, half_width = centres[best], half_width / 2
    angles = np.arctan2(*(points - centre).T)
    sectors = ((angles / (2 * np.pi) + 0.5) * SECTORS).astype(int) % SECTORS
    counts = np.bincount(sectors, minlength=SECTORS)
    turning = np.diff(np.unwrap(angles))
    misfit = float(np.ptp(radii[best]) / 2)
    if not counts.all() or abs(turning.sum()) < 0.95 * abs(turning).sum():
        return misfit, np.inf
    return misfit, float(np.ptp(np.bincount(sectors, radii[best]) / counts) / 2)


def lap_of(strokes: Sequence[np.ndarray], spacing: float) -> np.ndarray:
    """Return rows of x, y and DOWN or UP for the strokes in order, joined by straight moves."""
    lines = [strokes[0]]
    for stroke in strokes[1:]:
        if math.dist(lines[-1][-1], stroke[0]) < TOUCHING:
            lines[-1] = np.vstack([lines[-1], stroke])
        else:
            lines.append(stroke)
    parts = []
    for line, following in zip(lines, [*lines[1:], lines[0]], strict=True):
        down = _evenly(line, spacing, least_steps=1)
        if math.dist(line[-1], following[0]) < TOUCHING:  # only the last line can meet the next
            parts.append(_marked(down[:-1], DOWN))
        else:
            up = _evenly(np.array([line[-1], following[0]]), spacing, least_steps=2)
            parts += [_marked(down, DOWN), _marked(up[1:-1], UP)]
    return np.vstack(parts)


def strokes_of(pen: np.ndarray) -> list[np.ndarray]:
    """Return the points of each segment that has the pen down."""
    down = pen[:, 2] > 0
    segments = np.split(pen, np.flatnonzero(down[1:] != down[:-1]) + 1)
    return [segment[:, :2] for segment in segments if segment[0, 2] > 0]


def _evenly(line: np.ndarray, spacing: float, least_steps: int) -> np.ndarray:
    """Return points from one end of the line to the other, at most `spacing` apart."""
    arc = arc_lengths(line)
    places = np.linspace(0, arc[-1], max(math.ceil(arc[-1] / spacing), least_steps) + 1)
    return at(places, arc, line)


def _marked(points: np.ndarray, mark: float) -> np.ndarray:
    return np.column_stack([points, np.full(len(points), mark)])


def shape(
    name: str, *, laps: int | None = None, turns: float = 2.5, wobble: float = 0.03, seed: int = 0
) -> np.ndarray:
    """Return a generated stroke, in pixels with y down.

    Args:
        name: `circle`, `triangle`, `eight`, or `switch`: two circles that take turns.
        laps: how often the whole figure is drawn; by default 10, and for `switch` 6.
        turns: how often `switch` goes round one circle before it moves to the other.
        wobble: the deviation of a smooth random drift, as a share of the radius.
        seed: the wobble's random seed.
    """
    check_choice("the shape", name, SHAPES)
    check_range("laps", laps, 1, 100)
    check_range("turns", turns, 0.5, 20)
    check_range("wobble", wobble, 0, 1)
    check_range("seed", seed, 0)
    angle = np.linspace(0, 2 * np.pi, 4 if name == "triangle" else 200)
    if name == "switch":
        lap = _switch(turns)
    elif name == "eight":
        lap = np.column_stack([1.5 * np.cos(angle), 0.8 * np.sin(2 * angle)])
    else:
        lap = np.column_stack([np.sin(angle), np.cos(angle)])
    points = resample(np.tile(lap, (laps or (6 if name == "switch" else 10), 1)), 0.04)
    random = np.random.default_rng(seed)  # the wobble is eight slow waves in each axis
    pace, phase = random.uniform(0.2, 1.6, (8, 1, 2)), random.uniform(0, 2 * np.pi, (8, 1, 2))
    points += wobble / 2 * np.sin(pace * arc_lengths(points)[:, None] + phase).sum(axis=0)
    return 250 + 100 * points * (1, -1)


def _switch(turns: float) -> np.ndarray:
    begin = np.pi * (math.ceil(turns) - turns)  # so that it leaves opposite to where it came in
    angle = begin + np.linspace(0, 2 * np.pi * turns, round(200 * turns))
    left = np.column_stack([np.cos(angle) - 1.5, np.sin(angle)])
    return np.vstack([left, -left, left[:1]])
