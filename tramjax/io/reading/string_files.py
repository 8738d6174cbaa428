"""The three forms in which strings are saved: Abbadingo, lines of tokens, and a table."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from tramjax.errors import InputError, listing
from tramjax.files import PathLike, read_text
from tramjax.io.reading.sheet import Sheet, Source, read_sheet
from tramjax.tasks.labelled import MAX_ALPHABET, MAX_LENGTH, MAX_STRINGS

MAX_BYTES = 128 * 2**20
TABLE_SUFFIXES = {".csv", ".tsv", ".xlsx", ".parquet", ".arff"}
LABEL, COLUMN = "label", "string"

Split = Literal["characters", "spaces"]


@dataclasses.dataclass(frozen=True)
class StringFile:
    form: Literal["abbadingo", "lines", "table"]
    sheet: Sheet
    """A row of text for each string, indexed by its line. An unknown label is empty."""
    label_source: str
    column: str = COLUMN
    declared: tuple[str, ...] = ()
    """The alphabet, where the file declares one."""

    def split(self, how: Split | None) -> tuple[list[list[str]], Split]:
        """Return each string's symbols, and how they were split: by default at any spaces."""
        texts = self.sheet.column(self.column).texts
        if len(texts) > MAX_STRINGS:
            raise InputError(f"{self.sheet.source} has over the limit of {MAX_STRINGS:,} strings")
        how = how or ("spaces" if self.form == "abbadingo" else self._evident_split(texts))
        strings = [text.split() if how == "spaces" else list(text) for text in texts]
        for row, string in enumerate(strings):
            if len(string) > MAX_LENGTH:
                raise self.fault(row, f"the string is over the limit of {MAX_LENGTH:,} symbols")
        return strings, how

    def _evident_split(self, texts: np.ndarray) -> Split:
        """Infer how the strings are split. A few lines written the other way are an error."""
        strings = [text.split() for text in texts]
        spaced = [row for row, words in enumerate(strings) if len(words) > 1]
        if not spaced:
            return "characters"
        among_others = Counter(word for row in spaced for word in strings[row])
        words = Counter(itertools.chain.from_iterable(strings))
        advice = "correct it, or say what is meant with --split spaces or --split characters"
        if sum(len(word) > 1 for word in words.keys() - among_others.keys()) > len(spaced):
            problem = f"{texts[spaced[0]][:40]!r} has a space, and most strings have none"
            raise self.fault(spaced[0], f"{problem}: {advice}")
        long = {word for word in words if len(word) > 1}
        is_rare = 0 < 4 * len(long) < words.total()
        if is_rare and all(words[word] == 1 and set(word) <= words.keys() for word in long):
            row = next(row for row, string in enumerate(strings) if long.intersection(string))
            raise self.fault(row, f"{texts[row][:40]!r} seems to lack a space: {advice}")
        return "spaces"

    def check_symbols(self, strings: list[list[str]], alphabet: Sequence[str]) -> None:
        known = set(alphabet)
        for row, string in enumerate(strings):
            if not known.issuperset(string):
                stray = next(symbol for symbol in string if symbol not in known)[:20]
                problem = f"the net has no symbol {stray!r}; it has {listing(alphabet)}"
                raise self.fault(row, problem)

    def fault(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.sheet.source} line {self.sheet.cells.index[row]}: {problem}")


def to_train_on(
    source: Source, labels: PathLike | None, column: str | None, target: str | None, header: bool
) -> StringFile:
    """Read strings in the form that the file's name, its first line and these arguments show."""
    if isinstance(source, pd.DataFrame) or target or column or not header:
        if labels:
            raise InputError("--labels is for lines of strings; a table has its labels in --target")
    elif labels:
        return from_lines(source, lines_of(source), labels, LABEL)
    elif not is_table(source):
        lines = lines_of(source)
        if sizes := abbadingo_header(lines):
            return from_abbadingo(source, lines, *sizes, LABEL)
        if not any(LABEL in line.casefold() for line in lines[:50]):
            raise InputError(
                f"{source} line 1 is not Abbadingo's header, which is the number of strings and "
                "the size of the alphabet. For lines of tokens give their --labels, and for a "
                "table name its --target"
            )
    return from_table(source, column, target or LABEL, header)


def is_table(path: PathLike) -> bool:
    """Return whether the file's name has a table's suffix."""
    return bool(TABLE_SUFFIXES & {suffix.lower() for suffix in Path(path).suffixes})


def lines_of(path: PathLike) -> list[str]:
    text = read_text(path, MAX_BYTES)
    return [line.strip() for line in text.removesuffix("\n").split("\n")] if text else []


