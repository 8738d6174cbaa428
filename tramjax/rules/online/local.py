"""The local rules, which keep a trace for each weight at its own unit: SnAp, RFLO and e-prop."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from tramjax import draws
from tramjax.errors import InputError, check_choice
from tramjax.nets.base import Net
from tramjax.records import as_floats, as_static, flattened, static
from tramjax.rules.online.loop import OnlineRule, State, Step
from tramjax.rules.online.units import NONE, Units, at_weights, units_of
from tramjax.tasks.base import Examples


class Snap(OnlineRule):
    """SnAp-1: RTRL with one trace for each weight, at the unit that the weight acts on.

    After Menick and others (2021), and for several layers Zucchet and others (2023).

    Of S = ds/dw it keeps each weight's effect on its own unit, and so of dF/ds only each unit's
    effect on itself, D:

        S(t) = D S(t - 1) + dF/dw
        the gradient of the step's loss l = dl/ds(t) S(t)

    Where a unit has several values, as an LSTM's has, a weight has a trace in each, and D is a
    small matrix. In a deep cell, dl/ds(t) comes back through the upper layers within this step
    alone. So does the whole gradient of a weight that has no unit of its own.
    """

    tuned_as: ClassVar[str] = "snap"

    def first_trace(self, net: Net, state: State) -> list[Net]:
        """Return a trace of zeros for each of a unit's values."""
        return [jax.tree.map(jnp.zeros_like, as_floats(net))] * self._units(net).depth

    def estimate(
        self, step: Step, net: Net, state: State, trace: list[Net], key: PRNGKeyArray
    ) -> tuple[Net, list[Net]]:
        units = self._units(step.net, step.x)
        (_, scores), to_weights = jax.vjp(lambda net: step.advance(net, state), net)
        factors = units.factors(step.net, state, step.x)

        def gradient(errors: Array, residuals: Array) -> Net:
            """Return the gradient of errors . s(t) + residuals . scores, via this step and D S."""
            earlier = units.pull_back(factors, self._cut(units), errors, residuals)

            def total(own: Array, unit: np.ndarray, home: np.ndarray, *traces: Array) -> Array:
                for number in np.unique(home[home >= 0]):
                    values = zip(units.layers[number], traces, strict=False)
                    carried = sum(at_weights(earlier[part], unit) * s for part, s in values)
                    own += _only(home == number, carried).astype(own.dtype)
                return own

            own = to_weights((errors, residuals))[0]
            return jax.tree.map(total, own, units.of_weight, units.home, *trace)

        # A weight reaches one unit of its layer, so a pass back from all at once gives its trace.
        none, following = jnp.zeros_like(state), [jax.tree.map(jnp.zeros_like, t) for t in trace]
        for number, layer in enumerate(units.layers):
            for depth, part in enumerate(layer):
                found = gradient(none.at[part].set(1), jnp.zeros_like(scores))
                following[depth] = jax.tree.map(
                    lambda old, new, home, number=number: old + _only(home == number, new),
                    *(following[depth], found, units.home),
                )
        return gradient(none, jax.grad(step.loss)(scores)), following

    def exact(self, net: Net) -> dict[str, bool]:
        """Return, for each array of the net, whether this rule gives its exact gradient.

        It does for the readout, and for a layer whose units are not linked to each other, if no
        other layer reads it.
        """
        units = self._units(net)
        is_symmetric = vars(self).get("feedback", "symmetric") == "symmetric"
        exact = list(units.exact) if is_symmetric else []
        flags = jax.tree.map(
            lambda unit, home: bool(((unit == NONE) | np.isin(home, exact)).all()),
            *(units.of_weight, units.home),
        )
        paths = jax.tree.leaves_with_path(flags)
        return {jax.tree_util.keystr(p, simple=True, separator="/"): flag for p, flag in paths}

    def new_net(self, key: PRNGKeyArray, task: Examples) -> Net:
        net = super().new_net(key, task)
        self._units(net)  # a cell that has none is refused before any run
        return net

    def passes(self, net: Net) -> float:
        return 3 + 2 * sum(map(len, self._units(net).layers))

    def _cut(self, units: Units) -> Sequence[np.ndarray]:
        """Return flags on the factors that are left out of dF/ds."""
        return units.between

    def _units(self, net: Net, x: Array | None = None) -> Units:
        x = jnp.zeros(net.sizes.inputs, jnp.float32) if x is None else x
        return units_of(net, x, type(self).__name__)


