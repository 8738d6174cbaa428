"""What the experiments that are sweeps share: running, summing up, and tables for the docs."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact, mannwhitneyu

import tramjax as tj
from tramjax.analysis.statistics import median_cost, median_interval
from tramjax.cli.console import progress_bar

SIGNIFICANT = 0.001
"""Strict, since a table makes dozens of comparisons."""


def sweep(name: str, cells: Sequence[tj.sweeps.Cell]) -> pd.DataFrame:
    """The cells' runs. A killed experiment resumes; a finished one leaves nothing to go stale."""
    folder = Path("build/sweeps") / name
    with progress_bar() as show:
        runs = tj.sweeps.run(cells, folder, progress=show)
    if "failure" in runs:
        raise RuntimeError(runs.failure.dropna().iloc[0])
    shutil.rmtree(folder)
    return runs


def at_best_rates(
    task: Any, rules: dict[str, Any], rates: Sequence[float], seeds: int, quick: bool, **how: Any
) -> pd.DataFrame:
    """The curves of each rule, at the rate whose last net was best on a seed of its own."""

    def runs(label: str, rate: float, **more: Any) -> pd.DataFrame:
        table = tj.compare(task, {label: rules[label] | {"rate": rate}}, history=42, **how, **more)
        return table.assign(rate=rate)

    tables = []
    for label in list(rules)[: 1 if quick else None]:
        tried = pd.concat(
            runs(label, r, seeds=1, seed=10**6) for r in rates[: 1 if quick else None]
        )
        best = tried.sort_values("last_validation_error").iloc[:1]
        tables.append(best if quick else runs(label, best.rate.item(), seeds=seeds))
    table = pd.concat(tables, ignore_index=True)
    checks = tj.analysis.histories(table)[["rule", "run", "rate", "iterations", "validation_error"]]
    return checks.join(table.last_held_out_error, on="run")


def last_errors(curves: pd.DataFrame, measure: str, form: str) -> pd.DataFrame:
    """The last nets of `at_best_rates`, each on a test set of its own."""
    last = curves.groupby("run").tail(1).groupby(["rule", "rate"], sort=False).last_held_out_error
    found = last.agg(["median", "min", "max"]).map(form.format)
    return found.set_axis([f"median {measure}", "least", "most"], axis=1).reset_index()


def summed_up(runs: pd.DataFrame, cost: str = "learning_steps") -> pd.DataFrame:
    """A row for each cell: the share solved and the median cost, each with its 95% interval."""
    labels = list(runs.columns[: runs.columns.get_loc("cell")])
    shares = ["seeds", "solved", "solved_low", "solved_high", "median_iterations"]
    table = tj.analysis.summarise(runs, labels)[[*labels, *shares, "run_seconds"]]
    groups = [group for _, group in runs.groupby(labels, sort=False, dropna=False)]
    table[f"median_{cost}"] = np.array([median_cost(g[cost], g.solved) for g in groups], float)
    table[["median_low", "median_high"]] = [median_interval(g[cost], g.solved) for g in groups]
    table[f"most_{cost}"] = [g[cost].max() for g in groups]
    return table


def compared(runs: pd.DataFrame, cost: str = "learning_steps") -> pd.DataFrame:
    """`summed_up`, with each `change` tested against the first of its task and shape.

    Shares get Fisher's exact test, and costs the Mann-Whitney test, with unsolved seeds last.
    """
    rows = []
    for _, cell in runs.groupby(["task", "shape"], sort=False):
        changes = [group for _, group in cell.groupby("change", sort=False)]
        for group in changes:
            pair = (changes[0], group)
            counts = [[g.solved.sum(), (~g.solved).sum()] for g in pair]
            costs = [g[cost].where(g.solved, np.inf) for g in pair]
            tests = {"p_solved": fisher_exact(counts).pvalue, "p_cost": mannwhitneyu(*costs).pvalue}
            rows.append(summed_up(group, cost).assign(**tests))
    return pd.concat(rows, ignore_index=True)


def effects(table: pd.DataFrame, cost: str = "learning_steps") -> pd.DataFrame:
    """Of `compared`: the share solved and the relative median cost, bold if significant."""
    median = table[f"median_{cost}"]
    ratios = median / median.groupby([table.task, table["shape"]]).transform("first")

    def text(row: Any, ratio: float) -> str:
        share = _bold(f"{row.solved:.0%}", row.p_solved)
        known = np.isfinite(ratio) and ratio > 0
        return f"{share} ({_bold(f'{ratio:.2f}', row.p_cost)})" if known else share

    cells = [text(row, ratio) for row, ratio in zip(table.itertuples(), ratios, strict=True)]
    return wide(table.assign(where=table.task + " " + table["shape"]), "change", "where", cells)


def wide(table: pd.DataFrame, rows: str, columns: str, cells: Any) -> pd.DataFrame:
    """A pivot that keeps the order."""
    spread = table.assign(cell=list(cells)).pivot(index=rows, columns=columns, values="cell")
    return spread.loc[table[rows].unique(), table[columns].unique()].reset_index()


def out_of(table: pd.DataFrame) -> list[str]:
    """Seeds solved, as `15/16`."""
    return [f"{round(row.solved * row.seeds)}/{row.seeds}" for row in table.itertuples()]


def _bold(text: str, p: float) -> str:
    return f"**{text}**" if p < SIGNIFICANT else text
