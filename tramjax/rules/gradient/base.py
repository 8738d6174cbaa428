"""What the gradient rules share: an iteration, and the optimiser's step."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.arrays import tally
from tramjax.errors import InputError
from tramjax.execution import Execution
from tramjax.nets.base import Net
from tramjax.records import Record, as_floats, select, static
from tramjax.rules.base import TUNED, Budget, Cost, Settings, fastest_form
from tramjax.rules.defaults import tuned
from tramjax.rules.first_net import NetRule
from tramjax.rules.wrappers import Attempt, in_batches, shrunk, with_noise
from tramjax.tasks.base import Episodes, Examples

DROPOUT_STREAM, MEMORY_STREAM = 1000, 2000
PROGRESS = 0.98
"""The share of its best so far that the loss must fall under, to put off a restart."""

Factory = Callable[..., PyTree]


class Gradient(Record):
    """A rule's estimate of the gradient of its loss, which is a mean over the task's examples."""

    weights: Net
    """A net whose weights are the derivatives."""
    loss: Float[Array, ""]
    failed: Bool[Array, " patterns"]
    """Patterns that didn't settle, or whose backward solve failed."""
    cost: Cost


class OptimiserState(Record):
    net: Net
    moments: PyTree
    """The state that optax keeps."""
    memory: PyTree
    """What else the rule keeps from one update to the next."""
    position: PyTree = None
    """An online rule's position in a continuing stream."""


