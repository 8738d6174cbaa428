"""Tables, whose rows are cases of their own, and what other forms share of reading one."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from tramjax.errors import InputError, check_choice, listing
from tramjax.io.coding.columns import Kind
from tramjax.io.coding.dataset import Dataset, check_classes
from tramjax.io.coding.encoding import Cases, Coded, Encoding, Reading, cells_of
from tramjax.io.coding.holdout import ties_of
from tramjax.io.coding.kinds import column_of, infer_kinds
from tramjax.io.reading.cells import Cells, Decimal
from tramjax.io.reading.formats import MAX_CELLS
from tramjax.io.reading.sheet import Sheet, Source, check_header, read_sheet, refuse_totals
from tramjax.nets.answers import When
from tramjax.nets.base import MAX_INPUTS, check_size
from tramjax.tasks.base import Examples
from tramjax.tasks.patterns import from_codes

Names = str | int | Sequence[str | int]


@dataclasses.dataclass(frozen=True, kw_only=True)
class RowEncoding(Encoding):
    """Each row of a table gets an answer of its own."""

    layout: ClassVar[str] = "rows"
    noun: ClassVar[str] = "rows"
    when: ClassVar[When] = "settled"

    def read(self, source: Source, reading: Reading) -> Cases:
        sheet = read_new(self, source, reading).with_empty_rows()
        return Cases.of_rows(cells_of(self.inputs, sheet), sheet)

    def task(self, coded: Coded, targets: np.ndarray, scored: np.ndarray) -> Examples:
        return from_codes(coded.values, targets, self.groups, self.real)


class Request(NamedTuple):
    """What the user has said of a table's columns, as in `read_table`."""

    targets: list[str]
    category: list[str]
    number: list[str]
    decimal: Decimal | None
    keep_case: bool
    header: bool | None
    encoding: Encoding | None

    def opened(
        self, source: Source, form: type[Encoding], text: list[str], aside: list[str]
    ) -> Sheet:
        """The sheet, in which the columns in `text` are as they were typed."""
        saved = self.encoding
        if saved is not None and saved.layout != form.layout:
            raise InputError(f"the starting net reads {saved.noun}, and not {form.noun}")
        levelled = [c.name for c in saved.inputs + saved.targets if c.levels] if saved else []
        sheet = open_table(
            source,
            self.targets,
            saved.header if saved and self.header is None else self.header,
            [*self.category, *text, *levelled],
            self.decimal,
            saved.decimal if saved else None,
            most_columns=MAX_INPUTS + len(self.targets + aside),
        )
        used = sheet.marked(list(itertools.chain(*self.columns(sheet, aside))))
        refuse_totals(sheet.source, sheet.columns(used[0].decimal), used)
        return sheet

    def columns(self, sheet: Sheet, aside: Sequence[str]) -> tuple[list[str], list[str]]:
        """The sheet's own names for the input columns and the target columns."""
        targets = list(dict.fromkeys(map(sheet.find, self.targets)))
        if self.encoding is not None:
            saved = [sheet.find(column.name) for column in self.encoding.targets]
            if set(saved) != set(targets):
                raise InputError(
                    f"the starting net predicts {', '.join(saved)}: give that as the target"
                )
            return [sheet.find(column.name) for column in self.encoding.inputs], saved
        left_out = {*targets, *map(sheet.find, aside)}
        inputs = [name for name in sheet.cells.columns.tolist() if name not in left_out]
        if not (inputs and targets and len(sheet.cells)):
            raise InputError(
                f"{sheet.source} needs a row, a target column and at least one other column"
            )
        check_size(len(inputs), 0, len(targets))
        return inputs, targets

    def encoding_of(
        self, form: type[Encoding], sheet: Sheet, inputs: list[Cells], known: list[Cells]
    ) -> Encoding:
        """The saved encoding, or a new one whose numbers are not yet scaled."""
        for cells in known:
            cells.check_complete()
        given: dict[str, Kind] = {
            sheet.find(name): "category" for name in (*sheet.declared, *self.category)
        }
        given |= {sheet.find(name): "number" for name in self.number}
        if self.encoding is not None:
            return self.encoding
        kinds = infer_kinds(inputs + known, [cells.name for cells in known], given)
        coded = [
            column_of(c, kinds[c.name], self.keep_case, c.name in given) for c in inputs + known
        ]
        encoding = form(
            inputs=tuple(coded[: len(inputs)]),
            targets=tuple(coded[len(inputs) :]),
            decimal=self.decimal or ("," if inputs[0].decimal == "," else None),
            header=self.header is not False,
            order=tuple(sheet.cells.columns),
        )
        _check_trainable(encoding, known, len(inputs[0].values))
        return encoding


