"""Recurrent sign neurons whose fields leak: the net for sequences of measurements."""

from typing import Any, ClassVar, Literal, Self, TypedDict, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from tramjax import draws
from tramjax.arrays import matvec, when
from tramjax.errors import InputError, check_choice, check_range
from tramjax.nets import front_end
from tramjax.nets.answers import Head
from tramjax.nets.base import MAX_NEURONS, Net, Scores, Sizes, check_size, sign, soft_sign
from tramjax.nets.stationary import hidden_states
from tramjax.records import Record, fixed, select, static

MAX_SHIFT = 12
MAX_TAPS = 64
MAX_WINDOW = 10
MAX_AGE = 2**14
HOLD_RAMP = 2
"""Early answers are guesses, so the hold is capped at the steps so far / 2^HOLD_RAMP."""

Kept = Literal["inputs", "neurons", "both"]


class ClassMeans(TypedDict):
    """The mean of each class in a net's `pooled` values, after a shared whitening."""

    whitening: Float[Array, "values values"]
    """The whitening matrix, which is lower triangular."""
    means: Float[Array, "classes values"]
    limit: Float[Array, ""]
    """An input is unfamiliar past this squared distance from every class; see `novelty_size`."""
    taught_limit: Float[Array, ""]
    """The same threshold over all the values, once a device has been taught means of its own."""
    sharpness: Float[Array, ""]
    """A taught class's log-odds fall by this much for each unit of squared distance."""


class LeakyNetState(Record):
    """The state of a `LeakyNet` between two samples. Fields that the net doesn't use are None."""

    line: Float[Array, "delay features"]
    """The latest inputs less the centre, newest first."""
    fields: Float[Array, " hidden"]
    """The neurons' fields, whose signs are their states."""
    means: Float[Array, " hidden"]
    averages: Float[Array, "windows features"] = None  # type: ignore[assignment]
    scores: Scores = None  # type: ignore[assignment]
    """The scores of the answer that is being held."""
    dissent: Int[Array, ""] = None  # type: ignore[assignment]
    """The lead of the steps against the held answer over those for it."""
    age: Int[Array, ""] = None  # type: ignore[assignment]
    """The steps so far, up to `MAX_AGE`."""
    samples: Float[Array, "frame channels"] = None  # type: ignore[assignment]
    """The latest samples, oldest first."""
    phase: Int[Array, ""] = None  # type: ignore[assignment]
    """The samples since the last step."""


