"""Finding the table in a file or a DataFrame: its columns' names, its rows and their order."""

import dataclasses
import difflib
import functools
import itertools
import os
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from tramjax.errors import InputError, check_choice, listing
from tramjax.files import UNICODE, PathLike, check_readable, decoded, opened
from tramjax.io.reading.cells import (
    Cells,
    Decimal,
    decimal_marks_of,
    fold,
    is_gap,
    marks_needed,
    split_unit,
)
from tramjax.io.reading.delimited import Lines, certain_mark, find_head, read_cells
from tramjax.io.reading.formats import NOT_TEXT, check_cells, read_any

LAST_ROWS = 3
FEWEST_TERMS = 8
"""A shorter column may end in its own sum by chance."""
SAME_RATE = 1.1
"""The ratio within which two sample rates count as one."""
SHORTEST_TAKE, ALIKE_TAKES = 8, 2 / 3
"""The least median length of takes (rows between empty lines), and the share that must be alike."""
STAMP_SAMPLE = 4096
_STAMP = re.compile(r"^(\d\d?):(\d\d):(\d\d[.:]\d{3}) -> ?", re.MULTILINE)
"""The time stamp with which Arduino's serial monitor begins each line."""
_LABEL = re.compile(r"((grand |sub)?totals?|sum|average|mean):?")


class Excerpt(NamedTuple):
    """Some rows of a long file, below the file's own titles and header."""

    name: str
    text: str
    skipped: int
    """How many lines of the file lie between the header and these rows."""

    def __fspath__(self) -> str:
        return self.name


@dataclasses.dataclass(frozen=True)
class NamedFile:
    """A file, and further columns that hold one value for all of its rows."""

    file: PathLike
    columns: Mapping[str, str]

    def __fspath__(self) -> str:
        return os.fspath(self.file)

    __str__ = __fspath__


