"""The tasks of settling on given outputs: any patterns, those of the paper, and memories."""

import math
import warnings
from collections.abc import Sequence
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from tramjax import draws
from tramjax.arrays import SMALL_MATRIX, largest
from tramjax.errors import InputError, InputWarning, check_range
from tramjax.execution import execute
from tramjax.nets.answers import Prediction, When
from tramjax.nets.base import MAX_NEURONS, Net, as_inputs, check_size
from tramjax.nets.binary import HORIZON, BinaryNet, random_net
from tramjax.records import static
from tramjax.tasks.base import MOST_HIDDEN, Episodes, Examples, Family

MAX_BITS = 16
PARITY_SWEEPS = {2: 4, 3: 6, 4: 7, 5: 10, 6: 20}
LOGIC_INPUTS, LOGIC_PATTERNS = 12, 512
"""A task of bits with no more inputs and patterns than these counts as logic."""
MAX_TEACHER_DRAWS = 100

MAX_STORED_BITS = 2**24


class Patterns(Examples):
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
    weights: Float[Array, " patterns"] | None = None
    """How much each pattern counts, in the loss and the error. Their mean should be 1."""
    when: ClassVar[When] = "settled"

    @property
    def kind(self) -> str:
        return "regression" if self.real else "patterns"

    @property
    def family(self) -> Family:
        patterns, inputs = self.inputs.shape
        is_small = inputs <= LOGIC_INPUTS and patterns <= LOGIC_PATTERNS
        exhaustive = is_small or 2 * patterns >= 2**inputs
        return "logic" if self.discrete and exhaustive and not self.real else "samples"

    @property
    def enough_hidden(self) -> int:
        """The default number of hidden neurons. Logic gets a weight for each target bit."""
        inputs, outputs = self.widths
        enough = max(inputs, math.ceil(self.targets.size / (inputs + outputs + 1)))
        return min(enough, MOST_HIDDEN) if self.family == "logic" else MOST_HIDDEN

    @property
    def counts(self) -> Array:
        """How much each pattern counts: its weight, or 0 if it is masked."""
        return self.mask if self.weights is None else jnp.where(self.mask, self.weights, 0)

    def episodes(self, steps: int, scored: int) -> Episodes:
        weights = jnp.asarray(self.counts, jnp.float32)[:, None]
        return Episodes(
            inputs=self.inputs[:, None],
            targets=self.targets[:, None],
            weights=jnp.broadcast_to(weights, (self.count, min(scored, steps))),
            lengths=jnp.full(self.count, steps, jnp.int32),
            steps=steps,
        )

    def only(self, kept: Array) -> Self:
        return self.replace(mask=self.mask & kept)

    def answers(self, net: Net, key: PRNGKeyArray | None) -> tuple[Prediction, Array, Array]:
        return net.predict(self.inputs, key), self.targets, self.counts


def arrays(
    inputs: ArrayLike,
    targets: ArrayLike,
    *,
    classes: int | None = None,
    real: bool = False,
    weights: ArrayLike | None = None,
) -> Patterns:
    """Return a task from a matrix of inputs and a target, or a row of targets, for each.

    Inputs are booleans (read as +-1) or numbers, best of order 1. Targets are booleans, 0/1 or
    +-1; with `classes=n` they are labels from 0 to n - 1; with `real=True`, numbers of order 1.
    `weights` say how much each pattern counts.

    >>> arrays([[True, False], [True, True]], [1, 0]).targets.tolist()
    [[1.0], [-1.0]]
    """
    if is_traced(inputs, targets, weights):
        rows = as_inputs(inputs, None, jnp.float32)
        codes, groups = traced_targets(jnp.asarray(targets).reshape(len(rows), -1), classes, real)
        shares = None if weights is None else jnp.float32(weights) / jnp.mean(jnp.float32(weights))
        task = Patterns(inputs=rows, targets=codes, mask=jnp.ones(len(rows), bool), groups=groups)
        return task.replace(discrete=False, real=real, weights=shares)
    x = np.asarray(as_inputs(inputs, None, jnp.float32))
    y = np.asarray(targets)
    if x.ndim != 2 or y.ndim not in (1, 2) or len(x) != len(y) or not (x.size and y.size):
        raise InputError(
            f"inputs of shape {x.shape} and targets of shape {y.shape} don't pair up: "
            "give one row of each for every pattern, with at least one input and one pattern"
        )
    if not np.isfinite(x).all():
        bad = np.flatnonzero(~np.isfinite(x).all(axis=1))[0]
        raise InputError(f"input row {bad} holds NaN or infinity: fill it in or drop the row")
    coded, groups = coded_targets(y.reshape(len(y), -1), classes, real)
    if not real:
        _warn_of_contradictions(x, coded)
    return weighted(from_codes(x, coded, groups, real), weights)


