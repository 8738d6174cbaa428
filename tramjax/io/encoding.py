"""The coding of a whole table, which is saved with the net that was trained on it."""

import dataclasses
import itertools
import math
import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from tramjax.errors import InputError, InputWarning, listing
from tramjax.io.columns import CLIP, Column
from tramjax.io.numbers import Decimal, decimal_mark
from tramjax.io.sheet import Sheet, read_sheet

MAX_SYMBOLS = 1024


@dataclasses.dataclass(frozen=True, kw_only=True)
class Encoding:
    """The input and target columns, in the order of their neurons."""

    inputs: tuple[Column, ...]
    targets: tuple[Column, ...]
    placing: tuple[str, ...] = ()
    """For sequences, the names of the ID and time columns."""

    @classmethod
    def plain(cls, inputs: int, outputs: int, real: bool = False) -> Self:
        """For a net that was not trained on a table: columns x0, x1, ... and y, or y0, y1, ...

        They are bits of -1 and 1, or with `real` numbers that are taken as they are.
        """
        coding: dict[str, Any] = (
            {"kind": "number"} if real else {"kind": "bit", "levels": ("-1", "1")}
        )
        targets = ["y"] if outputs == 1 else [f"y{k}" for k in range(outputs)]
        return cls(
            inputs=tuple(Column(name=f"x{j}", **coding) for j in range(inputs)),
            targets=tuple(Column(name=name, **coding) for name in targets),
        )

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        def columns(side: str) -> tuple[Column, ...]:
            return tuple(Column(**c | {"levels": tuple(c["levels"])}) for c in saved[side])

        return cls(
            inputs=columns("inputs"),
            targets=columns("targets"),
            placing=tuple(saved.get("placing", ())),
        )

    @property
    def groups(self) -> tuple[int, ...]:
        return tuple(column.width for column in self.targets)

    @property
    def real(self) -> bool:
        return self.targets[0].kind == "number"

    def symbols(self) -> dict[str, list[float]]:
        """Every combination of the inputs' levels, by name, with its neurons' values."""
        count = math.prod(len(column.levels) or math.inf for column in self.inputs)
        if count > MAX_SYMBOLS:
            raise InputError(
                f"the inputs must be bits or categories, with {MAX_SYMBOLS:,} combinations at most"
            )
        table = pd.DataFrame(
            itertools.product(*(c.levels for c in self.inputs)),
            columns=[c.name for c in self.inputs],
        )
        coded = self.encode_inputs(read_sheet(table, ()), ".")
        return dict(zip(table.agg(" ".join, axis=1), coded.tolist(), strict=True))

    def encode_inputs(self, sheet: Sheet, decimal: Decimal | None = None) -> np.ndarray:
        """The input neurons' values. Numbers are clipped at 3 deviations, to tame outliers."""
        counts = any(column.kind == "number" for column in self.inputs)
        values = _encode(self.inputs, sheet, decimal, counts)
        names = np.repeat([c.name for c in self.inputs], [c.width for c in self.inputs])
        if far := names[(np.abs(values) > CLIP).mean(axis=0) > 0.5].tolist():
            message = (
                f"most values of {listing(far)} lie over {CLIP:.0f} deviations from those "
                "trained on, and are clipped: check the unit"
            )
            warnings.warn(message, InputWarning, stacklevel=2)
        return values.clip(-CLIP, CLIP).astype(np.float32)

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
        lines = [f"{reading}: {', '.join(names)}" for reading, names in alike.items()]
        for column in self.targets:
            if column.kind == "category" and all(n.lstrip("-").isdigit() for n in column.levels):
                lines.append(
                    f"{column.name} is taken as a class; --number {column.name} fits its value"
                )
        return lines


def _encode(
    columns: Sequence[Column], sheet: Sheet, decimal: Decimal | None, counts: bool
) -> np.ndarray:
    names = [sheet.find(column.name) for column in columns]
    decimal = decimal or decimal_mark(sheet, names)
    pairs = zip(columns, names, strict=True)
    return np.hstack([column.encode(sheet.cells[name], decimal, counts) for column, name in pairs])
