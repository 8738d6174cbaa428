"""Restarts, noise, decay and mini-batches. Each wraps any rule, and is a rule itself.

All pass the key on as it came, and draw from a stream of their own.
"""

from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.arrays import repeat, row, tally, when
from tramjax.errors import check_settings
from tramjax.execution import Execution
from tramjax.nets.base import Net
from tramjax.records import Record, Tree, select, static
from tramjax.rules.base import Budget, Cost, Rule, TaskT
from tramjax.tasks.base import Examples, Task

RESTART_STREAM, NOISE_STREAM, ORDER_STREAM = 0, 3, 4


class Composed(Rule[TaskT]):
    """Base of the rules that leave the work to another, such as a chain of wrappers."""

    def chain(self, task: TaskT) -> Rule:
        """The rule that does the work on this task. Its state has the net as `net`."""
        raise NotImplementedError

    def init(self, key: PRNGKeyArray, task: TaskT, net: Net | None = None) -> PyTree:
        return self.chain(task).init(key, task, net)

    def step(self, key: PRNGKeyArray, state: PyTree, task: TaskT) -> tuple[PyTree, Cost]:
        return self.chain(task).step(key, state, task)

    def stall_error(self, state: PyTree, task: TaskT, key: PRNGKeyArray) -> Array:
        return self.chain(task).stall_error(state, task, key)

    def budget(self, task: TaskT) -> Budget:
        return self.chain(task).budget(task)

    def execution(self, task: TaskT) -> Execution:
        return self.chain(task).execution(task)


class _Wrapper(Composed):
    """Does just what the rule inside it does."""

    rule: Rule

    def __post_init__(self) -> None:
        ranges = {"after": (0, 10**9), "deviation": (0, 1e6), "share": (0, 1), "size": (1, 10**9)}
        check_settings(self, ranges)

    def chain(self, task: Task) -> Rule:
        return self.rule

    def net(self, state: PyTree) -> Net:
        return self.rule.net(state)

    def loss_at(self, net: Net, task: Task, key: PRNGKeyArray) -> Array:
        return self.rule.loss_at(net, task, key)

    def refusal(self, task: Task) -> str | None:
        return self.rule.refusal(task)

    def sized(self, hidden: int | None) -> Self:
        return self.replace(rule=self.rule.sized(hidden))


class _Around(Record):
    """A wrapper's state, around that of its rule."""

    inner: PyTree

    @property
    def net(self) -> Net:
        return self.inner.net


class Attempt(_Around):
    """With the progress since the last restart."""

    number: Int[Array, ""]
    best: Float[Array, ""]
    stalled_for: Int[Array, ""]

    @classmethod
    def begin(cls, inner: PyTree, number: Array) -> Self:
        return cls(inner=inner, number=number, best=jnp.float32(jnp.inf), stalled_for=jnp.int32(0))


class Restarts(_Wrapper):
    """Draw a new net when the rule has made no progress for `after` iterations; 0 for never."""

    after: int
    share: float = 1.0
    """An iteration is progress if its error is under this share of the attempt's best."""
    alternate: Rule | None = None
    """The rule of every other attempt. It may differ from the first in its rates only."""

    def init(self, key: PRNGKeyArray, task: Task, net: Net | None = None) -> Attempt:
        return Attempt.begin(self.rule.init(key, task, net), jnp.int32(0))

    def step(self, key: PRNGKeyArray, state: Attempt, task: Task) -> tuple[Attempt, Cost]:
        is_over = (self.after > 0) & (state.stalled_for >= self.after)
        number, rule = state.number + is_over, self.rule
        if self.alternate is not None:
            rule = select(number % 2 == 0, rule, self.alternate)

        def restarted(state: Attempt) -> Attempt:
            # Only the arrays are new: a net that the run started from keeps its settings.
            old, form = jax.tree.flatten(state.inner)
            new = jax.tree.leaves(rule.init(draws.subkey(key, RESTART_STREAM), task))
            leaves = [jnp.asarray(n, jnp.result_type(o)) for n, o in zip(new, old, strict=True)]
            return Attempt.begin(jax.tree.unflatten(form, leaves), number)

        state = when(is_over, restarted, state)
        inner, cost = rule.step(key, state.inner, task)
        error = rule.stall_error(inner, task, key)
        better = error < self.share * state.best
        return state.replace(
            inner=inner,
            best=jnp.where(better, jnp.float32(error), state.best),
            stalled_for=jnp.where(better, 0, state.stalled_for + 1),
        ), cost + Cost(restarts=is_over)

    def net(self, state: Attempt) -> Net:
        return self.rule.net(state.inner)

    def stall_error(self, state: Attempt, task: Task, key: PRNGKeyArray) -> Array:
        return self.rule.stall_error(state.inner, task, key)