def weighted(task: Patterns, weights: ArrayLike | None) -> Patterns:
    """Return the task with sample weights, scaled to a mean of 1."""
    if weights is None:
        return task
    shares = np.asarray(weights, float)
    if shares.shape != (task.count,) or not (shares.min() >= 0 and 0 < shares.sum() < np.inf):
        raise InputError("give a finite weight for each row: none negative, and not all 0")
    return task.replace(weights=jnp.asarray(shares / shares.mean(), jnp.float32))


def from_codes(
    inputs: np.ndarray, targets: np.ndarray, groups: Sequence[int], real: bool = False
) -> Patterns:
    """Return a task from arrays that are already coded and checked."""
    return Patterns(
        inputs=jnp.asarray(inputs, jnp.float32),
        targets=jnp.asarray(targets, jnp.float32),
        mask=jnp.asarray(np.ones(len(inputs), bool)),  # jnp.ones would compile for each size
        groups=tuple(groups),
        discrete=all(np.isin(rows, (-1, 1)).all() for rows in (inputs[:1], inputs)),
        real=real,
    )


def coded_targets(
    targets: np.ndarray, classes: int | None, real: bool
) -> tuple[np.ndarray, tuple[int, ...]]:
    """Return the output neurons' targets, and their groups."""
    if real and (classes or targets.dtype.kind not in "iuf" or not np.isfinite(targets).all()):
        raise InputError("real targets must be finite numbers, and can't have classes")
    groups = (classes,) if classes else (1,) * targets.shape[1]
    return targets if real else _bits(targets, classes), groups


def is_traced(*values: object) -> bool:
    """Return whether any value is traced, as under `fresh`, and so can't be read."""
    return any(isinstance(value, jax.core.Tracer) for value in values)


def traced_targets(
    targets: Array, classes: int | None, real: bool
) -> tuple[Array, tuple[int, ...]]:
    """Act as `coded_targets`, along the last axis and with no checks. NaN becomes 0 or -1."""
    if real:
        return jnp.nan_to_num(jnp.float32(targets)), (1,) * targets.shape[-1]
    on = jax.nn.one_hot(jnp.int32(targets[..., 0]), classes) if classes else targets
    return jnp.float32(jnp.where(on > 0, 1, -1)), (classes,) if classes else (1,) * on.shape[-1]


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


def _warn_of_contradictions(inputs: np.ndarray, targets: np.ndarray) -> None:
    """Warn of patterns that repeat an earlier one's inputs with other targets."""
    _, first, which = np.unique(inputs, axis=0, return_index=True, return_inverse=True)
    twin = first[which.ravel()]
    clashes = np.flatnonzero((targets != targets[twin]).any(axis=1))
    if clashes.size:
        pairs = ", ".join(f"{twin[i]} and {i}" for i in clashes[:3])
        more = f" (and {clashes.size - 3} more)" if clashes.size > 3 else ""
        warnings.warn(
            f"rows {pairs}{more} have equal inputs but different targets: no net can fit both",
            InputWarning,
            stacklevel=3,
        )


def all_inputs(bits: int) -> np.ndarray:
    """Return every pattern of +-1. Input j of pattern p is bit j of p."""
    check_range("inputs", bits, 1, MAX_BITS)
    return np.where(np.arange(2**bits)[:, None] >> np.arange(bits) & 1, 1, -1).astype(np.float32)


def parity(inputs: int) -> Patterns:
    """Return the parity task, whose output is +1 when an even number of inputs are +1.

    >>> parity(2).targets[:, 0].tolist()
    [1.0, -1.0, -1.0, 1.0]
    """
    x = all_inputs(inputs)
    task = from_codes(x, np.prod(-x, axis=1, keepdims=True), (1,))
    return task.replace(paper_sweeps=PARITY_SWEEPS.get(min(inputs, 6)))


def teacher_net(
    key: PRNGKeyArray, *, inputs: int, hidden: int, outputs: int = 1, horizon: int = HORIZON
) -> BinaryNet:
    """Return a random net, drawn again until it settles on at least one input."""
    x = all_inputs(inputs)
    check_size(inputs, hidden, outputs)

    def draw(attempt: Array) -> BinaryNet:
        attempt_key = draws.subkey(key, attempt)
        return random_net(
            attempt_key, inputs=inputs, hidden=hidden, outputs=outputs, horizon=horizon
        )

    # Big random nets hardly ever settle, so the search must be able to give up.
    attempt = lax.while_loop(
        lambda n: (n < MAX_TEACHER_DRAWS) & ~draw(n).predict(x).stable.any(),
        lambda n: n + 1,
        jnp.int32(0),
    )
    return draw(attempt)


