"""Estimators for scikit-learn, which nothing else in tramjax needs."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import tramjax as tj
from tramjax.errors import InputError
from tramjax.io.coding.columns import Column
from tramjax.io.coding.dataset import Dataset
from tramjax.io.coding.encoding import Cases
from tramjax.io.coding.kinds import column_of, kind_of
from tramjax.io.coding.series import SeriesEncoding
from tramjax.io.coding.tables import RowEncoding
from tramjax.io.reading.cells import Cells
from tramjax.io.reading.recordings import from_arrays
from tramjax.io.reading.sheet import Sheet, read_sheet
from tramjax.models.fitting import fit
from tramjax.models.model import Answers, Model
from tramjax.models.scores import values_of

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import (
        Tags,
        check_array,
        check_consistent_length,
        check_random_state,
        column_or_1d,
    )
    from sklearn.utils.class_weight import compute_sample_weight
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ModuleNotFoundError:
    raise ImportError("tramjax.sklearn needs scikit-learn: install tramjax[sklearn]") from None

__all__ = ["TramClassifier", "TramRegressor", "TramSeriesClassifier"]


@dataclasses.dataclass(eq=False, repr=False)
class TramEstimator(BaseEstimator):
    """Base of the estimators. Their `fit` sets `net_` and `encoding_`."""

    hidden: int | None = None
    _: dataclasses.KW_ONLY
    rule: str = "tram"
    options: Mapping[str, Any] | None = None
    iterations: int | None = None
    validation: float | None = None
    random_state: int | np.random.RandomState | None = 0

    def _train(self, data: Dataset) -> Self:
        size = {} if self.hidden is None else {"hidden": self.hidden}
        fitted = fit(
            data,
            tj.rules.make_rule(self.rule, **size | dict(self.options or {})),
            seed=check_random_state(self.random_state).randint(2**31 - 1),
            scored=False,
            budget=tj.Budget(iterations=self.iterations),
        )
        if fitted.interrupted:
            raise KeyboardInterrupt
        self.net_, self.encoding_ = fitted.model.net, fitted.model.encoding
        return self

    def _cases(self, X: Any) -> Cases:
        raise NotImplementedError

    def _answers(self, X: Any) -> Answers:
        check_is_fitted(self, "net_")
        return Model(net=self.net_, encoding=self.encoding_).answers_to(self._cases(X))


class TramLabeller(ClassifierMixin, TramEstimator):
    """Base of the classifiers."""

    def _number_classes(self, y: ArrayLike) -> tuple[Column, Cells]:
        """Set `classes_`, and return the target column and each sample's class as its entries."""
        check_classification_targets(y)
        self.classes_, indices = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y has only one class, so there is nothing to learn")
        levels = tuple(map(str, self.classes_))
        column = Column(name="y", kind="category", levels=levels, keep_case=True, as_typed=True)
        return column, Cells.of("y", np.array(levels, object)[indices])

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return a probability for each of `classes_`, calibrated on held-out samples."""
        answers = self._answers(X)
        return answers.probabilities(
            np.asarray(answers.prediction.scores), self.encoding_.targets[0]
        )

    def predict(self, X: Any) -> np.ndarray:
        """Return each sample's class: the likeliest, unless `class_weight` favours another."""
        values = values_of(self._answers(X).prediction, self.encoding_)
        return self.classes_[self.encoding_.targets[0].chosen(values)]


