"""The base class of nets. A net takes a step, and so can be settled, unrolled and analysed."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, DTypeLike, Float, PRNGKeyArray, PyTree

from tramjax.arrays import map_patterns, row
from tramjax.errors import InputError, check_range
from tramjax.nets import loop
from tramjax.nets.answers import Head, Prediction
from tramjax.nets.solvers import Settled, Solver, iterate
from tramjax.records import (
    Record,
    altered,
    conformed,
    flattened,
    is_float,
    select,
    static,
    static_names,
)

MAX_NEURONS = 4096
MAX_INPUTS = 16384

Scores = Float[Array, " outputs"]

KINDS: dict[str, type["Net"]] = {}
"""Every class of net that has been defined with a `kind`, which is how `io.load` finds it."""


class Sizes(NamedTuple):
    inputs: int
    hidden: int
    outputs: int

    def __str__(self) -> str:
        return f"{self.inputs}:{self.hidden}:{self.outputs}"


class Net(Record):
    """Base of the nets. Its fields are the weights, and its states may be any pytrees.

    A subclass names its `kind`, and writes `random`, `sizes`, `first_state` and `advance`. No rule
    changes a field that is marked with `tramjax.fixed()`, or an array of booleans or integers.
    """

    head: Head = static(default=Head())
    kind: ClassVar[str]
    """The class's name in saved files."""
    bit_loss: ClassVar[str] = "cross-entropy"
    """The loss that suits this net's outputs, where the targets are bits."""
    stochastic: ClassVar[bool] = False
    """Whether the net's answers depend on a key, and so don't follow from `advance`."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "kind" in vars(cls):
            if cls.kind in KINDS and KINDS[cls.kind].__qualname__ != cls.__qualname__:
                taken = KINDS[cls.kind].__qualname__
                raise InputError(f"the kind {cls.kind!r} is that of {taken}: choose another")
            KINDS[cls.kind] = cls

    def __post_init__(self) -> None:
        """Move any function among the leaves, as in an Equinox module, into the tree structure."""

        def as_structure(leaf: object) -> object:
            return jax.tree_util.Partial(leaf) if callable(leaf) else leaf

        for name in vars(self).keys() - static_names(self):
            vars(self)[name] = jax.tree.map(as_structure, vars(self)[name])

    @classmethod
    def random(cls, key: PRNGKeyArray, **settings: Any) -> Self:
        """Return a new net. A rule passes `inputs`, `hidden`, `outputs` and the task's `head`."""
        raise NotImplementedError(f"{cls.__name__} must define random")

    @property
    def sizes(self) -> Sizes:
        raise NotImplementedError(f"{type(self).__name__} must define sizes")

    def first_state(self) -> PyTree:
        raise NotImplementedError(f"{type(self).__name__} must define first_state")

    def drive(self, x: Array) -> PyTree:
        """Return what a step needs from its input. This is computed once, before the loop."""
        return x

    def training_inputs(self, key: PRNGKeyArray, inputs: Array) -> Array:
        """Return the rows that a rule trains on. A net with dropout appends its masks' seeds."""
        return inputs

    def advance(self, state: PyTree, drive: PyTree) -> tuple[PyTree, Scores]:
        """Return the next state and the scores: logits for bits and classes, or real values."""
        raise NotImplementedError(f"{type(self).__name__} must define advance")

    @property
    def finite(self) -> bool:
        """Whether the state is a vector of signs, so that all states can be listed."""
        return False

    @property
    def smooth(self) -> bool:
        """Whether the step has a true derivative."""
        return not (self.finite or self.stochastic)

    @property
    def is_noisy(self) -> bool:
        """Whether the noise of `training_inputs` is part of the net, and so of its answers too."""
        return False

    @property
    def dtype(self) -> DTypeLike:
        """The dtype of the net's inputs."""
        return jnp.float32

    def predict(
        self,
        inputs: ArrayLike,
        key: PRNGKeyArray | None = None,
        *,
        start: PyTree = None,
        lengths: ArrayLike | None = None,
    ) -> Prediction:
        """Return the answer to one example, or to each of a batch, as the net's `head` says.

        Args:
            inputs: an example is a row if the net settles, and else has a row for each step.
            key: only a stochastic net uses it, or one with noise on its state.
            start: a state to begin from: one for all the examples, or one for each.
            lengths: each sequence's number of steps, where a batch is padded.
        """
        checked = as_inputs if self.head.settles else as_sequences
        x = checked(inputs, self.sizes.inputs, self.dtype)
        if key is not None and self.is_noisy:
            x = self.training_inputs(key, x)
        batch = x.shape[: -1 if self.head.settles else -2]
        starts = None if start is None else _as_starts(start, self.first_state(), batch)
        ends = _as_lengths(lengths, x.shape[:-1]) if self.head.when == "last step" else None
        return _predict(self, (x, starts, ends), key, bool(batch))

    def answer(self, x: Array, start: PyTree, length: Array | None) -> Prediction:
        """Return the prediction for one checked example. With no `start`, use the net's own."""
        if self.head.settles:
            settled = settle_state(self, self.first_state() if start is None else start, x)
            scores = self.advance(settled.state, self.drive(x))[1]
            return settled.prediction(self.outputs_of(scores), scores)
        found, steps = self.along(start, x), 1 + jnp.arange(len(x))
        if length is not None:
            found, steps = row(found, jnp.maximum(length - 1, 0)), length
        scores, is_far = found
        return Prediction.of_steps(self.outputs_of(scores), scores, steps).replace(is_far=is_far)

    def along(self, start: PyTree, x: Array) -> tuple[Array, Array | None]:
        """Return the scores at each step of a sequence, and `is_far`."""

        def advance(state: PyTree, x: Array) -> tuple[PyTree, tuple[Array, Array | None]]:
            state, scores = self.advance(state, self.drive(x))
            return state, (scores, self.is_far(state))

        return lax.scan(advance, self.first_state() if start is None else start, x)[1]

    def is_far(self, state: PyTree) -> Array | None:
        """Return whether the state is far from every class, or None if the net can't tell."""
        return None

    def answers(self, examples: tuple[Array, PyTree, Any], key: PRNGKeyArray | None) -> Prediction:
        """Return the predictions for a batch of `answer`'s arguments."""
        return map_patterns(lambda example: self.answer(*example), examples)

    def outputs_of(self, scores: Array) -> Array:
        return scores if self.head.real else sign(scores)

    def unroll(self, inputs: Array, steps: int, state: PyTree) -> Float[Array, "steps outputs"]:
        """Return the scores at each step. A subclass may have a quicker way than `run`."""
        return run(self, state, drives(self, inputs, steps))[1]

    def rollout(self, x: ArrayLike, steps: int) -> Float[Array, "steps+1 values"]:
        """Return the net's free run from one input, as `nets.rollout` gives it."""
        return loop.rollout(self, jnp.asarray(x, self.dtype), steps)

    def solver(self) -> Solver:
        """Return the solver with which the net looks for a stable state."""
        return Solver()

    def residual(self, scores: Scores, bits: Array) -> Array:
        """Return the residuals: the outputs' values, less those that stand for the +-1 targets."""
        return jnp.tanh(scores) - bits

    def map_weights(self, function: Callable[..., Array], *others: Self) -> Self:
        """Apply a function to each learnt array, and to the matching arrays of `others`."""

        def changed(own: Array, *theirs: Array) -> Array:
            return function(own, *theirs) if is_float(own) else own

        learnt = (field.name for field in dataclasses.fields(self) if not field.metadata)
        trees = {name: [vars(net)[name] for net in (self, *others)] for name in learnt}
        return altered(self, {name: jax.tree.map(changed, *each) for name, each in trees.items()})

    def with_weights(self, other: Self) -> Self:
        """Return the net with another's learnt arrays, and its own fixed ones."""
        return self.map_weights(lambda _, weights: weights, other)

    def projected(self) -> Self:
        """Return the nearest net that meets its constraints. Rules call this after each update."""
        return self

    def masked(self, mask: Array | None) -> Self:
        """Return the net with zeros for the weights that the mask forbids."""
        if mask is not None:
            raise InputError(f"a {type(self).__name__} is fully connected, so it takes no mask")
        return self

    def shifted(self, offsets: Array) -> Self | None:
        """Return the net with `offsets` added to its scores, or None if more would then change."""
        return None

    def check(self) -> None:
        """Refuse weights that are not one net's, or not finite. For use outside `jit`."""
        try:
            x = jnp.zeros(self.sizes.inputs, self.dtype)
            scores = jax.eval_shape(lambda n: n.advance(n.first_state(), n.drive(x))[1], self)
            is_one = scores.shape == (self.sizes.outputs,)
        except (TypeError, ValueError, IndexError):
            is_one = False
        if not is_one:
            raise InputError(
                "the weights' shapes don't fit one net: if this is a batch, `take` one"
            )
        if sum(self.head.groups) not in (0, self.sizes.outputs):
            raise InputError(f"the head is for {sum(self.head.groups)} outputs, not {self.sizes}")
        check_size(*self.sizes)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(self)):
            raise InputError("a weight is NaN or infinite")

    def settings(self) -> dict[str, Any]:
        """Return the static fields, as a file keeps them."""
        return {name: vars(self)[name] for name in static_names(self)}


