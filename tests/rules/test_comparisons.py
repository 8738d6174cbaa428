"""A comparison changes one thing, says what else differs, and is scored on a test set."""

import json
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest

import tramjax as tj
from tests.helpers import assert_same, key
from tramjax.analysis.statistics import summary_of
from tramjax.catalogue import TASKS
from tramjax.rules import Bptt, Rflo, Rtrl
from tramjax.rules.registry import RULES
from tramjax.rules.tram.rule import PROCEDURES

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(6, 12, 2))
REAL = tj.tasks.sequences(X, np.roll(X[..., :1], 1, axis=1), real=True)
FAMILIES = {
    "logic": lambda: tj.tasks.parity(3),
    "samples": lambda: tj.tasks.arrays(X[0], X[0, :, 0] > 0),
    "memories": lambda: tj.tasks.associative_memory(2, neurons=6),
    "language": lambda: tj.tasks.language("tomita4"),
    "copy": tj.tasks.copy,
    "add": tj.tasks.add,
    "series": lambda: tj.tasks.series(X, [0, 1] * 3),
}
ONE = tj.Budget(iterations=1)


def first_net(rule, task):
    return jax.jit(lambda: rule.net(rule.init(key(), task)))()


@pytest.mark.parametrize("family", FAMILIES)
def test_every_smooth_rule_has_the_same_first_net_and_noise(family):
    task = FAMILIES[family]()
    rules = [
        kind()
        for kind in RULES.values()
        if kind.needs in (None, "the neurons of Eq. 2", "a RateNet")
    ]
    first, *others = [rule for rule in rules if rule.refusal(task) is None]
    net = first_net(first, task)
    assert len(others) >= 5 and type(net) in (tj.nets.ContinuousNet, tj.nets.RateNet)
    for rule in others:
        assert_same(first_net(rule, task), net)
    # FORCE takes no noise, and where it can run no other rule gets any, but on series.
    noises = {
        rule.settings(task).get("noise") for rule in (first, *others) if "noise" in vars(rule)
    }
    assert len(noises) == 1 and (noises == {None} or task.family == "samples")


@pytest.mark.parametrize(
    "name", ["bptt", "rtrl", "truncated-bptt", "uoro", "snap", "rflo", "force"]
)
def test_no_default_changes_with_the_length(name):
    rule = tj.rules.make_rule(name)
    for task_of in (lambda n: tj.tasks.copy(delay=n), lambda n: tj.tasks.add(length=n + 11)):
        short, *longer = (rule.settings(task_of(n)) for n in (1, 89, 90, 2000))
        assert all(settings == short for settings in longer)
        below, above = (rule.budget(task_of(n)).iterations for n in (89, 90))
        assert 1 <= below / above < 1.02


@pytest.mark.slow
def test_the_summary_says_what_differs():
    rules = {"bptt": {}, "fast": {"rule": "bptt", "rate": 0.5, "noise": 0.1}, "chir": {}}
    table = tj.compare(tj.tasks.parity(2), rules, seeds=1, budget=ONE)
    summary = tj.analysis.summarise(table, "rule").set_index("rule")
    assert summary.net.bptt.startswith("bptt, fast start from the same weights")
    assert "of its own" in summary.net.chir and "sign neurons" in summary.net.chir
    differs = tj.analysis.summarise(table[:2], "rule").differs
    assert differs.tolist() == [
        f"rate={Bptt().options(tj.tasks.parity(2)).rate}",
        "rate=0.5 noise=0.1",
    ]


class Forgetting(tj.rules.Rule):
    """Its first step finds the right net, and its second loses it."""

    takes: ClassVar = ("real sequences",)

    def init(self, key, task, net=None):
        return net

    def step(self, key, net, task):
        return net.replace(direct=net.direct + 1), tj.rules.Cost()


