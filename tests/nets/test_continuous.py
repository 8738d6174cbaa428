import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tramjax as tj
from tests.helpers import key, smooth_net
from tramjax.nets import Settling, Solver, fixed_point

METHODS = ["plain", "damped", "anderson"]
NUMPY = {
    "tanh": np.tanh,
    "softsign": lambda u: u / (1 + abs(u)),
    "sigmoid": lambda u: 1 / (1 + np.exp(-u)),
    "relu": lambda u: np.maximum(u, 0),
    "linear": lambda u: u,
}


def layer(params, state):
    return jnp.tanh(params[0] @ state + params[1])


@pytest.mark.parametrize(
    ("activation", "settling"),
    [*((a, "plain") for a in NUMPY), *(("tanh", m) for m in METHODS[1:])],
)
def test_settling_equals_a_numpy_loop(activation, settling, x64):
    net, x = smooth_net(0, activation=activation, settling=settling), np.array([1.0, -1, 1])
    state = np.zeros(5)
    for _ in range(500):
        state = NUMPY[activation](np.array(net.recurrent) @ state + net.input @ x + net.bias)
    settled = net.settle(jnp.array(x))
    assert settled.stable
    np.testing.assert_allclose(settled.state, state, atol=1e-11)


def test_anderson_takes_fewer_steps_and_damping_calms_a_cycle():
    def run(weight, settling):
        params = (weight * jnp.eye(1), jnp.array([0.01]))
        return fixed_point(layer, params, jnp.ones(1), solver=Solver(settling=settling))

    assert (
        run(0.95, "anderson").stable and run(0.95, "anderson").steps < run(0.95, "plain").steps / 3
    )
    assert (run(-2, "plain").status, run(-2, "plain").period) == (Settling.CYCLING, 2)
    assert run(-2, "damped").stable and run(-0.9, "plain").stable
    assert run(jnp.nan, "plain").status == Settling.NOT_FINITE


def test_short_horizons():
    assert smooth_net(0, horizon=1).predict([1, -1, 1]).status == Settling.OUT_OF_STEPS
    with pytest.raises(tj.InputError, match="horizon"):
        smooth_net(0, horizon=0)


@pytest.mark.parametrize("backward", ["matrix-free", "dense", "series"])
def test_derivatives_at_an_exact_start_equal_finite_differences(backward, x64):
    net = smooth_net(1)
    solver, weights = Solver(tolerance=1e-14, horizon=999), net.recurrent
    exact = fixed_point(layer, (weights, net.bias), net.start, solver=solver).state

    def loss(scale):
        params = (scale * weights, net.bias)
        found = fixed_point(layer, params, exact, solver=solver, backward=backward, terms=200)
        return (found.state**3).sum()

    slope = jax.jit(jax.grad(loss))
    np.testing.assert_allclose(slope(1.0), (loss(1 + 1e-5) - loss(1 - 1e-5)) / 2e-5, rtol=1e-7)
    np.testing.assert_allclose(jax.jvp(loss, (1.0,), (1.0,))[1], slope(1.0), rtol=1e-10)
    curvature = (slope(1 + 1e-5) - slope(1 - 1e-5)) / 2e-5
    np.testing.assert_allclose(jax.grad(slope)(1.0), curvature, rtol=1e-6)


@pytest.mark.parametrize(
    ("gain", "backward"),
    [(1, "dense"), (1, "matrix-free"), (1, "series"), (1.5, "series"), (1.5, "matrix-free")],
)
def test_a_failed_backward_solve_is_reported(gain, backward):
    def loss(bias):
        return fixed_point(layer, (gain * jnp.eye(3), bias), jnp.zeros(3), backward=backward).state[
            0
        ]

    with pytest.warns(RuntimeWarning, match="backward solve"):
        slope = jax.jit(jax.grad(loss))(jnp.zeros(3))
        jax.effects_barrier()
    assert np.isnan(slope).all()


@pytest.mark.parametrize("backward", ["matrix-free", "dense"])
def test_one_cycling_pattern_leaves_the_others_gradient_alone(backward):
    drives = jnp.array([[0.0], *[[3 + i / 9] for i in range(7)]])

    def loss(weight, drives):
        found = jax.vmap(lambda d: fixed_point(layer, (weight, d), jnp.ones(1), backward=backward))(
            drives
        )
        return jnp.where(found.stable, found.state[:, 0], 0).sum(), found.stable

    slope = jax.grad(loss, has_aux=True)
    (all_eight, stable), (seven, _) = (slope(-2 * jnp.eye(1), d) for d in (drives, drives[1:]))
    assert stable.tolist() == [False] + [True] * 7 and seven != 0
    np.testing.assert_allclose(all_eight, seven, rtol=1e-6)


def test_wide_batches_need_no_matrix_for_each_pattern():
    def loss(weights, drives, backward):
        def one(drive):
            return fixed_point(layer, (weights, drive), drive, backward=backward).state

        return jax.vmap(one)(drives).sum()

    shapes = [jax.ShapeDtypeStruct((rows, 2600), jnp.float32) for rows in (2600, 1000)]
    slope = jax.jit(jax.grad(loss), static_argnums=2)
    assert slope.lower(*shapes, "matrix-free").compile().memory_analysis().temp_size_in_bytes < 3e8
    with pytest.raises(tj.InputError, match="matrix-free"):
        slope.lower(*shapes, "dense")


def test_anneals_sample_the_boltzmann_distribution():
    net = tj.rules.Boltzmann().constrain(
        tj.nets.BoltzmannNet.random(key(), inputs=1, hidden=2, outputs=1)
    )
    states = np.array(tj.tasks.parity(3).inputs)
    weight = np.exp(
        ((states @ net.recurrent) * states).sum(1) / 2 + states @ net.drive(jnp.ones(1))
    )
    drawn = np.array(net.anneal(key(1), jnp.ones((20000, 1)), (1,) * 10)[-1].T)
    shares = (drawn[:, None] == states[None]).all(axis=2).mean(axis=0)
    np.testing.assert_allclose(shares, weight / weight.sum(), atol=0.012)


def test_the_map_may_close_over_traced_values(x64):
    weights, drives = 0.3 * jnp.ones((2, 2)), jnp.array([[0.5, -1.0], [0.1, 0.2]])

    def closed(x):
        return fixed_point(lambda w, z: jnp.tanh(w @ z + x), weights, jnp.zeros(2)).state.sum()

    def passed(x):
        return fixed_point(layer, (weights, x), jnp.zeros(2)).state.sum()

    def scanned(xs):
        return jax.lax.scan(lambda total, x: (total + closed(x), None), 0.0, xs)[0]

    expected = jax.jit(jax.vmap(jax.grad(passed)))(drives)
    np.testing.assert_allclose(jax.grad(jax.jit(closed))(drives[0]), expected[0])
    np.testing.assert_allclose(jax.grad(scanned)(drives), expected)


def test_a_state_may_be_any_pytree_and_complex():
    def step(c, state):
        return {"z": 0.5j * state["z"] + c, "pair": (state["z"].real, state["pair"][0] ** 2)}

    def settled(c):
        return fixed_point(step, c, {"z": 0.0, "pair": (0.0, 0.0)}).state

    assert settled(1.0)["z"] == pytest.approx(1 / (1 - 0.5j), abs=1e-4)
    assert jax.grad(lambda c: settled(c)["pair"][1])(1.0) == pytest.approx(2 * 0.8**2, abs=1e-3)
