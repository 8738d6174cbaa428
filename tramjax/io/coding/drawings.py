"""A user's drawing: SVG, Quick Draw, CSV or NumPy points. See docs/guide/drawings.md."""

import dataclasses
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tramjax.errors import InputError, check_range, warn
from tramjax.files import PathLike, check_readable
from tramjax.io.coding.measurements import read_measurements
from tramjax.io.coding.tables import flags_of
from tramjax.io.reading.cells import Cells, Decimal, fold
from tramjax.io.reading.sheet import Sheet, Source, read_sheet
from tramjax.io.reading.svg.document import MAX_BYTES
from tramjax.io.reading.svg.geometry import check_points
from tramjax.io.reading.svg.scene import read_strokes
from tramjax.io.roles import Flags, listed
from tramjax.traces.curves import arc_lengths, as_curve, at, is_box, paced, strokes_of
from tramjax.traces.motion import refuse_wrapped_angles
from tramjax.traces.trace import axes_for

TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")
QUICK_DRAW = (".ndjson", ".jsonl")
FRAME_SPAN = 0.75
"""A box that spans this share of the picture's width or height is a frame."""
MAX_QUICK_DRAW_BYTES, MAX_LINE_BYTES = 8 * 2**30, 16 * 2**20
_FORM = '{"drawing": [[[x0, x1, ...], [y0, y1, ...]], ...]}'
_PEN = re.compile(r"pen|(is|pen)?[ _-]?(down|up|lift|lifted)|pen[ _-]?(state|status)")
BITMAPS = (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".webp", ".tif", ".tiff", ".heic")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Drawing:
    """Strokes in the picture's own pixels, with y down."""

    strokes: list[np.ndarray]
    taken: int
    """The index of the stroke that was asked for, or else of the longest that isn't a frame."""
    filled: bool = False
    """Whether the strokes are the outlines of filled shapes."""
    unread: tuple[str, ...] = ()
    """What else the picture holds, in words: text, images, or filled shapes beside the strokes."""
    axes: tuple[str, ...] | None = None
    """The names of a table's coordinates."""
    period: float | None = None
    """The time between two rows of a motion, if its table has a column of times."""
    notes: tuple[str, ...] = ()
    """How a table was read."""

    @property
    def left_out(self) -> float:
        """The share of the strokes' length that is not in the one taken."""
        lengths = [arc_lengths(stroke)[-1] for stroke in self.strokes]
        return float(1 - lengths[self.taken] / sum(lengths))

    @property
    def points(self) -> np.ndarray:
        return self.strokes[self.taken]

    def describe(self) -> str:
        spans = zip(axes_for(self.points.shape[1], self.axes), self.points.T, strict=True)
        outline = ", the outline of a filled shape" if self.filled else ""
        return (
            f"stroke {self.taken} of {len(self.strokes)}{outline}: {len(self.points):,} points, "
            + ", ".join(f"{name} {axis.min():.4g} to {axis.max():.4g}" for name, axis in spans)
        )


def read_drawing(
    path: PathLike,
    *,
    stroke: int | None = None,
    filled: bool = False,
    decimal: Decimal | None = None,
    line: int | None = None,
    columns: Sequence[str] = (),
) -> Drawing:
    """Read an .svg, .svgz, .ndjson, .csv, .tsv, .txt or .npy file.

    No other file or address is opened.

    Args:
        path: the file.
        stroke: which stroke to take, counted from 0.
        filled: take the outlines of an SVG's filled shapes, though it has stroked ones.
        decimal: a table's decimal mark, where the numbers leave it open.
        line: which drawing of a Quick Draw file to take, counted from 1; by default the first.
        columns: a table's coordinates. By default they are x and y, if it has those and no z; and
            else all its columns of numbers, but for a time.
    """
    source, path = path, Path(path)
    suffix, notes = path.suffix.lower(), tuple[str, ...]()
    if suffix not in QUICK_DRAW:
        check_readable(path, MAX_BYTES)
        if line is not None:
            raise InputError(f"{path} holds one drawing: a line is picked only in an .ndjson file")
    if suffix in BITMAPS:
        raise InputError(
            f"{path} is a bitmap, which has no strokes: draw over it with a vector editor's pen, "
            "and save that as SVG"
        )
    if columns and suffix not in TABLES:
        raise InputError(f"{path} is not a table, so it has no columns to pick")
    left_out: list[str] = []
    axes = None
    if suffix in QUICK_DRAW:
        strokes, filled = _from_quick_draw(path, line), False
    elif suffix == ".npy":
        strokes, filled = _from_numpy(path), False
    elif suffix in TABLES:
        (strokes, axes, notes), filled = _from_table(source, columns, decimal), False
    else:
        strokes, filled, left_out = read_strokes(path, filled)
    check_points(sum(map(len, strokes)))
    if stroke is not None and not 0 <= stroke < len(strokes):
        raise InputError(f"{path} has strokes 0 to {len(strokes) - 1}, so there is no {stroke}")
    taken = _main_stroke(strokes) if stroke is None else stroke
    as_curve(strokes[taken])
    if left_out and stroke is None and is_box(strokes[taken]):
        message = (
            f"the stroke taken looks like a frame, and {path} also holds {' and '.join(left_out)}"
        )
        warn(message)
    return Drawing(
        strokes=strokes, taken=taken, filled=filled, unread=tuple(left_out), axes=axes, notes=notes
    )


