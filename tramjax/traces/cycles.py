"""The period and the stability of the cycle that a net settles on."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tramjax import draws
from tramjax.traces.task import Trace

EXPONENTS = 3
RETURN = 0.15
"""The pen has come round if it is this near to where it was, on average."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cycle:
    period: float | None
    """In steps; None if the pen stops, or doesn't repeat itself within two drawings."""
    lyapunov: tuple[float, ...]
    """The largest Lyapunov exponents, per step. A stable cycle has one near 0, along the cycle, or
    below if it has locked on to a whole number of steps; the others are negative. A binary
    net has none."""

    @property
    def floquet(self) -> tuple[float, ...] | None:
        """The sizes of the Floquet multipliers: what one period leaves of a small push."""
        return (
            None
            if self.period is None
            else tuple(float(np.exp(e * self.period)) for e in self.lyapunov)
        )


def cycle(net: Any, trace: Trace) -> Cycle:
    """Measured from the drawing's start, over four drawings' steps after the first."""
    pen = np.asarray(trace.rollout(net, trace.points[0]), float)[len(trace.points) :]
    if getattr(net, "model", None) == "tram":
        return Cycle(period=period_of(pen), lyapunov=())
    exponents = np.sort(_lyapunov(net, trace.points[0], len(trace.points)))[::-1]
    return Cycle(
        period=period_of(pen), lyapunov=tuple(float(e) for e in exponents if np.isfinite(e))
    )


def period_of(pen: np.ndarray) -> float | None:
    """The first lag at which the curve comes back about as well as it ever does."""
    half = len(pen) // 2
    if not np.isfinite(pen).all() or np.ptp(pen[half:], axis=0).max() < 0.05:
        return None
    gaps = np.array(
        [
            ((pen[half - lag : len(pen) - lag] - pen[half:]) ** 2).sum(axis=1).mean()
            for lag in range(half)
        ]
    )
    before, here, after = gaps[:-2], gaps[1:-1], gaps[2:]
    dips = np.flatnonzero((here < before) & (here <= after))
    # A parabola through each dip finds the lag between two steps.
    shifts = (before - after)[dips] / (2 * (before - 2 * here + after)[dips])
    depths = here[dips] - (before - after)[dips] * shifts / 4
    returns = np.flatnonzero(depths < RETURN**2)
    return float(dips[returns[0]] + 1 + shifts[returns[0]]) if returns.size else None


@jax.jit(static_argnums=2)
def _lyapunov(net: Any, start: Array, length: int) -> Array:
    """Push a few directions along the orbit, and see how fast they grow (Benettin's method)."""

    def closed_loop(whole: Array) -> Array:
        return jnp.concatenate(net.step(whole[:-2], whole[-2:]))

    def advance(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        whole, push = jax.linearize(closed_loop, carry[0])
        directions, growth = jnp.linalg.qr(jax.vmap(push, 1, 1)(carry[1]))
        return (whole, directions), jnp.log(jnp.abs(jnp.diagonal(growth)))

    whole = jnp.concatenate([net.start(), start])
    directions = draws.normal(jax.random.key(0), (whole.size, min(EXPONENTS, whole.size)))
    return lax.scan(advance, (whole, directions), length=5 * length)[1][length:].mean(axis=0)
