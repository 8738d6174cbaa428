"""The task of settling on a given output for each input."""

import warnings
from collections.abc import Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from tramjax.arrays import tally
from tramjax.errors import InputError, InputWarning
from tramjax.nets.base import Net, Prediction
from tramjax.nets.weights import as_inputs
from tramjax.records import Record, static


class Task(Protocol):
    """Data that can judge a net. An error of 0 means solved."""

    @property
    def kind(self) -> str: ...

    def error(self, net: Any, key: PRNGKeyArray | None = None) -> Float[Array, ""]: ...


class Patterns(Record):
    """Input patterns, and the outputs on which a net should settle."""

    inputs: Float[Array, "patterns inputs"]
    targets: Float[Array, "patterns outputs"]
    mask: Bool[Array, " patterns"]
    """Which patterns count. Tasks of one shape batch, whatever their masks."""
    groups: tuple[int, ...] = static()
    """How many outputs code each target column: 1 for a bit, n for one of n classes."""
    discrete: bool = static(default=True)
    """Whether every input is +-1, as in a logic problem, and not a measurement."""
    paper_sweeps: int | None = static(default=None)
    """The R that the paper gives for this task, where it isn't the number of inputs."""
    real: bool = static(default=False)
    """Whether the targets are real numbers, which the outputs' fields should equal, and not +-1."""

    @property
    def kind(self) -> str:
        return "regression" if self.real else "patterns"

    def right(self, prediction: Prediction) -> Bool[Array, " patterns"]:
        """Which patterns settled, with every bit right and each class's field the largest."""
        return _right(prediction, self)

    def error(self, net: Net, key: PRNGKeyArray | None = None) -> Float[Array, ""]:
        """The share of patterns that are wrong; for real targets, the mean squared error."""
        return mean_error(net.predict(self.inputs, key), self, self.mask)


def _right(prediction: Prediction, task: Any) -> Array:
    return prediction.stable & (read_out(prediction, task.groups) == task.targets).all(axis=-1)


def mean_error(prediction: Prediction, task: Any, counted: Array) -> Float[Array, ""]:
    """It is 1 if nothing counts."""
    if (has := prediction.outputs.shape[-1]) != (needs := task.targets.shape[-1]):
        raise InputError(f"the task needs a net with outputs={needs}, and this one has {has}")
    if task.real:
        total = jnp.where(counted, ((prediction.scores - task.targets) ** 2).mean(axis=-1), 0).sum()
    else:
        total = tally(counted & ~_right(prediction, task))
    return jnp.where(counted.any(), jnp.float32(total) / jnp.float32(tally(counted)), 1)


def read_out(prediction: Prediction, groups: Sequence[int]) -> Float[Array, "patterns outputs"]:
    """Answers of +-1: a bit is its neuron's sign; of a class's neurons the largest field is +1."""
    on = prediction.outputs >= 0
    for end, size in zip(np.cumsum(groups), groups, strict=True):
        if size > 1:
            winner = jnp.argmax(prediction.scores[..., end - size : end], axis=-1)
            on = on.at[..., end - size : end].set(jax.nn.one_hot(winner, size, dtype=bool))
    return jnp.where(on, jnp.float32(1), jnp.float32(-1))


def arrays(
    inputs: ArrayLike, targets: ArrayLike, *, classes: int | None = None, real: bool = False
) -> Patterns:
    """A task from a matrix of inputs and a target, or a row of targets, for each.

    Inputs are booleans (read as +-1) or numbers, best of order 1. Targets are booleans, 0/1 or
    +-1; with `classes=n` they are labels from 0 to n - 1; with `real=True`, numbers of order 1.

    >>> arrays([[True, False], [True, True]], [1, 0]).targets.tolist()
    [[1.0], [-1.0]]
    """
    x = np.asarray(as_inputs(inputs, None, jnp.float32))
    y = np.asarray(targets)
    if x.ndim != 2 or y.ndim not in (1, 2) or len(x) != len(y) or not (x.size and y.size):
        raise InputError(
            f"inputs of shape {x.shape} and targets of shape {y.shape} don't pair up: "
            "give one row of each for every pattern, and at least one pattern"
        )
    if not np.isfinite(x).all():
        bad = np.flatnonzero(~np.isfinite(x).all(axis=1))[0]
        raise InputError(f"input row {bad} holds NaN or infinity: fill it in or drop the row")
    coded, groups = coded_targets(y.reshape(len(y), -1), classes, real)
    if not real:
        warn_of_contradictions(x, coded, np.arange(len(x)), "rows")
    return from_codes(x, coded, groups, real)


def from_codes(
    inputs: np.ndarray, targets: np.ndarray, groups: Sequence[int], real: bool = False
) -> Patterns:
    """A task from arrays that are already coded and checked."""
    return Patterns(
        inputs=jnp.asarray(inputs, jnp.float32),
        targets=jnp.asarray(targets, jnp.float32),
        mask=jnp.ones(len(inputs), bool),
        groups=tuple(groups),
        discrete=bool(np.isin(inputs, (-1, 1)).all()),
        real=real,
    )


def coded_targets(
    targets: np.ndarray, classes: int | None, real: bool
) -> tuple[np.ndarray, tuple[int, ...]]:
    """The output neurons' targets, and their groups."""
    if real and (classes or targets.dtype.kind not in "iuf" or not np.isfinite(targets).all()):
        raise InputError("real targets must be finite numbers, and can't have classes")
    return targets if real else _bits(targets, classes), (classes,) if classes else (
        1,
    ) * targets.shape[1]


def _bits(targets: np.ndarray, classes: int | None) -> np.ndarray:
    if classes is not None:
        if classes < 2 or targets.shape[1] != 1 or not np.isin(targets, range(classes)).all():
            raise InputError(
                f"classes={classes} must be 2 or more, and labels from 0 to {classes - 1}"
            )
        return np.where(targets == np.arange(classes), 1, -1)
    if not (np.isin(targets, (0, 1)).all() or np.isin(targets, (-1, 1)).all()):
        raise InputError("targets must be booleans, 0/1 or -1/+1; else pass classes=n or real=True")
    return np.where(targets > 0, 1, -1)


def warn_of_contradictions(
    inputs: np.ndarray, targets: np.ndarray, names: np.ndarray, noun: str
) -> None:
    """Warn of patterns that repeat an earlier one's inputs with other targets."""
    _, first, which = np.unique(inputs, axis=0, return_index=True, return_inverse=True)
    twin = first[which.ravel()]
    clashes = np.flatnonzero((targets != targets[twin]).any(axis=1))
    if clashes.size:
        pairs = ", ".join(f"{names[twin[i]]} and {names[i]}" for i in clashes[:3])
        more = f" (and {clashes.size - 3} more)" if clashes.size > 3 else ""
        warnings.warn(
            f"{noun} {pairs}{more} have equal inputs but different targets: no net can fit both",
            InputWarning,
            stacklevel=3,
        )
