"""The outputs: their errors, and solving for their weights."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from tramjax.arrays import matmul
from tramjax.rules.tram.equations import mismatch
from tramjax.rules.tram.layer.planes import Planes


def shortfall(scores: Array, targets: Array, groups: tuple[int, ...], margin: ArrayLike) -> Array:
    """tau - v of the outputs, for a batch. It is 0 where the answer is right by the margin.

    The true class gets +1 if any rival is within `margin` of it, and those rivals share -1. A bit
    stands for two classes, with scores of s and -s, so it needs half the margin.
    """
    error = mismatch(scores, targets, margin / 2) / 2
    for end, size in zip(np.cumsum(groups), groups, strict=True):
        if size > 1:
            own, true = scores[:, end - size : end], targets[:, end - size : end] > 0
            lead = jnp.where(true, own, 0).sum(axis=1, keepdims=True) - own
            rivals = jnp.float32(~true & (lead < margin))
            count = rivals.sum(axis=1, keepdims=True)
            shares = jnp.where(true, jnp.minimum(count, 1), -rivals / jnp.maximum(count, 1))
            error = error.at[:, end - size : end].set(shares)
    return error


def ridge_regression(
    batch: Callable[[Array], tuple[Array, Array]],
    batches: int,
    penalty: Callable[[Float[Array, " sources"]], Float[Array, " sources"]],
) -> Planes:
    """The least squares fit, over batches of sources and targets that are made as they are needed.

    `penalty` gives, from the sources' variances, the price of each squared weight for each example.
    """

    def moments(number: Array) -> tuple[Array, ...]:
        x, y = batch(number)
        return matmul(x.T, x) / len(x), matmul(x.T, y) / len(x), x.mean(axis=0), y.mean(axis=0)

    def add(sums: tuple[Array, ...], number: Array) -> tuple[tuple[Array, ...], None]:
        return jax.tree.map(jnp.add, sums, moments(number)), None

    numbers = jnp.arange(batches, dtype=jnp.int32)
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(moments, numbers[0]))
    xx, xy, x, y = (total / batches for total in lax.scan(add, zeros, numbers)[0])
    covariance = xx - jnp.outer(x, x)
    # The least penalty outweighs rounding, which could leave the matrix with no Cholesky factor.
    penalties = jnp.maximum(penalty(jnp.diag(covariance)), 1e-6 * jnp.trace(xx))
    weights = jax.scipy.linalg.solve(
        covariance + jnp.diag(penalties), xy - jnp.outer(x, y), assume_a="pos"
    )
    return Planes(weights=weights.T, bias=y - matmul(x[None], weights)[0])
