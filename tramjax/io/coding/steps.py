"""Recordings: tables in which each row is a step of a sequence, and gets an answer."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import jax
import numpy as np
import pandas as pd
from jax import lax
from jaxtyping import Array, PRNGKeyArray, PyTree

from tramjax.errors import InputError
from tramjax.io.clock import Arrangement, Clock, arrange, check_constant, check_one_rate
from tramjax.io.coding.dataset import Dataset
from tramjax.io.coding.encoding import (
    Cases,
    Coded,
    Encoding,
    Reading,
    answered,
    cells_of,
    forward_fill,
)
from tramjax.io.coding.holdout import SHARE
from tramjax.io.coding.recorded import RecordedEncoding, no_labels, training_files
from tramjax.io.coding.tables import (
    check_start,
    flags_of,
    gap_notes,
    new_encoding,
    read_new,
    read_with_roles,
)
from tramjax.io.reading.cells import Cells
from tramjax.io.reading.folders import Sources
from tramjax.io.reading.formats import is_recorded
from tramjax.io.reading.sheet import Sheet, Source, blocks
from tramjax.io.roles import FEWEST_TIMES, Names, listed, sample_rate_of
from tramjax.nets.answers import Prediction, When
from tramjax.nets.base import Net
from tramjax.records import select, take
from tramjax.tasks.base import Examples
from tramjax.tasks.stepwise import from_rows, label_duration

STEPS_AT_ONCE = 2048
FEWEST_WHOLE = 6
"""Whole recordings are held out if each class is in this many. Otherwise they are cut in time."""
PIECES, SHORTEST_PIECE = 100, 20
BRIEF_SPELL, SHORT_SPELL, LONG_LOG = 8, 32, 200
LONG_RECORDING = 500
"""A shorter recording with one label is likely to be one event, such as a word or a gesture."""
OVERLAP = 100
"""The rows kept from the previous block, to tell whether a recording continues in the next."""

Probe = Callable[[Any, PyTree, Array, Array], PyTree]
"""A function of (net, state, scores, step number) that returns what to keep of that step."""

SERIES_ARE_BETTER = (
    "each recording is short, and has a single label. If you want one answer for each, "
    "`tramjax train series` with the same flags is made for that, and usually does much better"
)
BITS_ARE_MEASURED = (
    "the labels last for long, and the inputs don't determine them, so the inputs are learnt as "
    "measurements, and not as symbols (--category COLUMN says that they are)"
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class StepEncoding(RecordedEncoding):
    """The encoding of a table with a row per step. In `placing`, "" means no ID or no time."""

    placing: tuple[str, ...] = ("id", "time")
    holds: bool = False
    """Whether gaps among numbers are forward filled, as suits a sensor."""
    may_reorder: bool = True
    """Whether rows that are out of order are put in the order of the time column."""
    measured: bool = False
    """Whether inputs that are all bits or categories are measurements, rather than symbols."""

    layout: ClassVar[str] = "steps"
    noun: ClassVar[str] = "recordings"
    when: ClassVar[When] = "each step"

    def read(self, source: Sources, reading: Reading) -> Cases:
        sheet = self.sheet_of(source, reading)
        return self._cases(sheet, self._arranged(sheet), ())

    def stream(
        self, net: Net, source: Sources, reading: Reading, key: PRNGKeyArray
    ) -> Iterator[tuple[Cases, Prediction, np.ndarray | None]]:
        for file in source if isinstance(source, list) else [source]:
            yield from self._stream_file(net, file, reading)

    def _stream_file(
        self, net: Net, source: Source, reading: Reading
    ) -> Iterator[tuple[Cases, Prediction, np.ndarray | None]]:
        """Yield the answers a block at a time, unless the rows must first be sorted."""
        state, done, before = None, 0, list[Cells]()
        tail = np.zeros((0, net.sizes.inputs), np.float32)
        parts = self._blocks(source, reading)
        may_move = self.placing[0] or (self.placing[1] and self.may_reorder)
        if may_move and not self._is_in_order(source, reading):
            sheet = self.sheet_of(source, reading)
            parts = iter([(sheet, self._arranged(sheet))])
        for sheet, order in parts:
            if order.starts[0]:
                done, tail, before = 0, tail[:0], []
            cases = self._cases(sheet, order, before)
            coded = self.encode(cases)
            state, prediction = run_steps(net, coded, state=state, done=done)
            # Whether a sensor is stuck depends on the steps before this block too.
            lengths = coded.lengths + len(tail) * (np.arange(len(coded.lengths)) == 0)
            longer = Coded(np.vstack([tail, coded.values]), lengths)
            flags = self.unfamiliar(longer)
            yield cases, prediction, None if flags is None else flags[len(tail) :]
            longest_still = max(self.familiar.still) + 1 if self.familiar else 1
            tail = longer.values[-min(longest_still, lengths[-1]) :]
            done = int(prediction.steps[-1])
            before = [cells.rows(np.array([-1])) for cells in cases.inputs]

    def task(self, coded: Coded, targets: np.ndarray, scored: np.ndarray) -> Examples:
        rows = coded.values, targets[scored], scored, coded.lengths
        return from_rows(*rows, self.groups, self.real, self.measured)

    def check(self, net: Net) -> None:
        super().check(net)
        if len(self.placing) < 2:
            raise InputError("a sequence net must have a place for an ID column and a time column")

    def filled(
        self, cells: list[Cells], lengths: np.ndarray, before: Sequence[Cells] = ()
    ) -> list[Cells]:
        """Return the cells with gaps in numbers forward filled. `before` has the previous row."""
        filled = list(cells)
        for n, (column, own) in enumerate(zip(self.inputs, cells, strict=True)):
            if not (self.holds and column.kind == "number" and own.gaps.any()):
                continue
            if before and own.gaps[0]:
                own = dataclasses.replace(own, values=np.append(before[n].texts, own.texts[1:]))
            filled[n] = dataclasses.replace(own, values=own.values[forward_fill(own.gaps, lengths)])
        return filled

    def _placing(self, sheet: Sheet) -> list[list[str]]:
        """Return the ID column and the time columns, each only if the sheet has it."""
        parts = list(self.placing[:1]), list(self.placing[1:])
        return [names if all(map(sheet.has, names)) else [] for names in parts]

    def _arranged(self, sheet: Sheet) -> Arrangement:
        id, time = self._placing(sheet)
        clock = Clock.of(sheet, time) if time else None
        self.check_clock(clock)
        return arrange(sheet, id, clock, cuts=True, may_reorder=self.may_reorder)

    def _blocks(self, source: Source, reading: Reading) -> Iterator[tuple[Sheet, Arrangement]]:
        """Yield each block and its order, in which the previous block's rows are negative."""
        header, last = self.header if reading.header is None else reading.header, list[Sheet]()
        for block in blocks(source, [column.name for column in self.inputs], header):
            sheet = read_new(self, block, reading)
            both = dataclasses.replace(Sheet.joined([*last, sheet]), file_numbers=None)
            both = self.in_recordings(both)
            order, earlier = self._arranged(both), len(both.cells) - len(sheet.cells)
            times = None if order.times is None else order.times[earlier:]
            yield sheet, Arrangement(order.rows[earlier:] - earlier, order.starts[earlier:], times)
            last = [sheet.rows(np.arange(len(sheet.cells))[-OVERLAP:])]

    def _is_in_order(self, source: Source, reading: Reading) -> bool:
        """Return whether each recording's rows lie together, and in their order."""
        latest, ended = None, set[str]()
        for sheet, order in self._blocks(source, reading):
            id, time = self._placing(sheet)
            if (order.rows != np.arange(len(order.rows))).any():
                return False
            if id and time:
                names = pd.unique(sheet.column(id[0]).texts)
                if ended & (set(names) - {latest if names[0] == latest else None}):
                    return False
                latest, ended = names[-1], ended | set(names)
        return True

    def _cases(self, sheet: Sheet, order: Arrangement, before: Sequence[Cells]) -> Cases:
        naming = self.naming(sheet) + [name for names in self._placing(sheet) for name in names]
        self.check_interval(sheet, order)
        sheet, lengths = sheet.rows(order.rows), order.lengths
        cells = self.filled(cells_of(self.inputs, sheet), lengths, before)
        return Cases(inputs=cells, lengths=lengths, sheet=sheet, naming=naming)


