import itertools

import jax.numpy as jnp
import numpy as np
import pytest

import tramjax as tj
from tests.helpers import key, net_of, outputs_along
from tramjax.tasks.automata import search

STRINGS = np.array(list(itertools.product((0, 1), repeat=8)))
# Neuron i says that the last i + 1 symbols were 0; neuron 2 then holds on.
NO_000 = tj.nets.SequenceNet(
    recurrent=jnp.array([[0.0, 0, 0, 0], [1, 0, 0, 0], [0, 1, 2, 0], [0, 0, -1, 0]]),
    input=jnp.array([[-1.0], [-1], [-1], [0]]),
    bias=jnp.array([0.0, -1, 1, 0]),
    start=-jnp.ones(4),
    outputs=1,
)


def outputs_in_numpy(net, string):
    w, u, b, v = (np.array(a, float) for a in (net.recurrent, net.input, net.bias, net.start))
    v, outputs = v[:-1], []
    for symbol in string:
        v = np.where(w[:-1, :-1] @ v + u[:-1, 0] * (2 * symbol - 1) + b[:-1] >= 0, 1, -1)
        outputs.append(1 if w[-1, :-1] @ v + b[-1] >= 0 else -1)
    return np.array(outputs)


def shortest_mistake(net, machine):
    wrong = np.array(
        [outputs_in_numpy(net, s) * outputs_along(machine, s)[:, 0] < 0 for s in STRINGS]
    )
    return wrong.any(axis=0).argmax() + 1 if wrong.any() else 0


def assert_agrees_with_brute_force(net, machine):
    length, proof = shortest_mistake(net, machine), tj.analysis.prove(net, machine)
    agree, string, found = search(net, machine, 8)
    assert proof.proved == bool(agree) == (length == 0)
    assert len(proof.counterexample or ()) == found == length
    for mistake in (proof.counterexample, string[:length].tolist()) if length else ():
        assert outputs_in_numpy(net, mistake)[-1] != outputs_along(machine, mistake)[-1, 0]
    return proof


def test_a_net_built_by_hand_is_proved_and_its_automaton_is_the_languages():
    machine = tj.tasks.automaton("tomita4")
    assert assert_agrees_with_brute_force(NO_000, machine).proved
    assert tj.analysis.automaton_of(NO_000) == machine


@pytest.mark.parametrize("place", [(1, 0), (2, 1), (2, 2), (3, 2)])
def test_one_spoilt_weight_is_found(place):
    spoilt = NO_000.replace(recurrent=NO_000.recurrent.at[place].multiply(-1))
    assert not assert_agrees_with_brute_force(spoilt, tj.tasks.automaton("tomita4")).proved


@pytest.mark.parametrize("seed", range(6))
def test_a_random_nets_automaton_computes_what_it_does(seed):
    net = tj.nets.SequenceNet.random(key(seed), inputs=1, hidden=6, outputs=1).masked(None)
    machine = tj.analysis.automaton_of(net)
    assert shortest_mistake(net, machine) == 0 and tj.analysis.prove(net, machine).proved
    predicted = net.predict(2.0 * STRINGS[77][:, None] - 1).outputs[:, 0]
    np.testing.assert_array_equal(predicted, outputs_in_numpy(net, STRINGS[77]))


def test_past_the_limit_nothing_is_claimed():
    proof = tj.analysis.prove(NO_000, tj.tasks.automaton("tomita4"), most_states=2)
    assert proof.outcome == "not proved" and tj.analysis.automaton_of(NO_000, most_states=2) is None


@pytest.mark.parametrize("seed", range(3))
def test_attractors_equal_running_every_state(seed):
    net = tj.nets.random_net(key(seed), inputs=1, hidden=4, outputs=1)
    basins = {}
    for state in itertools.product((-1, 1), repeat=5):
        path = []
        for _ in range(64):
            field = np.array(net.recurrent) @ state + np.array(net.input[:, 0] + net.bias)
            state = np.where(field >= 0, 1, -1)
            path.append("".join(np.where(state > 0, "+", "-")))
        basins[frozenset(path[32:])] = basins.get(frozenset(path[32:]), 0) + 1 / 32
    found = tj.analysis.attractors(net, [[1]])
    assert {frozenset(r.states.split()): r.basin for r in found.itertuples()} == basins


def test_sampled_basins_of_a_net_that_only_one_neuron_decides():
    recurrent = np.zeros((30, 30))
    recurrent[:, 0] = 1
    found = tj.analysis.attractors(net_of(recurrent, np.zeros((30, 1)), np.zeros(30)), [[1]])
    assert set(found.states) == {"+" * 30, "-" * 30} and not found.exact.any()
    assert abs(found.basin - 0.5).max() < 0.1
