"""Statistics over seeds, in which unsolved seeds always count."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tramjax.errors import InputError
from tramjax.training.driver import Result, Status
from tramjax.training.seeds import Runs

Z = 1.959964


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
    if not isinstance(runs, Runs):
        return pd.concat([_labels(np.shape(results.status), axes), table], axis=1)
    table.insert(0, "seed", runs.seeds)
    return table.assign(
        status=table.status.where(runs.finished, "interrupted"),
        compile_seconds=runs.compile_seconds / len(table),
        run_seconds=runs.run_seconds / len(table),
        backend=runs.backend,
    )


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
    """A row for each group of runs: the share solved with its 95% interval, and median costs.

    A median is NaN when half or more of the seeds are unsolved. Presentations and times are sums.
    """
    by = [by] if isinstance(by, str) else list(by)
    groups = table.groupby(by, sort=False, dropna=False) if by else [((), table)]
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
    totals = runs.columns.intersection(["presentations", "compile_seconds", "run_seconds"])
    return row | {name: runs[name].sum() for name in totals}
