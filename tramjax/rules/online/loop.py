"""The one loop of the online rules: a stream in windows, with an update after each."""

import dataclasses
import functools
from collections.abc import Callable
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.execution import Execution, execute, in_kernel
from tramjax.nets.base import Net, Scores
from tramjax.records import Record, Tree, as_floats, flattened, select, static
from tramjax.rules import defaults
from tramjax.rules.base import TUNED, Budget, Cost, Settings, check_stored
from tramjax.rules.gradient.base import (
    MEMORY_STREAM,
    Gradient,
    GradientRule,
    OptimiserState,
    cost_of,
    episodes_of,
)
from tramjax.rules.gradient.unrolled import at_each, each_example, mean_gradient
from tramjax.tasks.base import Episodes, Examples, Loss, LossName, Task, loss_for
from tramjax.tasks.stepwise import longest

KERNEL_WEIGHTS = 4096
EXACT_WINDOW = 100
"""The steps between two updates on sequences of bits and symbols, most of which are shorter."""

State = Float[Array, " state"]
"""All the values of a net's state, in one vector."""
Carry = tuple[PyTree, PyTree]
"""Each sequence's state and trace."""


class Window(Record):
    """The same few steps of each sequence."""

    inputs: Float[Array, "sequences steps inputs"]
    targets: PyTree[Float[Array, "sequences steps outputs"]]
    weights: Float[Array, "sequences steps"]
    """How much each step's loss counts: 0 where it has no target."""
    times: Int[Array, " steps"]