Source: TypeAlias = PathLike | pd.DataFrame


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sheet:
    """A table whose columns have names, and as yet no meaning."""

    source: str
    cells: pd.DataFrame
    """The table's cells, indexed by line number."""
    separator: str = ","
    decimal: Decimal | None = None
    """The decimal mark, if it was given or is beyond doubt."""
    default_decimal: Decimal | None = None
    """The default decimal mark, for when the numbers leave it open."""
    empty_lines: Sequence[int] = ()
    """The line numbers of the empty rows between the others."""
    is_named: bool = False
    """Whether the source declares its columns' names, as a DataFrame does."""
    declared: Mapping[str, Collection[str]] = dataclasses.field(default_factory=dict)
    """The columns that the source declares to be categories, and their levels."""
    text_encoding: str = "utf_8"
    file_numbers: np.ndarray | None = None
    """Each row's file number, where files were joined. Each take of a file counts as a file."""
    file_names: tuple[str, ...] = ()
    """The name of the source for each file number."""
    from_path: tuple[str, ...] = ()
    """The columns that the files' paths gave."""
    sample_rate: float | None = None
    """The sample rate in Hz, if the file gives it other than by a column."""

    @classmethod
    def blank(cls, source: str, count: int) -> Self:
        """Return a sheet of `count` rows and no columns, for cases that come from no file."""
        return cls(source=source, cells=pd.DataFrame(index=range(count)))

    @classmethod
    def joined(cls, sheets: Sequence[Self], needed: Sequence[str] = ()) -> Self:
        """Concatenate the sheets' shared columns. Every sheet must have the `needed` ones."""
        first, columns = sheets[0], {}
        if len(sheets) == 1:
            return first
        shared = [name for name in first.cells.columns if all(s.has(name) for s in sheets)]
        for name in dict.fromkeys([*shared, *map(first.find, needed)]):
            if lacking := [sheet.source for sheet in sheets if not sheet.has(name)]:
                raise InputError(
                    f"{lacking[0]} has no column {name!r}, which {first.source} has: if one of "
                    "them is no recording, move it away; otherwise make their columns alike"
                )
            parts = [sheet.column(name, sheet.decimal or ".") for sheet in sheets]
            are_numbers = not any(cells.is_text for cells in parts)
            if name in needed and not are_numbers and not all(cells.is_text for cells in parts):
                for sheet, cells in zip(sheets, parts, strict=True):
                    cells.refuse_stray_words(sheet.source)
            if name in needed and are_numbers:
                for sheet, cells in zip(sheets, parts, strict=True):
                    cells.check_finite(sheet.source)
            values = np.concatenate([c.values if are_numbers else c.texts for c in parts])
            columns[name] = pd.Series(values, dtype=values.dtype)
        for sheet in sheets:
            sheet.check_rate(first.sample_rate, first.source)
        counts, declared = np.cumsum([0, *(s.files[-1] + 1 for s in sheets[:-1])]), {}
        for name in first.declared:
            declared[name] = {level for s in sheets for level in s.declared.get(name, ())}
        return dataclasses.replace(
            first,
            declared=declared,
            file_names=tuple(s.source for s in sheets for _ in range(s.files[-1] + 1)),
            source=f"{first.source} and {len(sheets) - 1} more",
            cells=pd.DataFrame(columns).set_axis(np.concatenate([s.cells.index for s in sheets])),
            file_numbers=np.concatenate([s.files + n for s, n in zip(sheets, counts, strict=True)]),
        )

    @property
    def files(self) -> np.ndarray:
        """Return the number of each row's file."""
        return np.zeros(len(self.cells), int) if self.file_numbers is None else self.file_numbers

    def check_rate(self, other: float | None, whose: str) -> None:
        if self.sample_rate and other and not 1 / SAME_RATE < self.sample_rate / other < SAME_RATE:
            raise InputError(
                f"{self.source} has {self.sample_rate:,.6g} samples a second, and {whose} has "
                f"{other:,.6g}: resample them to one rate"
            )

    @property
    def is_recorded(self) -> bool:
        """Return whether the source is a recorder's own file, which has only measurements."""
        return self.is_named and self.sample_rate is not None

    def in_takes(self) -> Self:
        """Split one file at its empty lines into takes, each of which counts as a file."""
        takes = np.cumsum(np.diff(self.cells.index, prepend=self.cells.index[0]) > 1)
        return dataclasses.replace(self, file_numbers=takes)

    def has_takes(self, labels: Sequence[str] = ()) -> bool:
        """Return whether empty lines split the file into takes, most alike and with one label."""
        lengths = np.bincount(takes := self.in_takes().files)
        if len(lengths) < 2 or (median := np.median(lengths)) < SHORTEST_TAKE:
            return False
        labelled = (self.column(name).distinct[0] for name in labels if self.has(name))
        is_like = (lengths <= 2 * median) & (median <= 2 * lengths)
        for places in labelled:
            is_like[takes[1:][(np.diff(places) != 0) & (np.diff(takes) == 0)]] = False
        return bool(is_like.mean() > ALIKE_TAKES and (len(lengths) > 2 or not np.ptp(lengths)))

    def with_columns(self, columns: Mapping[str, str]) -> Self:
        if taken := [name for name in columns if self.has(name)]:
            raise InputError(f"{self.source} has a column {taken[0]!r}: take it out of --names")
        added = {name: [text] * len(self.cells) for name, text in columns.items()}
        return dataclasses.replace(
            self,
            cells=self.cells.join(pd.DataFrame(added, self.cells.index, dtype=object)),
            declared={**self.declared, **{name: [text] for name, text in columns.items()}},
            from_path=tuple(columns),
        )

    @property
    def notes(self) -> tuple[str, ...]:
        note = f"the text is read as {self.text_encoding}; if it looks garbled, name its --encoding"
        return () if self.text_encoding == "utf_8" else (note,)

    @property
    def named_encoding(self) -> str | None:
        """Return the text's encoding, or None if it is one that would be tried in any case."""
        return None if self.text_encoding in (*UNICODE, "cp1252") else self.text_encoding

    def rows(self, which: np.ndarray) -> Self:
        files = None if self.file_numbers is None else self.file_numbers[which]
        return dataclasses.replace(self, cells=self.cells.iloc[which], file_numbers=files)

    def with_codes(
        self, missing: Mapping[str, Collection[str]], classes: Mapping[str, str]
    ) -> Self:
        """Return the sheet with the `missing` codes as gaps, and the `classes` words as levels."""
        if not (missing or classes):
            return self
        columns = {c.name: c.blanked(missing[c.name]).values for c in self.marked(list(missing))}
        declared = {**self.declared, **{name: [word] for name, word in classes.items()}}
        return dataclasses.replace(self, cells=self.cells.assign(**columns), declared=declared)

    def with_empty_rows(self) -> Self:
        """Restore the empty rows as rows of gaps, so that answers line up with the file's rows."""
        if not len(self.empty_lines):
            return self
        cells = self.cells.reindex(np.union1d(self.cells.index, self.empty_lines))
        gaps = {name: "" for name, dtype in cells.dtypes.items() if dtype.kind == "O"}
        return dataclasses.replace(self, cells=cells.fillna(gaps), empty_lines=())

    def as_text(self) -> Self:
        columns = dict(enumerate(cells.texts for cells in self.columns(self.decimal or ".")))
        texts = pd.DataFrame(columns, self.cells.index, dtype=object)
        return dataclasses.replace(self, cells=texts.set_axis(self.cells.columns, axis=1))

    @functools.cached_property
    def _columns(self) -> list[Cells]:
        lines = np.asarray(self.cells.index)
        return [
            Cells(name, column.to_numpy(), lines, declared=self.declared.get(name, ()))
            for name, column in self.cells.items()
        ]

    @functools.cached_property
    def _named(self) -> dict[str, list[Cells]]:
        named = defaultdict(list)
        for cells in self._columns:
            named[fold(cells.name)].append(cells)
        return dict(named)

    def columns(self, decimal: Decimal = ".") -> list[Cells]:
        return [cells.marked(decimal) for cells in self._columns]

    def has(self, name: str) -> bool:
        return fold(name) in self._named

    def find(self, name: str) -> str:
        """Return the column's own name, matching in any letter case if none matches exactly."""
        return self.column(name).name

    def column(self, name: str, decimal: Decimal = ".") -> Cells:
        alike = self._named.get(fold(name), [])
        found = [cells for cells in alike if cells.name == name] or alike
        if not found:
            near = difflib.get_close_matches(name, self.cells.columns)  # the list is cut short
            names = dict.fromkeys([*near, *self.cells.columns])
            problem = f"{self.source} has no column {name!r}; it has {listing(names)}"
            raise InputError("; ".join([problem, *self.notes]))
        if len(found) > 1:
            raise InputError(
                f"{self.source} has several columns named {name!r}: rename all but one"
            )
        return found[0].marked(decimal)

    def marked(self, names: Sequence[str]) -> list[Cells]:
        """Return these columns, with the decimal mark that they show between them."""
        mark = self.decimal_mark(names)
        return [self.column(name, mark) for name in names]

    def decimal_mark(self, columns: Sequence[str]) -> Decimal:
        """Return the mark that the columns show, else the default. Raise InputError if in doubt."""
        if self.decimal:
            return self.decimal
        worded = [cells for cells in map(self.column, columns) if cells.is_text]
        marked = [t for cells in worded for t in cells.distinct[1] if "," in t or "." in t]
        if (
            self.separator != ";"
            and self.default_decimal != ","
            and not any("," in text for text in marked)
        ):
            return "."
        marked = [split_unit(text)[0] for text in marked]
        if len(needed := marks_needed(marked)) == 1:
            return needed.pop()
        doubtful = [text for text in marked if "," in decimal_marks_of(text)]
        if doubtful and (needed or not self.default_decimal):
            raise InputError(
                f"can't tell whether the decimal mark of {self.source} is a point or a comma, as "
                f"in {doubtful[0]!r}: say which with --decimal"
            )
        return self.default_decimal or "."


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cases:
    """The things to answer, as a file has them: rows, sequences, series or strings."""

    inputs: list[Cells]
    """The steps of one case after another. A row of a table is a case of one step."""
    lengths: np.ndarray
    sheet: Sheet
    """A row for each answer, in the same order, with the true answers if the file has them."""
    naming: Sequence[str] = ()
    """The columns that say what an answer is for."""

    @classmethod
    def of_rows(cls, inputs: list[Cells], sheet: Sheet) -> Self:
        return cls(inputs=inputs, lengths=np.ones(len(inputs[0].lines), int), sheet=sheet)


