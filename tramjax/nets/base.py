"""What every net offers: a prediction for each pattern, with a status."""

import enum
from typing import Protocol

import jax.numpy as jnp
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
    """The outputs' fields, before any activation. Of the neurons that code one class column, the
    largest wins. For a real target, the score is the answer."""
    status: Int[Array, "*patterns"]
    """A `Settling` code."""
    steps: Int[Array, "*patterns"]
    """Steps taken to reach the stable state or the cycle; else the horizon."""
    period: Int[Array, "*patterns"]
    """1 if stable, the cycle's length if cycling, else 0."""

    @property
    def stable(self) -> Array:
        return self.status == Settling.STABLE


def stepwise_prediction(outputs: Array, scores: Array) -> Prediction:
    """Of a net that answers at every step of a sequence, and so has nothing to settle."""
    status = jnp.where(jnp.isfinite(scores).all(axis=-1), Settling.STABLE, Settling.NOT_FINITE)
    steps = jnp.broadcast_to(1 + jnp.arange(scores.shape[-2], dtype=jnp.int32), status.shape)
    return Prediction(
        outputs=outputs,
        scores=scores,
        status=status.astype(jnp.int32),
        steps=steps,
        period=jnp.ones_like(steps),
    )


class Net(Protocol):
    """A pytree of weights that predicts. Only a stochastic net uses the key."""

    def predict(self, inputs: ArrayLike, key: PRNGKeyArray | None = None) -> Prediction: ...
