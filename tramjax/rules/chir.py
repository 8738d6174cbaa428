"""CHIR (Grossman, Meir and Domany 1988): learning by choice of internal representations."""

from collections.abc import Callable
from typing import ClassVar, Self, cast

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.arrays import map_patterns, matvec, repeat, row, tally, with_row
from tramjax.errors import check_settings
from tramjax.execution import Execution
from tramjax.nets.base import MAX_NEURONS, Net, sign
from tramjax.nets.binary import BinaryNet
from tramjax.nets.weights import connectivity
from tramjax.records import static
from tramjax.rules.base import (
    TUNED,
    Budget,
    Cost,
    Rule,
    check_fits,
    fastest_form,
    filled,
    sizes_for,
)
from tramjax.rules.defaults import LOGIC
from tramjax.rules.wrappers import Attempt
from tramjax.tasks.patterns import Patterns

Layer = Array  # a row for each neuron; its last column is the threshold


class Chir(Rule[Patterns]):
    """TRAM's feed-forward predecessor: one hidden layer, with whole-number weights.

    An iteration fits the outputs to the hidden states, flips hidden bits of the patterns that
    stay wrong, and fits the hidden layer to those. Settings left as None take their tuned values.
    """

    hidden: int | None = static(default=None)
    """Hidden neurons; by default as many as TRAM takes."""
    hidden_sweeps: int = TUNED
    """I12: the most sweeps that fit the hidden layer."""
    output_sweeps: int = TUNED
    """I23: the most sweeps that fit the outputs."""
    restart_after: int = TUNED
    """Draw new weights after this many iterations without fewer wrong patterns; 0 for never."""
    needs: ClassVar[str | None] = "two layers of sign neurons"

    def __post_init__(self) -> None:
        sweeps = dict.fromkeys(("hidden_sweeps", "output_sweeps"), (1, 10**6))
        check_settings(self, sweeps | {"hidden": (1, MAX_NEURONS - 1), "restart_after": (0, 10**9)})

    def options(self, task: Patterns) -> Self:
        return filled(self, LOGIC["chir"] | {"hidden": task.enough_hidden})

    def budget(self, task: Patterns) -> Budget:
        return Budget(iterations=2000 if task.family == "logic" else 30)

    def execution(self, task: Patterns) -> Execution:
        return fastest_form(task, self.hidden)

    def init(self, key: PRNGKeyArray, task: Patterns, net: Net | None = None) -> Attempt:
        shape = sizes_for(task, self.hidden)._asdict()
        new = BinaryNet.random(key, **shape, start=-1, head=task.head).map_weights(sign)
        if net is not None:
            check_fits(net, new)
            new = cast(BinaryNet, net)
        return Attempt.begin(new.masked(connectivity("layered", **shape)))

    def step(self, key: PRNGKeyArray, state: Attempt, task: Patterns) -> tuple[Attempt, Cost]:
        self = self.options(task)
        state, restarts = state.renewed(key, self.restart_after, lambda k: self.init(k, task).net)
        net, keys = state.inner, [draws.subkey(key, i) for i in range(4)]
        h, x, y = net.hidden, task.inputs, task.targets
        first = jnp.column_stack([net.input[:h], net.bias[:h]])
        second = jnp.column_stack([net.recurrent[h:, :h], net.bias[h:]])
        table = map_patterns(lambda inputs: _layer(first, inputs), x)

        def fit_output(second: Layer, p: Array) -> tuple[Layer, Array]:
            return _perceptron(second, row(table, p), row(y, p))

        second, wrong, outer = _sweeps(keys[1], task, self.output_sweeps, fit_output, second)
        table, flips = lax.map(
            lambda p: _choose(draws.subkey(keys[2], p), second, row(table, p), row(y, p)),
            jnp.arange(len(x), dtype=jnp.int32),
        )

        def fit_hidden(carry: tuple[Layer, Array], p: Array) -> tuple[tuple[Layer, Array], Array]:
            first, table = carry
            actual = _layer(first, row(x, p))
            right = (_layer(second, actual) == row(y, p)).all()
            target = jnp.where(right, actual, row(table, p))  # a right pattern adopts its state
            return (_perceptron(first, row(x, p), target)[0], with_row(table, p, target)), ~right

        most = jnp.where(wrong > 0, self.hidden_sweeps, 0)
        (first, _), _, inner = _sweeps(keys[3], task, most, fit_hidden, (first, table))
        net = net.replace(
            input=net.input.at[:h].set(first[:, :-1]),
            recurrent=net.recurrent.at[h:, :h].set(second[:, :-1]),
            bias=jnp.concatenate([first[:, -1], second[:, -1]]),
        )
        flipped = tally(jnp.where(task.mask, flips, 0))
        updates = (outer.presentations + flipped) * net.outputs
        updates += inner.presentations * net.bias.size
        rest = Cost(learning_steps=flipped, neuron_updates=updates + h * tally(task.mask))
        return state.after(net, wrong), outer + inner + rest + restarts


def _layer(weights: Layer, sources: Array) -> Array:
    return sign(matvec(weights[:, :-1], sources) + weights[:, -1])


def _perceptron(weights: Layer, sources: Array, target: Array) -> tuple[Layer, Array]:
    error = (target - _layer(weights, sources)) / 2
    return weights + error[:, None] * jnp.append(sources, jnp.float32(1))[None, :], error.any()


def _choose(key: PRNGKeyArray, second: Layer, hidden: Array, y: Array) -> tuple[Array, Array]:
    """Flip random bits that move the wrong outputs' fields the right way, until none is wrong."""
    priority = draws.uniform(key, hidden.shape)

    def helpful(state: Array) -> Array:
        pull = matvec(second[:, :-1].T, y - _layer(second, state))
        return (pull * state < 0) & (state == hidden)  # each bit flips once at most

    def flip(state: Array) -> Array:
        bit = jnp.argmax(jnp.where(helpful(state), priority, -2))
        return jnp.where(jnp.arange(state.size) == bit, -state, state)

    target = lax.while_loop(lambda state: helpful(state).any(), flip, hidden)
    return target, tally(target != hidden)


def _sweeps(
    key: PRNGKeyArray, task: Patterns, most: ArrayLike, present: Callable, weights: PyTree
) -> tuple[PyTree, Array, Cost]:
    """Sweep in new orders until no pattern is wrong, or `most` times.

    Return the weights, the last sweep's number of errors, and the cost.
    """
    count = tally(task.mask)

    def sweep(carry: tuple[PyTree, ...]) -> tuple[PyTree, ...]:
        weights, _, done, changes = carry
        order = draws.shuffled(draws.bits(draws.subkey(key, done), len(task.mask)), task.mask)

        def one(n: Array, carry: tuple[PyTree, Array]) -> tuple[PyTree, Array]:
            weights, wrong = present(carry[0], row(order, n))
            return weights, carry[1] + wrong

        weights, wrong = repeat(count, one, (weights, jnp.int32(0)))
        return weights, wrong, done + 1, changes + wrong

    weights, wrong, done, changes = lax.while_loop(
        lambda carry: (carry[1] > 0) & (carry[2] < most),
        sweep,
        (weights, jnp.int32(1), jnp.int32(0), jnp.int32(0)),
    )
    return (
        weights,
        wrong,
        Cost(learning_steps=changes, updates=changes, presentations=jnp.float32(done) * count),
    )
