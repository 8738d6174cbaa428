"""Histories inside a stream, recorded arrays, passive rules, and streams that go on."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import tramjax as tj
from tests.helpers import assert_same, key, keys
from tests.rules.test_online import slope, stream, vector
from tramjax.rules import Bptt, Force, Rtrl, Snap, TruncatedBptt, Uoro

ONE_PASS = tj.Budget(iterations=1)


def probe(net):
    return {"norm": jnp.linalg.norm(net.readout), "bias": net.offset, "big": net.offset[0] > 0}


@pytest.mark.parametrize(
    "rule",
    [Uoro(hidden=3, every=7, decay=0.1), TruncatedBptt(hidden=3, every=2), Force(hidden=3)],
    ids=["uoro", "truncated", "force"],
)
@pytest.mark.slow
def test_a_history_has_its_points_inside_one_stream_and_changes_nothing(rule):
    task = stream(100)
    plain = tj.train(key(), task, rule, budget=ONE_PASS)
    kept = tj.train(key(), task, rule, budget=ONE_PASS, history=6, record=probe)
    np.testing.assert_allclose(vector(kept.last), vector(plain.last), atol=1e-5)
    assert_same(kept.cost, plain.cost)
    np.testing.assert_allclose(kept.history.iteration, np.arange(6) / 5, atol=1e-6)
    # The fourth point is after 60 steps, or at the end of the window that holds the 60th.
    steps = -(-60 // rule.every) * rule.every
    shorter = tj.train(key(), task.cut(0, steps), rule, budget=ONE_PASS).last
    np.testing.assert_allclose(kept.history.recorded["bias"][3], shorter.offset, atol=1e-5)
    assert kept.history.cost.updates[3] == steps // rule.every


def test_recorded_arrays_follow_the_checks_under_vmap_and_through_thinning():
    task, rule = stream(10), Bptt(hidden=2)

    def run(key, iterations, **how):
        return tj.train(key, task, rule, budget=tj.Budget(iterations=iterations), **how)

    runs = jax.vmap(lambda k: run(k, 9, history=4, record=probe))(keys(2))
    assert runs.history.iteration[1].tolist() == [0, 4, 8, -1]
    wanted = probe(run(keys(2)[1], 4).last)
    found = {name: rows[1, 1] for name, rows in runs.history.recorded.items()}
    np.testing.assert_allclose(vector(found), vector(wanted), atol=1e-5)
    checks = tj.analysis.histories(tj.analysis.tabulate(runs))
    assert checks.norm[5] == found["norm"] and checks.bias[5].shape == (1,)
    for how, cause in (({}, "needs history"), ({"history": 2}, "must return a dict")):
        with pytest.raises(tj.InputError, match=cause):
            run(key(), 1, record=lambda net: net.bias, **how)


@pytest.mark.slow
def test_a_recorded_stream_takes_no_memory_for_its_steps_states():
    def memory(steps):
        def run(task):
            return tj.train(key(), task, Snap(hidden=32), budget=ONE_PASS, history=8, record=probe)

        return jax.jit(run).lower(stream(steps)).compile().memory_analysis().temp_size_in_bytes

    assert memory(22_000) - memory(2000) < 20_000 * 4 * 16  # a state has 32 values


@pytest.mark.parametrize(
    "rule",
    [Rtrl(hidden=3, every=5), TruncatedBptt(hidden=3, every=5, depth=8), Force(hidden=3, every=5)],
    ids=["rtrl", "truncated", "force"],
)
@pytest.mark.slow
def test_chunks_that_carry_over_are_one_stream(rule):
    chunk = stream(20)
    whole = tj.tasks.sequences(
        *(np.tile(a, (1, 3, 1)) for a in (chunk.inputs, chunk.targets)), real=True
    )
    wanted = vector(tj.train(key(), whole, rule, budget=ONE_PASS).last)
    carried, reset = (
        vector(tj.train(key(), chunk, each, budget=tj.Budget(iterations=3)).last)
        for each in (rule.replace(carry_over=True), rule)
    )
    np.testing.assert_allclose(carried, wanted, atol=1e-5)
    assert abs(reset - wanted).max() > 1e-4


def test_a_short_last_window_leaves_the_carried_state_where_the_data_end():
    task, rule = stream(13), Snap(hidden=3, every=5, rate=0.0, carry_over=True)
    result = tj.train(key(), task, rule, budget=tj.Budget(iterations=2))
    states = tj.analysis.hidden_states(result.last, np.tile(task.inputs, (1, 2, 1)))
    np.testing.assert_allclose(
        result.state.inner.position.carry[0][0], np.reshape(states, (-1, 3))[-1], atol=1e-6
    )
    assert result.cost.updates == 6


def test_a_rules_memory_outlives_its_sequences():
    class Summing(Snap):
        def first_memory(self, key, net):
            return jnp.zeros(1)

        def estimate(self, step, net, state, trace, key):
            return *super().estimate(step, net, state, trace, key), step.x

    x = np.random.default_rng(0).normal(size=(2, 9, 1))
    task, budget = tj.tasks.sequences(x, x, real=True), tj.Budget(iterations=3)
    memory = tj.train(key(), task, Summing(hidden=2, every=4), budget=budget).state.inner.memory
    np.testing.assert_allclose(memory, [3 * x.sum() / 2], atol=1e-5)


@pytest.mark.slow
def test_passive_rules_see_the_trainers_net():
    task, trainer = stream(12), Snap(hidden=3, every=0, rate=0.1)
    rules = {"snap": trainer, "rtrl": {}, "bptt": {}}
    table = tj.analysis.alignment(task, rules, seed=3, budget=tj.Budget(iterations=3), history=3)
    assert table.steps.unique().tolist() == [12, 24, 36]
    np.testing.assert_allclose(table.query("pair == 'rtrl and bptt'").cosine, 1, atol=1e-5)
    net = tj.train(key(3), task, trainer, budget=tj.Budget(iterations=2)).last
    a, b = (slope(rule, net, task).recurrent for rule in (Snap(), Bptt()))
    found = table.query("pair == 'snap and rtrl'").cosine_recurrent.iloc[-1]
    assert found == pytest.approx(np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b), abs=1e-4)
    ax = Figure().subplots()
    tj.plots.alignment(ax, table, to="rtrl")
    assert [line.get_label() for line in ax.lines] == ["snap", "bptt"]


@pytest.mark.slow
def test_a_sweep_keeps_curves_and_takes_a_validation_task(tmp_path):
    cells = tj.sweeps.grid(
        tasks=[{"name": "add", "length": 40}],
        rules=[{"name": "force", "hidden": 2}],
        seeds=1,
        budget=ONE_PASS,
        validation={"seed": 1},
        history=4,
        record=probe,
    )
    table = tj.sweeps.run(cells, tmp_path)
    held_out = tj.tasks.add(length=40, seed=1)
    alone = tj.train(key(0), cells[0].task, cells[0].rule, budget=ONE_PASS).last
    curves = pd.read_csv(tmp_path / "curves.csv")
    assert len(curves) == 4 and curves.norm.iloc[-1] == pytest.approx(
        float(probe(alone)["norm"]), rel=1e-4
    )
    assert curves.validation_error.iloc[-1] == pytest.approx(float(held_out.error(alone)), rel=1e-4)
    assert json.dumps(tj.sweeps.load(tmp_path).history[0]) == json.dumps(table.history[0])
    ax = Figure().subplots()
    tj.plots.curves(ax, table)
    assert ax.get_ylabel() == "validation cross-entropy"


@pytest.mark.slow
def test_a_checkpoint_with_points_inside_its_stream_goes_on_under_a_larger_budget(tmp_path):
    how = {"seeds": 1, "history": 4, "checkpoint": tmp_path / "runs.npz"}
    for passes in (1, 2):
        runs = tj.train_seeds(
            stream(30), Force(hidden=2), budget=tj.Budget(iterations=passes), **how
        )
    np.testing.assert_allclose(runs.best.history.iteration, [0, 2 / 3, 4 / 3, 2], atol=1e-6)
