"""A run's learning curve, in memory that grows with its rows and not with the run."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PyTree

from tramjax.arrays import when, with_row
from tramjax.errors import InputError, check_range
from tramjax.nets.base import Net
from tramjax.records import Record, is_float
from tramjax.rules.base import Budget, Cost, Rule, check_stored
from tramjax.tasks.base import Task

MAX_HISTORY = 4096

Probe = Callable[[Any], Mapping[str, ArrayLike]]
"""A function from a net to named arrays."""


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Plan:
    """The plan of what a run's history keeps."""

    rows: int
    probe: Probe | None
    points: int
    """The number of rows for each iteration: several if the run is too short to fill them all."""

    @classmethod
    def of(cls, rows: int, probe: Probe | None, rule: Rule, task: Task, budget: Budget) -> Self:
        check_range("history", rows, 0, MAX_HISTORY)
        if probe is not None and not (rows and callable(probe)):
            raise InputError("record takes a function of the net, and needs history=100, say")
        points, iterations = 1, budget.iterations
        if rows and budget.check_every == 1 and not isinstance(iterations, jax.core.Tracer):
            points = min((rows - 1) // max(int(iterations), 1), rule.pauses(task))  # type: ignore[arg-type]
        # Thinning keeps every other row, so their number is even.
        return cls(rows=rows + rows % 2, probe=probe, points=max(points, 1))

    def recorded(self, rule: Rule, state: PyTree, net: Net) -> dict[str, Array]:
        found = self.probe(net) if self.probe else {}
        if not isinstance(found, Mapping):
            raise InputError("record's function must return a dict, with a name for each array")
        return {name: jnp.asarray(a) for name, a in {**rule.recorded(state), **found}.items()}


class History(Record):
    """Evenly spaced checks of one run, from its start. Unused rows have an iteration of -1.

    When the rows are full, every other one is dropped and the spacing doubles.
    """

    iteration: Array
    """Each row's iteration, which is fractional at a point inside a stream."""
    error: Float[Array, " rows"]
    validation_error: Float[Array, " rows"]
    loss: Float[Array, " rows"]
    """A gradient rule's loss on the task. For other rules it is the error."""
    cost: Cost
    """The work done so far, with a row for each check."""
    recorded: dict[str, Array]
    """What the function `record` gave, with a row for each check."""
    spacing: Int[Array, ""]
    plan: Plan

    @classmethod
    def empty(cls, plan: Plan, recorded: dict[str, Array]) -> Self:
        check_stored(plan.rows * sum(a.size for a in recorded.values()), "the recorded arrays")

        def blank(like: Array) -> Array:
            return jnp.full((plan.rows, *like.shape), jnp.nan if is_float(like) else 0, like.dtype)

        numbers = dict.fromkeys(("error", "validation_error", "loss"), jnp.float32(0))
        rows = jax.tree.map(blank, numbers | {"cost": Cost() + Cost(), "recorded": recorded})
        iteration = jnp.full(plan.rows, -1, jnp.int32 if plan.points == 1 else jnp.float32)
        return cls(iteration=iteration, spacing=jnp.int32(1), plan=plan, **rows)

    def added(self, check: Array, measure: Callable[[], dict[str, PyTree]]) -> Self:
        """Add check number `check`. It is measured only if it falls on the spacing."""

        def thinned(old: Self) -> Self:
            blank = self.empty(self.plan, {name: a[0] for name, a in old.recorded.items()})
            both = (history.replace(spacing=None) for history in (old, blank))
            halves = jax.tree.map(lambda a, b: jnp.concatenate([a[::2], b[::2]]), *both)
            return halves.replace(spacing=2 * old.spacing)

        def written(old: Self) -> Self:
            row = measure()
            columns = {name: vars(old)[name] for name in row}
            return old.replace(**with_row(columns, check // old.spacing, row))

        history = when(check >= self.plan.rows * self.spacing, thinned, self)
        return when(check % history.spacing == 0, written, history)
