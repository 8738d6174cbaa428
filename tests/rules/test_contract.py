"""What every rule must do."""

import json
from pathlib import Path

import jax
import numpy as np
import optax
import pandas as pd
import pytest
from matplotlib.figure import Figure

import tramjax as tj
from experiments.rules.tuning import FIRST_NET, best
from tests.helpers import assert_same, key, keys
from tramjax.rules import defaults
from tramjax.rules.registry import RULES

XOR = tj.tasks.parity(2)
OR = tj.tasks.arrays(XOR.inputs, XOR.inputs.max(axis=1))
ON_PATTERNS = [name for name, rule in RULES.items() if "patterns" in rule.takes]


@pytest.mark.parametrize("name", ON_PATTERNS)
@pytest.mark.slow
def test_a_rule_learns_saves_and_predicts(name, tmp_path):
    task = OR if name == "jacobian-free" else XOR
    rule = tj.rules.make_rule(name, hidden=2)
    results = jax.vmap(lambda k: tj.train(k, task, rule))(keys(10))
    assert results.solved.sum() >= 8 and results.cost.neuron_updates.sum() > 0
    net = tj.take(results.net, results.solved.argmax())
    tj.io.save(tmp_path / "net.npz", net)
    loaded = tj.io.load(tmp_path / "net.npz")
    assert_same(loaded.net, net)
    (tmp_path / "x.csv").write_text("x0,x1\n-1,-1\n1,-1\n-1,1\n1,1\n")
    assert loaded.predict(tmp_path / "x.csv").y.astype(int).tolist() == task.targets[:, 0].tolist()
    for platform in ("cuda", "tpu"):
        batch = jax.jit(jax.vmap(lambda k: tj.train(k, task, rule)))
        assert (
            "small_call" not in batch.trace(keys(2)).lower(lowering_platforms=(platform,)).as_text()
        )


@pytest.mark.parametrize("name", ON_PATTERNS)
def test_masked_patterns_change_nothing(name):
    task = tj.tasks.parity(3).replace(mask=np.arange(8) < 6)
    spoilt = task.replace(
        targets=task.targets.at[6:].multiply(-1), inputs=task.inputs.at[6:].set(1)
    )
    rule = tj.rules.make_rule(name)
    step = jax.jit(lambda task: rule.step(key(1), rule.init(key(), task), task))
    assert_same(step(task), step(spoilt))


@pytest.mark.parametrize("optimiser", ["sgd", optax.adamw, "lbfgs"])
def test_any_optimiser_lowers_the_loss_and_keeps_the_mask(optimiser):
    mask = tj.nets.connectivity("layered", inputs=2, hidden=2, outputs=1)
    rule = tj.rules.Bptt(optimiser=optimiser, rate=0.1, mask=mask, restart_after=0, decay=0)
    nets = [
        rule.net(tj.train(key(), XOR, rule, budget=tj.Budget(iterations=n)).state) for n in (0, 20)
    ]
    assert rule.gradient(nets[1], XOR).loss < rule.gradient(nets[0], XOR).loss
    assert not np.hstack([nets[1].recurrent, nets[1].input])[~mask].any()


def test_refusals():
    with pytest.raises(tj.InputError, match="function from a rate"):
        tj.rules.Rbp(optimiser=optax.adam(0.1))
    with pytest.raises(tj.InputError, match="Rtrl's traces"):
        tj.train(key(), tj.tasks.parity(8), tj.rules.Rtrl(hidden=500))
    with pytest.raises(tj.InputError, match="can't start from a BinaryNet"):
        tj.train(
            key(),
            XOR,
            tj.rules.Rbp(),
            init=tj.nets.random_net(key(), inputs=2, hidden=2, outputs=1),
        )


def test_compare_gives_each_rule_the_same_seeds_and_budget():
    class Idle(tj.rules.Rule):
        def init(self, key, task, net=None):
            return tj.nets.random_net(key, inputs=2, hidden=0, outputs=1)

        def step(self, key, state, task):
            return state, tj.rules.Cost(presentations=8)

    rules = {"chir": {}, "slow": {"rule": "bptt", "rate": 0}, "idle": Idle()}
    table = tj.compare(XOR, rules, hidden=2, seeds=4, seed=5, budget=tj.Budget(presentations=4000))
    assert table.seed.tolist() == [5, 6, 7, 8] * 3
    assert table.iterations[4:].tolist() == [1000] * 4 + [500] * 4
    summary = tj.analysis.summarise(table, "rule").set_index("rule")
    assert summary.solved.tolist() == [1, 0, 0] and summary.median_iterations.isna().sum() == 2


