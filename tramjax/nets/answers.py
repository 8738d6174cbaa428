"""How a net is run and read, and what it answers."""

import enum
from typing import Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from tramjax.records import Record

When = Literal["settled", "each step", "last step"]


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
    """The outputs' fields (pre-activations). Of the neurons that code one class column, the largest
    wins. For a real target, the score is the answer."""
    status: Int[Array, "*patterns"]
    """A `Settling` code."""
    steps: Int[Array, "*patterns"]
    """The steps taken to reach the stable state or the cycle, or else the horizon."""
    period: Int[Array, "*patterns"]
    """The period: 1 if stable, the cycle's length if cycling, else 0."""
    is_far: Bool[Array, "*patterns"] | None = None
    """Whether the input is far from every class, if the net knows where the classes lie."""

    @property
    def stable(self) -> Array:
        return self.status == Settling.STABLE

    @classmethod
    def of_steps(cls, outputs: Array, scores: Array, steps: Array) -> "Prediction":
        """Build the prediction of a net that reads a sequence, and so has nothing to settle."""
        status = jnp.where(jnp.isfinite(scores).all(axis=-1), Settling.STABLE, Settling.NOT_FINITE)
        steps = jnp.broadcast_to(steps, status.shape).astype(jnp.int32)
        return cls(
            outputs=outputs,
            scores=scores,
            status=status.astype(jnp.int32),
            steps=steps,
            period=jnp.ones_like(steps),
        )


class Head(NamedTuple):
    """When a net answers, and what its outputs mean. A task has one, and hands it to the net."""

    when: When = "settled"
    """When the net answers: once it settles under one input, at each step, or at the last step."""
    groups: tuple[int, ...] = ()
    """How many outputs code each target column: 1 for a bit or a number, n for one of n classes.
    If it is empty, every output stands alone."""
    real: bool = False
    """Whether the answers are the outputs' scores, and not their signs."""
    alphabet: tuple[str, ...] = ()
    """The symbol of each input, for a net that reads strings."""

    @property
    def settles(self) -> bool:
        return self.when == "settled"

    def read(self, prediction: Prediction) -> Float[Array, "*patterns outputs"]:
        """Return the answers, coded as targets are: real scores, or else +-1.

        A bit is its neuron's sign. Of a class's neurons, the first with the largest score is +1.
        """
        if self.real:
            return prediction.scores
        xp = prediction.scores.__array_namespace__()  # answers on the host need no compiling
        on, pieces, done = prediction.outputs >= 0, [], 0
        for end, size in zip(np.cumsum(self.groups), self.groups, strict=True):
            if size > 1:
                winner = xp.argmax(prediction.scores[..., end - size : end], axis=-1, keepdims=True)
                indices = xp.arange(size).reshape((1,) * (on.ndim - 1) + (size,))
                pieces += [on[..., done : end - size], winner == indices]
                done = end
        on = xp.concatenate([*pieces, on[..., done:]], axis=-1) if pieces else on
        return xp.where(on, np.float32(1), np.float32(-1))
