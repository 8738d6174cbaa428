"""Pictures of the tables that compare rules."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from tramjax.analysis.tables import histories, with_settings
from tramjax.errors import InputError, check_choice
from tramjax.plots.runs import CostName, success
from tramjax.plots.style import line_style, literal, new_figure, shared_legend

DIVERGED, LARGEST_DRAWN = 1e30, 1e20
"""A diverged run counts as DIVERGED, and a quartile of LARGEST_DRAWN or more is left blank."""


def curves(
    ax: Axes,
    table: pd.DataFrame,
    against: CostName | Literal["steps", "seconds"] = "iterations",
    by: str | Sequence[str] = "rule",
    measure: str = "validation_error",
    log: Literal["x", "y", "both", "neither"] = "x",
) -> None:
    """Plot the median over seeds, in a band between the quartiles, from `compare(..., history=N)`.

    The table may also come from `analysis.histories`. `by` names any columns or settings. A run
    that ended early keeps its last value, and one that diverged counts as the worst. A rule that
    doesn't count that cost is only named in the legend. `measure` may also be `error`, `loss`, or
    a number that was recorded. The picture stays legible at 3.4 inches wide.
    """
    check_choice("against", against, (*get_args(CostName), "steps", "seconds"))
    check_choice("log", log, ("x", "y", "both", "neither"))
    if by == "rule" and by not in table:
        by = []
    by = [by] if isinstance(by, str) else list(by)
    checks = with_settings(table if "run" in table else histories(table), by)
    if measure not in checks or checks[measure].dtype == object:
        raise InputError(f"measure must be an error, loss or a recorded number, not {measure!r}")
    if "error" not in measure:  # a run that ended between two checks has only its errors there
        checks = checks[checks[measure].notna() | pd.isna(checks.get("error", 0))]
    if against not in checks:
        raise InputError(f"this table has no {against}: `compare`'s has")
    groups = checks.groupby(by, sort=False, dropna=False) if by else [((measure,), checks)]
    for index, (values, rows) in enumerate(groups):
        pairs = zip(by or ["rule"], values, strict=True)
        label = literal(
            ", ".join(str(v) if k in ("rule", "pair") else f"{k} {v}" for k, v in pairs)
        )
        x, style = np.unique(rows[against].dropna()), line_style(index)
        if not x.size:
            ax.plot([], [], label=f"{label} (no {against} counted)", **style)
            continue
        x = x[x > 0] if log in ("x", "both") else x
        rows = rows.fillna({measure: DIVERGED})
        runs = [np.interp(x, run[against], run[measure]) for _, run in rows.groupby("run")]
        quartiles = np.quantile(runs, (0.25, 0.5, 0.75), axis=0)
        low, middle, high = np.where(quartiles < LARGEST_DRAWN, quartiles, np.nan)
        ax.plot(x, middle, label=label, marker="o" if x.size == 1 else None, **style)
        ax.fill_between(x, low, high, color=style["color"], alpha=0.2, linewidth=0)
    ax.set_xscale("log" if log in ("x", "both") else "linear")
    ax.set_yscale("log" if log in ("y", "both") else "linear")
    ax.set(xlabel=against.replace("_", " "), ylabel=literal(_measure_in_words(checks, measure)))
    ax.spines[["top", "right"]].set_visible(False)
    if log in ("x", "both"):  # under a decade, the labels of the minor ticks would run together
        ax.xaxis.set_minor_locator(LogLocator(subs=(3,)))
    ax.yaxis.label.set_fontsize("small")
    form: dict[str, Any] = {"fontsize": "x-small", "handlelength": 1.2, "columnspacing": 1}
    ax.legend(frameon=False, ncols=1 + (len(ax.lines) > 4), **form).set_in_layout(False)


def _measure_in_words(checks: pd.DataFrame, measure: str) -> str:
    if measure not in ("error", "validation_error") or "measure" not in checks:
        return {"loss": "training loss"}.get(measure, measure.replace("_", " "))
    is_apart = measure != "error" and not checks.error.equals(checks.validation_error)
    return f"{'validation' if is_apart else 'training'} {', '.join(checks.measure.unique())}"


def alignment(
    ax: Axes, table: pd.DataFrame, measure: str = "cosine", to: str | None = None
) -> None:
    """Plot each pair's cosine over time, from `analysis.alignment`; or only those `to` one rule."""
    if to is not None:
        check_choice("to", to, dict.fromkeys([*table.rule, *table.other]))
        table = table[(table.rule == to) | (table.other == to)]
        table = table.assign(pair=table.other.where(table.rule == to, table.rule))
    curves(ax, table, "steps", "pair", measure, log="neither")
    ax.set_ylabel(literal(f"{ax.get_ylabel()} with {to}" if to else ax.get_ylabel()))


def comparison(table: pd.DataFrame, title: str) -> Figure:
    """Plot success against each measure of cost; or if no seed is solved, the validation error."""
    figure = new_figure(14, 4.2, title)
    draw = success if table.solved.any() or "history" not in table else curves
    costs: tuple[CostName, ...] = ("iterations", "presentations", "neuron_updates")
    for ax, cost in zip(figure.subplots(1, 3, sharey=True), costs, strict=True):
        draw(ax, table, cost)
        shared_legend(ax)
    return figure


_LABELS = {"depth": "truncation depth", "radius": "spectral radius of W"}


def agreement(
    ax: Axes,
    table: pd.DataFrame,
    against: Literal["depth", "radius"] = "depth",
    measure: Literal["cosine", "relative_error", "bias", "variance"] = "cosine",
) -> None:
    """Plot a line for each rule: the median over all rows with the same depth, or radius.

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
    ax.set_yscale("linear" if measure == "cosine" else "log")
    ax.legend(frameon=False, fontsize="small")
