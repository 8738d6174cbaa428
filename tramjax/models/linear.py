"""The linear baseline of recordings and series: a linear model on running averages of frames.

For classes it is linear discriminant analysis, and for numbers it is ridge regression.
"""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
import scipy  # its parts load on first use

from tramjax.io.coding.dataset import Dataset
from tramjax.io.coding.encoding import Coded, Encoding
from tramjax.nets.answers import Prediction
from tramjax.nets.front_end import frame_rows, hop_ends, hop_of, row_counts

SHRINKAGE, NOISE_FLOOR = 0.002, 0.01
"""A feature's variance within classes gains this share of its total variance, and this floor."""
RIDGE = 1e-4
UNSEEN_CLASS = -30.0
"""The log prior of a class that has no example."""


class Linear(NamedTuple):
    """A model whose scores are `weights @ averages + offset`, with a `LeakyNet`'s averages."""

    frame: int
    windows: tuple[int, ...]
    weights: np.ndarray
    offset: np.ndarray

    @classmethod
    def fit(
        cls, frame: int, windows: tuple[int, ...], x: np.ndarray, y: np.ndarray, encoding: Encoding
    ) -> Self:
        """Fit the model to rows of averages `x`, and their coded targets `y`."""
        if encoding.real:
            centred = x - x.mean(axis=0)
            covariance = centred.T @ centred / len(x) + RIDGE * np.eye(x.shape[1])
            weights = np.linalg.solve(covariance, centred.T @ y / len(x)).T
            return cls(frame, windows, weights, y.mean(axis=0) - weights @ x.mean(axis=0))
        columns = []
        for column, part in encoding.by_target(y):
            labels, classes = column.chosen(part), len(column.levels)
            means = means_of(x, labels, classes)
            shares = np.bincount(labels, None, classes) / len(x)
            weights = np.linalg.solve(covariance_within(x, labels), means.T).T
            priors = np.log(shares, np.full(classes, UNSEEN_CLASS), where=shares > 0)
            rows = np.column_stack([weights, priors - (weights * means).sum(axis=1) / 2])
            columns.append(
                rows - rows[shares > 0].mean(axis=0) if column.width > 1 else np.diff(rows, axis=0)
            )
        both = np.vstack(columns)
        return cls(frame, windows, both[:, :-1], both[:, -1])

    def scores(self, averages: np.ndarray) -> np.ndarray:
        return averages @ self.weights.T.astype(averages.dtype) + self.offset

    def predict(self, coded: Coded, at_end: bool) -> Prediction:
        """Predict as `Encoding.predict` does: at each step, or only `at_end` of each series."""
        frames = frames_of(coded, self.frame)
        steps = np.cumsum(coded.lengths) - 1 if at_end else np.arange(len(coded.values))
        scores = at_rows(self.scores(averaged(frames, self.windows)), coded, self.frame, steps)
        ones = np.ones(len(steps), np.int32)
        signs, numbers = np.where(scores >= 0, 1.0, -1.0), 1 + coded.ages[steps]
        return Prediction(outputs=signs, scores=scores, status=0 * ones, steps=numbers, period=ones)  # type: ignore[arg-type]


def means_of(x: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Return the mean row of each label. A label that doesn't occur gets the overall mean."""
    flags = scipy.sparse.csc_array(
        (np.ones(len(x)), labels, np.arange(len(x) + 1)), (count, len(x))
    )
    sizes = np.bincount(labels, minlength=count)[:, None]
    return np.where(sizes > 0, flags @ x / sizes.clip(1), x.mean(axis=0))


def covariance_within(x: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the within-class covariance, shrunk towards its diagonal if rows are few."""
    scatter = x - means_of(x, labels, labels.max() + 1)[labels]
    covariance = scatter.T @ scatter / len(x)
    scarcity = (x.shape[1] / len(x)) ** 2
    extra = scarcity * covariance.diagonal() + SHRINKAGE * x.var(axis=0)
    return (covariance + np.diag(extra)) / (1 + scarcity) + NOISE_FLOOR * np.eye(len(extra))


def averaged(frames: Coded, windows: tuple[int, ...]) -> np.ndarray:
    """Return a `LeakyNet`'s averages after each of these rows, window after window."""
    each = []
    for window in windows:
        # The recurrence y - (1 - share) y_before = share x is a system with two diagonals.
        shares = np.ldexp(np.float32(1), -np.minimum(np.frexp(frames.ages)[1], window))
        diagonals = np.stack([np.ones_like(shares), np.roll(shares, -1) - 1])
        given = shares[:, None] * frames.values
        each.append(scipy.linalg.solve_banded((1, 0), diagonals, given, check_finite=False))
    return np.hstack(each)


def frames_of(coded: Coded, frame: int) -> Coded:
    return Coded(frame_rows(coded.values, coded.lengths, frame), row_counts(coded.lengths, frame))


def rows_at(coded: Coded, frame: int, steps: np.ndarray) -> np.ndarray:
    """Return the row of `frames_of` that answers each of these steps; -1 before the first."""
    owners = np.searchsorted(coded.firsts, steps, "right") - 1
    counts = row_counts(coded.lengths, frame)
    done = (steps - coded.firsts[owners] + 1) // hop_of(frame)
    return np.where(done > 0, (np.cumsum(counts) - counts)[owners] + done - 1, -1)


def at_rows(values: np.ndarray, coded: Coded, frame: int, steps: np.ndarray) -> np.ndarray:
    """Return the frames' values at these steps, and zeros before the first frame."""
    return np.pad(values, ((0, 1), (0, 0)))[rows_at(coded, frame, steps)]


def in_frames(data: Dataset, frame: int) -> Dataset:
    """Return the cases with a row for each hop. In a log, a row has its last sample's target."""
    if frame == 1:
        return data
    recordings = data.recordings
    ends, rows = hop_ends(recordings.lengths, frame)[0], frames_of(recordings, frame).values
    lengths = np.diff(np.searchsorted(ends, np.cumsum(data.coded.lengths)), prepend=0)
    data = dataclasses.replace(data, coded=Coded(rows, lengths))
    if data.encoding.when == "last step":
        return data
    return dataclasses.replace(data, targets=data.targets[ends], scored=data.scored[ends])
