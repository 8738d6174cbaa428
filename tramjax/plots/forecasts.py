"""Pictures of forecasts."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure, FigureBase
from matplotlib.ticker import LogLocator

from tramjax.io.coding.forecasts import Steps
from tramjax.models.forecasting import Forecaster
from tramjax.plots.style import COLOURS, DASHES, literal, new_figure, shared_legend

MOST_PANELS = 6
NAMES = {
    "net": "the model",
    "linear": "linear autoregression",
    "seasonal": "the last season",
    "last": "the last value",
}


def forecast(found: Forecaster, title: str = "") -> Figure:
    """Plot the forecasts of the test set over the true values, and the errors by horizon."""
    figure = new_figure(13, 3.5 + 0.8 * min(found.truth.shape[1], MOST_PANELS), title)
    left, right = np.ravel(figure.subfigures(1, 2, width_ratios=(2.6, 1)))  # type: ignore[arg-type]
    _over_truth(left, found.truth, found.forecasts)
    ax = right.subplots()
    for index, (name, errors) in enumerate(found.errors.items()):
        style = {"color": COLOURS[index], "ls": DASHES[index], "marker": ".", "ms": 3}
        ax.loglog(errors.where(errors > 0), label=NAMES[name], **style)
    unit = ", in standard deviations" if found.truth.shape[1] > 1 else ""
    ax.set(xlabel="rows ahead", ylabel=f"root mean squared error{unit}")
    ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
    ax.xaxis.set_minor_formatter("")
    shared_legend(ax, "lower", 2)
    return figure


def continuation(past: Steps, rows: pd.DataFrame, title: str = "") -> Figure:
    """Plot the rows of `predict(..., ahead=N)` after the end of their table."""
    names, count = [column.name for column in past.table.columns], len(past.values)
    truth = pd.DataFrame(past.values, 1 + np.arange(count), names).tail(max(3 * len(rows), 50))
    future = rows.iloc[:, -len(names) :].set_axis(count + 1 + np.arange(len(rows)))
    figure = new_figure(10, 3 + 0.8 * min(len(names), MOST_PANELS), title)
    _over_truth(figure, truth, {"net": [future]})
    return figure


def _over_truth(
    figure: FigureBase, truth: pd.DataFrame, forecasts: dict[str, list[pd.DataFrame]]
) -> None:
    names = truth.columns[:MOST_PANELS]
    panels = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    for name, ax in zip(names, panels, strict=True):
        ax.plot(truth[name], color="0.7", lw=2.5, label="the table")
        for index, (kind, runs) in enumerate(forecasts.items()):
            # Dashes let both show where the model is the linear one.
            style = {"color": COLOURS[index], "ls": DASHES[index], "lw": 1, "markevery": [0]}
            lines = [ax.plot(run[name], marker="o", ms=4 - 2 * index, **style)[0] for run in runs]
            lines[0].set_label(NAMES[kind])
        ax.set_ylabel(literal(name))
    panels[-1].set_xlabel("row; a dot begins each forecast")
    shared_legend(ax, "lower", 3)