def test_the_test_set_scores_the_best_net_and_the_last():
    xs = RANDOM.normal(size=(3, 40, 5, 1))
    task, validation, test = (tj.tasks.sequences(x, x + 0.1, real=True) for x in xs)
    net = first_net(Bptt(hidden=1), task).map_weights(jnp.zeros_like)
    how = {"init": net, "budget": tj.Budget(iterations=3), "validation": validation}
    result = tj.train(key(), task, Forgetting(), **how)
    assert (result.net.direct.item(), result.last.direct.item()) == (1, 3)
    row = tj.compare(task, [Forgetting()], seeds=1, test=test, **how).iloc[0]
    each = ((2 * xs[..., 0] - 0.1) ** 2).mean(axis=2)  # the last net's error on each sequence
    found = row[["last_error", "last_validation_error", "last_held_out_loss", "held_out_error"]]
    np.testing.assert_allclose(found.astype(float), [*each.mean(axis=1), 0.01], rtol=1e-4)
    assert row.last_held_out_loss_se == pytest.approx(each[2].std() / 40**0.5, rel=1e-3)
    with pytest.raises(tj.InputError, match="a task of its own"):
        tj.compare(task, [Forgetting()], test=validation, **how)


@pytest.mark.slow
def test_each_seed_of_a_fresh_task_is_scored_on_a_draw_of_its_own():
    task = tj.tasks.add(length=30)
    net = first_net(Bptt(hidden=2), task)
    table = tj.compare(task, [Bptt(rate=0.0)], seeds=4, init=net, budget=ONE)
    assert table.error.nunique() == 1 and len({*table.held_out_loss, table.error[0]}) == 5


def test_an_interval_covers_the_draw_of_the_test_rows():
    """All seeds agree, as deterministic rules do, on 100 rows of which 42 are wrong."""
    runs = {"solved": [False] * 20, "held_out_error": [0.42] * 20, "held_out_error_se": [0.05] * 20}
    found = summary_of(runs)
    assert [found["held_out_error_low"], found["held_out_error_high"]] == pytest.approx(
        [0.322, 0.518], abs=1e-3
    )


@pytest.mark.slow
def test_no_rule_wins_on_noise(cli, tmp_path):
    rows = pd.DataFrame(RANDOM.normal(size=(300, 5)).round(3), columns=list("abcde"))
    rows.assign(y=RANDOM.choice(["u", "v"], 300)).to_csv(tmp_path / "noise.csv", index=False)
    found = json.loads(cli("compare table noise.csv --target y --seeds 8 --hidden 8 --json")[1])
    lows, highs = ([s[f"held_out_error_{end}"] for s in found.values()] for end in ("low", "high"))
    assert max(lows) < min(highs) and min(np.subtract(highs, lows)) > 0.2


class ReadoutOnly(Bptt):
    def gradient(self, net, task, key=None):
        found = super().gradient(net, task, key)
        kept = {name: vars(found.weights)[name] for name in ("readout", "offset", "direct")}
        return found.replace(weights=found.weights.map_weights(jnp.zeros_like).replace(**kept))


@pytest.mark.slow
def test_agreement_is_of_the_weights_before_the_readout():
    net = first_net(Bptt(hidden=3), REAL)
    rules = {"readout": ReadoutOnly()}
    table = tj.analysis.gradient_agreement(net, REAL, depths=(), rules=rules, draws=2)
    table = table.set_index("rule").filter(like="cosine")
    assert list(table) == [
        "cosine",
        *(f"cosine_{n}" for n in ("recurrent", "input", "bias", "readout")),
    ]
    np.testing.assert_allclose(table.loc["readout"], [0, 0, 0, 0, 1], atol=1e-5)
    ours, true = (rule.gradient(net, REAL).weights.recurrent for rule in (tj.rules.Snap(), Bptt()))
    cosine = np.vdot(ours, true) / np.linalg.norm(ours) / np.linalg.norm(true)
    assert table.cosine_recurrent.snap == pytest.approx(cosine, abs=1e-4)


