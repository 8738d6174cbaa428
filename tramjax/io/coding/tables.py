"""Tables with one case per row, and the table reading that other forms of data share."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd

from tramjax.errors import InputError, check_choice, counted, field_types, listing, warn
from tramjax.io.clock import may_be_dates
from tramjax.io.coding.columns import Column, Kind
from tramjax.io.coding.dataset import Dataset, check_classes
from tramjax.io.coding.encoding import Cases, Coded, Encoding, Reading, cells_of
from tramjax.io.coding.kinds import column_of, infer_kinds
from tramjax.io.reading.cells import Cells, Decimal, fold
from tramjax.io.reading.formats import MAX_CELLS
from tramjax.io.reading.sheet import Sheet, Source, check_header, read_sheet, refuse_totals
from tramjax.io.roles import Flags, Form, Names, Roles, infer_roles, is_named, listed
from tramjax.nets.answers import When
from tramjax.nets.base import MAX_INPUTS, check_size
from tramjax.tasks.base import Examples
from tramjax.tasks.patterns import from_codes

EncodingT = TypeVar("EncodingT", bound=Encoding)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RowEncoding(Encoding):
    """The encoding of a table in which each row gets an answer of its own."""

    layout: ClassVar[str] = "rows"
    noun: ClassVar[str] = "rows"
    when: ClassVar[When] = "settled"

    def read(self, source: Source, reading: Reading) -> Cases:
        sheet = read_new(self, source, reading).with_empty_rows()
        return Cases.of_rows(cells_of(self.inputs, sheet), sheet)

    def task(self, coded: Coded, targets: np.ndarray, scored: np.ndarray) -> Examples:
        return from_codes(coded.values, targets, self.groups, self.real)


def flags_of(target: Names | None, given: Mapping[str, Any], *lacking: str) -> Flags:
    """Return a reader's keywords as `Flags`. Raise on any that is unknown or in `lacking`."""
    known = [name for name in field_types(Flags) if name not in ("target", *lacking)]
    if unknown := given.keys() - set(known):
        raise InputError(f"there is no option {listing(unknown)}; it takes {', '.join(known)}")
    return Flags(target=listed(target), **given)


def read_with_roles(
    sources: Sequence[Source], flags: Flags, form: Form, saved: Encoding | None
) -> tuple[Sheet, Roles]:
    """Return the tables as one sheet, with missing-value codes blanked, and the columns' roles.

    A `saved` encoding has chosen the inputs and their codes already.
    """
    columns = saved.inputs + saved.targets if saved else ()
    if saved:
        header = saved.header if flags.header is None else flags.header
        names = [column.name for column in saved.inputs]
        flags = dataclasses.replace(flags, columns=names, header=header)
    default_decimal = saved.decimal if saved else None
    sheets = [_opened(source, flags, columns, default_decimal) for source in sources]
    has_takes = form == "log" and flags.id is None
    has_takes = has_takes and any(sheet.has_takes(listed(flags.target)) for sheet in sheets)
    sheet, flags = _joined([own.in_takes() for own in sheets] if has_takes else sheets, flags)
    if sheet.is_recorded:
        flags = dataclasses.replace(flags, id=flags.id or "none", time=flags.time or "none")
        flags = dataclasses.replace(flags, missing=listed(flags.missing) or "none")
    roles = infer_roles(sheet, flags, form)
    if has_takes:
        reason = (
            f"{sheet.files[-1] + 1:,} takes, separated by empty lines (--id none overrules that)"
        )
        roles = dataclasses.replace(roles, takes=True, reasons=(reason, *roles.reasons))
    if saved:
        if {sheet.find(column.name) for column in saved.targets} != set(roles.targets):
            own = ", ".join(column.name for column in saved.targets)
            raise InputError(f"the starting net predicts {own}: give that as the target")
        targets = tuple(sheet.find(column.name) for column in saved.targets)
        codes = {sheet.find(c.name): c.missing for c in columns if c.missing}
        roles = dataclasses.replace(roles, targets=targets, missing=codes)
    if not roles.inputs:
        raise InputError(f"{sheet.source} has no column of inputs. {'. '.join(roles.reasons)}")
    return sheet.with_codes(roles.missing, roles.classes), roles


