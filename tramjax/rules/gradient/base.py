"""What the gradient rules share: the optimiser, new nets, decay and restarts."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from tramjax import draws
from tramjax.arrays import tally
from tramjax.errors import InputError
from tramjax.execution import Execution
from tramjax.nets.continuous import Activation, ContinuousNet
from tramjax.nets.sequence import SequenceNet
from tramjax.nets.solvers import MAX_STEPS, Method
from tramjax.nets.weights import MAX_NEURONS, Mask, Weights
from tramjax.records import Record, static
from tramjax.rules.base import Budget, Cost, Rule, check_fits
from tramjax.rules.defaults import with_defaults
from tramjax.rules.restarts import Attempt
from tramjax.rules.sizes import family, fastest_form, shape_of
from tramjax.settings import check_settings

MAX_STORED_VALUES = 2**28
PROGRESS = 0.98
"""The share of its best so far that the loss must fall under, to put off a restart."""

_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(
        ("rate", "input_scale", "recurrent_scale", "state_rate", "stability"), (0, 1e6)
    ),
    **dict.fromkeys(("steps", "scored", "depth", "terms", "chains", "samples"), (1, 10**4)),
    "hidden": (0, MAX_NEURONS - 1),
    "decay": (0, 1),
    "restart_after": (0, 10**9),
    "horizon": (1, MAX_STEPS),
    "nudge": (1e-12, 1e3),
}


class Gradient(Record):
    """A rule's estimate of the gradient of its loss, which is a mean over the task's patterns."""

    weights: Any
    """A net whose weights are the derivatives."""
    loss: Float[Array, ""]
    failed: Bool[Array, " patterns"]
    """Patterns that didn't settle, or whose backward solve failed."""
    cost: Cost


class GradientState(Record):
    net: Any
    optimiser: Any
    attempt: Attempt


class GradientRule(Rule):
    """Base of the gradient rules. A subclass writes `gradient`.

    An iteration is one update on all patterns. Settings left as None take their tuned values.
    """

    hidden: int | None = static(default=None)
    """Hidden neurons; by default as many as TRAM takes."""
    optimiser: str | Callable[..., Any] = static(default="adam")
    """The name of an optax optimiser, or a function from a rate to one."""
    rate: float | None = None
    """The optimiser's learning rate."""
    input_scale: float | None = None
    """The size of the field that the inputs give a new net's neurons."""
    recurrent_scale: float | None = None
    """About the spectral radius of a new net's recurrent weights."""
    decay: float | None = None
    """The share by which all weights shrink in each iteration."""
    restart_after: int | None = None
    """Draw new weights after this many iterations with no 2% fall of the loss; 0 for never."""
    mask: Mask | None = None
    """Weights to hold at zero; see --connectivity."""

    tuned_as: ClassVar[str] = "bptt"
    """Whose defaults to take."""

    def __post_init__(self) -> None:
        _factory(self.optimiser)
        check_settings(self, _RANGES)

    def gradient(self, net: Any, task: Any, key: PRNGKeyArray | None = None) -> Gradient:
        """The estimate at this net. Only a stochastic rule uses the key."""
        raise NotImplementedError(f"{type(self).__name__} must define gradient(net, task, key)")

    def net_type(self, task: Any) -> tuple[type[Weights], dict[str, Any]]:
        """The class of the rule's nets, and their settings."""
        return ContinuousNet, {}

    def constrain(self, net: Any) -> Any:
        """The nearest net that the rule allows."""
        return net.masked(self.mask)

    def options(self, task: Any) -> Self:
        """The rule, with every setting that it takes on this task filled in."""
        return with_defaults(self, self.tuned_as, task)

    def init(self, key: PRNGKeyArray, task: Any, net: Any = None) -> GradientState:
        kind, settings = self.net_type(task)
        rule, shape = self.options(task), shape_of(task, self.hidden)
        if net is None:
            inputs, hidden, outputs = shape.values()
            net = kind.random(
                key,
                **shape,
                input_scale=rule.input_scale * (3 / (inputs + 1)) ** 0.5,
                recurrent_scale=rule.recurrent_scale * (3 / (hidden + outputs)) ** 0.5,
                **settings,
            )
        check_fits(net, kind, task, self.hidden)
        if kind is SequenceNet:
            net = net.replace(**settings)
        return rule._first_state(net)

    def step(
        self, key: PRNGKeyArray, state: GradientState, task: Any
    ) -> tuple[GradientState, Cost]:
        rule = self.options(task)

        def restarted() -> GradientState:
            drawn = self.init(draws.subkey(key, 0), task).net
            return rule._first_state(
                state.net.map_weights(lambda old, w: w.astype(old.dtype), drawn)
            )

        state = lax.cond(state.attempt.is_over(rule.restart_after), restarted, lambda: state)
        found = rule.gradient(state.net, task, draws.subkey(key, 1))
        if not isinstance(found, Gradient):
            raise InputError(f"{type(self).__name__}.gradient must return a rules.Gradient")
        slope = rule._allowed(found.weights)
        updates, optimiser = rule._optimiser().update(
            slope,
            state.optimiser,
            state.net,
            value=found.loss,
            grad=slope,
            value_fn=rule._loss_function(task, draws.subkey(key, 1)),
        )
        keep: Any = 1 - rule.decay  # type: ignore[operator]
        net = state.net.map_weights(lambda w, dw: (keep * w + dw).astype(w.dtype), updates)
        attempt = state.attempt.after(found.loss, PROGRESS)
        return GradientState(
            net=rule.constrain(net), optimiser=optimiser, attempt=attempt
        ), found.cost

    def net(self, state: GradientState) -> Any:
        return state.net

    def budget(self, task: Any) -> Budget:
        return (
            Budget(iterations=300, patience=100)
            if family(task) == "samples"
            else Budget(iterations=5000)
        )

    def execution(self, task: Any) -> Execution:
        return fastest_form(task, self.hidden)

    def _first_state(self, net: Any) -> GradientState:
        net = self.constrain(net)
        return GradientState(
            net=net, optimiser=self._optimiser().init(net), attempt=Attempt.begin()
        )

    def _allowed(self, slope: Any) -> Any:
        return self.constrain(slope.replace(start=jnp.zeros_like(slope.start)))

    def _optimiser(self) -> Any:
        import optax

        return optax.with_extra_args_support(_factory(self.optimiser)(self.rate))

    def _loss_function(self, task: Any, key: PRNGKeyArray) -> Callable[[Any], Array]:
        """For a line search: the loss, with this rule's estimate as its gradient."""

        def loss(net: Any) -> Array:
            fixed = lax.stop_gradient(net)
            found = self.gradient(fixed, task, key)
            parts = jax.tree.map(
                lambda g, w, w0: (g * (w - w0)).sum(), self._allowed(found.weights), net, fixed
            )
            return found.loss + sum(jax.tree.leaves(parts))

        return loss


