"""Teaching the exported C to Myo's new wearers, and two nets on a simulated ATmega328P.

`--folder` is as for `sensors`. A wearer's first session is taught, and the later ones are scored.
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
from sklearn.metrics import roc_auc_score

import tramjax as tj
from experiments.sensors import recurrent, sensors
from experiments.sensors.recurrent import FIRST_SEED, Row
from experiments.shared import public, toolchains
from experiments.shared.toolchains import FIRMWARE, Kind, order
from tramjax.export import Exported

NETS, HIDDEN = 3, 16
WINDOW = 52
"""The samples that the published convolutional net reads before its first answer."""
TURN = 2
COURSES = {"35 s": (1, 0), "140 s": (4, 0), "35 s, the band turned": (1, TURN)}
"""The cycles that are taught, and by how many electrodes the band is turned."""
SIMULATED = 256


class Recording(NamedTuple):
    raw: np.ndarray
    gesture: int
    cycle: int


class Device:
    """The exported learner's own C, built for the host."""

    def __init__(self, exported: Exported) -> None:
        with tempfile.TemporaryDirectory() as folder:
            exported.write(folder)
            flags = ["-O3", "-march=native", "-shared", "-fPIC", "-I.", "-o", "net.so"]
            subprocess.run(["cc", *flags, FIRMWARE / "course.c"], cwd=folder, check=True)
            self.c = ctypes.CDLL(f"{folder}/net.so")
        self.exported = exported
        self.learner = ctypes.create_string_buffer(exported.footprint.learner_bytes)

    def teach(self, lessons: list[Recording], turn: int = 0, forgets: bool = False) -> None:
        (self.c.net_learner_forget if forgets else self.c.net_learner_reset)(self.learner)
        for lesson in lessons:
            self.c.teach(self.learner, self._coded(lesson, turn), len(lesson.raw), lesson.gesture)

    def answers(self, recordings: list[Recording], turn: int = 0) -> pd.DataFrame:
        rows = []
        for one in recordings:
            said = np.zeros((len(one.raw), 4), np.int32)
            self.c.classify(self.learner, self._coded(one, turn), len(said), said.ctypes)
            rows.append(
                np.column_stack([said, np.arange(len(said)), np.full(len(said), one.gesture)])
            )
        names = ["net", "learner", "unfamiliar", "distance", "sample", "gesture"]
        return pd.DataFrame(np.vstack(rows), columns=names)

    def _coded(self, recording: Recording, turn: int) -> bytes:
        return self.exported.code(np.roll(recording.raw, turn, axis=1)).astype(np.int16).tobytes()


def run(quick: bool, folder: Path | None) -> pd.DataFrame:
    folder = None if quick else folder
    trained, first, later = (
        public.myo(folder, part) if folder else _generated() for part in ("pre", "train", "test")
    )
    rule = tj.rules.Tram(hidden=HIDDEN, shown=32) if quick else tj.rules.Tram(hidden=HIDDEN)
    data, rows = sensors.myo_data(trained), []
    for seed in range(FIRST_SEED, FIRST_SEED + (1 if quick else NETS)):
        exported = tj.export.convert(
            tj.fit(data, rule, seed=seed, scored=False).model
        ).with_learner(spare=0)
        device = Device(exported)
        for person in public.WEARERS[: 1 if quick else None]:
            lessons, test = (_recordings(logs[logs.person == person]) for logs in (first, later))
            rows += [
                row | {"seed": seed, "person": person} for row in _taught(device, lessons, test)
            ]
    if toolchains.HAS_AVR:
        rows += _on_chip("Myo", exported, np.vstack([one.raw for one in test]))
    if toolchains.HAS_AVR and folder:
        logs = recurrent.people(folder, quick)[0]
        exported = tj.export.convert(tj.fit(sensors.activities(folder).data, rule, seed=seed).model)
        raw = (logs[public.AXES].to_numpy() * exported.raw_scale).round()
        rows += _on_chip("HAPT", exported.with_learner(spare=0), raw)
    return pd.DataFrame(rows)