def _answer(net: Net, state: PyTree, scores: Array, steps: Array) -> Prediction:
    found = Prediction.of_steps(net.outputs_of(scores), scores, steps)
    return found.replace(is_far=net.is_far(state))


def run_steps(
    net: Net,
    coded: Coded,
    read: Probe = _answer,
    *,
    only: np.ndarray | None = None,
    state: PyTree = None,
    done: int = 0,
) -> tuple[PyTree, PyTree]:
    """Return the last state, and what `read` gives at each step, or at the steps in `only`.

    Steps run in chunks of one size, so that all recordings share compiled code. The first
    recording continues from `state` if `done`, its count of earlier steps, is not 0.
    """
    steps, pieces = 1 + coded.ages, []
    steps[: coded.lengths[0]] += done
    is_kept = np.ones(len(steps), bool) if only is None else np.bincount(only, None, len(steps)) > 0
    state = state if done else net.first_state()
    for start in range(0, len(steps), STEPS_AT_ONCE):
        x, numbers = (a[start : start + STEPS_AT_ONCE] for a in (coded.values, steps))
        spare = STEPS_AT_ONCE - len(x)
        chunk = np.pad(x, ((0, spare), (0, 0))), np.pad(numbers, (0, spare)).astype(np.int32)
        state, found = _chunk(net, state, *chunk, read)
        pieces.append(take(jax.device_get(found), np.flatnonzero(is_kept[start:][: len(x)])))
    return state, jax.tree.map(lambda *parts: np.concatenate(parts), *pieces)


