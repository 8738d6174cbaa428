"""A learning curve of bounded size."""

from typing import Self

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from tramjax.records import Record

MAX_HISTORY = 4096


class History(Record):
    """Evenly spaced checks of one run, from its start. Unused rows have an iteration of -1.

    When the rows are full, every other one is dropped and the spacing doubles.
    """

    iteration: Int[Array, " rows"]
    error: Float[Array, " rows"]
    validation_error: Float[Array, " rows"]
    spacing: Int[Array, ""]
    loss: Float[Array, " rows"] | None = None
    """A gradient rule's loss on the whole task. For other rules it is the error."""

    @classmethod
    def empty(cls, rows: int) -> Self:
        blank = jnp.full(rows, jnp.nan, jnp.float32)
        columns = dict.fromkeys(("error", "validation_error", "loss"), blank)
        return cls(iteration=jnp.full(rows, -1, jnp.int32), spacing=jnp.int32(1), **columns)

    def record(
        self,
        check: Array,
        iteration: Array,
        error: Array,
        validation_error: Array,
        loss: Array | float = jnp.nan,
    ) -> Self:
        """Add check number `check`, if it falls on the spacing."""
        rows = len(self.iteration)
        full, blank = check >= rows * self.spacing, self.empty(rows)
        spacing = jnp.where(full, 2 * self.spacing, self.spacing)
        here = jnp.arange(rows, dtype=jnp.int32) * spacing == check

        def column(name: str, value: Array | float) -> Array:
            old = vars(self)[name]
            thinned = jnp.concatenate([old[::2], vars(blank)[name][: rows // 2]])
            return jnp.where(here, value, jnp.where(full, thinned, old))

        return self.replace(
            iteration=column("iteration", iteration),
            error=column("error", error),
            validation_error=column("validation_error", validation_error),
            loss=column("loss", loss),
            spacing=spacing,
        )
