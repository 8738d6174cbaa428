"""Real targets: TRAM, beside its controls, a line, an MLP and gradient boosting.

Two tables are generated (Friedman 1991, as scikit-learn makes them). Diabetes is from Efron,
Hastie, Johnstone and Tibshirani (2004). The preset was tuned on other tables, among them other
draws of Friedman 1 and 3, and not on diabetes.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.neural_network import MLPRegressor

import tramjax as tj
from experiments.shared import public
from experiments.shared.study import wide

SEEDS = 3


def tables() -> dict[str, tuple[pd.DataFrame, pd.DataFrame]]:
    made = {
        "Friedman 1": datasets.make_friedman1(1500, noise=1, random_state=11),
        "Friedman 3": datasets.make_friedman3(1500, noise=0.1, random_state=11),
    }
    frames = {
        name: pd.DataFrame(x).add_prefix("x").assign(target=y) for name, (x, y) in made.items()
    }
    generated = {name: (frame[:1000], frame[1000:]) for name, frame in frames.items()}
    return generated | {"diabetes": public.packaged("diabetes")}


def run(quick: bool) -> pd.DataFrame:
    rows = []
    for name, (train, test) in list(tables().items())[: 1 if quick else None]:
        answers = ours(train, test, quick) | ({} if quick else rivals(train, test))
        for method, found in answers.items():
            scores = [r2_score(test.target, answer) for answer in found]
            spread = {"mean": np.mean(scores), "least": min(scores), "most": max(scores)}
            rows.append({"table": name, "method": method, "seeds": len(scores)} | spread)
    return pd.DataFrame(rows)


def ours(train: pd.DataFrame, test: pd.DataFrame, quick: bool) -> dict[str, list[pd.Series]]:
    table = tj.io.read_table(train, "target", number=["target"])
    rules = {
        # A reach of 0 is train_hidden=False, and shares its compiled code with any other.
        "`tuned`": tj.rules.Tram(reach=tj.rules.Tram().options(table.task).reach),
        "hidden weights untrained": tj.rules.Tram(reach=0.0),
        "no blend with a line (`held_out=0`)": tj.rules.Tram(held_out=0.0),
    }
    return {
        method: [
            tj.fit(table, rule, seed=seed, scored=False).model.predict(test).target
            for seed in range(SEEDS)
        ]
        for method, rule in list(rules.items())[: 1 if quick else None]
    }


def rivals(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, list[np.ndarray]]:
    """With scikit-learn's defaults, on standardised inputs and targets."""
    x, test_x = ((frame - train.mean()) / train.std() for frame in (train, test))
    y, _ = x.pop("target"), test_x.pop("target")
    models = {
        "ridge regression": [RidgeCV()],
        "MLP of 128": [
            MLPRegressor(hidden_layer_sizes=(128,), random_state=s) for s in range(SEEDS)
        ],
        "gradient boosting": [HistGradientBoostingRegressor()],
    }
    scale, mean = train.target.std(), train.target.mean()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return {
            method: [model.fit(x, y).predict(test_x) * scale + mean for model in seeded]
            for method, seeded in models.items()
        }


def summary(table: pd.DataFrame) -> pd.DataFrame:
    return wide(table, "method", "table", table["mean"].map("{:.2f}".format))
