"""Figure 5: the share of inputs on which a teacher settles; and how many teachers are trivial.

A teacher's task keeps only the inputs on which it settles. The paper states no horizon, and the
share moves little beyond 16 steps.
"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from experiments.paper.shapes import TEACHERS, label
from experiments.paper.teachers import SEEDS, answers, constant
from tramjax.analysis.statistics import median_interval, wilson_interval
from tramjax.plots.style import line_style, new_figure, shared_legend

HORIZONS = (4, 16, 64)


def run(quick: bool) -> pd.DataFrame:
    rows = []
    for shape in TEACHERS[: 1 if quick else None]:
        for horizon in HORIZONS if shape[1] == shape[0] and not quick else (16,):
            teachers = answers(shape, SEEDS, horizon)
            kept, trivial = teachers.stable.mean(axis=1), int(constant(teachers).sum())
            (low, high), bounds = median_interval(kept, True), wilson_interval(trivial, SEEDS)
            rows.append(
                {"shape": label(shape), "inputs": shape[0], "neurons": shape[1] + shape[2]}
                | {"outputs": shape[2], "horizon": horizon, "seeds": SEEDS}
                | {"kept": np.median(kept), "kept_low": low, "kept_high": high}
                | {"fewest_patterns": teachers.stable.sum(axis=1).min()}
                | {"most_patterns": teachers.stable.sum(axis=1).max()}
                | {"constant": trivial / SEEDS, "constant_low": bounds[0]}
                | {"constant_high": bounds[1]}
            )
    return pd.DataFrame(rows)


def plot(table: pd.DataFrame) -> Figure:
    figure = new_figure(11, 4.2)
    figure.suptitle(
        f"Figure 5. Random teachers of every shape; {SEEDS} a point, with 95% intervals"
    )
    axes = figure.subplots(1, 2, sharex=True, sharey=True)
    names = {
        "kept": "median share of inputs that settle",
        "constant": "teachers of constant output",
    }
    for ax, (column, name) in zip(axes, names.items(), strict=True):
        for index, (n, cells) in enumerate(table[table.horizon == 16].groupby("inputs")):
            style = line_style(index, marked=True) | {"linestyle": ""}
            x = cells.neurons + 0.1 * (index - 2.5)
            ax.plot(x, cells[column], label=f"{n} inputs", **style)
            ax.vlines(x, cells[f"{column}_low"], cells[f"{column}_high"], color=style["color"])
        ax.set(xlabel="hidden and output neurons", ylabel=name, xticks=range(2, 17, 2))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    shared_legend(axes[0])
    return figure


def summary(table: pd.DataFrame) -> pd.DataFrame:
    table = table[table["shape"].isin(["3:3:1", "5:5:1", "5:5:3", "8:8:1", "8:8:8"])]
    usual = table[table.horizon == 16].set_index("shape")
    kept = table.pivot(index="shape", columns="horizon", values="kept")
    return (
        kept.map("{:.0%}".format, na_action="ignore")
        .add_prefix("kept, horizon ")
        .assign(
            patterns=usual.fewest_patterns.astype(str) + " to " + usual.most_patterns.astype(str),
            constant=usual.constant.map("{:.0%}".format),
        )
        .reset_index()
    )
