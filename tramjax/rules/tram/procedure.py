"""What TRAM's procedures share: Eqs. 22 and 23, and the form of a procedure."""

from typing import Any, ClassVar, Generic, Self, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from tramjax.arrays import largest, matmul, matvec
from tramjax.errors import check_settings
from tramjax.execution import Execution
from tramjax.nets.base import MAX_NEURONS, Net, sign
from tramjax.nets.binary import on_grid
from tramjax.nets.weights import Mask, Weights
from tramjax.records import Record, select, static
from tramjax.rules.base import Cost, Rule, TaskT, check_fits, fastest_form, sizes_for
from tramjax.rules.wrappers import Composed, Noise, Restarts, shrunk
from tramjax.tasks.base import Examples

Ranges = dict[str, tuple[float, float]]
NetT = TypeVar("NetT", bound=Net)
WeightsT = TypeVar("WeightsT", bound=Weights)
STIFFNESS = 0.1


def mismatch(field: Array, target: Array, margin: ArrayLike = 0.0) -> Array:
    """tau - v of Eq. 22, which is 0 or +-2. A field that lacks its margin counts as wrong."""
    return target - sign(field - margin * target)


def weight_change(
    error: Float[Array, "*batch neurons"], sources: Float[Array, "*batch sources"]
) -> Float[Array, "neurons sources"]:
    """Eq. 22, dW_ij = (tau_i - v_i) v_j, for one example or summed over a batch.

    Eta is left to the caller. With the arguments swapped, it gives the transpose.
    """
    if error.ndim == 1:
        return error[:, None] * sources[None, :]
    return matmul(error.T, sources)


def state_change(
    weights: Float[Array, "neurons sources"], error: Float[Array, "*batch neurons"]
) -> Float[Array, "*batch sources"]:
    """Eq. 23, dv_j = sum_i (tau_i - v_i) W_ij: the way in which each source should move."""
    return matvec(weights.T, error) if error.ndim == 1 else matmul(error, weights)


def cheapest(pull: Array, field: Array, count: int) -> Bool[Array, " hidden"]:
    """The wanted flips that ask least of the weights: with the most pull for their `|field|`."""
    merit = pull / (STIFFNESS + abs(field))
    return largest(merit, count) & (merit > 0)


class Fitted(Record, Generic[NetT]):
    """A procedure's state."""

    net: NetT
    error: Float[Array, ""]
    """As the last iteration saw it, in any measure by which less is progress."""
    age: Int[Array, ""]
    """Iterations since the net was drawn."""

    @classmethod
    def begin(cls, new: NetT, given: Net | None, **more: object) -> Self:
        """From a new net, or with the weights of the one that a run was given to start from."""
        if given is not None:
            check_fits(given, new)
            leaves = [jnp.asarray(leaf, jnp.float32) for leaf in jax.tree.leaves(given)]
            new = jax.tree.unflatten(jax.tree.structure(new), leaves)
        return cls(net=new, error=jnp.float32(jnp.inf), age=jnp.int32(0), **more)

    def after(self, net: NetT, error: ArrayLike) -> Self:
        return self.replace(net=net, error=jnp.float32(error), age=self.age + 1)


def drawn(
    kind: type[WeightsT],
    key: PRNGKeyArray,
    task: Examples,
    hidden: int,
    given: Net | None,
    mask: Mask | None,
    **settings: Any,
) -> Fitted[WeightsT]:
    """The first state: of the given net, or of one whose weights are uniform and on the grid."""
    new = kind.random(key, head=task.head, **sizes_for(task, hidden)._asdict(), **settings)
    state = Fitted.begin(new.map_weights(on_grid), given)
    return state.replace(net=state.net.masked(mask))


class Procedure(Rule[TaskT]):
    """One way to choose the neurons' targets and fit the weights to them: an ordinary rule.

    Its fields are its options, and `tuned` gives their defaults. Its state has the net as `net`.
    """

    title: ClassVar[str]
    """What it is for, as in "the procedure for tables of classes"."""
    ranges: ClassVar[Ranges] = {"hidden": (0, MAX_NEURONS - 1)}
    needs: ClassVar[str | None] = "sign neurons"

    hidden: int = static()
    """Hidden neurons; by default the task chooses."""

    def __post_init__(self) -> None:
        check_settings(self, self.ranges)

    @classmethod
    def tuned(cls, task: TaskT, hidden: int) -> Self:
        """With the default options. They come from the task's sizes, never from its name."""
        return cls(hidden=hidden)

    def execution(self, task: TaskT) -> Execution:
        return "per-seed"


class Restarting(Composed[TaskT]):
    """A subclass writes `begin` and `learn`, which are the `init` and `step` of one attempt."""

    def begin(self, key: PRNGKeyArray, task: TaskT, net: Net | None) -> Fitted:
        raise NotImplementedError

    def learn(self, key: PRNGKeyArray, state: Fitted, task: TaskT) -> tuple[Fitted, Cost]:
        raise NotImplementedError

    def attempt(self) -> Rule:
        """One attempt, as a rule for `Restarts` to wrap."""
        return _Attempt(rule=self)


class _Attempt(Rule):
    rule: Restarting

    def init(self, key: PRNGKeyArray, task: Examples, net: Net | None = None) -> Fitted:
        return self.rule.begin(key, task, net)

    def step(self, key: PRNGKeyArray, state: Fitted, task: Examples) -> tuple[Fitted, Cost]:
        return self.rule.learn(key, state, task)

    def stall_error(self, state: Fitted, task: Examples, key: PRNGKeyArray) -> Array:
        return state.error


class Attempts(Procedure[TaskT], Restarting[TaskT]):
    """Base of the procedures that train a recurrent net under decay, noise and restarts."""

    decay: float = 0.0
    """The share by which all weights shrink before each iteration's sweeps."""
    noise: float | None = None
    """The deviation of Gaussian noise that is added to the inputs, anew in each iteration."""
    restart_after: int = 0
    """Draw new weights after this many iterations without fewer mistakes; 0 for never."""
    train_hidden: bool = static(default=True)
    """False leaves the hidden weights random: the control that shows what width alone gives."""
    mask: Mask | None = None
    """Weights to hold at zero; see --connectivity."""

    ranges: ClassVar[Ranges] = Procedure.ranges | {
        "decay": (0, 1),
        "noise": (0, 1e6),
        "restart_after": (0, 10**9),
    }

    def chain(self, task: TaskT) -> Rule:
        return Restarts(rule=self.attempt(), after=self.restart_after)

    def execution(self, task: Any) -> Execution:
        return fastest_form(task, self.hidden)

    def attempt(self) -> Rule:
        rule = super().attempt()
        return rule if self.noise is None else Noise(rule=rule, deviation=self.noise)

    def decayed(self, net: WeightsT) -> WeightsT:
        """The net that Eq. 22 starts from. Hidden weights that are not trained stay as they are."""
        small = shrunk(net, self.decay)
        if not self.train_hidden:
            hidden = jnp.arange(net.bias.size) < net.hidden
            small = jax.vmap(select)(hidden, net, small)
        return small.map_weights(on_grid)
