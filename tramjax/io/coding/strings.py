"""Strings of symbols, with one label each. See docs/guide/automata.md."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import ClassVar, Self, cast

import numpy as np
import pandas as pd
from jaxtyping import PRNGKeyArray

from tramjax.errors import InputError, check_choice, listing
from tramjax.files import PathLike
from tramjax.io.coding.columns import Column
from tramjax.io.coding.dataset import Dataset
from tramjax.io.coding.encoding import SIGNS, Cases, Coded, Encoding, Reading
from tramjax.io.coding.kinds import column_of, infer_kinds
from tramjax.io.coding.tables import check_start
from tramjax.io.reading import string_files as files
from tramjax.io.reading.cells import Cells
from tramjax.io.reading.sheet import Sheet, Source
from tramjax.io.reading.string_files import LABEL, Split, StringFile
from tramjax.nets.answers import Head, Prediction, When
from tramjax.nets.base import Net
from tramjax.tasks.base import Examples
from tramjax.tasks.labelled import MAX_ALPHABET, alphabet_of, from_steps, steps_of


@dataclasses.dataclass(frozen=True, kw_only=True)
class StringEncoding(Encoding):
    """The encoding of strings that get one answer each. Each symbol names a bit column."""

    form: str | None = None
    """The format of the training file: abbadingo, lines or table."""
    column: str = files.COLUMN
    """A table's column of strings."""

    layout: ClassVar[str] = "strings"
    noun: ClassVar[str] = "strings"
    when: ClassVar[When] = "last step"

    @property
    def alphabet(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.inputs)

    @property
    def head(self) -> Head:
        return super().head._replace(alphabet=self.alphabet)

    def read(self, source: Source, reading: Reading) -> Cases:
        file, alphabet = _new_file(source, self, reading), self.alphabet
        strings, _ = file.split("characters" if max(map(len, alphabet)) == 1 else "spaces")
        if " " not in alphabet:  # so "0 1 1" and "011" are the same string
            strings = [[s for s in each if not s.isspace() or s in alphabet] for each in strings]
        file.check_symbols(strings, alphabet)
        return self.cases(strings, file.sheet)

    def cases(self, strings: Sequence[Sequence[str]], sheet: Sheet) -> Cases:
        """Return cases with one column, of symbol numbers. Each string starts with a blank."""
        steps, lengths = steps_of(strings, self.alphabet, sum(self.groups))
        lines = np.repeat(sheet.cells.index.to_numpy(), lengths)
        return Cases(inputs=[Cells(self.column, steps, lines)], lengths=lengths, sheet=sheet)

    def fitted(self, cases: Cases, truths: list[Cells], trained: np.ndarray) -> Self:
        return self

    def encode(self, cases: Cases) -> Coded:
        symbols = len(self.alphabet)
        signs = 2 * np.eye(symbols + 1, symbols, dtype=np.int8) - 1
        return Coded(signs[cases.inputs[0].values], cases.lengths)

    def task(self, coded: Coded, targets: np.ndarray, scored: np.ndarray) -> Examples:
        return from_steps(coded.values, coded.lengths, self.alphabet, targets, self.groups)

    def predict(self, net: Net, coded: Coded, key: PRNGKeyArray | None) -> Prediction:
        """Return the predictions, whose `steps` is the string's length without the blank step."""
        return super().predict(net, coded, key).replace(steps=coded.lengths - 1)

    def describe(self) -> list[str]:
        return [f"labels: {self.targets[0].describe()}"]

    @classmethod
    def plain(cls, inputs: int, outputs: int, head: Head, bits: bool = False) -> Self:
        """Return an encoding for the head's alphabet, with labels from 0."""
        levels = tuple(map(str, range(max(outputs, 2))))
        label = Column(name=LABEL, kind="bit" if outputs == 1 else "category", levels=levels)
        return cls(inputs=_symbols(head.alphabet), targets=(label,))


def _symbols(alphabet: Sequence[str]) -> tuple[Column, ...]:
    return tuple(Column(name=symbol, kind="bit", levels=SIGNS) for symbol in alphabet)


