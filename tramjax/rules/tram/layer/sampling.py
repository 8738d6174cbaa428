"""Drawing examples in proportion to their weights, and noise for them."""

import math
from typing import Self

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32

from tramjax import draws
from tramjax.records import Record, static

GOLDEN = 0x9E3779B9
"""2^32 over the golden ratio, whose multiples cover a circle most evenly."""
SPARE_NOISE = 2**16


def at_random(key: PRNGKeyArray, weights: Array, *shape: int) -> Int[Array, "..."]:
    """Independent draws of examples. One of weight 0 is never drawn."""
    return _owners(draws.bits(key, math.prod(shape)), weights).reshape(shape)


def in_turn(key: PRNGKeyArray, weights: Array, *shape: int) -> Int[Array, "..."]:
    """Draws that give each example its share, as passes do, and spread a batch over them all."""
    turns = jnp.arange(math.prod(shape), dtype=jnp.uint32) * jnp.uint32(GOLDEN)
    return _owners(turns + draws.bits(key, 1), weights).reshape(shape)


def _owners(words: UInt32[Array, " draws"], weights: Array) -> Int[Array, " draws"]:
    # Whole tickets, since a running sum of floats could leave a weight of 0 a sliver.
    weights = jnp.asarray(weights, jnp.float32)
    tickets = jnp.ceil(weights / jnp.maximum(weights.sum(), 1e-30) * 2**30).astype(jnp.int32)
    ends = jnp.cumsum(tickets, dtype=jnp.int32)
    drawn = (words >> 2).astype(jnp.int32) % jnp.maximum(ends[-1], 1)
    return jnp.minimum(jnp.searchsorted(ends, drawn, side="right"), len(ends) - 1)


class Jitter(Record):
    """Gaussian noise for batches, cut from one pool: new draws would cost as much as learning."""

    pool: Float[Array, " values"]
    shape: tuple[int, ...] = static()

    @classmethod
    def of(cls, key: PRNGKeyArray, deviation: float, *shape: int) -> Self:
        pool = jnp.float32(deviation) * draws.normal(key, (math.prod(shape) + SPARE_NOISE,))
        return cls(pool=pool, shape=shape)

    def __getitem__(self, batch: Array) -> Array:
        start = (batch.astype(jnp.uint32) * jnp.uint32(GOLDEN)) >> 16
        return lax.dynamic_slice(self.pool, (start,), (math.prod(self.shape),)).reshape(self.shape)
