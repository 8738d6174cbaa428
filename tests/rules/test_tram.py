import functools

import jax
import numpy as np
import pytest

import tramjax as tj
from tests import oracle
from tests.helpers import assert_same, key
from tramjax.errors import field_types
from tramjax.rules import Tram
from tramjax.rules.tram.rule import PROCEDURES


@pytest.mark.parametrize(("preset", "least"), [("paper", 0.7), ("tuned", 0.99)])
def test_parity_is_solved_and_a_replay_confirms_it(preset, least):
    task = tj.tasks.parity(5)
    results = tj.train_seeds(task, Tram(hidden=2, preset=preset), seeds=100).results
    assert results.solved.mean() >= least
    for seed in range(100):
        plain = oracle.Net(tj.take(results.net, seed))
        runs = [plain.settle(x) for x in np.array(task.inputs)]
        right = [
            stable and path[-1][-1] == y
            for (path, stable), (y,) in zip(runs, np.array(task.targets), strict=True)
        ]
        assert all(right) == results.solved[seed]


def test_the_paper_presets_seeded_runs_never_change():
    results = tj.train_seeds(tj.tasks.parity(4), Tram(hidden=3, preset="paper"), seeds=10).results
    assert results.iterations.tolist() == [17, 20, 40, 32, 13, 34, 9, 4, 37, 9]
    steps = [1698, 1310, 4129, 4319, 1285, 3442, 856, 335, 4034, 910]
    assert results.cost.learning_steps.tolist() == steps


def test_impossible_parity_is_never_solved():
    runs = tj.train_seeds(tj.tasks.parity(4), Tram(hidden=1, preset="paper"), seeds=50)
    assert (runs.results.status == tj.Status.OUT_OF_BUDGET).all() and not runs.results.solved.any()


def test_each_seed_learns_its_own_teacher():
    source = functools.partial(tj.tasks.teacher, inputs=5, hidden=3, outputs=2)
    results = tj.train_seeds(source, Tram(hidden=3), seeds=6).results
    task = tj.training.task_of(key(4), source)
    assert results.solved.all()
    assert task.error(tj.take(results.net, 4)) == 0 < task.error(tj.take(results.net, 5))


def test_a_mask_holds_through_guards_and_restarts():
    mask = tj.nets.connectivity("layered", inputs=4, hidden=1, outputs=1)
    rule = Tram(hidden=1, mask=mask, guards="all", restart_after=2)
    state = tj.train(key(), tj.tasks.parity(4), rule, budget=tj.Budget(iterations=30)).state
    weights = np.hstack([state.net.recurrent, state.net.input])
    assert state.number > 1 and ((weights != 0) == mask).all()


def test_the_control_leaves_hidden_weights_as_drawn():
    task, rule = tj.tasks.parity(4), Tram(hidden=2, train_hidden=False, decay=0.1)
    first, last = (
        tj.train(key(), task, rule, budget=tj.Budget(iterations=n)).state.net for n in (0, 4)
    )
    assert (first.input[:2] == last.input[:2]).all() and (first.input[2] != last.input[2]).any()


def test_the_papers_sweeps():
    rule = Tram(preset="paper")
    assert [rule.options(tj.tasks.parity(n)).sweeps for n in range(2, 8)] == [4, 6, 7, 10, 20, 20]
    assert (
        rule.options(jax.eval_shape(lambda: tj.tasks.teacher(key(), inputs=5, hidden=2))).sweeps
        == 5
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rate": -1}, "rate must be"),
        ({"rate": float("nan")}, "rate must be"),
        ({"sweeps": 2.5}, "whole number"),
        ({"adopt": "no"}, "true or false"),
        ({"guards": "some"}, "one of"),
        ({"eta": 1}, "no option 'eta'"),
        ({"hidden": 10**6}, "hidden must be"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(tj.InputError, match=cause):
        Tram(**options)


ROWS = np.random.default_rng(0).normal(size=(20, 3))
TABLE = tj.tasks.arrays(ROWS, ROWS[:, 0] > 0)


@pytest.mark.parametrize(
    ("task", "options", "cause"),
    [
        (TABLE, {"decay": 0.0}, "tables of classes has no option 'decay'.*paper preset takes"),
        (TABLE, {"mask": np.ones((129, 132), bool)}, "no option 'mask'"),
        (TABLE.replace(real=True), {"step_flips": 4}, "tables of numbers has no option"),
        (tj.tasks.parity(3), {"reach": 0.1}, "logic has no option 'reach'; it has .*sweeps"),
        (tj.tasks.language("parity"), {"preset": "paper"}, "the paper has no procedure"),
    ],
)
def test_an_option_that_the_procedure_lacks_is_an_error(task, options, cause):
    with pytest.raises(tj.InputError, match=cause):
        tj.train(key(), task, Tram(**options))


def test_a_procedure_is_a_rule_of_its_own():
    task, rule = tj.tasks.parity(3), Tram(hidden=2, restart_after=1, rate=0.2)
    through_tram, alone = (tj.train(key(), task, r) for r in (rule, rule.options(task)))
    assert alone.solved and alone.net.head == task.head
    assert_same(alone, through_tram)


def test_every_option_is_explained(cli):
    listed = [line.split() for line in cli("rules tram")[1].splitlines() if line[2:3].isalpha()]
    explained = {words[0] for words in listed if len(words) > 3}
    assert all(field_types(kind).keys() <= explained for kind in PROCEDURES)
    assert not any(words[1:] == ["-"] for words in listed)
