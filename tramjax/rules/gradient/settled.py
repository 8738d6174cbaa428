"""Rules that work at the stable state: RBP, its truncations, and equilibrium propagation."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from tramjax.arrays import matvec, tally
from tramjax.nets.continuous import ContinuousNet
from tramjax.nets.implicit import Backward, check_dense
from tramjax.nets.solvers import Method, Settled, iterate
from tramjax.records import static
from tramjax.rules import derivation
from tramjax.rules.gradient.base import Gradient, SmoothRule, cost_of, mean_over, squared_error
from tramjax.tasks.patterns import Patterns


class Rbp(SmoothRule):
    """Recurrent backprop: Eq. 19, through the inverse of L.

    A pattern that doesn't settle, or whose solve fails, is left out.
    """

    backward: Backward = static(default="matrix-free")
    """How L is inverted."""
    tuned_as: ClassVar[str] = "rbp"

    def gradient(
        self, net: ContinuousNet, task: Patterns, key: PRNGKeyArray | None = None
    ) -> Gradient:
        return _through_l(net, task, self.backward, terms=5)


class Neumann(SmoothRule):
    """Recurrent backprop with the first few terms of Eq. 16 for the inverse of L.

    A series that is still growing is flagged, but its sum is used.
    """

    terms: int = static(default=5)
    """How many terms."""
    tuned_as: ClassVar[str] = "neumann"

    def gradient(
        self, net: ContinuousNet, task: Patterns, key: PRNGKeyArray | None = None
    ) -> Gradient:
        return _through_l(net, task, "series", self.terms)


class JacobianFree(SmoothRule):
    """The first term of Eq. 16 alone, which moves only the output neurons' weights."""

    tuned_as: ClassVar[str] = "jacobian-free"

    def gradient(
        self, net: ContinuousNet, task: Patterns, key: PRNGKeyArray | None = None
    ) -> Gradient:
        return _through_l(net, task, "series", terms=1)


class Equilibrium(SmoothRule):
    """Equilibrium propagation (Scellier and Bengio 2017), on symmetric weights.

    It compares the stable states with the outputs nudged towards their targets and away.
    """

    nudge: float | None = None
    """Beta: the share of the output error that is added to the outputs' fields."""
    settling: Method = static(default="damped")
    """Damped, because symmetric weights can swing with period 2."""
    tuned_as: ClassVar[str] = "equilibrium"

    def constrain(self, net: Any) -> Any:
        return symmetric(net, self.mask)

    def gradient(
        self, net: ContinuousNet, task: Patterns, key: PRNGKeyArray | None = None
    ) -> Gradient:
        nudge: Any = self.options(task).nudge

        def phases(x: Array, y: Array) -> tuple[Settled, Settled]:
            free, drive = net.settle(x), net.drive(x)

            def nudged(beta: Array) -> Settled:
                def step(state: Array) -> Array:
                    push = beta * derivation.output_error(net, state, y)
                    return net.activate(matvec(net.recurrent, state) + drive + push)

                return iterate(step, free.state, net.solver())

            return free, jax.vmap(nudged)(nudge * jnp.array([1, -1], net.bias.dtype))

        free, nudged = jax.vmap(phases)(task.inputs, task.targets)
        failed = task.mask & ~(free.stable & nudged.stable.all(axis=1))
        used = task.mask & ~failed
        states = jnp.where(used[:, None, None], nudged.state, 0)
        signs = jnp.array([-1, 1], states.dtype) / (2 * nudge * jnp.maximum(tally(used), 1))
        inputs = jnp.stack([task.inputs] * 2, axis=1)
        weights = net.outer(signs[None, :, None] * states, states, inputs)
        return Gradient(
            weights=weights.replace(recurrent=weights.recurrent / 2),  # the energy has v W v / 2
            loss=mean_over(task.mask, squared_error(net, free.state, task.targets)),
            failed=failed,
            cost=cost_of(net, task, free.steps + nudged.steps.sum(axis=1)),
        )


def symmetric(net: Any, mask: Array | None) -> Any:
    """W averaged with its transpose. A pair of neurons is linked if the mask allows either way."""
    net = net.masked(None if mask is None else _both_ways(jnp.asarray(mask, bool)))
    return net.replace(recurrent=(net.recurrent + net.recurrent.T) / 2)


def _both_ways(mask: Array) -> Array:
    between = mask[:, : len(mask)]
    return jnp.hstack([between | between.T, mask[:, len(mask) :]])


def _through_l(net: ContinuousNet, task: Patterns, backward: Backward, terms: int) -> Gradient:
    if backward == "dense":
        check_dense(len(task.inputs), net.bias.size)

    def one(x: Array, y: Array) -> tuple[Settled, Array, Array, Array]:
        settled = net.settle(x)
        return settled, *derivation.stable_state_change(
            net, x, y, settled.state, backward=backward, terms=terms
        )

    settled, change, unsolved, products = jax.vmap(one)(task.inputs, task.targets)
    used = task.mask & settled.stable & (~unsolved | (backward == "series"))
    state, change = (jnp.where(used[:, None], a, 0) for a in (settled.state, change))
    uphill = -change / jnp.maximum(tally(used), 1)
    return Gradient(
        weights=derivation.weight_change(net, task.inputs, state, uphill),
        loss=mean_over(task.mask, squared_error(net, settled.state, task.targets)),
        failed=task.mask & (unsolved | ~settled.stable),
        cost=cost_of(net, task, settled.steps + products),
    )
