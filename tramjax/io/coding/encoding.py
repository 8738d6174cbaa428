"""What every form of data shares on its way to a net's neurons, and back.

A subclass of `Encoding` reads one form: rows, steps, series or strings. Training, `predict`, the
estimators and the export all go through it.
"""

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np
import pandas as pd
from jaxtyping import PRNGKeyArray
from numpy.typing import ArrayLike

from tramjax.errors import InputError, check_choice, listing, warn
from tramjax.files import PathLike, TextFile
from tramjax.io.clock import Clock
from tramjax.io.coding.columns import Column
from tramjax.io.coding.familiar import MARGIN, Familiar
from tramjax.io.coding.scales import FEWEST_ALIKE, scale_table
from tramjax.io.reading.cells import Cells, Decimal
from tramjax.io.reading.sheet import Cases, Sheet, Source, read_sheet
from tramjax.nets.answers import Head, Prediction, When
from tramjax.nets.base import Net
from tramjax.records import take
from tramjax.tasks.base import Examples
from tramjax.tasks.stepwise import buckets

MAX_SYMBOLS = 1024
MOST_NAMES = 40
TRANSPOSED_AT_ONCE = 256
SIGNS = ("-1", "1")
SMALLEST_SIZE, LARGEST_PADDED, SIZES_PER_OCTAVE = 33, 4096, 3

LAYOUTS: dict[str, type["Encoding"]] = {}
"""Each form of data's encoding, by its name in saved files."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reading:
    """What the user has said about a new file."""

    decimal: Decimal | None = None
    header: bool | None = None
    keep: Sequence[str] = ()
    labels: PathLike | None = None
    missing: Sequence[str] = ()
    """The codes that stand for a gap, for a forecast."""
    names: str | None = None
    """The pattern of the recordings' paths, in place of the one used in training."""


