"""Reading delimited text into columns. pandas splits it; we see that no row is lost or shifted."""

import csv
import io
import itertools
import re
import statistics
import warnings
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from tramjax.errors import InputError, listing, warn
from tramjax.io.reading.cells import Decimal, decimal_marks_of, fold, marks_needed
from tramjax.io.reading.formats import check_cells

SEPARATORS = "\t;|, "
"""The separators, with the likelier first where two would do: text often holds the later ones."""
HEADER_WITHIN = 50
SAMPLE = 12
"""How many of a row's cells are looked at for numbers."""
FEW_ROWS = 1024
"""A file of up to this many rows is read in one chunk, as pandas prepares each chunk anew."""
MARK_SAMPLE = 1000
_PLAIN_NUMBER = re.compile(r"[+-]?(0|[1-9]\d*)([.,]\d+)?([eE][+-]?\d+)? *")
_FILLED = re.compile(r'[^\s,;|"]|(?<!")"(?!")')
_COMMA_IN_NUMBER = re.compile(r",(?<=\d,)\d")
_QUOTED_COMMA_IN_NUMBER = re.compile(r'"[^",\n]*\d,\d')
_POINT_IN_NUMBER = re.compile(r"\.(?<=\d\.)\d")
_GAPS_AMONG_NUMBERS = ["", "NA", "NaN", "nan", "?"]


class Lines(NamedTuple):
    """The lines of a file that hold something."""

    texts: list[str]
    numbers: np.ndarray

    @classmethod
    def of(cls, lines: list[str], comments: bool) -> "Lines":
        def is_filled(line: str) -> bool:
            return bool(_FILLED.search(line)) and not (comments and line.startswith("# "))

        kept = [(line[-1:].isalnum() and line[0] != "#") or is_filled(line) for line in lines]
        return cls(list(itertools.compress(lines, kept)), np.flatnonzero(bytearray(kept)) + 1)


class Head(NamedTuple):
    """What a file's first lines show."""

    separator: str
    names: list[str]
    rows: list[list[str]]
    """The first rows of data."""
    end: int
    """The number of lines before the data."""
    has_row_names: bool = False
    """Whether each row begins with a name that the header has no cell for, as R writes them."""

    def numeric(self, text: Collection[str]) -> set[int]:
        """Return the indices of named columns that seem to hold plain numbers, except `text`."""
        kept = {"", *map(fold, text)}
        places = set()
        for row in self.rows[:3]:
            places |= {n for n, cell in enumerate(row) if _PLAIN_NUMBER.fullmatch(cell)}
        return {n for n, name in enumerate(self.names) if n in places and fold(name) not in kept}


def find_head(
    source: str, lines: list[str], wanted: Sequence[str], least_columns: int, header: bool
) -> Head:
    """Find the separator and the header row that name most of the wanted columns."""
    top, names = lines[:HEADER_WITHIN], set(map(fold, wanted) if header else ())
    candidates = []
    for separator in (s for s in SEPARATORS if s == "," or any(s in line for line in top)):
        try:
            rows, ends = _rows(top, separator)
        except (csv.Error, ValueError):
            continue
        place, named = _header_among(rows, names, least_columns) if header else (0, 0)
        full = rows[place] if header else max(rows[:3], key=lambda row: sum(map(bool, row)))
        width, is_split = len(full), sum(map(bool, full)) > 1
        is_regular = is_split and 2 * sum(len(r) == width for r in rows[place:]) > len(rows[place:])
        merit = (named, is_regular, is_split or separator == ",", _numbers(rows[-1]))
        candidates.append((merit, separator, rows[place:], ends[place]))
    if not candidates:
        raise InputError(f"{source} is empty, or not a table: it needs a header and some rows")
    _, separator, rows, end = max(candidates, key=lambda candidate: candidate[0])
    if not header:
        width = max(len(np.trim_zeros(np.array(row) != "", "b")) for row in rows)
        numbered = [str(n + 1) for n in range(width)]
        return Head(separator, numbered, rows, end=0)
    if end == len(lines):
        raise InputError(f"{source} has a header but no rows")
    first, *others = (name.strip() for name in rows[0])
    if fold(first) not in names and fold(first.lstrip("#")) in names:  # as NumPy marks a header
        first = first.lstrip("# ")
    if not others and any(decimal_marks_of(line) == [","] for line in lines):
        separator = ";"  # in one column, a comma is a decimal mark
    has_row_names = _are_named(rows[1:], len(rows[0]), lines[end - 1 : end + 1], separator)
    return Head(separator, [""] * has_row_names + [first, *others], rows[1:], end, has_row_names)


