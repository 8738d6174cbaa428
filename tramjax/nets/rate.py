"""Smooth neurons with a time constant: the net of the papers on online learning."""

from typing import Any, ClassVar, Self

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from tramjax import draws
from tramjax.arrays import matvec
from tramjax.errors import check_choice, check_range
from tramjax.nets.answers import Head
from tramjax.nets.base import Net, Scores, Sizes, check_size
from tramjax.nets.weights import ACTIVATIONS, Activation
from tramjax.records import static


class RateNet(Net):
    """h(t) = (1 - 1/tau) h(t - 1) + f(W h(t - 1) + U x(t) + b) / tau, and the outputs read h(t).

    Its matrices are kept apart, since a gradient through slices of one is ten times slower.
    """

    recurrent: Float[Array, "hidden hidden"]
    input: Float[Array, "hidden inputs"]
    bias: Float[Array, " hidden"]
    readout: Float[Array, "outputs hidden"]
    offset: Float[Array, " outputs"]
    activation: Activation = static(default="tanh")
    tau: float = static(default=1.0)
    head: Head = static(default=Head("each step"))
    kind: ClassVar[str] = "rate"
    fewest_hidden: ClassVar[int] = 1

    def __post_init__(self) -> None:
        check_choice("activation", self.activation, ACTIVATIONS)
        check_range("tau", self.tau, 1)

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
        **settings: Any,
    ) -> Self:
        """Weights uniform within plus or minus their scale. By default W has a radius near 1."""
        check_size(inputs, hidden, outputs)
        check_range("hidden", hidden, cls.fewest_hidden)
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
            **settings,
        )

    @property
    def hidden(self) -> int:
        return self.bias.shape[-1]

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.input.shape[-1], self.hidden, self.offset.shape[-1])

    def first_state(self) -> Array:
        return jnp.zeros_like(self.bias)

    def drive(self, x: Array) -> Array:
        return matvec(self.input, x) + self.bias

    def features(self, state: Array, drive: Array) -> tuple[Array, Array]:
        """The next state, and what the readout reads of it."""
        rates = ACTIVATIONS[self.activation][0](matvec(self.recurrent, state) + drive)
        state = (1 - 1 / self.tau) * state + rates / self.tau
        return state, state

    def advance(self, state: Array, drive: Array) -> tuple[Array, Scores]:
        state = self.features(state, drive)[0]
        return state, matvec(self.readout, state) + self.offset

    def with_readout(self, weights: Array, bias: Array) -> Self:
        return self.replace(readout=weights, offset=bias)


class EchoNet(RateNet):
    """An echo state net whose outputs also read the latest inputs, its taps.

    With no neurons, it is a linear autoregression.
    """

    direct: Float[Array, "outputs taps*inputs"]
    gains: Float[Array, " taps"]
    """By which each tap is multiplied: the larger, the less a ridge holds its weight back."""
    taps: int = static(default=1)
    kind: ClassVar[str] = "echo"
    fewest_hidden: ClassVar[int] = 0

    @classmethod
    def random(  # type: ignore[override]
        cls, key: PRNGKeyArray, *, inputs: int, outputs: int, taps: int = 1, **settings: Any
    ) -> Self:
        direct = jnp.zeros((outputs, taps * inputs), jnp.float32)
        settings |= {"taps": taps, "direct": direct, "gains": jnp.ones(taps, jnp.float32)}
        return super().random(key, inputs=inputs, outputs=outputs, **settings)

    def first_state(self) -> tuple[Array, Array]:  # type: ignore[override]
        return super().first_state(), jnp.zeros((self.taps, self.sizes.inputs), jnp.float32)

    def drive(self, x: Array) -> Array:
        return x

    def features(self, state: Any, drive: Array) -> tuple[Any, Array]:
        rates = super().features(state[0], super().drive(drive))[0]
        line = jnp.vstack([drive[None], state[1][:-1]])
        return (rates, line), jnp.append(rates, line * self.gains[:, None])

    def advance(self, state: Any, drive: Array) -> tuple[Any, Scores]:
        state, read = self.features(state, drive)
        return state, matvec(jnp.hstack([self.readout, self.direct]), read) + self.offset

    def with_readout(self, weights: Array, bias: Array) -> Self:
        readout, direct = jnp.split(weights, [self.hidden], axis=1)
        return self.replace(readout=readout, direct=direct, offset=bias)
