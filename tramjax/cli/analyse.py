"""`tramjax analyse`."""

import json
from argparse import Namespace
from pathlib import Path

import tramjax as tj
from tramjax.analysis.models import Machine
from tramjax.analysis.proofs import has_automaton
from tramjax.cli.console import draw, say
from tramjax.cli.problems import check_outputs
from tramjax.cli.runtime import configure
from tramjax.io.reading.automata import DOT_FILE, DOT_SUFFIXES

MOST_LINES = 60


def analyse(args: Namespace) -> None:
    configure(1)
    if args.out is not None and Path(args.out).suffix.lower() not in DOT_SUFFIXES:
        raise tj.InputError(f"an automaton is written as DOT, so end {args.out!r} in .dot")
    inputs = (args.net, args.file, args.against)
    check_outputs(args.out, picture=args.plot, inputs=inputs, kind=DOT_FILE)
    model = tj.models.load(args.net, cell=args.cell)
    if args.out and not has_automaton(model.net):
        raise tj.InputError("--out saves an automaton, which only a sequence net of signs has")
    found = tj.analysis.analyse(
        model, args.file, against=args.against, delay=args.delay, most_states=args.most_states
    )
    if args.json:
        print(json.dumps(found.facts))
    else:
        print(found.headline)
        if len(found.table):
            print(found.table.head(MOST_LINES).to_string(index=False, max_colwidth=40))
        if len(found.table) > MOST_LINES:
            print(f"and {len(found.table) - MOST_LINES:,} more rows, which --json gives")
    for note in found.notes:
        (say if args.json else print)(note)
    if args.out and isinstance(found, Machine):
        found.save(args.out)
        say(f"saved {args.out}")
    if args.plot:
        draw(tj.plots.findings(found, args.net), args.plot)