def read_sheet(
    source: Source,
    wanted: Sequence[str],
    least_columns: int = 1,
    header: bool = True,
    text: Collection[str] | None = None,
    decimal: Decimal | None = None,
    default_decimal: Decimal | None = None,
    most_columns: float = np.inf,
) -> Sheet:
    """Read the table whose header is the row that names most of the `wanted` columns.

    Titles above that row, empty rows and columns, and repeats of the header are skipped.

    Args:
        source: a file or a DataFrame.
        wanted: names that the header is expected to hold.
        least_columns: how many cells a header has at least.
        header: whether there is one. If not, the columns are called 1, 2, ...
        text: the only columns that must come as they were typed. Others may then come as numbers,
            which is much quicker. By default every cell is text, with no spaces around it.
        decimal: the decimal mark, if it is known.
        default_decimal: the decimal mark where the numbers leave it open.
        most_columns: a file with more is refused before it is split.
    """
    check_choice("decimal", decimal, (".", ","))
    if isinstance(source, NamedFile):
        how: Any = wanted, 1, header, text, decimal, default_decimal, most_columns
        return read_sheet(source.file, *how).with_columns(source.columns)
    content: str | pd.DataFrame
    name, shift, encoding = "the table", 0, "utf_8"
    if isinstance(source, Excerpt):
        name, content, shift = source
    elif isinstance(source, pd.DataFrame):
        content = source
    else:
        name, (content, encoding) = str(source), read_any(source, decimal)
    if isinstance(content, pd.DataFrame):
        sheet = _from_frame(name, content, header, decimal)
    else:
        decimal = decimal or ("." if name.lower().endswith(".xlsx") else None)
        content, rate = _without_stamps(content.replace("\ufeff", ""))
        lines = content.split("\n")
        filled = Lines.of(lines, comments=not header)
        head = find_head(name, filled.texts, wanted, least_columns, header)
        if (width := sum(map(bool, head.names))) > most_columns:
            raise InputError(f"{name} has {width:,} columns, and the limit is {most_columns:,}")
        decimal = decimal or certain_mark(content, head, default_decimal)
        del content
        numeric = head.numeric(text) if decimal and text is not None else set()
        body = Lines(filled.texts[head.end :], filled.numbers[head.end :] + shift)
        cells = read_cells(name, body, head, numeric, decimal or ".")
        top = filled.numbers[head.end - 1] + 1 if head.end else 1
        skipped = np.setdiff1d(np.arange(top, filled.numbers[-1]), filled.numbers, True)
        # In one column an empty line is a row. Among several, a row has separators.
        empty = [n for n in skipped if lines[n - 1].strip(" ") or len(head.names) == 1]
        sheet = Sheet(
            source=name,
            cells=cells,
            separator=head.separator,
            decimal=decimal,
            sample_rate=rate,
            empty_lines=[n + shift for n in empty if not lines[n - 1].startswith("#")],
        )
    sheet = dataclasses.replace(sheet, default_decimal=default_decimal, text_encoding=encoding)
    return sheet.as_text() if text is None else sheet