def is_net_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Net)


@jax.jit(static_argnums=3)
def _predict(net: Net, examples: PyTree, key: PRNGKeyArray | None, is_batch: bool) -> Prediction:
    if is_batch:
        return net.answers(examples, key)
    if not net.stochastic:
        return net.answer(*examples)
    return row(net.answers(jax.tree.map(lambda a: a[None], examples), key), jnp.int32(0))


def drives(net: Net, inputs: Array, steps: int) -> PyTree:
    """Return a drive for each step. A single row of inputs is clamped for all of them."""
    return jax.tree.map(
        lambda drive: jnp.broadcast_to(drive, (steps, *drive.shape[1:])),
        jax.vmap(net.drive)(inputs),
    )


def run(net: Net, state: PyTree, drives: PyTree, depth: int | None = None) -> tuple[PyTree, Array]:
    """Return the last state, and each step's scores. Gradients stop after every `depth` steps."""
    if depth is None:
        return lax.scan(net.advance, state, drives)

    def advance(state: PyTree, step: tuple[Array, PyTree]) -> tuple[PyTree, Scores]:
        t, drive = step
        return net.advance(select(t % depth == 0, lax.stop_gradient(state), state), drive)

    return lax.scan(advance, state, (jnp.arange(len(jax.tree.leaves(drives)[0])), drives))


