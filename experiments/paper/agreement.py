"""Does the `paper` preset solve as many seeds as reference.c, as quickly?"""

import math

import pandas as pd

import tramjax as tj
from experiments.paper.reference import run_reference
from experiments.paper.shapes import PARITY, label, paper_limits, task_of

TEACHERS = [(4, 4, 1), (6, 2, 1), (6, 6, 3), (8, 3, 1), (8, 8, 2)]


def run(quick: bool) -> pd.DataFrame:
    seeds = 20 if quick else 200
    cells = [("parity", shape) for shape in PARITY] + [("teacher", shape) for shape in TEACHERS]
    rows = []
    for name, shape in cells[:1] if quick else cells:
        sweeps, iterations = paper_limits(name, shape)
        rule = tj.rules.Tram(hidden=shape[1], preset="paper")
        runs = tj.train_seeds(
            task_of(name, shape), rule, seeds=seeds, budget=tj.Budget(iterations=iterations)
        )
        ours = tj.analysis.summarise(tj.analysis.tabulate(runs)).iloc[0]
        theirs = run_reference(name, shape, seeds, sweeps, iterations)
        pooled = (ours["solved"] + theirs["solved"]) / 2
        deviation = math.sqrt(2 * pooled * (1 - pooled) / seeds) or 1
        rows.append(
            {"task": name, "shape": label(shape), "seeds": seeds}
            | {
                figure + suffix: summary[figure]
                for figure in ("solved", "median_iterations", "median_learning_steps")
                for suffix, summary in (("", ours), ("_c", theirs))
            }
            | {"z": (ours["solved"] - theirs["solved"]) / deviation}
        )
    return pd.DataFrame(rows)


def summary(table: pd.DataFrame) -> pd.DataFrame:
    def solved(share: str, iterations: str) -> list[str]:
        pairs = zip(table[share], table[iterations], strict=True)
        return [f"{s:.1%}" + (f" ({n:.0f})" if s > 0.5 else "") for s, n in pairs]

    return pd.DataFrame(
        {
            "task": table.task + " " + table["shape"],
            "`paper`": solved("solved", "median_iterations"),
            "reference.c": solved("solved_c", "median_iterations_c"),
            "z": table.z.round(1),
        }
    )
