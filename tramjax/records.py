"""Frozen, keyword-only dataclasses that are pytrees."""

import copy
import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, Self, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from tramjax.errors import InputError

Tree = TypeVar("Tree")


def static(*, default: Any = dataclasses.MISSING) -> Any:
    """Mark a field as a size or a switch: hashable, and a new value compiles anew."""
    return dataclasses.field(default=default, metadata={"static": True})


def fixed(*, default: Any = dataclasses.MISSING) -> Any:
    """Mark a net's field as an array that no rule changes, such as a mask."""
    return dataclasses.field(default=default, metadata={"fixed": True})


def _names(record: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(record)]


def static_names(record: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(record) if "static" in field.metadata]


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(static, fixed))
class Record:
    """Base of nets, tasks, rules and results. Fields are traced unless marked `static()`."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        inherited: set[str] = set(_names(cls) if dataclasses.is_dataclass(cls) else ())
        if ignored := (inherited & vars(cls).keys()) - inspect.get_annotations(cls).keys():
            raise TypeError(f"{cls.__name__}.{min(ignored)} needs a type to change the default")
        dataclasses.dataclass(frozen=True, kw_only=True, eq=False)(cls)
        statics = static_names(cls)
        traced = [name for name in _names(cls) if name not in statics]

        def flatten(record: Any) -> tuple[list[Any], tuple[Any, ...]]:
            leaves = [(jax.tree_util.GetAttrKey(name), getattr(record, name)) for name in traced]
            return leaves, tuple(getattr(record, name) for name in statics)

        def unflatten(settings: tuple[Any, ...], leaves: Any) -> Any:
            # JAX fills trees with placeholders, which must not meet a constructor's checks.
            record = object.__new__(cls)
            vars(record).update(zip(statics + traced, (*settings, *leaves), strict=True))
            return record

        jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]


def altered(record: Tree, changes: dict[str, Any]) -> Tree:
    """Act as `replace`, but skip the constructor's checks, which traced values can't meet."""
    changed = copy.copy(record)
    vars(changed).update(changes)
    return changed


def as_static(value: Any) -> Any:
    """Convert an array or a list to hashable nested tuples. Anything else is left as it is."""
    if isinstance(value, jax.core.Tracer) or not isinstance(value, list | np.ndarray | jax.Array):
        return value
    plain = np.asarray(value).tolist()
    return tuple(map(as_static, plain)) if isinstance(plain, list) else plain


def is_float(array: Any) -> bool:
    """Return whether the array is real or complex, and so can have a derivative."""
    return jnp.issubdtype(jnp.result_type(array), jnp.inexact)


def as_floats(tree: Tree) -> Tree:
    """Replace booleans and integers with zeros, so that `jax.grad` takes the whole tree."""
    return jax.tree.map(lambda a: a if is_float(a) else jnp.zeros(jnp.shape(a), jnp.float32), tree)


def select(condition: Any, chosen: Tree, otherwise: Tree) -> Tree:
    """Apply `jnp.where` to two pytrees of one structure."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


def take(tree: Tree, index: Any) -> Tree:
    """Index the leading axis of every leaf: one seed of a batch, say."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def conformed(tree: Tree, model: Tree) -> Tree:
    """Cast a state to the dtypes of `model`, whose structure it must have."""
    has, needs = jax.tree.structure(tree), jax.tree.structure(model)
    if has != needs and needs.num_nodes > 1:  # type: ignore[operator, attr-defined]
        raise InputError(f"a state must keep its form, but {has} is not {needs}")
    return jax.tree.map(lambda like, leaf: jnp.asarray(leaf, like.dtype), model, tree)


def flattened(tree: Tree) -> tuple[jax.Array, Callable[[jax.Array], Tree]]:
    """Return all values in one real vector, and the inverse. A complex value takes two entries."""

    def parts(leaf: jax.Array) -> object:
        return (leaf.real, leaf.imag) if jnp.iscomplexobj(leaf) else leaf

    def whole(like: jax.Array, leaf: Any) -> jax.Array:
        return jax.lax.complex(*leaf) if jnp.iscomplexobj(like) else leaf

    vector, unravel = ravel_pytree(jax.tree.map(parts, tree))
    return vector, lambda values: jax.tree.map(whole, tree, unravel(values))
