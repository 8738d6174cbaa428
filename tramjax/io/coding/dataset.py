"""Labelled cases of any form, ready to train on: their encoding, and which are held out."""

import dataclasses
import functools
import math
from typing import Self

import jax
import numpy as np
import pandas as pd

from tramjax.errors import InputError, check_range, warn
from tramjax.io.coding.columns import Column
from tramjax.io.coding.encoding import Cases, Coded, Encoding, answered, padded
from tramjax.io.coding.familiar import Familiar
from tramjax.io.coding.holdout import Holdout, Ties
from tramjax.io.coding.scales import wild_notes
from tramjax.io.coding.scores import Marks, Rates, calibrated, places_of, values_of
from tramjax.io.reading.cells import Cells, typed
from tramjax.nets.base import Net
from tramjax.tasks.base import Examples
from tramjax.tasks.patterns import Patterns, weighted

ROWS_A_CLASS = 20
"""Where classes have this many rows on average, one with a single row is suspect."""
MOST_CASES = 0.75
"""A table that has this share of all the possible rows leaves little to generalise to."""
FEW_VALUES = 12
"""A column of numbers with no more values than this counts as one of levels, in that share."""
FEWEST_SAMPLES = 40


@dataclasses.dataclass(frozen=True, kw_only=True)
class Dataset:
    """A user's data, coded. Give it to `io.fit`; or to `train`, as `task` and `validation`."""

    encoding: Encoding
    coded: Coded
    targets: np.ndarray
    """The output neurons' targets, in a row for each answer."""
    scored: np.ndarray
    """Flags on the answers that are known."""
    holdout: Holdout
    notes: tuple[str, ...] = ()
    """What was missing from the file, or odd in it, in words."""
    weights: np.ndarray | None = None
    """How many cases each one stands for."""
    emphasis: np.ndarray | None = None
    """Further weights, by class. They move the net's decisions, and not its probabilities."""
    is_logic: bool = True
    """False if inputs that are all bits are yet samples, from which a net should generalise."""
    follows: np.ndarray | None = None
    """Where recordings are cut up: flags on the cases that go on from the one before."""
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
        ties: Ties = Ties(),  # noqa: B008
        follows: np.ndarray | None = None,
        notes: tuple[str, ...] = (),
    ) -> Self:
        """From an encoding whose numbers are yet to be scaled, unless it `is_fitted`.

        `truths` has each target column's cells, with a gap for an answer that isn't known.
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
        if ties.group is not None:
            units = ties.group.each(lambda text: typed(text, False), object)
            if len(set(units)) < 2:
                raise InputError(f"column {ties.group.name!r} has one group: none can be held out")
            basis = f"whole groups of {ties.group.name!r}"
            holdout = Holdout.of(units, sizes, validation, strata=strata, basis=basis)
        elif covered >= MOST_CASES and not (is_noisy or encoding.real or validation):
            holdout = Holdout.of(copies, sizes, 0, basis=f"{covered:.0%} of the possible rows")
        else:
            # Where nearly every possible row occurs, a new row is no less a copy than these are.
            units = np.arange(count) if covered >= MOST_CASES else copies
            basis = "copies together" if units.max() + 1 < count else ""
            if follows is not None:
                basis = "the latest of each class" if classes else "the latest"
            elif ties.times is not None:
                basis = f"the latest by {ties.clock!r}"
            holdout = Holdout.of(
                units, sizes, validation, strata=strata, times=ties.times, basis=basis
            )
        holdout = dataclasses.replace(holdout, in_groups=ties.group is not None)
        is_shuffled = ties.group is None and ties.times is None
        holdout = holdout.keeping(classes + levels * is_shuffled)

        # Folds share one encoding, and so one compiled program. It sees no target's row apart.
        trained = np.ones(count, bool) if holdout.by_folds else ~holdout.held
        if not is_fitted:
            encoding = encoding.fitted(cases, truths, trained)
        coded = encoding.encode(cases)
        if not is_fitted and any(column.kind == "number" for column in encoding.inputs):
            whole = np.add.reduceat(coded.lengths, _beginnings(np.arange(count), follows))
            lengths = None if encoding.when == "settled" else whole
            familiar = Familiar.of(coded.values, encoding.inputs, lengths)
            encoding = dataclasses.replace(encoding, familiar=familiar)
            notes += tuple(wild_notes(encoding.inputs + encoding.targets, cases.inputs + truths))
        targets = np.zeros((len(scored), sum(encoding.groups)), np.float32)
        targets[scored] = np.vstack(list(map(Column.encode_target, encoding.targets, known))).T
        is_sample = is_noisy or (covered < 0.5 and count >= FEWEST_SAMPLES and validation != 0)
        return cls(
            encoding=encoding,
            coded=coded,
            targets=targets,
            scored=scored,
            holdout=holdout,
            notes=notes,
            follows=follows,
            is_logic=encoding.when != "settled" or not is_sample,
        )

    @property
    def count(self) -> int:
        """The number of cases, in which the pieces of a recording count as one."""
        return len(_beginnings(np.arange(len(self.coded.lengths)), self.follows))

    @property
    def is_exact(self) -> bool:
        """Whether it is logic, of which a net should get every answer right."""
        columns = self.encoding.inputs + self.encoding.targets
        return self.is_logic and all(column.kind in ("bit", "category") for column in columns)

    @functools.cached_property
    def task(self) -> Examples:
        """The cases to train on."""
        return self.task_of(~self.holdout.held)

    @functools.cached_property
    def validation(self) -> Examples | None:
        """The cases that are held out, to choose among seeds and iterations."""
        held = self.holdout.held
        return self.task_of(held) if self.holdout.sizes[held].any() else None

    def calibrated(self, net: Net) -> Encoding:
        """The encoding to save with a net that learnt `task`, so that it gives probabilities.

        They are fitted to the held-out cases, or if there are none to those trained on.
        """
        held = self.holdout.held
        is_held_out = bool(self.holdout.sizes[held].any())
        marks = self.marks(net, held if is_held_out else ~held)
        return calibrated(self.encoding, marks, self.rates, is_held_out)

    def balanced(self) -> Self:
        """With weights by which every combination of the targets' classes counts alike."""
        if self.encoding.when != "settled" or self.encoding.real:
            raise InputError("only a table whose targets are classes can be balanced")
        _, which, counts = np.unique(self.targets, axis=0, return_inverse=True, return_counts=True)
        return dataclasses.replace(self, emphasis=1 / counts[which.ravel()])

    def coded_of(self, numbers: np.ndarray) -> Coded:
        """These cases. Pieces of a recording that come in their order are one again."""
        lengths = np.add.reduceat(self.coded.lengths[numbers], _beginnings(numbers, self.follows))
        return Coded(self.coded.values[self.coded.rows_of(numbers)], lengths)

    def task_of(self, chosen: np.ndarray) -> Examples:
        """Of the cases that are flagged."""
        numbers = np.flatnonzero(chosen)
        count = len(numbers)
        numbers = numbers[padded(count)] if self.pads else numbers
        answers = self._answers_of(numbers)
        coded = self.coded_of(numbers)
        task = self.encoding.task(coded, self.targets[answers], self.scored[answers])
        if isinstance(task, Patterns) and (self.weights is not None or self.emphasis is not None):
            task = weighted(task, (_or_ones(self.weights) * _or_ones(self.emphasis))[numbers])
        if (units := self.holdout.units) is not None:  # joined pieces take that of their first
            task = task.grouped(jax.device_put(units[numbers[_beginnings(numbers, self.follows)]]))
        task = task if self.is_logic else task.replace(discrete=False)
        return task.only(jax.device_put(np.arange(len(numbers)) < count)) if self.pads else task

    def marks(self, net: Net, chosen: np.ndarray) -> list[Marks]:
        """For each target, the net's answers beside the true ones, on the cases flagged."""
        # Where cases are few, answering all of them costs less than compiling for each fold.
        run = np.flatnonzero(chosen | self.holdout.by_folds)
        prediction = self.encoding.predict(net, self.coded_of(run), jax.random.key(0))
        answers = self._answers_of(run)
        counted = self.scored[answers] & np.isin(answers, self._answers_of(np.flatnonzero(chosen)))
        prediction, answers = jax.tree.map(lambda a: a[counted], prediction), answers[counted]
        weights = None if self.weights is None else self.weights[answers]
        places = places_of(answers, prediction, self.encoding)
        arrays = values_of(prediction, self.encoding), self.targets[answers], prediction.scores
        mark = functools.partial(Marks, weights=weights, places=places)
        return [
            mark(column=column, said=column.read(said), truth=column.read(truth), fields=fields)
            for (column, said), (_, truth), (_, fields) in zip(
                *map(self.encoding.by_target, arrays), strict=True
            )
        ]

    @functools.cached_property
    def rates(self) -> list[Rates]:
        """For each target."""

        def shares(column: Column, part: np.ndarray, weights: np.ndarray) -> np.ndarray:
            weights = np.broadcast_to(weights, self.scored.shape)[self.scored]
            sums = np.bincount(column.chosen(part), weights, len(column.levels))
            return np.maximum(sums / weights.sum(), 1e-9)

        plain, rates = _or_ones(self.weights), []
        favoured = plain * _or_ones(self.emphasis)
        for column, part in self.encoding.by_target(self.targets[self.scored]):
            true, aimed = shares(column, part, plain), shares(column, part, favoured)
            rates.append(Rates(true, np.log(aimed / true)))
        return rates

    def _answers_of(self, cases: np.ndarray) -> np.ndarray:
        return self.coded.rows_of(cases) if self.encoding.when == "each step" else cases


