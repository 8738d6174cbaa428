"""`tramjax trace`."""

import json
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import tramjax as tj
from tramjax.cli import console
from tramjax.cli.console import listed, say, say_notes, timing
from tramjax.cli.problems import check_outputs, run_flags, spared
from tramjax.cli.rules import parse_settings
from tramjax.cli.runtime import configure
from tramjax.errors import counted, listing
from tramjax.io.coding.drawings import QUICK_DRAW, Drawing
from tramjax.io.pens import pen_csv, write_pen
from tramjax.traces.curves import SHAPES

if TYPE_CHECKING:
    from tramjax.traces import Cycle, Verdict
    from tramjax.training.seeds import Runs

Facts = dict[str, Any]


def points(args: Namespace) -> None:
    drawing = _drawing(args, args.file, args.line)
    if args.stroke in (None, "all"):
        print(pen_csv(drawing.strokes, 0, drawing.axes), end="")
    else:
        print(pen_csv([drawing.points], args.stroke, drawing.axes), end="")


def fit(args: Namespace) -> None:
    configure(args.seeds)
    check_outputs(args.out, args.checkpoint, picture=args.plot, inputs=(*args.file, args.test))
    rule, settings = _rule(args)
    if args.motion:
        subject, (trace, unseen) = Path(args.file[0]).name, _motion(args)
    else:
        drawings = _drawings(args)
        subject = Path(args.file[0]).name if len(drawings) == 1 else f"{len(drawings)} drawings"
        trace = _task(args, drawings)
    with run_flags(args, lambda runs: f"{runs.finished.sum()} of {args.seeds} seeds done") as flags:
        runs = tj.train_seeds(trace, rule, **flags)

    net, seed = runs.best.net, int(runs.seeds[runs.best_index])
    if args.out:
        path = spared(args.out, runs.interrupted)
        tj.models.save_trace(path, net, trace, configuration=settings, seed=seed)
        say(f"saved {path}")
    verdicts = tj.traces.judge_runs(runs, trace)
    summary, verdict = _summary(runs, verdicts) | {"points": trace.steps}, verdicts[runs.best_index]
    if args.motion:
        facts, lines = _on_motion(runs, trace, rule, verdict, unseen)
    else:
        left_out = {n: 0.0 if args.stroke == "all" else d.left_out for n, d in drawings.items()}
        facts, lines = _on_drawings(verdict, tj.traces.cycles(net, trace), left_out)
    model = settings.get("cell") or settings.get("model") or net.kind
    title = f"{subject}, {model} with {net.sizes.hidden} hidden units, "
    title += "a motion" if args.motion else args.preset
    print(json.dumps(summary | facts) if args.json else _in_words(title, summary | facts, lines))
    if args.plot:
        console.draw(tj.plots.fit(trace, net, f"{title}\n{verdict}", verdict), args.plot)
    if runs.interrupted:
        raise KeyboardInterrupt


def draw(args: Namespace) -> None:
    configure(1)
    check_outputs(args.out, inputs=(args.model,), kind=None)
    saved = tj.models.load(args.model, cell=args.cell)
    net, trace = saved.net, saved.trace
    strokes = tj.traces.write(net, trace, args.drawing, steps=args.steps, start=args.start)
    if not strokes:
        raise tj.InputError("the pen never came down: try more --steps, or fit the model again")
    columns: Facts = {"axes": trace.axes, "period": vars(trace).get("period")}
    columns["first_number"] = 0 if trace.cues else None
    if args.out:
        write_pen(args.out, strokes, **columns)
        say(f"drew {args.out}")
    else:
        print(pen_csv(strokes, **columns), end="")


def _rule(args: Namespace) -> tuple["tj.rules.Rule", Facts]:
    """The rule, and its settings in words. Those that `Fit` doesn't have go to --rule."""
    from tramjax.errors import field_types, imported
    from tramjax.rules.registry import configured

    flags = {name: vars(args)[name] for name in ("model", "cell", "hidden", "epochs", "rate")}
    given = {k: v for k, v in flags.items() if v is not None} | parse_settings(args.set)
    name = given.pop("rule", args.rule)
    if name is None:
        return configured(tj.traces.Fit, given, "trace fit"), given
    own = imported(name) if ":" in name else None
    if "traces" in getattr(own, "takes", ()):  # it may be a class, a rule, or a function
        return tj.rules.make_rule(name, **given), given | {"rule": name}
    fits = {k: v for k, v in given.items() if k in field_types(tj.traces.Fit)}
    rule = tj.rules.make_rule(name, **{k: v for k, v in given.items() if k not in fits})
    return configured(tj.traces.Fit, fits | {"rule": rule}, "trace fit"), given | {"rule": name}


