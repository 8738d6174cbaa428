"""How one column of text becomes neurons' values, and back."""

import dataclasses
import re
import warnings
from collections import Counter
from typing import Literal

import numpy as np
import pandas as pd

from tramjax.errors import InputError, InputWarning, listing
from tramjax.io.numbers import Decimal, parse_numbers
from tramjax.io.sheet import fold

Kind = Literal["bit", "category", "number"]

MAX_LEVELS = 256
MAX_INTEGER_CLASSES = 20
CLIP = 3.0
_TRUTH = {"true": 1.0, "yes": 1.0, "t": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "f": 0.0, "n": 0.0}
_MISSING = {"", "-", "?", "na", "n/a", "nan", "null", "<na>"}
_MISSING |= {"#n/a", "#div/0!", "#value!", "#ref!", "#num!"}  # a spreadsheet's error cells
_INFINITE = {sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "∞")}
_DATE = re.compile(r"\d{1,4}([./-])\d{1,2}\1\d{1,4}([ T]\d.*)?")
_PLAIN_NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?")
_ID_NAME = re.compile(r"(.*[ _])?(id|index|uuid)|column \d+|unnamed: \d+")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Column:
    """A column's coding.

    A bit, or a category of two levels, is one neuron: -1 for the first level and +1 for the
    second. More levels get a neuron each. A number is `(x - mean) / scale`.
    """

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    mean: float = 0.0
    scale: float = 1.0
    keep_case: bool = False
    percent: bool = False
    """Whether the numbers have a percent sign: without one, 45 might be 45% or 4,500%."""

    @property
    def width(self) -> int:
        return len(self.levels) if len(self.levels) > 2 else 1

    def describe(self) -> str:
        if self.kind == "number":
            return "number (45% as 0.45)" if self.percent else "number"
        if self.kind == "bit":
            return f"bit ({self.levels[0]} as -1, {self.levels[1]} as +1)"
        return f"category of {len(self.levels)} ({listing(self.levels, 10)})"

    def encode(self, cells: pd.Series, decimal: Decimal, counts: bool = False) -> np.ndarray:
        """A row of values for each cell. With `counts`, a 0/1 column may hold larger numbers."""
        check_complete(cells)
        if self.kind == "number":
            values = parse_numbers(cells, decimal)
            refuse(cells, ~np.isfinite(values), "is not a finite number: correct it")
            has, fix = ("no", "add one") if self.percent else ("a", "write it as a plain number")
            refuse(
                cells,
                (_has_percent(cells) != self.percent) & (values != 0),
                f"has {has} percent sign, unlike the rows trained on: {fix}",
            )
            return ((values - self.mean) / self.scale)[:, None]
        keys = level_keys(cells, decimal, self.kind, self.keep_case)
        known = list(level_keys(pd.Series(self.levels), ".", self.kind, self.keep_case))
        if counts and self.kind == "bit" and (large := parse_numbers(cells, decimal) > 1).any():
            message = f"column {self.name!r} was 0 or 1 in training: larger values are read as 1"
            warnings.warn(message, InputWarning, stacklevel=2)
            keys[large] = known[1]
        index = pd.Index(known, dtype=object).get_indexer(keys)
        fix = f"use one of {listing(self.levels)}, or train again without the column"
        refuse(cells, index < 0, f"was not seen in training: {fix}")
        on = np.arange(len(known)) if self.width > 1 else np.ones(1)
        return np.where(index[:, None] == on, 1.0, -1.0)

    def decode(self, values: np.ndarray) -> np.ndarray:
        """What the neurons' values, a row for each pattern, stand for."""
        if self.kind == "number":
            return values[:, 0] * self.scale + self.mean
        index = values.argmax(axis=1) if self.width > 1 else (values[:, 0] > 0).astype(int)
        if self.levels == ("False", "True"):
            return index > 0
        levels = np.array(self.levels, dtype=object)
        if all(map(_PLAIN_NUMBER.fullmatch, levels)):
            levels = pd.to_numeric(levels)
        return levels[index]


def refuse(cells: pd.Series, bad: np.ndarray, problem: str) -> None:
    """Name the first bad cell, if there is one."""
    if bad.any():
        line, text = cells.index[bad][0], cells[bad].iloc[0]
        more = f" ({bad.sum() - 1} more like it)" if bad.sum() > 1 else ""
        raise InputError(f"line {line}, column {cells.name!r}: {text[:40]!r} {problem}{more}")


def check_complete(cells: pd.Series) -> None:
    for bad, what in (
        (is_missing(cells), "a missing value"),
        (_among(cells, _INFINITE), "infinite"),
    ):
        refuse(cells, bad, f"is {what}: fill it in, or remove the row or the column")


def is_missing(cells: pd.Series) -> np.ndarray:
    return _among(cells, _MISSING)


