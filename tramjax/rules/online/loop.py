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
from tramjax.records import Record, Tree, flattened, select, static
from tramjax.rules.base import Budget, Cost, Rule, check_stored
from tramjax.rules.defaults import KIN, Settings, chosen, is_stream, stream_passes, tuned_online
from tramjax.rules.gradient.base import Descending, Descent, Gradient, cost_of
from tramjax.rules.gradient.unrolled import Unrolled, at_each, each_example, mean_gradient
from tramjax.tasks.base import Episodes, Examples, Loss, Task, loss_for
from tramjax.tasks.stepwise import longest

KERNEL_WEIGHTS = 4096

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

    def advance(self, net: Net, state: State) -> tuple[State, Scores]:
        restore = flattened(net.first_state())[1]
        following, scores = net.advance(restore(state), net.drive(self.x))
        return flattened(following)[0], scores

    def __call__(self, net: Net, state: State) -> tuple[State, Array]:
        following, scores = self.advance(net, state)
        return following, self.loss(scores)


class OnlineRule(Unrolled):
    """Base of the online rules. A subclass writes `first_trace` and `estimate`.

    The net's state and the trace run on across the updates, and start anew with each sequence.
    """

    takes: ClassVar[tuple[str, ...]] = ("sequences", "real sequences")

    every: int | None = static(default=None)
    """Steps between two updates; 0 for one update at the end of the sequences."""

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
        return super().refusal(task)

    def gradient(self, net: Net, task: Examples, key: PRNGKeyArray | None = None) -> Gradient:
        """The mean of the estimates at all steps, with the weights held still."""
        loss, every = loss_for(task, net, self.loss), chosen(self.options(task).every)
        seed = jax.random.key(0) if key is None else key

        def total(index: int, episodes: Episodes) -> tuple[Array, Net, Cost]:
            def add(carry: PyTree, window: Window) -> PyTree:
                found, carried = self.window(net, carry[1], window, loss, draws.subkey(seed, index))
                return jax.tree.map(jnp.add, carry[0], found), carried

            zeros = jax.tree.map(jnp.zeros_like, (jnp.zeros((), float), net))
            value, slope = over_windows(episodes, every, add, (zeros, self.begin(net, episodes)))[0]
            return value, slope, self.cost(net, episodes)

        parts = self.episodes(net, task, key)
        return mean_gradient(task, parts, [total(*part) for part in enumerate(parts)])

    def begin(self, net: Net, episodes: Episodes) -> Carry:
        states = jax.vmap(lambda state: flattened(state)[0])(episodes.start(net.first_state()))
        first = jax.eval_shape(self.first_trace, net, states[0])
        values = sum(leaf.size for leaf in jax.tree.leaves((first, net)))
        check_stored(len(states) * values, f"{type(self).__name__}'s traces")
        return states, jax.vmap(self.first_trace, (None, 0))(net, states)

    def window(
        self, net: Net, carry: Carry, window: Window, loss: Loss, key: PRNGKeyArray
    ) -> tuple[tuple[Array, Net], Carry]:
        """The sums of the window's losses and estimates, and what runs on to the next."""

        def sequence(number: Array, carry: Carry, *steps: PyTree) -> PyTree:
            def advance(sums: PyTree, now: PyTree) -> tuple[PyTree, None]:
                (found, (state, trace)), (t, x, y, weight) = sums, now
                step = Step(x, lambda scores: jnp.where(weight > 0, weight * loss(scores, y), 0))
                luck = draws.subkey(draws.subkey(key, number), t)
                slope, trace = self.estimate(step, net, state, trace, luck)
                following, value = step(net, state)  # XLA merges this with the rule's own call
                found = jax.tree.map(lambda a, b: a + b.astype(a.dtype), found, (value, slope))
                return (found, (following.astype(state.dtype), trace)), None

            zeros = jax.tree.map(jnp.zeros_like, (jnp.zeros((), float), net))
            return lax.scan(advance, (zeros, carry), (window.times, *steps))[0]

        numbers, steps = jnp.arange(len(window.inputs)), (window.inputs, window.targets)
        found, carry = each_example(sequence, numbers, carry, *steps, window.weights)
        return jax.tree.map(lambda a: a.sum(axis=0), found), carry

    def cost(self, net: Net, episodes: Episodes) -> Cost:
        lengths = episodes.lengths
        return cost_of(net, episodes.mask, lengths * float(self.passes(net)), lengths)

    def init(self, key: PRNGKeyArray, task: Examples, net: Net | None = None) -> PyTree:
        """A starting net keeps its time constant, unless the rule was given one."""
        tau = getattr(net, "tau", None)
        if tau is not None and self.tau is None and self.options(task).tau is not None:
            return self.replace(tau=tau).init(key, task, net)
        return super().init(key, task, net)

    def descent(self, task: Examples) -> Rule:
        return Streaming(rule=self) if self._is_online(task) else Descent(rule=self)

    def budget(self, task: Examples) -> Budget:
        if is_stream(task) and self.options(task)._is_online(task):
            return Budget(iterations=stream_passes(task))
        return super().budget(task)

    def execution(self, task: Examples) -> Execution:
        return "per-seed" if self.options(task)._is_online(task) else super().execution(task)

    def _is_online(self, task: Examples) -> bool:
        return 0 < chosen(self.every) < (self.steps if task.settles else longest(task))

    def _usual_every(self) -> int | None:
        """None where that was searched."""
        return None

    def _defaults(self, task: Examples) -> Settings:
        every = self.every
        if self.tuned_as in KIN:  # with one update for each sequence, these are kin to BPTT
            if every is None:
                every = self._usual_every() if is_stream(task) else 0
            if every is not None and (task.settles or not 0 < every < longest(task)):
                return super()._defaults(task) | {"every": 0}
        return self._for_cell(tuned_online(self.tuned_as, every))


