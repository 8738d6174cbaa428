"""What a column holds, and the coding that it calls for."""

import dataclasses
import shlex
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from tramjax.errors import InputError, listing, warn
from tramjax.io.coding.columns import TRUTH, Column, Key, Kind
from tramjax.io.reading.cells import FEW_LEVELS, Cells, decimal_marks_of, fold, is_gap, split_unit
from tramjax.io.reading.dates import PERIODS
from tramjax.io.roles import is_named

MAX_LEVELS = 256
FEWEST_ID_ROWS = 8
ID_WORD_SHARE = 0.1
"""A column with a smaller share of words is numbers with typos, and is not an ID."""
EXPECTED_REPEATS = 7
"""Distinct whole numbers are row numbers if measurements in their range would repeat this often."""
MAX_INTEGER_CLASSES = 20
ROWS_PER_CLASS = 3
"""Scattered whole numbers are classes if each comes this many times, in the mean."""
MOST_ERRORS, MOST_NAMES = 8, 50
"""A message explains this many ambiguous columns, and its --ignore flag lists this many."""
CYCLE_COVER, CYCLE_CONCENTRATION = 0.8, 0.95
"""Dates get a cycle if they span this share of it, with a mean resultant length under this."""


def infer_kinds(
    columns: Sequence[Cells], targets: Collection[str], given: Mapping[str, Kind]
) -> dict[str, Kind]:
    """Return each column's kind. All ambiguities are raised together, to be mended at once."""
    kinds, errors = {}, {}
    for cells in columns:
        if cells.name not in given:
            cells.check_finite()
        try:
            kinds[cells.name] = given.get(cells.name) or _kind(cells, cells.name in targets)
        except InputError as error:
            errors[cells.name] = str(error)
    if not errors:
        return kinds
    message = "; ".join(list(errors.values())[:MOST_ERRORS])
    if names := [name for name in errors if name not in targets]:
        quoted = " ".join(f"'{n}'" if "'" not in n else shlex.quote(n) for n in names[:MOST_NAMES])
        message += f". To leave {'them' if len(names) > 1 else 'it'} out, pass --ignore {quoted}"
    raise InputError(message)


def _kind(cells: Cells, is_target: bool) -> Kind:
    """Return the column's kind. If it is ambiguous, raise with the reason and the flag to use."""
    known = cells.rows(~cells.gaps)
    if not len(known.values):
        return "category"
    if _is_bit(known):
        return "category" if cells.gaps.any() else "bit"
    name, worded = repr(cells.name), np.isnan(known.numbers)
    is_few = known.is_text and len(known.distinct[1]) <= FEW_LEVELS
    if known.has_words and cells.dates and not (is_few and (is_target or not cells.are_dates)):
        if is_target:
            raise InputError(f"the target {name} holds dates (give numbers, or see --category)")
        cells.seconds()  # refuses any that is no date
        return "number"
    if not (is_target or known.has_words) and cells.are_dates:
        return "number"
    if worded.mean() >= 0.5 and (units := _units(known)):
        if len(units) == 1 and not (is_few and is_target):
            return "number"
        if not is_few:
            fix = "write it in one, or see --category"
            raise InputError(f"column {name} mixes the units {listing(units)} ({fix})")
    if not is_target and (distinct := _count_if_id(known)):
        keep = "; --category keeps it" if distinct <= MAX_LEVELS else ""
        keep = keep if known.has_words else "; --number keeps it, and --time takes it as the time"
        counts = f"{distinct} values in {len(known.values)} rows"
        raise InputError(f"column {name} looks like an ID ({counts}{keep})")
    if not known.has_words:
        return "category" if is_target and _is_class(known.numbers) else "number"
    if worded.mean() < 0.5:
        raise InputError(
            f"{known.first(worded)} is text among numbers (correct it, or see --category)"
        )
    texts = known.distinct[1]
    if len(texts) > MAX_LEVELS and (count := len(set(map(fold, texts)))) > MAX_LEVELS:
        raise InputError(f"column {name} has {count} categories (the limit is {MAX_LEVELS})")
    return "category"


def kind_of(cells: Cells, is_declared_category: bool = False) -> Kind:
    """Return a column's kind for the estimators, which take every column they are given."""
    if is_declared_category:
        return "category"
    if not cells.has_words or cells.are_dates or len(_units(cells)) == 1:
        return "number"
    return "bit" if not cells.gaps.any() and _is_bit(cells) else "category"


def _units(cells: Cells) -> list[str]:
    """Return the units of a column of quantities. A few codes such as 1A and 2A have none."""
    texts = [text for text in cells.distinct[1] if not is_gap(text)]
    if not all(split_unit(text)[1] or decimal_marks_of(text) for text in texts):
        return []
    units = {text: unit for text in texts if (unit := split_unit(text)[1])}
    is_spaced = all(text.removesuffix(unit)[-1].isspace() for text, unit in units.items())
    is_measured = 2 * len(units) > len(texts) > (1 if is_spaced else FEW_LEVELS)
    return sorted(set(units.values())) if is_measured else []


def _is_bit(cells: Cells) -> bool:
    if not cells.is_text and (cells.values.max() > 1 or cells.values.min() < -1):
        return False
    bit = Column(name=cells.name, kind="bit")
    keys: set[Key] = set()
    for text in cells.distinct[1]:
        keys.add(bit.key(text, cells.decimal))
        if not (keys <= {0, 1} or keys <= {-1, 1}):
            return False
    # A lone letter is a truth value only among its own kind: f, n and y are three levels.
    words = set(map(fold, cells.distinct[1]))
    initials = {word[0] for word in words}
    has_letter = any(len(word) == 1 and word in TRUTH for word in words)
    return not has_letter or len(initials) == len(keys)


