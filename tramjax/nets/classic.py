"""The classic smooth nets: one hidden layer, of one kind or another, and a linear readout."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.errors import check_range
from tramjax.nets.answers import Head
from tramjax.nets.base import Net, Scores, Sizes, check_size
from tramjax.nets.loop import as_kernel
from tramjax.nets.rate import RateNet
from tramjax.records import static

SIMD_WIDTH = 8
FAST_TAU, SLOW_TAU = 2, 20
"""The time constants of an `Mtrnn`'s fast and slow units, in steps."""

Layers = tuple[Array, ...]
"""The hidden units' values, and then any other vectors that hold a value for each unit."""

Update = Callable[[Layers, Array, Array], Layers]
"""A function from the state, the feedback and the drive, which are whole layers, to the next state.
Each unit may depend only on its own entries in them."""


class Layered(Net):
    """Base of the classic nets. Their weights are initialised as PyTorch's are."""

    head: Head = static(default=Head("each step"))
    input: Float[Array, "inputs gates*hidden"]
    bias: Float[Array, " gates*hidden"]
    readout: Float[Array, "hidden outputs"]
    offset: Float[Array, " outputs"]
    gates: ClassVar[int] = 1

    @classmethod
    def random(  # type: ignore[override]
        cls, key: PRNGKeyArray, *, inputs: int, hidden: int, outputs: int, **settings: Any
    ) -> Self:
        return cls(**_first_weights(key, cls.shapes(inputs, hidden, outputs)), **settings)

    @classmethod
    def shapes(cls, inputs: int, hidden: int, outputs: int) -> dict[str, tuple[int, ...]]:
        check_size(inputs, hidden, outputs)
        check_range("hidden", hidden, 1)
        layer = {"input": (inputs, cls.gates * hidden), "bias": (cls.gates * hidden,)}
        return layer | {"readout": (hidden, outputs), "offset": (outputs,)}

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.input.shape[-2], *self.readout.shape[-2:])

    def drive(self, x: Array) -> PyTree:
        return _dot(x, self.input) + self.bias

    def shifted(self, offsets: Array) -> Self:
        return self.replace(offset=self.offset + offsets)

    def read(self, hidden: Array) -> Scores:
        return _dot(hidden, self.readout) + self.offset


class Mlp(Layered):
    """A multilayer perceptron: the baseline with no memory."""

    kind: ClassVar[str] = "mlp"

    def first_state(self) -> Array:
        return jnp.zeros(1, jnp.float32)  # never used, but a solver needs something to watch

    def advance(self, state: Array, drive: Array) -> tuple[Array, Scores]:
        return state, self.read(jnp.tanh(drive))

    def unroll(self, inputs: Array, steps: int, state: Array) -> Array:
        return jax.vmap(lambda x: self.advance(state, self.drive(x))[1])(_each_step(inputs, steps))


class Jordan(Layered):
    """A Jordan net. Its state is a moving average of its inputs, which in a loop are outputs."""

    context: Float[Array, "inputs hidden"]
    kind: ClassVar[str] = "jordan"
    decay: ClassVar[float] = 0.7

    @classmethod
    def shapes(cls, inputs: int, hidden: int, outputs: int) -> dict[str, tuple[int, ...]]:
        return super().shapes(inputs, hidden, outputs) | {"context": (inputs, hidden)}

    def first_state(self) -> Array:
        return jnp.zeros(self.sizes.inputs, jnp.float32)

    def drive(self, x: Array) -> Array:
        return x

    def advance(self, state: Array, drive: Array) -> tuple[Array, Scores]:
        return self._averaged(state, drive), self._scores(state, drive)

    def unroll(self, inputs: Array, steps: int, state: Array) -> Array:
        inputs = _each_step(inputs, steps)
        means = lax.scan(lambda mean, x: (self._averaged(mean, x), mean), state, inputs)[1]
        return jax.vmap(self._scores)(means, inputs)

    def _averaged(self, mean: Array, x: Array) -> Array:
        return self.decay * mean + (1 - self.decay) * x

    def _scores(self, mean: Array, x: Array) -> Scores:
        field = _dot(jnp.append(x, mean), jnp.vstack([self.input, self.context])) + self.bias
        return self.read(jnp.tanh(field))


