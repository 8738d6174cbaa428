"""One layer of sign neurons, trained in batches: the parts that tables and series share.

On noisy data, sign neurons learn the noise. So a linear model is trained beside the full net,
and at first both leave some examples out. The saved net's outputs are a blend of the two.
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
HASH_MULTIPLIER = 0x85EBCA6B
TICKETS = 2**30
"""How many lottery tickets the examples share, by weight, when they are drawn."""
PLANE_NOISE = 1e-3
MIN_RELATIVE_PENALTY = 1e-6

MANY_COPIES = 8
"""Inputs that come this often are a common case, which new rows will repeat too."""
MIN_EXAMPLES = 12
"""The fewest examples from which to hold any out. One or two would validate by luck."""
MAX_HELD_OUT = 1024
"""The most examples that are held out, and the most on which the blends are scored."""

Scores = Float[Array, "examples outputs"]


class Planes(Record):
    """Each neuron is a plane. With weights of unit length, its field is the distance from it."""

    weights: Float[Array, "neurons inputs"]
    bias: Float[Array, " neurons"]

    @classmethod
    def between(cls, key: PRNGKeyArray, here: Array, there: Array) -> Self:
        """Return a plane midway between each pair of points, so that it starts among the data."""
        # The two points may coincide.
        weights = here - there + PLANE_NOISE * draws.uniform(key, here.shape)
        return cls(
            weights=weights, bias=-(weights * (here + there)).sum(axis=1) / 2
        ).of_unit_length()

    def fields(self, x: Float[Array, "batch inputs"]) -> Float[Array, "batch neurons"]:
        return matmul(x, self.weights.T) + self.bias[None]

    def moved(self, x: Array, fields: Array, targets: Array, reach: ArrayLike, rate: Array) -> Self:
        """Apply Eq. 22 towards the targets, to the neurons whose field is within `reach` of 0.

        Moving a neuron that is far on the wrong side would cost other examples too much, and one
        that is near on the right side lacks its margin. A target of 0 asks for no change.
        """
        error = jnp.where(jnp.abs(fields) < reach, targets, 0)
        rate = rate / x.shape[1] ** 0.5
        return self.replace(
            weights=self.weights + rate * weight_change(error, x),  # Eq. 22
            bias=self.bias + rate * error.sum(axis=0),
        ).of_unit_length()

    def corrected(self, x: Array, error: Array, rate: Array, ridge: ArrayLike) -> Self:
        """Apply Eq. 22 to outputs, with an L2 penalty of `ridge` for each example."""
        kept = self.weights / (1 + rate * len(x) * ridge)
        return self.replace(
            weights=kept + rate * weight_change(error, x), bias=self.bias + rate * error.sum(axis=0)
        )

    def of_unit_length(self) -> Self:
        """Normalise the weights. Without this, flips shrink them and training collapses."""
        length = jnp.sqrt((self.weights**2).sum(axis=1) + TINY)
        return self.replace(weights=self.weights / length[:, None], bias=self.bias / length)


def strongly_pulled(pull: Array, threshold: Array) -> Array:
    """Return targets of +-1 where the pull (Eq. 23) is over the threshold, and 0 elsewhere."""
    return jnp.where(jnp.abs(pull) > threshold, jnp.sign(pull), 0)


def margin_error(
    scores: Array, targets: Array, groups: tuple[int, ...], margin: ArrayLike
) -> Array:
    """Return tau - v of a batch's outputs, which is 0 where the answer is right by the margin.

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
    """Fit by ridge regression, over batches of sources and targets that are made as needed.

    `penalty` maps the sources' variances to the L2 penalty on each weight, for each example.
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
    penalties = jnp.maximum(penalty(jnp.diag(covariance)), MIN_RELATIVE_PENALTY * jnp.trace(xx))
    weights = jax.scipy.linalg.solve(
        covariance + jnp.diag(penalties), xy - jnp.outer(x, y), assume_a="pos"
    )
    return Planes(weights=weights.T, bias=y - matmul(x[None], weights)[0])


class Whitening(Record):
    """The map z = (x - mean) @ (axes * gains). The axes are orthonormal; z's mean square is 1."""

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
        """Return the planes that do to the raw inputs what these do to the whitened ones."""
        weights = matmul(planes.weights * self.gains[None], self.axes.T)
        return Planes(weights=weights, bias=planes.bias - self._shift(weights))

    def unfolded(self, planes: Planes) -> Planes:
        """Undo `folded`."""
        weights = matmul(planes.weights, self.axes) / self.gains[None]
        return Planes(weights=weights, bias=planes.bias + self._shift(planes.weights))

    def _shift(self, weights: Array) -> Array:
        return matmul(weights, self.mean[:, None])[:, 0]


