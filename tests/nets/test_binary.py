import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tramjax as tj
from tests import oracle
from tests.helpers import assert_same, key, net_of
from tramjax.nets import Settling
from tramjax.tasks.patterns import all_inputs


@pytest.mark.parametrize(("hidden", "inputs", "nets"), [(5, 3, 40), (40, 9, 1)])
def test_status_steps_and_period_match_a_search_for_the_first_repeat(hidden, inputs, nets):
    seen, x = set(), all_inputs(inputs)[:301]
    for seed in range(nets):
        net = tj.nets.random_net(key(seed), inputs=inputs, hidden=hidden, outputs=2, horizon=7)
        net = net.replace(recurrent=net.recurrent / (1 if hidden < 9 else 8))
        plain, got = oracle.Net(net), jax.device_get(net.predict(x))
        for p in range(len(x)):
            path = [plain.start]
            for _ in range(8):
                path.append(plain.step(path[-1], x[p]))
            repeats = [(t - s, s) for t in range(9) for s in range(t) if (path[s] == path[t]).all()]
            period, steps = repeats[0] if repeats else (0, 7)
            status = {0: Settling.OUT_OF_STEPS, 1: Settling.STABLE}.get(period, Settling.CYCLING)
            assert (got.status[p], got.period[p], got.steps[p]) == (
                status,
                period,
                max(steps, period == 1),
            )
            assert (got.outputs[p] == plain.settle(x[p])[0][-1][hidden:]).all()
            seen.add(status)
    assert len(seen) == 3


def test_a_field_of_zero_is_plus_one():
    assert net_of([[0]], [[1, 1]], [0]).predict([1, -1]).outputs.tolist() == [1]


def test_only_the_cycling_pattern_is_flagged():
    answers = net_of([[-1]], [[1, 1, 1]], [3]).predict(all_inputs(3))
    assert answers.status.tolist() == [Settling.CYCLING] + [Settling.STABLE] * 7
    assert answers.period.tolist() == [2] + [1] * 7


def test_a_nan_weight_is_a_status():
    assert net_of([[np.nan]], [[1]], [0]).predict([1.0]).status == Settling.NOT_FINITE


@pytest.mark.parametrize("steps", [0, 1, 3])
def test_a_rollout_begins_with_the_start_state(steps):
    states = tj.nets.rollout(net_of([[-1]], [[0]], [0]), jnp.ones(1), steps)
    assert states[:, 0].tolist() == [-1, 1, -1, 1][: steps + 1]


@pytest.mark.parametrize("wide", [False, True])
def test_codings_of_the_inputs_agree(wide):
    net, x = tj.nets.random_net(key(), inputs=3, hidden=2, outputs=1), all_inputs(3)
    expected = net.predict(x)
    with jax.enable_x64(wide):
        for coded in (x > 0, x.astype(np.int8), x.astype(np.float64), x.tolist()):
            assert_same(net.predict(coded), expected)
        with pytest.raises(tj.InputError, match="0 and 1"):
            net.predict((x > 0).astype(int))


def test_layered_and_cascade_masks():
    sizes = {"inputs": 1, "hidden": 2, "outputs": 1}
    assert (
        tj.nets.connectivity("layered", **sizes)
        == np.array([[0, 0, 0, 1], [0, 0, 0, 1], [1, 1, 0, 0]])
    ).all()
    assert (
        tj.nets.connectivity("cascade", **sizes)
        == np.array([[0, 0, 0, 1], [1, 0, 0, 1], [1, 1, 0, 1]])
    ).all()


def test_a_large_batch_of_steps_equals_numpy():
    net = tj.nets.random_net(jax.random.key(0), inputs=3, hidden=4, outputs=1)
    x = np.random.default_rng(0).choice([-1.0, 1.0], (16000, 3)).astype(np.float32)
    fields = jax.jit(jax.vmap(type(net).field, (None, None, 0)))(net, net.start, x)
    by_hand = x @ np.array(net.input).T + np.array(net.recurrent @ net.start + net.bias)
    np.testing.assert_array_equal(fields, by_hand)
