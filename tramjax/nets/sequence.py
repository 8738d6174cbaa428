"""Nets that take an input, and give an output, at every step."""

from typing import ClassVar, Literal, Self

import jax.numpy as jnp
from jaxtyping import Array

from tramjax.arrays import matvec
from tramjax.errors import check_choice
from tramjax.nets.answers import Head
from tramjax.nets.base import soft_sign
from tramjax.nets.continuous import ACTIVATIONS, Activation
from tramjax.nets.weights import Mask, Weights
from tramjax.records import static


class SequenceNet(Weights):
    """h(t) = f(W h(t - 1) + U x(t) + b), and the outputs read h(t).

    Outputs feed nothing back. Unless they are real, they see no input either, so the net is a
    fully recurrent one whose outputs come a step late.
    """

    activation: Literal["sign"] | Activation = static(default="sign")
    head: Head = static(default=Head("each step"))
    kind: ClassVar[str] = "sequence"

    def __post_init__(self) -> None:
        check_choice("activation", self.activation, ("sign", *ACTIVATIONS))

    @property
    def finite(self) -> bool:
        return self.activation == "sign"

    def activate(self, field: Array) -> Array:
        function = soft_sign if self.activation == "sign" else ACTIVATIONS[self.activation][0]
        return function(field).astype(field.dtype)

    def first_state(self) -> Array:
        return super().first_state()[: self.hidden]

    def advance(self, state: Array, drive: Array) -> tuple[Array, Array]:
        h = self.hidden
        state = self.activate(matvec(self.recurrent[:h, :h], state) + drive[:h])
        return state, matvec(self.recurrent[h:, :h], state) + drive[h:]

    def masked(self, mask: Mask | None) -> Self:
        net, hidden = super().masked(mask), jnp.arange(self.bias.size) < self.hidden
        return net.replace(
            recurrent=jnp.where(hidden[None, :], net.recurrent, 0),
            input=jnp.where((hidden | self.head.real)[:, None], net.input, 0),
        )
