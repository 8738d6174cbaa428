"""How far a pen strays from a drawing: along one line, where order counts, or by its ink."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from tramjax.execution import execute
from tramjax.records import Record
from tramjax.traces.curves import UP

SPACING = 0.1
LIMIT = 0.5
LENGTHS = 5
"""A rollout lasts this many drawings, of which the first is dropped."""
SLOWEST, FASTEST = 0.5, 2.0
WINDOWS = 24
"""The number of windows along a curve, which leaves no gap even at twice the speed."""

Curve = Float[Array, "points coordinates"]
Pen = Float[Array, "steps 3"]
"""A row is x, y, and a number that is positive while the pen is down. Ink joins two consecutive
rows that have the pen down."""


class Score(Record):
    """The distances between a curve and a drawing, in units of the drawing's deviation."""

    stray: Float[Array, ""]
    """The worst match of any window of the curve to a segment of the drawing."""
    uncovered: Float[Array, ""]
    """The worst match of any window of the drawing to a segment of the curve's second half."""
    speed: Float[Array, ""]
    """The pen's speed, as a share of the drawing's."""

    @property
    def value(self) -> Array:
        paced = (self.speed >= SLOWEST) & (self.speed <= FASTEST)
        return jnp.where(paced, jnp.maximum(self.stray, self.uncovered), jnp.inf)


def score(curve: Curve, reference: Curve, pace: Array) -> Score:
    """Score a curve of four drawings' steps, against the drawing resampled at `SPACING`.

    `pace` is the drawing's mean step. Windows are a third of the drawing long.
    """
    arc = jnp.append(0, jnp.cumsum(jnp.linalg.norm(jnp.diff(curve, axis=0), axis=1)))
    width = max(len(reference) // 3, 2)

    def along(places: Array) -> Array:  # past the end it stays on the last point, which is harmless
        return jnp.stack([jnp.interp(places, arc, axis) for axis in curve.T], axis=-1)

    begins = jnp.linspace(
        0, jnp.maximum(arc[-1] - SPACING * (width - 1), 0), WINDOWS, dtype=arc.dtype
    )
    windows = along(begins[:, None] + SPACING * jnp.arange(width, dtype=arc.dtype)[None, :])
    ending = along(arc[len(arc) // 2] + SPACING * jnp.arange(4 * len(reference), dtype=arc.dtype))
    used = jnp.ceil((arc[-1] - arc[len(arc) // 2]) / SPACING + 1).clip(1, len(ending))
    offsets = [(len(reference) - width) * k // 4 for k in range(5)]
    parts = jnp.stack([reference[offset : offset + width] for offset in offsets])
    return Score(
        stray=jax.vmap(frechet, (0, None))(windows, reference).max(),
        uncovered=jax.vmap(frechet, (0, None, None))(parts, ending, used.astype(jnp.int32)).max(),
        speed=arc[-1] / (len(arc) - 1) / pace,
    )


def frechet(
    window: Curve, curve: Curve, used: Array | None = None, whole: bool = False
) -> Float[Array, ""]:
    """Return the least discrete Frechet distance from `window` to any segment of `curve[:used]`.

    With `whole`, the only segment is the whole curve.
    """
    used = jnp.int32(len(curve)) if used is None else used
    best, last = execute(_frechet, "one-kernel", window, curve, used, jnp.bool_(whole))
    return jnp.sqrt(last if whole else best)


def _frechet(window: Curve, curve: Curve, used: Array, whole: Array) -> tuple[Array, Array]:
    # Cell (i, j) needs only the two anti-diagonals before its own, so each is one vector step.
    width = len(window)
    padded = jnp.pad(curve[::-1].T, ((0, 0), (width, width)), constant_values=jnp.inf)
    axes = list(zip(window.T, padded, strict=True))
    # A diagonal's first cell is the cost of beginning a segment there.
    free = jnp.full(width + 1, jnp.inf, window.dtype).at[0].set(0)
    edge = jnp.where(whole, jnp.inf, free)

    def advance(k: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        last, before, best = carry
        begin = len(curve) - 1 - k + width
        squares = sum(
            (own - lax.dynamic_slice_in_dim(other, begin, width, allow_negative_indices=False)) ** 2
            for own, other in axes
        )
        cheapest = jnp.minimum(jnp.minimum(last[1:], last[:-1]), before[:-1])
        cells = lax.dynamic_update_slice_in_dim(edge, jnp.maximum(squares, cheapest), 1, 0)
        return cells, last, jnp.minimum(best, cells[-1])

    last, _, best = lax.fori_loop(jnp.int32(0), used + width - 1, advance, (edge, free, free[1]))
    return best, last[-1]


class InkScore(Record):
    """The distances between a pen's ink and a drawing's, in units of the drawing's deviation."""

    stray: Float[Array, ""]
    """How far the pen's ink gets from the drawing's."""
    uncovered: Float[Array, ""]
    """How far the drawing's ink gets from the pen's, in the worse half of the run."""

    @property
    def value(self) -> Array:
        worst = jnp.maximum(self.stray, self.uncovered)
        return jnp.where(jnp.isnan(worst), jnp.inf, worst)


def ink_score(pen: Pen, steps: Array, drawing: Pen) -> InkScore:
    """Compare the pen's first `steps` with a finely sampled drawing."""
    step = jnp.arange(len(pen))
    pen = jnp.where((step < steps)[:, None], pen, UP)
    down = pen[:, 2] > 0
    # A line can cross empty paper though both its ends lie on the drawing.
    samples = jnp.vstack([pen[:, :2], (pen[:-1, :2] + pen[1:, :2]) / 2])
    inked = jnp.concatenate([down, down[:-1] & down[1:]])
    to_drawing = _distances(samples, drawing).min(axis=1)

    to_pen, early = _distances(drawing[:, :2], pen), (step < steps // 2)[None, :]
    to_halves = [jnp.where(half, to_pen, jnp.inf).min(axis=1) for half in (early, ~early)]
    return InkScore(
        stray=jnp.where(inked, to_drawing, 0).max(),
        uncovered=jnp.where(drawing[:, 2] > 0, jnp.maximum(*to_halves), 0).max(),
    )


def _distances(points: Float[Array, "points 2"], pen: Pen) -> Float[Array, "points steps"]:
    """Return the distance from each point to each step's ink: a line, a dot, or nothing."""
    down = pen[:, 2] > 0
    onward = jnp.append(down[1:], False)
    dx, dy = (jnp.where(onward, jnp.roll(axis, -1) - axis, 0)[None, :] for axis in pen.T[:2])
    x, y = (points[:, axis, None] - pen[None, :, axis] for axis in range(2))
    along = jnp.clip((x * dx + y * dy) / (dx**2 + dy**2 + 1e-12), 0, 1)
    squares = (x - along * dx) ** 2 + (y - along * dy) ** 2
    return jnp.where(down[None, :], jnp.sqrt(squares), jnp.inf)
