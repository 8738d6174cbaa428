"""How far each rule's step is from the gradient, on random nets: settled, and along sequences."""

from typing import Any

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import tramjax as tj
from tramjax.plots.style import new_figure, shared_legend

RADII = (0.2, 0.4, 0.6, 0.8, 0.9, 0.97)
DEPTH, RADIUS = 4, 0.9


class ReadoutOnly(tj.rules.Bptt):
    """The control: the exact gradient of the readout, and none for the other weights."""

    def gradient(self, net: Any, task: Any, key: Any = None) -> tj.rules.Gradient:
        found = super().gradient(net, task, key)
        kept = {name: vars(found.weights)[name] for name in ("readout", "direct", "offset")}
        return found.replace(weights=found.weights.map_weights(lambda w: 0 * w).replace(**kept))


def run(quick: bool) -> pd.DataFrame:
    return pd.concat([settled(quick).assign(task="parity"), online(quick).assign(task="add")])


def online(quick: bool) -> pd.DataFrame:
    """On the net that the rules start from."""
    task, tables = tj.tasks.add(length=100), []
    rules = {"readout alone": ReadoutOnly()}
    for seed in range(1 if quick else 20):
        net = tj.rules.Bptt(hidden=16).new_net(jax.random.key(seed), task)
        table = tj.analysis.gradient_agreement(net, task, depths=[DEPTH], rules=rules, draws=20)
        tables.append(table.assign(seed=seed))
    return pd.concat(tables)


def settled(quick: bool) -> pd.DataFrame:
    """Symmetric nets, in float64.

    Small inputs keep tanh's slope near 1, so that the radius of W is nearly that of f'W.
    """
    tables = []
    with jax.enable_x64():
        for seed in range(1 if quick else 20):
            net = tj.nets.ContinuousNet.random(
                jax.random.key(seed),
                inputs=3,
                hidden=4,
                outputs=1,
                input_scale=0.1,
                dtype=float,
                horizon=1000,
                tolerance=1e-13,
            )
            table = tj.analysis.gradient_agreement(
                tj.rules.Equilibrium().constrain(net),
                tj.tasks.parity(3),
                depths=(DEPTH,) if quick else (1, 2, 4, 8, 16, 32),
                radii=(RADIUS,) if quick else RADII,
            )
            tables.append(table.assign(seed=seed))
    return pd.concat(tables)


def plot(table: pd.DataFrame) -> Figure:
    figure, table = new_figure(11, 7), table[table.task == "parity"]
    figure.suptitle(f"Medians over {table.seed.nunique()} random symmetric 3:4:1 nets, on parity")
    axes = figure.subplots(2, 2)
    table = table.assign(relative_error=np.maximum(table.relative_error, 1e-6))
    for row, measure in zip(axes, ("cosine", "relative_error"), strict=True):
        tj.plots.agreement(row[0], table[table.radius == RADIUS], "depth", measure)  # type: ignore[arg-type]
        tj.plots.agreement(row[1], table[table.depth.fillna(DEPTH) == DEPTH], "radius", measure)  # type: ignore[arg-type]
    for ax in axes.flat:
        shared_legend(ax)
    axes[0, 0].set_title(f"spectral radius {RADIUS}")
    axes[0, 1].set_title(f"truncation depth {DEPTH}")
    figure.supxlabel(
        "Errors under 1e-6 are drawn at 1e-6. Rules that agree hide each other.", fontsize="small"
    )
    return figure


def summary(table: pd.DataFrame) -> pd.DataFrame:
    rows = table[(table.depth.fillna(DEPTH) == DEPTH) & (table.radius == RADIUS)]
    groups = rows.groupby("rule", sort=False)
    return pd.DataFrame(
        {
            "median cosine": groups.cosine.median().round(3),
            "that of the readout": groups.cosine_readout.median().round(3),
            "least cosine": groups.cosine.min().round(3),
            "median relative error": groups.relative_error.median().map("{:.2g}".format),
        }
    ).reset_index()


def by_group(table: pd.DataFrame) -> pd.DataFrame:
    cosines = table[table.task == "add"].groupby("rule", sort=False).median(numeric_only=True)
    names = {f"cosine_{name}": name for name in ("recurrent", "input", "bias", "readout")}
    names = {"cosine": "all before the readout"} | names
    return cosines[list(names)].map("{:.2f}".format).rename(columns=names).reset_index()