class Streaming(Descent):
    """One pass over the sequences, with an update after each window that has a target."""

    rule: OnlineRule

    def step(self, key: PRNGKeyArray, state: Descending, task: Examples) -> tuple[Descending, Cost]:
        key, cost, total = draws.subkey(key, 1), Cost(), jnp.float32(0)
        loss = loss_for(task, state.net, self.rule.loss)
        parts = self.rule.episodes(state.net, task, key)
        weights = sum(leaf.size for leaf in jax.tree.leaves(state.net))
        for index, episodes in enumerate(parts):
            # A small net's steps are too short to be dispatched one operation at a time.
            is_small = len(episodes.inputs) * weights <= KERNEL_WEIGHTS and not in_kernel()
            state, losses, updates = execute(
                functools.partial(Streaming._stream, loss=loss),
                "one-kernel" if is_small else "lock-step",
                *(self, state, episodes, draws.subkey(key, index)),
            )
            cost += self.rule.cost(state.net, episodes).replace(updates=updates)
            total += losses
        counted = sum(part.weights.sum() for part in parts)
        return state.replace(loss=jnp.float32(total / jnp.where(counted > 0, counted, 1))), cost

    def _stream(
        self, state: Descending, episodes: Episodes, key: PRNGKeyArray, loss: Loss
    ) -> tuple[Descending, Array, Array]:
        """The last state, the sum of the losses, and the number of updates."""

        def learn(carry: PyTree, window: Window) -> PyTree:
            state, carried, total, updates = carry
            counted = window.weights.sum()
            window = window.replace(weights=window.weights / jnp.where(counted > 0, counted, 1))

            def at(net: Net) -> tuple[tuple[Array, Net], Carry]:
                return self.rule.window(net, carried, window, loss, key)

            (value, slope), following = at(state.net)
            updated = self.update(state, value, slope, lambda net: at(net)[0])
            total += jnp.float32(counted * value)
            return select(counted > 0, updated, state), following, total, updates + (counted > 0)

        carry = state, self.rule.begin(state.net, episodes), jnp.float32(0), jnp.int32(0)
        state, _, total, updates = over_windows(episodes, chosen(self.rule.every), learn, carry)
        return state, total, updates