def abbadingo_header(lines: Sequence[str]) -> tuple[int, int] | None:
    """Return the numbers of strings and of symbols, if the first non-empty line gives them."""
    words = next(filter(None, lines), "").split()
    if len(words) == 2 and all(map(_is_count, words)):
        return int(words[0]), int(words[1])
    return None


def _is_count(word: str) -> bool:
    return word.isdecimal() and len(word) < 12


def from_abbadingo(
    path: PathLike, lines: list[str], count: int, size: int, target: str
) -> StringFile:
    """Read Abbadingo's form: after the header, each line has a label, a length and the symbols."""
    (top, _), *body = [(number, line.split()) for number, line in enumerate(lines, 1) if line]
    if not 1 <= size <= MAX_ALPHABET:
        raise InputError(
            f"{path} line {top}: the alphabet must have 1 to {MAX_ALPHABET} symbols, not {size}. "
            "If this is a file of tokens and not of Abbadingo's form, give its --labels"
        )
    first_seen: dict[str, int] = {}
    for number, words in body:
        if problem := _problem_in(words):
            raise InputError(
                f"{path} line {number}: {problem}. In Abbadingo's form a line is a label, a length "
                "and the symbols; for a file of tokens alone, give its --labels"
            )
        first_seen |= dict.fromkeys(set(words[2:]) - first_seen.keys(), number)
    if len(body) != count or not count:
        raise InputError(
            f"{path} line {top} promises {count:,} strings, and {len(body):,} follow: the file "
            "needs at least one, and may have been cut short or joined to another"
        )
    numbered = tuple(map(str, range(size)))
    if len(first_seen) > size:
        strays = [symbol for symbol in first_seen if symbol not in numbered]
        raise InputError(
            f"{path} line {first_seen[strays[-1]]}: the symbol {strays[-1]!r} is one too many, "
            f"since line {top} says that the alphabet has {size}"
        )
    rows = {n: (" ".join(words[2:]), "" if words[0] == "-1" else words[0]) for n, words in body}
    declared = numbered if first_seen.keys() <= set(numbered) else ()
    return StringFile("abbadingo", _sheet(path, rows, target), str(path), declared=declared)


def _sheet(path: PathLike, rows: dict[int, tuple[str, str]], target: str) -> Sheet:
    """Make a sheet from each line's string and label."""
    cells = pd.DataFrame(list(rows.values()), list(rows), [COLUMN, target], dtype=object)
    return Sheet(source=str(path), cells=cells)


def _problem_in(words: list[str]) -> str | None:
    if words[0] not in ("1", "0", "-1"):
        return f"the label is {words[0][:20]!r}, and must be 1, 0, or -1 for unknown"
    if len(words) < 2 or not _is_count(words[1]):
        return "the label is not followed by a length"
    if int(words[1]) != len(words) - 2:
        return f"the length is given as {words[1]}, but {len(words) - 2} symbols follow"
    return None


def from_lines(
    path: PathLike, lines: list[str], labels: PathLike | None, target: str
) -> StringFile:
    """Read one string from each line. An empty line is the empty string."""
    known = lines_of(labels) if labels else [""] * len(lines)
    while labels and known and not known[-1]:
        known.pop()
    if not any(lines[len(known) :]):  # empty lines at the end that have no labels
        lines = lines[: len(known)]
    if len(lines) != len(known):
        longer = path if len(lines) > len(known) else labels
        raise InputError(
            f"{path} has {len(lines):,} lines and {labels} has {len(known):,}, so {longer} line "
            f"{min(len(lines), len(known)) + 1} has no partner: give one label for each line, with "
            "no header. An empty line is the empty string"
        )
    if not lines:
        raise InputError(f"{path} is empty")
    rows = dict(enumerate(zip(lines, known, strict=True), 1))
    return StringFile("lines", _sheet(path, rows, target), str(labels))


def from_table(source: Source, column: str | None, target: str, header: bool) -> StringFile:
    """Read strings from `column`; by default from `string`, or the only column but the target."""
    sheet = read_sheet(source, [column or COLUMN, target], header=header)
    if column is None:
        taken = sheet.find(target) if sheet.has(target) else None
        others = [name for name in sheet.cells.columns if name != taken]
        if not sheet.has(COLUMN) and len(others) != 1:
            raise InputError(
                f"{sheet.source} has the columns {listing(sheet.cells.columns)}: name that of the "
                "strings with --column, and that of the labels with --target"
            )
        column = COLUMN if sheet.has(COLUMN) else others[0]
    return StringFile("table", sheet, sheet.source, sheet.find(column))
