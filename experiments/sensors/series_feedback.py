"""Does feedback between the series net's neurons help, with the trajectory pass or without it?

This is the product's procedure for 16 neurons, but each neuron also sees all the neurons' last
states. So that feedback reaches far, the net takes at most 64 evenly spread steps of a series.
"""

import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array, lax
from jaxtyping import PyTree

from experiments.sensors.series import SEEDS, tasks
from tramjax import draws
from tramjax.nets.base import sign
from tramjax.nets.series import SeriesNet, tap_offsets
from tramjax.rules.tram.layer import (
    Jitter,
    Planes,
    Whitening,
    margin_error,
    ridge_regression,
    sample_evenly,
    strongly_pulled,
)
from tramjax.rules.tram.procedure import state_change, weight_change
from tramjax.rules.tram.series import TramSeries, planes_of
from tramjax.tasks.labelled import Series

HIDDEN, MOST_STEPS = 16, 64
ARMS = [(0.0, False), (0.03, False), (0.03, True), (0.3, False), (0.3, True)]
"""The share of eta that the feedback weights get, and whether the trajectory pass is made."""


def run(quick: bool, folder: Path | None) -> pd.DataFrame:
    return pd.DataFrame(
        {"set": name, "feedback_rate": share, "trajectory_pass": walk, "seed": seed}
        | {"accuracy": float(accuracy(jax.random.key(seed), task, test, share, walk))}
        for name, task, test in tasks(quick, folder)
        for share, walk in ARMS[-1 if quick else 0 :]
        for seed in range(1 if quick else SEEDS)
    )


def windows_of(task: Series, net: SeriesNet, whitening: Whitening) -> Array:
    """Whitened, as (spacings, steps, series, taps), with as many steps in each segment."""
    length = task.inputs.shape[1]
    steps = min(length, MOST_STEPS) // net.segments * net.segments
    times = ((np.arange(steps) + 0.5) * length / steps).astype(int)
    places = times[None, :, None] + tap_offsets(net.spacings, net.taps)[:, None]
    seen = jnp.moveaxis(task.inputs[:, places.clip(0, length - 1), 0], 0, 2)
    white = jax.vmap(Whitening.__call__)(whitening, seen.reshape(len(seen), -1, net.taps))
    return white.reshape(seen.shape)


def fields_of(planes: Planes, feedback: Array, windows: Array) -> Array:
    """As (steps, series, neurons), with the neurons in the order of their spacings."""

    def advance(states: Array, drive: Array) -> tuple[Array, Array]:
        fields = drive + states @ feedback.T
        return sign(fields), fields

    drives = jnp.einsum("gtbi,ghi->tbgh", windows, planes.weights) + planes.bias[None, None]
    drives = drives.reshape(*drives.shape[:2], HIDDEN)
    return lax.scan(advance, jnp.zeros_like(drives[0]), drives)[1]


def trajectory_pass(feedback: Array, fields: Array, targets: Array) -> Array:
    """Walk back. A neuron with no target gets one if it helps the next step to meet its own."""

    def back(unmet: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        field, target = step
        pull = state_change(feedback, unmet)  # Eq. 23
        helpful = strongly_pulled(pull, jnp.abs(pull).mean(axis=1, keepdims=True))
        target = jnp.where(target == 0, helpful, target)
        return jnp.where(target * field < 0, target, 0), target

    return lax.scan(back, jnp.zeros_like(fields[0]), (fields, targets), reverse=True)[1]


@jax.jit
def accuracy(key: Array, task: Series, test: Series, share: float, walk: bool) -> Array:
    procedure = TramSeries(hidden=HIDDEN).options(task)
    start = procedure.init(key, task)
    windows, segments = windows_of(task, start.net, start.whitening), start.net.segments
    groups, steps, _, taps = windows.shape
    jitter = Jitter.of(key, procedure.jitter, groups, steps, procedure.batch, taps)

    def means_of(fields: Array) -> Array:
        means = sign(fields).reshape(segments, -1, *fields.shape[1:]).mean(axis=1)
        return means.swapaxes(0, 1).reshape(fields.shape[1], -1)

    def iteration(carry: PyTree, age: Array) -> tuple[PyTree, None]:
        layer, outputs = carry
        rows = sample_evenly(draws.subkey(key, age), task.mask, procedure.batches, procedure.batch)

        def seen(batch: Array) -> Array:
            return windows[:, :, rows[batch]] + jitter[age * procedure.batches + batch]

        def learn(layer: tuple[Planes, Array], batch: Array) -> tuple[PyTree, None]:
            (planes, feedback), x = layer, seen(batch)
            fields = fields_of(planes, feedback, x)
            scores = outputs.fields(means_of(fields))
            error = margin_error(
                scores, task.targets[rows[batch], 0], task.groups, procedure.margin
            )
            pull = state_change(outputs.weights, error)
            targets = strongly_pulled(pull, jnp.abs(pull).mean(axis=1, keepdims=True) / 2)
            targets = targets.reshape(-1, segments, HIDDEN).swapaxes(0, 1)
            targets = jnp.repeat(targets, steps // segments, axis=0)
            targets = jnp.where(walk, trajectory_pass(feedback, fields, targets), targets)
            rate = procedure.rate_scale(age, batch) * procedure.rate / steps
            heeded = jnp.where(jnp.abs(fields) < procedure.reach, targets, 0)[1:].reshape(
                -1, HIDDEN
            )
            before = sign(fields[:-1]).reshape(-1, HIDDEN)
            feedback += share * rate / taps**0.5 * weight_change(heeded, before)  # Eq. 22
            move = functools.partial(Planes.moved, reach=procedure.reach, rate=rate)
            grouped = (a.reshape(-1, groups, HIDDEN // groups) for a in (fields, targets))
            planes = jax.vmap(move, (0, 0, 1, 1))(planes, x.reshape(groups, -1, taps), *grouped)
            return (planes, feedback), None

        planes, feedback = lax.scan(learn, layer, jnp.arange(procedure.batches))[0]
        solved = ridge_regression(
            lambda batch: (
                means_of(fields_of(planes, feedback, seen(batch))),
                task.targets[rows[batch], 0],
            ),
            procedure.batches,
            lambda variances: procedure.ridge * (variances + 0.05),
        )
        return ((planes, feedback), solved), None

    layer = planes_of(start.net, start.whitening), jnp.zeros((HIDDEN, HIDDEN))
    outputs = Planes(
        weights=jnp.zeros((start.net.outputs, segments * HIDDEN)), bias=start.net.offset
    )
    layer, outputs = lax.scan(iteration, (layer, outputs), jnp.arange(procedure.cycle))[0]
    fields = fields_of(*layer, windows_of(test, start.net, start.whitening))
    scores, truth = outputs.fields(means_of(fields)), test.targets[:, 0]
    if start.net.outputs == 1:
        return (sign(scores) == truth).mean()
    return (scores.argmax(axis=1) == truth.argmax(axis=1)).mean()


def summary(table: pd.DataFrame) -> pd.DataFrame:
    arms = ["feedback_rate", "trajectory_pass"]
    by_seed = table.groupby([*arms, "seed"]).accuracy.mean().groupby(arms)
    means = by_seed.agg(["mean", "min", "max"]).map("{:.1%}".format).reset_index()
    return pd.DataFrame(
        {
            "the feedback's share of eta": means.feedback_rate,
            "trajectory pass": means.trajectory_pass.map({True: "yes", False: "no"}),
            "accuracy": means["mean"],
            "worst and best seed": means["min"] + " to " + means["max"],
        }
    )
