"""Section 2 of the paper, as a rule."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from tramjax.nets.continuous import ContinuousNet
from tramjax.records import static
from tramjax.rules import derivation
from tramjax.rules.gradient.base import Gradient
from tramjax.rules.gradient.smooth import SmoothRule, cost_of
from tramjax.rules.sizes import check_stored
from tramjax.tasks.losses import half_square, shares_of, weighted_mean
from tramjax.tasks.patterns import Patterns


class TramContinuous(SmoothRule):
    """Section 2 as written: Eq. 18, Eq. 20 back along the trajectory, and Eq. 6 at every step.

    This is not the gradient. The last state stands in for a stable one, as in section 4.
    """

    steps: int = static(default=16)
    """The length of the trajectory."""
    state_rate: float = 1.0
    """Eta_v of Eq. 7."""
    needs: ClassVar[str | None] = "the neurons of Eq. 2"
    tuned_as: ClassVar[str] = "tram-continuous"

    def gradient(
        self, net: ContinuousNet, task: Patterns, key: PRNGKeyArray | None = None
    ) -> Gradient:
        check_stored(task.count * self.steps * net.bias.size, "the trajectories")

        def one(x: Array, y: Array) -> tuple[Array, ...]:
            states = net.rollout(x, self.steps)
            last, failed, products = derivation.stable_state_change(
                net, x, y, states[-1], self.state_rate
            )
            errors = derivation.modify_trajectory(net, x, states, last, self.state_rate)
            loss = half_square(derivation.output_error(net, states[-1], y))
            return states, errors, loss, failed, products

        states, errors, losses, failed, products = jax.vmap(one)(task.inputs, task.targets)
        shares = shares_of(task.counts * ~failed, errors.dtype)[:, None, None]
        uphill = jnp.where(shares > 0, -errors * shares, 0)
        inputs = jnp.repeat(task.inputs[:, None], self.steps, axis=1)
        return Gradient(
            weights=derivation.weight_change(net, inputs, states[:, :-1], uphill),
            loss=weighted_mean(losses, task.counts),
            failed=task.mask & failed,
            cost=cost_of(net, task.mask, 2 * self.steps + products, 2 * self.steps),
        )
