"""Tables of numbers in time order: a series to continue, a cycle, or demonstrations of a motion."""

import dataclasses
import functools
import re

import numpy as np
import pandas as pd

from tramjax.errors import InputError, check_range, listing
from tramjax.io.coding.columns import Column
from tramjax.io.coding.kinds import column_of, is_named_as_id
from tramjax.io.coding.tables import Names, listed
from tramjax.io.reading.cells import Cells, Decimal, fold, is_gap, marks_of, split_unit
from tramjax.io.reading.sheet import Sheet, Source, moments_in, read_sheet, refuse_totals, repeats
from tramjax.traces.curves import MAX_COORDINATES

_CALENDAR = ("year", "quarter", "month", "week", "day", "hour", "minute")
_CLOCK = re.compile(
    r"(t|(date|time)[ _-]?(time|stamp|step)?|step|frame|sample|period|epoch|sec(ond)?s?)"
    r"([ ._-]*[(\[]?([mun]?s|sec(ond)?s?|min|h|days?|utc)[)\]]?)?"
)
_DIGITS = re.compile(r"\W*\d[\d\W]*")
_RUN = re.compile(r"(demo(nstration)?|stroke|trial|run|episode|trajectory)([ ._-]?(id|no|number))?")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Measurements:
    """The rows are in order: run after run, and within each by time."""

    sheet: Sheet
    columns: tuple[Column, ...]
    values: np.ndarray
    """A column for each of `columns`, with NaN for a gap."""
    runs: np.ndarray
    """Which run each row belongs to, from 0."""
    clock: Cells | None
    times: np.ndarray | None
    """The clock's numbers, or its dates in seconds."""
    left_out: tuple[str, ...]
    """The other columns, which hold words or only place the rows."""

    def each(self, rows: np.ndarray) -> list[np.ndarray]:
        """An array with a row for each of these, cut into the runs."""
        return np.split(rows, np.flatnonzero(np.diff(self.runs)) + 1)


def read_measurements(
    source: Source | np.ndarray,
    *,
    columns: Names = (),
    ignore: Names = (),
    time: str | None = None,
    usual_time: str | None = None,
    in_runs: bool = False,
    decimal: Decimal | None = None,
    usual: Decimal | None = None,
    header: bool | None = None,
) -> Measurements:
    """The `columns`; by default all that hold numbers, but for those that place the rows.

    With `in_runs`, a column such as `demo` parts the rows. `usual_time` is the `time` if the
    table has it; and "" says that there is none.
    """
    columns, ignore = listed(columns), listed(ignore)
    sheet = _opened(source, [*columns, *ignore, *filter(None, [time])], decimal, usual, header)
    if time is None and (usual_time == "" or sheet.has(usual_time or "")):
        time = usual_time
    names = [n for n in sheet.cells.columns if n not in map(sheet.find, ignore)]
    numeric = [name for name in names if _holds_numbers(sheet.column(name))]
    chosen = list(dict.fromkeys(map(sheet.find, columns)))
    mark = sheet.decimal_mark(chosen or numeric)
    refuse_totals(sheet.source, sheet.columns(mark), [sheet.column(n, mark) for n in numeric])
    others = [sheet.column(name, mark) for name in names if name not in chosen]

    parting = [cells for cells in others if in_runs and _RUN.fullmatch(fold(cells.name))]
    for cells in parting:
        cells.check_complete()
    keys = [cells.each(fold, object) for cells in parting] or [np.zeros(len(sheet.cells))]
    runs = pd.MultiIndex.from_arrays(keys).factorize()[0]
    clocks = [cells for cells in others if _is_clock(cells, runs)]
    calendar = [cells for unit in _CALENDAR for cells in others if fold(cells.name) == unit]
    clocks.sort(key=lambda cells: "clock" in cells.dates)  # a date comes before its time of day
    clock = next(iter(clocks or calendar[: len(calendar) == 1]), None)
    if time is not None:
        clock = sheet.column(time, sheet.decimal_mark([time])) if time else None
    times = None if clock is None else _times(clock, clocks, runs)
    if time is None and times is not None and not clocks and repeats(runs, times).any():
        clock = times = None  # such as the month alone, which comes round again
    if clock is not None and times is not None:
        fix = "give each row its own time" + ", or part the runs by a column `demo`" * in_runs
        clock.refuse(repeats(runs, times), f"comes twice: {fix}")
    order = np.lexsort([*([times] if times is not None else _by_calendar(calendar)), runs])

    placing = [*parting, *clocks, *calendar, *([] if clock is None else [clock])]
    placing += [cells for cells in others if is_named_as_id(cells.name)]
    chosen = chosen or [name for name in numeric if name not in [c.name for c in placing]]
    if not chosen:
        raise InputError(
            f"{sheet.source} has no column of measured numbers, among {listing(names)}: "
            "if one of these is, name it with --columns"
        )
    check_range("the number of measured columns", len(chosen), 1, MAX_COORDINATES)
    taken = [sheet.column(name, mark) for name in chosen]
    coding = [dataclasses.replace(column_of(c, "number"), gap_flag=False, clip=None) for c in taken]
    if dated := [column.name for column in coding if column.dates]:
        raise InputError(f"column {dated[0]!r} holds dates, and no measurements")
    values = [column.numbers(its, gaps=True) for column, its in zip(coding, taken, strict=True)]
    return Measurements(
        sheet=sheet.rows(order),
        columns=tuple(coding),
        values=np.column_stack(values).astype(float)[order],
        runs=runs[order],
        clock=None if clock is None else clock.rows(order),
        times=None if times is None else times[order],
        left_out=tuple(name for name in names if name not in chosen),
    )


