"""What all pictures share."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tramjax.files import PathLike, picture_format, replacing

# Okabe and Ito's palette, which colour-blind readers can tell apart
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", ":", "-.")
MARKERS = "os^vDx+*"


def line_style(index: int, marked: bool = False) -> dict[str, Any]:
    dash = DASHES[index // len(COLOURS) % len(DASHES)]
    marker = {"marker": MARKERS[index % len(MARKERS)], "mfc": "none"} if marked else {}
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": dash} | marker


def literal(text: object) -> str:
    """Escape a label so that matplotlib neither reads it as TeX nor hides it for a leading `_`."""
    label = str(text).replace("$", r"\$")
    return f" {label}" if label.startswith("_") else label


def new_figure(width: float, height: float, title: str = "") -> Figure:
    figure = Figure(figsize=(width, height), layout="constrained")
    if title:
        figure.suptitle(literal(title), wrap=True)
    return figure


def shared_legend(ax: Axes, side: str = "right", columns: int = 1) -> None:
    """Make this panel's legend the one legend of its figure, on its `right` or `lower` side."""
    ax.legend().remove()
    figure: Any = ax.figure
    figure.legends.clear()
    place = f"outside {side} center"
    figure.legend(*ax.get_legend_handles_labels(), loc=place, ncols=columns, frameon=False)


def save_figure(figure: Figure, path: PathLike) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, format=picture_format(path), dpi=110)
