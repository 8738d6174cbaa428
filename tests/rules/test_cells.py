"""Any cell under any rule."""

import json
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

import tramjax as tj
from tests.helpers import assert_same, key, keys
from tests.rules.cells import Batched, Dropping, TwoSpeeds
from tramjax.analysis.comparison import rule_of
from tramjax.rules.registry import RULES
from tramjax.sweeps.grids import fingerprint

XOR = tj.tasks.parity(2)
STEPS = [[1, -1, 1, 1], [-1, 1]]
TASKS = {
    "bits": XOR,
    "classes": tj.tasks.arrays(XOR.inputs, [0, 1, 2, 1], classes=3),
    "real": tj.tasks.arrays(XOR.inputs, [0.3, -1, 2, 0], real=True),
    "sequences": tj.tasks.sequences(STEPS, [[1, np.nan, 0, 1], [0, 1]]),
    "real sequences": tj.tasks.sequences(STEPS, [[0.5, np.nan, 0, 2], [0, 1]], real=True),
}
CELLS = {"own": None, "dict": TwoSpeeds(), "lstm": nn.LSTMCell(3)}
ON_ANY_CELL = {"bptt", "truncated-bptt", "rtrl", "rbp", "neumann", "jacobian-free"}
ON_ANY_CELL |= {"uoro", "snap", "rflo", "e-prop", "force"}


def first_net(task, **settings):
    rule = tj.rules.Bptt(**settings)
    return jax.jit(lambda: rule.net(rule.init(key(), task)))()


@pytest.mark.parametrize("name", RULES)
@pytest.mark.slow
def test_every_rule_takes_every_cell_and_task_or_says_why_not(name):
    for cell in CELLS.values():
        if cell is not None and name not in ON_ANY_CELL:
            with pytest.raises(tj.InputError, match=r"needs .*, so it can't take a cell"):
                tj.rules.make_rule(name, cell=cell)
            continue
        rule = tj.rules.make_rule(name, **{"cell": cell} if cell else {"hidden": 3})
        for task in TASKS.values():
            if task.kind not in rule.takes:
                with pytest.raises(tj.InputError, match=r"can't learn .*, as .*; these can: tram"):
                    tj.train(key(), task, rule)
                continue

            def one_step(key, rule=rule, task=task):
                before = rule.init(key, task)
                after = rule.step(key, before, task)[0]
                return before, after, task.error(rule.net(after), key)

            before, after, error = jax.eval_shape(one_step, key())
            assert before.net.sizes[::2] == task.widths and error.shape == ()
            assert jax.tree.structure(before) == jax.tree.structure(after)


@pytest.mark.parametrize("name", ["rbp", "neumann", "bptt"])
def test_a_cell_with_a_dict_for_a_state_solves_xor_and_is_saved(name, tmp_path):
    rule = tj.rules.make_rule(name, cell=TwoSpeeds())
    results = jax.vmap(lambda k: tj.train(k, XOR, rule))(keys(4))
    assert results.solved.all() and (results.net.constants["constants"]["gain"] == 0.5).all()
    tj.io.save(tmp_path / "net.npz", tj.take(results.net, 2))
    assert_same(tj.io.load(tmp_path / "net.npz", cell=TwoSpeeds()).net, tj.take(results.net, 2))
    for cell, cause in ((None, "pass that cell again"), (TwoSpeeds(6), "other weights")):
        with pytest.raises(tj.InputError, match=cause):
            tj.io.load(tmp_path / "net.npz", cell=cell)


@pytest.mark.slow
def test_a_gru_solves_tomita_4_from_the_command_line(cli):
    cell = "--cell flax.linen:GRUCell"
    line = f"train sequence --language tomita4 --rule bptt {cell} --hidden 8 --out n.npz --json"
    assert json.loads(cli(line)[1])["solved"] == 1
    Path("s.csv").write_text("id,time,x0\na,1,1\na,2,-1\na,3,-1\na,4,-1\n")
    answers = cli(f"predict n.npz s.csv {cell}")[1].splitlines()[1:]
    assert [row.split(",")[2] for row in answers] == ["1", "1", "1", "-1"]


