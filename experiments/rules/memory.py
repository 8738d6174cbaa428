"""Associative memory at 64 neurons: recall from copies with 10% of their bits flipped.

Every net is tested on new damage. By default `rbp` starts from self-weights alone, with which the
net holds any state. It is also run from random weights.
"""

import jax
import jax.numpy as jnp
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

import tramjax as tj
from experiments.shared.study import wide
from tramjax.plots.style import line_style, new_figure

NEURONS = 64
STORED = (4, 8, 16, 24, 32, 40, 48)
BUDGET = tj.Budget(iterations=200, check_every=10)


def hebb(stored: jax.Array) -> tj.nets.Net:
    """The sum of the patterns' outer products, with no self-weights."""
    recurrent = (stored.T @ stored) * (1 - jnp.eye(NEURONS)) / NEURONS
    zeros = jnp.zeros(NEURONS)
    return tj.nets.BinaryNet(
        recurrent=recurrent, input=zeros[:, None], bias=zeros, start=zeros, outputs=NEURONS
    )


def recall(count: int, seed: int, methods: list[str]) -> dict[str, float]:
    task = tj.tasks.associative_memory(count, neurons=NEURONS, copies=4, seed=seed)
    stored, key = task.targets[:count], jax.random.key(seed)
    test = tj.tasks.associative_memory(stored, copies=25, seed=10**6 + seed)
    test = test.only(~test.whole)
    random = tj.rules.Rbp(self_weight=0.0, recurrent_scale=2.0)
    nets = {
        "Hebb": lambda: hebb(stored),
        "TRAM": lambda: tj.train(key, task, tj.rules.Tram(), budget=BUDGET).net,
        "rbp": lambda: tj.train(key, task, tj.rules.Rbp(), budget=BUDGET).net,
        "rbp from random weights": lambda: tj.train(key, task, random, budget=BUDGET).net,
    }
    return {method: 1 - float(test.error(nets[method]())) for method in methods}


def run(quick: bool) -> pd.DataFrame:
    methods = ["Hebb", "TRAM", "rbp", "rbp from random weights"][: 2 if quick else None]
    return pd.DataFrame(
        {"stored": count, "seed": seed, "method": method, "recalled": share}
        for count in STORED[: 1 if quick else None]
        for seed in range(1 if quick else 3)
        for method, share in recall(count, seed, methods).items()
    )


def plot(table: pd.DataFrame) -> Figure:
    figure = new_figure(6.5, 4)
    ax = figure.subplots()
    for index, (method, rows) in enumerate(table.groupby("method", sort=False)):
        ax.plot(rows.groupby("stored").recalled.mean(), label=method, **line_style(index, True))
    ax.set(xlabel="patterns stored in 64 neurons", ylabel="damaged copies recalled exactly")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False)
    return figure


def summary(table: pd.DataFrame) -> pd.DataFrame:
    means = table.groupby(["method", "stored"], sort=False).recalled.mean().reset_index()
    return wide(means, "method", "stored", means.recalled.map("{:.0%}".format))
