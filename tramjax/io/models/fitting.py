"""From a dataset to a model, with probabilities and a score that can be believed."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from tramjax.errors import InputError
from tramjax.io.coding.columns import Column
from tramjax.io.coding.dataset import Dataset
from tramjax.io.coding.encoding import Encoding, Reading
from tramjax.io.coding.holdout import Round
from tramjax.io.coding.scores import (
    FEWEST_FOR_OFFSETS,
    Marks,
    Rates,
    Score,
    calibrated,
    for_each_level,
    probabilities,
)
from tramjax.io.models.model import Model
from tramjax.io.reading.sheet import Source
from tramjax.nets.base import Net
from tramjax.nets.binary import GRID
from tramjax.rules.base import Rule
from tramjax.rules.tram import Tram
from tramjax.tasks.base import Examples
from tramjax.training.seeds import Runs, train_seeds

FURTHEST_SHIFT = 2.0
"""Of an output's score, in ranges of the scores that were seen. More would change no answer."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fitted:
    """A trained model, and what is known of it."""

    model: Model
    runs: Runs
    """Those from which its net was chosen."""
    marks: tuple[Marks, ...] = ()
    """For each target, the answers on which it was scored."""
    scores: dict[str, Score] = dataclasses.field(default_factory=dict)
    """For each target, as `Model.score` gives them."""
    how: str = ""
    """How the scores were got, in words."""
    is_held_out: bool = False
    """Whether they come from cases that the net neither learnt nor was chosen by."""
    interrupted: bool = False

    @property
    def error(self) -> float:
        """Of the scored answers, in a task's measure: the share wrong, or a mean squared error."""
        if self.model.encoding.real:
            misses = [((m.said - m.truth) / m.column.scale) ** 2 for m in self.marks]
        else:
            misses = [m.said != m.truth for m in self.marks]
        return float(np.mean([miss.mean() for miss in misses]))


def fit(
    data: Dataset,
    rule: Rule | None = None,
    *,
    seeds: int = 1,
    test: Source | None = None,
    scored: bool = True,
    progress: Callable[[Runs, float], None] | None = None,
    **training: Any,
) -> Fitted:
    """Train a net on a dataset, calibrate its probabilities, and score it.

    The score comes from cases that chose nothing. Where they are few, the net learns them all, and
    the score comes from folds: further nets that each leave out a part.

    Args:
        data: from `read_table`, `read_series` or `read_strings`.
        rule: by default `Tram()`.
        seeds: how many nets to train, of which held-out cases choose one.
        test: a file or a DataFrame to score on instead. Nothing is learnt from it.
        scored: if False, no folds are trained but for a calibration.
        progress: as for `train_seeds`, whose other arguments may be given too.
    """
    rule, encoding = rule or Tram(), data.encoding
    cases = None if test is None else encoding.read(test, Reading())
    if cases is not None and not any(cases.sheet.has(c.name) for c in encoding.targets):
        raise InputError(
            f"{cases.sheet.source} has no column {encoding.targets[0].name!r} to score"
        )
    # TRAM's steps die away, so its last net is its best. Other rules must be stopped in time.
    chooses = seeds > 1 or not (isinstance(rule, Tram) and rule.preset != "paper")
    main, *folds = data.holdout.rounds(chooses, cases is not None)
    folds = [] if encoding.real and (cases is not None or not scored) else folds
    whole = data.task_of(np.ones_like(main.learns)) if folds else None

    def trained(number: int, part: Round, **how: Any) -> Runs:
        def task(flags: np.ndarray) -> Examples:
            if whole is None:
                return data.task_of(flags)
            return whole.only(jax.device_put(np.pad(flags, (0, whole.count - len(flags)))))

        def report(runs: Runs, share: float) -> None:
            if progress is not None:
                progress(runs, (number + share) / (1 + len(folds)))

        held = task(part.chooses) if data.holdout.sizes[part.chooses].any() else None
        return train_seeds(task(part.learns), rule, validation=held, progress=report, **how)

    runs = trained(0, main, seeds=seeds, **training)
    net, interrupted = runs.best.net, runs.interrupted
    scoring: list[list[Marks]] = []
    for number, fold in enumerate([] if interrupted else folds, 1):
        its = trained(number, fold, seeds=1, **training | {"checkpoint": None})
        if interrupted := its.interrupted:
            scoring = []
            break
        scoring.append(data.marks(its.best.net, fold.scores))
    if data.holdout.sizes[main.scores].any():  # in halves, each calibrated by the other
        marks = data.marks(net, main.scores)
        sides = [np.arange(len(marks[0].truth)) % 2 == side for side in (0, 1)]
        scoring = [[mark.rows(side) for mark in marks] for side in sides if side.any()]
    choosing = [data.marks(net, main.chooses)] if data.holdout.sizes[main.chooses].any() else []
    unseen = scoring if folds and scoring else scoring + choosing

    seen = [] if unseen else [data.marks(net, main.learns)]
    calibration = _Calibration.of(data, net, unseen or seen, is_held_out=bool(unseen))
    model = Model(
        net=calibration.net, encoding=calibration.encoding, seed=int(runs.seeds[runs.best_index])
    )
    if cases is not None:
        marks, how = model.answers_to(cases).marks(), f"on {cases.sheet.source}, unseen in training"
    elif scoring:
        parts = [
            _Calibration.of(data, net, [p for p in unseen if p is not part], True).judge(part)
            for part in scoring
        ]
        marks, how = _joined(parts), _in_words(data, len(folds), main)
    else:
        marks, how = calibration.judge((seen or choosing)[0]), _in_words(data, 0, main)
    commonest = {
        c.name: int(s.shares.argmax()) for c, s in zip(encoding.targets, data.rates, strict=True)
    }
    return Fitted(
        model=model,
        runs=runs,
        marks=tuple(marks),
        scores={mark.column.name: mark.score(commonest[mark.column.name]) for mark in marks},
        how=how,
        is_held_out=cases is not None or bool(scoring),
        interrupted=interrupted,
    )


