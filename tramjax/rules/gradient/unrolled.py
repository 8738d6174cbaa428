"""Rules that work along the trajectory: BPTT, its truncation, RTRL, and section 2's TRAM."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from tramjax.arrays import tally
from tramjax.nets.continuous import ContinuousNet
from tramjax.records import static
from tramjax.rules import derivation
from tramjax.rules.gradient import sequences
from tramjax.rules.gradient.base import (
    Gradient,
    SmoothRule,
    check_stored,
    cost_of,
    mean_over,
    squared_error,
)
from tramjax.tasks.patterns import Patterns


class _Unrolled(SmoothRule):
    takes: ClassVar[tuple[str, ...]] = ("patterns", "sequences", "real sequences")

    steps: int = static(default=12)
    """The length of a pattern's rollout."""
    scored: int = static(default=4)
    """The loss is the mean over this many last steps, which teaches the net to rest."""

    def _backprop(self, net: ContinuousNet, task: Patterns, depth: int) -> Gradient:
        depth = min(depth, self.steps)
        check_stored(len(task.inputs) * self.steps * net.bias.size, "the rollouts")

        def loss(net: ContinuousNet) -> Array:
            def one(x: Array, y: Array) -> Array:
                early = lax.stop_gradient(net).rollout(x, self.steps - depth)
                states = net.replace(start=early[-1]).rollout(x, depth)[1:][-self.scored :]
                return jax.vmap(squared_error, (None, 0, None))(net, states, y).mean()

            return mean_over(task.mask, jax.vmap(one)(task.inputs, task.targets))

        value, weights = jax.value_and_grad(loss)(net)
        cost = cost_of(net, task, self.steps + depth, learning_steps=depth)
        return Gradient(weights=weights, loss=value, failed=jnp.zeros_like(task.mask), cost=cost)


class Bptt(_Unrolled):
    """Backprop through time: autodiff through the whole rollout."""

    def gradient(self, net: Any, task: Any, key: PRNGKeyArray | None = None) -> Gradient:
        if task.kind != "patterns":
            return sequences.backprop(net, task, net.activate)
        return self._backprop(net, task, self.steps)


class TruncatedBptt(_Unrolled):
    """Backprop through the last few steps of the rollout."""

    depth: int = static(default=6)
    """How many steps back."""
    tuned_as: ClassVar[str] = "truncated-bptt"

    def gradient(self, net: Any, task: Any, key: PRNGKeyArray | None = None) -> Gradient:
        if task.kind != "patterns":
            return sequences.backprop(net, task, net.activate, self.depth)
        return self._backprop(net, task, self.depth)


class Rtrl(_Unrolled):
    """Real-time recurrent learning: BPTT's gradient, from sensitivities that run forwards."""

    def gradient(self, net: Any, task: Any, key: PRNGKeyArray | None = None) -> Gradient:
        if task.kind != "patterns":
            return sequences.forward_sensitivities(net, task)
        neurons, inputs = net.input.shape
        shape = (neurons, neurons, neurons + inputs + 1)
        check_stored(len(task.inputs) * neurons**2 * shape[2], "RTRL's sensitivities")
        scored = min(self.scored, self.steps)
        shares = (jnp.arange(self.steps) >= self.steps - scored).astype(net.bias.dtype) / scored

        def one(x: Array, y: Array) -> tuple[Array, Array]:
            def advance(carry: Any, share: Array) -> tuple[Any, None]:
                state, sensitivity, slope, loss = carry
                field = net.field(state, x)
                moved = sequences.field_sensitivity(net.recurrent, x, state, sensitivity)
                state, sensitivity = net.activate(field), net.slope(field)[:, None, None] * moved
                error = derivation.output_error(net, state, y)
                slope -= share * (error[:, None, None] * sensitivity).sum(axis=0)
                return (
                    state,
                    sensitivity,
                    slope,
                    loss + share * squared_error(net, state, y),
                ), None

            zeros = jnp.zeros(shape, net.bias.dtype)
            return lax.scan(advance, (net.start, zeros, zeros[0], zeros[0, 0, 0]), shares)[0][2:]

        slopes, losses = jax.vmap(one)(task.inputs, task.targets)
        slope = jax.vmap(jax.vmap(mean_over, (None, 1)), (None, 1))(task.mask, slopes)
        return Gradient(
            weights=from_matrix(net, slope),
            loss=mean_over(task.mask, losses),
            failed=jnp.zeros_like(task.mask),
            cost=cost_of(net, task, self.steps * (1 + neurons * shape[2]), self.steps),
        )


class TramContinuous(SmoothRule):
    """Section 2 as written: Eq. 18, Eq. 20 back along the trajectory, and Eq. 6 at every step.

    This is not the gradient. The last state stands in for a stable one, as in section 4.
    """

    steps: int = static(default=16)
    """The length of the trajectory."""
    state_rate: float = 1.0
    """Eta_v of Eq. 7."""
    tuned_as: ClassVar[str] = "tram-continuous"

    def gradient(
        self, net: ContinuousNet, task: Patterns, key: PRNGKeyArray | None = None
    ) -> Gradient:
        check_stored(len(task.inputs) * self.steps * net.bias.size, "the trajectories")

        def one(x: Array, y: Array) -> tuple[Array, ...]:
            states = net.rollout(x, self.steps)
            last, failed, products = derivation.stable_state_change(
                net, x, y, states[-1], self.state_rate
            )
            errors = derivation.modify_trajectory(net, x, states, last, self.state_rate)
            return states, errors, failed, products

        states, errors, failed, products = jax.vmap(one)(task.inputs, task.targets)
        used = task.mask & ~failed
        uphill = jnp.where(used[:, None, None], -errors, 0) / jnp.maximum(tally(used), 1)
        inputs = jnp.repeat(task.inputs[:, None], self.steps, axis=1)
        return Gradient(
            weights=derivation.weight_change(net, inputs, states[:, :-1], uphill),
            loss=mean_over(task.mask, squared_error(net, states[:, -1], task.targets)),
            failed=task.mask & failed,
            cost=cost_of(net, task, 2 * self.steps + products, 2 * self.steps),
        )


def from_matrix(net: Any, matrix: Array) -> Any:
    neurons = len(matrix)
    return net.replace(
        recurrent=matrix[:, :neurons],
        input=matrix[:, neurons:-1],
        bias=matrix[:, -1],
        start=jnp.zeros_like(net.start),
    )
