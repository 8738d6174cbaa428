"""The Boltzmann machine: stochastic neurons of +-1, with symmetric weights."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from tramjax import draws
from tramjax.arrays import matmul, repeat, row, with_row
from tramjax.errors import InputError
from tramjax.nets.base import Prediction, Settling
from tramjax.nets.binary import sign
from tramjax.nets.weights import Weights, as_inputs
from tramjax.records import static
from tramjax.settings import check_settings

States = Float[Array, "neurons chains"]
AGREEMENT = 0.75


class BoltzmannNet(Weights):
    """Neurons take turns, each becoming +1 with probability sigmoid(2 u / T).

    An answer is a vote of independent anneals, each ending with a sweep at T = 0. It counts as
    stable when three quarters of them agree on every output.
    """

    horizon: int = static(default=8)
    """Sweeps of an anneal, in which T falls geometrically from `hot` to 1."""
    hot: float = static(default=4.0)
    votes: int = static(default=16)

    def __post_init__(self) -> None:
        check_settings(self, {"horizon": (1, 10**4), "hot": (1, 10**6), "votes": (1, 10**4)})

    def predict(self, inputs: ArrayLike, key: PRNGKeyArray | None = None) -> Prediction:
        if key is None:
            raise InputError("a Boltzmann machine is stochastic: pass a key")
        return _predict(self, as_inputs(inputs, self.input.shape[-1], jnp.float32), key)

    def anneal(
        self, key: PRNGKeyArray, x: Array, then: tuple[float, ...], y: Array | None = None
    ) -> Float[Array, "then neurons chains"]:
        """Anneal a chain for each row of `x`; the states after further sweeps at `then`.

        With `y`, the outputs are clamped to it.
        """
        drive = jax.vmap(self.drive, out_axes=1)(x)
        state = sign(draws.uniform(key, drive.shape))
        state = state if y is None else state.at[self.hidden :].set(y.T)

        def sweep(state: States, turn: tuple[Array, Array]) -> tuple[States, States]:
            index, temperature = turn
            draw = draws.uniform(draws.subkey(key, index), drive.shape)

            def update(i: Array, state: States) -> States:
                field = matmul(row(self.recurrent, i)[None], state)[0] + row(drive, i)
                mean = jnp.tanh(field / jnp.maximum(temperature, 1e-9))
                return with_row(state, i, sign(mean - row(draw, i)))

            state = repeat(len(state) if y is None else self.hidden, update, state)
            return state, state

        cooling = np.append(np.geomspace(self.hot, 1, self.horizon), then).astype(np.float32)
        return lax.scan(sweep, state, (jnp.arange(len(cooling)), jnp.asarray(cooling)))[1][
            self.horizon :
        ]


@jax.jit
def _predict(net: BoltzmannNet, inputs: Array, key: PRNGKeyArray) -> Prediction:
    x = jnp.atleast_2d(inputs)

    def vote(total: Array, index: Array) -> tuple[Array, None]:
        return total + net.anneal(draws.subkey(key, index), x, (0,))[0].T, None

    total = jnp.zeros((len(x), net.bias.size), jnp.float32)
    mean = lax.scan(vote, total, jnp.arange(net.votes))[0] / net.votes
    outputs, scores = mean[:, net.hidden :], jax.vmap(net.field)(mean, x)[:, net.hidden :]
    agreed = (jnp.abs(outputs) >= 2 * AGREEMENT - 1).all(axis=1)
    status = jnp.where(agreed, Settling.STABLE, Settling.OUT_OF_STEPS)
    status = jnp.where(jnp.isfinite(scores).all(axis=1), status, Settling.NOT_FINITE)
    prediction = Prediction(
        outputs=outputs,
        scores=scores,
        status=status.astype(jnp.int32),
        steps=jnp.full(len(x), net.horizon + 1, jnp.int32),
        period=agreed.astype(jnp.int32),
    )
    return prediction if inputs.ndim == 2 else row(prediction, jnp.int32(0))
