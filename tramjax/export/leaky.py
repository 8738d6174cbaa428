"""An integer leaky net, with its front end, its linear model and its class means."""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np

from tramjax.export import rounding
from tramjax.export.integers import IntegerNet, Member, largest_in, product, signs
from tramjax.io.coding.encoding import Encoding
from tramjax.nets import front_end
from tramjax.nets.base import Sizes
from tramjax.nets.leaky import HOLD_RAMP, MAX_AGE, ClassMeans, Kept, LeakyNet
from tramjax.records import static

AVERAGE_BITS = 8
"""The fractional bits of an average, beyond those of an input."""
STATE_BITS = 10
"""The fractional bits of a neuron's mean state, where the class means keep it."""
LARGEST_WHITE, LARGEST_GAP = 2**14 - 1, 2**11 - 1
FEWEST_STEPS_A_DEVIATION = 16


class IntegerMeans(NamedTuple):
    """Integer `ClassMeans`. A whitened value is `(whitening @ pooled + bias) >> shift`."""

    whitening: np.ndarray
    bias: np.ndarray
    shift: int
    means: np.ndarray
    limit: int
    taught_limit: int
    sharpness: float
    """The fall in log-odds for each integer unit of squared distance."""

    @classmethod
    def of(cls, known: ClassMeans, units: np.ndarray) -> Self:
        """Round the class means. `units` has the integer that stands for 1 in each pooled value."""
        exact = np.asarray(known["whitening"]) / units
        scale = largest_in(8) / np.abs(exact).max()
        shift = max(int(np.log2(scale / FEWEST_STEPS_A_DEVIATION)), 0)
        whitening, deviation = np.round(exact * scale), scale / 2**shift
        # The means pass through the rounded matrix too, so rounding only bends the metric a little.
        sums = np.linalg.solve(exact, np.asarray(known["means"]).T).T @ whitening.T
        bias = -np.round(sums.mean(axis=0))
        means = np.round((sums + bias) / 2**shift).clip(-LARGEST_WHITE, LARGEST_WHITE)
        return cls(
            whitening=whitening.astype(np.int64),
            bias=bias.astype(np.int64) + 2**shift // 2,
            shift=shift,
            means=means.astype(np.int64),
            limit=int(min(known["limit"] * deviation**2, 2**30)),
            taught_limit=int(min(known["taught_limit"] * deviation**2, 2**30)),
            sharpness=float(known["sharpness"] / deviation**2),
        )

    def whitened(self, pooled: np.ndarray) -> np.ndarray:
        white = (product(pooled, self.whitening) + self.bias) >> self.shift
        return white.clip(-LARGEST_WHITE, LARGEST_WHITE)

    def arrays(self) -> dict[str, np.ndarray]:
        triangle = self.whitening[np.tril_indices(len(self.bias))]
        return {"whitening": triangle, "white_bias": self.bias, "class_means": self.means}


