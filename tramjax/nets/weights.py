"""Fully recurrent nets (Eqs. 2 and 3): weights and masks, and the smooth and sequence nets."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, DTypeLike, Float, PRNGKeyArray

from tramjax import draws
from tramjax.arrays import matmul, matvec
from tramjax.errors import InputError, check_choice
from tramjax.nets.answers import Head, Prediction
from tramjax.nets.base import Net, Sizes, check_size, soft_sign
from tramjax.nets.solvers import Backward, Method, Settled, Solver, fixed_point
from tramjax.records import fixed, static

Mask = Bool[Array, "neurons neurons+inputs"]

Activation = Literal["tanh", "softsign", "sigmoid", "relu", "softplus", "linear"]
States = Float[Array, "*batch neurons"]

# Each activation, and the output that stands for a target of -1. For +1, the output is 1.
ACTIVATIONS: dict[str, tuple[Callable[[Array], Array], float]] = {
    "tanh": (jnp.tanh, -1),
    "softsign": (jax.nn.soft_sign, -1),
    "sigmoid": (jax.nn.sigmoid, 0),
    "relu": (jax.nn.relu, 0),
    "softplus": (jax.nn.softplus, 0),
    "linear": (lambda field: field, -1),
}


class Weights(Net):
    """D neurons, hidden first and outputs last, that all see each other and I inputs."""

    recurrent: Float[Array, "neurons neurons"]
    """`[i, j]` is the weight from neuron j to neuron i."""
    input: Float[Array, "neurons inputs"]
    bias: Float[Array, " neurons"]
    start: Float[Array, " neurons"] = fixed()
    """The state at step 0."""
    outputs: int = static()

    @classmethod
    def random(  # type: ignore[override]
        cls,
        key: PRNGKeyArray,
        *,
        inputs: int,
        hidden: int,
        outputs: int,
        input_scale: ArrayLike = 1.0,
        recurrent_scale: ArrayLike = 1.0,
        start: ArrayLike = 0.0,
        dtype: Any = jnp.float32,
        **settings: Any,
    ) -> Self:
        """Draw weights uniformly within plus or minus their scale. Biases use `input_scale`."""
        check_size(inputs, hidden, outputs)
        neurons = hidden + outputs
        drawn = draws.uniform(key, (neurons, neurons + inputs + 1)).astype(dtype)
        outer = drawn[:, neurons:] * jnp.asarray(input_scale, dtype)
        return cls(
            recurrent=drawn[:, :neurons] * jnp.asarray(recurrent_scale, dtype),
            input=outer[:, :-1],
            bias=outer[:, -1],
            start=jnp.full(neurons, start, dtype),
            outputs=outputs,
            **settings,
        )

    @property
    def hidden(self) -> int:
        return self.bias.shape[-1] - self.outputs

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.input.shape[-1], self.hidden, self.outputs)

    @property
    def dtype(self) -> DTypeLike:
        return self.bias.dtype

    def first_state(self) -> Array:
        return lax.stop_gradient(self.start).astype(self.dtype)

    def advance(self, state: Array, drive: Array) -> tuple[Array, Array]:
        """Take one step of Eq. 2."""
        field = matvec(self.recurrent, state) + drive
        return self.activate(field), field[self.hidden :]

    def activate(self, field: Array) -> Array:
        """Apply the activation f of Eq. 2."""
        return soft_sign(field)

    def drive(self, x: Array) -> Array:
        """Return the part of the field that stays the same while `x` is clamped."""
        return matvec(self.input, x) + self.bias

    def field(self, state: Array, x: Array) -> Array:
        """Return the field u of Eq. 3."""
        return matvec(self.recurrent, state) + self.drive(x)

    def check(self) -> None:
        neurons, inputs = self.bias.size, self.input.shape[-1]
        arrays = (self.recurrent, self.input, self.bias, self.start)
        shapes = [(neurons, neurons), (neurons, inputs), (neurons,), (neurons,)]
        if [a.shape for a in arrays] != shapes:
            raise InputError(
                "the weights' shapes don't fit one net: if this is a batch, `take` one"
            )
        super().check()

    def shifted(self, offsets: Array) -> Self | None:
        if np.asarray(self.recurrent)[:, self.hidden :].any():  # the outputs feed back
            return None
        return self.replace(bias=self.bias + np.pad(offsets, (self.hidden, 0)))

    def matrix(self) -> Float[Array, "neurons neurons+inputs+1"]:
        """Return all the weights, with a column for each neuron, each input and the bias."""
        return jnp.column_stack([self.recurrent, self.input, self.bias])

    def outer(self, change: Array, state: Array, x: Array) -> Self:
        """Return the weights `change_i v_j`, summed over any leading axes, as in Eqs. 6 and 22."""
        change = change.reshape(-1, change.shape[-1])

        def times(sources: Array) -> Array:
            return matmul(change.T, sources.reshape(len(change), -1))

        return self.replace(
            recurrent=times(state),
            input=times(x),
            bias=change.sum(axis=0),
            start=jnp.zeros_like(self.start),
        )

    def masked(self, mask: Mask | None) -> Self:
        """Zero the weights that the mask forbids. Its columns are the neurons, then the inputs."""
        if mask is None:
            return self
        between, from_inputs = split_mask(mask, self.sizes)
        return self.replace(
            recurrent=jnp.where(between, self.recurrent, 0),
            input=jnp.where(from_inputs, self.input, 0),
        )


def split_mask(mask: Mask, sizes: Sizes) -> list[Array]:
    """Return the mask's columns for the neurons, and those for the inputs."""
    neurons = sizes.hidden + sizes.outputs
    if jnp.shape(mask) != (needed := (neurons, neurons + sizes.inputs)):
        raise InputError(
            f"the mask has shape {jnp.shape(mask)}, but this net needs {needed}: a row for each "
            "neuron, and a column for each neuron and then each input"
        )
    return jnp.split(jnp.asarray(mask), [neurons], axis=1)


