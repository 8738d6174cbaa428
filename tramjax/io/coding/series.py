"""Series of measurements, with one label each."""

import dataclasses
import re
from collections import Counter
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd

from tramjax.errors import InputError
from tramjax.files import PathLike
from tramjax.io.clock import Arrangement, Clock, arrange, changes, check_constant, check_one_rate
from tramjax.io.coding.columns import Column
from tramjax.io.coding.dataset import Dataset, check_classes
from tramjax.io.coding.encoding import Cases, Coded, Encoding, Reading
from tramjax.io.coding.kinds import column_of
from tramjax.io.coding.recorded import RecordedEncoding, no_labels, training_files
from tramjax.io.coding.scales import scale_channel
from tramjax.io.coding.tables import check_start, flags_of, read_with_roles
from tramjax.io.missing import find_codes
from tramjax.io.reading.cells import Cells
from tramjax.io.reading.folders import Sources, is_folder
from tramjax.io.reading.formats import is_recorded
from tramjax.io.reading.recordings import LABEL, from_lines, from_long, from_wide
from tramjax.io.reading.sheet import NamedFile, Sheet, Source, refuse_totals
from tramjax.io.roles import FEWEST_TIMES, Flags, Roles, is_named, listed, sample_rate_of
from tramjax.nets.answers import Head, When
from tramjax.tasks.base import Examples
from tramjax.tasks.labelled import from_series

LENGTH_RATIO = 2
"""A series may be this many times longer or shorter than any in training."""
AMPLITUDE_RATIO = 5
"""The median amplitude of new series may be this many times above or below those in training."""
LOG_ROWS, LOG_SPELL = 500, 20
"""A table that is a log has at least this many rows, and its labels last this long on average."""
FEW_CHANNELS, MOST_CHANNELS = 10, 64


