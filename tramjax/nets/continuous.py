"""Fully recurrent nets of smooth neurons (Eqs. 2 and 3)."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from tramjax.arrays import matvec
from tramjax.errors import check_choice, check_range
from tramjax.nets.base import Prediction
from tramjax.nets.implicit import Backward, fixed_point
from tramjax.nets.solvers import Method, Settled, Solver
from tramjax.nets.weights import Weights, as_inputs
from tramjax.records import static

Activation = Literal["tanh", "softsign", "sigmoid", "relu", "linear"]
State = Float[Array, "*batch neurons"]

# Each function, and its value that stands for -1. For +1 it is 1.
ACTIVATIONS: dict[str, tuple[Any, float]] = {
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

    def __post_init__(self) -> None:
        check_choice("activation", self.activation, ACTIVATIONS)
        self.solver()

    def solver(self) -> Solver:
        names = ("settling", "horizon", "tolerance", "damping")
        return Solver(**{name: getattr(self, name) for name in names})

    def activate(self, field: State) -> State:
        """f of Eq. 2."""
        return ACTIVATIONS[self.activation][0](field)

    def slope(self, field: State) -> State:
        """f'."""
        return jax.jvp(self.activate, (field,), (jnp.ones_like(field),))[1]

    def goal(self, y: Float[Array, "*batch outputs"]) -> Float[Array, "*batch outputs"]:
        """The output values that stand for targets of +-1."""
        off = ACTIVATIONS[self.activation][1]
        return (off + (y + 1) * (1 - off) / 2).astype(self.bias.dtype)

    def rollout(self, x: Array, steps: int) -> Float[Array, "steps+1 neurons"]:
        """`steps + 1` states of one pattern: row 0 is `start`."""
        check_range("steps", steps, 0)
        drive = self.drive(x)

        def advance(state: State, _: None) -> tuple[State, State]:
            return self.activate(matvec(self.recurrent, state) + drive), state

        return lax.scan(advance, self.start, length=steps + 1)[1]

    def settle(self, x: Array, *, backward: Backward = "matrix-free", terms: int = 5) -> Settled:
        """One pattern's fixed point, differentiable in the weights and in `x`."""
        return fixed_point(
            lambda p, state: p[0].activate(matvec(p[0].recurrent, state) + p[1]),
            (self, self.drive(x)),
            self.start,
            solver=self.solver(),
            backward=backward,
            terms=terms,
        )

    def predict(self, inputs: ArrayLike, key: PRNGKeyArray | None = None) -> Prediction:
        """Settle one pattern, or each row of a matrix. Outputs are rescaled to stand for +-1."""
        return _predict(self, as_inputs(inputs, self.input.shape[-1], self.bias.dtype))


@jax.jit
def _predict(net: ContinuousNet, inputs: Array) -> Prediction:
    if inputs.ndim == 2:
        return jax.vmap(_predict, (None, 0))(net, inputs)
    settled, off = net.settle(inputs), ACTIVATIONS[net.activation][1]
    return Prediction(
        outputs=(2 * settled.state[net.hidden :] - 1 - off) / (1 - off),
        scores=net.field(settled.state, inputs)[net.hidden :],
        status=settled.status,
        steps=settled.steps,
        period=settled.period,
    )