@pytest.mark.parametrize(
    ("cell", "task", "names"),
    [
        ("lstm", "sequences", ("bptt", "rtrl", "truncated-bptt")),
        ("dict", "classes", ("rbp", "neumann")),
        ("own", "real", ("rbp", "bptt")),
    ],
)
def test_exact_rules_equal_finite_differences(cell, task, names, x64):
    """The oracle runs the net's own `predict`, and takes the loss in NumPy."""
    task = TASKS[task]
    settings = {"tolerance": 1e-14, "horizon": 400} if task.settles else {}
    net = first_net(task, cell=CELLS[cell], hidden=None if CELLS[cell] else 3, **settings)
    net = jax.tree.map(lambda w: w.astype(float), net)

    def loss(net):
        scores, y = np.array(net.predict(task.inputs).scores), np.array(task.targets)
        if task.real:
            return ((scores - y) ** 2).sum(1).mean() / 2
        if task.settles:
            return (np.log(np.exp(scores).sum(1)) - scores[y > 0]).mean()
        return np.log1p(np.exp(-y * scores))[np.array(task.scored)].mean()

    random = np.random.default_rng(0)
    way = jax.tree.map(np.zeros_like, net).map_weights(lambda w: random.normal(size=w.shape))
    ahead, behind = (
        loss(jax.tree.map(lambda w, d, h=h: w + h * d, net, way)) for h in (1e-6, -1e-6)
    )
    for name in names:
        long = {"neumann": {"terms": 300}, "bptt": {"steps": 300}}.get(name, {})
        long = long if task.settles else {}
        found = jax.jit(tj.rules.make_rule(name, **long).gradient)(net, task)
        along = ravel_pytree(found.weights)[0] @ ravel_pytree(way)[0]
        np.testing.assert_allclose(found.loss, loss(net), rtol=1e-9)
        np.testing.assert_allclose(along, (ahead - behind) / 2e-6, rtol=1e-6)


@pytest.mark.slow
def test_agreement_on_sequences():
    task = TASKS["sequences"]
    table = tj.analysis.gradient_agreement(first_net(task, cell=CELLS["lstm"]), task, depths=[1])
    error, bias, variance = (
        table.set_index("rule")[n] for n in ("relative_error", "bias", "variance")
    )
    assert error["rtrl"] < 1e-5 < 1e-2 < error["truncated-bptt"] and "rbp" not in error
    assert bias["uoro"] < error["uoro"] / 4 and variance["uoro"] == pytest.approx(
        error["uoro"] ** 2, rel=0.1
    )
    assert bias["snap"] == pytest.approx(error["snap"]) and variance["snap"] == 0


def test_a_loss_of_ones_own_is_lowered_and_kept_in_the_history():
    def absolute(scores, targets):
        return jnp.abs(scores - targets)

    task, rule = TASKS["real"], tj.rules.Rbp(hidden=4, loss=absolute, rate=0.05, batch=2)
    result = tj.train(key(), task, rule, budget=tj.Budget(iterations=39), history=40)
    last = np.abs(rule.net(result.state).predict(task.inputs).scores - task.targets).mean()
    assert result.history.loss[-1] == pytest.approx(last, abs=1e-3)
    assert last < result.history.loss[0] / 3 and result.cost.presentations == 39 * 4


def test_a_sweep_tells_cells_apart():
    rules = [{"name": "bptt", "cell": [nn.GRUCell(2), nn.GRUCell(3)]}]
    cells = tj.sweeps.grid(tasks=[XOR], rules=rules)
    assert fingerprint(cells[0]) != fingerprint(cells[1])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"cell": nn.Dense(3)}, "RNNCellBase"),
        ({"cell": nn.GRUCell(3), "activation": "relu"}, "own neurons"),
        ({"cell": nn.GRUCell(3), "hidden": 8}, "'hidden' is set by the Flax cell"),
        ({"loss": "hinge"}, "loss must be one of"),
    ],
)
def test_bad_settings(settings, cause):
    with pytest.raises(tj.InputError, match=cause):
        tj.rules.Bptt(**settings)


