"""What each column of a table is for: an input, a target, the time, a recording or a group.

A flag decides first, and then the column's values. Where the values allow two readings, a name from
`NAMES` may settle it. Otherwise an error asks the user for a flag, or both readings are scored.

Start at `infer_roles`, which runs the steps of `_Inference`. A clock is a column that gives each
row's time. A recording is an unbroken sequence of rows. A group is a set of cases, such as one
person's, that is held out whole, and a case is a row, a series or a recording. A column's levels
are its distinct values, and a run is a block of consecutive rows with one value. See
docs/guide/roles.md.
"""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import scipy  # its parts load on first use

from tramjax.errors import InputError, check_range, listing
from tramjax.io.clock import (
    FEWEST_UNEVEN,
    NEARLY_ALL,
    SERIAL_DAYS,
    SHORTEST_RUN,
    UNIX_TIMES,
    Clock,
    Trend,
    arrange,
    calendar_of,
    changes,
    disorder,
    may_be_dates,
    trend_of,
)
from tramjax.io.missing import Codes, find_codes, find_null_classes
from tramjax.io.reading.cells import FEW_LEVELS, Cells, Decimal, fold
from tramjax.io.reading.sheet import Sheet

Names = str | int | Sequence[str | int]
Form = Literal["table", "series", "log", "forecast", "motion"]

NAMES = {
    "time": r"t|(.*[ ._-])?(date|time|timestamp|year)( ?[(\[_].*)?",
    "recording": r"(run|demo|stroke)([ ._-]?id)?",
    "group": r"patient|person|subject|.+[ ._-]id",
    # Six letters before a joined "id" take customerid, and spare words such as valid and liquid.
    "id": r"(.*[ ._-])?(id|index)|[a-z]{6,}id|row[ ._]?names|(column|unnamed:) \d+",
    "coordinate": r"[xyz]",
    "time with no unit": r"t|(.*[ ._-])?(time|timestamp)",
}
"""The patterns of the only column names that suggest a role, in any letter case."""
SECONDS_PER_UNIT = {
    "ns|nanos|nanoseconds?": 1e-9,
    "us|μs|micros|microseconds?": 1e-6,
    "ms|millis|milliseconds?": 1e-3,
    "s|secs?|seconds?": 1.0,
    "mins?|minutes?": 60.0,
    "(?<!^)h|hrs?|hours?": 3600.0,
    "(?<!^)d|days?": 86400.0,
}
"""The units in which a clock's name or cells may end, as `time (ms)` and `20 ms` do.

A column called just h or d is more likely a height or a distance.
"""
FLAGS = {"time": "--time", "recording": "--id", "group": "--group"}
FEWEST_GROUPS, FEWEST_TIMES = 3, 10
"""A group needs FEWEST_GROUPS levels, and a time that orders the cases needs FEWEST_TIMES."""
GROUP_THRESHOLDS = ((8, 0.5), (4, 0.95))
"""Pairs of (fewest levels, share of the target's variance explained) that suggest a group."""
MANY_GROUPS, BEYOND_ORDER = 20, 0.15
"""A column with MANY_GROUPS levels suggests a group if its single levels explain a larger share of
the target than ten ranges of them do, by BEYOND_ORDER."""
LONG_RUN = 20
"""A column that keeps each value for this many rows may name recordings."""
SHORTEST_SERIES = 40
"""The fewest rows that count as a series to forecast."""
FEW_RESTARTS = 3
"""A counter that starts again more often than this wraps round, and makes a poor clock."""
JUMP_RATIO = 5
"""Between two demonstrations, the point moves over this many times its upper-quartile step."""
NEW_LABEL_SHARE = 0.25
"""A rising number names recordings if the target changes at this share of its increments."""
SECONDS_RANGE = (0, 59)
"""A column with this range holds seconds, so a slow counter beside it holds the minutes."""
RUN_TOLERANCE = 0.25
"""Runs are regular if their lengths differ by at most this share of the median, or by one row."""
NEAR_ZERO_DIVISOR = 20
"""A column starts near zero if its first values are smaller than its range divided by this."""
SHARED_TIMES, ROWS_PER_SERIES = 1 / 3, 4
"""Series may be mixed if SHARED_TIMES of the times repeat. Each needs ROWS_PER_SERIES rows."""
MOST_LEVELS_PER_CASE = 0.8
"""A column with more levels than this share of the cases repeats too seldom to be a group."""
STEP_TOLERANCE, EVEN_SHARE = 0.15, 2 / 3
"""Years or days are even if over EVEN_SHARE of steps are within STEP_TOLERANCE of the median."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags:
    """The options that describe a table's columns. Every reader takes them as keywords."""

    target: Names = ()
    columns: Names = ()
    """The measurements of a forecast or a motion; by default, all columns that hold numbers."""
    time: str | int | None = None
    """The clock, or "none". A log is ordered by it, and a table's latest rows are held out."""
    id: str | int | None = None
    """The column that says which recording or series a row belongs to, or "none"."""
    group: str | int | None = None
    """The column of groups, such as people or machines, to hold out whole; or "none"."""
    ignore: Names = ()
    """Columns to leave out."""
    category: Names = ()
    """Columns to read as categories, with their levels as they were typed."""
    number: Names = ()
    """Columns to read as numbers, whatever they look like."""
    missing: Names | float = ()
    """The codes that stand for a missing value, or "none". By default they are looked for."""
    decimal: Decimal | None = None
    """The decimal mark, where the numbers leave it open."""
    keep_case: bool = False
    """Whether categories that differ only in letter case are told apart."""
    header: bool | None = None
    """Whether a row names the columns. If False, they are called 1, 2, ..."""


