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

Update = Callable[[Array, Array, Array], Array]


def dot(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, precision="highest")


def _padded(matrix: Array) -> Array:
    """Columns past the last whole vector of 8 would be summed one at a time."""
    return jnp.pad(matrix, ((0, 0), (0, -matrix.shape[1] % 8)))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def recur(
    update: Update, execution: Execution, kernel: Array, start: Array, drives: Array
) -> Array:
    """The states after each drive, of `state = update(state, state[:n] @ kernel, drive)`."""
    return _forward(update, execution, kernel, start, drives)[0]


def _forward(
    update: Update, execution: Execution, kernel: Array, start: Array, drives: Array
) -> tuple[Array, PyTree]:
    hidden, width = kernel.shape

    def loop(kernel: Array, start: Array, drives: Array) -> tuple[Array, Array]:
        def advance(state: Array, drive: Array) -> tuple[Array, tuple[Array, Array]]:
            feedback = dot(state[:hidden], kernel)[:width]
            state = update(state, feedback, drive)
            return state, (state, feedback)

        return lax.scan(advance, start, drives)[1]

    states, feedbacks = execute(loop, execution, _padded(kernel), start, drives)
    return states, (kernel, jnp.vstack([start, states[:-1]]), feedbacks, drives)


def _backward(
    update: Update, execution: Execution, saved: PyTree, slopes: Array
) -> tuple[Array, Array, Array]:
    kernel, before, feedbacks, drives = saved
    hidden = len(kernel)
    # The update's own derivatives need no loop, so they are made for all steps at once.
    pullbacks = jax.vmap(lambda *step: jax.vjp(update, *step)[1])(before, feedbacks, drives)

    def loop(transposed: Array, pullbacks: PyTree, slopes: Array) -> tuple[Array, PyTree]:
        def back(later: Array, step: PyTree) -> tuple[Array, tuple[Array, Array]]:
            by_state, by_feedback, by_drive = step[0](later + step[1])
            through = jnp.pad(dot(by_feedback, transposed)[:hidden], (0, len(later) - hidden))
            return by_state + through, (by_feedback, by_drive)

        return lax.scan(back, jnp.zeros_like(slopes[0]), (pullbacks, slopes), reverse=True)

    by_start, (by_feedback, by_drive) = execute(
        loop, execution, _padded(kernel.T), pullbacks, slopes
    )
    return dot(before[:, :hidden].T, by_feedback), by_start, by_drive


recur.defvjp(_forward, _backward)
