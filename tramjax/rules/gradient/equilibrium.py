"""Equilibrium propagation, and the symmetric weights that it needs."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, PyTree

from tramjax.nets.continuous import ContinuousNet
from tramjax.nets.solvers import Method, Settled, iterate
from tramjax.records import static
from tramjax.rules import derivation
from tramjax.rules.gradient.base import Gradient
from tramjax.rules.gradient.smooth import SmoothRule, cost_of
from tramjax.tasks.losses import half_square, shares_of, weighted_mean
from tramjax.tasks.patterns import Patterns


class Equilibrium(SmoothRule):
    """Equilibrium propagation (Scellier and Bengio 2017), on symmetric weights.

    It compares the stable states with the outputs nudged towards their targets and away.
    """

    nudge: float | None = None
    """Beta: the share of the output error that is added to the outputs' fields."""
    settling: Method = static(default="damped")
    """Damped, because symmetric weights can swing with period 2."""
    needs: ClassVar[str | None] = "symmetric weights"
    tuned_as: ClassVar[str] = "equilibrium"

    def constrain(self, net: PyTree) -> PyTree:
        return symmetric(net, self.mask)

    def gradient(
        self, net: ContinuousNet, task: Patterns, key: PRNGKeyArray | None = None
    ) -> Gradient:
        nudge: PyTree = self.options(task).nudge

        def phases(x: Array, y: Array) -> tuple[Settled, Settled]:
            free, drive = net.settle(x), net.drive(x)

            def nudged(beta: Array) -> Settled:
                def step(state: Array) -> Array:
                    push = beta * derivation.output_error(net, state, y)
                    return net.advance(state, drive + push)[0]

                return iterate(step, free.state, net.solver())

            return free, jax.vmap(nudged)(nudge * jnp.array([1, -1], net.bias.dtype))

        free, nudged = jax.vmap(phases)(task.inputs, task.targets)
        failed = task.mask & ~(free.stable & nudged.stable.all(axis=1))
        shares = shares_of(task.counts * ~failed, free.state.dtype)[:, None, None]
        states = jnp.where(shares > 0, nudged.state, 0)
        signs = jnp.array([-1, 1], states.dtype) / (2 * nudge)
        inputs = jnp.stack([task.inputs] * 2, axis=1)
        weights = net.outer(signs[None, :, None] * shares * states, states, inputs)
        misses = free.state[:, net.hidden :] - net.goal(task.targets)
        return Gradient(
            weights=weights.replace(recurrent=weights.recurrent / 2),  # the energy has v W v / 2
            loss=weighted_mean(half_square(misses), task.counts),
            failed=failed,
            cost=cost_of(net, task.mask, free.steps + nudged.steps.sum(axis=1)),
        )


def symmetric(net: PyTree, mask: Array | None) -> PyTree:
    """W averaged with its transpose. A pair of neurons is linked if the mask allows either way."""
    net = net.masked(None if mask is None else _both_ways(jnp.asarray(mask, bool)))
    return net.replace(recurrent=(net.recurrent + net.recurrent.T) / 2)


def _both_ways(mask: Array) -> Array:
    between = mask[:, : len(mask)]
    return jnp.hstack([between | between.T, mask[:, len(mask) :]])