@jax.jit(static_argnums=4)
def _chunk(net: Net, state: PyTree, x: Array, steps: Array, read: Probe) -> tuple[PyTree, PyTree]:
    """Run the net over one chunk, in which step 1 begins a sequence and step 0 is padding."""

    def advance(state: PyTree, step: tuple[Array, Array]) -> tuple[PyTree, PyTree]:
        drive, number = step
        following, scores = net.advance(select(number == 1, net.first_state(), state), drive)
        return select(number > 0, following, state), read(net, following, scores, number)

    return lax.scan(advance, state, (jax.vmap(net.drive)(x.astype(net.dtype)), steps))


def read_sequences(
    source: Sources,
    target: Names | None = None,
    *,
    names: str | None = None,
    sample_rate: float | None = None,
    validation: float | None = None,
    encoding: Encoding | None = None,
    **flags: Any,
) -> Dataset:
    """Read recordings, from a file, a folder or a list of them. A step may have no target.

    A recording ends with its file or its take, where its clock starts again or jumps, and where a
    column that names the recordings changes. `names` is a pattern, such as `{label}/*`, by which
    the end of each path gives columns. `sample_rate` is in Hz, for files that don't show it. The
    other arguments are as for `read_table`, and `flags` may have `id`.
    """
    check_start(encoding, StepEncoding)
    sources, targets, names = training_files(source, target, names, encoding)
    if not targets or (is_recorded(sources[0]) and not names):
        raise no_labels(sources)
    given = flags_of(targets, flags, "columns")
    sheet, roles = read_with_roles(sources, given, "log", encoding)
    clock = Clock.of(sheet, roles.time) if roles.time else None
    id_columns = [*roles.recording, *([roles.group] if roles.group and given.id is None else [])]
    order = arrange(
        sheet,
        id_columns,
        clock,
        cuts=True,
        may_reorder=roles.may_reorder,
        keep_case=given.keep_case,
    )
    if clock:
        check_one_rate(sheet, order, clock)
    sheet, lengths = sheet.rows(order.rows), order.lengths
    if roles.group:
        check_constant(sheet.column(roles.group), order.starts)
    used = sheet.marked(roles.inputs + roles.targets)
    cells, truths = used[: len(roles.inputs)], used[len(roles.inputs) :]
    scored, known = answered(truths)
    if not scored.any():
        raise InputError(f"no row of {sheet.source} has a target")
    if isinstance(encoding, StepEncoding):
        coding = encoding
    else:
        coding = new_encoding(StepEncoding, sheet, given, roles, cells + known)
        plain = tuple(dataclasses.replace(column, gap_flag=False) for column in coding.inputs)
        coding = dataclasses.replace(coding, inputs=plain, holds=True)
    notes = [*order.notes, f"{len(scored):,} steps, of which {scored.sum():,} have a target"]
    sample_rate, rate_notes = sample_rate_of(sheet, clock, order.interval, sample_rate)
    notes += gap_notes(cells) + rate_notes

    cases = Cases(inputs=coding.filled(cells, lengths), lengths=lengths, sheet=sheet)
    owners = np.repeat(np.arange(len(lengths)), lengths)[scored]
    classes = np.zeros(len(owners), int) if coding.real else coding.targets[0].places(known[0])
    pairs = pd.DataFrame({"class": classes, "recording": owners}).drop_duplicates()
    is_measured = any(column.kind == "number" for column in coding.inputs + coding.targets)
    if not is_measured and not listed(given.category):
        is_measured = _are_measured(coding.encode(cases), classes, scored)
        coding = dataclasses.replace(coding, measured=is_measured)
    if coding.measured:
        notes.append(BITS_ARE_MEASURED)
    follows = times = None
    if (
        is_measured
        and roles.group is None
        and validation != 0
        and pairs["class"].value_counts().min() < FEWEST_WHOLE
        and lengths.max() >= LONG_LOG
    ):
        pieces, follows, times = _cut(lengths, scored, classes)
        cases = dataclasses.replace(cases, lengths=pieces)
        validation = SHARE if validation is None else validation
    elif not coding.real and len(truths) == 1 and 1 < len(pairs) == len(lengths) < len(scored):
        is_short = np.median(lengths) < LONG_RECORDING
        if is_short:
            notes.append(SERIES_ARE_BETTER)
    # Whole recordings are held out by their time only if it runs on from one to the next.
    begun = np.unique(order.times[order.starts]) if order.times is not None else ()
    is_dated = roles.may_reorder and len(begun) >= max(FEWEST_TIMES, len(lengths) / 2)
    placing = (id_columns[0] if id_columns else "", *(roles.time or [""]))
    return Dataset.of(
        dataclasses.replace(
            coding,
            placing=placing,
            beat=order.interval,
            clock_unit=clock.suffix if clock else "",
            may_reorder=roles.may_reorder,
            path_names=names,
            takes=roles.takes,
            sample_rate=sample_rate or coding.sample_rate,
        ),
        cases,
        truths,
        is_fitted=encoding is not None,
        validation=validation,
        roles=roles,
        firsts=sheet.rows(np.cumsum(cases.lengths) - cases.lengths),
        by_time=is_dated,
        times=times,
        follows=follows,
        notes=tuple(notes),
    )


def _are_measured(coded: Coded, classes: np.ndarray, scored: np.ndarray) -> bool:
    """Return whether labels last long and don't follow from the input and the previous label."""
    is_long = bool(np.median(coded.lengths) >= LONG_LOG)
    spell = label_duration(classes[:, None], scored, coded.lengths)
    if spell <= (BRIEF_SPELL if is_long else SHORT_SPELL):
        return False
    goes_on = np.diff(np.repeat(np.arange(len(coded.lengths)), coded.lengths)[scored]) == 0
    if not np.diff(classes)[goes_on].any():  # each recording has one label
        return is_long
    steps = pd.DataFrame(np.column_stack([coded.values[scored][1:], classes[:-1]])[goes_on])
    return bool(steps.duplicated().sum() > steps.assign(to=classes[1:][goes_on]).duplicated().sum())


def _cut(
    lengths: np.ndarray, scored: np.ndarray, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut recordings, and return the pieces' lengths, `follows` flags and order in time.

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
    return pieces, follows, kinds.groupby(kinds).rank("first", pct=True).to_numpy()
