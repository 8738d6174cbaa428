"""`tramjax train forecast`."""

import json
from argparse import Namespace

import numpy as np

import tramjax as tj
from tramjax.cli.console import draw, listed, progress_bar, say, say_notes
from tramjax.cli.problems import check_outputs
from tramjax.cli.rules import parse_settings
from tramjax.cli.runtime import configure
from tramjax.models.forecasting import Forecaster, horizons

HEADINGS = ("model", "linear", "last season", "last value")


def train(args: Namespace) -> None:
    configure(1)
    check_outputs(args.out, picture=args.plot, inputs=(args.file,))
    flags = {name: vars(args)[name] for name in ("rate", "cell", "hidden")}
    settings = {k: v for k, v in flags.items() if v is not None} | parse_settings(args.set)
    if args.rule is None and settings.keys() - {"hidden"}:
        raise tj.InputError("--rate, --cell and --set are a rule's: name one with --rule")
    names = ("ahead", "seed", "columns", "ignore", "time", "missing", "decimal", "header")
    with progress_bar() as show:
        found = tj.models.fit_forecast(
            args.file,
            args.rule and tj.rules.make_rule(args.rule, **settings),
            hidden=None if args.rule else args.hidden,
            progress=show,
            **{name: vars(args)[name] for name in names},
        )
    if args.out:
        tj.models.save(args.out, found.model)
    say_notes(f"{args.file}: {found.notes[0]}", found.notes[1:])
    title = f"{args.file}, {found.model.configuration['net']} {found.model.net.sizes}"
    print(_as_json(found) if args.json else listed(title, _in_words(found)))
    if args.out:
        say(f"saved {args.out}")
    if args.plot:
        draw(tj.plots.forecast(found, title), args.plot)


def _as_json(found: Forecaster) -> str:
    """An error that is infinite is null."""
    tables = {"errors": found.errors.reset_index(), "tried": found.tried}
    facts = {name: json.loads(table.to_json(orient="records")) for name, table in tables.items()}
    rest = {"chosen": found.model.configuration, "diverged": found.diverged, "notes": found.notes}
    return json.dumps(facts | rest)


def _in_words(found: Forecaster) -> dict[str, str]:
    def number(value: float) -> str:
        return "diverged" if np.isinf(value) else "-" if np.isnan(value) else f"{value:.3g}"

    chosen = {k: v for k, v in found.model.configuration.items() if k not in ("task", "net")}
    best = found.tried.groupby("net", sort=False).error.min()
    unit = "deviations" if found.truth.shape[1] > 1 else "the column's unit"
    lines = {
        "settings": ", ".join(f"{name} {value:g}" for name, value in chosen.items())
        or "the rule's",
        "tried": "; ".join(f"{name} {number(error)}" for name, error in best.items())
        + " (errors in standard deviations, on the validation rows)",
        "error": f"the root mean square, in {unit}, on a test set of the last "
        f"{len(found.truth) // 2:,} rows\n{'ahead':7}" + "".join(f"{h:>13}" for h in HEADINGS),
    }
    for ahead in horizons(len(found.errors)):
        cells = (f"{number(error):>13}" for error in found.errors.loc[ahead])
        lines["error"] += f"\n{ahead:<7}" + "".join(cells)
    if found.diverged:
        share = max(found.diverged, 0.01)
        lines["warning"] = f"{share:.0%} of its forecasts of those rows go far beyond any number"
    return lines