def _are_named(rows: list[list[str]], width: int, lines: list[str], separator: str) -> bool:
    """Return whether each row begins with an extra cell, quoted like the header or counting rows.

    Between commas, a count is not enough: the extra cell may come of a decimal comma.
    """
    names = [row[0] for row in rows if len(row) == width + 1 and row[-1]]
    counts = separator != "," and len(rows) > 2 and names == [str(n + 1) for n in range(len(rows))]
    return len(set(names)) == len(rows) and (counts or all(line.startswith('"') for line in lines))


def _rows(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """Return the rows, and the number of lines up to the end of each."""
    if separator == " ":
        lines = [" ".join(line.split()).removeprefix("# ") for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    return list(rows), list(ends)


def _header_among(rows: list[list[str]], wanted: set[str], least_columns: int) -> tuple[int, int]:
    """Return the index of the first full row that names the most wanted columns, and how many."""
    filled = [len(row) - row.count("") for row in rows]
    full = max(statistics.median_low(filled) - 1, min(statistics.median_low(filled), 2))
    best, place = (-1, False), 0
    for index, row in enumerate(rows):
        if index and filled[index - 1] >= full and _numbers(rows[index - 1]) and _numbers(row):
            continue  # a row of data, below another
        names = [row[0].lstrip("#"), *row] if filled[index] >= least_columns else []
        merit = (len(wanted.intersection(map(fold, names))), filled[index] >= full)
        if merit > best:
            best, place = merit, index
        if best == (len(wanted), True):
            break
    return place, best[0]


def _numbers(row: list[str]) -> int:
    return sum(bool(decimal_marks_of(cell)) for cell in row[:SAMPLE])


def certain_mark(text: str, head: Head, default: Decimal | None) -> Decimal | None:
    """Return the decimal mark if no cell can mean the other, so that pandas may parse numbers."""
    comma = _QUOTED_COMMA_IN_NUMBER if head.separator == "," else _COMMA_IN_NUMBER
    has_comma = comma.search(text)
    if not has_comma and head.separator != ";" and default != ",":
        return "."
    needed = marks_needed(itertools.islice(itertools.chain(*head.rows), MARK_SAMPLE))
    if needed == {"."} and not has_comma:
        return "."
    return "," if needed == {","} and not _POINT_IN_NUMBER.search(text) else None


def read_cells(
    source: str, lines: Lines, head: Head, numeric: Collection[int], decimal: Decimal
) -> pd.DataFrame:
    """Return the cells by line number, as text, except `numeric` columns of numbers and gaps."""
    separator, names = head.separator, head.names
    check_cells(source, len(lines.texts), len(names))
    try:
        cells = _split(lines.texts, separator, len(names), numeric, decimal)
    except pd.errors.ParserError:
        odd = [n for text, n in zip(*lines, strict=True) if text.count('"') % 2]
        raise InputError(
            f"{source} is not valid CSV: look for a stray quote on line {listing(odd)}"
        ) from None
    starts = np.arange(len(cells))
    if len(cells) < len(lines.texts):  # some quoted cells run over several lines
        breaks = sum(c.str.count("\n").to_numpy() for _, c in cells.items() if c.dtype == object)
        starts = starts + np.cumsum(breaks) - breaks
    is_one_line = np.diff(starts, append=len(lines.texts)) == 1
    for start in starts[~is_one_line]:
        if _are_two_rows(*(text.split(separator) for text in lines.texts[start : start + 2])):
            raise InputError(
                f"{source} line {lines.numbers[start]} has a stray quote, which swallows the rows "
                "below it: remove it"
            )
    too_long = (cells.pop(len(names)) != "").to_numpy()
    last = cells[max(n for n, name in enumerate(names) if name or not n)]
    ends_early = (last.to_numpy() == "" if last.dtype == object else last.isna()) & is_one_line
    _check_widths(source, lines, head, starts[too_long], starts[ends_early])
    cells.index, cells.columns = lines.numbers[starts], names
    return _tidy(source, cells.iloc[:, 1:] if head.has_row_names else cells)


def _split(
    lines: list[str], separator: str, width: int, numeric: Collection[int], decimal: Decimal
) -> pd.DataFrame:
    """Split the lines into columns 0 to `width`. The last column takes what overflows a row."""
    names = separator.join(map(str, range(width + 1)))
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        cells = pd.read_csv(
            io.BytesIO("\n".join([names, *lines, ""]).encode()),
            sep=r"\s+" if separator == " " else separator,
            usecols=range(width + 1),
            index_col=False,
            # With any dtype named, pandas takes twice as long over thousands of columns.
            dtype={str(n): object for n in range(width) if n not in numeric} or None,
            na_values=dict.fromkeys(map(str, numeric), _GAPS_AMONG_NUMBERS),
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            decimal=decimal,
            low_memory=len(lines) > FEW_ROWS,
        )
    found = {n for n, dtype in enumerate(cells.dtypes.iloc[:-1]) if dtype.kind in "iuf"}
    if len(found) < len(numeric):  # a word further down: keep that column as it was typed
        return _split(lines, separator, width, found, decimal)
    cells.columns = range(width + 1)
    return cells


def _are_two_rows(first: list[str], second: list[str]) -> bool:
    """Return whether a quoted cell's second line is built like its first, as below a ditto mark."""
    has_loose_quote = any(cell.lstrip().startswith('"') for cell in second) or '"' in first
    both_numbers = (
        decimal_marks_of(a) and decimal_marks_of(b) for a, b in zip(first, second, strict=False)
    )
    return len(first) == len(second) and (has_loose_quote or any(both_numbers))


def _check_widths(
    source: str, lines: Lines, head: Head, long: np.ndarray, early: np.ndarray
) -> None:
    def count(start: int) -> int:
        return len(lines.texts[start].split(head.separator.strip(" ") or None))

    def fault(start: int) -> str:
        row = f"{source} line {lines.numbers[start]} has {count(start)} cells"
        return f"{row}, but the header has {len(head.names)} ({listing(head.names)})"

    if len(long):
        raise InputError(
            f"{fault(long[0])}: name every column, and quote cells that hold the separator"
        )
    named = len(np.trim_zeros(np.array(head.names) != "", "b"))
    if (short := next((start for start in early if count(start) < named), None)) is None:
        return
    if head.separator == " ":  # spaces can't mark a gap, so any cell may be the missing one
        raise InputError(f"{fault(short)}: give each column one name, and each row all its cells")
    warn(f"{fault(short)}: its last cells are read as gaps")


def _tidy(source: str, cells: pd.DataFrame) -> pd.DataFrame:
    if (repeats := _repeats_of_header(source, cells)).any():
        cells = cells[~repeats]
    if not len(cells):
        raise InputError(f"{source} has a header but no rows")
    names = [name or f"column {n + 1}" for n, name in enumerate(cells.columns)]
    used = [bool(name) or (cells.iloc[:, n] != "").any() for n, name in enumerate(cells.columns)]
    cells = cells.set_axis(names, axis=1)
    return cells if all(used) else cells.loc[:, used]


def _repeats_of_header(source: str, cells: pd.DataFrame) -> np.ndarray:
    """Return a mask of the rows that repeat the header, as where two exports were joined."""
    names: Sequence[str] = cells.columns
    repeats = np.zeros(len(cells), bool)
    place = next((n for n, name in enumerate(names) if name and not decimal_marks_of(name)), None)
    if place is None or cells.iloc[:, place].dtype != object:
        return repeats
    header, column = [fold(name) for name in names], cells.iloc[:, place]
    suspects = {text for text in column.unique() if text and fold(text) in header}
    rows = cells[column.isin(suspects)]
    for line, *row in rows.drop_duplicates().itertuples() if suspects else ():
        folded = [fold(str(cell)) for cell in row]
        if folded == header:
            repeats |= (cells == row).all(axis=1).to_numpy()
        elif sorted(folded) == sorted(header) and len(rows) == 1:
            raise InputError(
                f"{source} line {line} is the header in another order: give all rows one order"
            )
    return repeats
