"""From a dataset to a model, with probabilities and a score that can be believed."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from tramjax.errors import InputError
from tramjax.io.coding.dataset import Dataset
from tramjax.io.coding.encoding import Cases, Reading
from tramjax.io.coding.holdout import Split
from tramjax.io.reading.sheet import Source
from tramjax.models.calibration import Calibration, base_rates
from tramjax.models.model import Model
from tramjax.models.scores import Predictions, Score, predictions_on
from tramjax.nets.base import Net
from tramjax.rules.base import Rule
from tramjax.rules.tram import Tram
from tramjax.rules.tram.paper import TramPaper
from tramjax.rules.tram.procedure import Procedure
from tramjax.tasks.base import Examples
from tramjax.training.seeds import Runs, train_seeds

Part = list[Predictions]
"""The predictions on some cases, for each target."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fitted:
    """A trained model, and what is known of it."""

    model: Model
    runs: Runs
    """The runs from which its net was chosen."""
    predictions: tuple[Predictions, ...] = ()
    """For each target, the predictions on which it was scored."""
    scores: dict[str, Score] = dataclasses.field(default_factory=dict)
    """For each target, as `Model.score` gives them."""
    second_scores: dict[str, dict[str, Score]] = dataclasses.field(default_factory=dict)
    """For each column that may be a group or the time, the `scores` if it is taken for one."""
    how: str = ""
    """How the scores were got, in words."""
    trained_on: str = ""
    """What the net learnt from, in words."""
    is_held_out: bool = False
    """Whether the scores come from cases that the net neither learnt nor was chosen by."""
    interrupted: bool = False

    @property
    def error(self) -> float:
        """The error in a task's measure: the share wrong, or a mean squared error."""
        if self.model.encoding.real:
            errors = [((p.predicted - p.truth) / p.column.scale) ** 2 for p in self.predictions]
        else:
            errors = [p.predicted != p.truth for p in self.predictions]
        return float(np.mean([error.mean() for error in errors]))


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

    The score comes from a test set. Where cases are few, the net learns them all, and the score
    comes from folds: further nets that each leave out a part.

    Args:
        data: from `read_table`, `read_sequences`, `read_series` or `read_strings`.
        rule: by default `Tram()`.
        seeds: how many nets to train, of which a validation set chooses one.
        test: a file or a DataFrame to score on instead, but for any cases that were trained on.
        scored: if False, no further nets are trained but for a calibration.
        progress: as for `train_seeds`, whose other arguments may be given too.
    """
    rule, encoding = rule or Tram(), data.encoding
    cases = None if test is None else encoding.read(encoding.encoded(test), Reading())
    if cases is not None and not any(cases.sheet.has(c.name) for c in encoding.targets):
        raise InputError(
            f"{cases.sheet.source} has no column {encoding.targets[0].name!r} to score"
        )
    # TRAM's steps die away, so its last net is its best. Other rules must be stopped in time.
    is_tram = isinstance(rule, Tram | Procedure)
    is_paper = type(rule) is TramPaper or (isinstance(rule, Tram) and rule.preset == "paper")
    validates = seeds > 1 or is_paper or not is_tram
    main, *folds = data.holdout.splits(validates, cases is not None)
    folds = [] if encoding.real and (cases is not None or not scored) else folds
    suspects = data.suspects if scored and cases is None else {}
    second_splits = {
        suspect: [split for split in holdout.splits(validates, False) if split.test.any()]
        for suspect, holdout in suspects.items()
    }
    total, done = 1 + len(folds) + sum(map(len, second_splits.values())), 0
    interrupted = False

    def report(runs: Runs, share: float) -> None:
        if progress is not None:
            progress(runs, (done + share) / total)

    def tested(data: Dataset, splits: list[Split]) -> list[Part]:
        """A further net for each split, and its predictions. There are none after Ctrl-C."""
        nonlocal done, interrupted
        parts, how = [], training | {"checkpoint": None, "seeds": 1, "progress": report}
        for split in splits:
            done += 1
            if interrupted or (interrupted := (its := _train(data, rule, split, how)).interrupted):
                return []
            parts.append(predictions_on(data, its.best.net, split.test))
        return parts

    runs = _train(data, rule, main, training | {"seeds": seeds, "progress": report}, bool(folds))
    net, interrupted = runs.best.net, runs.interrupted
    test_parts = tested(data, folds)
    if data.holdout.sizes[main.test].any():
        test_parts = [predictions_on(data, net, main.test)]
    has_validation = data.holdout.sizes[main.validation].any() and not (folds and test_parts)
    validation = [predictions_on(data, net, main.validation)] if has_validation else []
    unseen = test_parts + validation
    seen = [] if unseen else [predictions_on(data, net, main.train)]
    calibration = Calibration.of(data, net, _joined(unseen or seen), is_held_out=bool(unseen))
    seed = int(runs.seeds[runs.best_index])
    model = Model(net=calibration.net, encoding=calibration.encoding, seed=seed)
    is_held_out, how = bool(test_parts), _in_words(data, len(folds) * bool(test_parts), main)
    if cases is not None:
        found, how, is_held_out = _on_test_file(model, data, cases, main.train | main.validation)
    elif test_parts:
        found = _cross_calibrated(data, net, test_parts, validation)
    else:
        found = calibration.applied((seen or validation)[0])

    second_scores = {}
    for suspect, splits in second_splits.items():
        other = dataclasses.replace(data, holdout=suspects[suspect])
        if parts := tested(other, splits):
            second_scores[suspect.column] = _scores(data, _cross_calibrated(other, net, parts, []))
    return Fitted(
        model=model,
        runs=runs,
        predictions=tuple(found),
        scores=_scores(data, found),
        second_scores=second_scores,
        how=how,
        trained_on=_trained_on(data, main),
        is_held_out=is_held_out,
        interrupted=interrupted,
    )


def _train(data: Dataset, rule: Rule, split: Split, how: Any, is_fold: bool = True) -> Runs:
    def task(flags: np.ndarray) -> Examples:
        if not (is_fold and data.holdout.by_folds):
            return data.task_of(flags)
        whole = data.whole  # folds mask one task, and so share their compiled code
        return whole.only(jax.device_put(np.pad(flags, (0, whole.count - len(flags)))))

    validation = task(split.validation) if data.holdout.sizes[split.validation].any() else None
    return train_seeds(task(split.train), rule, validation=validation, **how)


def _joined(parts: list[Part]) -> Part:
    return [Predictions.joined(column) for column in zip(*parts, strict=True)]


def _cross_calibrated(data: Dataset, net: Net, parts: list[Part], more: list[Part]) -> Part:
    """Each part's predictions, calibrated on the others and on `more`. A lone part is halved."""
    if len(parts) == 1:
        halves = [np.arange(len(parts[0][0].truth)) % 2 == side for side in (0, 1)]
        parts = [[one.rows(half) for one in parts[0]] for half in halves if half.any()]
    others = ([other for other in parts + more if other is not part] for part in parts)
    calibrations = (Calibration.of(data, net, _joined(rest), True) for rest in others)
    return _joined(list(map(Calibration.applied, calibrations, parts)))


