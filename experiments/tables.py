"""Real tables: TRAM, beside the controls of `targets` and logistic regression.

The data are UCI's, as scikit-learn ships them: optical digits (Alpaydin and Kaynak), iris
(Fisher), wine (Forina and others) and Wisconsin breast cancer (Wolberg, Street and Mangasarian).
"""

from typing import Any

import jax
import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tramjax as tj
from experiments.targets import rules
from tramjax.io.sheet import read_sheet

TABLES = ("digits", "iris", "wine", "breast_cancer")
HIDDEN = 128


def split(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Two thirds of the rows to train on (1,200 of the digits), and the rest to test on."""
    frame = getattr(datasets, f"load_{name}")(as_frame=True).frame
    frame = frame.iloc[np.random.default_rng(0).permutation(len(frame))]
    cut = 1200 if name == "digits" else 2 * len(frame) // 3
    return frame.iloc[:cut], frame.iloc[cut:]


def budget(task: Any, rule: Any) -> tj.Budget:
    """The passes of `tuned`. An iteration of `paper` makes many, so it counts presentations."""
    passes: Any = tj.rules.Tram().budget(task)
    if getattr(rule, "preset", None) == "paper":
        return passes.replace(presentations=passes.iterations * len(task.inputs))
    return passes


def run(quick: bool) -> pd.DataFrame:
    seeds = 1 if quick else 5
    rows = []
    for name in TABLES[1:2] if quick else TABLES:
        train, test = split(name)
        table = tj.io.read_table(train, "target")
        logistic = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))
        logistic.fit(train.drop(columns="target"), train.target)
        scores = {"logistic regression": [logistic.score(test.drop(columns="target"), test.target)]}
        for method, rule in list(rules(HIDDEN).items())[: 1 if quick else None]:
            limit = tj.Budget(iterations=5) if quick else budget(table.task, rule)
            runs = tj.train_seeds(
                table.task, rule, seeds=seeds, validation=table.validation, budget=limit
            )
            scores[method] = [
                _accuracy(tj.take(runs.results.net, i), table, test) for i in range(seeds)
            ]
        scores["hidden weights random, ridge readout"] = [
            _ridge(seed, table, train, test) for seed in range(seeds)
        ]
        for method, values in scores.items():
            spread = {"mean": np.mean(values), "least": min(values), "most": max(values)}
            rows.append(
                {"table": name, "test_rows": len(test), "method": method, "seeds": len(values)}
                | spread
            )
    return pd.DataFrame(rows)


def _accuracy(net: Any, table: tj.io.Table, test: pd.DataFrame) -> float:
    """A row on which the net doesn't settle counts as wrong."""
    answers = tj.io.Saved(net=net, encoding=table.encoding, configuration={}, seed=0).predict(test)
    return float(((answers.target.astype(int) == test.target.to_numpy()) & answers.stable).mean())


def _ridge(seed: int, table: tj.io.Table, train: pd.DataFrame, test: pd.DataFrame) -> float:
    rule = tj.rules.Tram()
    net = rule.net(rule.init(jax.random.key(seed), table.task))

    def hidden_states(rows: pd.DataFrame) -> np.ndarray:
        x = table.encoding.encode_inputs(read_sheet(rows, []))
        return np.sign(x @ np.asarray(net.input).T + np.asarray(net.bias))[:, : net.hidden]

    readout = RidgeClassifierCV(alphas=np.logspace(-1, 3, 9)).fit(
        hidden_states(train), train.target
    )
    return readout.score(hidden_states(test), test.target)


def summary(table: pd.DataFrame) -> pd.DataFrame:
    table = table.assign(cell=table["mean"].map("{:.1%}".format))
    wide = table.pivot(index="method", columns="table", values="cell")
    return wide.loc[table.method.unique(), table.table.unique()].reset_index()
