import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import tramjax as tj
from tests.helpers import assert_same, key, keys

RANDOM = np.random.default_rng(0)
RAGGED = tj.tasks.sequences(
    [RANDOM.choice([-1, 1], (n, 2)) for n in (5, 2, 4)],
    [[np.nan, 1, 0, np.nan, 1], [0, 1], [1, 1, np.nan, 0]],
)


@pytest.mark.parametrize("name", ["tram", "straight-through"])
def test_a_language_is_learnt_and_proved(name):
    task, rule = tj.tasks.language("tomita4"), tj.rules.make_rule(name)
    results = jax.vmap(lambda k: tj.train(k, task, rule))(keys(4))
    proved = [tj.analysis.prove(tj.take(results.net, i), task.automaton).proved for i in range(4)]
    assert proved == results.solved.tolist() and sum(proved) >= 3


@pytest.mark.parametrize("name", ["tram", "bptt", "truncated-bptt", "rtrl", "straight-through"])
def test_padding_changes_nothing(name):
    padding = (np.arange(5) >= np.array(RAGGED.lengths)[:, None])[..., None]
    spoilt = RAGGED.replace(
        inputs=np.where(padding, 1, RAGGED.inputs),
        targets=np.where(RAGGED.scored[..., None], RAGGED.targets, 1),
    )
    rule = tj.rules.make_rule(name, hidden=3)
    step = jax.jit(lambda task: rule.step(key(1), rule.init(key(), task), task))
    assert_same(step(RAGGED), step(spoilt))


def test_rtrl_equals_bptt_and_finite_differences(x64):
    def draw(seed):
        net = tj.nets.RateNet.random(key(seed), inputs=2, hidden=3, outputs=1, tau=2.0, skip=True)
        return net.map_weights(lambda w: w.astype(float) + 0.1)

    def flat(net):
        return ravel_pytree(net)[0]

    net, way, rule = draw(0), draw(1), tj.rules.Bptt()
    slope = flat(rule.gradient(net, RAGGED).weights.masked(None))
    forward = tj.rules.Rtrl().gradient(net, RAGGED).weights.masked(None)
    np.testing.assert_allclose(flat(forward), slope, atol=1e-9)
    ahead, behind = (
        rule.gradient(net.map_weights(lambda w, d, h=h: w + h * d, way), RAGGED).loss
        for h in (1e-6, -1e-6)
    )
    np.testing.assert_allclose((slope * flat(way)).sum(), (ahead - behind) / 2e-6, rtol=1e-6)


@pytest.mark.slow
def test_regression_learns_what_a_line_and_random_neurons_cannot():
    x = np.random.default_rng(1).normal(size=(1200, 4))
    y = np.abs(x[:, 0] + x[:, 1])
    task, test = (
        tj.tasks.arrays(x[part], y[part], real=True) for part in np.split(np.arange(1200), 2)
    )
    trained, control = (
        test.error(tj.train(key(), task, tj.rules.Tram(hidden=16, train_hidden=flag)).net)
        for flag in (True, False)
    )
    assert trained < 0.25 * y.var() and trained < 0.6 * control


def test_a_rule_for_patterns_is_refused_with_the_names_of_others():
    with pytest.raises(tj.InputError, match=r"can't learn sequences.*tram.*rtrl"):
        tj.train(key(), RAGGED, tj.rules.Rbp())
