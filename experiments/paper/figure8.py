"""Figure 8: do solutions settle faster than their teachers, and more evenly? At three horizons."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from experiments.paper.shapes import label
from experiments.paper.teachers import SEEDS, settling
from tramjax.analysis.statistics import Z, median_cost
from tramjax.plots.style import line_style, new_figure, shared_legend

SHAPES = ((5, 5, 3), (8, 8, 2))
HORIZONS = (16, 8, 64)


def run(quick: bool) -> pd.DataFrame:
    """For each number of steps, its share of a net's kept patterns: a mean over the solved seeds.

    An unsolved seed has no solution to time, so its teacher is left out too.
    """
    rows = []
    for shape in SHAPES[: 1 if quick else None]:
        for horizon in HORIZONS[: 1 if quick else None]:
            results, teachers, trained = settling(shape, 8 if quick else SEEDS, horizon)
            solved, kept = np.asarray(results.solved), teachers.stable
            facts = {"shape": label(shape), "horizon": horizon, "solved": solved.mean()}
            facts["median_learning_steps"] = median_cost(results.cost.learning_steps, solved)
            for net, steps in {"teacher": teachers.steps, "solution": trained.steps}.items():
                for count in range(1, steps[kept & solved[:, None]].max() + 1):
                    shares = (((steps == count) & kept).sum(axis=1) / kept.sum(axis=1))[solved]
                    reach = Z * shares.std(ddof=1) / np.sqrt(len(shares))
                    found = {"net": net, "steps": count, "share": shares.mean(), "reach": reach}
                    rows.append(facts | found)
    return pd.DataFrame(rows)


def plot(table: pd.DataFrame) -> Figure:
    figure = new_figure(11, 4.2)
    figure.suptitle(
        f"Figure 8. Settling times: means over the solved of {SEEDS} seeds, 95% intervals"
    )
    shapes = table[table.horizon == 16].groupby("shape", sort=False)
    axes = figure.subplots(1, len(shapes), sharey=True, squeeze=False)[0]
    for ax, (shape, nets) in zip(axes, shapes, strict=True):
        for index, (net, times) in enumerate(nets.groupby("net", sort=False)):
            ax.errorbar(times.steps, times.share, times.reach, label=net, **line_style(index, True))
        ax.set(title=shape, xlabel="steps to settle", ylabel="share of the training patterns")
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        shared_legend(ax)
    return figure


def summary(table: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for (shape, horizon), nets in table.groupby(["shape", "horizon"]):
        row = {"shape": shape, "horizon": horizon, "solved": f"{nets.solved.iloc[0]:.1%}"}
        row["median learning steps"] = f"{nets.median_learning_steps.iloc[0]:,.0f}"
        for net, times in nets.groupby("net", sort=False):
            row[f"{net}'s steps (deviation)"] = "{:.1f} ({:.1f})".format(*moments(times))
        rows.append(row)
    return pd.DataFrame(rows)


def moments(times: pd.DataFrame) -> tuple[float, float]:
    """The mean and the deviation of the steps to settle."""
    mean = np.average(times.steps, weights=times.share)
    return mean, np.average((times.steps - mean) ** 2, weights=times.share) ** 0.5
