"""A net around any Flax recurrent cell."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.arrays import matvec
from tramjax.errors import InputError
from tramjax.execution import execute
from tramjax.nets.base import Prediction, stepwise_prediction
from tramjax.nets.binary import sign
from tramjax.nets.cells import Cell, Scores, Sizes, come_to_rest
from tramjax.nets.solvers import Method, Solver
from tramjax.nets.weights import as_inputs, as_sequences
from tramjax.records import conformed, static

if TYPE_CHECKING:
    from flax.linen import RNNCellBase


class CellNet(Cell):
    """A Flax `RNNCellBase`, and a linear readout of that cell's output.

    Gradient rules make one when they are given `cell=`. Its state is the cell's carry.
    """

    params: dict[str, PyTree]
    """What is learnt: the cell's parameters under `cell`, and the `readout`'s."""
    constants: dict[str, PyTree]
    """The cell's other variable collections, which stay as they were made."""
    cell: "RNNCellBase" = static()
    inputs: int = static()
    stepwise: bool = static(default=False)
    """Whether it reads sequences. If not, it settles under each pattern."""
    real: bool = static(default=False)
    """Whether an output is its score, and not that score's sign."""
    settling: Method = static(default="plain")
    horizon: int = static(default=100)
    tolerance: float = static(default=1e-4)

    @classmethod
    def random(
        cls,
        key: PRNGKeyArray,
        *,
        cell: "RNNCellBase",
        inputs: int,
        outputs: int,
        **settings: object,
    ) -> Self:
        """The cell's weights come from its own initialisers."""

        def first_weights(key: PRNGKeyArray) -> PyTree:
            x = jnp.zeros(inputs, jnp.float32)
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

    @property
    def hidden(self) -> int:
        return self.sizes.hidden

    @property
    def outputs(self) -> int:
        return self.sizes.outputs

    def first_state(self) -> PyTree:
        x = jnp.zeros(self.inputs, jnp.float32)
        carry = _carry(self.cell, x)
        return conformed(carry, jax.eval_shape(self.advance, carry, x)[0])

    def advance(self, state: PyTree, drive: Array) -> tuple[PyTree, Scores]:
        variables = {"params": self.params["cell"], **self.constants}
        state, output = self.cell.apply(variables, state, drive)
        readout = self.params["readout"]
        return state, matvec(readout["kernel"].T, _features(output)) + readout["bias"]

    def solver(self) -> Solver:
        return Solver(settling=self.settling, horizon=self.horizon, tolerance=self.tolerance)

    def map_weights(self, function: Callable[..., Array], *others: Self) -> Self:
        return self.replace(params=jax.tree.map(function, *(n.params for n in (self, *others))))

    def predict(
        self, inputs: ArrayLike, key: PRNGKeyArray | None = None, *, start: PyTree = None
    ) -> Prediction:
        """The answer to a pattern or a sequence, or to each of a batch.

        `start` is a carry of the cell to begin from: one for all, or one for each of the batch.
        """
        checked = as_sequences if self.stepwise else as_inputs
        first = self.first_state()
        start = first if start is None else conformed(start, first)
        x = checked(inputs, self.inputs, jnp.float32)
        if x.ndim == 1 + self.stepwise:
            return _predict(self, x, start)
        starts = jax.tree.map(lambda s, f: jnp.broadcast_to(s, (len(x), *f.shape)), start, first)
        return jax.vmap(_predict, (None, 0, 0))(self, x, starts)

    def check(self) -> None:
        """Refuse weights that are not this cell's, or not finite. For use outside `jit`."""
        new = jax.eval_shape(
            lambda key: self.random(key, cell=self.cell, inputs=self.inputs, outputs=self.outputs),
            jax.random.key(0),
        )
        shapes = [jax.tree.map(jnp.shape, (net.params, net.constants)) for net in (self, new)]
        if shapes[0] != shapes[1]:
            raise InputError(
                f"the weights are not those of one {type(self.cell).__name__} of this size: pass "
                "the cell that was trained, and of a batch of nets, `take` one"
            )
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(self)):
            raise InputError("a weight is NaN or infinite")


def check_cell(cell: object) -> None:
    from flax.linen import RNNCellBase  # slow to import, and most rules have no need of it

    if not isinstance(cell, RNNCellBase):
        raise InputError(
            f"cell must be a flax.linen.RNNCellBase, such as nn.GRUCell(16), not {str(cell)[:60]}"
        )
    try:
        hash(cell)
    except TypeError:
        raise InputError("a cell's fields must be hashable: give tuples, and not lists") from None


def _carry(cell: "RNNCellBase", x: Array) -> PyTree:
    return cell.initialize_carry(jax.random.key(0), x.shape)


def _features(output: PyTree) -> Array:
    return jnp.concatenate([jnp.ravel(leaf).real for leaf in jax.tree.leaves(output)])


@jax.jit
def _predict(net: CellNet, x: Array, start: PyTree) -> Prediction:
    def outputs(scores: Array) -> Array:
        return scores if net.real else sign(scores)

    if net.stepwise:
        scores = net.unroll(x, len(x), start)
        return stepwise_prediction(outputs(scores), scores)
    settled = come_to_rest(net, start, x)
    scores = net.advance(settled.state, x)[1]
    return settled.prediction(outputs(scores), scores)
