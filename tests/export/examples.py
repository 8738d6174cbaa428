"""Seeded random nets of every kind, each with an encoding."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np

import tramjax as tj
from tramjax.io.coding.columns import Column
from tramjax.io.coding.encoding import LAYOUTS
from tramjax.io.coding.familiar import Familiar
from tramjax.nets.front_end import feature_count

HOSTILE = ('a "b", \\', "*/ #error ??/ /* `x", "%s%n", "Żółw $stop")


def bit(name):
    return Column(name=name, kind="bit", levels=("0", "1"))


def category(name, *levels):
    return Column(name=name, kind="category", levels=levels)


def number(name, **more):
    return Column(name=name, kind="number", **{"mean": 10.0, "scale": 4.0} | more)


BITS = (bit("door"), bit("lamp"), category("mode\n*/", "off", "eco", "full"))
MIXED = (
    number("size", gap_flag=True, missing=("-9999",)),
    category("wood", "Éclair", "oak, red", "7", ""),
    number("share", mean=0.4, scale=0.1, percent=True),
    bit("dry"),
    number("raw", clip=None),
    number("cost", knots=((0.5, -1), (9.25, 0), (20, 2), (1e3, 4), (9e4, 5)), low=1, high=900),
)
DATED = (
    number("day", mean=1.7e9, scale=1e7, dates="ymd", cycles=("year", "week"), gap_flag=True),
    number("hour", mean=4e4, scale=5e3, dates="clock", cycles=("day",)),
    number("mass", unit="kg"),
)
CLASSES = (category(HOSTILE[1], *HOSTILE),)
SEVERAL = (bit("alarm"), category("kind", "a,b", "c", "=d"))
REALS = (number("u"), number("v", mean=-3.0))
SYMBOLS = tuple(Column(name=name, kind="bit", levels=("-1", "1")) for name in 'aé"')
WORDS = tuple(
    dataclasses.replace(c, name=n) for c, n in zip(SYMBOLS, ("a", "ab", "*/"), strict=True)
)


def encoding(inputs, targets, layout="rows"):
    placing = ("id", "time") if layout == "steps" else ()
    return LAYOUTS[layout](inputs=inputs, targets=targets, placing=placing)


def trained(net, coding):
    """With what training adds to an encoding: a calibration, and the bounds of the inputs."""
    width, length = net.sizes.inputs, 0 if net.head.settles else 30
    familiar = Familiar(
        low=(-2.5,) * width, high=(3,) * width, still=(length // 6,) * width, length=length
    )
    if isinstance(net, tj.nets.LeakyNet):  # its first input may rest near 0
        rests = {"rest_low": (-0.1,) + (1,) * (width - 1), "rest_high": (0.1,) + (0,) * (width - 1)}
        familiar = dataclasses.replace(familiar, **rests) if net.pooling == 2 else familiar
    targets = tuple(
        dataclasses.replace(c, sharpness=0.7, offsets=tuple(np.linspace(-1, 0.5, len(c.levels))))
        for c in coding.targets
    )
    return net, dataclasses.replace(coding, targets=targets, familiar=familiar)


def weights(coding, hidden, seed, start=-1.0, feedback=0.5):
    random = np.random.default_rng(seed)
    inputs, outputs = sum(column.width for column in coding.inputs), sum(coding.groups)
    neurons = hidden + outputs
    recurrent = random.normal(size=(neurons, neurons)) * feedback
    recurrent[hidden:, :hidden] = random.normal(size=(outputs, hidden))
    arrays = {
        "recurrent": recurrent,
        "input": random.normal(size=(neurons, inputs)),
        "bias": random.normal(size=neurons) / 2,
        "start": np.full(neurons, start),
    }
    arrays = {name: jnp.asarray(np.float32(values)) for name, values in arrays.items()}
    return arrays | {"outputs": outputs}


def settling(inputs, targets, hidden=4, seed=0, horizon=6, **more):
    coding = encoding(inputs, targets)
    return tj.nets.BinaryNet(**weights(coding, hidden, seed, **more), horizon=horizon), coding


def sequence(inputs, targets, layout="steps", hidden=4, seed=0, **more):
    coding = encoding(inputs, targets, layout)
    arrays = weights(coding, hidden, seed, **{"feedback": 1.5, "start": 0.0} | more)
    return tj.nets.SequenceNet(**arrays, head=coding.head), coding


def series(channels=2, hidden=5):
    random = np.random.default_rng(0)
    shapes = {
        "input": (hidden, 3, channels),
        "bias": hidden,
        "readout": (4, 4, hidden),
        "offset": 4,
    }
    arrays = {k: jnp.asarray(np.float32(random.normal(size=shape))) for k, shape in shapes.items()}
    inputs = tuple(number(f"channel {k}", clip=None) for k in range(channels))
    return tj.nets.SeriesNet(**arrays, spacings=(1, 4, 2)), encoding(inputs, CLASSES, "series")


def leaky(targets, layout="steps", hidden=11, channels=2, **settings):
    coding = encoding(tuple(number(f"c{k}", clip=None) for k in range(channels)), targets, layout)
    sizes = {"inputs": channels, "hidden": hidden, "outputs": sum(coding.groups)}
    net = tj.nets.LeakyNet.random(jax.random.key(0), **sizes, head=coding.head, **settings)
    random, names = np.random.default_rng(0), ["readout", "offset", "centre", "whitening"]
    drawn = {
        name: getattr(net, name) + np.float32(random.normal(size=getattr(net, name).shape)) / 3
        for name in names + ["direct"] * coding.real
    }
    return net.replace(**drawn | {"readout": 3 * drawn["readout"]}), coding


def blended(targets, layout="steps", frame=8, channels=2, kept="both", hidden=5, **more):
    """With all that `fit` adds to a leaky net's neurons."""
    features, random = feature_count(frame, channels), np.random.default_rng(1)
    net, _ = leaky(targets, layout, hidden=hidden, channels=features, taps=2, pooling=2)
    coding = encoding(tuple(number(f"c{k}", clip=None) for k in range(channels)), targets, layout)
    values = 2 * features * (kept != "neurons") + net.hidden * (kept != "inputs")
    whitening = np.tril(random.normal(size=(values, values)) / 8) + np.eye(values)
    centre = (
        np.zeros(features)
        if frame == 1
        else np.tile([0] + [4] * (features // channels - 1), channels)
    )
    middle = np.append(np.tile(centre, 2 * (kept != "neurons")), np.zeros(values))[:values]
    known = {
        "whitening": whitening,
        "means": (middle + random.normal(size=(len(targets[0].levels), values)) / 2) @ whitening.T,
        "limit": 0.6 * values,
        "taught_limit": 0.2 * values,
        "sharpness": 0.3,
    }
    linear = np.float32(random.normal(size=(sum(coding.groups), 2 * features)))
    settings = {"frame": frame, "channels": channels, "windows": (3, 1), "kept": kept} | more
    return net.replace(
        **settings,
        centre=np.float32(centre),
        linear=linear,
        offset=net.offset - linear @ np.float32(np.tile(centre, 2)),
        class_means=jax.tree.map(np.float32, known),
    ), coding


def linear_alone():
    net, coding = blended(CLASSES, kept="inputs", frame=16, channels=1, hold=2)
    return net.replace(readout=0 * net.readout), coding


def silent():
    net, coding = settling(BITS, SEVERAL)
    return net.replace(recurrent=0 * net.recurrent, input=0 * net.input), coding


KINDS = {
    "settling bits": (lambda: settling(BITS, SEVERAL, start=0.0), {}),
    "settling bits, real": (lambda: settling(BITS, REALS, start=0.5), {}),
    "settling numbers": (lambda: trained(*settling(MIXED, SEVERAL, feedback=1.0)), {"bits": 16}),
    "layered": (lambda: trained(*settling(MIXED, CLASSES, feedback=0.0)), {}),
    "layered, real": (lambda: settling(MIXED, REALS, hidden=5, feedback=0.0), {"bits": 4}),
    "layered dates": (lambda: settling(DATED, REALS, feedback=0.0), {}),
    "sequence bits": (lambda: sequence(BITS, SEVERAL), {}),
    "sequence numbers": (lambda: sequence(MIXED, REALS, start=-0.3), {}),
    "characters": (lambda: sequence(SYMBOLS, CLASSES, "strings"), {}),
    "words": (lambda: sequence(WORDS, (bit("label"),), "strings", seed=1), {}),
    "no hidden neurons": (lambda: sequence(BITS, SEVERAL, hidden=0), {}),
    "no weights": (silent, {}),
    "calibrated bits": (lambda: trained(*settling(BITS, SEVERAL, feedback=0.0)), {}),
    "series": (lambda: trained(*series()), {}),
    "series, packed": (series, {"bits": 4}),
    "leaky": (lambda: trained(*leaky(CLASSES, taps=3, spacing=2, pooling=4)), {"bits": 8}),
    "leaky, real": (lambda: leaky(REALS, pooling=9), {}),
    "leaky, series": (lambda: trained(*leaky(SEVERAL[:1], "series", pooling=2)), {"bits": 4}),
    "frames": (lambda: trained(*blended(CLASSES, hold=3, margin=1.0)), {"bits": 8}),
    "frames, series": (lambda: trained(*blended(CLASSES, "series", kept="neurons")), {"bits": 16}),
    "blend, one output": (
        lambda: trained(*blended(SEVERAL[:1], frame=1, hold=4, margin=2.0)),
        {"bits": 4},
    ),
    "linear alone": (linear_alone, {}),
}


@functools.cache
def exported(kind):
    make, options = KINDS[kind]
    return tj.export.convert(*make(), **options)
