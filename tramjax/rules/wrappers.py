"""Restarts, noise, decay and mini-batches: each as a function, and as a wrapper for any rule.

Each passes the key on unchanged, and draws from a random stream of its own.
"""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.arrays import repeat, row, tally, when
from tramjax.errors import check_settings
from tramjax.execution import Execution
from tramjax.nets.base import Net
from tramjax.records import Record, Tree, static
from tramjax.rules.base import Budget, Cost, Rule, Settings
from tramjax.tasks.base import Examples, Task

RESTART_STREAM, NOISE_STREAM, ORDER_STREAM = 0, 3, 4

Learn = Callable[[PRNGKeyArray, PyTree, Any], tuple[PyTree, Cost, Array]]
"""A function from a key, a state and examples to the next state, the cost and their error."""


class Attempt(Record):
    """The state of a rule that restarts: its own, and the progress since the last restart."""

    inner: PyTree
    number: Int[Array, ""]
    error: Float[Array, ""]
    """The last iteration's error, in any measure where lower is better."""
    best: Float[Array, ""]
    stalled_for: Int[Array, ""]

    @classmethod
    def begin(cls, inner: PyTree, number: ArrayLike = 0) -> Self:
        worst, zero = jnp.float32(jnp.inf), jnp.int32(0)
        return cls(inner=inner, number=jnp.int32(number), error=worst, best=worst, stalled_for=zero)

    @property
    def net(self) -> Net:
        return getattr(self.inner, "net", self.inner)

    def renewed(
        self, key: PRNGKeyArray, patience: int, draw: Callable[[PRNGKeyArray], PyTree]
    ) -> tuple[Self, Cost]:
        """Restart from `draw` after `patience` iterations with no progress; 0 means never."""

        def restarted(old: Self) -> Self:
            # Only the arrays are new: a net that the run started from keeps its settings.
            leaves, form = jax.tree.flatten(old.inner)
            new = jax.tree.leaves(draw(draws.subkey(key, RESTART_STREAM)))
            new = [jnp.asarray(n, jnp.result_type(o)) for n, o in zip(new, leaves, strict=True)]
            return old.begin(jax.tree.unflatten(form, new), old.number + 1)

        is_over = (patience > 0) & (self.stalled_for >= patience)
        return when(is_over, restarted, self), Cost(restarts=is_over)

    def after(self, inner: PyTree, error: ArrayLike, share: float = 1.0) -> Self:
        """Record an iteration. It is progress if its error is under `share` times the best."""
        better = jnp.float32(error) < share * self.best
        return self.replace(
            inner=inner,
            error=jnp.float32(error),
            best=jnp.where(better, jnp.float32(error), self.best),
            stalled_for=jnp.where(better, 0, self.stalled_for + 1),
        )


def with_noise(key: PRNGKeyArray, task: Any, deviation: float | None) -> Any:
    return task if deviation is None else task.noisy(draws.subkey(key, NOISE_STREAM), deviation)


def shrunk(net: Tree, share: Array | float) -> Tree:
    """Return the net with its weights shrunk by `share`. For a custom task it may be any pytree."""

    def shrink(weights: Array) -> Array:
        return (weights * (1 - jnp.float32(share))).astype(weights.dtype)

    return net.map_weights(shrink) if isinstance(net, Net) else jax.tree.map(shrink, net)


def with_net(state: Tree, old: Net, new: Net) -> Tree:
    """Return any rule's state, with the net `new` in place of `old`."""
    return jax.tree.map(lambda p: new if p is old else p, state, is_leaf=lambda p: p is old)


