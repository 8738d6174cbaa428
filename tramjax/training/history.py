"""A learning curve of bounded size."""

from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from tramjax.records import Record, select

MAX_HISTORY = 4096


class History(Record):
    """Evenly spaced checks of one run, from its start. Unused rows have an iteration of -1.

    When the rows are full, every other one is dropped and the spacing doubles.
    """

    iteration: Int[Array, " rows"]
    error: Float[Array, " rows"]
    validation_error: Float[Array, " rows"]
    spacing: Int[Array, ""]

    @classmethod
    def empty(cls, rows: int) -> Self:
        blank = jnp.full(rows, jnp.nan, jnp.float32)
        unused = jnp.full(rows, -1, jnp.int32)
        return cls(iteration=unused, error=blank, validation_error=blank, spacing=jnp.int32(1))

    def record(self, check: Array, iteration: Array, error: Array, validation_error: Array) -> Self:
        """Add check number `check`, if it falls on the spacing."""
        rows = len(self.iteration)
        columns, blank = self._columns(), self.empty(rows)._columns()
        thinned = [
            jnp.concatenate([c[::2], b[: rows // 2]]) for c, b in zip(columns, blank, strict=True)
        ]
        full = check >= rows * self.spacing
        spacing = jnp.where(full, 2 * self.spacing, self.spacing)
        here = jnp.arange(rows, dtype=jnp.int32) * spacing == check
        new = jax.tree.map(
            lambda value, column: jnp.where(here, value, column),
            [iteration, error, validation_error],
            select(full, thinned, columns),
        )
        return self.replace(
            iteration=new[0], error=new[1], validation_error=new[2], spacing=spacing
        )

    def _columns(self) -> list[Array]:
        return [self.iteration, self.error, self.validation_error]
