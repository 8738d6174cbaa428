"""Runs as tidy tables, and their summaries."""

import contextlib
import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tramjax.analysis.statistics import COSTS, columns_of, summary_of
from tramjax.errors import InputError
from tramjax.training.driver import Result
from tramjax.training.history import History
from tramjax.training.seeds import Runs

_FINAL_COLUMNS = re.compile("status|solved|last_.*|held_out_.*|compile_seconds|run_seconds")


def tabulate(runs: Runs | Result, **axes: ArrayLike) -> pd.DataFrame:
    """Return a tidy table with a row for each run, of `train_seeds` or of a `vmap`.

    Name the axes of a nested `vmap`, outermost first, to have their values as columns:
    `tabulate(results, rate=[0.1, 0.2], seed=range(8))`. Unnamed, they are `axis_0`, `axis_1`, ...

    Seeds share their compilation and their chunks, so each row holds an equal share of the times.
    A cost that the rule doesn't count is missing. If the runs kept a history, it is in a column of
    that name, which `histories` spreads out.
    """
    results = runs.results if isinstance(runs, Runs) else runs
    table = pd.DataFrame(columns_of(runs))
    if results.history is not None:
        table["history"] = _curves(results, results.history)
    if isinstance(runs, Runs):
        return table
    return pd.concat([_labels(np.shape(results.status), axes), table], axis=1)


def _curves(results: Result, history: History) -> list[dict[str, np.ndarray]]:
    """Return each run's checks, and its end where that fell between two of them."""
    columns = {name: vars(history)[name] for name in ("error", "validation_error", "loss")}
    columns = {"iterations": history.iteration} | vars(history.cost) | columns
    ends = {"error": results.last_error, "validation_error": results.last_validation_error}
    ends |= {"iterations": results.iterations, "loss": np.nan * results.error} | vars(results.cost)
    rows = {
        name: np.column_stack([np.reshape(a, (-1, a.shape[-1])), np.ravel(ends[name])])
        for name, a in columns.items()
    }
    steps = rows["iterations"]
    is_used = np.column_stack([steps[:, :-1] >= 0, steps[:, -1] > steps[:, :-1].max(axis=1)])
    for name, array in history.recorded.items():
        if name in rows:
            raise InputError(f"a recorded array can't be called {name!r} in a table: rename it")
        values = np.reshape(array, (len(steps), *array.shape[history.iteration.ndim - 1 :]))
        rows[name] = np.concatenate([values, np.nan * values[:, :1]], axis=1)
    return [{name: a[run, used] for name, a in rows.items()} for run, used in enumerate(is_used)]


def histories(table: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each check of each run, from a table of runs that kept a `history`.

    `run` numbers the runs, whose labels come along. Costs are those up to that check. The times are
    not measured at each check: `seconds` shares out the run's among its iterations. Each recorded
    array has a column.
    """
    if "history" not in table:
        raise InputError("these runs kept no history: pass history=100, say")
    checks = []
    for number, run in enumerate(table.to_dict("records")):
        if not isinstance(kept := run.pop("history"), dict):  # a sweep's cell that failed
            continue
        curve = pd.DataFrame({name: list(rows) for name, rows in kept.items()}).assign(run=number)
        curve[[name for name in COSTS if pd.isna(run[name])]] = np.nan
        for name, whole in (("seconds", "run_seconds"), ("steps", "steps")):
            if whole in run:
                curve[name] = run[whole] * curve.iterations / max(run["iterations"], 1)
        labels = {
            k: v for k, v in run.items() if k not in curve and not _FINAL_COLUMNS.fullmatch(k)
        }
        checks.append(curve.assign(**labels))
    return pd.concat(checks, ignore_index=True)


def with_settings(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Return the table with a column for each of these names, taken from `settings` if missing."""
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
    """Return a row for each group of runs, grouped by any columns or settings.

    It has the share solved, and the median of each error and loss, each with its 95% interval. A
    median cost is that of a solution, and is NaN when half or more of the seeds are unsolved.
    Presentations, updates, restarts and times are sums. In a comparison, `differs` has each row's
    settings that are not those of all the rows.
    """
    by = [by] if isinstance(by, str) else list(by)
    groups = with_settings(table, by).groupby(by, sort=False, dropna=False) if by else [((), table)]
    rows = [dict(zip(by, name, strict=True)) | summary_of(runs) for name, runs in groups]
    if "settings" not in table:
        return pd.DataFrame(rows)
    return pd.DataFrame(rows).assign(differs=differing(rows))


def owners_of(summaries: Collection[Mapping[str, Any]]) -> dict[str, list[int]]:
    """Return, for each setting as `name=value`, the numbers of the summaries that have it."""
    owners = defaultdict(list)
    for number, summary in enumerate(summaries):
        for pair in dict.fromkeys(summary["settings"].replace(";", "").split()):
            owners[pair].append(number)
    return owners


def differing(summaries: Collection[Mapping[str, Any]]) -> list[str]:
    """Return, for each summary, those of its settings that some other lacks."""
    rare = {pair: its for pair, its in owners_of(summaries).items() if len(its) < len(summaries)}
    return [" ".join(pair for pair in rare if n in rare[pair]) for n in range(len(summaries))]
