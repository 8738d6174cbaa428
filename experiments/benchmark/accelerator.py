"""Speed on JAX's default device, which is a GPU or TPU where there is one.

Seeds of `paper` are set beside reference.c on one CPU core. Recurrent TRAM and UORO learn a
generated log. With `--folder`, which holds mnist.pkl.gz, the training on MNIST is timed too.
Compiling is not counted.
"""

from pathlib import Path

import jax
import pandas as pd

import tramjax as tj
from experiments.paper.reference import run_reference
from experiments.paper.shapes import paper_limits
from experiments.shared import public

SHAPE = (6, 6, 1)
SEEDS, SEEDS_IN_C = 16_384, 300
LANES = 16


def run(quick: bool, folder: Path | None = None) -> pd.DataFrame:
    seeds = 4 if quick else SEEDS_IN_C if jax.default_backend() == "cpu" else SEEDS
    rule = tj.rules.Tram(hidden=SHAPE[1], preset="paper")
    ours = seeds / tj.train_seeds(tj.tasks.parity(SHAPE[0]), rule, seeds=seeds).run_seconds
    in_c = run_reference("parity", SHAPE, SEEDS_IN_C, *paper_limits("parity", SHAPE))
    figures = {
        "seeds of parity 6:6:1 a second": ours,
        "times as many as reference.c on one core": ours * in_c["seconds"] / SEEDS_IN_C,
    }
    signal, labels = tj.tasks.activity_log(600 if quick else 20_000)
    log, seeds = (
        tj.tasks.sequences([signal], [labels], classes=4),
        min(seeds, 2 if quick else LANES),
    )
    hidden = 4 if quick else 128
    for name in ("tram", "uoro"):
        runs = tj.train_seeds(
            log,
            tj.rules.make_rule(name, hidden=hidden),
            seeds=seeds,
            budget=tj.Budget(iterations=1),
        )
        figures[f"ms a seed for an iteration of `{name}` on a log, {hidden} neurons"] = (
            1e3 * runs.run_seconds / seeds
        )
    if folder is not None:
        table = tj.io.read_table(public.table("MNIST", folder)[0], "target")
        runs = tj.train_seeds(table.task, tj.rules.Tram(), seeds=1, validation=table.validation)
        figures["seconds to train on MNIST"] = runs.run_seconds
    return pd.DataFrame({"measure": list(figures), "value": list(figures.values())})


def summary(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(value=table.value.map("{:,.1f}".format))
