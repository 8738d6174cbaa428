"""Fitting a model to a dataset, with calibrated probabilities and a held-out score."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tramjax.errors import InputError
from tramjax.io.coding.dataset import Dataset
from tramjax.io.coding.encoding import Cases, Reading
from tramjax.io.coding.holdout import Split
from tramjax.io.reading.folders import Sources
from tramjax.models.calibration import Calibration, base_rates
from tramjax.models.class_means import with_class_means
from tramjax.models.model import Answers, Model
from tramjax.models.scores import Predictions, Score, predictions_on
from tramjax.models.selection import Selection, Selector
from tramjax.nets.base import Net
from tramjax.nets.leaky import LeakyNet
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
    """The predictions on which the model was scored, for each target."""
    scores: dict[str, Score] = dataclasses.field(default_factory=dict)
    """The scores of each target, as `Model.score` gives them."""
    second_scores: dict[str, dict[str, Score]] = dataclasses.field(default_factory=dict)
    """The `scores` if a column that may be a group or the time is taken for one, by column."""
    linear_scores: dict[str, Score] = dataclasses.field(default_factory=dict)
    """The `scores` of a linear model on the same cases, for recordings and series."""
    choices: dict[str, Any] = dataclasses.field(default_factory=dict)
    """What cross-validation chose for recordings and series, and the `candidates` it tried."""
    how: str = ""
    """How the scores were got, in words."""
    trained_on: str = ""
    """What the net learnt from, in words."""
    is_held_out: bool = False
    """Whether the scores come from cases in neither the training nor the validation set."""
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
    test: Sources | None = None,
    scored: bool = True,
    frame: int | None = None,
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
        test: files, or a DataFrame, to score on instead, less any cases that were trained on.
        scored: if False, further nets are trained only for a calibration.
        frame: for recordings and series, the samples in a frame of the front end, or 1 to read the
            samples themselves. By default cross-validation within the training set chooses.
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

    selector = Selector(data, rule, frame, training.get("init"), training.get("seed", 0))
    training |= {"init": selector.init, "progress": report}

    def trained(data: Dataset, split: Split, is_fold: bool, **how: Any) -> _Trained:
        selection = selector.select(data.holdout, split.train)
        runs = _train(selection.data, selection.rule, split, training | how, is_fold)
        return _Trained(runs, selection.finished(runs.best.net), selection)

    def tested(data: Dataset, splits: list[Split]) -> tuple[list[Part], list[Part]]:
        """Return each split's predictions by a new net and the linear model; empty on Ctrl-C."""
        nonlocal done, interrupted
        parts, linear_parts = [], []
        for split in splits:
            done += 1
            fold = None
            with contextlib.suppress(KeyboardInterrupt):  # which must not lose the first net
                fold = None if interrupted else trained(data, split, True, checkpoint=None, seeds=1)
            if fold is None or fold.runs.interrupted:
                interrupted = True
                return [], []
            parts.append(predictions_on(data, fold.net, split.test))
            linear_parts += fold.linear_parts(data, split.test)
        return parts, linear_parts

    runs, net, selection = first = trained(data, main, bool(folds), seeds=seeds)
    interrupted = runs.interrupted
    test_parts, linear_parts = tested(data, folds)
    if data.holdout.sizes[main.test].any():
        test_parts = [predictions_on(data, net, main.test)]
        linear_parts = first.linear_parts(data, main.test)
    has_validation = data.holdout.sizes[main.validation].any() and not (folds and test_parts)
    validation = [predictions_on(data, net, main.validation)] if has_validation else []
    unseen = test_parts + validation
    seen = [] if unseen else [predictions_on(data, net, main.train)]
    calibration = Calibration.of(data, net, _joined(unseen or seen), is_held_out=bool(unseen))
    final = calibration.net
    if selection.chosen and isinstance(final, LeakyNet) and encoding.has_one_class_column:
        final = with_class_means(final, selection.data, main.train)
    seed = int(runs.seeds[runs.best_index])
    model = Model(net=final, encoding=calibration.encoding, seed=seed)
    is_held_out, how = bool(test_parts), _in_words(data, len(folds) if test_parts else 0, main)
    if cases is not None:
        counted, how, is_held_out = _on_test_file(model, data, cases, main.train | main.validation)
        found = model.answers_to(cases).predictions(counted)
        linear_parts = first.linear_parts_on(cases, counted)
    elif test_parts:
        found = _cross_calibrated(data, net, test_parts, validation)
    else:
        found = calibration.applied((seen or validation)[0])
        linear_parts = first.linear_parts(data, main.train if seen else main.validation)

    second_scores = {}
    for suspect, splits in second_splits.items():
        other = dataclasses.replace(data, holdout=suspects[suspect])
        if parts := tested(other, splits)[0]:
            second_scores[suspect.column] = _scores(data, _cross_calibrated(other, net, parts, []))
    return Fitted(
        model=model,
        runs=runs,
        predictions=tuple(found),
        scores=_scores(data, found),
        second_scores=second_scores,
        linear_scores=_scores(data, _joined(linear_parts)),
        choices=selection.facts(final),
        how=how,
        trained_on=_trained_on(data, main),
        is_held_out=is_held_out,
        interrupted=interrupted,
    )


