"""The procedures for tables and series. Each compiles once, and its tests share that."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import tramjax as tj
from tests.helpers import assert_same, key, keys
from tramjax import draws
from tramjax.rules.tram.layer import draw_hold_out, ridge_regression, sample_evenly
from tramjax.tasks.patterns import from_codes, weighted

Tram = tj.rules.Tram
HIDDEN, BATCH, GROUPS = 6, 16, (3, 1)
init = jax.jit(lambda rule, task, net=None: rule.init(key(), task, net))
step = jax.jit(lambda rule, state, task: rule.step(key(state.age), state, task)[0])
drawn = jax.jit(sample_evenly, static_argnums=(2, 3))


def trained(rule, task, iterations):
    return functools.reduce(lambda s, _: step(rule, s, task), range(iterations), init(rule, task))


def table_scores(net, x):
    h, fields = net.hidden, np.asarray(x) @ np.asarray(net.input).T + np.asarray(net.bias)
    return fields[:, h:] + np.sign(fields[:, :h]) @ np.asarray(net.recurrent)[h:, :h].T


@pytest.fixture(scope="module")
def table():
    """Three classes by a narrow column among wide ones, and a bit that no line gives."""
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 7)) * [0.3, 2, 2, 1, 1, 1, 1] + 1
    classes = np.digitize(x[:, 0], [0.87, 1.13])
    targets = np.column_stack([classes[:, None] == range(3), abs(x[:, 1] - 1) > 1.3]) * 2 - 1
    return weighted(from_codes(x, targets, GROUPS), np.ones(200))


def classes_rule(**changes):
    rates = {"rate": 0.1, "output_rate": 0.02, "margin": 1.0, "reach": 0.5}
    rates |= {"jitter": 0.0, "ridge": 0.01, "held_out": 0.0} | changes
    return Tram(hidden=HIDDEN, batch=BATCH, shown=40 * BATCH, directions=6, **rates)


def errors_by_loops(scores, targets, margin):
    error = np.zeros(4)
    true = targets[:3].argmax()
    if rivals := [k for k in range(3) if k != true and scores[true] - scores[k] < margin]:
        error[true], error[rivals] = 1, -1 / len(rivals)
    error[3] = targets[3] * (targets[3] * scores[3] < margin / 2)
    return error


def test_an_iteration_on_classes_matches_a_numpy_replay(table):
    rule = classes_rule()
    before = trained(rule, table, 2)
    white, net = jax.tree.map(lambda a: np.asarray(a, float), (before.whitening, before.net))
    z = (np.asarray(table.inputs) - white.mean) @ white.axes * white.gains
    weights, bias = net.input @ white.axes / white.gains, net.bias + net.input @ white.mean
    planes = np.column_stack([weights, bias])[:HIDDEN]
    outputs = np.column_stack([net.recurrent[HIDDEN:, :HIDDEN], weights[HIDDEN:], bias[HIDDEN:]])
    for n, rows in enumerate(np.asarray(drawn(draws.subkey(key(2), 0), table.weights, 40, BATCH))):
        rate_scale, to_planes, to_outputs = 1 - (2 + n / 40) / 4, 0, 0
        for row in rows:
            x = np.append(z[row], 1)
            sources = np.append(np.sign(planes @ x), x)
            error = errors_by_loops(outputs @ sources, np.asarray(table.targets)[row], margin=1)
            pull = error @ outputs[:, :HIDDEN]
            heeds = (abs(pull) > abs(pull).mean()) & (abs(planes @ x) < 0.5)
            to_planes += np.outer(np.sign(pull) * heeds, x)
            to_outputs += np.outer(error, sources)
        planes += rate_scale * 0.1 / np.sqrt(6) * to_planes
        planes /= np.linalg.norm(planes[:, :-1], axis=1, keepdims=True)
        outputs[:, :-1] /= 1 + rate_scale * 0.02 * BATCH * 0.01
        outputs += rate_scale * 0.02 * to_outputs
    x = np.column_stack([z, np.ones(len(z))])
    expected = np.column_stack([np.sign(x @ planes.T), x]) @ outputs.T
    found = step(rule, before, table).net.predict(table.inputs)
    np.testing.assert_allclose(found.scores, expected, atol=1e-3)
    assert found.stable.all() and (found.steps <= 2).all()


def test_a_narrow_column_is_kept_and_the_control_keeps_its_planes(table):
    scores = table_scores(trained(classes_rule(), table, 64).net, table.inputs)
    right = scores[:, :3].argmax(1) == np.asarray(table.targets)[:, :3].argmax(1)
    assert right.mean() > 0.7  # without the narrow column it is under 0.6
    assert (np.sign(scores[:, 3]) == table.targets[:, 3]).mean() > 0.9
    first, last = (trained(classes_rule(reach=0.0), table, n).net for n in (0, 8))
    np.testing.assert_allclose(last.input[:HIDDEN], first.input[:HIDDEN], atol=1e-4)


def test_masked_rows_have_no_effect_and_weights_set_the_shares(table):
    kept = np.arange(200) % 4 > 0
    masked = table.replace(mask=jnp.asarray(kept))
    spoilt = masked.replace(
        inputs=jnp.asarray(np.where(kept[:, None], table.inputs, np.float32(50))),
        targets=jnp.asarray(np.where(kept[:, None], table.targets, np.float32(1))),
    )
    assert_same(*(trained(classes_rule(), task, 2).net for task in (masked, spoilt)))
    weights = np.float32(np.arange(200) // 50)
    counts = np.bincount(np.ravel(drawn(key(), jnp.asarray(weights), 40, BATCH)) // 50, minlength=4)
    np.testing.assert_allclose(counts, 640 * np.arange(4) / 6, atol=3)
    assert counts[0] == 0
    lopsided = weighted(table, np.where(table.targets[:, 3] > 0, 1, 0))
    assert (table_scores(trained(classes_rule(), lopsided, 8).net, table.inputs)[:, 3] > 0).all()


def test_a_longer_run_begins_another_fall_of_the_rates(table):
    ended = trained(classes_rule(), table, 8)
    again, anew = (step(classes_rule(), ended.replace(age=age), table) for age in np.int32([8, 4]))
    moved = [np.abs(state.net.input - ended.net.input).mean() for state in (again, anew)]
    assert 0.3 < moved[0] / moved[1] < 3


def test_ridge_regression_matches_least_squares():
    x, y = np.split(np.random.default_rng(0).normal(1, size=(3, 10, 6)).astype("f"), [4], axis=-1)

    @jax.jit
    def solve(x, y):
        return ridge_regression(lambda n: (x[n], y[n]), 3, lambda variances: 0.5 * variances)

    fit, (x, y) = solve(x, y), (a.reshape(30, -1) for a in (x, y))
    prices = np.column_stack([np.diag(np.sqrt(30 * 0.5 * x.var(0))), np.zeros(4)])
    rows = np.vstack([np.column_stack([x, np.ones(30)]), prices])
    expected = np.linalg.lstsq(rows, np.vstack([y, np.zeros((4, 2))]))[0]
    np.testing.assert_allclose(np.vstack([fit.weights.T, fit.bias]), expected, atol=1e-4)


def test_hidden_neurons_learn_a_real_target_that_no_line_gives():
    x = np.random.default_rng(0).normal(size=(1400, 4))
    y = abs(x[:, :1] - x[:, 1:2]) + x[:, 2:3]
    task = from_codes(x[:1200], y[:1200], (1,), real=True)
    nets = [trained(Tram(hidden=16, reach=reach), task, 36).net for reach in (0.2, 0.0)]
    learnt, frozen = (np.mean((table_scores(net, x[1200:]) - y[1200:]) ** 2) for net in nets)
    assert learnt < 0.5 * frozen


@pytest.mark.parametrize("real", [False, True])
def test_a_small_table_whose_columns_interact_is_fitted(real):
    """Only six rows are distinct, and the target is the XOR of two of their columns."""
    rows = np.tile([[a, b, b == 0] for a in (-1, 1) for b in (-1, 0, 1)], (40, 1)) * [1, 1, 2]
    x = rows - [0, 0, 1]
    y = x[:, :1] * x[:, 2:]
    task = from_codes(x, y, (1,), real=real)
    scores = table_scores(trained(Tram(), task, 8).net, x)
    assert np.mean((scores - y) ** 2) < 0.02 if real else (np.sign(scores) == y).all()


def test_uneven_series_are_learnt_better_than_by_the_control(monkeypatch):
    monkeypatch.setattr(tj.tasks.stepwise, "FEW_STEPS", 0)
    beats, labels = tj.tasks.heartbeats(90)
    task = tj.tasks.series([np.zeros(2000), *beats], [0, *labels])
    test = tj.tasks.series(*tj.tasks.heartbeats(150, seed=1))
    assert len(task.parts) == 2
    nets = [trained(Tram(hidden=6, reach=reach), task, 6).net for reach in (0.5, 0.0)]
    assert nets[0].spacings == (1, 2, 5, 10)  # by the typical length, not the longest
    learnt, frozen = (float(jax.jit(type(test).error)(test, net)) for net in nets)
    assert learnt < 0.15 and learnt < 0.7 * frozen


def noisy_rows(count, seed):
    """Weak and linear evidence, and its true log-odds."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, 12))
    odds = x[:, :4].sum(axis=1) / 2 - 1
    return x, random.random(count) < 1 / (1 + np.exp(-odds)), odds


