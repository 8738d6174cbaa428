"""The clock of a table. It orders the rows, shows holes and restarts, and can be continued."""

import dataclasses
import functools
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from tramjax.errors import InputError, warn
from tramjax.io.reading.cells import Cells, typed
from tramjax.io.reading.dates import DAY, PERIODS, month_number
from tramjax.io.reading.sheet import Sheet

NEARLY_ALL = 0.9
HOLE = 10
"""A step of over this many median steps, forwards or back, ends a recording."""
TWO_RATES = 1.5
"""The ratio of the longest to the shortest mean step at which a log is said to change its rate."""
FEWEST_UNEVEN = 20
"""The fewest steps from which an uneven clock's trend or sampling interval is trusted."""
SHORTEST_RUN = 4
"""If an ID lasts for fewer rows than this on average, the recordings' rows are interleaved."""
HOUR, MONTH = DAY / 24, PERIODS["year"] / 12
YEARS, SERIAL_DAYS, SERIAL_ORIGIN = (1500, 2200), (25_569, 73_050), "1899-12-30"
UNIX_TIMES = ((5e8, 4.2e9), (5e11, 4.2e12))
DATE_RANGES = (YEARS, SERIAL_DAYS, *UNIX_TIMES)
"""The ranges of numbers that may be dates: years, a spreadsheet's days, Unix time in s and ms."""
FINER_UNITS = {
    "year": {
        "month": (1, 10, 12),
        "quarter": (1, 4, 4),
        "week": (1, 50, 53),
        "day_of_year": (1, 360, 366),
    },
    "month": {"day": (1, 28, 31)},
    "day": {"hour": (0, 12, 23)},
    "hour": {"minute": (0, 30, 59)},
}
"""Each unit's finer units, as (least value, value to reach if the coarser one varies, greatest)."""
EARLY_ROWS = 256
RESTART_MEDIAN_STEPS = 2.5
MOVES_PER_SLIP, MOVES_PER_RESTART = 50, 4
"""A trend needs this many nonzero steps for each small step back, and for each restart."""
EVEN_WINDOWS, EVEN_SHARE = 8, 0.8
"""Evenness is judged on windows of 1/EVEN_WINDOWS of a recording, and EVEN_SHARE must agree."""
INTERVAL_TOLERANCE, MONTH_TOLERANCE = 0.15, 0.06
PIVOT_YEAR = 2050
RATE_WINDOW, MOST_RATE_WINDOWS = 50, 20


class Trend(NamedTuple):
    """How a column of numbers moves, if it moves one way."""

    rises: bool
    is_even: bool
    """Whether it keeps its pace over long windows."""
    steps: np.ndarray
    """The sizes of its ordinary steps."""
    restarts: np.ndarray
    """A mask of the rows at which it starts again."""


def trend_of(numbers: np.ndarray, starts: np.ndarray, is_expected: bool = False) -> Trend | None:
    """Return the numbers' trend, or None unless they move one way within each recording.

    Recordings begin at `starts`. A few uneven steps may go one way by chance, so they count only if
    a trend `is_expected`.
    """
    early = np.diff(numbers[:EARLY_ROWS] + 0.0)[~starts[1:EARLY_ROWS]]
    if 2 * min((early > 0).sum(), (early < 0).sum()) > max((early > 0).sum(), (early < 0).sum()):
        return None  # most columns show at once that they go both ways
    steps = np.where(starts[1:], 0, np.nan_to_num(np.diff(numbers + 0.0)))
    if len(moves := steps[steps != 0]) < 2:
        return None
    rises, median = np.median(moves) > 0, np.median(np.abs(moves))
    steps = steps if rises else -steps
    restarts = steps < -RESTART_MEDIAN_STEPS * median
    slips = (steps < 0).sum() - restarts.sum()
    if slips > len(moves) / MOVES_PER_SLIP or restarts.sum() > len(moves) / MOVES_PER_RESTART:
        return None
    # Sums over an eighth of a recording are even despite jitter, repeats and a few holes.
    plain = steps[~(starts[1:] | restarts | (steps > HOLE * median))]
    length = len(steps) / (starts.sum() + restarts.sum())
    window = max(round(length / EVEN_WINDOWS), round(len(plain) / len(moves)), 1)
    sums = pd.Series(plain).rolling(window).sum()
    slack = max(sums.median() / 4, 1.01 * median if len(plain) > 2 * len(moves) else 0)
    is_even = (abs(sums.dropna() - sums.median()) <= slack).mean() >= EVEN_SHARE
    is_exact = np.isclose(abs(moves), median, 0.01, 0).mean() > NEARLY_ALL and len(moves) > 2
    is_telling = len(moves) >= FEWEST_UNEVEN or is_exact or is_expected
    if not is_telling or (restarts.any() and not is_even):
        return None
    return Trend(bool(rises), bool(is_even), plain[plain > 0], np.append(False, restarts))


