"""Rules that work at the stable state: through the inverse of L, or by comparing two phases."""

from typing import ClassVar, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.errors import InputError
from tramjax.nets.base import Net, settle_state
from tramjax.nets.binary import BoltzmannNet
from tramjax.nets.solvers import Backward, Method, Settled, check_dense, invert, iterate
from tramjax.nets.weights import ContinuousNet, Weights
from tramjax.records import as_floats, flattened, static, take
from tramjax.rules import derivation
from tramjax.rules.base import TUNED, Settings, check_stored
from tramjax.rules.first_net import OF_RATE_NET, SMOOTH_ONLY
from tramjax.rules.gradient.base import Gradient, GradientRule, cost_of, episodes_of
from tramjax.tasks.base import (
    Examples,
    Loss,
    LossName,
    Task,
    half_square,
    loss_for,
    shares_of,
    weighted_mean,
)
from tramjax.tasks.patterns import Patterns


class _Settled(GradientRule):
    loss: LossName | Loss | None = static(default=None)
    """squared, cross-entropy, or a function of one step's scores and targets."""
    takes: ClassVar[tuple[str, ...]] = ("patterns", "regression")

    def refusal(self, task: Task) -> str | None:
        if isinstance(task, Examples) and task.settles:
            return None
        return "it needs a stable state under one input"

    def _through_l(
        self, net: Net, task: Examples, key: PRNGKeyArray | None, backward: Backward, terms: int = 5
    ) -> Gradient:
        """Compute Eq. 19 for any cell. The loss is taken one step on from the stable state."""
        (episodes,), loss = episodes_of(net, task, 1, 1, key), loss_for(task, net, self.loss)
        x, y, counts = take((episodes.inputs, episodes.targets, episodes.weights), (slice(None), 0))
        first, restore = flattened(net.first_state())
        if backward == "dense":
            check_dense(len(x), first.size)

        def step(net: Net, state: Array, x: Array, y: Array) -> tuple[Array, Array]:
            following, scores = net.advance(restore(state), net.drive(x))
            return flattened(following)[0], loss(scores, y)

        def one(start: PyTree, x: Array, y: Array) -> PyTree:
            settled = settle_state(net, start, x)
            state = flattened(settled.state)[0]
            (_, value), pull_back = jax.vjp(lambda state: step(net, state, x, y), state)
            error, failed, products = invert(  # Eq. 18
                lambda error: pull_back((error, 0 * value))[0],  # Eq. 7
                pull_back((jnp.zeros_like(state), jnp.ones_like(value)))[0],
                net.solver(),
                backward,
                max(terms - 1, 1),  # the first term of Eq. 16 is the last step's own
            )
            if terms == 1:
                error, failed, products = jnp.zeros_like(error), jnp.bool_(False), jnp.int32(-1)
            return state, error, value, settled.stable, failed, settled.steps + products + 1

        states, errors, values, stable, failed, passes = jax.vmap(one)(
            episodes.start(net.first_state()), x, y
        )
        used = stable & (~failed | (backward == "series"))
        states, errors = (jnp.where(used[:, None], a, 0) for a in (states, errors))

        def surrogate(weights: Net) -> Array:  # its gradient is Eq. 6, applied to that error
            trial = net.with_weights(weights)
            following, values = jax.vmap(step, (None, 0, 0, 0))(trial, states, x, y)
            return weighted_mean(values + (errors * following).sum(axis=1), counts * used)

        return Gradient(
            weights=jax.grad(surrogate)(as_floats(net)),
            loss=weighted_mean(values, counts),
            failed=episodes.mask & (failed | ~stable),
            cost=cost_of(net, episodes.mask, passes),
        )


class Rbp(_Settled):
    """Recurrent backprop: Eq. 19, through the inverse of L.

    A pattern that doesn't settle, or whose solve fails, is left out.
    """

    backward: Backward = static(default="matrix-free")
    """How L is inverted."""
    tuned_as: ClassVar[str] = "rbp"

    def gradient(self, net: Net, task: Examples, key: PRNGKeyArray | None = None) -> Gradient:
        return self._through_l(net, task, key, self.backward)


