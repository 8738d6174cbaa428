"""Nets of +-1 neurons that settle: by their signs at once (Eqs. 2 and 3), or by sampling."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, DTypeLike, Float, Int, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.arrays import matmul, matvec, repeat, row, with_row
from tramjax.errors import InputError, check_range, check_settings
from tramjax.nets.answers import Prediction, Settling
from tramjax.nets.base import sign
from tramjax.nets.weights import Weights
from tramjax.records import Record, static

HORIZON = 16
MAX_HORIZON = 1024
GRID = 2.0**-14

State = Float[Array, " neurons"]
Input = Float[Array, " inputs"]

Chains = Float[Array, "neurons chains"]
AGREEMENT = 0.75
"""The share of a Boltzmann machine's votes that must agree for an answer to be stable."""
MIN_TEMPERATURE = 1e-9


class BinaryNet(Weights):
    """Sign neurons, hidden first and outputs last, all updated at once.

    >>> net = BinaryNet(recurrent=jnp.zeros((1, 1)), input=jnp.ones((1, 2)),
    ...                 bias=jnp.zeros(1), start=-jnp.ones(1), outputs=1)
    >>> net.predict([[1, -1], [-1, -1]]).outputs.tolist()  # a field of 0 gives +1
    [[1.0], [-1.0]]
    """

    horizon: int = static(default=HORIZON)
    """The most steps that a pattern may take to settle."""

    kind: ClassVar[str] = "binary"
    finite: ClassVar[bool] = True
    dtype: ClassVar[DTypeLike] = jnp.float32

    def __post_init__(self) -> None:
        check_range("horizon", self.horizon, 1, MAX_HORIZON)

    def answer(self, x: Array, start: State | None, length: Array | None) -> Prediction:
        if not self.head.settles:
            return super().answer(x, start, length)
        return _settled_answer(self if start is None else self.replace(start=start), x)


class Trajectory(Record):
    """One pattern's states from the start, `states[0]`, to the endpoint, `states[end]`.

    `states[end + 1]` is the endpoint's successor. Later rows mean nothing.
    """

    states: Float[Array, "horizon+2 neurons"]
    end: Int[Array, ""]
    stable: Bool[Array, ""]

    @property
    def endpoint(self) -> State:
        return row(self.states, self.end)


def random_net(
    key: PRNGKeyArray,
    *,
    inputs: int,
    hidden: int,
    outputs: int,
    horizon: int = HORIZON,
    start: float = -1.0,
) -> BinaryNet:
    """Return a net with weights uniform in (-1, 1), and every neuron starting at `start`."""
    net = BinaryNet.random(
        key, inputs=inputs, hidden=hidden, outputs=outputs, start=start, horizon=horizon
    )
    return net.map_weights(on_grid)


def on_grid(values: Array) -> Array:
    """Round to multiples of 2^-14.

    With such weights and inputs of +-1, float32 sums below 1,024 are exact in any order, so
    every device, every batch size and a NumPy replay agree on each sign.
    """
    return jnp.round(values / GRID) * GRID


def step(net: BinaryNet, state: State, x: Input) -> State:
    """Return the next state, with the input `x` clamped (Eq. 2)."""
    return sign(net.field(state, x))


def settle(net: BinaryNet, x: Input) -> Trajectory:
    """Run until the whole state repeats itself, which is first tested at step 1.

    A pattern that doesn't settle ends at the horizon, and that state stands in as its endpoint.
    """
    drive = net.drive(x)
    Carry = tuple[Array, State, Array, Array]

    def advance(carry: Carry) -> Carry:
        states, state, t, _ = carry
        following = sign(matvec(net.recurrent, state) + drive)
        stable = (t > 0) & (following == state).all()
        return with_row(states, t + 1, following), following, t + 1, stable

    start = net.start.astype(jnp.float32)
    states = with_row(jnp.zeros((net.horizon + 2, start.size), jnp.float32), jnp.int32(0), start)
    states, _, t, stable = lax.while_loop(
        lambda carry: ~carry[3] & (carry[2] <= net.horizon),
        advance,
        (states, start, jnp.int32(0), jnp.bool_(False)),
    )
    return Trajectory(states=states, end=t - 1, stable=stable)


