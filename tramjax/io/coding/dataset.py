"""Labelled cases of any form, ready to train on: their encoding, and which are held out."""

import dataclasses
import functools
import math
from collections.abc import Iterable
from typing import Self

import jax
import numpy as np
import pandas as pd

import tramjax as tj
from tramjax.errors import InputError, check_range, warn
from tramjax.io.clock import Clock, changes
from tramjax.io.coding.columns import Column
from tramjax.io.coding.encoding import Cases, Coded, Encoding, answered, padded
from tramjax.io.coding.familiar import Familiar
from tramjax.io.coding.holdout import Holdout
from tramjax.io.coding.scales import outlier_notes
from tramjax.io.reading.cells import Cells, typed
from tramjax.io.reading.sheet import Sheet
from tramjax.io.roles import Roles, Suspect
from tramjax.nets.base import Net
from tramjax.tasks.base import Examples
from tramjax.tasks.patterns import Patterns, weighted

ROWS_PER_CLASS = 20
"""Where classes have this many rows on average, one with a single row is suspect."""
MOST_CASES = 0.75
"""A table that has this share of all the possible rows leaves little to generalise to."""
FEW_VALUES = 12
"""A column of numbers with at most this many values counts as categorical in `MOST_CASES`."""
FEWEST_SAMPLES, SPARSE_COVER = 40, 0.5
"""A table is a sample if it has at least this many rows, and under this share of the possible."""
COPIED_STEPS, COPIED_BITS = 64, 128
"""The number of matching steps, and the bits of information in them, that show a copy."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Dataset:
    """A user's encoded data. Pass it to `tj.fit`, or its `task` and `validation` to `train`."""

    encoding: Encoding
    coded: Coded
    targets: np.ndarray
    """The output neurons' targets, in a row for each answer."""
    scored: np.ndarray
    """Flags on the answers that are known."""
    holdout: Holdout
    roles: Roles
    suspects: dict[Suspect, Holdout]
    """For each column that may be a group or the time, the holdout if it had that role."""
    has_copies: bool
    """False if most possible rows occur, so that two equal ones don't give each other away."""
    notes: tuple[str, ...] = ()
    """What was missing from the file, or odd in it, in words."""
    weights: np.ndarray | None = None
    """How many cases each one stands for."""
    emphasis: np.ndarray | None = None
    """Extra class weights, which move the net's decisions but not its probabilities."""
    is_logic: bool = True
    """False if the rows are samples to generalise from, even where the inputs are all bits."""
    follows: np.ndarray | None = None
    """Flags on the cases that continue the one before, if recordings are cut into pieces."""
    pads: bool = False
    """Whether tasks are padded to one of a few sizes, so that like ones share compiled code."""

    @classmethod
    def of(
        cls,
        encoding: Encoding,
        cases: Cases,
        truths: list[Cells],
        *,
        is_fitted: bool = False,
        validation: float | None = None,
        roles: Roles = Roles(),  # noqa: B008
        firsts: Sheet | None = None,
        by_time: bool = True,
        times: np.ndarray | None = None,
        follows: np.ndarray | None = None,
        notes: tuple[str, ...] = (),
    ) -> Self:
        """Encode the cases and choose the holdout. Numbers are scaled unless `is_fitted`.

        `truths` has each target column's cells, with a gap for an answer that isn't known.
        `firsts` has each case's first row, with its group, and the time by which the latest are
        held out unless `by_time` is false. Pieces of recordings have `times` of their own.
        """
        check_range("validation", validation, 0, 0.9)
        count, (scored, known) = len(cases.lengths), answered(truths)
        steps = np.repeat(np.arange(count), cases.lengths)
        owners = (steps if encoding.when == "each step" else np.arange(count))[scored]
        classes = [
            (column.places(cells), owners)
            for column, cells in zip(encoding.targets, known, strict=True)
            if not encoding.real
        ]
        levels = [
            (column.places(cells), steps)
            for column, cells in zip(encoding.inputs, cases.inputs, strict=False)
            if column.kind in ("bit", "category") and encoding.when != "last step"
        ]
        copies = _copies(encoding, cases)
        has_one_answer = encoding.when != "each step"
        clashes = _clashes(copies, classes if has_one_answer else [])
        is_noisy = bool(len(clashes))
        covered = _share_covered(encoding, cases, copies) if encoding.when == "settled" else 0
        if is_noisy:
            notes += (_clashes_in_words(truths[0].lines[clashes]),)

        sizes = np.bincount(owners, minlength=count)
        strata = _strata(encoding, known, classes) if has_one_answer else None
        labels = _label_of_each(*classes[0], count) if classes and not has_one_answer else None
        has_copies = covered < MOST_CASES

        def holdout_by(group: str | None, time: tuple[str, ...]) -> Holdout:
            share, order, basis = validation, None, ""
            groups = copies if has_copies else np.arange(count)
            if group and firsts:
                groups, basis = _groups_in(firsts.column(group)), f"whole groups of {group!r}"
            elif not (has_copies or is_noisy or encoding.real or validation):
                share, basis = 0, f"{covered:.0%} of the possible rows"
            elif times is not None:
                order, basis = times, "the latest of each class" if classes else "the latest"
            elif time and firsts:
                order, basis = Clock.of(firsts, time).times, f"the latest by {time[0]!r}"
            elif groups.max() + 1 < count:
                basis = "duplicates kept together"
            by_label = labels is not None and not group and order is None
            holdout = Holdout.of(
                groups,
                sizes,
                share,
                strata=labels if by_label else strata,
                times=order,
                basis=basis,
                every_stratum=by_label,
            )
            holdout = dataclasses.replace(holdout, in_groups=bool(group))
            return holdout.keeping(classes if group or order is not None else classes + levels)

        holdout = holdout_by(roles.group, roles.time if by_time else ())
        suspects = {
            one: holdout_by(one.column, ()) if one.role == "group" else holdout_by(None, one[:1])
            for one in roles.suspects
        }

        # Folds share one encoding, and so one compiled program. It is fitted to all the cases.
        trained = np.ones(count, bool) if holdout.by_folds else ~holdout.mask
        if not is_fitted:
            encoding = encoding.fitted(cases, truths, trained)
        coded = encoding.encode(cases)
        if not is_fitted and any(column.kind == "number" for column in encoding.inputs):
            whole = np.add.reduceat(coded.lengths, _beginnings(np.arange(count), follows))
            lengths = None if encoding.when == "settled" else whole
            familiar = Familiar.of(coded.values, encoding.inputs, lengths)
            encoding = dataclasses.replace(encoding, familiar=familiar)
            notes += tuple(outlier_notes(encoding.inputs + encoding.targets, cases.inputs + truths))
        targets = np.zeros((len(scored), sum(encoding.groups)), np.float32)
        targets[scored] = np.vstack(list(map(Column.encode_target, encoding.targets, known))).T
        is_sample = is_noisy or (
            covered < SPARSE_COVER and count >= FEWEST_SAMPLES and validation != 0
        )
        return cls(
            encoding=encoding,
            coded=coded,
            targets=targets,
            scored=scored,
            holdout=holdout,
            roles=roles,
            suspects=suspects,
            has_copies=has_copies,
            notes=(*cases.sheet.notes, *roles.reasons, *notes),
            follows=follows,
            is_logic=encoding.when != "settled" or not is_sample,
        )

    @property
    def count(self) -> int:
        """The number of cases, in which the pieces of a recording count as one."""
        return len(_beginnings(np.arange(len(self.coded.lengths)), self.follows))

    @property
    def is_exact(self) -> bool:
        """Whether the data are a logic task, on which a net should get every answer right."""
        columns = self.encoding.inputs + self.encoding.targets
        if vars(self.encoding).get("measured"):
            return False
        return self.is_logic and all(column.kind in ("bit", "category") for column in columns)

    @functools.cached_property
    def task(self) -> Examples:
        """The cases to train on."""
        return self.task_of(~self.holdout.mask)

    @functools.cached_property
    def validation(self) -> Examples | None:
        """The cases that are held out, to choose among seeds and iterations."""
        flags = self.holdout.mask
        return self.task_of(flags, clips=False) if self.holdout.sizes[flags].any() else None

    @functools.cached_property
    def whole(self) -> Examples:
        return self.task_of(np.ones(len(self.coded.lengths), bool))

    @functools.cached_property
    def recordings(self) -> Coded:
        """All the cases, with the pieces of each recording joined."""
        beginnings = _beginnings(np.arange(len(self.coded.lengths)), self.follows)
        return Coded(self.coded.values, np.add.reduceat(self.coded.lengths, beginnings))

    def masked(self, chosen: np.ndarray) -> Examples:
        """Return `whole` masked to the flagged cases, so that folds share their compiled code."""
        return self.whole.only(jax.device_put(np.pad(chosen, (0, self.whole.count - len(chosen)))))

    def split(self, is_tested: bool = False) -> tuple[Examples, Examples | None, Examples | None]:
        """Return the training, validation and test sets, with no test set if `is_tested`."""
        splits = self.holdout.splits(True, is_tested)
        train, *masks = next((s for s in splits if s.test.any() and not is_tested), splits[0])
        validation, test = (
            self.task_of(flags, clips=False) if self.holdout.sizes[flags].any() else None
            for flags in masks
        )
        return self.task_of(train), validation, test

    def calibrated(self, net: Net) -> Encoding:
        """Return the encoding to save with a net that learnt `task`, so it gives probabilities.

        They are fitted to the held-out cases, or if there are none to those trained on.
        """
        return tj.models.calibrated_encoding(self, net)

    def balanced(self) -> Self:
        """Return a copy weighted so that every combination of target classes counts equally."""
        if self.encoding.when != "settled" or self.encoding.real:
            raise InputError("only a table whose targets are classes can be balanced")
        _, which, counts = np.unique(self.targets, axis=0, return_inverse=True, return_counts=True)
        return dataclasses.replace(self, emphasis=1 / counts[which.ravel()])

    def coded_of(self, numbers: np.ndarray) -> Coded:
        """Return the cases with these numbers. Consecutive pieces of a recording are joined."""
        lengths = np.add.reduceat(self.coded.lengths[numbers], _beginnings(numbers, self.follows))
        return Coded(self.coded.values[self.coded.rows_of(numbers)], lengths)

    def task_of(self, chosen: np.ndarray, clips: bool = True) -> Examples:
        """Return the task of the flagged cases. `clips` clips outlying targets, for training."""
        numbers = np.flatnonzero(chosen)
        count = len(numbers)
        numbers = numbers[padded(count)] if self.pads else numbers
        answers = self.answers_of(numbers)
        coded = self.coded_of(numbers)
        targets = self.targets[answers]
        if clips and self.encoding.real:
            parts = [column.clipped(part) for column, part in self.encoding.by_target(targets)]
            targets = np.hstack(parts, dtype=np.float32)
        task = self.encoding.task(coded, targets, self.scored[answers])
        if isinstance(task, Patterns) and (self.weights is not None or self.emphasis is not None):
            task = weighted(task, (or_ones(self.weights) * or_ones(self.emphasis))[numbers])
        if (groups := self.holdout.task_groups) is not None:
            # Joined pieces take the group of their first piece.
            task = task.grouped(jax.device_put(groups[numbers[_beginnings(numbers, self.follows)]]))
        task = task if self.is_logic else task.replace(discrete=False)
        return task.only(jax.device_put(np.arange(len(numbers)) < count)) if self.pads else task

    def has_seen(self, new: Coded, chosen: np.ndarray) -> np.ndarray:
        """Return, for each answer to `new`, whether its inputs occur among the flagged cases."""
        own, is_log = self.coded_of(np.flatnonzero(chosen)), self.encoding.when == "each step"
        window = COPIED_STEPS if is_log else max(own.lengths.max(), new.lengths.max())
        own_rows, new_rows = (_row_hashes(coded.values.T) for coded in (own, new))
        known, queries = (
            _hashes(own_rows, own.lengths, window),
            _hashes(new_rows, new.lengths, window),
        )
        if not is_log:
            return np.isin(queries[np.cumsum(new.lengths) - 1], known[np.cumsum(own.lengths) - 1])
        is_known = np.isin(queries, known)
        is_whole = np.repeat(np.logical_and.reduceat(is_known, new.firsts), new.lengths)
        is_known = pd.Series(is_known[::-1]).rolling(window, 1).max().to_numpy()[::-1] > 0
        # Any two logs share their idle steps, so a matching run must be too improbable to recur.
        shares = pd.Series(new_rows).map(pd.Series(own_rows).value_counts(normalize=True))
        bits = -np.log2(shares.fillna(1).to_numpy()) * changes(new_rows) * np.isin(queries, known)
        runs = np.cumsum(changes(is_known))
        return is_whole | (is_known & (np.bincount(runs, bits)[runs] > COPIED_BITS))

    def answers_of(self, cases: np.ndarray) -> np.ndarray:
        """Return the rows of `targets` that belong to the cases with these numbers."""
        return self.coded.rows_of(cases) if self.encoding.when == "each step" else cases


