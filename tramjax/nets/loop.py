"""The loop that feeds a net's outputs back to it, so that it runs on its own.

A net's first outputs are the next point, in any number of coordinates, and become its first
inputs. Any further inputs are cues: one of them is 1, and tells the net which path to follow.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap
from jaxtyping import Array, ArrayLike, Float, Int, PyTree

from tramjax.errors import InputError, check_range
from tramjax.execution import execute
from tramjax.records import Tree, take

if TYPE_CHECKING:
    from tramjax.nets.base import Net

MAX_STEPS = 10**6

LoopState = tuple[PyTree, Float[Array, " coordinates"]]
"""The whole state of the loop: the net's, and the point that it will be given next."""


def turn(
    net: "Net", current: LoopState, cue: ArrayLike
) -> tuple[LoopState, Float[Array, " outputs"]]:
    """Take one step of the loop, and return its new state and the net's outputs."""
    state, point = current
    cues = jax.nn.one_hot(cue, net.sizes.inputs - len(point), dtype=point.dtype)
    state, outputs = net.advance(state, net.drive(jnp.append(point, cues)))
    return (state, outputs[: len(point)].astype(point.dtype)), outputs


def feed_back(
    net: "Net", start: ArrayLike, cues: Int[ArrayLike, " steps"]
) -> Float[Array, "steps coordinates+1"]:
    """Run the loop without a break, taking a step for each cue.

    A row is the step's point, and then the net's last output, by which a pen is lifted.
    """
    point, (inputs, _, outputs) = jnp.asarray(start, jnp.float32), net.sizes
    if net.head.settles or point.ndim != 1 or not 0 < len(point) <= min(inputs, outputs):
        raise InputError(
            "only a net that reads sequences can be fed its outputs, from a start of at most "
            f"{min(inputs, outputs)} numbers; this one has shape {point.shape}"
        )
    return _feed_back(net, (net.first_state(), point), jnp.asarray(cues, jnp.int32))


@jax.jit(static_argnums=2)
def rollout(net: "Net", x: Any, steps: int, cue: ArrayLike = 0) -> Float[Array, "steps+1 values"]:
    """Return the free run of a net that is given `x` and left alone: a row for each step from 0.

    A row holds what the net feeds back to itself. If it settles, that is its state, and `x` stays
    clamped. If it reads sequences, that is its next input, which its first outputs give.
    """
    check_range("steps", steps, 0, MAX_STEPS)
    if net.head.settles:
        drive, start = net.drive(x), net.first_state()
        return lax.scan(lambda now, _: (net.advance(now, drive)[0], now), start, None, steps + 1)[1]
    first = jnp.asarray(x, jnp.float32)
    # A kernel can't be empty, so it takes one step too many.
    return jnp.vstack([first, feed_back(net, first, jnp.full(steps + 1, cue))[:-1, :-1]])


@jax.jit
def after(net: "Net", start: Array, steps: ArrayLike) -> LoopState:
    """Return the loop's state after `steps` steps from `start`."""
    return lax.fori_loop(0, steps, lambda _, at: turn(net, at, 0)[0], (net.first_state(), start))


@jax.jit(static_argnums=3)
def continuations(
    net: "Net", past: Float[ArrayLike, "rows coordinates"], ends: Any, steps: int
) -> Float[Array, "ends steps coordinates"]:
    """Return a free run for each of `ends`, after the net has read that many rows of `past`."""
    rows, last = jnp.asarray(past, jnp.float32), jnp.asarray(ends, jnp.int32) - 1

    def read(state: PyTree, row: Array) -> tuple[PyTree, PyTree]:
        return net.advance(state, net.drive(row))[0], state

    states = take(lax.scan(read, net.first_state(), rows)[1], last)
    runs = jax.vmap(_feed_back, (None, 0, None))
    return runs(net, (states, rows[last]), jnp.zeros(steps, jnp.int32))[..., :-1]


def as_kernel(loop: Callable[..., Tree], *args: Any) -> Tree:
    """Run `loop` as one kernel, or under `vmap` with matrix products, which suit a batch."""

    @custom_vmap
    def alone(*args: Any) -> Tree:
        return execute(loop, "one-kernel", *args)

    @alone.def_vmap
    def batched(_: int, is_batched: list[PyTree], *args: Any) -> tuple[Tree, PyTree]:
        axes = jax.tree.map(lambda flag: 0 if flag else None, tuple(is_batched))
        results = jax.vmap(loop, axes)(*args)
        return results, jax.tree.map(lambda _: True, results)

    return alone(*args)


@jax.jit
def _feed_back(net: "Net", start: LoopState, cues: Array) -> Array:
    def loop(net: "Net", start: LoopState, cues: Array) -> Array:
        def advance(current: LoopState, cue: Array) -> tuple[LoopState, Array]:
            current, outputs = turn(net, current, cue)
            return current, jnp.append(current[1], outputs[-1])

        return lax.scan(advance, start, cues)[1]

    return as_kernel(loop, net, start, cues)