def may_be_dates(numbers: np.ndarray, ranges: Sequence[Sequence[float]] = DATE_RANGES) -> bool:
    least, most = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    return any(low <= least and most <= high for low, high in ranges)


def calendar_of(columns: Sequence[Cells]) -> dict[str, str]:
    """Return the columns that together spell a date, each with the unit that its values show."""
    dated = sorted((cells for cells in columns if cells.are_dates), key=disorder)
    days = [cells.name for cells in dated if "clock" not in cells.dates]
    hours = [cells.name for cells in dated if "clock" in cells.dates]
    if dated:
        return dict.fromkeys(days[:1] + hours[:1], "date")
    for year in (cells for cells in columns if _spans(cells, YEARS)):
        units, unit, key = {year.name: "year"}, "year", year.numbers + 0.0
        while unit in FINER_UNITS and len(np.unique(key)) < len(key):
            readings = [
                (_order_of(_finer_key(key, cells)), _ordinals(cells).max() / high, finer, n)
                for n, cells in enumerate(columns)
                for finer, (low, needed, high) in FINER_UNITS[unit].items()
                if cells.name not in units and _spans(cells, (low, high))
                if _ordinals(cells).max() >= needed or not np.ptp(key)
            ]
            if not readings or max(readings)[0] < NEARLY_ALL:
                break
            *_, unit, place = max(readings)
            units[columns[place].name], key = unit, _finer_key(key, columns[place])
        if len(units) > 1:
            return units
    return {}


def disorder(cells: Cells) -> float:
    """Return a sort key that puts first the column of dates that the rows follow best."""
    return -_order_of(next(iter(cells.dates.values()))) if cells.are_dates else 0


def _ordinals(cells: Cells) -> np.ndarray:
    """Return the column's numbers, reading words such as March and Q3 as 3."""
    return cells.each(month_number, float) if cells.has_words else cells.numbers


def _finer_key(key: np.ndarray, cells: Cells) -> np.ndarray:
    """Return a date's sort key with three more digits, which hold its next finer unit."""
    return 1000 * key + _ordinals(cells)


def _spans(cells: Cells, ends: Sequence[float]) -> bool:
    numbers = _ordinals(cells)
    return bool(may_be_dates(numbers, [ends]) and not (numbers % 1).any())


