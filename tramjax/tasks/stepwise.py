"""The task of giving the right outputs along sequences of inputs, of any lengths."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from tramjax import draws
from tramjax.arrays import tally
from tramjax.errors import InputError, check_range
from tramjax.nets.answers import Head, Prediction
from tramjax.nets.base import Net, as_inputs, as_sequences
from tramjax.records import static
from tramjax.tasks.base import MOST_HIDDEN, Episodes, Examples, Family
from tramjax.tasks.patterns import coded_targets, is_traced, traced_targets

MAX_VALUES = 2**26

SPREAD = 4
"""A bucket's longest sequence is under this many times its shortest."""
FEW_STEPS = 2**16
"""Padding costs less than compiling for several shapes, up to this many steps in all."""
DURATION_QUANTILE = 0.25
MIN_EXACT_HIDDEN, INEXACT_HIDDEN = 8, 64


class Sequences(Examples):
    """A batch of sequences, padded with zeros to one length."""

    inputs: Float[Array, "sequences steps inputs"]
    targets: Float[Array, "sequences steps outputs"]
    scored: Bool[Array, "sequences steps"]
    """The steps that have a target."""
    lengths: Int[Array, " sequences"]
    groups: tuple[int, ...] = static()
    """How many outputs code each target column, as in `Patterns`."""
    discrete: bool = static(default=True)
    """Whether every input is +-1."""
    real: bool = static(default=False)
    """Whether the targets are real numbers."""
    duration: int = static(default=0)
    """The steps for which most labels of measurements last, rounded up to a power of two. It is 1
    for real targets, and 0 for sequences of bits, pulses or symbols."""
    one_target: ClassVar[bool] = False
    """Whether `targets` has one step, which holds for all."""

    @property
    def family(self) -> Family:
        return "streams" if self.measured else "sequences"

    @property
    def measured(self) -> bool:
        """Whether the task holds measurements, which no finite automaton should fit exactly."""
        return self.real or self.duration > 0

    @property
    def kind(self) -> str:
        return "real sequences" if self.real else "sequences"

    @property
    def mask(self) -> Bool[Array, " sequences"]:
        return self.scored.any(axis=1)

    @property
    def enough_hidden(self) -> int:
        exact = self.discrete and not self.real
        if not exact:
            return INEXACT_HIDDEN
        return min(max(MIN_EXACT_HIDDEN, 2 * max(self.widths)), MOST_HIDDEN)

    def episodes(self, steps: int, scored: int) -> Episodes:
        return Episodes(
            inputs=self.inputs,
            targets=self.targets,
            weights=jnp.asarray(self.scored, jnp.float32),
            lengths=self.lengths,
            steps=self.inputs.shape[1],
            window_bounds=self.window_bounds,
        )

    def cut(self, first: Array, steps: int) -> Self:
        """Return a window of `steps` steps of each sequence, starting at `first`."""

        def part(a: Array) -> Array:
            is_stepwise = a.shape[:2] == self.scored.shape
            return lax.dynamic_slice_in_dim(a, first, steps, 1) if is_stepwise else a

        return jax.tree.map(part, self.replace(lengths=(self.lengths - first).clip(0, steps)))

    def only(self, kept: Array) -> Self:
        return self.replace(scored=self.scored & kept[:, None])

    def answers(self, net: Net, key: PRNGKeyArray | None) -> tuple[Prediction, Array, Array]:
        if net.head.when != self.when:
            net = net.replace(head=net.head._replace(when=self.when))
        if self.when == "each step":
            return net.predict(self.inputs, key), self.targets, self.scored
        targets = jnp.where(self.scored[..., None], self.targets, 0).sum(axis=1)
        return net.predict(self.inputs, key, lengths=self.lengths), targets, self.mask


SequencesT = TypeVar("SequencesT", bound=Sequences)