def _is_class(numbers: np.ndarray) -> bool:
    distinct = pd.unique(numbers)
    if len(distinct) > MAX_INTEGER_CLASSES or (distinct != np.round(distinct)).any():
        return len(distinct) == 2
    # Classes are numbered closely, or else come again and again, as prices in a short list don't.
    is_close = float(distinct.max()) - float(distinct.min()) < 2 * len(distinct)
    return len(distinct) == 2 or is_close or len(numbers) >= ROWS_PER_CLASS * len(distinct)


def _count_if_id(cells: Cells) -> int:
    """Return the number of distinct values if they only tell the rows apart, and else 0."""
    rows, has_name = len(cells.values), is_named(cells, "id")
    if not cells.has_words:
        may_be = has_name or _may_count(cells.numbers)
        return rows if may_be and len(pd.unique(cells.numbers)) == rows else 0
    if np.isnan(cells.numbers).mean() < ID_WORD_SHARE:
        return 0  # a few typos among numbers have a message of their own
    distinct = len(set(map(fold, cells.distinct[1])))
    is_id = distinct > max(rows / 2, FEW_LEVELS) or (
        distinct == rows and (has_name or rows >= FEWEST_ID_ROWS)
    )
    return distinct if is_id else 0


def _may_count(numbers: np.ndarray) -> bool:
    """Return whether these numbers, if distinct, look like row numbers with some deleted."""
    rows, span = len(numbers), float(numbers.max()) - float(numbers.min()) + 1
    repeats = rows**2 / (2 * span)  # the equal pairs expected of random draws from that range
    is_unbroken = rows >= FEWEST_ID_ROWS and span == rows
    is_dense = is_unbroken or (rows <= span and repeats >= EXPECTED_REPEATS)
    if not (is_dense and (numbers == np.round(numbers)).all()):
        return False
    return bool(np.diff(np.sort(numbers)).min() == 1)


def column_of(cells: Cells, kind: Kind, keep_case: bool = False, as_typed: bool = False) -> Column:
    """Return the coding of these cells, with a number's mean and scale not yet fitted."""
    if kind == "number":
        return _number(cells)
    as_typed = kind == "category" and (as_typed or cells.has_words)
    column = Column(name=cells.name, kind=kind, keep_case=keep_case, as_typed=as_typed)
    spellings = _spellings(cells, column)
    if kind == "bit":
        off = -1.0 if -1 in spellings else 0.0
        levels = [spellings.get(off, "0"), spellings.get(1, "1")]
    else:
        levels = [spellings[key] for key in sorted(spellings, key=_order)]
        levels += [""] if cells.gaps.any() else []
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"column {cells.name!r} has {len(levels)} categories, and the limit is {MAX_LEVELS}: "
            "merge the rare ones, or leave the column out"
        )
    return dataclasses.replace(column, levels=tuple(levels))


def _number(cells: Cells) -> Column:
    column = Column(name=cells.name, kind="number", percent=cells.has_percent)
    if cells.dates and (cells.has_words or cells.are_dates):
        cycles = _cycles(cells.seconds()[~cells.gaps])
        column = dataclasses.replace(column, dates=cells.date_order(), cycles=cycles)
    elif cells.has_words and len(units := _units(cells)) == 1:
        column = dataclasses.replace(column, unit=units[0])
    has_gaps = np.isnan(column.numbers(cells, gaps=True)).any()
    return dataclasses.replace(column, gap_flag=True) if has_gaps else column


def _cycles(seconds: np.ndarray) -> tuple[str, ...]:
    """Return the periods, such as the week, that the dates cover and are spread over."""

    def goes_round(period: float) -> bool:
        is_spread = abs(np.exp(2j * np.pi * seconds / period).mean()) < CYCLE_CONCENTRATION
        return bool(np.ptp(seconds) >= CYCLE_COVER * period and is_spread)

    return tuple(name for name, period in PERIODS.items() if goes_round(period))


def _spellings(cells: Cells, column: Column) -> dict[Key, str]:
    """Return the commonest spelling of each level."""
    codes, texts = cells.distinct
    counts = np.bincount(codes[~cells.gaps], minlength=len(texts))
    spellings: dict[Key, str] = {}
    merged = None
    for code in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:
        key, text = column.key(texts[code], cells.decimal), texts[code]
        if isinstance(key, float) and any(map(str.isdigit, text)):
            text = f"{key:.17g}" if key == round(key) else repr(key)
        if spellings.setdefault(key, text) != text and column.kind != "bit":
            merged = merged or f"{spellings[key]!r} and {text!r}"
    if merged:
        warn(f"column {cells.name!r}: {merged} are read as one (see --keep-case)")
    if twin := next((key for key in spellings if f"{key}." in spellings and key != "."), None):
        pair = f"{spellings[twin]!r} and {spellings[f'{twin}.']!r}"
        warn(f"column {cells.name!r}: {pair} are two levels; if that is a typo, correct it")
    return spellings


def _order(key: Key) -> tuple[bool, float, str]:
    """Return a sort key that puts numbers first, by value."""
    value = Column(name="", kind="category").key(key) if isinstance(key, str) else key
    return (True, 0, str(key)) if isinstance(value, str) else (False, value, str(key))
