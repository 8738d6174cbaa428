"""Parity and teachers with the default preset, beside two controls at the same budget."""

from typing import Any

import pandas as pd

import tramjax as tj
from experiments.paper.shapes import IMPOSSIBLE, PARITY, TEACHERS, Shape, label, task_of
from experiments.shared.study import out_of, summed_up, sweep, wide

LARGE = {(7, 2, 1): 40, (8, 3, 1): 40, (8, 4, 1): 40, (8, 8, 1): 40, (10, 10, 1): 10}
PASSES = {"parity": 20_000, "teacher": 10_000}
CONTROL_SEEDS = 10
"""Fewer, since a seed that fails spends its whole budget."""
PAPER_RESTART = 10
"""The best of 10, 30 and 100 iterations, on seeds from 10^6."""


def rules(hidden: int) -> dict[str, Any]:
    return {
        "`tuned`": tj.rules.Tram(hidden=hidden),
        "`paper` with restarts": tj.rules.Tram(
            hidden=hidden, preset="paper", restart_after=PAPER_RESTART
        ),
        "hidden weights random": tj.rules.Tram(hidden=hidden, train_hidden=False),
    }


def budget(name: str, shape: Shape) -> tj.Budget:
    most = PASSES[name] * 2 ** shape[0]
    return tj.Budget(iterations=10**6, presentations=min(most, 10**7))


def run(quick: bool) -> pd.DataFrame:
    cases = [("parity", s, 200, "parity, N <= 6") for s in PARITY if s != IMPOSSIBLE]
    cases += [("parity", s, seeds, f"parity {label(s)}") for s, seeds in LARGE.items()]
    cases += [("teacher", s, 200, "teachers") for s in TEACHERS]
    cells = [
        tj.sweeps.Cell(
            task=task_of(name, shape),
            rule=rule,
            seeds=4 if quick else seeds if method == "`tuned`" else CONTROL_SEEDS,
            budget=budget(name, shape),
            labels={"group": group, "shape": label(shape), "method": method},
        )
        for name, shape, seeds, group in cases
        for method, rule in rules(shape[1]).items()
    ]
    return summed_up(sweep("targets", cells[: 1 if quick else None]), "presentations")


def summary(table: pd.DataFrame) -> pd.DataFrame:
    """Of a group of cells: the worst, and in brackets the mean."""
    groups = table.groupby(["group", "method"], sort=False).solved
    worst = table.loc[groups.idxmin()]
    means = [f" ({shares.mean():.1%})" * (len(shares) > 1) for _, shares in groups]
    found = wide(worst, "group", "method", map(str.__add__, out_of(worst), means))
    tuned = table[table.method == "`tuned`"]
    seconds = (tuned.run_seconds / tuned.seeds).groupby(tuned.group, sort=False).max()
    return found.assign(**{"`tuned`, s a seed": seconds.map("{:.2g}".format).to_numpy()})