def _motion(args: Namespace) -> tuple["tj.traces.Motion", list[np.ndarray]]:
    """The task, and the demonstrations to test on. Later files are read as the first one is."""
    if args.preset == "post" or args.stroke == "all" or len(args.line or ()) > 1:
        raise tj.InputError("a motion takes one stroke of each picture, and has no --preset post")
    how: Facts = {"decimal": args.decimal, "stroke": args.stroke, "filled": args.filled}
    how |= {"columns": args.columns, "line": args.line and args.line[0]}
    how |= {"id": args.id, "time": args.time, "missing": args.missing}
    first = tj.io.read_motion(args.file[0], **how)
    how |= {"columns": first.axes or (), "period": first.period}
    files = [first, *(tj.io.read_motion(file, **how) for file in args.file[1:])]
    given = [stroke for file in files for stroke in file.strokes]
    motion = tj.traces.prepare_motion(given, axes=first.axes, period=first.period)
    count = counted(len(given), "demonstration")
    notes = dict.fromkeys(note for file in files for note in file.notes)
    say_notes(f"{count} of {listing(motion.axes)}", notes)
    unseen = tj.io.read_motion(args.test, **how).strokes if args.test else []
    if seen := sum(any(np.array_equal(new, old) for old in given) for new in unseen):
        say(f"{seen:,} of the {len(unseen):,} in --test are also trained on, and are left out")
        unseen = [new for new in unseen if not any(np.array_equal(new, old) for old in given)]
    if unseen:
        motion.paths_of(unseen)  # so that a wrong file is refused before the work
    return motion, unseen


def _task(args: Namespace, drawings: dict[str, Drawing]) -> Any:
    if args.stroke != "all" and len(drawings) == 1:
        (drawing,) = drawings.values()
        trace = tj.traces.prepare(
            drawing.points, preset=args.preset, keep_speed=args.keep_speed, axes=drawing.axes
        )
        if trace.laps > 1:
            say(f"it has few laps, so it is repeated {trace.laps} times")
        return trace.replace(names=tuple(drawings))
    if args.preset == "post" or args.keep_speed:
        raise tj.InputError("--preset post and --keep-speed are for one stroke of one drawing")
    return tj.traces.prepare_all(
        {name: d.strokes if args.stroke == "all" else [d.points] for name, d in drawings.items()}
    )


def _drawings(args: Namespace) -> dict[str, Drawing]:
    """Name each drawing by its file's stem, with its line's number if several are taken."""
    from tramjax.traces.repertoire import MAX_DRAWINGS

    if args.test:
        raise tj.InputError("--test holds demonstrations, and is for --motion")
    has_lines = [Path(file).suffix.lower() in QUICK_DRAW for file in args.file]
    if args.line and not any(has_lines):
        raise tj.InputError("--line picks a drawing of an .ndjson file, and none is named")
    sources = {}
    for file, picks in zip(args.file, has_lines, strict=True):
        lines = args.line if picks and args.line else [None]
        for line in lines:
            name = Path(file).stem + (f"-{line}" if len(lines) > 1 else "")
            if name in sources:
                raise tj.InputError(f"two drawings would be called {name!r}: rename or drop one")
            sources[name] = file, line
    if len(sources) > MAX_DRAWINGS:
        raise tj.InputError(f"a net learns at most {MAX_DRAWINGS} drawings, not {len(sources):,}")
    return {name: _drawing(args, *source) for name, source in sources.items()}


def _drawing(args: Namespace, file: str, line: int | None) -> Drawing:
    stroke = None if args.stroke == "all" else args.stroke
    if file in SHAPES and not Path(file).is_file():
        say(f"{file}: a generated shape")
        if stroke:
            raise tj.InputError("a generated shape has only stroke 0")
        shape = tj.traces.shape(file, turns=args.turns, wobble=args.wobble, seed=args.shape_seed)
        return Drawing(strokes=[shape], taken=0)
    drawing = tj.io.read_drawing(
        file,
        stroke=stroke,
        filled=args.filled,
        decimal=args.decimal,
        line=line,
        columns=args.columns,
    )
    place, count = file, len(drawing.strokes)
    if Path(file).suffix.lower() in QUICK_DRAW:
        place += f" line {line}" if line else ", its first drawing (--line N takes another)"
    if args.stroke == "all":
        besides = f"; it also holds {' and '.join(drawing.unread)}" if drawing.unread else ""
        say(f"{place}: took {f'all {count:,} strokes' if count > 1 else 'its one stroke'}{besides}")
    elif count > 1 and stroke is None:
        say(f"{place}: took {drawing.describe()} (--stroke N takes another, --stroke all each one)")
    else:
        say_notes(f"{place}: took {drawing.describe()}", drawing.notes)
    return drawing


