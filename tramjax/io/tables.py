"""A user's table as a task."""

import dataclasses
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tramjax.errors import InputError, InputWarning, check_range, listing
from tramjax.io.columns import Kind, fit_column, infer_kind, is_missing, level_keys
from tramjax.io.encoding import Encoding
from tramjax.io.files import PathLike
from tramjax.io.numbers import Decimal, decimal_mark
from tramjax.io.sheet import Sheet, read_sheet
from tramjax.io.steps import in_order
from tramjax.io.totals import refuse_totals
from tramjax.nets.weights import check_size
from tramjax.tasks.patterns import from_codes, warn_of_contradictions
from tramjax.tasks.timeseries import from_rows

VALIDATION_SHARE = 0.15
FEWEST_ROWS_TO_SPLIT = 100
FEWEST_SEQUENCES_TO_SPLIT = 20
LARGEST_TRUTH_TABLE = 4096
MAX_VALUES = 2**26
ROWS_A_CLASS = 20
"""Where classes have this many rows on average, one with a single row is suspect."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Table:
    """A table, coded for training."""

    task: Any
    """`Patterns`, or `Sequences`."""
    validation: Any
    """Rows that are held out, to choose among seeds and iterations."""
    encoding: Encoding


def read_table(
    source: PathLike | pd.DataFrame,
    target: str | Sequence[str],
    *,
    id: str | None = None,
    time: str | None = None,
    ignore: str | Sequence[str] = (),
    category: str | Sequence[str] = (),
    number: str | Sequence[str] = (),
    validation: float | None = None,
    decimal: Decimal | None = None,
    keep_case: bool = False,
    encoding: Encoding | None = None,
) -> Table:
    """Read a CSV or TSV file, or a DataFrame; docs/data.md has the rules.

    Args:
        source: the table.
        target: the columns to predict. All others are inputs.
        id: for sequences, the column that says which one a row belongs to.
        time: for sequences, the column that orders the steps. An empty target is then allowed.
        ignore: columns to leave out.
        category: columns to read as categories, whatever they look like.
        number: columns to read as numbers, whatever they look like.
        validation: the share of rows to hold out. By default 0.15, but none of a table under
            100 rows or 20 sequences, or of a truth table. The split is always the same.
        decimal: the decimal mark, where the numbers leave it open.
        keep_case: tell categories apart that differ only in letter case.
        encoding: a saved net's encoding, to use in place of a new one.
    """
    check_range("validation", validation, 0, 0.9)
    targets, ignore, category, number = (
        [names] if isinstance(names, str) else list(names)
        for names in (target, ignore, category, number)
    )
    if (id is None) != (time is None):
        raise InputError("sequences need both an ID column and a time column")
    sheet = read_sheet(source, targets, least_columns=2)
    placing = tuple(sheet.find(name) for name in (id, time) if name is not None)
    inputs, targets = split_columns(sheet, targets, [*ignore, *placing], encoding)
    decimal = decimal or decimal_mark(sheet, inputs + targets)
    refuse_totals(sheet, inputs + targets, decimal)
    lengths, scored = np.ones(len(sheet.cells), int), np.ones(len(sheet.cells), bool)
    if placing:
        order, lengths = in_order(sheet, placing[0], placing[1], decimal)
        sheet = sheet.rows(order)
        scored = ~np.all([is_missing(sheet.cells[name]) for name in targets], axis=0)
        if not scored.any():
            raise InputError(f"no row of {sheet.source} has a target")

    def cells(rows: np.ndarray) -> dict[str, pd.Series]:
        return {n: sheet.cells[n][rows & (scored | (n in inputs))] for n in inputs + targets}

    columns = cells(np.ones_like(scored))
    _refuse_gaps(columns)
    if encoding is None:
        given: dict[str, Kind] = {sheet.find(name): "category" for name in category}
        given |= {sheet.find(name): "number" for name in number}
        kinds = {
            n: given.get(n) or infer_kind(c, decimal, n in targets) for n, c in columns.items()
        }
    else:
        kinds = {sheet.find(c.name): c.kind for c in encoding.inputs + encoding.targets}
    owner = pd.Series(np.repeat(np.arange(len(lengths)), lengths), sheet.cells.index)
    levels = {
        n: pd.Series(level_keys(c, decimal, kinds[n], keep_case), owner[c.index])
        for n, c in columns.items()
        if kinds[n] != "number"
    }
    for name in levels.keys() & targets:
        _warn_of_lone_class(columns[name], levels[name])
    if validation is None:
        validation = _share(levels, inputs, len(lengths), bool(placing))
    held = _held_out(levels, len(lengths), validation)
    encoding = encoding or fit_encoding(
        cells(~held[owner]), inputs, targets, kinds, decimal, keep_case
    )
    encoding = dataclasses.replace(encoding, placing=placing)
    x, y = (
        encoding.encode_inputs(sheet, decimal),
        encoding.encode_targets(sheet.rows(scored), decimal),
    )
    if not (placing or encoding.real):
        warn_of_contradictions(x, y, sheet.cells.index.to_numpy(), "lines")

    def task_of(chosen: np.ndarray) -> Any:
        rows, coding = chosen[owner], (encoding.groups, encoding.real)
        if placing:
            return from_rows(x[rows], y[rows[scored]], scored[rows], lengths[chosen], *coding)
        return from_codes(x[rows], y[rows], *coding)

    checked = task_of(held) if (held[owner] & scored).any() else None
    return Table(task=task_of(~held), validation=checked, encoding=encoding)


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


def fit_encoding(
    rows: dict[str, pd.Series],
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
    if len({kinds[name] == "number" for name in targets}) > 1:
        raise InputError("some targets are numbers and some are classes: train a net for each kind")
    for name in targets:
        if len(columns[name].levels) == 1:
            raise InputError(
                f"the target {name!r} has only one value, so there is nothing to learn"
            )
    widths = [sum(columns[name].width for name in names) for names in (inputs, targets)]
    check_size(widths[0], 0, widths[1])
    if len(rows[inputs[0]]) * sum(widths) > MAX_VALUES:
        raise InputError(
            f"{len(rows[inputs[0]]):,} rows of {sum(widths):,} neurons pass the limit of "
            f"{MAX_VALUES:,} values: use fewer rows, columns or categories"
        )
    return Encoding(
        inputs=tuple(map(columns.__getitem__, inputs)),
        targets=tuple(map(columns.__getitem__, targets)),
    )


def _refuse_gaps(columns: dict[str, pd.Series]) -> None:
    """Name the missing values of several columns at once, so that one edit mends them all."""
    gaps = {n: lines for n, c in columns.items() if (lines := c.index[is_missing(c)].tolist())}
    if len(gaps) > 1:
        raise InputError(
            f"columns {listing(gaps)} have missing values, on lines "
            f"{listing(sorted(set().union(*gaps.values())), 20)}: fill them in, or remove the rows"
        )


def _warn_of_lone_class(cells: pd.Series, keys: pd.Series) -> None:
    lone = cells[~keys.duplicated(keep=False).to_numpy()]
    if len(lone) and keys.nunique() > 2 and len(cells) >= ROWS_A_CLASS * keys.nunique():
        message = (
            f"line {lone.index[0]}, column {cells.name!r}: {lone.iloc[0]!r} is a class of one row; "
            "if it is a slip, correct it"
        )
        warnings.warn(message, InputWarning, stacklevel=3)


def _share(levels: dict[str, pd.Series], inputs: list[str], count: int, stepwise: bool) -> float:
    if stepwise:
        return VALIDATION_SHARE if count >= FEWEST_SEQUENCES_TO_SPLIT else 0
    cases = math.prod(levels[name].nunique() if name in levels else math.inf for name in inputs)
    return 0 if count < FEWEST_ROWS_TO_SPLIT or cases <= LARGEST_TRUTH_TABLE else VALIDATION_SHARE


def _held_out(levels: dict[str, pd.Series], count: int, share: float) -> np.ndarray:
    """Flags on the rows, or sequences, for validation. One with each level stays in training."""
    order = np.random.default_rng(0).permutation(count)
    needed, places = np.arange(count) == 0, np.argsort(order)
    for keys in levels.values():
        needed[pd.Series(places[keys.index]).groupby(pd.factorize(keys)[0]).min()] = True
    return np.isin(np.arange(count), order[~needed][: round(share * count)])
