"""`tramjax predict`."""

import dataclasses
from argparse import Namespace
from collections import defaultdict

import tramjax as tj
from tramjax.cli.console import draw, in_words, say
from tramjax.cli.problems import check_outputs
from tramjax.cli.runtime import configure
from tramjax.files import to_csv
from tramjax.io.coding.encoding import Reading
from tramjax.io.coding.forecasts import ForecastEncoding
from tramjax.models.model import Model
from tramjax.models.scores import Predictions

MOST_SCORED = 2**20
"""Only this many rows of a recording are scored, so that memory stays bounded."""


def predict(args: Namespace) -> None:
    configure(1)
    reading = Reading(
        decimal=args.decimal,
        header=args.header,
        keep=args.keep,
        labels=args.labels,
        names=args.names,
    )
    check_outputs(picture=args.plot, inputs=(args.net, *args.file, args.labels))
    model = tj.models.load(args.net, args.cell)
    if args.ahead is not None or args.missing or model.encoding.layout == "forecast":
        _look_ahead(model, args)
        return
    if args.plot:
        draw(tj.plots.recording(model, args.file, reading), args.plot)
    rows = unsettled = unfamiliar = scored = 0
    found: dict[str, list[Predictions]] = defaultdict(list)
    for answers in model.stream(args.file, reading):
        frame = answers.frame(args.probabilities)
        print(to_csv(frame).partition("\n")[2] if rows else to_csv(frame), end="")
        if scored == rows < MOST_SCORED:
            try:
                for one in answers.predictions():
                    found[one.column.name].append(dataclasses.replace(one, probabilities=None))
                scored += len(frame)
            except tj.InputError as error:  # the answers stand, whatever ails the true ones
                say(f"warning: no score{' from here on' * bool(rows)}, since {error}")
        rows += len(frame)
        unsettled += int((~answers.prediction.stable).sum())
        unfamiliar += 0 if answers.unfamiliar is None else int(answers.unfamiliar.sum())
    if unsettled:
        say(
            f"warning: the net did not settle on {unsettled} of {rows} rows; they have "
            "stable=False, and their answers are only the last state's"
        )
    if unfamiliar:
        say(
            f"warning: {unfamiliar:,} of {rows:,} rows have unfamiliar=True, so their answers are "
            f"guesses: {_why_unfamiliar(model)}"
        )
    scores = {name: Predictions.joined(parts).score() for name, parts in found.items()}
    within = f" in the first {scored:,} rows" if scored < rows else ""
    for line, score in zip(in_words(scores), scores.values(), strict=True):
        say(f"score on {score['count']:,} known answers{within}: {line}")


def _why_unfamiliar(model: Model) -> str:
    if model.encoding.when == "settled":
        return "a number or a date lies far outside its range in training"
    return "the input is unlike any in training, or a sensor is stuck"


def _look_ahead(model: Model, args: Namespace) -> None:
    options = {
        name: vars(args)[name] for name in ("decimal", "header", "keep", "probabilities", "missing")
    }
    rows = model.predict(args.file, ahead=args.ahead, **options)
    print(to_csv(rows, float_format="%.10g"), end="")
    if args.plot and isinstance(model.encoding, ForecastEncoding):
        past = model.encoding.past(
            args.file[0], Reading(decimal=args.decimal, header=args.header, missing=args.missing)
        )
        draw(tj.plots.continuation(past, rows, args.file[0]), args.plot)
