"""The files that hold series: the UCR archive's, the .ts format, and long and wide tables."""

import contextlib
import csv
import dataclasses
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from tramjax.errors import InputError
from tramjax.files import PathLike, decoded, read_bytes
from tramjax.io.reading.cells import (
    Cells,
    Decimal,
    decimal_marks_of,
    fold,
    is_gap,
    parse_number,
    typed,
)
from tramjax.io.reading.formats import MAX_TABLE_BYTES, check_cells
from tramjax.io.reading.sheet import Cases, Sheet

LABEL = "label"
LABELS_NAMES = {"label", "labels", "class", "target", "category"}
_STAMPED = re.compile(r"\(([^,()]*),([^,()]*)\)")


class _Line(NamedTuple):
    number: int
    label: str
    channels: list[list[str]]
    stamps: Sequence[Sequence[str]] = ()
    """The time stamp of each value of each channel, if the line has any."""


def from_lines(path: PathLike, decimal: Decimal | None, length: int | None = None) -> Cases:
    """Read a file with a line for each series. Lines of exactly `length` cells have no label."""
    text, encoding = decoded(read_bytes(path, MAX_TABLE_BYTES), path)
    numbered = enumerate(text.split("\n"), 1)
    lines = {number: line for number, line in numbered if line.strip(" \t,;")}
    unmarked = {number: line for number, line in lines.items() if not _is_marked(line)}
    if next(iter(unmarked.values()), "").lstrip().startswith("@"):
        records, classes = _ts(path, unmarked)
    else:
        records, classes = _ucr(path, lines, length), []
    if not records:
        raise InputError(f"{path} is empty: it needs a line for each series")
    series = []
    for number, _, channels, _ in records:
        series.append(_steps(f"{path} line {number}", channels, decimal))
        if series[-1].shape[1] != series[0].shape[1]:
            raise InputError(
                f"{path} line {number} has {series[-1].shape[1]} channels, and the first series "
                f"has {series[0].shape[1]}: give all alike, and end each with its label"
            )
    cells = pd.DataFrame({LABEL: {line.number: line.label for line in records}}, dtype=object)
    sheet = Sheet(source=str(path), cells=cells, declared={LABEL: classes}, text_encoding=encoding)
    return from_arrays(_by_stamps(path, records, series), sheet)


def from_arrays(series: Sequence[np.ndarray], sheet: Sheet) -> Cases:
    """Make cases from an array of (steps, channels) for each row, dropping trailing NaN padding."""
    lengths = np.array([len(np.trim_zeros(~np.isnan(x).all(axis=1), "b")) for x in series])
    if not lengths.all():
        line = sheet.cells.index[lengths.argmin()]
        raise InputError(f"{sheet.source} line {line} has no numbers: correct it, or remove it")
    check_cells(sheet.source, lengths.sum(), series[0].shape[1])
    values = np.vstack([x[:length] for x, length in zip(series, lengths, strict=True)])
    lines = np.repeat(sheet.cells.index.to_numpy(), lengths)
    channels = [Cells(f"channel {n + 1}", column, lines) for n, column in enumerate(values.T)]
    return Cases(inputs=channels, lengths=lengths, sheet=sheet)


def _is_marked(text: str) -> bool:
    """Return whether the text begins as a comment does."""
    return text.lstrip().startswith(("#", "%"))


def _ucr(path: PathLike, lines: dict[int, str], length: int | None) -> list[_Line]:
    """Parse the UCR archive's lines, each of which has a label and then the values."""
    last = max(reversed(lines.values()), key=lambda line: not _is_marked(line), default="").strip()
    separator = next((s for s in "\t;|," if s in re.sub('"[^"]*"', "", last)), None)
    rows = {number: _split(line, separator) for number, line in lines.items()}
    plain = [row for number, row in rows.items() if not _is_marked(lines[number]) and row]
    labels, widths = {row[0].strip() for row in plain}, set(map(len, plain))

    def is_comment(row: list[str]) -> bool:
        """Tell a comment from a label with a #. A commented-out series has a known label."""
        rest = row[0].strip().lstrip("#% ")
        is_series = 2 * sum(bool(decimal_marks_of(cell)) for cell in row[1:]) > max(len(row) - 1, 2)
        is_series &= 2 * len(row) > min(widths, default=0)
        return not is_series or rest in labels or not (rest or len(row) in widths)

    rows = {
        n: row for n, row in rows.items() if row and not (_is_marked(lines[n]) and is_comment(row))
    }
    if len(rows) > 1 and _is_header(*rows.values()):
        del rows[min(rows)]
    if all(len(row) == length for row in rows.values()):
        return [_Line(number, "", [row]) for number, row in rows.items()]
    names = [fold(row[0]) for row in rows.values()]
    if names[-1] in {"total", "totals", "sum"} - set(names[:-1]) and len(names) > 2:
        raise InputError(f"{path} line {max(rows)} looks like a row of totals: delete it")
    return [_Line(number, row[0].strip(), [row[1:]]) for number, row in rows.items()]


