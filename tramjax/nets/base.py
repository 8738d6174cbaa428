"""What every net offers: a prediction for each pattern, with a status."""

import enum
from typing import Protocol

from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from tramjax.records import Record


class Settling(enum.IntEnum):
    """How a pattern's run ended."""

    STABLE = 0
    CYCLING = 1
    OUT_OF_STEPS = 2
    NOT_FINITE = 3


class Prediction(Record):
    """A net's answers. Where `stable` is false, they describe the last state reached."""

    outputs: Float[Array, "*patterns outputs"]
    """The output neurons' values."""
    scores: Float[Array, "*patterns outputs"]
    """Their fields: of the neurons that code one class column, the largest wins."""
    status: Int[Array, "*patterns"]
    """A `Settling` code."""
    steps: Int[Array, "*patterns"]
    """Steps taken to reach the stable state or the cycle; else the horizon."""
    period: Int[Array, "*patterns"]
    """1 if stable, the cycle's length if cycling, else 0."""

    @property
    def stable(self) -> Array:
        return self.status == Settling.STABLE


class Net(Protocol):
    """A pytree of weights that predicts. Only a stochastic net uses the key."""

    def predict(self, inputs: ArrayLike, key: PRNGKeyArray | None = None) -> Prediction: ...
