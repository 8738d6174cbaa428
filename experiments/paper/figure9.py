"""Figure 9: parity, in at most 500 iterations."""

import pandas as pd
from matplotlib.figure import Figure

from experiments.paper.curves import cost_by_size
from experiments.paper.shapes import IMPOSSIBLE, PARITY, label, paper_cell
from experiments.shared.study import summed_up, sweep

FAMILIES = ("N:N:1", "N:N-1:1", "N:N-2:1", "N:N-3:1")


def run(quick: bool) -> pd.DataFrame:
    cells = [
        paper_cell(
            "parity", (n, h, 1), 8 if quick else 200, {"family": FAMILIES[n - h], "inputs": n}
        )
        for n, h, _ in PARITY[: 1 if quick else None]
    ]
    return summed_up(sweep("figure9", cells))


def plot(table: pd.DataFrame) -> Figure:
    possible = table[table["shape"] != label(IMPOSSIBLE)]
    figure = cost_by_size(possible, "Figure 9. Parity, 500 iterations", 0.7)
    figure.axes[1].plot(IMPOSSIBLE[0], 0, "kx")
    figure.axes[1].annotate(f"  {label(IMPOSSIBLE)} is impossible", (IMPOSSIBLE[0], 0), va="center")
    return figure
