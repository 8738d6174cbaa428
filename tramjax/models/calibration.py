"""Turning a net's scores into probabilities, and moving its decisions to where those say."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
import scipy  # its parts load on first use, and take a third of a second

from tramjax.io.coding.columns import Column
from tramjax.io.coding.dataset import Dataset, or_ones
from tramjax.io.coding.encoding import Encoding
from tramjax.models.scores import Predictions, for_each_level, predictions_on, probabilities_of
from tramjax.nets.base import Net
from tramjax.nets.binary import GRID

FEWEST_FOR_OFFSETS = 40
MAX_OFFSET, MAX_MULTIPLE = 10, 10
"""The bounds on a class's own offset, and on the multiple of the log base rates."""
OFFSET_PRECISION = 10.0
"""The precision of the Gaussian that holds each class's own offset near 0."""
EVIDENCE = 2.0
"""The gain in log-likelihood that shows a net to have missed the base rates."""
FURTHEST_SHIFT = 2.0
"""An output's score is shifted by at most this many times the range of the scores seen."""


class Rates(NamedTuple):
    """The base rates of one column of classes."""

    shares: np.ndarray
    """Each level's share of all the answers."""
    favour: np.ndarray | float = 0.0
    """The log of the factor by which training weighted each level."""


def base_rates(data: Dataset) -> list[Rates]:
    def shares(column: Column, part: np.ndarray, weights: np.ndarray) -> np.ndarray:
        weights = np.broadcast_to(weights, data.scored.shape)[data.scored]
        sums = np.bincount(column.chosen(part), weights, len(column.levels))
        return np.maximum(sums / weights.sum(), 1e-9)

    plain, rates = or_ones(data.weights), []
    weighted = plain * or_ones(data.emphasis)
    for column, part in data.encoding.by_target(data.targets[data.scored]):
        true, aimed = shares(column, part, plain), shares(column, part, weighted)
        rates.append(Rates(true, np.log(aimed / true)))
    return rates


def calibrated_encoding(data: Dataset, net: Net) -> Encoding:
    """See `Dataset.calibrated`."""
    mask = data.holdout.mask
    is_held_out = bool(data.holdout.sizes[mask].any())
    return _calibrated(data, predictions_on(data, net, mask if is_held_out else ~mask), is_held_out)


def _calibrated(data: Dataset, found: list[Predictions], is_held_out: bool) -> Encoding:
    if data.encoding.real or not found:
        return data.encoding
    targets, count = tuple(map(calibrated_column, found, base_rates(data))), len(found[0].truth)
    return dataclasses.replace(data.encoding, targets=targets, held_out=count * is_held_out)


class Calibration(NamedTuple):
    """The net with its decisions moved to where the probabilities say, and their encoding."""

    net: Net
    encoding: Encoding
    shifts: list[np.ndarray]
    """For each target, what was added to its outputs' scores."""

    @classmethod
    def of(cls, data: Dataset, net: Net, found: list[Predictions], is_held_out: bool) -> Self:
        encoding = _calibrated(data, found, is_held_out)
        unshifted = cls(net, encoding, [np.zeros(size, np.float32) for size in encoding.groups])
        # A net of logic is fitted exactly, and may be proved right: it is left as it is.
        if encoding.real or not found or encoding.held_out < FEWEST_FOR_OFFSETS or data.is_exact:
            return unshifted
        shifts = list(map(_shift, found, encoding.targets, base_rates(data)))
        if (moved := net.shifted(np.concatenate(shifts))) is None:  # type: ignore[arg-type]
            return unshifted
        columns = tuple(map(_after_shift, encoding.targets, shifts))
        return cls(moved, dataclasses.replace(encoding, targets=columns), shifts)

    def applied(self, found: list[Predictions]) -> list[Predictions]:
        """Return the predictions of an uncalibrated net, as they would be with this calibration."""
        if self.encoding.real:
            return found
        moved = []
        for one, column, shift in zip(found, self.encoding.targets, self.shifts, strict=True):
            fields = one.fields + shift
            changes = {"fields": fields, "probabilities": probabilities_of(fields, column)}
            predicted = column.chosen(fields) if shift.any() else one.predicted
            moved.append(dataclasses.replace(one, predicted=predicted, **changes))
        return moved


