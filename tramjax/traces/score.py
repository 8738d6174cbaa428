"""The rollout score: how far a curve strays from a drawing, with the order of points counting."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from tramjax.execution import execute
from tramjax.records import Record

SPACING = 0.1
LIMIT = 0.5
LENGTHS = 5
"""A rollout lasts this many drawings, of which the first is dropped."""
SLOWEST, FASTEST = 0.5, 2.0

Curve = Float[Array, "points 2"]


class Score(Record):
    """In units of the drawing's deviation."""

    stray: Float[Array, ""]
    """The worst match of any window of the curve to a stretch of the drawing."""
    miss: Float[Array, ""]
    """The worst match of any window of the drawing to a stretch of the curve's second half."""
    speed: Float[Array, ""]
    """The pen's, as a share of the drawing's."""

    @property
    def value(self) -> Array:
        paced = (self.speed >= SLOWEST) & (self.speed <= FASTEST)
        return jnp.where(paced, jnp.maximum(self.stray, self.miss), jnp.inf)


def score(curve: Curve, reference: Curve, pace: Array) -> Score:
    """Score a curve of four drawings' steps, against the drawing resampled at `SPACING`.

    `pace` is the drawing's mean step. Windows are a third of the drawing long.
    """
    arc = jnp.append(0, jnp.cumsum(jnp.linalg.norm(jnp.diff(curve, axis=0), axis=1)))
    width = max(len(reference) // 3, 2)

    def along(places: Array) -> Array:  # past the end it stays on the last point, which is harmless
        return jnp.stack([jnp.interp(places, arc, curve[:, axis]) for axis in range(2)], axis=-1)

    # 24 windows leave no gap even at twice the speed.
    begins = jnp.linspace(0, jnp.maximum(arc[-1] - SPACING * (width - 1), 0), 24, dtype=arc.dtype)
    windows = along(begins[:, None] + SPACING * jnp.arange(width, dtype=arc.dtype)[None, :])
    ending = along(arc[len(arc) // 2] + SPACING * jnp.arange(4 * len(reference), dtype=arc.dtype))
    used = jnp.ceil((arc[-1] - arc[len(arc) // 2]) / SPACING + 1).clip(1, len(ending))
    offsets = [(len(reference) - width) * k // 4 for k in range(5)]
    parts = jnp.stack([reference[offset : offset + width] for offset in offsets])
    return Score(
        stray=jax.vmap(frechet, (0, None))(windows, reference).max(),
        miss=jax.vmap(frechet, (0, None, None))(parts, ending, used.astype(jnp.int32)).max(),
        speed=arc[-1] / (len(arc) - 1) / pace,
    )


def frechet(window: Curve, curve: Curve, used: Array | None = None) -> Float[Array, ""]:
    """The least, over stretches of `curve[:used]`, of the discrete Frechet distance to `window`."""
    return execute(
        _frechet, "one-kernel", window, curve, jnp.int32(len(curve)) if used is None else used
    )


def _frechet(window: Curve, curve: Curve, used: Array) -> Array:
    # Cell (i, j) needs only the two anti-diagonals before its own, so each is one vector step.
    width = len(window)
    padded = jnp.pad(curve[::-1].T, ((0, 0), (width, width)), constant_values=jnp.inf)
    x, y = window.T

    def diagonal(k: Array, last: Array, before: Array) -> Array:
        u, v = (
            lax.dynamic_slice_in_dim(
                a, len(curve) - 1 - k + width, width, allow_negative_indices=False
            )
            for a in padded_axes
        )
        reach = jnp.minimum(jnp.minimum(last[1:], last[:-1]), before[:-1])
        cells = jnp.maximum((x - u) ** 2 + (y - v) ** 2, reach)
        return lax.dynamic_update_slice_in_dim(
            jnp.zeros_like(last), cells, 1, 0
        )  # may start anywhere

    def advance(k: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        last, before, best = carry
        cells = diagonal(k, last, before)
        return cells, last, jnp.minimum(best, cells[-1])

    padded_axes = (padded[0], padded[1])
    blank = jnp.full(width + 1, jnp.inf, window.dtype).at[0].set(0)
    return jnp.sqrt(
        lax.fori_loop(jnp.int32(0), used + width - 1, advance, (blank, blank, blank[1]))[2]
    )
