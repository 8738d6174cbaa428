"""Where each class lies among a leaky net's pooled values.

An input that is far from every class's mean is unfamiliar, and a device is taught by moving the
means. Distances are measured after one whitening, of the scatter within each group's classes.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy  # its parts load on first use
from jaxtyping import Array

from tramjax.io.coding.dataset import Dataset
from tramjax.io.coding.steps import run_steps
from tramjax.models.folds import folds_of, groups_of, sampled
from tramjax.models.linear import covariance_within, means_of
from tramjax.nets.leaky import ClassMeans, Kept, LeakyNet, LeakyNetState

MOST_VALUES = 256
"""The most pooled values for which a chip's sums stay in 32 bits."""
FAMILIAR_SHARE, MARGIN = 0.99, 1.5
"""A limit is this quantile of the held-out squared distances in the median fold, times a margin."""
LEAST_LIMIT = 4
"""The least limit, per value. One machine's recordings may agree far better than a new one's."""
NEURONS_LEAD, NEURONS_GAIN = 0.5, 0.02
"""The neurons have learnt the held-out answers, and cost a chip much. So they must cut teaching's
error to this share, and by this much more."""
SHARPNESSES = np.geomspace(1 / 256, 1, 17)


class _Candidate(NamedTuple):
    kept: Kept
    known: ClassMeans
    error: float
    """The error when each held-out group is taught its earlier answers and tested on the rest."""


def with_class_means(net: LeakyNet, data: Dataset, cases: np.ndarray) -> LeakyNet:
    """Return the net with class means from the flagged cases, in frames if it reads them.

    The neurons' means are kept beside the inputs' averages only if teaching then does better.
    """
    folds, recordings = folds_of(data, cases), data.recordings
    is_series = data.encoding.when == "last step"
    answers = np.flatnonzero(data.scored & (folds >= 0))
    rows = np.cumsum(recordings.lengths)[answers] - 1 if is_series else answers
    is_warm = np.flatnonzero(recordings.ages[rows] + 1 >= net.warm_up)
    answers, rows = (a[sampled(is_warm)] for a in (answers, rows))
    inputs = len(net.windows) * net.features
    if len(np.unique(folds[answers])) < 2 or min(inputs, net.hidden) > MOST_VALUES:
        return net
    both = net.replace(frame=1, kept="both")
    values = run_steps(both, recordings, _pooled, only=rows)[1].astype(float)
    column, groups = data.encoding.targets[0], groups_of(data)
    labels = column.chosen(data.targets[answers])
    choices: dict[Kept, np.ndarray] = {"inputs": values[:, :inputs], "both": values}
    choices = {kept: x for kept, x in choices.items() if x.shape[1] <= MOST_VALUES}
    found = [
        _candidate(
            kept,
            x,
            net.replace(kept=kept).novelty_size,
            labels,
            len(column.levels),
            groups[answers],
            folds[answers],
        )
        for kept, x in (choices or {"neurons": values[:, inputs:]}).items()
    ]
    best = found[-1] if found[-1].error < NEURONS_LEAD * found[0].error - NEURONS_GAIN else found[0]
    return net.replace(kept=best.kept, class_means=best.known)


def _pooled(net: LeakyNet, state: LeakyNetState, scores: Array, number: Array) -> Array:
    return net.pooled(state)


def _candidate(
    kept: Kept,
    x: np.ndarray,
    novelty_size: int,
    labels: np.ndarray,
    classes: int,
    groups: np.ndarray,
    folds: np.ndarray,
) -> _Candidate:
    group_classes = pd.factorize(groups * classes + labels)[0]
    nearest, taught = np.full(len(x), np.nan), np.full((len(x), classes), np.inf)
    ranks = pd.Series(group_classes).groupby([group_classes, folds]).rank("first", pct=True)
    is_lesson = ranks.to_numpy() <= 0.5
    for held_out in (folds == fold for fold in np.unique(folds)):
        whitened = x @ _whitening(x[~held_out], group_classes[~held_out]).T
        is_known = held_out & np.isin(labels, labels[~held_out])
        nearest[is_known] = _distances(
            whitened[:, :novelty_size], labels, classes, ~held_out, is_known
        ).min(axis=1)
        for own in (held_out & (groups == group) for group in np.unique(groups[held_out])):
            queries = own & ~is_lesson & np.isin(labels, labels[own & is_lesson])
            if queries.any():
                taught[queries] = _distances(whitened, labels, classes, own & is_lesson, queries)
    queries, whitening = np.isfinite(taught).any(axis=1), _whitening(x, group_classes)
    if not queries.any() or np.isnan(nearest).all():  # the classes are too scarce to hold any out
        whitened, queries = x @ whitening.T, np.ones(len(x), bool)
        taught = _distances(whitened, labels, classes, queries, queries)
        nearest = _distances(whitened[:, :novelty_size], labels, classes, queries, queries).min(
            axis=1
        )
    taught, truth = taught[queries], labels[queries]

    def log_loss(sharpness: float) -> float:
        logs = scipy.special.log_softmax(-sharpness * taught, axis=1)
        return -logs[np.arange(len(truth)), truth].mean()

    known = {
        "whitening": whitening,
        "means": means_of(x, labels, classes) @ whitening.T,
        "limit": max(_limit(nearest, folds), LEAST_LIMIT * novelty_size),
        "taught_limit": _limit(taught.min(axis=1), folds[queries]),
        "sharpness": min(SHARPNESSES, key=log_loss),
    }
    arrays: ClassMeans = {name: np.asarray(a, np.float32) for name, a in known.items()}  # type: ignore[assignment]
    return _Candidate(kept, arrays, (taught.argmin(axis=1) != truth).mean())


def _limit(distances: np.ndarray, folds: np.ndarray) -> float:
    """Return the distance threshold: a median over folds, so that one odd group can't widen it."""
    return MARGIN * pd.Series(distances).groupby(folds).quantile(FAMILIAR_SHARE).median()


def _whitening(x: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.tril(np.linalg.inv(np.linalg.cholesky(covariance_within(x, labels))))


def _distances(
    whitened: np.ndarray, labels: np.ndarray, classes: int, lessons: np.ndarray, queries: np.ndarray
) -> np.ndarray:
    """Return squared distances from `queries` to the class means of `lessons`; inf if none."""
    means, rows = means_of(whitened[lessons], labels[lessons], classes), whitened[queries]
    squares = (rows**2).sum(axis=1)[:, None] - 2 * rows @ means.T + (means**2).sum(axis=1)
    return np.where(np.bincount(labels[lessons], minlength=classes) > 0, squares, np.inf)
