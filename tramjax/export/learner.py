"""TRAM for a leaky net in integers, one lesson at a time, bit for bit as its C learns.

`templates/c/learner.c.jinja` is the same procedure under the same names. A hidden weight of `ONE`
is 1, as is an input or a state of 32, and an output's weight, a mean or a target of 256.
"""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Int, UInt32

from tramjax.errors import InputError, check_range
from tramjax.export.integers import LARGEST_INPUT, Member
from tramjax.nets.leaky import LeakyNet
from tramjax.records import Record, static

ONE = 2**13
LARGEST = 2**15 - 1
MOST_HIDDEN, MOST_TAPPED, MOST_CLASSES = 128, 112, 64
"""Within these sizes no sum passes 32 bits."""
LONGEST_LESSON, MOST_KEPT = 4096, 16
FRAME_BYTES = 170


class Settings(NamedTuple):
    """The constants of the procedure, which the C has as macros."""

    hidden_rate: int = 4
    output_rate: int = 64
    hidden_halvings: int = 4
    output_halvings: int = 1
    """Of those rates, when the learner goes on gently from the exported weights."""
    margin: int = 4 * 256
    reach: int = ONE // 4
    """Only a neuron whose field is this near to 0 gets a target."""
    walk_back: int = 6


class Pass(NamedTuple):
    """The end of a lesson's run, and the two bits that it leaves for each neuron and step."""

    fields: Int[Array, " hidden"]
    means: Int[Array, " hidden"]
    was_on: Bool[Array, "steps hidden"]
    is_near: Bool[Array, "steps hidden"]


