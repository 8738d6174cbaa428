"""A net around any Flax recurrent cell."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.arrays import matvec
from tramjax.errors import InputError
from tramjax.execution import execute
from tramjax.nets.base import Net, Scores, Sizes
from tramjax.nets.nnx_cell import NnxCell, is_nnx
from tramjax.nets.solvers import Method, Solver
from tramjax.records import conformed, fixed, static

if TYPE_CHECKING:
    from flax.linen import RNNCellBase


class CellNet(Net):
    """A Flax `RNNCellBase`, and a linear readout of that cell's output.

    Gradient rules make one when they are given `cell=`. Its state is the cell's carry.
    """

    params: dict[str, PyTree]
    """The learnt parameters: the cell's under `cell`, and the readout's under `readout`."""
    constants: dict[str, PyTree] = fixed()
    """The cell's other variable collections, which stay as they were made."""
    cell: "RNNCellBase" = static()
    inputs: int = static()
    settling: Method = static(default="plain")
    horizon: int = static(default=100)
    tolerance: float = static(default=1e-4)
    kind: ClassVar[str] = "cell"

    @classmethod
    def random(  # type: ignore[override]
        cls,
        key: PRNGKeyArray,
        *,
        cell: "RNNCellBase",
        inputs: int,
        outputs: int,
        **settings: object,
    ) -> Self:
        """Return a new net. The cell's weights come from its own initialisers."""
        cell = as_cell(cell)

        def first_weights(key: PRNGKeyArray) -> PyTree:
            x = jnp.zeros(_signature(cell, inputs).shape, jnp.float32)
            return cell.init_with_output(key, _carry(cell, x), x)

        # Orthogonal weights need a QR, and batches of those side by side can deadlock XLA.
        (_, output), variables = execute(first_weights, "per-seed", draws.subkey(key, 0))
        features, constants = _features(output), dict(variables)
        kernel = draws.normal(draws.subkey(key, 1), (features.size, outputs)) / features.size**0.5
        params = {
            "cell": constants.pop("params", {}),
            "readout": {"kernel": kernel, "bias": jnp.zeros(outputs, jnp.float32)},
        }
        return cls(params=params, constants=constants, cell=cell, inputs=inputs, **settings)  # type: ignore[arg-type]

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.inputs, *self.params["readout"]["kernel"].shape[-2:])

    def first_state(self) -> PyTree:
        carry = _carry(self.cell, jnp.zeros(_signature(self.cell, self.inputs).shape))
        x = jnp.zeros(self.inputs, jnp.float32)
        return conformed(carry, jax.eval_shape(self.features, carry, x)[0])

    def training_inputs(self, key: PRNGKeyArray, inputs: Array) -> Array:
        if not _signature(self.cell, self.inputs).draws:
            return inputs
        return draws.with_seeds(key, inputs)

    def features(self, state: PyTree, drive: Array) -> tuple[PyTree, Array]:
        """Return the next state, and what the readout reads."""
        shape, is_random = _signature(self.cell, self.inputs)
        variables = {"params": self.params["cell"], **self.constants}
        x, seeds = drive[: self.inputs].reshape(shape), drive[self.inputs :]
        apply = functools.partial(_apply_seeded, self.cell, seeds) if is_random else self.cell.apply
        with jax.default_matmul_precision("highest"):  # as in our own nets, on an accelerator too
            state, output = apply(variables, state, x)
        return state, _features(output)

    def advance(self, state: PyTree, drive: Array) -> tuple[PyTree, Scores]:
        (state, features), readout = self.features(state, drive), self.params["readout"]
        return state, matvec(readout["kernel"].T, features) + readout["bias"]

    def with_readout(self, weights: Array, bias: Array) -> Self:
        return self.replace(params=self.params | {"readout": {"kernel": weights.T, "bias": bias}})

    def solver(self) -> Solver:
        return Solver(settling=self.settling, horizon=self.horizon, tolerance=self.tolerance)

    def settings(self) -> dict[str, Any]:
        """Return the settings to save. A file holds no code, so it only names the cell."""
        reminder = {
            "cell": getattr(self.cell, "__name__", type(self.cell).__name__),
            "hidden": self.sizes.hidden,
        }
        return super().settings() | reminder | {"outputs": self.sizes.outputs}

    def check(self) -> None:
        inputs, _, outputs = self.sizes
        new = jax.eval_shape(
            lambda key: self.random(key, cell=self.cell, inputs=inputs, outputs=outputs),
            jax.random.key(0),
        )
        shapes = [jax.tree.map(jnp.shape, (net.params, net.constants)) for net in (self, new)]
        if shapes[0] != shapes[1]:
            raise InputError(
                f"the weights are not those of one {type(self.cell).__name__} of this size: pass "
                "the cell that was trained, and of a batch of nets, `take` one"
            )
        super().check()


