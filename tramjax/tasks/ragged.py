"""Sequences of very uneven lengths, kept so that time and memory follow the number of steps."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from tramjax import draws
from tramjax.arrays import tally
from tramjax.nets.answers import Head
from tramjax.nets.base import Net
from tramjax.tasks.base import Examples, Family

if TYPE_CHECKING:
    from tramjax.tasks.stepwise import Sequences

SPREAD = 4
"""A bucket's longest sequence is under this many times its shortest."""
FEW_STEPS = 2**16
"""Padding costs less than compiling for several shapes, up to this many steps in all."""


def buckets(lengths: np.ndarray) -> list[np.ndarray]:
    """The sequences' numbers, in groups that can be padded to one length with little waste."""
    if len(lengths) * lengths.max() <= max(SPREAD * lengths.sum(), FEW_STEPS):
        return [np.arange(len(lengths))]
    scales = np.floor(np.log(lengths.max() / np.maximum(lengths, 1)) / np.log(SPREAD))
    return [np.flatnonzero(scales == scale) for scale in np.unique(scales)[::-1]]


class Ragged(Examples):
    """Buckets of sequences of like length, each a padded task of its own.

    It can be read like one padded task, though `inputs`, `targets` and `scored` then take the
    memory that it is there to save.
    """

    buckets: tuple["Sequences", ...]
    places: Int[Array, " sequences"]
    """Where each of the sequences, in their first order, is among those of all the buckets."""

    @property
    def parts(self) -> tuple["Sequences", ...]:  # type: ignore[override]
        return self.buckets

    @property
    def kind(self) -> str:
        return self.buckets[0].kind

    @property
    def head(self) -> Head:
        return self.buckets[0].head

    @property
    def family(self) -> Family:
        return self.buckets[0].family

    @property
    def enough_hidden(self) -> int:
        return self.buckets[0].enough_hidden

    def __getattr__(self, name: str) -> Any:
        if name in ("groups", "real", "discrete", "duration", "measured"):
            return getattr(self.buckets[0], name)
        if name not in ("inputs", "targets", "scored", "lengths", "mask"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        arrays = [getattr(part, name) for part in self.buckets]
        shape = np.max([array.shape[1:] for array in arrays], axis=0).astype(int)
        padded = [jnp.pad(a, [(0, 0), *((0, n) for n in shape - a.shape[1:])]) for a in arrays]
        return jnp.concatenate(padded)[self.places]

    def error(self, net: Net, key: PRNGKeyArray | None = None) -> Float[Array, ""]:
        counts = jnp.stack([tally(part.scored) for part in self.buckets])
        errors = jnp.stack([part.error(net, key) for part in self.buckets])
        return (errors * counts).sum() / jnp.maximum(counts.sum(), 1)

    def only(self, kept: Array) -> Self:
        return self.replace(buckets=tuple(part.only(its) for part, its in self._dealt(kept)))

    def grouped(self, units: Array) -> Self:
        return self.replace(buckets=tuple(part.grouped(its) for part, its in self._dealt(units)))

    def _dealt(self, values: Array) -> Iterator[tuple["Sequences", Array]]:
        """Each bucket, with the values of its own sequences."""
        in_buckets = jnp.zeros_like(values).at[self.places].set(values)
        ends = np.cumsum([part.count for part in self.buckets])
        return zip(self.buckets, jnp.split(in_buckets, ends[:-1]), strict=True)

    def noisy(self, key: PRNGKeyArray, deviation: float) -> Self:
        parts = (part.noisy(draws.subkey(key, i), deviation) for i, part in enumerate(self.buckets))
        return self.replace(buckets=tuple(parts))
