import itertools
import re

import jax
import numpy as np
import pytest

import tramjax as tj
from tests.helpers import outputs_along

DEFINITIONS = {
    "parity": lambda s: s.count("1") % 2 == 0,
    "tomita1": lambda s: re.fullmatch("1*", s),
    "tomita2": lambda s: re.fullmatch("(10)*", s),
    "tomita3": lambda s: not re.search("(?<!1)1(11)*(?!1).*(?<!0)0(00)*(?!0)", s),
    "tomita4": lambda s: "000" not in s,
    "tomita5": lambda s: s.count("0") % 2 == s.count("1") % 2 == 0,
    "tomita6": lambda s: (s.count("0") - s.count("1")) % 3 == 0,
    "tomita7": lambda s: re.fullmatch("0*1*0*1*", s),
}


@pytest.mark.parametrize("name", DEFINITIONS)
def test_a_language_is_its_definition(name):
    machine = tj.tasks.automaton(name)
    for string in itertools.product((0, 1), repeat=9):
        text = "".join(map(str, string))
        wanted = [bool(DEFINITIONS[name](text[:end])) for end in range(1, 10)]
        assert (outputs_along(machine, string)[:, 0] > 0).tolist() == wanted


@pytest.mark.parametrize("delay", [0, 1, 4])
def test_recall_gives_an_earlier_input(delay):
    task = tj.tasks.language("recall", delay=delay)
    np.testing.assert_array_equal(task.targets[:, delay:], task.inputs[:, : 16 - delay])
    assert task.scored[:, delay:].all() and not task.scored[:, :delay].any()


def test_the_flip_flop_holds():
    held = outputs_along(tj.tasks.automaton("flip-flop"), [0, 1, 0, 2, 0])
    assert held[:, 0].tolist() == [-1, 1, 1, -1, -1]


def test_lists_and_nan_padding_are_one_task():
    nan = np.nan
    ragged = tj.tasks.sequences([[1, -1, 1], [-1]], [[nan, 1, 0], [1]])
    padded = tj.tasks.sequences(
        np.array([[1, -1, 1], [-1, nan, nan]]), np.array([[nan, 1, 0], [1, nan, nan]])
    )
    for task in (ragged, padded):
        assert task.targets[..., 0].tolist() == [[0, 1, -1], [1, 0, 0]]
        assert task.lengths.tolist() == [3, 1]
    with pytest.raises(tj.InputError, match="NaN or infinity before its end"):
        tj.tasks.sequences([[1, nan, 1]], [[1, 1, 1]])


def test_uneven_lengths_cost_only_their_steps_and_read_as_if_padded(monkeypatch):
    random = np.random.default_rng(0)
    xs = [random.choice([-1, 1], n) for n in (3, 40, 2, 3, 1, 3, 2)]
    padded = tj.tasks.sequences(xs, xs)
    monkeypatch.setattr("tramjax.tasks.stepwise.FEW_STEPS", 0)
    ragged = tj.tasks.sequences(xs, xs)
    assert sum(part.scored.size for part in ragged.parts) == 40 + 3 * 3 + 3 * 2
    for name in ("inputs", "targets", "scored", "lengths", "mask"):
        np.testing.assert_array_equal(getattr(ragged, name), getattr(padded, name))
    rule = tj.rules.Bptt(hidden=2)
    net = rule.net(rule.init(jax.random.key(0), ragged))

    @jax.jit
    def measures(task):
        return task.error(net), rule.gradient(net, task).weights.bias

    for ours, theirs in zip(measures(ragged), measures(padded), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4)
    assert tj.train(jax.random.key(0), ragged, tj.rules.Tram(hidden=2)).solved


def test_many_sequences_get_many_passes():
    task = tj.tasks.language("parity", strings=2)
    many = jax.tree.map(lambda a: jax.ShapeDtypeStruct((60_000, *a.shape[1:]), a.dtype), task)
    assert tj.rules.Tram(hidden=64).budget(many).presentations >= 50 * 60_000


def test_memory_bits_hold_their_last_pulses():
    task = tj.tasks.memory_bits(2, sequences=3, length=30)
    for pulses, held in zip(*(np.hstack(a).T for a in (task.inputs, task.targets)), strict=True):
        assert held.tolist() == [pulses[: t + 1][pulses[: t + 1] != 0][-1] for t in range(30)]


def test_measurements_know_how_long_their_labels_last():
    labels = np.repeat([0.0, 1, 2, np.nan, 1, 0], [100, 90, 500, 300, 400, 120])
    x = np.random.default_rng(0).normal(size=len(labels))
    assert tj.tasks.sequences([x], [labels], classes=3).duration == 128
    assert not tj.tasks.sequences([np.sign(x)], [labels], classes=3).measured


def test_tokens_are_not_taken_for_measurements():
    with pytest.raises(tj.InputError, match="may be tokens"):
        tj.tasks.sequences([[0, 2, 1]], [[1, -1, 1]])
