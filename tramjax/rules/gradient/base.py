"""What the gradient rules share: their settings, their nets, and the optimiser's step."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Self, cast

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.arrays import tally
from tramjax.errors import InputError, check_settings, listing
from tramjax.execution import Execution
from tramjax.nets.base import MAX_NEURONS, Net, is_net_class
from tramjax.nets.flax_cell import CellNet, check_cell
from tramjax.nets.rate import RateNet
from tramjax.nets.solvers import MAX_STEPS, Method
from tramjax.nets.weights import Activation, ContinuousNet, Mask, SequenceNet, Weights
from tramjax.records import Record, static
from tramjax.rules.base import Budget, Cost, Rule, check_fits, fastest_form, sizes_for
from tramjax.rules.defaults import Settings, chosen, filled, tuned
from tramjax.rules.wrappers import Batches, Composed, Decay, Noise, Restarts
from tramjax.tasks.base import Episodes, Examples, Loss, LossName, Task

DROPOUT_STREAM = 1000
PROGRESS = 0.98
"""The share of its best so far that the loss must fall under, to put off a restart."""

_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("rate", "input_scale", "recurrent_scale", "noise"), (0, 1e6)),
    **dict.fromkeys(("state_rate", "stability", "self_weight"), (0, 1e6)),
    **dict.fromkeys(("steps", "scored", "depth", "terms", "chains", "samples"), (1, 10**4)),
    **dict.fromkeys(("restart_after", "batch", "every"), (0, 10**9)),
    "hidden": (0, MAX_NEURONS - 1),
    "decay": (0, 1),
    "tau": (1, 1e6),
    "horizon": (1, MAX_STEPS),
    "nudge": (1e-12, 1e3),
}
_OWN_NEURONS = ("mask", "activation", "tau", "input_scale", "recurrent_scale", "self_weight")
_SOLVING = ("settling", "horizon", "tolerance")
SETTLING = (*_SOLVING, "steps", "scored", "stability")

NetType = tuple[type[Net], dict[str, object]]
Factory = Callable[..., PyTree]


class Gradient(Record):
    """A rule's estimate of the gradient of its loss, which is a mean over the task's examples."""

    weights: Net
    """A net whose weights are the derivatives."""
    loss: Float[Array, ""]
    failed: Bool[Array, " patterns"]
    """Patterns that didn't settle, or whose backward solve failed."""
    cost: Cost


