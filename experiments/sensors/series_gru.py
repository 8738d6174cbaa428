"""A GRU, trained by `bptt` on the sets of `series`, that answers from its last state."""

from pathlib import Path

import flax.linen as nn
import pandas as pd

import tramjax as tj
from experiments.sensors.series import measure, tasks

UNITS, RATE, PASSES = 32, 0.01, 150


def run(quick: bool, folder: Path | None) -> pd.DataFrame:
    rule = tj.rules.Bptt(cell=nn.GRUCell(UNITS), rate=RATE)
    budget = tj.Budget(iterations=2 if quick else PASSES, patience=PASSES, check_every=5)
    return pd.DataFrame(
        {"set": name, "method": f"GRU of {UNITS}, by `bptt`"} | scores
        for name, task, test in tasks(quick, folder)
        for scores in measure(rule, task, test, 1, budget)
    )
