"""`tramjax train`."""

import json
from argparse import Namespace
from typing import Any

import jax

import tramjax as tj
from tramjax.analysis.proofs import proved_runs
from tramjax.cli.console import progress_bar, say
from tramjax.cli.problems import Problem, budget_of, check_outputs, problem_of
from tramjax.cli.report import listed, summary_of, timing
from tramjax.cli.rules import parse_settings
from tramjax.cli.runtime import configure
from tramjax.rules.registry import make_rule
from tramjax.training.seeds import Runs

HISTORY = 128
ENDINGS = {
    "out_of_budget": "out of budget",
    "stalled": "no longer improving",
    "not_finite": "diverged",
}


def train(args: Namespace) -> None:
    configure(args.seeds)
    check_outputs(args.out, picture=args.plot, inputs=(getattr(args, "file", None),))
    start = tj.io.load(args.init) if args.init else None
    problem = problem_of(args, start)
    flags = {
        "hidden": problem.hidden,
        "preset": args.preset,
        "horizon": args.horizon,
        "rate": args.rate,
    }
    settings = {name: value for name, value in flags.items() if value is not None} | parse_settings(
        args.set
    )
    rule = make_rule(args.rule, **settings)
    if args.connectivity:
        rule = make_rule(args.rule, mask=_mask(args.connectivity, rule, problem), **settings)

    with progress_bar() as show:
        runs = tj.train_seeds(
            problem.task,
            rule,
            seeds=args.seeds,
            seed=args.seed,
            budget=budget_of(args),
            validation=problem.validation,
            init=start and start.net,
            history=HISTORY if args.plot else 0,
            execution=args.execution,
            progress=lambda runs, share: show(share, _state_of(runs)),
        )

    summary = summary_of(tj.analysis.tabulate(runs)) | _best_of(runs, problem)
    net = runs.best.net
    shape = f"{net.input.shape[1]}:{net.hidden}:{net.outputs}"
    title = f"{problem.name} {shape}, {args.rule} {args.preset or ''}".strip()
    print(json.dumps(summary) if args.json else _in_words(title, summary))
    if args.out:
        configuration = (
            {"task": args.task, "rule": args.rule, "connectivity": args.connectivity}
            | problem.remembered
            | settings
        )
        tj.io.save(
            args.out,
            net,
            encoding=problem.encoding,
            configuration=configuration,
            seed=summary["best_seed"],
        )
        say(f"saved {args.out}")
    if args.plot:
        from tramjax.plots.runs import overview
        from tramjax.plots.style import save_figure

        save_figure(overview(runs, title), args.plot)
        say(f"drew {args.plot}")
    if runs.interrupted:
        raise KeyboardInterrupt


def _mask(kind: Any, rule: Any, problem: Problem) -> Any:
    def first_net(key: jax.Array) -> Any:
        return rule.net(rule.init(key, tj.training.task_of(key, problem.task)))

    net = jax.eval_shape(first_net, jax.random.key(0))
    return tj.nets.connectivity(
        kind, inputs=net.input.shape[1], hidden=net.hidden, outputs=net.outputs
    )


def _state_of(runs: Runs) -> str:
    if len(runs.seeds) > 1:
        done, solved = runs.finished.sum(), runs.results.solved.sum()
        return f"{done} of {len(runs.seeds)} seeds done, {solved} solved"
    return f"iteration {runs.best.iterations}, best error {runs.best.validation_error:.3f}"


def _best_of(runs: Runs, problem: Problem) -> dict[str, Any]:
    return {
        "hidden": runs.best.net.hidden,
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


def _in_words(title: str, summary: dict[str, Any]) -> str:
    seeds, low, high = summary["seeds"], summary["solved_low"], summary["solved_high"]
    lines = {}
    if seeds > 1 and summary["validation_error"] is None:
        solved = round(summary["solved"] * seeds)
        lines["solved"] = f"{solved} of {seeds} seeds (95% interval {low:.0%} to {high:.0%})"
    lines["ended"] = ", ".join(f"{n} {ENDINGS.get(e, e)}" for e, n in summary["endings"].items())
    if summary["median_iterations"] is not None:
        iterations, steps = summary["median_iterations"], summary["median_learning_steps"]
        lines["median"] = f"{iterations:,.0f} iterations, {steps:,.0f} learning steps"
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
    return listed(title, lines | {"time": timing(summary)})