@pytest.mark.parametrize("copies", [1, 4])
def test_a_noisy_table_is_learnt_as_well_as_by_logistic_regression(copies):
    (x, y, _), (fresh, truth, _) = noisy_rows(1600 * copies, 0), noisy_rows(20_000, 1)
    task = from_codes(np.tile(x, (copies, 1)), np.tile(2 * y - 1, copies)[:, None], (1,))
    ours, trusting = (
        np.mean(
            (table_scores(trained(Tram(held_out=share), task, 8).net, fresh)[:, 0] > 0) == truth
        )
        for share in (0.2, 0.0)
    )
    line = LogisticRegression().fit(x, y).score(fresh, truth)
    assert ours > line - 0.01 and trusting < line - 0.02


def test_with_no_signal_a_table_gets_the_commonest_class_and_the_base_rate():
    (x, _, _), rare = noisy_rows(1600, 0), np.arange(1600) % 10 == 0
    net = trained(Tram(held_out=0.2), from_codes(x, 2 * rare[:, None] - 1, (1,)), 8).net
    chances = 1 / (1 + np.exp(-table_scores(net, noisy_rows(2000, 1)[0])))
    assert chances.max() < 0.5 and chances.mean() == pytest.approx(0.1, abs=0.02)


def test_a_line_through_skewed_values_stays_a_line():
    x = np.random.default_rng(0).lognormal(size=(2000, 1)) / 2
    net = trained(Tram(hidden=8), from_codes(x[:400], 2 * x[:400] - 1, (1,), real=True), 12).net
    assert np.mean((table_scores(net, x) - (2 * x - 1)) ** 2) < 0.001 * np.var(2 * x)


