"""When to give up on a net and draw a new one."""

from typing import Any, Self

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from tramjax.records import Record


class Attempt(Record):
    """Progress since the last restart."""

    number: Int[Array, ""]
    best: Float[Array, ""]
    stalled_for: Int[Array, ""]

    @classmethod
    def begin(cls, number: Any = 0) -> Self:
        return cls(number=jnp.int32(number), best=jnp.float32(jnp.inf), stalled_for=jnp.int32(0))

    def is_over(self, restart_after: Any) -> Array:
        return (restart_after > 0) & (self.stalled_for >= restart_after)

    def after(self, error: Array, share: float = 1.0) -> Self:
        """An iteration is progress if its error is under `share` of the best so far."""
        better = error < share * self.best
        return self.replace(
            best=jnp.where(better, jnp.float32(error), self.best),
            stalled_for=jnp.where(better, 0, self.stalled_for + 1),
        )