def _beginnings(numbers: np.ndarray, follows: np.ndarray | None) -> np.ndarray:
    """Return the positions in `numbers` of the cases that don't continue the one before."""
    if follows is None:
        return np.arange(len(numbers))
    return np.flatnonzero(~follows[numbers] | (np.diff(numbers, prepend=-2) != 1))


def or_ones(weights: np.ndarray | None) -> np.ndarray:
    return np.ones(1) if weights is None else weights


def _groups_in(cells: Cells) -> np.ndarray:
    cells.check_complete()
    groups = cells.each(lambda text: typed(text, False), object)
    if len(set(groups)) < 2:
        raise InputError(f"column {cells.name!r} has one group: none can be held out")
    return groups


def _copies(encoding: Encoding, cases: Cases) -> np.ndarray:
    """Return a number for each case, which those with equal inputs share."""

    def values(column: Column, cells: Cells) -> np.ndarray:
        if not cells.is_text:
            return cells.values
        if column.kind == "number":
            return column.numbers(cells, gaps=True)
        return cells.distinct[0] if encoding.when == "last step" else column.places(cells)

    rows = _row_hashes(map(values, encoding.inputs, cases.inputs))
    keys = _hashes(rows, cases.lengths, cases.lengths.max())
    return pd.factorize(keys[np.cumsum(cases.lengths) - 1])[0]


