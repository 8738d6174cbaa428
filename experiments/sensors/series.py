"""Real series: TRAM at two sizes, each beside the same net with its hidden weights untrained.

`minirocket` and `series_gru` run the rivals on the same sets, and `samples` puts them side by side.
The preset was tuned on ten other sets, with seeds from 100.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import pandas as pd

import tramjax as tj
from experiments.shared import public
from tramjax.rules.base import Rule
from tramjax.tasks.labelled import Series

SEEDS = 3
FITTED = "128 sign neurons, calibrated"


def run(quick: bool, folder: Path | None) -> pd.DataFrame:
    rows: list[dict[str, Any]] = []
    for name, task, test in tasks(quick, folder):
        for hidden in (16,) if quick else (128, 16):
            # A reach of 0 is train_hidden=False, and shares its compiled code with any other.
            reaches = {"": tj.rules.Tram().options(task).reach, ", hidden weights untrained": 0.0}
            for note, reach in reaches.items():
                rule = tj.rules.Tram(hidden=hidden, reach=reach)
                labels = {"set": name, "method": f"{hidden} sign neurons{note}"}
                rows += [labels | scores for scores in measure(rule, task, test, SEEDS)]
                print(*rows[-1].values(), flush=True)
        if folder is not None and not quick:
            rows.append({"set": name, "method": FITTED, "seed": 0} | fitted(name, folder))
    return pd.DataFrame(rows)


def fitted(name: str, folder: Path) -> dict[str, float]:
    """As the command trains a net, with its probabilities calibrated on series that it left out."""
    x, labels, test_x, test_labels = public.series(name, folder)
    train, test = (
        pd.DataFrame(steps).add_prefix("x").assign(target=classes)
        for steps, classes in ((x, labels), (test_x, test_labels))
    )
    found: Any = tj.fit(tj.io.read_series(train, "target")).model.score(test)["target"]
    return {score: found[score] for score in ("accuracy", "calibration_error")}


def tasks(quick: bool, folder: Path | None) -> Iterator[tuple[str, Series, Series]]:
    """Each set's name, and its tasks to train and to test on, standardised as the command does."""
    if quick:
        task = tj.tasks.series(*tj.tasks.heartbeats(12))
        yield "heartbeats", task, task
        return
    for name in public.SERIES:
        x, labels, test_x, test_labels = public.series(name, folder)
        task = tj.tasks.series((x - x.mean()) / x.std(), labels)
        yield name, task, tj.tasks.series((test_x - x.mean()) / x.std(), test_labels)
        jax.clear_caches()


def measure(
    rule: Rule, task: Series, test: Series, seeds: int, budget: tj.Budget | None = None
) -> Iterator[dict[str, float]]:
    """For each seed: the accuracy, the count of weights, and the CPU seconds, compiling apart."""
    budget = budget or tj.Budget()
    tj.train_seeds(task, rule, seeds=1, budget=budget.replace(iterations=0))
    for seed in range(seeds):
        began = time.process_time()
        net = tj.train_seeds(task, rule, seeds=1, seed=seed, budget=budget).best.net
        seconds = time.process_time() - began
        yield {
            "seed": seed,
            "accuracy": 1 - float(_error(test, net)),
            "weights": sum(leaf.size for leaf in jax.tree.leaves(net)),
            "seconds": seconds,
        }


_error = jax.jit(Series.error)
