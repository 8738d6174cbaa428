"""The fixed points of a GRU that holds three bits."""

import flax.linen as nn
import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import tramjax as tj
from tramjax.plots.style import new_figure

UNITS = 16


def trained(seed: int, iterations: int) -> tuple[tj.Result, tj.analysis.FixedPoints, np.ndarray]:
    task, rule = tj.tasks.memory_bits(3), tj.rules.Bptt(cell=nn.GRUCell(UNITS))
    result = tj.train(jax.random.key(seed), task, rule, budget=tj.Budget(iterations=iterations))
    states = tj.analysis.hidden_states(result.net, task.inputs)
    return result, tj.analysis.fixed_points(result.net, np.zeros(3), states=states), states


def run(quick: bool) -> pd.DataFrame:
    rows = []
    for seed in range(1 if quick else 4):
        result, points, _ = trained(seed, 20 if quick else 1000)
        ways_out = points.unstable_directions[points.fixed]
        rows.append(
            {"seed": seed, "solved": bool(result.solved), "iterations": int(result.iterations)}
            | {"stable": points.stable.sum()}
            | {f"{n} unstable directions": (ways_out == n).sum() for n in (1, 2, 3)}
            | {"slow": (~points.fixed).sum()}
        )
    return pd.DataFrame(rows)


def plot(table: pd.DataFrame) -> Figure:
    """Of the seed whose count of stable points is nearest to eight, which is trained again."""
    shown = table.loc[(table.stable - 8).abs().idxmin()]
    _, points, states = trained(int(shown.seed), int(shown.iterations))
    figure = new_figure(6.5, 6)
    tj.plots.fixed_points(figure.add_subplot(projection="3d"), points, states)
    return figure


def summary(table: pd.DataFrame) -> pd.DataFrame:
    return table