class GradientRule(NetRule):
    """Base of the gradient rules. A subclass writes `gradient`.

    An iteration is one pass over the examples. Settings left as None take their tuned values.
    """

    optimiser: str | Factory = static(default=TUNED)
    """The name of an optax optimiser, or a function from a rate to one."""
    rate: float = TUNED
    """The optimiser's learning rate."""
    batch: int = static(default=TUNED)
    """Examples in each update; 0 for all of them."""
    noise: float | None = None
    """The standard deviation of Gaussian noise added to the inputs, anew in each iteration."""
    decay: float = TUNED
    """The share by which all weights shrink in each iteration."""
    restart_after: int = TUNED
    """Draw new weights after this many iterations with no 2% fall of the loss; 0 for never."""

    tuned_as: ClassVar[str] = "own"
    """The name of the rule whose tuned defaults this one takes."""
    ranges: ClassVar[dict[str, tuple[float, float]]] = NetRule.ranges | {
        **dict.fromkeys(("rate", "noise", "state_rate", "stability"), (0, 1e6)),
        **dict.fromkeys(("steps", "scored", "depth", "terms", "chains", "samples"), (1, 10**4)),
        **dict.fromkeys(("restart_after", "batch", "every"), (0, 10**9)),
        "decay": (0, 1),
        "nudge": (1e-12, 1e3),
    }

    def __post_init__(self) -> None:
        if self.optimiser is not None:
            object.__setattr__(self, "optimiser", _checked(self.optimiser, self.rate))
        super().__post_init__()

    def gradient(self, net: Any, task: Any, key: PRNGKeyArray | None = None) -> Gradient:
        """Estimate the gradient at this net. A subclass may require its own kinds of net and task.

        Only a stochastic rule, or a net with dropout, uses the key.
        """
        raise NotImplementedError(f"{type(self).__name__} must define gradient(net, task, key)")

    def init(self, key: PRNGKeyArray, task: Examples, net: Net | None = None) -> Attempt:
        rule = (self if net is None else self.suited_to(net)).options(task)
        net = rule.constrain(rule.first_net(key, task, net)).projected()
        moments = _first_moments(rule._optimiser(), as_floats(net))
        memory = rule.first_memory(draws.subkey(key, MEMORY_STREAM), net)
        return Attempt.begin(OptimiserState(net=net, moments=moments, memory=memory))

    def step(self, key: PRNGKeyArray, state: Attempt, task: Examples) -> tuple[Attempt, Cost]:
        rule, old = self.suited_to(state.net).options(task), state.net

        def redrawn(key: PRNGKeyArray) -> OptimiserState:
            # Where a class can't draw the shapes that the user's net has, those weights stay.
            new = rule.new_net(key, task)
            new = old.map_weights(lambda w, drawn: drawn if drawn.shape == w.shape else w, new)
            return rule.init(key, task, new).inner

        begins: Any = True if task.window_bounds is None else task.window_bounds[0] == 0
        state, restarts = state.renewed(key, begins * rule.restart_after, redrawn)
        inner = state.inner.replace(net=shrunk(state.net, begins * rule.decay))
        examples = with_noise(key, task, rule.noise)
        if 0 < rule.batch < task.count:
            inner, cost, loss = in_batches(key, rule.learn, inner, examples, rule.batch)
        else:
            inner, cost, loss = rule.learn(key, inner, examples)
        judged = state.after(inner, loss, PROGRESS)
        state = judged if begins is True else select(begins, judged, state.replace(inner=inner))
        return state, cost + restarts

    def learn(
        self, key: PRNGKeyArray, state: OptimiserState, batch: Examples
    ) -> tuple[OptimiserState, Cost, Array]:
        """Make one update on a batch. Return the state, the cost, and the loss beforehand."""
        key = draws.subkey(key, 1)
        found = self.gradient(state.net, batch, key)
        if not isinstance(found, Gradient):
            raise InputError(f"{type(self).__name__}.gradient must return a rules.Gradient")

        def evaluate(net: Net) -> tuple[Array, Net]:
            there = self.gradient(net, batch, key)
            return there.loss, there.weights

        state = self.update(state, found.loss, found.weights, evaluate)
        return state, found.cost + Cost(updates=1), found.loss

    def update(
        self,
        state: OptimiserState,
        loss: Array,
        gradient: Net,
        evaluate: Callable[[Net], tuple[Array, Net]],
    ) -> OptimiserState:
        """Take one optimiser step. A line search gets a trial net's loss from `evaluate`."""
        weights = as_floats(state.net)

        def allowed(gradient: Net) -> Net:
            # For complex weights, descent goes against the gradient's conjugate.
            zeros = jax.tree.map(jnp.zeros_like, state.net)
            return as_floats(self.constrain(zeros.map_weights(lambda _, g: g.conj(), gradient)))

        def searched(trial: Net) -> Array:  # the loss, with the rule's estimate as its gradient
            here = lax.stop_gradient(trial)
            value, gradient = evaluate(state.net.with_weights(here))
            gradient = allowed(gradient)
            terms = jax.tree.map(lambda g, w, w0: (g * (w - w0)).sum(), gradient, trial, here)
            return value + sum(jax.tree.leaves(terms))

        gradient = allowed(gradient)
        changes, moments = self._optimiser().update(
            gradient, state.moments, weights, value=loss, grad=gradient, value_fn=searched
        )
        net = state.net.map_weights(lambda w, change: (w + change).astype(w.dtype), changes)
        return state.replace(net=self.constrain(net).projected(), moments=moments)

    def constrain(self, net: Net) -> Net:
        """Return the nearest net that the rule allows."""
        return net.masked(self.mask)

    def first_memory(self, key: PRNGKeyArray, net: Net) -> PyTree:
        """Return what the rule draws at the start of a run, and keeps."""
        return None

    def defaults(self, task: Examples) -> Settings:
        return tuned(self.tuned_as, task, self.cell is not None)

    def loss_at(self, net: Net, task: Examples, key: PRNGKeyArray) -> Array:
        return self.gradient(net, task, key).loss

    def stall_error(self, state: Attempt, task: Examples, key: PRNGKeyArray) -> Array:
        return state.error

    def budget(self, task: Examples) -> Budget:
        if task.family == "samples":
            iterations = min(max(2_000_000 // task.count, 30), 300)
            return Budget(iterations=iterations, patience=iterations // 3)
        return Budget(iterations=min(max(6_000_000 // task.count, 50), 5000))

    def execution(self, task: Examples) -> Execution:
        return fastest_form(task, self.hidden) if self.cell is None else "per-seed"

    def _optimiser(self) -> PyTree:
        import optax

        return optax.with_extra_args_support(_factory(self.optimiser)(self.rate))


def episodes_of(
    net: Net, task: Examples, steps: int, scored: int, key: PRNGKeyArray | None
) -> list[Episodes]:
    """Return each part of the task as episodes for this net. With no key there is no dropout."""
    parts = [part.episodes(steps, scored) for part in task.parts]
    if key is None:
        return parts
    return [
        part.replace(inputs=net.training_inputs(draws.subkey(key, DROPOUT_STREAM + i), part.inputs))
        for i, part in enumerate(parts)
    ]


def cost_of(net: Net, mask: Array, passes: ArrayLike, learning_steps: ArrayLike = 1) -> Cost:
    """Return one update's cost, where each example took `passes` through all neurons."""
    total = jnp.where(mask, jnp.float32(passes), 0).sum()
    return Cost(
        learning_steps=tally(jnp.where(mask, learning_steps, 0)),
        presentations=tally(mask),
        neuron_updates=total * (net.sizes.hidden + net.sizes.outputs),
    )


@dataclasses.dataclass(frozen=True)
class _AtRate:
    """An optimiser factory with its rate compiled in, for those that need a concrete rate."""

    factory: Factory
    rate: float

    def __call__(self, _: object) -> PyTree:
        return self.factory(self.rate)


def _checked(optimiser: str | Factory, rate: float | None) -> str | Factory:
    """Return the optimiser, in a form that works when the rule's rate is traced."""
    optimiser = optimiser.factory if isinstance(optimiser, _AtRate) else optimiser
    factory = _factory(optimiser)
    if rate is None or isinstance(optimiser, str):
        return optimiser
    try:
        jax.eval_shape(lambda rate: factory(rate) and None, 0.0)
    except jax.errors.ConcretizationTypeError:
        if isinstance(rate, jax.core.Tracer):
            raise InputError(
                "this optimiser needs a concrete rate, so vmap can't vary that"
            ) from None
        return _AtRate(factory, float(rate))
    return optimiser


def _first_moments(optimiser: PyTree, net: Net) -> PyTree:
    """Return the optimiser's first state, or raise if it needs more than a rule can give it."""

    def update(net: Net) -> PyTree:
        return optimiser.update(net, optimiser.init(net), net, value=0.0, grad=net, value_fn=size)

    def size(net: Net) -> ArrayLike:
        return sum(jnp.abs(leaf).sum() for leaf in jax.tree.leaves(net))

    try:
        jax.eval_shape(update, net)
    except (AssertionError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            "the optimiser needs more than the weights, the loss and its gradient, as lookahead "
            f"and Sophia do, so a rule can't use it ({str(error)[:120]})"
        ) from error
    return optimiser.init(net)


def _factory(optimiser: str | Factory) -> Factory:
    import optax  # slow to import, and TRAM has no need of it

    factory = getattr(optax, optimiser, None) if isinstance(optimiser, str) else optimiser
    # Of optax's own functions, only the optimisers take a learning rate. `clip`, say, does not.
    is_optax = getattr(factory, "__module__", "").startswith("optax")
    if not callable(factory) or (is_optax and not _takes_rate(factory)):
        raise InputError(
            "optimiser must be the name of an optax optimiser, or a function from a rate to one "
            f"(optax.adam, and not optax.adam(0.1)), not {str(optimiser)[:40]!r}"
        )
    return factory


def _takes_rate(function: Factory) -> bool:
    return "learning_rate" in next(iter(inspect.signature(function).parameters), "")
