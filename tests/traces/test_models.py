import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tramjax as tj
from tests.helpers import assert_same, key, keys
from tramjax import draws
from tramjax.nets.loop import feed_back

POINTS = np.random.default_rng(0).normal(size=(9, 2))
MODELS = [tj.nets.Elman, tj.nets.Jordan, tj.nets.Lstm, tj.nets.Gru, tj.nets.Mtrnn, tj.nets.Mlp]


def by_hand(net, points):
    w = jax.tree.map(lambda leaf: np.array(leaf, float), net)
    h, cell, context, outputs = np.zeros(6), np.zeros(6), 0 * points[0], []
    for x in points:
        if net.kind == "elman":
            h = np.tanh(w.recurrent @ h + w.input @ x + w.bias)
            outputs.append(w.readout @ h + w.offset)
            continue
        outer = x @ w.input + w.bias + (context @ w.context if net.kind == "jordan" else 0)
        inner = h @ w.recurrent + w.recurrent_bias if hasattr(w, "recurrent") else 0
        gates = 1 / (1 + np.exp(-outer - inner))
        if net.kind == "lstm":
            cell = gates[6:12] * cell + gates[:6] * np.tanh((outer + inner)[12:18])
            h = gates[18:] * np.tanh(cell)
        elif net.kind == "gru":
            h = gates[6:12] * h + (1 - gates[6:12]) * np.tanh(outer[12:] + gates[:6] * inner[12:])
        elif net.kind == "mtrnn":
            cell = cell + (outer + inner - cell) / np.array([2] * 5 + [20])
            h = np.tanh(cell)
        else:
            h = np.tanh(outer + inner)
        context = 0.7 * context + 0.3 * x
        outputs.append(h @ w.readout + w.offset)
    return np.array(outputs)


def follow(net, points):
    return net.unroll(points, len(points), net.first_state())


@pytest.mark.parametrize("model", MODELS)
def test_outputs_rollouts_and_gradients_equal_numpy(model):
    net, other = (model.random(key(n), inputs=2, hidden=6, outputs=4) for n in (0, 1))
    np.testing.assert_allclose(follow(net, jnp.array(POINTS)), by_hand(net, POINTS), atol=1e-5)
    pen = np.array(net.rollout([0.5, -1], 5))
    assert pen.shape == (6, 2) and pen[0].tolist() == [0.5, -1]
    np.testing.assert_allclose(pen[1:], by_hand(net, pen[:-1])[:, :2], atol=1e-5)

    def moved(step):
        there = jax.tree.map(lambda w, d: np.float64(w) + step * np.float64(d), net, other)
        return (by_hand(there, POINTS) ** 2).sum()

    slope = jax.jit(jax.grad(lambda net: (follow(net, jnp.array(POINTS)) ** 2).sum()))(net)
    along = sum(jax.tree.leaves(jax.tree.map(np.vdot, slope, other)))
    np.testing.assert_allclose(along, (moved(1e-6) - moved(-1e-6)) / 2e-6, rtol=1e-3)


def test_a_batch_has_the_gradient_of_its_sequences():
    net = tj.nets.Lstm.random(key(), inputs=2, hidden=6, outputs=4)
    batch = jnp.array([POINTS, POINTS[::-1]])
    whole = jax.jit(jax.grad(lambda net: jax.vmap(follow, (None, 0))(net, batch).sum()))(net)
    one = jax.jit(jax.grad(lambda net, points: follow(net, points).sum()))
    summed = jax.tree.map(np.add, one(net, batch[0]), one(net, batch[1]))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), whole, summed)


@pytest.mark.parametrize("model", [tj.nets.Gru, tj.nets.Mlp])
def test_a_classic_net_learns_patterns_too(model):
    rule = tj.rules.Bptt(cell=model, hidden=24, rate=0.02)
    assert tj.train(key(), tj.tasks.parity(2), rule, budget=tj.Budget(iterations=3000)).solved


def test_look_ahead_is_masked_past_the_end():
    trace = tj.traces.prepare(tj.traces.shape("circle")).replace(points=jnp.array(POINTS))
    lesson, ahead = trace.examples(key(), (4, 20), 0.5), (POINTS[4:] ** 2).mean()
    np.testing.assert_allclose(
        (lesson.shares * lesson.targets**2).sum(), (POINTS[1:] ** 2).mean() + 0.25 * ahead, 1e-5
    )
    even = (
        lesson.with_uniform_weights()
    )  # the point 4 steps on has 5 targets, and the next one has 8
    assert even.scored.tolist() == [[True] * 5 + [False] * 3]
    gain = (0.25 / 5 * 8) ** 0.5
    wanted = np.hstack([POINTS[1:6], gain * POINTS[4:], 0 * POINTS[4:]])
    np.testing.assert_allclose(even.targets[0, :5], wanted, 1e-5)


def test_the_posts_first_update_is_adams_and_vmap_changes_nothing():
    trace = tj.traces.prepare(tj.traces.shape("circle", laps=5), preset="post")
    rule = tj.traces.Fit(hidden=6, epochs=1)
    start = rule.net(rule.init(key(), trace))
    batch = jax.vmap(lambda k: rule.net(tj.train(k, trace, rule, init=start).state))(keys(2))
    slope = jax.grad(lambda net: ((follow(net, trace.points[:-1]) - trace.points[1:]) ** 2).mean())(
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
    slope = jax.grad(lambda points: follow(net, points).sum())
    np.testing.assert_allclose(jax.jit(slope)(trace.points), slope(trace.points), atol=1e-4)


@pytest.mark.parametrize("model", MODELS[:2])
def test_a_cue_is_an_input_and_changes_in_mid_run_in_any_number_of_coordinates(model):
    net = model.random(key(), inputs=6, hidden=6, outputs=5)
    start, cues = [0.5, -1, 2], np.array([2, 2, 0, 1, 1])
    pen = np.array(feed_back(net, start, cues))
    inputs = np.hstack([[start, *pen[:-1, :3]], np.eye(3)[cues]])
    np.testing.assert_allclose(pen, by_hand(net, inputs)[:, [0, 1, 2, 4]], atol=1e-5)
    with pytest.raises(tj.InputError, match="at most 5 numbers"):
        net.rollout(np.zeros(6), 3)


def test_straight_through_starts_from_the_net_that_tram_does():
    task = tj.traces.prepare_all({"dash": [[[0, 0], [9, 0]]], "bar": [[[0, 0], [0, 9]]]})
    fits = [tj.traces.Fit(model="tram", rule=rule) for rule in (None, tj.rules.StraightThrough())]
    assert_same(*jax.jit(lambda: [fit.init(key(), task).net for fit in fits])())


@pytest.mark.slow
def test_ridge_regression_comes_after_the_last_update_and_so_moves_no_hidden_weight():
    task = tj.traces.prepare_all({"dash": [[[0, 0], [9, 0]]]})
    rules = (tj.rules.Tram(ridge=ridge) for ridge in (1e-3, 10.0))
    fits = (tj.traces.Fit(model="tram", hidden=8, epochs=30, rule=rule) for rule in rules)
    light, heavy = (tj.train(key(), task, fit).last for fit in fits)
    assert_same(light.recurrent, heavy.recurrent)
    assert np.abs(heavy.readout).sum() < np.abs(light.readout).sum()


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
