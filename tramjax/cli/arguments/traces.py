"""The flags of `trace`."""

from typing import Any

from tramjax.cli.arguments.common import (
    Parser,
    add_decimal,
    add_report,
    add_seeds,
    add_settings,
    command,
)

MODELS = ("elman", "jordan", "lstm", "gru", "mtrnn", "mlp", "tram")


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
    _add_drawing(points)
    _add_fit(steps)
    draw = command(
        steps,
        "draw",
        "trace.draw",
        "let a saved model draw",
        "Each point is fed back to give the next. They are in the drawing's pixels.",
        "trace draw model.npz --steps 600 --out pen.gif",
    )
    add = draw.add_argument
    add("model", help="a model saved by trace fit --out")
    add("--steps", type=int, metavar="N", help="points to draw (default: as many as it learnt)")
    add("--start", type=float, nargs=2, metavar=("X", "Y"), help="default: the drawing's start")
    add("--out", metavar="PEN", help="a .csv, .svg, .png or .gif file (default: CSV on stdout)")


def _add_fit(steps: Any) -> None:
    parser = command(
        steps,
        "fit",
        "trace.fit",
        "train a net to keep drawing one stroke",
        "The net is then judged by what it draws from 16 new starts, and the verdict says how it "
        "fails, if it does. Ctrl-C keeps the best model so far.",
        "trace fit drawing.svg --out model.npz --plot fit.png",
        "trace fit switch --preset post --epochs 4200 --seeds 8",
    )
    _add_drawing(parser)
    add = parser.add_argument_group("the model and the run").add_argument
    add(
        "--model",
        choices=MODELS,
        default="elman",
        help="default elman; mlp has no memory; tram is binary",
    )
    add(
        "--preset",
        choices=("tuned", "post"),
        default="tuned",
        help="our recipe (default), or the Elman post's",
    )
    add("--hidden", type=int, metavar="N", help="hidden units (default 50; tram 64)")
    add(
        "--epochs",
        type=int,
        metavar="N",
        help="updates (default: tuned 3,000, post 1,500, tram 120)",
    )
    add("--keep-speed", action="store_true", help="keep the pen's speed; don't resample evenly")
    add_settings(add, "trace")
    add_seeds(add, 1)
    add = parser.add_argument_group("output").add_argument
    add("--out", metavar="MODEL.npz", help="save the best model")
    add_report(add)


def _add_drawing(parser: Parser) -> None:
    parser.add_argument(
        "file",
        help="an SVG, CSV or .npy file; or a generated shape: circle, triangle, eight, switch",
    )
    add = parser.add_argument_group("reading a file").add_argument
    add("--stroke", type=int, metavar="N", help="which one, from 0 (default: the longest)")
    add("--filled", action="store_true", help="take filled shapes' outlines, not stroked lines")
    add_decimal(add)
    add = parser.add_argument_group("generating a shape").add_argument
    add("--turns", type=float, default=2.5, help="of switch, on each side (default 2.5)")
    add("--wobble", type=float, default=0.03, help="as a share of the radius (default 0.03)")
    add("--shape-seed", type=int, default=0, metavar="S", help="of the wobble (default 0)")
