"""The procedure for series: the tables' layer, slid along time, under a ridge readout."""

import math
from typing import ClassVar, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from tramjax import draws
from tramjax.arrays import matmul, when
from tramjax.errors import check_range
from tramjax.nets.base import Net, check_size, sign
from tramjax.nets.series import SeriesNet, segment_edges, tap_offsets
from tramjax.rules.base import TUNED, Budget, Cost, Settings, check_fits, check_stored
from tramjax.rules.tram.layer import (
    Blend,
    BlendState,
    Jitter,
    Layered,
    PackedSequences,
    Planes,
    Whitening,
    draw_hold_out,
    gaussian_nll,
    main_directions,
    margin_error,
    ridge_regression,
    sample_evenly,
    sample_independently,
    strongly_pulled,
)
from tramjax.rules.tram.procedure import state_change
from tramjax.tasks.base import shares_of
from tramjax.tasks.stepwise import Sequences, longest, padded_lengths

SPANS = (0.08, 0.16, 0.32, 0.64)
"""The shares of a typical series that the neurons' taps cover."""
LEARNT_STEPS, SOLVED_STEPS = 32, 128
"""How many steps of a series are sampled: to train the neurons, and to solve for the outputs."""
WHITENING_SERIES = 64
"""The number of series from which the whitening and the first planes are drawn."""
VALIDATION_SERIES = 128
"""The most held-out series on which the blends are scored."""
SAMPLED_STEPS = 4096
"""The number of steps from which the main directions of many channels are estimated."""
BLENDS = np.array([(0.99, 0.01, 0), (0.75, 0.25, 0), (0.5, 0.5, 0), (0, 1, 4)], np.float32)
"""The candidate blends of the class frequencies and the net. Their prior favours the net."""
VARIANCE_FLOOR = 0.05

Windows = Float[Array, "spacings series*segments*steps taps*channels"]
Shares = Float[Array, "series segments steps"]