class Sparse(tj.nets.Net):
    """It has a fixed array of each type."""

    recurrent: jax.Array
    input: jax.Array
    readout: jax.Array
    gain: jax.Array = tj.fixed()
    links: jax.Array
    order: jax.Array
    kind: ClassVar[str] = "sparse"

    @classmethod
    def random(cls, key, *, inputs, hidden, outputs, head):
        drawn = jax.random.normal(key, (hidden, hidden + inputs + outputs)) / 2
        own, outer, readout = jnp.split(drawn, [hidden, hidden + inputs], axis=1)
        fixed = {"gain": jnp.full(hidden, 0.7), "links": own > 0, "order": jnp.arange(inputs)[::-1]}
        return cls(recurrent=own, input=outer, readout=readout.T, head=head, **fixed)

    @property
    def sizes(self):
        return tj.nets.Sizes(len(self.order), len(self.gain), len(self.readout))

    def first_state(self):
        return jnp.zeros_like(self.gain)

    def advance(self, state, x):
        field = jnp.where(~self.links, 0, self.recurrent) @ state + self.input @ x[self.order]
        state = jnp.tanh(self.gain * field)
        return state, self.readout @ state


@pytest.mark.parametrize("name", ["bptt", "rtrl", "truncated-bptt", "uoro", "snap", "rflo", "rbp"])
@pytest.mark.slow
def test_fixed_fields_booleans_and_integers_are_not_trained(name, tmp_path):
    task = tj.tasks.parity(2) if name == "rbp" else REAL
    net = first_net(Bptt(cell=Sparse, hidden=3), task)
    rule = tj.rules.make_rule(name, optimiser=optax.adamw, rate=0.01, decay=0.1)
    last = tj.train(key(), task, rule, init=net, budget=ONE).last
    assert_same(*((n.gain, n.links, n.order) for n in (net, last)))
    assert (last.input != 0.9 * net.input).all()
    tj.io.save(tmp_path / "net.npz", last)
    assert_same(tj.io.load(tmp_path / "net.npz").net, last)


@pytest.mark.slow
def test_restarts_keep_the_fixed_arrays_of_a_starting_net():
    net = first_net(Bptt(cell=Sparse, hidden=3), REAL).replace(gain=jnp.full(3, 0.2))
    for rule in (Bptt(rate=0.0, restart_after=1), tj.rules.Restarts(rule=Bptt(rate=0.0), after=1)):
        last = tj.train(key(), REAL, rule, init=net, budget=tj.Budget(iterations=4)).last
        assert_same((last.gain, last.links), (net.gain, net.links))
        assert (last.input != net.input).all()


def test_a_mask_holds_on_sequences():
    mask = tj.nets.connectivity("cascade", inputs=2, hidden=3, outputs=1)
    net = tj.train(key(), REAL, Rtrl(hidden=3, mask=mask), budget=ONE).last
    np.testing.assert_array_equal(net.matrix()[:, :-1] != 0, mask)


def test_a_flax_cell_gets_the_precision_of_our_own_nets():
    rule = Bptt(cell=nn.GRUCell(3))
    traced = jax.jit(rule.gradient).trace(first_net(rule, REAL), REAL)
    lines = traced.lower(lowering_platforms=("cuda",)).as_text().splitlines()
    products = [line for line in lines if "dot_general" in line]
    assert len(products) > 10 and all("HIGHEST" in line for line in products)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: first_net(Rflo(hidden=2, tau=np.ones(3)), REAL), "tau must be"),
        (lambda: Rflo(feedback="own"), "feedback must be"),
        (lambda: Bptt(batch=np.ones(2)), "batch is compiled"),
        (lambda: jax.vmap(lambda tau: Rtrl(tau=tau).rate)(jnp.ones(2)), "varied by vmap"),
        (lambda: tj.nets.RateNet.random(key(), inputs=1, hidden=2, outputs=1, tau=X[0, 0]), "tau"),
        (lambda: tj.compare(REAL, ["bptt"], test=tj.tasks.sequences(X, X[..., 0] > 0)), "test set"),
        (lambda: tj.compare(REAL, ["bptt"], init="net.npz"), "starts from a net"),
        (lambda: tj.compare(REAL, [Bptt]), "must be an instance"),
        (lambda: Bptt(optimiser="clip"), "name of an optax optimiser"),
        (lambda: Bptt(optimiser=optax.scale), "name of an optax optimiser"),
        (lambda: tj.rules.Boltzmann(tau=2.0), "'tau' is of no use"),
        (lambda: tj.rules.Tram(hidden=np.float64(2.7)), "whole number"),
        (
            lambda: jax.grad(lambda r: tj.train(key(), REAL, Bptt(rate=r)).error)(0.1),
            "no derivative",
        ),
    ],
)
def test_an_error_names_its_cause(call, cause):
    with pytest.raises(tj.InputError, match=cause):
        call()


