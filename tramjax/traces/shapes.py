"""Generated shapes, so that examples and tests need no file."""

import math

import numpy as np

from tramjax.errors import check_choice, check_range
from tramjax.traces.curves import arc_lengths, resample

NAMES = ("circle", "triangle", "eight", "switch")


def shape(
    name: str, *, laps: int | None = None, turns: float = 2.5, wobble: float = 0.03, seed: int = 0
) -> np.ndarray:
    """A generated stroke, in pixels with y down.

    Args:
        name: `circle`, `triangle`, `eight`, or `switch`: two circles that take turns.
        laps: how often the whole figure is drawn; by default 10, and for `switch` 6.
        turns: how often `switch` goes round one circle before it moves to the other.
        wobble: the deviation of a smooth random drift, as a share of the radius.
        seed: of the wobble.
    """
    check_choice("the shape", name, NAMES)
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
    return 250 + 100 * wobbled(points, wobble, seed) * (1, -1)


def wobbled(points: np.ndarray, size: float, seed: int) -> np.ndarray:
    """Eight slow waves in each axis."""
    random = np.random.default_rng(seed)
    pace, phase = random.uniform(0.2, 1.6, (8, 1, 2)), random.uniform(0, 2 * np.pi, (8, 1, 2))
    return points + size / 2 * np.sin(pace * arc_lengths(points)[:, None] + phase).sum(axis=0)


def _switch(turns: float) -> np.ndarray:
    begin = np.pi * (math.ceil(turns) - turns)  # so that it leaves opposite to where it came in
    angle = begin + np.linspace(0, 2 * np.pi * turns, round(200 * turns))
    left = np.column_stack([np.cos(angle) - 1.5, np.sin(angle)])
    return np.vstack([left, -left, left[:1]])