def read_table(
    source: Source,
    target: Names,
    *,
    time: str | int | None = None,
    group: str | int | None = None,
    ignore: Names = (),
    category: Names = (),
    number: Names = (),
    validation: float | None = None,
    decimal: Decimal | None = None,
    keep_case: bool = False,
    header: bool | None = None,
    balance: bool = False,
    encoding: Encoding | None = None,
) -> Dataset:
    """Read a DataFrame, or a file: delimited text (also as .gz), .xlsx, .parquet or .arff.

    Args:
        source: the table.
        target: the columns to predict. All others are inputs. Rows with no target are left out.
        time: the column that orders the rows, of which the latest are then held out.
        group: the column of people, machines or days, of which whole ones are held out.
        ignore: columns to leave out.
        category: columns to read as categories, with their levels as they were typed.
        number: columns to read as numbers, whatever they look like.
        validation: the share to hold out, always in the same way. By default it is 0.15, or where
            cases are few `fit` scores by folds.
        decimal: the decimal mark, where the numbers leave it open.
        keep_case: tell categories apart that differ only in letter case.
        header: whether a row names the columns. If False, they are called 1, 2, ... By default
            there must be one, and it must not look like data.
        balance: weigh the rows so that every class counts the same.
        encoding: a saved net's encoding, to use in place of a new one.
    """
    request = Request(
        listed(target), listed(category), listed(number), decimal, keep_case, header, encoding
    )
    aside = listed([time, group]) + listed(ignore)
    sheet = request.opened(source, RowEncoding, listed([group]), aside)
    inputs, targets = request.columns(sheet, aside)
    used = sheet.marked(inputs + targets)
    rows = np.flatnonzero(~np.any([cells.gaps for cells in used[len(inputs) :]], axis=0))
    if not len(rows):
        raise InputError(f"no row of {sheet.source} has a target")
    cells = [column.rows(rows) for column in used]
    cases, truths = Cases.of_rows(cells[: len(inputs)], sheet), cells[len(inputs) :]
    ties = ties_of(sheet, rows, cases.lengths, inputs, listed(ignore), group, time)
    notes = gap_notes(cases.inputs)
    if lines := np.delete(used[0].lines, rows).tolist():
        rows_word = f"{len(lines):,} row{'s' * (len(lines) > 1)}"
        notes.append(f"{rows_word} with no target left out: line {listing(lines)}")
    data = Dataset.of(
        request.encoding_of(RowEncoding, sheet, cases.inputs, truths),
        cases,
        truths,
        is_fitted=encoding is not None,
        validation=validation,
        ties=ties,
        notes=tuple(notes),
    )
    return data.balanced() if balance else data


def _check_trainable(encoding: Encoding, known: list[Cells], rows: int) -> None:
    if len({column.kind == "number" for column in encoding.targets}) > 1:
        raise InputError("some targets are numbers and some are classes: train a net for each kind")
    for column, cells in zip(encoding.targets, known, strict=True):
        check_classes(column, cells)
    inputs, outputs = sum(column.width for column in encoding.inputs), sum(encoding.groups)
    check_size(inputs, 0, outputs)
    if rows * (inputs + outputs) > MAX_CELLS:
        raise InputError(
            f"{rows:,} rows of {inputs + outputs:,} neurons pass the limit of {MAX_CELLS:,} "
            "values: use fewer rows, columns or categories"
        )


def gap_notes(inputs: list[Cells]) -> list[str]:
    counts = {cells.name: int(cells.gaps.sum()) for cells in inputs}
    gaps, total = [f"{name} {n:,}" for name, n in counts.items() if n], sum(counts.values())
    shown = ", ".join(gaps[:12]) + (", ..." if len(gaps) > 12 else "")
    return [f"{total:,} gap{'s' * (total > 1)} in the inputs: {shown}"] if gaps else []


def listed(names: Names | Sequence[str | int | None]) -> list[str]:
    """Names as text, since a DataFrame's or a grid's may be numbers. None is left out."""
    return [str(name) for name in np.array(names, object).ravel() if name is not None]


def open_table(
    source: Source,
    wanted: list[str],
    header: bool | None,
    text: list[str],
    decimal: Decimal | None,
    usual: Decimal | None = None,
    most_columns: float = math.inf,
) -> Sheet:
    """The sheet to train on, whose header is checked unless the user has vouched for it."""
    check_choice("header", header, (True, False))
    sheet = read_sheet(source, wanted, 2, header is not False, text, decimal, usual, most_columns)
    if header is None and not sheet.is_named:
        check_header(sheet.source, sheet.columns(), wanted)
    return sheet


def read_new(encoding: Encoding, source: Source, reading: Reading) -> Sheet:
    """A table with the net's inputs, read as the one that it was trained on."""
    placing = [name for name in encoding.placing if name]
    wanted = [*placing, *(column.name for column in encoding.inputs)]
    levelled = [c.name for c in encoding.inputs + encoding.targets if c.as_typed]
    text = [*placing, *reading.keep, *levelled]
    is_named = isinstance(source, pd.DataFrame) and set(wanted) <= set(source.columns)
    header = (encoding.header or is_named) if reading.header is None else reading.header
    # With no header, which column is which is not known until they have been counted.
    typed = text if header or not text else None
    sheet = read_sheet(source, wanted, 1, header, typed, reading.decimal, encoding.decimal)
    if header:
        if not any(map(sheet.has, wanted)) and not sheet.is_named:
            raise InputError(
                f"{sheet.source} has no column {wanted[0]!r}; it has "
                f"{listing(sheet.cells.columns)}. If it has no header, pass --no-header"
            )
        return sheet
    names = _names_by_place(encoding, wanted, sheet)
    first_row = [cells.rows(np.array([0])).texts[0] for cells in sheet.columns()]
    if reading.header is None and first_row == names:
        raise InputError(
            f"the first row of {sheet.source} may be a header: pass --header, or --no-header"
        )
    return dataclasses.replace(sheet, cells=sheet.cells.set_axis(names, axis=1))


def _names_by_place(encoding: Encoding, wanted: list[str], sheet: Sheet) -> list[str]:
    """The training file's columns: all of them, all but the targets, or only those needed."""
    targets, order = {column.name for column in encoding.targets}, encoding.order or wanted
    needed = set(wanted)
    layouts = (order, [n for n in order if n not in targets], [n for n in order if n in needed])
    for names in layouts:
        if len(names) == sheet.cells.shape[1]:
            return list(names)
    raise InputError(
        f"{sheet.source} has {sheet.cells.shape[1]} columns and no header, so it must have the "
        f"{len(order)} that the net was trained on ({listing(order)}), with or without the targets"
    )