def _row_hashes(columns: Iterable[np.ndarray]) -> np.ndarray:
    random, keys = np.random.default_rng(0), np.zeros(1, np.uint64)
    for values in columns:
        if values.dtype.kind == "f":  # whole numbers have no low bits, which a product would keep
            bits = (values + 0).astype(float).view(np.uint64)  # -0.0 is 0.0
            values = bits ^ (bits >> np.uint64(32))
        keys = keys + values.astype(np.uint64) * (random.integers(2**63, dtype=np.uint64) | 1)
    return keys


def _hashes(keys: np.ndarray, lengths: np.ndarray, window: int) -> np.ndarray:
    """Return, for each step, a hash of its case's last `window` steps, built by doubling."""
    steps = np.arange(len(keys)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    for span in 2 ** np.arange(int(window - 1).bit_length()):
        earlier = pd.util.hash_array(np.roll(keys, span) + np.uint64(span))
        keys = keys + np.where(steps >= span, earlier, np.uint64(0))
    return keys


def _share_covered(encoding: Encoding, cases: Cases, copies: np.ndarray) -> float:
    """Return the share of all possible input rows that occur, or 0 if those are far too many."""
    possible = 1.0
    for column, cells in zip(encoding.inputs, cases.inputs, strict=True):
        values = len(column.levels) or len(pd.unique(cells.values))
        possible *= values if column.levels or values <= FEW_VALUES else math.inf
        if possible > 4 * len(copies):
            return 0
    return min((copies.max() + 1) / possible, 1)


def _strata(
    encoding: Encoding, known: list[Cells], classes: list[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    if not encoding.real:
        return classes[0][0]
    numbers = encoding.targets[0].numbers(known[0])
    return np.searchsorted(np.quantile(numbers, np.linspace(0.1, 0.9, 9)), numbers)


def _label_of_each(classes: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray | None:
    """Return the class of each recording, or None if one of them has several."""
    labels = np.full(count, -1)
    labels[owners] = classes
    return labels if (labels[owners] == classes).all() else None


def _clashes(copies: np.ndarray, classes: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Return the pairs (earlier, later) of cases with equal inputs and different classes."""
    twins = np.flatnonzero(~pd.Series(copies).duplicated())[copies]  # numbered as they first come
    later = np.flatnonzero(np.any([places != places[twins] for places, _ in classes], axis=0))
    return np.column_stack([twins[later], later])


def _clashes_in_words(clashes: np.ndarray) -> str:
    pairs = ", ".join(f"{first} and {second}" for first, second in clashes[:3])
    more = f" (and {len(clashes) - 3:,} more)" if len(clashes) > 3 else ""
    return f"lines {pairs}{more} have equal inputs but different targets: no net can fit both"


def check_classes(column: Column, cells: Cells) -> None:
    """Raise if the target has one class, and warn of a class that looks like a typo."""
    if len(column.levels) == 1:
        raise InputError(
            f"the target {column.name!r} has only one value, {column.levels[0]!r}, so there "
            "is nothing to learn"
        )
    if len(column.levels) > 2 and len(cells.values) >= ROWS_PER_CLASS * len(column.levels):
        places = column.places(cells)
        if (lone := np.bincount(places)[places] == 1).any():
            warn(f"{cells.first(lone)} is a class of one row; if it is a typo, correct it")