def over_windows(
    episodes: Episodes, every: int, learn: Callable[[Tree, Window], Tree], carry: Tree
) -> Tree:
    """Hand the steps to `learn`, `every` at a time; or all at once if that is 0."""
    steps = episodes.steps
    size = min(every or steps, steps)
    weights = jnp.pad(episodes.weights, ((0, 0), (steps - episodes.weights.shape[1], 0)))
    arrays = jax.tree.map(
        lambda a: jnp.pad(a, [(0, 0), (0, -steps % size)] + [(0, 0)] * (a.ndim - 2)),
        at_each((episodes.inputs, episodes.targets, weights), steps),
    )

    def turn(number: Array, carry: Tree) -> Tree:
        first = number * size
        x, y, w = jax.tree.map(lambda a: lax.dynamic_slice_in_dim(a, first, size, 1), arrays)
        times = first + jnp.arange(size, dtype=jnp.int32)
        return learn(carry, Window(inputs=x, targets=y, weights=w, times=times))

    return lax.fori_loop(0, -(-steps // size), lambda n, c: turn(jnp.int32(n), c), carry)


@dataclasses.dataclass(frozen=True)
class Step:
    """One step of one sequence, as functions to differentiate.

    `step(net, state)` gives the next state and this step's loss.
    """

    x: Array
    loss: Callable[[Scores], Array]
    """Of this step's scores; 0 if the step has no target."""
    net: Net
    """It lends its fixed arrays to the nets that the step is called with."""
    memory: PyTree = None
    """What the rule's `first_memory` gave."""

    def advance(self, net: Net, state: State) -> tuple[State, Scores]:
        net = self.net.with_weights(net)
        restore = flattened(net.first_state())[1]
        following, scores = net.advance(restore(state), net.drive(self.x))
        return flattened(following)[0], scores

    def __call__(self, net: Net, state: State) -> tuple[State, Array]:
        following, scores = self.advance(net, state)
        return following, self.loss(scores)


class OnlineRule(GradientRule):
    """Base of the online rules. A subclass writes `first_trace` and `estimate`.

    The net's state and the trace run on across the updates, and start anew with each sequence.
    """

    every: int = static(default=TUNED)
    """Steps between two updates; 0 for one update at the end of the sequences."""
    loss: LossName | Loss | None = static(default=None)
    """squared, cross-entropy, or a function of one step's scores and targets."""
    steps: int = static(default=12)
    """For how many steps a pattern is run."""
    scored: int = static(default=4)
    """The loss is the mean over this many last steps of a pattern."""
    takes: ClassVar[tuple[str, ...]] = ("sequences", "real sequences")

    def first_trace(self, net: Net, state: State) -> PyTree:
        """What the rule carries from step to step, as it is before the first."""
        return None

    def estimate(
        self, step: Step, net: Net, state: State, trace: PyTree, key: PRNGKeyArray
    ) -> tuple[Net, PyTree]:
        """The gradient of this step's loss, and the next trace. `state` is that before the step."""
        raise NotImplementedError(f"{type(self).__name__} must define estimate")

    def passes(self, net: Net) -> float:
        """How many times a step works through all neurons, for the costs; 0 if it isn't known."""
        return 0

    def refusal(self, task: Task) -> str | None:
        if isinstance(task, Examples) and task.settles and "patterns" not in self.takes:
            return "it learns along sequences"
        return None if isinstance(task, Examples) else super().refusal(task)

    def gradient(self, net: Net, task: Examples, key: PRNGKeyArray | None = None) -> Gradient:
        """The mean of the estimates at all steps, with the weights held still."""
        rule, seed = self.options(task), jax.random.key(0) if key is None else key
        memory = self.first_memory(draws.subkey(seed, MEMORY_STREAM), net)
        keys = (draws.subkey(seed, index) for index in range(len(task.parts)))

        def total(net: Net, episodes: Episodes, loss: Loss) -> tuple[Array, Net, Cost]:
            def add(carry: PyTree, window: Window) -> PyTree:
                found, carried = rule.window(net, memory, carry[1], window, loss, part_key)
                return jax.tree.map(jnp.add, carry[0], found), carried

            part_key, first = next(keys), (_no_gradient(net), rule.begin(net, episodes))
            return *over_windows(episodes, rule.every, add, first)[0], rule.cost(net, episodes)

        parts = episodes_of(net, task, self.steps, self.scored, key)
        return mean_gradient(total, net, task, parts, self.loss)

    def learn(
        self, key: PRNGKeyArray, state: OptimiserState, batch: Examples
    ) -> tuple[OptimiserState, Cost, Array]:
        """One pass over the sequences, with an update after each window that has a target."""
        if not self.is_online(batch) and state.memory is None:
            return super().learn(key, state, batch)
        key, cost, total = draws.subkey(key, 1), Cost(), jnp.float32(0)
        stream = functools.partial(type(self)._stream, loss=loss_for(batch, state.net, self.loss))
        parts = episodes_of(state.net, batch, self.steps, self.scored, key)
        weights = sum(leaf.size for leaf in jax.tree.leaves(state.net))
        for index, episodes in enumerate(parts):
            # A small net's steps are too short to be dispatched one operation at a time.
            is_small = len(episodes.inputs) * weights <= KERNEL_WEIGHTS and not in_kernel()
            form: Execution = "one-kernel" if is_small else "lock-step"
            given = self, state, episodes, draws.subkey(key, index)
            state, losses, updates = execute(stream, form, *given)
            cost += self.cost(state.net, episodes).replace(updates=updates)
            total += losses
        counted = sum(part.weights.sum() for part in parts)
        return state, cost, total / jnp.where(counted > 0, counted, 1)

    def _stream(
        self, state: OptimiserState, episodes: Episodes, key: PRNGKeyArray, loss: Loss
    ) -> tuple[OptimiserState, Array, Array]:
        """The last state, the sum of the losses, and the number of updates."""

        def learn(carry: PyTree, window: Window) -> PyTree:
            state, carried, total, updates = carry
            counted = window.weights.sum()
            window = window.replace(weights=window.weights / jnp.where(counted > 0, counted, 1))

            def at(net: Net) -> tuple[tuple[Array, Net], Carry]:
                return self.window(net, state.memory, carried, window, loss, key)

            (value, gradient), following = at(state.net)
            updated = self.update(state, value, gradient, lambda net: at(net)[0])
            total += jnp.float32(counted * value)
            return select(counted > 0, updated, state), following, total, updates + (counted > 0)

        carry = state, self.begin(state.net, episodes), jnp.float32(0), jnp.int32(0)
        state, _, total, updates = over_windows(episodes, self.every, learn, carry)
        return state, total, updates

    def begin(self, net: Net, episodes: Episodes) -> Carry:
        states = jax.vmap(lambda state: flattened(state)[0])(episodes.start(net.first_state()))
        first = jax.eval_shape(self.first_trace, net, states[0])
        values = sum(leaf.size for leaf in jax.tree.leaves((first, net)))
        check_stored(len(states) * values, f"{type(self).__name__}'s traces")
        return states, jax.vmap(self.first_trace, (None, 0))(net, states)

    def window(
        self, net: Net, memory: PyTree, carry: Carry, window: Window, loss: Loss, key: PRNGKeyArray
    ) -> tuple[tuple[Array, Net], Carry]:
        """The sums of the window's losses and estimates, and what runs on to the next."""

        def sequence(number: Array, carry: Carry, *steps: PyTree) -> PyTree:
            def advance(sums: PyTree, now: PyTree) -> tuple[PyTree, None]:
                (found, (state, trace)), (t, x, y, weight) = sums, now

                def step_loss(scores: Scores) -> Array:
                    return jnp.where(weight > 0, weight * loss(scores, y), 0)

                step, luck = Step(x, step_loss, net, memory), draws.subkey(own_key, t)
                gradient, trace = self.estimate(step, as_floats(net), state, trace, luck)
                following, value = step(net, state)  # XLA merges this with the rule's own call
                found = jax.tree.map(lambda a, b: a + b.astype(a.dtype), found, (value, gradient))
                return (found, (following.astype(state.dtype), trace)), None

            own_key = draws.subkey(key, number)
            return lax.scan(advance, (_no_gradient(net), carry), (window.times, *steps))[0]

        numbers, steps = jnp.arange(len(window.inputs)), (window.inputs, window.targets)
        found, carry = each_example(sequence, numbers, carry, *steps, window.weights)
        return jax.tree.map(lambda a: a.sum(axis=0), found), carry

    def cost(self, net: Net, episodes: Episodes) -> Cost:
        lengths = episodes.lengths
        return cost_of(net, episodes.mask, lengths * float(self.passes(net)), lengths)

    def is_online(self, task: Examples) -> bool:
        """Whether the weights change before a sequence ends."""
        return 0 < self.every < (self.steps if task.settles else longest(task))

    def defaults(self, task: Examples) -> Settings:
        """On data that never repeat, updates are small and many. Elsewhere they are BPTT's."""
        found = super().defaults(task) | {"every": 0 if task.settles else EXACT_WINDOW}
        if (task.family == "streams" or task.is_fresh) and not task.settles and self.every != 0:
            tuned = defaults.ONLINE.get(self.tuned_as, {}).get("optimiser")
            is_searched = self.cell is None and self.optimiser in (None, tuned)
            hidden = self.hidden or task.enough_hidden
            found |= defaults.online(self.tuned_as, task, hidden, is_searched)
        if self.every:  # updates that come oftener are noisier, and get a lower rate
            found["rate"] *= min(self.every / (found["every"] or self.steps), 1) ** 0.5
        return found

    def budget(self, task: Examples) -> Budget:
        usual = super().budget(task)
        if task.head.when != "each step" or self.every == 0:
            return usual
        return Budget(iterations=min(defaults.stream_passes(task), usual.iterations))  # type: ignore[type-var]

    def execution(self, task: Examples) -> Execution:
        return "per-seed" if self.options(task).is_online(task) else super().execution(task)


def _no_gradient(net: Net) -> tuple[Array, Net]:
    """The sums of the losses and of the estimates, before the first step."""
    return jax.tree.map(jnp.zeros_like, (jnp.zeros((), float), as_floats(net)))