def _after_shift(column: Column, shift: np.ndarray) -> Column:
    offsets = column.offsets - column.sharpness * for_each_level(shift[None])[0]
    return dataclasses.replace(column, offsets=tuple(offsets.tolist()))


def _shift(found: Predictions, column: Column, rates: Rates) -> np.ndarray:
    """Return the shift that makes the likeliest class win, with classes weighted as in training."""
    levels = (np.array(column.offsets) + rates.favour) / column.sharpness
    furthest = FURTHEST_SHIFT * np.ptp(for_each_level(found.fields)) or 1.0
    levels = np.maximum(levels - levels.max(), -furthest)
    shift = levels - levels.mean() if column.width > 1 else np.diff(levels)
    return (np.round(shift / GRID) * GRID).astype(np.float32)


def calibrated_column(found: Predictions, rates: Rates) -> Column:
    """Return the column with the factor and offsets that make the true classes likeliest.

    The offsets undo any balancing. Beyond that each is small, so that a few answers of a rare class
    add no noise, unless the answers show clearly that a multiple of the log base rates is missing.
    """
    fields, count, shares = for_each_level(found.fields), len(found.truth), rates.shares
    unit = 1 / (np.ptp(fields, axis=1).mean() or 1.0)
    logs = np.log(np.maximum(shares, 1e-6))
    logs -= logs.mean()
    # Held-out groups or days have classes in other shares than the whole, whose shares we want.
    weights = np.ones(count) if found.weights is None else found.weights
    seen = np.bincount(found.truth, weights, len(shares))
    weights = weights * (shares / np.maximum(seen, 1e-12))[found.truth]
    weights *= count / weights.sum()
    present = seen > 0 if (seen > 0).sum() > 1 else np.ones(len(shares), bool)
    # As if one more row had been wrong: else a faultless net would be infinitely sure.
    smoothing = 1 / (count + 1)
    one_hot = found.truth[:, None] == np.flatnonzero(present)
    targets = (1 - smoothing) * one_hot + smoothing / present.sum()
    seen_fields = unit * fields[:, present]

    # A solution is the factor, the multiple of the log base rates, and each class's own offset.
    def offsets_of(solution: np.ndarray) -> np.ndarray:
        return solution[1] * logs + solution[2:] - rates.favour

    def loss(solution: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = scipy.special.log_softmax(
            solution[0] * seen_fields + offsets_of(solution)[present], axis=1
        )
        residuals = weights[:, None] * (np.exp(log_probabilities) - targets)
        by_class = np.zeros(len(shares))
        by_class[present] = residuals.sum(axis=0)
        prior_gradient = OFFSET_PRECISION * solution[2:]
        gradient = np.array(
            [(residuals * seen_fields).sum(), by_class @ logs, *by_class + prior_gradient]
        )
        log_likelihood = weights @ (targets * log_probabilities).sum(axis=1)
        return prior_gradient @ solution[2:] / 2 - log_likelihood, gradient

    def fitted(multiple: float, own: float) -> "scipy.optimize.OptimizeResult":
        bounds = [(1e-4, 1e4), (-multiple, multiple), *[(-own, own)] * len(shares)]
        return scipy.optimize.minimize(
            loss, np.eye(len(bounds))[0], jac=True, method="L-BFGS-B", bounds=bounds
        )

    best = fitted(0, 0 if count < FEWEST_FOR_OFFSETS else MAX_OFFSET)
    if count >= FEWEST_FOR_OFFSETS:
        freer = fitted(MAX_MULTIPLE, MAX_OFFSET)
        best = freer if freer.fun < best.fun - EVIDENCE else best
    offsets = tuple(offsets_of(best.x).tolist())
    return dataclasses.replace(found.column, sharpness=float(best.x[0] * unit), offsets=offsets)