def as_cell(cell: Any, hidden: int | None = None) -> Any:
    """Return a cell with Linen's interface. A class of NNX cell gets `hidden` units."""
    from flax.linen import RNNCellBase  # slow to import, and most rules have no need of it

    if is_nnx(cell):
        return NnxCell.of(cell, hidden)
    if not isinstance(cell, RNNCellBase | NnxCell):
        raise InputError(
            f"cell must be a Flax RNNCellBase, such as nn.GRUCell(16), not {str(cell)[:60]}"
        )
    try:
        hash(cell)
    except TypeError:
        raise InputError("a cell's fields must be hashable: give tuples, and not lists") from None
    return cell


class _Signature(NamedTuple):
    shape: tuple[int, ...]
    """The shape in which the cell takes a row of inputs."""
    draws: bool
    """Whether the cell's step needs random numbers."""


@functools.lru_cache(256)
def _signature(cell: "RNNCellBase", inputs: int) -> _Signature:
    """Find how to call a cell: with a row as it is, or with a batch of one as `nn.RNN` would.

    For a convolutional cell, the row is a line of positions with one channel.
    """
    from flax.errors import InvalidRngError

    def needs_rng(shape: tuple[int, ...]) -> bool:
        x = jnp.zeros(shape, jnp.float32)
        variables = cell.init(jax.random.key(0), _carry(cell, x), x)
        try:
            cell.apply(variables, _carry(cell, x), x)
        except InvalidRngError:
            return True
        return False

    try:
        axes = cell.num_feature_axes
    except NotImplementedError:
        axes = 1
    row, errors = (inputs,) + (1,) * (axes - 1), []
    for shape in (row, (1, *row)):
        try:
            # An empty tuple has no leaves, so its presence tells the flag without running anything.
            flag = jax.eval_shape(lambda shape=shape: () if needs_rng(shape) else None)
            return _Signature(shape, flag is not None)
        except Exception as error:  # the cell is the user's code
            errors.append(error)
    raise InputError(
        f"this {type(cell).__name__} takes neither inputs of shape {row} nor a batch of them: "
        f"{type(errors[-1]).__name__}: {str(errors[-1])[:300]}"
    ) from errors[-1]


def _apply_seeded(cell: "RNNCellBase", seeds: Array, *arguments: PyTree) -> PyTree:
    """Apply the cell with a `params` key, which serves all streams. No seeds means no dropout."""
    from flax import linen

    def without_dropout(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        is_dropout = isinstance(context.module, linen.Dropout) and context.method_name == "__call__"
        return args[0] if is_dropout and not seeds.size else call(*args, **kwargs)

    key = draws.key_of(seeds) if seeds.size else jax.random.key(0)
    if isinstance(cell, NnxCell):
        return cell.apply(*arguments, rngs={"params": key}, is_training=bool(seeds.size))
    with linen.intercept_methods(without_dropout):
        return cell.apply(*arguments, rngs={"params": key})


def _carry(cell: "RNNCellBase", x: Array) -> PyTree:
    return cell.initialize_carry(jax.random.key(0), x.shape)


def _features(output: PyTree) -> Array:
    return jnp.concatenate([jnp.ravel(leaf).real for leaf in jax.tree.leaves(output)])
