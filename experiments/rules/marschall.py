"""Marschall, Cho and Savin (2020): the Add task's learning curves, and the rules' alignments.

A net has 32 units and orthogonal recurrent weights, and SGD changes it at every step of one stream.
"""

from typing import Any, Self

import jax
import jax.numpy as jnp
import pandas as pd
from matplotlib.figure import Figure

import tramjax as tj
from experiments.rules.online_add import FLOORS
from tramjax.plots.style import new_figure

HIDDEN, SEEDS, CHUNK, STEPS, ALIGNED_STEPS = 32, 3, 1000, 1_000_000, 100_000
RATE = 2e-4
"""Twice the paper's, since our one logit stands for the difference of its two."""
CONTROL = "the readout alone"


class Orthogonal(tj.nets.RateNet):
    @classmethod
    def random(cls, key: Any, *, inputs: int, hidden: int, outputs: int, **more: Any) -> Self:  # type: ignore[override]
        own, outer, readout = jax.random.split(key, 3)
        return cls(
            recurrent=jax.random.orthogonal(own, hidden),
            input=jax.random.normal(outer, (hidden, inputs)) / 2,
            bias=jnp.zeros(hidden),
            readout=jax.random.normal(readout, (outputs, hidden)) * (2 / hidden) ** 0.5,
            offset=jnp.zeros(outputs),
            **more,
        )


class Readout(tj.rules.OnlineRule):
    def estimate(self, step: Any, net: Any, state: Any, trace: Any, key: Any) -> Any:
        found = jax.grad(lambda net: step(net, state)[1])(net)
        nothing = found.map_weights(jnp.zeros_like)
        return nothing.replace(readout=found.readout, offset=found.offset), trace


def rules() -> dict[str, tj.rules.Rule]:
    how: Any = {"cell": Orthogonal, "hidden": HIDDEN, "optimiser": "sgd", "rate": RATE}
    how |= {"every": 1, "carry_over": True}
    found = {name: tj.rules.make_rule(name, **how) for name in ("rtrl", "kf-rtrl", "uoro")}
    found["truncated-bptt"] = tj.rules.TruncatedBptt(depth=14, **how)
    return found | {"rflo": tj.rules.Rflo(feedback="symmetric", **how), CONTROL: Readout(**how)}


def run(quick: bool) -> pd.DataFrame:
    task, chosen = tj.tasks.add(length=CHUNK, real=False), rules()
    if quick:
        chosen = {name: chosen[name] for name in ("kf-rtrl", "rflo")}

    def budget(steps: int) -> tj.Budget:
        return (
            tj.Budget(iterations=2)
            if quick
            else tj.Budget(iterations=steps // CHUNK, check_every=steps // CHUNK // 50)
        )

    validation, seeds = tj.tasks.add(sequences=10, real=False, seed=1), 1 if quick else SEEDS
    runs = tj.compare(
        task, chosen, seeds=seeds, budget=budget(STEPS), validation=validation, history=52
    )
    curves = tj.analysis.histories(runs)[["rule", "run", "steps", "validation_error"]]
    chosen.pop(CONTROL, None)
    cosines = tj.analysis.alignment(task, chosen, seeds=seeds, budget=budget(ALIGNED_STEPS))
    return pd.concat(
        [curves, cosines[["rule", "other", "pair", "run", "steps", "cosine_recurrent"]]]
    )


def plot(table: pd.DataFrame) -> Figure:
    figure = new_figure(9, 3.6)
    left, right = figure.subplots(1, 2)
    tj.plots.curves(left, table[table.pair.isna()], "steps", log="neither")
    for floor in FLOORS.values():
        left.axhline(floor, color="grey", linewidth=0.8, linestyle=":")
    left.set(ylabel="validation cross-entropy", ylim=(0.44, 0.75))
    cosines = table[table.pair.notna()]
    trainer = cosines.rule.iloc[0]  # its own line gives the others their colours of the left panel
    itself = cosines[cosines.pair == cosines.pair.iloc[0]].assign(other=trainer, cosine_recurrent=1)
    tj.plots.alignment(right, pd.concat([itself, cosines]), "cosine_recurrent", to=trainer)
    right.set(ylabel="cosine with RTRL, in the recurrent weights", ylim=(0, 1.05))
    return figure


def summary(table: pd.DataFrame) -> pd.DataFrame:
    last = (
        table[table.pair.isna()].groupby("run").tail(1).groupby("rule", sort=False).validation_error
    )
    errors = last.agg(lambda e: f"{e.median():.3f} ({e.min():.3f} to {e.max():.3f})")
    pairs = table[table.pair.notna()].groupby(["rule", "other"], sort=False).cosine_recurrent.mean()
    cosines = pairs.map("{:.2f}".format).unstack(0).reindex(columns=pairs.index.unique(0))
    found = errors.rename("last cross-entropy").to_frame().join(cosines.add_prefix("cosine with "))
    return found.reset_index()
