"""A user's table as a task."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tramjax.errors import InputError, check_range
from tramjax.io.columns import Kind, check_complete, fit_column, infer_kind, level_keys
from tramjax.io.encoding import Encoding
from tramjax.io.files import PathLike
from tramjax.io.numbers import Decimal, decimal_mark
from tramjax.io.sheet import Sheet, read_sheet
from tramjax.nets.weights import check_size
from tramjax.tasks.patterns import Patterns, from_codes, warn_of_contradictions

VALIDATION_SHARE = 0.15
FEWEST_ROWS_TO_SPLIT = 100
LARGEST_TRUTH_TABLE = 4096
MAX_VALUES = 2**26


@dataclasses.dataclass(frozen=True, kw_only=True)
class Table:
    """A table, coded for training."""

    task: Patterns
    validation: Patterns | None
    """Rows that are held out, to choose among seeds and iterations."""
    encoding: Encoding


def read_table(
    source: PathLike | pd.DataFrame,
    target: str | Sequence[str],
    *,
    ignore: Sequence[str] = (),
    category: Sequence[str] = (),
    number: Sequence[str] = (),
    validation: float | None = None,
    decimal: Decimal | None = None,
    keep_case: bool = False,
    encoding: Encoding | None = None,
) -> Table:
    """Read a CSV or TSV file, or a DataFrame; docs/data.md has the rules.

    Args:
        source: the table.
        target: the columns to predict. All others are inputs.
        ignore: columns to leave out.
        category: columns to read as categories, whatever they look like.
        number: columns to read as numbers, whatever they look like.
        validation: the share of rows to hold out. By default 0.15, but none of a table under
            100 rows or of a truth table. The same table always gives the same split.
        decimal: the decimal mark, where the numbers leave it open.
        keep_case: tell categories apart that differ only in letter case.
        encoding: a saved net's encoding, to use in place of a new one.
    """
    check_range("validation", validation, 0, 0.9)
    targets = [target] if isinstance(target, str) else list(target)
    sheet = read_sheet(source, targets, least_columns=2)
    inputs, targets = split_columns(sheet, targets, ignore, encoding)
    decimal = decimal or decimal_mark(sheet, inputs + targets)
    if encoding is None:
        kinds = column_kinds(sheet, inputs, targets, category, number, decimal)
    else:
        kinds = {sheet.find(c.name): c.kind for c in encoding.inputs + encoding.targets}
    keys = {
        n: level_keys(sheet.cells[n], decimal, k, keep_case)
        for n, k in kinds.items()
        if k != "number"
    }
    held = _held_out(keys, inputs, len(sheet.cells), validation)
    encoding = encoding or fit_encoding(
        sheet.cells[~held], inputs, targets, kinds, decimal, keep_case
    )
    x, y = encoding.encode_inputs(sheet, decimal), encoding.encode_targets(sheet, decimal)
    warn_of_contradictions(x, y, sheet.cells.index.to_numpy(), "lines")
    return Table(
        task=from_codes(x[~held], y[~held], encoding.groups),
        validation=from_codes(x[held], y[held], encoding.groups) if held.any() else None,
        encoding=encoding,
    )


def split_columns(
    sheet: Sheet, targets: Sequence[str], ignore: Sequence[str], encoding: Encoding | None
) -> tuple[list[str], list[str]]:
    """The sheet's own names for the input columns and the target columns."""
    targets = list(dict.fromkeys(map(sheet.find, targets)))
    if encoding is not None:
        saved = [sheet.find(column.name) for column in encoding.targets]
        if set(saved) != set(targets):
            raise InputError(
                f"the starting net predicts {', '.join(saved)}: give that as the target"
            )
        return [sheet.find(column.name) for column in encoding.inputs], saved
    left_out = {*targets, *map(sheet.find, ignore)}
    inputs = [sheet.find(name) for name in sheet.cells.columns if name not in left_out]
    if not (inputs and targets and len(sheet.cells)):
        raise InputError(
            f"{sheet.source} needs a row, a target column and at least one other column"
        )
    return inputs, targets


def column_kinds(
    sheet: Sheet,
    inputs: list[str],
    targets: list[str],
    category: Sequence[str],
    number: Sequence[str],
    decimal: Decimal,
) -> dict[str, Kind]:
    given: dict[str, Kind] = {sheet.find(name): "category" for name in category}
    given |= {sheet.find(name): "number" for name in number}
    for name in given.keys() & {*inputs, *targets}:
        check_complete(sheet.cells[name])
    return {
        n: given.get(n) or infer_kind(sheet.cells[n], decimal, n in targets)
        for n in inputs + targets
    }


def fit_encoding(
    rows: pd.DataFrame,
    inputs: list[str],
    targets: list[str],
    kinds: dict[str, Kind],
    decimal: Decimal,
    keep_case: bool,
) -> Encoding:
    """The encoding that the training rows call for."""
    columns = {
        name: fit_column(rows[name], kind, decimal, keep_case) for name, kind in kinds.items()
    }
    for name in targets:
        if kinds[name] == "number":
            raise InputError(
                f"the target {name!r} holds real numbers, and targets must be bits or classes: "
                f"pass --category {name!r} if each value is a class"
            )
        if len(columns[name].levels) == 1:
            raise InputError(
                f"the target {name!r} has only one value, so there is nothing to learn"
            )
    widths = [sum(columns[name].width for name in names) for names in (inputs, targets)]
    check_size(widths[0], 0, widths[1])
    if len(rows) * sum(widths) > MAX_VALUES:
        raise InputError(
            f"{len(rows):,} rows of {sum(widths):,} neurons pass the limit of {MAX_VALUES:,} "
            "values: use fewer rows, columns or categories"
        )
    return Encoding(
        inputs=tuple(map(columns.__getitem__, inputs)),
        targets=tuple(map(columns.__getitem__, targets)),
    )


def _held_out(
    keys: dict[str, np.ndarray], inputs: list[str], rows: int, share: float | None
) -> np.ndarray:
    """Flags on the validation rows. One row of every level stays, so that training sees it."""
    if share is None:
        cases = math.prod(len(set(keys[name])) if name in keys else math.inf for name in inputs)
        share = (
            0 if rows < FEWEST_ROWS_TO_SPLIT or cases <= LARGEST_TRUTH_TABLE else VALIDATION_SHARE
        )
    order = np.random.default_rng(0).permutation(rows)
    needed = np.zeros(rows, bool)
    needed[0] = True
    for levels in keys.values():
        needed |= ~pd.Series(levels[order]).duplicated().to_numpy()
    return np.isin(np.arange(rows), order[~needed][: round(share * rows)])
