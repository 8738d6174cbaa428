"""What the driver asks of any task; and a task made of examples, with its error and its losses."""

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
Span = tuple[Array, Array]
Loss = Callable[[Array, PyTree], Array]


class Task(Record):
    """Data that can judge a net. These members are all that the driver asks of it."""

    goal = cast(Any, 0.0)
    """The error at or under which a net has solved the task."""
    is_fresh: ClassVar[bool] = False
    """Whether `training_set` draws new examples, so that a net never meets the same ones twice."""

    @property
    def kind(self) -> str:
        """What a rule must list in its `takes`."""
        raise NotImplementedError

    @property
    def family(self) -> Family:
        """Whose defaults suit it. Logic is to be fitted exactly; from the rest, nets generalise."""
        return "logic"

    @property
    def measure(self) -> str:
        """What the error is, in words."""
        return "error"

    def error(self, net: Net, key: PRNGKeyArray | None = None) -> Float[Array, ""]:
        raise NotImplementedError

    def training_set(self, key: PRNGKeyArray, net: Net) -> Self:
        """What this net should learn from in one iteration."""
        return self

    def adapted(self, rule: Any) -> Any:
        """The rule in the form that learns this task."""
        return rule


class Episodes(Record):
    """Examples in the one form that gradient rules read: runs of a net, and what they should give.

    An axis of steps may have length 1, and then holds for all. Only the last `scored` steps have
    targets.
    """

    inputs: Float[Array, "examples steps inputs"]
    targets: PyTree[Float[Array, "examples scored outputs"]]
    weights: Float[Array, "examples scored"]
    """The loss is the mean with these weights. They are 0 where there is no target."""
    lengths: Int[Array, " examples"]
    """The steps of each example, padding aside."""
    steps: int = static()
    starts: PyTree = None
    """A first state for each example, in place of the net's own."""
    span: Span | None = None

    @property
    def mask(self) -> Bool[Array, " examples"]:
        return (self.weights > 0).any(axis=1)

    def start(self, first: PyTree) -> PyTree:
        """Each example's first state, where the net's own is `first`."""
        if self.starts is not None:
            if jax.tree.map(lambda s: s.shape[1:], self.starts) != jax.tree.map(jnp.shape, first):
                raise InputError("this task sets the net's whole state: use hidden=0, and no cell")
            return jax.tree.map(lambda mine, its: mine.astype(its.dtype), self.starts, first)
        return jax.tree.map(lambda s: jnp.broadcast_to(s, (len(self.inputs), *s.shape)), first)


class Examples(Task):
    """Base of the tasks whose arrays have a row for each example.

    A subclass has `inputs`, `targets`, `mask`, `groups` and `real`, as `Patterns` does.
    """

    units: Int[Array, " examples"] | None = None
    """A number for each example. Those that share one are alike, as one person's rows are, so a
    rule that holds examples out must keep them together."""
    span: Span | None = None
    """Where a pass is cut into stretches: the first step of this one, and of the next."""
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
        """Refuse a net that would be run in another way than it is trained or judged here."""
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
        """Of one part: the net's answers, their targets, and how much each counts."""
        raise NotImplementedError

    def error(self, net: Net, key: PRNGKeyArray | None = None) -> Float[Array, ""]:
        """The weighted mean of `answer_errors`. It is 1 if no answer counts."""
        self.check_net(net)
        if (has := net.sizes.outputs) != (needs := self.widths[1]):
            raise InputError(f"the task needs a net with outputs={needs}, and this one has {has}")
        prediction, targets, counts = self.answers(net, key)
        each = self.answer_errors(prediction, targets)
        total = _total(jnp.where(counts, counts * each, False))
        return jnp.where(counts.any(), total / _total(counts), 1)

    def answer_errors(self, prediction: Prediction, targets: Array) -> Array:
        """Whether each answer is wrong; for real targets, its mean squared error."""
        if self.head.real:
            return ((prediction.scores - targets) ** 2).mean(axis=-1)
        return ~is_right(prediction, targets, self.head)

    def answer_losses(self, prediction: Prediction, targets: Array) -> Array:
        """One loss by which to compare rules: a column's squared error, or its cross-entropy."""
        if self.head.real:
            return Examples.answer_errors(self, prediction, targets)
        entropy = functools.partial(cross_entropy, groups=self.groups)
        summed = jnp.vectorize(entropy, signature="(n),(n)->()")(prediction.scores, targets)
        return summed / len(self.groups)

    def episodes(self, steps: int, scored: int) -> Episodes:
        """Of one part. A net that should settle runs for `steps`, of which the last are scored."""
        raise NotImplementedError

    def only(self, kept: Bool[Array, " examples"]) -> Self:
        """One part, with the other examples masked."""
        raise NotImplementedError

    def grouped(self, units: Int[Array, " examples"]) -> Self:
        return self.replace(units=units)

    def rows(self, index: Int[Array, " batch"]) -> Self:
        """Some examples of one part."""
        rows = (self.count,)
        return jax.tree.map(
            lambda a: jnp.asarray(a)[index] if jnp.shape(a)[:1] == rows else a, self
        )

    def noisy(self, key: PRNGKeyArray, deviation: float) -> Self:
        """The task with Gaussian noise on its inputs."""
        noise = jnp.float32(deviation) * draws.normal(key, self.inputs.shape)
        return self.replace(inputs=self.inputs + noise)


def is_right(prediction: Prediction, targets: Array, head: Head) -> Array:
    """Which answers settled, with every bit right and each class's field the largest."""
    return prediction.stable & (head.read(prediction) == targets).all(axis=-1)


def _total(values: Array) -> Array:
    # Flags are summed as integers, since a long sum of floats can't be part of one kernel.
    return jnp.float32(tally(values) if values.dtype == bool else values.sum())


def loss_for(task: Examples, net: Net, chosen: LossName | Loss | None) -> Loss:
    """By default: squared for real targets, cross-entropy for classes, the net's own for bits."""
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
        return lambda scores, targets: half_square(net.miss(scores, targets))
    return functools.partial(cross_entropy, groups=head.groups)


def half_square(miss: Array) -> Array:
    """Half of Eq. 1."""
    return (miss**2).sum(axis=-1) / 2


def cross_entropy(scores: Array, targets: Array, groups: tuple[int, ...]) -> Array:
    """Logistic for each bit, and softmax over the neurons of each class column.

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
    """Flags or weights, scaled to a sum of 1 unless all are 0."""
    total = jnp.sum(weights, dtype=dtype)
    return weights / jnp.where(total > 0, total, 1)


def weighted_mean(values: Array, weights: Array) -> Array:
    """What has no weight may be NaN."""
    return jnp.where(weights > 0, shares_of(weights, values.dtype) * values, 0).sum()
