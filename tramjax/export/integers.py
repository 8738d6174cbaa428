"""Integer nets, run in NumPy bit for bit as their C and Verilog run."""

from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray

from tramjax.errors import InputError, check_range, warn
from tramjax.nets.answers import Prediction, Settling
from tramjax.nets.base import Net, Sizes
from tramjax.nets.series import tap_offsets
from tramjax.records import static

LARGEST_INPUT = 2**15 - 1
MEAN_UNIT = 2**10
"""The whole number that stands for a mean state of 1."""

Member = tuple[str, str, tuple[int, ...], str]
"""A member of the state's struct: its type in C, its name, its shape and what it holds."""


class IntegerNet(Net):
    """A net whose weights, inputs and sums are whole numbers. `convert` makes one.

    Its arrays are NumPy's, since a sum may need 64 bits, and it steps over any leading axes.
    A state broadcasts against its inputs, so that one first state serves a batch.
    """

    input: np.ndarray
    """The input weights, with a row for each neuron, as in all the matrices."""
    bias: np.ndarray
    scales: np.ndarray
    """For each output, the whole number that stands for a score of 1."""
    unit: int = static()
    """The whole number that stands for an input of 1."""
    takes_bits: bool = static(default=False)
    """Whether the inputs are -1 and +1, and not numbers of 16 bits."""
    taps: int = static(default=1)

    @property
    def hidden(self) -> int:
        return len(self.bias)

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.input.shape[1] // self.taps, self.hidden, len(self.scales))

    @property
    def smooth(self) -> bool:
        return False

    @property
    def template(self) -> str:
        """The name of the C template that runs the net."""
        raise NotImplementedError

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the constants of the net's C. The matrices among them are the weights."""
        raise NotImplementedError

    def other_arrays(self) -> dict[str, np.ndarray]:
        """Return the constants that have a type of their own, whatever the weights' type is."""
        return {}

    def members(self) -> list[Member]:
        """Return the members of the struct that the C keeps between two steps."""
        return []

    @property
    def largest_sum(self) -> int:
        """A bound on every partial sum, for any values that the inputs' type can hold."""
        raise NotImplementedError

    @property
    def sum_bits(self) -> int:
        return 32 if self.largest_sum < 2**31 else 64

    @property
    def bits(self) -> int:
        """The bits that a weight needs, with its sign."""
        return max(bits_for(array) for array in self.arrays().values() if array.ndim > 1)

    def coded(self, inputs: ArrayLike) -> np.ndarray:
        """Return the input neurons' values as the integers that the C takes."""
        values = np.asarray(inputs)
        values = (values * 2 - 1 if values.dtype == bool else values).astype(np.float32)
        if not np.isfinite(values).all():
            raise InputError("an input is NaN or infinite")
        if self.takes_bits and not np.isin(values, (-1, 0, 1)).all():
            raise InputError(
                "this net was exported for inputs of -1 and 1: if they are numbers, give their "
                "largest size as --range or input_range="
            )
        whole = np.floor(values.astype(float) * self.unit + 0.5)
        if np.abs(whole).max(initial=0) > LARGEST_INPUT + 1:
            warn(
                f"inputs reach {np.abs(values).max():.4g}, and are clipped to "
                f"{(LARGEST_INPUT + 1) // self.unit}: raise --range or input_range="
            )
        return whole.clip(-LARGEST_INPUT, LARGEST_INPUT).astype(np.int64)

    def predict(
        self,
        inputs: ArrayLike,
        key: PRNGKeyArray | None = None,
        *,
        start: None = None,
        lengths: ArrayLike | None = None,
    ) -> Prediction:
        """Predict as the original net does, with scores on the original's scale."""
        if start is not None:
            raise InputError("an exported net always begins from its own start")
        x, width = self.coded(inputs), self.sizes.inputs
        x = x[:, None] if x.ndim == width == 1 and not self.head.settles else x
        if x.shape[-1] != width:
            raise InputError(f"the net has {width} inputs, not {x.shape[-1]}")
        whole = self.run(x, lengths)
        scores = whole.scores / self.scales
        return whole.replace(scores=scores, outputs=scores if self.head.real else whole.outputs)

    def run(self, x: np.ndarray, lengths: ArrayLike | None = None) -> Prediction:
        """Return the C's prediction, with integer scores, for inputs from `coded`."""
        scores, is_far = self.along(None, x)
        if self.head.when == "each step":
            return answered(scores, 1 + np.arange(x.shape[-2])).replace(is_far=is_far)
        steps = _lengths(x, lengths)
        last = (*np.indices(steps.shape), np.maximum(steps - 1, 0))
        return answered(scores[last], steps).replace(
            is_far=None if is_far is None else is_far[last]
        )

    def along(self, start: None, x: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:  # type: ignore[override]
        state, each_step = self.first_state(), []
        for row in np.moveaxis(x, -2, 0):
            state, its_scores = self.advance(state, row)
            each_step.append(its_scores)
        return np.stack(each_step, axis=-2), None

    def advance(self, state: Any, drive: np.ndarray) -> tuple[Any, Any]:
        raise NotImplementedError

    def with_outputs(self, kept: list[int]) -> Self:
        """Return the net with only these of its real outputs."""
        raise NotImplementedError

    def _input_bound(self, weights: np.ndarray) -> np.ndarray:
        """Return the most that the inputs can add to each neuron's field."""
        return np.abs(weights).sum(axis=1) * (2**7 if self.takes_bits else 2**15)


class IntegerRecurrentNet(IntegerNet):
    """Integer `nets.Weights`. A field is `unit * recurrent @ state + input @ x + bias`."""

    recurrent: np.ndarray
    start: np.ndarray
    """The first state, whose values are -1, 0 or +1."""

    @property
    def hidden(self) -> int:
        return len(self.bias) - len(self.scales)

    @property
    def largest_sum(self) -> int:
        from_state = self.unit * np.abs(self.recurrent).sum(axis=1)
        return int((from_state + self._input_bound(self.input) + np.abs(self.bias)).max())

    def arrays(self) -> dict[str, np.ndarray]:
        hidden = self.hidden
        return {
            "hidden_from_inputs": self.input[:hidden],
            "hidden_from_hidden": self.recurrent[:hidden, :hidden],
            "hidden_bias": self.bias[:hidden],
            "output_from_inputs": self.input[hidden:],
            "output_from_hidden": self.recurrent[hidden:, :hidden],
            "output_bias": self.bias[hidden:],
        }

    def first_state(self) -> np.ndarray:
        return self.start

    def fields(self, state: np.ndarray, x: np.ndarray, neurons: slice = slice(None)) -> np.ndarray:
        from_state = self.unit * product(state, self.recurrent[neurons])
        return from_state + product(x, self.input[neurons]) + self.bias[neurons]


class IntegerSettlingNet(IntegerRecurrentNet):
    """An integer `BinaryNet`. It detects no cycles: a row that doesn't settle is `OUT_OF_STEPS`."""

    horizon: int = static()

    @property
    def template(self) -> str:
        """The template, which is layered if one forward pass gives the stable state."""
        loops = self.recurrent[: self.hidden].any() or self.recurrent[:, self.hidden :].any()
        return "layered" if self.horizon > 1 and not loops else "settling"

    def arrays(self) -> dict[str, np.ndarray]:
        if self.template == "layered":
            return super().arrays()
        weights = {"from_state": self.recurrent, "from_inputs": self.input}
        return weights | {"bias": self.bias, "start": self.start}

    def advance(self, state: np.ndarray, drive: np.ndarray) -> tuple[np.ndarray, Any]:
        fields = self.fields(state, drive)
        return signs(fields), fields[..., self.hidden :]

    def run(self, x: np.ndarray, lengths: ArrayLike | None = None) -> Prediction:
        state = self.advance(self.start, x)[0]
        steps = np.ones(x.shape[:-1], np.int32)
        for step in range(1, self.horizon + 1):
            following, scores = self.advance(state, x)
            stable = (following == state).all(axis=-1)
            if stable.all() or step == self.horizon:
                break
            state, steps = following, steps + ~stable
        status = np.where(stable, Settling.STABLE, Settling.OUT_OF_STEPS)
        outputs, period = state[..., self.hidden :], stable.astype(np.int32)
        return answered(scores, steps).replace(outputs=outputs, status=status, period=period)


class IntegerSequenceNet(IntegerRecurrentNet):
    """An integer `SequenceNet`. Only hidden neurons are in its state and `recurrent`'s columns."""

    template: ClassVar[str] = "sequence"

    def arrays(self) -> dict[str, np.ndarray]:
        return super().arrays() | {"start": self.start}

    def members(self) -> list[Member]:
        return [("int8_t", "hidden", (max(self.hidden, 1),), "the neurons' states")]

    def advance(self, state: np.ndarray, drive: np.ndarray) -> tuple[np.ndarray, Any]:
        state = signs(self.fields(state, drive, slice(self.hidden)))
        return state, self.fields(state, drive, slice(self.hidden, None))

    def with_outputs(self, kept: list[int]) -> Self:
        rows = np.append(np.arange(self.hidden), np.add(kept, self.hidden))
        arrays = {name: vars(self)[name][rows] for name in ("recurrent", "input", "bias")}
        return self.replace(**arrays, scales=self.scales[kept])

    def pruned(self) -> Self:
        """Return the net without the hidden neurons on which no output depends."""
        needed = np.arange(len(self.bias)) >= self.hidden
        while (read := self.recurrent[needed].any(axis=0) & ~needed[: self.hidden]).any():
            needed[: self.hidden] |= read
        if self.hidden and not needed[: self.hidden].any():
            needed[0] = True  # neither C nor Verilog has empty arrays
        kept = needed[: self.hidden]
        return self.replace(
            recurrent=self.recurrent[needed][:, kept],
            input=self.input[needed],
            bias=self.bias[needed],
            start=self.start[kept],
        )


class IntegerSeriesNet(IntegerNet):
    """An integer `SeriesNet`. Each step adds its own votes, so the last has no extra work."""

    readout: np.ndarray
    """A row for each segment and neuron, with its vote for each output."""
    offset: np.ndarray
    spacings: tuple[int, ...] = static()
    longest: int = static()
    """The most steps of a series, for which the votes can't overflow."""
    template: ClassVar[str] = "series"

    @property
    def segments(self) -> int:
        return len(self.readout) // self.hidden

    @property
    def delay(self) -> int:
        return self.taps // 2 * max(self.spacings)

    @property
    def largest_sum(self) -> int:
        votes = np.abs(self.readout).reshape(self.segments, self.hidden, -1).sum(axis=1)
        scores = 4 * MEAN_UNIT * (votes + 1).sum(axis=0) + np.abs(self.offset)
        fields = self._input_bound(self.input) + np.abs(self.bias)
        return int(max(votes.max() * -(-self.longest // self.segments), scores.max(), fields.max()))

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            "spacings": np.array(self.spacings),
            "hidden_from_taps": self.input,
            "hidden_bias": self.bias,
            "votes": self.readout,
            "output_bias": self.offset,
        }

    def members(self) -> list[Member]:
        word, (channels, _, outputs) = f"int{self.sum_bits}_t", self.sizes
        return [
            (word, "scores", (outputs,), "from the segments that have ended"),
            (word, "votes", (outputs,), "of this segment's steps"),
            ("uint32_t", "length", (), "of the series"),
            ("uint32_t", "calls", (), "so far"),
            ("uint32_t", "steps", (), "of this segment, so far"),
            ("uint32_t", "phase", (), "the segment ends when this reaches the length"),
            ("int32_t", "newest", (), "the latest sample's place in the line"),
            ("int16_t", "line", (2 * self.delay + 1, channels), "a ring of the latest samples"),
            ("uint8_t", "segment", (), "of the next step"),
        ]

    def run(self, x: np.ndarray, lengths: ArrayLike | None = None) -> Prediction:
        steps = _lengths(x, lengths)
        check_range("a series' length", int(steps.max()), 1, self.longest)
        each = zip(x.reshape(-1, *x.shape[-2:]), steps.ravel(), strict=True)
        scores = np.array([self._scores(series[:length]) for series, length in each])
        return answered(scores.reshape(*steps.shape, -1), steps)

    def _scores(self, x: np.ndarray) -> np.ndarray:
        times, states = np.arange(len(x)), np.empty((len(x), self.hidden), np.int8)
        for group, offsets in enumerate(tap_offsets(self.spacings, self.taps)):
            own = slice(group, None, len(self.spacings))
            windows = x[(times[:, None] + offsets).clip(0, len(x) - 1)]
            windows = windows.reshape(len(x), self.input.shape[1])
            states[:, own] = signs(product(windows, self.input[own]) + self.bias[own])
        scores, segment_of = self.offset.copy(), times * self.segments // max(len(x), 1)
        for segment in np.unique(segment_of):
            its = states[segment_of == segment]
            steps, sums = len(its), its.sum(axis=0, dtype=np.int64)
            votes = sums @ self.readout[segment * self.hidden :][: self.hidden]
            shift = max(steps.bit_length() - 2, 0)  # so that one division serves all outputs
            scores += (votes >> shift) * (((MEAN_UNIT << shift) + steps // 2) // steps)
        return scores


def bits_for(values: np.ndarray) -> int:
    return int(np.abs(values).max(initial=1)).bit_length() + 1


def largest_in(bits: int) -> int:
    return 2 ** (bits - 1) - 1


def signs(fields: np.ndarray) -> np.ndarray:
    return np.where(fields >= 0, np.int8(1), np.int8(-1))


def product(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `values @ weights.T` by float64, which is far quicker, and exact below 2^53."""
    return (values.astype(float) @ weights.T.astype(float)).astype(np.int64)


def answered(scores: np.ndarray, steps: np.ndarray) -> Prediction:
    """Return the prediction of a net that has nothing to settle."""
    ones = np.ones(scores.shape[:-1], np.int32)
    arrays: dict = {"outputs": signs(scores), "scores": scores, "steps": steps * ones}
    return Prediction(**arrays, status=Settling.STABLE * ones, period=ones)  # type: ignore[arg-type]


def _lengths(x: np.ndarray, lengths: ArrayLike | None) -> np.ndarray:
    return np.broadcast_to(x.shape[-2] if lengths is None else lengths, x.shape[:-2])
