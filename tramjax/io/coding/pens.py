"""The encoding of a net that draws: the drawings that it learnt, and their units."""

import dataclasses
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np

from tramjax.io.coding.encoding import Encoding, with_tuples
from tramjax.nets.answers import When
from tramjax.nets.base import Net
from tramjax.traces.motion import Motion
from tramjax.traces.repertoire import Repertoire
from tramjax.traces.trace import Drawn, Trace


@dataclasses.dataclass(frozen=True, kw_only=True)
class PenEncoding(Encoding):
    """The encoding of a net that draws. It has no columns: the net is fed its own outputs."""

    trace: Drawn

    layout: ClassVar[str] = "pen"
    noun: ClassVar[str] = "drawings"
    when: ClassVar[When] = "each step"

    @property
    def real(self) -> bool:
        return True

    def check(self, net: Net) -> None:
        self.trace.check()
        self.trace.check_net(net)

    def packed(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        arrays = {name: v for name, v in vars(self.trace).items() if hasattr(v, "shape")}
        return {name: v for name, v in vars(self.trace).items() if name not in arrays}, arrays

    @classmethod
    def unpacked(cls, saved: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        fields: dict[str, Any] = {name: jnp.asarray(array) for name, array in arrays.items()}
        fields |= with_tuples(saved)
        kind = Repertoire if "outlines" in arrays else Motion if "paths" in arrays else Trace
        return cls(trace=kind(**fields))
