"""Random feedback local online learning (Murray 2019).

For rate neurons, h(t) = (1 - 1/tau) h(t - 1) + f(u(t)) / tau, the weight from b to a has a trace:

    p(t) = (1 - 1/tau) p(t - 1) + f'(u_a(t)) h_b(t - 1) / tau
    the gradient = (B miss(t))_a p(t)

B is random and fixed, and the readout follows its true gradient. That is SnAp-1 without a unit's
weight to itself, so on any other cell a trace fades by the unit's leak or its gates. With the
readout's own weights for B, it is symmetric e-prop (Bellec and others 2020) on rate neurons.
"""

from typing import ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from tramjax.nets.base import Net
from tramjax.records import static
from tramjax.rules.online.loop import State, Step
from tramjax.rules.online.snap import Snap
from tramjax.rules.online.units import NONE, Units


class Rflo(Snap):
    """RFLO: local traces that fade by each unit's leak, and errors sent back by random weights."""

    feedback: Literal["random", "symmetric"] = static(default="random")
    """What carries the outputs' errors to the units: fixed random weights, or the readout's."""
    tuned_as: ClassVar[str] = "rflo"

    def estimate(
        self, step: Step, net: Net, state: State, trace: list[Net], key: PRNGKeyArray
    ) -> tuple[Net, list[Net]]:
        if self.feedback == "symmetric":
            return super().estimate(step, net, state, trace, key)
        # The net with B for its readout has the same states, and is told of the true misses.
        misses = jax.grad(step.loss)(step.advance(net, state)[1])
        told = Step(step.x, lambda scores: (misses * scores).sum())
        slope, trace = super().estimate(told, self.fed_back(net, step.x), state, trace, key)
        true = jax.grad(lambda net: step(net, state)[1])(net)
        return slope.map_weights(_readouts_from, true, self._units(net, step.x).of_weight), trace

    def _cut(self, units: Units) -> list[bool]:
        """Every matrix of weights between the units, with its diagonal."""
        return [bool(flags.any()) for flags in units.between]

    def fed_back(self, net: Net, x: Array | None = None) -> Net:
        """The net with B in place of its readout, which is the weights that act on no state."""
        random = np.random.default_rng(0)

        def replaced(weights: Array, units: np.ndarray) -> Array:
            drawn = random.normal(size=weights.shape) / net.sizes.outputs**0.5
            return _readouts_from(weights, drawn.astype(weights.dtype), units)

        return net.map_weights(replaced, self._units(net, x).of_weight)


def _readouts_from(weights: Array, others: Array | np.ndarray, units: np.ndarray) -> Array:
    return jnp.where(units == NONE, others, weights) if (units == NONE).any() else weights
