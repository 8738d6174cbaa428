"""Which cases are held out of training, so that a score on them can be believed.

Cases that would give each other away form a group, which is never split: the copies of a case, or
all the cases of one person. Groups stand in a queue, and every held-out part is a slice of it.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

SHARE = 0.15
FOLDS = 5
FEWEST_TO_SCORE = 20
"""The fewest answers on which a score means anything."""
FEWEST_TO_VALIDATE = 100
"""The fewest answers to hold any out by default: with fewer, luck would choose the net."""
FEW_GROUPS, FEW_ANSWERS = 2000, 10_000
"""Folds are used below these numbers of groups and answers, where one test set is too small."""
RARE = 100
"""A class with fewer cases is as scarce as a small table, however many the others are."""
FEWEST_TO_STRATIFY = 40
TIME_BLOCKS = 64
KEEPING_ROUNDS = 3


class Split(NamedTuple):
    """Flags on the cases of a training set, a validation set and a test set."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


@dataclasses.dataclass(frozen=True, kw_only=True)
class Holdout:
    group_ranks: np.ndarray
    """The place of each case's group in the queue. The first are held out first."""
    sizes: np.ndarray
    """Each case's number of known answers."""
    basis: str = ""
    """What the groups or their order are, in words."""
    in_time: bool = False
    """Whether the queue runs from the latest group to the earliest."""
    in_groups: bool = False
    share: float = 0.0
    """The share of the answers that `mask` holds out."""
    by_folds: bool = False

    @classmethod
    def of(
        cls,
        groups: np.ndarray,
        sizes: np.ndarray,
        share: float | None,
        *,
        strata: np.ndarray | None = None,
        times: np.ndarray | None = None,
        basis: str = "",
        every_stratum: bool = False,
    ) -> Self:
        """Order the `groups`, one number per case, so that any slice is stratified.

        With `every_stratum`, the default share grows, to twice at most, until it has one of each.
        """
        groups = pd.factorize(groups)[0]
        count, total, least = groups.max() + 1, int(sizes.sum()), 0.0
        if times is not None:  # the copies of an early case stay with it, and so do gaps
            depth = -pd.Series(times).fillna(-np.inf).groupby(groups).min().to_numpy()
        else:
            frame = pd.DataFrame({"size": np.bincount(groups, sizes), "stratum": 0})
            if strata is not None and (every_stratum or count >= FEWEST_TO_STRATIFY):
                frame["stratum"] = pd.Series(strata).groupby(groups).first()
            alike = frame.sample(frac=1, random_state=0).groupby("stratum")["size"]
            depth = ((alike.cumsum() - frame["size"] / 2) / alike.transform("sum")).to_numpy()
            if every_stratum:
                last = pd.Series(depth).groupby(frame["stratum"]).min().max()
                least = min(frame["size"][depth <= last].sum() / total, 2 * SHARE)
        is_scarce = count < FEW_GROUPS or (
            strata is not None and np.unique(strata, return_counts=True)[1].min() < RARE
        )
        by_folds = share is None and FEWEST_TO_SCORE <= total < FEW_ANSWERS and is_scarce
        if share is None:
            share = max(SHARE, least) if total >= FEWEST_TO_VALIDATE else 0
        return cls(
            group_ranks=np.argsort(np.argsort(depth, kind="stable"))[groups],
            sizes=sizes,
            basis=basis,
            in_time=times is not None,
            share=share if count > 1 else 0,
            by_folds=by_folds and count > 2,
        )

    @property
    def mask(self) -> np.ndarray:
        """Flags on the one part that is held out where there are no folds."""
        return self.group_ranks < self._edge(self.share) if self.share else self.group_ranks < 0

    @property
    def task_groups(self) -> np.ndarray | None:
        """Each case's group or block of time for a task, or None if the cases are independent."""
        if self.in_time:
            return (self.group_ranks * TIME_BLOCKS // (self.group_ranks.max() + 1)).astype(np.int32)
        return self.group_ranks.astype(np.int32) if self.in_groups else None

    def keeping(self, levels: Sequence[tuple[np.ndarray, np.ndarray]]) -> Self:
        """Return the queue reordered so that each level has a case in the training set.

        `levels` has, for each column of levels, every cell's level and the case that it belongs to.
        """
        holdout = self
        # Groups that move up into the holdout may have the last cases of other levels.
        for _ in range(KEEPING_ROUNDS if self.share else 0):
            holdout_mask, group_ranks = holdout.mask, holdout.group_ranks.copy()
            for places, owners in levels:
                codes = places + 1  # a level that is unseen has the place -1
                if (lost := np.bincount(codes, ~holdout_mask[owners])[codes] == 0).any():
                    needed = owners[lost][np.unique(places[lost], return_index=True)[1]]
                    group_ranks[np.isin(group_ranks, group_ranks[needed])] += len(group_ranks)
            if (group_ranks == holdout.group_ranks).all():
                break
            holdout = dataclasses.replace(
                holdout, group_ranks=np.unique(group_ranks, return_inverse=True)[1]
            )
        return holdout

    def splits(self, validates: bool, is_tested: bool) -> list[Split]:
        """Return the split for the net that is kept, and then one for each fold.

        Args:
            validates: whether training needs held-out cases, to choose its iteration or its seed.
            is_tested: whether a file of the user's gives the score.
        """
        mask, nothing = self.mask, self.group_ranks < 0
        if not self.by_folds:
            if not validates:
                return [Split(~mask, nothing, mask)]
            test = nothing if is_tested else mask & (self.group_ranks < self._edge(self.share / 2))
            return [Split(~mask, mask & ~test, test)]
        validates = validates and self.share > 0
        splits = [Split(~mask, mask, nothing) if validates else Split(~nothing, nothing, nothing)]
        # In time, the folds share the later half, and each learns only from what came before it.
        span, groups = 0.5 if self.in_time else 1, self.group_ranks.max() + 1
        edges = {self._edge(span * k / FOLDS) for k in range(1, FOLDS + 1)}
        for first, end in itertools.pairwise(sorted({0, *edges, *[groups] * (not self.in_time)})):
            test = (first <= self.group_ranks) & (self.group_ranks < end)
            rest = self.group_ranks >= end if self.in_time else ~test
            after, left = (self.group_ranks - end) % groups, len(np.unique(self.group_ranks[rest]))
            validation = (
                rest & (after < min(math.ceil(SHARE * left), left - 1)) if validates else nothing
            )
            splits.append(Split(rest & ~validation, validation, test))
        return splits

    def _edge(self, share: float) -> int:
        """Return how many groups hold about this share of the answers.

        That is at least one, and all of them only if the share is 1.
        """
        ends = np.cumsum(np.bincount(self.group_ranks, self.sizes))
        if share >= 1:
            return len(ends)
        return min(1 + int(np.abs(ends - share * ends[-1]).argmin()), len(ends) - 1)
