"""Random bits for inner loops, by hashing a key with a counter.

Threefry costs as much as a tiny net's whole presentation, and each use of it adds a third of a
second to compiling. Two rounds of MurmurHash3's finaliser are ample for shuffles and weights.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Int, PRNGKeyArray, UInt32

from tramjax.arrays import repeat, row, with_row

_GOLDEN_RATIO = 0x9E3779B9
_MURMUR_FIRST, _MURMUR_SECOND = 0x85EBCA6B, 0xC2B2AE35


def bits(key: PRNGKeyArray, count: int) -> UInt32[Array, " count"]:
    return _hash(key, jnp.arange(count, dtype=jnp.uint32))


def uniform(key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    """Return float32 values, uniform from -1 to 1."""
    return ((bits(key, math.prod(shape)) >> 8).astype(jnp.float32) * 2.0**-23 - 1).reshape(shape)


def normal(key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    """Return float32 values from the standard normal distribution."""
    return math.sqrt(2) * jax.lax.erf_inv(uniform(key, shape) + 2.0**-24)


def subkey(key: PRNGKeyArray, index: ArrayLike) -> PRNGKeyArray:
    """Derive a key as `jax.random.fold_in` does, for an index below 2^30."""
    counters = ~(2 * jnp.asarray(index, jnp.uint32) + jnp.arange(2, dtype=jnp.uint32))
    return jax.random.wrap_key_data(_hash(key, counters), impl="threefry2x32")


def with_seeds(key: PRNGKeyArray, rows: Array) -> Array:
    """Append two random columns to each row, from which `key_of` makes that row's key."""
    return jnp.concatenate([rows, uniform(key, (*rows.shape[:-1], 2))], axis=-1)


def key_of(seeds: Array) -> PRNGKeyArray:
    words = jax.lax.bitcast_convert_type(jnp.float32(seeds), jnp.uint32)
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def below(word: UInt32[Array, ""], count: Int[Array, ""]) -> Int[Array, ""]:
    """Draw an integer from 0 to `count` - 1, from the word's top 24 bits and with no division."""
    share = (word >> 8).astype(jnp.float32) * 2.0**-24
    return jnp.minimum((share * count).astype(jnp.int32), count - 1)


def shuffled(
    words: UInt32[Array, " n"], kept: Bool[Array, " n"], mix: bool = True
) -> Int[Array, " n"]:
    """Return an array with the kept indices at its front, in a random order if `mix`.

    This is the inside-out Fisher-Yates shuffle, since a sort can't be part of a single CPU kernel.
    """

    def insert(index: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        order, count = carry
        place = below(row(words, index), count + 1) if mix else count
        place = jnp.where(row(kept, index), place, count)
        order = with_row(with_row(order, count, row(order, place)), place, index)
        return order, count + row(kept, index)

    return repeat(len(kept), insert, (jnp.zeros(len(kept), jnp.int32), jnp.int32(0)))[0]


@jax.jit(inline=True)  # traced once for each shape, and not at every use
def _hash(key: PRNGKeyArray, counters: Array) -> Array:
    words = jax.random.key_data(key)
    return _mix(_mix(counters * jnp.uint32(_GOLDEN_RATIO) + words[0] + 1) ^ words[-1])


def _mix(x: Array) -> Array:
    x = (x ^ x >> 16) * jnp.uint32(_MURMUR_FIRST)
    x = (x ^ x >> 13) * jnp.uint32(_MURMUR_SECOND)
    return x ^ x >> 16
