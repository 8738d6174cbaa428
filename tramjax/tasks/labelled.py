"""The tasks of giving one label to a whole sequence: a string of symbols, or a series."""

import itertools
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from jaxtyping import ArrayLike

from tramjax.errors import InputError, check_range, listing
from tramjax.nets.answers import Head, When
from tramjax.nets.base import MAX_NEURONS
from tramjax.nets.series import MAX_STEPS
from tramjax.records import static
from tramjax.tasks.automata import Automaton, automaton
from tramjax.tasks.base import MOST_HIDDEN, Family
from tramjax.tasks.patterns import coded_targets
from tramjax.tasks.stepwise import MAX_VALUES, Sequences, check_values, padded

MAX_ALPHABET = 64
MAX_STRINGS = 10**6
MAX_LENGTH = 10**5
HIDDEN_PER_SYMBOL = 32
MAX_STRING_HIDDEN = 512


class Strings(Sequences):
    """Sequences that are scored at their last step, with an input for each symbol.

    A symbol is +1 on its own input and -1 on the others. Each string begins with a blank step, of
    all -1, so that any net has an answer for the empty string.
    """

    alphabet: tuple[str, ...] = static(default=())
    when: ClassVar[When] = "last step"
    kind: ClassVar[str] = "strings"

    @property
    def head(self) -> Head:
        return super().head._replace(alphabet=self.alphabet)

    @property
    def enough_hidden(self) -> int:
        return min(HIDDEN_PER_SYMBOL * len(self.alphabet), MAX_STRING_HIDDEN)


def strings(
    strings: Sequence[Sequence[object]],
    labels: ArrayLike,
    *,
    alphabet: Sequence[object] | None = None,
    classes: int | None = None,
) -> Strings:
    """Return a task from strings, each with one label.

    Args:
        strings: each is a `str` of characters or a list of tokens, and may be empty.
        labels: true or false for each string, or a class from 0 to `classes` - 1.
        alphabet: the symbols, in the order of the net's inputs; by default those seen, sorted.
        classes: how many classes there are, if more than two.

    >>> task = strings(["ab", "", "ba"], [True, True, False])
    >>> task.alphabet, task.count
    (('a', 'b'), 3)
    """
    if isinstance(strings, str) or np.shape(labels) != (len(strings),) or not len(strings):
        raise InputError("give a list of at least one string, and one label for each")
    spelt = [[str(symbol) for symbol in string] for string in strings]
    names = alphabet_of(spelt) if alphabet is None else tuple(map(str, alphabet))
    coded, groups = coded_targets(np.asarray(labels, float)[:, None], classes, False)
    steps, lengths = steps_of(spelt, names, sum(groups))
    inputs = (2 * np.eye(len(names) + 1, len(names), dtype=np.int8) - 1)[steps]
    return from_steps(inputs, lengths, names, np.asarray(coded), groups)


