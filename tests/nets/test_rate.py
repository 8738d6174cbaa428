"""The rate net's options, FORCE with output feedback, and nets that hold other pytrees."""

import dataclasses
import subprocess
import sys
from collections.abc import Callable
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tramjax as tj
from tests.helpers import assert_same, key
from tests.rules.test_online import TASK, X, net_for, slope, vector
from tramjax.rules import Bptt, Force, Rtrl, Snap

RANDOM = np.random.default_rng(0)
FEW = tj.Budget(iterations=5)


def test_a_step_with_every_option_equals_numpy(tmp_path):
    links, taus, feedback = RANDOM.random((4, 4)) < 0.6, np.arange(1, 5), RANDOM.normal(size=(4, 2))
    options = {"links": links, "tau": taus, "feedback": feedback, "activation": jnp.sin}
    net = tj.nets.RateNet.random(key(), inputs=2, hidden=4, outputs=2, **options)
    net = net.replace(recurrent=net.recurrent + 1, offset=jnp.ones(2))
    w, h, outputs = jax.device_get(net), np.zeros(4), []
    for x in X[0]:
        field = links * w.recurrent @ h + w.input @ x + w.bias + feedback @ (w.readout @ h + 1)
        h = h + (np.sin(field) - h) / taus
        outputs.append(w.readout @ h + 1)
    np.testing.assert_allclose(net.predict(X[0]).scores, outputs, atol=1e-5)
    tj.io.save(tmp_path / "net.npz", net)
    with pytest.raises(tj.InputError, match="is the function sin"):
        tj.io.load(tmp_path / "net.npz", cell=jnp.cos)
    loaded = tj.io.load(tmp_path / "net.npz", cell=jnp.sin).net
    np.testing.assert_allclose(loaded.predict(X[0]).scores, outputs, atol=1e-5)


@pytest.mark.parametrize("kind", [Bptt, Snap])
@pytest.mark.slow
def test_dales_law_and_a_mask_hold_through_training(kind):
    mask = ~np.eye(5, dtype=bool)
    rule = kind(hidden=5, excitatory=0.8, mask=mask, activation="softplus", rate=0.2)
    weights = np.array(tj.train(key(), TASK, rule, budget=FEW).last.recurrent)
    assert (weights[:, :4] >= 0).all() and (weights[:, 4] <= 0).all() and not weights[~mask].any()
    assert (weights[mask] == 0).any() and weights.any()  # some were held at their bound


def test_noise_on_the_state_has_its_deviation_and_is_the_same_for_every_rule():
    net = net_for(Bptt(hidden=3, state_noise=0.3))
    silent = net.map_weights(jnp.zeros_like).replace(readout=jnp.eye(2, 3))
    assert not silent.predict(np.zeros((4000, 2))).scores.any()
    scores = np.array(silent.predict(np.zeros((4000, 2)), key()).scores)
    np.testing.assert_allclose(np.cov(scores.T), 0.09 * np.eye(2), atol=0.01)
    noisy = vector(slope(Bptt(), net))
    np.testing.assert_allclose(vector(slope(Rtrl(), net)), noisy, atol=1e-5)
    assert abs(vector(Bptt().gradient(net, TASK).weights) - noisy).max() > 1e-3


def test_force_with_feedback_follows_the_papers_recursion():
    y = np.sin(2 * np.pi * np.arange(30) / 10)
    task, rule = tj.tasks.sequences(None, [y], real=True), Force(hidden=6, output_feedback=1.0)
    first = jax.device_get(tj.train(key(), task, rule, budget=tj.Budget(iterations=0)).net)
    h, weights, inverse, states = np.zeros(6), np.zeros(7), np.eye(7), []
    for target in y:
        fed = first.feedback[:, 0] * (weights @ np.r_[h, 1])
        h += (np.tanh(first.recurrent @ h + first.bias + fed) - h) / 10
        states.append(h.copy())
        gain = inverse @ np.r_[h, 1] / (1 + np.r_[h, 1] @ inverse @ np.r_[h, 1])
        weights -= (weights @ np.r_[h, 1] - target) * gain
        inverse -= np.outer(gain, np.r_[h, 1] @ inverse)
    net = tj.train(key(), task, rule).net
    np.testing.assert_allclose(np.r_[net.readout[0], net.offset], weights, atol=1e-4)
    np.testing.assert_allclose(net.start, states[19], atol=1e-4)  # after two periods


