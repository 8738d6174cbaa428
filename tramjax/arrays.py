"""Array operations, in the forms that XLA compiles to tight loops."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from tramjax.execution import in_kernel
from tramjax.records import Tree, select, take

SMALL_MATRIX = 1024
BLOCK = 256


def matvec(matrix: Array, vector: Array) -> Array:
    """Return `matrix @ vector` at full precision, which accelerators otherwise trade for speed."""
    # In a kernel, a sum fuses with its neighbours where a dot would not. Elsewhere it must be a
    # dot: on a CPU, jax 0.10.2 gives wrong results for large batches of such sums.
    if in_kernel():
        return (matrix * vector[None, :]).sum(axis=1)
    return jnp.matmul(matrix, vector, precision="highest")


def matmul(left: Array, right: Array) -> Array:
    """Return `left @ right` for two matrices, in the same way as `matvec`."""
    if in_kernel():
        return (left[:, :, None] * right[None, :, :]).sum(axis=1)
    return jnp.matmul(left, right, precision="highest")


def sum_rows(matrix: Array) -> Array:
    """Return `matrix.sum(axis=0)`, in a form that fits one kernel for any number of rows."""
    if in_kernel():
        return repeat(
            len(matrix), lambda n, total: total + row(matrix, n), jnp.zeros_like(matrix[0])
        )
    return matrix.sum(axis=0)


def diagonal(matrix: Array) -> Array:
    """Return `jnp.diagonal(matrix)`, avoiding a gather in a kernel."""
    if in_kernel():
        return jnp.stack([matrix[i, i] for i in range(len(matrix))])
    return jnp.diagonal(matrix)


def row(tree: Tree, index: Array) -> Tree:
    """Return `leaf[index]` of every leaf, for an index known not to be negative."""
    return jax.tree.map(
        lambda leaf: lax.dynamic_index_in_dim(leaf, index, 0, False, allow_negative_indices=False),
        tree,
    )


def with_row(tree: Tree, index: Array, value: Tree) -> Tree:
    """Return `leaf.at[index].set(value)` of every leaf, without a scatter."""
    return jax.tree.map(
        lambda leaf, new: lax.dynamic_update_index_in_dim(
            leaf, jnp.asarray(new, leaf.dtype), index, 0, allow_negative_indices=False
        ),
        tree,
        value,
    )


def with_row_if(condition: Array, tree: Tree, index: Array, value: Tree) -> Tree:
    """Apply `with_row` if the condition holds. In lock-step, a `cond` would copy every row."""
    if in_kernel():
        return lax.cond(condition, lambda old: with_row(old, index, value), lambda old: old, tree)
    return with_row(tree, index, select(condition, value, row(tree, index)))


def repeat(count: Any, body: Callable[[Array, Tree], Tree], carry: Tree) -> Tree:
    """Run `lax.fori_loop` from 0, with a 32-bit index whether or not x64 is on."""
    return lax.fori_loop(jnp.int32(0), jnp.asarray(count, jnp.int32), body, carry)


def tally(flags: Array) -> Array:
    """Count the true flags, as int32."""
    return jnp.sum(flags, dtype=jnp.int32)


def largest(values: Array, count: Any) -> Array:
    """Return a mask of the `count` largest values. Of equal values, the first wins."""
    if values.size**2 > SMALL_MATRIX and isinstance(count, int) and not in_kernel():
        _, best = lax.top_k(values, min(count, values.size))
        return (jnp.arange(values.size)[:, None] == best[None, :]).any(axis=1)
    # Ranks by comparison: a sort can't be part of a single CPU kernel.
    mine, other = values[:, None], values[None, :]
    earlier = jnp.tri(values.size, k=-1, dtype=bool)
    return ((other > mine) | ((other == mine) & earlier)).sum(axis=1) < count


def map_patterns(function: Callable[[Any], Tree], patterns: Any) -> Tree:
    """Map over patterns: in blocks that bound the memory, or one by one in a kernel."""
    if in_kernel():
        return lax.map(function, patterns)
    count = len(jax.tree.leaves(patterns)[0])
    blocks = -(-count // BLOCK)
    size = -(-count // blocks)  # equal blocks, so that the function is compiled once
    index = jnp.minimum(jnp.arange(blocks * size), count - 1).reshape(blocks, size)
    results = lax.map(jax.vmap(function), take(patterns, index))
    return jax.tree.map(lambda leaf: leaf.reshape(blocks * size, *leaf.shape[2:])[:count], results)


def branch(condition: Array, then: Callable[[], Tree], otherwise: Callable[[], Tree]) -> Tree:
    """Act as `lax.cond` under `map_patterns`, without a copy of the weights for each pattern."""
    if in_kernel():
        return lax.cond(condition, then, otherwise)
    return select(condition, then(), otherwise())


def when(condition: Array, change: Callable[[Tree], Tree], tree: Tree) -> Tree:
    """Apply `change` if the condition holds. In lock-step, a `cond` on a flag for each seed would
    copy all that `change` closes over, such as the task, for every seed."""
    if in_kernel():
        return lax.cond(condition, change, lambda old: old, tree)
    return lax.cond(
        any_in_batch(condition),
        lambda old: select(condition, change(old), old),
        lambda old: old,
        tree,
    )


@custom_vmap
def any_in_batch(flags: Array) -> Array:
    """Reduce a whole `vmap`'s flags to one, so that a `cond` on it stays a real branch."""
    return flags.any()


any_in_batch.def_vmap(lambda _size, _batched, flags: (any_in_batch(flags), False))