def read_strings(
    source: Source,
    labels: PathLike | None = None,
    *,
    target: str | None = None,
    column: str | None = None,
    split: Split | None = None,
    header: bool = True,
    validation: float = 0.0,
    encoding: Encoding | None = None,
) -> Dataset:
    """Read labelled strings: an Abbadingo file, lines of tokens with their `labels`, or a table.

    Args:
        source: the file, or a DataFrame.
        labels: a file with a label on each line, for a `source` with a string on each line.
        target: a table's column of labels; by default `label`.
        column: a table's column of strings; by default `string`, or the only other column.
        split: "characters" or "spaces"; by default the strings show which.
        header: whether a table has one. If not, its columns are called 1, 2, ...
        validation: the share of the distinct strings to hold out.
        encoding: a saved net's, whose symbols and labels are then kept.
    """
    check_choice("split", split, ("characters", "spaces"))
    check_start(encoding, StringEncoding)
    file = files.to_train_on(source, labels, column, target, header)
    cells = file.sheet.column(target or LABEL)
    if cells.name == file.column:
        raise InputError(f"column {cells.name!r} can't hold both the strings and their labels")
    unknown, known = int(cells.gaps.sum()), np.flatnonzero(~cells.gaps)
    if not len(known):
        raise InputError(f"{file.label_source} gives no string a label")
    # Rows with no label go first, or a remark under a table would add to the alphabet.
    file, cells = dataclasses.replace(file, sheet=file.sheet.rows(known)), cells.rows(known)
    strings, split = file.split(split)
    coding = cast(StringEncoding | None, encoding) or StringEncoding(
        inputs=_symbols(file.declared or _alphabet(file, strings)),
        targets=(_label_column(cells, file.label_source),),
        form=file.form,
        column=file.column,
        header=header,
        text_encoding=file.sheet.named_encoding,
        order=tuple(file.sheet.cells),
    )
    file.check_symbols(strings, coding.alphabet)
    cells.refuse(coding.targets[0].places(cells) < 0, "is not one of the starting net's labels")
    notes = [f"{len(coding.inputs)} symbols, split at {split}: {listing(coding.alphabet, 20)}"]
    if unknown:
        notes.append(f"left out, since they have no label: {unknown:,} strings")
    cases = coding.cases(strings, file.sheet)
    return Dataset.of(coding, cases, [cells], validation=validation, notes=tuple(notes))


def of_strings(
    strings: Sequence[Sequence[object]], accepted: np.ndarray, symbols: int, validation: float
) -> Dataset:
    """Make a dataset from strings of the symbols 0, 1, ..., as `tasks.example_strings` gives."""
    alphabet = tuple(map(str, range(symbols)))
    encoding = StringEncoding.plain(symbols, 1, Head("last step", alphabet=alphabet))
    labels = Cells.of(LABEL, np.where(accepted, "1", "0"))
    sheet = Sheet.blank("the strings", len(strings))
    cases = encoding.cases([[str(symbol) for symbol in string] for string in strings], sheet)
    return Dataset.of(encoding, cases, [labels], validation=validation)


def _alphabet(file: StringFile, strings: list[list[str]]) -> tuple[str, ...]:
    alphabet = alphabet_of(strings)
    if len(alphabet) > MAX_ALPHABET:
        seen = dict.fromkeys(itertools.chain.from_iterable(strings))
        extra = list(seen)[MAX_ALPHABET]
        raise file.fault(
            next(row for row, string in enumerate(strings) if extra in string),
            f"{extra[:20]!r} is one symbol more than the limit of {MAX_ALPHABET}, and there are "
            f"{len(alphabet):,} in all: merge the rare ones, or see --split",
        )
    return alphabet


def _label_column(cells: Cells, source: str) -> Column:
    cells.refuse_stray_words(source)
    is_bit = infer_kinds([cells], [cells.name], {})[cells.name] == "bit"
    column = column_of(cells, "bit" if is_bit else "category")
    if len(set(column.places(cells))) < 2:
        raise InputError(
            f"every label in {source} is {cells.texts[0]!r}: a net needs examples of at least two"
        )
    return column


def _new_file(source: Source, encoding: StringEncoding, reading: Reading) -> StringFile:
    """Read strings in any of the three formats, whichever the net was trained on."""
    target, alphabet = encoding.targets[0].name, encoding.alphabet
    form, column = encoding.form, encoding.column
    if not isinstance(source, pd.DataFrame) and (reading.labels or not files.is_table(source)):
        lines = files.lines_of(source)
        sizes = None if reading.labels else files.abbadingo_header(lines)
        # A first line such as "1 2" may be a header or a string.
        is_string = set(map(str, sizes or ())) <= set(alphabet)
        if sizes and (not is_string or (form != "lines" and sizes[1] == len(alphabet))):
            return files.from_abbadingo(source, lines, *sizes, target)
        has_header = any(column.casefold() in line.casefold() for line in lines[:1])
        if reading.labels or not (form == "table" and has_header):
            return files.from_lines(source, lines, reading.labels, target)
    header = encoding.header if reading.header is None else reading.header
    file = files.from_table(source, column if form == "table" else None, target, header)
    return dataclasses.replace(file, sheet=file.sheet.with_empty_rows())