class _Calibration(NamedTuple):
    """The net with its decisions moved to where the probabilities say, and their encoding."""

    net: Net
    encoding: Encoding
    shifts: list[np.ndarray]
    """For each target, what was added to its outputs' scores."""

    @classmethod
    def of(cls, data: Dataset, net: Net, parts: list[list[Marks]], is_held_out: bool) -> Self:
        marks = _joined(parts)
        encoding = calibrated(data.encoding, marks, data.rates, is_held_out)
        still = cls(net, encoding, [np.zeros(size, np.float32) for size in encoding.groups])
        # A net of logic is fitted exactly, and may be proved right: it is left as it is.
        if encoding.real or not parts or encoding.held_out < FEWEST_FOR_OFFSETS or data.is_exact:
            return still
        shifts = list(map(_shift, marks, encoding.targets, data.rates))
        if (moved := net.shifted(np.concatenate(shifts))) is None:  # type: ignore[arg-type]
            return still
        columns = tuple(map(_after_shift, encoding.targets, shifts))
        return cls(moved, dataclasses.replace(encoding, targets=columns), shifts)

    def judge(self, marks: list[Marks]) -> list[Marks]:
        """The marks of an uncalibrated net, as they would be with this calibration."""
        if self.encoding.real:
            return marks
        judged = []
        for mark, column, shift in zip(marks, self.encoding.targets, self.shifts, strict=True):
            fields = mark.fields + shift
            said = column.chosen(fields) if shift.any() else mark.said
            chances = probabilities(fields, column)
            judged.append(dataclasses.replace(mark, said=said, fields=fields, chances=chances))
        return judged


def _joined(parts: list[list[Marks]]) -> list[Marks]:
    return [Marks.joined(column) for column in zip(*parts, strict=True)]


def _after_shift(column: Column, shift: np.ndarray) -> Column:
    offsets = column.offsets - column.sharpness * for_each_level(shift[None])[0]
    return dataclasses.replace(column, offsets=tuple(offsets.tolist()))


def _shift(marks: Marks, column: Column, rates: Rates) -> np.ndarray:
    """What makes the likeliest class win, once each has been favoured as in training."""
    levels = (np.array(column.offsets) + rates.favour) / column.sharpness
    furthest = FURTHEST_SHIFT * np.ptp(for_each_level(marks.fields)) or 1.0
    levels = np.maximum(levels - levels.max(), -furthest)
    shift = levels - levels.mean() if column.width > 1 else np.diff(levels)
    return (np.round(shift / GRID) * GRID).astype(np.float32)


def _in_words(data: Dataset, folds: int, main: Round) -> str:
    noun, basis = data.encoding.noun, data.holdout.basis
    basis = f" ({basis})" if basis else ""
    if data.follows is not None:
        noun = "stretches"
    if folds:
        return f"by {folds} folds of the {noun}{basis}, each scored by a net that never saw it"
    if main.scores.any():
        return f"on {main.scores.sum():,} held-out {noun}{basis}, which chose nothing"
    if main.chooses.any():
        return f"on the {main.chooses.sum():,} {noun} that chose this net, so it flatters"
    cover = basis if "possible" in basis else ", which says little of new ones"
    return f"on the {main.learns.sum():,} {noun} trained on{cover}"