def _without_stamps(text: str) -> tuple[str, float | None]:
    """Return a serial monitor's text without its time stamps, and the sample rate that they show.

    The stamps can't serve as a clock, since the lines arrive in bursts.
    """
    opening = text[:STAMP_SAMPLE]
    if len(_STAMP.findall(opening)) < max(opening.strip().count("\n") / 2, 1):
        return text, None
    _, *parts = _STAMP.split(text)
    seconds = np.array(
        [parts[0::4], parts[1::4], [s.replace(":", ".") for s in parts[2::4]]], float
    )
    is_row = np.array(
        [bool(decimal_marks_of(re.split(r"[\s,;]", rest.strip())[0])) for rest in parts[3::4]]
    )
    waits = np.diff(np.array([3600, 60, 1]) @ seconds)[is_row[1:] & is_row[:-1]]
    waits = waits[(waits >= 0) & (waits <= max(1, 10 * np.median(waits)))] if len(waits) else waits
    return _STAMP.sub("", text), float(1 / waits.mean()) if waits.any() else None


def blocks(
    source: Source, wanted: Sequence[str], header: bool, lines: int = 2**16
) -> Iterator[Source]:
    """Yield a text file of any length in excerpts of about `lines` lines; other sources whole."""
    if isinstance(source, pd.DataFrame) or Path(source).suffix.lower() in NOT_TEXT:
        yield source
        return
    if isinstance(source, NamedFile):
        for block in blocks(source.file, wanted, header, lines):
            yield NamedFile(block, source.columns)
        return
    name, top, done = str(source), None, 0
    with opened(check_readable(source, sys.maxsize)) as stream:
        opening = stream.read(2**20)
        if b"\0" in opening or b"\n" not in opening:  # UTF-16, or lines that end in a return
            yield source
            return
        stream.seek(0)
        while data := _whole_rows(stream, lines):
            text = decoded(data, source)[0]
            filled = Lines.of(_without_stamps(text)[0].split("\n"), comments=not header)
            if top is None:
                end = find_head(name, filled.texts, wanted, 1, header).end
                above = filled.numbers[end - 1] if end else 0
                top, done = "".join(f"{line}\n" for line in text.split("\n")[:above]), -above
                yield Excerpt(name, text, 0)
            elif filled.texts:
                yield Excerpt(name, top + text, done)
            done += text.count("\n")


