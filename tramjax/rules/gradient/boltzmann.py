"""Boltzmann learning (Hinton, Sejnowski and Ackley 1984)."""

from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.errors import InputError
from tramjax.nets.boltzmann import BoltzmannNet
from tramjax.records import static
from tramjax.rules.gradient.base import Gradient, GradientRule
from tramjax.rules.gradient.equilibrium import symmetric
from tramjax.rules.gradient.smooth import cost_of
from tramjax.rules.sizes import check_stored
from tramjax.tasks.losses import shares_of, weighted_mean
from tramjax.tasks.patterns import Patterns


class Boltzmann(GradientRule):
    """The Boltzmann machine: correlations with the outputs clamped, less those with them free.

    That estimates the gradient of -log P(targets | inputs). `loss` is the free phase's share of
    wrong outputs.
    """

    chains: int = static(default=4)
    """Anneals for each pattern and phase."""
    samples: int = static(default=4)
    """Sweeps at T = 1 over which each anneal's correlations are taken."""
    horizon: int = static(default=8)
    """Sweeps of an anneal."""
    needs: ClassVar[str | None] = "stochastic neurons with symmetric weights"
    tuned_as: ClassVar[str] = "boltzmann"

    def net_type(self, task: PyTree) -> tuple[PyTree, dict[str, object]]:
        return BoltzmannNet, {"horizon": self.horizon}

    def constrain(self, net: PyTree) -> PyTree:
        net = symmetric(net, self.mask)
        return net.replace(
            recurrent=jnp.where(jnp.eye(net.bias.size, dtype=bool), 0, net.recurrent)
        )

    def gradient(
        self, net: BoltzmannNet, task: Patterns, key: PRNGKeyArray | None = None
    ) -> Gradient:
        if key is None:
            raise InputError("Boltzmann learning is stochastic: pass a key")
        sweeps = net.horizon + self.samples
        check_stored(len(task.inputs) * self.chains * sweeps * net.bias.size, "the anneals")
        x, y, kept = (
            jnp.repeat(a, self.chains, 0) for a in (task.inputs, task.targets, task.counts)
        )
        shares = shares_of(kept, jnp.float32) / self.samples

        def phase(index: int, clamp: Array | None) -> tuple[BoltzmannNet, Array]:
            states = net.anneal(draws.subkey(key, index), x, (1,) * self.samples, clamp).mT
            inputs = jnp.broadcast_to(x, (self.samples, *x.shape))
            return net.outer(shares[None, :, None] * states, states, inputs), states

        (free, states), (clamped, _) = phase(0, None), phase(1, y)
        wrong = (states[..., net.hidden :] != y[None]).mean(axis=(0, 2), dtype=jnp.float32)
        passes = self.chains * sweeps * (1 + net.hidden / net.bias.size)
        return Gradient(
            weights=free.map_weights(jnp.subtract, clamped),
            loss=weighted_mean(wrong, kept),
            failed=jnp.zeros_like(task.mask),
            cost=cost_of(net, task.mask, passes),
        )
