"""What it costs to watch a run: the time of a step, and the memory that the records take.

With `--folder`, a checkout of another release, the step is also timed beside that release's.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import tramjax as tj
from experiments.benchmark.online import stream, times

HIDDEN, STEPS, ROWS, TURNS = 32, 100_000, 100, 3
ONE_PASS = tj.Budget(iterations=1)
TIMED = """
import json, sys, time, jax, numpy as np, tramjax as tj
steps, found = int(sys.argv[1]), {}
x = np.random.default_rng(0).choice([-1.0, 1.0], (1, steps, 1))
task = tj.tasks.sequences(x, np.roll(x, 2, axis=1) / 2, real=True)
for name in ("truncated-bptt", "uoro", "snap", "rflo", "force"):
    own = {} if name == "force" else {"optimiser": "adam", "rate": 0.001, "every": 6}
    own |= {"depth": 6} if name == "truncated-bptt" else {}
    own |= {"skip": False} if hasattr(tj.rules.Bptt, "skip") else {}
    rule, seconds = tj.rules.make_rule(name, hidden=32, tau=1.0, **own), []
    for _ in range(4):
        began = time.process_time()
        tj.train(jax.random.key(0), task, rule, budget=tj.Budget(iterations=1)).error.item()
        seconds.append(time.process_time() - began)
    found[name] = 1e6 * min(seconds) / steps
print(json.dumps(found))
"""
"""It is a program of its own, so that any release can run it."""


def weights(net: tj.nets.RateNet) -> dict[str, jax.Array]:
    return {"recurrent": net.recurrent}


def run(quick: bool, folder: Path | None = None) -> pd.DataFrame:
    steps, rule, key = (
        500 if quick else STEPS,
        tj.rules.Snap(hidden=HIDDEN, every=6),
        jax.random.key(0),
    )
    rows = [] if folder is None else beside_a_release(folder, steps)

    def train(task: tj.tasks.Task, history: int) -> tj.Result:
        record = weights if history else None
        return tj.train(key, task, rule, budget=ONE_PASS, history=history, record=record)

    def kilobytes(steps: int, history: int) -> float:
        use = (
            jax.jit(train, static_argnums=1)
            .lower(stream(steps), history)
            .compile()
            .memory_analysis()
        )
        return (use.temp_size_in_bytes + use.output_size_in_bytes) / 1000  # type: ignore[union-attr]

    task = stream(steps)
    watched, plain = (
        np.median(times(lambda: train(task, ROWS), lambda: train(task, 0)), axis=1) * 1e6 / steps
    )
    rows.append((f"a step of `snap`, recording {ROWS} times", "us", watched, "no history", plain))
    for length, history in [(steps, ROWS), (10 * steps, ROWS), (steps, 10 * ROWS)][
        : 1 if quick else None
    ]:
        work = f"memory for {length:,} steps, recording {history:,} times"
        rows.append((work, "kB", kilobytes(length, history), "no history", kilobytes(length, 0)))
    return pd.DataFrame(rows, columns=["work", "unit", "ours", "beside", "theirs"])


def beside_a_release(folder: Path, steps: int) -> list[tuple[str, str, float, str, float]]:
    def python(root: Path, *arguments: str) -> str:
        how = {"cwd": root, "env": os.environ | {"PYTHONPATH": str(root.resolve())}}
        return subprocess.check_output([sys.executable, "-c", *arguments], text=True, **how)  # type: ignore[call-overload]

    roots = Path(__file__).parents[2], folder
    turns = [[json.loads(python(root, TIMED, str(steps))) for root in roots] for _ in range(TURNS)]
    ours, theirs = (pd.DataFrame(side).median() for side in zip(*turns, strict=True))
    release = python(folder, "import tramjax; print('release', tramjax.__version__)").strip()
    return [(f"a step of `{name}`", "us", ours[name], release, theirs[name]) for name in ours.index]


def summary(table: pd.DataFrame) -> pd.DataFrame:
    def amounts(values: pd.Series) -> pd.Series:
        return values.map(lambda v: f"{v:,.0f}" if v > 100 else f"{v:.2f}") + " " + table.unit

    beside = table.beside + ": " + amounts(table.theirs)
    ratio = (table.ours / table.theirs).map("{:.2f}".format)
    return pd.DataFrame(
        {"work": table.work, "ours": amounts(table.ours), "beside": beside, "ratio": ratio}
    )
