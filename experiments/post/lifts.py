"""Ten generated figures of several strokes, which no default was tuned on; a net for each."""

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import tramjax as tj
from experiments.post.fits import ink_rows, ink_sheet
from tramjax.rules.base import TUNED
from tramjax.traces.fitting import ModelName

SEEDS: tuple[tuple[ModelName, int], ...] = (("tram", 4), ("elman", 4))
RUNS = [(model, seed) for model, seeds in SEEDS for seed in range(seeds)]


def figures() -> dict[str, list[np.ndarray]]:
    """With y up."""
    spokes = _arc(0, 0, 1, points=9)[:-1]
    ripple = np.linspace(0, 4 * np.pi, 60)
    return {
        "house": _lines("0,0 4,0 4,3 0,3 0,0", "-.5,3 2,5 4.5,3", "1.5,0 1.5,2 2.5,2 2.5,0"),
        "face": [_arc(0, 0, 3), _arc(-1, 1, 0.4), _arc(1, 1, 0.4), _arc(0, 0, 1.9, 0.58, 0.92)],
        "stick figure": [_arc(0, 5, 1), *_lines("0,4 0,1", "-2,3 2,3", "-1.5,-2 0,1 1.5,-2")],
        "sun": [_arc(0, 0, 1), *(np.outer([1.4, 2.4], spoke) for spoke in spokes)],
        "envelope": _lines("0,0 6,0 6,4 0,4 0,0", "0,4 3,1.5 6,4", "0,0 2.4,2", "6,0 3.6,2"),
        "target": [_arc(0, 0, radius) for radius in (1, 2, 3)],
        "ladder": _lines("0,0 0,6", "2,0 2,6", *(f"0,{y} 2,{y}" for y in range(1, 6))),
        "boat": [
            *_lines("-3,1 3,1 2,0 -2,0 -3,1", "0,1 0,5 2.5,1.6 0,1.6"),
            np.column_stack([ripple / np.pi * 2 - 4, 0.25 * np.sin(ripple) - 0.8]),
        ],
        "cube": _lines("0,0 3,0 3,3 0,3 0,0", "0,3 1.2,4 4.2,4 4.2,1 3,0", "3,3 4.2,4"),
        "bicycle": [
            _arc(0, 0, 1.3),
            _arc(5, 0, 1.3),
            *_lines("0,0 2.2,0 4.3,2.2 1.5,2.2 0,0", "5,0 4,3 4.8,3", "2.2,0 1.3,2.8"),
        ],
    }


def _arc(
    x: float, y: float, radius: float, first: float = 0, last: float = 1, points: int = 60
) -> np.ndarray:
    """`first` and `last` are shares of a turn."""
    angles = 2 * np.pi * np.linspace(first, last, points)
    return np.column_stack([x + radius * np.cos(angles), y + radius * np.sin(angles)])


def _lines(*lines: str) -> list[np.ndarray]:
    return [np.array([point.split(",") for point in line.split()], float) for line in lines]


def run(quick: bool) -> pd.DataFrame:
    parts = []
    runs: list[tuple[ModelName, int]] = [("mlp", 0)] if quick else RUNS
    for name, strokes in list(figures().items())[: 1 if quick else None]:
        task = tj.traces.prepare_all({name: [stroke * (1, -1) for stroke in strokes]})
        for model, seed in runs:
            rule = tj.traces.Fit(model=model, epochs=6 if quick else TUNED)
            net = tj.train(jax.random.key(seed), task, rule).net
            verdict = tj.traces.judge(net, task)
            facts = {"model": model, "seed": seed, "solved": verdict.solved, "score": verdict.score}
            parts.append(pd.DataFrame([facts]).assign(part="verdict", name=name))
            if quick or (model, seed) == RUNS[0]:
                parts.append(ink_rows(net, task, name))
    return pd.concat(parts)


def plot(table: pd.DataFrame) -> Figure:
    return ink_sheet(
        table, "Generated figures, and one lap of each by sign neurons (seed 0)", columns=5
    )


def summary(table: pd.DataFrame) -> pd.DataFrame:
    runs = table[table.part == "verdict"].rename(columns={"name": "figure"})
    cells = runs.groupby(["figure", "model"], sort=False).apply(
        lambda seeds: f"{sum(seeds.solved)}/{len(seeds)} ({seeds.score.median():.2f})"
    )
    return cells.unstack().loc[runs.figure.unique()].reset_index()
