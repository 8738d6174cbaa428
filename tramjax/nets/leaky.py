"""Recurrent sign neurons whose fields leak: the net for sequences of measurements."""

from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from tramjax import draws
from tramjax.arrays import matvec
from tramjax.errors import InputError, check_range
from tramjax.nets.answers import Head
from tramjax.nets.base import MAX_NEURONS, Net, Scores, Sizes, check_size, sign, soft_sign
from tramjax.nets.stationary import hidden_states
from tramjax.records import Record, fixed, static

MAX_SHIFT = 12
MAX_TAPS = 64


class Leaking(Record):
    """All that a `LeakyNet` remembers between two samples."""

    line: Float[Array, "delay channels"]
    """The latest samples less the centre, newest first."""
    fields: Float[Array, " hidden"]
    """Their signs are the neurons' states."""
    means: Float[Array, " hidden"]


class LeakyNet(Net):
    """Sign neurons with feedback and mixed time scales, and outputs that read their mean states.

    The taps are the latest sample and some before it, newest first. At each step:

        x = whitening (taps - centre)
        field += 2^-shift * (input x + recurrent sign(field) + bias - field)
        mean += 2^-pooling * (sign(field) - mean)
        scores = readout mean + direct x + offset

    A neuron whose shift is 0 is the paper's. Fields and means start at 0, and the centre stands
    for the samples before the first.
    """

    input: Float[Array, "hidden taps channels"]
    recurrent: Float[Array, "hidden hidden"]
    bias: Float[Array, " hidden"]
    readout: Float[Array, "outputs hidden"]
    offset: Float[Array, " outputs"]
    direct: Float[Array, "outputs taps channels"] | None = None
    """Only real outputs read the samples themselves."""
    centre: Float[Array, " channels"] = fixed()
    whitening: Float[Array, "taps*channels taps*channels"] = fixed()
    """Eq. 22 learns slowly from inputs that are much alike, as a channel's taps are."""
    pooling: Float[Array, ""] = fixed()
    """A whole number: the outputs read the mean state of about 2^pooling steps."""
    slowest: int = static(default=3)
    """The neurons have shifts of 0, 1, ... `slowest`, in equal shares."""
    spacing: int = static(default=1)
    """The steps between two taps."""
    head: Head = static(default=Head("each step"))
    kind: ClassVar[str] = "leaky"
    smooth: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_range("slowest", self.slowest, 0, MAX_SHIFT)
        check_range("spacing", self.spacing, 1, 2**MAX_SHIFT)

    @classmethod
    def random(  # type: ignore[override]
        cls,
        key: PRNGKeyArray,
        *,
        inputs: int,
        hidden: int,
        outputs: int,
        taps: int = 1,
        pooling: int = 0,
        input_scale: ArrayLike | None = None,
        recurrent_scale: ArrayLike | None = None,
        head: Head = Head("each step"),  # noqa: B008
        **settings: Any,
    ) -> Self:
        """Weights uniform within plus or minus their scale, and outputs that start at 0.

        By default, inputs of variance 1 give a sum of deviation 1, and the feedback one of 1/2.
        """
        check_size(inputs, hidden, outputs)
        check_range("hidden", hidden, 1)
        check_range("taps", taps, 1, MAX_TAPS)
        check_range("a leaky net's taps times its inputs", taps * inputs, 1, MAX_NEURONS)
        check_range("pooling", pooling, 0, MAX_SHIFT)
        drawn = draws.uniform(key, (hidden, hidden + 1 + taps * inputs))
        from_inputs = jnp.float32((3 / inputs) ** 0.5 if input_scale is None else input_scale)
        feedback = (0.75 / hidden) ** 0.5 if recurrent_scale is None else recurrent_scale
        return cls(
            input=drawn[:, hidden + 1 :].reshape(hidden, taps, inputs) * from_inputs / taps**0.5,
            recurrent=drawn[:, :hidden] * jnp.float32(feedback),
            bias=drawn[:, hidden] / 2,
            readout=jnp.zeros((outputs, hidden), jnp.float32),
            offset=jnp.zeros(outputs, jnp.float32),
            direct=jnp.zeros((outputs, taps, inputs), jnp.float32) if head.real else None,
            centre=jnp.zeros(inputs, jnp.float32),
            whitening=jnp.eye(taps * inputs, dtype=jnp.float32),
            pooling=jnp.float32(pooling),
            head=head,
            **settings,
        )

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.input.shape[-1], self.hidden, self.offset.shape[-1])

    @property
    def hidden(self) -> int:
        return self.bias.shape[-1]

    @property
    def taps(self) -> int:
        return self.input.shape[-2]

    @property
    def delay(self) -> int:
        """How many steps back the last tap lies."""
        return (self.taps - 1) * self.spacing

    @property
    def shifts(self) -> np.ndarray:
        """Each neuron's field moves 2^-shift of the way to its new sum."""
        return np.arange(self.hidden) * (self.slowest + 1) // self.hidden

    @property
    def leaks(self) -> np.ndarray:
        return np.float32(0.5) ** self.shifts.astype(np.float32)

    @property
    def pool(self) -> Float[Array, ""]:
        """The share of the way that a mean moves to its neuron's state."""
        return 1 / jnp.float32(1 << lax.stop_gradient(self.pooling).astype(jnp.int32))

    def first_state(self) -> Leaking:
        zeros = jnp.zeros(self.hidden, jnp.float32)
        line = jnp.zeros((self.delay, self.sizes.inputs), jnp.float32)
        return Leaking(line=line, fields=zeros, means=zeros)

    def advance(self, state: Leaking, drive: Array) -> tuple[Leaking, Scores]:
        centre, whitening = lax.stop_gradient((self.centre, self.whitening))
        line = jnp.vstack([(drive - centre)[None], state.line])
        x = matvec(whitening, line[:: self.spacing].ravel())
        sums = matvec(self.input.reshape(self.hidden, -1), x) + self.bias
        sums += matvec(self.recurrent, soft_sign(state.fields))
        fields = state.fields + self.leaks * (sums - state.fields)
        # A sign would hide a NaN, which the product with 0 hands on.
        states = soft_sign(fields) + 0 * lax.stop_gradient(fields)
        means = state.means + self.pool * (states - state.means)
        scores = matvec(self.readout, means) + self.offset
        if self.direct is not None:
            scores += matvec(self.direct.reshape(len(scores), -1), x)
        return Leaking(line=line[:-1], fields=fields, means=means), scores

    @jax.jit
    def states(self, inputs: Array) -> Float[Array, "steps hidden"]:
        """Each neuron's state at each step of one sequence."""
        return sign(hidden_states(self, jnp.float32(inputs)).fields)

    def shifted(self, offsets: ArrayLike) -> Self:
        return self.replace(offset=self.offset + offsets)

    def check(self) -> None:
        super().check()
        if np.shape(self.pooling) or float(self.pooling) not in range(MAX_SHIFT + 1):
            raise InputError(f"pooling must be a whole number from 0 to {MAX_SHIFT}")
        check_range("taps", self.taps, 1, MAX_TAPS)