def sequences(
    inputs: Sequence[ArrayLike] | Array | np.ndarray | None,
    targets: Sequence[ArrayLike] | Array | np.ndarray,
    *,
    classes: int | None = None,
    real: bool = False,
) -> Sequences:
    """Return a task from sequences of any lengths: lists of arrays, or arrays padded with NaN.

    A sequence has a value, or a row of values, for each step. They are coded as in `arrays`, and a
    target of NaN means that the step has none. Where the lengths are so uneven that padding would
    dwarf the data, the task keeps them in buckets, and reads just the same. With inputs of None,
    the net runs by itself: it has one input, which is always 0.

    >>> task = sequences([[1, -1, 1], [-1]], [[np.nan, 1, -1], [1]])
    >>> task.lengths.tolist(), task.scored.sum().item()
    ([3, 1], 3)
    """
    if inputs is None or (len(inputs) and np.shape(inputs[0])[1:] == (0,)):
        inputs = (
            jnp.zeros(jnp.asarray(targets).shape[:2])
            if is_traced(targets)
            else _zero_inputs(targets)
        )
    if len(inputs) != len(targets) or not len(inputs):
        raise InputError("give inputs and targets for each sequence, and at least one sequence")
    if is_traced(inputs, targets):
        return _traced(jnp.asarray(inputs), jnp.asarray(targets), classes, real)
    xs, ys = [], []
    for index, pair in enumerate(zip(inputs, targets, strict=True)):
        given = map(np.asarray, pair)
        x, y = (a.reshape(len(a), -1) if a.ndim and len(a) else None for a in given)
        if x is None or y is None or len(x) != len(y) or x.dtype.kind not in "biuf":
            raise InputError(f"sequence {index} needs numbers, and as many targets as inputs")
        length = len(np.trim_zeros(~np.isnan(x).all(axis=1), "b"))
        if not np.isfinite(x[:length]).all():
            raise InputError(f"sequence {index} holds NaN or infinity before its end: fill it in")
        xs.append(x[:length])
        ys.append(y[:length])
    if len({(x.shape[1], y.shape[1]) for x, y in zip(xs, ys, strict=True)}) > 1:
        raise InputError("every sequence must have the same numbers of inputs and of targets")
    if (
        all(x.dtype.kind in "iu" for x in xs)
        and min(map(np.min, xs)) >= 0
        and max(map(np.max, xs)) >= 2
    ):
        raise InputError(
            "these inputs are whole numbers from 0 up, which may be tokens: pass tokens as "
            "one-hot booleans, such as np.eye(n, dtype=bool)[x], and measurements as floats"
        )
    x, y = np.asarray(as_inputs(np.vstack(xs), None, jnp.float32)), np.vstack(ys).astype(float)
    scored = ~np.isnan(y).all(axis=1)
    coded, groups = coded_targets(y[scored], classes, real)
    return from_rows(x, coded, scored, np.array([len(x) for x in xs]), groups, real)


def _zero_inputs(targets: Any) -> list[np.ndarray]:
    return [np.zeros(np.shape(y)[:1]) for y in targets]


def _traced(inputs: Array, targets: Array, classes: int | None, real: bool) -> Sequences:
    x, y = (a.reshape(*a.shape[:2], -1) for a in (inputs, targets))
    live = ~jnp.isnan(x).all(axis=2)
    coded, groups = traced_targets(y, classes, real)
    return Sequences(
        inputs=jnp.where(live[..., None], as_sequences(x, x.shape[2], jnp.float32), 0),
        targets=coded,
        scored=live & ~jnp.isnan(y).all(axis=2),
        lengths=live.sum(axis=1, dtype=jnp.int32),
        groups=groups,
        discrete=x.dtype == bool,
        real=real,
        duration=int(real),
    )


def from_rows(
    inputs: np.ndarray,
    targets: np.ndarray,
    scored: np.ndarray,
    lengths: np.ndarray,
    groups: Sequence[int],
    real: bool,
    measured: bool = False,
) -> Sequences:
    """Build the task from concatenated coded rows. `targets` has only the scored rows.

    Inputs of -1, 0 and 1 are symbols, unless they are said to be `measured`.
    """
    if not scored.any():
        raise InputError("no step has a target")
    discrete, duration = bool(np.isin(inputs, (-1, 1)).all()), int(real)
    if not real and (measured or not np.isin(inputs, (-1, 0, 1)).all()):
        duration = label_duration(targets, scored, lengths)
    settings = {"groups": tuple(groups), "discrete": discrete, "real": real, "duration": duration}
    return padded(Sequences, inputs, targets, scored, lengths, **settings)