def main_directions(key: PRNGKeyArray, sample: Array, wanted: Array, count: int) -> Array:
    """Return orthonormal columns that span `wanted`, and then the sample's principal directions.

    This is subspace iteration, whose time is linear in the number of inputs.
    """
    centred = sample - sample.mean(axis=0)[None]

    def widen(_: Array, span: Array) -> Array:
        wider = matmul(centred.T, matmul(centred, span[:, wanted.shape[1] :]))
        return jnp.linalg.qr(jnp.hstack([wanted, wider]))[0]

    return repeat(POWER_STEPS, widen, draws.uniform(key, (sample.shape[1], count)))


def sample_independently(key: PRNGKeyArray, weights: Array, *shape: int) -> Int[Array, "..."]:
    """Draw examples independently, by weight. An example of weight 0 is never drawn."""
    return _ticket_owners(draws.bits(key, math.prod(shape)), weights).reshape(shape)


def sample_evenly(key: PRNGKeyArray, weights: Array, *shape: int) -> Int[Array, "..."]:
    """Draw examples evenly, so that each gets its weight's share and a batch spans them all."""
    turns = jnp.arange(math.prod(shape), dtype=jnp.uint32) * jnp.uint32(GOLDEN)
    return _ticket_owners(turns + draws.bits(key, 1), weights).reshape(shape)


def _ticket_owners(words: UInt32[Array, " draws"], weights: Array) -> Int[Array, " draws"]:
    # Tickets are integers, since a running sum of floats could give a weight of 0 some chance.
    weights = jnp.asarray(weights, jnp.float32)
    tickets = jnp.ceil(weights / jnp.maximum(weights.sum(), 1e-30) * TICKETS).astype(jnp.int32)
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