def _generated() -> pd.DataFrame:
    """Three gestures of three people, to check the script."""
    run = np.repeat(np.arange(36), 400)
    signal = np.random.default_rng(0).normal(0, 9, (len(run), 3)) * (1 + 2 * np.eye(3)[run % 3])
    named = {"run": run, "gesture": run % 3, "cycle": run // 3 % 4}
    return (
        pd.DataFrame(signal.round())
        .add_prefix("emg")
        .assign(**named, person=np.take(public.WEARERS, run // 12))
    )


def _recordings(logs: pd.DataFrame) -> list[Recording]:
    each = (log for _, log in logs.groupby("run"))
    return [
        Recording(log.filter(like="emg").to_numpy(), *log[["gesture", "cycle"]].iloc[0].tolist())
        for log in each
    ]


def _taught(device: Device, lessons: list[Recording], test: list[Recording]) -> Iterator[Row]:
    for name, (cycles, turn) in COURSES.items():
        device.teach([lesson for lesson in lessons if lesson.cycle < cycles], turn)
        said = device.answers(test, turn)
        whole = said[said["sample"] >= WINDOW - 1]
        yield {
            "part": "taught",
            "name": name,
            "untaught": (whole.net == whole.gesture).mean(),
            "value": (whole.learner == whole.gesture).mean(),
            "every_sample": (said.learner == said.gesture).mean(),
            "unfamiliar": said.unfamiliar.mean(),
        }
    gestures = sorted({lesson.gesture for lesson in lessons})
    for (name, (cycles, _)), gesture in itertools.product(list(COURSES.items())[:2], gestures):
        others = [one for one in lessons if one.cycle < cycles and one.gesture != gesture]
        device.teach(others, forgets=True)
        said = device.answers(test).query(f"sample >= {WINDOW - 1}")
        is_new = said.gesture == gesture
        yield {
            "part": "untaught gesture",
            "name": name,
            "gesture": gesture,
            "value": roc_auc_score(is_new, said.distance),
            "unfamiliar": said.unfamiliar[~is_new].mean(),
            "caught": said.unfamiliar[is_new].mean(),
        }


def _on_chip(net: str, exported: Exported, raw: np.ndarray) -> Iterator[Row]:
    """Real samples, with the coding of their raw counts."""
    alone, raw = dataclasses.replace(exported, learner=None), raw[:SIMULATED]
    x, needs, ms = exported.code(raw), alone.footprint, 1000 / toolchains.CLOCK
    with tempfile.TemporaryDirectory() as name:
        alone.write(folder := Path(name))
        stream = toolchains.on_avr(folder, alone, orders := [order(Kind.ANSWER_RAW, raw)])
        assert stream.lines == toolchains.on_host(folder, alone, orders)
        flash = toolchains.avr_sizes(folder)[0]
        exported.write(folder)
        course = [order(Kind.RESET), order(Kind.TEACH, x), order(Kind.CLASSIFY, x)]
        teaching, classifying = np.split(toolchains.on_avr(folder, exported, course).cycles, 2)
        flash_with_learner = toolchains.avr_sizes(folder)[0]
    figures = {
        "ms between two samples": 1000 / vars(exported.encoding)["sample_rate"],
        "ms for a sample, with `net_code`, in the mean": ms * stream.cycles.mean(),
        "the export's estimate of that": 1000 * (needs.sample_seconds or np.nan),
        "ms for the slowest sample": ms * stream.cycles.max(),
        "ms for `net_teach`": ms * teaching.max(),
        "ms for `net_classify`": ms * classifying.max(),
        "bytes of state": needs.state_bytes,
        "bytes of stack": stream.stack,
        "bytes of the learner": exported.footprint.learner_bytes,
        "bytes of flash": flash,
        "bytes of flash, with the learner": flash_with_learner,
    }
    yield from ({"part": net, "name": name, "value": value} for name, value in figures.items())


def _percent(means: pd.DataFrame) -> pd.DataFrame:
    return (100 * means).map("{:.1f}%".format)


def teaching(table: pd.DataFrame) -> pd.DataFrame:
    names = {
        "untaught": "the untaught net",
        "value": "the learner",
        "every_sample": "the same, from the first sample",
        "unfamiliar": "flagged as unfamiliar",
    }
    means = table[table.part == "taught"].groupby("name", sort=False)[list(names)].mean()
    return _percent(means).rename(columns=names).reset_index(names="lessons")


def untaught_gesture(table: pd.DataFrame) -> pd.DataFrame:
    rows = table[table.part == "untaught gesture"].groupby("name", sort=False)
    means = rows[["value", "caught", "unfamiliar"]].mean()
    shown = _percent(means).assign(value=means.value.map("{:.3f}".format))
    names = ["AUC", "of the untaught gesture, flagged", "of the others"]
    return shown.set_axis(names, axis=1).reset_index(names="lessons")


def costs(table: pd.DataFrame) -> pd.DataFrame:
    rows = table[~table.part.isin(["taught", "untaught gesture"])]
    shown = rows.pivot_table("value", "name", "part", sort=False)
    shown = shown.rename_axis(columns=None)
    return shown.map(lambda v: f"{v:,.2f}" if v % 1 else f"{v:,.0f}").reset_index(names="measured")
