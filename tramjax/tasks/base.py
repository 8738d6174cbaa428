"""The interface of a task, and the base of tasks made of examples, with their errors and losses."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, DTypeLike, Float, Int, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.arrays import tally
from tramjax.errors import InputError
from tramjax.nets.answers import Head, Prediction, When
from tramjax.nets.base import Net
from tramjax.records import Record, static

Family = Literal["logic", "samples", "sequences", "streams", "memories", "traces"]
MOST_HIDDEN = 128

LossName = Literal["squared", "cross-entropy"]
Bounds = tuple[Array, Array]
Loss = Callable[[Array, PyTree], Array]


class Task(Record):
    """Data on which a net is evaluated. These members are all that the driver uses."""

    goal = cast(Any, 0.0)
    """The error at or under which a net has solved the task."""
    is_fresh: ClassVar[bool] = False
    """Whether `training_set` draws new examples, so that a net never meets the same ones twice."""

    @property
    def kind(self) -> str:
        """The name that a rule must list in its `takes` to accept this task."""
        raise NotImplementedError

    @property
    def family(self) -> Family:
        """The family whose defaults suit the task. Logic is fitted exactly; others generalise."""
        return "logic"

    @property
    def measure(self) -> str:
        """What the error is, in words."""
        return "error"

    def error(self, net: Net, key: PRNGKeyArray | None = None) -> Float[Array, ""]:
        raise NotImplementedError

    def training_set(self, key: PRNGKeyArray, net: Net) -> Self:
        """Return what this net should learn from in one iteration."""
        return self

    def adapted(self, rule: Any) -> Any:
        """Return the rule in the form that learns this task."""
        return rule


class Episodes(Record):
    """Examples in the form that all gradient rules read: runs of a net, and their targets.

    An axis of steps may have length 1, and then holds for all. Only the last `scored` steps have
    targets.
    """

    inputs: Float[Array, "examples steps inputs"]
    targets: PyTree[Float[Array, "examples scored outputs"]]
    weights: Float[Array, "examples scored"]
    """The weights of the loss's mean. They are 0 where there is no target."""
    lengths: Int[Array, " examples"]
    """The steps of each example, padding aside."""
    steps: int = static()
    starts: PyTree = None
    """A first state for each example, in place of the net's own."""
    window_bounds: Bounds | None = None

    @property
    def mask(self) -> Bool[Array, " examples"]:
        return (self.weights > 0).any(axis=1)

    def start(self, first: PyTree) -> PyTree:
        """Return each example's first state, where the net's own is `first`."""
        if self.starts is not None:
            if jax.tree.map(lambda s: s.shape[1:], self.starts) != jax.tree.map(jnp.shape, first):
                raise InputError("this task sets the net's whole state: use hidden=0, and no cell")
            return jax.tree.map(lambda mine, its: mine.astype(its.dtype), self.starts, first)
        return jax.tree.map(lambda s: jnp.broadcast_to(s, (len(self.inputs), *s.shape)), first)