class Coded(NamedTuple):
    """The input neurons' values, for the steps of one case after another."""

    values: np.ndarray
    lengths: np.ndarray

    @property
    def firsts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    @property
    def ages(self) -> np.ndarray:
        """The number of earlier steps in each step's case."""
        return np.arange(len(self.values)) - np.repeat(self.firsts, self.lengths)

    def rows_of(self, cases: np.ndarray) -> np.ndarray:
        """Return the rows that hold the steps of the cases with these numbers."""
        lengths = self.lengths[cases]
        shifts = self.firsts[cases] - (np.cumsum(lengths) - lengths)
        return np.arange(lengths.sum()) + np.repeat(shifts, lengths)

    def each(self) -> list[np.ndarray]:
        return np.split(self.values, self.firsts[1:])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Encoding:
    """The input and target columns, in the order of their neurons, and how their file was read."""

    inputs: tuple[Column, ...] = ()
    targets: tuple[Column, ...] = ()
    placing: tuple[str, ...] = ()
    """The names of the ID and time columns, in a table with a row for each step."""
    clock_unit: str = ""
    """The unit that the cells of the training rows' clock carried, if any."""
    decimal: Decimal | None = None
    """The decimal mark of new files whose numbers leave it open."""
    text_encoding: str | None = None
    """The text encoding of new files that are not Unicode, if one was named in training."""
    header: bool = True
    """Whether new files have a header, unless told otherwise."""
    order: tuple[str, ...] = ()
    """All the columns of the file that was trained on, by which one with no header is read."""
    held_out: int = 0
    """How many held-out answers calibrated the probabilities."""
    familiar: Familiar | None = None
    """The bounds of the inputs that were trained on."""

    layout: ClassVar[str]
    """What one answer is for."""
    noun: ClassVar[str]
    """What its cases are called."""
    when: ClassVar[When]

    def __init_subclass__(cls) -> None:
        if "layout" in vars(cls):
            LAYOUTS[cls.layout] = cls

    def read(self, source: Source, reading: Reading) -> Cases:
        """Read the cases of a new file."""
        raise InputError(f"this model is for {self.noun}: use `predict --ahead` or `trace draw`")

    def encoded(self, source: Any, names: str | None = None) -> Any:
        """Return a new file with the training file's text encoding, unless it has its own."""
        if isinstance(source, list | tuple):
            if len(source) != 1 or names:
                raise InputError(
                    f"a model of {self.noun} reads one file at a time, with no --names"
                )
            source = source[0]
        if self.text_encoding is None or isinstance(source, pd.DataFrame | TextFile):
            return source
        return TextFile(source, self.text_encoding, may_be_unicode=True)

    def check_clock(self, clock: Clock | None) -> None:
        """Refuse a new clock in another unit, since its rate would be misjudged."""
        if clock and clock.suffix and self.clock_unit not in ("", clock.suffix):
            raise InputError(
                f"column {clock.cells.name!r} is in {clock.suffix!r}, and the training rows were "
                f"in {self.clock_unit!r}: convert it"
            )

    def fitted(self, cases: Cases, truths: list[Cells], trained: np.ndarray) -> Self:
        """Return a copy whose numbers' scales are fitted to the `trained` cases alone."""
        rows, (scored, known) = np.repeat(trained, cases.lengths), answered(truths)
        columns = self.inputs, cases.inputs, self.targets, known
        inputs, targets = scale_table(*columns, rows, scored, are_signals=self.when == "each step")
        return dataclasses.replace(self, inputs=inputs, targets=targets)

    def encode(self, cases: Cases) -> Coded:
        return Coded(input_values(self.inputs, cases.inputs), cases.lengths)

    def task(self, coded: Coded, targets: np.ndarray, scored: np.ndarray) -> Examples:
        """Build the task. `targets` has a row for each answer, and `scored` flags the known."""
        raise NotImplementedError

    def predict(self, net: Net, coded: Coded, key: PRNGKeyArray | None) -> Prediction:
        """Return the predictions on the host, with a row for each answer.

        Cases of like length run together, so that the work follows the number of steps.
        """
        count = len(coded.lengths)
        if self.when == "settled":
            rows = coded.values if count >= LARGEST_PADDED else coded.values[padded(count)]
            return take(jax.device_get(net.predict(rows, key)), slice(count))
        pieces, places = [], []
        for chosen in buckets(coded.lengths):
            lengths = coded.lengths[chosen]
            times = np.arange(lengths.max())
            live = times < lengths[:, None]
            rows = coded.firsts[chosen, None] + np.where(live, times, 0)
            if self.when == "each step":
                pieces.append(take(jax.device_get(net.predict(coded.values[rows], key)), live))
                places.append(rows[live])
            else:
                pieces.append(jax.device_get(net.predict(coded.values[rows], key, lengths=lengths)))
                places.append(chosen)
        order = np.argsort(np.concatenate(places))
        return jax.tree.map(lambda *arrays: np.concatenate(arrays)[order], *pieces)

    def stream(
        self, net: Net, source: Source, reading: Reading, key: PRNGKeyArray
    ) -> Iterator[tuple[Cases, Prediction, np.ndarray | None]]:
        """Yield a file's cases, predictions and `unfamiliar` flags, in one or more parts."""
        coded = self.encode(cases := self.read(source, reading))
        yield cases, self.predict(net, coded, key), self.unfamiliar(coded)

    def unfamiliar(self, coded: Coded) -> np.ndarray | None:
        """Return whether each answer's input is unlike any in training, or None if unknown."""
        if self.familiar is None:
            return None
        flags = self.familiar.outside(coded.values, coded.firsts)
        return np.logical_or.reduceat(flags, coded.firsts) if self.when == "last step" else flags

    @property
    def groups(self) -> tuple[int, ...]:
        return tuple(column.width for column in self.targets)

    @property
    def real(self) -> bool:
        return self.targets[0].kind == "number"

    @property
    def has_one_class_column(self) -> bool:
        return len(self.targets) == 1 and not self.real

    @property
    def head(self) -> Head:
        return Head(self.when, self.groups, self.real)

    def check(self, net: Net) -> None:
        """Raise if the net doesn't suit this encoding, or if a column is invalid."""
        for column in self.inputs + self.targets:
            column.check()
        check_choice("the decimal mark", self.decimal, (".", ","))
        if net.head.when != self.when:
            raise InputError(f"this kind of net can't answer {self.layout}")
        inputs, _, outputs = net.sizes
        if (sum(c.width for c in self.inputs), sum(self.groups)) != (inputs, outputs):
            raise InputError("the columns don't match the net's inputs and outputs")
        if self.familiar is not None:
            self.familiar.check(inputs)

    def packed(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return what a saved file keeps of the encoding: values for JSON, and arrays."""
        return dataclasses.asdict(self), {}

    @classmethod
    def unpacked(cls, saved: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        fields = with_tuples(saved)
        for side in ("inputs", "targets"):
            fields[side] = tuple(Column(**column) for column in fields[side])
        if fields.get("familiar"):
            fields["familiar"] = Familiar(**fields["familiar"])
        return cls(**fields)

    @classmethod
    def plain(cls, inputs: int, outputs: int, head: Head, bits: bool = False) -> Self:
        """Return an encoding for a net with no file: columns x0, x1, ... and y, or y0, y1, ...

        The inputs are numbers that are taken as they are, or with `bits` only -1 and 1.
        """
        like = Column(name="", kind="number", levels=() if head.real else SIGNS, clip=None)
        like = Column(name="", kind="bit", levels=SIGNS) if bits else like
        groups = head.groups or (1,) * outputs
        names = ["y"] if len(groups) == 1 else [f"y{k}" for k in range(len(groups))]

        def target(name: str, size: int) -> Column:
            if head.real:
                return Column(name=name, kind="number", clip=None)
            if size == 1:
                return Column(name=name, kind="bit", levels=SIGNS)
            levels = tuple(map(str, range(size)))
            return Column(name=name, kind="category", levels=levels, one_hot=size == 2)

        return cls(
            inputs=tuple(dataclasses.replace(like, name=f"x{j}") for j in range(inputs)),
            targets=tuple(map(target, names, groups)),
        )

    def symbols(self) -> dict[str, list[float]]:
        """Return every combination of the inputs' levels, by name, with its neurons' values."""
        count = math.prod(len(column.levels) or math.inf for column in self.inputs)
        if count > MAX_SYMBOLS:
            raise InputError(
                f"the inputs must be bits or categories, with {MAX_SYMBOLS:,} combinations at most"
            )
        rows = itertools.product(*(column.levels for column in self.inputs))
        table = pd.DataFrame(rows, columns=[column.name for column in self.inputs])
        coded = self.encode_inputs(read_sheet(table, (), decimal="."))
        return dict(zip(table.agg(" ".join, axis=1), coded.tolist(), strict=True))

    def encode_inputs(self, sheet: Sheet) -> np.ndarray:
        """Return the input neurons' values for each row of a sheet."""
        return input_values(self.inputs, cells_of(self.inputs, sheet))

    def by_target(self, values: ArrayLike) -> list[tuple[Column, np.ndarray]]:
        """Return each target column, with its part of the output neurons' values."""
        parts = np.split(np.asarray(values), np.cumsum(self.groups)[:-1], axis=1)
        return list(zip(self.targets, parts, strict=True))

    def decode(self, outputs: np.ndarray) -> pd.DataFrame:
        """Return the target columns that the output neurons' values stand for."""
        return pd.DataFrame({c.name: c.decode(part) for c, part in self.by_target(outputs)})

    def describe(self) -> list[str]:
        """Return how each column is read, with like columns on one line."""
        alike: dict[str, list[str]] = {}
        scales = Counter(c.scale for c in self.inputs if c.kind == "number" and c.scale != 1)
        for role, columns in (("input", self.inputs), ("target", self.targets)):
            for column in columns:
                shared = ", all on one scale" if scales[column.scale] > FEWEST_ALIKE / 2 else ""
                alike.setdefault(f"{role}, {column.describe()}{shared}", []).append(column.name)
        lines = [f"{reading}: {_abridged(names)}" for reading, names in alike.items()]
        for column in self.targets:
            is_whole = all(level.lstrip("-").isdigit() for level in column.levels)
            may_be_number = self.when != "last step" and not column.as_typed
            if column.kind == "category" and is_whole and may_be_number:
                lines.append(
                    f"{column.name} is taken as a class; --number {column.name} fits its value"
                )
        return lines


def _abridged(names: list[str]) -> str:
    if len(names) <= MOST_NAMES:
        return ", ".join(names)
    return f"{', '.join(names[:3])}, ..., {names[-1]} ({len(names):,} columns)"


def padded(count: int) -> np.ndarray:
    """Return 0 to `count` - 1, repeated up to one of a few sizes, which share compiled code."""
    rung = math.ceil(SIZES_PER_OCTAVE * math.log2(max(count / SMALLEST_SIZE, 1)))
    return np.arange(math.ceil(SMALLEST_SIZE * 2 ** (rung / SIZES_PER_OCTAVE))) % count


def cells_of(columns: Sequence[Column], sheet: Sheet) -> list[Cells]:
    """Return a new file's cells for the columns of a trained net."""
    marked = sheet.marked([column.name for column in columns])
    cells = [own.blanked(column.missing) for column, own in zip(columns, marked, strict=True)]
    pairs = zip(columns, cells, strict=True)
    if far := [column.name for column, own in pairs if column.outside(own, MARGIN).mean() > 0.5]:
        warn(f"most values of {listing(far)} lie far from those trained on: check the unit")
    return cells


def input_values(columns: Sequence[Column], cells: Sequence[Cells]) -> np.ndarray:
    """Return the input neurons' values, in a row for each row of cells."""
    if all(column.kind == "number" and column.levels for column in columns):
        _refuse_zeros_and_ones(cells)
    counts = any(column.kind == "number" for column in columns)
    values = np.empty((sum(column.width for column in columns), len(cells[0].values)), np.float32)
    start = 0
    for column, own_cells in zip(columns, cells, strict=True):
        values[start : start + column.width] = column.encode_input(own_cells, counts)
        start += column.width
    rows = np.empty(values.shape[::-1], np.float32)
    for start in range(0, len(rows), TRANSPOSED_AT_ONCE):  # in blocks that fit the cache
        rows[start : start + TRANSPOSED_AT_ONCE] = values[:, start : start + TRANSPOSED_AT_ONCE].T
    return rows


def forward_fill(gaps: np.ndarray, lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return the row that fills each row: its sequence's latest non-gap, or else the first."""
    rows, owners = pd.Series(np.arange(len(gaps))), np.repeat(np.arange(len(lengths)), lengths)
    taken = rows.mask(gaps).groupby(owners).ffill().groupby(owners).bfill()
    return taken.fillna(rows).to_numpy(int)


def answered(truths: Sequence[Cells]) -> tuple[np.ndarray, list[Cells]]:
    """Return flags on the rows that have any target, and the targets' cells in those rows."""
    scored = ~np.all([cells.gaps for cells in truths], axis=0)
    return scored, [cells.rows(scored) for cells in truths]


def _refuse_zeros_and_ones(cells: Sequence[Cells]) -> None:
    """Raise on integer 0/1 inputs, as `nets.base.as_inputs` does, since 0 may mean -1."""
    if any(c.values.dtype.kind == "f" for c in cells):
        return
    texts = {text for c in cells for text in c.distinct[1]}
    if "0" in texts and texts <= {"0", "1"}:
        raise InputError(
            "these inputs are the integers 0 and 1, but neurons take -1 and +1: write -1 for 0, "
            "or 0.0 if 0 really means 0"
        )


def with_tuples(saved: Any) -> Any:
    """Turn lists back into tuples at any depth, since JSON has no tuples."""
    if isinstance(saved, dict):
        return {name: with_tuples(part) for name, part in saved.items()}
    return tuple(map(with_tuples, saved)) if isinstance(saved, list) else saved
