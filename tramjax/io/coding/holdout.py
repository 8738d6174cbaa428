"""Which cases are held out of training, so that a score on them can be believed.

Cases that would give each other away form a unit, which is never parted: the copies of a case, or
a whole group. Units stand in one queue, and every held-out part is a stretch of it.
"""

import dataclasses
import itertools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from tramjax.io.coding.kinds import is_named_as_id, moments
from tramjax.io.reading.cells import Cells
from tramjax.io.reading.sheet import Sheet

SHARE = 0.15
FOLDS = 5
FEWEST_TO_SCORE = 20
"""With fewer answers, a score would say nothing."""
FEWEST_TO_CHOOSE = 100
"""With fewer answers, the held-out ones would choose a net by luck."""
FEW_UNITS, FEW_ANSWERS = 2000, 10_000
"""Under both of these, one held-out part is too small to score on, and folds are affordable."""
RARE = 100
"""A class with fewer cases is as scarce as a small table, however many the others are."""
FEWEST_TO_STRATIFY = 40
STRETCHES = 64
FEWEST_GROUPS, FEWEST_UNNAMED_GROUPS, FEWEST_TIMES = 3, 8, 10
_GROUP_NAME = re.compile(
    r"(subj(ect)?|patient|person|participant|volunteer|user|speaker|writer|author|customer|client"
    r"|student|player|driver|animal|household|machine|device|engine|session|recording)s?"
    r"([ ._-]?(id|no|nr|num|number|name|code|#))?",
    re.IGNORECASE,
)
_TIME_NAME = re.compile(
    r"(.*[ ._-])?(date|time|timestamp|datetime|epoch|day|year)|t", re.IGNORECASE
)
_OTHER_DATE = re.compile(r"birth|born|(?<![a-z])dob(?![a-z])|expir|built|founded", re.IGNORECASE)
"""Such a date doesn't say when its row was recorded."""


class Round(NamedTuple):
    """One training: flags on the cases that it learns, that choose its net, and that score it."""

    learns: np.ndarray
    chooses: np.ndarray
    scores: np.ndarray


