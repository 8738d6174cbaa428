"""The interface of all learning rules, and helpers that work from a task's sizes."""

from typing import Any, ClassVar, Generic, Self, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray, PyTree

from tramjax.arrays import SMALL_MATRIX
from tramjax.errors import InputError, check_range, listing
from tramjax.execution import Execution
from tramjax.nets.base import Net, Sizes
from tramjax.records import Record, Tree, altered, static
from tramjax.tasks.base import Examples, Task

MAX_ITERATIONS = 2**30

TaskT = TypeVar("TaskT", bound=Task)
"""The tasks that a rule is written for, as in `class Mine(Rule[Patterns])`."""

MAX_STORED_VALUES = 2**28

TUNED: Any = None
"""The default of a setting that depends on the task. The rule's `options` fills it in."""
Settings = dict[str, PyTree]


class Cost(Record):
    """Work done. The driver sums it in float32, which is exact up to 2^24."""

    learning_steps: PyTree = 0
    """The paper's measure: one time step's change of weights, or of representation."""
    presentations: PyTree = 0
    """One pattern shown once for a change of weights."""
    neuron_updates: PyTree = 0
    """One neuron's weighted sum computed once, forwards or backwards."""
    updates: PyTree = 0
    """Times that the weights were changed."""
    restarts: PyTree = 0
    """Times that the net was given up for new weights."""

    def __add__(self, other: Self) -> Self:
        return jax.tree.map(lambda a, b: jnp.float32(a) + jnp.float32(b), self, other)


class Budget(Record):
    """The limits that end an unsolved run. The rule chooses any that are left as None.

    Giving `iterations` or `presentations` lifts the rule's own limit on the other.
    """

    iterations: ArrayLike | None = None
    presentations: ArrayLike | None = None
    """This limit is tested between iterations, so the last one may overshoot."""
    patience: ArrayLike | None = None
    """Iterations without a better net, after which the run counts as stalled."""
    check_every: int | None = static(default=None)
    """Iterations between two evaluations of the net. The last net is always evaluated."""
    warm_up: int | None = static(default=None)
    """Nets before this iteration only show progress: each is replaced, and none ends the run."""

    def __post_init__(self) -> None:
        check_range("iterations", self.iterations, 0, MAX_ITERATIONS)
        check_range("presentations", self.presentations, 0)
        check_range("patience", self.patience, 1, MAX_ITERATIONS)
        check_range("check_every", self.check_every, 1, MAX_ITERATIONS)
        check_range("warm_up", self.warm_up, 0, MAX_ITERATIONS)

    def over(self, fallback: "Budget") -> "Budget":
        """Return this budget, with its gaps filled from another."""
        return fallback.replace(**{k: v for k, v in vars(self).items() if v is not None})