@dataclasses.dataclass(frozen=True, kw_only=True)
class SeriesEncoding(RecordedEncoding):
    """The encoding of series that get one answer each. Each input column is a channel."""

    steps: tuple[str, ...] = ()
    """The names of the steps' columns, in a table with a row for each series."""
    length: int | None = None
    """The length of all training series, if equal. It shows when a line has no label."""
    lengths: tuple[int, ...] = ()
    """The lengths of the shortest and the longest training series."""
    swings: tuple[float, ...] = ()
    """The least and greatest standard deviation of a training series, over its coded channels."""
    by_file: bool = False
    """Whether each file, or each take, is one series, with a row for each step."""
    clock: tuple[str, ...] = ()
    """The columns that gave the time of each step in such a file. They only show its rate."""

    layout: ClassVar[str] = "series"
    noun: ClassVar[str] = "series"
    when: ClassVar[When] = "last step"

    def read(self, source: Sources, reading: Reading) -> Cases:
        target, names = self.targets[0], [column.name for column in self.inputs]
        if self.by_file or self.placing:
            sheet = self.sheet_of(source, reading)
            # A long table needs its clock to order the rows. A file that is one series doesn't.
            time = self.placing[1:] or (self.clock if all(map(sheet.has, self.clock)) else ())
            clock = Clock.of(sheet, time) if time else None
            self.check_clock(clock)
            order = self.arranged(sheet, clock, target.keep_case)
            self.check_interval(sheet, order)
            cases = self.from_steps(sheet, order, names, target.name, target.keep_case)
            cases = dataclasses.replace(cases, naming=[*self.naming(sheet), *cases.naming])
        elif self.steps:
            columns = tuple(Column(name=name, kind="number") for name in self.steps)
            sheet = dataclasses.replace(self, inputs=columns).sheet_of(source, reading)
            cases = dataclasses.replace(from_wide(sheet, self.steps), naming=self.naming(sheet))
        else:
            cases = from_lines(_path(source), reading.decimal or self.decimal, self.length)
            _check_labels(cases.sheet.column(LABEL), target)
        return self.checked(cases)

    def read_file(self, source: Source, reading: Reading) -> Sheet:
        """Read one new file. A row of totals would be taken for a step, and change an answer."""
        sheet = super().read_file(source, reading)
        if not (self.steps or sheet.is_recorded):
            channels = sheet.marked([column.name for column in self.inputs])
            refuse_totals(sheet.source, sheet.columns(channels[0].decimal), channels)
        return sheet

    def arranged(self, sheet: Sheet, clock: Clock | None, keep_case: bool) -> Arrangement:
        """Order the steps by their clock. In a file that is one series, they stay as they are."""
        if self.by_file:
            return arrange(sheet, (), clock, cuts=True, may_reorder=False)
        return arrange(sheet, self.placing[:1], clock, keep_case=keep_case)

    def from_steps(
        self,
        sheet: Sheet,
        order: Arrangement,
        channels: list[str],
        target: str,
        keep_case: bool,
        group: str | None = None,
    ) -> Cases:
        """Gather series from a table with a row for each step."""
        if self.by_file:  # a hole in time is left out of the rate, but doesn't end the series
            order = order._replace(starts=changes(sheet.files))
        if group:
            check_constant(sheet.column(group).rows(order.rows), order.starts)
        cases = from_long(sheet.rows(order.rows), channels, order.lengths, target, keep_case)
        return dataclasses.replace(cases, naming=self.placing[:1])

    def in_recordings(self, sheet: Sheet) -> Sheet:
        return sheet.in_takes() if self.takes or (self.by_file and sheet.has_takes()) else sheet

    def checked(self, cases: Cases) -> Cases:
        """Return the cases, or raise if their channels, lengths or units are unlike training's."""
        source, lengths = cases.sheet.source, cases.lengths
        if len(self.inputs) != len(cases.inputs):
            raise InputError(
                f"the net reads {len(self.inputs)} channels, and the series of {source} have "
                f"{len(cases.inputs)}"
            )
        if not self.lengths:
            return cases
        shortest, longest = self.lengths
        if (odd := (lengths * LENGTH_RATIO < shortest) | (lengths > LENGTH_RATIO * longest)).any():
            if self.naming(cases.sheet):
                source = cases.sheet.column(self.file_column).texts[odd][0]
            raise InputError(
                f"{source} line {cases.sheet.cells.index[odd][0]}: this series has a length "
                f"of {lengths[odd][0]:,} steps, and the net learnt from {_span(*self.lengths)}: "
                "cut or resample it to about that length"
            )
        for column, cells in zip(self.inputs, cases.inputs, strict=True):
            if column.outside(cells, margin=1).mean() > 0.5:
                raise InputError(
                    f"most values of {cells.name!r} in {source} lie far outside those trained on, "
                    f"{column.low:.4g} to {column.high:.4g}: give them in the same units"
                )
        amplitude = np.median(self._amplitudes(cases))
        if (
            amplitude > AMPLITUDE_RATIO * self.swings[1]
            or 0 < AMPLITUDE_RATIO * amplitude < self.swings[0]
        ):
            ratio = amplitude / np.clip(amplitude, self.swings[0], self.swings[1])
            raise InputError(
                f"the series of {source} have {ratio:.2g} times the amplitude of the nearest "
                "trained on: give them in the same units"
            )
        return cases

    def fitted(self, cases: Cases, truths: list[Cells], trained: np.ndarray) -> Self:
        """Return a copy with one scale for each channel, fitted over all its training steps."""
        steps = np.repeat(trained, cases.lengths)
        channels = tuple(map(scale_channel, self.inputs, cases.inputs, [steps] * len(self.inputs)))
        scaled = dataclasses.replace(self, inputs=channels)
        swings, lengths = scaled._amplitudes(cases), cases.lengths
        return dataclasses.replace(
            scaled,
            lengths=(int(lengths.min()), int(lengths.max())),
            swings=(float(swings.min()), float(swings.max()) or 1.0),
        )

    def encode(self, cases: Cases) -> Coded:
        """Encode the channels. Gaps are forward filled, which a stream can also do."""
        pairs = zip(self.inputs, cases.inputs, strict=True)
        values = np.column_stack([c.coded(c.numbers(cells, gaps=True)) for c, cells in pairs])
        if np.isnan(values).any():  # before a channel's first value, its mean stands in
            owner = np.repeat(np.arange(len(cases.lengths)), cases.lengths)
            values = pd.DataFrame(values).groupby(owner).ffill().fillna(0).to_numpy()
        return Coded(values.astype(np.float32), cases.lengths)

    def task(self, coded: Coded, targets: np.ndarray, scored: np.ndarray) -> Examples:
        return from_series(coded.each(), targets, self.groups)

    @classmethod
    def plain(cls, inputs: int, outputs: int, head: Head, bits: bool = False) -> Self:
        """Return an encoding that takes series as they are, with labels from 0."""
        names = (f"channel {n + 1}" for n in range(inputs))
        channels = (Column(name=name, kind="number", clip=None) for name in names)
        label = Column(name=LABEL, kind="category", levels=tuple(map(str, range(max(outputs, 2)))))
        return cls(inputs=tuple(channels), targets=(label,))

    def _amplitudes(self, cases: Cases) -> np.ndarray:
        return np.sqrt([x.var(axis=0, dtype=float).mean() for x in self.encode(cases).each()])


