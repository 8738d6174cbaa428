"""Statistics over seeds, in which unsolved seeds always count."""

import contextlib
import itertools
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tramjax.errors import InputError
from tramjax.training.driver import History, Result, Status
from tramjax.training.seeds import Runs

Z = 1.959964
_OF_THE_END = ("status", "solved", "held_out_loss", "compile_seconds", "run_seconds")
COSTS = ("learning_steps", "presentations", "neuron_updates", "updates")


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """The 95% Wilson interval of a share.

    >>> [round(bound, 3) for bound in wilson_interval(10, 10)]
    [0.722, 1.0]
    """
    centre = (successes + Z**2 / 2) / (trials + Z**2)
    reach = Z / (trials + Z**2) * math.sqrt(successes * (trials - successes) / trials + Z**2 / 4)
    return (centre - reach if successes else 0.0), (centre + reach if successes < trials else 1.0)


def median_cost(cost: ArrayLike, solved: ArrayLike) -> float | None:
    """The upper median, with an unsolved seed's cost infinite; None if that is the median.

    >>> median_cost([3, 9, 5, 500], [True, True, True, False])
    9.0
    """
    ordered = np.sort(np.where(solved, cost, np.inf))
    median = float(ordered[len(ordered) // 2])
    return median if math.isfinite(median) else None


def median_interval(cost: ArrayLike, solved: ArrayLike) -> tuple[float, float]:
    """An interval of 95% or more for the median, from order statistics; it may reach infinity."""
    ordered = np.concatenate([[0], np.sort(np.where(solved, cost, np.inf)), [np.inf]])
    count = len(ordered) - 2
    rank = max(math.floor((count + 1 - Z * math.sqrt(count)) / 2), 0)
    return float(ordered[rank]), float(ordered[count + 1 - rank])


def tabulate(runs: Runs | Result, **axes: ArrayLike) -> pd.DataFrame:
    """A tidy table with a row for each run, of `train_seeds` or of a `vmap`.

    Name the axes of a nested `vmap`, outermost first, to have their values as columns:
    `tabulate(results, rate=[0.1, 0.2], seed=range(8))`. Unnamed, they are `axis_0`, `axis_1`, ...

    Seeds share their compilation and their chunks, so each row holds an equal share of the times.
    A cost that the rule doesn't count is missing. If the runs kept a history, it is in a column of
    that name, which `histories` spreads out.
    """
    results = runs.results if isinstance(runs, Runs) else runs
    columns = {
        "status": [Status(code).name.lower() for code in np.ravel(results.status)],
        "solved": results.solved,
        "iterations": results.iterations,
        **vars(results.cost),
        "error": results.error,
        "validation_error": results.validation_error,
    }
    table = pd.DataFrame({name: np.ravel(values) for name, values in columns.items()})
    table = table.astype(dict.fromkeys(table.select_dtypes("float32"), float))
    for name in COSTS:
        table[name] = table[name].mask((table[name] == 0) & (table.iterations > 0))
    if results.history is not None:
        table["history"] = _curves(results.history)
    if not isinstance(runs, Runs):
        return pd.concat([_labels(np.shape(results.status), axes), table], axis=1)
    table.insert(0, "seed", runs.seeds)
    return table.assign(
        status=table.status.where(runs.finished, "interrupted"),
        compile_seconds=runs.compile_seconds / len(table),
        run_seconds=runs.run_seconds / len(table),
        backend=runs.backend,
    )


def _curves(history: History) -> list[dict[str, np.ndarray]]:
    columns = {name: vars(history)[name] for name in ("error", "validation_error", "loss")}
    columns = {"iterations": history.iteration} | vars(history.cost) | columns
    rows = {name: np.reshape(a, (-1, a.shape[-1])) for name, a in columns.items()}
    return [
        {name: a[run, used].astype(float) for name, a in rows.items()}
        for run, used in enumerate(rows["iterations"] >= 0)
    ]


def histories(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each check of each run, from a table of runs that kept a `history`.

    `run` numbers the runs, whose labels come along. Costs are those up to that check. The times are
    not measured at each check: `seconds` shares out the run's among its iterations.
    """
    if "history" not in table:
        raise InputError("these runs kept no history: pass history=100, say")
    checks = []
    for number, run in enumerate(table.to_dict("records")):
        curve = pd.DataFrame(run.pop("history")).assign(run=number)
        curve[[name for name in COSTS if pd.isna(run[name])]] = np.nan
        for name, whole in (("seconds", "run_seconds"), ("steps", "steps")):
            if whole in run:
                curve[name] = run[whole] * curve.iterations / max(run["iterations"], 1)
        labels = {k: v for k, v in run.items() if k not in curve and k not in _OF_THE_END}
        checks.append(curve.assign(**labels))
    return pd.concat(checks, ignore_index=True)


def with_settings(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """The table with a column for each of these names, taken from `settings` where it has none."""
    for name in (name for name in names if name not in table):
        settings = table.get("settings", pd.Series("", table.index))
        values = settings.str.extract(rf"(?:^| ){re.escape(name)}=(\S+)")[0]
        if values.isna().all():
            raise InputError(f"the table has no column or setting {name!r}")
        with contextlib.suppress(ValueError):
            values = pd.to_numeric(values)
        table = table.assign(**{name: values})
    return table


def _labels(shape: tuple[int, ...], axes: dict[str, ArrayLike]) -> pd.DataFrame:
    values = {name: np.asarray(labels) for name, labels in axes.items()}
    if not axes and len(shape) > 1:
        values = {f"axis_{axis}": np.arange(size) for axis, size in enumerate(shape)}
    if values and tuple(labels.size for labels in values.values()) != shape:
        raise InputError(
            f"the runs have shape {shape}: give each axis as many labels, in that order"
        )
    return pd.DataFrame(itertools.product(*values.values()), columns=list(values))


def summarise(table: pd.DataFrame, by: str | Sequence[str] = ()) -> pd.DataFrame:
    """A row for each group of runs, by any columns or settings.

    It has the share solved, and the medians of the held-out error and loss, each with its 95%
    interval. A median cost is that of a solution, and is NaN when half or more of the seeds are
    unsolved. Presentations, updates, restarts and times are sums.
    """
    by = [by] if isinstance(by, str) else list(by)
    groups = with_settings(table, by).groupby(by, sort=False, dropna=False) if by else [((), table)]
    return pd.DataFrame(
        [dict(zip(by, name, strict=True)) | _summary(runs) for name, runs in groups]
    )


def _summary(runs: pd.DataFrame) -> dict[str, Any]:
    solved = runs.solved.to_numpy(bool)
    low, high = wilson_interval(int(solved.sum()), len(solved))
    row = {"seeds": len(solved), "solved": solved.mean(), "solved_low": low, "solved_high": high}
    for cost in runs.columns.intersection(["iterations", "learning_steps", "neuron_updates"]):
        median = median_cost(runs[cost], solved)
        row[f"median_{cost}"] = np.nan if median is None else median
    for name, column in (("held_out_error", "validation_error"), ("held_out_loss",) * 2):
        if column in runs:
            row |= zip((name, f"{name}_low", f"{name}_high"), _middle(runs[column]), strict=True)
    totals = ["presentations", "updates", "restarts", "compile_seconds", "run_seconds"]
    row |= {name: runs[name].sum(min_count=1) for name in totals if name in runs}
    return row | ({"settings": "; ".join(runs.settings.unique())} if "settings" in runs else {})


def _middle(values: pd.Series) -> np.ndarray:
    """The median, in which a NaN counts as the worst, and its interval if the runs give one."""
    median, (low, high) = values.fillna(np.inf).median(), median_interval(values, values.notna())
    found = np.array([median, low, high] if math.isfinite(high) else [median, np.nan, np.nan])
    return np.where(np.isfinite(found), found, np.nan)
