"""Figure 7: teachers with N hidden neurons, in at most 500 iterations."""

import pandas as pd
from matplotlib.figure import Figure

from experiments.paper.curves import cost_by_size
from experiments.paper.shapes import FIGURE_7
from experiments.paper.teachers import imitated


def run(quick: bool) -> pd.DataFrame:
    return imitated("figure7", FIGURE_7, 500, quick)


def plot(table: pd.DataFrame) -> Figure:
    return cost_by_size(table, "Figure 7. Teachers with N hidden neurons, 500 iterations", 0.9)