def _whole_rows(stream: Iterable[bytes], lines: int) -> bytes:
    """Read at least `lines` lines, if there are so many, and stop outside any quoted cell."""
    data = bytearray().join(itertools.islice(stream, lines - 1))
    quotes = data.count(b'"')
    for line in itertools.islice(stream, lines):
        data += line
        quotes += line.count(b'"')
        if quotes % 2 == 0 and line.strip(b' \t\r\n,;|"'):
            break
    return bytes(data)


def _from_frame(source: str, frame: pd.DataFrame, header: bool, decimal: Decimal | None) -> Sheet:
    check_cells(source, *frame.shape)
    names = [str(name) if header else str(n + 1) for n, name in enumerate(frame.columns)]
    columns = {n: _plain(column) for n, (_, column) in enumerate(frame.items())}
    cells = pd.DataFrame(columns, index=range(1, len(frame) + 1), copy=False)
    declared = {
        name: set(map(str, dtype.categories)) - {""}
        for name, dtype in zip(names, frame.dtypes, strict=True)
        if dtype == "category"
    }
    return Sheet(
        source=source,
        cells=cells.set_axis(names, axis=1),
        decimal=decimal,
        is_named=True,
        declared=declared,
        sample_rate=frame.attrs.get("sample_rate"),
    )


def _plain(column: pd.Series) -> np.ndarray:
    """Return the column as numbers with NaN for a gap, or as texts with "" for a gap."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan) if column.hasnans else column.to_numpy()
    return np.where(column.isna(), "", column.astype(str).to_numpy(object))


def check_header(source: str, columns: Iterable[Cells], wanted: Sequence[str]) -> None:
    """Refuse a table whose columns' names look like the cells below them."""
    numbers, like, unlike = [], 0, 0
    for cells in columns:
        if decimal_marks_of(cells.name):
            numbers.append(cells.name)
        elif not (is_gap(cells.name) or cells.name.startswith("column ")):
            words = set(map(fold, cells.distinct[1])) if cells.is_text else set()
            if fold(cells.name) in words:
                like += 1
            elif fold(cells.name) in map(fold, wanted) or all(
                is_gap(word) or decimal_marks_of(word) for word in words
            ):
                return
            else:
                unlike += 2 * len(words) <= len(cells.values)
    if numbers != [str(n) for n in range(len(numbers))]:  # pandas counts its columns from 0
        like += len(numbers)
    if like > unlike:
        raise InputError(
            f"the first row of {source} looks like data, not a header: pass --no-header, which "
            "calls the columns 1, 2, ..., or --header if that row does name them"
        )


def refuse_totals(source: str, columns: Sequence[Cells], used: Sequence[Cells]) -> None:
    """Refuse a table that ends in a row labelled as a summary, or in the used columns' sums."""
    lines = columns[0].lines
    labelled = [row for row in range(1, len(lines))[-LAST_ROWS:] if _is_labelled(columns, row)]
    if labelled or _ends_in_sums(used):
        raise InputError(
            f"line {lines[min(labelled, default=-1)]} of {source} looks like a row of totals: "
            "delete it, or if it is data, move it to the top"
        )


def _is_labelled(columns: Sequence[Cells], row: int) -> bool:
    """Return whether the row begins with its only word, such as "Total", which no other row has."""
    filled = (cell for cell in (c.rows(np.array([row])) for c in columns) if not cell.gaps[0])
    first = next(filled, None)
    if first is None or not _LABEL.fullmatch(fold(first.texts[0])):
        return False
    column = next(c for c in columns if c.name == first.name)
    is_alone = (column.values == first.values[0]).sum() == 1
    return is_alone and not any(np.isnan(cell.numbers[0]) for cell in filled)


def _ends_in_sums(columns: Sequence[Cells]) -> bool:
    """Return whether the last row holds the columns' sums, and one is too large to be data.

    One is enough, since a signal that swings round zero has a small sum.
    """
    stands_out = False
    for cells in (cells for cells in columns if np.isfinite(cells.numbers[-1])):
        terms, total = np.nan_to_num(cells.numbers[:-1]), cells.numbers[-1]
        if not np.isclose(terms.sum(), total, rtol=1e-3):
            return False
        if np.count_nonzero(terms) >= FEWEST_TERMS and abs(total) > np.abs(terms).max():
            stands_out = True
    return stands_out
