"""`tramjax trace`."""

import dataclasses
import json
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import tramjax as tj
from tramjax.cli.console import progress_bar, say
from tramjax.cli.problems import check_outputs
from tramjax.cli.report import listed, timing
from tramjax.cli.rules import parse_settings
from tramjax.cli.runtime import configure
from tramjax.io.pens import pen_csv, pen_format, write_pen
from tramjax.settings import check_names
from tramjax.traces.shapes import NAMES


def points(args: Namespace) -> None:
    drawing = _drawing(args)
    numbers = range(len(drawing.strokes)) if args.stroke is None else [args.stroke]
    table = pd.DataFrame(np.vstack([drawing.strokes[n] for n in numbers]), columns=["x", "y"])
    table.insert(0, "stroke", np.repeat(numbers, [len(drawing.strokes[n]) for n in numbers]))
    print(table.to_csv(index=False, float_format="%.9g", lineterminator="\n"), end="")


def fit(args: Namespace) -> None:
    from tramjax.traces.choice import judged

    configure(args.seeds)
    check_outputs(args.out, picture=args.plot, inputs=(args.file,))
    flags = {name: getattr(args, name) for name in ("model", "hidden", "epochs", "rate")}
    settings = {k: v for k, v in flags.items() if v is not None} | parse_settings(args.set)
    check_names("trace fit", settings, tj.traces.Fit)
    rule = tj.traces.Fit(**settings)
    trace = tj.traces.prepare(_drawing(args).points, preset=args.preset, keep_speed=args.keep_speed)
    if trace.laps > 1:
        say(f"it has few laps, so it is repeated {trace.laps} times, with a line across any gap")
    with progress_bar() as show:
        runs = tj.train_seeds(
            trace,
            rule,
            seeds=args.seeds,
            seed=args.seed,
            progress=lambda runs, share: show(
                share, f"{runs.finished.sum()} of {args.seeds} seeds done"
            ),
        )
        runs, verdicts = judged(runs, rule, trace)

    net, seed, verdict = runs.best.net, int(runs.seeds[runs.best_index]), verdicts[runs.best_index]
    if args.out:
        tj.io.save_trace(args.out, net, trace, configuration=settings, seed=seed)
        say(f"saved {args.out}")
    cycle = tj.traces.cycle(net, trace)
    summary = {
        "seeds": args.seeds,
        "solved": float(np.mean([v.solved for v in verdicts])),
        "scores": [_finite(v.score) for v in verdicts],
        "best_seed": seed,
        "verdict": str(verdict),
        "score": _finite(verdict.score),
        "goal": verdict.goal,
        "reach": verdict.reach,
        **dataclasses.asdict(cycle),
        "floquet": cycle.floquet,
        "points": len(trace.points),
        **{
            n: getattr(runs, n)
            for n in ("backend", "compile_seconds", "run_seconds", "interrupted")
        },
    }
    title = f"{Path(args.file).name}, {rule.model} with {net.hidden} hidden units, {args.preset}"
    print(json.dumps(summary) if args.json else _in_words(title, summary))
    if args.plot:
        from tramjax.plots.style import save_figure
        from tramjax.plots.traces import overview

        save_figure(overview(trace, net, f"{title}\n{verdict}"), args.plot)
        say(f"drew {args.plot}")
    if runs.interrupted:
        raise KeyboardInterrupt


def draw(args: Namespace) -> None:
    configure(1)
    check_outputs(args.out, inputs=(args.model,))
    if args.out:
        pen_format(args.out)
    saved = tj.io.load_trace(args.model)
    pen = saved.draw(len(saved.trace.points) if args.steps is None else args.steps, args.start)
    if args.out:
        write_pen(args.out, pen)
        say(f"drew {args.out}")
    else:
        print(pen_csv(pen), end="")


def _drawing(args: Namespace) -> Any:
    if args.file in NAMES and not Path(args.file).is_file():
        say(f"{args.file}: a generated shape")
        stroke = tj.traces.shape(
            args.file, turns=args.turns, wobble=args.wobble, seed=args.shape_seed
        )
        if args.stroke:
            raise tj.InputError("a generated shape has only stroke 0")
        return tj.io.Drawing(strokes=[stroke], taken=0)
    drawing = tj.io.read_drawing(
        args.file, stroke=args.stroke, filled=args.filled, decimal=args.decimal
    )
    hint = " (--stroke N takes another)" if len(drawing.strokes) > 1 and args.stroke is None else ""
    say(f"{args.file}: took {drawing.describe()}{hint}")
    return drawing


def _finite(value: float) -> float | None:
    return value if np.isfinite(value) else None


def _in_words(title: str, summary: dict[str, Any]) -> str:
    seeds, score = summary["seeds"], summary["score"]
    lines = {}
    if seeds > 1:
        solved = round(summary["solved"] * seeds)
        lines["seeds"] = f"{solved} of {seeds} solved; seed {summary['best_seed']} was chosen"
    lines["verdict"] = summary["verdict"]
    lines["score"] = (
        f"{np.inf if score is None else score:.2f} (under {summary['goal']:.2f} passes)"
    )
    if summary["period"]:
        lines["cycle"] = f"{summary['period']:.1f} steps"
        if summary["floquet"]:
            lines["cycle"] += "; Floquet multipliers " + ", ".join(
                f"{m:.2g}" for m in summary["floquet"]
            )
    if not (summary["solved"] or summary["interrupted"]):
        lines["try"] = "more --seeds, --epochs or --hidden"
    lines["time"] = timing(summary)
    return listed(title, lines)
