"""A net's predictions beside the true answers, and their scores."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import jax
import numpy as np
import pandas as pd
import scipy  # its parts load on first use, and take a third of a second

from tramjax.io.coding.columns import Column
from tramjax.io.coding.dataset import Dataset
from tramjax.io.coding.encoding import Encoding
from tramjax.io.reading.cells import Cells, is_gap
from tramjax.models.linear import Linear
from tramjax.nets.answers import Prediction
from tramjax.nets.base import Net
from tramjax.records import take

Score = dict[str, float | None]

CONFIDENCE_BINS = 10


@dataclasses.dataclass(frozen=True, kw_only=True)
class Predictions:
    """One target column's answers beside the true ones: numbers, or places among its levels."""

    column: Column
    predicted: np.ndarray
    truth: np.ndarray
    """The true answers. A class unseen in training has an index past the last level."""
    fields: np.ndarray
    weights: np.ndarray | None = None
    probabilities: np.ndarray | None = None
    """Each level's probability, where the net has been calibrated."""
    places: np.ndarray | None = None
    """The row of each step of a recording, and the row of that recording's first step."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        arrays = {k for k, v in vars(parts[0]).items() if isinstance(v, np.ndarray)}
        whole = {name: np.concatenate([vars(part)[name] for part in parts]) for name in arrays}
        return dataclasses.replace(parts[0], **whole)  # type: ignore[arg-type]

    def rows(self, which: np.ndarray) -> Self:
        arrays = {k: v[which] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return dataclasses.replace(self, **arrays)

    def score(self, commonest: int | None = None) -> Score:
        """Return the scores. The baseline always answers `commonest`, by default the mode here."""
        if self.column.kind == "number":
            mse, variance = np.mean((self.predicted - self.truth) ** 2), self.truth.var()
            r2 = float(1 - mse / variance) if variance else None
            return {"count": len(self.truth), "r2": r2, "rmse": float(np.sqrt(mse))}
        right, sizes = self.predicted == self.truth, np.bincount(self.truth)
        hits, present = np.bincount(self.truth, right), sizes > 0
        given = np.bincount(self.predicted, minlength=len(sizes))[: len(sizes)]
        commonest = int(sizes.argmax()) if commonest is None else commonest
        error = (
            None
            if self.probabilities is None
            else calibration_error(self.probabilities, self.truth)
        )
        return {
            "count": len(self.truth),
            "accuracy": float(right.mean()),
            "balanced_accuracy": float((hits[present] / sizes[present]).mean()),
            "macro_f1": float((2 * hits[present] / (sizes + given)[present]).mean()),
            "commonest_accuracy": float((self.truth == commonest).mean()),
            "calibration_error": error,
        } | ({} if self.places is None else self._change_scores(self.places))

    def spells(self) -> np.ndarray:
        """Return the number of each answer's spell: a run of one true class in one recording."""
        if self.places is None:
            return np.arange(len(self.truth))
        order = np.argsort(self.places[:, 0])
        pairs = np.column_stack([self.truth, self.places[:, 1]])[order]
        changes = np.diff(pairs, axis=0, prepend=-1).any(axis=1)
        return (np.cumsum(changes) - 1)[np.argsort(order)]

    def _change_scores(self, places: np.ndarray) -> Score:
        """Return how many changes of class the net follows before the next, and how soon."""
        rows = pd.DataFrame(places, columns=["row", "recording"])
        rows["right"] = rows.row.where(self.predicted == self.truth)
        spells = rows.groupby(self.spells()).min()
        delays = (spells.right - spells.row)[spells.recording.duplicated()]
        noticed = int(delays.count())
        delay = float(delays.median()) if noticed else None
        order = np.argsort(places[:, 0])
        false = false_changes(self.predicted[order], self.truth[order], places[order, 1])
        return {"changes": len(delays), "noticed": noticed, "delay": delay, "false_changes": false}