def read_motion(
    source: Source,
    *,
    period: float | None = None,
    stroke: int | None = None,
    filled: bool = False,
    line: int | None = None,
    **flags: Any,
) -> Drawing:
    """Read demonstrations for `traces.prepare_motion`, as strokes evenly sampled in time.

    In a table, a column such as `demo` separates them, a clock sets their pace, and every other
    numeric column is a coordinate. An .npy file holds one or several. A picture has no timing, so
    the stroke that `read_drawing` takes (by `stroke`, `filled`, `line`) starts and stops smoothly.

    Args:
        source: a file or a DataFrame.
        period: the sampling interval of the result; by default the table's median one.
        flags: those of `Flags`, such as `columns`, `time`, `id` and `missing`.
    """
    given = flags_of(None, flags, "group", "category", "number")
    suffix = ".csv" if isinstance(source, pd.DataFrame) else Path(source).suffix.lower()
    if suffix not in TABLES:
        columns = listed(given.columns)
        drawing = read_drawing(source, stroke=stroke, filled=filled, line=line, columns=columns)
        if suffix == ".npy":
            return drawing
        return dataclasses.replace(drawing, strokes=[paced(drawing.points)], taken=0)
    table = read_measurements(source, given, "motion")
    axes, is_timed = tuple(column.name for column in table.columns), table.order.times is not None
    times = table.each(
        np.arange(len(table.values)) if table.order.times is None else table.order.times
    )
    deltas = np.concatenate([np.diff(clock) for clock in times])
    interval = (
        (period if is_timed else 1) or float(deltas.sum() and np.median(deltas[deltas > 0])) or 1
    )
    if (deltas <= 0).any():
        raise InputError(f"{table.sheet.source} needs a later time in each row, or --time none")
    check_points(round(deltas.sum() / interval))
    strokes = []
    for number, (clock, rows) in enumerate(zip(times, table.each(table.values), strict=True), 1):
        is_whole = np.isfinite(rows).all(axis=1)
        if 2 * is_whole.sum() <= len(rows):
            raise InputError(
                f"most rows of demonstration {number} in {table.sheet.source} have a gap: fill "
                "them in, or name the coordinates with --columns"
            )
        clock, rows = clock[is_whole], rows[is_whole]
        refuse_wrapped_angles(rows, axes)
        places = np.linspace(clock[0], clock[-1], round((clock[-1] - clock[0]) / interval) + 1)
        strokes.append(at(places, clock, rows))
    return Drawing(
        strokes=strokes,
        taken=0,
        axes=axes,
        period=interval if is_timed else None,
        notes=table.notes,
    )


def _main_stroke(strokes: list[np.ndarray]) -> int:
    """Return the longest stroke's index. Frames and axes that span the picture rank last."""
    extent = np.ptp(np.vstack(strokes), axis=0)

    def merit(index: int) -> tuple[bool, float]:
        points = strokes[index]
        frame = is_box(points) and (np.ptp(points, axis=0) >= FRAME_SPAN * extent).any()
        return not frame, arc_lengths(points)[-1]

    return max(range(len(strokes)), key=merit)


