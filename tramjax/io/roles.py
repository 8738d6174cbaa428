"""What each column of a table is for: an input, a target, the time, a recording or a group.

A flag decides first, and then the column's values. Where those allow two readings, a name from
`NAMES` may settle it. Otherwise the user is asked, or both readings are scored.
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
    "id": r"(.*[ ._-])?(id|index)|[a-z]{6,}id|row[ ._]?names|(column|unnamed:) \d+",
    "coordinate": r"[xyz]",
    "seconds": r"(.*[ ._(\[-])?(s|secs?|seconds)\W?",
    "milliseconds": r"(.*[ ._(\[-])?(ms|millis|milliseconds)\W*",
    "microseconds": r"(.*[ ._(\[-])?(us|μs|micros|microseconds)\W*",
}
"""The only names that mean anything, in any letter case."""
UNITS = {"seconds": 1.0, "milliseconds": 1e-3, "microseconds": 1e-6}
FLAGS = {"time": "--time", "recording": "--id", "group": "--group"}
FEWEST_GROUPS, FEWEST_TIMES = 3, 10
SUSPICIOUS = ((8, 0.5), (4, 0.95))
"""A column with so many levels may be a group if they explain this share of the target."""
MANY_GROUPS, ARBITRARY = 20, 0.15
"""So may one with this many, if they explain this much more than their order does."""
LONG_RUN = 20
"""A column that keeps each value for so many rows may name recordings."""
SHORTEST_SERIES = 40
JUMP = 5
"""Between two demonstrations, the point moves this many times as far as in a usual step."""
NEW_LABELS = 0.25
"""If the target changes at this share of a counter's ticks, each tick is a new recording."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags:
    """What you may say of a table. Every reader takes these as keywords."""

    target: Names = ()
    columns: Names = ()
    """The measurements of a forecast or a motion. By default they are all that hold numbers."""
    time: str | int | None = None
    """The clock, or "none". A log is ordered by it, and a table's latest rows are held out."""
    id: str | int | None = None
    """The column that says which recording or series a row belongs to, or "none"."""
    group: str | int | None = None
    """The column of people, machines or days, of which whole ones are held out; or "none"."""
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
    """False for a clock that was only seen to count, which therefore never moves a row."""
    takes: bool = False
    """Whether each empty line begins a new recording."""
    missing: Codes = dataclasses.field(default_factory=dict)
    classes: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """For each target in which the word `null` is a class and no gap, its spelling."""
    reasons: tuple[str, ...] = ()
    """A sentence for each decision, with the flag that overrules it."""


def listed(names: Names | float | Sequence[str | int | None] | None) -> list[str]:
    """Names as text, since a DataFrame's or a grid's may be numbers. None is left out."""
    return [str(name) for name in np.array(names, object).ravel() if name is not None]


def is_named(cells: Cells, *roles: str) -> bool:
    return any(re.fullmatch(NAMES[role], fold(cells.name)) for role in roles)


def sample_rate_of(
    sheet: Sheet, clock: Clock | None, beat: float | None, given: float | None
) -> tuple[float | None, list[str]]:
    """The samples a second, if they are known, and a note. `beat` is in the clock's own unit."""
    check_range("the sample rate", given, 1e-9, 1e12)
    rate, source = given, "--sample-rate says"
    if rate is None and sheet.sample_rate:
        rate, source = sheet.sample_rate, "the files say"
    elif rate is None and clock and beat and (unit := _seconds_in_a_tick(clock, beat)):
        rate, source = (
            1 / (beat * unit),
            f"{clock.cells.name!r} shows (--sample-rate overrules that)",
        )
    return rate, [f"sample rate: {rate:,.5g} Hz, as {source}"] if rate else []


def _seconds_in_a_tick(clock: Clock, beat: float) -> float | None:
    is_unix = [may_be_dates(clock.times, [ends]) for ends in UNIX_TIMES]
    if clock.kind != "number":
        return 1.0
    if named := [size for unit, size in UNITS.items() if is_named(clock.cells, unit)]:
        return named[0]
    if any(is_unix):
        return 1.0 if is_unix[0] else UNITS["milliseconds"]
    return 1.0 if beat < 1 and is_named(clock.cells, "time") and not clock.is_serial else None


