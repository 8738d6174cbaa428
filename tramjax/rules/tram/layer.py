"""One layer of sign neurons, trained in batches: the parts that tables and series share.

On noisy data, sign neurons learn the noise. So a line is trained beside the full net, and for the
first iterations both leave some examples out. The saved net's outputs are a blend of the two.
"""

import math
from collections.abc import Callable
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, UInt32

from tramjax import draws
from tramjax.arrays import matmul, repeat
from tramjax.records import Record, select, static
from tramjax.rules.base import TUNED, Cost, TaskT
from tramjax.rules.tram.procedure import NetT, Procedure, Ranges, TramState, mismatch, weight_change
from tramjax.tasks.base import Examples
from tramjax.tasks.stepwise import Sequences, padded_lengths

TINY = 1e-12
POWER_STEPS = 4
GOLDEN = 0x9E3779B9
"""2^32 over the golden ratio, whose multiples cover a circle most evenly."""
SPARE_NOISE = 2**16

MANY_COPIES = 8
"""Inputs that come this often are a common case, which new rows will repeat too."""
FEWEST = 12
"""Of fewer examples none can be spared, and one or two would judge by luck."""
JUDGES = 1024
"""The most examples that are held out, and the most that judge the blends."""

Scores = Float[Array, "examples outputs"]


class Planes(Record):
    """Each neuron is a plane. With weights of unit length, its field is the distance from it."""

    weights: Float[Array, "neurons inputs"]
    bias: Float[Array, " neurons"]

    @classmethod
    def between(cls, key: PRNGKeyArray, here: Array, there: Array) -> Self:
        """A plane midway between each pair of points, so that it starts where the data are."""
        weights = here - there + 1e-3 * draws.uniform(key, here.shape)  # the two may coincide
        return cls(
            weights=weights, bias=-(weights * (here + there)).sum(axis=1) / 2
        ).of_unit_length()

    def fields(self, x: Float[Array, "batch inputs"]) -> Float[Array, "batch neurons"]:
        return matmul(x, self.weights.T) + self.bias[None]

    def moved(self, x: Array, fields: Array, targets: Array, reach: ArrayLike, rate: Array) -> Self:
        """Eq. 22 towards the targets, for the neurons whose field is within `reach` of 0.

        Those far on the wrong side would cost other examples too much, and those near on the
        right side lack their margin. A target of 0 asks for nothing.
        """
        error = jnp.where(jnp.abs(fields) < reach, targets, 0)
        rate = rate / x.shape[1] ** 0.5
        return self.replace(
            weights=self.weights + rate * weight_change(error, x),  # Eq. 22
            bias=self.bias + rate * error.sum(axis=0),
        ).of_unit_length()

    def corrected(self, x: Array, error: Array, rate: Array, ridge: ArrayLike) -> Self:
        """Eq. 22 for outputs, whose squared weights have this penalty for each example."""
        kept = self.weights / (1 + rate * len(x) * ridge)
        return self.replace(
            weights=kept + rate * weight_change(error, x), bias=self.bias + rate * error.sum(axis=0)
        )

    def of_unit_length(self) -> Self:
        """The same planes. Without this, flips shrink the weights and training collapses."""
        length = jnp.sqrt((self.weights**2).sum(axis=1) + TINY)
        return self.replace(weights=self.weights / length[:, None], bias=self.bias / length)


def strongly_pulled(pull: Array, bar: Array) -> Array:
    """Targets of +-1 for the neurons whose pull (Eq. 23) is over the bar, and 0 for the others."""
    return jnp.where(jnp.abs(pull) > bar, jnp.sign(pull), 0)


def shortfall(scores: Array, targets: Array, groups: tuple[int, ...], margin: ArrayLike) -> Array:
    """tau - v of the outputs, for a batch. It is 0 where the answer is right by the margin.

    The true class gets +1 if any rival is within `margin` of it, and those rivals share -1. A bit
    stands for two classes, with scores of s and -s, so it needs half the margin.
    """
    error = mismatch(scores, targets, margin / 2) / 2
    for end, size in zip(np.cumsum(groups), groups, strict=True):
        if size > 1:
            own, true = scores[:, end - size : end], targets[:, end - size : end] > 0
            lead = jnp.where(true, own, 0).sum(axis=1, keepdims=True) - own
            rivals = jnp.float32(~true & (lead < margin))
            count = rivals.sum(axis=1, keepdims=True)
            shares = jnp.where(true, jnp.minimum(count, 1), -rivals / jnp.maximum(count, 1))
            error = error.at[:, end - size : end].set(shares)
    return error


