"""Gradients along sequences. The loss is a softplus, or for real targets half the square."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from tramjax.arrays import matmul, tally
from tramjax.nets.sequence import SequenceNet, hidden_field, hidden_fields, output_fields
from tramjax.rules.gradient.base import Gradient, check_stored, cost_of, mean_over
from tramjax.tasks.timeseries import Sequences


def backprop(
    net: SequenceNet, task: Sequences, activate: Callable[[Array], Array], depth: int | None = None
) -> Gradient:
    """With `depth`, each sequence is cut into pieces of that many steps for the backward pass."""
    check_stored(task.scored.size * net.bias.size, "the rollouts")

    def loss(net: SequenceNet) -> Array:
        states = activate(hidden_fields(net, task.inputs, activate, depth))
        return mean_over(task.scored, _loss(net, states, task.inputs, task.targets))

    value, weights = jax.value_and_grad(loss)(net)
    cost = cost_of(net, task, 2 * task.lengths, task.lengths)
    return Gradient(weights=weights, loss=value, failed=jnp.zeros_like(task.mask), cost=cost)


def forward_sensitivities(net: SequenceNet, task: Sequences) -> Gradient:
    h, sources = net.hidden, net.hidden + net.input.shape[1] + 1
    check_stored(len(task.inputs) * h * h * sources, "RTRL's sensitivities")

    def one(inputs: Array, targets: Array, shares: Array) -> tuple[Array, Any]:
        def advance(carry: Any, step: tuple[Array, Array, Array]) -> tuple[Any, None]:
            (state, sensitivity, loss, slopes), (x, y, share) = carry, step
            moved = field_sensitivity(net.recurrent[:h, :h], x, state, sensitivity)
            field = hidden_field(net, state, x)
            state, slope = jax.jvp(net.activate, (field,), (jnp.ones_like(field),))
            sensitivity = slope[:, None, None] * moved
            here, (direct, by_state) = jax.value_and_grad(
                lambda n, s: share * _loss(n, s, x, y), (0, 1)
            )(net, state)
            through = matmul(by_state[None], sensitivity.reshape(h, -1)).reshape(h, sources)
            return (
                state,
                sensitivity,
                loss + here,
                jax.tree.map(jnp.add, slopes, (direct, through)),
            ), None

        zeros = jnp.zeros((h, h, sources), net.bias.dtype)
        start = (
            net.start[:h],
            zeros,
            zeros[0, 0, 0],
            (jax.tree.map(jnp.zeros_like, net), zeros[0]),
        )
        return lax.scan(advance, start, (inputs, targets, shares))[0][2:]

    shares = task.scored.astype(net.bias.dtype) / jnp.maximum(tally(task.scored), 1)
    each = jax.vmap(one)(task.inputs, task.targets, shares)
    loss, (direct, through) = jax.tree.map(lambda leaf: leaf.sum(axis=0), each)
    weights = direct.replace(
        recurrent=direct.recurrent.at[:h, :h].set(through[:, :h]),
        input=direct.input.at[:h].set(through[:, h:-1]),
        bias=direct.bias.at[:h].set(through[:, -1]),
    )
    cost = cost_of(net, task, task.lengths * (1.0 + h * sources), task.lengths)
    return Gradient(weights=weights, loss=loss, failed=jnp.zeros_like(task.mask), cost=cost)


def field_sensitivity(recurrent: Array, x: Array, state: Array, sensitivity: Array) -> Array:
    """d u_i / d W_ab, from d v_j / d W_ab. b runs over neurons, inputs and the threshold."""
    sources = jnp.concatenate([state, x, jnp.ones(1, state.dtype)])
    direct = jnp.eye(state.size, dtype=state.dtype)[:, :, None] * sources[None, None, :]
    return matmul(recurrent, sensitivity.reshape(state.size, -1)).reshape(direct.shape) + direct


def _loss(net: SequenceNet, states: Array, inputs: Array, targets: Array) -> Array:
    fields = output_fields(net, states, inputs)
    each = (fields - targets) ** 2 / 2 if net.real else jax.nn.softplus(-targets * fields)
    return each.sum(axis=-1)