def _beginnings(numbers: np.ndarray, follows: np.ndarray | None) -> np.ndarray:
    """The places, among these cases, of those that don't go on from the one before."""
    if follows is None:
        return np.arange(len(numbers))
    return np.flatnonzero(~follows[numbers] | (np.diff(numbers, prepend=-2) != 1))


def _or_ones(weights: np.ndarray | None) -> np.ndarray:
    return np.ones(1) if weights is None else weights


def _copies(encoding: Encoding, cases: Cases) -> np.ndarray:
    """A number for each case, which those with equal inputs share."""
    random, keys = np.random.default_rng(0), np.zeros(cases.lengths.sum(), np.uint64)
    for column, cells in zip(encoding.inputs, cases.inputs, strict=False):
        if not cells.is_text:
            values = cells.values + 0  # -0.0 is 0.0
        elif column.kind == "number":
            values = column.numbers(cells, gaps=True) + 0
        else:
            has_levels = column.kind in ("bit", "category") and encoding.when != "last step"
            values = column.places(cells) if has_levels else cells.distinct[0]
        if values.dtype.kind == "f":  # whole numbers have no low bits, which a product would keep
            bits = values.astype(float).view(np.uint64)
            values = bits ^ (bits >> np.uint64(32))
        keys += values.astype(np.uint64) * (random.integers(2**63, dtype=np.uint64) | np.uint64(1))
    if encoding.when != "settled":
        ends = np.cumsum(cases.lengths)
        times = np.arange(len(keys)) - np.repeat(ends - cases.lengths, cases.lengths)
        steps = pd.util.hash_array(keys + pd.util.hash_array(times + 1))
        keys = np.diff(np.cumsum(np.append(np.uint64(0), steps))[np.append(0, ends)])
    return pd.factorize(keys)[0]


