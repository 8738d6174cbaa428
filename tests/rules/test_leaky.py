"""TRAM for measured sequences: one update against plain NumPy, and what a run learns."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tramjax as tj
from tramjax.nets import Head, LeakyNet
from tramjax.rules.tram.leaky import LeakyState, TramSignals, Windows

KEY = jax.random.key(0)
STEPS, BATCH, HIDDEN, INPUTS, OUTPUTS = 9, 4, 6, 2, 3


def error_by_hand(rule, real, scores, target):
    if real:
        return target - scores
    true = target.argmax()
    rivals = [k for k in range(OUTPUTS) if k != true and scores[true] - scores[k] < rule.margin]
    error = np.zeros(OUTPUTS)
    for k in rivals:
        error[k], error[true] = -1 / len(rivals), 1
    return error


def update_by_hand(rule, state, batch, rate_scale):
    """A stretch and a step at a time. Returns the hidden neurons' weights, and the outputs'."""
    net, batch = jax.tree.map(np.float64, (state.net, batch))
    weights = np.column_stack([net.input[:, 0], net.recurrent, net.bias])
    direct = [net.direct[:, 0]] if net.head.real else []
    outputs = np.column_stack([net.readout, *direct, net.offset])
    change, output_change = np.zeros_like(weights), np.zeros_like(outputs)
    leak, pool = 1 / np.array([1, 1, 2, 2, 4, 4]), 0.5**rule.pooling
    output_steps = list(range(STEPS - 1, -1, -batch.stride))[: len(batch.targets)][::-1]
    for b in range(BATCH):
        field, mean, seen = np.zeros(HIDDEN), np.zeros(HIDDEN), {}
        for t in np.flatnonzero(batch.live[:, b]):
            source = np.concatenate([batch.inputs[t, b], np.where(field < 0, -1, 1), [1]])
            field = field + leak * (weights @ source - field)
            mean = mean + pool * (np.where(field < 0, -1, 1) - mean)
            error = np.zeros(OUTPUTS)
            if t in output_steps and batch.scored[output_steps.index(t), b]:
                read = np.concatenate([mean, batch.inputs[t, b] if direct else [], [1]])
                target = batch.targets[output_steps.index(t), b]
                error = error_by_hand(rule, net.head.real, outputs @ read, target)
                error /= batch.scored[:, b].sum()
                output_change += np.outer(error, read)
            seen[t] = source, field, error
        owed, pulls = np.zeros(OUTPUTS), {}
        for t in reversed(seen):
            owed = seen[t][2] + (1 - pool) * owed
            pulls[t] = owed @ net.readout
        peak, later = max(abs(pull).mean() for pull in pulls.values()) + 1e-20, np.zeros(HIDDEN)
        for t in reversed(seen):
            pull = pulls[t] / peak + rule.carry * later @ net.recurrent
            chosen = (abs(pull) > rule.bar * abs(pull).mean()) & (abs(seen[t][1]) < rule.reach)
            later = later + leak * (np.sign(pull) * chosen - later)
            change += np.outer(later, seen[t][0])
    moved = rule.momentum * np.asarray(state.momentum).T + (1 - rule.momentum) * change
    for j in range(HIDDEN):
        sizes = np.array([(change[j, :INPUTS] ** 2).mean(), (change[j, INPUTS:-1] ** 2).mean()])
        usual = np.maximum(0.98 * np.asarray(state.second_moment)[:, j] + 0.02 * sizes, sizes / 4)
        first, second = rate_scale * rule.rate / np.sqrt(usual + 1e-3)
        weights[j, :INPUTS] += first * moved[j, :INPUTS] / INPUTS**0.5
        weights[j, INPUTS:-1] += rule.feedback_rate * second * moved[j, INPUTS:-1] / HIDDEN**0.5
        weights[j, -1] += second * moved[j, -1] / INPUTS**0.5
        weights[j] /= np.linalg.norm(weights[j, :-1])
    return weights, outputs + rate_scale * rule.output_rate * output_change


@pytest.mark.parametrize(
    ("real", "pooling", "output_steps", "stride"),
    [(False, 2, 3, 2), (False, 3, 1, 1), (True, 0, 5, 1)],
)
def test_an_update_matches_plain_numpy(real, pooling, output_steps, stride):
    rng = np.random.default_rng(0)
    rule = TramSignals(hidden=HIDDEN, pooling=pooling, margin=1.0, reach=0.6, feedback_rate=0.7)
    rule = rule.replace(output_rate=0.01, carry=3.0)
    sizes = {"inputs": INPUTS, "hidden": HIDDEN, "outputs": OUTPUTS}
    head = Head("each step", (OUTPUTS,), real)
    net = LeakyNet.random(KEY, **sizes, slowest=2, pooling=pooling, head=head)
    state = LeakyState(
        net=net.map_weights(lambda w: jnp.float32(rng.normal(0, 0.5, w.shape))),
        momentum=jnp.float32(rng.normal(size=(INPUTS + HIDDEN + 1, HIDDEN))),
        second_moment=jnp.float32(rng.uniform(size=(2, HIDDEN))),
        mistakes=jnp.zeros(3, int),
        age=0,
    )
    batch = Windows(
        inputs=jnp.float32(rng.normal(size=(STEPS, BATCH, INPUTS))),
        live=jnp.arange(STEPS)[:, None] >= jnp.array([[0, 0, 3, 1]]),
        targets=jnp.float32(
            2 * np.eye(OUTPUTS)[rng.integers(0, OUTPUTS, (output_steps, BATCH))] - 1
        ),
        scored=jnp.asarray(rng.uniform(size=(output_steps, BATCH)) < 0.8),
        stride=stride,
    )
    net = jax.jit(TramSignals.update)(rule, state, batch, 0.5).net
    weights, outputs = update_by_hand(rule, state, batch, 0.5)
    found = np.column_stack([net.input[:, 0], net.recurrent, net.bias])
    np.testing.assert_allclose(found, weights, atol=1e-5)
    direct = [net.direct[:, 0]] if real else []
    found = np.column_stack([net.readout, *direct, net.offset])
    np.testing.assert_allclose(found, outputs, atol=1e-5)


def test_stretches_keep_to_their_own_sequence_and_their_targets():
    """Each sample is its own number, and so is its target."""
    lengths = [700, 40, 300]
    x = np.split(np.arange(1.0, 1 + sum(lengths)), np.cumsum(lengths)[:-1])
    task = tj.tasks.sequences(x, [np.where(v % 50 < 9, v, np.nan) for v in x], real=True)
    rule = TramSignals(hidden=2, taps=2, spacing=3, pooling=4, stretch=64, batch=200).options(task)
    net = LeakyNet.random(KEY, inputs=1, hidden=2, outputs=1, taps=2, spacing=3)
    batch = jax.tree.map(
        np.asarray, jax.jit(lambda: rule.batches(KEY, net, task, 1, noisy=False)(0))()
    )
    now, before = batch.inputs[..., 0], batch.inputs[..., 1]
    assert batch.scored.any(axis=0).all()
    np.testing.assert_array_equal(
        batch.targets[batch.scored][:, 0], now[batch.output_steps][batch.scored]
    )
    for b in range(rule.batch):
        last = batch.output_steps[batch.scored[:, b]][-1]
        own = next(v for v in x if now[last, b] in v)
        wanted = now[last, b] - np.arange(last, -1, -1)
        np.testing.assert_array_equal(batch.live[: last + 1, b], wanted >= own[0])
        np.testing.assert_array_equal(now[: last + 1, b], wanted * (wanted >= own[0]))
        np.testing.assert_array_equal(before[: last + 1, b], (wanted - 3) * (wanted - 3 >= own[0]))


def hums(seed: int, spells: int = 40) -> tuple[np.ndarray, np.ndarray]:
    """A noisy hum at one of three pitches, in raw units. No single sample tells which."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(rng.integers(0, 3, spells), 300)
    phase = np.cumsum(np.array([0.2, 0.45, 0.9])[labels])
    return 500 + 20 * (np.sin(phase) + rng.normal(0, 0.2, len(labels))), labels


def test_one_long_recording_is_learnt_and_a_pooling_that_lags_is_shortened():
    task, test = (tj.tasks.sequences([x], [y], classes=3) for x, y in (hums(0), hums(1)))
    net = tj.train(KEY, task, tj.rules.Tram(hidden=16, shown=320)).net
    assert test.error(net) < 0.04 and net.pooling < TramSignals().options(task).pooling


@pytest.mark.slow
def test_series_of_uneven_lengths_are_read_at_their_ends():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, 400)
    series = [np.sin((0.3 + y) * np.arange(rng.integers(20, 60)) + rng.normal()) for y in labels]
    task, test = (tj.tasks.series(series[n::2], labels[n::2]) for n in (0, 1))
    assert test.error(tj.train(KEY, task, TramSignals(hidden=8, shown=320)).net) < 0.05
