"""Rounding each kind of net's weights to a number of bits."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from tramjax.export.integers import (
    MEAN_UNIT,
    IntegerRecurrentNet,
    IntegerSequenceNet,
    IntegerSeriesNet,
    IntegerSettlingNet,
    largest_in,
)
from tramjax.io.coding.columns import Column
from tramjax.io.coding.encoding import Encoding
from tramjax.nets.series import SeriesNet
from tramjax.nets.weights import Weights

CLIP_SHARES = np.linspace(1, 0.3, 15)
"""The shares of a neuron's largest weight at which to try clipping its weights."""
LARGEST_BIAS = 2**12
"""The largest bias, in units of the largest weight. It keeps sums short if weights are tiny."""
LONGEST = 2**16
"""The most steps of a series, unless the training series were over a quarter as long."""


class Rows(NamedTuple):
    """Neurons' integer weights and biases, and the factor by which each neuron was scaled."""

    weights: np.ndarray
    bias: np.ndarray
    scales: np.ndarray


def blocks(hidden: int, groups: Sequence[int]) -> list[slice]:
    """Return the slices of neurons that share a scale, as a class column's outputs must."""
    ends = np.cumsum([1] * hidden + list(groups)).tolist()
    return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]


def rounded(
    weights: np.ndarray,
    bias: np.ndarray,
    parts: Sequence[slice],
    bits: int,
    unit: int,
    typical: np.ndarray | float = 0.0,
) -> Rows:
    """Round each of `parts` on a scale of its own, since scaling changes no sign and no winner.

    The bias makes up for the rounding where the sources have their `typical` values.
    """
    top, scales = largest_in(bits), np.ones(len(bias))
    for part in parts:
        scales[part] = _scale(weights[part], bias[part], top)
    scaled = weights * scales[:, None]
    whole = np.round(scaled).clip(-top, top)
    lost = ((scaled - whole) * typical).sum(axis=1)
    whole_bias = np.floor((bias * scales + lost) * unit)  # a negative field must not become 0
    return Rows(whole.astype(np.int64), whole_bias.astype(np.int64), scales)


def _scale(weights: np.ndarray, bias: np.ndarray, top: int) -> float:
    """Return the scale with the least squared error. Clipping a few weights leaves finer steps."""
    largest = max(np.abs(weights).max(), np.abs(bias).max() / LARGEST_BIAS)
    if largest == 0:
        return 1.0
    power_of_two = 2.0 ** np.floor(np.log2(top / largest))  # exact for weights that are whole

    def error(scale: float) -> float:
        return np.square(np.round(weights * scale).clip(-top, top) / scale - weights).sum()

    return min([power_of_two, *(top / largest / CLIP_SHARES)], key=error)


def centred(weights: np.ndarray, parts: Sequence[slice]) -> np.ndarray:
    """Subtract what the weights of a class column's neurons share, which decides no winner."""
    weights = weights.copy()
    for part in parts:
        if part.stop - part.start > 1:
            weights[part] -= (weights[part].max(axis=0) + weights[part].min(axis=0)) / 2
    return weights


def series(net: SeriesNet, encoding: Encoding, bits: int, unit: int) -> IntegerSeriesNet:
    weights = np.array(net.input, float).reshape(net.hidden, -1)
    hidden = rounded(weights, np.array(net.bias, float), blocks(net.hidden, ()), bits, unit)
    classes = blocks(0, encoding.groups)
    readout = centred(np.array(net.readout, float).reshape(net.outputs, -1), classes)
    outputs = rounded(readout, np.array(net.offset, float), classes, bits, MEAN_UNIT)
    return IntegerSeriesNet(
        input=hidden.weights,
        bias=hidden.bias,
        readout=outputs.weights.T,
        offset=outputs.bias,
        scales=outputs.scales * MEAN_UNIT,
        spacings=net.spacings,
        longest=min(max(LONGEST, 4 * trained_length(encoding)), 2**22),
        taps=net.taps,
        unit=unit,
        head=encoding.head,
    )


def trained_length(encoding: Encoding) -> int:
    """Return the steps of a typical training series, or 0 if the file doesn't say."""
    return encoding.familiar.length if encoding.familiar else 0


def recurrent(net: Weights, encoding: Encoding, bits: int, unit: int) -> IntegerRecurrentNet:
    whole = with_whole_start(net)
    return assembled(whole, encoding, rounded_rows(whole, encoding, bits, unit), unit, False)


def weights_of(net: Weights) -> np.ndarray:
    """Return a row for each neuron: its weights from the state, and then from the inputs."""
    return np.hstack([np.asarray(net.recurrent)[:, : _state_size(net)], net.input]).astype(float)


def _state_size(net: Weights) -> int:
    return len(net.bias) if net.head.settles else net.hidden


def assembled(
    net: Weights, encoding: Encoding, rows: Rows, unit: int, takes_bits: bool
) -> IntegerRecurrentNet:
    """Return the integer net that has these rows in place of `weights_of(net)`."""
    from_state, from_inputs = np.hsplit(rows.weights, [-net.input.shape[1]])
    shared: dict[str, Any] = {
        "recurrent": from_state,
        "input": from_inputs,
        "bias": rows.bias,
        "start": np.asarray(net.start)[: from_state.shape[1]].astype(np.int8),
        "scales": rows.scales[net.hidden :] * unit,
        "unit": unit,
        "takes_bits": takes_bits,
        "head": encoding.head,
    }
    if net.head.settles:
        return IntegerSettlingNet(**shared, horizon=net.settings()["horizon"])
    return IntegerSequenceNet(**shared).pruned()


def rounded_rows(net: Weights, encoding: Encoding, bits: int, unit: int) -> Rows:
    weights, parts = weights_of(net), blocks(net.hidden, encoding.groups)
    if not weights[:, net.hidden : _state_size(net)].any():
        weights = centred(weights, parts)  # nothing reads the outputs' signs
    typical = np.concatenate([np.zeros(_state_size(net)), *map(_typical, encoding.inputs)])
    return rounded(weights, np.array(net.bias, float), parts, bits, unit, typical)


def _typical(column: Column) -> np.ndarray:
    """Return each input neuron's likely mean. Most one-hot neurons are -1, as is a missing flag."""
    if column.kind == "category" and column.width > 1:
        return np.full(column.width, 2 / column.width - 1)
    return np.append(np.zeros(column.width - 1), -float(column.gap_flag))


def with_whole_start(net: Weights) -> Weights:
    """Replace a fractional start by a start of 0 and one more neuron.

    The biases take on what the start added to the fields. The new neuron is -1 from step 1, and
    cancels that.
    """
    start = np.asarray(net.start)
    if np.isin(start, (-1, 0, 1)).all():
        return net
    given = np.asarray(net.recurrent)[:, : _state_size(net)] @ start[: _state_size(net)]
    return net.replace(
        recurrent=jnp.asarray(np.pad(np.column_stack([given, net.recurrent]), ((1, 0), (0, 0)))),
        input=jnp.asarray(np.pad(net.input, ((1, 0), (0, 0)))),
        bias=jnp.asarray(np.insert(np.asarray(net.bias) + given, 0, -1)),
        start=jnp.asarray(np.zeros(len(start) + 1, np.float32)),
    )