def false_changes(given: np.ndarray, truth: np.ndarray, recordings: np.ndarray) -> int:
    """Count the answer's changes, other than when it first reaches a spell's true class."""
    begins = np.diff(recordings, prepend=-1) != 0
    spells, right = np.cumsum(begins | (np.diff(truth, prepend=-1) != 0)), given == truth
    is_false = (np.diff(given, prepend=-1) != 0) & ~begins
    is_false[np.flatnonzero(right)[np.diff(spells[right], prepend=0) > 0]] = False
    return int(is_false.sum())


def places_of(rows: np.ndarray, prediction: Prediction, encoding: Encoding) -> np.ndarray | None:
    """Return `Predictions.places` for the answers to these rows."""
    if encoding.when != "each step":
        return None
    return np.column_stack([rows, rows - prediction.steps + 1])


def calibration_error(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """Return the expected calibration error: the mean gap of confidence and accuracy, in bins."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth
    bins = np.minimum(confidence * CONFIDENCE_BINS, CONFIDENCE_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(truth))


def values_of(prediction: Prediction, encoding: Encoding) -> np.ndarray:
    """Return the output values that `Encoding.decode` reads."""
    return np.asarray(encoding.head.read(prediction))


def predictions_on(data: Dataset, net: Net | Linear, chosen: np.ndarray) -> list[Predictions]:
    """Return the net's predictions on the flagged cases of a dataset, for each target."""
    encoding = data.encoding
    # Where cases are few, answering all of them costs less than compiling for each fold.
    run = np.flatnonzero(chosen | data.holdout.by_folds)
    if isinstance(net, Linear):
        prediction = net.predict(data.coded_of(run), encoding.when == "last step")
    else:
        prediction = encoding.predict(net, data.coded_of(run), jax.random.key(0))
    answers = data.answers_of(run)
    counted = data.scored[answers] & np.isin(answers, data.answers_of(np.flatnonzero(chosen)))
    prediction, answers = take(prediction, counted), answers[counted]
    arrays = values_of(prediction, encoding), data.targets[answers], prediction.scores
    return [
        Predictions(
            column=column,
            predicted=column.read(values),
            truth=column.read(truth),
            fields=fields,
            weights=None if data.weights is None else data.weights[answers],
            places=places_of(answers, prediction, encoding),
        )
        for (column, values), (_, truth), (_, fields) in zip(
            *map(encoding.by_target, arrays), strict=True
        )
    ]


def predictions_against(
    cells: Cells,
    column: Column,
    values: np.ndarray,
    fields: np.ndarray,
    places: np.ndarray | None,
    chosen: np.ndarray | None,
) -> Predictions:
    """Pair predictions with a file's own column, leaving out rows that have no answer there."""
    if column.kind == "number":
        truth = column.numbers(cells, gaps=True)
        known = np.isfinite(truth)
    else:
        truth = column.places(cells)
        known = (truth >= 0) | ~cells.blanked(column.missing).each(is_gap)
        truth = np.where(truth < 0, len(column.levels) + cells.distinct[0], truth)
    probabilities = None if column.sharpness is None else probabilities_of(fields, column)
    predicted = column.read(values)
    found = Predictions(
        column=column,
        predicted=predicted,
        truth=truth,
        fields=fields,
        probabilities=probabilities,
        places=places,
    )
    return found.rows(known if chosen is None else known & chosen)


def probabilities_of(fields: np.ndarray, column: Column) -> np.ndarray:
    """Return the calibrated probabilities, with a column for each level."""
    offsets = np.array(column.offsets or 0.0)
    return scipy.special.softmax(
        (column.sharpness or 1.0) * for_each_level(fields) + offsets, axis=1
    )


def for_each_level(fields: np.ndarray) -> np.ndarray:
    """Return a field for each level. A lone neuron's is the second level's lead over the first."""
    fields = np.asarray(fields, float)
    return fields if fields.shape[1] > 1 else np.hstack([-fields / 2, fields / 2])
