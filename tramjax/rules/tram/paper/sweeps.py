"""Section 4, "Applying weight modification": sweeps of the perceptron rule, with adoption."""

from collections.abc import Callable
from typing import Self

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int, PRNGKeyArray

from tramjax import draws
from tramjax.arrays import repeat, row, tally, with_row_if
from tramjax.nets.binary import BinaryNet, Trajectory, on_grid, settle
from tramjax.nets.weights import Mask
from tramjax.records import Record
from tramjax.rules.base import Cost
from tramjax.rules.tram.options import Options
from tramjax.rules.tram.paper.perceptron import guard, perceptron, step_error
from tramjax.rules.tram.paper.targets import is_right
from tramjax.tasks.patterns import Patterns


class Sweep(Record):
    """What a sweep carries from one pattern to the next."""

    net: BinaryNet
    targets: Trajectory
    wrong: Int[Array, ""]
    changes: Int[Array, ""]
    steps: Int[Array, ""]

    @classmethod
    def begin(cls, net: BinaryNet, targets: Trajectory) -> Self:
        zero = jnp.int32(0)
        return cls(net=net, targets=targets, wrong=zero, changes=zero, steps=zero)

    def outcome(self, task: Patterns) -> tuple[BinaryNet, Trajectory, Array, Cost]:
        cost = Cost(
            learning_steps=self.changes,
            presentations=tally(task.mask),
            neuron_updates=jnp.float32(self.steps) * self.net.bias.size,
        )
        return self.net, self.targets, self.wrong, cost


def repeat_sweeps(
    sweep: Callable[..., tuple[BinaryNet, Trajectory, Array, Cost]],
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
    order, small = draw_order(key, task, options)
    return repeat(
        tally(task.mask),
        lambda n, carry: _present(carry, task, row(order, n), row(small, n), options, mask),
        Sweep.begin(net, targets),
    ).outcome(task)


def draw_order(key: PRNGKeyArray, task: Patterns, options: Options) -> tuple[Array, Array]:
    """The patterns in the order of one sweep, and for each a small weight for the guards."""
    bits = draws.bits(key, len(task.mask))
    small = on_grid(0.1 * ((bits & 255).astype(jnp.float32) / 127.5 - 1))
    return draws.shuffled(bits, task.mask, options.shuffle), small


def _present(
    carry: Sweep, task: Patterns, pattern: Array, small: Array, options: Options, mask: Mask | None
) -> Sweep:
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
    return Sweep(
        net=net,
        targets=targets,
        wrong=carry.wrong + ~right,
        changes=changes,
        steps=carry.steps + actual.end + 1 + pairs,
    )
