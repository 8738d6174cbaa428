"""Real targets: TRAM, the same net with its hidden weights left random, and a line.

Two tables are generated (Friedman 1991, as scikit-learn makes them). Diabetes is from Efron,
Hastie, Johnstone and Tibshirani (2004). The preset was tuned on generated tables, among them other
draws of Friedman 1, and on neither of the other two.
"""

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score

import tramjax as tj
from experiments.study import wide
from experiments.tables import split


def tables() -> dict[str, tuple[pd.DataFrame, pd.DataFrame]]:
    made = {
        "Friedman 1": datasets.make_friedman1(1500, noise=1, random_state=11),
        "Friedman 3": datasets.make_friedman3(1500, noise=0.1, random_state=11),
    }
    frames = {
        name: pd.DataFrame(x).add_prefix("x").assign(target=y) for name, (x, y) in made.items()
    }
    return {name: (f[:1000], f[1000:]) for name, f in frames.items()} | {
        "diabetes": split("diabetes")
    }


def run(quick: bool) -> pd.DataFrame:
    rows = []
    for name, (train, test) in list(tables().items())[: 1 if quick else None]:
        table = tj.io.read_table(train, "target", number=["target"])
        x, test_x = (
            ((f - train.mean()) / train.std()).drop(columns="target") for f in (train, test)
        )
        answers = {"ridge regression": [RidgeCV().fit(x, train.target).predict(test_x)]}
        rules = {
            "`tuned`": tj.rules.Tram(),
            "hidden weights random": tj.rules.Tram(train_hidden=False),
        }
        for method, rule in list(rules.items())[: 1 if quick else None]:
            runs = tj.train_seeds(
                table.task, rule, seeds=1 if quick else 5, validation=table.validation
            )
            nets = [tj.take(runs.results.net, seed) for seed in runs.seeds]
            saved = [
                tj.io.Saved(net=n, encoding=table.encoding, configuration={}, seed=0) for n in nets
            ]
            answers[method] = [net.predict(test).target for net in saved]
        for method, found in answers.items():
            scores = [r2_score(test.target, answer) for answer in found]
            spread = {"mean": np.mean(scores), "least": min(scores), "most": max(scores)}
            rows.append({"table": name, "method": method, "seeds": len(scores)} | spread)
    return pd.DataFrame(rows)


def summary(table: pd.DataFrame) -> pd.DataFrame:
    return wide(table, "method", "table", table["mean"].map("{:.2f}".format))