def _joined(sheets: Sequence[Sheet], flags: Flags) -> tuple[Sheet, Flags]:
    """Join sheets, which must all have the first one's columns, except for ignored ones."""
    ignored = set(map(fold, listed(flags.ignore)))
    used = [name for name in sheets[0].cells.columns if fold(name) not in ignored]
    sheet = Sheet.joined(sheets, used)
    unshared = {name: own for own in sheets for name in own.cells.columns if not sheet.has(name)}
    for name, own in unshared.items():
        if fold(name) not in ignored and not flags.columns:
            warn(f"column {name!r} of {own.source} is left out, since {sheets[0].source} lacks it")
    gone = set(map(fold, unshared))
    remaining = [name for name in listed(flags.ignore) if fold(name) not in gone]
    return sheet, dataclasses.replace(flags, ignore=remaining)


def _opened(
    source: Source, flags: Flags, saved: Sequence[Column], default_decimal: Decimal | None
) -> Sheet:
    """Read one table to train on, and check its header unless the user has vouched for it."""
    check_choice("header", flags.header, (True, False))
    targets = listed(flags.target)
    aside = [*listed([flags.id, flags.time, flags.group]), *listed(flags.ignore)]
    text = [*listed(flags.category), *listed([flags.id, flags.group])]
    text += [column.name for column in saved if column.levels]
    max_columns = MAX_INPUTS + len(targets + aside)
    sheet = read_sheet(
        source,
        targets,
        2,
        flags.header is not False,
        text,
        flags.decimal,
        default_decimal,
        max_columns,
    )
    if flags.header is None and not sheet.is_named:
        own = [cells for cells in sheet.columns() if cells.name not in sheet.from_path]
        check_header(sheet.source, own, targets)
    left_out = {sheet.find(name) for name in aside if sheet.has(name)}
    names = [name for name in sheet.cells.columns.tolist() if name not in left_out]
    if not (list(map(sheet.find, targets)) and len(names) > len(targets) and len(sheet.cells)):
        raise InputError(f"{sheet.source} needs a row, a target column and at least one other")
    used = sheet.marked(listed(flags.columns) or names)
    if not sheet.is_recorded:
        refuse_totals(sheet.source, sheet.columns(used[0].decimal), used)
    return sheet


def check_start(saved: Encoding | None, form: type[Encoding]) -> None:
    if isinstance(saved, str):
        raise InputError(f"`encoding` is a saved net's: for text, pass TextFile(path, {saved!r})")
    if saved is not None and saved.layout != form.layout:
        raise InputError(f"the starting net reads {saved.noun}, and not {form.noun}")


def new_encoding(
    form: type[EncodingT], sheet: Sheet, flags: Flags, roles: Roles, cells: list[Cells]
) -> EncodingT:
    """Return an encoding with unscaled numbers. `cells` has the inputs, then the targets."""
    inputs, known = cells[: len(roles.inputs)], cells[len(roles.inputs) :]
    check_size(len(inputs), 0, len(known))
    for column in known:
        column.check_complete()
    categories = (*sheet.declared, *listed(flags.category))
    given: dict[str, Kind] = {sheet.find(name): "category" for name in categories}
    given |= {sheet.find(name): "number" for name in listed(flags.number)}
    for column in (c for c in inputs if c.name in roles.time and not is_named(c, "id")):
        if may_be_dates(column.numbers):  # days may come one to a row, as IDs do
            given.setdefault(column.name, "number")
    kinds = infer_kinds(cells, roles.targets, given)
    coded = [column_of(c, kinds[c.name], flags.keep_case, c.name in given) for c in cells]
    coded = [dataclasses.replace(c, missing=roles.missing.get(c.name, ())) for c in coded]
    encoding = form(
        inputs=tuple(coded[: len(inputs)]),
        targets=tuple(coded[len(inputs) :]),
        decimal=flags.decimal or ("," if inputs[0].decimal == "," else None),
        text_encoding=sheet.named_encoding,
        header=flags.header is not False,
        order=tuple(name for name in sheet.cells.columns if name not in sheet.from_path),
    )
    _check_trainable(encoding, known, len(inputs[0].values))
    return encoding


