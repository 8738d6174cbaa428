"""The period and the stability of the cycle that a net settles on."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tramjax import draws
from tramjax.errors import InputError
from tramjax.nets import loop
from tramjax.nets.base import Net
from tramjax.records import flattened
from tramjax.traces.scores import LENGTHS
from tramjax.traces.trace import Drawn

EXPONENTS = 3
RETURN = 0.15
"""The mean distance from its earlier self within which the pen's path counts as repeating."""
STILL = 0.05
"""The pen has stopped if it keeps within a range this small."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cycle:
    period: float | None
    """The period in steps, or None if the pen stops or doesn't repeat within two drawings."""
    lyapunov: tuple[float, ...]
    """The largest Lyapunov exponents, per step. A stable cycle has one near 0, along the cycle, or
    below if it has locked on to a whole number of steps; the others are negative. A net of
    sign neurons has none."""
    states: np.ndarray = dataclasses.field(repr=False, compare=False)
    """The net's whole state as a row, at each step of the run that was measured."""

    @property
    def floquet(self) -> tuple[float, ...] | None:
        """The sizes of the Floquet multipliers: what one period leaves of a small perturbation."""
        period = self.period
        return None if period is None else tuple(float(np.exp(e * period)) for e in self.lyapunov)

    def facts(self) -> dict[str, object]:
        return {"period": self.period, "lyapunov": self.lyapunov, "floquet": self.floquet}

    def __str__(self) -> str:
        if self.floquet is None:
            return "none: the pen stops, or doesn't repeat itself"
        sizes = ", ".join(f"{size:.2g}" for size in self.floquet)
        return f"{self.period:.1f} steps" + (sizes and f"; Floquet multipliers {sizes}")


def cycles(net: Net, trace: Drawn) -> dict[str, Cycle]:
    """Return the cycle of each drawing, by its name."""
    return {name: cycle(net, trace, name) for name in trace.names}


def cycle(net: Net, trace: Drawn, name: str | None = None) -> Cycle:
    """Measure the cycle of a run from the drawing's start, over four drawings after the first.

    In a repertoire, `name` picks the drawing; by default it is the first.
    """
    trace.check_net(net)
    if trace.preset == "motion":
        raise InputError("a motion comes to rest, and has no cycle: `judge` examines its end")
    cue = 0 if name is None else trace.index(name)
    start, finding = trace.beginning(cue)
    run = jax.device_get(_orbit(net, start, cue, LENGTHS * finding))
    states, points, growth = (rows[finding:] for rows in run)
    exponents = np.sort(growth.mean(axis=0))[::-1]
    return Cycle(
        period=period_of(points.astype(float)),
        lyapunov=tuple(float(e) for e in exponents if np.isfinite(e)),
        states=states,
    )


def period_of(pen: np.ndarray) -> float | None:
    """Return the first lag at which the curve comes back to within `RETURN` of itself, if any."""
    half = len(pen) // 2
    if not np.isfinite(pen).all() or np.ptp(pen[half:], axis=0).max() < STILL:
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


@jax.jit(static_argnums=3)
def _orbit(net: Net, start: Array, cue: Array, steps: int) -> tuple[Array, Array, Array]:
    """Return each step's state, point and log growth of perturbations (Benettin's method)."""
    whole, restore = flattened((net.first_state(), start))

    def closed_loop(whole: Array) -> Array:
        return flattened(loop.turn(net, restore(whole), cue)[0])[0]

    def advance(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], tuple]:
        if not net.smooth:
            return (closed_loop(carry[0]), carry[1]), (carry[0], jnp.zeros(0))
        whole, push = jax.linearize(closed_loop, carry[0])
        directions, growth = jnp.linalg.qr(jax.vmap(push, 1, 1)(carry[1]))
        return (whole, directions), (carry[0], jnp.log(jnp.abs(jnp.diagonal(growth))))

    directions = draws.normal(jax.random.key(0), (whole.size, min(EXPONENTS, whole.size)))
    wholes, growth = lax.scan(advance, (whole, directions), length=steps)[1]
    return wholes[:, : -start.size], wholes[:, -start.size :], growth