def infer_roles(sheet: Sheet, flags: Flags, form: Form) -> Roles:
    """The roles of a sheet's columns, for this form of data."""
    found = _Inference(sheet, flags, form)
    if form in ("log", "forecast", "motion"):  # the rows are steps in time
        found.find_dates()
        found.find_recordings()
        found.find_counters()
        found.refuse_mixed_series()
        found.drop_idle_columns()
    if form in ("table", "series", "log"):  # some cases will be held out
        columns = found.constant_in_each_case()
        found.find_group(columns)
        found.find_order(columns)
    return found.roles()


class _Inference:
    """The roles so far. Each step takes columns out of `free`, and what is left are the inputs."""

    def __init__(self, sheet: Sheet, flags: Flags, form: Form) -> None:
        self.sheet, self.flags, self.form = sheet, flags, form
        self.reasons: list[str] = []
        self.suspects: list[Suspect] = []
        self.may_reorder = True
        self.keeps = "--columns" if form in ("forecast", "motion") else "--number"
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
        self.free = {name: sheet.column(name, mark) for name in names}
        self.truths = [sheet.column(name, mark) for name in self.targets]
        self.rows, self.starts, *_ = arrange(sheet, self.recording, None)

    def _named(self, *given: Names) -> list[str]:
        """The sheet's own names for these columns."""
        return list(dict.fromkeys(self.sheet.find(n) for names in given for n in listed(names)))

    def _flagged(self, role: str, name: str | int | None) -> list[str]:
        if name is None or (name == "none" and not self.sheet.has("none")):
            return []
        self.reasons.append(f"{role}: {self.sheet.find(str(name))!r}, as {FLAGS[role]} says")
        return self._named(name)

    def _take(self, role: str, names: Sequence[str], why: str) -> None:
        """Give these columns a role. But for a table's time, they are then no inputs."""
        vars(self)[role].extend(names)
        remedies = [f"{FLAGS[role]} COLUMN or none overrules that"] if role in FLAGS else []
        if (role, self.form) != ("time", "table"):
            leaving = [self.free.pop(name) for name in names if name in self.free]
            if leaving and self.form != "series" and leaving[0].holds_numbers:
                remedies.append(f"{self.keeps} {names[0]!r} keeps it as a measurement")
        advice = f" ({'; '.join(remedies)})" if remedies else ""
        self.reasons.append(f"{role}: {listing(names)}, since {why}{advice}")

    def _suspect(self, name: str, role: Literal["group", "time"], why: str) -> None:
        self.suspects.append(Suspect(name, role))
        self.reasons.append(
            f"{name!r} may be a {role}, since {why}, so a second score takes it for one (--{role} "
            f"{name!r} or --{role} none settles that)"
        )

    @property
    def _open(self) -> list[Cells]:
        """The columns that no flag has settled, with their rows recording by recording."""
        return [cells.rows(self.rows) for n, cells in self.free.items() if n not in self.kept]

    @property
    def _numeric(self) -> list[str]:
        return [name for name, cells in self.free.items() if cells.holds_numbers]

    @property
    def _seeks_time(self) -> bool:
        return self.flags.time is None and not self.time

    def find_dates(self) -> None:
        if self._seeks_time and (units := calendar_of(self._open)):
            self._take("time", list(units), "it holds dates or times")

    def find_recordings(self) -> None:
        """Look among the columns of labels that are constant in runs, the coarsest first."""
        if self.flags.id is not None:
            return
        # A clock that starts again shows where recordings begin, and so which column names them.
        clocks = [c.numbers for c in self._open if not _has_runs(c)]
        clocks += [Clock.of(self.sheet, self.time).times] if self.time else []
        trends = filter(None, (trend_of(numbers, self.starts) for numbers in clocks))
        restarts = np.any([self.starts, *(trend.restarts for trend in trends)], axis=0)
        steady = [c for c in self._open if _are_labels(c) and _has_runs(c) and not c.gaps.any()]
        parents = self.starts
        for cells in sorted(steady, key=lambda cells: changes(cells.values).sum()):
            if why := self._why_recordings(cells, parents, restarts):
                parents = parents | changes(cells.values)
                self._take("recording", [cells.name], why)
        self.recording.reverse()
        self.rows, self.starts, *_ = arrange(self.sheet, self.recording, None)

    def _why_recordings(self, cells: Cells, parents: np.ndarray, restarts: np.ndarray) -> str:
        """The reason for which this column names the recordings, or "" if it doesn't."""
        begins, levels = changes(cells.values), cells.levels
        runs = np.diff(np.flatnonzero(begins), append=len(begins))
        is_aligned = levels > 1 and not (begins & ~restarts).any()
        if self.form != "forecast" and levels >= FEWEST_GROUPS and self._is_coarse_time(cells):
            return ""
        if is_aligned and (levels == len(runs) or self.form != "log"):
            return "it changes only where a file or a clock begins again"
        if self.form == "forecast":
            is_long = levels == len(runs) > 1 and np.median(runs) >= SHORTEST_SERIES
            others = (c.numbers for c in self._open if c.name != cells.name)
            is_timed = self.time or any(trend_of(numbers, self.starts) for numbers in others)
            return "it is constant in long runs" if is_long and not is_timed else ""
        if self.form == "motion" and levels > 1 and self._jumps_at(begins, cells.name):
            return "the motion begins anew wherever it changes"
        if is_named(cells, "recording"):
            return "it is constant in runs, and is named as one"
        if self.form == "motion":
            is_number = levels == 1 and cells.name == self.sheet.cells.columns[0]
            return "it comes first, and never changes" if is_number else ""
        # A sensor's values come back. A run's number does so only where it starts anew.
        is_anew = not cells.has_words and len(np.unique(cells.values[parents])) == 1
        pairs = pd.MultiIndex.from_arrays([np.cumsum(parents & is_anew), cells.values])[begins]
        if levels == 1 or is_aligned or pairs.has_duplicates:
            return ""
        if is_named(cells, "group") or self._is_no_slow_clock(cells, begins, runs):
            return "it is constant in long runs"
        return ""

    def _is_coarse_time(self, cells: Cells) -> bool:
        """Whether it holds whole seconds or minutes, or runs down as a battery does."""
        trend = self._trend(cells)
        if trend is None or is_named(cells, "recording", "group"):
            return False
        finer = (c.numbers for c in self._open if c.name != cells.name and c.are_whole)
        has_seconds = any((numbers.min(), numbers.max()) == (0, 59) for numbers in finer)
        runs_down = self.form == "log" and not trend.rises and cells.levels >= FEWEST_TIMES
        return (
            has_seconds
            or runs_down
            or is_named(cells, "time")
            or may_be_dates(cells.numbers, UNIX_TIMES)
        )

    def _is_no_slow_clock(self, cells: Cells, begins: np.ndarray, runs: np.ndarray) -> bool:
        """Whether a log's column whose values never come back names recordings."""
        levels, run = cells.levels, np.median(runs)
        if len(runs) == 2 and runs.min() >= LONG_RUN:
            raise _ask(
                cells, "changes only once", id="names two recordings", category="is an input"
            )
        is_measured = any(_has_many(other) for other in self._open if other.name != cells.name)
        is_regular = levels >= FEWEST_TIMES and np.ptp(runs[1:-1]) <= max(run / 4, 1)
        if not (is_regular and trend_of(cells.numbers, self.starts)):
            return levels > 2 and (run >= LONG_RUN or not is_measured)
        if run >= SHORTEST_RUN and changes(self.truths[0].values)[begins].mean() > NEW_LABELS:
            return True
        if may_be_dates(cells.numbers) or (is_measured and levels > run):
            return False
        doubt = f"counts on every {run:,.0f} rows"
        raise _ask(
            cells,
            doubt,
            time="is a slow clock",
            id="numbers the recordings",
            number="is a measurement",
        )

    def _jumps_at(self, begins: np.ndarray, marker: str) -> bool:
        others = {name: self.free[name].numbers for name in self._numeric if name != marker}
        points = pd.DataFrame(others, range(len(begins)))
        moves = ((points.diff() / points.std()) ** 2).sum(axis=1).to_numpy()[1:] ** 0.5
        return bool(np.median(moves[begins[1:]]) > JUMP * np.quantile(moves[~begins[1:]], 0.75))

    def find_counters(self) -> None:
        """One column that moves one way is the clock, unless dates are. Others only count."""
        counters = [cells for cells in self._open if self._measures_time(cells)]
        if self.form != "log" and len(counters) == len(self._numeric):
            counters = counters[:-1]  # something must be left to learn
        counters.sort(key=self._poorness)
        for cells in counters:
            trend = self._trend(cells)
            is_dated = may_be_dates(cells.numbers) or is_named(cells, "time")
            restarts = trend.restarts.sum() if trend else 0
            is_cycle = self.form == "forecast" and restarts * SHORTEST_SERIES > len(self.rows)
            if self._seeks_time and not is_cycle:
                self._take_clock(cells, trend)
            elif self.form != "forecast" or is_dated or _is_count(cells, self.starts):
                self._take("ignored", [cells.name], "it only moves one way, as a clock does")

    def _poorness(self, cells: Cells) -> tuple[bool, ...]:
        """A good clock rises, shows holes as a count of the rows can't, and seldom wraps round."""
        trend = self._trend(cells)
        wraps = bool(trend and trend.restarts.sum() > FEWEST_GROUPS)
        counts_rows = bool((np.abs(np.diff(cells.numbers))[~self.starts[1:]] == 1).all())
        return not is_named(cells, "time"), not (trend and trend.rises), wraps, counts_rows

    def _trend(self, cells: Cells) -> Trend | None:
        is_expected = is_named(cells, "time") or may_be_dates(cells.numbers)
        return trend_of(cells.numbers, self.starts, is_expected)

    def _measures_time(self, cells: Cells) -> bool:
        trend, is_dated = self._trend(cells), may_be_dates(cells.numbers)
        is_plain = is_named(cells, "time") or is_dated
        if trend is None:
            is_shuffled = self._seeks_time and _is_shuffled_count(cells, self.starts)
            if is_shuffled and not is_plain:
                raise _ask(cells, "counts, but out of order", time="is the time", ignore="is an ID")
            return is_shuffled
        is_slow = LONG_RUN * changes(cells.values).sum() <= len(self.rows)
        if is_slow and cells.levels < FEWEST_TIMES:
            return False
        if self.form == "log" or is_named(cells, "time"):
            return True
        if is_named(cells, "coordinate") and self.form == "motion":
            return False
        if self.form == "motion" and not (is_dated or _is_count(cells, self.starts)):
            return self._paces_a_motion(cells, trend)
        is_first = cells.name == next(iter(self.free)) and len(self._numeric) > 1
        if is_first and self._seeks_time and not (trend.is_even or is_dated):
            doubt = "only moves one way, in uneven steps"
            raise _ask(cells, doubt, time="is the time", columns="is one of the measurements")
        return trend.is_even or (is_first and is_dated)

    def _paces_a_motion(self, cells: Cells, trend: Trend) -> bool:
        """A coordinate too may move steadily, but it comes from different starts to one goal."""
        firsts, lasts = cells.numbers[self.starts], cells.numbers[np.roll(self.starts, -1)]
        is_near_zero = np.abs(firsts).max() < np.ptp(cells.numbers) / 20
        if not trend.rises or len(self._numeric) < 2:
            return False
        if len(firsts) > 1 and (firsts[1:] > lasts[:-1]).all():
            return True
        is_jittery = np.abs(np.diff(trend.steps)).mean() > trend.steps.std()  # as no motion is
        if not (trend.is_even or is_jittery) or (
            np.ptp(lasts) < np.ptp(firsts) / 2 and not is_near_zero
        ):
            return False
        if is_near_zero or not self._seeks_time:
            return bool(is_near_zero)
        raise _ask(cells, "rises steadily", time="is the time", columns="is a coordinate")

    def _take_clock(self, cells: Cells, trend: Trend | None) -> None:
        """A rising column may be a sensor's after all, so in a log it must never move a row."""
        if trend and trend.rises:
            self.may_reorder = self.form != "log" or is_named(cells, "time")
        elif trend and not (is_named(cells, "time") or _is_dated(cells)):
            choices = {"time": "is the time, newest first", "ignore": "is a countdown"}
            raise _ask(cells, "only falls", **choices, **{self.keeps[2:]: "is a measurement"})
        self._take("time", [cells.name], "it moves one way" if trend else "it counts the rows")

    def refuse_mixed_series(self) -> None:
        """Several series that share their times, or follow each other, must not be run as one."""
        if self.form == "forecast" and self.recording:
            is_short = len(self.rows) < self.starts.sum() * SHORTEST_SERIES
            if self.time or not (is_short and self.sheet.column(self.recording[0]).holds_numbers):
                raise _several_series(self.recording[0])
            self.recording, self.ignored = [], self.ignored + self.recording  # such as the months
        if not self.time or self.flags.id is not None:
            return
        keys = [np.cumsum(self.starts), Clock.of(self.sheet, self.time).times[self.rows]]
        is_shared = pd.MultiIndex.from_arrays(keys).duplicated().mean() >= 1 / 3
        for cells in (self.sheet.column(n).rows(self.rows) for n in [*self.free, *self.ignored]):
            if not (_are_labels(cells) and 1 < cells.levels <= len(self.rows) / 4):
                continue
            is_key = (
                is_shared and not pd.MultiIndex.from_arrays([*keys, cells.codes]).has_duplicates
            )
            in_turn = (cells.codes[cells.levels :] == cells.codes[: -cells.levels]).all()
            if is_key or (in_turn and cells.has_words and self.form == "log"):
                if self.form == "forecast":
                    raise _several_series(cells.name)
                if cells.name not in self.kept + self.ignored and not _has_many(cells):
                    doubt = "takes turns, as if its rows were of several recordings"
                    raise _ask(cells, doubt, id="names recordings", category="is an input")

    def drop_idle_columns(self) -> None:
        for cells in self._open:
            if cells.are_dates:
                self._take("ignored", [cells.name], "it holds dates")
            elif self.form != "log" and not cells.holds_numbers:
                self._take("ignored", [cells.name], "it holds no numbers")
            elif self.form == "log" and not changes(cells.values)[1:].any():
                self._take("ignored", [cells.name], "it never changes")

    def constant_in_each_case(self) -> list[Cells]:
        """The columns that might tie cases together, inputs or not, with a cell for each case."""
        if self.form == "log":
            clock = Clock.of(self.sheet, self.time) if self.time else None
            how = {"cuts": True, "may_reorder": self.may_reorder}
            self.rows, self.starts, *_ = arrange(self.sheet, self.recording, clock, **how)
        aside = self.ignored + (self.recording if self.flags.id is None else [])
        columns = [self.sheet.column(name, self.sheet.decimal or ".") for name in aside]
        columns += self.free.values()
        if self.form != "log" and not self.recording:
            return columns
        steady = [c for c in columns if not (changes(c.values[self.rows]) & ~self.starts).any()]
        return [cells.rows(self.rows[self.starts]) for cells in steady]

    def find_group(self, columns: Sequence[Cells]) -> None:
        """A group can't be told from a cause, so one that is in doubt is only suspected."""
        if self.flags.group is not None or (self.time and self.form == "table"):
            return
        candidates = [c for c in columns if _are_labels(c) and _has_groups(c) and not _is_dated(c)]
        target, suspicion = _centred(self.truths[0]), {}
        squares = (target**2).sum(axis=1)
        for cells in sorted(candidates, key=lambda cells: cells.levels):
            name, levels, has_name = cells.name, cells.levels, is_named(cells, "group")
            if name not in self.free:
                is_likely = has_name or levels >= SUSPICIOUS[0][0] or name in self.recording
                is_from_path = name in self.sheet.from_path
                if (is_likely or is_from_path) and self._shares_classes(name):
                    if is_likely or fold(name) == "group":
                        return self._take("group", [name], "it is no input, and its values repeat")
                    suspicion[name] = 1.0
                continue
            if self.form == "table":
                share = _explained(cells.codes, target, squares)
                is_suspect = any(levels >= n and share > least for n, least in SUSPICIOUS)
                if not is_suspect and levels >= MANY_GROUPS and share > ARBITRARY:
                    is_suspect = share - _explained(_tenths(cells), target, squares) > ARBITRARY
            else:  # a value that a whole recording keeps is no ordinary measurement
                share, is_suspect = 1, has_name or self.form == "log" or bool(self.recording)
            if is_suspect and has_name and name not in self.kept:
                return self._take("group", [name], "its values repeat, and it is named as one")
            if is_suspect or has_name:
                suspicion[name] = share + has_name
        if suspicion:
            self._suspect(max(suspicion, key=suspicion.__getitem__), "group", "its values repeat")

    def _shares_classes(self, name: str) -> bool:
        """Whether whole levels of a log's column can be held out, and yet each class be learnt."""
        truth, levels = self.truths[0], self.sheet.column(name).distinct[0]
        if self.form != "log" or _has_many(truth):
            return True
        counts = pd.Series(levels[~truth.gaps]).groupby(truth.distinct[0][~truth.gaps]).nunique()
        return bool(counts.median() >= FEWEST_GROUPS)

    def find_order(self, columns: Sequence[Cells]) -> None:
        """Dates are the time. Other numbers that the rows follow may be, or may be a cause."""
        if not self._seeks_time or self.group or self.form == "log":
            return
        doubtful = {}
        for cells in sorted(columns, key=disorder):
            trend = trend_of(cells.numbers, np.arange(len(cells.lines)) == 0)
            is_like = trend or cells.are_dates or _may_be_shuffled_dates(cells)
            if not is_like or cells.levels < FEWEST_TIMES:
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
            self._suspect(finest, "time", "the rows follow its order, or it is sized as dates")

    def roles(self) -> Roles:
        inputs, given = (
            self._named(self.flags.columns) or list(self.free),
            listed(self.flags.missing),
        )
        as_typed = [] if given else self._named(self.flags.category)
        used = self.sheet.marked([name for name in inputs + self.targets if name not in as_typed])
        codes, on_codes = find_codes(used, given)
        classes, on_classes = find_null_classes(self.truths, codes)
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
            reasons=(*self.reasons, *on_codes, *on_classes),
        )