class Rflo(Snap):
    """RFLO: eligibility traces that decay by each unit's leak, and random feedback weights.

    After Murray (2019).

    For rate neurons, h(t) = (1 - 1/tau) h(t - 1) + f(u(t)) / tau, the weight from b to a has a
    trace:

        p(t) = (1 - 1/tau) p(t - 1) + f'(u_a(t)) h_b(t - 1) / tau
        the gradient = (B residual(t))_a p(t)

    B is drawn from the run's key, and the readout follows its true gradient. That is SnAp-1 without
    a unit's weight to itself, so on any other cell a trace decays by the unit's leak or its gates.
    """

    feedback: Literal["random", "symmetric"] | Any = static(default="random")
    """What carries the outputs' errors to the units: random weights, symmetric for the readout's,
    or a matrix B of your own, with a row for each unit and a column for each output."""
    tuned_as: ClassVar[str] = "rflo"

    def __post_init__(self) -> None:
        object.__setattr__(self, "feedback", as_static(self.feedback))
        if not isinstance(self.feedback, tuple):
            check_choice("feedback", self.feedback, ("random", "symmetric"))
        super().__post_init__()

    def estimate(
        self, step: Step, net: Net, state: State, trace: list[Net], key: PRNGKeyArray
    ) -> tuple[Net, list[Net]]:
        if self.feedback == "symmetric":
            return super().estimate(step, net, state, trace, key)
        # The net with B for its readout has the same states, and is told of the true residuals.
        units = self._units(step.net, step.x).of_weight
        residuals = jax.grad(step.loss)(step.advance(net, state)[1])
        fed_back = step.net.map_weights(_readouts_from, step.memory, units)
        told = Step(step.x, lambda scores: (residuals * scores).sum(), fed_back)
        gradient, trace = super().estimate(told, as_floats(fed_back), state, trace, key)
        true = jax.grad(lambda net: step(net, state)[1])(net)
        return gradient.map_weights(_readouts_from, true, units), trace

    def first_memory(self, key: PRNGKeyArray, net: Net) -> Net | None:
        """Return a net whose readout is B. The readout is the weights that act on no state."""
        if self.feedback == "symmetric":
            return None
        if self.feedback != "random":
            given, needed = np.float32(self.feedback), net.sizes[1:]
            if given.shape != needed or not hasattr(net, "with_readout"):
                raise InputError(
                    f"feedback needs the shape {needed}, and a net with `with_readout`"
                )
            return as_floats(net.with_readout(jnp.asarray(given.T), jnp.zeros(needed[1])))
        weights, restore = flattened(as_floats(net))
        drawn = draws.normal(key, weights.shape) / net.sizes.outputs**0.5
        return restore(drawn.astype(weights.dtype))

    def _cut(self, units: Units) -> Sequence[np.ndarray]:
        """Cut every matrix of weights between a layer's units, with its diagonal."""
        return units.recurrent


def _readouts_from(weights: Array, others: Array | np.ndarray, units: np.ndarray) -> Array:
    return jnp.where(units == NONE, others, weights) if (units == NONE).any() else weights


class EProp(Rflo):
    """Symmetric e-prop: RFLO, with errors that come back through the readout's own weights.

    After Bellec and others (2020). A spiking cell gives its own surrogate for a spike's slope.
    """

    feedback: Literal["random", "symmetric"] | Any = static(default="symmetric")
    """What carries the outputs' errors to the units; "random" gives the paper's random e-prop."""


def _only(flags: np.ndarray, values: Any) -> Any:
    """Return the values where the flags are set, and 0 elsewhere, with a select only if needed."""
    if flags.all():
        return values
    return jnp.where(flags, values, 0) if flags.any() else jnp.zeros((), values.dtype)