def _cycle(path: Trajectory) -> tuple[Array, Array]:
    """Return a full-length path's period (0 if none was seen) and its first step on the cycle."""
    states, times = path.states, jnp.arange(len(path.states), dtype=jnp.int32)
    seen_before = (states[:-1] == states[-1:]).all(axis=1)
    period = jnp.min(jnp.where(seen_before, times[-1] - times[:-1], len(states))) % len(states)
    returns = (states == jnp.roll(states, -period, axis=0)).all(axis=1) & (
        times + period <= times[-1]
    )
    return period, jnp.min(jnp.where(returns, times, len(states)))


def _settled_answer(net: BinaryNet, x: Input) -> Prediction:
    path = settle(net, x)
    field = net.field(path.endpoint, x)
    period, entry = _cycle(path)
    status = jnp.where(period > 0, Settling.CYCLING, Settling.OUT_OF_STEPS)
    status = jnp.where(path.stable, Settling.STABLE, status)
    status = jnp.where(jnp.isfinite(field).all(), status, Settling.NOT_FINITE).astype(jnp.int32)
    cycling = status == Settling.CYCLING
    return Prediction(
        outputs=path.endpoint[net.hidden :],
        scores=field[net.hidden :],
        status=status,
        steps=jnp.where(cycling, entry, path.end),
        period=jnp.where(cycling, period, status == Settling.STABLE),
    )


class BoltzmannNet(Weights):
    """A Boltzmann machine. Each neuron in turn becomes +1 with probability sigmoid(2 u / T).

    An answer is a vote of independent anneals, each ending with a sweep at T = 0. It counts as
    stable when three quarters of them agree on every output.
    """

    horizon: int = static(default=8)
    """The number of sweeps in an anneal, in which T falls geometrically from `hot` to 1."""
    hot: float = static(default=4.0)
    votes: int = static(default=16)
    kind: ClassVar[str] = "boltzmann"
    stochastic: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_settings(self, {"horizon": (1, 10**4), "hot": (1, 10**6), "votes": (1, 10**4)})

    def answers(self, examples: tuple[Array, PyTree, None], key: PRNGKeyArray | None) -> Prediction:
        x, start, _ = examples
        if key is None or start is not None:
            raise InputError("a Boltzmann machine is stochastic: pass a key, and no start")

        def vote(total: Array, index: Array) -> tuple[Array, None]:
            return total + self.anneal(draws.subkey(key, index), x, (0,))[0].T, None

        total = jnp.zeros((len(x), self.bias.size), jnp.float32)
        mean = lax.scan(vote, total, jnp.arange(self.votes))[0] / self.votes
        outputs, scores = mean[:, self.hidden :], jax.vmap(self.field)(mean, x)[:, self.hidden :]
        agreed = (jnp.abs(outputs) >= 2 * AGREEMENT - 1).all(axis=1)
        status = jnp.where(agreed, Settling.STABLE, Settling.OUT_OF_STEPS)
        status = jnp.where(jnp.isfinite(scores).all(axis=1), status, Settling.NOT_FINITE)
        return Prediction(
            outputs=outputs,
            scores=scores,
            status=status.astype(jnp.int32),
            steps=jnp.full(len(x), self.horizon + 1, jnp.int32),
            period=agreed.astype(jnp.int32),
        )

    def anneal(
        self, key: PRNGKeyArray, x: Array, then: tuple[float, ...], y: Array | None = None
    ) -> Float[Array, "then neurons chains"]:
        """Anneal a chain for each row of `x`, and return the states after some further sweeps.

        `then` holds those sweeps' temperatures. If `y` is given, the outputs are clamped to it.
        """
        drive = jax.vmap(self.drive, out_axes=1)(x)
        state = sign(draws.uniform(key, drive.shape))
        state = state if y is None else state.at[self.hidden :].set(y.T)

        def sweep(state: Chains, turn: tuple[Array, Array]) -> tuple[Chains, Chains]:
            index, temperature = turn
            draw = draws.uniform(draws.subkey(key, index), drive.shape)

            def update(i: Array, state: Chains) -> Chains:
                field = matmul(row(self.recurrent, i)[None], state)[0] + row(drive, i)
                mean = jnp.tanh(field / jnp.maximum(temperature, MIN_TEMPERATURE))
                return with_row(state, i, sign(mean - row(draw, i)))

            state = repeat(len(state) if y is None else self.hidden, update, state)
            return state, state

        cooling = np.append(np.geomspace(self.hot, 1, self.horizon), then).astype(np.float32)
        states = lax.scan(sweep, state, (jnp.arange(len(cooling)), jnp.asarray(cooling)))[1]
        return states[self.horizon :]
