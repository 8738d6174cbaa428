"""The estimators.

scikit-learn's checks fit dozens of shapes, and each would compile for seconds. So by default they
run with least squares in place of training, which still tests all of the estimators' own code.
TRAMJAX_FULL_CHECKS=1 runs them with real training.
"""

import os
import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

import tramjax as tj
from tests.stand_ins import fit_linear, trained_by
from tramjax.sklearn import TramClassifier, TramRegressor, TramSeriesClassifier

EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": (
        "training draws random batches, so a weight of 2 equals two copies only on average"
    )
}


@pytest.fixture
def least_squares(monkeypatch):
    return trained_by(monkeypatch, fit_linear)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [TramClassifier(), TramRegressor()])
def test_scikit_learns_checks(estimator, request):
    if not os.environ.get("TRAMJAX_FULL_CHECKS"):
        request.getfixturevalue("least_squares")
    results = check_estimator(estimator, expected_failed_checks=EXCEPTIONS, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert sum(result["status"] == "passed" for result in results) > 50


def woods(count):
    """The wood depends on the text in one column, and on whether the other has a gap."""
    random = np.random.default_rng(0)
    soil, rain = random.choice(["clay", "sand"], count), random.choice([1.5, 4, np.nan], count)
    wood = np.select([np.isnan(rain), soil == "clay"], ["ash", "oak"], "elm")
    return pd.DataFrame({"soil": soil, "rain": rain}), wood


def test_folds_have_one_shape_and_count_each_row_once(least_squares):
    cross_val_score(TramClassifier(class_weight="balanced"), *woods(203), cv=KFold(5))
    shapes = {str(jax.tree.map(np.shape, task)) for task in least_squares}
    counts = [int(np.sum(task.mask)) for task in least_squares]
    assert len(shapes) == 1 and counts == [162, 162, 162, 163, 163]


def test_weights_move_the_answer(least_squares):
    x, y = np.zeros((10, 1)), np.arange(10) < 3
    assert not TramClassifier().fit(x, y).predict(x).any()
    assert TramClassifier().fit(x, y, sample_weight=np.where(y, 3, 1)).predict(x).all()
    assert TramClassifier(class_weight={True: 3, False: 1}).fit(x, y).predict(x).all()


def test_text_and_gaps_in_a_search_a_pickle_and_a_saved_net(tmp_path):
    frame, wood = woods(61)
    model = TramClassifier(hidden=8)
    pipeline = make_pipeline(FunctionTransformer(), model)
    grid = {"tramclassifier__random_state": [0, 1]}
    search = GridSearchCV(pipeline, grid, cv=2, refit=False, error_score="raise").fit(frame, wood)
    assert search.best_score_ > 0.9
    copy = pickle.loads(pickle.dumps(model.fit(frame[:31], wood[:31])))
    tj.io.save(tmp_path / "net.npz", model.net_, encoding=model.encoding_)
    assert (
        tj.io.load(tmp_path / "net.npz").predict(frame[28:]).y == copy.predict(frame[28:])
    ).all()
    with pytest.warns(tj.InputWarning, match="'chalk'"):
        assert copy.predict_proba(frame[:1].assign(soil="chalk")).shape == (1, 3)


def test_series_are_channels_by_steps(monkeypatch):
    """The net gives the second class to a series whose second channel lies above its mean."""
    weights = {"input": [[[0, 1]]], "bias": [0], "readout": [[[1]]], "offset": [0]}
    net = tj.nets.SeriesNet(**{k: np.float32(v) for k, v in weights.items()}, spacings=(1,))
    given = trained_by(monkeypatch, lambda task: net)
    x, y = np.random.default_rng(0).normal([[5], [-5]], 2, (6, 2, 9)), list("ababab")
    x[1::2, 1] += 20
    model = TramSeriesClassifier().fit(x, y)
    expected = (x - x.mean(axis=(0, 2), keepdims=True)) / x.std(axis=(0, 2), keepdims=True)
    np.testing.assert_allclose(given[0].inputs[:6], expected.swapaxes(1, 2), atol=1e-6)
    assert given[0].mask.sum() == 6 < given[0].count
    assert model.predict([x[0, :, :6], *x[1:]]).tolist() == y
    with pytest.raises(tj.InputError, match="reads 2 channels"):
        model.predict(x[:, 0])
    with pytest.raises(tj.InputError, match="axes look swapped"):
        TramSeriesClassifier().fit(x[:, :1].swapaxes(1, 2), y)


def test_a_size_must_be_a_whole_number():
    with pytest.raises(ValueError, match="hidden must be a whole number"):
        TramClassifier(hidden=2.7).fit([[0.0], [1.0]], [0, 1])
