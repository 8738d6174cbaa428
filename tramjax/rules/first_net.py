"""The net that a rule starts from. It follows from the key, the task and the user's settings.

No rule on smooth neurons has a say in it, so for one key they all start from the same weights.
"""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, PyTree

from tramjax.errors import InputError, check_settings, listing
from tramjax.nets.base import MAX_NEURONS, Net, is_net_class
from tramjax.nets.flax_cell import CellNet, as_cell
from tramjax.nets.rate import RateNet, Tau
from tramjax.nets.solvers import MAX_STEPS, Method
from tramjax.nets.weights import Activation, ContinuousNet, Mask
from tramjax.records import as_static, static, static_names
from tramjax.rules.base import TUNED, Rule, Settings, check_fits, filled, sizes_for
from tramjax.rules.defaults import shared
from tramjax.tasks.base import Examples

SCALES = ("input_scale", "recurrent_scale", "self_weight")
SOLVER = ("settling", "horizon", "tolerance")
OF_RATE_NET = ("tau", "skip", "excitatory", "state_noise")
SMOOTH_ONLY = ("cell", "activation", "settling", "tolerance", *OF_RATE_NET)


class NetRule(Rule[Examples]):
    """Base of the rules that take the user's net. Its fields say what net that is."""

    hidden: int | None = static(default=None)
    """Hidden neurons; by default as many as TRAM takes."""
    cell: PyTree = static(default=None)
    """What to train: a Flax RNNCellBase, which gets a linear readout, or a subclass of nets.Net."""
    activation: Activation | Callable[[Array], Array] = static(default="tanh")
    """One of tanh, softsign, sigmoid, relu, softplus and linear; on sequences, any function."""
    tau: Tau = static(default=TUNED)
    """The time constant in steps, or one for each neuron: a step moves a state 1/tau of the way."""
    excitatory: float | None = static(default=None)
    """Dale's law, on sequences: this share of the neurons only excite, and the rest inhibit."""
    state_noise: float | None = static(default=None)
    """The standard deviation of Gaussian noise added to the state at each step of a sequence."""
    skip: bool = static(default=TUNED)
    """Whether the outputs also read a sequence's inputs; by default, if the targets are real."""
    input_scale: float = TUNED
    """The size of the field that the inputs give a new net's neurons."""
    recurrent_scale: float = TUNED
    """About the spectral radius of a new net's recurrent weights."""
    self_weight: float | None = None
    """A value added to each self-weight of a new net. Over 1, the net can hold any state."""
    mask: Mask | None = None
    """Weights to hold at zero; see --connectivity."""
    settling: Method = static(default="plain")
    """How the net looks for its stable state."""
    horizon: int = static(default=100)
    """The most steps that a pattern may take to settle."""
    tolerance: float = static(default=1e-4)
    """A state is stable when a step moves no neuron by more than this."""

    needs: ClassVar[str | None] = None
    ranges: ClassVar[dict[str, tuple[float, float]]] = dict.fromkeys(SCALES, (0, 1e6)) | {
        "hidden": (0, MAX_NEURONS - 1),
        "tau": (1, 1e6),
        "horizon": (1, MAX_STEPS),
    }

    def __post_init__(self) -> None:
        object.__setattr__(self, "tau", as_static(self.tau))
        if self.cell is not None and not is_net_class(self.cell):
            cell = as_cell(self.cell, self.hidden)
            object.__setattr__(self, "cell", self.cell if isinstance(self.cell, type) else cell)
        check_settings(self, self.ranges)
        self._refuse(self.unused(None))

    def defaults(self, task: Examples) -> Settings:
        """Return the values of the settings that are left as None."""
        return shared(task)

    def unused(self, task: Examples | None) -> dict[str, str]:
        """Return the settings that have no effect on this task (if None, on any), each with why."""
        found = dict.fromkeys(self.lacks, "of no use to this rule")
        if self.cell is not None:
            own = ("activation", "mask", *OF_RATE_NET, *SCALES)
            found |= dict.fromkeys(own, "for tramjax's own neurons, and a cell has its own")
        if is_net_class(self.cell):
            found |= dict.fromkeys(SOLVER, f"left to {self.cell.__name__}, which may have `solver`")
        elif self.cell is not None and not isinstance(self.cell, type):
            found["hidden"] = "set by the Flax cell itself, as in nn.GRUCell(16)"
        if task is None:
            return found
        idle, reason = (*SOLVER, "steps", "scored", "stability"), "for nets that settle"
        if task.settles:
            idle, reason = OF_RATE_NET, "for sequences"  # type: ignore[assignment]
        return dict.fromkeys(idle, f"{reason}, and would do nothing on {task.kind}") | found

    def options(self, task: Examples) -> Self:
        self._refuse(unused := self.unused(task))
        found = {"hidden": task.enough_hidden, "tau": 1.0, "skip": task.head.real}
        found |= self.defaults(task)
        return filled(self, {name: value for name, value in found.items() if name not in unused})

    def settings(self, task: Examples) -> Settings:
        unused = self.unused(task)
        return {name: v for name, v in super().settings(task).items() if name not in unused}

    def sized(self, hidden: int | None) -> Self:
        return self if "hidden" in self.unused(None) else super().sized(hidden)

    def suited_to(self, net: Net) -> Self:
        """Return the rule, set to a smooth net's class and form if the rule takes any cell."""
        found: Settings = {}
        if type(net) is RateNet and self.cell is None:
            found = {"tau": net.tau, "skip": net.direct is not None}
        elif "cell" not in self.lacks and net.smooth and type(net) is not ContinuousNet:
            found = {"cell": net.cell if isinstance(net, CellNet) else type(net)}
        return filled(self, found).sized(net.sizes.hidden)

    def net_type(self, task: Examples) -> tuple[type[Net], Settings]:
        """Return the class of the net, and its settings."""
        solver = {name: getattr(self, name) for name in SOLVER}
        if self.cell is not None:
            if is_net_class(self.cell):
                return self.cell, {}
            return CellNet, {"cell": as_cell(self.cell, self.hidden)} | solver
        if task.settles:
            return ContinuousNet, {"activation": self.activation} | solver
        own = {name: getattr(self, name) for name in ("activation", *OF_RATE_NET)}
        return RateNet, {name: value for name, value in own.items() if value is not None}

    def new_net(self, key: PRNGKeyArray, task: Examples) -> Net:
        """Return a net with random weights."""
        rule = self.options(task)
        sizes = sizes_for(task, rule.hidden)
        kind, settings = rule.net_type(task)
        settings |= sizes._asdict() | {"head": task.head}
        if kind is CellNet:  # a Flax cell has a size of its own
            del settings["hidden"]
        if self.cell is not None:
            return kind.random(key, **settings)
        # A uniform weight's variance is a third of its bound squared.
        sources = max(sizes.hidden, 1) if kind is RateNet else sizes.hidden + sizes.outputs
        settings["input_scale"] = rule.input_scale * (3 / (sizes.inputs + 1)) ** 0.5
        settings["recurrent_scale"] = rule.recurrent_scale * (3 / sources) ** 0.5
        net: Any = kind.random(key, **settings)
        if rule.self_weight is None:
            return net
        own = rule.self_weight * jnp.eye(len(net.recurrent))
        return net.replace(recurrent=net.recurrent + own.astype(net.recurrent.dtype))

    def first_net(self, key: PRNGKeyArray, task: Examples, given: Net | None) -> Net:
        """Return a new net, or the given one with any settings that the rule overrides."""
        if given is None:
            return self.new_net(key, task)
        check_fits(given, jax.eval_shape(self.new_net, key, task))
        if isinstance(given, CellNet) and given.cell != as_cell(self.cell, self.hidden):
            raise InputError("the starting net has another cell than the rule: drop the rule's")
        if type(given) is RateNet and self.cell is None:
            has_skip, has_signs = given.direct is not None, given.signs is not None
            if self.skip != has_skip or (self.excitatory is not None and not has_signs):
                raise InputError("`skip` and `excitatory` can't change a starting net: drop them")
        settings = self.net_type(task)[1].items()
        changes = {k: v for k, v in settings if self._is_given(k) and k in static_names(given)}
        return given.replace(head=task.head, **changes)

    def _refuse(self, unused: dict[str, str]) -> None:
        if given := [name for name in unused if self._is_given(name)]:
            alike = [name for name in given if unused[name] == unused[given[0]]]
            verb = "is" if len(alike) == 1 else "are"
            raise InputError(f"{type(self).__name__}'s {listing(alike)} {verb} {unused[given[0]]}")

    def _is_given(self, name: str) -> bool:
        default, value = getattr(type(self), name, None), getattr(self, name, None)
        return value is not None if default is None else value != default
