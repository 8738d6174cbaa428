"""A Flax NNX cell behind the part of Linen's interface that `CellNet` uses.

`flax.nnx` fails to import with some versions of JAX, so it is imported only for such a cell.
"""

import dataclasses
import functools
from typing import Any

import jax
from jaxtyping import Array, PRNGKeyArray, PyTree


def is_nnx(cell: object) -> bool:
    bases = (cell if isinstance(cell, type) else type(cell)).__mro__
    return any(base.__module__.startswith("flax.nnx") for base in bases)


@dataclasses.dataclass(frozen=True)
class NnxCell:
    source: Any
    """A cell with its own weights, or a class of cell whose weights are drawn for each seed."""
    features: int | None
    num_feature_axes = 1

    @classmethod
    def of(cls, cell: Any, hidden: int | None) -> "NnxCell":
        """Wrap a cell or a class. A cell is copied, as compiled code would miss later changes."""
        from flax import nnx

        return cls(cell, hidden) if isinstance(cell, type) else cls(nnx.clone(cell), None)

    @property
    def __name__(self) -> str:
        return "nnx." + getattr(self.source, "__name__", type(self.source).__name__)

    def initialize_carry(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> PyTree:
        from flax import nnx

        return nnx.merge(*self._outline(shape[-1])).initialize_carry(shape, nnx.Rngs(key))

    def init(self, key: PRNGKeyArray, carry: PyTree, x: Array) -> dict[str, dict[str, Array]]:
        from flax import nnx

        states = nnx.state(self._built(key, x.shape[-1]), nnx.RngState, nnx.Param, ...)[1:]
        named = ({_name(path): a[...] for path, a in nnx.to_flat_state(s)} for s in states)
        return dict(zip(("params", "others"), named, strict=True))

    def init_with_output(self, key: PRNGKeyArray, carry: PyTree, x: Array) -> PyTree:
        variables = self.init(key, carry, x)
        return self.apply(variables, carry, x, {"params": key}), variables

    def apply(
        self,
        variables: PyTree,
        carry: PyTree,
        x: Array,
        rngs: Any = None,
        is_training: bool = False,
    ) -> PyTree:
        from flax import errors, nnx

        graph, outline = self._outline(x.shape[-1])
        values, flat = variables["params"] | variables["others"], []
        for number, (path, like) in enumerate(nnx.to_flat_state(outline)):
            if isinstance(like, nnx.RngState) and rngs is None:
                raise errors.InvalidRngError("the cell draws random numbers")
            if isinstance(like, nnx.RngKey):
                values[_name(path)] = jax.random.fold_in(rngs["params"], number)
            value = values.get(_name(path), jax.numpy.uint32(0))  # or a stream's count
            flat.append((path, like.replace(value) if isinstance(like, nnx.Variable) else value))
        cell = nnx.merge(graph, nnx.from_flat_state(flat), copy=True)
        cell.set_attributes(deterministic=not is_training, raise_if_not_found=False)
        return cell(carry, x)

    def _built(self, key: PRNGKeyArray, inputs: int) -> Any:
        from flax import nnx

        if not isinstance(self.source, type):
            return self.source
        return self.source(inputs, self.features, rngs=nnx.Rngs(key))

    @functools.lru_cache(64)  # noqa: B019
    def _outline(self, inputs: int) -> PyTree:
        """Return the cell's graph, and its state with shapes in place of arrays."""
        from flax import nnx

        return jax.eval_shape(lambda: nnx.split(self._built(jax.random.key(0), inputs)))


def _name(path: tuple[object, ...]) -> str:
    return ".".join(map(str, path))
