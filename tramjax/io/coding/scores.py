"""How good a net's answers are, and how sure it may be of them."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import scipy  # its parts load on first use, and take a third of a second

from tramjax.io.coding.columns import Column
from tramjax.io.coding.encoding import Encoding
from tramjax.io.reading.cells import Cells, is_gap
from tramjax.nets.answers import Prediction

Score = dict[str, float | None]

CONFIDENCE_BINS = 10
FEWEST_FOR_OFFSETS = 40
OFFSET_PRECISION = 10.0
"""Of the Gaussian that holds each class's own offset near 0."""
EVIDENCE = 2.0
"""The gain in log-likelihood that shows a net to have missed the base rates."""


class Rates(NamedTuple):
    """Of the levels of one column of classes."""

    shares: np.ndarray
    """Each one's share of all the answers."""
    favour: np.ndarray | float = 0.0
    """The log of the factor by which training weighed it."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Marks:
    """One target column's answers beside the true ones: numbers, or places among its levels."""

    column: Column
    said: np.ndarray
    truth: np.ndarray
    """A class that was not seen in training has a place past the last level."""
    fields: np.ndarray
    weights: np.ndarray | None = None
    chances: np.ndarray | None = None
    """Each level's probability, where the net has been calibrated."""
    places: np.ndarray | None = None
    """For steps of recordings: each one's row, and that of its recording's first step."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        arrays = {k for k, v in vars(parts[0]).items() if isinstance(v, np.ndarray)}
        whole = {name: np.concatenate([vars(part)[name] for part in parts]) for name in arrays}
        return dataclasses.replace(parts[0], **whole)  # type: ignore[arg-type]

    def rows(self, which: np.ndarray) -> Self:
        arrays = {k: v[which] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return dataclasses.replace(self, **arrays)

    def score(self, commonest: int | None = None) -> Score:
        """With the accuracy of always giving the `commonest` class, by default that of these."""
        if self.column.kind == "number":
            residual, variance = np.mean((self.said - self.truth) ** 2), self.truth.var()
            r2 = float(1 - residual / variance) if variance else None
            return {"count": len(self.truth), "r2": r2, "rmse": float(np.sqrt(residual))}
        right, sizes = self.said == self.truth, np.bincount(self.truth)
        hits, present = np.bincount(self.truth, right), sizes > 0
        given = np.bincount(self.said, minlength=len(sizes))[: len(sizes)]
        commonest = int(sizes.argmax()) if commonest is None else commonest
        error = None if self.chances is None else calibration_error(self.chances, self.truth)
        return {
            "count": len(self.truth),
            "accuracy": float(right.mean()),
            "balanced_accuracy": float((hits[present] / sizes[present]).mean()),
            "macro_f1": float((2 * hits[present] / (sizes + given)[present]).mean()),
            "commonest_accuracy": float((self.truth == commonest).mean()),
            "calibration_error": error,
        } | ({} if self.places is None else self._noticing(self.places))

    def spells(self) -> np.ndarray:
        """For each answer, the number of its spell: a recording's steps with one true class."""
        if self.places is None:
            return np.arange(len(self.truth))
        order = np.argsort(self.places[:, 0])
        pairs = np.column_stack([self.truth, self.places[:, 1]])[order]
        changes = np.diff(pairs, axis=0, prepend=-1).any(axis=1)
        return (np.cumsum(changes) - 1)[np.argsort(order)]

    def _noticing(self, places: np.ndarray) -> Score:
        """Of the changes of class: how many the net follows before the next, and how soon."""
        rows = pd.DataFrame(places, columns=["row", "recording"])
        rows["right"] = rows.row.where(self.said == self.truth)
        spells = rows.groupby(self.spells()).min()
        delays = (spells.right - spells.row)[spells.recording.duplicated()]
        noticed = int(delays.count())
        delay = float(delays.median()) if noticed else None
        return {"changes": len(delays), "noticed": noticed, "delay": delay}


def places_of(rows: np.ndarray, prediction: Prediction, encoding: Encoding) -> np.ndarray | None:
    """`Marks.places`, for the answers to these rows."""
    if encoding.when != "each step":
        return None
    return np.column_stack([rows, rows - prediction.steps + 1])


def calibration_error(chances: np.ndarray, truth: np.ndarray) -> float:
    """The mean gap between the likeliest class's probability and how often it is right, in bins."""
    confidence, right = chances.max(axis=1), chances.argmax(axis=1) == truth
    bins = np.minimum(confidence * CONFIDENCE_BINS, CONFIDENCE_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(truth))