def read_series(
    source: Sources,
    target: str | int | None = None,
    *,
    names: str | None = None,
    sample_rate: float | None = None,
    validation: float | None = None,
    encoding: Encoding | None = None,
    **flags: Any,
) -> Dataset:
    """Read series that have one label each. They may have gaps, and differ in length.

    With `names`, or several files and no `id`, each file or take is a series, with a row for each
    step. One file with no `target` is a .ts file, or has a line for each series with its label
    first, as in the UCR archive. With a `target` it is a table, as for `read_table`.

    Args:
        source: a file, a folder, a list of them, or a DataFrame.
        target: the column of labels. In one table with no `id`, every other column is a step.
        names: a pattern, such as `{label}/*`, by which the end of each path gives columns.
        sample_rate: in Hz, for files that don't show it.
        validation: the share of series to hold out, as for `read_table`.
        encoding: a saved net's encoding, to use in place of a new one.
        flags: those of `Flags`. Where a row is one step, `id` says which series it belongs to,
            `time` may order them, and the other columns are channels.
    """
    check_start(encoding, SeriesEncoding)
    files, targets, names = training_files(source, target, names, encoding)
    given = flags_of(targets, flags, "columns", "category", "number")
    by_file = given.id in (None, "none") and bool(names or len(files) > 1 or is_folder(source))
    if (by_file and not targets) or (is_recorded(files[0]) and not names):
        raise no_labels(files)
    if not targets and listed([given.id, given.group]) + listed(given.ignore):
        raise InputError("a table of series needs a --target, which is its column of labels")
    clock = None
    if not targets:
        cases, roles = from_lines(_path(files), given.decimal), Roles(targets=(LABEL,))
        form = SeriesEncoding(length=None if np.ptp(cases.lengths) else int(cases.lengths[0]))
        sheet = cases.sheet
    else:
        # Codes are looked for in whole channels, below, and not in the columns of single steps.
        missing = listed(given.missing) or "none"
        as_typed = dataclasses.replace(given, missing=missing, category=targets)
        sheet, roles = read_with_roles(files, as_typed, "log" if by_file else "series", None)
        if not by_file and given.id is None and _are_takes(sheet, roles.targets[0]):
            by_file = True
            sheet, roles = read_with_roles(files, as_typed, "log", None)
        cases, form, clock = _from_table(sheet, roles, given, by_file)
    sample_rate, rate_notes = sample_rate_of(sheet, clock, form.beat, sample_rate)
    form = dataclasses.replace(form, path_names=names, takes=roles.takes, sample_rate=sample_rate)
    labels = cases.sheet.column(roles.targets[0], given.decimal or ".")
    codes, notes = find_codes(cases.inputs, listed(given.missing) or ["none"] * sheet.is_recorded)
    labels = labels.blanked(listed(given.missing))
    if labels.gaps.all():
        raise InputError(f"no series of {cases.sheet.source} has a label")
    known, steps = ~labels.gaps, np.repeat(~labels.gaps, cases.lengths)
    channels = [cells.blanked(codes.get(cells.name, ())).rows(steps) for cells in cases.inputs]
    cases = Cases(inputs=channels, lengths=cases.lengths[known], sheet=cases.sheet.rows(known))
    columns = (Column(name=c.name, kind="number", missing=codes.get(c.name, ())) for c in channels)
    form = cast(SeriesEncoding | None, encoding) or dataclasses.replace(
        form,
        inputs=tuple(columns),
        targets=(_classes(labels.rows(known), given.keep_case),),
        header=given.header is not False,
        decimal=given.decimal or form.decimal,
        text_encoding=cases.sheet.named_encoding,
    )
    return Dataset.of(
        form,
        form.checked(cases),
        [labels.rows(known)],
        is_fitted=encoding is not None,
        validation=validation,
        roles=roles,
        firsts=cases.sheet,
        by_time=bool(roles.time)
        and not by_file
        and len(cases.sheet.column(roles.time[0]).distinct[1]) >= FEWEST_TIMES,
        notes=(*notes, *rate_notes, *_notes(cases, labels)),
    )


def _span(shortest: int, longest: int) -> str:
    return f"{shortest:,}" + (f" to {longest:,}" if longest > shortest else "")


def _path(sources: Any) -> PathLike:
    source, *others = sources if isinstance(sources, list) else [sources]
    if others or isinstance(source, NamedFile):
        raise InputError("this net reads one file, which has a line for each series")
    if isinstance(source, pd.DataFrame):
        raise InputError("series in a DataFrame need a target, and a net that was trained on one")
    return source


