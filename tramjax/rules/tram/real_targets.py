"""TRAM for real outputs around binary hidden neurons, which the paper proposes and doesn't try.

Hidden states get targets by Eq. 24's exact gain, and Eq. 22 fits the hidden weights to them. The
outputs are linear, so their weights are solved for by ridge regression.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from tramjax import draws
from tramjax.arrays import matmul, tally
from tramjax.nets.binary import sign
from tramjax.nets.sequence import hidden_fields, output_fields
from tramjax.nets.weights import Mask, Weights
from tramjax.rules.base import Cost
from tramjax.rules.tram.options import Options
from tramjax.rules.tram.sequences import cheapest
from tramjax.tasks.timeseries import Sequences


def learn_real_targets(
    key: PRNGKeyArray, net: Any, task: Sequences, options: Options, mask: Mask | None
) -> tuple[Any, Array, Cost]:
    """One sweep and a new readout: the net, its mean squared error, and the work."""
    live = jnp.arange(task.inputs.shape[1])[None, :] < task.lengths[:, None]
    if options.train_hidden:
        targets = _define_targets(draws.subkey(key, 0), net, task, options)
        net = _sweep(draws.subkey(key, 1), net, task.inputs, targets, live, options, mask)
    states = sign(hidden_fields(net, task.inputs, sign))
    net = _solve_outputs(net, states, task, options, mask)
    squares = ((output_fields(net, states, task.inputs) - task.targets) ** 2).mean(axis=-1)
    error = jnp.where(task.scored, squares, 0).sum() / tally(task.scored)
    updates = 4.0 * tally(live) * net.bias.size
    return (
        net,
        error,
        Cost(
            learning_steps=2 * tally(live), presentations=tally(task.mask), neuron_updates=updates
        ),
    )


def _define_targets(key: PRNGKeyArray, net: Weights, task: Sequences, options: Options) -> Array:
    h, fields = net.hidden, hidden_fields(net, task.inputs, sign)
    states, readout = sign(fields), net.recurrent[h:, :h]
    residual = output_fields(net, states, task.inputs) - task.targets
    along = matmul(residual.reshape(-1, net.outputs), readout).reshape(states.shape)
    gain = 4 * (states * along - (readout**2).sum(axis=0)[None, None, :])  # Eq. 24
    choose = jax.vmap(cheapest, (0, 0, None))
    flips = (
        jax.vmap(choose, (0, 0, None))(gain, fields, options.step_flips) & task.scored[..., None]
    )
    if options.walk_back is not None:

        def back(unmet: Array, step: tuple[Array, ...]) -> tuple[Array, Array]:
            state, field, flips, heeded = step
            pull = -matmul(unmet, net.recurrent[:h, :h]) * state  # Eq. 23
            flips |= choose(pull, field, 1) & heeded[:, None]
            return jnp.where(flips, -state, 0), flips

        heeded = draws.uniform(key, task.scored.shape) < 2 * options.walk_back - 1
        steps = tuple(a.swapaxes(0, 1) for a in (states, fields, flips, heeded))
        flips = lax.scan(back, jnp.zeros_like(states[:, 0]), steps, reverse=True)[1].swapaxes(0, 1)
    return jnp.where(flips, -states, states)


def _sweep(
    key: PRNGKeyArray,
    net: Any,
    inputs: Array,
    targets: Array,
    live: Array,
    options: Options,
    mask: Mask | None,
) -> Any:
    """Eq. 22 on every pair of consecutive targets, in batches."""
    h = net.hidden
    before = (
        jnp.roll(targets, 1, axis=1)
        .at[:, 0]
        .set(jnp.broadcast_to(net.start[:h], targets[:, 0].shape))
    )
    sources = jnp.concatenate([before, inputs, jnp.ones_like(inputs[..., :1])], axis=-1)
    sources, targets = sources.reshape(live.size, -1), targets.reshape(live.size, h)
    size = min(options.batch, live.size)
    order = draws.shuffled(draws.bits(key, live.size), live.ravel())
    batches, counted = (
        jnp.pad(a, (0, -live.size % size)).reshape(-1, size)
        for a in (order, jnp.arange(live.size) < tally(live))
    )
    allowed = net.map_weights(jnp.ones_like).masked(mask)
    rates = (
        options.rate
        * jnp.column_stack(
            [options.feedback_rate * allowed.recurrent[:h, :h], allowed.input[:h], allowed.bias[:h]]
        ).T
    )

    def fit(weights: Array, batch: tuple[Array, Array]) -> tuple[Array, None]:
        seen, target = sources[batch[0]], targets[batch[0]]
        error = target - sign(matmul(seen, weights) - options.hidden_margin * target)
        return weights + rates * matmul(seen.T, jnp.where(batch[1][:, None], error, 0)), None

    weights = jnp.column_stack([net.recurrent[:h, :h], net.input[:h], net.bias[:h]]).T
    return _with_rows(net, slice(h), lax.scan(fit, weights, (batches, counted))[0].T)


def _solve_outputs(
    net: Any, states: Array, task: Sequences, options: Options, mask: Mask | None
) -> Any:
    h, rows = net.hidden, task.scored.size
    sources = jnp.concatenate([states, task.inputs, jnp.ones_like(task.inputs[..., :1])], axis=-1)
    sources = jnp.where(task.scored[..., None], sources, 0).reshape(rows, -1)
    # Inputs and the threshold are all but free, so the hidden neurons learn what a line can't.
    penalty = jnp.where(jnp.arange(sources.shape[1]) < h, jnp.float32(options.ridge), 1e-3)
    gram, moments = (
        matmul(sources.T, a) / tally(task.scored) for a in (sources, task.targets.reshape(rows, -1))
    )
    if mask is None:
        return _with_rows(
            net, slice(h, None), jnp.linalg.solve(gram + jnp.diag(penalty), moments).T
        )

    def solve(moment: Array, allowed: Array) -> Array:
        return jnp.linalg.solve(
            gram * jnp.outer(allowed, allowed) + jnp.diag(penalty), moment * allowed
        )

    allowed = jnp.column_stack([mask[h:, :h], mask[h:, len(mask) :], jnp.ones(net.outputs, bool)])
    return _with_rows(net, slice(h, None), jax.vmap(solve)(moments.T, allowed))


def _with_rows(net: Any, rows: slice, weights: Array) -> Any:
    """`weights` has a column for each hidden neuron, each input, and the threshold."""
    h = net.hidden
    return net.replace(
        recurrent=net.recurrent.at[rows, :h].set(weights[:, :h]),
        input=net.input.at[rows].set(weights[:, h:-1]),
        bias=net.bias.at[rows].set(weights[:, -1]),
    )
