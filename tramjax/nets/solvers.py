"""A smooth map's fixed point: finding it, and its derivative through L = I - J (Eq. 17)."""

import dataclasses
import functools
import warnings
from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jaxtyping import PyTree

from tramjax.arrays import any_in_batch, matmul, matvec
from tramjax.errors import InputError, check_choice, check_range, check_settings
from tramjax.nets.answers import Prediction, Settling
from tramjax.records import Record, conformed, flattened

Method = Literal["plain", "damped", "anderson"]
ANDERSON_MEMORY = 5
MAX_STEPS = 10**6
CYCLE_RATIO = 1e3
"""A cycle must return this many times closer than its step. A damped oscillation doesn't."""

Backward = Literal["matrix-free", "dense", "series"]
Map = Callable[[list[Array], Array], Array]
MAX_DENSE_VALUES = 2**27
MAX_DENSE_ERROR = 0.01


@dataclasses.dataclass(frozen=True, kw_only=True)
class Solver:
    """How to look for a state that is its own successor."""

    settling: Method = "plain"
    """`plain` follows the map. `damped` goes part of the way, which calms a cycle. `anderson`
    extrapolates from the last five steps: it is quickest, but may find an unstable point."""
    horizon: int = 200
    """The maximum number of steps."""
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

    state: PyTree
    status: Array
    """A `Settling` code."""
    steps: Array
    """The number of evaluations of the map."""
    period: Array
    """The period: 1 if stable, the cycle's length if cycling, else 0."""

    @property
    def stable(self) -> Array:
        return self.status == Settling.STABLE

    def prediction(self, outputs: Array, scores: Array) -> Prediction:
        return Prediction(
            outputs=outputs, scores=scores, status=self.status, steps=self.steps, period=self.period
        )


class _Search(NamedTuple):
    state: Array
    steps: Array
    change: Array
    """How far the map moved the last state."""
    landmark: Array
    """The state at the last power of two of `steps`, for Brent's cycle test."""
    gap: Array
    """How far the state is from the landmark before it."""
    memory: PyTree


def iterate(f: Callable[[Array], Array], guess: Array, solver: Solver) -> Settled:
    """Run from `guess` to a stable state, a cycle or the horizon. Not differentiable."""

    def advance(now: _Search) -> _Search:
        image, steps = f(now.state), now.steps + 1
        change = jnp.abs(image - now.state).max()
        following, memory = _move(now, image, solver)
        return _Search(
            state=jnp.where(change <= solver.tolerance, image, following),
            steps=steps,
            change=change,
            landmark=jnp.where(steps & now.steps == 0, following, now.landmark),
            gap=jnp.abs(following - now.landmark).max(),
            memory=memory,
        )

    def cycles(now: _Search) -> Array:
        returned = now.gap <= jnp.minimum(solver.tolerance, now.change / CYCLE_RATIO)
        just_left = (now.steps - 1) & (now.steps - 2) == 0
        return returned & ~just_left & (solver.settling != "anderson")

    def goes_on(now: _Search) -> Array:
        moving = jnp.isfinite(now.change) & (now.change > solver.tolerance) & ~cycles(now)
        return (now.steps == 0) | (moving & (now.steps < solver.horizon))

    blank = jnp.zeros((ANDERSON_MEMORY, guess.size), guess.dtype)
    memory = (blank, blank) if solver.settling == "anderson" else None
    zero = jnp.zeros((), guess.dtype)
    end = lax.while_loop(goes_on, advance, _Search(guess, jnp.int32(0), zero, guess, zero, memory))

    # The status is worked out here: each operation inside the loop costs as much as a small map.
    stable, finite = end.change <= solver.tolerance, jnp.isfinite(end.change)
    status = jnp.where(cycles(end), Settling.CYCLING, Settling.OUT_OF_STEPS)
    status = jnp.where(stable, Settling.STABLE, jnp.where(finite, status, Settling.NOT_FINITE))
    since_landmark = end.steps - (2**30 >> (lax.clz(end.steps - 1) - 1))
    period = jnp.where(stable, 1, jnp.where(status == Settling.CYCLING, since_landmark, 0))
    return Settled(state=end.state, status=status.astype(jnp.int32), steps=end.steps, period=period)


