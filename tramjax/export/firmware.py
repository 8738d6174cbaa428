"""The integer code round a net in C, which codes raw values, computes confidences, and draws."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import ArrayLike

from tramjax.errors import InputError
from tramjax.export.integers import LARGEST_INPUT, IntegerNet
from tramjax.io.coding.columns import MOST_DECIMALS, WAVE, Column
from tramjax.io.coding.encoding import Encoding
from tramjax.io.coding.familiar import Familiar
from tramjax.io.reading.dates import PERIODS
from tramjax.traces.orbits import period_of
from tramjax.traces.trace import Drawn

GAP = -(2**31)
"""The raw value that stands for a missing one."""
LARGEST_RAW = 2**31 - 1
MINUTES = 1 / 60
"""The raw scale of a date, whose number is in seconds."""
PLACES = 14
"""The fractional bits of an input while it is being computed."""
PIECE = ("piece_start", "piece_base", "piece_slope", "piece_shift")
LONGEST_STILL = 2**16 - 2
EVEN_ODDS = 2**12
BIT = 64
"""The difference in fixed-point log-odds that doubles the odds."""

Curve = tuple[np.ndarray, np.ndarray]


def curve(column: Column, unit: int) -> Curve:
    """Return the corners of a number's coding, clipped to the range of a 16-bit input."""
    limits = np.array([-1, 1]) * (LARGEST_INPUT + 1) / unit
    numbers, values = column.corners or (column.mean + column.scale * limits, limits)
    inside = (limits[0] < values) & (values < limits[1])
    ends = np.interp(limits, values, numbers)
    kept = np.unique(np.append(numbers[inside], ends))
    return kept, np.interp(kept, numbers, values)


def raw_scales(encoding: Encoding) -> dict[str, float]:
    """Return, for each column of numbers, the power of ten that makes its training values whole.

    The columns share one scale if 32 bits then hold them all. A scale that is too low to make the
    values whole still resolves them finely.
    """
    numbers = [c for c in encoding.inputs if c.kind == "number" and not c.dates]
    most, places = min(map(_most_places, numbers), default=0), {}
    for column in numbers:
        fine = 3 - math.floor(math.log10(column.scale))
        is_known = column.decimals is not None and column.decimals < MOST_DECIMALS
        places[column.name] = min(column.decimals or 0, max(most, fine)) if is_known else fine
    if (shared := min(max([0, *places.values()]), 18)) <= most:
        return dict.fromkeys(places, 10**shared)
    return {c.name: 10 ** min(max(places[c.name], 0), _most_places(c), 18) for c in numbers}


def _most_places(column: Column) -> int:
    """Return the most decimal places with which the column's values fit in 32 bits."""
    size = max(abs(column.mean) + 8 * column.scale, abs(column.low or 0), abs(column.high or 0))
    return math.floor(math.log10(LARGEST_RAW / size))


class Coder(NamedTuple):
    """The C's `net_code`: a piecewise linear map from raw integers to each input's value."""

    scales: list[float]
    """For each input, the factor from the file's value to a raw one. It is 1 for non-numbers."""
    scale: float | None
    """The scale that all the numbers share, or None if they differ."""
    firsts: np.ndarray
    """Each input's first piece, and then the number of pieces."""
    pieces: np.ndarray
    """A column for each piece, and a row for each of `PIECE`."""

    @classmethod
    def of(cls, encoding: Encoding, unit: int) -> Self:
        own = raw_scales(encoding)
        shared = max(own.values(), default=1) if len(set(own.values())) < 2 else None
        scales = [1 if k else own.get(c.name, 1) for c in encoding.inputs for k in range(c.width)]
        curves = (
            one for c in encoding.inputs for one in _curves(c, unit, own.get(c.name, MINUTES))
        )
        pieces = [_pieces(raws, values * unit) for raws, values in curves]
        firsts = np.cumsum([0, *(piece.shape[1] for piece in pieces)])
        return cls(scales, shared, firsts, np.hstack(pieces))

    def arrays(self) -> dict[str, np.ndarray]:
        return {"first_piece": self.firsts} | dict(zip(PIECE, self.pieces, strict=True))

    def code(self, values: ArrayLike) -> np.ndarray:
        raw, inputs = np.asarray(values), len(self.firsts) - 1
        if raw.shape[-1:] != (inputs,) or (raw != raw.clip(GAP, LARGEST_RAW).round()).any():
            raise InputError(f"raw values are whole numbers of 32 bits, {inputs} to a row")
        raw, piece = raw.astype(np.int64), np.empty(raw.shape, int)
        for j, starts in enumerate(np.split(self.pieces[0], self.firsts[1:-1])):
            piece[..., j] = self.firsts[j] + np.searchsorted(starts[1:], raw[..., j], "right")
        start, base, slope, shift = self.pieces[:, piece]
        return np.where(raw == GAP, 0, (base + ((raw - start) * slope >> shift)) >> PLACES)


