"""Section 2 of the paper: modifying the trajectories of smooth neurons.

Each function takes one pattern. Changes point downhill on E / 2, half of Eq. 1, since the paper
drops the factor 2. `state_rate` is eta_v; eta_w is left to the caller.
"""

from typing import Literal

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from tramjax.arrays import matmul, matvec
from tramjax.errors import check_choice
from tramjax.nets.solvers import Backward, check_dense, invert
from tramjax.nets.weights import ContinuousNet

State = Float[Array, " neurons"]
Matrix = Float[Array, "neurons neurons"]
Path = Float[Array, "steps neurons"]


def output_error(net: ContinuousNet, state: State, y: Array) -> State:
    """Return Eq. 10: tau - v at the outputs, and 0 at the hidden neurons."""
    return jnp.pad(net.goal(y) - state[net.hidden :], (net.hidden, 0))


def weight_change(net: ContinuousNet, x: Array, state: Array, error: Array) -> ContinuousNet:
    """Return Eq. 6, summed over any leading axes.

    `state` is v(t), and `error` is tau(t + 1) - v(t + 1).
    """
    field = net.field
    for _ in range(state.ndim - 1):
        field = jax.vmap(field)
    return net.outer(error * net.slope(field(state, x)), state, x)


def state_change(
    net: ContinuousNet, x: Array, state: State, error: State, state_rate: float = 1.0
) -> State:
    """Return Eq. 7 (and 11, 13, 20): the change of v(t), with the arguments of Eq. 6."""
    return state_rate * matvec(net.recurrent.T, error * net.slope(net.field(state, x)))


def l_matrix(net: ContinuousNet, x: Array, stable: State, state_rate: float = 1.0) -> Matrix:
    """Return Eq. 17: L = I - eta_v f' W."""
    check_dense(1, stable.size)
    slopes = net.slope(net.field(stable, x))
    return jnp.eye(stable.size, dtype=stable.dtype) - state_rate * slopes[:, None] * net.recurrent


def series(
    net: ContinuousNet, x: Array, stable: State, terms: int, state_rate: float = 1.0
) -> Matrix:
    """Sum the first `terms` terms of Eq. 16's bracket: I + eta_v f' W + (eta_v f' W)^2 + ..."""
    identity = jnp.eye(stable.size, dtype=stable.dtype)
    ratio = identity - l_matrix(net, x, stable, state_rate)
    return lax.fori_loop(1, terms, lambda _, total: identity + matmul(ratio, total), identity)


def stable_state_change(
    net: ContinuousNet,
    x: Array,
    y: Array,
    stable: State,
    state_rate: float = 1.0,
    *,
    backward: Backward = "matrix-free",
    terms: int = 5,
) -> tuple[State, Bool[Array, ""], Array]:
    """Return the stable state's change (Eq. 18), a failure flag, and the matrix products used."""
    slopes = state_rate * net.slope(net.field(stable, x))
    change, failed, products = invert(
        lambda error: matvec(net.recurrent.T, error * slopes),  # Eq. 7
        output_error(net, stable, y),
        net.solver(),
        backward,
        terms,
    )
    return state_rate * change, failed, products


def stable_weight_change(
    net: ContinuousNet, x: Array, y: Array, stable: State, state_rate: float = 1.0
) -> tuple[ContinuousNet, Bool[Array, ""]]:
    """Return Eq. 19, which is Eq. 6 applied to Eq. 18, and whether L could not be inverted."""
    change, failed, _ = stable_state_change(net, x, y, stable, state_rate, backward="dense")
    return weight_change(net, x, stable, change), failed


def modify_trajectory(
    net: ContinuousNet, x: Array, states: Path, last_change: State, state_rate: float = 1.0
) -> Path:
    """Walk Eq. 20 back from `last_change`, and return tau(t) - v(t) for each of `states[1:]`."""

    def back(error: State, state: State) -> tuple[State, State]:
        return state_change(net, x, state, error, state_rate), error

    return lax.scan(back, last_change, states[:-1], reverse=True)[1]


def trajectory_weight_change(
    net: ContinuousNet,
    x: Array,
    y: Array,
    steps: int,
    state_rate: float = 1.0,
    *,
    start: Literal["stable-state", "output-error"] = "stable-state",
) -> tuple[ContinuousNet, Bool[Array, ""]]:
    """Return the weight change of a whole pass over `steps` steps, and whether Eq. 18 failed.

    Started from Eq. 18, as in the paper, the pass counts the settled phase twice. Started from
    the output error, it is BPTT.
    """
    check_choice("start", start, ("stable-state", "output-error"))
    states = net.rollout(x, steps)
    last, failed = output_error(net, states[-1], y), jnp.bool_(False)
    if start == "stable-state":
        last, failed, _ = stable_state_change(net, x, y, states[-1], state_rate, backward="dense")
    errors = modify_trajectory(net, x, states, last, state_rate)
    return weight_change(net, jnp.broadcast_to(x, (steps, x.size)), states[:-1], errors), failed