def padded(
    kind: type[SequencesT],
    inputs: np.ndarray,
    targets: np.ndarray,
    scored: np.ndarray,
    lengths: np.ndarray,
    **settings: Any,
) -> SequencesT:
    """Pad `from_rows`'s arrays into a task of this kind, or a `Ragged` one if they need buckets."""
    numbers, owners = buckets(lengths), np.repeat(np.arange(len(lengths)), lengths)
    width = inputs.shape[1] + (0 if kind.one_target else targets.shape[1])
    check_values(width * sum(len(n) * int(lengths[n].max()) for n in numbers), kind)

    def bucket(chosen: np.ndarray) -> SequencesT:
        rows = np.isin(owners, chosen)
        live = np.arange(lengths[chosen].max()) < lengths[chosen, None]
        scored_steps, own = _placed(scored[rows], live), targets[rows[scored]].astype(np.float32)
        return kind(
            inputs=jnp.asarray(_placed(inputs[rows], live)),
            targets=jnp.asarray(own[:, None] if kind.one_target else _placed(own, scored_steps)),
            scored=jnp.asarray(scored_steps),
            lengths=jnp.asarray(lengths[chosen], jnp.int32),
            **settings,
        )

    parts = tuple(map(bucket, numbers))
    if len(parts) == 1:
        return parts[0]
    places = jnp.asarray(np.argsort(np.concatenate(numbers)), jnp.int32)
    return cast(SequencesT, Ragged(buckets=parts, places=places))


