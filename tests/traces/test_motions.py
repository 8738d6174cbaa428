import functools
import io
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import tramjax as tj
from tests.helpers import key
from tramjax.traces.curves import paced
from tramjax.traces.scores import frechet

GOAL = np.array([3.0, -1.0, 7.0])


def reach(shift, rows=60):
    corners = np.array([[-9 + shift, shift, 0], [-6, 5, 2 + shift], [0, 0, 0]])
    return GOAL + paced(corners, rows)


class Shrinks(tj.nets.Net):
    """The next point is the last one times a matrix, so the loop's eigenvalues are known."""

    matrix: jax.Array
    head: tj.nets.Head = tj.static(default=tj.nets.Head("each step", real=True))
    sizes = tj.nets.Sizes(2, 1, 2)

    def first_state(self):
        return jnp.zeros(1)

    def advance(self, state, drive):
        return 0 * state, self.matrix @ drive


def decay(rate, start=(8, 0)):
    return np.outer(rate ** np.arange(100), start)


def test_the_frechet_distance_of_whole_curves_is_that_of_the_recursion():
    a, b = np.random.default_rng(0).normal(size=(2, 9, 4)).astype("f")

    @functools.cache
    def by_hand(i, j):
        earlier = [
            by_hand(m, n) for m, n in ((i - 1, j), (i, j - 1), (i - 1, j - 1)) if min(m, n) >= 0
        ]
        return max(np.linalg.norm(a[i] - b[j]), min(earlier, default=0))

    assert frechet(a[:5], b, whole=True) == pytest.approx(by_hand(4, 8), rel=1e-5)
    assert frechet(a[:5], b) < by_hand(4, 8)


@pytest.mark.parametrize(
    ("rates", "words"),
    [
        ((0.9, 0.5), "solved"),
        ((0.9, 1.5), "no stable fixed point"),  # it arrives, but only from the line y = 0
        ((0.97, 0.5), "times as long"),
        ((1.0, 0.5), "from the goal"),
        ((1.1, 0.5), "flies off"),
        ((-0.9, 0.5), "strays"),
    ],
)
def test_the_verdict_names_each_fault_of_a_linear_loop(rates, words):
    motion = tj.traces.prepare_motion([decay(0.9)])
    verdict = tj.traces.judge(Shrinks(matrix=jnp.diag(jnp.array(rates))), motion)
    assert words in str(verdict) and verdict.solved == (words == "solved")
    if rates[0] == 0.9:
        assert verdict.eigenvalue == pytest.approx(max(rates), 1e-5)
        assert verdict.stable == verdict.solved == (verdict.reach == 1)


def test_distances_and_rows_are_in_the_files_own_units_and_time():
    slow = np.outer(0.99 ** np.arange(1000), (800, 0)) + np.array([5, 9])
    motion, net = tj.traces.prepare_motion([slow]), Shrinks(matrix=jnp.eye(2) * 0.99**10)
    drawn = tj.traces.write(net, motion, steps=1000, start=slow[0])[0]
    np.testing.assert_allclose(drawn, slow, atol=1.1)
    beside = slow + np.outer(np.arange(1000) == 500, (0, 40))
    np.testing.assert_allclose(tj.traces.distances(net, motion, [slow, beside]), [0, 40], atol=0.1)


def test_a_held_out_demonstration_is_in_no_batch():
    motion = tj.traces.prepare_motion([reach(0), reach(1), reach(2)]).without_last()
    spoilt = motion.replace(paths=motion.paths.at[-1].set(np.nan))
    assert np.isfinite(spoilt.examples(key(), (4,), 0.5).targets).all()
    assert not np.isfinite(spoilt.replace(learnt=jnp.int32(3)).examples(key(), (), 0).inputs).all()


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (reach(0), "a list of demonstrations"),
        ([], "number of demonstrations"),
        ([reach(0), reach(0)[:, :2]], "same number of coordinates"),
        ([reach(0), reach(0)[::-1]], "one goal"),
        ([reach(0), reach(0)[:3]], "demonstration 2: the number of rows"),
        ([reach(0), reach(0), reach(0, 900)], "trim it"),
        ([reach(0).T.repeat(2, axis=1)], "number of coordinates"),
    ],
)
def test_bad_demonstrations_are_refused(given, words):
    with pytest.raises(tj.InputError, match=words):
        tj.traces.prepare_motion(given)


def test_a_table_gives_the_same_motion_in_any_order_and_at_uneven_times(tmp_path):
    times = np.array([0, 1, 2, 3, 5, 6, 7, 8]) / 10
    rows = [
        {"Demo": d, "time (s)": t, "a": 8 - t * 10.5, "b": 1, "note": "x"}
        for d in "pq"
        for t in times
    ]
    pd.DataFrame(rows).iloc[::-1].to_csv(tmp_path / "m.csv", sep=";", decimal=",")
    found = tj.io.read_motion(tmp_path / "m.csv")
    assert found.axes == ("a", "b") and found.period == pytest.approx(0.1)
    np.testing.assert_allclose(
        found.strokes, 2 * [[[8 - 1.05 * n, 1] for n in range(9)]], atol=1e-9
    )
    unnamed = tj.io.read_motion(pd.DataFrame(rows).drop(columns="Demo"))
    np.testing.assert_allclose(unnamed.strokes, found.strokes, atol=1e-9)