def alphabet_of(strings: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Return the symbols in order: whole numbers by their value, and then the rest."""
    seen = set(itertools.chain.from_iterable(strings))
    return tuple(sorted(seen, key=lambda s: (0, len(s), s) if s.isdecimal() else (1, 0, s)))


def steps_of(
    strings: Sequence[Sequence[str]], alphabet: tuple[str, ...], outputs: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return all symbols' indices, with a blank before each string, and each string's steps."""
    lengths = np.array([1 + len(string) for string in strings])
    _check_sizes(lengths, alphabet, outputs)
    numbers = {symbol: number for number, symbol in enumerate(alphabet)}
    try:
        steps = [
            n for string in strings for n in (len(alphabet), *map(numbers.__getitem__, string))
        ]
    except KeyError as error:
        raise InputError(
            f"the symbol {error} is not in the alphabet: {listing(alphabet)}"
        ) from None
    return np.array(steps, np.int8), lengths


def from_steps(
    inputs: np.ndarray,
    lengths: np.ndarray,
    alphabet: tuple[str, ...],
    targets: np.ndarray,
    groups: Sequence[int],
) -> Strings:
    """Build the task from the strings' concatenated steps, and a row of +-1 targets for each."""
    last = _last_steps(lengths)
    return padded(Strings, inputs, targets, last, lengths, groups=tuple(groups), alphabet=alphabet)


def _last_steps(lengths: np.ndarray) -> np.ndarray:
    """Flag the last step of each sequence, among the concatenated steps."""
    return np.bincount(np.cumsum(lengths) - 1) > 0


def _check_sizes(lengths: np.ndarray, alphabet: tuple[str, ...], outputs: int) -> None:
    if not alphabet:
        raise InputError("every string is empty, so there is nothing to learn from")
    check_range("the number of symbols in the alphabet", len(alphabet), 1, MAX_ALPHABET)
    if len(set(alphabet)) < len(alphabet):
        raise InputError("the alphabet holds a symbol twice")
    check_range("the number of strings", len(lengths), 1, MAX_STRINGS)
    check_range("the length of a string", int(lengths.max()) - 1, 0, MAX_LENGTH)
    check_values(int(lengths.sum()) * (len(alphabet) + outputs), Strings)


def example_strings(
    language: str | Automaton, count: int = 3000, *, longest: int = 30, seed: int = 0
) -> tuple[list[list[int]], np.ndarray]:
    """Draw strings of symbol indices, and return them with whether the language accepts each.

    The language is a built-in one (see `automaton`), or any automaton with one output. Every length
    from 0 to `longest` is as likely as any other, and so is every symbol.

    >>> example_strings("tomita4", 2, longest=5)
    ([[1, 0, 0, 0, 0], [0, 0, 1]], array([False,  True]))
    """
    machine = language if isinstance(language, Automaton) else automaton(language)
    if np.shape(machine.outputs)[1] != 1 or not np.all(machine.outputs):
        raise InputError("this language doesn't accept or refuse every string: choose another")
    check_range("the number of strings", count, 1, MAX_STRINGS)
    check_range("the strings' length", longest, 1, min(MAX_LENGTH, MAX_VALUES // count))
    random = np.random.default_rng(seed)
    lengths = random.integers(longest + 1, size=count)
    drawn = [random.integers(len(machine.symbols), size=length).tolist() for length in lengths]
    return drawn, np.array([machine.answer(string)[0] > 0 for string in drawn])


MAX_CHANNELS = 1024


class Series(Sequences):
    """Sequences that are scored at their last step, and keep only its targets."""

    when: ClassVar[When] = "last step"
    one_target: ClassVar[bool] = True
    kind: ClassVar[str] = "series"
    family: ClassVar[Family] = "samples"
    enough_hidden: ClassVar[int] = MOST_HIDDEN


def series(
    series: Sequence[ArrayLike] | np.ndarray, labels: ArrayLike, classes: int | None = None
) -> Series:
    """Return a task from series of any lengths, and a label from 0 to `classes` - 1 for each.

    A series has a value, or a row with a value for each channel, for each step. Give a list of
    arrays, or one array padded with NaN. Channels are best of like size. Two classes get one
    output, which is on for class 1, and more get one each. By default the largest label tells how
    many there are.

    >>> task = series([[0.1, 0.9, 0.2], [0.5, 0.4]], [1, 0])
    >>> task.lengths.tolist(), task.targets.ravel().tolist()
    ([3, 2], [1.0, -1.0])
    """
    labels = np.asarray(labels)
    if labels.shape != (len(series),) or not labels.size:
        raise InputError("give one label for each series, and at least one series")
    targets, groups = _coded(labels, classes)
    return from_series([_steps(values, n) for n, values in enumerate(series)], targets, groups)


def from_series(series: Sequence[np.ndarray], targets: np.ndarray, groups: Sequence[int]) -> Series:
    """Build the task from finite arrays of shape (steps, channels), and their coded targets."""
    if len(widths := {x.shape[1] for x in series}) > 1:
        raise InputError(f"the series have {min(widths)} to {max(widths)} channels: give all alike")
    channels, lengths = widths.pop(), np.array([len(x) for x in series])
    check_range("a series' channels", channels, 1, MAX_CHANNELS)
    check_range("a series' length", int(lengths.max()), 1, MAX_STEPS)
    inputs, last = np.vstack(series), _last_steps(lengths)
    return padded(Series, inputs, targets, last, lengths, groups=tuple(groups), discrete=False)


def _coded(labels: np.ndarray, classes: int | None) -> tuple[np.ndarray, tuple[int, ...]]:
    most = MAX_NEURONS if classes is None else classes
    check_range("classes", most, 2, MAX_NEURONS)
    if labels.dtype.kind not in "biuf" or not np.isin(labels, range(most)).all():
        raise InputError(
            f"labels must be whole numbers from 0 to {most - 1}: "
            "np.unique(labels, return_inverse=True) numbers others"
        )
    count = classes or int(labels.max()) + 1
    return coded_targets(labels[:, None], count if count > 2 else None, real=False)


def _steps(values: ArrayLike, number: int) -> np.ndarray:
    """Return one series as (steps, channels), without its padding."""
    x = np.asarray(values)
    if x.dtype.kind not in "biuf" or x.ndim not in (1, 2) or not x.size:
        raise InputError(f"series {number} needs a number, or a row of numbers, for each step")
    x = np.where(x, 1, -1) if x.dtype == bool else x
    with np.errstate(over="ignore"):
        x = x.reshape(len(x), -1).astype(np.float32)
    x = x[: len(np.trim_zeros(~np.isnan(x).all(axis=1), "b"))]
    if not (len(x) and np.isfinite(x).all()):
        raise InputError(f"series {number} holds NaN or infinity before its end: fill it in")
    return x


# The position, width and height of each wave (P, Q, R, S and T), in a beat of length 1.
_NORMAL = np.array(
    [(0.2, 0.04, 0.4), (0.37, 0.015, -0.4), (0.42, 0.02, 3), (0.47, 0.015, -0.7), (0.72, 0.06, 0.7)]
)
_WIDE_R, _INVERTED_T = _NORMAL.copy(), _NORMAL.copy()
_WIDE_R[2, 1] *= 1.7
_INVERTED_T[4, 2] *= -0.6
_CLASSES = (_NORMAL, _WIDE_R, _INVERTED_T)


def heartbeats(count: int, seed: int = 0) -> tuple[list[np.ndarray], np.ndarray]:
    """Draw noisy beats of 80 to 120 steps, with labels: 0 normal, 1 a wide peak, 2 a late dip.

    >>> beats, labels = heartbeats(4)
    >>> labels.tolist(), all(80 <= len(beat) <= 120 for beat in beats)
    ([0, 1, 2, 0], True)
    """
    check_range("count", count, 1, 10**5)
    random, labels = np.random.default_rng(seed), np.arange(count) % len(_CLASSES)
    return [_beat(random, _CLASSES[label]) for label in labels], labels


def _beat(random: np.random.Generator, waves: np.ndarray) -> np.ndarray:
    time = np.linspace(0, 1, random.integers(80, 121))
    positions, widths, heights = waves.T
    positions = positions + random.uniform(-0.08, 0.08)
    widths, heights = (
        values * random.uniform(0.8, 1.2, len(waves)) for values in (widths, heights)
    )
    beat = np.exp(-0.5 * ((time[:, None] - positions) / widths) ** 2) @ heights
    wander = 0.3 * np.sin(2 * np.pi * (time + random.random()))
    return beat + wander + random.normal(0, 0.2, len(time))