def _placed(rows: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return an array with the rows where `mask` is true, and zeros elsewhere."""
    whole = np.zeros(mask.shape + rows.shape[1:], bool if rows.ndim == 1 else np.float32)
    whole[mask] = rows
    return whole


def check_values(count: int, kind: type[Sequences]) -> None:
    if count > MAX_VALUES:
        raise InputError(
            f"the {kind.__name__.lower()} would hold {count:,} values, and the limit is "
            f"{MAX_VALUES:,}: use fewer or shorter ones"
        )


def padded_lengths(task: Examples) -> np.ndarray:
    """Return each sequence's padded length. These come from shapes, so they may set sizes."""
    return np.repeat([p.inputs.shape[1] for p in task.parts], [p.count for p in task.parts])


def longest(task: Examples) -> int:
    """Return the steps of a task's longest sequence."""
    return max(part.inputs.shape[1] for part in task.parts)


def label_duration(targets: np.ndarray, scored: np.ndarray, lengths: np.ndarray) -> int:
    """Return the labels' lower-quartile run length as a power of two, so short events count."""
    steps, owners = np.flatnonzero(scored), np.repeat(np.arange(len(lengths)), lengths)[scored]
    ends = np.flatnonzero((targets[1:] != targets[:-1]).any(axis=1) | (np.diff(owners) != 0))
    runs = steps[np.append(ends, -1)] - steps[np.append(0, ends + 1)] + 1
    return 2 ** int(np.ceil(np.log2(np.quantile(runs, DURATION_QUANTILE))))


VALUE_TOLERANCE = 0.2


class _HeldValues(Sequences):
    """A task of holding values. A net with only the right signs may drift, with no fixed points."""

    measure: ClassVar[str] = "share wrong"

    def answer_errors(self, prediction: Prediction, targets: Array) -> Array:
        return ~(jnp.abs(prediction.scores - targets) <= VALUE_TOLERANCE).all(axis=-1)


def memory_bits(
    n: int, *, sequences: int = 64, length: int = 100, real: bool = True, seed: int = 0
) -> Sequences:
    """Return the task in which each of n outputs holds the sign of its own input's last pulse.

    An input is 0 but for pulses of +-1, and each has one at the first step. Some sequences have
    many pulses and some few, so that a net must hold its bits for long. The error is the share of
    steps at which an output is over 0.2 from its +-1; with `real=False`, at which a sign is wrong.
    """
    check_range("n", n, 1, 64)
    check_range("sequences", sequences, 1, 2**12)
    check_range("length", length, 1, 2**10)
    random, shape = np.random.default_rng(seed), (sequences, length, n)
    probability = np.geomspace(0.3, 0.003, sequences)[:, None, None]
    steps = np.arange(length)[None, :, None]
    pulsed = (random.random(shape) < probability) | (steps == 0)
    inputs = np.where(pulsed, random.choice([-1.0, 1.0], shape), 0)
    last_pulse = np.maximum.accumulate(np.where(pulsed, steps, 0), axis=1)
    targets = np.take_along_axis(inputs, last_pulse, axis=1)
    rows, lengths = np.ones(sequences * length, bool), np.full(sequences, length)
    task = from_rows(inputs.reshape(-1, n), targets.reshape(-1, n), rows, lengths, (1,) * n, real)
    return _HeldValues(**vars(task)) if real else task


ACTIVITIES = ("rest", "walk", "run", "limp")


def activity_log(steps: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Generate a motion sensor's three channels, and each step's index in `ACTIVITIES`.

    An activity lasts for 200 to 600 steps. A limp is a walk in which every other pace is weak, so
    no single step tells them apart.

    >>> signal, labels = activity_log(1000)
    >>> signal.shape, labels.shape
    ((1000, 3), (1000,))
    """
    check_range("steps", steps, 1, 10**7)
    random, count = np.random.default_rng(seed), steps // 200 + 1
    runs = np.repeat(np.arange(count), random.integers(200, 601, count))[:steps]
    labels = (np.cumsum(random.integers(1, 4, count)) % 4)[runs]
    speed, force = random.uniform(0.85, 1.15, (2, count))[:, runs]
    phase = np.cumsum(speed * np.array([0.5, 0.5, 0.8, 0.5])[labels])
    force *= np.array([0, 1, 1.2, 1])[labels] * (1 + 0.6 * (labels == 3) * np.sin(phase / 2))
    waves = np.column_stack([np.sin(phase), 0.5 * np.cos(phase), 0.3 * np.sin(2 * phase)])
    return force[:, None] * waves + random.normal((1, 0, 0), 0.25, waves.shape), labels


def buckets(lengths: np.ndarray) -> list[np.ndarray]:
    """Return the sequences' indices, in groups that pad to one length with little waste."""
    if len(lengths) * lengths.max() <= max(SPREAD * lengths.sum(), FEW_STEPS):
        return [np.arange(len(lengths))]
    scales = np.floor(np.log(lengths.max() / np.maximum(lengths, 1)) / np.log(SPREAD))
    return [np.flatnonzero(scales == scale) for scale in np.unique(scales)[::-1]]


class Ragged(Examples):
    """Buckets of sequences of like length, each a padded task of its own.

    It can be read like one padded task, though `inputs`, `targets` and `scored` then take the
    memory that it is there to save.
    """

    buckets: tuple[Sequences, ...]
    places: Int[Array, " sequences"]
    """The index of each sequence, in the original order, among those of all the buckets."""

    @property
    def parts(self) -> tuple[Sequences, ...]:  # type: ignore[override]
        return self.buckets

    @property
    def kind(self) -> str:
        return self.buckets[0].kind

    @property
    def head(self) -> Head:
        return self.buckets[0].head

    @property
    def family(self) -> Family:
        return self.buckets[0].family

    @property
    def measure(self) -> str:
        return self.buckets[0].measure

    @property
    def enough_hidden(self) -> int:
        return self.buckets[0].enough_hidden

    def __getattr__(self, name: str) -> Any:
        if name in ("groups", "real", "discrete", "duration", "measured"):
            return getattr(self.buckets[0], name)
        if name not in ("inputs", "targets", "scored", "lengths", "mask"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        arrays = [getattr(part, name) for part in self.buckets]
        shape = np.max([array.shape[1:] for array in arrays], axis=0).astype(int)
        padded = [jnp.pad(a, [(0, 0), *((0, n) for n in shape - a.shape[1:])]) for a in arrays]
        return jnp.concatenate(padded)[self.places]

    def error(self, net: Net, key: PRNGKeyArray | None = None) -> Float[Array, ""]:
        counts = jnp.stack([tally(part.scored) for part in self.buckets])
        errors = jnp.stack([part.error(net, key) for part in self.buckets])
        return (errors * counts).sum() / jnp.maximum(counts.sum(), 1)

    def only(self, kept: Array) -> Self:
        return self.replace(buckets=tuple(part.only(its) for part, its in self._by_bucket(kept)))

    def grouped(self, group_ids: Array) -> Self:
        return self.replace(
            buckets=tuple(part.grouped(its) for part, its in self._by_bucket(group_ids))
        )

    def _by_bucket(self, values: Array) -> Iterator[tuple[Sequences, Array]]:
        """Return each bucket, with the values of its own sequences."""
        in_buckets = jnp.zeros_like(values).at[self.places].set(values)
        ends = np.cumsum([part.count for part in self.buckets])
        return zip(self.buckets, jnp.split(in_buckets, ends[:-1]), strict=True)

    def noisy(self, key: PRNGKeyArray, deviation: float) -> Self:
        parts = (part.noisy(draws.subkey(key, i), deviation) for i, part in enumerate(self.buckets))
        return self.replace(buckets=tuple(parts))
