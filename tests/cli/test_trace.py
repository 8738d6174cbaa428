import io
import json
import signal
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import tramjax as tj
from tests.helpers import assert_same, key
from tramjax.traces.choice import judged

FIXTURES = Path(__file__).parents[1] / "io" / "fixtures"
SQUARE = (
    '<svg xmlns="http://www.w3.org/2000/svg"><rect x="100" y="20" width="60" height="60"/></svg>'
)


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


def test_a_net_with_no_memory_fails_on_the_switch_and_says_so(cli):
    status, out, _ = cli("trace fit switch --model mlp --epochs 100")
    assert status == 0 and "failed: " in out


def test_ctrl_c_before_the_first_check_keeps_what_was_learnt():
    trace, rule = (
        tj.traces.prepare(tj.traces.shape("circle")),
        tj.traces.Fit(epochs=10**6 + 3, rate=5.0),
    )

    def interrupt(runs, _):
        if runs.results.iterations[0] > 50:
            signal.raise_signal(signal.SIGINT)

    runs = tj.train_seeds(trace, rule, seeds=1, progress=interrupt)
    assert runs.interrupted and judged(runs, rule, trace)[0].best.error < runs.best.error


def test_a_binary_net_draws_a_triangle_and_is_saved(cli):
    status, out, _ = cli("trace fit triangle --model tram --json --out m.npz")
    assert status == 0 and json.loads(out)["solved"] == 1
    saved = tj.io.load_trace("m.npz")
    assert set(np.unique(saved.net.step(saved.net.start(), saved.trace.points[0])[0])) == {-1, 1}
    rule = tj.traces.Fit(model="tram")
    assert_same(rule.net(rule.init(key(), saved.trace, saved.net)), saved.net)


def test_a_version_1_model_draws_as_it_did():
    saved = tj.io.load_trace(FIXTURES / "trace-v1.npz")
    np.testing.assert_allclose(saved.draw(20), pd.read_csv(FIXTURES / "trace-v1.csv"), atol=0.01)
