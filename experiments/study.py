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
