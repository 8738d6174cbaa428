"""The rules that compare two phases of a symmetric net: equilibrium propagation and Boltzmann's."""

from typing import ClassVar, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from tramjax import draws
from tramjax.errors import InputError
from tramjax.nets.base import Net
from tramjax.nets.boltzmann import BoltzmannNet
from tramjax.nets.continuous import ContinuousNet
from tramjax.nets.solvers import Method, Settled, iterate
from tramjax.nets.weights import Weights
from tramjax.records import static
from tramjax.rules import derivation
from tramjax.rules.defaults import chosen
from tramjax.rules.gradient.base import Gradient, GradientRule, NetType, SmoothRule, cost_of
from tramjax.rules.sizes import check_stored
from tramjax.tasks.base import Examples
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

    def constrain(self, net: Net) -> Net:
        return symmetric(net, self.mask)

    def gradient(
        self, net: ContinuousNet, task: Patterns, key: PRNGKeyArray | None = None
    ) -> Gradient:
        nudge = chosen(self.options(task).nudge)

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


def symmetric(net: Net, mask: Array | None) -> Weights:
    """W averaged with its transpose. A pair of neurons is linked if the mask allows either way."""
    both = cast(Weights, net).masked(None if mask is None else _both_ways(jnp.asarray(mask, bool)))
    return both.replace(recurrent=(both.recurrent + both.recurrent.T) / 2)


def _both_ways(mask: Array) -> Array:
    between = mask[:, : len(mask)]
    return jnp.hstack([between | between.T, mask[:, len(mask) :]])


class Boltzmann(GradientRule):
    """The Boltzmann machine: correlations with the outputs clamped, less those with them free.

    That estimates the gradient of -log P(targets | inputs) (Hinton, Sejnowski and Ackley 1984).
    `loss` is the free phase's share of wrong outputs.
    """

    chains: int = static(default=4)
    """Anneals for each pattern and phase."""
    samples: int = static(default=4)
    """Sweeps at T = 1 over which each anneal's correlations are taken."""
    horizon: int = static(default=8)
    """Sweeps of an anneal."""
    needs: ClassVar[str | None] = "stochastic neurons with symmetric weights"
    tuned_as: ClassVar[str] = "boltzmann"

    def net_type(self, task: Examples) -> NetType:
        return BoltzmannNet, {"horizon": self.horizon}

    def constrain(self, net: Net) -> Net:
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