class Neumann(_Settled):
    """Recurrent backprop with the first few terms of Eq. 16 for the inverse of L.

    A series that is still growing is flagged, but its sum is used.
    """

    terms: int = static(default=5)
    """The number of terms of Eq. 16 to sum."""
    tuned_as: ClassVar[str] = "neumann"

    def gradient(self, net: Net, task: Examples, key: PRNGKeyArray | None = None) -> Gradient:
        return self._through_l(net, task, key, "series", self.terms)


class JacobianFree(_Settled):
    """The first term of Eq. 16 alone: backprop through one step from the stable state."""

    tuned_as: ClassVar[str] = "jacobian-free"

    def gradient(self, net: Net, task: Examples, key: PRNGKeyArray | None = None) -> Gradient:
        return self._through_l(net, task, key, "series", terms=1)


class TramContinuous(GradientRule):
    """Section 2 as written: Eq. 18, Eq. 20 back along the trajectory, and Eq. 6 at every step.

    This is not the gradient. The last state stands in for a stable one, as in section 4.
    """

    steps: int = static(default=16)
    """The length of the trajectory."""
    state_rate: float = 1.0
    """The learning rate of the states, eta_v of Eq. 7."""
    needs: ClassVar[str | None] = "the neurons of Eq. 2"
    lacks: ClassVar[tuple[str, ...]] = ("cell", *OF_RATE_NET)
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


class Equilibrium(GradientRule):
    """Equilibrium propagation (Scellier and Bengio 2017), on symmetric weights.

    It compares the stable states with the outputs nudged towards their targets and away.
    """

    nudge: float = TUNED
    """Beta: the share of the output error that is added to the outputs' fields."""
    settling: Method = static(default="damped")
    """How the net settles; damped by default, since symmetric weights can swing with period 2."""
    needs: ClassVar[str | None] = "symmetric weights"
    lacks: ClassVar[tuple[str, ...]] = ("cell", *OF_RATE_NET)
    tuned_as: ClassVar[str] = "equilibrium"

    def constrain(self, net: Net) -> Net:
        return symmetric(net, self.mask)

    def gradient(
        self, net: ContinuousNet, task: Patterns, key: PRNGKeyArray | None = None
    ) -> Gradient:
        nudge = self.options(task).nudge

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
        residuals = free.state[:, net.hidden :] - net.goal(task.targets)
        return Gradient(
            weights=weights.replace(recurrent=weights.recurrent / 2),  # the energy has v W v / 2
            loss=weighted_mean(half_square(residuals), task.counts),
            failed=failed,
            cost=cost_of(net, task.mask, free.steps + nudged.steps.sum(axis=1)),
        )


def symmetric(net: Net, mask: Array | None) -> Weights:
    """Average W with its transpose. Two neurons are linked if the mask allows either direction."""
    both = cast(Weights, net).masked(None if mask is None else _both_ways(jnp.asarray(mask, bool)))
    return both.replace(recurrent=(both.recurrent + both.recurrent.T) / 2)


def _both_ways(mask: Array) -> Array:
    between = mask[:, : len(mask)]
    return jnp.hstack([between | between.T, mask[:, len(mask) :]])


class Boltzmann(GradientRule):
    """The Boltzmann machine: correlations with the outputs clamped, less those with them free.

    The difference estimates the gradient of -log P(targets | inputs) (Hinton, Sejnowski and
    Ackley 1984). `loss` is the free phase's share of wrong outputs.
    """

    chains: int = static(default=4)
    """Anneals for each pattern and phase."""
    samples: int = static(default=4)
    """Sweeps at T = 1 over which each anneal's correlations are taken."""
    horizon: int = static(default=8)
    """Sweeps of an anneal."""
    needs: ClassVar[str | None] = "stochastic neurons with symmetric weights"
    lacks: ClassVar[tuple[str, ...]] = SMOOTH_ONLY
    tuned_as: ClassVar[str] = "boltzmann"

    def net_type(self, task: Examples) -> tuple[type[Net], Settings]:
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
