import jax.numpy as jnp
import pytest

import tramjax as tj
from tests.helpers import key, keys

XOR = tj.tasks.parity(2)


class Idle(tj.rules.Rule):
    hidden: int = tj.static(default=1)

    def init(self, key, task, net=None):
        return tj.nets.random_net(key, inputs=2, hidden=self.hidden, outputs=1)

    def step(self, key, net, task):
        return net, tj.rules.Cost(presentations=4)


class Costless(Idle):
    def step(self, key, net, task):
        return net


class Growing(Idle):
    def step(self, key, net, task):
        return net.replace(bias=jnp.tile(net.bias, 2)), tj.rules.Cost()


class Paired(Idle):
    def init(self, key, task, net=None):
        return super().init(key, task), 0


class Worded(Idle):
    mode: str = "quick"


class Bare(tj.rules.GradientRule):
    def gradient(self, net, task, key=None):
        return net


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"rule": Costless()}, r"must return \(state, rules.Cost"),
        ({"rule": Growing()}, r"state.bias went from float32\[2\] to float32\[4\]"),
        ({"rule": Paired()}, r"define net\(state\)"),
        ({"rule": Worded()}, "Worded.mode .*static"),
        ({"rule": Bare()}, "must return a rules.Gradient"),
        ({"key": keys(4)}, "one key"),
        ({"budget": 300}, r"Budget\(iterations"),
        ({"task": tj.tasks.arrays(XOR.inputs, jnp.tile(XOR.targets, 2))}, "outputs=2"),
    ],
)
def test_a_slip_in_a_rule_or_a_call_is_named(changes, cause):
    with pytest.raises(tj.InputError, match=cause):
        tj.train(**{"key": key(), "task": XOR, "rule": Idle()} | changes)


def test_a_result_is_neither_a_net_nor_resumable_at_another_size():
    result = tj.train(key(), XOR, Idle())
    with pytest.raises(tj.InputError, match=r"pass its `\.net`"):
        tj.train(key(), XOR, Idle(), init=result)
    with pytest.raises(tj.InputError, match="resumed with 2"):
        tj.train(key(), XOR, Idle(hidden=2), resume=result)


def test_a_default_that_a_dataclass_would_ignore_is_refused():
    with pytest.raises(TypeError, match="hidden needs a type"):

        class Wider(Idle):
            hidden = 5


def test_compare_says_when_a_rule_keeps_its_own_size():
    with pytest.warns(tj.InputWarning, match="Idle keeps its default of 1"):
        tj.compare(XOR, [Idle()], hidden=3, seeds=1, budget=tj.Budget(iterations=1))