def values_of(prediction: Prediction, encoding: Encoding) -> np.ndarray:
    """What `Encoding.decode` reads."""
    return np.asarray(encoding.head.read(prediction))


def marks_against(
    cells: Cells, column: Column, values: np.ndarray, fields: np.ndarray, places: np.ndarray | None
) -> Marks:
    """Against a file's own column. Rows that have no answer there don't count."""
    if column.kind == "number":
        truth = column.numbers(cells, gaps=True)
        known = np.isfinite(truth)
    else:
        truth = column.places(cells)
        known = (truth >= 0) | ~cells.each(is_gap)
        truth = np.where(truth < 0, len(column.levels) + cells.distinct[0], truth)
    chances = None if column.sharpness is None else probabilities(fields, column)
    said = column.read(values)
    marks = Marks(
        column=column, said=said, truth=truth, fields=fields, chances=chances, places=places
    )
    return marks.rows(known)


def probabilities(fields: np.ndarray, column: Column) -> np.ndarray:
    """A column for each level."""
    offsets = np.array(column.offsets or 0.0)
    return scipy.special.softmax(
        (column.sharpness or 1.0) * for_each_level(fields) + offsets, axis=1
    )


def for_each_level(fields: np.ndarray) -> np.ndarray:
    """A lone neuron's field is the second level's lead over the first."""
    fields = np.asarray(fields, float)
    return fields if fields.shape[1] > 1 else np.hstack([-fields / 2, fields / 2])


def calibrated(
    encoding: Encoding, marks: Sequence[Marks], rates: Sequence[Rates], is_held_out: bool
) -> Encoding:
    if encoding.real or not marks:
        return encoding
    targets, count = tuple(map(calibrated_column, marks, rates)), len(marks[0].truth)
    return dataclasses.replace(encoding, targets=targets, held_out=count * is_held_out)


def calibrated_column(marks: Marks, rates: Rates) -> Column:
    """With the factor and the offsets on the fields that make the true classes likeliest.

    The offsets undo any balancing. Beyond that each is small, so that a few answers of a rare class
    add no noise, unless the answers show clearly that a multiple of the log base rates is missing.
    """
    fields, count, shares = for_each_level(marks.fields), len(marks.truth), rates.shares
    unit = 1 / (np.ptp(fields, axis=1).mean() or 1.0)
    logs = np.log(np.maximum(shares, 1e-6))
    logs -= logs.mean()
    # Held-out groups or days have classes in other shares than the whole, whose shares we want.
    weights = np.ones(count) if marks.weights is None else marks.weights
    seen = np.bincount(marks.truth, weights, len(shares))
    weights = weights * (shares / np.maximum(seen, 1e-12))[marks.truth]
    weights *= count / weights.sum()
    present = seen > 0 if (seen > 0).sum() > 1 else np.ones(len(shares), bool)
    # As if one more row had been wrong: else a faultless net would be infinitely sure.
    doubt = 1 / (count + 1)
    wanted = (1 - doubt) * (marks.truth[:, None] == np.flatnonzero(present)) + doubt / present.sum()
    seen_fields = unit * fields[:, present]

    def offsets_of(found: np.ndarray) -> np.ndarray:
        return found[1] * logs + found[2:] - rates.favour

    def loss(found: np.ndarray) -> tuple[float, np.ndarray]:
        said = scipy.special.log_softmax(
            found[0] * seen_fields + offsets_of(found)[present], axis=1
        )
        excess, by_class = weights[:, None] * (np.exp(said) - wanted), np.zeros(len(shares))
        by_class[present] = excess.sum(axis=0)
        pull = OFFSET_PRECISION * found[2:]
        slope = np.array([(excess * seen_fields).sum(), by_class @ logs, *by_class + pull])
        return pull @ found[2:] / 2 - weights @ (wanted * said).sum(axis=1), slope

    def fitted(multiple: float, own: float) -> "scipy.optimize.OptimizeResult":
        bounds = [(1e-4, 1e4), (-multiple, multiple), *[(-own, own)] * len(shares)]
        return scipy.optimize.minimize(
            loss, np.eye(len(bounds))[0], jac=True, method="L-BFGS-B", bounds=bounds
        )

    best = fitted(0, 0 if count < FEWEST_FOR_OFFSETS else 10)
    if count >= FEWEST_FOR_OFFSETS and (freer := fitted(10, 10)).fun < best.fun - EVIDENCE:
        best = freer
    offsets = tuple(offsets_of(best.x).tolist())
    return dataclasses.replace(marks.column, sharpness=float(best.x[0] * unit), offsets=offsets)