def _scores(data: Dataset, found: Part) -> dict[str, Score]:
    pairs = zip(data.encoding.targets, base_rates(data), strict=True)
    commonest = {column.name: int(rates.shares.argmax()) for column, rates in pairs}
    return {one.column.name: one.score(commonest[one.column.name]) for one in found}


def _on_test_file(
    model: Model, data: Dataset, cases: Cases, used: np.ndarray
) -> tuple[Part, str, bool]:
    """The predictions on the cases not trained on, those in words, and whether there are any."""
    is_seen = data.has_seen(model.encoding.encode(cases), used)
    answers, source = model.answers_to(cases), cases.sheet.source
    noun = "steps" if data.encoding.when == "each step" else data.encoding.noun
    if not is_seen.any():
        return answers.predictions(), f"on {source}, unseen in training", True
    copies = f"{is_seen.sum():,} of its {len(is_seen):,} {noun} were trained on"
    if data.has_copies and (others := answers.predictions(~is_seen)):
        return others, f"on the rest of {source}, since {copies}", True
    cause = "so this says little of new ones" if data.has_copies else "as most possible rows were"
    return answers.predictions(), f"on {source}; {copies}, {cause}", not data.has_copies


def _trained_on(data: Dataset, main: Split) -> str:
    is_log = data.encoding.when == "each step"
    learnt, total = data.holdout.sizes[main.train].sum(), data.holdout.sizes.sum()
    noun = "steps with a target" if is_log else data.encoding.noun
    if learnt == total:
        return f"all {total:,} {noun}"
    return f"{learnt:,} of the {total:,} {noun}; the rest were held out (--validation 0 learns all)"


def _in_words(data: Dataset, folds: int, main: Split) -> str:
    noun, basis = data.encoding.noun, data.holdout.basis
    basis = f" ({basis})" if basis else ""
    if data.follows is not None:
        noun = "stretches"
    if folds:
        return f"by {folds} folds of the {noun}{basis}, each scored by a net that never saw it"
    if main.test.any():
        return f"on a test set of {main.test.sum():,} held-out {noun}{basis}"
    if main.validation.any():
        return f"on the {main.validation.sum():,} {noun} that chose this net, so it flatters"
    cover = basis if "possible" in basis else ", which says little of new ones"
    return f"on the {main.train.sum():,} {noun} trained on{cover}"