def settle_state(net: Net, state: PyTree, x: Array) -> Settled:
    """Run from `state` under one input, until the net settles. Not differentiable."""
    drive, (guess, restore) = net.drive(x), flattened(state)
    found = iterate(lambda z: flattened(net.advance(restore(z), drive)[0])[0], guess, net.solver())
    return found.replace(state=restore(found.state))


def sign(field: Array) -> Array:
    """Return +1 where the field is at least 0, else -1."""
    return jnp.where(field >= 0, jnp.float32(1), jnp.float32(-1))


@jax.custom_jvp
def soft_sign(field: Array) -> Array:
    """Return the sign, with tanh's derivative as its own: the straight-through estimator."""
    return sign(field)


soft_sign.defjvps(lambda tangent, _, field: tangent * (1 - jnp.tanh(field) ** 2))


def check_size(inputs: int, hidden: int, outputs: int) -> None:
    check_range("inputs", inputs, 1, MAX_INPUTS)
    check_range("outputs", outputs, 1, MAX_NEURONS)
    check_range("hidden", hidden, 0, MAX_NEURONS - outputs)


def as_inputs(values: Any, width: int | None, dtype: Any) -> Array:
    """Convert patterns to floats. Booleans mean +-1; numbers are taken as they are.

    Integers that are all 0 or 1 are refused: whether 0 means -1 can't be told, and a net that
    is trained on one coding and asked in the other answers wrongly without a sign of it.
    """
    if not isinstance(values, jax.core.Tracer):
        values = np.asarray(values)
        if values.dtype.kind not in "biuf":
            raise InputError(f"inputs must be numbers or booleans, not {values.dtype}")
        if values.dtype.kind in "iu" and values.size and values.min() == 0 and values.max() <= 1:
            raise InputError(
                "these inputs are the integers 0 and 1, but neurons take -1 and +1: pass "
                "booleans or 2 * x - 1, or floats if 0 really means 0"
            )
    if values.ndim not in (1, 2) or width not in (None, values.shape[-1]):
        wanted = f"{width} columns" if width else "a column for each input"
        raise InputError(
            f"inputs need a row for each pattern and {wanted}, not shape {values.shape}"
        )
    if values.dtype == bool:
        values = values * 2 - 1
    return jnp.asarray(values, dtype)


def as_sequences(values: Any, width: int, dtype: Any) -> Array:
    """Convert one sequence, or a batch of them, treating each step's row as `as_inputs` does."""
    values = values if isinstance(values, jax.Array) else np.asarray(values)
    values = values[:, None] if values.ndim == width == 1 else values
    if values.shape[-1:] == (0,) and width == 1:  # as in a task with no inputs
        values = np.zeros((*values.shape[:-1], 1))
    if values.ndim not in (2, 3) or not values.shape[-2]:
        raise InputError(
            f"a sequence needs a row of inputs for each step, not shape {values.shape}"
        )
    return as_inputs(values.reshape(-1, values.shape[-1]), width, dtype).reshape(values.shape)


def _as_starts(start: PyTree, first: PyTree, batch: tuple[int, ...]) -> PyTree:
    """Return a first state for each of a batch of runs."""
    if isinstance(first, jax.Array) and first.ndim == 1 and not jnp.iscomplexobj(first):
        start = as_inputs(start, first.size, first.dtype)

    def for_each(given: Array, own: Array) -> Array:
        if given.shape not in (own.shape, (*batch, *own.shape)):
            raise InputError(
                f"give one start of shape {own.shape}, or one for each row of inputs, not "
                f"{given.shape}"
            )
        return jnp.broadcast_to(given, (*batch, *own.shape))

    return jax.tree.map(for_each, conformed(start, first), first)


def _as_lengths(lengths: ArrayLike | None, shape: tuple[int, ...]) -> Array:
    """Return the checked lengths. `shape` is the batch's shape, and then the number of steps."""
    if not isinstance(lengths, jax.core.Tracer):
        lengths = np.full(shape[:-1], shape[-1]) if lengths is None else np.asarray(lengths)
        if lengths.shape != shape[:-1] or not ((lengths >= 0) & (lengths <= shape[-1])).all():
            raise InputError(f"lengths needs a number of at most {shape[-1]} for each sequence")
    return jnp.asarray(lengths, jnp.int32)
