"""Derivatives of a fixed point, through the inverse of L = I - J (Eq. 17)."""

import functools
import warnings
from collections.abc import Callable
from typing import Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jaxtyping import PyTree

from tramjax.arrays import any_in_batch
from tramjax.errors import InputError, check_choice, check_range
from tramjax.nets.solvers import MAX_STEPS, Settled, Solver, iterate
from tramjax.records import conformed, flattened

Backward = Literal["matrix-free", "dense", "series"]
Map = Callable[[list[Array], Array], Array]
MAX_DENSE_VALUES = 2**27


def fixed_point(
    f: Callable[[PyTree, PyTree], PyTree],
    params: PyTree,
    guess: PyTree,
    *,
    solver: Solver | None = None,
    backward: Backward = "matrix-free",
    terms: int = 5,
) -> Settled:
    """A state with `state = f(params, state)`, differentiable in all that `f` depends on.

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
    check_backward(backward, terms)
    vector, restore = flattened(conformed(guess, jax.eval_shape(lambda: f(params, guess))))
    # Tracing the map turns all that it closes over into arguments, as a derivative rule needs.
    traced = jax.make_jaxpr(lambda z: flattened(f(params, restore(z)))[0])(vector)

    def step(constants: list[Array], state: Array) -> Array:
        return jax.core.eval_jaxpr(traced.jaxpr, constants, state)[0]

    settled = _fixed_point(step, solver or Solver(), backward, terms, traced.consts, vector)
    if backward == "dense":
        _refuse_large_dense(vector.size)(lax.stop_gradient(settled.state))
    return settled.replace(state=restore(settled.state))


def check_backward(backward: Backward, terms: int) -> None:
    check_choice("backward", backward, get_args(Backward))
    check_range("terms", terms, 1, MAX_STEPS)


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
    """Solve a = vector + jacobian(a): a, whether that failed, and the products that it took."""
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
    """It counts as failed if its last term is its largest."""

    def add(_: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        total, term, largest = carry
        following = jacobian(term)
        return total + following, following, jnp.maximum(largest, jnp.abs(term).max())

    start = (vector, vector, jnp.zeros((), vector.dtype))
    total, last, largest = lax.fori_loop(1, terms, add, start)
    return total, (terms > 1) & (jnp.abs(last).max() >= largest), terms - 1


def _dense(jacobian: Callable[[Array], Array], vector: Array) -> tuple[Array, Array, int]:
    """It counts as failed if L is so near to singular that hardly a digit is left."""
    basis = jnp.eye(vector.size, dtype=vector.dtype)
    columns = jax.vmap(lambda e: e - jacobian(e.reshape(vector.shape)).ravel(), out_axes=1)(basis)
    answer = jnp.linalg.solve(columns, vector.ravel()).reshape(vector.shape)
    return answer, jnp.abs(answer).max() * jnp.finfo(vector.dtype).eps > 0.01, vector.size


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

    moved = lax.custom_linear_solve(lambda a: a - jacobian(a), pushed, solve, solve)
    still = jax.tree.map(jax.custom_derivatives.zero_from_primal, settled)
    return settled, still.replace(state=moved)


def _warn() -> np.float32:
    warnings.warn(
        "the backward solve of a fixed point failed, so its derivative is NaN: the state isn't "
        "stable, L is singular, or the series diverges. Mask such patterns, or raise the horizon",
        RuntimeWarning,
        stacklevel=1,
    )
    return np.float32("nan")


def _refuse_large_dense(neurons: int) -> Callable[[Array], Array]:
    """An identity that sees the sizes of the `vmap`s around it."""

    @custom_vmap
    def check(states: Array) -> Array:
        check_dense(states.size // neurons, neurons)
        return states

    check.def_vmap(lambda _size, _batched, states: (check(states), True))
    return check
