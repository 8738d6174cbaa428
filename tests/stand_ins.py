"""Quick learners in place of training, for the tests of what lies around it."""

import types

import numpy as np

import tramjax as tj
from tramjax.models import fitting


class Linear(tj.nets.Net):
    weights: np.ndarray

    def predict(self, inputs, key=None):
        return _answers(np.asarray(inputs, float) @ self.weights[:-1] + self.weights[-1])

    def shifted(self, offsets):
        return self.replace(weights=np.vstack([self.weights[:-1], self.weights[-1] + offsets]))


class Nearest(tj.nets.Net):
    """It learns every row by heart, and so finds any leak."""

    inputs: np.ndarray
    targets: np.ndarray

    def predict(self, inputs, key=None):
        distances = (self.inputs**2).sum(axis=1) - 2 * np.asarray(inputs) @ self.inputs.T
        return _answers(self.targets[distances.argmin(axis=1)])


def _answers(scores):
    zeros = np.zeros(len(scores), int)
    return tj.nets.Prediction(
        outputs=np.sign(scores), scores=scores, status=zeros, steps=zeros, period=zeros
    )


def fit_linear(task):
    roots = np.sqrt(np.asarray(task.mask) * np.asarray(1 if task.weights is None else task.weights))
    x = np.column_stack([task.inputs, np.ones(task.count)]) * roots[:, None]
    return Linear(weights=np.linalg.lstsq(x, np.asarray(task.targets) * roots[:, None])[0])


def fit_nearest(task):
    mask = np.asarray(task.mask)
    return Nearest(inputs=np.asarray(task.inputs)[mask], targets=np.asarray(task.targets)[mask])


def trained_by(monkeypatch, learner):
    """Have `tj.fit` train with a function from a task to a net. Gives the list of those tasks."""
    given = []

    def train_seeds(task, rule, **_):
        given.append(task)
        best = types.SimpleNamespace(net=learner(task))
        return types.SimpleNamespace(best=best, seeds=[0], best_index=0, interrupted=False)

    monkeypatch.setattr(fitting, "train_seeds", train_seeds)
    return given