def connectivity(
    kind: Literal["recurrent", "cascade", "layered"], *, inputs: int, hidden: int, outputs: int
) -> Mask:
    """Return a mask for a standard architecture.

    `layered`: inputs to hidden neurons to outputs. `cascade`: each neuron sees the inputs and
    every earlier neuron. `recurrent`: everything.
    """
    check_choice("connectivity", kind, ("recurrent", "cascade", "layered"))
    check_size(inputs, hidden, outputs)
    neurons = hidden + outputs
    mask = np.full((neurons, neurons + inputs), kind != "layered")
    if kind == "cascade":
        mask[:, :neurons] = np.tri(neurons, k=-1, dtype=bool)
    if kind == "layered":
        mask[:hidden, neurons:] = mask[hidden:, :hidden] = True
    return jnp.asarray(mask)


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

    def activate(self, field: States) -> States:
        return ACTIVATIONS[self.activation][0](field)

    def slope(self, field: States) -> States:
        """Return f', the slope of the activation."""
        return jax.jvp(self.activate, (field,), (jnp.ones_like(field),))[1]

    def goal(self, y: Float[Array, "*batch outputs"]) -> Float[Array, "*batch outputs"]:
        """Return the output values that stand for targets of +-1."""
        off = ACTIVATIONS[self.activation][1]
        return (off + (y + 1) * (1 - off) / 2).astype(self.bias.dtype)

    def residual(self, scores: Array, bits: Array) -> Array:
        return self.activate(scores) - self.goal(bits)

    def settle(self, x: Array, *, backward: Backward = "matrix-free", terms: int = 5) -> Settled:
        """Return one pattern's fixed point, differentiable in the weights and in `x`."""
        return fixed_point(
            lambda drive, state: self.advance(state, drive)[0],
            self.drive(x),
            self.start,
            solver=self.solver(),
            backward=backward,
            terms=terms,
        )

    def answer(self, x: Array, start: States | None, length: Array | None) -> Prediction:
        """Answer one example. A settled net's outputs are rescaled to stand for +-1."""
        if not self.head.settles:
            return super().answer(x, start, length)
        settled = (self if start is None else self.replace(start=start)).settle(x)
        off = ACTIVATIONS[self.activation][1]
        outputs = (2 * settled.state[self.hidden :] - 1 - off) / (1 - off)
        return settled.prediction(outputs, self.field(settled.state, x)[self.hidden :])


class SequenceNet(Weights):
    """Sign neurons along a sequence: h(t) = sign(W h(t - 1) + U x(t) + b), which the outputs read.

    Outputs feed nothing back. Unless they are real, they see no input either, so the net is a
    fully recurrent one whose outputs come a step late.
    """

    head: Head = static(default=Head("each step"))
    kind: ClassVar[str] = "sequence"

    @property
    def finite(self) -> bool:
        return True

    def activate(self, field: Array) -> Array:
        return soft_sign(field).astype(field.dtype)

    def first_state(self) -> Array:
        return super().first_state()[: self.hidden]

    def advance(self, state: Array, drive: Array) -> tuple[Array, Array]:
        h = self.hidden
        state = self.activate(matvec(self.recurrent[:h, :h], state) + drive[:h])
        return state, matvec(self.recurrent[h:, :h], state) + drive[h:]

    def masked(self, mask: Mask | None) -> Self:
        net, hidden = super().masked(mask), jnp.arange(self.bias.size) < self.hidden
        return net.replace(
            recurrent=jnp.where(hidden[None, :], net.recurrent, 0),
            input=jnp.where((hidden | self.head.real)[:, None], net.input, 0),
        )
