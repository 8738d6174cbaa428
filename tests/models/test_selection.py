import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import wavfile
from scipy.ndimage import gaussian_filter1d
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import tramjax as tj
from tramjax.io.coding.steps import StepEncoding
from tramjax.models.folds import Folds, folds_of
from tramjax.models.linear import Linear
from tramjax.models.scores import false_changes
from tramjax.models.selection import Selector
from tramjax.nets import Head
from tramjax.sklearn import TramSeriesClassifier

PITCHES = {"low": 0.5, "middle": 0.9, "high": 1.4}


def hum(pitch, seed, steps=2048):
    """A faint tone in noise, which three raw samples can't tell from another."""
    random = np.random.default_rng(seed)
    tone = np.sin(pitch * np.arange(steps) + random.uniform(0, 7))
    return np.int16(1000 * (tone + random.normal(size=steps)))


def hums(folder, count, first_seed=0):
    for n in range(count * len(PITCHES)):
        label = list(PITCHES)[n % len(PITCHES)]
        Path(folder, label).mkdir(parents=True, exist_ok=True)
        wavfile.write(Path(folder, label, f"{n}.wav"), 4000, hum(PITCHES[label], first_seed + n))


def test_from_a_folder_of_hums_to_firmware_that_knows_an_untaught_sound(cli):
    hums("train", 6), hums("test", 1, first_seed=100)
    line = "train sequence train --names {label}/* --test test --hidden 4 --set shown=256"
    status, out, _ = cli(f"{line} --json --out net.npz")
    summary = json.loads(out)
    assert status == 0 and summary["choices"]["frame"] > 1
    raw, *_ = summary["choices"]["candidates"]
    assert raw["frame"] == 1 and raw["error"] > summary["choices"]["error"]
    score, linear = (summary[part]["label"]["accuracy"] for part in ("scores", "linear_scores"))
    assert linear > 0.9 and score > linear - 0.03
    model = tj.io.load("net.npz")
    assert model.score("test")["label"]["accuracy"] == score
    assert model.predict("test").unfamiliar.mean() < 0.02
    wavfile.write("whistle.wav", 4000, np.int16(2000 * np.sin(2.6 * np.arange(2048))))
    assert model.predict("whistle.wav").unfamiliar.mean() > 0.8

    status, out, _ = cli("export net.npz --to c --out chip --learn --test test --json")
    report = json.loads(out)
    assert status == 0 and report["test"]["changed"] < 0.02 and report["sample_rate"] == 4000
    assert "#define NET_SAMPLE_RATE 4000 " in Path("chip/net.h").read_text()
    assert "can't keep up" in cli("export net.npz --to c --out chip --sample-rate 1e5")[1]


@pytest.mark.slow
def test_a_net_with_a_front_end_is_trained_further_and_a_given_frame_is_kept(cli):
    hums("train", 6)
    line = "train sequence train --set shown=256"
    out = cli(f"{line} --names {{label}}/* --frame 16 --hidden 4 --out net.npz --plot p.png")[1]
    assert "frames of 16 samples" in out and "false changes" in out and "linear " in out
    assert cli(f"{line} --init net.npz --out more.npz")[0] == 0
    assert tj.io.load("more.npz").net.frame == 16
    assert "which it must keep" in cli(f"{line} --init net.npz --frame 32")[2]
    assert (
        "TRAM's leaky net" in cli("train sequence train --names {label}/* --frame 8 --rule rflo")[2]
    )
    assert "frame must be" in cli(f"{line} --names {{label}}/* --frame 100")[2]


@pytest.mark.slow
def test_one_loud_channel_among_many_is_found_as_a_linear_model_finds_it():
    x = gaussian_filter1d(np.random.default_rng(0).normal(size=(300, 24, 100)), 3)
    labels = np.arange(300) % 2
    x[labels == 1, 5] *= 3
    fitted = TramSeriesClassifier(hidden=8, validation=0).fit(x[:150], labels[:150])
    assert fitted.score(x[150:], labels[150:]) > 0.9


