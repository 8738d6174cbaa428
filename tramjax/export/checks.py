"""Checks that an integer net answers as the original does, by proof or on random inputs.

A raw row has a value for each column: a number, NaN if it is missing, or a level's index.
"""

import dataclasses
import math
from typing import Literal, Self

import jax
import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from tramjax.analysis.reachable import MOST_VALUES, Steps, first_signs, joined, search, stepping
from tramjax.export.firmware import Pen
from tramjax.export.integers import IntegerNet, answered
from tramjax.export.rounding import trained_length
from tramjax.io.coding.columns import Column
from tramjax.io.coding.encoding import Encoding
from tramjax.io.reading.sheet import read_sheet
from tramjax.nets import loop
from tramjax.nets.answers import Head, Prediction
from tramjax.nets.base import Net

MOST_INPUTS = 2**16
TRIALS = 1000
STEPS = 20
"""The length of a random string, or of a random sequence of bits."""
SIGNALS, LENGTH = 100, 128
TOLERANCE = 0.01
"""The least difference in a real answer that counts, in standard deviations of its column."""
DRAWING_TOLERANCE = 0.08
"""The least mean distance between two pens' lines that counts, in the drawing's deviations."""
MIN_AMPLITUDE = 2.0**-9
"""The amplitude of the faintest random signal. An outlier may have set an old net's scale."""
MISSING_SHARE = 0.1
"""The share of random numbers that are missing, in a column that has a flag for that."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Check:
    """The method and the result of comparing an integer net with the original."""

    outcome: Literal["proved", "tested", "refuted"]
    """`refuted` means that a proof was tried, and found an answer that differs."""
    cases: int
    kind: str
    """What the cases were, such as "random inputs"."""
    changed: float
    """The share of the cases on which the answer differs."""

    @classmethod
    def tested(cls, kind: str, changed: np.ndarray) -> Self:
        """Return a check from one flag for each case, which is set if its answer differs."""
        return cls(outcome="tested", cases=len(changed), kind=kind, changed=float(changed.mean()))

    def __str__(self) -> str:
        cases = f"{self.cases:,} {self.kind}"
        if self.outcome == "proved":
            return f"proved equal to the saved net, on all {cases}"
        verdict = "tested, not proved" if self.outcome == "tested" else "not equal to the saved net"
        return f"{verdict}: the answer changed on {self.changed:.2%} of {cases}"


def changes(before: Prediction, after: Prediction, head: Head) -> np.ndarray:
    """Return, for each answer, whether a target differs or only one of the nets settled."""
    moved = np.abs(np.asarray(head.read(before)) - head.read(after)) > TOLERANCE
    return np.ravel(moved.any(axis=-1) | (before.stable != after.stable))


def _changes_on(net: Net, integer: IntegerNet, inputs: np.ndarray) -> np.ndarray:
    before = jax.device_get(net.predict(inputs.astype(np.float32)))
    return changes(before, integer.predict(inputs), net.head)


def by_trial(net: Net, integer: IntegerNet, encoding: Encoding) -> Check:
    if net.head.settles:
        inputs = random_inputs(encoding, TRIALS)
        return Check.tested("random inputs", _changes_on(net, integer, inputs))
    whole = net.head.when == "last step"
    kind = "random" if whole else "steps of random"
    if not integer.takes_bits:
        return Check.tested(f"{kind} signals", _on_signals(net, integer, encoding))
    inputs = random_inputs(encoding, TRIALS if whole else TRIALS // STEPS, STEPS)
    return Check.tested(f"{kind} sequences", _changes_on(net, integer, inputs))


def _on_signals(net: Net, integer: IntegerNet, encoding: Encoding) -> np.ndarray:
    """Flag the changed answers on random signals, at the amplitude where most of them change.

    Several are tried, since a net may give one answer to all signals that are too loud or faint.
    """
    random, longest = np.random.default_rng(0), 4 * max(LENGTH, vars(net).get("frame", 1))
    steps = min(trained_length(encoding) or LENGTH, longest)
    noise = random_inputs(encoding, SIGNALS, steps)
    is_number = [c.kind == "number" and k == 0 for c in encoding.inputs for k in range(c.width)]
    periods = 2 * steps ** random.random((len(noise), 1, noise.shape[-1]))
    angles = np.arange(steps)[:, None] / periods + random.random(periods.shape)
    signals = np.sin(2 * np.pi * angles) + noise * random.random(periods.shape) ** 4
    # A net that records its training range needs no test on faint signals, which lie outside it.
    amplitudes = [1.0] if encoding.familiar else np.geomspace(1, MIN_AMPLITUDE, 4)
    levels = random.normal(size=periods.shape) / 2
    trials = (
        np.where(is_number, amplitude * (signals + levels), noise) for amplitude in amplitudes
    )
    return max((_changes_on(net, integer, inputs) for inputs in trials), key=np.mean)


def by_drawing(net: Net, pen: Pen) -> Check:
    """Compare what the two nets draw. Their pens needn't keep in step, but must follow one line."""
    changed, longest = [], max(map(sum, pen.spans))
    for cue, (wait, steps) in enumerate(pen.spans):
        before = np.array(loop.feed_back(net, pen.drawn.beginning(cue)[0], np.full(longest, cue)))
        before[:, 2] = before[:, 2] if pen.drawn.cues else 1
        after = pen.moves(cue, wait + steps) / pen.net.unit
        inks = [_ink(moves[wait : wait + steps]) for moves in (before, after)]
        gaps = (KDTree(one).query(other)[0].mean() for one, other in (inks, inks[::-1]))
        changed.append(not all(map(len, inks)) or max(gaps) > DRAWING_TOLERANCE)
    return Check.tested("drawings" if len(changed) > 1 else "drawing", np.array(changed))


