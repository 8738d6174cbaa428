"""A recurrent net of 16 neurons on a simulated ATmega328P, and its learner, on HAPT's logs.

`--folder` holds labels.txt and the acc_*.txt files. People 1 to 21 train, and 22 to 30 test. The
learner's settings were chosen on the training people alone, with a third of them held out in turn.
"""

import ctypes
import dataclasses
import itertools
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

import tramjax as tj
from experiments import public, toolchains
from experiments.toolchains import Kind, order
from tramjax.export import Exported
from tramjax.export.c import size_of

COUNTS_A_G = 720
"""The files hold the sensor's whole counts, divided by this."""
AXES = ["x", "y", "z"]
WINDOW, HOP, LAST_TRAINED = 128, 64, 21
NETS, SEEDS, FIRST_SEED, COURSE = 3, 5, 10, 150_000

Row = dict[str, object]


def logs_of(folder: Path) -> pd.DataFrame:
    """A row for each sample, in raw counts."""
    logs = public.hapt(folder)
    return logs.assign(**(logs[AXES] * COUNTS_A_G).round(), time=np.arange(len(logs)))


def _generated() -> pd.DataFrame:
    """Two activities of three people, to check the script."""
    time = np.arange(6 * 1024)
    activity = 1 + time // 256 % 2
    counts = (200 * np.sin(time * activity / 4)[:, None] + [0, 300, 600]).round()
    named = {"recording": time // 1024, "person": LAST_TRAINED - 1 + time // 2048, "time": time}
    return pd.DataFrame(counts, columns=AXES).assign(**named, activity=activity)


class Windows(NamedTuple):
    """In the order of time. Each lies inside one activity."""

    x: np.ndarray
    labels: np.ndarray
    recordings: np.ndarray
    people: np.ndarray

    @classmethod
    def of(cls, logs: pd.DataFrame, exported: Exported) -> "Windows":
        kinds = logs[["recording", "activity"]].fillna(0).to_numpy()
        edges = [0, *np.flatnonzero(np.diff(kinds, axis=0).any(axis=1)) + 1, len(logs)]
        runs = ((a, b) for a, b in itertools.pairwise(edges) if kinds[a, 1])
        starts = np.concatenate([np.arange(a, b - WINDOW + 1, HOP) for a, b in runs])
        x = exported.code(logs[AXES].to_numpy()).astype(np.int16)
        first = logs.iloc[starts][["activity", "recording", "person"]].to_numpy(int).T
        return cls(x[starts[:, None] + np.arange(WINDOW)], first[0] - 1, *first[1:])

    def where(self, flags: np.ndarray) -> "Windows":
        return Windows(*(array[flags] for array in self))


class Device:
    """The exported learner's own C, built for the host."""

    def __init__(self, exported: Exported) -> None:
        with tempfile.TemporaryDirectory() as folder:
            exported.write(folder)
            command = ["cc", "-O3", "-march=native", "-shared", "-fPIC", "net.c", "-o", "net.so"]
            subprocess.run(command, cwd=folder, check=True)
            self.c = ctypes.CDLL(f"{folder}/net.so")
        needs = exported.footprint
        self.learner = ctypes.create_string_buffer(needs.learner_bytes + needs.kept_bytes)

    def after(self, lessons: Windows, turns: np.ndarray, seed: int | None = None) -> "Device":
        """A course of these lessons: from the exported weights, or with a seed from random ones."""
        if seed is None:
            self.c.net_learner_reset(self.learner)
        else:
            self.c.net_learner_forget(self.learner, seed)
        for done, n in enumerate(turns):
            pace = 255 - 255 * done // len(turns)
            self.c.net_learn(
                self.learner, lessons.x[n].tobytes(), WINDOW, int(lessons.labels[n]), pace
            )
        return self

    def labels(self, windows: Windows) -> list[int]:
        return [self.c.net_label(self.learner, x.tobytes(), WINDOW) for x in windows.x]


def trained(logs: pd.DataFrame, seed: int, quick: bool = False) -> tj.io.Model:
    data = tj.io.read_sequences(
        logs, "activity", id="recording", time="time", group="person", category="activity"
    )
    rule = tj.rules.Tram(hidden=16, shown=32) if quick else tj.rules.Tram(hidden=16)
    return tj.fit(data, rule, seed=seed, scored=False).model


def outputs_only(exported: Exported) -> Exported:
    assert exported.learner is not None
    settings = exported.learner.settings._replace(hidden_rate=0)
    return dataclasses.replace(exported, learner=exported.learner.replace(settings=settings))


def taught(device: Device, windows: Windows, arranged: str) -> float:
    """Each person's first recording is taught to the exported net, and the second is scored."""
    said, truth = [], []
    for person in np.unique(windows.people):
        recordings = np.unique(windows.recordings[windows.people == person])
        first, second = (windows.where(windows.recordings == r) for r in recordings[:2])
        turns = {
            "untaught": np.arange(0),
            "in the order of time": np.arange(len(first.labels)),
            "a class at a time": np.argsort(first.labels, kind="stable"),
        }[arranged]
        said += device.after(first, turns).labels(second)
        truth += second.labels.tolist()
    return f1_score(truth, said, average="macro")


def anew(device: Device, lessons: Windows, test: Windows, seed: int, turns: np.ndarray) -> float:
    return f1_score(test.labels, device.after(lessons, turns, seed).labels(test), average="macro")


def run(quick: bool, folder: Path | None) -> pd.DataFrame:
    logs = _generated() if quick or folder is None else logs_of(folder)
    train, test = logs[logs.person <= LAST_TRAINED], logs[logs.person > LAST_TRAINED]
    rows: list[Row] = []
    for seed in range(FIRST_SEED, FIRST_SEED + (1 if quick else NETS)):
        exported = tj.export.convert(trained(train, seed, quick)).with_learner()
        comparison = exported.compare(test)
        scores = {"float net": comparison.before, f"{exported.net.bits} bits": comparison.after}
        for name, score in scores.items():
            rows.append({"part": "stream", "name": name, "value": score["activity"]["macro_f1"]})
        rows += _taught(exported, Windows.of(test, exported))
    rows += _anew(exported, Windows.of(train, exported), Windows.of(test, exported), quick)
    if toolchains.HAS_AVR:
        rows += _on_chip(exported, test)
    return pd.DataFrame(rows)


def _taught(exported: Exported, test: Windows) -> Iterator[Row]:
    keeping, forgetful = Device(exported), Device(exported.with_learner(kept=0))
    yield {"part": "taught", "name": "untaught", "value": taught(keeping, test, "untaught")}
    for arranged in ("in the order of time", "a class at a time"):
        for name, device in ((arranged, keeping), (f"{arranged}, `--kept 0`", forgetful)):
            yield {"part": "taught", "name": name, "value": taught(device, test, arranged)}


def _anew(exported: Exported, lessons: Windows, test: Windows, quick: bool) -> Iterator[Row]:
    device, count, course = Device(exported), len(lessons.labels), 100 if quick else COURSE
    ways = {
        "shuffled": device,
        "shuffled, and only the outputs learn": Device(outputs_only(exported)),
    }
    in_time = {
        "in the order of time, once": device,
        "in the order of time, once, `--kept 0`": Device(exported.with_learner(kept=0)),
    }
    for seed in range(FIRST_SEED, FIRST_SEED + (1 if quick else SEEDS)):
        shuffled = np.random.default_rng(seed).integers(count, size=course)
        for name, way in (ways | in_time).items():
            turns = shuffled if name in ways else np.arange(count)
            yield {"part": "anew", "name": name, "value": anew(way, lessons, test, seed, turns)}


def _on_chip(exported: Exported, test: pd.DataFrame) -> Iterator[Row]:
    """The slowest of a spread of real samples, with the coding of their raw counts."""
    windows = Windows.of(test, exported)
    raw = test[AXES].to_numpy()[: len(test) // 1000 * 1000].reshape(1000, -1, len(AXES))[:, 0]
    lessons = [order(Kind.LEARN, windows.x[n], windows.labels[n], 255) for n in range(-1, 2)]
    alone = dataclasses.replace(exported, learner=None)
    with tempfile.TemporaryDirectory() as name:
        alone.write(folder := Path(name))
        stream = toolchains.on_avr(folder, alone, orders := [order(Kind.ANSWER_RAW, raw)])
        assert stream.lines == toolchains.on_host(folder, alone, orders)
        flash = toolchains.avr_sizes(folder)[0]
        exported.write(folder)
        course = [order(Kind.FORGET), *lessons]
        learning = toolchains.on_avr(folder, exported, course, "atmega1284p")
        flash_with_learner = toolchains.avr_sizes(folder)[0]
    assert exported.learner is not None
    weights, kept = map(size_of, exported.learner.members())
    held = 6 * len(AXES) + 4 * exported.net.sizes.outputs + 4  # a raw sample, x and an answer
    figures = {
        "the slowest sample, with `net_code`, in ms": 1000 * stream.cycles.max() / toolchains.CLOCK,
        "RAM: the state, a sample, an answer and the stack": alone.footprint.state_bytes
        + held
        + stream.stack,
        "flash": flash,
        "flash with the learner": flash_with_learner,
        "the learner's RAM: its weights and its stack": weights + learning.stack,
        "its kept lessons": kept,
        "the slowest lesson of 128 steps, in ms": 1000 * learning.cycles.max() / toolchains.CLOCK,
    }
    yield from ({"part": "chip", "name": name, "value": value} for name, value in figures.items())


def _scores(table: pd.DataFrame, part: str, title: str) -> pd.DataFrame:
    values = table[table.part == part].groupby("name", sort=False).value
    shown = values.agg(["mean", "min", "max"]).map("{:.3f}".format)
    return shown.set_axis(["macro F1", "worst", "best"], axis=1).reset_index(names=title)


def stream(table: pd.DataFrame) -> pd.DataFrame:
    return _scores(table, "stream", "net")


def from_random_weights(table: pd.DataFrame) -> pd.DataFrame:
    return _scores(table, "anew", "lessons")


def new_person(table: pd.DataFrame) -> pd.DataFrame:
    return _scores(table, "taught", "lessons")


def costs(table: pd.DataFrame) -> pd.DataFrame:
    rows = table[table.part == "chip"]
    shown = [f"{value:,.2f}" if value < 10 else f"{value:,.0f}" for value in rows.value]
    return pd.DataFrame({"in bytes, unless it says ms": rows.name, "measured": shown})
