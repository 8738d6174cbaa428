import io
import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import tramjax as tj
from tests.helpers import assert_same, key

FIXTURES = Path(__file__).parents[1] / "io" / "fixtures"
SQUARE = (
    '<svg xmlns="http://www.w3.org/2000/svg"><rect x="100" y="20" width="60" height="60"/></svg>'
)


@pytest.mark.slow
def test_from_a_square_drawn_once_to_every_kind_of_output(cli):
    Path("square.svg").write_text(SQUARE)
    points = pd.read_csv(io.StringIO(cli("trace points square.svg")[1]))
    assert points.iloc[0].to_dict() == {"stroke": 0, "x": 100, "y": 20}
    status, out, err = cli(
        "trace fit square.svg --epochs 600 --seeds 2 --json --out m.npz --plot p.png"
    )
    summary = json.loads(out)
    assert (status, summary["solved"], summary["reach"]) == (0, 1, 1) and "stroke 0 of 1" in err
    assert abs(summary["period"] - summary["points"] / 10) < 2 and summary["floquet"][1] < 0.5
    for suffix in ("csv", "svg", "png", "gif"):
        assert cli(f"trace draw m.npz --steps 90 --out pen.{suffix}")[0] == 0
    pen = pd.read_csv("pen.csv").to_numpy()
    assert len(pen) == 90 and abs(np.abs(pen[3:] - (130, 50)).max(axis=1) - 30).max() < 3
    np.testing.assert_allclose(
        tj.io.read_drawing("pen.svg").points[[0, -1]], pen[[0, -1]], atol=1e-3
    )
    with Image.open("pen.gif") as animation:
        assert animation.n_frames > 50
    assert "trace draw" in cli("predict m.npz pen.csv")[2]
    assert ".gif" in cli("trace draw m.npz --out pen.doc")[2]


@pytest.mark.slow
def test_a_net_with_no_memory_fails_on_the_switch_and_says_so_and_what_was_left_out(cli):
    switch = tj.traces.shape("switch")
    dash = [[1, 0, 0], [1, np.hypot(*np.diff(switch, axis=0).T).sum() / 4, 0]]
    rows = np.vstack([np.insert(switch, 0, 0, axis=1), dash])
    np.savetxt("switch.csv", rows, delimiter=",", header="stroke,x,y")
    status, out, _ = cli("trace fit switch.csv --model mlp --epochs 100")
    assert status == 0 and "failed: " in out
    assert "20% of the ink" in out and "--stroke all" in out

    table = tj.compare(tj.traces.prepare(switch), [tj.traces.Fit(model="mlp", epochs=100)], seeds=1)
    assert table.iterations.tolist() == [100] and not table.solved.any()


def interrupt(runs, _):
    if runs.results.iterations[0] > 50:
        signal.raise_signal(signal.SIGINT)


@pytest.mark.slow
def test_ctrl_c_before_the_first_check_keeps_what_was_learnt_and_spares_the_old_model(cli):
    shutil.copy(FIXTURES / "trace-v1.npz", "m.npz")
    cli(f"trace fit circle --epochs 1000003 --rate 5 --out m.npz --callback {__name__}:interrupt")
    assert Path("m.npz").read_bytes() == (FIXTURES / "trace-v1.npz").read_bytes()
    model = tj.io.load("m.interrupted.npz")
    untrained = tj.train(key(), model.trace, tj.traces.Fit(), budget=tj.Budget(iterations=0))
    assert model.trace.error(model.net) < untrained.error


def test_drawing_never_replaces_the_users_own_picture_or_table(cli):
    draw = ["trace", "draw", str(FIXTURES / "trace-v1.npz"), "--steps", "20", "--out"]
    for name, text in (("mine.svg", SQUARE), ("mine.csv", "name,age\nAda,36\n")):
        Path(name).write_text(text)
        assert cli([*draw, name])[0] == 2 and Path(name).read_text() == text
        assert [cli([*draw, f"new-{name}"])[0] for _ in range(2)] == [0, 0]


@pytest.mark.slow
def test_sign_neurons_count_the_turns_of_the_switch_only_if_they_learn(cli):
    status, out, _ = cli("trace fit switch --model tram --json --out m.npz")
    assert status == 0 and json.loads(out)["solved"] == 1
    model = tj.io.load("m.npz")
    assert model.net.kind == "leaky"
    rule = tj.traces.Fit(model="tram", rate=0.0)
    assert_same(rule.net(rule.init(key(), model.trace, model.net)), model.net)
    assert not tj.traces.judge(tj.train(key(), model.trace, rule).net, model.trace).solved


def test_a_version_1_model_draws_as_it_did():
    saved = tj.io.load_trace(FIXTURES / "trace-v1.npz")
    np.testing.assert_allclose(saved.draw(20), pd.read_csv(FIXTURES / "trace-v1.csv"), atol=0.01)


