"""Languages proved right: TRAM, its control, and TRAM less each of its parts."""

from typing import Any

import pandas as pd

import tramjax as tj
from experiments.shared.study import out_of, summed_up, sweep, wide
from tramjax.tasks.automata import LANGUAGES

BUDGET = tj.Budget(iterations=10**5, presentations=10**6)
RULES: dict[str, Any] = {
    "`tuned`": tj.rules.Tram(),
    "hidden weights random": tj.rules.Tram(train_hidden=False),
    "no trajectory pass": tj.rules.Tram(walk_back=0.0),
    "no `first_error`": tj.rules.Tram(first_error=False),
}


def run(quick: bool) -> pd.DataFrame:
    tasks = {name: tj.tasks.language(name) for name in LANGUAGES if name != "recall"}
    tasks |= {f"recall, delay {n}": tj.tasks.language("recall", delay=n) for n in (1, 3, 5)}
    cells = [
        tj.sweeps.Cell(
            task=task,
            rule=rule,
            seeds=2 if quick else 10,
            budget=BUDGET,
            labels={"language": name, "method": method},
        )
        for name, task in tasks.items()
        for method, rule in RULES.items()
    ]
    runs = sweep("languages", cells[: 1 if quick else None])
    return summed_up(runs.assign(solved=runs.exact), "presentations")


def summary(table: pd.DataFrame) -> pd.DataFrame:
    thousands = table.median_presentations.where(table.solved > 0.5) / 1000
    medians = thousands.map(" ({:,.1f})".format, na_action="ignore").fillna("")
    return wide(table, "language", "method", out_of(table) + medians)
