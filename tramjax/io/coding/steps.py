"""Recordings: tables in which each row is a step of a sequence, and gets an answer."""

import dataclasses
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from typing import ClassVar

import jax
import numpy as np
import pandas as pd
from jax import lax
from jaxtyping import Array, PRNGKeyArray, PyTree

from tramjax.errors import InputError
from tramjax.io.coding.dataset import Dataset
from tramjax.io.coding.encoding import Cases, Coded, Encoding, Reading, answered, cells_of
from tramjax.io.coding.holdout import SHARE, Ties, is_named_as_group, ties_of
from tramjax.io.coding.kinds import is_named_as_id, moments
from tramjax.io.coding.tables import Names, Request, gap_notes, listed, read_new
from tramjax.io.reading.cells import Cells, Decimal
from tramjax.io.reading.sheet import Sheet, Source, blocks, in_order
from tramjax.nets.answers import Prediction, When
from tramjax.nets.base import Net
from tramjax.records import select
from tramjax.tasks.base import Examples
from tramjax.tasks.stepwise import from_rows

STEPS_AT_ONCE = 2048
FEWEST_WHOLE = 6
"""If each class is in so many recordings, whole ones are held out. Else they are cut in time."""
PIECES, SHORTEST_PIECE = 100, 20
FIRST_ROWS = 5000
"""They show whether a column of text is a clock."""
_RUN_NAME = re.compile(r"(run|trial|sequence|episode|experiment|file)([ ._-]?(no|number))?", re.I)
_CLOCK_NAME = re.compile(r"t|(date)?[ ._-]?time(stamp)?([ ._-]?[(\[]?[mun]?s(ec)?[)\]]?)?", re.I)