class Learner(Record):
    """`net_learner_t`, with the C's functions as methods that return a new learner.

    A lesson is a row of the net's whole-number inputs for each step, as `Exported.code` gives.
    """

    hidden: Int[Array, "hidden sources"]
    """Each neuron's weights from the whitened taps, from the states, and from a constant."""
    output: Int[Array, "classes hidden+1"]
    dice: UInt32[Array, ""]
    gentle: Int[Array, ""]
    ages: Int[Array, " classes"]
    """The lessons since each class was studied."""
    kept_count: Int[Array, " classes"]
    kept_steps: Int[Array, "classes kept"]
    kept: Int[Array, "classes kept longest channels"]
    centre: Int[Array, " channels"]
    whitening: Int[Array, "tapped tapped"]
    shifts: Int[Array, " hidden"]
    whitening_shift: int = static()
    kept_shift: int = static()
    """The low bits that a kept sample loses, to fit in a byte."""
    pooling: int = static()
    spacing: int = static()
    settings: Settings = static(default=Settings())

    @classmethod
    def of(cls, net: LeakyNet, unit: int, largest: float, longest: int, kept: int) -> Self:
        """As after `net_learner_reset`. `largest` is the size of the largest familiar input."""
        (channels, hidden, outputs), tapped = net.sizes, len(net.whitening)
        check_range("a learner's hidden neurons", hidden, 1, MOST_HIDDEN)
        check_range("a learner's taps times its inputs", tapped, 1, MOST_TAPPED)
        check_range("a learner's classes", outputs, 1, MOST_CLASSES)
        check_range("the longest lesson", longest, 1, LONGEST_LESSON)
        check_range("the kept lessons of each class", kept, 0, MOST_KEPT)
        rows = np.column_stack([np.reshape(net.input, (hidden, -1)), net.recurrent, net.bias])
        rows = rows / np.linalg.norm(rows[:, :-1], axis=1, keepdims=True).clip(1e-9)
        readout = np.column_stack([net.readout, net.offset]).astype(float)
        readout = readout if outputs > 1 else np.vstack([-readout, readout]) / 2
        readout *= min(256, LARGEST / 2 / max(np.abs(readout).max(), 1))
        whitening = np.array(net.whitening, float) * 32 / unit
        shift = min(max(14 - math.frexp(np.abs(whitening).sum(axis=1).max())[1], 1), 24)
        classes = len(readout)
        return cls(
            hidden=_whole(rows * ONE),
            output=_whole(readout),
            dice=jnp.uint32(1),
            gentle=jnp.int32(1),
            ages=jnp.zeros(classes, jnp.int32),
            kept_count=jnp.zeros(classes, jnp.int32),
            kept_steps=jnp.zeros((classes, kept), jnp.int32),
            kept=jnp.zeros((classes, kept, longest, channels), jnp.int32),
            centre=_whole(np.asarray(net.centre) * unit),
            whitening=_whole(whitening * 2**shift),
            shifts=_whole(net.shifts),
            whitening_shift=shift,
            kept_shift=min(max(math.ceil(math.log2(largest * unit / 127)), 1), 8),
            pooling=int(net.pooling),
            spacing=net.spacing,
        )

    def forget(self, seed: int) -> Self:
        """To random hidden weights, outputs of 0, and no kept lessons."""
        check_range("the seed", seed, 0, 2**32 - 1)
        dice = jnp.uint32((2 * seed + 1) * 2654435761 % 2**32)
        dice, rolls = lax.scan(lambda dice, _: _rolled(dice), dice, length=self.hidden.size)
        spreads = np.repeat(self.spreads, [len(self.whitening), len(self.hidden), 1])
        hidden = (np.array(rolls).reshape(self.hidden.shape) - 2**15) * spreads >> 15
        names = ("output", "gentle", "ages", "kept_count", "kept_steps", "kept")
        zeros = {name: jnp.zeros_like(vars(self)[name]) for name in names}
        return self.replace(hidden=_whole(hidden), dice=dice, **zeros)

    def learn(self, x: ArrayLike, label: int, pace: int) -> Self:
        """Study a lesson, or the end of one that is too long, and then a kept one that is due."""
        check_range("the label", label, 0, len(self.output) - 1)
        check_range("the pace", pace, 0, 255)
        lesson = self._checked(x)[-self.longest :]
        numbers = np.array([len(lesson), label, pace], np.int32)
        return _learn(self, _padded(lesson, self.longest), *numbers)

    def label(self, x: ArrayLike) -> int:
        """The number of the class that the present weights give."""
        lesson = self._checked(x)
        padded = _padded(lesson, 1 << (len(lesson) - 1).bit_length())
        return int(_label(self, padded, np.int32(len(lesson))))

    @property
    def longest(self) -> int:
        return self.kept.shape[2]

    @property
    def spreads(self) -> list[int]:
        """The bounds of random weights from taps, states and the constant, as in `LeakyNet`."""
        sizes = (3 / len(self.whitening), 0.75 / len(self.hidden), 0.25)
        return [round(ONE * math.sqrt(size)) for size in sizes]

    def arrays(self) -> dict[str, np.ndarray]:
        """The constants of its C."""
        weights = {"exported_hidden": self.hidden, "exported_output": self.output}
        arrays = weights | {"whitening": self.whitening, "centre": self.centre}
        return {name: np.asarray(array) for name, array in arrays.items()}

    def members(self) -> tuple[list[Member], list[Member]]:
        """Of its struct: those of the weights, and those of the kept lessons."""
        weights: list[Member] = [
            ("uint32_t", "dice", (), "round the changes that are under 1"),
            ("int16_t", "hidden", self.hidden.shape, "weights from taps, states and a constant"),
            ("int16_t", "output", self.output.shape, "weights from mean states and a constant"),
            ("uint8_t", "gentle", (), "1 if it began from the exported weights"),
        ]
        lessons: list[Member] = [
            ("uint16_t", "kept_steps", self.kept_steps.shape, "of each kept lesson"),
            ("uint8_t", "kept_count", self.kept_count.shape, "for each class"),
            ("uint8_t", "ages", self.ages.shape, "the lessons since each class was studied"),
            ("int8_t", "kept", self.kept.shape, "the lessons, without their low bits"),
        ]
        return weights, lessons if self.kept.size else []

    @property
    def stack_bytes(self) -> int:
        """Of its C on AVR: the arrays, and the frames of the calls."""
        hidden, sources = self.hidden.shape
        trail = 2 * self.longest * -(-hidden // 8)
        work = 10 * hidden + 2 * (sources + len(self.whitening)) + 4 * len(self.output)
        return trail + work + FRAME_BYTES

    def _checked(self, x: ArrayLike) -> np.ndarray:
        lesson = np.asarray(x)
        is_coded = lesson.dtype.kind in "iu" and np.abs(lesson).max(initial=0) <= LARGEST_INPUT + 1
        if not (is_coded and lesson.size and lesson.shape[1:] == self.centre.shape):
            raise InputError(
                f"a lesson has a row of {len(self.centre)} whole numbers for each step, as "
                "`Exported.code` gives them"
            )
        return lesson.astype(np.int32)


def _whole(values: np.ndarray) -> Array:
    return jnp.asarray(np.round(values).clip(-LARGEST, LARGEST).astype(np.int32))


def _padded(lesson: np.ndarray, steps: int) -> np.ndarray:
    return np.pad(lesson, ((0, steps - len(lesson)), (0, 0)))


def _rolled(dice: Array) -> tuple[Array, Array]:
    """Marsaglia's xorshift: the next dice, and a number from 0 to 65,535."""
    dice ^= dice << 13
    dice ^= dice >> 17
    dice ^= dice << 5
    return dice, (dice >> 16).astype(jnp.int32)


def _dithers(roll: Array, count: int) -> Array:
    """One roll serves many changes, in steps of the golden ratio."""
    return (roll + 40503 * jnp.arange(count, dtype=jnp.int32)) & 0xFFFF


def _sum(values: Array, axis: int | None = None) -> Array:
    return values.sum(axis, dtype=jnp.int32)


def _whitened(learner: Learner, x: Array) -> Int[Array, "steps tapped"]:
    line = (x - learner.centre[None]).clip(-LARGEST, LARGEST)
    ages = [learner.spacing * tap for tap in range(len(learner.whitening) // x.shape[1])]
    taps = jnp.hstack([jnp.pad(line, ((age, 0), (0, 0)))[: len(x)] for age in ages])
    shift = learner.whitening_shift
    return ((taps @ learner.whitening.T + (1 << (shift - 1))) >> shift).clip(-511, 511)


def _sources(whitened: Array, was_on: Array) -> Array:
    states = jnp.where(jnp.append(was_on, True), jnp.int32(32), jnp.int32(-32))
    return jnp.concatenate([whitened, states])


def _run(learner: Learner, whitened: Array, steps: Array) -> Pass:
    def step(t: Array, so_far: Pass) -> Pass:
        fields, means, was_on, is_near = so_far
        sums = _sum(learner.hidden * _sources(whitened[t], fields >= 0)[None], 1) >> 5
        was_on = was_on.at[t].set(fields >= 0)
        fields += (sums - fields) >> learner.shifts
        states = jnp.where(fields >= 0, jnp.int32(2**20), jnp.int32(-(2**20)))
        means += (states - means) >> learner.pooling
        return Pass(fields, means, was_on, is_near.at[t].set(abs(fields) < learner.settings.reach))

    zeros = jnp.zeros_like(learner.shifts)
    trail = jnp.zeros((len(whitened), len(zeros)), bool)
    ran = lax.fori_loop(jnp.int32(0), steps, step, Pass(zeros, zeros, trail, trail))
    return ran._replace(means=jnp.append(ran.means >> 12, jnp.int32(256)))


def _scores(learner: Learner, ran: Pass) -> Array:
    return _sum(learner.output * ran.means[None], 1) >> 8


@jax.jit
def _label(learner: Learner, x: Array, steps: Array) -> Array:
    return _scores(learner, _run(learner, _whitened(learner, x), steps)).argmax()


def _study(learner: Learner, x: Array, steps: Array, label: Array, pace: Array) -> Learner:
    """Nothing changes unless a rival class is within the margin of the true one."""
    whitened, settings = _whitened(learner, x), learner.settings
    ran = _run(learner, whitened, steps)
    scores = _scores(learner, ran)
    is_true = jnp.arange(len(scores), dtype=jnp.int32) == label
    rivals = (~is_true & (scores[label] - scores < settings.margin)).astype(jnp.int32)

    def corrected() -> Learner:
        count = _sum(rivals)
        blame = (count * is_true.astype(jnp.int32) - rivals)[:, None]
        owed = _sum(blame * learner.output[:, :-1], 0)
        owed = 256 * lax.div(256 * owed, _sum(abs(owed)) // len(owed) + 1)
        dice, roll = _rolled(learner.dice)
        rate = (pace * settings.output_rate >> learner.gentle * settings.output_halvings) // count
        change = (ran.means * rate + _dithers(roll, len(ran.means))) >> 16
        output = (learner.output + blame * change[None]).clip(-LARGEST, LARGEST)
        taught = learner.replace(output=output, dice=dice)
        return _walked_back(taught, whitened, ran, owed, steps, pace)

    return lax.cond(rivals.any(), corrected, lambda: learner)


def _walked_back(
    learner: Learner, whitened: Array, ran: Pass, owed: Array, steps: Array, pace: Array
) -> Learner:
    """The trajectory pass. `later` holds the targets, spread back over each neuron's memory."""
    settings, tapped, count = learner.settings, whitened.shape[1], len(owed)
    rate = pace * settings.hidden_rate >> learner.gentle * settings.hidden_halvings

    def step(done: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        (weights, dice, owed, later), t = carry, steps - 1 - done
        carried = _sum(later[:, None] * weights[:, tapped:-1], 0) >> 10  # Eq. 23
        pulls = (owed >> 8) + (carried * settings.walk_back >> 3)
        is_wanted = ran.is_near[t] & (5 * count * abs(pulls) > 4 * _sum(abs(pulls)))
        gaps = jnp.where(is_wanted, 256 * jnp.sign(pulls), 0) - later
        later += jnp.sign(gaps) * (abs(gaps) >> learner.shifts)
        dice, roll = _rolled(dice)
        pushes = (later * rate + _dithers(roll, count)) >> 16
        sources = _sources(whitened[t], ran.was_on[t])
        shifts = np.repeat(np.array([4, 5, 4], np.int32), [tapped, count, 1])[None]
        weights += (pushes[:, None] * sources[None] + (1 << (shifts - 1))) >> shifts  # Eq. 22
        return weights.clip(-LARGEST, LARGEST), dice, owed - (owed >> learner.pooling), later

    first = (learner.hidden, learner.dice, owed, jnp.zeros_like(owed))
    weights, dice, *_ = lax.fori_loop(jnp.int32(0), steps, step, first)
    squares, length = _sum((weights[:, :-1] >> 5) ** 2, 1), jnp.full(count, 256, jnp.int32)
    for _ in range(4):  # Newton's square root
        length = (length + squares // length + 1) // 2
    weights = lax.div(256 * weights, length[:, None]).clip(-LARGEST, LARGEST)
    return learner.replace(hidden=weights, dice=dice)


@jax.jit
def _learn(learner: Learner, x: Array, steps: Array, label: Array, pace: Array) -> Learner:
    learner = _study(learner, x, steps, label, pace)
    (classes, most), shift = learner.kept_steps.shape, learner.kept_shift
    if not most:
        return learner
    dice, roll = _rolled(learner.dice)
    count = learner.kept_count[label]
    place = jnp.where(count < most, count, roll % most)
    small = ((x + (1 << (shift - 1))) >> shift).clip(-127, 127)
    learner = learner.replace(
        dice=dice,
        kept=learner.kept.at[label, place].set(small),
        kept_steps=learner.kept_steps.at[label, place].set(steps),
        kept_count=learner.kept_count.at[label].set(jnp.minimum(count + 1, most)),
    )
    ages = jnp.where(learner.kept_count > 0, jnp.minimum(learner.ages + 1, 255), 0).at[label].set(0)
    other = ages.argmax().astype(jnp.int32)

    def rehearsed() -> Learner:
        which = (roll >> 8) % learner.kept_count[other]
        lesson = learner.kept[other, which] << shift, learner.kept_steps[other, which]
        return _study(learner.replace(ages=ages.at[other].set(0)), *lesson, other, pace)

    # From random weights, lessons are often shuffled, and then more rehearsal does harm.
    is_due = ages[other] >= (2 - learner.gentle) * classes
    return lax.cond(is_due, rehearsed, lambda: learner.replace(ages=ages))
