import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import tramjax as tj
from tests.helpers import key
from tramjax.rules import Batches, Decay, Noise, Restarts

TASK = tj.tasks.arrays(np.arange(7.0)[:, None], np.ones(7)).replace(mask=jnp.arange(7) != 3)


class Tally(tj.rules.Rule):
    """Its state sums what it is shown, and it never makes progress."""

    def init(self, key, task, net=None):
        return {"net": jnp.ones(2), "steps": 0.0, "sum": 0.0}

    def step(self, key, state, task):
        seen = {"steps": state["steps"] + 1, "sum": state["sum"] + task.inputs[:, 0] @ task.mask}
        return state | seen, tj.rules.Cost(presentations=task.mask.sum())

    def net(self, state):
        return state["net"]

    def stall_error(self, state, task, key):
        return 1.0


def after(rule, steps=1):
    state, step = rule.init(key(), TASK), jax.jit(rule.step)
    for index in range(steps):
        state, cost = step(key(index), state, TASK)
    return state, cost


def test_batches_show_each_example_once():
    state, cost = after(Batches(rule=Tally(), size=4))
    assert (state.inner["steps"], state.inner["sum"], cost.presentations) == (2, 18, 6)


def test_decay_shrinks_the_net_alone():
    state, _ = after(Decay(rule=Tally(), share=0.5), 2)
    assert state.inner["net"].tolist() == [0.25, 0.25] and state.inner["steps"] == 2


def test_noise_has_its_deviation():
    rule = Noise(rule=Tally(), deviation=0.5)
    sums = jax.vmap(lambda k: rule.step(k, rule.init(k, TASK), TASK)[0].inner["sum"])
    assert sums(jax.random.split(key(), 2000)).std() == pytest.approx(0.5 * 6**0.5, rel=0.05)


def test_a_stalled_rule_starts_again():
    state, cost = after(Restarts(rule=Tally(), after=2), 7)
    assert (state.number, state.inner["steps"], cost.restarts) == (2, 1, 1)


def test_a_schedule_may_look_at_the_rate():
    def optimiser(rate):
        return optax.sgd(optax.warmup_cosine_decay_schedule(0, rate, 1, 100))

    def moved(rule):
        step = jax.jit(lambda rule, state: rule.step(key(), state, TASK)[0])
        first = rule.init(key(), TASK)
        return step(rule, step(rule, first)).net.bias - first.net.bias

    rule = tj.rules.JacobianFree(hidden=1, optimiser=optimiser, rate=0.1, decay=0, batch=0, noise=0)
    np.testing.assert_allclose(moved(rule.replace(rate=0.2)), 2 * moved(rule), rtol=1e-3)
    assert moved(rule).any()


@pytest.mark.parametrize(
    "optimiser", [lambda rate: optax.lookahead(optax.sgd(rate), 3, 0.5), optax.contrib.sophia]
)
def test_an_optimiser_that_needs_more_is_refused(optimiser):
    with pytest.raises(tj.InputError, match="needs more than the weights"):
        tj.train(key(), TASK, tj.rules.Bptt(hidden=1, optimiser=optimiser))


@pytest.mark.parametrize("name", ["tram", "straight-through", "chir", "rbp", "boltzmann"])
def test_a_starting_net_keeps_its_horizon_unless_the_rule_is_given_one(name):
    def started(rule, net=None):
        return jax.eval_shape(lambda net: rule.net(rule.init(key(), tj.tasks.parity(2), net)), net)

    rule = tj.rules.make_rule(name)
    net = started(rule).replace(horizon=5)
    assert started(rule, net).horizon == 5
    assert name == "chir" or started(rule.replace(horizon=7), net).horizon == 7