def _summary(runs: "Runs", verdicts: list["Verdict"]) -> Facts:
    return {
        "seeds": len(verdicts),
        "solved": float(np.mean([v.solved for v in verdicts])),
        "scores": [_finite(v.score) for v in verdicts],
        "best_seed": int(runs.seeds[runs.best_index]),
        **_verdict_facts(verdicts[runs.best_index]),
        "backend": runs.backend,
        "compile_seconds": runs.compile_seconds,
        "run_seconds": runs.run_seconds,
        "interrupted": runs.interrupted,
    }


def _on_motion(
    runs: "Runs", motion: "tj.traces.Motion", rule: "tj.rules.Rule", verdict: Any, unseen: list
) -> tuple[Facts, dict[str, str]]:
    """Facts for --json, and lines in words."""
    distance, how = None, "none: that needs a second demonstration, or --test"
    if unseen:
        distance = float(tj.traces.distances(runs.best.net, motion, unseen).mean())
        how = f"as a mean over the {len(unseen):,} in --test"
    elif len(motion.paths) > 1 and not runs.interrupted:
        say("training a second net, without the last demonstration")
        distance = tj.traces.held_out_distance(motion, rule, int(runs.seeds[runs.best_index]))
        how = "from the last demonstration, for a second net that never saw it"
    if distance is not None:
        share = distance / motion.deviation
        how = f"a Frechet distance of {distance:.3g} ({share:.2f} deviations) {how}"
    facts = {name: vars(verdict)[name] for name in ("stable", "eigenvalue", "pace")}
    facts |= {"off": _finite(verdict.off), "held_out": distance and _finite(distance)}
    if distance is not None and not distance < verdict.goal * motion.deviation:
        facts["verdict"] = f"{verdict}; but it strays past the limit on a held-out demonstration"
    pace = f"{verdict.pace:.2f} times the demonstrations' time"
    return facts, {"held out": how, "end": verdict.end, "pace": pace}


def _on_drawings(
    verdict: "Verdict", cycles: dict[str, "Cycle"], left_out: dict[str, float]
) -> tuple[Facts, dict[str, str]]:
    """`left_out` is the share of each drawing's ink that was not learnt."""
    only, most, lines = next(iter(cycles.values())), max(left_out.values()), {}
    facts = only.facts() if len(cycles) == 1 else {"period": None, "lyapunov": (), "floquet": None}
    if facts["period"]:
        lines["cycle"] = str(only)
    if most:
        share = f"{max(most, 0.01):.0%} of the ink"
        if len(cycles) > 1:
            share = f"up to {share} of {listing(name for name in left_out if left_out[name])}"
        lines["left out"] = f"{share}, which is in other strokes; --stroke all learns them too"
    each = {
        name: {"solved": found.solved, **_verdict_facts(found), **cycles[name].facts()}
        | {"left_out": left_out[name]}
        for name, found in verdict.each.items()
    }
    return facts | {"left_out": most, "drawings": each}, lines


def _in_words(title: str, summary: Facts, own: dict[str, str]) -> str:
    seeds, drawings = summary["seeds"], summary.get("drawings", {})
    lines = {}
    if seeds > 1:
        solved = round(summary["solved"] * seeds)
        lines["seeds"] = f"{solved} of {seeds} solved; seed {summary['best_seed']} was chosen"
    lines["verdict"] = summary["verdict"]
    lines |= {"score": f"{_score(summary)} (under {summary['goal']:.2f} passes)"} | own
    if not (summary["solved"] or summary["interrupted"]):
        lines["try"] = "more --seeds, --epochs or --hidden"
    lines["time"] = timing(summary)
    if len(drawings) < 2:
        return listed(title, lines)
    each = {name: f"{_score(facts)}  {facts['verdict']}" for name, facts in drawings.items()}
    return f"{listed(title, lines)}\n{_by_name('each drawing, with its score', each)}"


def _verdict_facts(verdict: "Verdict") -> Facts:
    score = _finite(verdict.score)
    return {"verdict": str(verdict), "score": score, "goal": verdict.goal, "reach": verdict.reach}


def _by_name(title: str, lines: dict[str, str]) -> str:
    width = max(map(len, lines))
    return "\n".join([title, *(f"  {name:{width}}  {text}" for name, text in lines.items())])


def _score(facts: Facts) -> str:
    return f"{np.inf if facts['score'] is None else facts['score']:.2f}"


def _finite(value: float) -> float | None:
    return value if np.isfinite(value) else None
