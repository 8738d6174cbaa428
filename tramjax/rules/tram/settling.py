"""The tuned procedures for nets that settle: one for logic, and one for associative memory."""

from typing import ClassVar

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from tramjax.arrays import matmul, tally
from tramjax.errors import InputError
from tramjax.nets.base import Net, sign
from tramjax.nets.binary import HORIZON, BinaryNet, on_grid
from tramjax.nets.weights import Mask
from tramjax.records import static
from tramjax.rules.base import Budget, Cost, Settings, weight_count
from tramjax.rules.tram.paper import TramPaper
from tramjax.rules.tram.procedure import (
    Procedure,
    Ranges,
    TramState,
    first_net,
    mismatch,
    weight_change,
)
from tramjax.rules.wrappers import shrunk
from tramjax.tasks.patterns import Memories, Patterns

RECALL_STEPS = 2
LOGIC_PRESENTATIONS, LOGIC_WEIGHTS = 2e7, 256
"""The budget for logic, and the number of weights beyond which it shrinks in proportion."""


class TramLogic(TramPaper):
    """The paper's loop with margins, decay and many short attempts, and no trajectory pass."""

    name: ClassVar[str] = "tram-logic"
    title: ClassVar[str] = "logic"

    start: float = 0.0
    selected: int = static(default=0)
    margin: float = 4.0
    hidden_margin: float = 1.0
    decay: float = 0.2
    restart_after: int = 8

    def defaults(self, task: Patterns) -> Settings:
        return {"sweeps": min(max(task.count // 3, 10), 40)}

    def budget(self, task: Patterns) -> Budget:
        share = min(1, LOGIC_WEIGHTS / weight_count(task, self.hidden))
        return Budget(iterations=2000, presentations=LOGIC_PRESENTATIONS * share)


class TramMemory(Procedure[Memories]):
    """The procedure for associative memory: Eq. 22 on all damaged copies at once.

    No neuron is hidden, so the stable state is the stored pattern, and it is placed after each of
    the trajectory's first steps. Self-weights stay 0, or a neuron would keep its damage.
    """

    name: ClassVar[str] = "tram-memory"
    title: ClassVar[str] = "associative memory"
    takes: ClassVar[tuple[str, ...]] = ("memories",)
    ranges: ClassVar[Ranges] = TramPaper.ranges

    rate: float = 0.1
    """Eta of Eq. 22: the learning rate."""
    margin: float = 1.0
    """The field by which Eq. 22 makes a neuron meet its target."""
    decay: float = 0.002
    """The share by which all weights shrink in each iteration."""
    horizon: int | None = static(default=None)
    """The most steps that a pattern may take to settle: 16, or as many as a starting net has."""
    mask: Mask | None = None
    """Weights to hold at zero; see --connectivity."""

    def budget(self, task: Memories) -> Budget:
        return Budget(iterations=300)

    def init(
        self, key: PRNGKeyArray, task: Memories, net: Net | None = None
    ) -> TramState[BinaryNet]:
        if self.hidden:
            raise InputError("in an associative memory all neurons are outputs: leave hidden at 0")
        horizon = self.horizon or getattr(net, "horizon", HORIZON)
        settings = {"input_scale": 0.0, "recurrent_scale": 0.01, "start": -1.0, "horizon": horizon}
        return TramState.begin(first_net(BinaryNet, key, task, 0, net, self.mask, **settings), None)

    def step(
        self, key: PRNGKeyArray, state: TramState[BinaryNet], task: Memories
    ) -> tuple[TramState[BinaryNet], Cost]:
        net = shrunk(state.net, self.decay).map_weights(on_grid)

        def advance(states: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
            fields = matmul(states, net.recurrent.T) + net.bias[None, :]
            errors = mismatch(fields, task.targets, self.margin) * task.counts[:, None]
            return sign(fields), (states, errors)

        last, pairs = lax.scan(advance, task.starts, length=RECALL_STEPS)
        states, errors = (a.reshape(-1, net.outputs) for a in pairs)
        changes = errors * (self.rate / len(errors))
        recurrent = net.recurrent + weight_change(changes, states)
        net = net.replace(
            recurrent=jnp.where(jnp.eye(net.outputs, dtype=bool), 0, recurrent),
            bias=net.bias + changes.sum(axis=0),
        )
        cost = Cost(
            updates=1,
            learning_steps=tally(errors.any(axis=1)),
            presentations=tally(task.mask),
            neuron_updates=float(RECALL_STEPS * net.outputs) * tally(task.mask),
        )
        wrong = tally((last != task.targets).any(axis=1) & task.mask)
        return state.after(net.masked(self.mask), wrong), cost
