"""Murray (2019): a net with no input learns a periodic output, by RFLO and by BPTT.

The settings are those of the author's example: 50 units with a time constant of 10 steps, a period
of 100 steps, and one step of SGD after each of 10,000 trials.
"""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import tramjax as tj
from tramjax.plots.style import COLOURS, new_figure

HIDDEN, PERIOD, TRIALS, RATE, SEEDS = 50, 100, 10_000, 0.03, 9
PHASES = 2 * np.pi * np.arange(PERIOD) / PERIOD
TARGET = np.sin(PHASES) + np.sin(2 * PHASES) / 2 + np.sin(4 * PHASES) / 4


class Unbiased(tj.nets.RateNet):
    bias: jax.Array = tj.fixed()
    offset: jax.Array = tj.fixed()

    @classmethod
    def random(cls, key: Any, *, inputs: int, hidden: int, outputs: int, **more: Any) -> Self:  # type: ignore[override]
        own, readout = jax.random.split(key)
        return cls(
            recurrent=1.5 * jax.random.normal(own, (hidden, hidden)) / hidden**0.5,
            input=jnp.zeros((hidden, inputs)),
            bias=jnp.zeros(hidden),
            readout=jax.random.uniform(readout, (outputs, hidden), float, -0.1, 0.1) / hidden**0.5,
            offset=jnp.zeros(outputs),
            start=jnp.full(hidden, 0.1),
            tau=10.0,
            **more,
        )


def output(net: tj.nets.Net) -> dict[str, Any]:
    return {"output": net.predict(np.zeros(PERIOD)).scores[:, 0]}


def run(quick: bool) -> pd.DataFrame:
    how: Any = {"cell": Unbiased, "hidden": HIDDEN, "optimiser": "sgd", "rate": RATE}
    rules = {
        "rflo": tj.rules.Rflo(every=0, **how),
        "bptt": tj.rules.Bptt(**how),
        "the readout alone": tj.rules.Rflo(every=0, feedback=np.zeros((HIDDEN, 1)), **how),
    }
    trials = 100 if quick else TRIALS
    table = tj.compare(
        tj.tasks.sequences(None, [TARGET], real=True),
        rules,
        seeds=1 if quick else SEEDS,
        budget=tj.Budget(iterations=trials, check_every=trials // 100),
        history=102,
        record=output,
    )
    checks = tj.analysis.histories(table)
    last = checks[checks.seed == 0].groupby("rule").tail(1)[["rule", "output"]].explode("output")
    return pd.concat([checks[["rule", "run", "iterations", "error"]], last])


def plot(table: pd.DataFrame) -> Figure:
    figure = new_figure(9, 3.4)
    left, right = figure.subplots(1, 2)
    tj.plots.curves(left, table[table.output.isna()], measure="error", log="y")
    left.set(xlabel="trials", ylabel="mean squared error")
    right.plot(TARGET, color="0.8", linewidth=5, label="target")
    for colour, (name, rows) in zip(
        COLOURS, table.dropna(subset="output").groupby("rule", sort=False), strict=False
    ):
        right.plot(rows.output.to_numpy(), color=colour, label=name)
    right.set(xlabel="step", ylabel="the last net's output, with seed 0")
    right.legend(frameon=False, fontsize="x-small")
    return figure


def summary(table: pd.DataFrame) -> pd.DataFrame:
    last = table[table.output.isna()].groupby("run").tail(1).groupby("rule", sort=False).error
    found = last.agg(["median", "min", "max"]).map("{:.2g}".format)
    return found.set_axis(["median error", "least", "most"], axis=1).reset_index()