class Suspect(NamedTuple):
    """A column that may be a group or the time. `fit` also scores with it in that role."""

    column: str
    role: Literal["group", "time"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Roles:
    """What the columns are for. A table's dates may be both its time and an input."""

    inputs: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    time: tuple[str, ...] = ()
    """One column, or several that spell a date between them."""
    recording: tuple[str, ...] = ()
    """The columns whose changes begin a recording, with the one that changes most often first."""
    group: str | None = None
    ignored: tuple[str, ...] = ()
    suspects: tuple[Suspect, ...] = ()
    may_reorder: bool = True
    """Whether the clock may sort the rows. In a log, one that was only seen to rise may not."""
    takes: bool = False
    """Whether each empty line begins a new recording."""
    missing: Codes = dataclasses.field(default_factory=dict)
    classes: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """The spelling of `null` in each target where that word is a class, and not a gap."""
    reasons: tuple[str, ...] = ()
    """A sentence for each decision, with the flag that overrules it."""


def listed(names: Names | float | Sequence[str | int | None] | None) -> list[str]:
    """Return the names, without any None, as text, since a column's name may be a number."""
    return [str(name) for name in np.array(names, object).ravel() if name is not None]


def is_named(cells: Cells, *roles: str) -> bool:
    """Return whether the column's name matches the pattern in `NAMES` of any of these roles."""
    return any(re.fullmatch(NAMES[role], fold(cells.name)) for role in roles)


def sample_rate_of(
    sheet: Sheet, clock: Clock | None, interval: float | None, given: float | None
) -> tuple[float | None, list[str]]:
    """Return the sample rate in Hz, or None if it is unknown, and a note on its source.

    `interval` is the sampling interval in the clock's own unit, and `given` is the user's rate.
    """
    check_range("the sample rate", given, 1e-9, 1e12)
    rate, source = given, "--sample-rate says"
    if rate is None and sheet.sample_rate:
        rate, source = sheet.sample_rate, "the files say"
    elif rate is None and clock and interval:
        unit, source = _seconds_per_unit(clock), f"{clock.cells.name!r} shows"
        if unit is None and interval < 1 and is_named(clock.cells, "time with no unit"):
            unit = None if clock.is_serial else 1.0
            source += " if it is in seconds"
        rate = 1 / (interval * unit) if unit else None
        source += " (--sample-rate overrules that)"
    return rate, [f"sample rate: {rate:,.5g} Hz, as {source}"] if rate else []


def _seconds_per_unit(clock: Clock) -> float | None:
    """Return the clock's unit in seconds, or None if neither its name nor its values show it."""
    if clock.kind != "number":
        return 1.0
    name = fold(f"{clock.cells.name} {clock.suffix}")
    for spellings, seconds in SECONDS_PER_UNIT.items():
        if re.fullmatch(rf"(.*[ ._(\[/-])?({spellings})\W*", name):
            return seconds
    for ends, seconds in zip(UNIX_TIMES, (1.0, 1e-3), strict=True):
        if may_be_dates(clock.times, [ends]):
            return seconds
    return None


def infer_roles(sheet: Sheet, flags: Flags, form: Form) -> Roles:
    """Return the roles of a sheet's columns, for this form of data."""
    inference = _Inference(sheet, flags, form)
    if form in ("log", "forecast", "motion"):  # the rows are steps in time
        inference.find_dates()
        inference.find_recordings()
        inference.find_counters()
        inference.refuse_mixed_series()
        inference.ignore_unusable_columns()
    if form in ("table", "series", "log"):  # some cases will be held out
        columns = inference.constant_in_each_case()
        inference.find_group(columns)
        inference.find_order(columns)
    return inference.roles()


class _Inference:
    """The roles found so far. Each step takes columns out of `free`, and the rest are the inputs.

    `time`, `recording`, `group` and `ignored` list the columns of each role, and `kept` those that
    a flag keeps as inputs. `rows` orders the rows by recording, and `starts` is a mask of the
    positions in that order at which a recording begins.
    """

    def __init__(self, sheet: Sheet, flags: Flags, form: Form) -> None:
        self.sheet, self.flags, self.form = sheet, flags, form
        self.reasons: list[str] = []
        self.suspects: list[Suspect] = []
        self.may_reorder = True
        self.keep_flag = "columns" if form in ("forecast", "motion") else "number"
        self.kept = self._named(flags.columns, flags.number, flags.category)
        self.targets, self.ignored = self._named(flags.target), self._named(flags.ignore)
        self.time = self._flagged("time", flags.time)
        self.recording = self._flagged("recording", flags.id)
        self.group = self._flagged("group", flags.group)
        placed = {*self.targets, *self.ignored, *self.recording, *self.group, *self.kept}
        self.ignored += [name for name in sheet.from_path if name not in placed]
        if set(self.time) & set(self.recording):
            raise InputError("the ID and the time must be different columns")
        taken = {*self.targets, *self.ignored, *self.time, *self.recording, *self.group}
        names = [name for name in sheet.cells.columns.tolist() if name not in taken]
        mark = sheet.decimal_mark(self._named(flags.columns) or names + self.targets)
        self.free = {name: _as_numbers(sheet.column(name, mark)) for name in names}
        self.target_cells = [sheet.column(name, mark) for name in self.targets]
        self.rows, self.starts, *_ = arrange(sheet, self.recording, None)

    def _named(self, *given: Names) -> list[str]:
        """Return the sheet's own spellings of these columns' names, without repeats."""
        return list(dict.fromkeys(self.sheet.find(n) for names in given for n in listed(names)))

    def _flagged(self, role: str, name: str | int | None) -> list[str]:
        """Return the column that a flag gives this role, if any, and record the reason."""
        if name is None or (name == "none" and not self.sheet.has("none")):
            return []
        self.reasons.append(f"{role}: {self.sheet.find(str(name))!r}, as {FLAGS[role]} says")
        return self._named(name)

    def _take(self, role: str, names: Sequence[str], why: str) -> None:
        """Give these columns a role, and say why. They leave the inputs, except a table's time."""
        columns_of = {
            "time": self.time,
            "recording": self.recording,
            "group": self.group,
            "ignored": self.ignored,
        }
        columns_of[role].extend(names)
        remedies = [f"{FLAGS[role]} COLUMN or none overrules that"] if role in FLAGS else []
        if (role, self.form) != ("time", "table"):
            leaving = [self.free.pop(name) for name in names if name in self.free]
            if leaving and self.form != "series" and leaving[0].holds_numbers:
                remedies.append(f"--{self.keep_flag} {names[0]!r} keeps it as a measurement")
        advice = f" ({'; '.join(remedies)})" if remedies else ""
        self.reasons.append(f"{role}: {listing(names)}, since {why}{advice}")

    def _suspect(self, name: str, role: Literal["group", "time"], why: str) -> None:
        """Record that a column may have this role, so that `fit` gives a second score."""
        self.suspects.append(Suspect(name, role))
        self.reasons.append(
            f"{name!r} may be a {role}, since {why}, so a second score takes it for one (--{role} "
            f"{name!r} or --{role} none settles that)"
        )

    @property
    def _undecided(self) -> list[Cells]:
        """Return the free columns that no flag keeps, with their rows ordered by recording."""
        return [cells.rows(self.rows) for n, cells in self.free.items() if n not in self.kept]

    @property
    def _numeric(self) -> list[str]:
        return [name for name, cells in self.free.items() if cells.holds_numbers]

    @property
    def _seeks_time(self) -> bool:
        return self.flags.time is None and not self.time

    def find_dates(self) -> None:
        """Take as the time any columns that spell a date, unless a flag has decided."""
        if self._seeks_time and (units := calendar_of(self._undecided)):
            self._take("time", list(units), "it holds dates or times")

    def find_recordings(self) -> None:
        """Find the columns that name recordings, among labels in runs, from coarse to fine."""
        if self.flags.id is not None:
            return
        # A clock that starts again shows where recordings begin, and so which column names them.
        clocks = [c.numbers for c in self._undecided if not _has_runs(c)]
        clocks += [Clock.of(self.sheet, self.time).times] if self.time else []
        trends = filter(None, (trend_of(numbers, self.starts) for numbers in clocks))
        restarts = np.any([self.starts, *(trend.restarts for trend in trends)], axis=0)
        labels = (c for c in self._undecided if _are_labels(c))
        steady = [c for c in labels if _has_runs(c) and not c.gaps.any()]
        outer_starts = self.starts
        for cells in sorted(steady, key=lambda cells: changes(cells.values).sum()):
            if why := self._why_recordings(cells, outer_starts, restarts):
                outer_starts = outer_starts | changes(cells.values)
                self._take("recording", [cells.name], why)
        self.recording.reverse()
        self.rows, self.starts, *_ = arrange(self.sheet, self.recording, None)

    def _why_recordings(self, cells: Cells, outer_starts: np.ndarray, restarts: np.ndarray) -> str:
        """Return the reason why this column names the recordings, or "" if it doesn't.

        `outer_starts` masks the rows at which a file or a coarser recording begins, and `restarts`
        those at which a file or a clock begins again.
        """
        begins, levels = changes(cells.values), cells.levels
        is_aligned = levels > 1 and not (begins & ~restarts).any()
        if self.form != "forecast" and levels >= FEWEST_GROUPS and self._is_coarse_time(cells):
            return ""
        # In a log, a value that comes back is a setting or a person, and not a recording's name.
        if is_aligned and (levels == begins.sum() or self.form != "log"):
            return "it changes only where a file or a clock begins again"
        if self.form == "forecast":
            return self._why_separate_series(cells, begins)
        if self.form == "motion":
            return self._why_demonstrations(cells, begins)
        return self._why_log_recordings(cells, begins, outer_starts, is_aligned)

    def _why_separate_series(self, cells: Cells, begins: np.ndarray) -> str:
        """Judge a forecast's column, such as `shop` where each shop's sales follow the last's."""
        runs = _run_lengths(begins)
        is_long = cells.levels == len(runs) > 1 and np.median(runs) >= SHORTEST_SERIES
        others = (c.numbers for c in self._undecided if c.name != cells.name)
        has_clock = self.time or any(trend_of(numbers, self.starts) for numbers in others)
        return "it is constant in long runs" if is_long and not has_clock else ""

    def _why_demonstrations(self, cells: Cells, begins: np.ndarray) -> str:
        """Judge a motion's column, such as `attempt`, which changes as the hand jumps back."""
        if cells.levels > 1 and self._jumps_at(begins, cells.name):
            return "the motion begins anew wherever it changes"
        if is_named(cells, "recording"):
            return "it is constant in runs, and is named as one"
        is_constant_id = cells.levels == 1 and cells.name == self.sheet.cells.columns[0]
        return "it comes first, and never changes" if is_constant_id else ""

    def _why_log_recordings(
        self, cells: Cells, begins: np.ndarray, outer_starts: np.ndarray, is_aligned: bool
    ) -> str:
        """Judge a log's column: `trial` goes 1, 2, 3 in long runs, where `door` goes 0, 1, 0."""
        if is_named(cells, "recording"):
            return "it is constant in runs, and is named as one"
        # A sensor's values recur. A recording's number does so only if its numbering restarts.
        is_renumbered = not cells.has_words and len(np.unique(cells.values[outer_starts])) == 1
        # If each file counts from the same number, a value need only be unique within its file.
        numbering = np.cumsum(outer_starts & is_renumbered)
        pairs = pd.MultiIndex.from_arrays([numbering, cells.values])[begins]
        if cells.levels == 1 or is_aligned or pairs.has_duplicates:
            return ""
        if is_named(cells, "group") or self._runs_are_recordings(cells, begins):
            return "it is constant in long runs"
        return ""

    def _is_coarse_time(self, cells: Cells) -> bool:
        """Return whether the column counts whole seconds or minutes, or falls like a battery."""
        trend = self._trend(cells)
        if trend is None or is_named(cells, "recording", "group"):
            return False
        finer = (c.numbers for c in self._undecided if c.name != cells.name and c.are_whole)
        has_seconds = any((numbers.min(), numbers.max()) == SECONDS_RANGE for numbers in finer)
        runs_down = self.form == "log" and not trend.rises and cells.levels >= FEWEST_TIMES
        return (
            has_seconds
            or runs_down
            or is_named(cells, "time")
            or may_be_dates(cells.numbers, UNIX_TIMES)
        )

    def _runs_are_recordings(self, cells: Cells, begins: np.ndarray) -> bool:
        """Return whether a log's column, whose values never recur, names recordings.

        It may instead be a slow clock or an input. Raise InputError if the values leave that open.
        """
        runs = _run_lengths(begins)
        levels, median_run = cells.levels, np.median(runs)
        if len(runs) == 2 and runs.min() >= LONG_RUN:
            raise _ambiguous(
                cells, "changes only once", id="names two recordings", category="is an input"
            )
        # If no other column varies as a sensor does, short runs too may be recordings.
        has_sensor = any(_has_many_levels(c) for c in self._undecided if c.name != cells.name)
        slack = max(RUN_TOLERANCE * median_run, 1)
        is_regular = levels >= FEWEST_TIMES and np.ptp(runs[1:-1]) <= slack
        if not (is_regular and trend_of(cells.numbers, self.starts)):
            return levels > 2 and (median_run >= LONG_RUN or not has_sensor)
        if (
            median_run >= SHORTEST_RUN
            and changes(self.target_cells[0].values)[begins].mean() > NEW_LABEL_SHARE
        ):
            return True
        # Many short runs of a rising number are a coarse clock, such as whole seconds.
        if may_be_dates(cells.numbers) or (has_sensor and levels > median_run):
            return False
        doubt = f"increases every {median_run:,.0f} rows"
        raise _ambiguous(
            cells,
            doubt,
            time="is a slow clock",
            id="numbers the recordings",
            number="is a measurement",
        )

    def _jumps_at(self, begins: np.ndarray, marker: str) -> bool:
        """Return whether a motion's point jumps at `begins`, where the column `marker` changes."""
        others = {name: self.free[name].numbers for name in self._numeric if name != marker}
        points = pd.DataFrame(others, range(len(begins)))
        moves = ((points.diff() / points.std()) ** 2).sum(axis=1).to_numpy()[1:] ** 0.5
        between, within = moves[begins[1:]], moves[~begins[1:]]
        return bool(np.median(between) > JUMP_RATIO * np.quantile(within, 0.75))

    def find_counters(self) -> None:
        """Take the best monotonic column as the clock, if none is known; ignore other counters."""
        counters = [cells for cells in self._undecided if self._measures_time(cells)]
        if self.form != "log" and len(counters) == len(self._numeric):
            counters = counters[:-1]  # something must be left to learn
        counters.sort(key=self._clock_rank)
        for cells in counters:
            trend = self._trend(cells)
            is_time = may_be_dates(cells.numbers) or is_named(cells, "time")
            restarts = trend.restarts.sum() if trend else 0
            is_cycle = self.form == "forecast" and restarts * SHORTEST_SERIES > len(self.rows)
            if self._seeks_time and not is_cycle:
                self._take_clock(cells, trend)
            elif self.form != "forecast" or is_time or _is_count(cells, self.starts):
                self._take("ignored", [cells.name], "it only moves one way, as a clock does")

    def _clock_rank(self, cells: Cells) -> tuple[bool, ...]:
        """Return a sort key that puts the best clock first.

        A good clock is named as one, rises, seldom wraps round, and jumps where rows are missing,
        which a mere count of the rows can't do.
        """
        trend = self._trend(cells)
        wraps = bool(trend and trend.restarts.sum() > FEW_RESTARTS)
        counts_rows = bool((np.abs(np.diff(cells.numbers))[~self.starts[1:]] == 1).all())
        return not is_named(cells, "time"), not (trend and trend.rises), wraps, counts_rows

    def _trend(self, cells: Cells) -> Trend | None:
        is_expected = is_named(cells, "time") or may_be_dates(cells.numbers)
        return trend_of(cells.numbers, self.starts, is_expected)

    def _measures_time(self, cells: Cells) -> bool:
        """Return whether the column is a clock or a counter. Raise InputError if in doubt."""
        trend, is_date_sized = self._trend(cells), may_be_dates(cells.numbers)
        is_evident = is_named(cells, "time") or is_date_sized
        if trend is None:
            is_shuffled = self._seeks_time and _is_shuffled_count(cells, self.starts)
            if is_shuffled and not is_evident:
                raise _ambiguous(
                    cells, "counts, but out of order", time="is the time", ignore="is an ID"
                )
            return is_shuffled
        is_slow = LONG_RUN * changes(cells.values).sum() <= len(self.rows)
        if is_slow and cells.levels < FEWEST_TIMES:
            return False
        if self.form == "log" or is_named(cells, "time"):
            return True
        # A motion's coordinate, or the series of a forecast, may also move one way.
        if is_named(cells, "coordinate") and self.form == "motion":
            return False
        if self.form == "motion" and not (is_date_sized or _is_count(cells, self.starts)):
            return self._is_motion_clock(cells, trend)
        is_first = cells.name == next(iter(self.free)) and len(self._numeric) > 1
        if is_first and self._seeks_time and not (trend.is_even or is_date_sized):
            doubt = "only moves one way, in uneven steps"
            raise _ambiguous(cells, doubt, time="is the time", columns="is one of the measurements")
        return trend.is_even or (is_first and is_date_sized)

    def _is_motion_clock(self, cells: Cells, trend: Trend) -> bool:
        """Return whether a monotonic column is a motion's clock, and not a coordinate.

        A coordinate too may move steadily, but it goes from different starts to one goal.
        """
        firsts, lasts = cells.numbers[self.starts], cells.numbers[np.roll(self.starts, -1)]
        is_near_zero = np.abs(firsts).max() < np.ptp(cells.numbers) / NEAR_ZERO_DIVISOR
        if not trend.rises or len(self._numeric) < 2:
            return False
        if len(firsts) > 1 and (firsts[1:] > lasts[:-1]).all():
            return True
        is_jittery = np.abs(np.diff(trend.steps)).mean() > trend.steps.std()  # motion is smooth
        if not (trend.is_even or is_jittery):
            return False
        if np.ptp(lasts) < np.ptp(firsts) / 2 and not is_near_zero:  # it converges on a goal
            return False
        if is_near_zero or not self._seeks_time:
            return bool(is_near_zero)
        raise _ambiguous(cells, "rises steadily", time="is the time", columns="is a coordinate")

    def _take_clock(self, cells: Cells, trend: Trend | None) -> None:
        """Take the column as the time. Raise InputError if it falls, and may be a countdown."""
        if trend and trend.rises:
            # In a log it may be a sensor's after all, so it sorts rows only if named as the time.
            self.may_reorder = self.form != "log" or is_named(cells, "time")
        elif trend and not (is_named(cells, "time") or _is_dated(cells)):
            choices = {"time": "is the time, newest first", "ignore": "is a countdown"}
            choices[self.keep_flag] = "is a measurement"
            raise _ambiguous(cells, "only falls", **choices)
        self._take("time", [cells.name], "it moves one way" if trend else "it counts the rows")

    def refuse_mixed_series(self) -> None:
        """Raise InputError if the rows mix several series, interleaved or one after another."""
        if self.form == "forecast" and self.recording:
            is_short = len(self.rows) < self.starts.sum() * SHORTEST_SERIES
            if self.time or not (is_short and self.sheet.column(self.recording[0]).holds_numbers):
                raise _several_series_error(self.recording[0])
            self.recording, self.ignored = [], self.ignored + self.recording  # such as the months
        if not self.time or self.flags.id is not None:
            return
        keys = [np.cumsum(self.starts), Clock.of(self.sheet, self.time).times[self.rows]]
        is_shared = pd.MultiIndex.from_arrays(keys).duplicated().mean() >= SHARED_TIMES
        for cells in (self.sheet.column(n).rows(self.rows) for n in [*self.free, *self.ignored]):
            if not (_are_labels(cells) and 1 < cells.levels <= len(self.rows) / ROWS_PER_SERIES):
                continue
            is_key = (
                is_shared and not pd.MultiIndex.from_arrays([*keys, cells.codes]).has_duplicates
            )
            is_interleaved = (cells.codes[cells.levels :] == cells.codes[: -cells.levels]).all()
            if is_key or (is_interleaved and cells.has_words and self.form == "log"):
                if self.form == "forecast":
                    raise _several_series_error(cells.name)
                if cells.name not in self.kept + self.ignored and not _has_many_levels(cells):
                    doubt = "alternates, as if its rows were of several recordings"
                    raise _ambiguous(cells, doubt, id="names recordings", category="is an input")

    def ignore_unusable_columns(self) -> None:
        """Ignore other dates, a log's constant columns, and the text of a forecast or a motion."""
        for cells in self._undecided:
            if cells.are_dates:
                self._take("ignored", [cells.name], "it holds dates")
            elif self.form != "log" and not cells.holds_numbers:
                self._take("ignored", [cells.name], "it holds no numbers")
            elif self.form == "log" and not changes(cells.values)[1:].any():
                self._take("ignored", [cells.name], "it never changes")

    def constant_in_each_case(self) -> list[Cells]:
        """Return the columns, inputs or not, that might group the cases, with one cell a case."""
        if self.form == "log":
            clock = Clock.of(self.sheet, self.time) if self.time else None
            how = {"cuts": True, "may_reorder": self.may_reorder}
            self.rows, self.starts, *_ = arrange(self.sheet, self.recording, clock, **how)
        non_inputs = self.ignored + (self.recording if self.flags.id is None else [])
        columns = [self.sheet.column(name, self.sheet.decimal or ".") for name in non_inputs]
        columns += self.free.values()
        if self.form != "log" and not self.recording:
            return columns
        steady = [c for c in columns if not (changes(c.values[self.rows]) & ~self.starts).any()]
        return [cells.rows(self.rows[self.starts]) for cells in steady]

    def find_group(self, columns: Sequence[Cells]) -> None:
        """Take a clear group column, or else record the likeliest one as a suspect.

        Values alone can't tell a group from a true cause. Only the first target is looked at.
        """
        if self.flags.group is not None or (self.time and self.form == "table"):
            return
        candidates = [c for c in columns if _are_labels(c) and _has_groups(c) and not _is_dated(c)]
        target, suspicion = _centred_target(self.target_cells[0]), {}
        squares = (target**2).sum(axis=1)
        for cells in sorted(candidates, key=lambda cells: cells.levels):
            name, levels, has_name = cells.name, cells.levels, is_named(cells, "group")
            if name not in self.free:
                is_likely = has_name or levels >= GROUP_THRESHOLDS[0][0] or name in self.recording
                is_from_path = name in self.sheet.from_path
                if (is_likely or is_from_path) and self._shares_classes(name):
                    if is_likely or fold(name) == "group":
                        return self._take("group", [name], "it is no input, and its values repeat")
                    suspicion[name] = 1.0
                continue
            if self.form == "table":
                share = _explained_variance(cells.codes, target, squares)
                is_suspect = any(levels >= n and share > least for n, least in GROUP_THRESHOLDS)
                if not is_suspect and levels >= MANY_GROUPS and share > BEYOND_ORDER:
                    by_order = _explained_variance(_range_bins(cells), target, squares)
                    is_suspect = share - by_order > BEYOND_ORDER
            else:  # a value that a whole recording keeps is no ordinary measurement
                share, is_suspect = 1, has_name or self.form == "log" or bool(self.recording)
            if is_suspect and has_name and name not in self.kept:
                return self._take("group", [name], "its values repeat, and it is named as one")
            if is_suspect or has_name:
                suspicion[name] = share + 1 if has_name else share  # a name outranks any share
        if suspicion:
            self._suspect(max(suspicion, key=suspicion.__getitem__), "group", "its values repeat")

    def _shares_classes(self, name: str) -> bool:
        """Return whether holding out whole levels of a log's column leaves each class learnable."""
        target, levels = self.target_cells[0], self.sheet.column(name).distinct[0]
        if self.form != "log" or _has_many_levels(target):
            return True
        counts = pd.Series(levels[~target.gaps]).groupby(target.distinct[0][~target.gaps]).nunique()
        return bool(counts.median() >= FEWEST_GROUPS)

    def find_order(self, columns: Sequence[Cells]) -> None:
        """Take dates as the time of the cases. Only suspect other numbers that the rows follow."""
        if not self._seeks_time or self.group or self.form == "log":
            return
        doubtful = {}
        for cells in sorted(columns, key=disorder):
            trend = trend_of(cells.numbers, np.arange(len(cells.lines)) == 0)
            may_be_time = trend or cells.are_dates or _may_be_shuffled_dates(cells)
            if not may_be_time or cells.levels < FEWEST_TIMES:
                continue
            if "clock" in cells.dates and (np.diff(cells.dates["clock"]) < 0).any():
                continue  # times of day that go up and down are of different days
            if cells.name in self.ignored and cells.are_dates and not _are_plain_dates(cells):
                continue
            has_name = is_named(cells, "time") and not (trend and trend.restarts.any())
            if has_name or _is_dated(cells):
                return self._take(
                    "time", [cells.name], "it dates the rows; the latest are held out"
                )
            if cells.name in self.free and cells.name not in dict(self.suspects):
                doubtful[cells.name] = cells.levels
        if doubtful:
            finest = max(doubtful, key=doubtful.__getitem__)
            self._suspect(finest, "time", "the rows follow its order, or it may hold dates")

    def roles(self) -> Roles:
        """Return the roles found, with the missing-value codes of the inputs and targets."""
        inputs = self._named(self.flags.columns) or list(self.free)
        given = listed(self.flags.missing)
        as_typed = [] if given else self._named(self.flags.category)
        used = self.sheet.marked([name for name in inputs + self.targets if name not in as_typed])
        codes, code_notes = find_codes(used, given)
        classes, class_notes = find_null_classes(self.target_cells, codes)
        return Roles(
            inputs=tuple(inputs),
            targets=tuple(self.targets),
            time=tuple(self.time),
            recording=tuple(self.recording),
            group=next(iter(self.group), None),
            ignored=tuple(self.ignored),
            suspects=tuple(self.suspects),
            may_reorder=self.may_reorder,
            missing=codes,
            classes=classes,
            reasons=(*self.reasons, *code_notes, *class_notes),
        )


def _ambiguous(cells: Cells, doubt: str, **flags: str) -> InputError:
    """Return an error that states the doubt, and offers a flag for each reading of the column."""
    choices = [f"--{flag} {cells.name!r} if it {case}" for flag, case in flags.items()]
    return InputError(f"column {cells.name!r} {doubt}: pass {', or '.join(choices)}")


def _several_series_error(name: str) -> InputError:
    return InputError(
        f"column {name!r} parts the table into several series, and a forecast continues one: keep "
        f"the rows of one {name!r}, or give each series a column of its own"
    )


def _as_numbers(cells: Cells) -> Cells:
    """Drop the unit from cells such as `20 ms`. A few codes such as 1A and 2A stay words."""
    if cells.has_words and _has_many_levels(cells):
        return cells.without(cells.common_unit)
    return cells


def _are_labels(cells: Cells) -> bool:
    return cells.has_words or cells.are_whole


def _has_runs(cells: Cells) -> bool:
    return 2 * changes(cells.values).sum() <= len(cells.values)


def _run_lengths(begins: np.ndarray) -> np.ndarray:
    return np.diff(np.flatnonzero(begins), append=len(begins))


def _has_many_levels(cells: Cells) -> bool:
    return cells.levels > FEW_LEVELS


def _has_groups(cells: Cells) -> bool:
    return FEWEST_GROUPS <= cells.levels <= MOST_LEVELS_PER_CASE * len(cells.values)


def _is_dated(cells: Cells) -> bool:
    """Return whether the column holds dates, or date-sized numbers that move as a clock does."""
    if cells.are_dates or not may_be_dates(cells.numbers):
        return cells.are_dates
    trend = trend_of(cells.numbers, np.arange(len(cells.lines)) == 0, is_expected=True)
    if trend is None or may_be_dates(cells.numbers, UNIX_TIMES):
        return trend is not None
    is_even = np.abs(trend.steps / np.median(trend.steps) - 1) < STEP_TOLERANCE
    return bool(is_even.mean() > EVEN_SHARE)


def _are_plain_dates(cells: Cells) -> bool:
    """Return whether the dates have only one reading, and every cell is a date or a gap."""
    first, *others = cells.dates.values()
    return not others and bool((np.isnan(first) == cells.gaps).all())


def _may_be_shuffled_dates(cells: Cells) -> bool:
    """Return whether the numbers are sized as Unix times, or as days of which over half occur."""
    if may_be_dates(cells.numbers, [SERIAL_DAYS]):
        return cells.are_whole and 2 * cells.levels > np.ptp(cells.numbers)
    return may_be_dates(cells.numbers, UNIX_TIMES)


def _is_count(cells: Cells, starts: np.ndarray) -> bool:
    """Return whether the column holds whole numbers that nearly always step by 0 or 1."""
    steps = np.abs(np.diff(cells.numbers))[~starts[1:]]
    return cells.are_whole and bool(np.isin(steps, (0, 1)).mean() > NEARLY_ALL)


def _is_shuffled_count(cells: Cells, starts: np.ndarray) -> bool:
    """Return whether each recording's numbers all differ, and are evenly spaced once sorted."""
    steps = np.diff(cells.numbers[np.lexsort((cells.numbers, np.cumsum(starts)))])[~starts[1:]]
    if len(steps) < FEWEST_UNEVEN or not steps.min() > 0:
        return False
    return bool(np.isclose(steps, steps.min(), atol=0).mean() > NEARLY_ALL)


def _centred_target(target: Cells) -> np.ndarray:
    """Return the target, centred: its ranks if numeric, or else its common classes, one-hot."""
    if target.holds_numbers and (not target.are_whole or _has_many_levels(target)):
        values = pd.Series(target.numbers).rank(pct=True).fillna(0.5).to_numpy()[:, None]
    else:
        values = target.codes[:, None] == np.argsort(-np.bincount(target.codes))[:FEW_LEVELS]
    return values - values.mean(axis=0)


def _range_bins(cells: Cells) -> np.ndarray:
    """Return which tenth of the column's range each number is in. Words count as zero."""
    return pd.factorize(pd.cut(np.nan_to_num(cells.numbers), 10))[0]


def _explained_variance(codes: np.ndarray, target: np.ndarray, squares: np.ndarray) -> float:
    """Return the leave-one-out share of the target's variance that the levels' means explain.

    `codes` gives each case's level, and `squares` the squared norm of its centred `target`.
    """
    count, sizes = len(squares), np.bincount(codes)
    sums = scipy.sparse.csc_array((np.ones(count), codes, np.arange(count + 1))) @ target
    total = np.bincount(codes, squares)
    within = (total - (sums**2).sum(axis=1) / sizes) * (sizes / np.maximum(sizes - 1, 1)) ** 2
    return 1 - np.where(sizes > 1, within, total).sum() / max(total.sum(), 1e-9)