class LeakyNet(Net):
    """Sign neurons with feedback and mixed time scales, and outputs that read their mean states.

    Its input is a sample. With a `frame`, it is the features of `front_end`, and the net takes one
    step for each hop. The taps are the latest input and some before it. At each step:

        x = whitening (taps - centre)
        field += 2^-shift * (input x + recurrent sign(field) + bias - field)
        mean += 2^-pooling * (sign(field) - mean)
        average += 2^-window * (latest input - average)
        scores = readout mean + direct x + linear average + offset

    A neuron whose shift is 0 is the paper's. Fields and means start at 0, and the centre stands
    for the inputs before the first. An average starts as the first input, and its window grows
    with the steps so far.
    """

    input: Float[Array, "hidden taps features"]
    recurrent: Float[Array, "hidden hidden"]
    bias: Float[Array, " hidden"]
    readout: Float[Array, "outputs hidden"]
    offset: Float[Array, " outputs"]
    direct: Float[Array, "outputs taps features"] | None = None
    """The skip connection from the inputs, which only a net with real outputs has."""
    centre: Float[Array, " features"] = fixed()
    whitening: Float[Array, "taps*features taps*features"] = fixed()
    """The whitening matrix. Eq. 22 learns slowly from correlated inputs, as a channel's taps
    are."""
    pooling: Float[Array, ""] = fixed()
    """A whole number: the outputs read the mean state of about 2^pooling steps."""
    slowest: int = static(default=3)
    """The neurons have shifts of 0, 1, ... `slowest`, in equal shares."""
    spacing: int = static(default=1)
    """The steps between two taps."""
    frame: int = static(default=1)
    """The samples in a frame of the front end; 1 for a net that reads the samples themselves."""
    channels: int = static(default=0)
    """The number of channels in a sample, if there is a front end."""
    windows: tuple[int, ...] = static(default=())
    linear: Float[Array, "outputs windows*features"] | None = fixed(default=None)
    """The weights of a linear model on the averages, which adds to the scores."""
    hold: int = static(default=0)
    """An answer is held until the steps against it outnumber those for it by more than this."""
    margin: float = static(default=0.0)
    """A held answer also ends when another class leads it by more than this. 0 turns that off."""
    kept: Kept = static(default="inputs")
    """The values that `pooled` returns: the inputs' averages, the neurons' means, or both."""
    class_means: ClassMeans | None = fixed(default=None)
    head: Head = static(default=Head("each step"))
    kind: ClassVar[str] = "leaky"
    smooth: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_range("slowest", self.slowest, 0, MAX_SHIFT)
        check_range("spacing", self.spacing, 1, 2**MAX_SHIFT)
        check_choice("frame", self.frame, front_end.FRAMES)
        check_choice("kept", self.kept, get_args(Kept))
        check_range("hold", self.hold, 0, MAX_AGE >> HOLD_RAMP)
        check_range("margin", self.margin, 0, 1e6)
        for window in self.windows:
            check_range("a window", window, 0, MAX_WINDOW)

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
        """Draw weights uniformly within plus or minus their scale. The readout starts at 0.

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
        inputs = self.channels if self.frame > 1 else self.features
        return Sizes(inputs, self.hidden, self.offset.shape[-1])

    @property
    def features(self) -> int:
        return self.input.shape[-1]

    @property
    def is_plain(self) -> bool:
        """Whether the net has only its neurons, which are all that a rule trains."""
        return self.frame == 1 and not (self.windows or self.hold) and self.class_means is None

    @property
    def is_linear_alone(self) -> bool:
        """Whether no output reads the neurons, so that the linear model gives every answer."""
        return self.linear is not None and not self.readout.any()

    def plain(self) -> Self:
        """Return the neurons alone. They read the front end's features, if there was one."""
        return self.replace(frame=1, windows=(), linear=None, hold=0, class_means=None)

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

    def first_state(self) -> LeakyNetState:
        zeros = jnp.zeros(self.hidden, jnp.float32)
        line = jnp.zeros((self.delay, self.features), jnp.float32)
        state = LeakyNetState(line=line, fields=zeros, means=zeros)
        if self.is_plain:
            return state
        averages = jnp.zeros((len(self.windows), self.features), jnp.float32)
        zero, scores = jnp.int32(0), jnp.zeros_like(self.offset)
        state = state.replace(averages=averages, scores=scores, dissent=zero, age=zero)
        if self.frame == 1:
            return state
        return state.replace(samples=jnp.zeros((self.frame, self.channels), "float32"), phase=zero)

    def advance(self, state: LeakyNetState, drive: Array) -> tuple[LeakyNetState, Scores]:
        if self.frame == 1:
            return self.step(state, drive)
        is_first = (state.age == 0) & (state.phase == 0)
        samples = jnp.where(is_first, drive[None], jnp.vstack([state.samples[1:], drive[None]]))
        state = state.replace(samples=samples, phase=(state.phase + 1) % (self.frame // 2))
        state = when(state.phase == 0, lambda s: self.step(s, _features(samples))[0], state)
        return state, state.scores

    def along(self, start: LeakyNetState | None, x: Array) -> tuple[Array, Array | None]:
        """Return the scores and `is_far` at each step. For speed, all frames are made at once."""
        if self.frame == 1 or start is not None:
            return super().along(start, x)

        def step(
            state: LeakyNetState, features: Array
        ) -> tuple[LeakyNetState, tuple[Array, Array | None]]:
            state, scores = self.step(state, features)
            return state, (scores, self.is_far(state))

        hop = self.frame // 2
        indices = hop * jnp.arange(len(x) // hop)[None] + np.arange(-hop, hop)[:, None]
        rows = _features(x[indices.clip(0)].swapaxes(1, 2)).T
        found = lax.scan(step, self.first_state(), rows)[1]
        steps = jnp.arange(1, len(x) + 1) // hop
        return jax.tree.map(lambda a: jnp.insert(a, 0, 0, axis=0)[steps], found)

    def step(self, state: LeakyNetState, features: Array) -> tuple[LeakyNetState, Scores]:
        centre, whitening = lax.stop_gradient((self.centre, self.whitening))
        line = jnp.vstack([(features - centre)[None], state.line])
        x = matvec(whitening, line[:: self.spacing].ravel())
        fields, states = self.fire(state.fields, x)
        means = state.means + self.pool * (states - state.means)
        scores = matvec(self.readout, means) + self.offset
        if self.direct is not None:
            scores += matvec(self.direct.reshape(len(scores), -1), x)
        state = state.replace(line=line[:-1], fields=fields, means=means)
        if self.is_plain:
            return state, scores
        windows = jnp.minimum(jnp.array(self.windows, jnp.int32), 32 - lax.clz(state.age))
        rises = (features[None] - state.averages) / jnp.float32(1 << windows[:, None])
        averages = state.averages + rises
        if self.linear is not None:
            scores += matvec(self.linear, averages.ravel())
        dissent, limits = state.dissent, (self.hold, self.margin)
        if self.hold:
            scores, dissent = apply_hold(state.scores, dissent, scores, state.age, *limits)
        age = jnp.minimum(state.age + 1, MAX_AGE)
        return state.replace(averages=averages, scores=scores, dissent=dissent, age=age), scores

    def fire(self, fields: Array, x: Array) -> tuple[Array, Array]:
        """Return the neurons' next fields, and their states."""
        sums = matvec(self.input.reshape(self.hidden, -1), x) + self.bias
        sums += matvec(self.recurrent, soft_sign(fields))
        fields += self.leaks * (sums - fields)
        # A sign would hide a NaN, so the product with 0 passes it on.
        return fields, soft_sign(fields) + 0 * lax.stop_gradient(fields)

    def pooled(self, state: LeakyNetState) -> Array:
        """Return the values in which the class means are measured."""
        parts = {"inputs": state.averages.ravel(), "neurons": state.means}
        return jnp.concatenate(
            [part for name, part in parts.items() if self.kept in (name, "both")]
        )

    @property
    def novelty_size(self) -> int:
        """How many of the `pooled` values, from the first, serve to detect unfamiliar inputs.

        The neurons' means are left out if the inputs' are kept, since signs hide large distances.
        """
        return self.hidden if self.kept == "neurons" else len(self.windows) * self.features

    @property
    def warm_up(self) -> int:
        """The steps of a recording before its pooled values are steady enough to be judged."""
        return 1 if self.head.when == "last step" else 2 ** max(self.windows, default=0)

    def is_far(self, state: LeakyNetState) -> Bool[Array, ""] | None:
        if (known := self.class_means) is None:
            return None
        gaps = known["means"] - matvec(known["whitening"], self.pooled(state))[None]
        nearest = (gaps[:, : self.novelty_size] ** 2).sum(axis=1).min()
        return (nearest > known["limit"]) & (state.age >= self.warm_up)

    @jax.jit
    def states(self, inputs: Array) -> Float[Array, "steps hidden"]:
        """Return each neuron's state at each step of one sequence."""
        return sign(hidden_states(self, jnp.float32(inputs)).fields)

    def shifted(self, offsets: ArrayLike) -> Self | None:
        return None if self.hold else self.replace(offset=self.offset + offsets)

    def check(self) -> None:
        super().check()
        if np.shape(self.pooling) or float(self.pooling) not in range(MAX_SHIFT + 1):
            raise InputError(f"pooling must be a whole number from 0 to {MAX_SHIFT}")
        check_range("taps", self.taps, 1, MAX_TAPS)
        try:
            jax.eval_shape(lambda net: net.is_far(net.first_state()), self)
        except (TypeError, ValueError, KeyError):
            raise InputError("the classes' means don't suit the net") from None


def apply_hold(
    previous: Scores, dissent: Array, scores: Scores, age: Array, hold: ArrayLike, margin: ArrayLike
) -> tuple[Scores, Array]:
    """Apply the hold. Return the scores to answer with, and the new `dissent`."""
    if len(scores) > 1:
        differs = scores.argmax() != previous.argmax()
        lead = scores.max() - scores[previous.argmax()]
    else:
        differs, lead = (scores[0] >= 0) != (previous[0] >= 0), abs(scores[0])
    dissent = jnp.maximum(dissent + 2 * jnp.int32(differs) - 1, 0)
    is_clear = differs & jnp.greater(margin, 0) & (lead > margin)
    switches = is_clear | (dissent > jnp.minimum(hold, age >> HOLD_RAMP))
    return select(differs & ~switches, previous, scores), jnp.where(switches, 0, dissent)


def _features(frames: Array) -> Array:
    features = jnp.float32(front_end.features(front_end.quantise(frames))) / front_end.UNIT
    return jnp.where(jnp.isnan(frames).any(axis=(0, 1))[None], jnp.nan, features)