def ridge_regression(
    batch: Callable[[Array], tuple[Array, Array]],
    batches: int,
    penalty: Callable[[Float[Array, " sources"]], Float[Array, " sources"]],
) -> Planes:
    """The least squares fit, over batches of sources and targets that are made as they are needed.

    `penalty` gives, from the sources' variances, the price of each squared weight for each example.
    """

    def moments(number: Array) -> tuple[Array, ...]:
        x, y = batch(number)
        return matmul(x.T, x) / len(x), matmul(x.T, y) / len(x), x.mean(axis=0), y.mean(axis=0)

    def add(sums: tuple[Array, ...], number: Array) -> tuple[tuple[Array, ...], None]:
        return jax.tree.map(jnp.add, sums, moments(number)), None

    numbers = jnp.arange(batches, dtype=jnp.int32)
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(moments, numbers[0]))
    xx, xy, x, y = (total / batches for total in lax.scan(add, zeros, numbers)[0])
    covariance = xx - jnp.outer(x, x)
    # The least penalty outweighs rounding, which could leave the matrix with no Cholesky factor.
    penalties = jnp.maximum(penalty(jnp.diag(covariance)), 1e-6 * jnp.trace(xx))
    weights = jax.scipy.linalg.solve(
        covariance + jnp.diag(penalties), xy - jnp.outer(x, y), assume_a="pos"
    )
    return Planes(weights=weights.T, bias=y - matmul(x[None], weights)[0])


class Whitening(Record):
    """z = (x - mean) @ (axes * gains). The axes are orthonormal, and z's mean square is 1."""

    mean: Float[Array, " inputs"]
    axes: Float[Array, "inputs directions"]
    gains: Float[Array, " directions"]

    @classmethod
    def of(cls, sample: Array, power: float, floor: float, span: Array | None = None) -> Self:
        """Scale each principal axis, within the `span` if there is one, by variance^-power.

        A power of 1/2 whitens in full. `floor`, a share of the mean variance, is added to each
        variance, so that an axis of mere noise isn't blown up.
        """
        mean = sample.mean(axis=0)
        centred = sample - mean[None] if span is None else matmul(sample - mean[None], span)
        variances, axes = jnp.linalg.eigh(matmul(centred.T, centred) / len(sample))
        variances = jnp.maximum(variances, TINY)
        gains = (variances / variances.mean() + floor) ** -power
        gains /= jnp.sqrt((variances * gains**2).mean())
        gains = jnp.where(variances.max() > TINY, gains, 1)  # the inputs may all be constant
        return cls(mean=mean, axes=axes if span is None else matmul(span, axes), gains=gains)

    def __call__(self, x: Float[Array, "batch inputs"]) -> Float[Array, "batch directions"]:
        basis = self.axes * self.gains[None]
        return matmul(x, basis) - matmul(self.mean[None], basis)  # with no copy of a large x

    def folded(self, planes: Planes) -> Planes:
        """The planes that do to the raw inputs what these do to the whitened ones."""
        weights = matmul(planes.weights * self.gains[None], self.axes.T)
        return Planes(weights=weights, bias=planes.bias - self._shift(weights))

    def unfolded(self, planes: Planes) -> Planes:
        """The reverse of `folded`."""
        weights = matmul(planes.weights, self.axes) / self.gains[None]
        return Planes(weights=weights, bias=planes.bias + self._shift(planes.weights))

    def _shift(self, weights: Array) -> Array:
        return matmul(weights, self.mean[:, None])[:, 0]


def main_directions(key: PRNGKeyArray, sample: Array, wanted: Array, count: int) -> Array:
    """Orthonormal columns that span those `wanted`, and then the sample's widest directions.

    This is subspace iteration, whose time is linear in the number of inputs.
    """
    centred = sample - sample.mean(axis=0)[None]

    def widen(_: Array, span: Array) -> Array:
        wider = matmul(centred.T, matmul(centred, span[:, wanted.shape[1] :]))
        return jnp.linalg.qr(jnp.hstack([wanted, wider]))[0]

    return repeat(POWER_STEPS, widen, draws.uniform(key, (sample.shape[1], count)))


def at_random(key: PRNGKeyArray, weights: Array, *shape: int) -> Int[Array, "..."]:
    """Independent draws of examples. One of weight 0 is never drawn."""
    return _owners(draws.bits(key, math.prod(shape)), weights).reshape(shape)


def in_turn(key: PRNGKeyArray, weights: Array, *shape: int) -> Int[Array, "..."]:
    """Draws that give each example its share, as passes do, and spread a batch over them all."""
    turns = jnp.arange(math.prod(shape), dtype=jnp.uint32) * jnp.uint32(GOLDEN)
    return _owners(turns + draws.bits(key, 1), weights).reshape(shape)


