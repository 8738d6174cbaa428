"""Fitting a model that continues a table in time order, and measuring its errors.

The latest rows are held out. Their earlier part is a validation set, which chooses among the
candidates, and the rest is a test set, which scores the winner beside three baselines.
The model is then fitted again, to all the rows.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from tramjax.errors import InputError, check_range, counted, listing
from tramjax.io.coding.forecasts import ForecastEncoding, Steps
from tramjax.io.coding.measurements import read_measurements
from tramjax.io.coding.tables import flags_of
from tramjax.io.reading.sheet import Source
from tramjax.io.roles import SHORTEST_SERIES, Flags, listed
from tramjax.models.model import Model
from tramjax.nets import loop
from tramjax.nets.answers import Head
from tramjax.nets.base import MAX_NEURONS, Net
from tramjax.nets.rate import EchoNet
from tramjax.rules.base import Budget, Rule
from tramjax.rules.online.force import Force
from tramjax.tasks.stepwise import Sequences
from tramjax.training.driver import train

SHARE = 0.15
"""The share of the rows in the test set (the latest), and in the validation set before it."""
FEW_ROWS, FEW_FOLDS = 1500, 3
"""A table with fewer rows is validated on this many folds, each forecast from earlier rows."""
MOST_SEARCHED = 10_000
"""Candidates learn at most this many rows."""
MAX_HORIZON = 256
ORIGINS, TEST_ORIGINS = 96, 512
"""The most forecasts that begin in the validation rows, and in the test rows."""
HIDDEN = 300
LAGS = (1, 2, 3, 4, 6, 9, 13, 18, 25, 37, 53, 75, 105, 169)
MOST_TAPPED = 256
TAP_GAIN = 100.0
MAX_WASHOUT = 100
EXPECTED_CANDIDATES = 60
MEMORY_TOLERANCE = 0.05
MARGIN = 0.9
"""A net's error must be under this share of the best simpler model's, which owes less to luck."""
LONGEST_SEASON, MOST_REMEMBERED = 400, 4096
"""The most rows in a season, and the most numbers in all its rows."""
WINDOW, WINDOWS, PASSES = 64, 512, 60
"""The length and number of the windows that a given `rule` learns, and its most passes."""

LINEAR: dict[str, Sequence[float]] = {"lags": LAGS, "ridge": (1e-4, 1e2, 1e4, 1e5)}
ECHO: dict[str, Sequence[float]] = {
    "ridge": (1e-4, 1e-10, 1e-8, 1e-6, 1e-2, 1.0, 1e2),
    "input_scale": (0.3, 0.1, 1.0),
    "recurrent_scale": (0.9, 0.3, 0.6),
    "tau": (1.0, 3.0),
}
"""The settings to try for `LINEAR` and `ECHO`, one at a time, each starting at its first value."""


class Candidate(NamedTuple):
    name: str
    settings: dict[str, float]
    fit: Callable[[int], Net]
    """A function that fits a net to the given number of first rows."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Forecaster:
    """A model that continues a table, and what is known of it."""

    model: Model
    errors: pd.DataFrame
    """The root mean squared error on the test rows, with a row for each horizon: of the `net`, of
    the best `linear` autoregression, of repeating the last season (`seasonal`), and of repeating
    the `last` value. It is in the column's unit, or for several columns in deviations."""
    diverged: float
    """The share of the net's forecasts of those rows that went far beyond any number so far."""
    tried: pd.DataFrame
    """Each candidate, with its error on the validation rows: a geometric mean over horizons."""
    truth: pd.DataFrame
    """The test rows, and as many before them, by their numbers."""
    forecasts: dict[str, list[pd.DataFrame]]
    """Some forecasts of those rows, by the `net` and by the `linear` baseline."""
    notes: tuple[str, ...]
    """How the table was read."""


