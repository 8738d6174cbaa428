"""As `recurrent`, on HAPT's windows of 128 samples, and beside the series net."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import tramjax as tj
from experiments.sensors import recurrent
from experiments.sensors.recurrent import Row, Split, Trial, macro_f1
from experiments.shared import public
from tramjax.rules.base import Rule
from tramjax.tasks.base import Examples

WINDOW, HOP = 128, 64
HIDDEN = 14
"""The most neurons that are exported in 566 bytes, which is the size of the published rival."""


def windows(logs: pd.DataFrame) -> Examples:
    """Each lies inside one activity, and overlaps the next by a half."""
    spells = logs[["recording", "activity"]].fillna(0).diff().any(axis=1).cumsum()
    found = [
        (x[start : start + WINDOW], int(spell.activity.iloc[0]) - 1)
        for _, spell in logs[logs.activity.notna()].groupby(spells)
        for x in [spell[public.AXES].to_numpy()]
        for start in range(0, len(x) - WINDOW + 1, HOP)
    ]
    series, labels = zip(*found, strict=True)
    return tj.tasks.series(series, np.array(labels), classes=6)


def with_export(trial: Trial, method: str, rule: Rule, seeds: int) -> Iterator[Row]:
    """Each net as it is, and in whole numbers."""
    for net, row in trial.runs(method, rule, seeds):
        yield row | {"score": macro_f1(net, trial.split.test)}
        exported = tj.export.convert(net, bits=8, input_range=8)
        size = exported.footprint.weight_bytes
        method = f"the same, exported in {size} bytes"
        yield row | {"method": method, "score": macro_f1(exported.net, trial.split.test)}


def run(quick: bool, folder: Path | None) -> pd.DataFrame:
    tasks = [windows(logs) for logs in recurrent.people(folder, quick)]
    trial = Trial(Split(*tasks[:2]), Split(*tasks[2:]), macro_f1, quick)
    rule = tj.rules.Tram(hidden=HIDDEN, preset="recurrent").options(tasks[0])
    series = {n: tj.rules.Tram(hidden=n).options(tasks[0]) for n in (16, 128)[: 0 if quick else 2]}
    return recurrent.told(
        with_export(trial, f"TRAM, {HIDDEN} neurons", rule, 5),
        trial.controls(rule, 2),
        *(trial.rows(f"the series net, {n} neurons", series[n], 2) for n in series),
        trial.rivals(rule, 8, 2),
    )


summary = recurrent.summary
