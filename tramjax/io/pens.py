"""What a pen drew, as CSV, SVG, PNG or an animated GIF."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from tramjax.errors import InputError
from tramjax.io.files import PathLike, replacing, write_text

SIDE = 480
MOST_FRAMES = 150
INK, TIP = "#0072B2", "#D55E00"


def pen_format(path: PathLike) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".svg", ".png", ".gif"):
        raise InputError(f"can't write {path}: end its name in .csv, .svg, .png or .gif")
    return suffix


def pen_csv(points: np.ndarray) -> str:
    return pd.DataFrame(points, columns=["x", "y"]).to_csv(
        index=False, float_format="%.9g", lineterminator="\n"
    )


def write_pen(path: PathLike, points: np.ndarray) -> None:
    suffix = pen_format(path)
    if suffix in (".csv", ".svg"):
        write_text(path, pen_csv(points) if suffix == ".csv" else _svg(points))
        return
    frames = _frames(points, MOST_FRAMES if suffix == ".gif" else 1)
    moving = {"save_all": True, "append_images": frames[1:], "duration": 50, "loop": 0}
    with replacing(path) as scratch:
        frames[0].save(scratch, **moving if suffix == ".gif" else {})  # type: ignore[arg-type]


def _margin(points: np.ndarray) -> float:
    return 0.05 * float(np.ptp(points, axis=0).max()) or 1.0


def _svg(points: np.ndarray) -> str:
    """A pixel of the picture is one of the drawing. The page grows leftwards only if it must."""
    margin = _margin(points)
    corner = np.where(points.min(axis=0) < 0, points.min(axis=0) - margin, 0)
    width, height = points.max(axis=0) + margin - corner
    line = " ".join(f"{x:.7g},{y:.7g}" for x, y in points)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.7g}" height="{height:.7g}" '
        f'viewBox="{corner[0]:.7g} {corner[1]:.7g} {width:.7g} {height:.7g}">\n'
        f'<polyline fill="none" stroke="{INK}" stroke-width="{margin / 12:.3g}" '
        f'stroke-linejoin="round" points="{line}"/>\n</svg>\n'
    )


def _frames(points: np.ndarray, count: int) -> list[Image.Image]:
    """Drawn at twice the size and shrunk, which smooths the lines."""
    margin = _margin(points)
    extent = np.ptp(points, axis=0) + 2 * margin
    zoom = 2 * SIDE / extent.max()
    placed = (points - points.min(axis=0) + margin) * zoom
    page = Image.new("RGB", (int(extent[0] * zoom), int(extent[1] * zoom)), "white")
    frames, done = [], 0
    for end in np.linspace(0, len(points), min(count, len(points)) + 1)[1:].astype(int):
        ImageDraw.Draw(page).line(placed[max(done - 1, 0) : end].ravel().tolist(), INK, 3)
        frame, (x, y), done = page.copy(), placed[end - 1], end
        ImageDraw.Draw(frame).ellipse((x - 9, y - 9, x + 9, y + 9), TIP)
        frames.append(frame.reduce(2))
    return frames