class _Trained(NamedTuple):
    runs: Runs
    net: Net
    selection: Selection

    def linear_parts(self, data: Dataset, chosen: np.ndarray) -> list[Part]:
        """Return the baseline's predictions on the flagged cases, if there is one."""
        baseline = self.selection.baseline
        return [] if baseline is None else [predictions_on(data, baseline, chosen)]

    def linear_parts_on(self, cases: Cases, counted: np.ndarray | None) -> list[Part]:
        if (baseline := self.selection.baseline) is None:
            return []
        encoding = self.selection.data.encoding
        prediction = baseline.predict(encoding.encode(cases), encoding.when == "last step")
        return [Answers(encoding, cases, prediction, None, ()).predictions(counted)]


def _train(data: Dataset, rule: Rule, split: Split, how: Any, is_fold: bool) -> Runs:
    def task(flags: np.ndarray) -> Examples:
        return data.masked(flags) if is_fold and data.holdout.by_folds else data.task_of(flags)

    validation = task(split.validation) if data.holdout.sizes[split.validation].any() else None
    return train_seeds(task(split.train), rule, validation=validation, **how)


def _joined(parts: list[Part]) -> Part:
    return [Predictions.joined(column) for column in zip(*parts, strict=True)]


def _cross_calibrated(data: Dataset, net: Net, parts: list[Part], more: list[Part]) -> Part:
    """Return each part's predictions, calibrated on the rest and `more`. A lone part is halved."""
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
) -> tuple[np.ndarray | None, str, bool]:
    """Return flags on the answers to score (None for all), a description, and if they are new."""
    is_seen, source = data.has_seen(model.encoding.encode(cases), used), cases.sheet.source
    noun = "steps" if data.encoding.when == "each step" else data.encoding.noun
    if not is_seen.any():
        return None, f"on {source}, unseen in training", True
    copies = f"{is_seen.sum():,} of its {len(is_seen):,} {noun} were trained on"
    if data.has_copies and not is_seen.all() and model.answers_to(cases).predictions(~is_seen):
        return ~is_seen, f"on the rest of {source}, since {copies}", True
    cause = "so this says little of new ones" if data.has_copies else "as most possible rows were"
    return None, f"on {source}; {copies}, {cause}", not data.has_copies


def _trained_on(data: Dataset, main: Split) -> str:
    is_log = data.encoding.when == "each step"
    trained, total = data.holdout.sizes[main.train].sum(), data.holdout.sizes.sum()
    noun = "steps with a target" if is_log else data.encoding.noun
    if trained == total:
        return f"all {total:,} {noun}"
    return (
        f"{trained:,} of the {total:,} {noun}; the rest were held out (--validation 0 learns all)"
    )


def _in_words(data: Dataset, folds: int, main: Split) -> str:
    noun, basis = data.encoding.noun, data.holdout.basis
    basis = f" ({basis})" if basis else ""
    if data.follows is not None:
        noun = "segments"
    if folds:
        return f"by {folds} folds of the {noun}{basis}, each scored by a net that never saw it"
    if main.test.any():
        return f"on a test set of {main.test.sum():,} held-out {noun}{basis}"
    if main.validation.any():
        return f"on the {main.validation.sum():,} {noun} of the validation set, so it is optimistic"
    cover = basis if "possible" in basis else ", so it is not a test score"
    return f"on the {main.train.sum():,} {noun} trained on{cover}"