def _ask(cells: Cells, doubt: str, **flags: str) -> InputError:
    choices = [f"--{flag} {cells.name!r} if it {case}" for flag, case in flags.items()]
    return InputError(f"column {cells.name!r} {doubt}: pass {', or '.join(choices)}")


def _several_series(name: str) -> InputError:
    return InputError(
        f"column {name!r} parts the table into several series, and a forecast continues one: keep "
        f"the rows of one {name!r}, or give each series a column of its own"
    )


def _are_labels(cells: Cells) -> bool:
    return cells.has_words or cells.are_whole


def _has_runs(cells: Cells) -> bool:
    return 2 * changes(cells.values).sum() <= len(cells.values)


def _has_many(cells: Cells) -> bool:
    return cells.levels > FEW_LEVELS


def _has_groups(cells: Cells) -> bool:
    return FEWEST_GROUPS <= cells.levels <= 0.8 * len(cells.values)


def _is_dated(cells: Cells) -> bool:
    """Whether it holds dates, or numbers of their size that move one way as a clock does."""
    if cells.are_dates or not may_be_dates(cells.numbers):
        return cells.are_dates
    trend = trend_of(cells.numbers, np.arange(len(cells.lines)) == 0, is_expected=True)
    if trend is None or may_be_dates(cells.numbers, UNIX_TIMES):
        return trend is not None
    return bool((np.abs(trend.steps / np.median(trend.steps) - 1) < 0.15).mean() > 2 / 3)


