"""The online rules, against each other and against NumPy."""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import tramjax as tj
from tests.helpers import assert_same, key, keys
from tramjax.rules import Bptt, Force, Rflo, Rtrl, Snap, TruncatedBptt, Uoro

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(2, 9, 2)), RANDOM.normal(size=(2, 9, 2))
Y[0, 3] = np.nan
TASK = tj.tasks.sequences(X, Y, real=True)
ONE_PASS = tj.Budget(iterations=1)


class Cell(nn.RNNCellBase):
    num_feature_axes = 1

    def initialize_carry(self, rng, input_shape):
        return jnp.zeros(3)


class Diagonal(Cell):
    """Each unit has two values, which see each other and no other unit."""

    @nn.compact
    def __call__(self, state, x):
        a, b = self.param("own", nn.initializers.normal(1.0), (2, 3))
        fast = jnp.tanh(a * state[0] + b * state[1] + nn.Dense(3)(x))
        return (fast, 0.8 * state[1] + fast * state[0]), fast + state[1]

    def initialize_carry(self, rng, input_shape):
        return jnp.zeros(3), jnp.zeros(3)


class Mixing(Cell):
    how: str = "norm"

    @nn.compact
    def __call__(self, h, x):
        field = nn.Dense(3)(x)
        h = nn.LayerNorm()(field + h) if self.how == "norm" else jnp.tanh(field + h.mean())
        return h, h


def net_for(rule, task=TASK):
    return jax.jit(lambda: rule.net(rule.init(key(), task)))()


def slope(rule, net, task=TASK):
    return jax.jit(rule.gradient)(net, task, key()).weights


def vector(tree):
    return np.array(ravel_pytree(tree)[0])


def matrices(net):
    return np.column_stack([net.recurrent, net.input, net.bias]), np.c_[net.readout, net.offset]


def test_the_mean_of_uoros_estimates_is_rtrls_gradient():
    net = net_for(Bptt(cell=nn.SimpleCell(3)))
    exact = vector(slope(Rtrl(), net))
    draw = jax.jit(jax.vmap(lambda k: ravel_pytree(Uoro().gradient(net, TASK, k).weights)[0]))
    found = np.array(draw(keys(20_000)), float)
    errors = found.std(axis=0) / len(found) ** 0.5
    assert (abs(found.mean(axis=0) - exact) <= 4 * errors + 1e-6).all()
    # The test could tell a rule that looked only one step back.
    assert (
        abs(vector(slope(TruncatedBptt(depth=2, every=1), net)) - exact).max() > 20 * errors.max()
    )


