"""A net that gives one answer for a whole series: a delay line, sign neurons and counters."""

from typing import ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, PyTree

from tramjax.arrays import matmul, matvec
from tramjax.errors import InputError, check_range
from tramjax.nets.answers import Head, Prediction
from tramjax.nets.base import Net, Scores, Sizes, as_sequences, sign
from tramjax.records import Record, static

MAX_STEPS = 2**24
MAX_SEGMENTS = 64
STEPS_AT_ONCE = 2048
"""`predict` holds the states of at most this many steps at a time."""


class SeriesNetState(Record):
    """The state of a `SeriesNet` between two samples."""

    line: Float[Array, "2*delay+1 channels"]
    """The latest samples, oldest first."""
    sums: Float[Array, "segments hidden"]
    """Each neuron's states so far, summed over each segment."""
    taken: Int[Array, ""]
    """The number of samples read so far."""
    length: Int[Array, ""]


class SeriesNet(Net):
    """Sign neurons that slide along a series, and outputs that read their mean states.

    At step t a neuron sees `taps` samples, centred on t and evenly spaced. Beyond either end of
    the series it sees the sample at that end. The series is cut into `segments` equal parts, and
    the outputs are linear in each neuron's mean state over each part.

    It also runs as a stream, `delay` samples behind its input: begin with `first_state(length)`,
    and call `advance` with each sample, and then `delay` more times with any.
    """

    input: Float[Array, "hidden taps channels"]
    bias: Float[Array, " hidden"]
    readout: Float[Array, "outputs segments hidden"]
    offset: Float[Array, " outputs"]
    spacings: tuple[int, ...] = static()
    """The steps between two taps. Neuron j has `spacings[j % len(spacings)]`."""
    head: Head = static(default=Head("last step"))
    kind: ClassVar[str] = "series"
    smooth: ClassVar[bool] = False

    @property
    def hidden(self) -> int:
        return self.bias.shape[-1]

    @property
    def outputs(self) -> int:
        return self.offset.shape[-1]

    @property
    def taps(self) -> int:
        return self.input.shape[-2]

    @property
    def channels(self) -> int:
        return self.input.shape[-1]

    @property
    def segments(self) -> int:
        return self.readout.shape[-2]

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.channels, self.hidden, self.outputs)

    @property
    def delay(self) -> int:
        """How far the widest neuron looks ahead."""
        return self.taps // 2 * max(self.spacings)

    def first_state(self, length: ArrayLike = 1) -> SeriesNetState:
        """Return the state in which a series of this many samples begins."""
        return SeriesNetState(
            line=jnp.zeros((2 * self.delay + 1, self.channels), jnp.float32),
            sums=jnp.zeros((self.segments, self.hidden), jnp.float32),
            taken=jnp.int32(0),
            length=jnp.asarray(length, jnp.int32),
        )

    def advance(self, state: SeriesNetState, drive: Array) -> tuple[SeriesNetState, Scores]:
        """Take a sample, and count the states of the step `delay` before it."""
        sample = jnp.where(state.taken < state.length, jnp.float32(drive), state.line[-1])[None]
        line = jnp.where(state.taken == 0, sample, jnp.vstack([state.line[1:], sample]))
        states = sign(self._fields(line, jnp.array([self.delay]), len(line)))
        sums = state.sums + self._summed(states, state.taken[None] - self.delay, state.length)
        following = state.replace(line=line, sums=sums, taken=state.taken + 1)
        return following, self._scores(sums, state.length)

    def states(self, series: ArrayLike) -> Float[Array, "steps hidden"]:
        """Return each neuron's state at each step of one series."""
        x = as_sequences(series, self.channels, jnp.float32)
        return sign(self._fields(x, jnp.arange(len(x)), len(x)))

    def answer(self, x: Array, start: SeriesNetState | None, length: Array | None) -> Prediction:
        if start is not None or length is None:
            raise InputError("a series net answers a whole series, at its last step")
        size = min(len(x), STEPS_AT_ONCE)
        blocks = jnp.arange(len(x) + -len(x) % size, dtype=jnp.int32).reshape(-1, size)

        def count(sums: Array, times: Array) -> tuple[Array, None]:
            return sums + self._summed(sign(self._fields(x, times, length)), times, length), None

        scores = self._scores(lax.scan(count, self.first_state().sums, blocks)[0], length)
        # A sign would hide a NaN.
        is_valid = jnp.isfinite(x).all(axis=1) | (jnp.arange(len(x)) >= length)
        scores = jnp.where(is_valid.all(), scores, jnp.nan)
        return Prediction.of_steps(sign(scores), scores, length)

    def answers(self, examples: PyTree, key: PRNGKeyArray | None) -> Prediction:
        """Answer one series at a time, since each is a product of large matrices."""
        return lax.map(lambda example: self.answer(*example), examples)

    def shifted(self, offsets: Array) -> Self:
        return self.replace(offset=self.offset + offsets)

    def check(self) -> None:
        arrays = (self.input, self.bias, self.readout, self.offset)
        if (
            [array.ndim for array in arrays] != [3, 1, 3, 1]
            or len(self.input) != self.hidden
            or self.readout.shape[::2] != (self.outputs, self.hidden)
        ):
            raise InputError(
                "the weights' shapes don't fit one net: if this is a batch, `take` one"
            )
        check_range("segments", self.segments, 1, MAX_SEGMENTS)
        if self.taps % 2 == 0 or min(self.spacings, default=0) < 1 or self.delay > MAX_STEPS:
            raise InputError(
                "a series net needs an odd number of taps, spacings of 1 or more, and a delay of "
                f"at most {MAX_STEPS:,}"
            )
        super().check()

    def _fields(self, x: Array, times: Array, length: ArrayLike) -> Float[Array, "times hidden"]:
        indices = times[:, None, None] + tap_offsets(self.spacings, self.taps)[None]
        windows = x[indices.clip(0, length - 1)].reshape(len(times), -1)
        # One product serves all spacings: a neuron's weights are 0 on the taps of the others.
        groups = len(self.spacings)
        own = jnp.asarray(np.eye(groups, dtype=np.float32)[np.arange(self.hidden) % groups])
        weights = (own[:, :, None, None] * self.input[:, None]).reshape(-1, windows.shape[1])
        return matmul(windows, weights.T) + self.bias[None]

    def _summed(self, states: Array, times: Array, length: Array) -> Array:
        """Sum the states over each segment. Steps outside the series fall in none."""
        edges = segment_edges(length, self.segments)[:, None]
        return matmul(jnp.float32((edges[:-1] <= times[None]) & (times[None] < edges[1:])), states)

    def _scores(self, sums: Array, length: Array) -> Scores:
        steps = jnp.maximum(jnp.diff(segment_edges(length, self.segments)), 1)
        means = sums / steps[:, None]
        return matvec(self.readout.reshape(self.outputs, -1), means.ravel()) + self.offset


def tap_offsets(spacings: tuple[int, ...], taps: int) -> Int[np.ndarray, "spacings taps"]:
    """Return each tap's offset from the step on which it is centred."""
    return np.outer(spacings, np.arange(taps) - taps // 2).astype(np.int32)


def segment_edges(length: Array, segments: int) -> Int[Array, "*series segments+1"]:
    """Return each segment's first step, and the length. Step t is in t * segments // length."""
    edges = length[..., None] * jnp.arange(segments + 1, dtype=jnp.int32).reshape(
        (1,) * length.ndim + (-1,)
    )
    return (edges + segments - 1) // segments
