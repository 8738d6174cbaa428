"""The defaults, on generated tables that are awkward in the ways that real ones are."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tramjax as tj
from tramjax.sklearn import TramClassifier

ROWS, FRESH, COLUMNS = 600, 6000, 6
INPUTS = [f"x{n}" for n in range(COLUMNS)]


def world(seed, real, ties):
    """A function from a count to that many new rows, of one world that the seed decides.

    Half of the inputs are skewed, one class may be rare, and the noise may drown the signal.
    """
    random = np.random.default_rng(seed)
    slopes = random.normal(size=COLUMNS) * random.choice([0.15, 0.5, 1.5])
    skew, base = random.uniform(0.3, 1.2), random.uniform(-3, 0)

    def rows(count, each):
        """`each` rows share a person or are copies, and share their luck too."""
        x = random.normal(size=(count // each, COLUMNS)).repeat(each, axis=0)
        x += random.normal(0, 0.1, x.shape) * (ties == "groups")
        x[:, ::2] = np.exp(skew * x[:, ::2]) - 1
        y = base + x @ slopes + random.logistic(size=count // each).repeat(each)
        frame = pd.DataFrame(x, columns=INPUTS).assign(
            y=y if real else np.where(y > 0, "yes", "no")
        )
        return frame.assign(patient=np.arange(count) // each) if ties == "groups" else frame

    return rows


def fitted_and_fresh(seed, real):
    ties = (None, "copies", "groups")[seed % 3]
    rows, each = world(seed, real, ties), 3 if ties else 1
    table = rows(ROWS, each)
    data = tj.io.read_table(table, "y", ignore=["patient"] * (ties == "groups"))
    return table, tj.fit(data), rows(FRESH, 1), ROWS // each


def seeds(quick, count):
    return [s if s < quick else pytest.param(s, marks=pytest.mark.slow) for s in range(count)]


@pytest.mark.parametrize("seed", seeds(2, 9))
def test_classes_are_level_with_logistic_regression_calibrated_and_scored_truly(seed):
    table, fitted, fresh, units = fitted_and_fresh(seed, real=False)
    rival = make_pipeline(StandardScaler(), LogisticRegression()).fit(table[INPUTS], table.y)
    answers, rate = fitted.model.predict(fresh, probabilities=True), (fresh.y == "yes").mean()
    accuracy = (answers.y == fresh.y).mean()
    assert accuracy > rival.score(fresh[INPUTS], fresh.y) - 0.03
    assert answers.p_yes.mean() == pytest.approx(rate, abs=3 * np.sqrt(rate * (1 - rate) / units))
    error = np.sqrt(accuracy * (1 - accuracy) / units)
    assert fitted.scores["y"]["accuracy"] == pytest.approx(accuracy, abs=3 * error)


@pytest.mark.parametrize("seed", seeds(1, 6))
def test_numbers_are_level_with_ridge_regression_and_scored_truly(seed):
    table, fitted, fresh, units = fitted_and_fresh(seed, real=True)
    rival = make_pipeline(StandardScaler(), Ridge()).fit(table[INPUTS], table.y)
    assert fitted.model.score(fresh)["y"]["r2"] > rival.score(fresh[INPUTS], fresh.y) - 0.05
    squares = (fitted.model.predict(fresh).y - fresh.y) ** 2
    error = squares.std() / np.sqrt(units)
    assert fitted.scores["y"]["rmse"] ** 2 == pytest.approx(squares.mean(), abs=3 * error)


def test_with_no_signal_the_answer_is_the_commonest_class_at_its_rate():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(ROWS, COLUMNS)), random.random(ROWS) < 0.85
    model = TramClassifier().fit(x, y)
    new = random.normal(size=x.shape)
    assert model.predict(new).mean() > 0.99
    assert np.quantile(abs(model.predict_proba(new)[:, 1] - y.mean()), 0.9) < 0.06


@pytest.mark.slow
def test_the_seed_that_is_picked_from_many_is_not_scored_by_the_rows_that_picked_it():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(400, 6))).assign(y=random.choice(["a", "b"], 400))
    fitted = tj.fit(
        tj.io.read_table(table, "y"),
        tj.rules.Bptt(hidden=8),
        seeds=20,
        budget=tj.Budget(iterations=10),
    )
    assert fitted.runs.best.validation_error < 0.42 < fitted.error


def test_a_handful_of_rows_is_fitted_exactly():
    fruit = Path(__file__).parent / "io" / "fixtures" / "fruit.csv"
    assert tj.fit(tj.io.read_table(fruit, "kind")).model.score(fruit)["kind"]["accuracy"] == 1
