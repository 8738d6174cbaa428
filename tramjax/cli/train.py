"""`tramjax train`."""

import json
from argparse import Namespace
from typing import Any

import jax

import tramjax as tj
from tramjax.analysis.proofs import proved_runs
from tramjax.cli.console import say
from tramjax.cli.problems import Problem, budget_of, check_outputs, problem_of
from tramjax.cli.report import listed, summary_of, timing
from tramjax.cli.rules import parse_settings
from tramjax.cli.running import cell_for, run_seeds
from tramjax.cli.runtime import configure
from tramjax.rules.base import Rule
from tramjax.rules.registry import RULES, make_rule
from tramjax.training.seeds import Runs

HISTORY = 128
ENDINGS = {
    "out_of_budget": "out of budget",
    "stalled": "no longer improving",
    "not_finite": "diverged",
}


def train(args: Namespace) -> None:
    configure(args.seeds)
    inputs = (vars(args).get("file"),)
    check_outputs(args.out, args.checkpoint, picture=args.plot, inputs=inputs)
    start = tj.io.load(args.init, cell=cell_for(args.init, args.cell)) if args.init else None
    problem = problem_of(args, start)
    rule, settings = _rule(args, problem)
    runs = run_seeds(
        args,
        problem.task,
        rule,
        _state_of,
        budget=budget_of(args),
        validation=problem.validation,
        init=start and start.net,
        history=HISTORY if args.plot or args.callback else 0,
        execution=args.execution,
    )
    review, net = problem.review(runs), runs.best.net
    summary = summary_of(tj.analysis.tabulate(runs)) | _best_of(runs, problem) | review.facts
    summary["limits"] = _limits_reached(runs)
    if args.out:  # first, since printing fails once the terminal is gone
        chosen = {"task": args.task, "rule": args.rule, "connectivity": args.connectivity}
        tj.io.save(
            args.out,
            net,
            encoding=review.encoding or problem.encoding,
            configuration=chosen | problem.remembered | settings,
            seed=summary["best_seed"],
        )
    title = f"{problem.name} {net.sizes}, {args.rule} {args.preset or ''}".strip()
    print(json.dumps(summary) if args.json else _in_words(title, summary, review.lines))
    if args.out:
        say(f"saved {args.out}")
    if args.plot:
        from tramjax.plots.runs import overview
        from tramjax.plots.style import save_figure

        save_figure(review.picture(title) if review.picture else overview(runs, title), args.plot)
        say(f"drew {args.plot}")
    if runs.interrupted:
        raise KeyboardInterrupt


def _rule(args: Namespace, problem: Problem) -> tuple[Rule, dict[str, Any]]:
    """The rule that the flags name, and its settings."""
    flags = {name: vars(args)[name] for name in ("hidden", "preset", "horizon", "rate", "cell")}
    if args.rule in RULES and not args.cell:
        flags["hidden"] = problem.hidden
    settings = {name: value for name, value in flags.items() if value is not None}
    settings |= parse_settings(args.set)
    rule = make_rule(args.rule, **settings).sized(problem.hidden)
    if args.connectivity:
        mask = _mask(args.connectivity, rule, problem)
        rule = make_rule(args.rule, mask=mask, **settings).sized(problem.hidden)
    return rule, settings


def _limits_reached(runs: Runs) -> dict[str, float]:
    """Those limits of the budget that ended a run."""
    results, budget = runs.results, vars(runs.budget)
    spent = results.status == tj.Status.OUT_OF_BUDGET
    reached = {
        "iterations": spent & (results.iterations >= budget["iterations"]),
        "presentations": spent & (results.cost.presentations >= budget["presentations"]),
        "patience": results.status == tj.Status.STALLED,
    }
    return {name: round(float(budget[name])) for name, flags in reached.items() if flags.any()}


def _mask(kind: Any, rule: Rule, problem: Problem) -> Any:
    def first_net(key: jax.Array) -> Any:
        return rule.net(rule.init(key, tj.training.task_of(key, problem.task)))

    net = jax.eval_shape(first_net, jax.random.key(0))
    return tj.nets.connectivity(kind, **net.sizes._asdict())


def _state_of(runs: Runs) -> str:
    if len(runs.seeds) > 1:
        done, solved = runs.finished.sum(), runs.results.solved.sum()
        return f"{done} of {len(runs.seeds)} seeds done, {solved} solved"
    return f"iteration {runs.best.iterations}, best error {runs.best.validation_error:.3f}"


def _best_of(runs: Runs, problem: Problem) -> dict[str, Any]:
    return {
        "hidden": runs.best.net.sizes.hidden,
        "best_seed": int(runs.seeds[runs.best_index]),
        "error": float(runs.best.error),
        "validation_error": float(runs.best.validation_error) if problem.validation else None,
        "measure": "mean squared error" if getattr(problem.task, "real", False) else "share wrong",
    } | _proofs(runs, problem.task)


def _proofs(runs: Runs, task: Any) -> dict[str, float | None]:
    """The share proved right on all strings; None where there is no language, or no proof."""
    if not isinstance(runs.results.net, tj.nets.SequenceNet):
        return {}
    proved = proved_runs(runs.results, task)
    return {"exact": None if proved is None else float(proved.mean())}


def _in_words(title: str, summary: dict[str, Any], more: dict[str, str]) -> str:
    seeds, low, high = summary["seeds"], summary["solved_low"], summary["solved_high"]
    lines = {}
    if seeds > 1 and summary["validation_error"] is None:
        solved = round(summary["solved"] * seeds)
        lines["solved"] = f"{solved} of {seeds} seeds (95% interval {low:.0%} to {high:.0%})"
    lines["ended"] = ", ".join(f"{n} {ENDINGS.get(e, e)}" for e, n in summary["endings"].items())
    if summary["limits"]:
        limits = (f"--{name} {limit:,}" for name, limit in summary["limits"].items())
        lines["limit"] = f"reached {' and '.join(limits)}"
    if summary["median_iterations"] is not None:
        iterations, steps = summary["median_iterations"], summary["median_learning_steps"]
        unit = "iteration" if round(iterations) == 1 else "iterations"
        lines["median"] = f"{iterations:,.0f} {unit}, {steps:,.0f} learning steps"
    if summary.get("exact") is not None:
        lines["proved"] = f"{round(summary['exact'] * seeds)} of {seeds} right on all strings"
    real = summary["measure"] != "share wrong"
    amount = "{:.3f}" if real else "{:.1%}"
    what = "a mean squared error, over the variance, of" if real else "wrong on"
    lines["best"] = (
        f"seed {summary['best_seed']}, {what} {amount.format(summary['error'])} in training"
    )
    if summary["validation_error"] is not None:
        lines["best"] += f" and {amount.format(summary['validation_error'])} held out"
        lines["note"] = "the held-out rows chose this net, so new rows may fare worse"
    return listed(title, lines | more | {"time": timing(summary)})
