"""The picture that Figures 6, 7 and 9 share."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tramjax.plots.style import line_style, new_figure, shared_legend


def cost_by_size(table: pd.DataFrame, title: str, claimed: float) -> Figure:
    """Median learning steps and the share solved against N, a line for each family of shapes."""
    figure = new_figure(11, 4.2)
    figure.suptitle(f"{title}; {table.seeds.min()} seeds a point, with 95% intervals")
    steps, shares = figure.subplots(1, 2, sharex=True)
    for index, (family, cells) in enumerate(table.groupby("family", sort=False)):
        x, style = cells.inputs + 0.05 * (index - 1.5), line_style(index, marked=True)
        steps.plot(x, cells.median_learning_steps, **style)
        steps.vlines(x, cells.median_low, cells.median_high, color=style["color"])
        shares.plot(x, cells.solved, label=family, **style)
        shares.vlines(x, cells.solved_low, cells.solved_high, color=style["color"])
    shares.axhline(claimed, color="grey", linestyle=":", label="the paper's least")
    steps.set(yscale="log", xlabel="inputs, N", ylabel="median learning steps")
    shares.set(xlabel="inputs, N", ylabel="seeds solved", xticks=table.inputs.unique())
    shares.yaxis.set_major_locator(MaxNLocator(steps=[1, 2, 5, 10]))
    shares.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    shared_legend(shares)
    return figure
