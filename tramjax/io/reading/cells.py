"""The cells of one column, seen as numbers in a spreadsheet's spellings, as words and as gaps."""

import dataclasses
import functools
import re
import statistics
import unicodedata
from collections.abc import Callable, Collection, Iterable
from typing import Literal, Self

import numpy as np
import pandas as pd

from tramjax.errors import InputError
from tramjax.io.reading.dates import SAMPLE, Order, is_evenly_spaced, readings

Decimal = Literal[".", ","]

FEW_LEVELS = 12
"""A column with at most this many values is a category, whatever else it might be."""
NUMBER_SAMPLE = 200
MAX_MAGNITUDE = 1e150
_DIGITS = re.compile(r"\W*\d[\d\W]*")
_DECORATION = re.compile(r"[$£¥\u20a0-\u20c0%]|(?<=\d)[\s'\u2019](?=\d{3})")
_WITH_UNIT = re.compile(r"(.{0,30}?\d)\s*((?:[^\W\d_]|°)(?:[^\W\d_]|[°/. ]){0,11}[23]?)")
_WHOLE_WITH_POINT = re.compile(r"-?\d+\.0")
GAPS = {"", "-", "?", "na", "n/a", "nan", "null", "<na>"}
GAPS |= {"#n/a", "#div/0!", "#value!", "#ref!", "#num!"}  # a spreadsheet's error cells
_GAPS_AMONG_NUMBERS = {"none", "missing", "n.a.", ".", "--", "\\n"}
"""Words that are gaps only among numbers. Among words they are levels, as in a garage of "none"."""
_INFINITE = {sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "∞")}


def _form(point: str, group: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}|\d+"
    return re.compile(
        rf"[+-]?(?:(?:{whole})(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][+-]?\d+)?", re.ASCII
    )


_FORMS = {".": _form(".", ","), ",": _form(",", ".")}


@functools.lru_cache(2**12)  # each file of a folder has much the same cells
def parse_number(text: str, decimal: Decimal) -> float:
    """Return the value of a cell, or NaN. Currency signs are dropped, and 5% is 0.05."""
    bare = _DECORATION.sub("", text).strip().replace("\u2212", "-")
    if bare.startswith("(") and bare.endswith(")"):  # an accountant's minus
        bare = "-" + bare[1:-1]
    if not _FORMS[decimal].fullmatch(bare):
        return np.nan
    value = float(bare.replace("," if decimal == "." else ".", "").replace(",", "."))
    return value / 100 if "%" in text else value


def decimal_marks_of(text: str) -> list[Decimal]:
    """Return the decimal marks under which the text is a number."""
    marks: list[Decimal] = [".", ","]
    return [mark for mark in marks if not np.isnan(parse_number(text, mark))]


def split_unit(text: str) -> tuple[str, str]:
    """Split a cell such as `3 kg` into its number and its unit. Other cells get an empty unit."""
    match = _WITH_UNIT.fullmatch(text)
    if match and decimal_marks_of(match[1]) and not decimal_marks_of(text):
        return match[1], match[2]
    return text, ""


def is_quantity(text: str) -> bool:
    """Return whether the text is a number, with or without a unit."""
    return bool(decimal_marks_of(split_unit(text)[0]))


def marks_needed(texts: Iterable[str]) -> set[Decimal]:
    """Return the decimal marks without which one of these texts would not be a number."""
    return {marks[0] for marks in map(decimal_marks_of, texts) if len(marks) == 1}