SERIES_ARE_BETTER = (
    "each sequence has a single label. `tramjax train series`, with the same --id, --time and "
    "--target, is made for that, and usually does much better"
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class StepEncoding(Encoding):
    """Each row is a step of a sequence. In `placing`, "" stands for no ID or no time."""

    placing: tuple[str, ...] = ("id", "time")
    holds: bool = False
    """Whether a gap among numbers repeats the value before it, as a sensor's would."""

    layout: ClassVar[str] = "steps"
    noun: ClassVar[str] = "recordings"
    when: ClassVar[When] = "each step"

    def read(self, source: Source, reading: Reading) -> Cases:
        return self._cases(read_new(self, source, reading), ())

    def stream(
        self, net: Net, source: Source, reading: Reading, key: PRNGKeyArray
    ) -> Iterator[tuple[Cases, Prediction, np.ndarray | None]]:
        """A block at a time, unless the rows must first be sorted."""
        state, done, name, before = net.first_state(), 0, None, list[Cells]()
        tail = np.zeros((0, net.sizes.inputs), np.float32)
        sheets = self._sheets(source, reading)
        if any(self.placing) and not _are_in_order(self._sheets(source, reading), *self.placing):
            sheets = iter([read_new(self, source, reading)])
        for sheet in sheets:
            names = _names(sheet, self.placing[0])
            if names[0] != name:
                done, tail, before = 0, tail[:0], []
            cases = self._cases(sheet, before)
            coded = self.encode(cases)
            state, prediction = _run(net, state, coded, done)
            # Whether a sensor is stuck depends on the steps before this block too.
            lengths = coded.lengths + len(tail) * (np.arange(len(coded.lengths)) == 0)
            longer = Coded(np.vstack([tail, coded.values]), lengths)
            flags = self.unfamiliar(longer)
            yield cases, prediction, None if flags is None else flags[len(tail) :]
            watched = max(self.familiar.still) + 1 if self.familiar else 1
            name, tail = names[-1], longer.values[-min(watched, lengths[-1]) :]
            done = int(prediction.steps[-1])
            before = [cells.rows(np.array([-1])) for cells in cases.inputs]

    def task(self, coded: Coded, targets: np.ndarray, scored: np.ndarray) -> Examples:
        return from_rows(
            coded.values, targets[scored], scored, coded.lengths, self.groups, self.real
        )

    def check(self, net: Net) -> None:
        super().check(net)
        if len(self.placing) != 2:
            raise InputError("a sequence net must have a place for an ID column and a time column")

    def held(
        self, cells: list[Cells], lengths: np.ndarray, before: Sequence[Cells] = ()
    ) -> list[Cells]:
        """The inputs' cells with their numbers' gaps filled. `before` has the row before them."""
        filled, owners = list(cells), np.repeat(np.arange(len(lengths)), lengths)
        for n, (column, its) in enumerate(zip(self.inputs, cells, strict=True)):
            if not (self.holds and column.kind == "number" and its.gaps.any()):
                continue
            if before and its.gaps[0]:
                its = dataclasses.replace(its, values=np.append(before[n].texts, its.texts[1:]))
            steps = pd.Series(np.arange(len(owners)))
            taken = steps.mask(its.gaps).groupby(owners).ffill().groupby(owners).bfill()
            filled[n] = dataclasses.replace(its, values=its.values[taken.fillna(steps).astype(int)])
        return filled

    def _sheets(self, source: Source, reading: Reading) -> Iterator[Sheet]:
        header = self.header if reading.header is None else reading.header
        for block in blocks(source, [column.name for column in self.inputs], header):
            yield read_new(self, block, reading)

    def _cases(self, sheet: Sheet, before: Sequence[Cells]) -> Cases:
        naming = [name for name in self.placing if name and sheet.has(name)]
        id, time = (name if name in naming else "" for name in self.placing)
        sheet, lengths = _ordered(sheet, id, time)
        cells = self.held(cells_of(self.inputs, sheet), lengths, before)
        return Cases(inputs=cells, lengths=lengths, sheet=sheet, naming=naming)


def _run(net: Net, state: PyTree, coded: Coded, done: int) -> tuple[PyTree, Prediction]:
    """All the steps in turn, in chunks of one size, so that any recordings share compiled code.

    The first recording goes on from `state`, if any of its steps are `done`.
    """
    steps, pieces = 1 + np.arange(len(coded.values)) - np.repeat(coded.firsts, coded.lengths), []
    steps[: coded.lengths[0]] += done
    for start in range(0, len(steps), STEPS_AT_ONCE):
        x, numbers = (a[start : start + STEPS_AT_ONCE] for a in (coded.values, steps))
        spare = STEPS_AT_ONCE - len(x)
        chunk = np.pad(x, ((0, spare), (0, 0))), np.pad(numbers, (0, spare)).astype(np.int32)
        state, prediction = _chunk(net, state, *chunk)
        pieces.append(jax.device_get(prediction))
    return state, jax.tree.map(lambda *parts: np.concatenate(parts)[: len(steps)], *pieces)


@jax.jit
def _chunk(net: Net, state: PyTree, x: Array, steps: Array) -> tuple[PyTree, Prediction]:
    """Step 1 begins a sequence, and step 0 is padding."""

    def advance(state: PyTree, step: tuple[Array, Array]) -> tuple[PyTree, Array]:
        drive, number = step
        following, scores = net.advance(select(number == 1, net.first_state(), state), drive)
        return select(number > 0, following, state), scores

    state, scores = lax.scan(advance, state, (jax.vmap(net.drive)(x.astype(net.dtype)), steps))
    return state, Prediction.of_steps(net.outputs_of(scores), scores, steps)


def read_sequences(
    source: Source | Sequence[Source],
    target: Names,
    *,
    id: str | int | None = None,
    time: str | int | None = None,
    group: str | int | None = None,
    ignore: Names = (),
    category: Names = (),
    number: Names = (),
    validation: float | None = None,
    decimal: Decimal | None = None,
    keep_case: bool = False,
    header: bool | None = None,
    encoding: Encoding | None = None,
) -> Dataset:
    """Read recordings, from one table or a list of them. A step may have no target.

    Args:
        source: tables with a row for each step. The other arguments are as for `read_table`.
        target: the columns to predict at each step.
        id: the column that says which recording a row belongs to. By default a table is one
            recording, which a change of `group`, or of a column such as `run`, cuts in two.
        time: the column that orders the steps. By default the rows are in order, and a column
            that only counts them is no input.
        group: the column of people, machines or days, of which whole ones are held out.
    """
    sources = [source] if isinstance(source, str | os.PathLike | pd.DataFrame) else list(source)
    request = Request(
        listed(target), listed(category), listed(number), decimal, keep_case, header, encoding
    )
    aside = listed([id, time, group]) + listed(ignore)
    sheets = [request.opened(each, StepEncoding, listed([id, group]), aside) for each in sources]
    if not sheets:
        raise InputError("give at least one file")
    first = sheets[0]
    inputs, targets = request.columns(first, aside)
    loose = [first.column(name) for name in inputs if name not in request.category + request.number]
    if encoding is not None:  # it has chosen its inputs, and may know what parts the recordings
        loose = [first.column(name) for name in encoding.placing[:1] if name and first.has(name)]
    markers = [c for c in loose if id is None and _marks_recordings(c)]
    clocks = [c.name for c in loose if time is None and _is_clock(c)]
    parting = listed([id] if id is not None else [group, *(c.name for c in markers)])
    parting = sorted(map(first.find, parting), key=lambda name: -_changes(first.column(name)).sum())
    placing = ([*parting, ""][0], "" if time is None else first.find(str(time)))
    left_out = [*clocks, *(cells.name for cells in markers)]

    ordered = [_ordered(sheet, *placing, parting[1:], keep_case) for sheet in sheets]
    sheet = _joined([part for part, _ in ordered], inputs + targets + listed([group]))
    lengths = np.concatenate([lengths for _, lengths in ordered])
    ignored = [name for name in listed(ignore) + left_out if sheet.has(name)]
    ties = ties_of(sheet, np.arange(len(sheet.cells)), lengths, inputs, ignored, group, time)
    if ties.group is not None and encoding is None and len(inputs) > 1:
        left_out.append(ties.group.name)
    inputs = [name for name in inputs if name not in left_out]
    if not inputs:
        raise InputError(f"{sheet.source} has no column of inputs: to keep one, pass --number")
    used = sheet.marked(inputs + targets)
    cells, truths = used[: len(inputs)], used[len(inputs) :]
    scored, known = answered(truths)
    if not scored.any():
        raise InputError(f"no row of {sheet.source} has a target")
    coding = request.encoding_of(StepEncoding, sheet, cells, known)
    assert isinstance(coding, StepEncoding)
    if encoding is None:
        plain = tuple(dataclasses.replace(column, gap_flag=False) for column in coding.inputs)
        coding = dataclasses.replace(coding, inputs=plain, holds=True)
    notes = [f"{len(scored):,} steps, of which {scored.sum():,} have a target", *gap_notes(cells)]
    if placers := ", ".join(dict.fromkeys(left_out)):
        notes.append(f"no input, since it only places the rows: {placers}")

    cases = Cases(inputs=coding.held(cells, lengths), lengths=lengths, sheet=sheet)
    owners = np.repeat(np.arange(len(lengths)), lengths)[scored]
    classes = np.zeros(len(owners), int) if coding.real else coding.targets[0].places(known[0])
    pairs = pd.DataFrame({"class": classes, "recording": owners}).drop_duplicates()
    is_measured = any(column.kind == "number" for column in coding.inputs + coding.targets)
    follows = None
    if (
        is_measured
        and ties.group is None
        and validation != 0
        and pairs["class"].value_counts().min() < FEWEST_WHOLE
        and lengths.max() >= 10 * SHORTEST_PIECE
    ):
        pieces, follows, ties = _cut(lengths, scored, classes)
        cases = dataclasses.replace(cases, lengths=pieces)
        validation = SHARE if validation is None else validation
    elif not coding.real and len(targets) == 1 and 1 < len(pairs) == len(lengths) < len(scored):
        notes.append(SERIES_ARE_BETTER)
    return Dataset.of(
        dataclasses.replace(coding, placing=placing),
        cases,
        truths,
        is_fitted=encoding is not None,
        validation=validation,
        ties=ties,
        follows=follows,
        notes=tuple(notes),
    )


def _cut(
    lengths: np.ndarray, scored: np.ndarray, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Ties]:
    """Pieces' lengths, flags on those that go on from the one before, and their order in time.

    A piece's time is its rank among those where its class is commonest. So the latest of each
    class are held out, even if the classes were recorded one after another.
    """
    size = max(len(scored) // PIECES, SHORTEST_PIECE)
    parts = [np.diff(np.linspace(0, n, max(n // size, 1) + 1).astype(int)) for n in lengths]
    pieces = np.concatenate(parts)
    follows = np.concatenate([np.arange(len(part)) > 0 for part in parts])
    counts = np.zeros((len(pieces), classes.max() + 1))
    np.add.at(counts, (np.repeat(np.arange(len(pieces)), pieces)[scored], classes), 1)
    # A rare class takes any piece in which it is much commoner than elsewhere.
    kinds = np.where(counts.any(axis=1), (counts / counts.sum(axis=0).clip(1)).argmax(axis=1), -1)
    kinds = pd.Series(kinds).replace(-1, np.nan).bfill().fillna(-1)
    return pieces, follows, Ties(times=kinds.groupby(kinds).rank("first", pct=True).to_numpy())


def _ordered(
    sheet: Sheet, id: str, time: str, also: Sequence[str] = (), keep_case: bool = False
) -> tuple[Sheet, np.ndarray]:
    """The rows, recording by recording, and each one's length.

    With no time, a recording ends where its ID changes, or any column that `also` parts them.
    """
    count = len(sheet.cells)
    changes = [_changes(sheet.column(name)) for name in [id, *also] if name]
    begins = np.any([np.arange(count) == 0, *changes], axis=0)
    if not time and (4 * begins.sum() <= count or not id):
        return sheet, np.diff(np.flatnonzero(begins), append=count)
    # Rows with a time may be in any order, and without one the recordings' rows take turns.
    stand_ins = {" ID": np.zeros(count, int), " time": np.arange(count)}
    placed = dataclasses.replace(sheet, cells=sheet.cells.assign(**stand_ins))
    rows, lengths = in_order(placed, id or " ID", time or " time", keep_case)
    return sheet.rows(rows), lengths


def _are_in_order(sheets: Iterator[Sheet], id: str, time: str) -> bool:
    """Whether each recording's rows lie together, and in their order."""
    first = list(itertools.islice(sheets, 2))
    name, latest, ended = np.array([None]), -np.inf, set[str]()
    for sheet in itertools.chain(first, sheets) if len(first) > 1 else ():
        names, times = _names(sheet, id), np.asarray(sheet.cells.index, float)
        goes_on = names == np.append(name, names[:-1])
        if time and sheet.has(time):
            times, begun = sheet.marked([time])[0].times(), names[~goes_on].tolist()
            if len({*begun} - ended) < len(begun):
                return False
            ended.update(begun)
        elif 4 * (~goes_on).sum() > len(names):
            return False
        if not (np.diff(times, prepend=latest) > 0)[goes_on].all():
            return False
        name, latest = names[-1:], times[-1]
    return True


def _names(sheet: Sheet, id: str) -> np.ndarray:
    """Each row's recording."""
    return sheet.column(id).texts if id and sheet.has(id) else np.full(len(sheet.cells), "", object)


def _changes(cells: Cells) -> np.ndarray:
    return np.diff(pd.factorize(cells.values)[0], prepend=0) != 0


def _marks_recordings(cells: Cells) -> bool:
    """Whether it is named like a run or a person, and stays the same for long."""
    is_run = _RUN_NAME.fullmatch(cells.name)
    if not (is_run or is_named_as_group(cells.name) or is_named_as_id(cells.name)):
        return False
    spells, values = 1 + _changes(cells).sum(), len(pd.unique(cells.values))
    # A value that comes back is a sensor's, unless it numbers each person's runs anew.
    return 4 * spells <= len(cells.values) and bool(spells == values or (is_run and values > 2))


def _is_clock(cells: Cells) -> bool:
    """Whether it only counts the steps. A clock that shows them to be out of order is an error."""
    cells = cells.rows(np.arange(len(cells.values))[:FIRST_ROWS]) if cells.is_text else cells
    dates = moments(cells)
    rises = np.diff(cells.numbers + 0.0 if dates is None else dates)
    if dates is None and not _CLOCK_NAME.fullmatch(cells.name):
        return len(rises) >= SHORTEST_PIECE and (rises > 0).mean() > 0.98
    if len(rises) and (rises < 0).mean() > 0.02:
        raise InputError(
            f"the rows aren't in the order of {cells.name!r}: pass --time {cells.name!r} to sort "
            "them, with --id if there are several recordings; or --number if it is an input"
        )
    return True


def _joined(sheets: list[Sheet], needed: list[str]) -> Sheet:
    """One after another, with the columns that they all have."""
    first = sheets[0]
    if len(sheets) == 1:
        return first
    names = [n for n in first.cells.columns if n in needed or all(s.has(n) for s in sheets)]
    columns = {}
    for name in dict.fromkeys([*names, *map(first.find, needed)]):
        parts = [sheet.column(name, sheet.decimal or ".") for sheet in sheets]
        are_numbers = not any(cells.is_text for cells in parts)
        if name in needed and not are_numbers and not all(cells.is_text for cells in parts):
            for sheet, cells in zip(sheets, parts, strict=True):
                cells.refuse_stray_words(sheet.source)
        columns[name] = np.concatenate([c.values if are_numbers else c.texts for c in parts])
    cells = pd.DataFrame(columns, np.concatenate([sheet.cells.index for sheet in sheets]))
    source = f"{first.source} and {len(sheets) - 1} more"
    return dataclasses.replace(first, source=source, cells=cells)
