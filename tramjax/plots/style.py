"""What all pictures share."""

from typing import Any

from matplotlib.figure import Figure

from tramjax.errors import InputError
from tramjax.io.files import PathLike, replacing

# Okabe and Ito's palette, which colour-blind readers can tell apart
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", ":", "-.")
FORMATS = ("png", "svg", "pdf")


def line_style(index: int) -> dict[str, Any]:
    return {
        "color": COLOURS[index % len(COLOURS)],
        "linestyle": DASHES[index // len(COLOURS) % len(DASHES)],
    }


def literal(text: object) -> str:
    """A label that matplotlib shows as it is: no TeX, and no hiding behind an underscore."""
    label = str(text).replace("$", r"\$")
    return f" {label}" if label.startswith("_") else label


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def picture_format(path: PathLike) -> str:
    suffix = str(path).rpartition(".")[2].lower()
    if suffix not in FORMATS:
        raise InputError(f"can't write a picture to {path}: end its name in .png, .svg or .pdf")
    return suffix


def save_figure(figure: Figure, path: PathLike) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, format=picture_format(path), dpi=110)