def imitate(net: BinaryNet) -> Patterns:
    """Return the task of giving the net's own answers, on the inputs where it settles."""
    x = jnp.asarray(all_inputs(net.input.shape[1]))
    answers = net.predict(x)
    return Patterns(
        inputs=x, targets=answers.outputs, mask=answers.stable, groups=(1,) * net.outputs
    )


@jax.jit(static_argnames=("inputs", "hidden", "outputs", "horizon"))
def teacher(
    key: PRNGKeyArray, *, inputs: int, hidden: int, outputs: int = 1, horizon: int = HORIZON
) -> Patterns:
    """Imitate a random net. For a new teacher with each seed, pass `train` a function of the key:

    `functools.partial(teacher, inputs=8, hidden=3)`.
    """

    def draw(key: PRNGKeyArray) -> Patterns:
        return imitate(
            teacher_net(key, inputs=inputs, hidden=hidden, outputs=outputs, horizon=horizon)
        )

    tiny = (hidden + outputs) * (hidden + outputs + inputs) <= SMALL_MATRIX
    return execute(draw, "one-kernel" if tiny else "per-seed", key)


class Memories(Patterns):
    """Each example is a state to start from, and the stored pattern on which the net should rest.

    All neurons are outputs. The net's one input is always 0.
    """

    starts: Float[Array, "patterns outputs"]
    whole: Bool[Array, " patterns"]
    """Which starts are undamaged copies of their patterns."""
    flips: int = static()
    """How many bits of the other starts are wrong."""
    kind: ClassVar[str] = "memories"
    family: ClassVar[Family] = "memories"
    enough_hidden: ClassVar[int] = 0
    is_fresh: ClassVar[bool] = True

    def answers(self, net: Net, key: PRNGKeyArray | None) -> tuple[Prediction, Array, Array]:
        return net.predict(self.inputs, start=self.starts), self.targets, self.counts

    def episodes(self, steps: int, scored: int) -> Episodes:
        return super().episodes(steps, scored).replace(starts=self.starts)

    def training_set(self, key: PRNGKeyArray, net: Net | None = None) -> Self:
        """Return the task with new bits flipped, so that no net can memorise the copies."""
        noise = draws.uniform(key, self.targets.shape)
        flipped = jax.vmap(lambda row: largest(row, self.flips))(noise) & ~self.whole[:, None]
        return self.replace(starts=jnp.where(flipped, -self.targets, self.targets))


def associative_memory(
    patterns: int | ArrayLike,
    *,
    neurons: int = 64,
    damage: float = 0.1,
    copies: int = 16,
    seed: int = 0,
) -> Memories:
    """Return the task of recalling patterns. Ask a net with `net.predict([0.0], start=cue)`.

    Args:
        patterns: a matrix of booleans or +-1, with a row for each; or a number of random ones.
        neurons: the length of random patterns.
        damage: the share of a copy's bits that are flipped, rounded to whole bits.
        copies: damaged copies of each pattern on which a net is scored, besides the pattern itself.
        seed: the seed of the random patterns and of the damage.
    """
    check_range("damage", damage, 0, 0.5)
    check_range("copies", copies, 0)
    if isinstance(patterns, int | np.integer):
        check_range("neurons", neurons, 1, MAX_NEURONS)
        check_range("patterns", patterns, 1, MAX_STORED_BITS // neurons)
        patterns = np.random.default_rng(seed).random((patterns, neurons)) < 0.5
    stored = np.atleast_2d(as_inputs(patterns, None, jnp.float32))
    if not (stored.size and np.isin(stored, (-1, 1)).all()):
        raise InputError("give at least one pattern, of booleans or of -1 and +1")
    check_range("patterns x neurons x (copies + 1)", stored.size * (copies + 1), 1, MAX_STORED_BITS)
    targets = jnp.asarray(np.tile(stored, (copies + 1, 1)))
    return Memories(
        inputs=jnp.zeros((len(targets), 1), jnp.float32),
        targets=targets,
        mask=jnp.ones(len(targets), bool),
        groups=(1,) * stored.shape[1],
        starts=targets,
        whole=jnp.arange(len(targets)) < len(stored),
        flips=round(damage * stored.shape[1]),
    ).training_set(jax.random.key(seed))