@dataclasses.dataclass(frozen=True, kw_only=True)
class Holdout:
    turns: np.ndarray
    """The place of each case's unit in the queue. The first are held out first."""
    sizes: np.ndarray
    """Each case's number of known answers."""
    basis: str = ""
    """What the units or their order are, in words."""
    in_time: bool = False
    """Whether the queue runs from the latest unit to the earliest."""
    in_groups: bool = False
    share: float = 0.0
    """Of the answers, how many `held` takes."""
    by_folds: bool = False

    @classmethod
    def of(
        cls,
        units: np.ndarray,
        sizes: np.ndarray,
        share: float | None,
        *,
        strata: np.ndarray | None = None,
        times: np.ndarray | None = None,
        basis: str = "",
    ) -> Self:
        """`units` has a number for each case. Any stretch has a fair share of each stratum."""
        units = pd.factorize(units)[0]
        count, total = units.max() + 1, int(sizes.sum())
        if times is not None:  # the copies of an early case stay with it, and so do gaps
            depth = -pd.Series(times).fillna(-np.inf).groupby(units).min().to_numpy()
        else:
            frame = pd.DataFrame({"size": np.bincount(units, sizes), "stratum": 0})
            if strata is not None and count >= FEWEST_TO_STRATIFY:
                frame["stratum"] = pd.Series(strata).groupby(units).first()
            alike = frame.sample(frac=1, random_state=0).groupby("stratum")["size"]
            depth = ((alike.cumsum() - frame["size"] / 2) / alike.transform("sum")).to_numpy()
        is_scarce = count < FEW_UNITS or (
            strata is not None and np.unique(strata, return_counts=True)[1].min() < RARE
        )
        by_folds = share is None and FEWEST_TO_SCORE <= total < FEW_ANSWERS and is_scarce
        if share is None:
            share = SHARE if total >= FEWEST_TO_CHOOSE else 0
        return cls(
            turns=np.argsort(np.argsort(depth, kind="stable"))[units],
            sizes=sizes,
            basis=basis,
            in_time=times is not None,
            share=share if count > 1 else 0,
            by_folds=by_folds and count > 2,
        )

    @property
    def held(self) -> np.ndarray:
        """Flags on the one part that is held out where there are no folds."""
        return self.turns < self._edge(self.share) if self.share else self.turns < 0

    @property
    def units(self) -> np.ndarray | None:
        """For a task whose cases are tied: their groups, or stretches of time."""
        if self.in_time:
            return (self.turns * STRETCHES // (self.turns.max() + 1)).astype(np.int32)
        return self.turns.astype(np.int32) if self.in_groups else None

    def keeping(self, levels: Sequence[tuple[np.ndarray, np.ndarray]]) -> Self:
        """The queue, changed so that one case with each level is not `held`.

        `levels` has, for each column of levels, every cell's level and the case that it belongs to.
        """
        holdout = self
        for _ in range(3 if self.share else 0):  # those that move up may be the last of theirs
            held, turns = holdout.held, holdout.turns.copy()
            for places, owners in levels:
                codes = places + 1  # a level that is unseen has the place -1
                if (lost := np.bincount(codes, ~held[owners])[codes] == 0).any():
                    needed = owners[lost][np.unique(places[lost], return_index=True)[1]]
                    turns[np.isin(turns, turns[needed])] += len(turns)
            if (turns == holdout.turns).all():
                break
            holdout = dataclasses.replace(holdout, turns=np.unique(turns, return_inverse=True)[1])
        return holdout

    def rounds(self, chooses: bool, is_tested: bool) -> list[Round]:
        """The training of the net that is kept, and then those of the folds.

        Args:
            chooses: whether training needs held-out cases, to choose its iteration or its seed.
            is_tested: whether a file of the user's gives the score.
        """
        held, nothing = self.held, self.turns < 0
        if not self.by_folds:
            if not chooses:
                return [Round(~held, nothing, held)]
            scores = nothing if is_tested else held & (self.turns < self._edge(self.share / 2))
            return [Round(~held, held & ~scores, scores)]
        chooses = chooses and self.share > 0
        rounds = [Round(~held, held, nothing) if chooses else Round(~nothing, nothing, nothing)]
        # In time, the folds share the later half, and each learns only from what came before it.
        reach, units = 0.5 if self.in_time else 1, self.turns.max() + 1
        edges = {self._edge(reach * k / FOLDS) for k in range(1, FOLDS + 1)}
        for first, end in itertools.pairwise(sorted({0, *edges, *[units] * (not self.in_time)})):
            scores = (first <= self.turns) & (self.turns < end)
            rest = self.turns >= end if self.in_time else ~scores
            after, left = (self.turns - end) % units, len(np.unique(self.turns[rest]))
            choice = rest & (after < min(math.ceil(SHARE * left), left - 1)) if chooses else nothing
            rounds.append(Round(rest & ~choice, choice, scores))
        return rounds

    def _edge(self, share: float) -> int:
        """How many units hold about this share of the answers: one at least, and not all."""
        ends = np.cumsum(np.bincount(self.turns, self.sizes))
        if share >= 1:
            return len(ends)
        return min(1 + int(np.abs(ends - share * ends[-1]).argmin()), len(ends) - 1)


class Ties(NamedTuple):
    """What ties cases together: a person or a machine that they share, or an order in time."""

    group: Cells | None = None
    times: np.ndarray | None = None
    clock: str = ""
    """The name of the column of times."""

    def of_cases(self, chosen: np.ndarray) -> "Ties":
        group = self.group and self.group.rows(chosen)
        return Ties(group, None if self.times is None else self.times[chosen], self.clock)


def ties_of(
    sheet: Sheet,
    rows: np.ndarray,
    lengths: np.ndarray,
    inputs: Sequence[str],
    ignored: Sequence[str],
    group: str | int | None,
    time: str | int | None,
) -> Ties:
    """The `group` or the `time` that is named; or else any that the other columns show.

    `rows` are the sheet's, case after case. An ignored column is no input, but it still ties.
    """
    firsts, mark = rows[np.cumsum(lengths) - lengths], sheet.decimal or "."

    def changes(cells: Cells) -> np.ndarray:
        return cells.distinct[0][rows] != np.repeat(cells.distinct[0][firsts], lengths)

    if group is not None:
        cells = sheet.column(str(group))
        cells.rows(rows).refuse(changes(cells), "differs from the group earlier in its sequence")
        cells.rows(firsts).check_complete()
        return Ties(group=cells.rows(firsts))
    clock = [] if time is None else sheet.marked([str(time)])
    if clock and len(rows) == len(firsts):
        starts = clock[0].rows(firsts)
        times = moments(starts)
        times = starts.finite_numbers() + 0.0 if times is None else times
        return Ties(times=times, clock=starts.name)
    aside = [sheet.column(name, mark) for name in ignored]
    columns = aside + [sheet.column(name, mark) for name in inputs]
    named = [c for c in columns if is_named_as_group(c.name) or is_named_as_id(c.name)]
    unnamed = [c for c in aside if _may_name_groups(c)]
    for suspects, fewest in ((named, FEWEST_GROUPS), (unnamed, FEWEST_UNNAMED_GROUPS)):
        steady = [cells.rows(firsts) for cells in suspects if not changes(cells).any()]
        if groups := [c for c in steady if fewest <= len(c.distinct[1]) <= 0.8 * len(firsts)]:
            return Ties(group=min(groups, key=lambda cells: len(cells.distinct[1])))
    for cells in clock + columns:
        may_be_time = cells.is_text or _TIME_NAME.fullmatch(cells.name)
        if may_be_time and not _OTHER_DATE.search(cells.name):
            times = _times(cells.rows(firsts))
            if times is not None and len(np.unique(times)) >= FEWEST_TIMES:
                return Ties(times=times, clock=cells.name)
    return Ties()


def is_named_as_group(name: str) -> bool:
    return bool(_GROUP_NAME.fullmatch(name))


def _may_name_groups(cells: Cells) -> bool:
    """Words or whole numbers, as opposed to dates and measurements."""
    is_measured = (cells.numbers % 1 > 0).any() or _TIME_NAME.fullmatch(cells.name)
    return not is_measured and moments(cells) is None


def _times(cells: Cells) -> np.ndarray | None:
    """A plain number is a time only if it is named as one, and the rows follow its order."""
    if (times := moments(cells)) is not None or not _TIME_NAME.fullmatch(cells.name):
        return times
    rises = np.diff(numbers := cells.numbers + 0.0)
    return numbers if (rises >= 0).all() or (rises <= 0).all() else None