def _curves(column: Column, unit: int, scale: float) -> Iterator[Curve]:
    """Yield the curve from raw values to each of a column's neurons. See `text.legend`."""
    if column.kind == "number":
        numbers, values = curve(column, unit)
        yield numbers * scale, values
    for cycle in column.cycles:
        for shift in (0, 0.25):
            yield WAVE[0] * PERIODS[cycle], np.interp((WAVE[0] + shift) % 1, *WAVE)
    for _ in range(column.gap_flag if column.kind == "number" else column.width):
        yield np.array([0, 1]), np.array([-1, 1])


def _pieces(raws: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return rows of starts, bases, slopes and shifts, for the integers between two corners."""
    starts = np.unique(np.ceil(np.append(raws, GAP)).clip(GAP + 1, LARGEST_RAW))
    ends = np.append(starts[1:] - 1, LARGEST_RAW)
    first, last = (
        np.interp(at, raws, values).clip(-LARGEST_INPUT, LARGEST_INPUT) * 2**PLACES
        for at in (starts, ends)
    )
    slopes = (last - first) / np.maximum(ends - starts, 1)
    shifts = np.where(slopes == 0, 0, 31 - np.frexp(slopes)[1]).clip(0, 62)
    bases = np.round(first) + 2 ** (PLACES - 1)
    return np.array([starts, bases, np.trunc(slopes * 2.0**shifts), shifts]).astype(np.int64)


class Odds(NamedTuple):
    """A target's calibration, which turns the lead of one score over another into log-odds."""

    shift: int
    factor: int
    offsets: np.ndarray

    @classmethod
    def of(cls, column: Column, net: IntegerNet, output: int) -> Self:
        per_nat = BIT / math.log(2)
        factor = 2**10 * per_nat * (column.sharpness or 0) / net.scales[output]
        fits = int(net.largest_sum >= 2 ** (net.sum_bits - 2))  # so that a difference fits too
        shift = min(max(10 - math.frexp(factor)[1], fits), net.sum_bits - 1)
        offsets = per_nat * np.array(column.offsets or [0] * len(column.levels))
        whole = np.round(offsets).clip(-(2**13), 2**13).astype(np.int64)
        return cls(shift, min(round(factor * 2**shift), 2**15 - 1), whole)

    def confidence(self, scores: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Return the probability of each row's chosen class, in per cent."""
        scores = np.column_stack([0 * scores, scores]) if scores.shape[1] == 1 else scores
        scores, rows = scores >> self.shift, np.arange(len(scores))
        leads = (scores - scores[rows, chosen, None]).clip(-(2**15 - 1), 2**15 - 1)
        leads = ((leads * self.factor) >> 10) + self.offsets - self.offsets[chosen, None]
        return percent(leads)


def percent(leads: np.ndarray) -> np.ndarray:
    """Return a class's probability in per cent, from every class's lead over it in log-odds."""
    bits, rest = np.divmod(leads.clip(-14 * BIT, 7 * BIT), BIT)
    power = EVEN_ODDS + ((rest * (672 + 11 * rest // 2)) >> 4)  # 2^rest, by a parabola
    total = ((power << 7) >> (7 - bits)).sum(axis=1)
    return (100 * EVEN_ODDS + total // 2) // total


def has_odds(encoding: Encoding) -> bool:
    """Return whether the answers have a confidence.

    A net of strings has none: it is an automaton, whose smallest weights keep only its answers.
    """
    return encoding.layout != "strings" and None not in [c.sharpness for c in encoding.targets]


def odds_of(net: IntegerNet, encoding: Encoding) -> list[Odds]:
    firsts = np.cumsum([0, *encoding.groups])
    pairs = zip(encoding.targets, firsts, strict=False) if has_odds(encoding) else ()
    return [Odds.of(column, net, first) for column, first in pairs]


def limits_of(net: IntegerNet, encoding: Encoding) -> Familiar | None:
    """Return the bounds of familiar inputs, in the integers that the net takes."""
    if net.takes_bits or (familiar := encoding.familiar) is None:
        return None
    bounds, most = {}, LARGEST_INPUT - 1
    for name in ("low", "high", "rest_low", "rest_high"):
        bounds[name] = tuple(np.multiply(vars(familiar)[name], net.unit).round().clip(-most, most))
    still = tuple(steps if steps <= LONGEST_STILL else 0 for steps in familiar.still)
    return dataclasses.replace(familiar, still=still, **bounds)  # type: ignore[arg-type]


class Answer(NamedTuple):
    """The members of `net_answer_t`, with a row for each answer. A member that it lacks is None."""

    scores: np.ndarray
    classes: np.ndarray | None
    confidence: np.ndarray | None
    unfamiliar: np.ndarray | None


def answer(net: IntegerNet, encoding: Encoding, x: np.ndarray) -> Answer:
    """Return the C's answer to rows, or to one sequence or series, of coded integer inputs."""
    prediction, limits = net.run(x), limits_of(net, encoding)
    scores, unfamiliar = np.atleast_2d(prediction.scores), limits.outside(x) if limits else None
    if unfamiliar is not None and net.head.when == "last step":
        unfamiliar = np.atleast_1d(unfamiliar.any())
    if (is_far := prediction.is_far) is not None:
        unfamiliar = np.atleast_1d(is_far if unfamiliar is None else is_far | unfamiliar)
    if net.head.real:
        return Answer(scores, None, None, unfamiliar)
    read = encoding.by_target(np.atleast_2d(net.head.read(prediction)))
    classes = [column.chosen(part) for column, part in read]
    parts = zip(odds_of(net, encoding), encoding.by_target(scores), classes, strict=False)
    percents = [odds.confidence(part, chosen) for odds, (_, part), chosen in parts]
    confidence = np.column_stack(percents) if percents else None
    if confidence is not None and unfamiliar is not None:
        confidence[unfamiliar] = 0
    return Answer(scores, np.column_stack(classes), confidence, unfamiliar)


@dataclasses.dataclass(frozen=True)
class Pen:
    """The C's `net_draw`, which feeds a net its next point. The last output lifts the pen."""

    net: IntegerNet
    drawn: Drawn

    @property
    def starts(self) -> np.ndarray:
        cues = range(len(self.drawn.names))
        return self.net.coded(np.array([self.drawn.beginning(cue)[0] for cue in cues]))

    @property
    def factors(self) -> np.ndarray:
        """The factors from each coordinate's score to its input, with 32 fractional bits."""
        return np.round(2**32 * self.net.unit / self.net.scales[:2]).astype(np.int64)

    def moves(self, cue: int, steps: int) -> np.ndarray:
        """Return a row for each step from the drawing's start: x, y, and 1 if the pen is down."""
        net, factors, rows = self.net, self.factors, []
        state = net.first_state()
        x = np.append(self.starts[cue], net.unit * (np.arange(self.drawn.cues) == cue))
        for _ in range(steps):
            state, scores = net.advance(state, x)
            x[:2] = ((scores[:2] * factors + 2**31) >> 32).clip(-LARGEST_INPUT, LARGEST_INPUT)
            rows.append([*x[:2], not self.drawn.cues or scores[-1] > 0])
        return np.array(rows, np.int64)

    @functools.cached_property
    def spans(self) -> list[tuple[int, int]]:
        """For each drawing, the steps that the net gets to find it, and those that then draw it."""
        if not self.drawn.cues:
            return [(0, self.drawn.steps)]
        spans = []
        for cue, lap in enumerate(np.asarray(vars(self.drawn)["lengths"]).tolist()):
            own = period_of(self.moves(cue, 6 * lap)[2 * lap :, :2] / self.net.unit)
            spans.append((2 * lap, math.ceil(own or lap) + 1))
        return spans
