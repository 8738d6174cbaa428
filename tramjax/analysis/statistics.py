"""Statistics over seeds, in which unsolved seeds always count."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tramjax.analysis.held_out import SCORES
from tramjax.training.driver import Result, Status
from tramjax.training.seeds import Runs

Z = 1.959964
MOST_LISTED = 12
COSTS = ("learning_steps", "presentations", "neuron_updates", "updates")
ERRORS = ("error", "last_error", "validation_error", "last_validation_error")


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """Return the 95% Wilson interval of a share.

    >>> [round(bound, 3) for bound in wilson_interval(10, 10)]
    [0.722, 1.0]
    """
    centre = (successes + Z**2 / 2) / (trials + Z**2)
    half_width = (
        Z / (trials + Z**2) * math.sqrt(successes * (trials - successes) / trials + Z**2 / 4)
    )
    return (centre - half_width if successes else 0.0), (
        centre + half_width if successes < trials else 1.0
    )


def median_cost(cost: ArrayLike, solved: ArrayLike) -> float | None:
    """Return the upper median, counting an unsolved seed's cost as infinite; None if it is.

    >>> median_cost([3, 9, 5, 500], [True, True, True, False])
    9.0
    """
    ordered = np.sort(np.where(solved, cost, np.inf))
    median = float(ordered[len(ordered) // 2])
    return median if math.isfinite(median) else None


def median_interval(cost: ArrayLike, solved: ArrayLike) -> tuple[float, float]:
    """Return the median's interval of 95% or more, by order statistics. It may be infinite."""
    ordered = np.concatenate([[0], np.sort(np.where(solved, cost, np.inf)), [np.inf]])
    count = len(ordered) - 2
    rank = max(math.floor((count + 1 - Z * math.sqrt(count)) / 2), 0)
    return float(ordered[rank]), float(ordered[count + 1 - rank])


def columns_of(runs: Runs | Result) -> dict[str, np.ndarray]:
    """Return the measures of `tabulate`, each with a value for every run."""
    results = runs.results if isinstance(runs, Runs) else runs
    iterations = np.ravel(results.iterations)
    columns = {
        "status": np.array([Status(code).name.lower() for code in np.ravel(results.status)]),
        "solved": np.ravel(results.solved),
        "iterations": iterations,
    }
    errors = {name: vars(results)[name] for name in ERRORS}
    for name, measure in (vars(results.cost) | errors).items():
        values = np.ravel(measure)
        columns[name] = values.astype(float) if values.dtype.kind == "f" else values
        if name in COSTS and (uncounted := (values == 0) & (iterations > 0)).any():
            columns[name] = np.where(uncounted, np.nan, columns[name])
    if not isinstance(runs, Runs):
        return columns
    count, settings = len(runs.seeds), runs.settings.items()
    shared: dict[str, Any] = {
        "compile_seconds": runs.compile_seconds / count,
        "run_seconds": runs.run_seconds / count,
        "backend": runs.backend,
        "measure": runs.measure,
        "settings": " ".join(f"{name}={_in_a_word(value)}" for name, value in settings),
    }
    columns["status"] = np.where(runs.finished, columns["status"], "interrupted")
    each = {name: np.broadcast_to(value, count) for name, value in shared.items()}
    return {"seed": runs.seeds} | columns | each


def _in_a_word(value: object) -> str:
    if isinstance(value, float) or getattr(value, "shape", None) == ():
        return f"{value:.4g}"
    if isinstance(value, tuple) and np.size(value) > MOST_LISTED:
        return f"array({'x'.join(map(str, np.shape(value)))},mean:{np.mean(value):.4g})"
    if isinstance(value, str | int | tuple):
        return str(value).replace(" ", "")
    value = getattr(value, "func", value)  # a partial function
    size = f"({value.features})".replace(" ", "") if hasattr(value, "features") else ""
    return getattr(value, "__name__", type(value).__name__ + size)


def summary_of(runs: Mapping[str, Any]) -> dict[str, Any]:
    """Return a row of `summarise`, from the columns of some runs."""
    solved = np.asarray(runs["solved"], bool)
    low, high = wilson_interval(int(solved.sum()), len(solved))
    row = {"seeds": len(solved), "solved": solved.mean(), "solved_low": low, "solved_high": high}
    for cost in filter(runs.__contains__, ("iterations", "learning_steps", "neuron_updates")):
        median = median_cost(runs[cost], solved)
        row[f"median_{cost}"] = np.nan if median is None else median
    for name in filter(runs.__contains__, ERRORS + SCORES):
        found = _median_with_interval(runs[name], runs.get(f"{name}_se", 0))
        row |= zip((name, f"{name}_low", f"{name}_high"), found, strict=True)
    totals = ("presentations", "updates", "restarts", "compile_seconds", "run_seconds")
    for name in filter(runs.__contains__, totals):
        values = np.asarray(runs[name], float)
        row[name] = np.nan if np.isnan(values).all() else np.nansum(values)
    for name in filter(runs.__contains__, ("measure", "net", "settings")):
        row[name] = "; ".join(dict.fromkeys(text for text in runs[name] if isinstance(text, str)))
    return row


def _median_with_interval(column: ArrayLike, standard_errors: ArrayLike) -> np.ndarray:
    """Return the median, in which a NaN counts as the worst, and its interval if there is one.

    Runs that share a test set share its sampling noise, so its standard error widens the interval.
    """
    is_known = ~np.isnan(values := np.asarray(column, float))
    median = np.median(np.where(is_known, values, np.inf))
    low, high = median_interval(values, is_known)
    if not math.isfinite(high):
        return np.array([median if math.isfinite(median) else np.nan, np.nan, np.nan])
    of_examples = Z * np.median(np.nan_to_num(np.asarray(standard_errors, float)))
    below, above = np.hypot([median - low, high - median], of_examples)
    return np.array([median, max(median - below, 0), median + above])
