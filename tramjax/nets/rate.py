"""The one tanh RNN, which every smooth rule trains on sequences, and the echo state net."""

import math
from typing import Any, ClassVar, Self

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.arrays import matvec
from tramjax.errors import check_settings
from tramjax.nets.answers import Head
from tramjax.nets.base import Net, Scores, Sizes, check_size
from tramjax.nets.weights import ACTIVATIONS, Activation, Mask, split_mask
from tramjax.records import fixed, static

Drive = tuple[Array, Array]
"""The part of the fields that the input gives, and that input."""


class RateNet(Net):
    """Smooth neurons with a time constant, under a linear readout.

        h(t) = (1 - 1/tau) h(t - 1) + f(recurrent h(t - 1) + input x(t) + bias) / tau
        scores = readout h(t) + direct x(t) + offset

    Its matrices are kept apart, since a gradient through slices of one is ten times slower.
    """

    recurrent: Float[Array, "hidden hidden"]
    input: Float[Array, "hidden inputs"]
    bias: Float[Array, " hidden"]
    readout: Float[Array, "outputs hidden"]
    offset: Float[Array, " outputs"]
    direct: Float[Array, "outputs inputs"] | None = None
    """The skip connection, if there is one."""
    start: Float[Array, " hidden"] | None = fixed(default=None)
    """h(0), where that is not 0."""
    activation: Activation = static(default="tanh")
    tau: float = static(default=1.0)
    head: Head = static(default=Head("each step"))
    kind: ClassVar[str] = "rate"

    def __post_init__(self) -> None:
        check_settings(self, {"tau": (1, math.inf)})

    @classmethod
    def random(  # type: ignore[override]
        cls,
        key: PRNGKeyArray,
        *,
        inputs: int,
        hidden: int,
        outputs: int,
        input_scale: ArrayLike = 1.0,
        recurrent_scale: ArrayLike | None = None,
        skip: bool = False,
        **settings: Any,
    ) -> Self:
        """Weights uniform within plus or minus their scale. By default W has a radius near 1."""
        check_size(inputs, hidden, outputs)
        drawn = draws.uniform(key, (hidden, hidden + inputs + 1 + outputs))
        own, outer, readout = jnp.split(drawn, [hidden, hidden + inputs + 1], axis=1)
        outer *= jnp.float32(input_scale)
        radius = (3 / max(hidden, 1)) ** 0.5 if recurrent_scale is None else recurrent_scale
        return cls(
            recurrent=own * jnp.float32(radius),
            input=outer[:, :-1],
            bias=outer[:, -1],
            readout=readout.T / hidden**0.5,
            offset=jnp.zeros(outputs, jnp.float32),
            direct=jnp.zeros((outputs, inputs), jnp.float32) if skip else None,
            **settings,
        )

    @property
    def hidden(self) -> int:
        return self.bias.shape[-1]

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.input.shape[-1], self.hidden, self.offset.shape[-1])

    def first_state(self) -> PyTree:
        return jnp.zeros_like(self.bias) if self.start is None else self.start

    def drive(self, x: Array) -> Drive:
        return matvec(self.input, x) + self.bias, x

    def relax(self, state: Array, field: Array) -> Array:
        """The next state, which moves 1/tau of the way to f(field)."""
        rates = ACTIVATIONS[self.activation][0](field)
        return rates if self.tau == 1 else (1 - 1 / self.tau) * state + rates / self.tau

    def features(self, state: PyTree, drive: Drive) -> tuple[PyTree, Array]:
        """The next state, and what the outputs read: that state, and the skip connection's x."""
        state = self.relax(state, matvec(self.recurrent, state) + drive[0])
        return state, state if self.direct is None else jnp.append(state, drive[1])

    def advance(self, state: PyTree, drive: Drive) -> tuple[PyTree, Scores]:
        state, features = self.features(state, drive)
        return state, self.read(features[: self.hidden], features[self.hidden :])

    def read(self, rates: Array, x: Array) -> Scores:
        scores = matvec(self.readout, rates) + self.offset
        return scores if self.direct is None else scores + matvec(self.direct, x)

    def with_readout(self, weights: Array, bias: Array) -> Self:
        readout, direct = jnp.split(weights, [self.hidden], axis=1)
        return self.replace(readout=readout, direct=direct if direct.size else None, offset=bias)

    def shifted(self, offsets: Array) -> Self:
        return self.replace(offset=self.offset + offsets)

    def masked(self, mask: Mask | None) -> Self:
        """The mask is as for `Weights`. Its columns for the outputs are not used."""
        if mask is None:
            return self
        (between, from_inputs), h = split_mask(mask, self.sizes), self.hidden
        return self.replace(
            recurrent=jnp.where(between[:h, :h], self.recurrent, 0),
            input=jnp.where(from_inputs[:h], self.input, 0),
            readout=jnp.where(between[h:, :h], self.readout, 0),
            direct=None if self.direct is None else jnp.where(from_inputs[h:], self.direct, 0),
        )

    def matrix(self) -> Float[Array, "neurons neurons+inputs+1"]:
        """All the weights, laid out as `Weights.matrix` has them."""
        inputs, _, outputs = self.sizes
        direct = jnp.zeros((outputs, inputs)) if self.direct is None else self.direct[:, :inputs]
        between = jnp.pad(jnp.vstack([self.recurrent, self.readout]), ((0, 0), (0, outputs)))
        biases = jnp.append(self.bias, self.offset)
        return jnp.column_stack([between, jnp.vstack([self.input, direct]), biases])


class EchoNet(RateNet):
    """An echo state net, whose skip connection reads several of the latest inputs, its taps.

    With no neurons, it is a linear autoregression.
    """

    gains: Float[Array, " taps"] = fixed()
    """By which each tap is multiplied: the larger, the less a ridge holds its weight back."""
    taps: int = static(default=1)
    kind: ClassVar[str] = "echo"

    @classmethod
    def random(  # type: ignore[override]
        cls, key: PRNGKeyArray, *, inputs: int, outputs: int, taps: int = 1, **settings: Any
    ) -> Self:
        gains = jnp.ones(taps, jnp.float32)
        net = super().random(key, inputs=inputs, outputs=outputs, gains=gains, **settings)
        return net.replace(taps=taps, direct=jnp.zeros((outputs, taps * inputs), jnp.float32))

    def first_state(self) -> tuple[Array, Array]:
        return super().first_state(), jnp.zeros((self.taps, self.sizes.inputs), jnp.float32)

    def features(self, state: PyTree, drive: Drive) -> tuple[PyTree, Array]:
        line = jnp.vstack([drive[1][None], state[1][:-1]])
        rates, features = super().features(state[0], (drive[0], line * self.gains[:, None]))
        return (rates, line), features
