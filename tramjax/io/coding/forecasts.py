"""The encoding of a net that continues a table: each row is the target of the one before."""

import dataclasses
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from tramjax.errors import InputError, check_range, warn
from tramjax.io.clock import SamplingGrid
from tramjax.io.coding.encoding import Encoding, Reading, forward_fill
from tramjax.io.coding.measurements import Measurements, read_measurements
from tramjax.io.reading.sheet import Source
from tramjax.io.roles import Flags
from tramjax.nets import loop
from tramjax.nets.answers import When
from tramjax.nets.base import Net

MAX_ROWS = 200_000
INTERVAL_TOLERANCE = 0.15
DIVERGENCE_THRESHOLD = 3.0
"""A forecast has diverged once it is beyond the numbers so far by this many times their range."""


class Steps(NamedTuple):
    """Measurements with a row for each sampling interval of their clock."""

    table: Measurements
    values: np.ndarray
    """The numbers, with NaN for a gap and for a row that the table lacks."""
    grid: SamplingGrid | None

    @classmethod
    def of(cls, table: Measurements) -> Self:
        check_range("the number of rows", len(table.values), 1, MAX_ROWS)
        if table.clock is None or table.order.times is None:
            return cls(table, table.values, None)
        table.clock.cells.date_order()  # dates that are continued must be beyond doubt
        if (grid := table.clock.grid(table.order.times)) is None:
            return cls(table, table.values, None)
        values = np.full((grid.places[-1] + 1, len(table.columns)), np.nan)
        values[grid.places] = table.values
        return cls(table, values, grid)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ForecastEncoding(Encoding):
    """An encoding whose inputs are its targets. `placing` names the clock; "" looks for one."""

    ahead: int
    """How many rows ahead the net was chosen for."""
    memory: int = 1
    """How many rows the net must read before its forecast no longer depends on where it began."""
    beat: float | None = None
    """The sampling interval of the training rows, if it was steady."""
    missing: tuple[str, ...] = ()
    """The missing-value codes that were named in training."""

    layout: ClassVar[str] = "forecast"
    noun: ClassVar[str] = "forecasts"
    when: ClassVar[When] = "each step"

    def coded(self, values: np.ndarray) -> np.ndarray:
        """Return the values in standard deviations from the mean. A gap stays NaN."""
        return np.column_stack([c.coded(v) for c, v in zip(self.inputs, values.T, strict=True)])

    def filled(self, values: np.ndarray) -> np.ndarray:
        """Return the values coded and forward filled: a later number would leak the future."""
        if (empty := np.isnan(values).all(axis=0)).any():
            raise InputError(f"column {self.inputs[empty.argmax()].name!r} has no numbers")
        filled = [x[forward_fill(np.isnan(x), [len(x)])] for x in self.coded(values).T]
        return np.column_stack(filled).astype(np.float32)

    def past(self, source: Source, reading: Reading) -> Steps:
        """Read a new file's rows, and raise if their units, number or interval don't suit."""
        flags = Flags(
            columns=[column.name for column in self.inputs],
            missing=reading.missing or self.missing,
            decimal=reading.decimal,
            header=reading.header,
        )
        table = read_measurements(
            self.encoded(source), flags, "forecast", self.decimal, self.placing[0]
        )
        if not flags.missing and table.roles.missing:
            warn(table.roles.reasons[-1])
        for own, given in zip(self.inputs, table.columns, strict=True):
            if own.percent != given.percent or given.unit not in ("", own.unit):
                raise InputError(f"column {own.name!r} is not in the unit that was trained on")
        self.check_clock(table.clock)
        steps = Steps.of(table)
        if len(steps.values) < self.memory:
            raise InputError(
                f"{table.sheet.source} has {len(steps.values):,} rows, and the net looks back "
                f"over {self.memory:,}: give it more of the past"
            )
        ratio = steps.grid.interval / self.beat if self.beat and steps.grid else 1
        if abs(ratio - 1) >= INTERVAL_TOLERANCE:
            raise InputError(
                f"the rows of {table.sheet.source} are {ratio:.3g} times as far apart in time as "
                "those trained on"
            )
        return steps

    def continued(self, net: Net, steps: Steps, ahead: int) -> pd.DataFrame:
        """Return the rows that would follow the table, with their times if it is evenly sampled."""
        check_range("ahead", ahead, 1, loop.MAX_STEPS)
        past, clock = self.filled(steps.values), steps.table.clock
        future = np.array(loop.continuations(net, past, [len(past)], ahead)[0], float)
        if (far := self.diverged(future, past)).any():
            warn(f"from row {far.argmax() + 1:,} the forecast is far from any number so far")
        rows = self.decode(np.where(np.isfinite(future), future, np.nan))
        rows = rows.clip(lower=self.floors(steps.values), axis=1)
        times = clock.following(steps.grid, ahead) if clock and steps.grid else {}
        return pd.DataFrame(times | dict(rows.items()))

    def floors(self, values: np.ndarray) -> np.ndarray:
        """Return each column's floor: 0 if never negative, here or in training, and else -inf."""
        lows = np.fmin(np.array([column.low for column in self.inputs]), np.fmin.reduce(values))
        return np.where(lows >= 0, 0, -np.inf)

    def diverged(self, future: np.ndarray, past: np.ndarray) -> np.ndarray:
        """Return, for each step of each forecast, whether it is far beyond the numbers so far."""
        seen = np.vstack([past, self.coded(np.array([[c.low, c.high] for c in self.inputs]).T)])
        low, high = seen.min(axis=0), seen.max(axis=0)
        margin = DIVERGENCE_THRESHOLD * np.maximum(high - low, 1)
        return ~((future > low - margin) & (future < high + margin)).all(axis=-1)