class GradientRule(Composed[Examples]):
    """Base of the gradient rules. A subclass writes `gradient`.

    An iteration is one pass over the examples. Settings left as None take their tuned values.
    """

    hidden: int | None = static(default=None)
    """Hidden neurons; by default as many as TRAM takes."""
    optimiser: str | Factory = static(default="adam")
    """The name of an optax optimiser, or a function from a rate to one."""
    rate: float | None = None
    """The optimiser's learning rate."""
    batch: int | None = static(default=None)
    """Examples in each update; 0 for all of them."""
    input_scale: float | None = None
    """The size of the field that the inputs give a new net's neurons."""
    recurrent_scale: float | None = None
    """About the spectral radius of a new net's recurrent weights."""
    self_weight: float | None = None
    """Added to each weight from a neuron to itself, in a new net. Over 1, it holds any state."""
    noise: float | None = None
    """The deviation of Gaussian noise that is added to the inputs, anew in each iteration."""
    decay: float | None = None
    """The share by which all weights shrink in each iteration."""
    restart_after: int | None = None
    """Draw new weights after this many iterations with no 2% fall of the loss; 0 for never."""
    mask: Mask | None = None
    """Weights to hold at zero; see --connectivity."""

    tuned_as: ClassVar[str] = "own"
    """Whose defaults to take."""

    def __post_init__(self) -> None:
        check_settings(self, _RANGES)
        object.__setattr__(self, "optimiser", _checked(self.optimiser, self.rate))

    def gradient(self, net: Any, task: Any, key: PRNGKeyArray | None = None) -> Gradient:
        """The estimate at this net. A subclass may ask for its own kinds of net and task.

        Only a stochastic rule, or a net with dropout, uses the key.
        """
        raise NotImplementedError(f"{type(self).__name__} must define gradient(net, task, key)")

    def net_type(self, task: Examples) -> NetType:
        """The class of the rule's nets, and their settings."""
        return ContinuousNet, {}

    def new_net(self, key: PRNGKeyArray, task: Examples) -> Net:
        """A net with random weights, by the rule's `options`."""
        rule = self.options(task)
        (kind, settings), sizes = rule.net_type(task), sizes_for(task, self.hidden)
        net = kind.random(
            key,
            **sizes._asdict(),
            head=task.head,
            input_scale=chosen(rule.input_scale) * (3 / (sizes.inputs + 1)) ** 0.5,
            recurrent_scale=chosen(rule.recurrent_scale) * (3 / sum(sizes[1:])) ** 0.5,
            **settings,
        )
        if rule.self_weight is None:
            return net
        recurrent = cast(Weights, net).recurrent
        own = rule.self_weight * jnp.eye(len(recurrent))
        return net.replace(recurrent=recurrent + own.astype(recurrent.dtype))

    def constrain(self, net: Net) -> Net:
        """The nearest net that the rule allows."""
        return net.masked(self.mask)

    def options(self, task: Examples) -> Self:
        """The rule, with every setting that it takes on this task filled in."""
        return filled(self, self._defaults(task))

    def chain(self, task: Examples) -> Rule:
        self.check_used(task)
        own = self.options(task)
        rule = own.descent(task)
        if 0 < (batch := chosen(own.batch)) < task.count:
            rule = Batches(rule=rule, size=batch)
        if own.noise is not None:
            rule = Noise(rule=rule, deviation=own.noise)
        rule = Decay(rule=rule, share=chosen(own.decay))
        return Restarts(rule=rule, after=chosen(own.restart_after), share=PROGRESS)

    def descent(self, task: Examples) -> Rule:
        """What learns from one batch."""
        return Descent(rule=self)

    def check_used(self, task: Examples) -> None:
        """Refuse settings that would make no difference on this task."""
        if task.settles:
            self._refuse(("tau",), f"for sequences, and would do nothing on {task.kind}")
        else:
            self._refuse(SETTLING, f"for nets that settle, and would do nothing on {task.kind}")

    def _refuse(self, names: tuple[str, ...], reason: str) -> None:
        if given := [name for name in names if self._is_given(name)]:
            verb = "is" if len(given) == 1 else "are"
            raise InputError(f"{type(self).__name__}'s {listing(given)} {verb} {reason}")

    def _is_given(self, name: str) -> bool:
        default, value = getattr(type(self), name, None), getattr(self, name, None)
        return value is not None if default is None else value != default

    def loss_at(self, net: Net, task: Examples, key: PRNGKeyArray) -> Array:
        return self.gradient(net, task, key).loss

    def budget(self, task: Examples) -> Budget:
        if task.family == "samples":
            iterations = min(max(2_000_000 // task.count, 30), 300)
            return Budget(iterations=iterations, patience=iterations // 3)
        return Budget(iterations=min(max(6_000_000 // task.count, 50), 5000))

    def execution(self, task: Examples) -> Execution:
        return fastest_form(task, self.hidden)

    def _defaults(self, task: Examples) -> Settings:
        return tuned(self.tuned_as, task)


class SmoothRule(GradientRule):
    """A gradient rule for our smooth neurons."""

    activation: Activation = static(default="tanh")
    """f of Eq. 2."""
    settling: Method = static(default="plain")
    """How the net looks for its stable state."""
    horizon: int = static(default=100)
    """The most steps that a pattern may take to settle."""
    tolerance: float = static(default=1e-4)
    """A state is stable when a step moves no neuron by more than this."""

    def net_type(self, task: Examples) -> NetType:
        if task.settles:
            return ContinuousNet, {"activation": self.activation} | self._solving()
        return SequenceNet, {"activation": self.activation}

    def _solving(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in _SOLVING}


class CellRule(SmoothRule):
    """A gradient rule that knows no weight's name, and so takes any cell and any loss."""

    cell: PyTree = static(default=None)
    """What to train: a Flax RNNCellBase, which gets a linear readout, or a subclass of nets.Net."""
    loss: LossName | Loss | None = static(default=None)
    """squared, cross-entropy, or a function of one step's scores and targets."""
    tau: float | None = static(default=None)
    """On sequences, our own neurons' time constant in steps: a state moves 1/tau of its way."""
    needs: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cell is None:
            return
        self._refuse(_OWN_NEURONS, "for tramjax's own neurons, and a cell has its own")
        if is_net_class(self.cell):
            self._refuse(_SOLVING, f"left to {self.cell.__name__}, which may define `solver`")
        else:
            check_cell(self.cell)
            self._refuse(("hidden",), "set by the Flax cell itself, as in nn.GRUCell(16)")

    def sized(self, hidden: int | None) -> Self:
        return super().sized(hidden) if self.cell is None or is_net_class(self.cell) else self

    def net_type(self, task: Examples) -> NetType:
        if self.cell is None and self.tau is not None:
            return RateNet, {"activation": self.activation, "tau": self.tau}
        if self.cell is None:
            return super().net_type(task)
        if is_net_class(self.cell):
            return self.cell, {}
        return CellNet, {"cell": self.cell} | self._solving()

    def new_net(self, key: PRNGKeyArray, task: Examples) -> Net:
        if self.cell is None:
            return super().new_net(key, task)
        (kind, settings), sizes = self.net_type(task), sizes_for(task, self.hidden)._asdict()
        if not is_net_class(self.cell):  # a Flax cell has a size of its own
            del sizes["hidden"]
        return kind.random(key, head=task.head, **sizes, **settings)

    def execution(self, task: Examples) -> Execution:
        return super().execution(task) if self.cell is None else "per-seed"

    def _defaults(self, task: Examples) -> Settings:
        return self._for_cell(tuned(self.tuned_as if self.cell is None else "own", task))

    def _for_cell(self, settings: Settings) -> Settings:
        return {k: v for k, v in settings.items() if self.cell is None or k not in _OWN_NEURONS}


class Descending(Record):
    net: Net
    optimiser: PyTree
    loss: Float[Array, ""]
    """Before the last update."""


class Descent(Rule[Examples]):
    """One update by the optimiser, down the gradient that `rule` estimates."""

    rule: GradientRule

    def init(self, key: PRNGKeyArray, task: Examples, net: Net | None = None) -> Descending:
        new = self.rule.new_net(key, task)
        if net is not None:
            check_fits(net, new)
            new = net.replace(head=task.head, **self._given_settings(task))
        net = self.rule.constrain(new)
        moments = _first_moments(self._optimiser(), net)
        return Descending(net=net, optimiser=moments, loss=jnp.float32(jnp.inf))

    def step(self, key: PRNGKeyArray, state: Descending, task: Examples) -> tuple[Descending, Cost]:
        key = draws.subkey(key, 1)
        found = self.rule.gradient(state.net, task, key)
        if not isinstance(found, Gradient):
            raise InputError(f"{type(self.rule).__name__}.gradient must return a rules.Gradient")

        def again(net: Net) -> tuple[Array, Net]:
            there = self.rule.gradient(net, task, key)
            return there.loss, there.weights

        return self.update(state, found.loss, found.weights, again), found.cost + Cost(updates=1)

    def update(
        self, state: Descending, loss: Array, slope: Net, again: Callable[[Net], tuple[Array, Net]]
    ) -> Descending:
        """One step of the optimiser. A line search gets other nets' loss and slope from `again`."""

        def searched(net: Net) -> Array:  # the loss, with the rule's estimate as its gradient
            fixed = lax.stop_gradient(net)
            value, slope = again(fixed)
            parts = jax.tree.map(
                lambda g, w, w0: (g * (w - w0)).sum(), self._allowed(slope), net, fixed
            )
            return value + sum(jax.tree.leaves(parts))

        slope = self._allowed(slope)
        updates, moments = self._optimiser().update(
            slope, state.optimiser, state.net, value=loss, grad=slope, value_fn=searched
        )
        net = state.net.map_weights(lambda w, dw: (w + dw).astype(w.dtype), updates)
        return Descending(net=self.rule.constrain(net), optimiser=moments, loss=jnp.float32(loss))

    def stall_error(self, state: Descending, task: Task, key: PRNGKeyArray) -> Array:
        return state.loss

    def _allowed(self, slope: Net) -> Net:
        """Along those weights that may change."""
        # For complex weights, the way down is against the gradient's conjugate.
        learnt = jax.tree.map(jnp.zeros_like, slope).map_weights(lambda _, g: g.conj(), slope)
        return self.rule.constrain(learnt)

    def _optimiser(self) -> PyTree:
        import optax

        return optax.with_extra_args_support(_factory(self.rule.optimiser)(self.rule.rate))

    def _given_settings(self, task: Examples) -> dict[str, object]:
        """A starting net keeps its settings, but for those that the rule was given."""
        settings = self.rule.net_type(task)[1].items()
        return {name: value for name, value in settings if self.rule._is_given(name)}


def episodes_of(
    net: Net, task: Examples, steps: int, scored: int, key: PRNGKeyArray | None
) -> list[Episodes]:
    """Of each of the task's parts, as this net is shown them. With no key, it has no dropout."""
    parts = [part.episodes(steps, scored) for part in task.parts]
    if key is None:
        return parts
    return [
        part.replace(inputs=net.training_inputs(draws.subkey(key, DROPOUT_STREAM + i), part.inputs))
        for i, part in enumerate(parts)
    ]


def cost_of(net: Net, mask: Array, passes: ArrayLike, learning_steps: ArrayLike = 1) -> Cost:
    """One update's cost, where each example took `passes` through all neurons."""
    total = jnp.where(mask, jnp.float32(passes), 0).sum()
    return Cost(
        learning_steps=tally(jnp.where(mask, learning_steps, 0)),
        presentations=tally(mask),
        neuron_updates=total * (net.sizes.hidden + net.sizes.outputs),
    )


@dataclasses.dataclass(frozen=True)
class _AtRate:
    """A factory that looks at its rate, as some schedules do, with that rate compiled in."""

    factory: Factory
    rate: float

    def __call__(self, _: object) -> PyTree:
        return self.factory(self.rate)


def _checked(optimiser: str | Factory, rate: float | None) -> str | Factory:
    """The optimiser, in a form that works when the rule's rate is traced."""
    optimiser = optimiser.factory if isinstance(optimiser, _AtRate) else optimiser
    factory = _factory(optimiser)
    if rate is None or isinstance(optimiser, str):
        return optimiser
    try:
        jax.eval_shape(lambda rate: factory(rate) and None, 0.0)
    except jax.errors.ConcretizationTypeError:
        if isinstance(rate, jax.core.Tracer):
            raise InputError("this optimiser looks at its rate, so vmap can't vary that") from None
        return _AtRate(factory, float(rate))
    return optimiser


def _first_moments(optimiser: PyTree, net: Net) -> PyTree:
    """The optimiser's, after a trial of whether it can do with what a rule gives it."""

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
    if not callable(factory):
        raise InputError(
            "optimiser must be the name of an optax optimiser, or a function from a rate to one "
            f"(optax.adam, and not optax.adam(0.1)), not {str(optimiser)[:40]!r}"
        )
    return factory