def _from_table(
    sheet: Sheet, roles: Roles, flags: Flags, by_file: bool
) -> tuple[Cases, SeriesEncoding, Clock | None]:
    """Return the series, an encoding that so far says only how they were read, and their clock."""
    target, names = roles.targets[0], list(roles.inputs)
    placing = (*roles.recording, *roles.time) if roles.recording and not by_file else ()
    is_wide = not (placing or by_file)
    if is_wide and _is_log(sheet.column(target), names):
        raise InputError(
            f"{sheet.source} looks like a continuous log, with a row for each step: use `tramjax "
            f"train sequence` with --target {target!r}. If it holds several series, pass --id; "
            "and if its rows are whole series, shuffle them"
        )
    if target in placing:
        raise InputError(f"{sheet.source} needs a column of labels, and columns of measurements")
    columns = sheet.marked(names)
    strays = _stray_columns(columns) if is_wide else []
    for cells in columns:
        leave_out = f"pass --ignore {cells.name!r}, or --group {cells.name!r}"
        cells.refuse(cells.words, f"is not a number: correct it, or {leave_out}")
        if is_named(cells, "id") or cells.name in strays:
            raise InputError(f"column {cells.name!r} is unlike the measurements: {leave_out}")
    form = SeriesEncoding(
        placing=placing,
        decimal="," if columns[0].decimal == "," else None,
        order=tuple(name for name in sheet.cells.columns if name not in sheet.from_path),
        steps=tuple(names) if is_wide else (),
        by_file=by_file,
        clock=roles.time if by_file else (),
    )
    if is_wide:
        return from_wide(sheet, names), form, None
    clock = Clock.of(sheet, roles.time) if roles.time else None
    order = form.arranged(sheet, clock, flags.keep_case)
    cases = form.from_steps(sheet, order, names, target, flags.keep_case, roles.group)
    if clock is not None:
        check_one_rate(sheet, order, clock)
        form = dataclasses.replace(form, beat=order.interval, clock_unit=clock.suffix)
    return cases, form, clock


def _are_takes(sheet: Sheet, target: str) -> bool:
    """Return whether empty lines split a table into takes, and not just into its classes."""
    classes = len(sheet.column(target).distinct[1])
    return sheet.has_takes([target]) and sheet.in_takes().files[-1] + 1 > classes


def _is_log(labels: Cells, names: list[str]) -> bool:
    """Return whether there are many rows of few columns, and labels that stay the same for long."""
    spells = 1 + int(np.count_nonzero(np.diff(labels.distinct[0])))
    labels_recur = spells > 2 * len(labels.distinct[1])
    is_narrow = len(names) <= FEW_CHANNELS or (len(names) <= MOST_CHANNELS and labels_recur)
    return is_narrow and len(labels.values) >= max(LOG_ROWS, LOG_SPELL * spells)


def _stray_columns(columns: list[Cells]) -> list[str]:
    """Return the columns of a wide table whose values or names suggest they aren't steps."""
    are_whole = [cells.are_whole for cells in columns]
    stems = [re.sub(r"[-+]?\d[\d.,]*", "#", cells.name) for cells in columns]
    stem, count = Counter(stems).most_common(1)[0]
    is_numbered = "#" in stem and count >= 3 and 2 * count > len(columns)
    return [
        cells.name
        for cells, own_stem, is_whole in zip(columns, stems, are_whole, strict=True)
        if (is_numbered and "#" not in own_stem)
        or (is_whole and 4 * sum(are_whole) < len(columns) and len(cells.distinct[1]) > 2)
    ]


def _classes(labels: Cells, keep_case: bool) -> Column:
    numbers, count = labels.numbers, len(labels.distinct[1])
    if count > 2 and 2 * count > len(numbers):
        advice = "a line must begin with its label, or --target must name that column"
        labels.refuse(numbers % 1 > 0, f"is no class: {advice}")
    differ_in_case = len(set(map(str.casefold, labels.declared))) < len(set(labels.declared))
    column = column_of(labels, "category", keep_case or differ_in_case)
    check_classes(column, labels)
    return column


def _notes(cases: Cases, labels: Cells) -> tuple[str, ...]:
    notes = [f"steps: {_span(cases.lengths.min(), cases.lengths.max())}"]
    if gaps := sum(int(np.isnan(cells.numbers).sum()) for cells in cases.inputs):
        notes.append(f"gaps: {gaps:,}, each filled with the value before it")
    if labels.gaps.any():
        line = labels.lines[labels.gaps][0]
        notes.append(f"left out for having no label: {labels.gaps.sum():,}, first on line {line}")
    return tuple(notes)


def _check_labels(labels: Cells, target: Column) -> None:
    """Raise if most labels are unknown numbers, which may be unlabelled lines' first values."""
    strange = (target.places(labels) < 0) & ~np.isnan(labels.numbers)
    if strange.mean() > 0.5:
        labels.refuse(strange, "is no class: begin each line with its label, or with ? for none")
