"""Real tables: TRAM as the command trains it, beside its controls and scikit-learn's classifiers.

The presets were tuned on held-out training rows, with seeds from 100, and never on Fashion-MNIST.
The rivals have their defaults, and train on all the training rows. Times are processor seconds.
"""

import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

import tramjax as tj
from experiments.shared import public
from experiments.shared.study import wide
from tramjax.models.scores import calibration_error
from tramjax.rules.base import Rule
from tramjax.tasks.base import Examples

TUNED, LINEAR, MLP = "`tuned`", "logistic regression", "MLP of 128"
SEEDS = 3
TIMED = (*public.LARGE, "MNIST")

Row = dict[str, object]


def run(quick: bool, folder: Path | None) -> pd.DataFrame:
    rows = []
    for name in ("iris",) if quick else (*public.LARGE, *public.IMAGES, *public.SMALL):
        train, test = public.table(name, folder)
        for part in (_ours, _rivals):
            for row in part(name, train, test, 1 if quick else SEEDS):
                rows.append({"table": name} | row)
                print(*rows[-1].values(), flush=True)
        jax.clear_caches()
    return pd.DataFrame(rows)


def _rules(name: str, task: Examples, seeds: int) -> Iterator[tuple[str, Rule, int, tj.Budget]]:
    """Yield each method's name, its rule, its number of seeds and its budget."""
    # A reach of 0 is train_hidden=False, and shares its compiled code with the default's reach.
    yield TUNED, tj.rules.Tram(reach=tj.rules.Tram().options(task).reach), seeds, tj.Budget()
    yield "hidden weights untrained", tj.rules.Tram(reach=0.0), 1, tj.Budget()
    if name in public.IMAGES:
        count = seeds if name == "MNIST" else 1
        yield "`tuned`, 512 neurons", tj.rules.Tram(hidden=512), count, tj.Budget()
    # The best of five settings on letter's held-out rows, and of nine on MNIST's.
    rate = 0.001 if name in public.IMAGES else 0.005
    surrogate = tj.rules.StraightThrough(batch=128, steps=3, rate=rate, recurrent_scale=0.1)
    # These passes take more time than TRAM does.
    passes = {**dict.fromkeys(public.SMALL, 200), **dict.fromkeys(public.LARGE, 40)}.get(name, 10)
    budget = tj.Budget(iterations=passes, check_every=5)
    yield "`straight-through`", surrogate, seeds if name in public.SMALL else 1, budget


def _ours(name: str, train: pd.DataFrame, test: pd.DataFrame, seeds: int) -> Iterator[Row]:
    data = tj.io.read_table(train, "target", category=["target"])
    for method, rule, count, budget in _rules(name, data.task, seeds):
        for seed in range(count):
            found = tj.fit(data, rule, seed=seed, budget=budget).model.score(test)["target"]
            scores = {score: found[score] for score in ("accuracy", "calibration_error")}
            is_timed = method == TUNED and seed == 0
            seconds = _seconds(data.task, rule) if is_timed else np.nan
            yield {"method": method, "seed": seed} | scores | {"seconds": seconds}


def _seconds(task: Examples, rule: Rule) -> float:
    """Time one training. A run of no iterations compiles it first."""
    tj.train_seeds(task, rule, seeds=1, budget=tj.Budget(iterations=0))
    began = time.process_time()
    tj.train_seeds(task, rule, seeds=1)
    return time.process_time() - began


def _rivals(name: str, train: pd.DataFrame, test: pd.DataFrame, seeds: int) -> Iterator[Row]:
    """The rows are in float32, as our nets are, which is also quicker for the MLP."""
    x, test_x = (rows.drop(columns="target").to_numpy(np.float32) for rows in (train, test))
    scaler, truth = StandardScaler().fit(x), test.target.to_numpy()
    x, test_x = np.ascontiguousarray(scaler.transform(x)), scaler.transform(test_x)
    for seed in range(1 if name in public.IMAGES else seeds):
        models: dict[str, Any] = {
            LINEAR: LogisticRegression(),
            MLP: MLPClassifier((128,), random_state=seed),
            "gradient boosting": HistGradientBoostingClassifier(random_state=seed),
        }
        for method, model in models.items():
            began = time.process_time()
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.fit(x, train.target)
            seconds = time.process_time() - began
            yield {
                "method": method,
                "seed": seed,
                "accuracy": model.score(test_x, truth),
                "calibration_error": calibration_error(model.predict_proba(test_x), truth),
                "seconds": seconds,
            }


def _means(table: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    chosen = table[table.table.isin(names)]
    return chosen.groupby(["method", "table"], sort=False).mean().reset_index()


def _percent(shares: pd.Series) -> pd.Series:
    return (100 * shares).map("{:.1f}".format)


def _accuracies(table: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    means = _means(table, names)
    return wide(means, "method", "table", _percent(means.accuracy))


def large(table: pd.DataFrame) -> pd.DataFrame:
    overall = _percent(_means(table, public.LARGE).groupby("method").accuracy.mean())
    shown = _accuracies(table, public.LARGE)
    return shown.assign(mean=shown.method.map(overall))


def small(table: pd.DataFrame) -> pd.DataFrame:
    return _accuracies(table, public.SMALL)


def images(table: pd.DataFrame) -> pd.DataFrame:
    return _accuracies(table, public.IMAGES)


def calibration(table: pd.DataFrame) -> pd.DataFrame:
    means = _means(table[table.method.isin([TUNED, LINEAR])], tuple(table.table))
    return wide(means, "method", "table", _percent(means.calibration_error))


def times(table: pd.DataFrame) -> pd.DataFrame:
    seconds = _means(table, TIMED).pivot_table("seconds", "table", "method", sort=False)
    shown = seconds[[TUNED, MLP]].round(1).add_suffix(", s").rename_axis(columns=None)
    return shown.assign(ratio=(seconds[TUNED] / seconds[MLP]).round(2)).reset_index()