class Recurrent(Layered):
    """A net whose hidden layer reads its own last values. A subclass writes `update`.

    The state is one vector, which begins with those values.
    """

    recurrent: Float[Array, "hidden gates*hidden"]
    recurrent_bias: Float[Array, " gates*hidden"]
    state_layers: ClassVar[int] = 1
    """The state's size, in hidden layers."""

    @staticmethod
    def update(state: Layers, feedback: Array, drive: Array) -> Layers:
        raise NotImplementedError

    @classmethod
    def shapes(cls, inputs: int, hidden: int, outputs: int) -> dict[str, tuple[int, ...]]:
        own = {"recurrent": (hidden, cls.gates * hidden), "recurrent_bias": (cls.gates * hidden,)}
        return super().shapes(inputs, hidden, outputs) | own

    def first_state(self) -> Array:
        return jnp.zeros(self.state_layers * self.sizes.hidden, jnp.float32)

    def drive(self, x: Array) -> Array:
        return super().drive(x) + self.recurrent_bias

    def advance(self, state: Array, drive: Array) -> tuple[Array, Scores]:
        layers = tuple(jnp.split(state, self.state_layers))
        layers = self.update(layers, _dot(layers[0], self.recurrent), drive)
        return jnp.concatenate(layers), self.read(layers[0])

    def unroll(self, inputs: Array, steps: int, state: Array) -> Array:
        layers, drives = tuple(jnp.split(state, self.state_layers)), jax.vmap(self.drive)(inputs)
        return jax.vmap(self.read)(
            _recur(self.update, self.recurrent, layers, _each_step(drives, steps))
        )


class Elman(RateNet):
    """The tanh RNN of the post "The Elman RNN", with weights initialised as PyTorch's are.

    It is a `RateNet` whose time constant is one step:

        h = tanh(input x + recurrent h + bias)
        scores = readout h + offset
    """

    kind: ClassVar[str] = "elman"

    @classmethod
    def random(  # type: ignore[override]
        cls, key: PRNGKeyArray, *, inputs: int, hidden: int, outputs: int, **settings: Any
    ) -> Self:
        shapes = Recurrent.shapes(inputs, hidden, outputs)
        weights = {name: drawn.T for name, drawn in _first_weights(key, shapes).items()}
        weights["bias"] += weights.pop("recurrent_bias")
        return cls(**weights, **settings)

    def unroll(self, inputs: Array, steps: int, state: Array) -> Array:
        if self.is_noisy or self.links is not None or self.feedback is not None:
            return super().unroll(inputs, steps, state)

        def update(state: Layers, feedback: Array, drive: Array) -> Layers:
            return (self.relax(state[0], feedback + drive),)

        drives, inputs = (_each_step(rows, steps) for rows in jax.vmap(self.drive)(inputs)[:2])
        return jax.vmap(self.read)(_recur(update, self.recurrent.T, (state,), drives), inputs)


class Lstm(Recurrent):
    """Long short-term memory. The state is the hidden values, and then the cells."""

    kind: ClassVar[str] = "lstm"
    gates: ClassVar[int] = 4
    state_layers: ClassVar[int] = 2

    @staticmethod
    def update(state: Layers, feedback: Array, drive: Array) -> Layers:
        input_gate, forget_gate, candidate, output_gate = jnp.split(feedback + drive, 4)
        cell = _gate(forget_gate) * state[1] + _gate(input_gate) * jnp.tanh(candidate)
        return _gate(output_gate) * jnp.tanh(cell), cell


class Gru(Recurrent):
    """Gated recurrent units."""

    kind: ClassVar[str] = "gru"
    gates: ClassVar[int] = 3

    def drive(self, x: Array) -> Array:
        """Keep the recurrent bias separate, since the reset gate acts on it."""
        return jnp.append(Layered.drive(self, x), self.recurrent_bias)

    @staticmethod
    def update(state: Layers, feedback: Array, drive: Array) -> Layers:
        driven, bias = jnp.split(drive, 2)
        from_input, from_state = jnp.split(driven, 3), jnp.split(feedback + bias, 3)
        reset, keep = _gate(from_input[0] + from_state[0]), _gate(from_input[1] + from_state[1])
        return (keep * state[0] + (1 - keep) * jnp.tanh(from_input[2] + reset * from_state[2]),)


class Mtrnn(Recurrent):
    """Leaky units: five sixths with a time constant of 2 steps, and the rest of 20."""

    kind: ClassVar[str] = "mtrnn"
    state_layers: ClassVar[int] = 2

    @staticmethod
    def update(state: Layers, feedback: Array, drive: Array) -> Layers:
        field = state[1]
        fast = jnp.arange(field.size) < field.size * 5 // 6
        leak = jnp.where(fast, 1 / FAST_TAU, 1 / SLOW_TAU).astype(field.dtype)
        field += (feedback + drive - field) * leak
        return jnp.tanh(field), field