def test_each_procedure_is_a_rule_with_a_name_and_tram_says_which_it_picked():
    tasks = [make() for make in FAMILIES.values()]
    tasks += [tj.tasks.arrays(X[0], X[0, :, 0], real=True), tj.tasks.strings(["ab", "b"], [1, 0])]
    picked = [(task, tj.rules.Tram().settings(task)) for task in tasks]
    picked.append((tasks[0], tj.rules.Tram(preset="paper").settings(tasks[0])))
    assert {settings["procedure"] for _, settings in picked} == {kind.name for kind in PROCEDURES}
    for task, settings in picked:
        rule = tj.rules.make_rule(settings["procedure"])
        assert getattr(tj.rules, type(rule).__name__) is type(rule)
        assert rule.settings(task) == settings
        state = jax.eval_shape(rule.init, key(), task)
        assert (
            jax.eval_shape(rule.step, key(), state, task)[0].net.sizes.hidden == settings["hidden"]
        )


SMALL = {
    "add": "--length 30 --lags 1 2",
    "adding": "--length 4 --sequences 4",
    "copy": "--delay 1 --length 1 --symbols 2",
    "memory-bits": "--bits 1 --length 5",
    "associative-memory": "--patterns 2 --neurons 8",
    "trace": "--shape circle",
    "motion": "reach.csv",
}


@pytest.mark.parametrize("verb", ["train", "compare"])
def test_the_commands_know_every_task_of_the_catalogue(cli, verb):
    message = cli(f"{verb} nothing")[2]
    assert all(name in message for name in TASKS)


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL)
def test_a_task_of_the_catalogue_is_trained_saved_and_compared(cli, tmp_path, name):
    pd.DataFrame(np.linspace([4, 1], 0, 30), columns=["x", "y"]).to_csv(
        tmp_path / "reach.csv", index=False
    )
    flags = f"{name} {SMALL[name]} --iterations 2 --json" + " --hidden 4" * ("assoc" not in name)
    status, out, _ = cli(f"train {flags} --rule bptt --out net.npz")
    assert status == 0 and json.loads(out)["error"] >= 0
    status, out, _ = cli(f"compare {flags} --rules bptt rtrl --seeds 1 --init net.npz")
    assert status == 0 and "the given net" in json.loads(out)["rtrl"]["net"]


@pytest.mark.slow
def test_a_sweep_on_add_shows_its_loss(cli, tmp_path):
    grid = 'seeds = 1\nbudget.iterations = 1\n[[tasks]]\nname = "add"\nlength = 30\n'
    (tmp_path / "grid.toml").write_text(grid + '[[rules]]\nname = "force"\nhidden = 2\n')
    status, out, _ = cli("sweep grid.toml --out study")
    error = pd.read_csv(tmp_path / "study" / "results.csv").last_error[0]
    assert status == 0 and "cross-entropy" in out and f"{error:.3g}" in out


def test_truncated_bptt_reaches_past_both_lags_of_the_add_task_by_default():
    rule = tj.rules.TruncatedBptt(hidden=16)
    result = tj.train(jax.random.key(0), tj.tasks.add(), rule)
    assert result.last_error < 0.5  # chance is 0.66, and one lag gives 0.52
