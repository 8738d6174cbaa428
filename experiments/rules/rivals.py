"""Section 5's claim that TRAM beats RBP and the Boltzmann machine: every rule on parity N:N:1.

A smooth net has settled when a step moves no neuron by more than 10^-4. The Boltzmann machine is
right when three quarters of 16 new anneals are; it is tested after every iteration, so luck helps.
"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import tramjax as tj
from tramjax.plots.style import new_figure, shared_legend
from tramjax.rules.registry import RULES

SEEDS = 20


def run(quick: bool) -> pd.DataFrame:
    # RTRL would repeat BPTT's runs, far more slowly, so it stops at N = 4.
    rules: dict[str, dict[str, str]] = {"tram paper": {"rule": "tram", "preset": "paper"}}
    rules |= {name: {} for name, rule in RULES.items() if "patterns" in rule.takes}
    tables = []
    for n in [2] if quick else (2, 4, 6):
        chosen = {"rbp": {}} if quick else {k: v for k, v in rules.items() if k != "rtrl" or n <= 4}
        table = tj.compare(tj.tasks.parity(n), chosen, hidden=n, seeds=4 if quick else SEEDS)
        tables.append(table.assign(inputs=n).filter(regex="^(?!.*validation|.*held_out|backend)"))
    return pd.concat(tables)


def plot(table: pd.DataFrame) -> Figure:
    sizes = sorted({table.inputs.min(), table.inputs.median() // 2 * 2, table.inputs.max()})
    figure = new_figure(4 * len(sizes) + 2, 7)
    axes = figure.subplots(2, len(sizes), sharey=True, squeeze=False)
    order = {rule: place for place, rule in enumerate(table.rule.unique())} | {"rtrl": 99}
    for column, n in zip(axes.T[::-1], sizes[::-1], strict=True):
        runs = table[table.inputs == n].sort_values("rule", key=lambda rules: rules.map(order))
        column[0].set_title(f"parity {n:.0f}:{n:.0f}:1")
        for ax, cost in zip(column, ("iterations", "neuron_updates"), strict=True):
            tj.plots.success(ax, runs, cost)  # type: ignore[arg-type]
            for line in ax.lines:
                line.set_label(str(line.get_label()).partition(":")[0])
            shared_legend(ax)
    return figure


def summary(table: pd.DataFrame) -> pd.DataFrame:
    found = tj.analysis.summarise(table, ["rule", "inputs"])
    medians = [f" ({n:,.0f})" if np.isfinite(n) else "" for n in found.median_iterations]
    found["cell"] = found.solved.map("{:.0%}".format) + medians
    wide = found.pivot(index="rule", columns="inputs", values="cell").add_prefix("N = ")
    largest = found[found.inputs == found.inputs.max()].set_index("rule")
    solved = largest.solved * largest.seeds
    each = 1e3 * largest.run_seconds / solved.where(solved > 0)
    wide["ms a solution"] = each.map("{:,.0f}".format, na_action="ignore")
    return wide.loc[found.rule.unique()].reset_index()