def _are_plain_dates(cells: Cells) -> bool:
    """Whether they have one reading, and no slip."""
    first, *others = cells.dates.values()
    return not others and bool((np.isnan(first) == cells.gaps).all())


def _may_be_shuffled_dates(cells: Cells) -> bool:
    """Whether they are sized as Unix times; or as days, of which at least every other occurs."""
    if may_be_dates(cells.numbers, [SERIAL_DAYS]):
        return cells.are_whole and 2 * cells.levels > np.ptp(cells.numbers)
    return may_be_dates(cells.numbers, UNIX_TIMES)


def _is_count(cells: Cells, starts: np.ndarray) -> bool:
    steps = np.abs(np.diff(cells.numbers))[~starts[1:]]
    return cells.are_whole and bool(np.isin(steps, (0, 1)).mean() > NEARLY_ALL)


def _is_shuffled_count(cells: Cells, starts: np.ndarray) -> bool:
    """Whether each recording's numbers are all different, and would be evenly spaced if sorted."""
    steps = np.diff(cells.numbers[np.lexsort((cells.numbers, np.cumsum(starts)))])[~starts[1:]]
    if len(steps) < FEWEST_UNEVEN or not steps.min() > 0:
        return False
    return bool(np.isclose(steps, steps.min(), atol=0).mean() > NEARLY_ALL)