def read_table(
    source: Source,
    target: Names,
    *,
    validation: float | None = None,
    balance: bool = False,
    encoding: Encoding | None = None,
    **flags: Any,
) -> Dataset:
    """Read a DataFrame, or a file: delimited text (also as .gz), .xlsx, .parquet or .arff.

    Args:
        source: the table.
        target: the columns to predict. All others are inputs. Rows with no target are left out.
        validation: the share to hold out, always in the same way. By default it is 0.15, or where
            cases are few `fit` scores by folds.
        balance: weigh the rows so that every class counts the same.
        encoding: a saved net's encoding, to use in place of a new one.
        flags: those of `Flags`, such as `time`, `group`, `ignore` and `missing`.
    """
    check_start(encoding, RowEncoding)
    given = flags_of(target, flags, "id", "columns")
    sheet, roles = read_with_roles([source], given, "table", encoding)
    used, count = sheet.marked(roles.inputs + roles.targets), len(roles.inputs)
    is_known = ~np.any([cells.gaps for cells in used[count:]], axis=0)
    if not is_known.any():
        raise InputError(f"no row of {sheet.source} has a target")
    cells = [column.rows(is_known) for column in used]
    notes = gap_notes(cells[:count])
    if lines := used[0].lines[~is_known].tolist():
        notes.append(f"{counted(len(lines), 'row')} with no target left out: line {listing(lines)}")
    data = Dataset.of(
        encoding or new_encoding(RowEncoding, sheet, given, roles, cells),
        Cases.of_rows(cells[:count], sheet),
        cells[count:],
        is_fitted=encoding is not None,
        validation=validation,
        roles=roles,
        firsts=sheet.rows(is_known) if lines else sheet,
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
    return [f"{counted(total, 'gap')} in the inputs: {shown}"] if gaps else []


def read_new(encoding: Encoding, source: Source, reading: Reading) -> Sheet:
    """Read a table of the net's inputs in the same way as the one that it was trained on."""
    placing = [name for name in encoding.placing if name]
    wanted = [*placing, *(column.name for column in encoding.inputs)]
    levelled = [c.name for c in encoding.inputs + encoding.targets if c.as_typed]
    text = [*placing, *reading.keep, *levelled]
    is_named = isinstance(source, pd.DataFrame) and set(wanted) <= set(source.columns)
    header = (encoding.header or is_named) if reading.header is None else reading.header
    # With no header, which column is which is not known until they have been counted.
    typed = text if header or not text else None
    sheet = read_sheet(source, wanted, 1, header, typed, reading.decimal, encoding.decimal)
    sheet.check_rate(vars(encoding).get("sample_rate"), "what was trained on")
    if header or sheet.is_recorded:
        if not any(map(sheet.has, wanted)) and not sheet.is_named:
            raise InputError(
                f"{sheet.source} has no column {wanted[0]!r}; it has "
                f"{listing(sheet.cells.columns)}. See --no-header and --encoding"
            )
        return sheet
    names = [*_names_by_place(encoding, wanted, sheet), *sheet.from_path]
    first_row = [cells.rows(np.array([0])).texts[0] for cells in sheet.columns()]
    if reading.header is None and first_row == names:
        raise InputError(
            f"the first row of {sheet.source} may be a header: pass --header, or --no-header"
        )
    return dataclasses.replace(sheet, cells=sheet.cells.set_axis(names, axis=1))


def _names_by_place(encoding: Encoding, wanted: list[str], sheet: Sheet) -> list[str]:
    """Return the training file's column names: all, all but the targets, or just those needed."""
    targets, order = {column.name for column in encoding.targets}, encoding.order or wanted
    inputs, width = {c.name for c in encoding.inputs}, sheet.cells.shape[1] - len(sheet.from_path)
    for kept in (set(order), set(order) - targets, set(wanted), inputs):
        names = [name for name in order if name in kept]
        if len(names) == width:
            return names
    raise InputError(
        f"{sheet.source} has {width} columns and no header, so it must have the "
        f"{len(order)} that the net was trained on ({listing(order)}), with or without the targets"
    )