class SmoothRule(GradientRule):
    """A gradient rule for a `ContinuousNet`. Its loss is half of Eq. 1, per pattern."""

    activation: Activation = static(default="tanh")
    """f of Eq. 2."""
    settling: Method = static(default="plain")
    """How the net looks for its stable state."""
    horizon: int = static(default=100)
    """The most steps that a pattern may take to settle."""
    tolerance: float = static(default=1e-4)
    """A state is stable when a step moves no neuron by more than this."""

    def net_type(self, task: Any) -> tuple[type[Weights], dict[str, Any]]:
        if family(task) == "sequences":
            return SequenceNet, {"activation": self.activation, "real": task.real}
        names = ("activation", "settling", "horizon", "tolerance")
        return ContinuousNet, {name: getattr(self, name) for name in names}


def squared_error(net: ContinuousNet, states: Array, y: Array) -> Array:
    """Half of Eq. 1, for each pattern."""
    return ((states[..., net.hidden :] - net.goal(y)) ** 2).sum(axis=-1) / 2


def mean_over(flags: Array, values: Array) -> Array:
    return jnp.where(flags, values, 0).sum() / jnp.maximum(tally(flags), 1)


def cost_of(net: Weights, task: Any, passes: Any, learning_steps: Any = 1) -> Cost:
    """One update's cost, where each pattern took `passes` through all neurons."""
    total = jnp.where(task.mask, jnp.float32(passes), 0).sum()
    return Cost(
        learning_steps=tally(jnp.where(task.mask, learning_steps, 0)),
        presentations=tally(task.mask),
        neuron_updates=total * net.bias.size,
    )


def check_stored(values: int, what: str) -> None:
    if values > MAX_STORED_VALUES:
        raise InputError(
            f"{what} would hold {values:,} values, and the limit is {MAX_STORED_VALUES:,}: "
            "use fewer patterns, steps or neurons, or another rule"
        )


def _factory(optimiser: Any) -> Callable[..., Any]:
    import optax  # slow to import, and TRAM has no need of it

    factory = getattr(optax, optimiser, None) if isinstance(optimiser, str) else optimiser
    if not callable(factory):
        raise InputError(
            "optimiser must be the name of an optax optimiser, or a function from a rate to one "
            f"(optax.adam, and not optax.adam(0.1)), not {str(optimiser)[:40]!r}"
        )
    return factory