class Examples(Task):
    """Base of the tasks whose arrays have a row for each example.

    A subclass has `inputs`, `targets`, `mask`, `groups` and `real`, as `Patterns` does.
    """

    group_ids: Int[Array, " examples"] | None = None
    """Each example's group, such as the person whose row it is. A rule that holds examples out must
    keep a group together."""
    window_bounds: Bounds | None = None
    """The start and the stop of the steps to learn from now, if a pass is cut into windows."""
    when: ClassVar[When] = "each step"

    if TYPE_CHECKING:  # a subclass has these as fields

        @property
        def inputs(self) -> Array: ...
        @property
        def targets(self) -> Array: ...
        @property
        def mask(self) -> Array: ...
        @property
        def groups(self) -> tuple[int, ...]: ...
        @property
        def real(self) -> bool: ...

    @property
    def head(self) -> Head:
        """How a net for this task is run and read."""
        return Head(self.when, self.groups, self.real)

    @property
    def settles(self) -> bool:
        """Whether the answer is a stable state under one input, and not a run along several."""
        return self.head.settles

    def check_net(self, net: Net) -> None:
        """Refuse a net that would be run in another way than it is trained or evaluated here."""
        if net.head.settles != self.settles:
            way = "settles under one input" if net.head.settles else "reads sequences"
            raise InputError(
                f"this {type(net).__name__} {way}, so it was not made for {self.kind}: make it "
                "with head=task.head"
            )

    @property
    def measure(self) -> str:
        return "mean squared error" if self.head.real else "share wrong"

    @property
    def enough_hidden(self) -> int:
        """How many hidden neurons a net gets by default."""
        raise NotImplementedError

    @property
    def count(self) -> int:
        """How many examples there are, masked ones included."""
        return sum(len(part.inputs) for part in self.parts)

    @property
    def total_steps(self) -> Array:
        """The steps of all the examples, padding aside. A pattern counts as one."""
        return jnp.stack([part.episodes(1, 1).lengths.sum() for part in self.parts]).sum()

    @property
    def widths(self) -> tuple[int, int]:
        """How many inputs and outputs a net needs."""
        return self.parts[0].inputs.shape[-1], self.parts[0].targets.shape[-1]

    @property
    def parts(self) -> tuple[Self, ...]:
        """Tasks of one array shape each, which together hold all the examples."""
        return (self,)

    def answers(self, net: Net, key: PRNGKeyArray | None) -> tuple[Prediction, Array, Array]:
        """Return the net's predictions on one part, their targets, and their weights."""
        raise NotImplementedError

    def error(self, net: Net, key: PRNGKeyArray | None = None) -> Float[Array, ""]:
        """Return the weighted mean of `answer_errors`. It is 1 if no answer counts."""
        self.check_net(net)
        if (has := net.sizes.outputs) != (needs := self.widths[1]):
            raise InputError(f"the task needs a net with outputs={needs}, and this one has {has}")
        prediction, targets, counts = self.answers(net, key)
        each = self.answer_errors(prediction, targets)
        total = _total(jnp.where(counts, counts * each, False))
        return jnp.where(counts.any(), total / _total(counts), 1)

    def answer_errors(self, prediction: Prediction, targets: Array) -> Array:
        """Return whether each answer is wrong; for real targets, its mean squared error."""
        if self.head.real:
            return ((prediction.scores - targets) ** 2).mean(axis=-1)
        return ~is_right(prediction, targets, self.head)

    def answer_losses(self, prediction: Prediction, targets: Array) -> Array:
        """Return a loss that compares rules: the squared error or cross-entropy per column."""
        if self.head.real:
            return Examples.answer_errors(self, prediction, targets)
        entropy = functools.partial(cross_entropy, groups=self.groups)
        summed = jnp.vectorize(entropy, signature="(n),(n)->()")(prediction.scores, targets)
        return summed / len(self.groups)

    def episodes(self, steps: int, scored: int) -> Episodes:
        """Return one part's episodes. A settling net runs for `steps`; the last `scored` count."""
        raise NotImplementedError

    def only(self, kept: Bool[Array, " examples"]) -> Self:
        """Return this part with all but the `kept` examples masked."""
        raise NotImplementedError

    def grouped(self, group_ids: Int[Array, " examples"]) -> Self:
        return self.replace(group_ids=group_ids)

    def rows(self, index: Int[Array, " batch"]) -> Self:
        """Return the examples of one part at `index`."""
        rows = (self.count,)
        return jax.tree.map(
            lambda a: jnp.asarray(a)[index] if jnp.shape(a)[:1] == rows else a, self
        )

    def noisy(self, key: PRNGKeyArray, deviation: float) -> Self:
        """Return the task with Gaussian noise on its inputs."""
        noise = jnp.float32(deviation) * draws.normal(key, self.inputs.shape)
        return self.replace(inputs=self.inputs + noise)


def is_right(prediction: Prediction, targets: Array, head: Head) -> Array:
    """Flag the answers that settled with every bit right and the true class's score the largest."""
    return prediction.stable & (head.read(prediction) == targets).all(axis=-1)


def _total(values: Array) -> Array:
    # Flags are summed as integers, since a long sum of floats can't be part of one kernel.
    return jnp.float32(tally(values) if values.dtype == bool else values.sum())


def loss_for(task: Examples, net: Net, chosen: LossName | Loss | None) -> Loss:
    """Return the chosen loss. The default is squared error for real targets, cross-entropy for
    classes, and the net's `bit_loss` for bits."""
    task.check_net(net)
    head = task.head
    if net.head.real != head.real:
        answers = "real numbers" if net.head.real else "signs"
        raise InputError(
            f"this {type(net).__name__} answers in {answers}, so it was not made for {task.kind}: "
            "make it with head=task.head"
        )
    if callable(chosen):
        return lambda scores, targets: jnp.sum(chosen(scores, targets))
    if head.real:
        if chosen == "cross-entropy":
            raise InputError("cross-entropy is for bits and classes, and these targets are real")
        return lambda scores, targets: half_square(scores - targets)
    if (chosen or ("cross-entropy" if max(head.groups) > 1 else net.bit_loss)) == "squared":
        return lambda scores, targets: half_square(net.residual(scores, targets))
    return functools.partial(cross_entropy, groups=head.groups)


def half_square(residual: Array) -> Array:
    """Return half the sum of squared residuals, which is half of Eq. 1."""
    return (residual**2).sum(axis=-1) / 2


def cross_entropy(scores: Array, targets: Array, groups: tuple[int, ...]) -> Array:
    """Sum a logistic loss for each bit and a softmax loss for each class column.

    A bit's target between -1 and +1 stands for a probability between 0 and 1.
    """
    margins = jnp.where(targets > 0, scores, -scores)
    bits = jax.nn.softplus(-margins) + (1 - abs(targets)) / 2 * margins
    total = jnp.where(np.repeat(groups, groups) == 1, bits, 0).sum()
    for end, size in zip(np.cumsum(groups), groups, strict=True):
        if size > 1:
            column = slice(end - size, end)
            total -= jnp.where(targets[column] > 0, jax.nn.log_softmax(scores[column]), 0).sum()
    return total


def shares_of(weights: Array, dtype: DTypeLike) -> Array:
    """Scale flags or weights to a sum of 1, unless all are 0."""
    total = jnp.sum(weights, dtype=dtype)
    return weights / jnp.where(total > 0, total, 1)


def weighted_mean(values: Array, weights: Array) -> Array:
    """Return the weighted mean. A value of zero weight may be NaN."""
    return jnp.where(weights > 0, shares_of(weights, values.dtype) * values, 0).sum()
