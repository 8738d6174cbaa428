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

Layers = tuple[Array, ...]
"""The hidden units' values, and then any other vectors that hold a value for each unit."""

Update = Callable[[Layers, Array, Array], Layers]
"""From the state, the feedback and the drive, which are whole layers, to the next state. Each unit
may depend only on its own entries in them."""


class Layered(Net):
    """What the classic nets share. Their weights start as PyTorch's do."""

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
    """The control, with no memory."""

    kind: ClassVar[str] = "mlp"

    def first_state(self) -> Array:
        return jnp.zeros(1, jnp.float32)  # never used, but a solver needs something to watch

    def advance(self, state: Array, drive: Array) -> tuple[Array, Scores]:
        return state, self.read(jnp.tanh(drive))

    def unroll(self, inputs: Array, steps: int, state: Array) -> Array:
        return jax.vmap(lambda x: self.advance(state, self.drive(x))[1])(_each(inputs, steps))


class Jordan(Layered):
    """Its memory is a fading mean of its earlier inputs, which in a loop are its own outputs."""

    context: Float[Array, "inputs hidden"]
    kind: ClassVar[str] = "jordan"
    fade: ClassVar[float] = 0.7

    @classmethod
    def shapes(cls, inputs: int, hidden: int, outputs: int) -> dict[str, tuple[int, ...]]:
        return super().shapes(inputs, hidden, outputs) | {"context": (inputs, hidden)}

    def first_state(self) -> Array:
        return jnp.zeros(self.sizes.inputs, jnp.float32)

    def drive(self, x: Array) -> Array:
        return x

    def advance(self, state: Array, drive: Array) -> tuple[Array, Scores]:
        return self._faded(state, drive), self._scores(state, drive)

    def unroll(self, inputs: Array, steps: int, state: Array) -> Array:
        inputs = _each(inputs, steps)
        means = lax.scan(lambda mean, x: (self._faded(mean, x), mean), state, inputs)[1]
        return jax.vmap(self._scores)(means, inputs)

    def _faded(self, mean: Array, x: Array) -> Array:
        return self.fade * mean + (1 - self.fade) * x

    def _scores(self, mean: Array, x: Array) -> Scores:
        field = _dot(jnp.append(x, mean), jnp.vstack([self.input, self.context])) + self.bias
        return self.read(jnp.tanh(field))


class Recurrent(Layered):
    """The hidden layer sees its own last values. A subclass writes `update`.

    The state is one vector, which begins with those values.
    """

    recurrent: Float[Array, "hidden gates*hidden"]
    recurrent_bias: Float[Array, " gates*hidden"]
    memories: ClassVar[int] = 1
    """The state's size, in hidden layers."""

    @staticmethod
    def update(state: Layers, feedback: Array, drive: Array) -> Layers:
        raise NotImplementedError

    @classmethod
    def shapes(cls, inputs: int, hidden: int, outputs: int) -> dict[str, tuple[int, ...]]:
        own = {"recurrent": (hidden, cls.gates * hidden), "recurrent_bias": (cls.gates * hidden,)}
        return super().shapes(inputs, hidden, outputs) | own

    def first_state(self) -> Array:
        return jnp.zeros(self.memories * self.sizes.hidden, jnp.float32)

    def drive(self, x: Array) -> Array:
        return super().drive(x) + self.recurrent_bias

    def advance(self, state: Array, drive: Array) -> tuple[Array, Scores]:
        layers = tuple(jnp.split(state, self.memories))
        layers = self.update(layers, _dot(layers[0], self.recurrent), drive)
        return jnp.concatenate(layers), self.read(layers[0])

    def unroll(self, inputs: Array, steps: int, state: Array) -> Array:
        layers, drives = tuple(jnp.split(state, self.memories)), jax.vmap(self.drive)(inputs)
        return jax.vmap(self.read)(
            _recur(self.update, self.recurrent, layers, _each(drives, steps))
        )


class Elman(RateNet):
    """The tanh RNN as the post has it: its weights start as PyTorch's do."""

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

        drives, inputs = (_each(rows, steps) for rows in jax.vmap(self.drive)(inputs)[:2])
        return jax.vmap(self.read)(_recur(update, self.recurrent.T, (state,), drives), inputs)


class Lstm(Recurrent):
    """Long short-term memory. The state is the hidden values, and then the cells."""

    kind: ClassVar[str] = "lstm"
    gates: ClassVar[int] = 4
    memories: ClassVar[int] = 2

    @staticmethod
    def update(state: Layers, feedback: Array, drive: Array) -> Layers:
        admit, keep, news, emit = jnp.split(feedback + drive, 4)
        cell = _gate(keep) * state[1] + _gate(admit) * jnp.tanh(news)
        return _gate(emit) * jnp.tanh(cell), cell


