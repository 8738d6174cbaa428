"""Coordinates in which the inputs are less correlated. They fold into the weights afterwards."""

from typing import Self

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tramjax import draws
from tramjax.arrays import matmul, repeat
from tramjax.records import Record
from tramjax.rules.tram.layer.planes import TINY, Planes

POWER_STEPS = 4


class Whitening(Record):
    """z = (x - mean) @ (axes * gains). The axes are orthonormal, and z's mean square is 1."""

    mean: Float[Array, " inputs"]
    axes: Float[Array, "inputs directions"]
    gains: Float[Array, " directions"]

    @classmethod
    def of(cls, sample: Array, power: float, floor: float, span: Array | None = None) -> Self:
        """Scale each principal axis, within the `span` if there is one, by variance^-power.

        A power of 1/2 whitens in full. `floor`, a share of the mean variance, is added to each
        variance, so that an axis of mere noise isn't blown up.
        """
        mean = sample.mean(axis=0)
        centred = sample - mean[None] if span is None else matmul(sample - mean[None], span)
        variances, axes = jnp.linalg.eigh(matmul(centred.T, centred) / len(sample))
        variances = jnp.maximum(variances, TINY)
        gains = (variances / variances.mean() + floor) ** -power
        gains /= jnp.sqrt((variances * gains**2).mean())
        gains = jnp.where(variances.max() > TINY, gains, 1)  # the inputs may all be constant
        return cls(mean=mean, axes=axes if span is None else matmul(span, axes), gains=gains)

    def __call__(self, x: Float[Array, "batch inputs"]) -> Float[Array, "batch directions"]:
        basis = self.axes * self.gains[None]
        return matmul(x, basis) - matmul(self.mean[None], basis)  # with no copy of a large x

    def folded(self, planes: Planes) -> Planes:
        """The planes that do to the raw inputs what these do to the whitened ones."""
        weights = matmul(planes.weights * self.gains[None], self.axes.T)
        return Planes(weights=weights, bias=planes.bias - self._shift(weights))

    def unfolded(self, planes: Planes) -> Planes:
        """The reverse of `folded`."""
        weights = matmul(planes.weights, self.axes) / self.gains[None]
        return Planes(weights=weights, bias=planes.bias + self._shift(planes.weights))

    def _shift(self, weights: Array) -> Array:
        return matmul(weights, self.mean[:, None])[:, 0]


def main_directions(key: PRNGKeyArray, sample: Array, wanted: Array, count: int) -> Array:
    """Orthonormal columns that span those `wanted`, and then the sample's widest directions.

    This is subspace iteration, whose time is linear in the number of inputs.
    """
    centred = sample - sample.mean(axis=0)[None]

    def widen(_: Array, span: Array) -> Array:
        wider = matmul(centred.T, matmul(centred, span[:, wanted.shape[1] :]))
        return jnp.linalg.qr(jnp.hstack([wanted, wider]))[0]

    return repeat(POWER_STEPS, widen, draws.uniform(key, (sample.shape[1], count)))
