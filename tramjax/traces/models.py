"""Flax models that predict a pen's next point, all with one interface."""

from typing import Any, ClassVar, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from tramjax import draws
from tramjax.errors import check_range
from tramjax.execution import execute
from tramjax.nets.binary import sign
from tramjax.records import Record, static
from tramjax.traces.recurrence import dot, recur

MAX_STEPS = 10**6


class Model(nn.Module):
    """A recurrent layer and a linear readout. A subclass says how the state is updated.

    The state is one vector, which begins with the hidden units' values. Weights start as
    PyTorch's do, with its two biases.
    """

    hidden: int
    outputs: int = 2
    gates: ClassVar[int] = 1
    memories: ClassVar[int] = 1
    """The state's size, in hidden layers."""

    def setup(self) -> None:
        def uniform(key: Array, shape: Any, dtype: Any = jnp.float32) -> Array:
            return draws.uniform(key, shape).astype(dtype) * self.hidden**-0.5

        same: dict[str, Any] = {
            "kernel_init": uniform,
            "bias_init": uniform,
            "precision": "highest",
        }
        width = self.gates * self.hidden
        self.input, self.readout = nn.Dense(width, **same), nn.Dense(self.outputs, **same)
        if self.memories:
            self.recurrent = self.param("recurrent", uniform, (self.hidden, width))
            self.recurrent_bias = self.param("recurrent_bias", uniform, (width,))

    def start(self) -> Array:
        return jnp.zeros(self.memories * self.hidden, jnp.float32)

    @staticmethod
    def update(state: Array, feedback: Array, drive: Array) -> Array:
        raise NotImplementedError

    def drive(self, points: Array) -> Array:
        """What `update` takes from each point."""
        return self.input(points) + jnp.broadcast_to(
            self.recurrent_bias, (*points.shape[:-1], self.recurrent_bias.size)
        )

    def read(self, states: Array, points: Array) -> Array:
        return self.readout(states[..., : self.hidden])

    def __call__(self, points: Array) -> Array:
        """The outputs after each point of a sequence."""
        states = recur(self.update, self.recurrent, self.start(), self.drive(points))
        return self.read(states, points)

    def step(self, state: Array, point: Array) -> tuple[Array, Array]:
        """The next state, and the outputs."""
        state = self.update(state, dot(state[: self.hidden], self.recurrent), self.drive(point))
        return state, self.read(state, point)


class Elman(Model):
    """The hidden layer sees its own last values."""

    @staticmethod
    def update(state: Array, feedback: Array, drive: Array) -> Array:
        return jnp.tanh(feedback + drive)


class Lstm(Model):
    """The state is the hidden values, then the cells."""

    gates: ClassVar[int] = 4
    memories: ClassVar[int] = 2

    @staticmethod
    def update(state: Array, feedback: Array, drive: Array) -> Array:
        admit, keep, news, emit = jnp.split(feedback + drive, 4)
        cell = _gate(keep) * jnp.split(state, 2)[1] + _gate(admit) * jnp.tanh(news)
        return jnp.concatenate([_gate(emit) * jnp.tanh(cell), cell])


class Gru(Model):
    gates: ClassVar[int] = 3

    def drive(self, points: Array) -> Array:
        """The recurrent bias is passed on apart, since the reset gate acts on it."""
        driven = self.input(points)
        return jnp.concatenate([driven, jnp.broadcast_to(self.recurrent_bias, driven.shape)], -1)

    @staticmethod
    def update(state: Array, feedback: Array, drive: Array) -> Array:
        driven, bias = jnp.split(drive, 2)
        outer, inner = jnp.split(driven, 3), jnp.split(feedback + bias, 3)
        reset, keep = _gate(outer[0] + inner[0]), _gate(outer[1] + inner[1])
        return keep * state + (1 - keep) * jnp.tanh(outer[2] + reset * inner[2])


