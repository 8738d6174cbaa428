"""Statistics over seeds, in which unsolved seeds always count."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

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


def summarise(runs: Runs) -> dict[str, Any]:
    """The figures that `tramjax train --json` prints."""
    results, solved = runs.results, np.asarray(runs.results.solved)
    return {
        "seeds": len(solved),
        "solved": float(solved.mean()),
        "solved_interval": wilson_interval(int(solved.sum()), len(solved)),
        "median_iterations": median_cost(results.best_iteration, solved),
        "median_learning_steps": median_cost(results.cost.learning_steps, solved),
        "median_neuron_updates": median_cost(results.cost.neuron_updates, solved),
        "presentations": int(np.sum(results.cost.presentations, dtype=np.float64)),
        "backend": runs.backend,
        "compile_seconds": runs.compile_seconds,
        "run_seconds": runs.run_seconds,
        "interrupted": runs.interrupted,
    }