def fit_forecast(
    source: Source | np.ndarray,
    rule: Rule | None = None,
    *,
    ahead: int | None = None,
    hidden: int | None = None,
    seed: int = 0,
    progress: Callable[[float, str], None] | None = None,
    **flags: Any,
) -> Forecaster:
    """Learn to continue a table of measurements, for `model.predict(table, ahead=N)`.

    Args:
        source: a file, a DataFrame or an array, with a row for each step.
        rule: one that takes real sequences. By default the validation rows choose among a linear
            autoregression, an echo state net, and repeating the last season.
        ahead: how many rows ahead to choose and score for; by default a third of those that score.
        hidden: the echo state net's neurons, by default 300; or those of the `rule`.
        seed: of the random weights.
        progress: is told the share of the work that is done, and a remark.
        flags: those of `Flags`, such as `columns`, `ignore`, `time` and `missing`.
    """
    check_range("hidden", hidden, 1, MAX_NEURONS // 2)
    check_range("seed", seed, 0, 2**31 - 1)
    given = flags_of(None, flags, "id", "group", "category", "number")
    table = read_measurements(source, given, "forecast")
    steps = Steps.of(table)
    count = len(steps.values)
    if (whole := int(np.isfinite(steps.values).all(axis=1).sum())) < max(
        SHORTEST_SERIES, count / 2
    ):
        raise InputError(
            f"{table.sheet.source} has {whole:,} rows with no gap, of {count:,}, and a forecast "
            f"needs {SHORTEST_SERIES} and at least half: if a column is mostly empty, --ignore it"
        )
    block = round(SHARE * count)
    if ahead is not None and not 1 <= ahead <= block:
        raise InputError(f"ahead must be from 1 to {block:,}, the rows that are held out to score")
    ahead = ahead or min(block // 3, MAX_HORIZON)
    encoding = _encoding(steps, given, count - 2 * block, ahead)
    search = _Search(encoding, steps.values, block, seed, progress)

    linear, seasonal = search.searched(search.linear, LINEAR), search.seasonal()
    if rule is None:
        best = min(linear, seasonal, key=search.error)
        echo = functools.partial(search.echo, hidden or HIDDEN, int(linear.settings["lags"]))
        net = search.searched(
            echo, ECHO | {"lags": (linear.settings["lags"], 1)}, search.error(best)
        )
        best = net if search.error(net) < MARGIN * search.error(best) else best
    else:
        best = search.by_rule(type(rule).__name__, rule.sized(hidden))

    origins = np.unique(np.linspace(count - block, count - 1, TEST_ORIGINS).astype(int))
    futures = {
        name: search.forecasts(candidate, count - block, origins)
        for name, candidate in (("net", best), ("linear", linear), ("seasonal", seasonal))
    }
    futures["last"] = search.rows[origins - 1, None].repeat(ahead, axis=1)
    unit = encoding.inputs[0].scale if len(encoding.inputs) == 1 else 1
    errors = {n: unit * np.sqrt(search.squares([(f, origins)], count)) for n, f in futures.items()}
    shown = np.unique(np.searchsorted(origins, range(count - block, count - ahead + 1, ahead)))

    def frame(coded: np.ndarray, first: int) -> pd.DataFrame:
        rows = encoding.decode(np.where(np.isfinite(coded), coded, np.nan).astype(float))
        return rows.set_axis(first + 1 + np.arange(len(rows)))

    settings = {"task": "forecast", "net": best.name} | best.settings
    final = best.fit(count)
    memory = int(best.settings.get("season", 0)) or _memory(final, search.rows)
    encoding = dataclasses.replace(encoding, memory=memory)
    return Forecaster(
        model=Model(net=final, encoding=encoding, configuration=settings, seed=seed),
        errors=pd.DataFrame(errors, pd.RangeIndex(1, ahead + 1, name="ahead")),
        diverged=float(encoding.diverged(futures["net"], search.rows).any(axis=1).mean()),
        tried=pd.DataFrame(
            [{"net": n, **dict(s), "error": e} for (n, s), e in search.seen.items()]
        ),
        truth=frame(search.truth[-2 * block :], count - 2 * block),
        forecasts={n: [frame(futures[n][k], origins[k]) for k in shown] for n in ("net", "linear")},
        notes=_notes(steps),
    )


class _Search:
    """The standardised rows, and the candidates' errors on the validation rows."""

    def __init__(
        self,
        encoding: ForecastEncoding,
        values: np.ndarray,
        block: int,
        seed: int,
        progress: Callable[[float, str], None] | None,
    ) -> None:
        self.encoding, self.progress, truth = encoding, progress, encoding.coded(values)
        self.truth, self.rows = truth, encoding.filled(values)
        self.floors = encoding.coded(encoding.floors(values[:-block])[None])[0]
        self.key, self.seen = jax.random.key(seed), dict[tuple[str, tuple], float]()
        folds = FEW_FOLDS if len(truth) < FEW_ROWS else 1
        span = block if folds == 1 else block * 3 // 4
        self.edges = len(truth) - block - span * np.arange(folds + 1)[::-1]
        width = truth.shape[1]
        self.most_lags = max(
            min(int(self.edges[0]) // (3 * width), MOST_TAPPED // width, LAGS[-1]), 1
        )

    def linear(self, lags: float, ridge: float) -> Candidate:
        settings = {"lags": min(lags, self.most_lags), "ridge": ridge}
        fit = functools.partial(self._solved, 0, self.most_lags, settings)
        return Candidate("linear autoregression", settings, fit)

    def echo(self, hidden: int, taps: int, **settings: float) -> Candidate:
        fit = functools.partial(self._solved, hidden, taps, settings)
        return Candidate("echo state net", settings, fit)

    def seasonal(self) -> Candidate:
        """Repeat the last season: the shortest lag at which the rows recur about as well as any."""
        rows, width = self.rows[: self.edges[-1]][-MOST_SEARCHED:], self.rows.shape[1]
        lags = range(1, min(self.edges[0], LONGEST_SEASON, MOST_REMEMBERED // width) + 1)
        errors = np.array([np.mean((rows[lag:] - rows[:-lag]) ** 2) for lag in lags])
        dips = 1 + np.flatnonzero((errors[1:-1] < errors[:-2]) & (errors[1:-1] <= errors[2:]))
        near = dips[errors[dips] * MARGIN <= errors[dips].min(initial=np.inf)]
        season = lags[near[0]] if len(near) else 1
        net = self._net(0, season, {})
        direct = np.eye(width, season * width, (season - 1) * width, np.float32)
        net = net.replace(direct=jnp.asarray(direct))
        return Candidate("last season, repeated", {"season": season}, lambda _: net)

    def by_rule(self, name: str, rule: Rule) -> Candidate:
        def fit(rows: int) -> Net:
            length = min(WINDOW, self.edges[0] // 2)
            starts = np.linspace(0, rows - 1 - length, WINDOWS).round().astype(int)
            task = self._task(starts[:, None] + np.arange(length), rows, length // 4)
            passes = int(np.minimum(PASSES, rule.budget(task).iterations or PASSES))
            return train(self.key, task, rule, budget=Budget(iterations=passes)).net

        return Candidate(name, {}, fit)

    def searched(
        self, make: Callable[..., Candidate], grid: dict[str, Any], rival: float = np.inf
    ) -> Candidate:
        """Return the best candidate found by changing one setting at a time, twice over.

        The search stops as soon as a setting's best value leaves it behind the `rival`'s error.
        """
        best = {name: values[0] for name, values in grid.items()}
        for name in [*grid, *grid]:
            best = min((best | {name: v} for v in grid[name]), key=lambda s: self.error(make(**s)))
            if self.error(make(**best)) >= rival:
                break
        return make(**best)

    def error(self, candidate: Candidate) -> float:
        """Return the validation RMSE, as a geometric mean over the horizons 1, 2, 4, ..."""
        name, ahead = (candidate.name, tuple(candidate.settings.items())), self.encoding.ahead
        if name not in self.seen:
            if self.progress:
                self.progress(
                    min(len(self.seen) / EXPECTED_CANDIDATES, 0.9), f"trying the {candidate.name}"
                )
            folds = []
            for first, end in itertools.pairwise(self.edges):
                origins = np.linspace(first, end - 1, ORIGINS // (len(self.edges) - 1)).astype(int)
                folds.append((self.forecasts(candidate, first, origins), origins))
            squares = self.squares(folds, self.edges[-1])[np.array(horizons(ahead)) - 1]
            self.seen[name] = float(np.exp(np.nanmean(np.log(squares + 1e-12)) / 2))
        return self.seen[name]

    def forecasts(self, candidate: Candidate, learnt: int, origins: np.ndarray) -> np.ndarray:
        """Return a forecast from each origin, by a net fitted to the first `learnt` rows."""
        net, skipped = candidate.fit(learnt), max(learnt - MOST_SEARCHED, 0)
        found = loop.continuations(net, self.rows[skipped:], origins - skipped, self.encoding.ahead)
        return np.maximum(np.where(np.isfinite(found), found, np.inf).astype(float), self.floors)

    def squares(self, folds: list[tuple[np.ndarray, np.ndarray]], end: int) -> np.ndarray:
        """Return the mean squared error at each horizon, on the numbers known before `end`."""
        futures, origins = (np.concatenate(part) for part in zip(*folds, strict=True))
        places = origins[:, None] + np.arange(futures.shape[1])
        truth = np.vstack([self.truth[:end], np.nan * self.truth[:1]])[np.minimum(places, end)]
        is_known = np.isfinite(truth)
        sums = np.where(is_known, (futures - truth) ** 2, 0).sum(axis=(0, 2))
        return sums / np.where(is_known.any(axis=(0, 2)), is_known.sum(axis=(0, 2)), np.nan)

    def _net(self, hidden: int, taps: int, settings: dict[str, float]) -> EchoNet:
        width = self.rows.shape[1]
        return EchoNet.random(
            self.key,
            inputs=width,
            hidden=hidden,
            outputs=width,
            taps=taps,
            tau=settings.get("tau", 1.0),
            input_scale=settings.get("input_scale", 0) * (3 / (width + 1)) ** 0.5,
            recurrent_scale=settings.get("recurrent_scale", 0) * (3 / max(hidden, 1)) ** 0.5,
            head=Head("each step", (1,) * width, real=True),
        )

    def _solved(self, hidden: int, taps: int, settings: dict[str, float], rows: int) -> Net:
        """Fit an echo state net's outputs by ridge regression. They read `lags` taps."""
        lags, ridge, net = settings["lags"], settings["ridge"], self._net(hidden, taps, settings)
        net = net.replace(gains=jnp.float32(TAP_GAIN * (np.arange(taps) < lags)))
        # All the tasks have one shape, and so share their compiled code.
        length = min(len(self.rows) - 1, MOST_SEARCHED)
        places = max(rows - 1 - length, 0) + np.arange(length)[None]
        washout = int(max(lags, min(MAX_WASHOUT, self.edges[0] // 10) if hidden else 0)) - 1
        rule = Force(cell=EchoNet, hidden=hidden, every=0, ridge=ridge)
        return _solve(self.key, self._task(places, rows, washout), rule, net)

    def _task(self, places: np.ndarray, rows: int, washout: int) -> Sequences:
        """Return the task of predicting each next row, scored after `washout` and before `rows`."""
        targets = self.truth[places + 1]
        is_scored = np.isfinite(targets).all(axis=2) & (places + 1 < rows)
        is_scored[:, :washout] = False
        return Sequences(
            inputs=jnp.asarray(self.rows[places]),
            targets=jnp.float32(np.where(is_scored[..., None], targets, 0)),
            scored=jnp.asarray(is_scored),
            lengths=jnp.full(len(places), places.shape[1], jnp.int32),
            groups=(1,) * targets.shape[2],
            discrete=False,
            real=True,
            duration=1,
        )


@jax.jit
def _solve(key: jax.Array, task: Sequences, rule: Force, net: Net) -> Net:
    return rule.net(rule.step(key, rule.init(key, task, net), task)[0])


def _memory(net: Net, rows: np.ndarray) -> int:
    """Return after how many rows a fresh start answers like a net that has read more before."""
    count = min(len(rows) // 2, MAX_HORIZON)
    late, early = (net.predict(rows[-n:]).scores[-count:] for n in (count, 2 * count))
    differs = np.abs(late - early).max(axis=1) > MEMORY_TOLERANCE
    return min(len(np.trim_zeros(differs, "b")) + 1, count)


def horizons(ahead: int) -> list[int]:
    return sorted({ahead, *(2**power for power in range(ahead.bit_length()))})


def _encoding(steps: Steps, flags: Flags, learnt: int, ahead: int) -> ForecastEncoding:
    table, columns = steps.table, []
    for column, numbers in zip(table.columns, steps.values.T, strict=True):
        known = numbers[np.isfinite(numbers)]
        early = known[: max(np.isfinite(numbers[:learnt]).sum(), 1)]
        scale = max(early.std(), 1e-3 * known.std()) if np.ptp(known) else 1.0
        sizes = {"mean": early.mean(), "scale": scale, "low": known.min(), "high": known.max()}
        plain: dict[str, Any] = {name: float(size) for name, size in sizes.items()}
        columns.append(dataclasses.replace(column, **plain))
    no_clock = "none" if flags.time == "none" else ""
    return ForecastEncoding(
        inputs=tuple(columns),
        targets=tuple(columns),
        placing=(table.roles.time[0] if len(table.roles.time) == 1 else no_clock,),
        decimal=table.sheet.decimal,
        text_encoding=table.sheet.named_encoding,
        missing=tuple(listed(flags.missing)),
        ahead=ahead,
        beat=steps.grid.interval if steps.grid else None,
        clock_unit=table.clock.suffix if table.clock else "",
    )


def _notes(steps: Steps) -> tuple[str, ...]:
    table = steps.table
    notes = [f"{len(table.values):,} rows of {listing(column.name for column in table.columns)}"]
    notes += table.notes
    if table.clock is None:
        notes.append("time: none is found, so the rows are taken in order (--time names a column)")
    elif steps.grid is None:
        notes.append("the steps in time are uneven, and are all taken as one")
    if missing := len(steps.values) - len(table.values):
        notes.append(f"the clock skips {counted(missing, 'row')}, and each counts as a gap")
    if gaps := int(np.isnan(steps.values).sum()):
        notes.append(f"gaps: {gaps:,}, each filled with the number before it, and never a target")
    return tuple(notes)
