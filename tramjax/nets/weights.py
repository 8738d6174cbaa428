"""The weights that all fully recurrent nets share, their limits, and connectivity masks."""

from collections.abc import Callable
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from tramjax import draws
from tramjax.arrays import matmul, matvec
from tramjax.errors import InputError, check_choice, check_range
from tramjax.nets.cells import Cell, Sizes
from tramjax.records import static

MAX_NEURONS = 4096
MAX_INPUTS = 16384

Mask = Bool[Array, "neurons neurons+inputs"]


class Weights(Cell):
    """D neurons, hidden first and outputs last, that all see each other and I inputs."""

    recurrent: Float[Array, "neurons neurons"]
    """`[i, j]` is the weight from neuron j to neuron i."""
    input: Float[Array, "neurons inputs"]
    bias: Float[Array, " neurons"]
    start: Float[Array, " neurons"]
    """The state at step 0."""
    outputs: int = static()

    @classmethod
    def random(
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
        """Weights uniform within plus or minus their scale; thresholds share the inputs'."""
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

    def first_state(self) -> Array:
        return jax.lax.stop_gradient(self.start)

    def drive(self, x: Array) -> Array:
        """The part of the field that stays the same while `x` is clamped."""
        return matvec(self.input, x) + self.bias

    def field(self, state: Array, x: Array) -> Array:
        """u of Eq. 3."""
        return matvec(self.recurrent, state) + self.drive(x)

    def check(self) -> None:
        """Refuse weights that are not one net's, or not finite. For use outside `jit`."""
        neurons, inputs = self.bias.size, self.input.shape[-1]
        arrays = (self.recurrent, self.input, self.bias, self.start)
        shapes = [(neurons, neurons), (neurons, inputs), (neurons,), (neurons,)]
        if [a.shape for a in arrays] != shapes:
            raise InputError("the weights' shapes are not those of one net; of a batch, `take` one")
        check_size(inputs, self.hidden, self.outputs)
        if not all(np.isfinite(a).all() for a in arrays):
            raise InputError("a weight is NaN or infinite")

    def map_weights(self, function: Callable[..., Array], *others: "Weights") -> Self:
        """Apply a function to `recurrent`, `input` and `bias`, each with the others' like it."""
        names = ("recurrent", "input", "bias")
        return self.replace(
            **{n: function(*(getattr(w, n) for w in (self, *others))) for n in names}
        )

    def outer(self, change: Array, state: Array, x: Array) -> Self:
        """The weights `change_i v_j`, summed over any leading axes: the form of Eqs. 6 and 22."""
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
        neurons, inputs = self.input.shape
        if jnp.shape(mask) != (neurons, neurons + inputs):
            raise InputError(
                f"the mask has shape {jnp.shape(mask)}, but this net needs "
                f"{(neurons, neurons + inputs)}: a row for each neuron, and a column for each "
                "neuron and then each input"
            )
        return self.replace(
            recurrent=jnp.where(mask[:, :neurons], self.recurrent, 0),
            input=jnp.where(mask[:, neurons:], self.input, 0),
        )


def connectivity(
    kind: Literal["recurrent", "cascade", "layered"], *, inputs: int, hidden: int, outputs: int
) -> Mask:
    """A mask for a standard architecture.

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


def check_size(inputs: int, hidden: int, outputs: int) -> None:
    check_range("inputs", inputs, 1, MAX_INPUTS)
    check_range("outputs", outputs, 1, MAX_NEURONS)
    check_range("hidden", hidden, 0, MAX_NEURONS - outputs)


def as_inputs(values: Any, width: int | None, dtype: Any) -> Array:
    """Patterns as floats. Booleans mean +-1; numbers are taken as they are.

    Integers that are all 0 or 1 are refused: whether 0 means -1 can't be told, and a net that
    is trained on one coding and asked in the other answers wrongly without a sign of it.
    """
    if not isinstance(values, jax.core.Tracer):
        values = np.asarray(values)
        if values.dtype.kind not in "biuf":
            raise InputError(f"inputs must be numbers or booleans, not {values.dtype}")
        if (
            values.dtype.kind in "iu"
            and values.size
            and (values.min(), values.max() <= 1) == (0, True)
        ):
            raise InputError(
                "these inputs are the integers 0 and 1, but neurons take -1 and +1: pass "
                "booleans or 2 * x - 1, or floats if 0 really means 0"
            )
    if values.ndim not in (1, 2) or width not in (None, values.shape[-1]):
        wanted = f"{width} columns" if width else "a column for each input"
        raise InputError(
            f"inputs need a row for each pattern and {wanted}, not shape {values.shape}"
        )
    if values.dtype == bool:
        values = values * 2 - 1
    return jnp.asarray(values, dtype)


def as_sequences(values: Any, width: int, dtype: Any) -> Array:
    """One sequence, or a batch of them, with each step's row as in `as_inputs`."""
    values = values if isinstance(values, jax.Array) else np.asarray(values)
    if values.ndim not in (2, 3) or not values.shape[-2]:
        raise InputError(
            f"a sequence needs a row of inputs for each step, not shape {values.shape}"
        )
    return as_inputs(values.reshape(-1, values.shape[-1]), width, dtype).reshape(values.shape)


def as_starts(start: ArrayLike | None, own: Array, batch: tuple[int, ...]) -> Array:
    """A first state for each of a batch of runs. By default it is the net's own."""
    start = own if start is None else as_inputs(start, own.size, own.dtype)
    if start.shape[:-1] not in ((), batch):
        raise InputError(f"give one start, or one for each row of inputs, not {len(start)}")
    return jnp.broadcast_to(start, (*batch, own.size))
