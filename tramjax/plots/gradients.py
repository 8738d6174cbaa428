"""Pictures of `analysis.gradient_agreement`'s table."""

from typing import Literal

import pandas as pd
from matplotlib.axes import Axes

from tramjax.plots.style import line_style, literal

_LABELS = {"depth": "truncation depth", "radius": "spectral radius of W"}


def agreement(
    ax: Axes,
    table: pd.DataFrame,
    against: Literal["depth", "radius"] = "depth",
    measure: Literal["cosine", "relative_error"] = "cosine",
) -> None:
    """A line for each rule: the median over all rows with the same depth, or radius.

    Against the depth, a rule that has none is a level line.
    """
    depths = sorted(table.depth.dropna().unique())
    for index, (name, rows) in enumerate(table.groupby("rule", sort=False)):
        if against == "depth" and rows.depth.isna().all():
            line = pd.Series(rows[measure].median(), depths)
        else:
            line = rows.groupby(against)[measure].median()
        ax.plot(line.index, line, label=literal(name), **line_style(index, marked=True))
    ax.set(xlabel=_LABELS[against], ylabel=f"{measure.replace('_', ' ')} to the exact gradient")
    if against == "depth":
        ax.set_xscale("log")
        ax.set_xticks(depths, [f"{depth:g}" for depth in depths])
        ax.minorticks_off()
    ax.set_yscale("log" if measure == "relative_error" else "linear")
    ax.legend(frameon=False, fontsize="small")
