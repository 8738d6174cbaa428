"""Detecting input that is unlike any in training: far out of range, or from a stuck sensor."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np

from tramjax.errors import InputError
from tramjax.io.coding.columns import Column

MARGIN = 0.5
"""How far past an input's range a value is still familiar, as a share of that range."""
GRID = 256
"""Training values count as equal on this grid, which is coarser than an exported net's."""
SPARE_STEPS = 8
"""A value may last twice as long as any did in training, and this many steps more."""
RESTING = 0.05
"""A channel rests at a value, as an ammeter does at 0, if this share of steps stand there."""
IGNORED_OUTLIERS = 2
"""This many outliers at either end of a range don't widen it."""
UNBOUNDED = 1e30
UNIFORM_SHARE = 0.99


@dataclasses.dataclass(frozen=True, kw_only=True)
class Familiar:
    """The bounds within which the net may be trusted, for each input neuron."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    still: tuple[int, ...]
    """The most steps for which a value may stay the same. 0 means no limit."""
    rest_low: tuple[float, ...] = ()
    rest_high: tuple[float, ...] = ()
    """The ends of a narrow range in which an input may stay for ever. Empty if none rests."""
    length: int = 0
    """The steps of a typical sequence or series that was trained on. 0 for rows."""

    @classmethod
    def of(cls, values: np.ndarray, columns: Sequence[Column], lengths: np.ndarray | None) -> Self:
        """Fit the bounds to coded training inputs: rows, or sequences with these `lengths`."""
        owners = [(column, k) for column in columns for k in range(column.width)]
        is_measured = np.array([c.kind == "number" and not k for c, k in owners])
        bounds = np.tile([[-UNBOUNDED], [UNBOUNDED]], len(owners))
        ends = np.array([values.min(axis=0), values.max(axis=0)], float)
        for j in np.flatnonzero(is_measured):
            if len(owners[j][0].knots) > 2 and len(values) > 2 * IGNORED_OUTLIERS:
                ends[:, j] = np.sort(values[:, j])[[IGNORED_OUTLIERS, -1 - IGNORED_OUTLIERS]]
            bounds[:, j] = _bounds(owners[j][0], *ends[:, j])
        low, high = map(tuple, bounds.tolist())
        if lengths is None:
            return cls(low=low, high=high, still=(0,) * len(owners))
        runs = _runs(np.round(values * GRID), np.cumsum(lengths)[:-1])
        # A channel that stood still through a whole sequence is a setting, not a sensor.
        moves = (runs[np.cumsum(lengths) - 1] < np.maximum(lengths, 2)[:, None]).all(axis=0)
        rests = np.array([_resting_range(*pair) for pair in zip(values.T, runs.T, strict=True)]).T
        is_resting = (rests[0] <= values) & (values <= rests[1])
        longest, typical = np.where(is_resting, 1, runs).max(axis=0), int(np.median(lengths))
        # Where sequences are short, one that is still from end to end must still be caught.
        allowed = np.minimum(2 * longest + SPARE_STEPS, np.maximum(typical - 1, longest))
        still = np.where(moves & is_measured, allowed, 0)
        found = cls(low=low, high=high, still=tuple(still.tolist()), length=typical)
        if not is_resting[:, still > 0].any():
            return found
        rest_low, rest_high = map(tuple, rests.round(4).tolist())
        return dataclasses.replace(found, rest_low=rest_low, rest_high=rest_high)

    def check(self, inputs: int) -> None:
        rests = [self.rest_low, self.rest_high] if self.rest_low else []
        fields = np.array([self.low, self.high, self.still, *rests], float)
        if fields.shape[1] != inputs or not np.isfinite(fields).all() or self.length < 0:
            raise InputError("the ranges of the inputs make no sense")

    def outside(self, x: np.ndarray, starts: np.ndarray | int = 0) -> np.ndarray:
        """Return whether each coded row or step is unfamiliar. Sequences begin at `starts`."""
        unfamiliar = (x < np.array(self.low)) | (x > np.array(self.high))
        if (still := np.array(self.still)).any():
            is_stuck = (still > 0) & (_runs(x, starts) > still)
            if self.rest_low:
                is_stuck &= (x < np.array(self.rest_low)) | (x > np.array(self.rest_high))
            unfamiliar |= is_stuck
        return np.asarray(unfamiliar.any(axis=-1))


def _bounds(column: Column, least: float, greatest: float) -> tuple[float, float]:
    """Return bounds just inside the margin, so that a value the coding clipped is outside."""
    low, high = least - MARGIN * (greatest - least), greatest + MARGIN * (greatest - least)
    if column.low is not None and column.high is not None:
        margin = MARGIN * (column.high - column.low)
        low, high = column.coded(np.array([column.low - margin, column.high + margin]))
    low, high = min(low + 1 / GRID, least - 1 / GRID), max(high - 1 / GRID, greatest + 1 / GRID)
    return round(float(low), 4), round(float(high), 4)


def _resting_range(values: np.ndarray, runs: np.ndarray) -> tuple[float, float]:
    """Return the range around a channel's usual resting value, or an empty one if it is rare."""
    levels, counts = np.unique(np.round(values[runs > SPARE_STEPS] * GRID), return_counts=True)
    if counts.max(initial=0) < RESTING * len(values):
        return 1.0, 0.0
    return (levels[counts.argmax()] - 1) / GRID, (levels[counts.argmax()] + 1) / GRID


def _runs(values: np.ndarray, starts: np.ndarray | int) -> np.ndarray:
    """Return how many steps each value has been constant for. Sequences begin at `starts`."""
    is_new = np.ones(values.shape, bool)
    is_new[1:] = values[1:] != values[:-1]
    is_new[starts] = True
    steps = np.arange(len(values), dtype=np.int32)[:, None]
    return 1 + steps - np.maximum.accumulate(np.where(is_new, steps, 0), axis=0)


def flattened_if_unfamiliar(probabilities: np.ndarray, unfamiliar: np.ndarray) -> np.ndarray:
    """Make the unfamiliar rows' probabilities nearly uniform, keeping the classes' order."""
    flat = UNIFORM_SHARE / probabilities.shape[1] + (1 - UNIFORM_SHARE) * probabilities
    return np.where(unfamiliar[:, None], flat, probabilities)
