"""The encoding of a net that continues a table: each row is the target of the one before."""

import dataclasses
import re
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from tramjax.errors import InputError, check_range, listing, warn
from tramjax.io.coding.columns import PERIODS
from tramjax.io.coding.encoding import Cases, Encoding, Reading
from tramjax.io.reading.measurements import Measurements, read_measurements
from tramjax.io.reading.sheet import Source
from tramjax.nets import loop
from tramjax.nets.answers import When
from tramjax.nets.base import Net

FEWEST_ROWS, MAX_ROWS = 40, 200_000
STEADY = 0.9
"""The rows keep a beat if this share of their waits are one beat long."""
WILD = 20.0
"""A number is wild if it is beyond the middle 96% of its column by this many times their range."""
ASTRAY = 3.0
"""A forecast has diverged once it is beyond the numbers so far by this many times their range."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Steps:
    """Measurements with a row for each beat of their clock."""

    table: Measurements
    values: np.ndarray
    """With NaN for a gap, and for a beat that the table lacks."""
    beat: float | None
    """The time between two rows, if that is steady."""
    wild: tuple[str, ...]
    """Where the table has numbers such as a sensor's -9999, which are taken as gaps."""

    @classmethod
    def of(cls, table: Measurements) -> Self:
        check_range("the number of rows", len(table.values), 1, MAX_ROWS)
        waits = np.diff(table.times) if table.times is not None else np.zeros(0)
        beats = waits / np.median(waits) if len(waits) else waits
        is_steady = len(beats) and (np.abs(beats - 1) < 0.15).mean() >= STEADY
        is_wild = _wild(table.values)
        numbers, lines = np.where(is_wild, np.nan, table.values), table.sheet.cells.index
        wild = tuple(f"line {lines[r]} of {table.columns[c].name}" for r, c in np.argwhere(is_wild))
        if not is_steady or beats.min() < 0.5 or beats.sum() > 2 * len(beats):
            return cls(table=table, values=numbers, beat=None, wild=wild)
        places = np.append(0, beats.round().cumsum()).astype(int)
        values = np.full((places[-1] + 1, len(table.columns)), np.nan)
        values[places] = numbers
        return cls(table=table, values=values, beat=float(waits.sum() / places[-1]), wild=wild)

    def later(self, ahead: int) -> dict[str, Sequence]:
        """The clock's column for so many further rows, if the beat tells it."""
        clock, times, counts = self.table.clock, self.table.times, np.arange(1, ahead + 1)
        if clock is None or times is None or self.beat is None:
            return {}
        if not clock.dates or np.array_equal(times, clock.numbers):
            later = times[-1] + self.beat * counts
            is_whole = self.beat % 1 == 0 == times[-1] % 1
            return {clock.name: later.astype(int) if is_whole else later.round(10)}
        if "clock" in clock.dates:
            return {clock.name: pd.to_timedelta(times[-1] + self.beat * counts, unit="s")}
        last = pd.to_datetime(times[-3:], unit="s").round("us")
        if zone := re.search(r":\d\d[\d.]*(Z|[+-]\d\d:?\d\d)$", clock.texts[-1]):
            last = last.tz_localize("UTC").tz_convert(pd.Timestamp(f"2000-01-01T00:00{zone[1]}").tz)
        months = round(self.beat / (PERIODS["year"] / 12), 1)
        step = pd.Timedelta(seconds=np.median(np.diff(times))).round("us")
        if months >= 1 and months % 1 == 0 and last.is_month_end.all():
            step = pd.offsets.MonthEnd(int(months))
        elif months >= 1 and months % 1 == 0 and last.day.nunique() == 1:
            step = pd.DateOffset(months=int(months))
        return {clock.name: pd.date_range(last[-1], periods=ahead + 1, freq=step, unit="us")[1:]}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ForecastEncoding(Encoding):
    """Its inputs are its targets. `placing` has the name of the clock, or "" for none."""

    ahead: int
    """How many rows ahead the net was chosen for."""
    memory: int = 1
    """How many rows the net must read before its forecast no longer depends on where it began."""
    beat: float | None = None
    """The time between two of the rows that it learnt, if that was steady."""

    layout: ClassVar[str] = "forecast"
    noun: ClassVar[str] = "forecasts"
    when: ClassVar[When] = "each step"

    def read(self, source: Source, reading: Reading) -> Cases:
        raise InputError("this model continues a table: use `predict`, with the rows `ahead`")

    def coded(self, values: np.ndarray) -> np.ndarray:
        """In deviations from the mean. A gap stays NaN."""
        return np.column_stack([c.coded(v) for c, v in zip(self.inputs, values.T, strict=True)])

    def past(self, source: Source, reading: Reading) -> Steps:
        """A new file's rows."""
        table = read_measurements(
            source,
            columns=[column.name for column in self.inputs],
            decimal=reading.decimal,
            usual=self.decimal,
            usual_time=self.placing[0],
            header=reading.header,
        )
        for own, given in zip(self.inputs, table.columns, strict=True):
            if own.percent != given.percent or given.unit not in ("", own.unit):
                raise InputError(f"column {own.name!r} is not in the unit that was trained on")
        steps = Steps.of(table)
        if len(steps.values) < self.memory:
            raise InputError(
                f"{table.sheet.source} has {len(steps.values):,} rows, and the net looks back "
                f"over {self.memory:,}: give it more of the past"
            )
        if not (self.beat and steps.beat) or abs(steps.beat / self.beat - 1) < 0.15:
            return steps
        raise InputError(
            f"the rows of {table.sheet.source} are {steps.beat / self.beat:.3g} times as "
            "far apart in time as those trained on"
        )

    def continued(self, net: Net, source: Source, reading: Reading, ahead: int) -> pd.DataFrame:
        """The rows that would follow the table. From where they diverge, they are empty."""
        check_range("ahead", ahead, 1, loop.MAX_STEPS)
        steps = self.past(source, reading)
        if steps.wild:
            warn(f"taken as gaps, since they lie far beyond the rest: {listing(steps.wild)}")
        past = held(self.coded(steps.values), [column.name for column in self.inputs])
        future = np.array(loop.continuations(net, past, [len(past)], ahead)[0], float)
        if (lost := self.astray(future, past)).any():
            message = f"the forecast diverges at row {lost.argmax() + 1:,}, and is empty from there"
            warn(message)
        future[lost] = np.nan
        return pd.DataFrame(steps.later(ahead) | dict(self.decode(future).items()))

    def astray(self, future: np.ndarray, past: np.ndarray) -> np.ndarray:
        """For each step of each forecast, whether it has diverged by then."""
        seen = np.vstack([past, self.coded(np.array([[c.low, c.high] for c in self.inputs]).T)])
        low, high = seen.min(axis=0), seen.max(axis=0)
        reach = ASTRAY * np.maximum(high - low, 1)
        is_within = ((future > low - reach) & (future < high + reach)).all(axis=-1)
        return ~np.minimum.accumulate(is_within, axis=-1)


def held(values: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Each gap takes the number before it, since a later one would give the future away."""
    if (empty := np.isnan(values).all(axis=0)).any():
        raise InputError(f"column {names[empty.argmax()]!r} has no numbers")
    return pd.DataFrame(values).ffill().bfill().to_numpy(np.float32)


def _wild(values: np.ndarray) -> np.ndarray:
    if len(values) < FEWEST_ROWS:
        return np.zeros(values.shape, bool)
    table = pd.DataFrame(values)
    low, high = (
        table.quantile(0.02, interpolation="higher"),
        table.quantile(0.98, interpolation="lower"),
    )
    reach = WILD * (high - low).where(high > low)
    return ((table < low - reach) | (table > high + reach)).to_numpy()
