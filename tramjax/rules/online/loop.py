"""The one loop of the online rules: a stream in windows, with an update after each."""

import dataclasses
import functools
from collections.abc import Callable
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.arrays import when
from tramjax.errors import InputError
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
from tramjax.rules.wrappers import Attempt
from tramjax.tasks.base import Episodes, Examples, Loss, LossName, Task, loss_for
from tramjax.tasks.stepwise import longest

KERNEL_WEIGHTS = 4096
MAX_TIME = 2**20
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


class StreamPosition(Record):
    """A rule's position in a stream that continues from one step of the rule to the next."""

    carry: PyTree
    time: Int[Array, ""]
    """The number of steps in the earlier chunks, capped at `MAX_TIME`."""

    @classmethod
    def first(cls, carry: PyTree, task: Examples, carry_over: bool) -> Self | None:
        """Return the starting position, or None if each step of the rule sees whole sequences."""
        if carry_over and (len(task.parts) > 1 or task.head.when != "each step"):
            raise InputError("carry_over needs sequences of one length, with a target at each step")
        return cls(carry=carry, time=jnp.int32(0)) if carry_over or task.window_bounds else None


def over_windows(
    episodes: Episodes,
    every: int,
    learn: Callable[[Tree, PyTree, Window], tuple[Tree, PyTree]],
    learnt: Tree,
    first: PyTree,
    position: StreamPosition | None = None,
    carry_over: bool = False,
) -> tuple[Tree, StreamPosition | None]:
    """Hand the steps to `learn`, `every` at a time; or all at once if that is 0.

    Each call gets and returns `learnt` and the sequences' carry, which begins as `first`.
    """
    steps = episodes.steps
    size = min(every or steps, steps)
    start, stop = episodes.window_bounds or (0, steps)
    carry = first if position is None else select(carry_over | (start > 0), position.carry, first)
    weights = jnp.pad(episodes.weights, ((0, 0), (steps - episodes.weights.shape[1], 0)))
    arrays = jax.tree.map(
        lambda a: jnp.pad(a, [(0, 0), (0, -steps % size)] + [(0, 0)] * (a.ndim - 2)),
        at_each((episodes.inputs, episodes.targets, weights), steps),
    )

    def turn(number: ArrayLike, both: PyTree, length: int = size) -> PyTree:
        begin = jnp.int32(number) * size
        x, y, w = jax.tree.map(lambda a: lax.dynamic_slice_in_dim(a, begin, length, 1), arrays)
        times = begin + jnp.arange(length, dtype=jnp.int32) + (position.time if position else 0)
        return learn(both[0], both[1], Window(inputs=x, targets=y, weights=w, times=times))

    # Padding would move a state that is carried over, so there the last window is a short one.
    rest, end = carry_over * (steps % size), -(-stop // size)
    end = jnp.minimum(end, steps // size) if rest else end
    both = lax.fori_loop(-(-start // size), end, turn, (learnt, carry))
    if rest:
        both = when(jnp.bool_(stop == steps), lambda both: turn(steps // size, both, rest), both)
    if position is None:
        return both[0], None
    time = jnp.minimum(position.time + carry_over * (stop == steps) * steps, MAX_TIME)
    return both[0], StreamPosition(carry=both[1], time=time)


@dataclasses.dataclass(frozen=True)
class Step:
    """One step of one sequence, as functions to differentiate.

    `step(net, state)` gives the next state and this step's loss.
    """

    x: Array
    """This step's inputs."""
    loss: Callable[[Scores], Array]
    """The loss of this step's scores; 0 if the step has no target."""
    net: Net
    """The net whose fixed arrays complete the nets that the step is called with."""
    memory: PyTree = None
    """What the rule's `first_memory` gave, with its changes up to the last update."""

    def advance(self, net: Net, state: State) -> tuple[State, Scores]:
        """Return the next state, and the outputs' scores."""
        net = self.net.with_weights(net)
        restore = flattened(net.first_state())[1]
        following, scores = net.advance(restore(state), net.drive(self.x))
        return flattened(following)[0], scores

    def __call__(self, net: Net, state: State) -> tuple[State, Array]:
        following, scores = self.advance(net, state)
        return following, self.loss(scores)


class OnlineRule(GradientRule):
    """Base of the online rules. A subclass writes `first_trace` and `estimate`.

    The net's state and the trace run on across the updates, and start anew with each sequence
    unless they `carry_over`. A rule's memory (see `first_memory`) lasts for the whole run.
    """

    every: int = static(default=TUNED)
    """Steps between two updates; 0 for one update at the end of the sequences."""
    carry_over: bool = static(default=False)
    """Take each iteration's sequences as going on from those of the last, with no reset."""
    loss: LossName | Loss | None = static(default=None)
    """squared, cross-entropy, or a function of one step's scores and targets."""
    steps: int = static(default=12)
    """The number of steps for which a pattern is run."""
    scored: int = static(default=4)
    """The loss is the mean over this many last steps of a pattern."""
    takes: ClassVar[tuple[str, ...]] = ("sequences", "real sequences")
    is_random: ClassVar[bool] = False
    """Whether the rule's estimate depends on the key."""

    def first_trace(self, net: Net, state: State) -> PyTree:
        """Return the first value of the trace, which the rule carries from step to step."""
        return None

    def estimate(
        self, step: Step, net: Net, state: State, trace: PyTree, key: PRNGKeyArray
    ) -> tuple[PyTree, ...]:
        """Return the gradient of this step's loss, the next trace, and any change to the memory.

        `state` is the state before the step. At each update the rule's memory gains the sum of
        its changes, as a mean over the sequences.
        """
        raise NotImplementedError(f"{type(self).__name__} must define estimate")

    def passes(self, net: Net) -> float:
        """Return how many passes through all neurons a step costs, or 0 if that isn't known."""
        return 0

    def refusal(self, task: Task) -> str | None:
        if isinstance(task, Examples) and task.settles and "patterns" not in self.takes:
            return "it learns along sequences"
        return None if isinstance(task, Examples) else super().refusal(task)

    def gradient(self, net: Net, task: Examples, key: PRNGKeyArray | None = None) -> Gradient:
        """Return the mean of the estimates at all steps, with the weights fixed."""
        if key is None and self.is_random:
            raise InputError(f"{type(self).__name__} is stochastic: pass a key")
        rule, seed = self.options(task), jax.random.key(0) if key is None else key
        memory = self.first_memory(draws.subkey(seed, MEMORY_STREAM), net)
        keys = (draws.subkey(seed, index) for index in range(len(task.parts)))

        def total(net: Net, episodes: Episodes, loss: Loss) -> tuple[Array, Net, Cost]:
            def add(sums: PyTree, carry: Carry, window: Window) -> PyTree:
                found, carry, _ = rule.window(net, memory, carry, window, loss, part_key)
                return jax.tree.map(jnp.add, sums, found), carry

            part_key, first = next(keys), rule.begin(net, episodes)
            sums = over_windows(episodes, rule.every, add, _no_gradient(net), first)[0]
            return *sums, rule.cost(net, episodes)

        parts = episodes_of(net, task, self.steps, self.scored, key)
        return mean_gradient(total, net, task, parts, self.loss)

    def init(self, key: PRNGKeyArray, task: Examples, net: Net | None = None) -> Attempt:
        state = super().init(key, task, net)
        if not (self.carry_over or task.window_bounds):
            return state
        rule = self.suited_to(state.net).options(task)
        if 0 < rule.batch < task.count:
            raise InputError("with carry_over, all the sequences run side by side: drop batch")
        episodes = episodes_of(state.net, task, self.steps, self.scored, key)[0]
        position = StreamPosition.first(rule.begin(state.net, episodes), task, self.carry_over)
        return state.replace(inner=state.inner.replace(position=position))

    def learn(
        self, key: PRNGKeyArray, state: OptimiserState, batch: Examples
    ) -> tuple[OptimiserState, Cost, Array]:
        """Make one pass over the sequences, with an update after each window that has a target."""
        if not self.is_online(batch) and state.memory is None and state.position is None:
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
        """Train along the episodes. Return the state, the summed loss and the number of updates."""

        def learn(learnt: PyTree, carry: Carry, window: Window) -> PyTree:
            state, total, updates = learnt
            counted = window.weights.sum()
            window = window.replace(weights=window.weights / jnp.where(counted > 0, counted, 1))

            def at(net: Net) -> tuple[tuple[Array, Net], Carry, PyTree]:
                return self.window(net, state.memory, carry, window, loss, key)

            (value, gradient), following, memory = at(state.net)
            updated = self.update(state, value, gradient, lambda net: at(net)[0])
            state = select(counted > 0, updated, state).replace(memory=memory)
            return (state, total + jnp.float32(counted * value), updates + (counted > 0)), following

        learnt = state.replace(position=None), jnp.float32(0), jnp.int32(0)
        where = self.begin(state.net, episodes), state.position, self.carry_over
        (state, total, updates), position = over_windows(
            episodes, self.every, learn, learnt, *where
        )
        return state.replace(position=position), total, updates

    def begin(self, net: Net, episodes: Episodes) -> Carry:
        states = jax.vmap(lambda state: flattened(state)[0])(episodes.start(net.first_state()))
        first = jax.eval_shape(self.first_trace, net, states[0])
        values = sum(leaf.size for leaf in jax.tree.leaves((first, net)))
        check_stored(len(states) * values, f"{type(self).__name__}'s traces")
        return states, jax.vmap(self.first_trace, (None, 0))(net, states)

    def window(
        self, net: Net, memory: PyTree, carry: Carry, window: Window, loss: Loss, key: PRNGKeyArray
    ) -> tuple[tuple[Array, Net], Carry, PyTree]:
        """Return the window's summed losses and estimates, the next carry, and the next memory."""

        def sequence(number: Array, carry: Carry, *steps: PyTree) -> PyTree:
            def advance(sums: PyTree, now: PyTree) -> tuple[PyTree, PyTree]:
                (found, (state, trace)), (t, x, y, weight) = sums, now

                def step_loss(scores: Scores) -> Array:
                    return jnp.where(weight > 0, weight * loss(scores, y), 0)

                step, step_key = Step(x, step_loss, net, memory), draws.subkey(own_key, t)
                gradient, trace, *change = self.estimate(
                    step, as_floats(net), state, trace, step_key
                )
                following, value = step(net, state)  # XLA merges this with the rule's own call
                found = jax.tree.map(lambda a, b: a + b.astype(a.dtype), found, (value, gradient))
                return (found, (following.astype(state.dtype), trace)), change

            own_key = draws.subkey(key, number)
            return lax.scan(advance, (_no_gradient(net), carry), (window.times, *steps))

        numbers, steps = jnp.arange(len(window.inputs)), (window.inputs, window.targets)
        (found, carry), changes = each_example(sequence, numbers, carry, *steps, window.weights)
        for change in changes:
            memory = jax.tree.map(lambda a, b: a + b.sum(axis=1).mean(axis=0), memory, change)
        return jax.tree.map(lambda a: a.sum(axis=0), found), carry, memory

    def cost(self, net: Net, episodes: Episodes) -> Cost:
        lengths = episodes.lengths
        return cost_of(net, episodes.mask, lengths * float(self.passes(net)), lengths)

    def is_online(self, task: Examples) -> bool:
        """Return whether the weights change before a sequence ends."""
        return 0 < self.every < (self.steps if task.settles else longest(task))

    def is_endless(self, task: Examples) -> bool:
        """Return whether the data never repeat, or can't be fitted exactly."""
        return not task.settles and (task.family == "streams" or task.is_fresh)

    def pauses(self, task: Examples) -> int:
        rule = self.options(task)
        return windows_of(task, rule.every) if not 0 < rule.batch < task.count else 1

    def defaults(self, task: Examples) -> Settings:
        """Return defaults with many small updates on endless data, and BPTT's elsewhere."""
        found = super().defaults(task) | {"every": 0 if task.settles else EXACT_WINDOW}
        if self.is_endless(task) and self.every != 0:
            tuned = defaults.ONLINE.get(self.tuned_as, {}).get("optimiser")
            is_searched = self.cell is None and self.optimiser in (None, tuned)
            hidden = self.hidden or task.enough_hidden
            found |= defaults.online(self.tuned_as, task, hidden, is_searched)
        if self.every:  # updates that are more frequent are noisier, and get a lower rate
            found["rate"] *= min(self.every / (found["every"] or self.steps), 1) ** 0.5
        return found | ({"batch": 0} if self.carry_over else {})

    def budget(self, task: Examples) -> Budget:
        default = super().budget(task)
        if task.head.when != "each step" or self.every == 0:
            return default
        return Budget(iterations=min(defaults.stream_passes(task), default.iterations))  # type: ignore[type-var]

    def execution(self, task: Examples) -> Execution:
        return "per-seed" if self.options(task).is_online(task) else super().execution(task)


def _no_gradient(net: Net) -> tuple[Array, Net]:
    """Return zeros for the sums of the losses and of the estimates."""
    return jax.tree.map(jnp.zeros_like, (jnp.zeros((), float), as_floats(net)))


def windows_of(task: Examples, every: int) -> int:
    """Return how many whole windows a pass has, if it runs all sequences at once, or else 1."""
    is_stream = every and len(task.parts) == 1 and task.head.when == "each step"
    return longest(task) // every if is_stream else 1
