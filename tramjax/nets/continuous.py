"""Fully recurrent nets of smooth neurons (Eqs. 2 and 3)."""

from collections.abc import Callable
from typing import ClassVar, Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from tramjax.errors import check_choice
from tramjax.nets.answers import Prediction
from tramjax.nets.implicit import Backward, fixed_point
from tramjax.nets.solvers import Method, Settled, Solver
from tramjax.nets.weights import Weights, rollout
from tramjax.records import static

Activation = Literal["tanh", "softsign", "sigmoid", "relu", "linear"]
State = Float[Array, "*batch neurons"]

# Each function, and its value that stands for -1. For +1 it is 1.
ACTIVATIONS: dict[str, tuple[Callable[[Array], Array], float]] = {
    "tanh": (jnp.tanh, -1),
    "softsign": (jax.nn.soft_sign, -1),
    "sigmoid": (jax.nn.sigmoid, 0),
    "relu": (jax.nn.relu, 0),
    "linear": (lambda field: field, -1),
}


class ContinuousNet(Weights):
    """Smooth neurons, all updated at once. It computes in its weights' dtype.

    The fields after `activation` are those of its `Solver`.
    """

    activation: Activation = static(default="tanh")
    settling: Method = static(default="plain")
    horizon: int = static(default=100)
    tolerance: float = static(default=1e-4)
    damping: float = static(default=0.5)
    kind: ClassVar[str] = "continuous"
    bit_loss: ClassVar[str] = "squared"

    def __post_init__(self) -> None:
        check_choice("activation", self.activation, ACTIVATIONS)
        self.solver()

    def solver(self) -> Solver:
        names = ("settling", "horizon", "tolerance", "damping")
        return Solver(**{name: getattr(self, name) for name in names})

    def activate(self, field: State) -> State:
        return ACTIVATIONS[self.activation][0](field)

    def slope(self, field: State) -> State:
        """f'."""
        return jax.jvp(self.activate, (field,), (jnp.ones_like(field),))[1]

    def goal(self, y: Float[Array, "*batch outputs"]) -> Float[Array, "*batch outputs"]:
        """The output values that stand for targets of +-1."""
        off = ACTIVATIONS[self.activation][1]
        return (off + (y + 1) * (1 - off) / 2).astype(self.bias.dtype)

    def miss(self, scores: Array, bits: Array) -> Array:
        return self.activate(scores) - self.goal(bits)

    def rollout(self, x: Array, steps: int) -> Float[Array, "steps+1 neurons"]:  # type: ignore[override]
        """`steps + 1` states of one pattern: row 0 is `start`."""
        return rollout(self, x, steps)

    def settle(self, x: Array, *, backward: Backward = "matrix-free", terms: int = 5) -> Settled:
        """One pattern's fixed point, differentiable in the weights and in `x`."""
        return fixed_point(
            lambda drive, state: self.advance(state, drive)[0],
            self.drive(x),
            self.start,
            solver=self.solver(),
            backward=backward,
            terms=terms,
        )

    def answer(self, x: Array, start: State | None, length: Array | None) -> Prediction:
        """A settled net's outputs are rescaled to stand for +-1."""
        if not self.head.settles:
            return super().answer(x, start, length)
        settled = (self if start is None else self.replace(start=start)).settle(x)
        off = ACTIVATIONS[self.activation][1]
        outputs = (2 * settled.state[self.hidden :] - 1 - off) / (1 - off)
        return settled.prediction(outputs, self.field(settled.state, x)[self.hidden :])
