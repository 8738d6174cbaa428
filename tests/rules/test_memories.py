import numpy as np
import pytest

import tramjax as tj
from tests.helpers import key

TASK = tj.tasks.associative_memory(8, neurons=24, copies=8)


def test_copies_have_just_their_damage():
    wrong = [
        (t.starts != t.targets).sum(axis=1).tolist() for t in (TASK, TASK.training_set(key(1)))
    ]
    assert wrong[0] == wrong[1] == [0] * 8 + [2] * 64


def test_tram_recalls_what_hebbs_rule_cannot():
    stored, random = np.array(TASK.targets[:8]), np.random.default_rng(0)
    wanted = np.tile(stored, (20, 1))
    cues = np.where(random.random(wanted.shape).argsort(axis=1) < 2, -wanted, wanted)

    def recalled(weights, bias):
        states = cues
        for _ in range(16):
            states = np.where(states @ weights.T + bias >= 0, 1, -1)
        return (states == wanted).all(axis=1)

    net = tj.train(key(), TASK, tj.rules.Tram()).net
    ours = recalled(np.array(net.recurrent), np.array(net.bias))
    assert ours.mean() > 0.85 > 0.6 > recalled(stored.T @ stored - 8 * np.eye(24), 0).mean()
    answers = net.predict(np.zeros((160, 1)), start=cues)
    assert (np.array(answers.outputs) == wanted).all(axis=1).tolist() == ours.tolist()


def test_hidden_neurons_are_refused():
    for rule in (tj.rules.Tram(hidden=2), tj.rules.Rbp(hidden=2)):
        with pytest.raises(tj.InputError, match="hidden"):
            tj.train(key(), TASK, rule)
