"""Section 4, "Applying weight modification": sweeps of the perceptron rule, with adoption."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int, PRNGKeyArray

from tramjax import draws
from tramjax.arrays import repeat, row, tally, with_row_if
from tramjax.nets.binary import BinaryNet, Trajectory, on_grid, settle
from tramjax.nets.weights import Mask
from tramjax.records import Record, select, take
from tramjax.rules.base import Cost
from tramjax.rules.tram.options import Options
from tramjax.rules.tram.perceptron import guard, perceptron, step_error
from tramjax.rules.tram.targets import is_right
from tramjax.tasks.patterns import Patterns


class _Sweep(Record):
    """What a sweep carries from one pattern to the next."""

    net: BinaryNet
    targets: Trajectory
    wrong: Int[Array, ""]
    changes: Int[Array, ""]
    steps: Int[Array, ""]


def fit_weights(
    key: PRNGKeyArray,
    net: BinaryNet,
    task: Patterns,
    targets: Trajectory,
    options: Options,
    mask: Mask | None = None,
) -> tuple[BinaryNet, Cost]:
    """Sweep up to R times, and stop after a sweep in which every pattern was right."""
    Carry = tuple[Array, BinaryNet, Trajectory, Array, Cost]

    def again(carry: Carry) -> Carry:
        done, net, targets, _, cost = carry
        net, targets, wrong, work = sweep(
            draws.subkey(key, done), net, task, targets, options, mask
        )
        return done + 1, net, targets, wrong, cost + work

    _, net, _, _, cost = lax.while_loop(
        lambda carry: (carry[0] < options.sweeps) & (carry[3] > 0),
        again,
        (jnp.int32(0), net, targets, jnp.int32(1), Cost() + Cost()),
    )
    return net, cost


def sweep(
    key: PRNGKeyArray,
    net: BinaryNet,
    task: Patterns,
    targets: Trajectory,
    options: Options,
    mask: Mask | None = None,
) -> tuple[BinaryNet, Trajectory, Int[Array, ""], Cost]:
    """Present each pattern once: the new net and targets, how many were wrong, and the work.

    A pattern that is right changes no weight, and its trajectory is adopted. A wrong one has
    Eq. 22 applied to each pair of consecutive targets, ending with (stable, stable).
    """
    bits = draws.bits(key, len(task.mask))
    order, count = draws.shuffled(bits, task.mask, options.shuffle), tally(task.mask)
    small = on_grid(0.1 * ((bits & 255).astype(jnp.float32) / 127.5 - 1))  # for the guards
    zero = jnp.int32(0)
    carry = _Sweep(net=net, targets=targets, wrong=zero, changes=zero, steps=zero)
    if options.batch == 1:
        carry = repeat(
            count,
            lambda n, c: _present(c, task, row(order, n), row(small, n), options, mask),
            carry,
        )
    else:
        size = min(options.batch, len(order))
        order = jnp.where(jnp.arange(len(order)) < count, order, len(order))
        batches = jnp.pad(order, (0, -len(order) % size), constant_values=len(order)).reshape(
            -1, size
        )
        carry = repeat(
            -(-count // size),
            lambda n, c: _present_batch(c, task, row(batches, n), row(small, n), options, mask),
            carry,
        )
    updates = jnp.float32(carry.steps) * net.bias.size
    cost = Cost(learning_steps=carry.changes, presentations=count, neuron_updates=updates)
    return carry.net, carry.targets, carry.wrong, cost


def _present(
    carry: _Sweep, task: Patterns, pattern: Array, small: Array, options: Options, mask: Mask | None
) -> _Sweep:
    x, y = row((task.inputs, task.targets), pattern)
    actual = settle(carry.net, x)
    right = is_right(carry.net, x, y, actual, options)
    targets = with_row_if(right & options.adopt, carry.targets, pattern, actual)

    def fit_pair(t: Array, fitted: tuple[BinaryNet, Array]) -> tuple[BinaryNet, Array]:
        net, changes = fitted
        state, following = lax.dynamic_slice(
            targets.states, (pattern, t, 0 * t), (1, 2, net.bias.size), allow_negative_indices=False
        )[0]
        error = step_error(net, x, state, following, options)

        def change(net: BinaryNet) -> BinaryNet:
            return guard(
                perceptron(net, x, state, error, options, mask), error != 0, small, options
            )

        return lax.cond(error.any(), change, lambda net: net, net), changes + error.any()

    pairs = jnp.where(right, 0, row(targets.end, pattern) + 1)
    net, changes = repeat(pairs, fit_pair, (carry.net, carry.changes))
    return _Sweep(
        net=net,
        targets=targets,
        wrong=carry.wrong + ~right,
        changes=changes,
        steps=carry.steps + actual.end + 1 + pairs,
    )


def _present_batch(
    carry: _Sweep,
    task: Patterns,
    patterns: Array,
    small: Array,
    options: Options,
    mask: Mask | None,
) -> _Sweep:
    """`_present` for several patterns at once. An index past the end is padding."""
    real = patterns < len(task.mask)
    x, y, target = take(
        (task.inputs, task.targets, carry.targets), jnp.where(real, patterns, patterns[0])
    )
    actual = jax.vmap(settle, (None, 0))(carry.net, x)
    right = jax.vmap(is_right, (None, 0, 0, 0, None))(carry.net, x, y, actual, options)
    target = jax.vmap(select)(right & options.adopt, actual, target)
    pairs = jnp.where(right | ~real, 0, target.end + 1)

    def fit_pairs(t: Array, fitted: tuple[BinaryNet, Array]) -> tuple[BinaryNet, Array]:
        net, changes = fitted
        state, following = target.states[:, t], target.states[:, t + 1]
        error = jax.vmap(step_error, (None, 0, 0, 0, None))(net, x, state, following, options)
        error = jnp.where((t < pairs)[:, None], error, 0)
        net = guard(
            perceptron(net, x, state, error, options, mask), error.any(axis=0), small, options
        )
        return net, changes + tally(error.any(axis=1))

    net, changes = repeat(pairs.max(), fit_pairs, (carry.net, carry.changes))
    return _Sweep(
        net=net,
        targets=jax.tree.map(
            lambda old, new: old.at[patterns].set(new, mode="drop"), carry.targets, target
        ),
        wrong=carry.wrong + tally(real & ~right),
        changes=changes,
        steps=carry.steps + tally(jnp.where(real, actual.end + 1 + pairs, 0)),
    )
