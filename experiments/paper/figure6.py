"""Figure 6: teachers with one output, in at most 100 iterations."""

import pandas as pd
from matplotlib.figure import Figure

from experiments.paper.curves import cost_by_size
from experiments.paper.shapes import FIGURE_6
from experiments.paper.teachers import imitated


def run(quick: bool) -> pd.DataFrame:
    return imitated("figure6", FIGURE_6, 100, quick)


def plot(table: pd.DataFrame) -> Figure:
    return cost_by_size(table, "Figure 6. Teachers with one output, 100 iterations", 0.9)
