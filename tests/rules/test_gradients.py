"""Section 2 and the gradient rules, in float64, against NumPy and finite differences."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tramjax as tj
from tests.helpers import flat, key, smooth_net
from tramjax import rules
from tramjax.rules import derivation

pytestmark = pytest.mark.usefixtures("x64")
X = np.array(tj.tasks.parity(3).inputs, float)
Y = np.column_stack([X.prod(axis=1), X[:, 0]])
TASK = tj.tasks.arrays(X, Y)


def run(matrix, x, steps):
    states = [np.zeros(5)]
    for _ in range(steps):
        states.append(np.tanh(matrix @ np.r_[states[-1], x, 1]))
    return np.array(states)


def loss(matrix, steps=120, scored=1):
    ends = [run(matrix, x, steps)[-scored:, 3:] for x in X]
    return np.mean([((end - y) ** 2).sum(1).mean() / 2 for end, y in zip(ends, Y, strict=True)])


def finite_differences(function, matrix):
    steps = 1e-5 * np.eye(matrix.size).reshape(-1, *matrix.shape)
    slopes = [(function(matrix + h) - function(matrix - h)) / 2e-5 for h in steps]
    return np.reshape(slopes, matrix.shape)


def mean_change(function):
    changes, failed = jax.vmap(function)(jnp.array(X), jnp.array(Y))
    assert not failed.any()
    return flat(jax.tree.map(lambda leaf: leaf.mean(axis=0), changes))


def gradient(rule, net, task=TASK):
    return flat(jax.jit(lambda: rule.gradient(net, task, key()))().weights)


@pytest.mark.parametrize("seed", [0, 1])
def test_every_route_to_the_gradient_agrees(seed):
    net = smooth_net(seed)

    def through_fixed_point(net):
        return ((jax.vmap(net.settle)(jnp.array(X)).state[:, 3:] - Y) ** 2).sum(1).mean() / 2

    eq19 = -mean_change(
        lambda x, y: derivation.stable_weight_change(net, x, y, net.settle(x).state)
    )
    routes = [
        flat(jax.grad(through_fixed_point)(net)),
        -mean_change(
            lambda x, y: derivation.trajectory_weight_change(net, x, y, 200, start="output-error")
        ),
        gradient(rules.Rbp(), net),
        gradient(rules.Neumann(terms=200), net),
        gradient(rules.Bptt(steps=200, scored=1), net),
        gradient(rules.Rtrl(steps=200, scored=1), net),
    ]
    for route in routes:
        np.testing.assert_allclose(route, eq19, atol=1e-10, rtol=0)
    np.testing.assert_allclose(eq19, finite_differences(loss, flat(net)), atol=1e-8, rtol=0)


def test_short_rollouts():
    net = smooth_net(2)
    exact = finite_differences(lambda matrix: loss(matrix, 4, 2), flat(net))
    for kind in (rules.Bptt, rules.Rtrl, rules.TruncatedBptt):
        np.testing.assert_allclose(gradient(kind(steps=4, scored=2), net), exact, atol=1e-8)


def test_truncations_are_the_series_first_terms():
    net = smooth_net(0)
    for terms in (1, 3):
        cut = gradient(rules.TruncatedBptt(steps=200, scored=1, depth=terms), net)
        rule = rules.JacobianFree() if terms == 1 else rules.Neumann(terms=terms)
        np.testing.assert_allclose(gradient(rule, net), cut, atol=1e-10)
        assert np.abs(cut - gradient(rules.Rbp(), net)).max() > 1e-4


def test_the_series_converges_to_the_inverse_of_l():
    net, x = smooth_net(0), jnp.array(X[1])
    stable = net.settle(x).state
    by_hand = np.eye(5) - 0.9 * np.array(1 - stable**2)[:, None] * np.array(net.recurrent)
    np.testing.assert_allclose(derivation.l_matrix(net, x, stable, 0.9), by_hand, atol=1e-12)
    errors = [
        abs(derivation.series(net, x, stable, k, 0.9) - np.linalg.inv(by_hand)).max()
        for k in (1, 5, 99)
    ]
    assert errors[0] > errors[1] > 1e-6 and errors[2] < 1e-12


@pytest.mark.parametrize("eta", [1.0, 0.7])
def test_the_pass_from_eq_18_equals_numpy(eta):
    net, total = smooth_net(0), 0
    matrix = flat(net)
    for x, y in zip(X, Y, strict=True):
        v = run(matrix, x, 7)
        slopes = 1 - np.tanh(matrix @ np.r_[v[-1], x, 1]) ** 2
        inverse = np.linalg.inv(np.eye(5) - eta * slopes[:, None] * matrix[:, :5])
        change = eta * np.r_[0, 0, 0, y - v[-1, 3:]] @ inverse
        for t in range(7, 0, -1):
            total += np.outer(change * (1 - v[t] ** 2), np.r_[v[t - 1], x, 1]) / len(X)
            change = eta * (change * (1 - v[t] ** 2)) @ matrix[:, :5]
    ours = mean_change(lambda x, y: derivation.trajectory_weight_change(net, x, y, 7, eta))
    np.testing.assert_allclose(ours, total, atol=1e-10)
    np.testing.assert_allclose(
        -gradient(rules.TramContinuous(steps=7, state_rate=eta), net), total, atol=1e-10
    )


def test_equilibrium_propagation_nears_the_gradient_as_the_nudge_shrinks():
    symmetric = rules.Equilibrium().constrain
    net = symmetric(smooth_net(0))
    exact = flat(symmetric(rules.Rbp().gradient(net, TASK).weights))
    errors = [
        abs(gradient(rules.Equilibrium(nudge=b), net) - exact).max() for b in (0.1, 0.01, 1e-4)
    ]
    # Nudging both ways leaves an error that falls as the nudge's square.
    assert errors[0] > 50 * errors[1] and errors[1] > 5000 * errors[2]


def test_boltzmann_learning_follows_the_enumerated_likelihood():
    rule = rules.Boltzmann(chains=2000, samples=10, horizon=20)
    net = rule.constrain(
        tj.nets.BoltzmannNet.random(
            key(), inputs=3, hidden=3, outputs=2, recurrent_scale=0.4, horizon=20
        )
    )
    states = np.array(list(itertools.product((-1, 1), repeat=5)))

    def nll(matrix):
        pairs = ((states @ np.triu(matrix[:, :5] + matrix[:, :5].T, 1)) * states).sum(1)
        odds = np.exp(pairs[:, None] + states @ matrix[:, 5:] @ np.c_[X, np.ones(8)].T)
        return -np.log((odds * (states[:, None, 3:] == Y).all(2)).sum(0) / odds.sum(0)).mean()

    upper = np.c_[np.triu(net.recurrent), net.input, net.bias].astype(float)
    np.testing.assert_allclose(gradient(rule, net), finite_differences(nll, upper), atol=0.03)


def test_rbp_flags_a_cycling_pattern_and_a_singular_l():
    one = jnp.ones((1, 1))
    net = tj.nets.ContinuousNet(
        recurrent=-2 * one, input=one, bias=0 * one[0], start=one[0], outputs=1
    )
    x = np.array([[0.0], *[[3 + i / 9] for i in range(7)]])
    eight, seven = (
        rules.Rbp().gradient(net, tj.tasks.arrays(a, np.ones(len(a)))) for a in (x, x[1:])
    )
    assert eight.failed.tolist() == [True] + [False] * 7
    np.testing.assert_allclose(flat(eight.weights), flat(seven.weights), atol=1e-12)
    singular = net.replace(recurrent=one, start=0 * one[0])
    for rule in (rules.Rbp(), rules.Rbp(backward="dense"), rules.Neumann()):
        assert rule.gradient(singular, tj.tasks.arrays(x[:1], [1])).failed.all()


def test_diagnostics():
    net = rules.Equilibrium().constrain(smooth_net(0, horizon=300))
    table = tj.analysis.gradient_agreement(net, TASK, depths=(2, 6), radii=(0.3, 0.8))
    error = table.groupby(["rule", "radius"]).relative_error.min()
    assert error[["rbp", "bptt", "rtrl"]].max() < 1e-8 and error["equilibrium"].max() < 0.05
    assert error["neumann", 0.3] < error["neumann", 0.8] < error["jacobian-free", 0.8]
    assert error["tram-continuous"].min() > 0.01 and (table.contraction <= table.radius).all()
