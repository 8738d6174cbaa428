"""The online rules' defaults on streams, judged by the last net of a run of 300,000 steps.

The tasks are Add with lags of 5 and 9, and a product of two earlier inputs, at 32 units and two
seeds. The search is that of `tuning`. It first finds the one net that suits the rules best on the
mean, with truncated BPTT standing in for the far slower RTRL. Each gradient rule then gets one
search with Adam and one with SGD. Truncated BPTT has a depth of 6, and updates that often.
"""

import functools
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from scipy.special import entr

import tramjax as tj
from experiments.rules.tuning import (
    FIRST_NET,
    FIRST_SEED,
    LADDERS,
    Settings,
    searched,
    summary,
    winner,
)
from tramjax.tasks.base import Examples

__all__ = ["run", "summary"]

HIDDEN, SEEDS, LAGS, STEPS = 32, 2, (5, 9), 300_000
LEAST_GAIN = 0.03
DEPTH = 6
RADII = [0.12, 0.25, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.2, 1.5]
"""FORCE can't mend its recurrent weights, so their scale has a finer ladder."""
NET: Settings = {"input_scale": 0.25, "recurrent_scale": 0.7}
RATES = {
    "truncated-bptt": {"adam": 0.001, "sgd": 0.05},
    "uoro": {"adam": 0.0003, "sgd": 0.012},
    "snap": {"adam": 0.0001, "sgd": 0.05},
    "rflo": {"adam": 0.0001, "sgd": 0.012},
    "rtrl": {"adam": 0.001, "sgd": 0.05},
}
"""Where each search begins: near its end, since a coarser search came first."""
RIDGE, OPTIMISERS = 0.01, ("adam", "sgd")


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
        Problem(tj.tasks.add(lags=LAGS), held_out, max(steps // 1000, 1), best, worst),
    ]


def loss(name: str, steps: int, settings: Settings) -> float:
    """The mean log10 of the share that is left to learn. Under 1% counts for little."""
    shares = []
    if name == "truncated-bptt":
        settings = settings | {"depth": DEPTH}
    for case in problems(steps):
        runs = tj.train_seeds(
            case.task,
            tj.rules.make_rule(name, hidden=HIDDEN, **settings),
            seeds=SEEDS,
            seed=FIRST_SEED,
            validation=case.validation,
            budget=tj.Budget(iterations=case.passes, check_every=case.passes),
        )
        shares.append(
            (np.nan_to_num(runs.results.last_validation_error, nan=1) - case.best)
            / (case.worst - case.best)
        )
    return float(np.log10(np.clip(shares, 0, 2) + 0.01).mean())


def start(name: str, optimiser: str) -> Settings:
    if name == "force":
        return {"ridge": RIDGE}
    every = DEPTH if name == "truncated-bptt" else 10
    return {"optimiser": optimiser, "rate": RATES[name][optimiser], "every": every}


def run(quick: bool) -> pd.DataFrame:
    steps, ladders = 500 if quick else STEPS, LADDERS | {"recurrent_scale": RADII}
    cheap = ["force"] if quick else ["force", *(name for name in RATES if name != "rtrl")]
    search = functools.partial(searched, "streams", least_gain=LEAST_GAIN, ladders=ladders)

    def of_net(net: Settings) -> float:
        """Each rule counts with the better of its two starts."""
        judge = functools.cache(lambda name, pairs: loss(name, steps, net | dict(pairs)))
        starts = ([(name, tuple(start(name, o).items())) for o in OPTIMISERS] for name in cheap)
        return float(np.mean([min(judge(*one) for one in both) for both in starts]))

    tables = [search(FIRST_NET, NET, of_net, idle=set(NET) if quick else set())]
    net = winner(tables[0])
    for name in cheap if quick else [*cheap, "rtrl"]:
        for optimiser in OPTIMISERS[: 1 if name == "force" else None]:
            judge = functools.partial(lambda name, own: loss(name, steps, net | own), name)
            idle = {"optimiser", "every"} if name == "truncated-bptt" else {"optimiser"}
            tables.append(search(name, start(name, optimiser), judge, idle=idle))
        jax.clear_caches()
    return pd.concat(tables)