def test_snap_equals_rtrl_on_a_diagonal_cell():
    net = net_for(Snap(cell=Diagonal()))
    np.testing.assert_allclose(vector(slope(Snap(), net)), vector(slope(Rtrl(), net)), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("cell", [nn.GRUCell(3), nn.OptimizedLSTMCell(3)], ids=["gru", "lstm"])
def test_snap_is_rtrl_with_the_entries_between_units_left_out(cell):
    task = tj.tasks.sequences(X[1:], Y[1:], real=True)
    net = net_for(Snap(cell=cell), task)
    weights, with_weights = ravel_pytree(net.params["cell"])
    state, with_state = ravel_pytree(net.first_state())

    def step(weights, state, x):
        return ravel_pytree(cell.apply({"params": with_weights(weights)}, with_state(state), x)[0])[
            0
        ]

    both = jax.jit(lambda *a: (step(*a), jax.jacobian(step, (0, 1))(*a)))
    kernel, unit = np.array(net.params["readout"]["kernel"]), np.arange(state.size) % 3
    trace, total = np.zeros((state.size, weights.size)), 0
    for x, y in zip(X[1], Y[1], strict=True):
        state, (immediate, jacobian) = jax.device_get(both(weights, state, np.float32(x)))
        trace = np.where(unit[:, None] == unit, jacobian, 0) @ trace + immediate
        total += kernel @ (state[-3:] @ kernel - y) @ trace[-3:] / 9
    np.testing.assert_allclose(vector(slope(Snap(), net, task).params["cell"]), total, atol=1e-5)


@pytest.mark.parametrize("how", ["norm", "mean"])
def test_snap_says_why_it_cannot_take_a_cell(how):
    with pytest.raises(tj.InputError, match="mixes its units"):
        tj.compare(TASK, [Snap(cell=Mixing(how))])


@pytest.mark.parametrize("feedback", ["random", "symmetric"])
def test_rflo_learns_step_by_step_as_murrays_equations_do(feedback):
    task = tj.tasks.sequences(X[1:], Y[1:], real=True)
    rule = Rflo(hidden=3, tau=4.0, feedback=feedback, every=1, optimiser="sgd", rate=0.1)
    rule = rule.replace(skip=False)
    first = rule.init(key(), task)
    net = rule.net(first)
    inner, readout = matrices(net)
    if feedback == "random":
        back = np.array(first.inner.memory.readout)
        assert (back != rule.init(key(1), task).inner.memory.readout).all()
    h, p = np.zeros(3), 0
    for x, y in zip(X[1], Y[1], strict=True):
        seen = np.r_[h, x, 1]
        rates = np.tanh(inner @ seen)
        h, p = 0.75 * h + rates / 4, 0.75 * p + np.outer(1 - rates**2, seen) / 4
        miss = readout @ np.r_[h, 1] - y
        inner -= 0.1 * (miss @ (back if feedback == "random" else readout[:, :3]))[:, None] * p
        readout -= 0.1 * np.outer(miss, np.r_[h, 1])
    last, cost = jax.jit(rule.step)(key(), first, task)
    np.testing.assert_allclose(
        vector(matrices(rule.net(last))), vector((inner, readout)), atol=1e-5
    )
    assert cost.updates == 9


@pytest.mark.parametrize("every", [0, 1, 4])
def test_force_ends_at_ridge_regressions_weights(every):
    rule = Force(hidden=5, ridge=0.3, every=every, tau=2.0)
    result = tj.train(key(), TASK, rule)
    scored, net = np.array(TASK.scored), result.net
    inner, states = matrices(net)[0], [np.zeros((2, 5))]
    readout = np.c_[net.readout, net.direct, net.offset]
    for x in X.swapaxes(0, 1):
        states.append(states[-1] / 2 + np.tanh(np.c_[states[-1], x, np.ones(2)] @ inner.T) / 2)
    rows = np.column_stack([np.stack(states[1:], axis=1)[scored], X[scored], np.ones(17)])
    ridge = np.linalg.solve(rows.T @ rows + 0.3 * np.eye(8), rows.T @ Y[scored])
    np.testing.assert_allclose(readout, ridge.T, atol=1e-4)
    np.testing.assert_allclose(net.predict(X).scores[scored], rows @ ridge, atol=1e-4)
    assert result.cost.updates == {0: 1, 1: 9, 4: 3}[every]


def test_state_and_traces_run_on_across_windows():
    net = net_for(Bptt(hidden=3))
    exact = vector(slope(Bptt(), net))
    for rule in (Rtrl(every=2), TruncatedBptt(every=2, depth=10)):
        np.testing.assert_allclose(vector(slope(rule, net)), exact, atol=1e-5)
    cut = [vector(slope(TruncatedBptt(every=every, depth=2), net)) for every in (0, 2, 4)]
    np.testing.assert_allclose(cut[1:], [cut[0]] * 2, atol=1e-5)


def test_a_window_with_no_target_makes_no_update():
    targets = np.where(np.arange(9)[:, None] == 8, Y, np.nan)
    task = tj.tasks.sequences(X, targets, real=True)
    like = {
        "hidden": 3,
        "rate": 0.1,
        "input_scale": 1.0,
        "recurrent_scale": 0.5,
        "optimiser": "sgd",
    }
    online, whole = (
        tj.train(key(), task, r, budget=ONE_PASS) for r in (Rtrl(every=2, **like), Bptt(**like))
    )
    assert online.cost.updates == whole.cost.updates == 1
    np.testing.assert_allclose(vector(online.net), vector(whole.net), atol=1e-5)


def stream(steps, seed=0):
    x = np.random.default_rng(seed).choice([-1.0, 1.0], (1, steps, 1))
    return tj.tasks.sequences(x, 0.5 * np.roll(x, 2, axis=1), real=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rtrl", "truncated-bptt", "uoro", "snap", "rflo", "force"])
def test_a_short_lag_is_learnt_in_one_pass(name):
    rule = tj.rules.make_rule(name, hidden=16)
    result = tj.train(key(), stream(30_000), rule, budget=ONE_PASS, validation=stream(1000, 1))
    assert result.validation_error < 0.25 / 10 and result.cost.updates >= 500


@pytest.mark.parametrize("rule", [Uoro(hidden=32), TruncatedBptt(hidden=32), Force(hidden=32)])
def test_memory_does_not_grow_with_the_stream(rule):
    def memory(task):
        step = jax.jit(rule.step).lower(key(), jax.eval_shape(rule.init, key(), task), task)
        return step.compile().memory_analysis().temp_size_in_bytes

    # A few copies of each step's own data, where a rollout would keep 32 values or more.
    assert memory(stream(12_000)) - memory(stream(2000)) < 10_000 * 4 * 8


def test_fresh_examples_differ_by_iteration_and_seed_under_vmap():
    class Remember(tj.rules.Rule):
        takes: ClassVar = ("real sequences",)

        def init(self, key, task, net=None):
            return Bptt(hidden=1).new_net(key, task), jnp.zeros(3)

        def step(self, key, state, task):
            return (state[0], jnp.append(state[1][1:], task.inputs[0, 0, 0])), tj.rules.Cost()

        def net(self, state):
            return state[0]

    task = tj.tasks.fresh(lambda key: (jax.random.normal(key, (2, 5)),) * 2, real=True)
    runs = jax.vmap(lambda k: tj.train(k, task, Remember(), budget=tj.Budget(iterations=3)))(
        keys(2)
    )
    assert len({*np.ravel(runs.state[1]), float(task.inputs[0, 0, 0])}) == 7
    assert tj.analysis.tabulate(runs).presentations.isna().all()
    with pytest.raises(tj.InputError, match=r"draw with jax\.random"):
        tj.tasks.fresh(lambda key: (np.array(jax.random.normal(key, (2, 5))),) * 2, real=True)


def test_a_task_that_is_made_in_compiled_code_is_coded_like_any_other():
    labels = np.where(np.isnan(Y[..., 0]), np.nan, X[..., 0] > 0) + (X[..., 1] > 0)
    padded = np.where((np.arange(9) > 6)[None, :, None] & [[[True]], [[False]]], np.nan, X)
    for make, arrays in (
        (lambda x, y: tj.tasks.sequences(x, y, classes=3), (padded, labels)),
        (lambda x, y: tj.tasks.arrays(x, y), (X[0], X[0] > 0)),
    ):
        traced, plain = (task.episodes(1, 1) for task in (jax.jit(make)(*arrays), make(*arrays)))
        scored = plain.weights[..., None] > 0
        assert_same(*(e.replace(targets=jnp.where(scored, e.targets, 0)) for e in (traced, plain)))


@pytest.mark.parametrize("real", [True, False])
def test_the_add_task_and_its_cross_entropy(real):
    task = tj.tasks.add(length=60, sequences=2, real=real)
    new = jax.jit(task.training_set)(key(1))
    x, p = np.array(new.inputs[..., 0] > 0), np.array(new.targets[:, 10:, 0])
    p = p if real else (p + 1) / 2
    np.testing.assert_array_equal(p, 0.5 + 0.5 * x[:, 4:-6] - 0.25 * x[:, :-10])
    net = net_for(Bptt(hidden=3), task)
    scores = np.array(net.predict(new.inputs).scores[:, 10:, 0], float)
    q = scores.clip(0.001, 0.999) if real else 1 / (1 + np.exp(-scores))
    entropy = -(p * np.log(q) + (1 - p) * np.log(1 - q)).mean()
    assert new.error(net) == pytest.approx(entropy, rel=1e-4)
    if not real:
        assert Bptt().gradient(net, new).loss == pytest.approx(entropy, rel=1e-4)
    with pytest.raises(tj.InputError, match="from 0 to 1"):
        tj.tasks.probabilities([[1.0, 0.5]], [[0.2, 1.1]])


def test_the_adding_and_copy_tasks():
    adding = jax.device_get(jax.jit(tj.tasks.adding(length=6, sequences=4).training_set)(key(1)))
    values, marks = adding.inputs[..., 0], adding.inputs[..., 1]
    assert (marks.reshape(4, 2, 3).sum(2) == 1).all() and adding.scored.sum(0).tolist()[-2:] == [
        0,
        4,
    ]
    np.testing.assert_allclose(adding.targets[:, -1, 0], (values * marks).sum(1), rtol=1e-6)
    copy = jax.device_get(jax.jit(tj.tasks.copy(delay=2, length=3, symbols=4).training_set)(key(1)))
    tokens = copy.inputs.argmax(2)
    assert (tokens[:, 3:] == [4, 4, 5, 4, 4, 4]).all() and copy.scored[0].tolist() == [0] * 6 + [
        1
    ] * 3
    np.testing.assert_array_equal(copy.targets[:, 6:].argmax(2), tokens[:, :3])
