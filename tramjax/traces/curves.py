"""Plane curves, as NumPy arrays with a row for each point."""

import numpy as np
from numpy.typing import ArrayLike

from tramjax.errors import InputError


def as_points(points: ArrayLike) -> np.ndarray:
    points = np.asarray(points)
    if points.ndim != 2 or points.shape[1] != 2 or points.dtype.kind not in "iuf":
        raise InputError(
            "a drawing is two columns of numbers, such as io.read_drawing(file).points, "
            f"not {points.dtype} of shape {points.shape}"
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


def as_start(point: ArrayLike) -> np.ndarray:
    start = np.asarray(point, float)
    if start.shape != (2,) or not np.isfinite(start).all():
        raise InputError(f"the start must be two finite numbers, not {start.tolist()}")
    return start


def arc_lengths(points: np.ndarray) -> np.ndarray:
    """The distance along the curve to each point."""
    return np.concatenate([[0], np.cumsum(np.hypot(*np.diff(points, axis=0).T))])


def resample(points: np.ndarray, spacing: float) -> np.ndarray:
    """Points `spacing` apart along the curve."""
    arc = arc_lengths(points)
    places = np.arange(0, arc[-1] + spacing * 1e-6, spacing)
    return np.column_stack([np.interp(places, arc, axis) for axis in points.T])


def one_lap(points: np.ndarray, spacing: float) -> np.ndarray:
    """The curve, closed: cut where it starts to go over itself again, or joined by a line."""
    arc, heading = arc_lengths(points), np.gradient(points, axis=0)
    heading /= np.hypot(*heading.T)[:, None] + 1e-12
    gap = np.hypot(*(points - points[0]).T)
    # Where the pen runs on past its start, it heads the same way as it did there.
    overlap = (
        (arc > 0.6 * arc[-1])
        & (gap < 0.3)
        & (heading @ heading[: len(arc) // 50 + 1].mean(axis=0) > 0.5)
    )
    end = int(np.argmin(np.where(overlap, gap, np.inf))) if overlap.any() else len(points) - 1
    if _strays(points[end:], points[: end + 1]):  # such as the tail of a 9
        end = len(points) - 1
    bridge = np.linspace(points[end], points[0], round(gap[end] / spacing), endpoint=False)
    return np.vstack([points[:end], bridge])


def _strays(tail: np.ndarray, lap: np.ndarray) -> bool:
    near = resample(lap, 0.1)
    return any(np.hypot(*(near - point).T).min() > 0.4 for point in resample(tail, 0.1))


def is_box(points: np.ndarray) -> bool:
    """Whether the curve keeps to the edges of its bounding box, bar rounded corners."""
    low, high = points.min(axis=0), points.max(axis=0)
    x, y = (points - low).T
    area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    on_edges = (np.isclose(points, low) | np.isclose(points, high)).any(axis=1).all()
    once_round = arc_lengths(points)[-1] <= 2 * (high - low).sum()
    return bool(on_edges or (once_round and area > 0.95 * (high - low).prod()))


def circle_misfit(points: np.ndarray) -> tuple[float, float]:
    """How far the curve gets from the circle that fits it best; and the same with laps averaged."""
    centre, reach = points.mean(axis=0), 1.0
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 7)] * 2), axis=-1).reshape(-1, 2)
    for _ in range(12):
        centres = centre + reach * grid
        radii = np.linalg.norm(points[None] - centres[:, None], axis=2)
        best = np.ptp(radii, axis=1).argmin()
        centre, reach = centres[best], reach / 2
    angles = np.arctan2(*(points - centre).T)
    sectors = ((angles / (2 * np.pi) + 0.5) * 48).astype(int) % 48
    counts = np.bincount(sectors, minlength=48)
    turning = np.diff(np.unwrap(angles))
    misfit = float(np.ptp(radii[best]) / 2)
    if not counts.all() or abs(turning.sum()) < 0.95 * abs(turning).sum():
        return misfit, np.inf
    return misfit, float(np.ptp(np.bincount(sectors, radii[best]) / counts) / 2)
