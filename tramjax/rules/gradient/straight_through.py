"""BPTT through sign neurons, with tanh's slope standing in for theirs."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from tramjax.arrays import matvec
from tramjax.nets.binary import HORIZON, BinaryNet, sign
from tramjax.nets.sequence import SequenceNet
from tramjax.nets.weights import Weights
from tramjax.records import static
from tramjax.rules.gradient import sequences
from tramjax.rules.gradient.base import Gradient, GradientRule, check_stored, cost_of, mean_over


@jax.custom_jvp
def soft_sign(field: Array) -> Array:
    return sign(field)


soft_sign.defjvps(lambda tangent, _, field: tangent * (1 - jnp.tanh(field) ** 2))


class StraightThrough(GradientRule):
    """Today's way to train TRAM's binary net: backprop with a surrogate slope.

    The loss is a softplus of the outputs' fields at the last two steps, and of every neuron's
    last field against its previous value, which asks for a stable state.
    """

    takes: ClassVar[tuple[str, ...]] = ("patterns", "sequences", "real sequences")

    steps: int = static(default=6)
    """The length of the rollout."""
    stability: float | None = None
    """The weight of the loss on the last step's changes."""
    horizon: int = static(default=HORIZON)
    """The most steps that a pattern may take to settle."""
    tuned_as: ClassVar[str] = "straight-through"

    def net_type(self, task: Any) -> tuple[type[Weights], dict[str, Any]]:
        if task.kind != "patterns":
            return SequenceNet, {"activation": "sign", "real": task.real}
        return BinaryNet, {"horizon": self.horizon}

    def gradient(self, net: Any, task: Any, key: PRNGKeyArray | None = None) -> Gradient:
        if task.kind != "patterns":
            return sequences.backprop(net, task, soft_sign)
        check_stored(len(task.inputs) * self.steps * net.bias.size, "the rollouts")
        stability: Any = self.options(task).stability

        def one(net: BinaryNet, x: Array, y: Array) -> Array:
            drive = net.drive(x)

            def advance(state: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
                field = matvec(net.recurrent, state) + drive
                return soft_sign(field), (field, state)

            fields, before = lax.scan(advance, net.start, length=self.steps)[1]
            wrong = jax.nn.softplus(-y[None] * fields[-2:, net.hidden :]).sum(axis=1).mean()
            return wrong + stability * jax.nn.softplus(-before[-1] * fields[-1]).mean()

        def loss(net: BinaryNet) -> Array:
            return mean_over(task.mask, jax.vmap(one, (None, 0, 0))(net, task.inputs, task.targets))

        value, weights = jax.value_and_grad(loss)(net)
        cost = cost_of(net, task, 2 * self.steps, self.steps)
        return Gradient(weights=weights, loss=value, failed=jnp.zeros_like(task.mask), cost=cost)