def _order_of(key: np.ndarray) -> float:
    """Return the share of the key's changes that go one way. Unique keys need no order."""
    steps = np.diff(key)
    share = max((steps > 0).sum(), (steps < 0).sum()) / max(np.count_nonzero(steps), 1)
    return max(share, NEARLY_ALL * (len(np.unique(key)) == len(key)))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Clock:
    cells: Cells
    """The clock's first column."""
    units: dict[str, str]
    """Each column's unit, as `calendar_of` gives them; empty for a single column."""
    times: np.ndarray
    """Dates in seconds since 1970, or else the column's own numbers."""
    kind: Literal["date", "time of day", "number"]
    suffix: str = ""
    """The unit written in each cell, as in `20 ms`. It has been taken off `cells`."""

    @classmethod
    def of(cls, sheet: Sheet, names: Sequence[str]) -> Self:
        first, *others = sheet.marked(names)
        suffix = first.common_unit
        first.check_unit(suffix, "the clock's other cells are")
        first = first.without(suffix)
        units = calendar_of([first, *others]) if others else {}
        made = functools.partial(cls, cells=first, units=units, kind="date", suffix=suffix)
        if "year" in units.values():
            parts = {units[c.name]: _ordinals(c) for c in (first, *others) if c.name in units}
            return made(times=_seconds_of(parts))
        if not (first.are_dates or first.words.mean() > 0.5):
            return made(times=first.finite_numbers(gaps=True) + 0.0, kind="number")
        if "clock" in first.dates:
            return made(times=first.seconds(), kind="time of day")
        # Within one day it is of no account which number is the month.
        steps = [np.diff(seconds) for seconds in first.dates.values()]
        is_moot = steps and np.array_equal(steps[0], steps[-1], equal_nan=True)
        seconds = first.seconds(next(iter(first.dates)) if is_moot else None)
        if not re.search(r"\d{4}", first.texts[0]):
            seconds = _in_one_century(seconds)
        return made(times=seconds + sum(cells.seconds() for cells in others))

    def rows(self, which: np.ndarray) -> Self:
        return dataclasses.replace(self, cells=self.cells.rows(which), times=self.times[which])

    @property
    def is_serial(self) -> bool:
        """Return whether the clock holds the whole numbers by which spreadsheets count days."""
        return self.kind == "number" and _spans(self.cells, SERIAL_DAYS)

    def dates(self, times: np.ndarray) -> pd.DatetimeIndex:
        if self.is_serial:
            return pd.to_datetime(times, unit="D", origin=SERIAL_ORIGIN)
        return pd.DatetimeIndex(np.round(times * 1e6).astype("datetime64[us]"))

    def grid(self, times: np.ndarray) -> "SamplingGrid | None":
        """Return the regular grid on which these sorted times lie, or None if they are uneven."""
        if len(times) < 2:
            return None
        ticks, step = times, np.median(np.diff(times))
        if self.kind == "date" or self.is_serial:
            ticks, step = _by_calendar(self.dates(times))
        strides = np.diff(ticks) / np.median(np.diff(ticks))
        is_whole = np.abs(strides - strides.round()) < INTERVAL_TOLERANCE
        if is_whole.mean() < NEARLY_ALL or strides.min() < 0.5 or strides.sum() > 2 * len(strides):
            return None
        places = np.append(0, strides.round().cumsum()).astype(int)
        return SamplingGrid(places, float(np.ptp(times) / places[-1]), step)

    def following(self, grid: "SamplingGrid", count: int) -> dict[str, np.ndarray | pd.Index]:
        """Return the clock's columns for the `count` rows that would follow its last."""
        name, last = self.cells.name, self.times[-1:]
        if not isinstance(grid.step, pd.offsets.BaseOffset | pd.Timedelta):
            later = last + grid.interval * np.arange(1, count + 1)
            if self.kind == "time of day":
                return {name: pd.to_timedelta(later, unit="s")}
            return {name: later.round(10) if (later % 1).any() else later.astype(int)}
        dates = pd.date_range(self.dates(last)[0], periods=count + 1, freq=grid.step, unit="us")[1:]
        if self.is_serial:
            return {name: (dates - pd.Timestamp(SERIAL_ORIGIN)).days}
        if "year" in self.units.values():
            parts = dates.isocalendar() if "week" in self.units.values() else dates
            return {name: np.asarray(getattr(parts, unit)) for name, unit in self.units.items()}
        if zone := re.search(r":\d\d[\d.]*(Z|[+-]\d\d:?\d\d)$", self.cells.texts[-1]):
            dates = dates.tz_localize("UTC").tz_convert(pd.Timestamp(f"2000-01-01T00{zone[1]}").tz)
        return {name: dates}


class SamplingGrid(NamedTuple):
    """A regular grid of sampling times."""

    places: np.ndarray
    """Each row's index on the grid. A point of the grid that has no row is a hole."""
    interval: float
    """The mean sampling interval."""
    step: "float | pd.Timedelta | pd.offsets.BaseOffset"


def _by_calendar(dates: pd.DatetimeIndex) -> tuple[np.ndarray, "pd.offsets.BaseOffset"]:
    """Return the dates counted in months, working days or seconds, and the step between two."""
    intervals = (dates[1:] - dates[:-1]).total_seconds().to_numpy()
    median, open_days = np.median(intervals), np.isin(range(7), dates.day_of_week)
    months = round(median / MONTH)
    if months and abs(median / MONTH - months) < MONTH_TOLERANCE * months and np.ptp(intervals):
        anchored = (pd.offsets.MonthEnd, pd.offsets.BMonthEnd, pd.offsets.BMonthBegin)
        fitting = (kind(months) for kind in anchored if all(map(kind().is_on_offset, dates)))
        return dates.to_period("M").asi8, next(fitting, pd.DateOffset(months=months))
    if median == DAY and not open_days.all() and (dates[-1] - dates[0]).days >= 14:
        days = dates.to_numpy().astype("datetime64[D]")
        step = pd.offsets.CustomBusinessDay(weekmask=open_days.astype(int).tolist())
        return np.busday_count(days[0], days, open_days), step
    return np.append(0, intervals.cumsum()), pd.Timedelta(seconds=median).round("us")