class Gru(Recurrent):
    """Gated recurrent units."""

    kind: ClassVar[str] = "gru"
    gates: ClassVar[int] = 3

    def drive(self, x: Array) -> Array:
        """The recurrent bias is passed on apart, since the reset gate acts on it."""
        return jnp.append(Layered.drive(self, x), self.recurrent_bias)

    @staticmethod
    def update(state: Layers, feedback: Array, drive: Array) -> Layers:
        driven, bias = jnp.split(drive, 2)
        outer, inner = jnp.split(driven, 3), jnp.split(feedback + bias, 3)
        reset, keep = _gate(outer[0] + inner[0]), _gate(outer[1] + inner[1])
        return (keep * state[0] + (1 - keep) * jnp.tanh(outer[2] + reset * inner[2]),)


class Mtrnn(Recurrent):
    """Leaky units: five sixths with a time constant of 2 steps, and the rest of 20."""

    kind: ClassVar[str] = "mtrnn"
    memories: ClassVar[int] = 2

    @staticmethod
    def update(state: Layers, feedback: Array, drive: Array) -> Layers:
        field = state[1]
        fast = jnp.arange(field.size) < field.size * 5 // 6
        field += (feedback + drive - field) * jnp.where(fast, 1 / 2, 1 / 20).astype(field.dtype)
        return jnp.tanh(field), field


def _first_weights(key: PRNGKeyArray, shapes: dict[str, tuple[int, ...]]) -> dict[str, Any]:
    """Uniform within plus or minus one over the root of the number of hidden units."""
    return {
        name: draws.uniform(draws.subkey(key, index), shape) * shapes["readout"][0] ** -0.5
        for index, (name, shape) in enumerate(shapes.items())
    }


def _gate(field: Array) -> Array:
    return (jnp.tanh(field / 2) + 1) / 2  # the logistic function, in the form that is quickest


def _dot(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, precision="highest")


def _each(rows: Array, steps: int) -> Array:
    """A single row is clamped for all steps."""
    return jnp.broadcast_to(rows, (steps, rows.shape[1]))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _recur(update: Update, kernel: Array, start: Layers, drives: Array) -> Array:
    """The hidden values after each drive, of `state = update(state, state[0] @ kernel, drive)`.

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


def _backward(update: Update, saved: PyTree, slopes: Array) -> tuple[Array, Layers, Array]:
    kernel, before, feedbacks, drives = saved
    hidden = len(kernel)
    # The update's own derivatives need no loop, so they are made for all steps at once. Units
    # don't mix in it, so pulling back a layer of ones gives all of that layer's.
    pull = jax.vjp(jax.vmap(update), before, feedbacks, drives)[1]
    layers = range(len(before))
    ones = [tuple(jnp.full_like(slopes, k == layer) for k in layers) for layer in layers]
    to_state, to_feedback, to_drive = zip(*map(pull, ones), strict=True)

    def loop(transposed: Array, *steps: PyTree) -> tuple[Layers, Layers]:
        def back(later: Layers, step: PyTree) -> tuple[Layers, Layers]:
            slope, to_state, to_feedback = step
            totals = (later[0] + slope, *later[1:])
            first, *others = (
                _chained(totals, to_layer) for to_layer in zip(*to_state, strict=True)
            )
            through = _dot(_chained(totals, to_feedback), transposed)[:hidden]
            return (first + through, *others), totals

        return lax.scan(back, (jnp.zeros_like(steps[0][0]),) * len(layers), steps, reverse=True)

    by_start, totals = as_kernel(loop, _padded(kernel.T), slopes, to_state, to_feedback)
    by_feedback, by_drive = (jax.vmap(_chained)(totals, to) for to in (to_feedback, to_drive))
    return _dot(before[0].T, by_feedback), by_start, by_drive


def _chained(slopes: Layers, derivatives: Layers) -> Array:
    """The chain rule, unit by unit: each layer's slope times its derivatives, summed."""
    first, *others = (
        derivative.reshape(-1, len(slope)) * slope[None, :]
        for slope, derivative in zip(slopes, derivatives, strict=True)
    )
    return sum(others, first).ravel()


def _padded(matrix: Array) -> Array:
    """Columns past the last whole vector of 8 would be summed one at a time."""
    return jnp.pad(matrix, ((0, 0), (0, -matrix.shape[1] % 8)))


_recur.defvjp(_forward, _backward)
