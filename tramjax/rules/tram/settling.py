"""The tuned procedures for nets that settle: one for logic, and one for associative memory."""

from typing import ClassVar, Self

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from tramjax.arrays import matmul, tally
from tramjax.errors import InputError
from tramjax.nets.base import Net, sign
from tramjax.nets.binary import HORIZON, BinaryNet, on_grid
from tramjax.nets.weights import Mask
from tramjax.records import static
from tramjax.rules.base import Budget, Cost, weight_count
from tramjax.rules.tram.paper import Paper
from tramjax.rules.tram.procedure import Fitted, Procedure, Ranges, drawn, mismatch, weight_change
from tramjax.rules.wrappers import shrunk
from tramjax.tasks.patterns import Memories, Patterns

RECALL_STEPS = 2


class Logic(Paper):
    """The paper's loop with margins, decay and many short attempts, and no trajectory pass."""

    title: ClassVar[str] = "logic"

    @classmethod
    def tuned(cls, task: Patterns, hidden: int) -> Self:
        return cls(
            hidden=hidden,
            start=0.0,
            selected=0,
            sweeps=min(max(task.count // 3, 10), 40),
            margin=4.0,
            hidden_margin=1.0,
            decay=0.2,
            restart_after=8,
        )

    def budget(self, task: Patterns) -> Budget:
        share = min(1, 256 / weight_count(task, self.hidden))
        return Budget(iterations=2000, presentations=2e7 * share)


class Recall(Procedure[Memories]):
    """Eq. 22 on all damaged copies at once.

    No neuron is hidden, so the stable state is the stored pattern, and it is placed after each of
    the trajectory's first steps. Self-weights stay 0, or a neuron would keep its damage.
    """

    title: ClassVar[str] = "associative memory"
    takes: ClassVar[tuple[str, ...]] = ("memories",)
    ranges: ClassVar[Ranges] = Paper.ranges

    rate: float = 0.1
    """Eta of Eq. 22."""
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

    def init(self, key: PRNGKeyArray, task: Memories, net: Net | None = None) -> Fitted[BinaryNet]:
        if self.hidden:
            raise InputError("in an associative memory all neurons are outputs: leave hidden at 0")
        horizon = self.horizon or getattr(net, "horizon", HORIZON)
        settings = {"input_scale": 0.0, "recurrent_scale": 0.01, "start": -1.0, "horizon": horizon}
        return drawn(BinaryNet, key, task, 0, net, self.mask, **settings)

    def step(
        self, key: PRNGKeyArray, state: Fitted[BinaryNet], task: Memories
    ) -> tuple[Fitted[BinaryNet], Cost]:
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
