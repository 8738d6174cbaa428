import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tramjax as tj
from tests.helpers import assert_same, key, keys
from tramjax import draws
from tramjax.traces.lessons import look_ahead_targets
from tramjax.traces.models import MODELS

POINTS = np.random.default_rng(0).normal(size=(9, 2))


def by_hand(model, params, points):
    p = jax.tree.map(lambda leaf: np.array(leaf, float), params)
    h, cell, context, outputs = np.zeros(6), np.zeros(6), np.zeros(2), []
    for x in points:
        seen = np.r_[x, context] if model == "jordan" else x
        outer = seen @ p["input"]["kernel"] + p["input"]["bias"]
        inner = h @ p["recurrent"] + p["recurrent_bias"] if "recurrent" in p else 0
        gates = 1 / (1 + np.exp(-outer - inner))
        if model == "lstm":
            cell = gates[6:12] * cell + gates[:6] * np.tanh((outer + inner)[12:18])
            h = gates[18:] * np.tanh(cell)
        elif model == "gru":
            h = gates[6:12] * h + (1 - gates[6:12]) * np.tanh(outer[12:] + gates[:6] * inner[12:])
        elif model == "mtrnn":
            cell = cell + (outer + inner - cell) / np.array([2] * 5 + [20])
            h = np.tanh(cell)
        elif model == "tram":
            h = np.where(outer + inner >= 0, 1, -1)
        else:
            h = np.tanh(outer + inner)
        context = 0.7 * context + 0.3 * x[:2]
        outputs.append(
            (np.r_[h, x] if model == "tram" else h) @ p["readout"]["kernel"] + p["readout"]["bias"]
        )
    return np.array(outputs)


@pytest.mark.parametrize("model", MODELS)
def test_outputs_rollouts_and_gradients_equal_numpy(model):
    blank = tj.traces.TraceNet(params={}, model=model, hidden=6, outputs=4)
    net, other = blank.initialised(key()), blank.initialised(key(1))
    np.testing.assert_allclose(
        net.follow(jnp.array(POINTS)), by_hand(model, net.params, POINTS), atol=1e-5
    )
    pen = np.array(net.rollout([0.5, -1], 5))
    assert pen.shape == (6, 2) and pen[0].tolist() == [0.5, -1]
    np.testing.assert_allclose(pen[1:], by_hand(model, net.params, pen[:-1])[:, :2], atol=1e-5)

    def moved(step):
        params = jax.tree.map(
            lambda w, d: np.array(w, float) + step * np.array(d, float), net.params, other.params
        )
        return (by_hand(model, params, POINTS) ** 2).sum()

    slope = jax.grad(lambda net: (net.follow(jnp.array(POINTS)) ** 2).sum())(net)
    along = sum(jax.tree.leaves(jax.tree.map(jnp.vdot, slope, other)))
    np.testing.assert_allclose(along, (moved(1e-6) - moved(-1e-6)) / 2e-6, rtol=1e-3)


def test_look_ahead_is_masked_past_the_end():
    goals, shares = look_ahead_targets(jnp.array(POINTS), (4, 20), 0.5)
    ahead = (POINTS[4:] ** 2).mean()
    np.testing.assert_allclose(
        (shares * goals**2).sum(), (POINTS[1:] ** 2).mean() + 0.25 * ahead, rtol=1e-5
    )


def test_the_posts_first_update_is_adams_and_vmap_changes_nothing():
    trace = tj.traces.prepare(tj.traces.shape("circle", laps=5), preset="post")
    rule = tj.traces.Fit(hidden=6, epochs=1)
    start = rule.net(rule.init(key(), trace))
    batch = jax.vmap(lambda k: rule.net(tj.train(k, trace, rule, init=start).state))(keys(2))
    slope = jax.grad(lambda net: ((net.follow(trace.points[:-1]) - trace.points[1:]) ** 2).mean())(
        start
    )
    expected = jax.tree.map(lambda w, g: w - 3e-4 * np.sign(g), start, slope)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), tj.take(batch, 0), expected
    )
    assert_same(tj.take(batch, 0), tj.take(batch, 1))


def test_a_gradient_with_constant_weights_and_slopes_compiles():
    trace, rule = tj.traces.prepare(tj.traces.shape("circle")), tj.traces.Fit()
    net = rule.net(rule.init(jax.random.key(0), trace))
    slope = jax.grad(lambda points: net.follow(points).sum())
    np.testing.assert_allclose(jax.jit(slope)(trace.points), slope(trace.points), atol=1e-4)


@pytest.mark.parametrize("model", ["elman", "jordan", "tram"])
def test_a_cue_is_an_input_and_changes_in_mid_run(model):
    net = tj.traces.TraceNet(params={}, model=model, hidden=6, outputs=5, cues=3).initialised(key())
    cues = np.array([2, 2, 0, 1, 1])
    pen = np.array(net.run(jnp.array([0.5, -1]), cues))
    inputs = np.hstack([[[0.5, -1], *pen[:-1, :2]], np.eye(3)[cues]])
    np.testing.assert_allclose(pen, by_hand(model, net.params, inputs)[:, [0, 1, 4]], atol=1e-5)


def test_a_flax_cell_learns_by_any_unrolled_rule_and_is_saved(tmp_path):
    task, cell = tj.traces.prepare_all({"dash": [[[0, 0], [9, 0]]]}), nn.LSTMCell(3)
    fit = tj.traces.Fit(cell=cell, noise=0.0, look_ahead=())
    start = jax.jit(lambda: fit.init(key(), task).net)()

    @jax.jit
    def stepped(fit):
        return fit.step(key(), fit.init(key(), task, start), task)[0].net

    slope = jax.jit(jax.grad(fit.loss_at))(start, task, draws.subkey(key(), 2))
    for rule in (tj.rules.Bptt, tj.rules.Rtrl):
        net = stepped(fit.replace(rule=rule(optimiser="sgd", rate=1.0)))
        moved = jax.tree.map(np.subtract, start, net)
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), moved, slope)

    tj.io.save_trace(tmp_path / "m.npz", net, task)
    assert_same(tj.io.load_trace(tmp_path / "m.npz", cell=cell).net, net)
    for other, cause in ((None, "holds no code"), (nn.GRUCell(3), "other weights")):
        with pytest.raises(tj.InputError, match=cause):
            tj.io.load_trace(tmp_path / "m.npz", cell=other)
