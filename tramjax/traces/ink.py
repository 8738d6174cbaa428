"""A pen that lifts, and how far its ink is from a drawing's."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tramjax.records import Record
from tramjax.traces.curves import arc_lengths

Pen = Float[Array, "steps 3"]
"""A row is x, y, and a number that is positive while the pen is down. Two such rows in a row are
joined by ink."""

DOWN, UP = 1.0, -1.0
TOUCHING = 0.1
"""The pen stays down if the next stroke begins this near."""


class InkScore(Record):
    """In units of the drawing's deviation."""

    stray: Float[Array, ""]
    """How far the pen's ink gets from the drawing's."""
    miss: Float[Array, ""]
    """How far the drawing's ink gets from the pen's, in the worse half of the run."""

    @property
    def value(self) -> Array:
        worst = jnp.maximum(self.stray, self.miss)
        return jnp.where(jnp.isnan(worst), jnp.inf, worst)


def ink_score(pen: Pen, steps: Array, drawing: Pen) -> InkScore:
    """Compare the pen's first `steps` with a finely sampled drawing."""
    step = jnp.arange(len(pen))
    pen = jnp.where((step < steps)[:, None], pen, UP)
    down = pen[:, 2] > 0
    # A line can cross empty paper though both its ends lie on the drawing.
    marks = jnp.vstack([pen[:, :2], (pen[:-1, :2] + pen[1:, :2]) / 2])
    inked = jnp.concatenate([down, down[:-1] & down[1:]])
    to_drawing = _distances(marks, drawing).min(axis=1)

    to_pen, early = _distances(drawing[:, :2], pen), (step < steps // 2)[None, :]
    to_halves = [jnp.where(half, to_pen, jnp.inf).min(axis=1) for half in (early, ~early)]
    return InkScore(
        stray=jnp.where(inked, to_drawing, 0).max(),
        miss=jnp.where(drawing[:, 2] > 0, jnp.maximum(*to_halves), 0).max(),
    )


def _distances(points: Float[Array, "points 2"], pen: Pen) -> Float[Array, "points steps"]:
    """From each point to the ink of each step: a line to the next step, a dot, or nothing."""
    down = pen[:, 2] > 0
    onward = jnp.append(down[1:], False)
    dx, dy = (jnp.where(onward, jnp.roll(axis, -1) - axis, 0)[None, :] for axis in pen.T[:2])
    x, y = (points[:, axis, None] - pen[None, :, axis] for axis in range(2))
    along = jnp.clip((x * dx + y * dy) / (dx**2 + dy**2 + 1e-12), 0, 1)
    squares = (x - along * dx) ** 2 + (y - along * dy) ** 2
    return jnp.where(down[None, :], jnp.sqrt(squares), jnp.inf)


def lap_of(strokes: Sequence[np.ndarray], spacing: float) -> np.ndarray:
    """A `Pen` that takes the strokes in order, and moves straight between them and back."""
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
    """The points of each stretch that has the pen down."""
    down = pen[:, 2] > 0
    stretches = np.split(pen, np.flatnonzero(down[1:] != down[:-1]) + 1)
    return [stretch[:, :2] for stretch in stretches if stretch[0, 2] > 0]


def _evenly(line: np.ndarray, spacing: float, least_steps: int) -> np.ndarray:
    """Points from one end to the other, at most `spacing` apart."""
    arc = arc_lengths(line)
    places = np.linspace(0, arc[-1], max(math.ceil(arc[-1] / spacing), least_steps) + 1)
    return np.column_stack([np.interp(places, arc, axis) for axis in line.T])


def _marked(points: np.ndarray, mark: float) -> np.ndarray:
    return np.column_stack([points, np.full(len(points), mark)])