def fold(text: str) -> str:
    """Return the text without the differences of case and spacing that people don't mean."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def typed(text: str, keep_case: bool) -> str:
    """Return the canonical spelling of a code. 007 is not 7, but 7.0 is, as pandas writes it so."""
    word = " ".join(text.split()) if keep_case else fold(text)
    return word[:-2] if _WHOLE_WITH_POINT.fullmatch(word) else word


@dataclasses.dataclass(frozen=True)
class Cells:
    """One column's cells. Text is parsed once for each distinct value, and numbers go to NumPy."""

    name: str
    values: np.ndarray
    """Texts; or numbers that needed no parsing of ours, with NaN for a gap."""
    lines: np.ndarray
    decimal: Decimal = "."
    declared: Collection[str] = ()
    """The levels that the source lists, none of which is a gap, even if it is called NA."""

    @classmethod
    def of(cls, name: str, values: object) -> Self:
        """Make a column from a list of texts, whose lines are counted from 1."""
        texts = np.asarray(values, object)
        return cls(name, texts, np.arange(1, len(texts) + 1))

    def rows(self, which: np.ndarray) -> Self:
        """Select rows by mask or by index. Selecting all of them keeps the cached properties."""
        every = True if which.dtype == bool else np.arange(len(which))
        if len(which) == len(self.lines) and (which == every).all():
            return self
        return dataclasses.replace(self, values=self.values[which], lines=self.lines[which])

    def marked(self, decimal: Decimal) -> Self:
        return self if decimal == self.decimal else dataclasses.replace(self, decimal=decimal)

    @property
    def is_text(self) -> bool:
        return self.values.dtype == object

    @functools.cached_property
    def has_words(self) -> bool:
        return self.is_text and bool(self.words.any())

    @property
    def words(self) -> np.ndarray:
        """Return a mask of the cells that are neither a number nor a gap."""
        return np.isnan(self.numbers) & ~self.gaps

    @functools.cached_property
    def are_whole(self) -> bool:
        """Return whether no number has a fraction. The first few are checked first, for speed."""
        parts = (self.numbers[:SAMPLE], self.numbers) if self.numbers.dtype.kind == "f" else ()
        return not any((numbers > np.floor(numbers)).any() for numbers in parts)

    @property
    def has_percent(self) -> bool:
        return self.is_text and any("%" in text for text in self.distinct[1])

    @functools.cached_property
    def distinct(self) -> tuple[np.ndarray, list[str]]:
        """Return each cell's index in the list of distinct texts, and that list."""
        if self.is_text:
            codes, texts = pd.factorize(self.values)
            return codes, [text.strip() for text in texts]
        codes, numbers = pd.factorize(self.values, use_na_sentinel=False)
        texts = ["" if np.isnan(number) else str(number).removesuffix(".0") for number in numbers]
        return codes, [text.replace(".", self.decimal) for text in texts]

    @functools.cached_property
    def codes(self) -> np.ndarray:
        """Return each cell's index among the distinct values, without turning numbers into text."""
        if self.is_text:
            return self.distinct[0]
        codes, values = pd.factorize(self.values, use_na_sentinel=False)
        return codes.astype(np.min_scalar_type(-len(values) - 1))

    @functools.cached_property
    def levels(self) -> int:
        """Return the number of distinct values."""
        return int(self.codes.max(initial=-1)) + 1

    def each(self, function: Callable[[str], object], dtype: type = bool) -> np.ndarray:
        """Apply a function to each cell's text."""
        codes, texts = self.distinct
        return np.array([function(text) for text in texts], dtype)[codes]

    @property
    def texts(self) -> np.ndarray:
        return self.each(str, object)

    @functools.cached_property
    def numbers(self) -> np.ndarray:
        """Return each cell's number, or NaN where it is not one."""
        if self.is_text:
            return self.each(lambda text: parse_number(text, self.decimal), float)
        return self.values

    @functools.cached_property
    def gaps(self) -> np.ndarray:
        """Return a mask of the missing cells. `-` and `?` are not missing where they are levels."""
        if not self.is_text:
            return np.isnan(self.values)
        others = {text.casefold() for text in self.distinct[1]} - GAPS
        signs = {text for text in others if len(text) == 1 and not text.isalnum()}
        gaps = set(GAPS)
        if signs or (len(others) == 1 and not decimal_marks_of(*others)):
            gaps.remove("-")
        if signs - {"+"}:
            gaps.remove("?")
        words = others & _GAPS_AMONG_NUMBERS
        if words and words != others and all(map(decimal_marks_of, others - words)):
            gaps = GAPS | words
        return self.each(lambda text: text.casefold() in gaps and text not in self.declared)

    @functools.cached_property
    def dates(self) -> dict[Order, np.ndarray]:
        """Return the seconds since 1970 under each date order that fits; empty if none does."""
        if not self.is_text:  # numbers may be written as 20240131, 202401 or 01.2024
            least, most = (end.reduce(self.values[:SAMPLE]) for end in (np.fmin, np.fmax))
            is_dotted = (
                least > 1 and most < 13 and (abs(self.values[:SAMPLE] % 1 - 0.2) < 0.01).all()
            )
            if not (19000101 <= least < 21000101 or 190001 <= least < 210001 or is_dotted):
                return {}
        codes, texts = self.distinct
        known = [code for code, text in enumerate(texts) if not is_gap(text)]
        found = readings([texts[code] for code in known])
        return {
            order: pd.Series(seconds, known).reindex(range(len(texts))).to_numpy()[codes]
            for order, seconds in found.items()
        }

    @functools.cached_property
    def are_dates(self) -> bool:
        """Return whether this is a column of dates.

        It is enough that most words are dates, so that a typo among them is an error. Numbers such
        as 20240309 must all be dates, and too many to be so by chance.
        """
        if not self.dates:
            return False
        is_many = len(self.distinct[1]) > FEW_LEVELS
        if any((np.isnan(seconds) == self.gaps).all() for seconds in self.dates.values()):
            return is_many or self.has_words
        return is_many and self.words.mean() > 0.5

    @functools.cached_property
    def holds_numbers(self) -> bool:
        """Return whether most cells are numbers, so that a typo is an error and loses no column."""
        if not self.is_text or self.gaps.all():
            return not self.gaps.all()
        known = self.rows(np.flatnonzero(~self.gaps)[:NUMBER_SAMPLE])
        looks_so = known.each(lambda text: is_quantity(text) or bool(_DIGITS.fullmatch(text)))
        return bool(looks_so.mean() > 0.5) and not (self.has_words and self.dates)

    @functools.cached_property
    def common_unit(self) -> str:
        """Return the unit that most of the first numbers carry, as `20 ms` does, or else ""."""
        if not (self.has_words and self.holds_numbers):
            return ""
        texts = [text for text in self.distinct[1][:NUMBER_SAMPLE] if not is_gap(text)]
        return statistics.mode(split_unit(text)[1] for text in texts)

    def date_order(self, default: Order | None = None) -> Order:
        """Return the `default` order if it fits the dates, else the one that spaces them evenly."""
        if default is not None and default in self.dates:
            return default
        if len(self.dates) > 1:
            even = [order for order, seconds in self.dates.items() if is_evenly_spaced(seconds)]
            if len(even) == 1:
                return even[0]
            one, other = list(self.dates.values())[:2]
            raise InputError(
                f"{self.first(np.abs(one - other) > 0)} leaves the day and the month in doubt, and "
                "no other date settles it: write the dates as 2024-01-31"
            )
        return next(iter(self.dates), "plain")

    def seconds(self, default: Order | None = None) -> np.ndarray:
        """Return seconds since 1970, with NaN for a gap. Raise InputError at any other non-date."""
        seconds = self.dates.get(self.date_order(default), np.full(len(self.values), np.nan))
        self.refuse(np.isnan(seconds) & ~self.gaps, "is not a date such as 2024-01-31 14:05")
        return seconds

    def matches(self, codes: Collection[str]) -> np.ndarray:
        """Return a mask of the cells that equal one of these codes, as a number or as a word."""
        flags = np.isin(self.numbers, [parse_number(code, ".") for code in codes])
        words = set(map(fold, codes))
        return flags | self.each(lambda text: fold(text) in words) if self.is_text else flags

    def blanked(self, codes: Collection[str]) -> Self:
        """Return the cells with gaps in place of these missing-value codes."""
        if not (codes and (flags := self.matches(codes)).any()):
            return self
        gap = "" if self.is_text else np.nan
        return dataclasses.replace(self, values=np.where(flags, gap, self.values))

    def without(self, unit: str) -> Self:
        """Return the cells with this unit taken off their ends."""
        if not (unit and self.is_text):
            return self
        bare = self.each(lambda text: text.removesuffix(unit).rstrip() or text, object)
        return dataclasses.replace(self, values=bare)

    def check_unit(self, unit: str, whose: str) -> None:
        """Raise InputError at the first number that carries another unit than this one, if any."""
        if unit and self.is_text:
            others = self.each(lambda text: split_unit(text)[1] not in ("", unit))
            self.refuse(others, f"is not in {unit!r}, as {whose}: convert it")

    def refuse(self, bad: np.ndarray, problem: str) -> None:
        """Raise InputError at the first `bad` cell, if there is one."""
        if bad.any():
            raise InputError(self.remark(bad, problem))

    def remark(self, which: np.ndarray, words: str) -> str:
        """Describe the first of these cells, followed by `words` and by how many more there are."""
        more = f" ({which.sum() - 1:,} more like it)" if which.sum() > 1 else ""
        return f"{self.first(which)} {words}".rstrip() + more

    def refuse_stray_words(self, source: str) -> None:
        if 0 < self.words.mean() < 0.5:
            raise InputError(f"{source} {self.first(self.words)} is text among numbers: correct it")

    def first(self, which: np.ndarray) -> str:
        """Return the line, the column and the text of the first of these cells."""
        one = self.rows(np.flatnonzero(which)[:1])
        return f"line {one.lines[0]}, column {self.name!r}: {one.distinct[1][0][:40]!r}"

    def check_finite(self, source: str | None = None) -> None:
        infinite = self._are(_INFINITE) if self.is_text else np.isinf(self.values)
        place = f"in {source} " if source else ""
        self.refuse(infinite, f"{place}is infinite: correct it, or leave the cell empty")

    def check_complete(self) -> None:
        self.refuse(self.gaps, "is a missing value: fill it in, or remove the row")

    @functools.cached_property
    def _unusable(self) -> np.ndarray:
        return ~(np.abs(self.numbers) < np.float64(MAX_MAGNITUDE))

    def finite_numbers(self, gaps: bool = False) -> np.ndarray:
        """Return the numbers, or raise InputError at any other cell. `gaps` allows gaps, as NaN."""
        if self.values.dtype.kind in "iu":
            return self.values
        if (bad := self._unusable).any():
            self.check_finite()
            if not gaps:
                self.check_complete()
            allowed = self._are(GAPS | _GAPS_AMONG_NUMBERS) if self.is_text else self.gaps
            fix = "correct it, or train with the column under --ignore"
            self.refuse(bad & ~allowed, f"is not a number of usable size: {fix}")
        return self.numbers

    def _are(self, words: set[str]) -> np.ndarray:
        return self.each(lambda text: text.casefold() in words)


def is_gap(text: str) -> bool:
    return text.casefold() in GAPS