def test_compare_keeps_losses_histories_restarts_and_settings():
    x = np.random.default_rng(0).normal(size=(2, 2, 12, 1))
    task, validation = (tj.tasks.sequences(a, a / 2, real=True) for a in x)
    rules = {
        "rtrl": {"every": 4, "rate": 0.03},
        "stuck": {"rule": "rtrl", "every": 4, "rate": 0.0, "restart_after": 2},
    }
    budget = tj.Budget(iterations=7)
    table = tj.compare(
        task, rules, hidden=3, seeds=6, budget=budget, validation=validation, history=8
    )
    assert table.filter(like="held_out").isna().all(axis=None)  # the validation set chose the nets
    summary = tj.analysis.summarise(table, "rate").set_index("rate")
    losses = np.sort(table.validation_error[:6])
    found = summary.filter(regex="^validation_error").loc[0.03].tolist()
    assert found == pytest.approx([np.median(losses), *losses[[0, 5]]])
    assert summary.restarts.tolist() == [0, 12] and "every=4" in summary.settings[0.03]
    checks = tj.analysis.histories(table).query("run == 0")
    assert (checks.updates == 3 * checks.iterations).all() and checks.steps.iloc[-1] == 7 * 24
    ax = Figure().subplots()
    tj.plots.curves(ax, table, "updates", by="rate")
    medians = tj.analysis.histories(table[:6]).groupby("updates").validation_error.median()
    np.testing.assert_allclose(ax.lines[0].get_xydata(), medians.reset_index()[1:])
    assert [line.get_label() for line in ax.lines] == ["rate 0.03", "rate 0.0"]


def test_the_compare_command(cli, tmp_path):
    line = "compare parity --inputs 2 --rules chir rbp:rate=0.1,decay=0 --seeds 4"
    status, out, _ = cli(f"{line} --json --out runs.csv --plot c.png")
    summaries = json.loads(out)
    assert status == 0 and list(summaries) == ["chir", "rbp:rate=0.1,decay=0"]
    assert summaries["chir"]["seeds"] == 4 and summaries["chir"]["presentations"] > 0
    assert (tmp_path / "runs.csv").read_text().count("\n") == 9 and (tmp_path / "c.png").exists()
    assert "no option 'speed'" in cli("compare parity --rules rbp:speed=1")[2]


def test_defaults_are_the_best_that_tuning_found():
    figures = Path(__file__).parents[2] / "figures" / "data"
    table = pd.concat(pd.read_csv(figures / f"{name}.csv") for name in ("tuning", "online_tuning"))
    for row in best(table).itertuples():
        if row.rule == FIRST_NET:
            ours = defaults.FIRST_NETS[row.family]
        elif row.rule == "straight-through":
            ours = defaults.SIGN_NETS[row.family] | defaults.SIGN_RATES[row.family]
        else:
            ours = (defaults.SEARCHED | {"streams": defaults.ONLINE})[row.family][row.rule]
        found = json.loads(row.settings)
        assert {k: v for k, v in found.items() if v} == {k: v for k, v in ours.items() if v}, row


def test_the_default_rate_falls_on_a_wide_table():
    def rate(inputs, **given):
        x = np.random.default_rng(0).normal(size=(20, inputs))
        return tj.rules.Bptt(**given).options(tj.tasks.arrays(x, x[:, 0] > 0)).rate

    assert rate(4) == rate(64) == pytest.approx(2 * rate(256))
    assert rate(256, rate=0.5) == 0.5


def test_online_rules_with_one_update_a_sequence_take_bptts_defaults():
    x = np.random.default_rng(0).normal(size=(8, 20, 1))
    task = tj.tasks.sequences(x, x, real=True)
    whole, *kin = (
        rule.settings(task)
        for rule in (tj.rules.Bptt(), tj.rules.TruncatedBptt(every=0), tj.rules.Rtrl(every=0))
    )
    assert all(whole.items() <= other.items() for other in kin) and whole["restart_after"] == 0