class Noise(_Wrapper):
    """Add Gaussian noise of this `deviation` to the inputs, anew in each iteration."""

    deviation: float

    def step(self, key: PRNGKeyArray, state: PyTree, task: Examples) -> tuple[PyTree, Cost]:
        noisy = task.noisy(draws.subkey(key, NOISE_STREAM), self.deviation)
        return self.rule.step(key, state, noisy)


class Decay(_Wrapper):
    """Shrink all weights by this `share` before each iteration."""

    share: float

    def step(self, key: PRNGKeyArray, state: PyTree, task: Task) -> tuple[PyTree, Cost]:
        net = self.rule.net(state)
        small = shrunk(net, self.share)
        state = jax.tree.map(lambda p: small if p is net else p, state, is_leaf=lambda p: p is net)
        return self.rule.step(key, state, task)


def shrunk(net: Tree, share: Array | float) -> Tree:
    """The net with smaller weights. For a task of one's own, it may be any pytree."""

    def shrink(weights: Array) -> Array:
        return (weights * (1 - jnp.float32(share))).astype(weights.dtype)

    return net.map_weights(shrink) if isinstance(net, Net) else jax.tree.map(shrink, net)


class _Batched(_Around):
    error: Float[Array, ""]
    """The mean over the last iteration's batches."""


class Batches(_Wrapper):
    """Make an iteration one pass over the examples, with a step of the rule for each `size`."""

    size: int = static()

    def init(self, key: PRNGKeyArray, task: Task, net: Net | None = None) -> _Batched:
        return _Batched(inner=self.rule.init(key, task, net), error=jnp.float32(jnp.inf))

    def step(self, key: PRNGKeyArray, state: _Batched, task: Examples) -> tuple[_Batched, Cost]:
        carry = state.inner, Cost() + Cost(), jnp.float32(0)
        for index, part in enumerate(task.parts):
            carry = self._pass(draws.subkey(key, ORDER_STREAM + index), part, carry)
        inner, cost, errors = carry
        count = sum(tally(part.mask) for part in task.parts)
        return _Batched(inner=inner, error=errors / jnp.maximum(count, 1)), cost

    def _pass(self, key: PRNGKeyArray, part: Examples, carry: PyTree) -> PyTree:
        size, count = min(self.size, part.count), tally(part.mask)
        order = draws.shuffled(draws.bits(key, part.count), part.mask)
        batches = jnp.pad(order, (0, -part.count % size)).reshape(-1, size)

        def learn(number: Array, carry: PyTree) -> PyTree:
            state, cost, errors = carry
            kept = number * size + jnp.arange(size) < count
            batch, batch_key = part.rows(row(batches, number)).only(kept), draws.subkey(key, number)
            state, work = self.rule.step(batch_key, state, batch)
            error = jnp.float32(self.rule.stall_error(state, batch, batch_key))
            return state, cost + work, errors + tally(kept) * error

        return repeat(-(-count // size), learn, carry)

    def net(self, state: _Batched) -> Net:
        return self.rule.net(state.inner)

    def stall_error(self, state: _Batched, task: Task, key: PRNGKeyArray) -> Array:
        return state.error