@pytest.mark.slow
def test_a_hold_stops_chatter_at_little_cost():
    random = np.random.default_rng(0)
    on = np.repeat(np.arange(120) % 2, random.integers(100, 400, 120))
    log = pd.DataFrame({"level": on + random.normal(0, 1.2, len(on)), "on": on})
    model = tj.fit(tj.io.read_sequences(log[:20_000], "on"), tj.rules.Tram(hidden=4)).model
    unheld = tj.io.Model(net=model.net.replace(hold=0), encoding=model.encoding)
    held, loose = (one.score(log[20_000:])["on"] for one in (model, unheld))
    assert held["false_changes"] < loose["false_changes"] / 2
    assert held["accuracy"] > loose["accuracy"] - 0.02


def test_the_test_set_chooses_nothing():
    """Other labels outside the training set must leave the linear model as it was."""
    signal, labels = tj.tasks.activity_log(8000)
    data = tj.io.read_sequences(pd.DataFrame(signal).add_prefix("x").assign(y=labels), "y")
    train = ~data.holdout.mask
    is_held = np.repeat(~train, data.coded.lengths)[:, None]
    other = dataclasses.replace(
        data, targets=np.where(is_held, np.roll(data.targets, 1, 1), data.targets)
    )
    first, second = (
        Selector(one, tj.rules.Rflo(), None, None, 0).select(one.holdout, train).baseline
        for one in (data, other)
    )
    assert first.frame > 1 and first[:2] == second[:2]
    np.testing.assert_array_equal(first.weights, second.weights)


def test_folds_keep_people_whole_and_cut_a_lone_recording_within_each_class():
    step = np.arange(1200)
    log = pd.DataFrame({"x": np.sin(step), "y": step // 50 % 2, "who": step // 200})
    data = tj.io.read_sequences(log, "y", group="who")
    folds = folds_of(data, ~data.holdout.mask).reshape(6, 200)
    assert not np.ptp(folds, axis=1).any() and set(folds[:, 0]) == {-1, 0, 1, 2}
    lone = tj.io.read_sequences(log[["x"]].assign(y=step // 600), "y", validation=0)
    np.testing.assert_array_equal(folds_of(lone, np.ones(1, bool)), step // 200 % 3)


@pytest.mark.parametrize(("mended", "holds"), [([60, 0, 0, 0], False), ([16, 14, 15, 15], True)])
def test_a_lead_that_one_person_gives_does_not_hold_across_people(mended, holds):
    step = np.arange(800)
    log = pd.DataFrame({"x": np.sin(step), "y": step // 50 % 2, "who": step // 200})
    data = tj.io.read_sequences(log, "y", group="who")
    folds = Folds(data, np.ones(4, bool), step)
    better = np.where((step % 200 < np.repeat(mended, 200))[:, None], folds.truth, -folds.truth)
    assert folds.holds_across_groups(better, -folds.truth) == holds


@pytest.mark.parametrize("classes", [2, 4])
def test_the_linear_model_is_scikit_learns_discriminant(classes):
    random = np.random.default_rng(0)
    labels = random.choice(classes, 4000, p=np.arange(1, classes + 1) / sum(range(classes + 1)))
    x = 10 * (random.normal(size=(classes, 5))[labels] + random.normal(size=(4000, 5)) @ np.tri(5))
    outputs = 1 if classes == 2 else classes
    encoding = StepEncoding.plain(5, outputs, Head("each step", (outputs,)))
    model = Linear.fit(1, (0,), x, encoding.targets[0].signs(labels).T, encoding)
    wanted = LinearDiscriminantAnalysis().fit(x, labels).decision_function(x).reshape(4000, -1)
    wanted -= wanted.mean(axis=1, keepdims=True) * (classes > 2)
    np.testing.assert_allclose(model.scores(x), wanted, atol=0.03 * abs(wanted).max())


def test_a_change_is_false_unless_it_first_reaches_the_true_class():
    truth = np.array([0, 0, 0, 0, 1, 1, 1, 1, 1, 2, 2])
    given = np.array([1, 0, 1, 0, 0, 2, 1, 0, 1, 0, 0])
    assert false_changes(given, truth, np.array([0] * 9 + [1] * 2)) == 5