def _has_percent(cells: pd.Series) -> np.ndarray:
    return cells.str.contains("%", regex=False).to_numpy(bool)


def _among(cells: pd.Series, words: set[str]) -> np.ndarray:
    codes, texts = pd.factorize(cells)
    return np.array([text.casefold() in words for text in texts], bool)[codes]


def level_keys(cells: pd.Series, decimal: Decimal, kind: Kind, keep_case: bool) -> np.ndarray:
    """For each cell, what it has in common with other spellings of its level."""
    codes, texts = pd.factorize(cells)
    numbers = parse_numbers(pd.Series(texts), decimal)
    words = [
        " ".join(text.split()) if keep_case and kind != "bit" else fold(text) for text in texts
    ]
    named = [_TRUTH.get(word, word) if kind == "bit" else word for word in words]
    exact = np.abs(numbers) < 2**53  # longer codes would merge as floats
    keys = [n if e else w for n, e, w in zip(numbers, exact, named, strict=True)]
    return np.array(keys, object)[codes]


def infer_kind(cells: pd.Series, decimal: Decimal, target: bool) -> Kind:
    """What a column holds. One that might be either of two things is refused."""
    check_complete(cells)
    distinct = set(level_keys(cells, decimal, "bit", False))
    if distinct <= {0, 1} or distinct <= {-1, 1}:
        return "bit"
    values = parse_numbers(cells, decimal)
    numeric = ~np.isnan(values)
    name = repr(cells.name)
    if numeric.mean() > 0.5:
        refuse(cells, ~numeric, f"is text among numbers: correct it, or pass --category {name}")
    if len(distinct) > 12 and not numeric.any() and all(map(_DATE.fullmatch, cells)):
        raise InputError(
            f"column {name} holds dates, and new ones would mean nothing to a net: turn them into "
            f"numbers or weekdays, or pass --ignore {name}, or --category {name} to keep them"
        )
    whole = numeric.all() and (values == np.round(values)).all()
    if not target and _is_id(cells, len(distinct), values if whole else None, numeric.all()):
        keep = "--number" if numeric.all() else "--category"
        raise InputError(
            f"column {name} looks like an ID ({len(distinct)} values in {len(cells)} rows), from "
            f"which a net learns nothing: pass --ignore {name}, or {keep} {name} to keep it"
        )
    is_class = target and (len(distinct) == 2 or (whole and len(distinct) <= MAX_INTEGER_CLASSES))
    return "number" if numeric.all() and not is_class else "category"


def _is_id(cells: pd.Series, distinct: int, integers: np.ndarray | None, numeric: bool) -> bool:
    rows = len(cells)
    if distinct == rows and _ID_NAME.fullmatch(fold(str(cells.name))):
        return True
    if not numeric:
        return distinct > max(rows / 2, 12) or distinct == rows >= 8
    return integers is not None and distinct == rows >= 8 and np.ptp(integers) == rows - 1


def fit_column(cells: pd.Series, kind: Kind, decimal: Decimal, keep_case: bool) -> Column:
    """The coding that these cells, which must be training rows, call for."""
    name = str(cells.name)
    check_complete(cells)
    if kind == "number":
        values = parse_numbers(cells, decimal)
        refuse(cells, ~(np.abs(values) < 1e150), "is not a number of usable size: correct it")
        scale = float(values.std()) if np.ptp(values) else 1.0
        percent = bool(_has_percent(cells).any())
        return Column(name=name, kind=kind, mean=float(values.mean()), scale=scale, percent=percent)
    keys = level_keys(cells, decimal, kind, keep_case)
    spelt = [pair for pair, _ in Counter(zip(keys, cells, strict=True)).most_common()]
    spelling = dict(spelt[::-1])  # the commonest of each level
    for key, text in spelling.items():
        if isinstance(key, float) and any(map(str.isdigit, text)):
            spelling[key] = f"{key:.17g}" if key == round(key) else repr(float(key))
    if kind == "bit":
        off = -1.0 if -1 in spelling else 0.0
        return Column(name=name, kind=kind, levels=(spelling.get(off, "0"), spelling.get(1, "1")))
    if len(spelling) > MAX_LEVELS:
        raise InputError(
            f"column {name!r} has {len(spelling)} categories, and the limit is {MAX_LEVELS}: "
            "merge the rare ones, or leave the column out"
        )
    if merged := next(
        ((spelling[k], t) for k, t in spelt if isinstance(k, str) and t != spelling[k]), None
    ):
        message = (
            f"column {name!r}: {merged[0]!r} and {merged[1]!r} are read as one (see --keep-case)"
        )
        warnings.warn(message, InputWarning, stacklevel=2)
    order = sorted(spelling, key=lambda key: (isinstance(key, str), key))
    return Column(
        name=name, kind=kind, levels=tuple(spelling[key] for key in order), keep_case=keep_case
    )
