"""`tramjax analyse`."""

import dataclasses
import json
from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

import tramjax as tj
from tramjax.cli.console import say
from tramjax.cli.problems import check_outputs
from tramjax.cli.runtime import configure
from tramjax.io.automata import read_automaton
from tramjax.io.sheet import read_sheet

MOST_LINES = 60


def analyse(args: Namespace) -> None:
    configure(1)
    check_outputs(picture=args.plot, inputs=(args.net, args.file, args.against))
    saved = tj.io.load(args.net)
    if isinstance(saved.net, tj.nets.SequenceNet):
        if args.file:
            raise tj.InputError("a sequence net is analysed on all strings, so it takes no table")
        _automaton(args, saved)
    elif args.against:
        raise tj.InputError("--against is for sequence nets, and this net settles on a point")
    else:
        _attractors(args, saved)


def _attractors(args: Namespace, saved: Any) -> None:
    encoding = saved.encoding
    if args.file:
        sheet = read_sheet(args.file, [column.name for column in encoding.inputs])
        inputs = dict(
            zip(
                map("line {}".format, sheet.cells.index), encoding.encode_inputs(sheet), strict=True
            )
        )
    else:
        try:
            inputs = encoding.symbols()
        except tj.InputError:
            say("there are too many inputs to try them all, so all are 0; name a table for others")
            inputs = {"all 0": np.zeros(saved.net.input.shape[1])}
    table = tj.analysis.attractors(saved.net, np.array(list(inputs.values())))
    table.insert(1, "input", np.array(list(inputs))[table.pattern])
    counts = {
        "fixed_points": int((table.period == 1).sum()),
        "cycles": int((table.period > 1).sum()),
    }
    if args.json:
        print(json.dumps(counts | {"attractors": table.to_dict("records")}))
    else:
        how = "all states" if table.exact.all() else "256 random states"
        print("fixed points: {fixed_points:,}; cycles: {cycles:,};".format(**counts), end=" ")
        print(f"inputs tried: {len(inputs):,}, each from {how}")
        _show(table.drop(columns=["pattern", "exact"]).round(4))
    if args.plot:
        from tramjax.plots.nets import basins

        _draw(args.plot, (9, 4), args.net, lambda ax: basins(ax, table))


def _automaton(args: Namespace, saved: Any) -> None:
    name = args.against or saved.configuration.get("language")
    delay = saved.configuration.get("delay", 3) if args.delay is None else args.delay
    wanted = None
    if name:
        wanted = (
            read_automaton(name)
            if name.lower().endswith(".json")
            else tj.tasks.automaton(name, delay=delay)
        )
    symbols = (
        {str(n): x for n, x in enumerate(wanted.symbols)} if wanted else saved.encoding.symbols()
    )
    limit = {"most_states": args.most_states}
    found = tj.analysis.automaton_of(
        saved.net, list(symbols.values()), groups=saved.encoding.groups, **limit
    )
    proof = wanted and tj.analysis.prove(saved.net, wanted, **limit)
    answers = _answers(found, saved.encoding) if found else []
    if args.json:
        parts = {"automaton": found, "proof": proof}
        facts = {"states": found and len(found.transitions), "against": name}
        print(json.dumps(facts | {k: v and dataclasses.asdict(v) for k, v in parts.items()}))
    else:
        if found:
            print(f"the minimal automaton has {len(found.transitions):,} states, and starts in 0")
            moves = pd.DataFrame(found.transitions, columns=[f"on {s}" for s in symbols])
            _show(moves.assign(output=answers).reset_index(names="state"))
        else:
            print(
                f"the net reaches over {args.most_states:,} states, so its automaton was not built"
            )
        if proof:
            print(_verdict(proof, name, args.most_states))
    if args.plot:
        if not found:
            raise tj.InputError("there is no automaton to draw: raise --most-states")
        side = 5 + 0.3 * min(len(found.transitions), 40)
        title = f"{args.net}: the minimal automaton. A state shows its output."
        _draw(
            args.plot,
            (side, side),
            title,
            lambda ax: tj.plots.automaton(ax, found, list(symbols), answers),
        )


def _answers(machine: Any, encoding: Any) -> list[str]:
    names = encoding.decode(np.array(machine.outputs)).astype(str).agg(" ".join, axis=1)
    return list(names.where(np.any(machine.outputs, axis=1), "none"))


def _verdict(proof: Any, name: str, most: int) -> str:
    if proof.proved:
        return f"proved: it agrees with {name} on every string ({proof.states:,} pairs of states)"
    if proof.counterexample:
        return f"refuted: it differs from {name} after {' '.join(map(str, proof.counterexample))}"
    return f"not proved: no difference from {name} within the limit of {most:,} pairs of states"


def _show(table: pd.DataFrame) -> None:
    print(table.head(MOST_LINES).to_string(index=False, max_colwidth=40))
    if len(table) > MOST_LINES:
        print(f"and {len(table) - MOST_LINES:,} more rows, which --json gives")


def _draw(path: str, size: tuple[float, float], title: str, plot: Any) -> None:
    from tramjax.plots.style import literal, new_figure, save_figure

    figure = new_figure(*size)
    figure.suptitle(literal(title))
    plot(figure.subplots())
    save_figure(figure, path)
    say(f"drew {path}")
