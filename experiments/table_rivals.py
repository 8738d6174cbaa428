"""scikit-learn's classifiers, with their defaults, on the tables of `tables`.

They train on all the training rows, standardised. Times are CPU seconds.
"""

import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from experiments import public

MLP = "MLP of 128"


def run(quick: bool, folder: Path | None) -> pd.DataFrame:
    rows = []
    for name in ("iris",) if quick else (*public.SMALL, *public.LARGE, *public.IMAGES):
        train, test = public.table(name, folder)
        seeds = 1 if quick or name in public.IMAGES else 3
        for seed in range(seeds):
            for method, model in models(seed).items():
                scores = measure(model, train, test)
                rows.append({"table": name, "method": method, "seed": seed} | scores)
    return pd.DataFrame(rows)


def models(seed: int) -> dict[str, ClassifierMixin]:
    return {
        "logistic regression": LogisticRegression(),
        MLP: MLPClassifier((128,), random_state=seed),
        "gradient boosting": HistGradientBoostingClassifier(random_state=seed),
    }


def measure(model: ClassifierMixin, train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    """In float32, as our nets are, which is also the quicker for the MLP."""
    x, test_x = (rows.drop(columns="target").to_numpy(np.float32) for rows in (train, test))
    scaler = StandardScaler().fit(x)
    x = np.ascontiguousarray(scaler.transform(x))
    began = time.process_time()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(x, train.target)
    seconds = time.process_time() - began
    return {"accuracy": model.score(scaler.transform(test_x), test.target), "seconds": seconds}
