"""A recurrence over a whole sequence, with a quick gradient.

Autodiff of a scan adds an outer product to the weights' gradient at every step. Here the loops
carry only vectors, which lets each be one kernel, and that gradient is one matrix product.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import PyTree

from tramjax.execution import Execution, execute

Layers = tuple[Array, ...]
"""The hidden units' values, and then any other vectors that hold a value for each unit."""

Update = Callable[[Layers, Array, Array], Layers]
"""From the state, the feedback and the drive, which are whole layers, to the next state. Each unit
may depend only on its own entries in them."""


def dot(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, precision="highest")


def _padded(matrix: Array) -> Array:
    """Columns past the last whole vector of 8 would be summed one at a time."""
    return jnp.pad(matrix, ((0, 0), (0, -matrix.shape[1] % 8)))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def recur(
    update: Update, execution: Execution, kernel: Array, start: Layers, drives: Array
) -> Array:
    """The hidden values after each drive, of `state = update(state, state[0] @ kernel, drive)`."""
    return _forward(update, execution, kernel, start, drives)[0]


def _forward(
    update: Update, execution: Execution, kernel: Array, start: Layers, drives: Array
) -> tuple[Array, PyTree]:
    width = kernel.shape[1]

    def loop(kernel: Array, start: Layers, drives: Array) -> tuple[Layers, Array]:
        def advance(state: Layers, drive: Array) -> tuple[Layers, tuple[Layers, Array]]:
            feedback = dot(state[0], kernel)[:width]
            state = update(state, feedback, drive)
            return state, (state, feedback)

        return lax.scan(advance, start, drives)[1]

    states, feedbacks = execute(loop, execution, _padded(kernel), start, drives)
    before = jax.tree.map(lambda first, layer: jnp.vstack([first, layer[:-1]]), start, states)
    return states[0], (kernel, before, feedbacks, drives)


def _backward(
    update: Update, execution: Execution, saved: PyTree, slopes: Array
) -> tuple[Array, Layers, Array]:
    kernel, before, feedbacks, drives = saved
    hidden = len(kernel)
    # The update's own derivatives need no loop, so they are made for all steps at once. Units
    # don't mix in it, so pulling back a layer of ones gives all of that layer's.
    pull = jax.vjp(jax.vmap(update), before, feedbacks, drives)[1]
    layers = range(len(before))
    ones = [tuple(jnp.full_like(slopes, k == layer) for k in layers) for layer in layers]
    to_state, to_feedback, to_drive = zip(*map(pull, ones), strict=True)

    def loop(transposed: Array, *steps: PyTree) -> tuple[Layers, Layers]:
        def back(later: Layers, step: PyTree) -> tuple[Layers, Layers]:
            slope, to_state, to_feedback = step
            totals = (later[0] + slope, *later[1:])
            first, *others = (
                _chained(totals, to_layer) for to_layer in zip(*to_state, strict=True)
            )
            through = dot(_chained(totals, to_feedback), transposed)[:hidden]
            return (first + through, *others), totals

        return lax.scan(back, (jnp.zeros_like(steps[0][0]),) * len(layers), steps, reverse=True)

    by_start, totals = execute(loop, execution, _padded(kernel.T), slopes, to_state, to_feedback)
    by_feedback, by_drive = (jax.vmap(_chained)(totals, to) for to in (to_feedback, to_drive))
    return dot(before[0].T, by_feedback), by_start, by_drive


def _chained(slopes: Layers, derivatives: Layers) -> Array:
    """The chain rule, unit by unit: each layer's slope times its derivatives, summed."""
    first, *others = (
        derivative.reshape(-1, len(slope)) * slope[None, :]
        for slope, derivative in zip(slopes, derivatives, strict=True)
    )
    return sum(others, first).ravel()


recur.defvjp(_forward, _backward)