@pytest.mark.parametrize("rule", [tj.rules.Bptt(steps=3, horizon=5), tj.rules.Rtrl(scored=1)])
def test_settings_for_settling_are_refused_on_sequences(rule):
    with pytest.raises(tj.InputError, match="for nets that settle"):
        tj.train(key(), TASKS["sequences"], rule)


def test_hidden_sizes_a_class_of_cell_and_leaves_a_cell_alone():
    rules = {"bptt": {"cell": "flax.linen:SimpleCell"}, "own": tj.rules.Bptt(cell=TwoSpeeds())}
    made = [rule_of(label, spec, 5).cell.features for label, spec in rules.items()]
    assert made == [5, 4]


@pytest.mark.parametrize("real", [True, False])
def test_a_loop_of_ones_own_gives_the_right_answers_or_an_error(real):
    x = np.random.default_rng(0).choice([-1.0, 1.0], (8, 12, 1))
    y = np.roll(x, 1, axis=1) * (0.5 if real else 1)
    y[:, 0] = np.nan
    task, rule, adam = tj.tasks.sequences(x, y, real=real), tj.rules.Bptt(), optax.adam(0.03)
    net = tj.nets.CellNet.random(key(), cell=nn.SimpleCell(6), inputs=1, outputs=1, head=task.head)
    for head in (tj.nets.Head(), task.head._replace(real=not real)):
        with pytest.raises(tj.InputError, match=r"make it with head=task\.head"):
            rule.gradient(net.replace(head=head), task)

    def step(_, carry):
        updates, moments = adam.update(rule.gradient(carry[0], task).weights, carry[1])
        return optax.apply_updates(carry[0], updates), moments

    net = jax.lax.fori_loop(0, 300, step, (net, adam.init(net)))[0]
    np.testing.assert_allclose(net.predict(x[0]).outputs[1:], y[0, 1:], atol=0.1)


@pytest.mark.parametrize(
    "cell", [Batched(), Dropping(), nn.ConvLSTMCell(2, (2,))], ids=lambda cell: type(cell).__name__
)
def test_a_cell_that_flax_runs_is_trained_and_answers_as_flax_does(cell):
    x = np.random.default_rng(0).normal(size=(2, 5, 3)).astype(np.float32)
    task = tj.tasks.sequences(x, x[..., 0], real=True)
    net, gradient = first_net(task, cell=cell), jax.jit(tj.rules.Bptt().gradient)
    plain = Batched() if isinstance(cell, Batched) else cell  # dropout is off once it has learnt
    rows = x.reshape(x.shape + (1,) * (cell.num_feature_axes - 1))
    states = jax.jit(nn.RNN(plain).apply)({"params": {"cell": net.params["cell"]}}, rows)
    expected = np.reshape(states, (2, 5, -1)) @ np.array(net.params["readout"]["kernel"])
    np.testing.assert_allclose(net.predict(x).scores, expected, atol=1e-5)
    found = [gradient(net, task, key(seed)) for seed in (0, 1)]
    assert (found[0].loss != found[1].loss) == isinstance(cell, Dropping)
    assert all(abs(leaf).max() > 0 for leaf in jax.tree.leaves(found[0].weights))


def test_a_batch_of_seeds_makes_its_orthogonal_weights_one_by_one():
    """Batched QRs that run side by side can take all of XLA's threads, and wait for ever."""
    rule, task = tj.rules.Bptt(cell=nn.GRUCell(32)), tj.tasks.parity(2)
    start = jax.jit(jax.vmap(lambda key: rule.net(rule.init(key, task))))
    program = start.trace(jax.random.split(jax.random.key(0), 64)).lower(
        lowering_platforms=("cpu",)
    )
    calls = [line for line in program.as_text().splitlines() if "geqrf" in line]
    assert calls and not any("64x32x32" in line for line in calls)