def _split(line: str, separator: str | None) -> list[str]:
    if '"' not in line:
        return line.split(separator)
    line = line if separator else line.strip()
    try:
        return next(csv.reader([line], delimiter=separator or " ", skipinitialspace=True))
    except csv.Error:  # a quote that is never closed
        return [line]


def _is_header(first: list[str], *others: list[str]) -> bool:
    """Return whether the first row names the steps by their numbers, times or wavelengths."""

    def values_of(row: list[str]) -> np.ndarray:
        cells = (cell.replace(",", ".") for cell in row[1:] if cell.strip())
        return np.array([parse_number(cell, ".") for cell in cells])

    def is_axis(row: list[str]) -> bool:
        rises = np.diff(values_of(row))
        return len(rises) > 1 and bool((rises > 0).all() or (rises < 0).all())

    name, values = fold(first[0]).lstrip("#% "), values_of(first)
    labels = {fold(row[0]).lstrip("#% ") for row in others}
    if name in LABELS_NAMES - labels:
        return not np.isnan(values).any()
    if not is_axis(first):
        return False
    is_alone = name not in labels and 2 * len(labels) <= len(others)
    is_count = name == "0" and np.array_equal(values, 1 + np.arange(len(values)))  # as by pandas
    if is_alone and np.allclose(np.diff(values, 2), 0):
        return True
    is_long = len(values) > 7 or any((values_of(row) % 1).any() for row in others[:9])
    return (is_alone or is_count) and is_long and not any(map(is_axis, others[:9]))


def _ts(path: PathLike, lines: dict[int, str]) -> tuple[list[_Line], list[str]]:
    """Return a .ts file's series and classes. After the tags, colons part channels and label."""
    tagged = {n: line.split() for n, line in lines.items() if line.lstrip()[0] == "@"}
    tags = {words[0].lower(): words[1:] for words in tagged.values()}
    said = {tag: words[0].lower() for tag, words in tags.items() if words}
    if "@attribute" in tags:
        raise InputError(f"{path} is ARFF: name its class column with --target, or use the .ts")
    if said.get("@targetlabel") == "true":
        raise InputError(f"{path} has a number to predict for each series, and needs a class")
    if "@data" not in tags or not said.keys() & {"@classlabel", "@targetlabel"}:
        raise InputError(f"{path} lacks the line @classLabel or the line @data of a .ts file")
    has_labels, classes = said.get("@classlabel") == "true", tags.get("@classlabel", [])[1:]
    folded, records = set(map(fold, classes)), []
    length = said.get("@serieslength", "") if said.get("@equallength") != "false" else ""
    for number in (number for number in lines if number not in tagged):
        text, place = lines[number], f"{path} line {number}"
        # A time of day has colons too.
        parts = re.split(r":(?![^()]*\))", text) if "(" in text else text.split(":")
        label = parts.pop().strip() if has_labels else ""
        if not parts or not (is_gap(label) or not classes or fold(label) in folded):
            raise InputError(
                f"{place} must end in a colon and one of the labels that @classLabel lists, not "
                f"in {label[-20:]!r}"
            )
        records.append(_Line(number, label, *_ts_cells(place, parts, length)))
        if said.get("@dimensions", "").isdecimal() and len(parts) != int(said["@dimensions"]):
            raise InputError(
                f"{place} has {len(parts)} channels, and @dimensions says "
                f"{said['@dimensions']}: the line may have been cut short"
            )
    return records, classes


def _ts_cells(place: str, parts: list[str], length: str) -> tuple[list[list[str]], list[list[str]]]:
    """Return each channel's values, and their time stamps if they have any."""
    if any("(" in part for part in parts):
        if any(_STAMPED.sub("", part).strip(" \t,?") for part in parts):
            raise InputError(f"{place} must give every value as (time,value), or none")
        pairs = [_STAMPED.findall(part) for part in parts]
        stamps, values = ([[pair[n] for pair in part] for part in pairs] for n in (0, 1))
        return values, stamps
    channels = [part.split(",") for part in parts]
    for cells in channels:
        if length.isdecimal() and int(length) not in (0, len(cells)) and cells != ["?"]:
            raise InputError(
                f"{place} has a channel of {len(cells):,} values, and @seriesLength says {length}: "
                "mend the line, or say `@equalLength false`"
            )
    return channels, []