def svg(*paths):
    lines = "".join(f'<path stroke="red" fill="none" d="{path}"/>' for path in paths)
    return f'<svg xmlns="http://www.w3.org/2000/svg">{lines}</svg>'


def strokes_in(text):
    table = pd.read_csv(io.StringIO(text))
    assert list(table.columns) == ["stroke", "x", "y"]
    return [rows[["x", "y"]].to_numpy() for _, rows in table.groupby("stroke")]


def test_two_drawings_with_lifts_from_files_to_a_word(cli):
    Path("=.svg").write_text(svg("M10 30H90", "M10 70H90"))
    Path("I.ndjson").write_text('{"drawing": []}\n{"drawing": [[[5, 5], [10, 90]]]}')
    fit = "trace fit =.svg I.ndjson --line 2 --stroke all --model gru --hidden 24 --epochs 1200"
    status, out, _ = cli(f"{fit} --json --out m.npz --plot p.png --checkpoint c.npz")
    each = json.loads(out)["drawings"]
    assert status == 0 and {n: d["solved"] for n, d in each.items()} == {"=": True, "I": True}
    assert Path("c.npz").exists()

    word = "trace draw m.npz --drawing = I --drawing ="
    strokes = strokes_in(cli(word)[1])
    ends = [[*stroke[0], *stroke[-1]] for stroke in strokes]
    bars = np.array([[10, 30, 90, 30], [10, 70, 90, 70]])
    wanted = [*bars, [110, 10, 110, 90], *(bars + np.array([120, 0, 120, 0]))]
    np.testing.assert_allclose(ends, wanted, atol=7)
    assert cli("trace draw m.npz --drawing =I=")[1] == cli(word)[1]
    assert len(strokes_in(cli("trace draw m.npz --drawing I --steps 90")[1])) == 3

    for suffix in ("svg", "png", "gif"):
        assert cli(f"trace draw m.npz --drawing = --out pen.{suffix}")[0] == 0
    assert len(tj.io.read_drawing("pen.svg").strokes) == 2
    for name in ("pen.png", "pen.gif"):
        with Image.open(name) as picture:
            picture.seek(picture.n_frames - 1)
            inked = (np.array(picture.convert("L")) < 200).any(axis=1)
        assert inked[:100].any() and inked[-100:].any() and not inked[120:-120].any()
    assert "there are '=', 'I'" in cli("trace draw m.npz --drawing J")[2]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("circle circle", "two drawings would be called 'circle'"),
        ("circle --line 2", ".ndjson"),
        ("circle --stroke some", "number, or all"),
        ("circle eight --keep-speed", "for one stroke"),
        ("circle --rule rbp", "must learn real sequences"),
        ("circle --rule tram", "can't train the model elman"),
        ("circle --rule rtrl --set decay=0.1", "'decay' would not be used"),
        ("circle --model tram --rule tram --set taps=3", "'taps' would not be used"),
        ("circle --model gru --cell flax.linen:GRUCell", "not both"),
    ],
)
def test_refusals(cli, line, cause):
    status, _, err = cli(f"trace fit {line}")
    assert status == 2 and cause in err


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("lifts-v2", ""),
        ("trace-cell-v2", "--cell flax.linen:LSTMCell --steps 20"),
        ("lifts-v3", ""),
    ],
)
def test_a_saved_model_draws_as_it_did(cli, name, flags):
    out = cli(["trace", "draw", str(FIXTURES / f"{name}.npz"), *flags.split()])[1]
    drawn = pd.read_csv(FIXTURES / f"{name}.csv")
    np.testing.assert_allclose(pd.read_csv(io.StringIO(out)), drawn, atol=0.01)


@pytest.mark.parametrize("model", ["jordan", "tram"])
def test_the_models_whose_weights_have_changed_form_run_as_they_did(model):
    drawn = pd.read_csv(FIXTURES / f"lifts-{model}-v2.csv").to_numpy()
    net = tj.io.load(FIXTURES / f"lifts-{model}-v2.npz").net
    np.testing.assert_allclose(net.rollout(drawn[0], 20), drawn, atol=1e-4)


def test_a_drawing_replaces_only_what_it_wrote_there_itself(cli):
    line = ["trace", "draw", str(FIXTURES / "trace-v1.npz"), "--steps", "5", "--out"]
    assert cli([*line, "pen.csv"])[0] == cli([*line, "pen.csv"])[0] == 0
    drawn = Path("pen.csv").read_text()
    for name, text in (("demo.csv", drawn), ("pen.csv", drawn + "1,2\n")):
        Path(name).write_text(text)
        status, _, err = cli([*line, name])
        assert status == 2 and "overwritten" in err and Path(name).read_text() == text
