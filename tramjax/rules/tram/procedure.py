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
from tramjax.rules.base import TUNED, Rule, Settings, TaskT, check_fits, filled, sizes_for
from tramjax.rules.wrappers import shrunk
from tramjax.tasks.base import Examples

Ranges = dict[str, tuple[float, float]]
NetT = TypeVar("NetT", bound=Net)
WeightsT = TypeVar("WeightsT", bound=Weights)
FIELD_OFFSET = 0.1
"""The offset added to `|field|` in the cost of a flip, so that no flip is free."""


def mismatch(field: Array, target: Array, margin: ArrayLike = 0.0) -> Array:
    """Return tau - v of Eq. 22, which is 0 or +-2. A field short of its margin counts as wrong."""
    return target - sign(field - margin * target)


def weight_change(
    error: Float[Array, "*batch neurons"], sources: Float[Array, "*batch sources"]
) -> Float[Array, "neurons sources"]:
    """Return Eq. 22, dW_ij = (tau_i - v_i) v_j, for one example or summed over a batch.

    Eta is left to the caller. With the arguments swapped, it gives the transpose.
    """
    if error.ndim == 1:
        return error[:, None] * sources[None, :]
    return matmul(error.T, sources)


def state_change(
    weights: Float[Array, "neurons sources"], error: Float[Array, "*batch neurons"]
) -> Float[Array, "*batch sources"]:
    """Return Eq. 23, dv_j = sum_i (tau_i - v_i) W_ij: the way in which each source should move."""
    return matvec(weights.T, error) if error.ndim == 1 else matmul(error, weights)


def cheapest(pull: Array, field: Array, count: int) -> Bool[Array, " hidden"]:
    """Select up to `count` wanted flips: those with the most pull (Eq. 23) for their `|field|`."""
    merit = pull / (FIELD_OFFSET + abs(field))
    return largest(merit, count) & (merit > 0)


class TramState(Record, Generic[NetT]):
    """The state of a procedure that never restarts."""

    net: NetT
    error: Float[Array, ""]
    """The last iteration's error, in any measure where lower is better."""
    age: Int[Array, ""]
    """Iterations since the net was drawn."""

    @classmethod
    def begin(cls, new: NetT, given: Net | None, **more: object) -> Self:
        return cls(net=_like(new, given), error=jnp.float32(jnp.inf), age=jnp.int32(0), **more)

    def after(self, net: NetT, error: ArrayLike) -> Self:
        return self.replace(net=net, error=jnp.float32(error), age=self.age + 1)


def _like(new: NetT, given: Net | None) -> NetT:
    """Return the new net, with the weights of the given starting net if there is one."""
    if given is None:
        return new
    check_fits(given, new)
    leaves = [jnp.asarray(leaf, jnp.float32) for leaf in jax.tree.leaves(given)]
    return jax.tree.unflatten(jax.tree.structure(new), leaves)


def first_net(
    kind: type[WeightsT],
    key: PRNGKeyArray,
    task: Examples,
    hidden: int | None,
    given: Net | None,
    mask: Mask | None,
    **settings: Any,
) -> WeightsT:
    """Return the given net, or a new one whose weights are uniform and on the grid."""
    new = kind.random(key, head=task.head, **sizes_for(task, hidden)._asdict(), **settings)
    return _like(new.map_weights(on_grid), given).masked(mask)


def decayed(net: WeightsT, share: float, train_hidden: bool) -> WeightsT:
    """Return the net after weight decay. Hidden weights that are not trained don't decay."""
    small = shrunk(net, share)
    if not train_hidden:
        small = jax.vmap(select)(jnp.arange(net.bias.size) < net.hidden, net, small)
    return small.map_weights(on_grid)


class Procedure(Rule[TaskT]):
    """One way to choose the neurons' targets and fit the weights to them: an ordinary rule."""

    name: ClassVar[str]
    """The procedure's name on the command line."""
    title: ClassVar[str]
    """What the procedure is for, as in "the procedure for tables of classes"."""
    ranges: ClassVar[Ranges] = {"hidden": (0, MAX_NEURONS - 1)}
    needs: ClassVar[str | None] = "sign neurons"

    hidden: int = static(default=TUNED)
    """Hidden neurons; by default the task chooses."""

    def __post_init__(self) -> None:
        check_settings(self, self.ranges)

    def defaults(self, task: TaskT) -> Settings:
        """Return values for the options left as None, from the task's sizes and not its name."""
        return {}

    def options(self, task: Any) -> Self:
        sized = filled(self, {"hidden": task.enough_hidden})
        return filled(sized, sized.defaults(task))

    def settings(self, task: TaskT) -> Settings:
        return {"procedure": self.name} | super().settings(task)

    def execution(self, task: TaskT) -> Execution:
        return "per-seed"