def _from_numpy(path: Path) -> list[np.ndarray]:
    try:
        points = np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        raise InputError(f"{path} is not a NumPy array of numbers ({error})") from None
    return list(map(as_curve, points)) if points.ndim == 3 and len(points) else [as_curve(points)]


def _from_table(
    path: PathLike, columns: Sequence[str], decimal: Decimal | None
) -> tuple[list[np.ndarray], tuple[str, ...] | None, tuple[str, ...]]:
    """Return the strokes, the names of their coordinates, and notes on how they were read."""
    sheet = read_sheet(path, columns or ("x", "y", "stroke"), text=["stroke"], decimal=decimal)
    if columns or sheet.has("z") or not (sheet.has("x") and sheet.has("y")):
        table = read_measurements(
            path, Flags(columns=columns, decimal=decimal, missing="none"), "motion"
        )
        axes = [column.name for column in table.columns]
        for name in axes:
            table.sheet.column(name).check_complete()
        return table.each(table.values), None if axes[0] == "1" else tuple(axes), table.notes
    return _pen_strokes(sheet), None, sheet.notes


def _pen_strokes(sheet: Sheet) -> list[np.ndarray]:
    names, decimal = list(sheet.cells.columns), sheet.decimal_mark(["x", "y"])
    points = np.stack([sheet.column(a, decimal).finite_numbers() for a in "xy"], 1, dtype=float)
    if not sheet.has("stroke"):
        pens = [sheet.column(name, decimal) for name in names if _PEN.fullmatch(fold(name))]
        pens = [pen for pen in pens if len(pen.distinct[1]) > 1]
        return _where_down(points, pens[0]) if pens else [points]
    sheet.column("stroke").check_complete()
    labels = pd.factorize(sheet.column("stroke").texts)[0]
    return np.split(points[np.argsort(labels, kind="stable")], np.cumsum(np.bincount(labels))[:-1])


def _where_down(points: np.ndarray, pen: Cells) -> list[np.ndarray]:
    """Return a stroke for each run of rows in which the pen is down."""
    fix = "number the strokes in a column 'stroke'"
    if re.search("up|lift", fold(pen.name)):
        raise InputError(f"column {pen.name!r} may lift the pen before or after a row: {fix}")
    down = pen.each(lambda text: fold(text) in ("1", "1.0", "true", "yes", "down"))
    up = pen.each(lambda text: fold(text) in ("0", "0.0", "false", "no", "up"))
    pen.refuse(~(down | up), f"doesn't say whether the pen is down: write 1 or 0, or {fix}")
    if not down.any():
        raise InputError(f"column {pen.name!r} never has the pen down")
    return strokes_of(np.column_stack([points, down]))


def _from_quick_draw(path: Path, line: int | None) -> list[np.ndarray]:
    """Read the strokes on one line, by default the first that isn't empty, and no further."""
    check_range("the line", line, 1)
    number = 0
    for number, text in enumerate(_lines(check_readable(path, MAX_QUICK_DRAW_BYTES)), 1):
        if number == line or (line is None and text.strip()):
            return _strokes(text, f"{path} line {number}")
    if line is None:
        raise InputError(f"{path} is empty")
    raise InputError(f"{path} has {number:,} lines, so there is no line {line:,}")


def _lines(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        for number in itertools.count(1):
            text = file.readline(MAX_LINE_BYTES + 1)
            if len(text) > MAX_LINE_BYTES:
                raise InputError(f"{path} line {number} is longer than the limit of 16 MB")
            if not text:
                return
            yield text


def _strokes(text: bytes, place: str) -> list[np.ndarray]:
    if not text.strip():
        raise InputError(f"{place} is empty: pick another")
    try:
        record = json.loads(text.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place} is not one whole record of UTF-8 JSON ({error})") from None
    try:
        # The raw files have a third list, of times.
        axes = [np.array(stroke, float) for stroke in record["drawing"]]
    except (KeyError, TypeError, ValueError, OverflowError):
        axes = []
    if not axes or any(stroke.ndim != 2 or len(stroke) not in (2, 3) for stroke in axes):
        raise InputError(f"{place} is not of the form {_FORM}, with as many x as y")
    strokes = [stroke[:2].T for stroke in axes if stroke.size]
    if not strokes or not np.isfinite(np.vstack(strokes)).all():
        raise InputError(f"{place} has no points, or one that is not a finite number")
    return strokes