def _ink(moves: np.ndarray) -> np.ndarray:
    """Return points along the moves that have the pen down."""
    points = np.linspace(moves[:-1, :2], moves[1:, :2], 4, endpoint=False)
    return points[:, (moves[:-1, 2] > 0) & (moves[1:, 2] > 0)].reshape(-1, 2)


def by_proof(net: Net, integer: IntegerNet, encoding: Encoding, inputs: np.ndarray) -> Check:
    """Compare the nets on `inputs`, all that one step can take. Real answers are only tested."""
    if net.head.settles:
        check = Check.tested("possible inputs", _changes_on(net, integer, inputs))
    elif (steps := _product_steps(net, integer, encoding, inputs)) and not net.head.real:
        kind = "steps of their product automaton, which covers every string"
        before, after = (answered(scores, np.array(1)) for scores in np.hsplit(steps.scores, 2))
        check = Check.tested(kind, changes(before, after, net.head))
    else:
        return by_trial(net, integer, encoding)
    if net.head.real:
        return check
    return dataclasses.replace(check, outcome="refuted" if check.changed else "proved")


def _product_steps(
    net: Net, integer: IntegerNet, encoding: Encoding, symbols: np.ndarray
) -> Steps | None:
    """Run both nets side by side until no new pair of states turns up, which covers all strings."""
    original, start = stepping(net), first_signs(net)

    def advance(pair: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        state, scores = original(pair[:, : len(start)], x)
        integer_state, integer_scores = integer.advance(pair[:, len(start) :], x)
        return np.hstack([state, integer_state]), np.hstack([scores, integer_scores])

    starts = np.append(start, integer.first_state())
    return joined(search(advance, starts, opening(encoding, symbols), symbols))


def opening(encoding: Encoding, symbols: np.ndarray) -> np.ndarray:
    """Return the possible inputs of the first step. A labelled string begins with a blank."""
    return np.full_like(symbols[:1], -1) if encoding.layout == "strings" else symbols


def every_input(encoding: Encoding) -> np.ndarray | None:
    """Return the input neurons' values for each row of bits or symbol, or None if too many."""
    if encoding.layout == "strings":
        return 2 * np.eye(len(encoding.inputs), dtype=np.int8) - 1
    sizes = [len(column.levels) for column in encoding.inputs]
    count, width = math.prod(sizes), sum(column.width for column in encoding.inputs)
    if count > MOST_INPUTS or count * width > MOST_VALUES:
        return None
    places = np.arange(count)[:, None] // np.cumprod([1, *sizes[:-1]]) % sizes
    return np.vstack(list(map(Column.signs, encoding.inputs, places.T))).T


def random_rows(encoding: Encoding, shape: tuple[int, ...]) -> np.ndarray:
    """Return raw rows, the same at every call. For strings, a row is one symbol's number."""
    random = np.random.default_rng(0)
    if encoding.layout == "strings":
        return random.integers(len(encoding.inputs), size=shape)

    def drawn(column: Column) -> np.ndarray:
        if column.kind != "number":
            return random.integers(len(column.levels), size=shape)
        numbers = random.normal(column.mean, column.scale, shape)
        if column.low is not None and column.high is not None:  # a skewed column has one tail
            beyond = (numbers < column.low) | (numbers > column.high)
            anywhere = column.low + (column.high - column.low) * random.random(shape) ** 3
            numbers = np.where(beyond, anywhere, numbers)
        numbers = numbers.round(0 if column.dates else 3 - math.floor(math.log10(column.scale)))
        return np.where(column.gap_flag & (random.random(shape) < MISSING_SHARE), np.nan, numbers)

    return np.stack([drawn(column) for column in encoding.inputs], axis=-1)


def cells(encoding: Encoding, raw: np.ndarray) -> pd.DataFrame:
    """Return raw rows as a file would hold them."""

    def of(column: Column, values: np.ndarray) -> np.ndarray | list[str]:
        if column.kind != "number":
            return np.array(column.levels, object)[values.astype(int)]
        if column.dates:
            form = "%H:%M:%S" if column.dates == "clock" else "%Y-%m-%d %H:%M:%S"
            return pd.to_datetime(values, unit="s").strftime(form).fillna("").tolist()
        if column.percent:
            return ["" if np.isnan(value) else f"{100 * value:.15g}%" for value in values]
        return values

    by_column = raw.reshape(-1, raw.shape[-1]).T
    return pd.DataFrame({c.name: of(c, v) for c, v in zip(encoding.inputs, by_column, strict=True)})


def coded(encoding: Encoding, raw: np.ndarray) -> np.ndarray:
    """Return the input neurons' values. Strings gain the blank step with which they all begin."""
    if encoding.layout == "strings":
        symbols = np.insert(raw, 0, -1, axis=-1)
        return np.where(symbols[..., None] == np.arange(len(encoding.inputs)), 1.0, -1.0)
    rows = encoding.encode_inputs(read_sheet(cells(encoding, raw), (), decimal="."))
    return rows.reshape(*raw.shape[:-1], -1)


def random_inputs(encoding: Encoding, *shape: int) -> np.ndarray:
    return coded(encoding, random_rows(encoding, shape))
