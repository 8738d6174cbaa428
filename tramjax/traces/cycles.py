"""The period and the stability of the cycle that a net settles on."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree

from tramjax import draws
from tramjax.records import flattened
from tramjax.traces.models import TraceNet
from tramjax.traces.pens import PenNet
from tramjax.traces.repertoire import FINDING_LAPS, Drawn, Repertoire
from tramjax.traces.score import LENGTHS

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


def cycle(net: PenNet, trace: Drawn, name: str | None = None) -> Cycle:
    """Measured from the drawing's start, over four drawings' steps after the first.

    Of a repertoire, `name` picks the drawing; by default it is the first.
    """
    net, start, length = _beginning(net, trace, name)
    period = period_of(np.asarray(net.rollout(start, LENGTHS * length), float)[length:])
    if isinstance(net, TraceNet) and net.model == "tram":
        return Cycle(period=period, lyapunov=())
    exponents = np.sort(_lyapunov(net, start, length))[::-1]
    return Cycle(period=period, lyapunov=tuple(float(e) for e in exponents if np.isfinite(e)))


def hidden_states(net: PenNet, trace: Drawn, name: str | None = None) -> np.ndarray:
    """The net's whole state as a row, at each step of the run on which `cycle` is measured."""
    net, start, length = _beginning(net, trace, name)
    return np.asarray(_states(net, start, LENGTHS * length))[length:]


def _beginning(net: PenNet, trace: Drawn, name: str | None) -> tuple[PenNet, Array, int]:
    """The net with its cue, its first point, and the steps that it may need to find the cycle."""
    if not isinstance(trace, Repertoire):
        return net, trace.points[0], len(trace.points)
    cue = 0 if name is None else trace.index(name)
    return net.cued(cue), trace.laps[cue, 0, :2], FINDING_LAPS * trace.laps.shape[1]


@jax.jit(static_argnums=2)
def _states(net: PenNet, start: Array, steps: int) -> Array:
    def advance(carry: tuple[PyTree, Array], _: None) -> tuple[tuple[PyTree, Array], Array]:
        return net.step(*carry), flattened(carry[0])[0]

    return lax.scan(advance, (net.start(), start), length=steps)[1]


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
def _lyapunov(net: PenNet, start: Array, length: int) -> Array:
    """Push a few directions along the orbit, and see how fast they grow (Benettin's method)."""
    whole, restore = flattened((net.start(), start))

    def closed_loop(whole: Array) -> Array:
        return flattened(net.step(*restore(whole)))[0]

    def advance(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        whole, push = jax.linearize(closed_loop, carry[0])
        directions, growth = jnp.linalg.qr(jax.vmap(push, 1, 1)(carry[1]))
        return (whole, directions), jnp.log(jnp.abs(jnp.diagonal(growth)))

    directions = draws.normal(jax.random.key(0), (whole.size, min(EXPONENTS, whole.size)))
    return lax.scan(advance, (whole, directions), length=LENGTHS * length)[1][length:].mean(axis=0)
