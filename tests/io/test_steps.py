"""Recordings: how they are read, held out, and answered as a stream."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import tramjax as tj
from tramjax.io.coding import steps
from tramjax.io.coding.columns import Column
from tramjax.models.scores import Predictions


def log(count: int = 4000, seed: int = 0) -> pd.DataFrame:
    signal, labels = tj.tasks.activity_log(count, seed)
    frame = pd.DataFrame(signal.round(3), columns=[*"xyz"])
    return frame.assign(activity=np.array(tj.tasks.ACTIVITIES)[labels])


def names(data: tj.io.Dataset) -> list[str]:
    return [column.name for column in data.encoding.inputs]


@pytest.mark.parametrize(
    "extra",
    [
        {"time": np.arange(4000) // 50},
        {"millis": np.arange(4000) * 20.5},
        {"when": pd.date_range("2024-03-01", periods=4000, freq="min").astype(str)},
        {"subject": 7},
    ],
)
def test_a_column_that_only_places_the_rows_is_no_input(extra):
    data = tj.io.read_sequences(log().assign(**extra), "activity")
    assert names(data) == [*"xyz"]
    np.testing.assert_array_equal(
        data.coded.values, tj.io.read_sequences(log(), "activity").coded.values
    )


def test_shuffled_rows_are_sorted_by_a_clock_that_is_named_or_flagged():
    shuffled = log().assign(n=np.arange(4000)).sample(frac=1, random_state=0)
    with pytest.raises(tj.InputError, match="pass --time 'n'"):
        tj.io.read_sequences(shuffled, "activity")
    for frame, flags in ((shuffled, {"time": "n"}), (shuffled.rename(columns={"n": "t"}), {})):
        found = tj.io.read_sequences(frame, "activity", **flags).coded.values
        np.testing.assert_array_equal(found, tj.io.read_sequences(log(), "activity").coded.values)


def test_one_recording_gives_up_the_end_of_each_class():
    frame = log().assign(activity=np.repeat(["rest", "walk", "", "run"], 1000))
    data = tj.io.read_sequences(frame, "activity")
    held = np.repeat(data.holdout.mask, data.coded.lengths).reshape(4, 1000)
    for kind in (0, 1, 3):
        assert 100 <= held[kind].sum() <= 320 and not held[kind, :680].any()
    assert data.task.count == 3 and data.task.lengths.sum() == (~held).sum()


def test_several_files_are_recordings_and_whole_people_are_held_out(tmp_path):
    files = [tmp_path / f"{n}.csv" for n in range(8)]
    for n, file in enumerate(files):
        frame = log(3000, n).assign(who=f"p{n // 2}")
        frame[frame.columns[:: 1 if n % 2 else -1]].to_csv(file, index=False)
    data = tj.io.read_sequences(files, "activity", group="who")
    assert data.coded.lengths.tolist() == [3000] * 8 and sorted(names(data)) == [*"xyz"]
    held = data.holdout.mask
    assert held.any() and (held[::2] == held[1::2]).all()
    frame.astype({"y": object}).replace({frame.y[5]: "oops"}).to_csv(files[3], index=False)
    with pytest.raises(tj.InputError, match=r"3\.csv line \d+, column 'y': 'oops'"):
        tj.io.read_sequences(files, "activity", group="who")


def test_a_gap_repeats_the_value_before_it():
    frame = log()
    frame.loc[[0, 17, 18], "y"] = np.nan
    y = tj.io.read_sequences(frame, "activity").coded.values[:, 1]
    assert y[0] == y[1] and y[16] == y[17] == y[18] != y[19]


@pytest.mark.filterwarnings("ignore::tramjax.InputWarning")
@pytest.mark.parametrize("form", ["one", "runs", "timed", "shuffled", "restarts"])
def test_a_stream_gives_the_answers_of_the_whole_file(form, tmp_path, monkeypatch):
    frame = log(900).assign(run=np.repeat([3, 1, 2], [450, 20, 430]), t=np.arange(900))
    if form == "restarts":  # at the edge of a block, and within one
        frame = frame.drop(columns="run").assign(t=np.r_[:199, :301, 5000:5400])
    placing = {"one": {"ignore": "run"}, "runs": {}, "restarts": {}}.get(
        form, {"id": "run", "time": "t"}
    )
    encoding = tj.io.read_sequences(frame, "activity", **placing).encoding
    sizes = {"inputs": 3, "hidden": 8, "outputs": sum(encoding.groups), "taps": 2, "pooling": 4}
    net = tj.nets.LeakyNet.random(jax.random.key(0), **sizes, head=encoding.head)
    readout = jnp.float32(np.random.default_rng(0).normal(size=net.readout.shape))
    model = tj.io.Model(net=net.replace(readout=readout), encoding=encoding)
    frame.loc[90:110, "x"] = np.nan
    frame.loc[590:720, "z"] = 0.1
    frame = frame.sample(frac=1, random_state=0) if form == "shuffled" else frame
    frame.to_csv(file := tmp_path / "new.csv", index=False)
    monkeypatch.setattr(steps, "blocks", functools.partial(steps.blocks, lines=100))
    parts, whole = list(model.stream(file)), model.answers(file)
    assert (len(parts) == 1) == (form == "shuffled") and whole.unfamiliar.any()
    assert form != "restarts" or whole.cases.lengths.tolist() == [199, 301, 400]
    pd.testing.assert_frame_equal(
        pd.concat([p.frame() for p in parts], ignore_index=True), whole.frame()
    )
    scores = np.vstack([part.prediction.scores for part in parts])
    np.testing.assert_allclose(scores, whole.prediction.scores, atol=1e-5)
    assert (
        Predictions.joined([p.predictions()[0] for p in parts]).score()
        == whole.scores()["activity"]
    )


def test_the_time_to_notice_a_change():
    truth = [0, 0, 1, 1, 1, 1, 2, 2, 0, 0, 0, 0, 0, 1, 1]
    said_ = [0, 0, 0, 0, 0, 1, 1, 1, 1, 0, 0, 0, 0, 1, 1]
    rows = np.arange(15)
    marks = Predictions(
        column=Column(name="y", kind="category", levels=("a", "b", "c")),
        predicted=np.array(said_),
        truth=np.array(truth),
        fields=np.zeros((15, 3)),
        places=np.column_stack([rows, 13 * (rows >= 13)]),  # a new recording is no change
    )
    score = marks.rows(rows[::-1]).score()
    assert (score["changes"], score["noticed"], score["delay"]) == (3, 2, 2)


def test_a_log_is_not_taken_for_series():
    with pytest.raises(tj.InputError, match="train sequence"):
        tj.io.read_series(log(), "activity")


def detectors(seed):
    random = np.random.default_rng(seed)
    used = np.repeat(np.arange(30) % 2, random.integers(150, 400, 30))
    fires = random.random((len(used), 2)) < 0.02 + used[:, None] * [0.28, 0.08]
    return pd.DataFrame(fires * 1, columns=["pir", "door"]).assign(y=used)


@pytest.mark.slow
def test_a_log_of_switches_is_learnt_as_measurements_and_scored():
    fitted = tj.fit(tj.io.read_sequences(detectors(0), "y"), test=detectors(1))
    assert fitted.scores["y"]["accuracy"] > 0.9 and "unseen" in fitted.how
    assert "the rest were held out" in fitted.trained_on


def test_a_slow_flip_flop_is_still_logic():
    pulses = np.random.default_rng(0).choice(3, 6000, p=[0.994, 0.003, 0.003])
    state = pd.Series(pulses).replace(0, np.nan).ffill() == 1
    table = pd.DataFrame({"set": pulses == 1, "reset": pulses == 2, "y": state})
    assert tj.io.read_sequences(table, "y").is_exact