class Rule(Record, Generic[TaskT]):
    """A learning rule. Subclass it, declare settings as fields, and write `init` and `step`."""

    takes: ClassVar[tuple[str, ...]] = ("patterns",)
    """The kinds of task that the rule can learn."""
    needs: ClassVar[str | None] = "a net of its own"
    """What the rule asks of a net; None if any Flax cell will do."""
    lacks: ClassVar[tuple[str, ...]] = ()
    """Fields that the rule inherits, and has no use for."""

    def __new__(cls, *_: object, **settings: object) -> Self:
        has_cell = "cell" in cls.__dataclass_fields__ and "cell" not in cls.lacks
        if settings.get("cell") is not None and not has_cell:
            raise InputError(
                f"{cls.__name__} needs {cls.needs}, so it can't take a cell: "
                "`tramjax rules` shows which rules can"
            )
        return super().__new__(cls)

    def init(self, key: PRNGKeyArray, task: TaskT, net: Net | None = None) -> PyTree:
        """Return the first state, any pytree: from `net` if one is given, else from new weights."""
        raise NotImplementedError(f"{type(self).__name__} must define init(key, task, net)")

    def step(self, key: PRNGKeyArray, state: PyTree, task: TaskT) -> tuple[PyTree, Cost]:
        """Run one iteration, and return the next state and the work that it took."""
        raise NotImplementedError(f"{type(self).__name__} must define step(key, state, task)")

    def net(self, state: PyTree) -> Net:
        """Return the net of a state: by default its `net` attribute, or else the state itself."""
        return getattr(state, "net", state)

    def options(self, task: TaskT) -> Any:
        """Return the rule, with every setting that it takes on this task filled in."""
        return self

    def settings(self, task: TaskT) -> Settings:
        """Return the settings that the rule runs with, by name, for a summary."""
        return {name: v for name, v in vars(self.options(task)).items() if v is not None}

    def budget(self, task: TaskT) -> Budget:
        """Return the budget to use where the caller gives none."""
        return Budget()

    def has_schedule(self, task: TaskT) -> bool:
        """Return whether the learning rates fall to zero within the rule's own budget.

        If so, `compare` keeps that budget.
        """
        return False

    def execution(self, task: TaskT) -> Execution:
        """Return the fastest way to run a batch of seeds on a CPU."""
        return "lock-step"

    def refusal(self, task: Task) -> str | None:
        """Return why the rule can't learn this task, or None if it can."""
        return None if task.kind in self.takes else f"its `takes` has only {listing(self.takes)}"

    def sized(self, hidden: int | None) -> Self:
        """Return the rule with this many hidden neurons, unless its `hidden` is already set."""
        is_open = hidden is not None and getattr(self, "hidden", 0) is None
        return self.replace(hidden=hidden) if is_open else self

    def suited_to(self, net: Net) -> Self:
        """Return the rule, adapted to a run that starts from this net."""
        return self.sized(net.sizes.hidden)

    def loss_at(self, net: Net, task: TaskT, key: PRNGKeyArray) -> Array:
        """Return the loss that the rule lowers, for the history; by default the task's error."""
        return task.error(net, key)

    def pauses(self, task: TaskT) -> int:
        """Return into how many windows a pass may be cut, with no effect on what is learnt."""
        return 1

    def recorded(self, state: PyTree) -> dict[str, Array]:
        """Return what the history should keep of the state."""
        return {}

    def stall_error(self, state: PyTree, task: TaskT, key: PRNGKeyArray) -> Array:
        """Return the error that `Restarts` watches for progress; by default the task's error."""
        return task.error(self.net(state), key)


def filled(rule: Tree, defaults: Settings) -> Tree:
    """Return the rule, with `defaults` in place of the settings that it leaves as None."""
    return altered(rule, {k: v for k, v in defaults.items() if vars(rule).get(k, 0) is None})


def sizes_for(task: Examples, hidden: int | None) -> Sizes:
    inputs, outputs = task.widths
    return Sizes(inputs, task.enough_hidden if hidden is None else hidden, outputs)


def weight_count(task: Examples, hidden: int | None) -> int:
    """Return the number of weights in a fully connected net, not counting thresholds."""
    inputs, hidden, outputs = sizes_for(task, hidden)
    return (hidden + outputs) * (hidden + outputs + inputs)


def fastest_form(task: Examples, hidden: int | None) -> Execution:
    """Choose the execution: dispatch dominates a tiny net, and matrix products a wide one."""
    return "one-kernel" if weight_count(task, hidden) <= SMALL_MATRIX else "per-seed"


def check_fits(net: Net, new: Net) -> None:
    """Refuse to start from a net of another kind or shape than the rule's `new` ones."""
    if not isinstance(net, type(new)):
        raise InputError(
            f"this rule trains a {type(new).__name__}, so it can't start from a "
            f"{type(net).__name__}"
        )
    if net.sizes != new.sizes:
        raise InputError(
            f"the starting net is {net.sizes} (inputs:hidden:outputs), but the run needs "
            f"{new.sizes}"
        )


def check_stored(values: int, what: str) -> None:
    if values > MAX_STORED_VALUES:
        raise InputError(
            f"{what} would hold {values:,} values, and the limit is {MAX_STORED_VALUES:,}: "
            "use fewer examples, steps or neurons, or another rule"
        )
