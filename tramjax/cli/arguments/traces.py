"""The flags of `trace`."""

from argparse import ArgumentTypeError
from collections.abc import Callable
from typing import Any

from tramjax.cli.arguments.common import (
    Parser,
    add_cell,
    add_long_run,
    add_missing,
    add_report,
    add_seeds,
    add_settings,
    add_text,
    command,
)

MODELS = ("elman", "jordan", "lstm", "gru", "mtrnn", "mlp", "tram")
_FILE = "an SVG, .ndjson, CSV or .npy file; or a generated shape: circle, triangle, eight, switch"


def add_trace(steps: Any) -> None:
    points = command(
        steps,
        "points",
        "trace.points",
        "print a drawing's strokes as CSV",
        "The columns are stroke, x and y: in pen order, in the picture's own pixels, with y down. "
        "It says on stderr which stroke `trace fit` would take.",
        "trace points drawing.svg > points.csv",
    )
    points.add_argument("file", help=_FILE)
    _add_reading(points)(
        "--line", type=int, metavar="N", help="which drawing of an .ndjson file, from 1"
    )
    _add_fit(steps)
    draw = command(
        steps,
        "draw",
        "trace.draw",
        "let a saved model draw",
        "Each point is fed back to give the next. They are in the drawing's pixels. A model with "
        "pen lifts gives the points at which the pen is down, and numbers their strokes.",
        "trace draw model.npz --steps 600 --out pen.gif",
        "trace draw reach.npz --start 0.4 -0.1 0.2",
        "trace draw letters.npz --drawing T R A M --out word.svg",
    )
    add = draw.add_argument
    add("model", help="a model saved by trace fit --out")
    add(
        "--drawing",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="which to draw, side by side (default: all); a word that is no name is spelt out",
    )
    add(
        "--steps",
        type=int,
        metavar="N",
        help="for each drawing, or the rows of a motion (default: as many as it learnt)",
    )
    add_cell(add)
    add(
        "--start",
        type=float,
        nargs="+",
        metavar="X",
        help="a number for each coordinate, in the file's units (default: its start)",
    )
    add("--out", metavar="PEN", help="a .csv, .svg, .png or .gif file (default: CSV on stdout)")


def _add_fit(steps: Any) -> None:
    parser = command(
        steps,
        "fit",
        "trace.fit",
        "train a net to keep drawing a stroke or several drawings, or to follow a motion",
        "The net is then judged by what it draws from new starts, and the verdict says how it "
        "fails, if it does. Ctrl-C keeps the best model so far.",
        "trace fit drawing.svg --out model.npz --plot fit.png",
        "trace fit A.svg B.svg C.svg --stroke all --out letters.npz",
        "trace fit reach.csv --motion --out reach.npz --plot reach.png",
        "trace fit cat.ndjson --line 3 --stroke all",
        "trace fit switch --preset post --epochs 4200 --seeds 8",
    )
    parser.add_argument("file", nargs="+", help=f"{_FILE}. A drawing's name is its file's stem")
    _add_reading(parser)(
        "--line",
        type=int,
        nargs="+",
        action="extend",
        metavar="N",
        help="which drawings of an .ndjson file, from 1; several are named STEM-N",
    )
    add = parser.add_argument_group("a path that ends").add_argument
    add("--motion", action="store_true", help="keep the timing, and stop at the end")
    add("--id", metavar="COLUMN", help="what parts the demonstrations, or none (default: inferred)")
    add("--time", metavar="COLUMN", help="the clock, or none (default: inferred)")
    add_missing(add)
    add("--test", metavar="FILE", help="unseen demonstrations (default: a twin net leaves one out)")
    add = parser.add_argument_group("the model and the run").add_argument
    add("--model", choices=MODELS, help="default elman; mlp has no memory; tram is binary")
    add_cell(add)
    add(
        "--rule",
        metavar="NAME",
        help="by default bptt, and tram for --model tram; see `tramjax rules`",
    )
    add(
        "--preset",
        choices=("tuned", "post"),
        default="tuned",
        help="our recipe (default), or the Elman post's",
    )
    add(
        "--hidden",
        type=int,
        metavar="N",
        help="hidden units (default 50; with pen lifts or motions, about 64 and up; tram: twice)",
    )
    add(
        "--epochs",
        type=int,
        metavar="N",
        help="updates (default: tuned 3,000, post 1,500, motions 2,500, tram 1,000)",
    )
    add("--keep-speed", action="store_true", help="keep the pen's speed; don't resample evenly")
    add_settings(add, "trace")
    add_seeds(add, 1)
    add_long_run(add)
    add = parser.add_argument_group("output").add_argument
    add("--out", metavar="MODEL.npz", help="save the best model")
    add_report(add)


def _add_reading(parser: Parser) -> Callable[..., object]:
    """Returns what adds another flag to those for reading a file."""
    reading = parser.add_argument_group("reading a file").add_argument
    reading(
        "--stroke",
        type=_stroke,
        metavar="N|all",
        help="which one, from 0 (default: the longest); or all, with the pen up between them",
    )
    reading("--filled", action="store_true", help="take filled shapes' outlines, not stroked lines")
    reading("--columns", nargs="+", default=[], metavar="NAME", help="a table's coordinates")
    add_text(reading)
    add = parser.add_argument_group("generating a shape").add_argument
    add("--turns", type=float, default=2.5, help="of switch, on each side (default 2.5)")
    add("--wobble", type=float, default=0.03, help="as a share of the radius (default 0.03)")
    add("--shape-seed", type=int, default=0, metavar="S", help="of the wobble (default 0)")
    return reading


def _stroke(text: str) -> int | str:
    try:
        return "all" if text.lower() == "all" else int(text)
    except ValueError:
        raise ArgumentTypeError(f"give a stroke's number, or all, not {text!r}") from None
