"""Finding the table in a CSV or TSV file: its separator, its header and its rows."""

import csv
import dataclasses
import difflib
import io
import itertools
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from tramjax.errors import InputError, listing
from tramjax.io.files import PathLike, read_text

MAX_TABLE_BYTES = 128 * 2**20
MAX_CELLS = 2 * 10**7
SEPARATORS = ",;\t|"
HEADER_WITHIN = 50

Row = tuple[int, list[str]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sheet:
    """A table of text."""

    source: str
    cells: pd.DataFrame
    """Indexed by line number."""
    separator: str = ","

    def rows(self, which: np.ndarray) -> "Sheet":
        return dataclasses.replace(self, cells=self.cells.iloc[which])

    def find(self, name: str) -> str:
        """The column with this name, in any letter case if none has it exactly."""
        names = list(self.cells.columns)
        found = [n for n in names if n == name] or [n for n in names if fold(n) == fold(name)]
        if not found:
            names.sort(key=lambda n: -_likeness(n, name))  # the list is cut short
            raise InputError(f"{self.source} has no column {name!r}; it has {listing(names)}")
        if len(found) > 1:
            raise InputError(
                f"{self.source} has several columns named {name!r}: rename all but one"
            )
        return found[0]


def fold(text: str) -> str:
    """Text without the differences of case and spacing that people don't mean."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def _likeness(one: str, other: str) -> float:
    """From 0.6 to 1, so that unlike names tie and keep their order."""
    return max(difflib.SequenceMatcher(None, fold(one), fold(other)).ratio(), 0.6)


def read_sheet(
    source: PathLike | pd.DataFrame,
    wanted: Sequence[str],
    least_columns: int = 1,
    header: Sequence[str] = (),
    separators: str = SEPARATORS,
) -> Sheet:
    """Read the table whose header is the row that names most of the `wanted` columns.

    Titles above that row, empty rows and columns, and repeats of the header are skipped.
    A table that has no header is given one with `header`.
    """
    if isinstance(source, pd.DataFrame):
        cells = source.astype(str).where(source.notna(), "").rename(columns=str)
        return Sheet(source="the table", cells=cells.set_axis(range(1, len(cells) + 1)))
    text = read_text(source, MAX_TABLE_BYTES)
    if "\0" in text:
        raise InputError(f"{source} is not UTF-8 text: save it as 'CSV UTF-8'")
    separator, (header_line, names) = _find_header(
        text, wanted, least_columns, separators, str(source)
    )
    if header:
        header_line, names = header_line - 1, list(header)
    if text.count(separator) > MAX_CELLS:
        raise InputError(f"{source} has more than the limit of {MAX_CELLS:,} cells")
    try:
        rows = [
            r for r in _rows(text, separator, strict=True) if r[0] > header_line and r[1] != names
        ]
    except csv.Error as error:
        raise InputError(f"{source} is not valid CSV ({error}): look for a stray quote") from None
    if not rows:
        raise InputError(f"{source} has a header but no rows")
    # Spaces can't mark an empty cell, so a short row may belong under any of the names.
    if separator == " " and (short := next((r for r in rows if len(r[1]) < len(names)), None)):
        raise InputError(
            f"{source} line {short[0]} has {len(short[1])} cells, but the header has {len(names)} "
            f"({listing(names)}): give each column one name, and each row all its cells"
        )
    return Sheet(source=str(source), cells=_frame(names, rows, str(source)), separator=separator)


def _rows(text: str, separator: str, strict: bool = False) -> Iterator[Row]:
    """The rows that hold something, with their line numbers and no empty cells at the end."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    previous = 0
    for row in reader:
        if (
            strict
            and reader.line_num > previous + 1
            and any(c.count(separator) >= len(row) > 0 for c in row)
        ):
            raise csv.Error(f"a quote on line {previous + 1} swallows the rows below it")
        cells = [cell.strip() for cell in row]
        if separator == " " and cells[:1] == ["#"]:  # NumPy and gnuplot mark a header so
            del cells[0]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield previous + 1, cells
        previous = reader.line_num


def _find_header(
    text: str, wanted: Sequence[str], least_columns: int, separators: str, source: str
) -> tuple[str, Row]:
    names = set(map(fold, wanted))
    candidates = []
    for separator in separators:
        try:
            rows = list(itertools.islice(_rows(text, separator), HEADER_WITHIN))
        except csv.Error:
            continue
        widths = Counter(len(cells) for _, cells in rows)
        for line, cells in rows:
            filled = sum(map(bool, cells))
            named = len(names & set(map(fold, cells))) if filled >= least_columns else 0
            typical = (filled > 1) * widths[len(cells)]
            candidates.append(((named, typical, filled > 1, -line), separator, (line, cells)))
    if not candidates:
        raise InputError(f"{source} is empty, or not a table: it needs a header and some rows")
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _frame(header: list[str], rows: list[Row], source: str) -> pd.DataFrame:
    for line, cells in rows:
        if len(cells) > len(header):
            raise InputError(
                f"{source} line {line} has {len(cells)} cells, but the header has {len(header)}: "
                "name every column, and quote cells that hold the separator"
            )
    grid = np.array([cells + [""] * (len(header) - len(cells)) for _, cells in rows], dtype=object)
    used = [i for i, name in enumerate(header) if name or (grid[:, i] != "").any()]
    names = [header[i] or f"column {i + 1}" for i in used]
    return pd.DataFrame(
        grid[:, used], columns=names, index=[line for line, _ in rows], dtype=object
    )