def _share_covered(encoding: Encoding, cases: Cases, copies: np.ndarray) -> float:
    """Of all the rows that the inputs' values allow."""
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


def _clashes(copies: np.ndarray, classes: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Pairs of an earlier and a later case that have equal inputs and different classes."""
    twins = np.flatnonzero(~pd.Series(copies).duplicated())[copies]  # numbered as they first come
    later = np.flatnonzero(np.any([places != places[twins] for places, _ in classes], axis=0))
    return np.column_stack([twins[later], later])


def _clashes_in_words(clashes: np.ndarray) -> str:
    pairs = ", ".join(f"{first} and {second}" for first, second in clashes[:3])
    more = f" (and {len(clashes) - 3:,} more)" if len(clashes) > 3 else ""
    return f"lines {pairs}{more} have equal inputs but different targets: no net can fit both"


def check_classes(column: Column, cells: Cells) -> None:
    """Refuse a target of one class, and warn of a class that looks like a slip."""
    if len(column.levels) == 1:
        raise InputError(
            f"the target {column.name!r} has only one value, so there is nothing to learn"
        )
    if len(column.levels) > 2 and len(cells.values) >= ROWS_A_CLASS * len(column.levels):
        places = column.places(cells)
        if (lone := np.bincount(places)[places] == 1).any():
            warn(f"{cells.first(lone)} is a class of one row; if it is a slip, correct it")
