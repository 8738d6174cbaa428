"""Nets that take an input, and give an output, at every step."""

from collections.abc import Callable
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from tramjax.arrays import matmul, matvec
from tramjax.errors import InputError, check_choice
from tramjax.execution import in_kernel
from tramjax.nets.base import Prediction, Settling
from tramjax.nets.binary import sign
from tramjax.nets.continuous import ACTIVATIONS, Activation
from tramjax.nets.weights import Mask, Weights, as_inputs
from tramjax.records import static


class SequenceNet(Weights):
    """h(t) = f(W h(t - 1) + U x(t) + b), and the outputs read h(t).

    Outputs feed nothing back. Unless they are `real`, they see no input either, so the net is a
    fully recurrent one whose outputs come a step late.
    """

    activation: Literal["sign"] | Activation = static(default="sign")
    real: bool = static(default=False)
    """Whether an output is its field, and not that field's sign."""

    def __post_init__(self) -> None:
        check_choice("activation", self.activation, ("sign", *ACTIVATIONS))

    def activate(self, field: Array) -> Array:
        return sign(field) if self.activation == "sign" else ACTIVATIONS[self.activation][0](field)

    def masked(self, mask: Mask | None) -> Self:
        net, hidden = super().masked(mask), jnp.arange(self.bias.size) < self.hidden
        return net.replace(
            recurrent=jnp.where(hidden[None, :], net.recurrent, 0),
            input=jnp.where((hidden | self.real)[:, None], net.input, 0),
        )

    def run(self, inputs: Array) -> Float[Array, "*sequences steps hidden"]:
        """The hidden state after each input, of one sequence or of a batch."""
        batch = inputs.reshape(-1, *inputs.shape[-2:])
        states = self.activate(hidden_fields(self, batch, self.activate))
        return states.reshape(*inputs.shape[:-1], self.hidden)

    def predict(self, inputs: ArrayLike, key: PRNGKeyArray | None = None) -> Prediction:
        """The outputs at every step, for inputs of shape (steps, inputs) or a batch of such."""
        shape = jnp.shape(jnp.asarray(inputs))
        if len(shape) not in (2, 3) or not shape[-2]:
            raise InputError(f"a sequence needs a row of inputs for each step, not shape {shape}")
        rows = inputs if isinstance(inputs, jax.Array) else np.asarray(inputs)
        flat = as_inputs(rows.reshape(-1, shape[-1]), self.input.shape[-1], self.bias.dtype)
        return _predict(self, flat.reshape(shape))


def hidden_field(net: Weights, state: Array, x: Array) -> Array:
    h = net.hidden
    return matvec(net.recurrent[:h, :h], state) + matvec(net.input[:h], x) + net.bias[:h]


def output_fields(net: Weights, states: Array, inputs: Array) -> Array:
    """Over any leading axes."""
    h, sources = net.hidden, jnp.concatenate([states, inputs], axis=-1)
    weights = jnp.hstack([net.recurrent[h:, :h], net.input[h:]])
    fields = matmul(sources.reshape(-1, sources.shape[-1]), weights.T) + net.bias[None, h:]
    return fields.reshape(*states.shape[:-1], net.outputs)


def hidden_fields(
    net: Weights, inputs: Array, activate: Callable[[Array], Array], depth: int | None = None
) -> Float[Array, "sequences steps hidden"]:
    """With `depth`, gradients stop after every so many steps."""

    def advance(states: Array, step: Any) -> tuple[Array, Array]:
        t, x = step
        if depth is not None:
            states = jnp.where(t % depth == 0, lax.stop_gradient(states), states)
        fields = jax.vmap(hidden_field, (None, 0, 0))(net, states, x)
        return activate(fields).astype(states.dtype), fields

    start = jnp.broadcast_to(net.start[: net.hidden], (len(inputs), net.hidden))
    return lax.scan(advance, start, (jnp.arange(inputs.shape[1]), inputs.swapaxes(0, 1)))[
        1
    ].swapaxes(0, 1)


@jax.jit
def _predict(net: SequenceNet, inputs: Array) -> Prediction:
    if inputs.ndim == 3 and in_kernel():
        return lax.map(lambda sequence: _predict(net, sequence), inputs)
    run = net.run(inputs), inputs
    if in_kernel():  # step by step, since a long sequence's product wouldn't fit in a kernel
        scores = lax.map(lambda step: output_fields(net, *step), run)
    else:
        scores = output_fields(net, *run)
    status = jnp.where(jnp.isfinite(scores).all(axis=-1), Settling.STABLE, Settling.NOT_FINITE)
    steps = jnp.broadcast_to(1 + jnp.arange(inputs.shape[-2], dtype=jnp.int32), status.shape)
    return Prediction(
        outputs=scores if net.real else sign(scores),
        scores=scores,
        status=status.astype(jnp.int32),
        steps=steps,
        period=jnp.ones_like(steps),
    )
