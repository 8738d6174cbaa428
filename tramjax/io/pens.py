"""What a pen drew, as CSV, SVG, PNG or an animated GIF. The pen is up between two strokes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from tramjax.errors import InputError
from tramjax.files import FileKind, PathLike, replacing, to_csv, write_text
from tramjax.traces.trace import axes_for

SIDE = 480
MOST_FRAMES = 150
FRAME_MS, LAST_FRAME_MS = 50, 1500
INK, TIP = "#0072B2", "#D55E00"
DRAWN = FileKind("a drawing as tramjax left it")


def pen_csv(
    strokes: Sequence[np.ndarray],
    first_number: int | None = None,
    axes: Sequence[str] | None = None,
    period: float | None = None,
) -> str:
    """Return the points as CSV. `first_number` adds a `stroke` column, and `period` a `time`."""
    points = np.vstack(strokes)
    table = pd.DataFrame(points, columns=axes_for(points.shape[1], axes))
    if first_number is not None:
        table.insert(0, "stroke", first_number + _numbers(strokes))
    if period is not None:
        table.insert(0, "time", period * np.arange(len(table)), allow_duplicates=True)
    return to_csv(table, float_format="%.9g")


def write_pen(path: PathLike, strokes: Sequence[np.ndarray], **columns: Any) -> None:
    """Write the strokes in the format that the path's suffix names. `columns` go to `pen_csv`."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".svg", ".png", ".gif"):
        raise InputError(f"can't write {path}: end its name in .csv, .svg, .png or .gif")
    if suffix == ".csv":
        write_text(path, pen_csv(strokes, **columns), DRAWN)
        return
    if strokes[0].shape[1] != 2:
        raise InputError(
            f"a picture needs two coordinates, not {strokes[0].shape[1]}: write a .csv"
        )
    if suffix == ".svg":
        write_text(path, _svg(strokes), DRAWN)
        return
    first, *rest = _frames(strokes, MOST_FRAMES if suffix == ".gif" else 1)
    with replacing(path) as scratch:
        if rest:
            durations = [FRAME_MS] * len(rest) + [LAST_FRAME_MS]
            first.save(scratch, save_all=True, append_images=rest, duration=durations, loop=0)
        else:
            first.save(scratch)


def _numbers(strokes: Sequence[np.ndarray]) -> np.ndarray:
    """Return the number of each point's stroke."""
    return np.repeat(np.arange(len(strokes)), [len(stroke) for stroke in strokes])


def _margin(points: np.ndarray) -> float:
    return 0.05 * float(np.ptp(points, axis=0).max()) or 1.0


def _svg(strokes: Sequence[np.ndarray]) -> str:
    """Return SVG in the drawing's own pixels. The page starts at the origin if it can."""
    points = np.vstack(strokes)
    margin = _margin(points)
    corner = np.where(points.min(axis=0) < 0, points.min(axis=0) - margin, 0)
    width, height = points.max(axis=0) + margin - corner
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" '
        f'width="{width:.7g}" height="{height:.7g}" '
        f'viewBox="{corner[0]:.7g} {corner[1]:.7g} {width:.7g} {height:.7g}">'
    ]
    for stroke in strokes:
        shown = stroke if len(stroke) > 1 else stroke.repeat(2, axis=0)  # one point shows no dot
        line = " ".join(f"{x:.7g},{y:.7g}" for x, y in shown)
        lines.append(
            f'<polyline fill="none" stroke="{INK}" stroke-width="{margin / 12:.3g}" '
            f'stroke-linejoin="round" stroke-linecap="round" points="{line}"/>'
        )
    return "\n".join([*lines, "</svg>\n"])


def _frames(strokes: Sequence[np.ndarray], count: int) -> list[Image.Image]:
    """Return up to `count` frames, drawn at twice the size and shrunk to smooth the lines."""
    points, numbers = np.vstack(strokes), _numbers(strokes)
    margin = _margin(points)
    extent = np.ptp(points, axis=0) + 2 * margin
    zoom = 2 * SIDE / max(extent[0] / 2, extent[1])  # a word may be twice as wide
    placed = (points - points.min(axis=0) + margin) * zoom
    page = Image.new("RGB", (int(extent[0] * zoom), int(extent[1] * zoom)), "white")
    frames, done = [], 0
    for end in np.linspace(0, len(points), min(count, len(points)) + 1)[1:].astype(int):
        new = slice(max(done - 1, 0), end)
        for line in np.split(placed[new], np.flatnonzero(np.diff(numbers[new])) + 1):
            ImageDraw.Draw(page).line(line.ravel().tolist(), INK, 4)
            _dot(page, line[-1], 2, INK)
        frame, done = page.copy(), end
        _dot(frame, placed[end - 1], 9, TIP)
        frames.append(frame.reduce(2))
    return frames


def _dot(page: Image.Image, centre: np.ndarray, radius: int, colour: str) -> None:
    ImageDraw.Draw(page).ellipse([*(centre - radius), *(centre + radius)], colour)