def _owners(words: UInt32[Array, " draws"], weights: Array) -> Int[Array, " draws"]:
    # Whole tickets, since a running sum of floats could leave a weight of 0 a sliver.
    weights = jnp.asarray(weights, jnp.float32)
    tickets = jnp.ceil(weights / jnp.maximum(weights.sum(), 1e-30) * 2**30).astype(jnp.int32)
    ends = jnp.cumsum(tickets, dtype=jnp.int32)
    drawn = (words >> 2).astype(jnp.int32) % jnp.maximum(ends[-1], 1)
    return jnp.minimum(jnp.searchsorted(ends, drawn, side="right"), len(ends) - 1)


class Jitter(Record):
    """Gaussian noise for batches, cut from one pool: new draws would cost as much as learning."""

    pool: Float[Array, " values"]
    shape: tuple[int, ...] = static()

    @classmethod
    def of(cls, key: PRNGKeyArray, deviation: float, *shape: int) -> Self:
        pool = jnp.float32(deviation) * draws.normal(key, (math.prod(shape) + SPARE_NOISE,))
        return cls(pool=pool, shape=shape)

    def __getitem__(self, batch: Array) -> Array:
        start = (batch.astype(jnp.uint32) * jnp.uint32(GOLDEN)) >> 16
        return lax.dynamic_slice(self.pool, (start,), (math.prod(self.shape),)).reshape(self.shape)


class Log(Record):
    """A task's sequences end to end, so that a batch can mix those of any lengths."""

    samples: Float[Array, "steps channels"]
    targets: Float[Array, "answers outputs"]
    """A row for each step; or of series, for each series."""
    scored: Bool[Array, " steps"]
    starts: Int[Array, " sequences"]
    lengths: Int[Array, " sequences"]
    mask: Bool[Array, " sequences"]

    @classmethod
    def of(cls, task: Sequences) -> Self:
        parts, (channels, outputs), room = task.parts, task.widths, padded_lengths(task)
        return cls(
            samples=jnp.vstack([part.inputs.reshape(-1, channels) for part in parts]),
            targets=jnp.vstack([part.targets.reshape(-1, outputs) for part in parts]),
            scored=jnp.concatenate([part.scored.ravel() for part in parts]),
            starts=jnp.asarray(np.cumsum(room) - room, jnp.int32),
            lengths=jnp.concatenate([part.lengths for part in parts]),
            mask=jnp.concatenate([part.mask for part in parts]),
        )