class TableEstimator(TramEstimator):
    """An estimator that encodes columns as `tramjax train table` does, but drops none."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _cells(self, X: Any, reset: bool) -> list[Cells]:
        has_levels = not reset and any(column.levels for column in self.encoding_.inputs)
        has_text = isinstance(X, pd.DataFrame) and any(t.kind not in "iuf" for t in X.dtypes)
        if has_text or has_levels:
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            X = validate_data(self, X, reset=reset, ensure_all_finite="allow-nan", dtype="numeric")
            X = X.astype(float) if X.dtype == bool else X
        names = vars(self).get("feature_names_in_", [f"x{n}" for n in range(self.n_features_in_)])
        sheet = read_sheet(pd.DataFrame(X).set_axis(names, axis=1), (), text=())
        if reset:
            self._declared = set(sheet.declared)
        return sheet.columns()

    def _cases(self, X: Any) -> Cases:
        return _rows(self._cells(X, reset=False))

    def _fit(
        self,
        inputs: list[Cells],
        targets: Sequence[Column],
        truths: list[Cells],
        weights: np.ndarray | None,
        emphasis: np.ndarray | None = None,
    ) -> Self:
        """Encode the columns and train. Samples of zero weight are left out."""
        given = [w for w in (weights, emphasis) if w is not None]
        if given and not (kept := np.prod(given, axis=0) > 0).all():
            inputs, truths = ([cells.rows(kept) for cells in side] for side in (inputs, truths))
            weights, emphasis = (w if w is None else w[kept] for w in (weights, emphasis))
        if targets[0].levels and len(truths[0].distinct[1]) < 2:
            raise InputError("only one class has any weight, so there is nothing to learn")
        columns = (
            column_of(c, kind_of(c, c.name in self._declared), keep_case=True) for c in inputs
        )
        encoding = RowEncoding(inputs=tuple(columns), targets=tuple(targets))
        data = Dataset.of(encoding, _rows(inputs), truths, validation=self.validation)
        return self._train(dataclasses.replace(data, weights=weights, emphasis=emphasis, pads=True))


def _rows(inputs: list[Cells]) -> Cases:
    return Cases.of_rows(inputs, Sheet.blank("X", len(inputs[0].lines)))


def _checked(y: ArrayLike | None, inputs: list[Cells], dtype: str | None) -> np.ndarray:
    if y is None:
        raise InputError("this estimator requires y to be passed, but the target y is None")
    checked = check_array(y, ensure_2d=False, dtype=dtype, input_name="y")
    check_consistent_length(inputs[0].values, checked)
    return checked


def _weights(sample_weight: ArrayLike | None, count: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (count,) or weights.min() < 0 or not weights.any():
        raise InputError("give each sample a weight, with none below zero and not all zero")
    return weights


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class TramClassifier(TramLabeller, TableEstimator):
    """A net of sign neurons that tells classes apart, for arrays and for DataFrames.

    Numbers are scaled, text and categorical columns get a neuron for each level, and gaps
    are allowed. After `fit`, `tramjax.io.save(path, model.net_, encoding=model.encoding_)` writes
    a net for the command line.

    Args:
        hidden: how many hidden neurons; by default the rule chooses.
        rule: a learning rule's name, as `tramjax rules` lists them.
        options: that rule's other settings, by name.
        iterations: the most iterations; by default the rule chooses.
        validation: the share of samples to hold out, which calibrate the probabilities. By
            default it is 0.15, but a small table is learnt whole and calibrated by folds.
        class_weight: "balanced" to make every class count alike, or a weight for each class. It
            moves the decisions, and the probabilities stay true.
        random_state: the seed.
    """

    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        inputs = self._cells(X, reset=True)
        labels = column_or_1d(_checked(y, inputs, None), warn=True)
        column, truths = self._number_classes(labels)
        emphasis = compute_sample_weight(self.class_weight, labels) if self.class_weight else None
        weights = _weights(sample_weight, len(labels))
        return self._fit(inputs, [column], [truths], weights, emphasis)


class TramRegressor(RegressorMixin, TableEstimator):
    """A net of sign neurons that predicts one or several numbers.

    It takes the same inputs as `TramClassifier`, and the same arguments but `class_weight`.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        inputs = self._cells(X, reset=True)
        values = _checked(y, inputs, "numeric").astype(float)
        self._target_shape = values.shape[1:]
        rows = values.reshape(len(values), -1)
        names = ["y"] if rows.shape[1] == 1 else [f"y{k}" for k in range(rows.shape[1])]
        cells = [Cells(n, column, inputs[0].lines) for n, column in zip(names, rows.T, strict=True)]
        weights = _weights(sample_weight, len(rows))
        return self._fit(inputs, [column_of(c, "number") for c in cells], cells, weights)

    def predict(self, X: Any) -> np.ndarray:
        fields = np.asarray(self._answers(X).prediction.scores, float)
        return self.encoding_.decode(fields).to_numpy().reshape(-1, *self._target_shape)


class TramSeriesClassifier(TramLabeller):
    """A net of sign neurons that gives a whole series one label.

    `X` is an array of [series, channels, steps] or of [series, steps]; or, where the lengths
    differ, a list with such an array for each series. NaN is a gap, or at the end padding.
    It takes the arguments of `TramClassifier` but `class_weight`.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: ArrayLike) -> Self:
        cases = _series(X)
        labels = column_or_1d(y, warn=True)
        check_consistent_length(cases.lengths, labels)
        column, truths = self._number_classes(labels)
        channels = tuple(column_of(cells, "number") for cells in cases.inputs)
        encoding = SeriesEncoding(inputs=channels, targets=(column,))
        data = Dataset.of(encoding, cases, [truths], validation=self.validation)
        # Folds of uneven series differ in shape anyway.
        return self._train(dataclasses.replace(data, pads=not np.ptp(cases.lengths)))

    def _cases(self, X: Any) -> Cases:
        return cast(SeriesEncoding, self.encoding_).checked(_series(X))


def _series(X: Any) -> Cases:
    how = {"dtype": float, "ensure_all_finite": "allow-nan", "allow_nd": True}
    if isinstance(X, list | tuple) and len(X):
        arrays = [check_array(x, ensure_2d=False, **how) for x in X]
    else:
        arrays = list(check_array(X, **how))
    series = [np.atleast_2d(x).T for x in arrays]
    if any(x.ndim != 2 or x.shape[1] != series[0].shape[1] for x in series):
        raise InputError(
            "each series must be an array of [channels, steps], with the same channels"
        )
    if len(series[0]) == 1 < series[0].shape[1]:
        raise InputError(
            f"each series has {series[0].shape[1]} channels and one step, so the axes look "
            "swapped: give [series, channels, steps], as X.transpose(0, 2, 1) does"
        )
    return from_arrays(series, Sheet.blank("X", len(series)))
