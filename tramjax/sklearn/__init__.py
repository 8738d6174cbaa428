"""Estimators for scikit-learn, which nothing else in tramjax needs."""

import importlib.util

if importlib.util.find_spec("sklearn") is None:
    raise ImportError("tramjax.sklearn needs scikit-learn: install tramjax[sklearn]")

from tramjax.sklearn.series import TramSeriesClassifier
from tramjax.sklearn.tables import TramClassifier, TramRegressor

__all__ = ["TramClassifier", "TramRegressor", "TramSeriesClassifier"]
