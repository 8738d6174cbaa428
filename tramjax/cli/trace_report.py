"""What `tramjax trace fit` and `tramjax analyse` say about a trace model."""

import dataclasses
import json
from argparse import Namespace
from pathlib import Path

import numpy as np
from jaxtyping import PyTree

import tramjax as tj
from tramjax.cli.console import say
from tramjax.cli.report import listed, timing
from tramjax.cli.running import cell_for
from tramjax.errors import listing
from tramjax.traces.cycles import cycle, hidden_states
from tramjax.traces.pens import PenNet
from tramjax.traces.repertoire import Drawn, Repertoire
from tramjax.traces.verdicts import Verdict
from tramjax.training.seeds import Runs

Facts = dict[str, PyTree]


def summary_of(
    runs: Runs, verdicts: list[Verdict], trace: Drawn, left_out: dict[str, float]
) -> Facts:
    """`left_out` is the share of each drawing's ink that was not learnt."""
    net, verdict = runs.best.net, verdicts[runs.best_index]
    each = verdict.each or dict.fromkeys(left_out, verdict)
    cycles = {name: _cycle_facts(net, trace, name) for name in each}
    steps = trace.lengths.sum() if isinstance(trace, Repertoire) else len(trace.points)
    return {
        "seeds": len(verdicts),
        "solved": float(np.mean([v.solved for v in verdicts])),
        "scores": [_finite(v.score) for v in verdicts],
        "best_seed": int(runs.seeds[runs.best_index]),
        **_verdict_facts(verdict),
        **(next(iter(cycles.values())) if len(each) == 1 else _NO_CYCLE),
        "points": int(steps),
        "left_out": max(left_out.values()),
        "drawings": {
            name: {"solved": found.solved, **_verdict_facts(found), **cycles[name]}
            | {"left_out": left_out[name]}
            for name, found in each.items()
        },
        "backend": runs.backend,
        "compile_seconds": runs.compile_seconds,
        "run_seconds": runs.run_seconds,
        "interrupted": runs.interrupted,
    }


def in_words(title: str, summary: Facts) -> str:
    seeds, drawings = summary["seeds"], summary["drawings"]
    lines = {}
    if seeds > 1:
        solved = round(summary["solved"] * seeds)
        lines["seeds"] = f"{solved} of {seeds} solved; seed {summary['best_seed']} was chosen"
    lines["verdict"] = summary["verdict"]
    lines["score"] = f"{_score(summary)} (under {summary['goal']:.2f} passes)"
    if summary["period"]:
        lines["cycle"] = _cycle_in_words(summary)
    if summary["left_out"]:
        share = f"{max(summary['left_out'], 0.01):.0%} of the ink"
        if len(drawings) > 1:
            share = f"up to {share} of {listing(n for n in drawings if drawings[n]['left_out'])}"
        lines["left out"] = f"{share}, which is in other strokes; --stroke all learns them too"
    if not (summary["solved"] or summary["interrupted"]):
        lines["try"] = "more --seeds, --epochs or --hidden"
    lines["time"] = timing(summary)
    if len(drawings) == 1:
        return listed(title, lines)
    each = {name: f"{_score(facts)}  {facts['verdict']}" for name, facts in drawings.items()}
    return f"{listed(title, lines)}\n{_by_name('each drawing, with its score', each)}"


def analyse_trace(args: Namespace) -> None:
    """Each drawing's cycle: its period and stability, and a picture of it in hidden space."""
    if args.file or args.against:
        raise tj.InputError("a trace model runs on its own, so it takes no table and no --against")
    saved = tj.io.load_trace(args.net, cell=cell_for(args.net, args.cell))
    net, trace = saved.net, saved.trace
    names = trace.names if isinstance(trace, Repertoire) else (Path(args.net).stem,)
    cycles = {name: _cycle_facts(net, trace, name) for name in names}
    if args.json:
        print(json.dumps({"cycles": cycles}))
    else:
        print(_by_name("the net's cycles", {n: _cycle_in_words(c) for n, c in cycles.items()}))
    if args.plot:
        from tramjax.plots.style import save_figure
        from tramjax.plots.traces import hidden_cycles

        runs = {name: hidden_states(net, trace, name) for name in names}
        save_figure(hidden_cycles(runs, f"{args.net}: its cycles in hidden space"), args.plot)
        say(f"drew {args.plot}")


_NO_CYCLE = {"period": None, "lyapunov": (), "floquet": None}


def _cycle_facts(net: PenNet, trace: Drawn, name: str) -> Facts:
    found = cycle(net, trace, name)
    return dataclasses.asdict(found) | {"floquet": found.floquet}


def _cycle_in_words(facts: Facts) -> str:
    if not facts["period"]:
        return "none: the pen stops, or doesn't repeat itself"
    multipliers = ", ".join(f"{size:.2g}" for size in facts["floquet"])
    return f"{facts['period']:.1f} steps" + (multipliers and f"; Floquet multipliers {multipliers}")


def _verdict_facts(verdict: Verdict) -> Facts:
    score = _finite(verdict.score)
    return {"verdict": str(verdict), "score": score, "goal": verdict.goal, "reach": verdict.reach}


def _by_name(title: str, lines: dict[str, str]) -> str:
    width = max(map(len, lines))
    return "\n".join([title, *(f"  {name:{width}}  {text}" for name, text in lines.items())])


def _score(facts: Facts) -> str:
    return f"{np.inf if facts['score'] is None else facts['score']:.2f}"


def _finite(value: float) -> float | None:
    return value if np.isfinite(value) else None