class Layered(Procedure[TaskT]):
    """Eq. 23 gives one layer of neurons their targets, and Eq. 22 fits them, a batch at a time.

    The state holds the net as the user gets it. An iteration unfolds its weights into whitened
    coordinates, trains them there, and folds them back.
    """

    shown: int = static(default=TUNED)
    """How many examples one iteration shows."""
    batch: int = static(default=TUNED)
    """Examples that share one change of weights."""
    rate: float = TUNED
    """Eta of Eq. 22 for the hidden neurons."""
    reach: float = TUNED
    """The largest `|field|` at which a hidden neuron heeds its target."""
    jitter: float = TUNED
    """The deviation of the noise on the whitened inputs."""
    ridge: float = TUNED
    """The penalty on the outputs' squared weights, for each example."""
    held_out: float = 0.2
    """The share of examples that first judge how much the hidden layer may do; 0 to trust it."""
    directions: int = static(default=TUNED)
    """More columns or channels than this are learnt within this many of their directions."""
    train_hidden: bool = static(default=True)
    """False leaves the hidden weights as they start: the control for what width alone gives."""

    cycle: ClassVar[int]
    """The iterations in which the rates fall to zero. A longer run begins another such fall."""
    ranges: ClassVar[Ranges] = Procedure.ranges | {
        "output_rate": (0, 1e6),
        "shown": (1, 10**8),
        "batch": (1, 10**6),
        "rate": (2**-14, 1e6),
        "reach": (0, 1e6),
        "jitter": (0, 1e6),
        "ridge": (1e-6, 1e6),
        "margin": (0, 1e6),
        "held_out": (0, 0.5),
        "directions": (2, 4096),
    }

    @property
    def batches(self) -> int:
        """In one iteration."""
        return -(-self.shown // self.batch)

    def rate_scale(self, age: Array, batch: Array) -> Array:
        """The share of the rates that is left at this batch of an iteration."""
        return 1 - (age % self.cycle + jnp.float32(batch) / self.batches) / self.cycle

    def cost(self, learning_steps: float, neuron_updates: float) -> Cost:
        """That of one iteration, from the work on one example."""
        shown = float(self.batches * self.batch)
        return Cost(
            learning_steps=shown * learning_steps,
            presentations=shown,
            neuron_updates=shown * neuron_updates,
            updates=self.batches,
        )


class Blend(Record):
    """The net's scores are `plain` times the line's, and `gain` times the full net's."""

    line: Planes
    """It sees the last of the outputs' sources, which are the inputs."""
    plain: Float[Array, ""]
    gain: Float[Array, ""]
    """Never 0, so that the full net can be had back from the blend."""

    @classmethod
    def of(cls, inputs: int, bias: Array) -> Self:
        """All the full net, with a line that is only its `bias`."""
        line = Planes(weights=jnp.zeros((bias.size, inputs), jnp.float32), bias=bias)
        return cls(line=line, plain=jnp.float32(0), gain=jnp.float32(1))

    def mixed(self, full: Planes) -> Planes:
        return jax.tree.map(lambda f, p: self.gain * f + self.plain * p, full, self._padded(full))

    def unmixed(self, net: Planes) -> Planes:
        return jax.tree.map(lambda n, p: (n - self.plain * p) / self.gain, net, self._padded(net))

    def judged(
        self,
        candidates: Float[Array, "candidates 3"],
        surprise: Callable[[Scores], Array],
        scores: tuple[Scores, Scores],
        held: Float[Array, " examples"],
    ) -> Self:
        """The mean of some blends, each weighed by how likely it makes the held-out targets.

        The best one alone would be a toss of a coin where rows are few.

        Args:
            candidates: each one's `plain`, its `gain`, and the log of its prior.
            surprise: minus the mean log-likelihood of the targets, under some scores.
            scores: the line's and the full net's, on a sample of the held-out examples.
            held: each example's weight if it is held out, and else 0.
        """
        worth = held.sum() ** 2 / ((held**2).sum() + TINY)  # as many examples of equal weight
        surprises = lax.map(lambda c: surprise(c[0] * scores[0] + c[1] * scores[1]), candidates)
        belief = jax.nn.softmax(candidates[:, 2] - worth * surprises)
        plain, gain, _ = (belief[:, None] * candidates).sum(axis=0)
        return select(worth > 0, self.replace(plain=plain, gain=gain), self)

    def _padded(self, outputs: Planes) -> Planes:
        hidden = outputs.weights.shape[1] - self.line.weights.shape[1]
        return self.line.replace(weights=jnp.pad(self.line.weights, ((0, 0), (hidden, 0))))


class BlendState(TramState[NetT]):
    whitening: Whitening
    blend: Blend
    held: Bool[Array, " examples"]

    def parted(self, counts: Array, iterations: int) -> tuple[Array, Array]:
        """The weights of the examples to learn from now, and of those that are held out."""
        held = jnp.resize(self.held, counts.shape) & (self.age < iterations)
        return jnp.float32(counts) * ~held, jnp.float32(counts) * held


def held_out(key: PRNGKeyArray, task: Examples, share: float) -> Bool[Array, " examples"]:
    """About this share of the examples. The task's units stay together, or else copies do."""
    kept = jnp.concatenate([part.mask for part in task.parts])
    bar = jnp.uint32(jnp.minimum(share, JUDGES / task.count) * 2.0**32)
    if units := [part.units for part in task.parts if part.units is not None]:
        names = jnp.concatenate([_hashed(key, numbers) for numbers in units])
        # Of few units, one at least is held out, and not all.
        first = jnp.min(names, where=kept, initial=np.uint32(2**32 - 1))
        last = jnp.max(names, where=kept, initial=np.uint32(0))
        held = kept & (names <= jnp.maximum(bar, first)) & (names < last) & (bar > 0)
    else:
        names = jnp.concatenate([_hashed(key, part.inputs) for part in task.parts])
        # A count-min sketch: a rare case that shares a common one's slot seldom shares two.
        size = 4 * task.count + 1
        slots = jnp.int32(names % size), size + jnp.int32(names % (size + 1))
        counts = jnp.bincount(jnp.hstack(slots), jnp.tile(jnp.int32(kept), 2), length=2 * size + 1)
        copies = jnp.minimum(counts[slots[0]], counts[slots[1]])
        held = kept & (jnp.where(copies < MANY_COPIES, names, draws.bits(key, task.count)) < bar)
    return held & (kept & ~held).any() & (kept.sum() >= FEWEST)


def _hashed(key: PRNGKeyArray, inputs: Array) -> Array:
    words = lax.bitcast_convert_type(jnp.float32(inputs), jnp.uint32).reshape(len(inputs), -1)
    words = (words ^ words >> 16) * (draws.bits(draws.subkey(key, 0), words.shape[1]) | 1)[None]
    return (words ^ words >> 15).sum(axis=1, dtype=jnp.uint32) * jnp.uint32(0x85EBCA6B)


def squared_surprise(scores: Scores, targets: Scores) -> Array:
    """For Gaussian errors, of whichever deviation suits each output best."""
    return jnp.log(((scores - targets) ** 2).mean(axis=0) + TINY).sum() / 2
