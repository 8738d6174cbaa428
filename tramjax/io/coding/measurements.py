"""Tables of numbers in time order: a series to continue, a cycle, or demonstrations of a motion."""

import dataclasses
import functools

import numpy as np
import pandas as pd

from tramjax.errors import InputError, check_range, listing
from tramjax.io.clock import Arrangement, Clock, arrange
from tramjax.io.coding.columns import Column
from tramjax.io.coding.kinds import column_of
from tramjax.io.reading.cells import Decimal, decimal_marks_of, is_gap, is_quantity
from tramjax.io.reading.sheet import Sheet, Source, read_sheet, refuse_totals
from tramjax.io.roles import Flags, Form, Roles, infer_roles, listed
from tramjax.traces.curves import MAX_COORDINATES

DATED_INDEX = pd.DatetimeIndex | pd.PeriodIndex


@dataclasses.dataclass(frozen=True, kw_only=True)
class Measurements:
    """A table of numbers, ordered by recording and then by time."""

    sheet: Sheet
    roles: Roles
    columns: tuple[Column, ...]
    values: np.ndarray
    """A column for each of `columns`, with NaN for a gap."""
    order: Arrangement
    clock: Clock | None

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.sheet.notes, *self.roles.reasons, *self.order.notes)

    def each(self, rows: np.ndarray) -> list[np.ndarray]:
        """Split an array that has a row for each of the table's into the recordings."""
        return np.split(rows, np.flatnonzero(self.order.starts)[1:])


def read_measurements(
    source: Source | np.ndarray,
    flags: Flags,
    form: Form,
    default_decimal: Decimal | None = None,
    default_time: str = "",
) -> Measurements:
    """Read the numeric columns other than IDs and times, up to the last row with a number.

    The default decimal mark and time column are those of the table that a net was trained on.
    """
    wanted = [*listed(flags.columns), *listed(flags.ignore), *listed([flags.time, flags.id])]
    sheet = _opened(source, wanted, flags.decimal, default_decimal, flags.header)
    if default_time == "none" or sheet.has(default_time):
        flags = dataclasses.replace(flags, time=default_time)
    ignored = set(map(sheet.find, listed(flags.ignore)))
    numeric = [c.name for c in sheet.columns() if c.name not in ignored and c.holds_numbers]
    used = sheet.marked(listed(flags.columns) or numeric)
    refuse_totals(sheet.source, sheet.columns(used[0].decimal if used else "."), used)
    roles = infer_roles(sheet, flags, form)
    if not roles.inputs:
        raise InputError(
            f"{sheet.source} has no column of measured numbers, among "
            f"{listing(sheet.cells.columns)}: if one of these is, name it with --columns"
        )
    check_range("the number of measured columns", len(roles.inputs), 1, MAX_COORDINATES)
    taken = sheet.with_codes(roles.missing, {}).marked(roles.inputs)
    columns = [
        dataclasses.replace(
            column_of(c, "number"), gap_flag=False, clip=None, missing=roles.missing.get(c.name, ())
        )
        for c in taken
    ]
    if dated := [column.name for column in columns if column.dates]:
        raise InputError(f"column {dated[0]!r} holds dates, and no measurements")
    values = np.column_stack([c.numbers(t, gaps=True) for c, t in zip(columns, taken, strict=True)])
    clock = Clock.of(sheet, roles.time) if roles.time else None
    order = arrange(sheet, roles.recording, clock, cuts=form == "motion" and not roles.recording)
    if not (count := len(np.trim_zeros(np.isfinite(values[order.rows]).any(axis=1), "b"))):
        raise InputError(f"{sheet.source} has no numbers in {listing(roles.inputs)}")
    rows, times = order.rows[:count], None if order.times is None else order.times[:count]
    return Measurements(
        sheet=sheet.rows(rows),
        roles=roles,
        columns=tuple(columns),
        values=values[rows].astype(float),
        order=Arrangement(rows, order.starts[:count], times, order.notes),
        clock=clock and clock.rows(rows),
    )


def _opened(
    source: Source | np.ndarray,
    wanted: list[str],
    decimal: Decimal | None,
    default: Decimal | None,
    header: bool | None,
) -> Sheet:
    """Read a table. If it begins with a row of numbers, its columns are called 1, 2, ..."""
    if isinstance(source, np.ndarray | pd.Series | list):
        if np.ndim(source) not in (1, 2):
            raise InputError(f"measurements need a row for each step, not {np.shape(source)}")
        source, header = pd.DataFrame(source), getattr(source, "name", None) is not None
    if isinstance(source, pd.DataFrame) and isinstance(source.index, DATED_INDEX):
        source = source.rename_axis(source.index.name or "time").reset_index()

    read = functools.partial(
        read_sheet, source, wanted, text=(), decimal=decimal, default_decimal=default
    )
    sheet = read(header=header is not False)
    if sheet.cells.empty:
        raise InputError(f"{sheet.source} has no rows")
    if header is None and not sheet.is_named:
        names = list(sheet.cells.columns)
        is_counted = names == [str(n) for n in range(len(names))] and len(names) > 1  # by pandas
        if is_bare := all(map(decimal_marks_of, names[len(names) > 1 :])) and not is_counted:
            sheet = read(header=False)
        # A header with one name is taken for a title, and the title of one column for its header.
        top = [cells.distinct[1][0] for cells in sheet.rows(np.array([0])).columns()]
        has_name = top[0] == "" if len(top) == 2 else len(top) == 1 and not is_quantity(top[0])
        if (is_bare or len(top) == 1) and has_name and not is_gap(top[-1]) and len(sheet.cells) > 1:
            cells = sheet.cells.iloc[1:].set_axis(["index", top[-1]][-len(top) :], axis=1)
            sheet = dataclasses.replace(sheet, cells=cells)
    empty = [line for line in sheet.empty_lines if line > sheet.cells.index[0]]
    sheet = dataclasses.replace(sheet, empty_lines=empty)  # in a single column, they are gaps
    return sheet.with_empty_rows() if sheet.cells.shape[1] == 1 else sheet