def _seconds_of(parts: dict[str, np.ndarray]) -> np.ndarray:
    """Return seconds since 1970 from dates' parts, keyed by unit. An ISO week means its Monday."""
    months = 12 * (parts["year"] - 1970) + parts.get("month", 3 * parts.get("quarter", 1) - 2) - 1
    days = months.astype(int).astype("datetime64[M]").astype("datetime64[D]").astype(int)
    if "week" in parts:  # the first week holds 4 January, and 1970 began on a Thursday
        days = days + 3 - (days + 6) % 7 + 7 * (parts["week"] - 1)
    hours = 24.0 * (days + parts.get("day", parts.get("day_of_year", 1)) - 1) + parts.get("hour", 0)
    return HOUR * hours + 60.0 * parts.get("minute", 0)


def _in_one_century(seconds: np.ndarray) -> np.ndarray:
    """Return dates with two-digit years moved as close together as they can be, before 2050."""
    dates = pd.to_datetime(seconds, unit="s")
    years = np.unique(dates.year.dropna())
    last = years[np.diff(years, append=years[0] + 100).argmax()]
    last -= 100 * (last >= PIVOT_YEAR)
    earlier = (dates - pd.DateOffset(years=100) - pd.Timestamp(0)).total_seconds()
    return np.where(dates.year > last, earlier, seconds)


class Arrangement(NamedTuple):
    """A table's rows, recording by recording, and within each in order of time."""

    rows: np.ndarray
    starts: np.ndarray
    """A mask of the `rows` that begin a recording."""
    times: np.ndarray | None = None
    """The times of the `rows`. They run on past midnight, and past the end of summer time."""
    notes: tuple[str, ...] = ()

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(np.union1d(0, np.flatnonzero(self.starts)), append=len(self.rows))

    @property
    def interval(self) -> float | None:
        """Return the mean sampling interval within recordings, or None if the rows are too few."""
        steps = np.diff(self.times)[~self.starts[1:]] if self.times is not None else np.zeros(0)
        return float(steps.mean()) if (steps > 0).sum() >= FEWEST_UNEVEN else None


def arrange(
    sheet: Sheet,
    recording: Sequence[str],
    clock: Clock | None,
    *,
    cuts: bool = False,
    may_reorder: bool = True,
    keep_case: bool = False,
) -> Arrangement:
    """Put the rows in order, by the columns that name their `recording` and by their `clock`.

    With `cuts`, a recording also ends where the clock starts again or jumps, and rows that are
    nearly all in order stay as they are. Otherwise a time may come only once in a recording.
    """
    owners = _owners(sheet, recording, clock, keep_case)
    rows = np.argsort(owners, kind="stable")
    starts = changes(owners[rows])
    if clock is None:
        return Arrangement(rows, starts)
    name, notes = repr(clock.cells.name), []
    steps = _steps(clock.times[rows], starts)
    if may_reorder and (steps < 0).sum() > NEARLY_ALL * np.count_nonzero(steps):
        rows = np.lexsort((-np.arange(len(rows)), owners))
        notes.append(f"the rows run backwards in {name}, and are reversed")
    times = _unwrapped(clock.rows(rows), starts)
    steps = _steps(times, starts)
    is_anew = times <= times[starts][np.cumsum(starts) - 1]
    is_disordered = ((steps < 0) & ~is_anew).sum() > (1 - NEARLY_ALL) * np.count_nonzero(steps)
    is_disordered |= (steps < 0).mean() > 1 / SHORTEST_RUN
    if cuts and not is_disordered:
        breaks, more = _breaks(clock.rows(rows), steps, is_anew)
        return Arrangement(rows, starts | breaks, times, (*notes, *more))
    if not may_reorder:
        return Arrangement(rows, starts)
    clock.cells.check_complete()
    if (steps < 0).any():
        order = np.lexsort((times, owners[rows]))
        rows, times = rows[order], times[order]
        notes.append(f"the rows are sorted by {name}")
    is_repeat = (_steps(times, starts) == 0) & ~starts
    fix = "part the recordings with --id" if cuts or recording else "pass --time none"
    clock.cells.rows(rows).refuse(is_repeat, f"comes twice: give each row its own time, or {fix}")
    return Arrangement(rows, starts, times, tuple(notes))


