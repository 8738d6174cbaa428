"""The tanh RNN that every smooth rule trains on sequences, and the echo state net."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.arrays import matvec
from tramjax.errors import InputError, check_range, check_settings
from tramjax.nets.answers import Head
from tramjax.nets.base import Net, Scores, Sizes, check_size
from tramjax.nets.weights import ACTIVATIONS, Activation, Mask, split_mask
from tramjax.records import as_static, fixed, static

Drive = tuple[Array, Array, Array | None]
"""The part of the fields that the input gives, that input, and the step's noise."""
Tau = float | tuple[float, ...]


class RateNet(Net):
    """Smooth neurons with a time constant, under a linear readout.

        h(t) = (1 - 1/tau) h(t - 1) + f(recurrent h(t - 1) + input x(t) + bias) / tau
        scores = readout h(t) + direct x(t) + offset

    The optional fields add output feedback and noise, and constrain the recurrent weights. The
    matrices are kept apart, since a gradient through slices of one is ten times slower.
    """

    recurrent: Float[Array, "hidden hidden"]
    input: Float[Array, "hidden inputs"]
    bias: Float[Array, " hidden"]
    readout: Float[Array, "outputs hidden"]
    offset: Float[Array, " outputs"]
    direct: Float[Array, "outputs inputs"] | None = None
    """The skip connection, if there is one."""
    start: Float[Array, " hidden"] | None = fixed(default=None)
    """The initial state h(0), or None for zeros."""
    links: Bool[Array, "hidden hidden"] | None = None
    """A mask on `recurrent`."""
    signs: Float[Array, " hidden"] | None = fixed(default=None)
    """Dale's law: the weights from a neuron all have its sign, which is +1 if it is excitatory."""
    feedback: Float[Array, "hidden outputs"] | None = fixed(default=None)
    """The output feedback, which adds `feedback (readout h(t - 1) + offset)` to the fields."""
    activation: Activation | Callable[[Array], Array] = static(default="tanh")
    tau: Tau = static(default=1.0)
    """The time constant: one for all the neurons, or one for each."""
    state_noise: float = static(default=0.0)
    """The deviation of Gaussian noise on h(t), in training and wherever `predict` gets a key."""
    head: Head = static(default=Head("each step"))
    kind: ClassVar[str] = "rate"

    def __post_init__(self) -> None:
        object.__setattr__(self, "tau", as_static(self.tau))
        check_settings(self, {"state_noise": (0, math.inf)})
        if np.shape(self.tau) not in ((), (self.hidden,)) or not np.min(self.tau) >= 1:
            raise InputError(
                f"tau must be 1 or more, for all or for each of the {self.hidden} neurons"
            )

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
        excitatory: float | None = None,
        **settings: Any,
    ) -> Self:
        """Draw weights uniformly within +- their scale. By default the spectral radius is near 1.

        With a share of `excitatory` neurons, the rest are inhibitory, with the same total strength.
        """
        check_size(inputs, hidden, outputs)
        drawn = draws.uniform(key, (hidden, hidden + inputs + 1 + outputs))
        own, outer, readout = jnp.split(drawn, [hidden, hidden + inputs + 1], axis=1)
        outer *= jnp.float32(input_scale)
        radius = (3 / max(hidden, 1)) ** 0.5 if recurrent_scale is None else recurrent_scale
        if excitatory is not None:
            check_range("excitatory", excitatory, 0, 1)
            count = round(excitatory * hidden)
            settings["signs"] = jnp.float32(np.where(np.arange(hidden) < count, 1, -1))
            balance = count / (hidden - count) if 0 < count < hidden else 1
            gains = np.where(np.arange(hidden) < count, 1, -balance)
            own = abs(own) * jnp.float32(gains / np.sqrt(np.mean(gains**2)))[None]
        return cls(
            recurrent=own * jnp.float32(radius),
            input=outer[:, :-1],
            bias=outer[:, -1],
            readout=readout.T / hidden**0.5,
            offset=jnp.zeros(outputs, jnp.float32),
            direct=jnp.zeros((outputs, inputs), jnp.float32) if skip else None,
            **settings,
        ).projected()

    @property
    def is_noisy(self) -> bool:
        return self.state_noise > 0

    @property
    def hidden(self) -> int:
        return self.bias.shape[-1]

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.input.shape[-1], self.hidden, self.offset.shape[-1])

    def first_state(self) -> PyTree:
        return jnp.zeros_like(self.bias) if self.start is None else self.start

    def training_inputs(self, key: PRNGKeyArray, inputs: Array) -> Array:
        return draws.with_seeds(key, inputs) if self.is_noisy else inputs

    def drive(self, x: Array) -> Drive:
        x, seeds = jnp.split(x, [self.sizes.inputs])
        noise = draws.normal(draws.key_of(seeds), self.bias.shape) if seeds.size else None
        return matvec(self.input, x) + self.bias, x, noise

    def relax(self, state: Array, field: Array) -> Array:
        """Return the next state, which moves 1/tau of the way to f(field)."""
        named = self.activation
        rates = named(field) if callable(named) else ACTIVATIONS[named][0](field)
        leak = jnp.asarray(1 / np.asarray(self.tau), state.dtype)
        return rates if self.tau == 1 else (1 - leak) * state + leak * rates

    def features(self, state: PyTree, drive: Drive) -> tuple[PyTree, Array]:
        """Return the next state and the readout's inputs: that state, and x if there is a skip."""
        field, x, noise = drive
        linked = self.recurrent if self.links is None else self.links * self.recurrent
        field += matvec(linked, state)
        if self.feedback is not None:
            field += matvec(self.feedback, matvec(self.readout, state) + self.offset)
        state = self.relax(state, field)
        state = state if noise is None else state + self.state_noise * noise
        return state, state if self.direct is None else jnp.append(state, x)

    def advance(self, state: PyTree, drive: Drive) -> tuple[PyTree, Scores]:
        state, features = self.features(state, drive)
        return state, self.read(features[: self.hidden], features[self.hidden :])

    def read(self, rates: Array, x: Array) -> Scores:
        scores = matvec(self.readout, rates) + self.offset
        return scores if self.direct is None else scores + matvec(self.direct, x)

    def with_readout(self, weights: Array, bias: Array) -> Self:
        readout, direct = jnp.split(weights, [self.hidden], axis=1)
        return self.replace(
            readout=readout, direct=direct if direct.size else self.direct, offset=bias
        )

    def shifted(self, offsets: Array) -> Self | None:
        return self.replace(offset=self.offset + offsets) if self.feedback is None else None

    def projected(self) -> Self:
        weights = self.recurrent if self.links is None else self.links * self.recurrent
        if self.signs is not None:
            weights = jnp.where(weights * self.signs[None] > 0, weights, 0)
        return self.replace(recurrent=weights)

    def masked(self, mask: Mask | None) -> Self:
        """Apply a mask for `recurrent`, or one as for `Weights`, ignoring its outputs' columns."""
        if mask is None:
            return self
        if jnp.shape(mask) == self.recurrent.shape:
            return self.replace(recurrent=jnp.where(mask, self.recurrent, 0))
        (between, from_inputs), h = split_mask(mask, self.sizes), self.hidden
        return self.replace(
            recurrent=jnp.where(between[:h, :h], self.recurrent, 0),
            input=jnp.where(from_inputs[:h], self.input, 0),
            readout=jnp.where(between[h:, :h], self.readout, 0),
            direct=None if self.direct is None else jnp.where(from_inputs[h:], self.direct, 0),
        )

    def matrix(self) -> Float[Array, "neurons neurons+inputs+1"]:
        """Return all the weights, laid out as `Weights.matrix` has them."""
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
    """The factor on each tap. The larger it is, the less the ridge penalty shrinks its weight."""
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
        rates, features = super().features(
            state[0], (drive[0], line * self.gains[:, None], drive[2])
        )
        return (rates, line), features
