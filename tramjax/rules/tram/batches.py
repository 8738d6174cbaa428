"""The paper's sweep, with several patterns sharing each change of weights."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from tramjax.arrays import repeat, row, tally
from tramjax.nets.binary import BinaryNet, Trajectory, settle
from tramjax.nets.weights import Mask
from tramjax.records import select, take
from tramjax.rules.base import Cost
from tramjax.rules.tram.options import Options
from tramjax.rules.tram.paper import sweeps
from tramjax.rules.tram.paper.perceptron import guard, perceptron, step_error
from tramjax.rules.tram.paper.sweeps import Sweep
from tramjax.rules.tram.paper.targets import is_right
from tramjax.tasks.patterns import Patterns


def fit_weights(
    key: PRNGKeyArray,
    net: BinaryNet,
    task: Patterns,
    targets: Trajectory,
    options: Options,
    mask: Mask | None = None,
) -> tuple[BinaryNet, Cost]:
    """Sweep up to R times, and stop after a sweep in which every pattern was right."""
    return sweeps.repeat_sweeps(sweep, key, net, task, targets, options, mask)


def sweep(
    key: PRNGKeyArray,
    net: BinaryNet,
    task: Patterns,
    targets: Trajectory,
    options: Options,
    mask: Mask | None = None,
) -> tuple[BinaryNet, Trajectory, Int[Array, ""], Cost]:
    """Present each pattern once: the new net and targets, how many were wrong, and the work.

    With a `batch` of 1, this is the paper's sweep.
    """
    if options.batch == 1:
        return sweeps.sweep(key, net, task, targets, options, mask)
    order, small = sweeps.draw_order(key, task, options)
    size, count, padding = min(options.batch, len(order)), tally(task.mask), len(order)
    order = jnp.where(jnp.arange(len(order)) < count, order, padding)
    batches = jnp.pad(order, (0, -len(order) % size), constant_values=padding).reshape(-1, size)
    return repeat(
        -(-count // size),
        lambda n, carry: _present_batch(carry, task, row(batches, n), row(small, n), options, mask),
        Sweep.begin(net, targets),
    ).outcome(task)


def _present_batch(
    carry: Sweep, task: Patterns, patterns: Array, small: Array, options: Options, mask: Mask | None
) -> Sweep:
    """An index past the end is padding."""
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
    return Sweep(
        net=net,
        targets=jax.tree.map(
            lambda old, new: old.at[patterns].set(new, mode="drop"), carry.targets, target
        ),
        wrong=carry.wrong + tally(real & ~right),
        changes=changes,
        steps=carry.steps + tally(jnp.where(real, actual.end + 1 + pairs, 0)),
    )
