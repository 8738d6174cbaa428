"""Sussillo and Abbott (2009): after FORCE, a chaotic net goes on with a sum of four sines.

The settings are those of the authors' script: 1,000 units with a tenth of the links, a gain of 1.5,
ten steps in a time constant, and twelve periods of training. The net then runs freely for as long.
"""

from typing import Any

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import tramjax as tj
from tramjax.plots.style import COLOURS, new_figure

HIDDEN, LINKED, PERIOD, PERIODS, SEEDS = 1000, 0.1, 1200, 12, 5
AMPLITUDES = np.array([1, 1 / 2, 1 / 6, 1 / 3]) * 1.3 / 1.5
SHOWN, STRIDE = 3 * PERIOD, 10
CASES = {
    "FORCE": (1.5, 1.0),
    "a gain of 0.8, with no chaos": (0.8, 1.0),
    "no feedback": (1.5, 1e-9),
}
"""The gain and the size of the feedback. The last two are controls."""


def target(steps: int) -> np.ndarray:
    return np.sin(2 * np.pi * np.outer(np.arange(steps), [1, 2, 3, 4]) / PERIOD) @ AMPLITUDES


def run(quick: bool) -> pd.DataFrame:
    hidden, wanted = (50, target(SHOWN)) if quick else (HIDDEN, target(PERIODS * PERIOD))
    task, tables = tj.tasks.sequences(None, [wanted], real=True), []
    for name, (gain, feedback) in CASES.items():
        for seed in range(1 if quick else SEEDS):
            random, key = np.random.default_rng(seed), jax.random.key(seed)
            rule = tj.rules.Force(
                hidden=hidden,
                output_feedback=feedback,
                input_scale=0.0,
                recurrent_scale=gain / LINKED**0.5,
            )
            first: Any = rule.new_net(key, task).masked(random.random((hidden, hidden)) < LINKED)  # type: ignore[arg-type]
            first = first.replace(start=np.float32(np.tanh(0.5 * random.normal(size=hidden))))
            before = tj.analysis.hidden_states(first, np.zeros((1, SHOWN, 1)))
            free = (
                tj.train(key, task, rule, init=first)
                .last.predict(np.zeros(len(wanted)))
                .scores[:, 0]
            )
            row = {"case": name, "seed": seed, "error": np.abs(free - wanted).mean()}
            tables.append(pd.DataFrame([row]))
            if name == "FORCE" and seed == 0:
                units = np.reshape(before, (SHOWN, -1))[::STRIDE, :3]
                shown = pd.DataFrame(units).add_prefix("unit ").assign(output=free[-SHOWN::STRIDE])
    return pd.concat([*tables, shown])


def plot(table: pd.DataFrame) -> Figure:
    figure, shown = new_figure(9, 3), table.dropna(subset="output")
    left, right = figure.subplots(1, 2)
    steps = np.arange(0, SHOWN, STRIDE)
    left.plot(steps, shown.filter(like="unit"), linewidth=1)
    left.set(title="three units, before training", xlabel="step", ylabel="rate")
    right.plot(steps, target(SHOWN)[::STRIDE], color="0.8", linewidth=5, label="target")
    right.plot(steps, shown.output, color=COLOURS[1], label="output")
    right.set(title="the last three periods of the free run", xlabel="step", ylim=(-1.5, 2))
    right.legend(frameon=False, ncols=2, loc="upper center")
    return figure


def summary(table: pd.DataFrame) -> pd.DataFrame:
    found = (
        table.groupby("case", sort=False).error.agg(["median", "min", "max"]).map("{:.2g}".format)
    )
    return found.set_axis(["median absolute error", "least", "most"], axis=1).reset_index()
