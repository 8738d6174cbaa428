"""The online rules and TRAM on the Add task, with the same amount of fresh data for each."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import xlogy

import tramjax as tj
from tramjax.analysis.statistics import median_interval
from tramjax.plots.style import new_figure, shared_legend

HIDDEN, SEEDS, STREAMS, HELD_OUT_STREAMS = 32, 10, 300, 20
FLOORS = {"neither lag": 0.662, "one lag": 0.519, "both lags": 0.454}
SCORES = {True: "probabilities", False: "logits"}
GRADIENT: dict[str, dict[str, Any]] = {
    "rtrl": {},
    "truncated-bptt, depth 16": {"rule": "truncated-bptt", "depth": 16},
    "uoro": {},
    "snap": {},
    "rflo": {},
    "rflo, symmetric": {"rule": "rflo", "feedback": "symmetric"},
}
FORCE: dict[str, dict[str, Any]] = {
    "force": {},
    "force, on a net that suits it": {"rule": "force", "input_scale": 0.12, "recurrent_scale": 0.8},
}
TRAM: dict[str, dict[str, Any]] = {"tram": {}, "tram, one pass": {"rule": "tram", "shown": 480}}


def run(quick: bool) -> pd.DataFrame:
    if quick:
        return curves({"force": {}}, real=True, streams=1, iterations=20, seeds=2)
    found = [
        curves(GRADIENT | FORCE, real=True, streams=1, iterations=STREAMS),
        curves(TRAM, real=True, streams=STREAMS // 10, iterations=10),  # its rates fall in ten
        curves(GRADIENT, real=False, streams=1, iterations=STREAMS),
    ]
    # Each run's number is unique within a comparison, and must be so in the whole table.
    return pd.concat([table.assign(run=table.run + 1000 * n) for n, table in enumerate(found)])


def curves(
    rules: dict[str, dict[str, Any]], real: bool, streams: int, iterations: int, seeds: int = SEEDS
) -> pd.DataFrame:
    table = tj.compare(
        tj.tasks.add(sequences=streams, real=real),
        rules,
        hidden=HIDDEN,
        seeds=seeds,
        budget=tj.Budget(iterations=iterations, check_every=max(iterations // 30, 1)),
        validation=tj.tasks.add(sequences=HELD_OUT_STREAMS, real=real, seed=1),
        test=tj.tasks.add(sequences=HELD_OUT_STREAMS, real=real, seed=2),
        history=32,
    )
    columns = ["rule", "run", "steps", "neuron_updates", "validation_error"]
    checks = tj.analysis.histories(table)[columns].assign(scores=SCORES[real])
    return checks.join(table[["held_out_error", "last_held_out_error"]], on="run")


def plot(table: pd.DataFrame) -> Figure:
    figure = new_figure(12, 4.6)
    figure.suptitle(f"The Add task: {HIDDEN} units, medians and quartiles of {SEEDS} seeds")
    axes = figure.subplots(1, 2, sharey=True)
    for ax, scores in zip(axes, ("logits", "probabilities"), strict=True):
        if len(rows := table[table.scores == scores]):
            tj.plots.curves(ax, rows, "steps")
            shared_legend(ax)
        for name, floor in FLOORS.items():
            ax.axhline(floor, color="grey", linewidth=0.8, linestyle=":")
            ax.annotate(
                name, (0.01, floor), xycoords=ax.get_yaxis_transform(), color="grey", va="bottom"
            )
        ax.set(
            title=f"scores are {scores}",
            ylabel="cross-entropy on the validation set",
            ylim=(0.44, 0.7),
        )
    axes[1].set_ylabel("")
    return figure


def summary(table: pd.DataFrame) -> pd.DataFrame:
    """The last net and the best, on the test set."""

    def cell(errors: pd.Series) -> str:
        return "{:.3f} ({:.3f} to {:.3f})".format(errors.median(), *median_interval(errors, True))

    runs = table.groupby("run").tail(1).fillna({"last_held_out_error": np.inf})
    groups = runs.groupby(["rule", "scores"], sort=False)
    last = groups.last_held_out_error.agg(cell).unstack().add_suffix(": last net")
    best = groups.held_out_error.median().map("{:.3f}".format).unstack().add_suffix(": best")
    found = pd.concat([last, best], axis=1).sort_index(axis=1, ascending=False)
    work = runs.groupby("rule", sort=False).neuron_updates.median().map("{:.1e}".format)
    scores = list(found.columns)
    found = found.loc[work.index].assign(**{"neuron updates": work}).reset_index()
    (held_out,) = tj.tasks.add(sequences=HELD_OUT_STREAMS, seed=2).parts
    p = np.asarray(held_out.targets)[np.asarray(held_out.scored)]
    least = f"{-np.mean(xlogy(p, p) + xlogy(1 - p, 1 - p)):.3f}"
    truth = {"rule": "the true probabilities"} | dict.fromkeys(scores, least)
    return pd.concat([found, pd.DataFrame([truth])])
