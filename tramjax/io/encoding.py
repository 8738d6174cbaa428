"""The coding of a whole table, which is saved with the net that was trained on it."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from tramjax.io.columns import CLIP, Column
from tramjax.io.numbers import Decimal, decimal_mark
from tramjax.io.sheet import Sheet


@dataclasses.dataclass(frozen=True, kw_only=True)
class Encoding:
    """The input and target columns, in the order of their neurons."""

    inputs: tuple[Column, ...]
    targets: tuple[Column, ...]

    @classmethod
    def of_bits(cls, inputs: int, outputs: int) -> Self:
        """For a net that was not trained on a table: columns x0, x1, ... and y, or y0, y1, ..."""
        targets = ["y"] if outputs == 1 else [f"y{k}" for k in range(outputs)]
        return cls(
            inputs=tuple(
                Column(name=f"x{j}", kind="bit", levels=("-1", "1")) for j in range(inputs)
            ),
            targets=tuple(Column(name=name, kind="bit", levels=("-1", "1")) for name in targets),
        )

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        def columns(side: str) -> tuple[Column, ...]:
            return tuple(Column(**c | {"levels": tuple(c["levels"])}) for c in saved[side])

        return cls(inputs=columns("inputs"), targets=columns("targets"))

    @property
    def groups(self) -> tuple[int, ...]:
        return tuple(column.width for column in self.targets)

    def encode_inputs(self, sheet: Sheet, decimal: Decimal | None = None) -> np.ndarray:
        """The input neurons' values. Numbers are clipped at 3 deviations, to tame outliers."""
        counts = any(column.kind == "number" for column in self.inputs)
        return _encode(self.inputs, sheet, decimal, counts).clip(-CLIP, CLIP).astype(np.float32)

    def encode_targets(self, sheet: Sheet, decimal: Decimal | None = None) -> np.ndarray:
        return _encode(self.targets, sheet, decimal, False).astype(np.float32)

    def decode(self, outputs: np.ndarray) -> pd.DataFrame:
        """The target columns that the output neurons' values stand for."""
        parts = np.split(np.asarray(outputs), np.cumsum(self.groups)[:-1], axis=1)
        return pd.DataFrame({c.name: c.decode(p) for c, p in zip(self.targets, parts, strict=True)})

    def describe(self) -> list[str]:
        """How each column is read, with like columns on one line."""
        alike: dict[str, list[str]] = {}
        for role, columns in (("input", self.inputs), ("target", self.targets)):
            for column in columns:
                alike.setdefault(f"{role}, {column.describe()}", []).append(column.name)
        return [f"{reading}: {', '.join(names)}" for reading, names in alike.items()]


def _encode(
    columns: Sequence[Column], sheet: Sheet, decimal: Decimal | None, counts: bool
) -> np.ndarray:
    names = [sheet.find(column.name) for column in columns]
    decimal = decimal or decimal_mark(sheet, names)
    pairs = zip(columns, names, strict=True)
    return np.hstack([column.encode(sheet.cells[name], decimal, counts) for column, name in pairs])
