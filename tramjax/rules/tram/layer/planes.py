"""A layer of sign neurons: where it starts, which neurons get targets, and how they move."""

from typing import Self

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from tramjax import draws
from tramjax.arrays import matmul
from tramjax.records import Record
from tramjax.rules.tram.equations import weight_change

TINY = 1e-12


class Planes(Record):
    """Each neuron is a plane. With weights of unit length, its field is the distance from it."""

    weights: Float[Array, "neurons inputs"]
    bias: Float[Array, " neurons"]

    @classmethod
    def between(cls, key: PRNGKeyArray, here: Array, there: Array) -> Self:
        """A plane midway between each pair of points, so that it starts where the data are."""
        weights = here - there + 1e-3 * draws.uniform(key, here.shape)  # the two may coincide
        return cls(
            weights=weights, bias=-(weights * (here + there)).sum(axis=1) / 2
        ).of_unit_length()

    def fields(self, x: Float[Array, "batch inputs"]) -> Float[Array, "batch neurons"]:
        return matmul(x, self.weights.T) + self.bias[None]

    def moved(self, x: Array, fields: Array, targets: Array, reach: ArrayLike, rate: Array) -> Self:
        """Eq. 22 towards the targets, for the neurons whose field is within `reach` of 0.

        Those far on the wrong side would cost other examples too much, and those near on the
        right side lack their margin. A target of 0 asks for nothing.
        """
        error = jnp.where(jnp.abs(fields) < reach, targets, 0)
        rate = rate / x.shape[1] ** 0.5
        return self.replace(
            weights=self.weights + rate * weight_change(error, x),  # Eq. 22
            bias=self.bias + rate * error.sum(axis=0),
        ).of_unit_length()

    def of_unit_length(self) -> Self:
        """The same planes. Without this, flips shrink the weights and training collapses."""
        length = jnp.sqrt((self.weights**2).sum(axis=1) + TINY)
        return self.replace(weights=self.weights / length[:, None], bias=self.bias / length)


def strongly_pulled(pull: Array, bar: Array) -> Array:
    """Targets of +-1 for the neurons whose pull (Eq. 23) is over the bar, and 0 for the others."""
    return jnp.where(jnp.abs(pull) > bar, jnp.sign(pull), 0)