def _by_stamps(path: PathLike, lines: list[_Line], series: list[np.ndarray]) -> list[np.ndarray]:
    """Put values with one stamp in one step, in order of time.

    If the file has a steady sampling interval, a sample that a series lacks is a gap in it.
    """
    counts = [[len(stamps) for stamps in line.stamps] for line in lines]
    if not any(map(any, counts)):
        return series
    texts = [text.strip(" \t'\"") for line in lines for stamps in line.stamps for text in stamps]
    owners = np.repeat(np.arange(len(lines)), [sum(each) for each in counts])
    channels = np.array(
        [n for each in counts for n, count in enumerate(each) for _ in range(count)]
    )
    stamps = Cells("stamp", np.array(texts, object), np.array([n.number for n in lines])[owners])
    stamps.check_complete()
    times = stamps.seconds() if stamps.words.mean() > 0.5 else stamps.finite_numbers()
    if stamps.has_words:
        stamps.refuse(stamps.words & ("clock" in stamps.dates), "is a time with no date")
        times = (times - times.min()).round(6)  # counted from 1970, they are no finer than that
    placed = pd.DataFrame({"series": owners, "channel": channels, "time": times})
    stamps.refuse(placed.duplicated().to_numpy(), "comes twice in a channel")
    waits = np.concatenate([np.diff(np.unique(its)) for _, its in placed.groupby("series").time])
    interval = waits.min(initial=np.inf)
    ratios = waits / interval
    is_steady = np.allclose(ratios, ratios.round(), atol=0.01) and ratios.sum() <= 2 * len(ratios)
    for n, its in placed.groupby("series"):
        clock, places = np.unique(its.time, return_inverse=True)
        strides = np.diff(clock) / interval if is_steady else np.ones(len(clock) - 1)
        steps = np.append(0, strides.round().cumsum()).astype(int)
        check_cells(f"{path} line {lines[n].number}", steps[-1] + 1, series[n].shape[1])
        values = series[n][its.groupby("channel").cumcount(), its.channel]
        series[n] = np.full((steps[-1] + 1, series[n].shape[1]), np.nan)
        series[n][steps[places], its.channel] = values
    return series


def _steps(place: str, channels: list[list[str]], decimal: Decimal | None) -> np.ndarray:
    """Return an array of (steps, channels). A channel that ends early has gaps from there on."""
    check_cells(place, max(map(len, channels)), len(channels))
    steps = np.full((max(map(len, channels)), len(channels)), np.nan)
    for channel, cells in enumerate(channels):
        has_commas = decimal == "," and any("," in cell for cell in cells)
        steps[: len(cells), channel] = _numbers(place, cells, "," if has_commas else ".")
    return steps


def _numbers(place: str, cells: list[str], decimal: Decimal) -> np.ndarray:
    if decimal == ".":
        with contextlib.suppress(ValueError):  # plain numbers need nothing of ours
            return np.array(cells, float)
    texts = [cell.strip() for cell in cells]
    numbers = np.array([parse_number(text, decimal) for text in texts])
    for text, number in zip(texts, numbers, strict=True):
        if decimal == "." and "," in text:
            raise InputError(
                f"{place}: {text[:40]!r} has a comma; if it is the mark, pass --decimal ,"
            )
        if np.isnan(number) and not is_gap(text):
            raise InputError(
                f"{place}: {text[:40]!r} is not a number. A table with a header needs --target, "
                "and if each row is one step, --id and --time too"
            )
    return numbers


def from_wide(sheet: Sheet, steps: Sequence[str]) -> Cases:
    """Make cases from a table with a row for each series, and a column for each step."""
    values = np.column_stack([cells.finite_numbers(True) for cells in sheet.marked(steps)])
    return from_arrays(list(values.astype(float)[:, :, None]), sheet)


def from_long(
    sheet: Sheet, channels: Sequence[str], lengths: np.ndarray, target: str, keep_case: bool
) -> Cases:
    """Make cases from a table with a row for each step, in order. Any row may hold the label."""
    each = sheet.rows(np.cumsum(lengths) - lengths)
    if sheet.has(target):
        labels = sheet.column(target, sheet.decimal or ".")
        cells = each.cells.assign(**{labels.name: _one_each(labels, lengths, keep_case)})
        each = dataclasses.replace(each, cells=cells)
    return Cases(inputs=sheet.marked(channels), lengths=lengths, sheet=each)


def _one_each(labels: Cells, lengths: np.ndarray, keep_case: bool) -> np.ndarray:
    owners, known = np.repeat(np.arange(len(lengths)), lengths), ~labels.gaps
    first = pd.Series(labels.texts).where(known).groupby(owners).first().fillna("")
    keys = labels.each(lambda text: typed(text, keep_case), object)
    labels.refuse(
        known & (keys != np.array([typed(text, keep_case) for text in first], object)[owners]),
        "differs from the label earlier in its series: give each series one, or for a target at "
        "every step use `train sequence`",
    )
    return first.to_numpy(object)
