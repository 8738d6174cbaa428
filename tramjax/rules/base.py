"""The one interface of learning rules."""

from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jaxtyping import ArrayLike, PRNGKeyArray

from tramjax.errors import InputError, check_range
from tramjax.execution import Execution
from tramjax.nets.weights import Weights
from tramjax.records import Record, static
from tramjax.tasks.patterns import Patterns

MAX_ITERATIONS = 2**30


class Cost(Record):
    """Work done. The driver sums it in float32, which is exact up to 2^24."""

    learning_steps: Any = 0
    """The paper's measure: one time step's change of weights, or of representation."""
    presentations: Any = 0
    """One pattern shown once for a change of weights."""
    neuron_updates: Any = 0
    """One neuron's weighted sum computed once, forwards or backwards."""

    def __add__(self, other: Self) -> Self:
        return jax.tree.map(lambda a, b: jnp.float32(a) + jnp.float32(b), self, other)


class Budget(Record):
    """When a run that isn't solved ends. What is left as None, the rule chooses."""

    iterations: ArrayLike | None = None
    presentations: ArrayLike | None = None
    """Tested between iterations, so the last one may overshoot."""
    patience: ArrayLike | None = None
    """Iterations without a better net, after which the run counts as stalled."""
    check_every: int | None = static(default=None)
    """Iterations between two judgements of the net."""

    def __post_init__(self) -> None:
        check_range("iterations", self.iterations, 0, MAX_ITERATIONS)
        check_range("presentations", self.presentations, 0)
        check_range("patience", self.patience, 1, MAX_ITERATIONS)
        check_range("check_every", self.check_every, 1, MAX_ITERATIONS)

    def over(self, fallback: "Budget") -> "Budget":
        """This budget, with its gaps filled from another."""
        return fallback.replace(**{k: v for k, v in vars(self).items() if v is not None})


class Rule(Record):
    """A learning rule. Subclass it, declare settings as fields, and write `init` and `step`."""

    takes: ClassVar[tuple[str, ...]] = ("patterns",)
    """The kinds of task that the rule can learn."""

    def init(self, key: PRNGKeyArray, task: Any, net: Any = None) -> Any:
        """The first state, any pytree: from `net` if one is given, else from new weights."""
        raise NotImplementedError(f"{type(self).__name__} must define init(key, task, net)")

    def step(self, key: PRNGKeyArray, state: Any, task: Any) -> tuple[Any, Cost]:
        """One iteration: the next state, and the work that it took."""
        raise NotImplementedError(f"{type(self).__name__} must define step(key, state, task)")

    def net(self, state: Any) -> Any:
        """The net that a state stands for. By default the state is the net."""
        return state

    def budget(self, task: Any) -> Budget:
        """The budget to use where the caller gives none."""
        return Budget()

    def execution(self, task: Any) -> Execution:
        """How a batch of seeds runs fastest on a CPU; see docs/speed.md."""
        return "lock-step"


def check_fits(net: Any, kind: type[Weights], task: Patterns, hidden: int | None) -> None:
    """Refuse to start from a net of another kind or shape."""
    if not isinstance(net, kind):
        raise InputError(
            f"this rule trains a {kind.__name__}, so it can't start from a {type(net).__name__}"
        )
    has = (net.input.shape[-1], net.hidden, net.outputs)
    needs = (
        task.inputs.shape[-1],
        net.hidden if hidden is None else hidden,
        task.targets.shape[-1],
    )
    if has != needs:
        message = "the starting net is {}:{}:{} (inputs:hidden:outputs), but the run needs {}:{}:{}"
        raise InputError(message.format(*has, *needs))
