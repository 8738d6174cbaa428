"""Section 4, "Applying weight modification": Eq. 22 and the two guards."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from tramjax.arrays import branch, diagonal
from tramjax.nets.binary import BinaryNet, Input, State, on_grid
from tramjax.nets.weights import Mask
from tramjax.rules.tram.equations import mismatch, weight_change
from tramjax.rules.tram.options import Options
from tramjax.rules.tram.paper.flips import is_hidden


def step_error(net: BinaryNet, x: Input, state: State, target: State, options: Options) -> State:
    """tau(t) - v(t) of Eq. 22, where v(t) is the net's step from `state`: 0 or +-2 a neuron."""
    field = net.field(state, x)
    margin = jnp.where(is_hidden(net), options.hidden_margin, options.margin)
    error = mismatch(field, target, margin)
    return jnp.where(is_hidden(net) & (not options.train_hidden), 0, error)


def perceptron(
    net: BinaryNet,
    x: Float[Array, "*batch inputs"],
    state: Float[Array, "*batch neurons"],
    error: Float[Array, "*batch neurons"],
    options: Options,
    mask: Mask | None = None,
) -> BinaryNet:
    """Eq. 22, dW_ij = eta (tau_i - v_i) v_j, for one pattern or summed over a batch."""
    change = on_grid(2 * jnp.float32(options.rate)) / 2 * error  # the error is 0 or +-2
    forward = ~is_hidden(net)[:, None] & is_hidden(net)[None, :]
    share = jnp.where(forward, 1, jnp.float32(options.feedback_rate))
    return net.replace(
        recurrent=net.recurrent + share * weight_change(change, state),
        input=net.input + weight_change(change, x),
        bias=net.bias + (change if change.ndim == 1 else change.sum(axis=0)),
    ).masked(mask)


def guard(
    net: BinaryNet, changed: Bool[Array, " neurons"], small: Float[Array, ""], options: Options
) -> BinaryNet:
    """Reset to `small` a self-weight or threshold that outweighs the rest of its neuron's weights.

    Such a neuron could only be constant.
    """
    if options.guards == "none":
        return net
    watched = changed if options.guards == "changed" else ~is_hidden(net) | options.train_hidden
    total = jnp.abs(net.recurrent).sum(axis=1) + jnp.abs(net.input).sum(axis=1) + jnp.abs(net.bias)
    own, threshold = (
        watched & (2 * jnp.abs(weight) > total) for weight in (diagonal(net.recurrent), net.bias)
    )

    def reset() -> BinaryNet:
        itself = jnp.eye(net.bias.size, dtype=bool)
        return net.replace(
            recurrent=jnp.where(itself & own[:, None], small, net.recurrent),
            bias=jnp.where(threshold, small, net.bias),
        )

    return branch((own | threshold).any(), reset, lambda: net)
