"""A cell takes one step. Any cell can be settled under one input, or unrolled along a sequence."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PyTree

from tramjax.nets.solvers import Settled, Solver, iterate
from tramjax.records import Record, flattened, select

Scores = Float[Array, " outputs"]


class Sizes(NamedTuple):
    inputs: int
    hidden: int
    outputs: int

    def __str__(self) -> str:
        return f"{self.inputs}:{self.hidden}:{self.outputs}"


class Cell(Record):
    """Base of the nets: all that a gradient rule knows of one. States are any pytrees."""

    bit_loss: ClassVar[str] = "cross-entropy"
    """The loss that suits this net's outputs, where the targets are bits."""

    @property
    def sizes(self) -> Sizes:
        raise NotImplementedError

    def first_state(self) -> PyTree:
        raise NotImplementedError

    def drive(self, x: Array) -> PyTree:
        """What a step needs of its input. It is worked out before the loop, and only once."""
        return x

    def advance(self, state: PyTree, drive: PyTree) -> tuple[PyTree, Scores]:
        """The next state, and the outputs' scores: logits for bits and classes, or real values."""
        raise NotImplementedError

    def unroll(self, inputs: Array, steps: int, state: PyTree) -> Float[Array, "steps outputs"]:
        """The scores at each step. A net may have a quicker way than `run` to them."""
        return run(self, state, drives(self, inputs, steps))[1]

    def solver(self) -> Solver:
        """How the net looks for a stable state."""
        return Solver()

    def miss(self, scores: Scores, bits: Array) -> Array:
        """The outputs' values, less those that stand for these targets of +-1."""
        return jnp.tanh(scores) - bits

    def map_weights(self, function: Callable[..., Array], *others: Self) -> Self:
        """Apply a function to each array that is learnt, with the others' like it."""
        return jax.tree.map(function, self, *others)

    def masked(self, mask: Array | None) -> Self:
        """The net with the weights that are forbidden to it at zero."""
        return self


def drives(net: Cell, inputs: Array, steps: int) -> PyTree:
    """A drive for each step. A single row of inputs is clamped for all of them."""
    return jax.tree.map(
        lambda drive: jnp.broadcast_to(drive, (steps, *drive.shape[1:])),
        jax.vmap(net.drive)(inputs),
    )


def run(net: Cell, state: PyTree, drives: PyTree, depth: int | None = None) -> tuple[PyTree, Array]:
    """The last state, and each step's scores. Gradients stop after every `depth` steps."""
    if depth is None:
        return lax.scan(net.advance, state, drives)

    def advance(state: PyTree, step: tuple[Array, PyTree]) -> tuple[PyTree, Scores]:
        t, drive = step
        return net.advance(select(t % depth == 0, lax.stop_gradient(state), state), drive)

    return lax.scan(advance, state, (jnp.arange(len(jax.tree.leaves(drives)[0])), drives))


def come_to_rest(net: Cell, state: PyTree, x: Array) -> Settled:
    """Run from `state` under one input, until the net settles. Not differentiable."""
    drive, (guess, restore) = net.drive(x), flattened(state)
    found = iterate(lambda z: flattened(net.advance(restore(z), drive)[0])[0], guess, net.solver())
    return found.replace(state=restore(found.state))
