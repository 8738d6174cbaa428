"""The default of `train sequence` and `train series` on public sensor data, beside its rivals.

`--folder` holds the files that `public.py` names. The defaults were chosen on held-out parts of
the training sets. The GRU goes through the same `fit`: it gets our frames, blend and hold, and
cross-validation among four learning rates.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import accuracy_score, f1_score

import tramjax as tj
from experiments.sensors import recurrent
from experiments.sensors.recurrent import FIRST_SEED, RATES, Backprop, Row, told, weights_of
from experiments.shared import public
from tramjax.io.coding.encoding import Coded, Reading
from tramjax.models.linear import Linear, in_frames
from tramjax.models.selection import Selector
from tramjax.rules.tram.leaky import TramSignals

SEEDS = 3
DEFAULT, LINEAR, FOREST, GRU = "TRAM", "linear", "forest", "GRU"
CONTROLS: dict[str, dict[str, Any]] = {
    "no trajectory pass": {"carry": 0.0},
    "hidden weights untrained": {"rate": 0.0},
}
TREES, DEPTH, BYTES_A_NODE = 20, 10, 8
FOREST_WINDOWS, FOREST_BANDS, SEGMENTS, MOST_ROWS = (4, 16, 64, 256, 1024), 8, 4, 2**15


class Case(NamedTuple):
    data: tj.io.Dataset
    test: Any
    hidden: int = 16
    measure: str = "accuracy"
    odd: Any = None
    """Recordings that should be found unfamiliar."""


def bearings(folder: Path) -> Case:
    logs = public.cwru(folder)
    is_faulty = logs.fault != "Normal"
    data = tj.io.read_sequences(
        logs[is_faulty & (logs.load < 3)], "fault", id="run", ignore="load", group="none"
    )
    return Case(data, logs[is_faulty & (logs.load == 3)], odd=logs[~is_faulty])


def gestures(folder: Path) -> Case:
    test = public.myo(folder, "test")
    return Case(myo_data(public.myo(folder, "pre")), test[test.person.isin(public.WEARERS[:6])])


def myo_data(logs: pd.DataFrame) -> tj.io.Dataset:
    roles: dict[str, Any] = {"id": "run", "group": "person", "ignore": "cycle"}
    return tj.io.read_sequences(logs, "gesture", category="gesture", sample_rate=200, **roles)


def occupancy(folder: Path) -> Case:
    return Case(
        tj.io.read_sequences(folder / "datatraining.txt", "Occupancy"), folder / "datatest2.txt"
    )


def digits(folder: Path, by_speaker: bool = False) -> Case:
    files, is_test = sorted((folder / "recordings").glob("*.wav")), []
    for file in files:
        _, speaker, take = file.stem.split("_")
        is_test.append(speaker in ("theo", "yweweler") if by_speaker else int(take) < 5)
    train, test = ([f for f, t in zip(files, is_test, strict=True) if t == side] for side in (0, 1))
    # With four speakers the default learns them all too, and then trains folds that we don't need.
    how: dict[str, Any] = {"group": "speaker", "validation": 0} if by_speaker else {}
    return Case(tj.io.read_series(train, names="{digit}_{speaker}_*", **how), test, hidden=32)


def heartbeats(folder: Path) -> Case:
    train, test = (public.qtdb(folder, part) for part in ("train", "test"))
    return Case(tj.io.read_sequences(train, "wave"), test, hidden=36)


def activities(folder: Path) -> Case:
    train, test, *_ = recurrent.people(folder, quick=False)
    data = tj.io.read_sequences(
        train, "activity", category="activity", group="person", sample_rate=50
    )
    return Case(data, test, measure="macro_f1", odd=test.assign(x=-test.x, y=-test.y))


def generated(_: Path) -> Case:
    signal, labels = tj.tasks.activity_log(9000)
    log = pd.DataFrame(signal, columns=public.AXES).assign(activity=labels)
    return Case(tj.io.read_sequences(log[:6000], "activity"), log[6000:], 4, odd=-log[6000:])


SETS: dict[str, Callable[[Path], Case]] = {
    "CWRU, a new load": bearings,
    "Myo, six strangers": gestures,
    "occupancy": occupancy,
    "spoken digits": digits,
    "digits, new speakers": lambda folder: digits(folder, by_speaker=True),
    "QTDB": heartbeats,
    "HAPT (macro F1)": activities,
}


def run(quick: bool, folder: Path | None) -> pd.DataFrame:
    sets = {"generated": generated} if quick or folder is None else SETS
    parts = (
        ({"set": name} | row for row in _rows(read(folder or Path()), quick))
        for name, read in sets.items()
    )
    return told(row for part in parts for row in part)


def _rows(case: Case, quick: bool) -> Iterator[Row]:
    jax.clear_caches()
    data, seeds = case.data, range(FIRST_SEED, FIRST_SEED + (1 if quick else SEEDS))
    cases = data.encoding.read(data.encoding.encoded(case.test), Reading())
    train = data.holdout.splits(validates=False, is_tested=True)[0].train

    def score(net: Any) -> Row:
        model = tj.io.Model(net=net, encoding=data.encoding)
        found: Any = next(iter(model.answers_to(cases).scores().values()))
        return {"score": 100 * found[case.measure]} | {
            k: found.get(k) for k in ("changes", "noticed", "false_changes")
        }

    def alone(net: Any, frame: int) -> object:
        return score(net.replace(frame=frame, channels=data.coded.values.shape[1]))["score"]

    short: dict[str, Any] = {"shown": 32} if quick else {}
    for seed in seeds:
        fitted = tj.fit(data, tj.rules.Tram(hidden=case.hidden, **short), seed=seed, scored=False)
        model, choices = fitted.model, fitted.choices
        net, frame, exported = model.net, choices["frame"], tj.export.convert(model)
        shown = ("frame", "time_constant", "linear_share", "hold", "margin")
        row = {"method": DEFAULT, "seed": seed, "bytes": exported.footprint.weight_bytes}
        row |= score(net) | {name: choices[name] for name in shown}
        row |= {f"unheld_{k}": v for k, v in score(net.replace(hold=0)).items()}
        row |= {
            "alone": alone(fitted.runs.best.net, frame),
            "integer": score(exported.net)["score"],
        }
        yield row | {"unfamiliar": _flagged(model, case.test), "caught": _flagged(model, case.odd)}

        settings = {k: v for k, v in fitted.runs.settings.items() if k != "procedure"}
        rule, task = TramSignals(**settings), in_frames(data, frame).task_of(train)
        for name, change in CONTROLS.items():
            plain = tj.train_seeds(task, rule.replace(**change), seeds=1, seed=seed).best.net
            yield {"method": name, "seed": seed, "alone": alone(plain, frame)}

    gru = Backprop(**settings, is_gru=True).replace(hidden=case.hidden // 2)
    selections = [
        Selector(data, gru.replace(rate=rate), frame, None, 0).select(data.holdout, train)
        for rate in RATES[: 1 if quick else None]
    ]
    best = min(selections, key=lambda selection: selection.tried[0].error)
    for seed in seeds:
        fitted = tj.fit(data, best.rule, frame=frame, seed=seed, scored=False)
        linear = vars(fitted.model.net)["linear"]
        size = 4 * (weights_of(fitted.model.net) + (0 if linear is None else linear.size))
        row = {"method": GRU, "seed": seed, "bytes": size, "rate": vars(best.rule)["rate"]}
        yield row | score(fitted.model.net) | {"alone": alone(fitted.runs.best.net, frame)}

    truth = data.encoding.targets[0].places(cases.sheet.column(data.encoding.targets[0].name))
    coded = data.encoding.encode(cases)
    assert best.baseline is not None
    size = best.baseline.weights.size + 4 * best.baseline.offset.size
    given = _linear_classes(best.baseline, coded, data)
    yield {
        "method": LINEAR,
        "bytes": size,
        "frame": best.baseline.frame,
        "score": _measured(truth, given, case),
    }
    yield from _forests(case, coded, truth, seeds)


def _flagged(model: tj.io.Model, source: Any) -> float:
    """The percentage of the labelled answers that are unfamiliar."""
    if source is None:
        return np.nan
    answers = model.answers(source)
    assert answers.unfamiliar is not None
    is_labelled = ~answers.cases.sheet.column(model.encoding.targets[0].name).gaps
    return 100 * answers.unfamiliar[is_labelled].mean()


def _linear_classes(model: Linear, coded: Coded, data: tj.io.Dataset) -> np.ndarray:
    scores = model.predict(coded, data.encoding.when == "last step").scores
    return data.encoding.targets[0].chosen(np.asarray(scores))


def _measured(truth: np.ndarray, given: np.ndarray, case: Case) -> float:
    pair = truth[truth >= 0], given[truth >= 0]
    return 100 * (
        f1_score(*pair, average="macro") if case.measure == "macro_f1" else accuracy_score(*pair)
    )


def _forests(case: Case, test: Coded, truth: np.ndarray, seeds: range) -> Iterator[Row]:
    """A log's window is the one that does best on the held-out cases. Then all are learnt."""
    data = case.data
    labels = np.where(data.scored, data.encoding.targets[0].chosen(data.targets), -1)

    def fitted(x: np.ndarray, places: np.ndarray, flags: np.ndarray, seed: int) -> Any:
        rows = np.flatnonzero(flags & (labels >= 0))
        rows = rows[:: len(rows) // MOST_ROWS | 1]
        forest = RandomForestClassifier(TREES, max_depth=DEPTH, random_state=seed)
        return forest.fit(x[places[rows]], labels[rows])

    def held_out_score(window: int) -> float:
        held, (x, places) = (
            np.repeat(data.holdout.mask, data.coded.lengths),
            _features(data.recordings, window),
        )
        return _measured(labels[held], fitted(x, places, ~held, 0).predict(x)[places[held]], case)

    window = 0 if data.encoding.when == "last step" else max(FOREST_WINDOWS, key=held_out_score)
    learnt, (x, places) = _features(data.recordings, window), _features(test, window)
    for seed in seeds:
        forest = fitted(*learnt, labels >= 0, seed)
        size = BYTES_A_NODE * sum(tree.tree_.node_count for tree in forest.estimators_)
        found = _measured(truth, forest.predict(x)[places], case)
        yield {"method": FOREST, "seed": seed, "bytes": size, "frame": window, "score": found}


def _features(coded: Coded, window: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows of features, and the row for each answer. A window of 0 is a series in segments."""
    if not window:
        rows = [
            np.hstack([_summed_up(part.T) for part in np.array_split(x, SEGMENTS)])
            for x in coded.each()
        ]
        return np.array(rows), np.arange(len(rows))
    hop, rows = max(window // 8, 1), []
    for x in coded.each():
        padded = np.pad(x, ((window - 1, 0), (0, 0)), "edge")
        rows.append(_summed_up(sliding_window_view(padded, window, axis=0)[::hop]))
    firsts = np.cumsum([0, *map(len, rows[:-1])])
    return np.vstack(rows), np.repeat(firsts, coded.lengths) + coded.ages // hop


def _summed_up(x: np.ndarray) -> np.ndarray:
    """Of [..., channels, samples]: the mean, deviation, ends, last value, and power in bands."""
    power = (
        abs(np.fft.rfft((x - x.mean(axis=-1, keepdims=True)) * np.hanning(x.shape[-1])))[..., 1:]
        ** 2
    )
    bands = np.array_split(
        power, min(max(FOREST_BANDS, 24 // x.shape[-2]), power.shape[-1]), axis=-1
    )
    parts = [x.mean(axis=-1), x.std(axis=-1), x.min(axis=-1), x.max(axis=-1), x[..., -1]]
    return np.concatenate(
        parts + [np.log(band.mean(axis=-1) / x.shape[-1] + 1e-9) for band in bands], axis=-1
    )


def _by_set(table: pd.DataFrame, column: str, methods: list[str], form: str) -> pd.DataFrame:
    means = table.pivot_table(column, "set", "method", sort=False)[methods]
    return means.map(form.format).rename_axis(columns=None)


def summary(table: pd.DataFrame) -> pd.DataFrame:
    shown = _by_set(table, "score", [DEFAULT, LINEAR, FOREST, GRU], "{:.1f}")
    own = table[table.method == DEFAULT].groupby("set")
    shown[DEFAULT] += own.score.agg(lambda scores: f" ({scores.min():.1f} to {scores.max():.1f})")
    shown.insert(1, "in integers", own.integer.mean().map("{:.1f}".format))
    return shown.reset_index()


def neurons(table: pd.DataFrame) -> pd.DataFrame:
    return _by_set(table, "alone", [DEFAULT, *CONTROLS, GRU], "{:.1f}").reset_index()


def sizes(table: pd.DataFrame) -> pd.DataFrame:
    return _by_set(table, "bytes", [DEFAULT, LINEAR, FOREST, GRU], "{:,.0f}").reset_index()


def choices(table: pd.DataFrame) -> pd.DataFrame:
    def each(values: pd.Series) -> str:
        return ", ".join(f"{value:g}" for value in sorted(set(values)))

    names = {
        "frame": "frame",
        "time_constant": "longest time constant",
        "linear_share": "the linear model's share",
    }
    own = table[table.method == DEFAULT].groupby("set", sort=False)
    return own[list(names)].agg(each).rename(columns=names).reset_index()


def steadiness(table: pd.DataFrame) -> pd.DataFrame:
    names = {
        "changes": "true changes",
        "noticed": "noticed",
        "false_changes": "false changes",
        "unheld_false_changes": "with no hold",
    }
    own = table[(table.method == DEFAULT) & table.changes.notna()].groupby("set", sort=False)
    shown = own[list(names)].mean().map("{:,.0f}".format).rename(columns=names)
    cost = own.unheld_score.mean() - own.score.mean()
    return shown.assign(**{"points that the hold costs": cost.map("{:.1f}".format)}).reset_index()


def unfamiliar(table: pd.DataFrame) -> pd.DataFrame:
    own = table[table.method == DEFAULT].groupby("set", sort=False)[["unfamiliar", "caught"]].mean()
    shown = own.map("{:.1f}%".format, na_action="ignore")
    return shown.set_axis(["test answers flagged", "odd ones flagged"], axis=1).reset_index()
