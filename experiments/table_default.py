"""Real tables: TRAM with the command's defaults, beside the same net with untrained neurons.

`tables` and `table_rivals` run the dearer methods on the same rows, and `samples` puts them side by
side. The presets were tuned on held-out training rows, with seeds from 100, and never on
Fashion-MNIST.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import jax
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tramjax as tj
from experiments import public
from tramjax.models.scores import calibration_error
from tramjax.rules.base import Rule
from tramjax.tasks.base import Examples

TUNED, FROZEN = "`tuned`", "hidden weights as they start"

Methods = Iterator[tuple[str, Rule, int, tj.Budget]]
"""Each one's name, rule, number of seeds and budget."""


def run(quick: bool, folder: Path | None) -> pd.DataFrame:
    table = scored(methods, quick, folder)
    lines = {
        name: line_calibration(*public.table(name, folder))
        for name in set(table.table) - set(public.IMAGES)
    }
    return table.assign(line_calibration_error=table.table.map(lines))


def methods(name: str, task: Examples) -> Methods:
    # A reach of 0 is train_hidden=False, and shares its compiled code with the default's reach.
    yield TUNED, tj.rules.Tram(reach=tj.rules.Tram().options(task).reach), 3, tj.Budget()
    yield FROZEN, tj.rules.Tram(reach=0.0), 1, tj.Budget()


def scored(
    methods: Callable[[str, Examples], Methods], quick: bool, folder: Path | None
) -> pd.DataFrame:
    """Each method's nets, as the command trains them, on each table's test rows."""
    rows = []
    for name in ("iris",) if quick else (*public.LARGE, *public.IMAGES, *public.SMALL):
        train, test = public.table(name, folder)
        data = tj.io.read_table(train, "target", category=["target"])
        for method, rule, seeds, budget in methods(name, data.task):
            for seed in range(1 if quick else seeds):
                found = tj.fit(data, rule, seed=seed, budget=budget).model.score(test)["target"]
                scores = {score: found[score] for score in ("accuracy", "calibration_error")}
                rows.append({"table": name, "method": method, "seed": seed} | scores)
                print(*rows[-1].values(), flush=True)
        jax.clear_caches()
    return pd.DataFrame(rows)


def line_calibration(train: pd.DataFrame, test: pd.DataFrame) -> float:
    """That of logistic regression, which shows what the test rows' sampling error alone gives."""
    line = make_pipeline(StandardScaler(), LogisticRegression(max_iter=300))
    line.fit(train.drop(columns="target"), train.target)
    return calibration_error(
        line.predict_proba(test.drop(columns="target")), test.target.to_numpy()
    )
