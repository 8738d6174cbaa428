"""Every smooth model on every generated shape, with the tuned preset."""

import pandas as pd

import tramjax as tj
from experiments.post.fits import counts, fit
from tramjax.traces.curves import SHAPES

MODELS = ("elman", "jordan", "lstm", "gru", "mtrnn", "mlp")


def run(quick: bool) -> pd.DataFrame:
    tables = []
    for name in SHAPES[:1] if quick else SHAPES:
        trace = tj.traces.prepare(tj.traces.shape(name))
        for model in ["mlp"] if quick else MODELS:
            table, _ = fit(trace, 1 if quick else 4, model=model, epochs=10 if quick else None)
            tables.append(table.assign(shape=name, model=model))
    return pd.concat(tables)


def summary(table: pd.DataFrame) -> pd.DataFrame:
    return counts(table, "model", "shape")
