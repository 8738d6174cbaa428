"""How one column's cells become neurons' values, and back."""

import dataclasses
import itertools
import math
import re
from typing import Literal, get_args

import numpy as np

from tramjax.errors import InputError, check_choice, check_range, listing, warn
from tramjax.io.reading.cells import Cells, Decimal, is_gap, parse_number, typed
from tramjax.io.reading.dates import PERIODS, Order

Kind = Literal["bit", "category", "number"]
Knot = tuple[float, float]
Key = float | str
"""What the spellings of one level have in common."""

MOST_DECIMALS = 9
WAVE = np.linspace(0, 1, 13), np.sin(np.linspace(0, 2 * np.pi, 13))
"""The corners of a sine wave of period 1, which is drawn in straight lines for a chip's sake."""
TRUTH = {"true": 1.0, "yes": 1.0, "t": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "f": 0.0, "n": 0.0}
_ORDERS = {"dmy": "day first: ", "mdy": "month first: ", "ymd": "year first: "}
_TWINS = {"False": "0", "True": "1", "0": "False", "1": "True"}
"""A column of bools may come back as numbers, and the other way."""
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d*[1-9])?")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Column:
    """A column's coding.

    A bit, or a category of two levels, is one neuron: -1 for the first level and +1 for the
    second. More levels get a neuron each. A number is `(x - mean) / scale`, except where an input's
    `knots` bend that line, and a gap is 0.
    """

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    """The levels, where "" is a gap. A number's levels are only the values to try in `analyse`."""
    mean: float = 0.0
    scale: float = 1.0
    clip: float | None = 3.0
    """The bound on the neuron of an input number that has no knots."""
    knots: tuple[Knot, ...] = ()
    """Rising pairs of a number and its neuron's value, which is constant beyond the ends."""
    low: float | None = None
    high: float | None = None
    """`low` and `high` are the range of the training numbers, without any outliers."""
    decimals: int | None = None
    """How many decimal places the numbers have, up to 9."""
    gap_flag: bool = False
    """Whether a number has a last neuron, which is +1 for a gap and else -1."""
    missing: tuple[str, ...] = ()
    """The codes, such as -9999, that stand for a gap."""
    keep_case: bool = False
    as_typed: bool = False
    """Whether levels match by their text, so that 007 is not 7."""
    percent: bool = False
    """Whether the numbers have a percent sign: without one, 45 might be 45% or 4,500%."""
    unit: str = ""
    """What may follow the numbers, as in `3 kg`."""
    dates: Order | None = None
    """The order of day, month and year in ambiguous dates. A date is seconds since 1970."""
    cycles: tuple[str, ...] = ()
    """The periods in which a date has a place. Each has two neurons, a sine and a cosine."""
    sharpness: float | None = None
    """The factor that turns a class column's output fields into log-odds."""
    offsets: tuple[float, ...] = ()
    """What is added to the log-odds of each level of a class column."""
    one_hot: bool = False
    """Whether even two levels have a neuron each, as in a task that was made with `classes=2`."""

    @property
    def corners(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The numbers and the neuron's values for `np.interp`, unless the neuron has no bound."""
        if self.knots:
            numbers, values = np.array(self.knots, float).T
            return numbers, values
        if self.clip is None:
            return None
        values = np.array([-self.clip, self.clip])
        return self.mean + self.scale * values, values

    @property
    def width(self) -> int:
        if self.kind == "number":
            return 1 + 2 * len(self.cycles) + self.gap_flag
        return len(self.levels) if len(self.levels) > 2 or self.one_hot else 1

    def check(self) -> None:
        """Raise if no table could have given this coding, as when a saved file is damaged."""
        check_choice("a column's kind", self.kind, ("bit", "category", "number"))
        sizes: tuple[float, ...] = (self.mean, self.scale, self.clip or 0, self.sharpness or 0)
        sizes += (self.low or 0, self.high or 0, *self.offsets, *itertools.chain(*self.knots))
        fewest = {"bit": 2, "category": 1, "number": 0}[self.kind]
        is_text = all(isinstance(text, str) for text in (self.name, self.unit, *self.levels))
        is_text &= all(isinstance(code, str) for code in self.missing)
        is_finite = all(map(math.isfinite, sizes)) and self.scale > 0
        check_range("a column's decimals", self.decimals, 0, MOST_DECIMALS)
        check_choice("the order of a date", self.dates, get_args(Order))
        for cycle in self.cycles:
            check_choice("the cycle of a date", cycle, PERIODS)
        rises = all(a < b and u <= v for (a, u), (b, v) in itertools.pairwise(self.knots))
        if not (is_text and is_finite and rises and len(self.levels) >= fewest):
            raise InputError(f"the coding of column {self.name!r} makes no sense")

    def describe(self) -> str:
        if self.kind == "number":
            gaps = " with gaps" if self.gap_flag else ""
            if self.dates:
                places = f", and its place in the {', '.join(self.cycles)}" if self.cycles else ""
                what = "time" if self.dates == "clock" else "date"
                return f"{what}{gaps} ({_ORDERS.get(self.dates, '')}its trend{places})"
            unit = f" (in {self.unit})" if self.unit else ""
            return f"number{gaps}{' (45% as 0.45)' if self.percent else unit}"
        if self.kind == "bit":
            return f"bit ({self.levels[0]} as -1, {self.levels[1]} as +1)"
        gaps = ", and gaps" if "" in self.levels else ""
        return f"category of {len(self.levels)} ({listing(filter(None, self.levels), 10)}{gaps})"

    def key(self, text: str, decimal: Decimal = ".") -> Key:
        word = typed(text, self.keep_case and self.kind != "bit")
        if self.as_typed:
            return word
        if abs(number := parse_number(text, decimal)) < 2**53:  # longer codes would merge
            return number
        return TRUTH.get(word, word) if self.kind == "bit" else word

    def places(self, cells: Cells) -> np.ndarray:
        """Return each cell's index among the levels, or -1. A closing full stop is ignored."""
        known = {self.key(level): place for place, level in enumerate(self.levels)}
        if set(words := [level.title() for level in self.levels]) <= {"", *_TWINS}:
            known = {self.key(_TWINS[w]): place for place, w in enumerate(words) if w} | known

        def place(text: str) -> int:
            spellings = (text, "" if is_gap(text) else text.removesuffix(".") or text)
            keys = (self.key(spelling, cells.decimal) for spelling in spellings)
            return next((known[key] for key in keys if key in known), -1)

        return cells.blanked(self.missing).each(place, int)

    def numbers(self, cells: Cells, gaps: bool = False) -> np.ndarray:
        """Return the cells as numbers. With `gaps`, a missing one is NaN."""
        cells = cells.blanked(self.missing)
        if self.dates:
            if not gaps:
                cells.check_complete()
            seconds = cells.seconds(self.dates)
            if ("clock" in cells.dates) != (self.dates == "clock"):
                cells.refuse(~cells.gaps, "is not written like the dates or times trained on")
            return seconds
        cells.check_unit(self.unit, "the training rows were")
        cells = cells.without(self.unit)
        if cells.is_text and {text.title() for text in cells.distinct[1]} <= {"", "False", "True"}:
            bits = cells.each(lambda text: TRUTH.get(text.lower(), np.nan), float)
            cells = dataclasses.replace(cells, values=bits)
        numbers = cells.finite_numbers(gaps)
        if cells.is_text or self.percent:
            has, fix = ("no", "add one") if self.percent else ("a", "write it as a plain number")
            cells.refuse(
                (cells.each(lambda text: "%" in text) != self.percent) & (np.abs(numbers) > 0),
                f"has {has} percent sign, unlike the rows trained on: {fix}",
            )
        return numbers

    def coded(self, numbers: np.ndarray) -> np.ndarray:
        """Return an input neuron's value for each number. NaN stays NaN."""
        if len(self.knots) > 2:
            return np.interp(numbers, *np.array(self.knots).T)
        bound = self.clip or float(np.finfo(np.float32).max)
        least, most = [value for _, value in self.knots] or (-bound, bound)
        return ((numbers - np.float64(self.mean)) / self.scale).clip(least, most)

    def outside(self, cells: Cells, margin: float = 0.0) -> np.ndarray:
        """Return which numbers lie beyond the training range by `margin` times its span.

        No date does: a later date is no sign of a wrong unit.
        """
        if self.kind != "number" or self.dates:
            return np.zeros(len(cells.values), bool)
        low, high = self.low, self.high
        if low is None or high is None:
            radius = self.scale * (self.clip or math.inf)
            low, high = self.mean - radius, self.mean + radius
        numbers = self.numbers(cells, gaps=True)
        slack = np.float64(margin * (high - low) if margin else 0)
        return (numbers < low - slack) | (numbers > high + slack)

    def encode_target(self, cells: Cells) -> np.ndarray:
        """Return a row for each neuron, with its value for each cell."""
        if self.kind == "number":
            return (self.numbers(cells)[None] - np.float64(self.mean)) / self.scale
        places = self.places(cells)
        cells.refuse(places < 0, f"was not seen in training: use one of {listing(self.levels)}")
        return self.signs(places)

    def clipped(self, values: np.ndarray) -> np.ndarray:
        """Return a target's values clipped for training, so that no outlier outweighs the rest."""
        return self.coded(values * self.scale + self.mean) if self.knots else values

    def encode_input(self, cells: Cells, counts: bool = False) -> np.ndarray:
        """Encode as `encode_target` does, but accept gaps and unseen levels.

        With `counts`, a column of 0 and 1 may hold larger numbers.
        """
        if self.kind == "number":
            return self._encode_number(cells)
        places = self.places(cells)
        if counts and self.kind == "bit" and (large := cells.numbers > 1).any():
            warn(f"column {self.name!r} was 0 or 1 in training: larger values are read as 1")
            places[large] = 1
        if (unseen := places < 0).any():
            texts = dict.fromkeys(cells.rows(unseen).distinct[1])
            warn(
                f"column {self.name!r}: {listing(texts)}, first on line {cells.lines[unseen][0]}, "
                f"was not seen in training, and is read as none of its levels"
            )
        return self.signs(places)

    def _encode_number(self, cells: Cells) -> np.ndarray:
        numbers = self.numbers(cells, gaps=True)
        turns = (numbers / PERIODS[cycle] + shift for cycle in self.cycles for shift in (0, 0.25))
        rows = [self.coded(numbers), *(np.interp(turn % 1, *WAVE) for turn in turns)]
        if (gaps := np.isnan(numbers)).any():
            rows = [np.where(gaps, 0, values) for values in rows]
            if not self.gap_flag:
                warn(f"{cells.first(gaps)} is a gap, unlike any in training: the mean stands in")
        if self.gap_flag:
            rows.append(np.where(gaps, 1, -1))
        return np.stack(rows) if len(rows) > 1 else rows[0][None]

    def signs(self, places: np.ndarray) -> np.ndarray:
        """Return a row for each neuron, with its value for each of these level indices."""
        if self.width == 1:
            return np.array([-1, 1, 0], np.int8)[places][None]
        return (places == np.arange(self.width)[:, None]) * np.int8(2) - np.int8(1)

    def chosen(self, values: np.ndarray) -> np.ndarray:
        """Return the index of the level that each row of the neurons' values stands for."""
        return values.argmax(axis=1) if self.width > 1 else (values[:, 0] > 0).astype(int)

    def read(self, values: np.ndarray) -> np.ndarray:
        """Return the values as a score compares them: numbers, or indices among the levels."""
        return self.decode(values.astype(float)) if self.kind == "number" else self.chosen(values)

    def decode(self, values: np.ndarray) -> np.ndarray:
        """Return the numbers or levels that the neurons' values stand for, one for each row."""
        if self.kind == "number":
            return values[:, 0] * self.scale + self.mean
        if self.levels == ("False", "True"):
            return self.chosen(values) > 0
        levels = np.array(self.levels, dtype=object)
        if all(map(_PLAIN_NUMBER.fullmatch, levels)):
            are_whole = not any("." in level for level in levels)
            if are_whole or not self.as_typed:
                levels = levels.astype(int if are_whole else float)
        return levels[self.chosen(values)]
