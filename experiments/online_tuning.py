"""The online rules' defaults on streams, by the search of `tuning`.

The tasks are Add with lags of 5 and 9, and a product of two earlier inputs, at 32 units and two
seeds.
"""

import functools
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from scipy.special import entr

import tramjax as tj
from experiments.tuning import FIRST_SEED, LADDERS, Settings, climb, summary
from tramjax.cli.console import say
from tramjax.tasks.base import Examples

__all__ = ["run", "summary"]

HIDDEN, SEEDS, LAGS = 32, 2, (5, 9)
LEAST_GAIN = 0.03
RADII = [0.25, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.2, 1.5]
"""FORCE can't mend its recurrent weights, so their scale has a finer ladder."""
_USUAL: Settings = {"rate": 0.003, "every": 10, "input_scale": 0.5, "recurrent_scale": 1.0}
STARTS: dict[str, Settings] = {
    "force": {"ridge": 0.1, "input_scale": 0.25, "recurrent_scale": 0.8, "tau": 1.0},
    "truncated-bptt": {name: value for name, value in _USUAL.items() if name != "every"},
    "uoro": _USUAL | {"rate": 0.001, "tau": 1.0},
    "snap": _USUAL | {"tau": 1.0},
    "rflo": {"rate": 0.001, "every": 3, "input_scale": 0.25, "recurrent_scale": 0.5, "tau": 1.0},
    "rtrl": _USUAL,
}
"""RFLO begins at SnAp's winner, since from the usual start no step gains."""


class Problem(NamedTuple):
    task: Examples
    validation: Examples
    passes: int
    best: float
    """The error of a net that knows everything."""
    worst: float
    """That of a net that knows only the mean."""


def product(steps: int, seed: int) -> Examples:
    """The target is the product of the inputs 1 and 3 steps back."""
    x = np.random.default_rng(seed).choice([-1.0, 1.0], (1, steps))
    return tj.tasks.sequences(x, np.roll(x, 1) * np.roll(x, 3) / 2, real=True)


@functools.cache
def problems(steps: int) -> list[Problem]:
    held_out = tj.tasks.add(lags=LAGS, sequences=4, seed=FIRST_SEED)
    (part,) = held_out.parts
    p = np.asarray(part.targets)[np.asarray(part.scored)]
    best, worst = (float(np.mean(entr(q) + entr(1 - q))) for q in (p, p.mean()))
    return [
        Problem(product(steps, FIRST_SEED), product(2000, FIRST_SEED + 1), 1, 0, 0.25),
        Problem(tj.tasks.add(lags=LAGS), held_out, 2 * steps // 1000, best, worst),
    ]


def loss(name: str, steps: int, settings: Settings) -> float:
    """The mean log10 of the share that is left to learn. Under 1% counts for little."""
    shares = []
    for case in problems(steps):
        runs = tj.train_seeds(
            case.task,
            tj.rules.make_rule(name, hidden=HIDDEN, **settings),
            seeds=SEEDS,
            seed=FIRST_SEED,
            validation=case.validation,
            budget=tj.Budget(iterations=case.passes, check_every=case.passes),
        )
        shares.append((runs.results.validation_error - case.best) / (case.worst - case.best))
    return float(np.log10(np.clip(shares, 0, 2) + 0.01).mean())


def run(quick: bool) -> pd.DataFrame:
    rows = []
    for name, start in list(STARTS.items())[: 1 if quick else None]:
        judge = functools.partial(loss, name, 500 if quick else 30_000)
        ladders = LADDERS | ({"recurrent_scale": RADII} if name == "force" else {})
        found = list(climb(start, {"tau"} if quick else set(), judge, LEAST_GAIN, ladders))
        rows += [{"family": "streams", "rule": name} | row for row in found]
        say(f"{name}: {[row for row in found if row['step']][-1]}")
        jax.clear_caches()
    return pd.DataFrame(rows)