def _move(now: _Search, image: Array, solver: Solver) -> tuple[Array, PyTree]:
    if solver.settling == "plain":
        return image, None
    if solver.settling == "damped":
        return image + solver.damping * (now.state - image), None
    # Mix the remembered images so that the same mix of their residuals is least.
    newest = image.reshape(1, -1), (image - now.state).reshape(1, -1)
    images, residuals = (
        jnp.where(now.steps == 0, n, m) for n, m in zip(newest, now.memory, strict=True)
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


def fixed_point(
    f: Callable[[PyTree, PyTree], PyTree],
    params: PyTree,
    guess: PyTree,
    *,
    solver: Solver | None = None,
    backward: Backward = "matrix-free",
    terms: int = 5,
) -> Settled:
    """Find a state with `state = f(params, state)`, differentiable in all that `f` depends on.

    Where the state isn't stable, or the backward solve fails, the derivative is NaN and a
    RuntimeWarning says so. A state that the loss masks out with `.stable` does no harm.

    Args:
        f: the map. It may close over traced values.
        params: its first argument.
        guess: the state to start from: any pytree of real or complex arrays.
        solver: how to settle. The matrix-free backward solve settles in the same way.
        backward: iterate to the tolerance, factorise L, or sum the first terms of Eq. 16.
        terms: how many terms `series` sums.

    >>> half = lambda c, z: z / 2 + c
    >>> round(float(jax.grad(lambda c: fixed_point(half, c, jnp.zeros(())).state)(1.0)), 3)
    2.0
    """
    check_choice("backward", backward, get_args(Backward))
    check_range("terms", terms, 1, MAX_STEPS)
    vector, restore = flattened(conformed(guess, jax.eval_shape(lambda: f(params, guess))))
    # Tracing the map turns all that it closes over into arguments, as a derivative rule needs.
    traced = jax.make_jaxpr(lambda z: flattened(f(params, restore(z)))[0])(vector)

    def step(constants: list[Array], state: Array) -> Array:
        return jax.core.eval_jaxpr(traced.jaxpr, constants, state)[0]

    settled = _fixed_point(step, solver or Solver(), backward, terms, traced.consts, vector)
    if backward == "dense":
        _refuse_large_dense(vector.size)(lax.stop_gradient(settled.state))
    return settled.replace(state=restore(settled.state))


def check_dense(patterns: int, neurons: int) -> None:
    if patterns * neurons**2 > MAX_DENSE_VALUES:
        raise InputError(
            f"a dense L for {patterns:,} patterns of {neurons:,} neurons passes the limit of "
            f"{MAX_DENSE_VALUES:,} values: use backward='matrix-free'"
        )


def invert(
    jacobian: Callable[[Array], Array],
    vector: Array,
    solver: Solver,
    backward: Backward,
    terms: int,
) -> tuple[Array, Array, Array]:
    """Solve a = vector + jacobian(a). Return a, whether that failed, and the products taken."""
    size = jnp.abs(vector).max()
    unit = vector / jnp.where(size > 0, size, 1)  # makes the tolerance relative
    products: int | Array
    if backward == "series":
        answer, failed, products = _series(jacobian, unit, terms)
    elif backward == "dense":
        answer, failed, products = _dense(jacobian, unit)
    else:
        found = iterate(lambda a: unit + jacobian(a), unit, solver)
        answer, failed, products = found.state, ~found.stable, found.steps
    failed |= ~jnp.isfinite(answer).all()
    return jnp.where(size == 0, 0, answer * size), failed & (size != 0), jnp.int32(products)


def _series(
    jacobian: Callable[[Array], Array], vector: Array, terms: int
) -> tuple[Array, Array, int]:
    """Sum the Neumann series, which counts as failed if its last term is its largest."""

    def add(_: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        total, term, largest = carry
        following = jacobian(term)
        return total + following, following, jnp.maximum(largest, jnp.abs(term).max())

    start = (vector, vector, jnp.zeros((), vector.dtype))
    total, last, largest = lax.fori_loop(1, terms, add, start)
    return total, (terms > 1) & (jnp.abs(last).max() >= largest), terms - 1


def _dense(jacobian: Callable[[Array], Array], vector: Array) -> tuple[Array, Array, int]:
    """Solve with a dense L. This fails if L is so nearly singular that hardly a digit is left."""
    basis = jnp.eye(vector.size, dtype=vector.dtype)
    columns = jax.vmap(lambda e: e - jacobian(e.reshape(vector.shape)).ravel(), out_axes=1)(basis)
    answer = jnp.linalg.solve(columns, vector.ravel()).reshape(vector.shape)
    failed = jnp.abs(answer).max() * jnp.finfo(vector.dtype).eps > MAX_DENSE_ERROR
    return answer, failed, vector.size


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2, 3))
def _fixed_point(
    f: Map, solver: Solver, backward: Backward, terms: int, params: PyTree, guess: Array
) -> Settled:
    return iterate(functools.partial(f, params), guess, solver)


@_fixed_point.defjvp
def _fixed_point_jvp(
    f: Map, solver: Solver, backward: Backward, terms: int, primals: PyTree, tangents: PyTree
) -> tuple[Settled, Settled]:
    # A tangent rule, unlike a cotangent one, needs no copy of the weights for each pattern.
    params, guess = primals
    settled = _fixed_point(f, solver, backward, terms, params, guess)
    state = jnp.where(settled.stable, settled.state, guess)  # or 0 x NaN would spoil a whole batch
    _, pushed = jax.jvp(lambda p: f(p, state), (params,), (tangents[0],))
    _, jacobian = jax.linearize(lambda z: f(params, z), state)

    def solve(apply_l: Callable[[Array], Array], vector: Array) -> Array:
        answer, failed, _ = invert(lambda a: a - apply_l(a), vector, solver, backward, terms)
        failed |= ~settled.stable & (vector != 0).any()
        # Pure, since a callback with an effect would cost every call JAX's slow dispatch.
        nan = jnp.float32(jnp.nan)
        nan = lax.cond(any_in_batch(failed), lambda: jax.pure_callback(_warn, nan), lambda: nan)
        return jnp.where(failed, nan.astype(answer.dtype), answer)

    state_tangent = lax.custom_linear_solve(lambda a: a - jacobian(a), pushed, solve, solve)
    zero_tangent = jax.tree.map(jax.custom_derivatives.zero_from_primal, settled)
    return settled, zero_tangent.replace(state=state_tangent)


def _warn() -> np.float32:
    warnings.warn(
        "the backward solve of a fixed point failed, so its derivative is NaN: the state isn't "
        "stable, L is singular, or the series diverges. Mask such patterns, or raise the horizon",
        RuntimeWarning,
        stacklevel=1,
    )
    return np.float32("nan")


def _refuse_large_dense(neurons: int) -> Callable[[Array], Array]:
    """Return an identity that sees the sizes of the `vmap`s around it."""

    @custom_vmap
    def check(states: Array) -> Array:
        check_dense(states.size // neurons, neurons)
        return states

    check.def_vmap(lambda _size, _batched, states: (check(states), True))
    return check