def _centred(truth: Cells) -> np.ndarray:
    """A column with the ranks of a target's numbers, or one of flags for each common class."""
    if truth.holds_numbers and (not truth.are_whole or _has_many(truth)):
        values = pd.Series(truth.numbers).rank(pct=True).fillna(0.5).to_numpy()[:, None]
    else:
        values = truth.codes[:, None] == np.argsort(-np.bincount(truth.codes))[:FEW_LEVELS]
    return values - values.mean(axis=0)


def _tenths(cells: Cells) -> np.ndarray:
    """The tenth of its range that each number is in. Words have no order."""
    return pd.factorize(pd.cut(np.nan_to_num(cells.numbers), 10))[0]


def _explained(codes: np.ndarray, target: np.ndarray, squares: np.ndarray) -> float:
    """The share of the target's variance that the levels' means explain, leaving one out."""
    count, sizes = len(squares), np.bincount(codes)
    sums = scipy.sparse.csc_array((np.ones(count), codes, np.arange(count + 1))) @ target
    total = np.bincount(codes, squares)
    within = (total - (sums**2).sum(axis=1) / sizes) * (sizes / np.maximum(sizes - 1, 1)) ** 2
    return 1 - np.where(sizes > 1, within, total).sum() / max(total.sum(), 1e-9)
