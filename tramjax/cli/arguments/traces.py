"""The flags of `trace`."""

from argparse import ArgumentTypeError
from typing import Any

from tramjax.cli.arguments import common
from tramjax.cli.arguments.common import Add, Parser, command, flags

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
    flags(points)("file", _FILE)
    _add_reading(points)("--line N", "which drawing of an .ndjson file, from 1")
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
    add = flags(draw)
    add("model", "a model saved by trace fit --out")
    which = "which to draw, side by side (default: all); a word that is no name is spelt out"
    add("--drawing NAME", which, nargs="+", action="extend")
    add("--steps N", "for each drawing, or the rows of a motion (default: as many as it learnt)")
    common.add_cell(add)
    add("--start X", "each coordinate, in the file's units (default: its start)", nargs="+")
    add("--out PEN", "a .csv, .svg, .png or .gif file (default: CSV on stdout)")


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
    flags(parser)("file", f"{_FILE}. A drawing's name is its file's stem", nargs="+")
    which = "which drawings of an .ndjson file, from 1; several are named STEM-N"
    _add_reading(parser)("--line N", which, nargs="+", action="extend")
    add = flags(parser, "a path that ends")
    add("--motion", "keep the timing, and stop at the end")
    add("--id COLUMN", "the column that names the demonstrations, or none (default: inferred)")
    add("--time COLUMN", "the clock, or none (default: inferred)")
    common.add_missing(add)
    add("--test FILE", "unseen demonstrations (default: a second net leaves one out)")
    add = flags(parser, "the model and the run")
    add("--model", "default elman; mlp has no memory; tram is binary", choices=MODELS)
    add("--rule NAME", "by default bptt, and tram for --model tram; see `tramjax rules`")
    add("--preset", "our recipe, or the Elman post's", choices=("tuned", "post"), default="tuned")
    add("--hidden N", "default 50; with pen lifts or motions, about 64 and up; tram: twice that")
    add("--epochs N", "updates (default: tuned 3,000, post 1,500, motions 2,500, tram 1,000)")
    add("--keep-speed", "keep the pen's speed; don't resample evenly")
    common.add_settings(add, "trace")
    common.add_seeds(add, 1)
    common.add_long_run(add)
    add = flags(parser, "output")
    add("--out MODEL.npz", "save the best model")
    common.add_report(add)


def _add_reading(parser: Parser) -> Add:
    """Add the flags for reading a file, and return a function that adds more of them."""
    reading, add = flags(parser, "reading a file"), flags(parser, "generating a shape")
    which = "which one, from 0 (default: the longest); or all, with the pen up between them"
    reading("--stroke N|all", which, type=_stroke)
    reading("--filled", "take filled shapes' outlines, not stroked lines")
    reading("--columns NAME...", "a table's coordinates")
    common.add_text(reading)
    add("--turns X", "the turns on each side of the shape switch", default=2.5)
    add("--wobble SHARE", "the wobble, as a share of the radius", default=0.03)
    add("--shape-seed S", "the seed of the wobble", default=0)
    return reading


def _stroke(text: str) -> int | str:
    try:
        return "all" if text.lower() == "all" else int(text)
    except ValueError:
        raise ArgumentTypeError(f"give a stroke's number, or all, not {text!r}") from None
