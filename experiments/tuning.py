"""Tuning the rules' defaults, all with the same effort.

Each rule gets the same number of random candidates, on the same problems, seeds and budget. The
best candidate of each family of tasks is what `tramjax/rules/defaults.py` holds. RTRL computes
BPTT's gradient, and so shares its defaults. TRAM's preset was designed before this search, with
more effort than it gives; the search runs on TRAM too, to show what that effort was worth.
"""

import functools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import tramjax as tj
from experiments.tables import split
from tramjax.analysis.comparison import equal_budget
from tramjax.rules.registry import RULES

FIRST_SEED = 10**6  # far from every seed that is reported
CANDIDATES = {"logic": 24, "samples": 10, "sequences": 16}
GRADIENT: dict[str, list[Any]] = {
    "rate": [0.01, 0.02, 0.05, 0.1, 0.2, 0.4],
    "input_scale": [0.5, 1.0, 2.0],
    "recurrent_scale": [0.2, 0.5, 1.0],
    "decay": [0.0, 0.0003, 0.003],
    "restart_after": [30, 100, 300],
}
SPACES: dict[str, Any] = {name: GRADIENT for name in RULES if name != "rtrl"} | {
    "equilibrium": GRADIENT | {"nudge": [0.1, 0.3, 1.0]},
    "straight-through": GRADIENT | {"stability": [0.03, 0.1, 0.3, 1.0]},
    "chir": {
        "hidden_sweeps": [2, 4, 8, 16],
        "output_sweeps": [1, 2, 4, 8],
        "restart_after": [5, 20, 80],
    },
    "tram": {
        "rate": [0.2, 0.4, 0.8],
        "sweeps": [10, 20, 40],
        "margin": [0.0, 2.0, 4.0],
        "restart_after": [4, 8, 16],
    },
}


def problems(family: str) -> list[tuple[Any, Any, int, int]]:
    """Task, validation task, hidden neurons and seeds."""
    if family == "logic":
        teacher = functools.partial(tj.tasks.teacher, inputs=5, hidden=3)
        parities = [(tj.tasks.parity(n), None, hidden, 8) for n, hidden in ((2, 2), (4, 4), (6, 3))]
        return [*parities, (teacher, None, 3, 8)]
    if family == "sequences":
        return [(tj.tasks.language(name), None, 8, 4) for name in ("tomita3", "tomita5", "recall")]
    table = tj.io.read_table(split("digits")[0][:400], "target", validation=0.5)
    return [(table.task, table.validation, 32, 2)]


def candidates(family: str, name: str, count: int) -> Iterator[dict[str, Any]]:
    space, random = SPACES[name], np.random.default_rng(0)
    if family == "samples" and "input_scale" in space:  # wider nets want smaller steps
        space = space | {"rate": [0.003, 0.01, 0.02, 0.05], "restart_after": [0]}
    for _ in range(count):
        yield {setting: values[random.integers(len(values))] for setting, values in space.items()}


def run(quick: bool) -> pd.DataFrame:
    rows = []
    for family, count in {"logic": 2}.items() if quick else CANDIDATES.items():
        cases = problems(family)[: 1 if quick else None]
        for name in ["chir"] if quick else SPACES:
            if family == "sequences" and family not in RULES[name].takes:
                continue
            tried = list(candidates(family, name, count))
            if name == "tram":
                tried = [{}, *tried] if family == "logic" else [{}]
            for settings in tried:
                losses = [loss(name, settings, *case) for case in cases]
                row = {"family": family, "rule": name, "settings": json.dumps(settings)}
                rows.append(row | {"loss": np.mean(losses)})
    return pd.DataFrame(rows)


def loss(
    name: str, settings: dict[str, Any], task: Any, validation: Any, hidden: int, seeds: int
) -> float:
    """The held-out error; or log10 of the presentations to solve, a failure costing ten times."""
    rule = tj.rules.make_rule(name, hidden=hidden, **settings)
    sizes = tj.tasks.parity(5) if callable(task) else task
    most = 1500 * len(sizes.inputs)
    budget = tj.Budget(presentations=None if validation else most)
    results = tj.train_seeds(
        task,
        rule,
        seeds=seeds,
        seed=FIRST_SEED,
        validation=validation,
        budget=equal_budget(sizes, budget),
    ).results
    if validation:
        return float(results.validation_error.mean())
    spent = np.where(results.solved, results.cost.presentations + 1, 10 * most)
    return np.log10(spent).mean()


def best(table: pd.DataFrame) -> pd.DataFrame:
    searched = table[table.settings != "{}"]
    return searched.loc[searched.groupby(["family", "rule"], sort=False).loss.idxmin()]


def summary(table: pd.DataFrame) -> pd.DataFrame:
    preset = table[table.settings == "{}"].assign(rule="tram, the preset")
    found = pd.concat([preset, best(table).replace({"rule": {"tram": "tram, searched"}})])
    wide = found.pivot(index="rule", columns="family", values="loss").round(3)
    return wide.loc[found.rule.unique()].reset_index()
