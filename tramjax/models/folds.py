"""The folds of one training set of recordings or series, and the errors of held-out scores."""

from typing import Any

import numpy as np
import pandas as pd
import scipy  # its parts load on first use

from tramjax.io.coding.dataset import Dataset
from tramjax.io.coding.encoding import Coded
from tramjax.models.scores import for_each_level

FOLDS = 3
SAMPLE = 2**14
"""About this many answers, evenly spread, fit the linear models and judge the candidates."""
TEMPERATURES = np.geomspace(1 / 64, 4, 17)


def sampled(answers: np.ndarray) -> np.ndarray:
    return answers[:: len(answers) // SAMPLE | 1]


def folds_of(data: Dataset, cases: np.ndarray) -> np.ndarray:
    """Return each answer's fold, or -1 outside the flagged cases. Groups are never split.

    If the cases are all one group, the answers of each class are cut in time.
    """
    turns, sizes = data.holdout.group_ranks, data.holdout.sizes * cases
    totals = np.bincount(turns, sizes)
    by_case = (FOLDS * (totals.cumsum() - totals / 2) // totals.sum())[turns].clip(0, FOLDS - 1)
    by_case = np.where(cases, by_case.astype(int), -1)
    folds = by_case if data.encoding.when == "last step" else np.repeat(by_case, data.coded.lengths)
    if len(np.unique(by_case[sizes > 0])) > 1:
        return folds
    labels = data.encoding.targets[0].chosen(data.targets[:, : data.encoding.groups[0]])
    labels = np.where(data.scored, 0 if data.encoding.real else labels, -1)
    for own in ((labels == label) & (folds >= 0) for label in np.unique(labels)):
        folds[own] = FOLDS * np.arange(own.sum()) // max(own.sum(), 1)
    return folds


def groups_of(data: Dataset) -> np.ndarray:
    """Return the number of each answer's group, which is 0 for all if the data have no groups."""
    groups = data.holdout.group_ranks * data.holdout.in_groups
    return groups if data.encoding.when == "last step" else np.repeat(groups, data.coded.lengths)


def runs_in(coded: Coded, folds: np.ndarray) -> Coded:
    """Return the recordings, cut wherever the fold of their rows changes."""
    begins = (np.diff(folds, prepend=-2) != 0) | (coded.ages == 0)
    return Coded(coded.values, np.diff(np.flatnonzero(begins), append=len(folds)))


class Folds:
    """Cross-validation folds. Methods take out-of-fold scores, a row for each of `answers`."""

    def __init__(self, data: Dataset, cases: np.ndarray, answers: np.ndarray) -> None:
        self.encoding, self.of_all = data.encoding, folds_of(data, cases)
        self.is_kept = self.of_all[answers] >= 0
        self.answers = answers[self.is_kept]
        self.truth, self.of_each = data.targets[self.answers], self.of_all[self.answers]
        self.numbers = np.unique(self.of_each)
        self.groups = groups_of(data)[self.answers]

    def held_out(self, each: list[Any], folds: np.ndarray) -> np.ndarray:
        """Merge the folds' arrays, taking each row from the array of its own fold."""
        return np.select([folds[:, None] == k for k in self.numbers], each)

    def errors(self, scores: np.ndarray) -> np.ndarray:
        if self.encoding.real:
            return ((scores - self.truth) ** 2).mean(axis=1)
        return np.mean(
            [column.chosen(given) != true for column, given, true in self._columns(scores)], axis=0
        )

    def error(self, scores: np.ndarray) -> float:
        return float(self.errors(scores).mean())

    def holds_across_groups(self, better: np.ndarray, worse: np.ndarray) -> bool:
        """Say whether a lead is over two standard errors of the groups' leads, if there are any."""
        leads = pd.Series(self.errors(worse) - self.errors(better)).groupby(self.groups).mean()
        return len(leads) < 2 or bool(leads.mean() > 2 * leads.sem())

    def log_loss(self, scores: np.ndarray) -> float:
        """Return the mean negative log-likelihood, summed over the targets; 0 for numbers."""
        total = 0.0
        for _, given, true in [] if self.encoding.real else self._columns(scores):
            logs = scipy.special.log_softmax(for_each_level(given), axis=1)
            total -= logs[np.arange(len(logs)), true].mean()
        return total

    def temperature(self, scores: np.ndarray) -> float:
        """Return the factor that turns scores into log-odds."""
        if self.encoding.real:
            return 1.0
        return float(min(TEMPERATURES, key=lambda factor: self.log_loss(factor * scores)))

    def _columns(self, scores: np.ndarray) -> list[tuple[Any, np.ndarray, np.ndarray]]:
        """Return each target column, with its scores and its true classes."""
        pairs = zip(*map(self.encoding.by_target, (scores, self.truth)), strict=True)
        return [(column, given, column.chosen(true)) for (column, given), (_, true) in pairs]