class Pool(PackedSequences):
    """The series, from which windows are cut."""

    def main_channels(self, count: int) -> Float[Array, "channels directions"] | None:
        """Return `count` directions to learn in, or None if there are no more channels than that.

        They are the same for every seed, so a net that is trained further loses nothing by them.
        """
        if self.samples.shape[1] <= count:
            return None
        key = jax.random.key(0)
        rows = sample_evenly(key, self.mask, SAMPLED_STEPS)
        steps = self.starts[rows] + draws.below(draws.bits(key, SAMPLED_STEPS), self.lengths[rows])
        # Neighbouring steps are summed, so that a smooth channel counts for more than white noise.
        sample = self.samples[steps] + self.samples[jnp.maximum(steps - 1, self.starts[rows])]
        targets = self.targets[rows, : count // 2]
        contrasts = matmul(sample.T, targets - targets.mean(axis=0, keepdims=True))
        return main_directions(key, sample, contrasts, count)

    def within(self, span: Array | None) -> Self:
        return self if span is None else self.replace(samples=matmul(self.samples, span))

    def windows(
        self, key: PRNGKeyArray, rows: Array, net: SeriesNet, steps: int
    ) -> tuple[Windows, Shares]:
        """Return the neurons' inputs at evenly spread steps of each segment, and the steps' shares.

        A segment that is shorter than `steps` is seen whole, and the spare steps have no share.
        """
        edges = segment_edges(self.lengths[rows], net.segments)[..., None]
        sizes, phase = jnp.diff(edges, axis=1), jnp.abs(draws.uniform(key, (len(rows), 1, 1)))
        stride = jnp.maximum(jnp.float32(sizes) / steps, 1)
        within = jnp.int32((np.arange(steps, dtype=np.float32)[None, None] + phase) * stride)
        counted = jnp.float32(within < sizes)
        times = (edges[:, :-1] + within).reshape(1, len(rows), -1, 1)
        places = times + tap_offsets(net.spacings, net.taps)[:, None, None]
        first, last = (a[None, rows, None, None] for a in (self.starts, self.lengths - 1))
        seen = self.samples[first + places.clip(0, last)]
        shares = counted / jnp.maximum(counted.sum(axis=-1, keepdims=True), 1)
        return seen.reshape(len(net.spacings), shares.size, -1), shares


class SeriesState(BlendState[SeriesNet]):
    span: Float[Array, "channels directions"] | None


class TramSeries(Layered[Sequences]):
    """A target for a neuron's mean over a segment is its target at each step of that segment.

    The neurons of each spacing have a whitening and planes of their own, along a leading axis.
    """

    margin: float = TUNED
    """The lead that a series' true class should have over each of the others."""

    name: ClassVar[str] = "tram-series"
    title: ClassVar[str] = "series"
    takes: ClassVar[tuple[str, ...]] = ("series",)
    cycle: ClassVar[int] = 6

    def defaults(self, task: Sequences) -> Settings:
        return {
            "shown": min(max(task.count, 1024), 2**16),
            "batch": 16,
            "directions": 64,
            "rate": 0.8,
            "margin": 1.5,
            "reach": 0.5,
            "jitter": 0.1,
            "ridge": max(self.hidden, 1) * _segments(self.hidden) / 640 / math.sqrt(task.count),
        }

    def budget(self, task: Sequences) -> Budget:
        return Budget(iterations=self.cycle, check_every=self.cycle // 2, warm_up=self.cycle)

    def init(self, key: PRNGKeyArray, task: Sequences, net: Net | None = None) -> SeriesState:
        self, (channels, outputs) = self.options(task), task.widths
        check_size(channels, self.hidden, outputs)
        check_range("hidden", self.hidden, 1)
        check_stored(self.batch * SOLVED_STEPS * self.hidden, "a batch")
        taps = _taps(channels)
        pool, keys = Pool.of(task), [draws.subkey(key, index) for index in range(5)]
        pool = pool.within(span := pool.main_channels(self.directions))
        means = (shares_of(pool.mask, jnp.float32)[:, None] * pool.targets).sum(axis=0)
        typical = float(np.median(padded_lengths(task)))
        new = SeriesNet(
            input=jnp.zeros((self.hidden, taps, channels), jnp.float32),
            bias=jnp.zeros(self.hidden, jnp.float32),
            readout=jnp.zeros((outputs, _segments(self.hidden), self.hidden), jnp.float32),
            offset=jnp.zeros(outputs, jnp.float32),
            spacings=tuple(max(round(s * typical / (taps - 1)), 1) for s in SPANS),
            head=task.head,
        )
        if net is not None:
            check_fits(net, new)
        form = new if net is None else cast(SeriesNet, net).replace(head=task.head)
        rows = sample_evenly(keys[0], pool.mask, WHITENING_SERIES)
        windows, shares = pool.windows(keys[1], rows, form, _steps(task, form, SOLVED_STEPS))
        whitening = jax.vmap(lambda seen: Whitening.of(seen, power=0.5, floor=0.01))(windows)
        mask, blend = draw_hold_out(keys[4], task, self.held_out), Blend.of(0, means)
        more = {"whitening": whitening, "blend": blend, "hold_out_mask": mask, "span": span}
        if net is not None:  # it keeps its taps and segments
            return SeriesState.begin(form, net, **more)

        def first_planes(index: Array, whitening: Whitening, windows: Array) -> Planes:
            pairs = sample_independently(
                draws.subkey(keys[2], index), shares.ravel(), 2, _group_size(new)
            )
            here, there = jax.vmap(whitening)(windows[pairs])
            return Planes.between(draws.subkey(keys[3], index), here, there)

        planes = jax.vmap(first_planes)(jnp.arange(len(SPANS)), whitening, windows)
        return SeriesState.begin(with_planes(new, planes, whitening, span), None, **more)

    def step(
        self, key: PRNGKeyArray, state: SeriesState, task: Sequences
    ) -> tuple[SeriesState, Cost]:
        self = self.options(task)
        net, whitening, pool = state.net, state.whitening, Pool.of(task).within(state.span)
        train, validation = state.split_weights(pool.mask, iterations=1)
        rows = sample_evenly(draws.subkey(key, 0), train, self.batches, self.batch)
        planes = planes_of(net, whitening, state.span)
        outputs = Planes(weights=net.readout.reshape(net.outputs, -1), bias=net.offset)
        outputs = state.blend.unmixed(outputs)
        learnt_steps, solved_steps = (_steps(task, net, n) for n in (LEARNT_STEPS, SOLVED_STEPS))
        size = self.batch * net.segments * solved_steps
        jitter = Jitter.of(
            draws.subkey(key, 1), self.jitter, len(net.spacings), size, whitening.gains.shape[1]
        )

        def run(
            planes: Planes, batch: Array, steps: int, chosen: Array
        ) -> tuple[Array, Array, Shares, Array]:
            windows, shares = pool.windows(draws.subkey(key, 2 + batch), chosen, net, steps)
            x = jax.vmap(Whitening.__call__)(whitening, windows) + jitter[batch][:, : shares.size]
            fields = jax.vmap(Planes.fields)(planes, x)
            states = sign(fields).reshape(len(fields), *shares.shape, -1)
            means = _by_neuron((states * shares[None, ..., None]).sum(axis=3), net)
            return x, fields, shares, means.reshape(self.batch, -1)

        def learn(planes: Planes, batch: Array) -> tuple[Planes, None]:
            x, fields, shares, means = run(planes, batch, learnt_steps, rows[batch])
            scores = outputs.fields(means)
            error = margin_error(scores, pool.targets[rows[batch]], task.head.groups, self.margin)
            pull = state_change(outputs.weights, error)  # Eq. 23
            targets = strongly_pulled(pull, jnp.abs(pull).mean(axis=1, keepdims=True) / 2)
            targets = _by_spacing(targets.reshape(self.batch, net.segments, 1, -1), net)
            targets = (targets * shares[None, ..., None]).reshape(fields.shape)
            rate = self.rate_scale(state.age, batch) * self.rate / net.segments
            move = jax.vmap(Planes.moved, (0, 0, 0, 0, None, None))
            return move(planes, x, fields, targets, self.reach, rate), None

        def means_and_targets(batch: Array) -> tuple[Array, Array]:
            return run(planes, batch, solved_steps, rows[batch])[-1], pool.targets[rows[batch]]

        def penalty(variances: Array) -> Array:
            """Penalise as if the means were standardised, except for those that barely vary."""
            return self.ridge * (variances + VARIANCE_FLOOR)

        if self.train_hidden:
            planes = lax.scan(learn, planes, jnp.arange(self.batches, dtype=jnp.int32))[0]
            net = with_planes(net, planes, whitening, state.span)
        solved = ridge_regression(means_and_targets, self.batches, penalty)

        def validated(blend: Blend) -> Blend:
            batches = min(task.count // 2, VALIDATION_SERIES) // self.batch + 1
            held_out_rows = sample_evenly(draws.subkey(key, 0), validation, batches, self.batch)
            scores = lax.map(
                lambda some: solved.fields(run(planes, jnp.int32(0), solved_steps, some)[-1]),
                held_out_rows,
            )
            truth = pool.targets[held_out_rows.ravel()]
            both = blend.linear.bias[None], scores.reshape(truth.shape)
            # The classes share a variance, or one absent from these series would fit perfectly.
            return blend.validated(
                jnp.asarray(BLENDS),
                lambda s: gaussian_nll(s.ravel(), truth.ravel()),
                both,
                validation,
            )

        blend = when(validation.any(), validated, state.blend)
        solved = blend.mixed(solved)
        net = net.replace(readout=solved.weights.reshape(net.readout.shape), offset=solved.bias)
        learnt = 2 * net.segments * learnt_steps
        cost = self.cost(learnt, (learnt + net.segments * solved_steps) * net.hidden)
        return state.replace(net=net, blend=blend, age=state.age + 1), cost


def planes_of(net: SeriesNet, whitening: Whitening, span: Array | None = None) -> Planes:
    """Return the net's neurons, by spacing, in whitened coordinates."""
    taps = net.input if span is None else matmul(net.input.reshape(-1, net.channels), span)
    weights = _by_spacing(taps.reshape(net.hidden, -1).T, net).swapaxes(1, 2)
    raw = Planes(weights=weights, bias=_by_spacing(net.bias, net))
    return jax.vmap(lambda white, planes: white.unfolded(planes).of_unit_length())(whitening, raw)


def with_planes(
    net: SeriesNet, planes: Planes, whitening: Whitening, span: Array | None
) -> SeriesNet:
    """Return the net with these planes as its neurons, which undoes `planes_of`."""
    raw = jax.vmap(Whitening.folded)(whitening, planes)
    weights = _by_neuron(raw.weights.swapaxes(1, 2), net).T
    if span is not None:
        weights = matmul(weights.reshape(-1, span.shape[1]), span.T)
    return net.replace(input=weights.reshape(net.input.shape), bias=_by_neuron(raw.bias, net))


def _taps(channels: int) -> int:
    if channels <= 6:
        return 9
    return 5 if channels <= 12 else 3


def _segments(hidden: int) -> int:
    """Return the segment count. With up to 128 neurons, at most 512 means reach the outputs."""
    return 8 if hidden <= 64 else 4


def _steps(task: Sequences, net: SeriesNet, most: int) -> int:
    """Return how many steps to sample in each segment, for at most about `most` in a series."""
    return -(-min(most, longest(task)) // net.segments)


def _group_size(net: SeriesNet) -> int:
    return -(-net.hidden // len(net.spacings))


def _by_spacing(values: Float[Array, "... hidden"], net: SeriesNet) -> Array:
    """Group the values along a leading axis of spacings, padding the groups with zeros."""
    spare = [(0, 0)] * (values.ndim - 1) + [(0, -net.hidden % len(net.spacings))]
    grouped = jnp.pad(values, spare).reshape(*values.shape[:-1], _group_size(net), -1)
    return jnp.moveaxis(grouped, -1, 0)


def _by_neuron(values: Array, net: SeriesNet) -> Float[Array, "... hidden"]:
    """Undo `_by_spacing`."""
    return jnp.moveaxis(values, 0, -1).reshape(*values.shape[1:-1], -1)[..., : net.hidden]