@pytest.mark.slow
def test_force_makes_a_net_that_goes_on_with_a_sine():
    y = np.sin(2 * np.pi * np.arange(3040) / 150)
    task = tj.tasks.sequences(None, [y], real=True)
    net = tj.train_seeds(task, Force(output_feedback=1.0), seeds=3).best.net
    assert abs(net.predict(np.zeros((600, 0))).scores[:, 0] - y[:600]).max() < 0.1


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Module:
    """As an Equinox module may be: a pytree of its own class, with a function among its leaves."""

    weights: jax.Array
    activation: Callable


class Holding(tj.nets.Net):
    module: Module
    kind: ClassVar[str] = "holding"

    @classmethod
    def random(cls, key, *, inputs, hidden, outputs, head):
        return cls(module=Module(jax.random.normal(key, (2, 4)), jnp.tanh), head=head)

    sizes = tj.nets.Sizes(2, 2, 2)

    def first_state(self):
        return jnp.zeros(2)

    def advance(self, state, x):
        return (self.module.activation(self.module.weights @ jnp.append(state, x)),) * 2


def test_a_net_may_hold_any_pytree_and_be_saved(tmp_path):
    result = tj.train(key(), TASK, Bptt(cell=Holding, hidden=2), budget=FEW, history=6)
    assert result.error < result.history.error[0]
    tj.io.save(tmp_path / "net.npz", result.net)
    assert_same(tj.io.load(tmp_path / "net.npz").net, result.net)


@pytest.mark.parametrize("name", ["GRUCell", "LSTMCell"])
@pytest.mark.slow
def test_an_nnx_cell_runs_as_in_flax_and_is_trained_and_saved(name, tmp_path):
    nnx = pytest.importorskip("flax.nnx", exc_type=Exception)
    kind = getattr(nnx, name)
    cell = kind(2, 3, rngs=nnx.Rngs(0))
    net = net_for(Bptt(cell=cell))
    features = nnx.RNN(cell, rngs=nnx.Rngs(0))(jnp.float32(X))
    wanted = features @ net.params["readout"]["kernel"]
    np.testing.assert_allclose(net.predict(X).scores, wanted, atol=1e-5)
    for _, weights in nnx.to_flat_state(nnx.state(cell, nnx.Param)):
        weights[...] = 0 * weights[...]
    cell.plain = jnp.ones(3)
    assert not vector(
        tj.train(key(), TASK, Bptt(cell=cell, rate=0.0), budget=FEW).net.params["cell"]
    ).any()
    runs = tj.train_seeds(TASK, Snap(cell=kind, hidden=3), seeds=2, budget=FEW, history=6)
    assert (runs.results.error < runs.results.history.error[:, 0]).all()
    assert max(np.ptp(w, axis=0).max() for w in runs.results.net.params["cell"].values()) > 0.3
    tj.io.save(tmp_path / "net.npz", runs.best.net)
    assert_same(tj.io.load(tmp_path / "net.npz", cell=kind).net, runs.best.net)


@pytest.mark.slow
def test_a_linen_cell_does_not_import_nnx():
    code = "import sys, flax.linen as nn, tramjax as tj; tj.rules.Bptt(cell=nn.GRUCell(2)); "
    subprocess.run([sys.executable, "-c", code + "sys.exit('flax.nnx' in sys.modules)"], check=True)


def test_calibration_leaves_alone_a_net_whose_outputs_feed_back():
    net = tj.nets.RateNet.random(jax.random.key(0), inputs=1, hidden=3, outputs=1)
    assert net.shifted(jnp.ones(1)).offset == net.offset + 1
    assert net.replace(feedback=jnp.ones((3, 1))).shifted(jnp.ones(1)) is None
