"""The analysis follows from what a net says of itself, whatever its class."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tramjax as tj
from tramjax.models.model import plain_encoding
from tramjax.nets import Head, Net, Sizes


class Toggle(Net):
    """The second symbol flips a sign. The output is whether it has just been turned on."""

    size: jax.Array

    sizes = Sizes(2, 1, 1)
    finite = True

    def first_state(self):
        return {"on": -jnp.ones(1)}

    def advance(self, state, x):
        on = -self.size * x[1] * state["on"]
        return {"on": on}, on + x[1] - 1


class Well(Net):
    depth: jax.Array

    sizes = Sizes(1, 1, 1)

    def first_state(self):
        return jnp.zeros(1)

    def advance(self, state, x):
        return (jnp.tanh(self.depth * state + 0.1 * x),) * 2


def model_of(net):
    encoding = plain_encoding(net, bits=True)
    return tj.io.Model(net=net, encoding=encoding, configuration={}, seed=0)


def test_a_users_net_of_strings_is_proved_against_a_file(tmp_path):
    net = Toggle(size=jnp.ones(()), head=Head("last step", alphabet=("a", "b")))
    (path := tmp_path / "a.dot").write_text(
        "digraph { __start0 -> off; just [shape=doublecircle]; edge [label=a]; off -> off; "
        "{just on} -> on; edge [label=b]; off -> just; {just on} -> off }"
    )
    machine = tj.io.read_automaton(path, net.head.alphabet)
    assert tj.analysis.prove(net, machine).proved and tj.analysis.automaton_of(net) == machine
    assert tj.analysis.prove(net, tj.tasks.automaton("parity")).counterexample == ()
    odd = tj.tasks.Automaton.accepting([(0, 1), (1, 0)], [1])
    assert tj.analysis.prove(net, odd).counterexample == (1, 0)
    with pytest.raises(tj.InputError, match="not all"):
        tj.analysis.prove(net.replace(size=jnp.float32(0.5)), machine)


def test_one_call_picks_the_analysis():
    found = tj.analysis.analyse(model_of(Toggle(size=jnp.ones(()))))
    assert found.table.period.tolist() == [1, 1, 2] * 2
    assert found.table.iloc[2][["states", "outputs"]].tolist() == ["- +", "- +"]
    found = tj.analysis.analyse(model_of(Toggle(size=jnp.ones(()), head=Head("each step"))))
    assert len(found.automaton.transitions) == 3 and len(found.symbols) == 4
    found = tj.analysis.analyse(model_of(Well(depth=jnp.float32(2))))
    assert found.table.kind.tolist() == ["stable", "stable", "unstable"] * 2
    rests = found.points["1"].states
    np.testing.assert_allclose(np.tanh(2 * rests + 0.1), rests, atol=1e-6)


def test_a_model_that_draws_gives_its_cycles():
    found = tj.analysis.analyse(tj.io.load(Path(__file__).parents[1] / "io/fixtures/trace-v1.npz"))
    (cycle,) = found.facts["cycles"].values()
    assert cycle["floquet"][0] == pytest.approx(1, abs=0.02) and tj.plots.findings(found).axes