class Mtrnn(Model):
    """Leaky units: five sixths with a time constant of 2 steps, and the rest of 20."""

    memories: ClassVar[int] = 2

    @staticmethod
    def update(state: Array, feedback: Array, drive: Array) -> Array:
        field = jnp.split(state, 2)[1]
        fast = jnp.arange(field.size) < field.size * 5 // 6
        field += (feedback + drive - field) * jnp.where(fast, 1 / 2, 1 / 20).astype(field.dtype)
        return jnp.concatenate([jnp.tanh(field), field])


class Mlp(Model):
    """The control, with no memory."""

    memories: ClassVar[int] = 0

    def __call__(self, points: Array) -> Array:
        return self.readout(jnp.tanh(self.input(points)))

    def step(self, state: Array, point: Array) -> tuple[Array, Array]:
        return state, self(point)


class Jordan(Model):
    """The hidden layer sees a fading mean of the earlier outputs; in training, of the drawing."""

    memories: ClassVar[int] = 0
    fade: ClassVar[float] = 0.7

    def start(self) -> Array:
        return jnp.zeros(2, jnp.float32)

    def remember(self, context: Array, point: Array) -> tuple[Array, Array]:
        return self.fade * context + (1 - self.fade) * point, jnp.concatenate([point, context])

    def __call__(self, points: Array) -> Array:
        return self.readout(jnp.tanh(self.input(lax.scan(self.remember, self.start(), points)[1])))

    def step(self, state: Array, point: Array) -> tuple[Array, Array]:
        state, seen = self.remember(state, point)
        return state, self.readout(jnp.tanh(self.input(seen)))


class Binary(Model):
    """Sign neurons, which TRAM trains. The readout sees the point too."""

    @staticmethod
    def update(state: Array, feedback: Array, drive: Array) -> Array:
        return sign(feedback + drive)

    def read(self, states: Array, points: Array) -> Array:
        return self.readout(jnp.concatenate([states, points], axis=-1))


MODELS: dict[str, type[Model]] = {
    "elman": Elman,
    "jordan": Jordan,
    "lstm": Lstm,
    "gru": Gru,
    "mtrnn": Mtrnn,
    "mlp": Mlp,
    "tram": Binary,
}


class TraceNet(Record):
    """A model with its weights. Points are in a `Trace`'s normalised units."""

    params: dict[str, Any]
    model: str = static()
    hidden: int = static()
    outputs: int = static()
    """The next point's two, and then those that are only for training."""

    @property
    def module(self) -> Model:
        return MODELS[self.model](self.hidden, self.outputs)

    def initialised(self, key: Array) -> Self:
        """The same model with new weights."""
        drawn = self.module.init(key, self.start(), jnp.zeros(2, jnp.float32), method="step")
        return self.replace(params=drawn["params"])

    def start(self) -> Array:
        """The state before the first point: all zero."""
        return self.module.start()

    def step(self, state: Array, point: Array) -> tuple[Array, Array]:
        """The next state, and the next point."""
        state, outputs = self.module.apply({"params": self.params}, state, point, method="step")
        return state, outputs[:2]  # type: ignore[index]

    def follow(self, points: Array) -> Any:
        """All outputs after each of the given points: teacher forcing."""
        return self.module.apply({"params": self.params}, points)

    def rollout(self, start: Any, steps: int) -> Array:
        """`steps + 1` points, each fed back to give the next. Row 0 is `start`."""
        check_range("steps", steps, 0, MAX_STEPS)
        return _rollout(self, jnp.asarray(start, jnp.float32), steps)


@jax.jit(static_argnums=2)
def _rollout(net: TraceNet, start: Array, steps: int) -> Array:
    def loop(net: TraceNet, start: Array) -> Array:
        return lax.scan(lambda c, _: (net.step(*c), c[1]), (net.start(), start), length=steps + 1)[
            1
        ]

    return execute(loop, "one-kernel", net, start)


def _gate(field: Array) -> Array:
    return (jnp.tanh(field / 2) + 1) / 2  # the logistic function, in the form that is quickest