def intervals_of_files(sheet: Sheet, order: Arrangement) -> pd.Series:
    """Return the mean sampling interval of each file that has enough rows, by the file's name."""
    if order.times is None or not sheet.file_names:
        return pd.Series([order.interval], [sheet.source], float).dropna()
    steps = pd.Series(_steps(order.times, order.starts)[~order.starts])
    by_file = steps.groupby(np.array(sheet.file_names)[sheet.files[order.rows][~order.starts]])
    return by_file.mean()[by_file.agg(np.count_nonzero) >= FEWEST_UNEVEN]


def check_one_rate(sheet: Sheet, order: Arrangement, clock: Clock) -> None:
    """Refuse files whose clocks show different rates, since a net takes all steps as equal."""
    means = intervals_of_files(sheet, order)
    if len(means) and means.max() > TWO_RATES * means.min():
        raise InputError(
            f"{clock.cells.name!r} has steps of {means.max():.3g} in {means.idxmax()}, and of "
            f"{means.min():.3g} in {means.idxmin()}: resample them to one rate, or --ignore it"
        )


def changes(values: np.ndarray) -> np.ndarray:
    """Return a mask of the first row, and of each row that differs from the one before."""
    return np.diff(pd.factorize(values)[0], prepend=-2) != 0


def check_constant(group: Cells, starts: np.ndarray) -> None:
    group.refuse(changes(group.values) & ~starts, "differs from the group earlier in its sequence")


def _steps(times: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return np.where(starts, 0, np.nan_to_num(np.diff(times, prepend=times[0])))


def _owners(
    sheet: Sheet, recording: Sequence[str], clock: Clock | None, keep_case: bool
) -> np.ndarray:
    """Return the number of each row's recording."""
    owners = sheet.files
    for ids in map(sheet.column, recording):
        ids.check_complete()
        exact = ids.distinct[0]
        merged = pd.factorize(ids.each(lambda text: typed(text, keep_case), object))[0]
        # IDs that differ only in spelling are one recording, unless they have a time in common.
        if clock is not None and merged.max() < exact.max():
            if pd.MultiIndex.from_arrays([owners, merged, clock.times]).has_duplicates:
                merged = exact
            elif (respelt := exact != pd.Series(exact).groupby(merged).transform("first")).any():
                first = ids.first(respelt.to_numpy())
                warn(f"{first} is read as an earlier ID that differs only in spelling")
        owners = pd.factorize(owners * len(merged) + merged)[0]
    if clock is None and SHORTEST_RUN * changes(owners).sum() <= len(owners):
        return np.cumsum(changes(owners))
    return owners


def _unwrapped(clock: Clock, starts: np.ndarray) -> np.ndarray:
    """Return the times, unwrapped at midnight and at the end of summer time."""
    times = pd.Series(clock.times).ffill().bfill().to_numpy()
    steps = _steps(times, starts)
    lost = np.zeros_like(steps)
    if clock.kind == "time of day" and (steps[steps < 0] < -DAY / 2).all():
        lost = DAY * (steps < 0)
    elif clock.kind == "date" and 0 < (median := np.median(steps)) <= HOUR:
        is_set_back = (np.abs(steps - median + HOUR) < median / 2) & (times % DAY <= 3 * HOUR)
        lost = HOUR * (is_set_back & ~starts)
    return times + pd.Series(lost).groupby(np.cumsum(starts)).cumsum().to_numpy()


def _breaks(clock: Clock, steps: np.ndarray, is_anew: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Return a mask of the rows at which the clock restarts or jumps, and notes on what it does."""
    if not (steps > 0).any():
        return steps < 0, []
    far = HOLE * max(np.median(steps[steps > 0]), np.quantile(steps, 0.98, method="lower"))
    restarts, holes = (steps < -far) | ((steps < 0) & is_anew), steps > far
    findings = {
        "starts the clock again, and so a new recording": restarts,
        "follows a hole in time, and so begins a new recording": holes,
        "is a little out of order, and is left in its place": (steps < 0) & ~restarts,
    }
    notes = [clock.cells.remark(flags, words) for words, flags in findings.items() if flags.any()]
    plain = steps[~(restarts | holes)]
    windows = np.clip(np.count_nonzero(plain) // RATE_WINDOW, 1, MOST_RATE_WINDOWS)
    parts = np.array_split(plain, windows)
    means = [part.mean() for part in parts]
    if max(means) > TWO_RATES * min(means):
        notes.append(
            f"the rate of the rows changes: {clock.cells.name!r} has steps from {min(means):.3g} "
            f"to {max(means):.3g}, and the net takes them all as equal, so resample to one rate"
        )
    return restarts | holes, notes