class PackedSequences(Record):
    """A task's sequences end to end, so that a batch can mix those of any lengths."""

    samples: Float[Array, "steps channels"]
    targets: Float[Array, "answers outputs"]
    """A row for each step, or for each series if the task is one of series."""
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
    """Eta of Eq. 22: the learning rate of the hidden neurons."""
    reach: float = TUNED
    """The largest `|field|` at which a hidden neuron heeds its target."""
    jitter: float = TUNED
    """The standard deviation of the noise on the whitened inputs."""
    ridge: float = TUNED
    """The penalty on the outputs' squared weights, for each example."""
    held_out: float = 0.2
    """The share of examples held out at first to weight the hidden layer; 0 to trust it fully."""
    directions: int = static(default=TUNED)
    """The most input directions to learn in. More columns or channels are projected onto these."""
    train_hidden: bool = static(default=True)
    """False leaves the hidden weights untrained: the control for what width alone gives."""

    cycle: ClassVar[int]
    """The iterations in which the learning rates fall to zero. A longer run repeats the fall."""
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
        """The number of batches in one iteration."""
        return -(-self.shown // self.batch)

    def rate_scale(self, age: Array, batch: Array) -> Array:
        """Return the learning-rate scale at this batch of an iteration."""
        return 1 - (age % self.cycle + jnp.float32(batch) / self.batches) / self.cycle

    def cost(self, learning_steps: float, neuron_updates: float) -> Cost:
        """Return the cost of one iteration, from the work on one example."""
        shown = float(self.batches * self.batch)
        return Cost(
            learning_steps=shown * learning_steps,
            presentations=shown,
            neuron_updates=shown * neuron_updates,
            updates=self.batches,
        )


class Blend(Record):
    """A blend of scores: `linear_gain` times a linear model's, plus `gain` times the full net's."""

    linear: Planes
    """The linear model. It sees only the inputs, which are the last of the outputs' sources."""
    linear_gain: Float[Array, ""]
    gain: Float[Array, ""]
    """The full net's factor. It is never 0, so that `unmixed` can recover the full net."""

    @classmethod
    def of(cls, inputs: int, bias: Array) -> Self:
        """Return a blend that is all full net, with a linear model that is only its `bias`."""
        linear = Planes(weights=jnp.zeros((bias.size, inputs), jnp.float32), bias=bias)
        return cls(linear=linear, linear_gain=jnp.float32(0), gain=jnp.float32(1))

    def mixed(self, full: Planes) -> Planes:
        return jax.tree.map(
            lambda f, p: self.gain * f + self.linear_gain * p, full, self._padded(full)
        )

    def unmixed(self, net: Planes) -> Planes:
        return jax.tree.map(
            lambda n, p: (n - self.linear_gain * p) / self.gain, net, self._padded(net)
        )

    def validated(
        self,
        candidates: Float[Array, "candidates 3"],
        nll: Callable[[Scores], Array],
        scores: tuple[Scores, Scores],
        weights: Float[Array, " examples"],
    ) -> Self:
        """Return the mean of the candidate blends, weighted by posterior on the held-out targets.

        The best one alone would be a toss of a coin where rows are few.

        Args:
            candidates: each blend's `linear_gain`, its `gain`, and the log of its prior.
            nll: the mean negative log-likelihood of the targets, as a function of the scores.
            scores: the linear model's and the full net's, on a sample of the held-out examples.
            weights: each example's weight if it is held out, and else 0.
        """
        count = weights.sum() ** 2 / ((weights**2).sum() + TINY)  # the effective sample size
        losses = lax.map(lambda c: nll(c[0] * scores[0] + c[1] * scores[1]), candidates)
        posterior = jax.nn.softmax(candidates[:, 2] - count * losses)
        linear_gain, gain, _ = (posterior[:, None] * candidates).sum(axis=0)
        return select(count > 0, self.replace(linear_gain=linear_gain, gain=gain), self)

    def _padded(self, outputs: Planes) -> Planes:
        hidden = outputs.weights.shape[1] - self.linear.weights.shape[1]
        return self.linear.replace(weights=jnp.pad(self.linear.weights, ((0, 0), (hidden, 0))))


class BlendState(TramState[NetT]):
    whitening: Whitening
    blend: Blend
    hold_out_mask: Bool[Array, " examples"]

    def split_weights(self, counts: Array, iterations: int) -> tuple[Array, Array]:
        """Return the examples' weights in the training set and in the validation set.

        After `iterations`, every example is in the training set.
        """
        is_held_out = jnp.resize(self.hold_out_mask, counts.shape) & (self.age < iterations)
        return jnp.float32(counts) * ~is_held_out, jnp.float32(counts) * is_held_out


def draw_hold_out(key: PRNGKeyArray, task: Examples, share: float) -> Bool[Array, " examples"]:
    """Return a mask that holds out about this share of the examples.

    The task's groups (`group_ids`) stay together. If it has none, the copies of an input do, unless
    there are `MANY_COPIES` of it.
    """
    kept = jnp.concatenate([part.mask for part in task.parts])
    threshold = jnp.uint32(jnp.minimum(share, MAX_HELD_OUT / task.count) * 2.0**32)
    if group_ids := [part.group_ids for part in task.parts if part.group_ids is not None]:
        hashes = jnp.concatenate([_hashed(key, numbers) for numbers in group_ids])
        # However few the groups, at least one is held out, and never all.
        first = jnp.min(hashes, where=kept, initial=np.uint32(2**32 - 1))
        last = jnp.max(hashes, where=kept, initial=np.uint32(0))
        is_low = hashes <= jnp.maximum(threshold, first)
        chosen = kept & is_low & (hashes < last) & (threshold > 0)
    else:
        hashes = jnp.concatenate([_hashed(key, part.inputs) for part in task.parts])
        # A count-min sketch: a rare case that shares a common one's slot seldom shares two.
        size = 4 * task.count + 1
        slots = jnp.int32(hashes % size), size + jnp.int32(hashes % (size + 1))
        counts = jnp.bincount(jnp.hstack(slots), jnp.tile(jnp.int32(kept), 2), length=2 * size + 1)
        copies = jnp.minimum(counts[slots[0]], counts[slots[1]])
        drawn = jnp.where(copies < MANY_COPIES, hashes, draws.bits(key, task.count))
        chosen = kept & (drawn < threshold)
    return chosen & (kept & ~chosen).any() & (kept.sum() >= MIN_EXAMPLES)


def _hashed(key: PRNGKeyArray, inputs: Array) -> Array:
    words = lax.bitcast_convert_type(jnp.float32(inputs), jnp.uint32).reshape(len(inputs), -1)
    words = (words ^ words >> 16) * (draws.bits(draws.subkey(key, 0), words.shape[1]) | 1)[None]
    return (words ^ words >> 15).sum(axis=1, dtype=jnp.uint32) * jnp.uint32(HASH_MULTIPLIER)


def gaussian_nll(scores: Scores, targets: Scores) -> Array:
    """Return the mean negative log-likelihood of Gaussian errors, up to a constant.

    Each output's variance is its mean squared residual.
    """
    return jnp.log(((scores - targets) ** 2).mean(axis=0) + TINY).sum() / 2