def _first_weights(key: PRNGKeyArray, shapes: dict[str, tuple[int, ...]]) -> dict[str, Any]:
    """Draw weights uniformly within plus or minus 1 / sqrt(hidden units)."""
    return {
        name: draws.uniform(draws.subkey(key, index), shape) * shapes["readout"][0] ** -0.5
        for index, (name, shape) in enumerate(shapes.items())
    }


def _gate(field: Array) -> Array:
    return (jnp.tanh(field / 2) + 1) / 2  # the logistic function, in the form that is quickest


def _dot(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, precision="highest")


def _each_step(rows: Array, steps: int) -> Array:
    """Return a row for each step. A single row is repeated."""
    return jnp.broadcast_to(rows, (steps, rows.shape[1]))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _recur(update: Update, kernel: Array, start: Layers, drives: Array) -> Array:
    """Run `state = update(state, state[0] @ kernel, drive)`; return each step's hidden values.

    Autodiff of a scan adds an outer product to the weights' gradient at every step. Here the loops
    carry only vectors, which lets each be one kernel, and that gradient is one matrix product.
    """
    return _forward(update, kernel, start, drives)[0]


def _forward(update: Update, kernel: Array, start: Layers, drives: Array) -> tuple[Array, PyTree]:
    width = kernel.shape[1]

    def loop(kernel: Array, start: Layers, drives: Array) -> tuple[Layers, Array]:
        def advance(state: Layers, drive: Array) -> tuple[Layers, tuple[Layers, Array]]:
            feedback = _dot(state[0], kernel)[:width]
            state = update(state, feedback, drive)
            return state, (state, feedback)

        return lax.scan(advance, start, drives)[1]

    states, feedbacks = as_kernel(loop, _padded(kernel), start, drives)
    before = jax.tree.map(lambda first, layer: jnp.vstack([first, layer[:-1]]), start, states)
    return states[0], (kernel, before, feedbacks, drives)


def _backward(update: Update, saved: PyTree, gradients: Array) -> tuple[Array, Layers, Array]:
    kernel, before, feedbacks, drives = saved
    hidden = len(kernel)
    # The update's own derivatives need no loop, so they are made for all steps at once. Units
    # don't mix in it, so pulling back a layer of ones gives all of that layer's derivatives.
    pullback = jax.vjp(jax.vmap(update), before, feedbacks, drives)[1]
    layers = range(len(before))
    ones = [tuple(jnp.full_like(gradients, k == layer) for k in layers) for layer in layers]
    to_state, to_feedback, to_drive = zip(*map(pullback, ones), strict=True)

    def loop(transposed: Array, *steps: PyTree) -> tuple[Layers, Layers]:
        def back(later: Layers, step: PyTree) -> tuple[Layers, Layers]:
            gradient, to_state, to_feedback = step
            totals = (later[0] + gradient, *later[1:])
            first, *others = (
                _chained(totals, to_layer) for to_layer in zip(*to_state, strict=True)
            )
            through = _dot(_chained(totals, to_feedback), transposed)[:hidden]
            return (first + through, *others), totals

        return lax.scan(back, (jnp.zeros_like(steps[0][0]),) * len(layers), steps, reverse=True)

    grad_start, totals = as_kernel(loop, _padded(kernel.T), gradients, to_state, to_feedback)
    grad_feedback, grad_drive = (jax.vmap(_chained)(totals, to) for to in (to_feedback, to_drive))
    return _dot(before[0].T, grad_feedback), grad_start, grad_drive


def _chained(gradients: Layers, derivatives: Layers) -> Array:
    """Apply the chain rule unit by unit: sum each layer's gradient times its derivatives."""
    first, *others = (
        derivative.reshape(-1, len(gradient)) * gradient[None, :]
        for gradient, derivative in zip(gradients, derivatives, strict=True)
    )
    return sum(others, first).ravel()


def _padded(matrix: Array) -> Array:
    """Pad the columns to whole SIMD vectors, since any left over would be summed one at a time."""
    return jnp.pad(matrix, ((0, 0), (0, -matrix.shape[1] % SIMD_WIDTH)))


_recur.defvjp(_forward, _backward)