def test_copies_are_held_out_together_unless_they_are_a_common_case():
    rows = np.random.default_rng(0).normal(size=(201, 3))
    x = np.vstack([np.tile(rows[1:], (3, 1)), np.tile(rows[:1], (100, 1))])
    held = np.asarray(jax.jit(draw_hold_out)(key(), from_codes(x, np.ones((700, 1)), (1,)), 0.2))
    assert (held[:600].reshape(3, 200) == held[:200]).all()
    assert 0.1 < held[:600].mean() < 0.3 and 0.05 < held[600:].mean() < 0.4


@pytest.mark.parametrize("units", [2, 50])
def test_whole_units_are_held_out_and_one_at_least(units):
    task = from_codes(noisy_rows(200, 0)[0], np.ones((200, 1)), (1,))
    draw = jax.jit(jax.vmap(draw_hold_out, (0, None, None)))
    held = np.asarray(draw(keys(40), task.grouped(jnp.arange(200) % units), 0.2))
    assert (held.reshape(40, -1, units) == held[:, None, :units]).all()
    assert 0.15 < held.mean() <= max(0.25, 1 / units) and held.any(axis=1).all()


def test_series_of_many_channels_with_no_signal_get_the_commonest_class():
    """The first iteration judges the net, and its whitening is no wider for more channels."""
    x = np.random.default_rng(0).normal(size=(900, 8, 200)).astype("f")
    task = tj.tasks.series(x[:800], np.arange(800) % 8 == 0)
    rule = Tram(hidden=16, directions=4, shown=256)
    state = trained(rule, task, 2)
    assert state.whitening.axes.shape == (4, 12, 12) and state.net.channels == 200
    assert state.blend.gain < 0.5 and (state.net.predict(x[800:]).scores < 0).all()


def test_classes_too_rare_to_be_held_out_are_no_sign_of_noise():
    beats, labels = tj.tasks.heartbeats(120)
    state = trained(Tram(hidden=16, shown=256), tj.tasks.series(beats, labels, classes=12), 1)
    assert state.blend.gain > 0.9


def test_early_nets_show_progress_and_the_last_is_kept():
    x = np.random.default_rng(0).normal(size=(100, 2))
    run = tj.train(key(), tj.tasks.arrays(x + np.sign(x), x[:, 0] > 0), Tram(hidden=4), history=6)
    assert run.history.error[:5].tolist()[1:] == [0] * 4 and run.history.error[0] > 0.3
    assert (run.status, run.iterations, run.best_iteration) == (tj.Status.SOLVED, 8, 8)


def test_a_starting_net_is_kept_and_one_of_another_size_is_refused(table):
    net = trained(classes_rule(), table, 1).net
    assert_same(init(classes_rule(), table, net).net, net)
    with pytest.raises(tj.InputError, match="starting net is 7:6:4"):
        init(Tram(hidden=5), table, net)
