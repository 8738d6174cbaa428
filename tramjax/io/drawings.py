"""A user's drawing: SVG, CSV or NumPy points. See docs/traces.md."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd

from tramjax.errors import InputError, listing
from tramjax.io.columns import check_complete, refuse
from tramjax.io.files import PathLike, check_readable
from tramjax.io.numbers import Decimal, decimal_mark, parse_number, parse_numbers
from tramjax.io.sheet import fold, read_sheet
from tramjax.io.svg.document import MAX_BYTES
from tramjax.io.svg.geometry import check_points
from tramjax.io.svg.scene import MAX_POINTS
from tramjax.io.svg.strokes import read_strokes
from tramjax.traces.curves import arc_lengths, as_curve


@dataclasses.dataclass(frozen=True, kw_only=True)
class Drawing:
    """Strokes in the picture's own pixels, with y down."""

    strokes: list[np.ndarray]
    taken: int
    """The stroke that was asked for; else the longest that isn't a frame."""
    filled: bool = False
    """Whether the strokes are the outlines of filled shapes."""

    @property
    def points(self) -> np.ndarray:
        return self.strokes[self.taken]

    def describe(self) -> str:
        (left, top), (right, bottom) = self.points.min(axis=0), self.points.max(axis=0)
        outline = ", the outline of a filled shape" if self.filled else ""
        return (
            f"stroke {self.taken} of {len(self.strokes)}{outline}: {len(self.points):,} points, "
            f"x {left:.4g} to {right:.4g}, y {top:.4g} to {bottom:.4g}"
        )


def read_drawing(
    path: PathLike,
    *,
    stroke: int | None = None,
    filled: bool = False,
    decimal: Decimal | None = None,
) -> Drawing:
    """Read an .svg, .svgz, .csv, .tsv, .txt or .npy file. No other file or address is opened.

    Args:
        path: the file.
        stroke: which stroke to take, counted from 0.
        filled: take the outlines of an SVG's filled shapes, though it has stroked ones.
        decimal: a table's decimal mark, where the numbers leave it open.
    """
    path = check_readable(path, MAX_BYTES)
    suffix = path.suffix.lower()
    if suffix == ".npy":
        strokes, filled = [_from_numpy(path)], False
    elif suffix in (".csv", ".tsv", ".txt"):
        strokes, filled = _from_table(path, decimal), False
    else:
        strokes, filled = read_strokes(path, filled)
    check_points(sum(map(len, strokes)), MAX_POINTS)
    if stroke is not None and not 0 <= stroke < len(strokes):
        raise InputError(f"{path} has strokes 0 to {len(strokes) - 1}, so there is no {stroke}")
    taken = _main_stroke(strokes) if stroke is None else stroke
    as_curve(strokes[taken])
    return Drawing(strokes=strokes, taken=taken, filled=filled)


def _main_stroke(strokes: list[np.ndarray]) -> int:
    """Pages, frames and axes are upright lines that span the picture, so they come last."""
    extent = np.ptp(np.vstack(strokes), axis=0)

    def merit(index: int) -> tuple[bool, float]:
        points = strokes[index]
        edges = np.isclose(points, points.min(axis=0)) | np.isclose(points, points.max(axis=0))
        frame = edges.any(axis=1).all() and (np.ptp(points, axis=0) >= 0.75 * extent).any()
        return not frame, arc_lengths(points)[-1]

    return max(range(len(strokes)), key=merit)


def _from_numpy(path: Path) -> np.ndarray:
    try:
        points = np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        raise InputError(f"{path} is not a NumPy array of numbers ({error})") from None
    return as_curve(points)


def _from_table(path: Path, decimal: Decimal | None) -> list[np.ndarray]:
    sheet = read_sheet(path, ("x", "y"), least_columns=2)
    names = list(sheet.cells.columns)
    if len(names) == 2 and all(
        np.isfinite([parse_number(n, m) for m in (".", ",")]).any() for n in names
    ):
        sheet = read_sheet(path, (), header=("x", "y"))
    elif not {"x", "y"} <= set(map(fold, names)):
        raise InputError(f"{path} needs columns named x and y; it has {listing(names)}")
    columns = [sheet.find("x"), sheet.find("y")]
    decimal = decimal or decimal_mark(sheet, columns)
    axes = []
    for name in columns:
        check_complete(sheet.cells[name])
        axes.append(parse_numbers(sheet.cells[name], decimal))
        refuse(sheet.cells[name], ~np.isfinite(axes[-1]), "is not a number: correct it")
    points = np.column_stack(axes)
    if "stroke" not in map(fold, names):
        return [points]
    check_complete(sheet.cells[sheet.find("stroke")])
    labels = pd.factorize(sheet.cells[sheet.find("stroke")])[0]
    return np.split(points[np.argsort(labels, kind="stable")], np.cumsum(np.bincount(labels))[:-1])
