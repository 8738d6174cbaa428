"""The estimates for deep and spiking cells, and KF-RTRL, against autodiff and NumPy."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import tramjax as tj
from tests.helpers import keys
from tests.rules.cells import Spiking, Stack
from tests.rules.test_online import TASK, X, Y, net_for, slope, vector
from tramjax.rules import Bptt, EProp, KfRtrl, Rflo, Rtrl, Snap, TruncatedBptt, Uoro

ONE = tj.tasks.sequences(X[1:], Y[1:], real=True)


@pytest.mark.parametrize("sizes", [(4, 3), (3, 3, 3)])
@pytest.mark.slow
def test_a_stack_gets_the_layer_local_gradient_and_its_top_layer_the_exact_one(sizes):
    net = net_for(Snap(cell=Stack(sizes)), ONE)
    found, true = (slope(rule, net, ONE).params for rule in (Snap(), Bptt()))

    def loss(params, remembering):
        """The gradient goes back in time through one layer's state alone."""
        trial, state, total = net.replace(params=params), net.first_state(), 0
        for x, y in zip(X[1], Y[1], strict=True):
            state = [
                s if n == remembering else jax.lax.stop_gradient(s) for n, s in enumerate(state)
            ]
            state, scores = trial.advance(state, jnp.float32(x))
            total += ((scores - y) ** 2).sum() / 2 / len(Y[1])
        return total

    oracle = jax.jit(jax.grad(loss), static_argnums=1)
    for name, layer in {"first": None, "layer0": 0}.items():
        wanted = oracle(net.params, layer)["cell"][name]
        np.testing.assert_allclose(vector(found["cell"][name]), vector(wanted), atol=1e-5)
    pairs = jax.tree.leaves_with_path(
        jax.tree.map(lambda a, b: np.allclose(a, b, atol=1e-5), found, true)
    )
    exact = {
        "params/" + jax.tree_util.keystr(p, simple=True, separator="/"): flag for p, flag in pairs
    }
    assert Snap().exact(net) == exact
    assert (
        exact[f"params/cell/layer{len(sizes) - 1}/kernel"]
        and not exact["params/cell/layer0/kernel"]
    )


@pytest.mark.parametrize("outputs", [1, 2])
def test_e_prop_on_spiking_neurons_follows_bellecs_traces(outputs):
    net = net_for(EProp(cell=Spiking(outputs)), ONE)
    w, kernel = jax.device_get((net.params["cell"], net.params["readout"]["kernel"]))
    inner = np.vstack([w["input"]["kernel"], w["recurrent"]["kernel"]])
    (v, a, z), y, spikes = np.zeros((3, 4)), 0, 0
    of_v, of_a, eligibility, total = np.zeros((4, 6, 4))
    for x, target in zip(X[1], Y[1], strict=True):
        seen = np.r_[x, z]
        v, a = 0.8 * v + seen @ inner, 0.9 * a + z
        of_v, of_a = 0.8 * of_v + seen[:, None], 0.9 * of_a + eligibility
        over = v - 0.5 - 0.3 * a
        z, eligibility = 1.0 * (over > 0), 0.3 * np.maximum(1 - abs(over), 0) * (of_v - 0.3 * of_a)
        y, spikes = 0.7 * y + z @ w["leaky"]["kernel"], spikes + z.sum()
        total += w["leaky"]["kernel"] @ kernel @ (y @ kernel - target) * eligibility / 9
    found = slope(EProp(), net, ONE).params["cell"]
    ours = np.vstack([found["input"]["kernel"], found["recurrent"]["kernel"]])
    assert abs(total).max() > 1e-3
    np.testing.assert_allclose(ours, total, atol=1e-5)


class TwoGrus(nn.RNNCellBase):
    num_feature_axes = 1

    @nn.compact
    def __call__(self, carry, x):
        low, x = nn.GRUCell(3, name="low")(carry[0], x)
        high, x = nn.GRUCell(3, name="high")(carry[1], x)
        return (low, high), x

    def initialize_carry(self, rng, input_shape):
        return jnp.zeros(3), jnp.zeros(3)


@pytest.mark.slow
def test_the_top_of_two_grus_gets_the_estimate_that_it_would_get_alone():
    net = net_for(Snap(cell=TwoGrus()), ONE)
    weights = net.params["cell"]
    low = nn.RNN(nn.GRUCell(3)).apply({"params": {"cell": weights["low"]}}, ONE.inputs)
    top = net.replace(cell=nn.GRUCell(3), inputs=3, params=net.params | {"cell": weights["high"]})
    for rule in (Snap(), EProp()):
        alone = slope(rule, top, ONE.replace(inputs=low)).params["cell"]
        found = slope(rule, net, ONE).params["cell"]["high"]
        np.testing.assert_allclose(vector(found), vector(alone), atol=1e-5)


def test_the_mean_of_kf_rtrls_estimates_is_rtrls_gradient_and_they_vary_less_than_uoros():
    net = net_for(Bptt(hidden=4, tau=[1, 2, 3, 4], recurrent_scale=1.0))
    net = net.replace(links=jnp.tri(4, dtype=bool))
    exact = vector(slope(Rtrl(), net))

    def drawn(rule):
        draw = jax.vmap(lambda k: ravel_pytree(rule.gradient(net, TASK, k).weights)[0])
        return np.array(jax.jit(draw)(keys(10_000)), float)

    found = drawn(KfRtrl())
    errors = found.std(axis=0) / len(found) ** 0.5
    assert (abs(found.mean(axis=0) - exact) <= 4.5 * errors + 1e-6).all()
    short = vector(slope(TruncatedBptt(depth=2, every=1), net))
    assert abs(short - exact).max() > 20 * errors.max()
    assert found.var(axis=0).sum() < drawn(Uoro()).var(axis=0).sum()


def test_a_feedback_matrix_of_the_users_stands_in_for_the_readout():
    net = net_for(Rflo(hidden=3, tau=2.0))
    symmetric = slope(EProp(), net)
    found = slope(Rflo(feedback=-2 * net.readout.T), net)
    np.testing.assert_allclose(found.recurrent, -2 * symmetric.recurrent, atol=1e-6)
    np.testing.assert_allclose(found.readout, symmetric.readout, atol=1e-6)
    with pytest.raises(tj.InputError, match=r"shape \(3, 2\)"):
        slope(Rflo(feedback=np.ones((2, 3))), net)
