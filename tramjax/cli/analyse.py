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
from tramjax.cli.report import draw, show_table
from tramjax.cli.running import cell_for
from tramjax.cli.runtime import configure
from tramjax.cli.stationary import analyse_smooth
from tramjax.io.automata import read_automaton
from tramjax.io.sheet import read_sheet
from tramjax.tasks.languages import is_binary


def analyse(args: Namespace) -> None:
    configure(1)
    check_outputs(picture=args.plot, inputs=(args.net, args.file, args.against))
    saved = tj.io.load(args.net, cell=cell_for(args.net, args.cell))
    if is_binary(saved.net):
        if args.file:
            raise tj.InputError("a sequence net is analysed on all strings, so it takes no table")
        _automaton(args, saved)
    elif args.against:
        raise tj.InputError("--against is for sequence nets of sign neurons, and this is not one")
    elif isinstance(saved.net, tj.nets.BinaryNet):
        _attractors(args, saved.net, _inputs(args, saved))
    else:
        analyse_smooth(args, saved.net, _inputs(args, saved))


def _inputs(args: Namespace, saved: tj.io.Saved) -> dict[str, Any]:
    """The coded rows to look under, by name."""
    encoding = saved.encoding
    if args.file:
        sheet = read_sheet(args.file, [column.name for column in encoding.inputs])
        names = (f"line {line}" for line in sheet.cells.index)
        return dict(zip(names, encoding.encode_inputs(sheet), strict=True))
    try:
        return encoding.symbols()
    except tj.InputError:
        say("there are too many inputs to try them all, so all are 0; name a table for others")
        return {"all 0": np.zeros(saved.net.sizes.inputs)}


def _attractors(args: Namespace, net: tj.nets.BinaryNet, inputs: dict[str, Any]) -> None:
    table = tj.analysis.attractors(net, np.array(list(inputs.values())))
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
        show_table(table.drop(columns=["pattern", "exact"]).round(4))
    if args.plot:
        from tramjax.plots.nets import basins

        draw(args.plot, (9, 4), args.net, lambda ax: basins(ax, table))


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
            show_table(moves.assign(output=answers).reset_index(names="state"))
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
        draw(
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
