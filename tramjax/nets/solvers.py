"""Iterating a smooth map until it settles."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal

import jax.numpy as jnp
from jax import Array, lax

from tramjax.arrays import matmul, matvec
from tramjax.nets.base import Settling
from tramjax.records import Record
from tramjax.settings import check_settings

Method = Literal["plain", "damped", "anderson"]
ANDERSON_MEMORY = 5
MAX_STEPS = 10**6


@dataclasses.dataclass(frozen=True, kw_only=True)
class Solver:
    """How to look for a state that is its own successor."""

    settling: Method = "plain"
    """`plain` follows the map. `damped` goes part of the way, which calms a cycle. `anderson`
    extrapolates from the last five steps: it is quickest, but may find an unstable point."""
    horizon: int = 200
    """The most steps."""
    tolerance: float = 1e-5
    """A state is stable when the map moves none of its values by more than this."""
    damping: float = 0.5
    """The share of the old state that a damped step keeps."""

    def __post_init__(self) -> None:
        check_settings(
            self, {"horizon": (1, MAX_STEPS), "tolerance": (0, 1), "damping": (0, 0.999)}
        )


class Settled(Record):
    """The last state reached, and what it is."""

    state: Array
    status: Array
    """A `Settling` code."""
    steps: Array
    """Evaluations of the map."""
    period: Array
    """1 if stable, the cycle's length if cycling, else 0."""

    @property
    def stable(self) -> Array:
        return self.status == Settling.STABLE


def iterate(f: Callable[[Array], Array], guess: Array, solver: Solver) -> Settled:
    """Run from `guess` to a stable state, a cycle or the horizon. Not differentiable."""

    def advance(carry: tuple[Settled, Array, Array, Any]) -> tuple[Settled, Array, Array, Any]:
        now, landmark, age, memory = carry
        image = f(now.state)
        change = jnp.abs(image - now.state).max()
        stable = change <= solver.tolerance
        following, memory = _move(now, image, memory, solver)
        # Brent's test. A slowly dying swing also comes back, but not a thousand times closer.
        returned = jnp.abs(following - landmark).max() <= jnp.minimum(
            solver.tolerance, change / 1e3
        )
        cycling = returned & (age > 0) & (solver.settling != "anderson")
        status = jnp.where(cycling, Settling.CYCLING, Settling.OUT_OF_STEPS)
        status = jnp.where(stable, Settling.STABLE, status)
        status = jnp.where(jnp.isfinite(image).all(), status, Settling.NOT_FINITE)
        now = Settled(
            state=jnp.where(stable, image, following),
            status=status.astype(jnp.int32),
            steps=now.steps + 1,
            period=jnp.where(stable, 1, cycling * (age + 1)),
        )
        renew = now.steps & (now.steps - 1) == 0
        return now, jnp.where(renew, following, landmark), jnp.where(renew, 0, age + 1), memory

    def goes_on(carry: tuple[Settled, Array, Array, Any]) -> Array:
        return (carry[0].status == Settling.OUT_OF_STEPS) & (carry[0].steps < solver.horizon)

    zero = jnp.int32(0)
    start = Settled(state=guess, status=zero + Settling.OUT_OF_STEPS.value, steps=zero, period=zero)
    blank = jnp.zeros((ANDERSON_MEMORY, guess.size), guess.dtype)
    memory = (blank, blank) if solver.settling == "anderson" else None
    return lax.while_loop(goes_on, advance, (start, guess, zero, memory))[0]


def _move(now: Settled, image: Array, memory: Any, solver: Solver) -> tuple[Array, Any]:
    if solver.settling == "plain":
        return image, None
    if solver.settling == "damped":
        return image + solver.damping * (now.state - image), None
    # Mix the remembered images so that the same mix of their residuals is least.
    newest = image.reshape(1, -1), (image - now.state).reshape(1, -1)
    images, residuals = (
        jnp.where(now.steps == 0, n, m) for n, m in zip(newest, memory, strict=True)
    )
    differences = newest[1] - residuals
    lengths = jnp.linalg.norm(differences, axis=1) + jnp.finfo(image.dtype).tiny ** 0.5
    directions = differences / lengths[:, None]
    ridge = jnp.finfo(image.dtype).eps ** 0.5 * jnp.eye(ANDERSON_MEMORY, dtype=image.dtype)
    gram = matmul(directions, directions.T) + ridge
    shares = jnp.linalg.solve(gram, matvec(directions, newest[1][0])) / lengths
    mixed = newest[0][0] - matvec((newest[0] - images).T, shares)
    kept = tuple(jnp.vstack([n, m[:-1]]) for n, m in zip(newest, (images, residuals), strict=True))
    return mixed.reshape(image.shape), kept