def demonstrations():
    tables = (pd.DataFrame(reach(n), columns=[*"xyz"]).assign(demo=n) for n in (-1, 1, 0))
    return pd.concat([table.assign(time=table.index / 100) for table in tables], ignore_index=True)


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.assign(x=table.x.where(table.index != 30, -9999)),
        lambda table: table.assign(frame=(100 * table.time).round())[["frame", *table]],
        lambda table: table.drop(columns="time").rename(columns={"demo": "rep"}),
        lambda table: table.assign(time=table.time * 1000).rename(columns={"time": "millis"}),
    ],
)
def test_a_code_and_other_names_give_the_same_motion(change):
    found = tj.io.read_motion(change(demonstrations()))
    assert found.axes == ("x", "y", "z")
    np.testing.assert_allclose(found.strokes, [reach(n) for n in (-1, 1, 0)], atol=0.02)


@pytest.mark.parametrize(("turn", "words"), [(2 * np.pi, "2 pi"), (360, "360 degrees")])
def test_an_angle_that_wraps_is_named(turn, words):
    table = demonstrations()
    table["z"] = (turn * (0.8 + table.time)) % turn
    with pytest.raises(tj.InputError, match=f"'z' jumps by about {words}"):
        tj.io.read_motion(table, columns=[*"xyz"])


def test_a_narrow_coordinate_is_judged_against_its_own_spread():
    left = 0.9 ** np.arange(80)[:, None]
    motion = tj.traces.prepare_motion([left * [900, 0.7]], axes=["mm", "wrist"])
    turns, stuck = (Shrinks(matrix=jnp.diag(jnp.float32([0.9, rate]))) for rate in (0.9, 0.999))
    assert tj.traces.judge(turns, motion).solved
    assert "failed: 'wrist' strays" in str(tj.traces.judge(stuck, motion))


def test_the_verdict_names_a_held_out_distance_over_the_limit(cli):
    np.save("learnt.npy", reach(0, 30))
    np.save("unseen.npy", reach(0, 30) + 20 * np.sin(np.linspace(0, np.pi, 30))[:, None])
    out = cli("trace fit learnt.npy --motion --test unseen.npy --epochs 2 --hidden 4")[1]
    assert "strays past the limit on a held-out demonstration" in out


def test_the_net_that_is_kept_is_never_the_untrained_one():
    motion, rule = (
        tj.traces.prepare_motion([reach(0, 30)]),
        tj.traces.Fit(epochs=2, rate=10.0, hidden=4),
    )
    assert tj.train(key(), motion, rule).best_iteration == 2


def test_the_last_touch_puts_the_rest_at_the_goal():
    motion = tj.traces.prepare_motion([reach(0, 30)])
    net = tj.nets.Elman.random(key(), inputs=3, hidden=5, outputs=3)
    before, after = (n.rollout(np.ones(3), 200)[-1] for n in (net, motion.finished(net)))
    assert abs(after).max() < 1e-5 < 0.05 < abs(before).max()


def test_an_open_stroke_is_never_closed_in_silence():
    with pytest.warns(tj.InputWarning, match="prepare_motion"):
        trace = tj.traces.prepare(reach(0)[:, :2])
    assert "straight line of 9 pixels" in str(tj.traces.judge(Shrinks(matrix=jnp.eye(2)), trace))
    assert not tj.traces.prepare(tj.traces.shape("circle", laps=1)).gap


@pytest.mark.slow
@pytest.mark.parametrize("model", ["elman", "tram"])
def test_from_a_file_of_demonstrations_to_a_run_from_a_new_start(cli, model):
    tables = [pd.DataFrame(reach(n), columns=["x", "y", "=z"]).assign(demo=n) for n in (-1, 1, 0)]
    pd.concat(tables).to_csv("reach.csv", index=False)
    line = f"trace fit reach.csv --motion --model {model} --json --out m.npz --plot m.png"
    summary = json.loads(cli(line)[1])
    assert summary["solved"] == 1 and summary["held_out"] < 1.5 and summary["reach"] > 0.8
    assert summary["stable"] is (None if model == "tram" else True)
    drawn = pd.read_csv(io.StringIO(cli("trace draw m.npz --start -5.5 -0.5 7 --steps 400")[1]))
    assert list(drawn) == ["x", "y", "'=z"]
    assert abs(drawn[:60] - reach(0.5)).max(axis=None) < 1.5
    assert abs(drawn[200:] - GOAL).max(axis=None) < 0.15
    assert "its end is" in cli("analyse m.npz")[1]
    assert "3 finite numbers" in cli("trace draw m.npz --start 1 2")[2]
    assert "write a .csv" in cli("trace draw m.npz --out m.svg")[2]
    assert cli("export m.npz --to c --out c")[0] == cli("trace draw m.npz --out reach.csv")[0] == 2


@pytest.mark.slow
def test_a_knot_is_a_cycle_in_three_coordinates(cli):
    t = np.linspace(0, 2 * np.pi, 300)
    knot = np.column_stack(
        [np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), np.sin(3 * t)]
    )
    np.savetxt("knot.csv", knot, delimiter=",", header="x,y,z", comments="")
    assert "solved" in cli("trace fit knot.csv --epochs 600 --out k.npz --plot k.png")[1]
    drawn = tj.io.load("k.npz").draw(300)[50:]
    assert np.linalg.norm(drawn[:, None] - knot[None], axis=2).min(axis=1).max() < 0.4
    assert Path("k.png").exists()