def distances(white: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Return the squared distance to each class's mean."""
    return ((white[..., None, :] - means).clip(-LARGEST_GAP, LARGEST_GAP) ** 2).sum(axis=-1)


class IntegerLeakyState(NamedTuple):
    line: np.ndarray
    fields: np.ndarray
    shares: np.ndarray
    """The share of recent steps on which each neuron fired, with `share_bits` fractional bits."""
    averages: np.ndarray
    scores: np.ndarray
    dissent: np.ndarray
    age: int


class IntegerLeakyNet(IntegerNet):
    """An integer `LeakyNet`. Each neuron's feedback has its own scale, which `gains` undoes."""

    recurrent: np.ndarray
    gains: np.ndarray
    readout: np.ndarray
    direct: np.ndarray
    linear: np.ndarray
    offset: np.ndarray
    shifts: np.ndarray
    centre: np.ndarray
    """The inputs' centre, which stands for the inputs before the first step."""
    class_means: IntegerMeans | None
    mean_bits: int = static()
    """The fractional bits of a mean state."""
    pooling: int = static()
    spacing: int = static()
    frame: int = static()
    channels: int = static()
    windows: tuple[int, ...] = static()
    hold: int = static()
    margin: int = static()
    kept: Kept = static()
    novelty_size: int = static()
    warm_up: int = static()
    template: ClassVar[str] = "leaky"

    @classmethod
    def of(cls, net: LeakyNet, encoding: Encoding, bits: int, unit: int) -> Self:
        """Round a net, folding its whitening and centre into the weights to save work per step."""
        net = jax.tree.map(lambda array: np.array(array, float), _without_idle_parts(net))
        centre, whitening = np.tile(net.centre, net.taps), np.asarray(net.whitening)
        from_taps = np.reshape(net.input, (net.hidden, -1)) @ whitening
        hidden = rounding.rounded(
            np.hstack([from_taps, net.recurrent]),
            np.asarray(net.bias) - from_taps @ centre,
            rounding.blocks(net.hidden, ()),
            bits,
            unit,
            np.append(centre, np.zeros(net.hidden)),
        )
        feedback = np.asarray(net.recurrent) * hidden.scales[:, None] * unit
        gains = np.ceil(np.abs(feedback).max(axis=1) / largest_in(bits)).clip(1)
        count, classes = net.sizes.outputs, rounding.blocks(0, encoding.groups)
        direct, linear = np.zeros((count, len(centre))), net.linear
        if net.direct is not None:
            direct = np.reshape(net.direct, direct.shape) @ whitening
        if linear is None:
            linear = np.zeros((count, len(net.windows) * net.features))
        mean_bits = 7 if bits <= 8 else 12  # so that a byte's product with a mean has 16 bits
        outputs = rounding.rounded(
            rounding.centred(
                np.hstack([net.readout * unit / 2**mean_bits, direct, linear]), classes
            ),
            np.asarray(net.offset) - direct @ centre,
            classes,
            bits,
            unit,
            np.concatenate([np.zeros(net.hidden), centre, np.tile(net.centre, len(net.windows))]),
        )
        readout, direct, averaged = np.hsplit(
            outputs.weights, [net.hidden, net.hidden + len(centre)]
        )
        inputs = 0 if net.kept == "neurons" else averaged.shape[1]
        units = np.repeat([unit, 2**STATE_BITS], [inputs, net.hidden * (net.kept != "inputs")])
        shared: tuple[str, ...] = ("spacing", "taps", "frame", "windows", "hold", "kept", "shifts")
        shared += ("novelty_size", "warm_up")
        return cls(
            **{name: getattr(net, name) for name in shared},
            input=hidden.weights[:, : len(centre)],
            recurrent=np.round(feedback / gains[:, None]).astype(np.int64),
            gains=gains.astype(np.int64),
            bias=hidden.bias,
            centre=np.round(net.centre * unit).clip(-(2**15), 2**15 - 1).astype(np.int64),
            readout=readout,
            direct=direct,
            linear=averaged,
            offset=outputs.bias,
            scales=outputs.scales * unit,
            class_means=net.class_means and IntegerMeans.of(net.class_means, units),
            margin=round(net.margin * outputs.scales[0] * unit),
            mean_bits=mean_bits,
            pooling=int(net.pooling),
            channels=net.sizes.inputs,
            unit=unit,
            head=encoding.head,
        )

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.channels, self.hidden, len(self.scales))

    @property
    def features(self) -> int:
        return len(self.centre)

    @property
    def hop(self) -> int:
        return front_end.hop_of(self.frame)

    @property
    def delay(self) -> int:
        return (self.taps - 1) * self.spacing

    @property
    def share_bits(self) -> int:
        return 15 if self.pooling <= 7 else 30

    @property
    def has_age(self) -> bool:
        return bool(self.frame > 1 or self.windows or self.hold or self.class_means)

    @property
    def largest_sum(self) -> int:
        fields = self.gains * np.abs(self.recurrent).sum(axis=1) + self._input_bound(self.input)
        scores = (np.abs(self.readout).sum(axis=1) << self.mean_bits) + np.abs(self.offset)
        scores += self._input_bound(self.direct) + self._input_bound(self.linear)
        # A field's change, and a class's lead, are differences between two sums.
        moves, leads = 2 * (fields + np.abs(self.bias)), scores * (2 if self.margin else 1)
        return int(max(moves.max(), leads.max(), self.margin))

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            "hidden_from_taps": self.input,
            "hidden_from_hidden": self.recurrent,
            "hidden_gain": self.gains,
            "hidden_bias": self.bias,
            "hidden_shift": self.shifts,
            "output_from_means": self.readout,
            "output_from_taps": self.direct,
            "output_from_averages": self.linear,
            "output_bias": self.offset,
            "centre": self.centre if self.delay else self.centre[:0],
            "windows": np.array(self.windows),
        }

    def other_arrays(self) -> dict[str, np.ndarray]:
        found = self.class_means.arrays() if self.class_means else {}
        if self.frame > 1:
            found["cosines"] = front_end.cosines(self.frame)
            found["band_edges"] = front_end.band_edges(self.frame, self.channels)
            found["log_offsets"] = front_end.log_offsets(self.frame, self.channels)
        return found

    def members(self) -> list[Member]:
        word, share = f"int{self.sum_bits}_t", "uint16_t" if self.share_bits < 16 else "uint32_t"
        windows, outputs, has_frames = len(self.windows), len(self.scales), self.frame > 1
        members: dict[Member, object] = {
            (word, "fields", (self.hidden,), "their signs are the states"): True,
            (word, "scores", (outputs,), "of the latest answer"): True,
            ("int32_t", "averages", (windows, self.features), "of the inputs"): windows,
            (share, "shares", (self.hidden,), "how often of late each neuron has fired"): True,
            (
                "int16_t",
                "line",
                (self.delay, self.features),
                "earlier inputs, newest first",
            ): self.delay,
            (
                "int16_t",
                "samples",
                (self.channels, self.frame),
                "the latest, in a ring",
            ): has_frames,
            ("uint16_t", "oldest", (), "its place there"): has_frames,
            ("uint16_t", "age", (), "the steps so far, up to a limit"): self.has_age,
            ("uint16_t", "dissent", (), "the lead of the steps against the answer"): self.hold,
            ("uint8_t", "is_far", (), "from every class"): self.class_means,
        }
        return [member for member, is_needed in members.items() if is_needed]

    def untaught(self) -> Self:
        """Drop the values that only a learner reads, which the triangular whitening allows."""
        if self.kept != "both" or (known := self.class_means) is None:
            return self
        own = slice(self.novelty_size)
        known = known._replace(whitening=known.whitening[own, own], bias=known.bias[own])
        return self.replace(kept="inputs", class_means=known._replace(means=known.means[:, own]))

    def with_outputs(self, kept: list[int]) -> Self:
        names = ("readout", "direct", "linear", "offset", "scales")
        return self.replace(**{name: vars(self)[name][kept] for name in names})

    def first_state(self) -> IntegerLeakyState:
        zeros = np.zeros(self.hidden, np.int64)
        return IntegerLeakyState(
            line=np.tile(self.centre, (self.delay, 1)),
            fields=zeros,
            shares=zeros + 2 ** (self.share_bits - 1),
            averages=np.zeros((len(self.windows), self.features), np.int64),
            scores=0 * self.offset,
            dissent=np.zeros(1, np.int64),
            age=0,
        )

    def advance(self, state: IntegerLeakyState, drive: np.ndarray) -> tuple[IntegerLeakyState, Any]:
        """Take one step, from a sample or a frame's features."""
        batch = drive.shape[:-1]
        earlier = np.broadcast_to(state.line, batch + state.line.shape[-2:])
        line = np.concatenate([drive[..., None, :], earlier], axis=-2)
        x = line[..., :: self.spacing, :].reshape(*batch, -1)
        sums = product(x, self.input) + self.gains * product(signs(state.fields), self.recurrent)
        fields = state.fields + ((sums + self.bias - state.fields) >> self.shifts)
        fired = (fields >= 0) * 2 ** (self.share_bits - self.pooling)
        shares = state.shares - (state.shares >> self.pooling) + fired
        means = ((shares >> (self.share_bits - self.mean_bits - 2)) + 1) // 2 - 2**self.mean_bits
        scores = product(means, self.readout) + product(x, self.direct) + self.offset
        windows = np.minimum(np.array(self.windows, int), state.age.bit_length())[:, None]
        averages = state.averages + (
            ((drive[..., None, :] << AVERAGE_BITS) - state.averages) >> windows
        )
        scores += product((averages >> AVERAGE_BITS).reshape(*batch, -1), self.linear)
        scores, dissent = self._apply_hold(state, scores) if self.hold else (scores, state.dissent)
        age = min(state.age + 1, MAX_AGE)
        following = IntegerLeakyState(
            line[..., :-1, :], fields, shares, averages, scores, dissent, age
        )
        return following, scores

    def _apply_hold(
        self, state: IntegerLeakyState, scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores, which are the previous ones while the hold lasts, and the dissent."""
        previous = np.broadcast_to(state.scores, scores.shape)
        if scores.shape[-1] > 1:
            place = previous.argmax(axis=-1, keepdims=True)
            differs = scores.argmax(axis=-1, keepdims=True) != place
            lead = scores.max(axis=-1, keepdims=True) - np.take_along_axis(scores, place, -1)
        else:
            differs, lead = (scores >= 0) != (previous >= 0), np.abs(scores)
        dissent = np.maximum(state.dissent + 2 * differs - 1, 0)
        is_clear = differs & (self.margin > 0) & (lead > self.margin)
        yields = is_clear | (dissent > min(self.hold, state.age >> HOLD_RAMP))
        return np.where(differs & ~yields, previous, scores), np.where(yields, 0, dissent)

    def states(self, x: np.ndarray) -> Iterator[IntegerLeakyState]:
        """Yield the state after each whole hop of these samples."""
        samples, state = np.moveaxis(x, (-2, -1), (0, 1)), self.first_state()
        for end in range(self.hop, len(samples) + 1, self.hop):
            frame = samples[np.arange(end - self.frame, end).clip(0)]
            row = front_end.features(frame.astype(np.int32)) if self.frame > 1 else frame[0]
            state = self.advance(state, np.moveaxis(row, 0, -1).astype(np.int64))[0]
            yield state

    def whitened(self, state: IntegerLeakyState) -> np.ndarray:
        """Return the whitened values that are compared with the class means."""
        assert self.class_means is not None
        inputs = (state.averages >> AVERAGE_BITS).reshape(*state.fields.shape[:-1], -1)
        neurons = (state.shares >> (self.share_bits - STATE_BITS - 1)) - 2**STATE_BITS
        parts = {"inputs": inputs, "neurons": neurons}
        kept = [part for name, part in parts.items() if self.kept in (name, "both")]
        return self.class_means.whitened(np.concatenate(kept, axis=-1))

    def along(self, start: None, x: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:  # type: ignore[override]
        scores, flags = [np.zeros((*x.shape[:-2], len(self.scales)), np.int64)], []
        for state in self.states(x):
            scores.append(state.scores)
            if known := self.class_means:
                white, means = self.whitened(state), known.means[:, : self.novelty_size]
                nearest = distances(white[..., : self.novelty_size], means).min(axis=-1)
                flags.append((nearest > known.limit) & (state.age >= self.warm_up))
        steps, before = np.arange(1, x.shape[-2] + 1) // self.hop, np.zeros(x.shape[:-2], bool)
        is_far = np.stack([before, *flags], axis=-1)[..., steps] if self.class_means else None
        return np.stack(scores, axis=-2)[..., steps, :], is_far


def _without_idle_parts(net: LeakyNet) -> LeakyNet:
    """Drop the averages and neurons that nothing reads. One neuron stays: C has no empty arrays."""
    kept = net.kept if net.class_means else None
    if net.linear is None and kept is None:
        net = net.replace(windows=())
    if not net.is_linear_alone or kept in ("neurons", "both") or net.head.real:
        return net
    idle = {name: 0 * vars(net)[name][:1] for name in ("bias", "input")}
    idle |= {"input": idle["input"][:, :1], "recurrent": 0 * net.recurrent[:1, :1]}
    return net.replace(**idle, readout=net.readout[:, :1], whitening=np.eye(net.features))
