"""As `recurrent`, on MNIST with a row of pixels at each step. `--folder` is as for `tables`.

The controls get a fifth of the default run, and so does a row of TRAM's.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import tramjax as tj
from experiments.sensors import recurrent
from experiments.sensors.recurrent import Split, Trial
from experiments.shared import public
from tramjax.nets.base import Net
from tramjax.tasks.base import Examples


def by_rows(images: pd.DataFrame) -> Examples:
    pixels = images.drop(columns="target").to_numpy(np.float32)
    side = round(pixels.shape[1] ** 0.5)
    return tj.tasks.series(pixels.reshape(-1, side, side) / 256, images.target, classes=10)


def accuracy(net: Net, task: Examples) -> float:
    return 100 * float(np.equal(*recurrent.answers(net, task)).mean())


def run(quick: bool, folder: Path | None) -> pd.DataFrame:
    train, test = public.table("digits" if quick else "MNIST", folder)
    tasks = [by_rows(part) for part in (train, test)]
    trial = Trial(Split(*tasks), Split(*tasks)._replace(test=tasks[0]), accuracy, quick)
    rule = tj.rules.Tram(hidden=128, preset="recurrent").options(tasks[0])
    short = rule.replace(shown=rule.shown // 5)
    parts = [trial.rows("TRAM, 128 neurons", rule, 3)]
    if not quick:
        parts += [
            trial.rows("TRAM, a fifth as long", short, 1),
            trial.controls(short, 1),
            trial.rows("the series net, 128 neurons", tj.rules.Tram().options(tasks[0]), 1),
        ]
    return recurrent.told(*parts)


def summary(table: pd.DataFrame) -> pd.DataFrame:
    return recurrent.summary(table, "accuracy", "{:.2f}")
