"""A drawing as a sequence task, so that a rule for binary nets can learn it."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from tramjax import draws
from tramjax.execution import Execution
from tramjax.nets.sequence import SequenceNet
from tramjax.records import static
from tramjax.rules.base import Cost, Rule
from tramjax.tasks.timeseries import Sequences
from tramjax.traces.models import TraceNet
from tramjax.traces.task import Trace

COPIES = 2
"""Of the drawing in each iteration, each with its own noise."""


class BinaryFit(Rule):
    """Has `rule` learn, from each noisy point, the next one and those `look_ahead` steps on."""

    takes: ClassVar[tuple[str, ...]] = ("traces",)

    rule: Rule
    noise: float
    look_ahead: tuple[int, ...] = static()

    def init(self, key: PRNGKeyArray, task: Trace, net: TraceNet | None = None) -> Any:
        return self.rule.init(key, self._sequences(task), net and _as_sequence_net(net))

    def step(self, key: PRNGKeyArray, state: Any, task: Trace) -> tuple[Any, Cost]:
        clean = self._sequences(task)
        noise = jnp.float32(self.noise) * draws.normal(draws.subkey(key, 0), clean.inputs.shape)
        noisy = clean.replace(inputs=clean.inputs + noise)
        state, cost = self.rule.step(draws.subkey(key, 1), state, noisy)
        return state, cost.replace(presentations=clean.scored.size)

    def net(self, state: Any) -> TraceNet:
        return as_trace_net(self.rule.net(state))

    def execution(self, task: Trace) -> Execution:
        return "per-seed"

    def _sequences(self, trace: Trace) -> Sequences:
        steps = len(trace.points) - 1
        later = jnp.arange(steps)[:, None] + jnp.array((1, *self.look_ahead))[None, :]
        targets = trace.points[jnp.minimum(later, steps)].reshape(steps, -1)
        return Sequences(
            inputs=jnp.stack([trace.points[:-1]] * COPIES),
            targets=jnp.stack([targets] * COPIES),
            scored=jnp.stack([(later <= steps).all(axis=1)] * COPIES),
            lengths=jnp.full(COPIES, steps, jnp.int32),
            groups=(1,) * targets.shape[1],
            discrete=False,
            real=True,
        )


def as_trace_net(net: SequenceNet) -> TraceNet:
    """Of one run or of a batch."""
    h, bias = net.hidden, net.bias
    recurrent, inputs = net.recurrent.mT[..., :h, :], net.input.mT
    readout = jnp.concatenate([recurrent[..., h:], inputs[..., h:]], axis=-2)
    params = {
        "input": {"kernel": inputs[..., :h], "bias": bias[..., :h]},
        "recurrent": recurrent[..., :h],
        "recurrent_bias": jnp.zeros_like(bias[..., :h]),
        "readout": {"kernel": readout, "bias": bias[..., h:]},
    }
    return TraceNet(params=params, model="tram", hidden=h, outputs=net.outputs)


def _as_sequence_net(net: TraceNet) -> SequenceNet:
    h, p = net.hidden, net.params
    from_hidden = jnp.hstack([p["recurrent"], p["readout"]["kernel"][:h]]).T
    return SequenceNet(
        recurrent=jnp.pad(from_hidden, ((0, 0), (0, net.outputs))),
        input=jnp.hstack([p["input"]["kernel"], p["readout"]["kernel"][h:]]).T,
        bias=jnp.concatenate([p["input"]["bias"] + p["recurrent_bias"], p["readout"]["bias"]]),
        start=jnp.zeros(h + net.outputs, jnp.float32),
        outputs=net.outputs,
        real=True,
    )