def in_batches(
    key: PRNGKeyArray, learn: Learn, state: PyTree, task: Examples, size: int
) -> tuple[PyTree, Cost, Array]:
    """Make one shuffled pass over the examples, and return the state, cost and mean error."""

    def one_pass(key: PRNGKeyArray, part: Examples, carry: PyTree) -> PyTree:
        width, count = min(size, part.count), tally(part.mask)
        order = draws.shuffled(draws.bits(key, part.count), part.mask)
        batches = jnp.pad(order, (0, -part.count % width)).reshape(-1, width)

        def one_batch(number: Array, carry: PyTree) -> PyTree:
            state, cost, errors = carry
            kept = number * width + jnp.arange(width) < count
            batch = part.rows(row(batches, number)).only(kept)
            state, work, error = learn(draws.subkey(key, number), state, batch)
            return state, cost + work, errors + tally(kept) * jnp.float32(error)

        return repeat(-(-count // width), one_batch, carry)

    carry = state, Cost() + Cost(), jnp.float32(0)
    for index, part in enumerate(task.parts):
        carry = one_pass(draws.subkey(key, ORDER_STREAM + index), part, carry)
    state, cost, errors = carry
    return state, cost, errors / jnp.maximum(sum(tally(part.mask) for part in task.parts), 1)


class Wrapper(Rule):
    """Base of the wrappers. It does just what the rule inside it does."""

    rule: Rule

    def __post_init__(self) -> None:
        ranges = {"after": (0, 10**9), "deviation": (0, 1e6), "share": (0, 1), "size": (1, 10**9)}
        check_settings(self, ranges)

    def init(self, key: PRNGKeyArray, task: Task, net: Net | None = None) -> Attempt:
        return Attempt.begin(self.rule.init(key, task, net))

    def learn(self, key: PRNGKeyArray, inner: PyTree, task: Task) -> tuple[PyTree, Cost, Array]:
        inner, cost = self.rule.step(key, inner, task)
        return inner, cost, self.rule.stall_error(inner, task, key)

    def net(self, state: Attempt) -> Net:
        return self.rule.net(state.inner)

    def stall_error(self, state: Attempt, task: Task, key: PRNGKeyArray) -> Array:
        return self.rule.stall_error(state.inner, task, key)

    def settings(self, task: Task) -> Settings:
        name, own = type(self).__name__.lower(), super().settings(task)
        return own.pop("rule").settings(task) | {f"{name}_{k}": v for k, v in own.items()}

    def has_schedule(self, task: Task) -> bool:
        return self.rule.has_schedule(task)

    def budget(self, task: Task) -> Budget:
        return self.rule.budget(task)

    def execution(self, task: Task) -> Execution:
        return self.rule.execution(task)

    def loss_at(self, net: Net, task: Task, key: PRNGKeyArray) -> Array:
        return self.rule.loss_at(net, task, key)

    def refusal(self, task: Task) -> str | None:
        return self.rule.refusal(task)

    def sized(self, hidden: int | None) -> Self:
        return self.replace(rule=self.rule.sized(hidden))

    def suited_to(self, net: Net) -> Self:
        return self.replace(rule=self.rule.suited_to(net))


class Restarts(Wrapper):
    """Draw a new net when the rule has made no progress for `after` iterations; 0 for never."""

    after: int
    share: float = 1.0
    """An iteration is progress if its error is under this share of the attempt's best."""

    def step(self, key: PRNGKeyArray, state: Attempt, task: Task) -> tuple[Attempt, Cost]:
        old = self.net(state)
        state, restarts = state.renewed(key, self.after, lambda key: self.rule.init(key, task))
        if isinstance(old, Net):  # it keeps its fixed arrays
            state = with_net(state, self.net(state), old.with_weights(self.net(state)))
        inner, cost, error = self.learn(key, state.inner, task)
        return state.after(inner, error, self.share), cost + restarts


class Noise(Wrapper):
    """Add Gaussian noise of this `deviation` to the inputs, anew in each iteration."""

    deviation: float

    def step(self, key: PRNGKeyArray, state: Attempt, task: Examples) -> tuple[Attempt, Cost]:
        inner, cost = self.rule.step(key, state.inner, with_noise(key, task, self.deviation))
        return state.replace(inner=inner), cost


class Decay(Wrapper):
    """Shrink all weights by this `share` before each iteration."""

    share: float

    def step(self, key: PRNGKeyArray, state: Attempt, task: Task) -> tuple[Attempt, Cost]:
        net = self.net(state)
        inner, cost = self.rule.step(key, with_net(state.inner, net, shrunk(net, self.share)), task)
        return state.replace(inner=inner), cost


class Batches(Wrapper):
    """Make an iteration one pass over the examples, with a step of the rule for each `size`."""

    size: int = static()

    def step(self, key: PRNGKeyArray, state: Attempt, task: Examples) -> tuple[Attempt, Cost]:
        inner, cost, error = in_batches(key, self.learn, state.inner, task, self.size)
        return state.after(inner, error), cost

    def stall_error(self, state: Attempt, task: Task, key: PRNGKeyArray) -> Array:
        return state.error
