"""TRAM beside straight-through gradients, which train the same nets, on the hardest tasks."""

import time

import pandas as pd

import tramjax as tj
from experiments.paper.shapes import label
from experiments.shared.study import wide
from tramjax.tasks.base import Examples

PARITY = ((6, 3, 1), (7, 2, 1), (8, 3, 1), (8, 8, 1))
LANGUAGES = ("tomita3", "tomita5", "tomita6", "tomita7")
SEEDS = 10


def run(quick: bool) -> pd.DataFrame:
    cases: list[tuple[str, Examples, int, int]] = [
        (f"parity {label(s)}", tj.tasks.parity(s[0]), s[1], 20_000 * 2 ** s[0]) for s in PARITY
    ]
    cases += [(name, tj.tasks.language(name), 8, 10**6) for name in LANGUAGES]
    rows = []
    for name, task, hidden, presentations in cases[: 1 if quick else None]:
        for rule in ("tram", "straight-through"):
            times: list[float] = []
            runs = tj.train_seeds(
                task,
                tj.rules.make_rule(rule, hidden=hidden),
                seeds=1 if quick else SEEDS,
                budget=tj.Budget(presentations=presentations),
                progress=lambda *_, times=times: times.append(time.process_time()),
            )
            solved = int(runs.results.solved.sum())
            counts = {"seeds": len(runs.seeds), "solved": solved, "seconds": times[-1] - times[0]}
            rows.append({"task": name, "rule": f"`{rule}`"} | counts)
    return pd.DataFrame(rows)


def summary(table: pd.DataFrame) -> pd.DataFrame:
    cells = [
        f"{row.solved}/{row.seeds}" + (f" ({row.seconds / row.solved:.2g} s)" if row.solved else "")
        for row in table.itertuples()
    ]
    return wide(table, "task", "rule", cells)
