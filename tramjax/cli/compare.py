"""`tramjax compare`."""

import json
from argparse import Namespace
from collections import defaultdict
from typing import Any

import pandas as pd

import tramjax as tj
from tramjax.analysis.tables import differing, owners_of
from tramjax.cli.console import draw, progress_bar, say, summary_of, wrapped
from tramjax.cli.problems import budget_of, check_outputs, files_of, problem_of
from tramjax.cli.rules import parse_settings
from tramjax.cli.runtime import configure
from tramjax.errors import counted
from tramjax.files import FileKind, to_csv, write_text

RUNS = FileKind("a table of runs as tramjax left it")
HISTORY = 100


def compare(args: Namespace) -> None:
    configure(args.seeds)
    check_outputs(args.out, kind=RUNS, picture=args.plot, inputs=(*files_of(args), args.init))
    start = tj.models.load(args.init) if args.init else None
    problem, rules = problem_of(args, start), _rules(args)
    with progress_bar() as show:
        table = tj.compare(
            problem.source,
            rules,
            hidden=problem.hidden,
            seeds=args.seeds,
            seed=args.seed,
            budget=budget_of(args),
            init=start.net if start else None,
            history=HISTORY if args.plot else 0,
            progress=lambda label, share: show(share, label),
        )
    summaries = {label: summary_of(runs) for label, runs in table.groupby("rule", sort=False)}
    for summary, differs in zip(summaries.values(), differing(summaries.values()), strict=True):
        summary["differs"] = differs
    print(json.dumps(summaries) if args.json else _in_words(summaries, problem.name, args.seeds))
    if args.out:
        write_text(args.out, to_csv(table.drop(columns="history", errors="ignore")), RUNS)
        say(f"saved {args.out}")
    if args.plot:
        draw(tj.plots.comparison(table, problem.name), args.plot)
    if len(summaries) < len(rules) or (table.status == "interrupted").any():
        raise KeyboardInterrupt


def _rules(args: Namespace) -> dict[str, dict[str, Any]]:
    """`rbp` or `rbp:rate=0.1,decay=0` as a label, and the settings that it stands for.

    The rule's name may itself be `module:Name`.
    """
    rules = {}
    for label in args.rules:
        name, pairs = label, ""
        if "=" in label:
            name = label.partition("=")[0].rpartition(":")[0]
            pairs = label[len(name) + 1 :]
        preset = {"preset": args.preset} if name == "tram" and args.preset else {}
        rules[label] = {"rule": name} | preset | parse_settings(pairs.split(",") if pairs else [])
    return rules


def _in_words(summaries: dict[str, dict[str, Any]], task: str, seeds: int) -> str:
    def number(value: float | None, form: str = ",.0f") -> str:
        return "-" if value is None else format(value, form)

    def with_interval(summary: dict[str, Any], name: str, form: str) -> str:
        value, low, high = (summary[name + end] for end in ("", "_low", "_high"))
        return number(value, form) + ("" if high is None else f" ({low:{form}} to {high:{form}})")

    first = next(iter(summaries.values()))
    is_tested = any(s["held_out_error"] is not None for s in summaries.values())
    error = "held_out_error" if is_tested else "validation_error"
    rows = {
        label: {
            "solved": with_interval(s, "solved", ".0%"),
            "best net": with_interval(s, error, ".3g"),
            "last net": with_interval(s, f"last_{error}", ".3g"),
            "iterations": number(s["median_iterations"]),
            "neuron updates": number(s["median_neuron_updates"]),
            "restarts": number(s["restarts"]),
            "run s": number(s["run_seconds"], ".2f"),
            "compile s": number(s["compile_seconds"], ".1f"),
        }
        for label, s in summaries.items()
    }
    shown = pd.DataFrame(rows).T
    if not any(s["solved"] for s in summaries.values()) and first["measure"] != "share wrong":
        shown = shown.drop(columns=["solved", "iterations", "neuron updates"])
    where = "a test set" if is_tested else "the validation set, which chose the best net"
    title = f"Task {task}, {counted(seeds, 'seed')}: each net's {first['measure']} on {where}"
    notes = [
        "Errors and costs are medians of all the seeds, with 95% intervals from 6 seeds on. An "
        "iteration is different work for each rule.",
        *dict.fromkeys(s["net"] for s in summaries.values()),
    ]
    by_owners = defaultdict(list)
    for pair, numbers in owners_of(summaries.values()).items():
        by_owners[tuple(list(summaries)[n] for n in numbers)].append(pair)
    settings = ["The settings, after the rules that have them:"]
    for owners in sorted(by_owners, key=len, reverse=True):
        who = "all" if len(owners) == len(summaries) else ", ".join(owners)
        settings.append(wrapped(f"{who}: {' '.join(by_owners[owners])}", "  "))
    return "\n".join([wrapped(title), shown.to_string(), *map(wrapped, notes), *settings])
