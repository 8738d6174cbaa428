"""`tramjax train forecast`."""

import json
from argparse import Namespace

import numpy as np

import tramjax as tj
from tramjax.cli.console import draw, listed, progress_bar, say
from tramjax.cli.problems import check_outputs
from tramjax.cli.rules import parse_settings
from tramjax.cli.runtime import configure
from tramjax.io.models.forecasting import Forecaster, horizons


def train(args: Namespace) -> None:
    configure(1)
    check_outputs(args.out, picture=args.plot, inputs=(args.file,))
    flags = {name: vars(args)[name] for name in ("rate", "cell", "hidden")}
    settings = {k: v for k, v in flags.items() if v is not None} | parse_settings(args.set)
    if args.rule is None and settings.keys() - {"hidden"}:
        raise tj.InputError("--rate, --cell and --set are a rule's: name one with --rule")
    names = ("ahead", "seed", "columns", "ignore", "time", "decimal", "header")
    with progress_bar() as show:
        found = tj.io.fit_forecast(
            args.file,
            args.rule and tj.rules.make_rule(args.rule, **settings),
            hidden=None if args.rule else args.hidden,
            progress=show,
            **{name: vars(args)[name] for name in names},
        )
    if args.out:
        tj.io.save(args.out, found.model)
    say(f"{args.file}: " + "\n  ".join(found.notes))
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
        + " (errors in deviations, on the rows that chose)",
        "error": f"the root mean square, in {unit}, on the last {len(found.truth) // 2:,} rows, "
        f"which chose nothing\n{'ahead':7}{'model':>10}{'linear':>10}{'last value':>12}",
    }
    for ahead in horizons(len(found.errors)):
        net, linear, last = map(number, found.errors.loc[ahead])
        lines["error"] += f"\n{ahead:<7}{net:>10}{linear:>10}{last:>12}"
    if found.diverged:
        lines["diverged"] = (
            f"{max(found.diverged, 0.01):.0%} of the model's forecasts of those rows"
        )
    return lines
