"""The tuned Elman net on ten generated shapes, each drawn once, that no default was tuned on."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import tramjax as tj
from experiments.post.fits import curve, fit
from tramjax.plots.style import COLOURS, new_figure


def shapes() -> dict[str, np.ndarray]:
    """With y up."""
    t, tips = np.linspace(0, 2 * np.pi, 600), np.linspace(0, 2 * np.pi, 11)
    heart = 13 * np.cos(t) - 5 * np.cos(2 * t) - 2 * np.cos(3 * t) - np.cos(4 * t)
    spike = np.where(np.arange(11) % 2, 0.4, 1)
    axes = {
        "square": ([0, 1, 1, 0, 0], [0, 0, 1, 1, 0]),
        "star": (spike * np.sin(tips), spike * np.cos(tips)),
        "pentagram": (np.sin(4 * tips[:6]), np.cos(4 * tips[:6])),
        "trefoil": (np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t)),
        "heart": (16 * np.sin(t) ** 3, heart),
        "rose": (np.cos(2 * t) * np.cos(t), np.cos(2 * t) * np.sin(t)),
        "Lissajous 3:4": (np.sin(3 * t), np.sin(4 * t)),
        "spiral": ((t + 0.6) * np.cos(3 * t), (t + 0.6) * np.sin(3 * t)),
        "letter M": ([0, 0, 1, 2, 2], [0, 2, 0.8, 2, 0]),
        "letter S": (-0.6 * np.sin(1.25 * t - np.pi / 4), np.cos(t / 2)),
    }
    return {name: np.column_stack(xy) for name, xy in axes.items()}


def run(quick: bool) -> pd.DataFrame:
    parts = []
    for name, points in list(shapes().items())[: 1 if quick else None]:
        trace = tj.traces.prepare(points * (1, -1))
        verdicts, nets = fit(trace, 1 if quick else 8, epochs=10 if quick else None)
        lap = len(trace.points) // trace.laps
        parts += [
            verdicts.assign(shape=name, part="verdict"),
            curve(trace.reference[: 3 * lap + 4], shape=name, part="drawing"),
            curve(nets[0].rollout(trace.points[0], 12 * lap)[-3 * lap :], shape=name, part="net"),
        ]
    return pd.concat(parts)


def plot(table: pd.DataFrame) -> Figure:
    figure = new_figure(13, 6)
    figure.suptitle("Generated shapes (open ones closed by a line), seeds solved, and seed 0's pen")
    titles = summary(table).set_index("shape")["seeds solved"]
    axes = figure.subplots(2, 5, sharex=True, sharey=True)
    for (name, rows), ax in zip(table.groupby("shape", sort=False), axes.flat, strict=False):
        ax.plot(
            "x", "y", "-", data=rows[rows.part == "drawing"], color="0.78", lw=4, label="drawing"
        )
        ax.plot("x", "y", "-", data=rows[rows.part == "net"], color=COLOURS[0], lw=0.8, label="net")
        ax.set(title=f"{name}: {titles[name]}", aspect="equal")
    figure.supxlabel("x, in deviations of the drawing")
    figure.supylabel("y")
    figure.legend(
        *axes[0, 0].get_legend_handles_labels(), loc="outside right center", frameon=False
    )
    return figure


def summary(table: pd.DataFrame) -> pd.DataFrame:
    shapes = table[table.part == "verdict"].groupby("shape", sort=False)
    return pd.DataFrame(
        {
            "seeds solved": shapes.solved.agg(lambda solved: f"{sum(solved)}/{len(solved)}"),
            "median score": shapes.score.median().round(2),
            "to stay under": shapes.goal.first().round(2),
        }
    ).reset_index()
