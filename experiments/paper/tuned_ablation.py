"""What each part of the `tuned` preset is worth on logic."""

from typing import Any

import pandas as pd

import tramjax as tj
from experiments.paper.shapes import label, task_of
from experiments.shared.study import compared, effects, sweep

CELLS = [
    ("parity", (6, 3, 1)),
    ("parity", (7, 3, 1)),
    ("teacher", (8, 3, 1)),
    ("teacher", (7, 7, 3)),
]
PASSES = 2000
CHANGES: dict[str, dict[str, Any]] = {
    "none": {},
    "no margins": {"margin": 0.0, "hidden_margin": 0.0},
    "no restarts": {"restart_after": 0},
    "no decay": {"decay": 0.0},
    "R = 6": {"sweeps": 6},
    "step 4 on": {"selected": 1},
}


def run(quick: bool) -> pd.DataFrame:
    cells = [
        tj.sweeps.Cell(
            task=task_of(name, shape),
            rule=tj.rules.Tram(hidden=shape[1], **options),
            seeds=4 if quick else 200,
            budget=tj.Budget(presentations=PASSES * 2 ** shape[0]),
            labels={"task": name, "shape": label(shape), "change": change},
        )
        for name, shape in CELLS
        for change, options in CHANGES.items()
    ]
    return compared(sweep("tuned_ablation", cells[: 1 if quick else None]), "presentations")


def summary(table: pd.DataFrame) -> pd.DataFrame:
    return effects(table, "presentations")