def _opened(
    source: Source | np.ndarray,
    wanted: list[str],
    decimal: Decimal | None,
    usual: Decimal | None,
    header: bool | None,
) -> Sheet:
    """A table that begins with a row of numbers has no header. Its columns are called 1, 2, ..."""
    if isinstance(source, np.ndarray | pd.Series | list):
        if np.ndim(source) not in (1, 2):
            raise InputError(f"measurements need a row for each step, not {np.shape(source)}")
        source, header = pd.DataFrame(source), getattr(source, "name", None) is not None
    if isinstance(source, pd.DataFrame) and isinstance(source.index, pd.DatetimeIndex):
        source = source.rename_axis(source.index.name or "time").reset_index()

    read = functools.partial(read_sheet, source, wanted, text=(), decimal=decimal, usual=usual)
    sheet = read(header=header is not False)
    if sheet.cells.empty:
        raise InputError(f"{sheet.source} has no rows")
    if header is None and not sheet.is_named:
        names = list(sheet.cells.columns)
        is_counted = names == [str(n) for n in range(len(names))] and len(names) > 1  # by pandas
        if is_bare := all(map(marks_of, names[len(names) > 1 :])) and not is_counted:
            sheet = read(header=False)
        # A header with one name is taken for a title, and the title of one column for its header.
        top = [cells.distinct[1][0] for cells in sheet.rows(np.array([0])).columns()]
        has_name = top[0] == "" if len(top) == 2 else len(top) == 1 and not _is_number(top[0])
        if (is_bare or len(top) == 1) and has_name and not is_gap(top[-1]) and len(sheet.cells) > 1:
            cells = sheet.cells.iloc[1:].set_axis(["index", top[-1]][-len(top) :], axis=1)
            sheet = dataclasses.replace(sheet, cells=cells)
    empty = [line for line in sheet.empty_lines if line > sheet.cells.index[0]]
    sheet = dataclasses.replace(sheet, empty_lines=empty)  # in a single column, they are gaps
    return sheet.with_empty_rows() if sheet.cells.shape[1] == 1 else sheet


def _holds_numbers(cells: Cells) -> bool:
    """Most of its cells do, so that a slip among them is an error, and loses no column."""
    if not cells.is_text or cells.gaps.all():
        return not cells.gaps.all()
    known = cells.rows(np.flatnonzero(~cells.gaps)[:200])
    looks_so = known.each(lambda text: _is_number(text) or bool(_DIGITS.fullmatch(text)))
    return bool(looks_so.mean() > 0.5) and not (cells.has_words and cells.dates)


def _is_number(text: str) -> bool:
    return bool(marks_of(split_unit(text)[0]))


def _is_clock(cells: Cells, runs: np.ndarray) -> bool:
    """By its dates, or by its name. `T` or `period` may be measured, unless it is in order."""
    name = fold(cells.name)
    if cells.dates and (cells.has_words or _CLOCK.fullmatch(name)):
        return True
    if not _CLOCK.fullmatch(name) or not _holds_numbers(cells):
        return False
    rises = pd.Series(cells.numbers).groupby(runs).diff().dropna()
    is_time = cells.name == "t" or name.startswith(("time", "date"))
    return is_time or bool((rises > 0).all() or (rises < 0).all())


def _times(clock: Cells, clocks: list[Cells], runs: np.ndarray) -> np.ndarray:
    """A date may be written as 20240131, and may have the time of day in another column."""
    if not clock.dates or "clock" in clock.dates:
        return moments_in(clock, runs) + 0.0
    clock.check_complete()
    hours = [cells.seconds() for cells in clocks if "clock" in cells.dates]
    return clock.seconds() + sum(hours[:1])


def _by_calendar(calendar: list[Cells]) -> list[np.ndarray]:
    """What to sort by, the finest unit first: the year, and those below it that are numbers."""
    if not calendar or fold(calendar[0].name) != "year":
        return []
    keys = [cells.numbers for cells in calendar]
    if all(np.isfinite(key).all() for key in keys):
        return keys[::-1]
    falls = keys[0][0] > keys[0][-1]
    return [-np.arange(len(keys[0]))] if falls else []
