"""`tramjax train`."""

import dataclasses
import json
import math
from argparse import Namespace
from collections import Counter
from typing import Any

import jax

import tramjax as tj
from tramjax.analysis.statistics import columns_of
from tramjax.catalogue import Problem
from tramjax.cli.console import draw, in_words, listed, say, summary_of, timing, wrapped
from tramjax.cli.problems import budget_of, check_outputs, files_of, problem_of, run_flags, spared
from tramjax.cli.rules import parse_settings
from tramjax.cli.runtime import configure
from tramjax.errors import counted
from tramjax.rules.base import Rule
from tramjax.rules.registry import NAMED, make_rule
from tramjax.rules.tram.rule import PROCEDURES
from tramjax.training.seeds import Runs

HISTORY = 128
ENDINGS = {
    "out_of_budget": "out of budget",
    "stalled": "no longer improving",
    "not_finite": "diverged",
}
MOST_SEARCHED = 2000
"""The summary gives up on an automaton past this many states; `analyse` goes further."""
RARE_CLASSES_MISSED = 0.1
"""The lead of accuracy over balanced accuracy at which --balance is suggested."""
CLEAR_FALL = 0.03
"""The loss of accuracy or of R^2 in a second score at which its flag is suggested."""


def train(args: Namespace) -> None:
    configure(args.seeds)
    check_outputs(args.out, args.checkpoint, picture=args.plot, inputs=files_of(args))
    start = tj.models.load(args.init, cell=args.cell) if args.init else None
    problem = problem_of(args, start)
    rule, settings = _rule(args, problem)
    how: dict[str, Any] = {
        "budget": budget_of(args),
        "init": start and start.net,
        "test": vars(args).get("test"),
        "frame": vars(args).get("frame"),
    }
    how |= {"history": HISTORY if args.plot or args.callback else 0, "execution": args.execution}
    with run_flags(args, _state_of) as flags:
        fitted = problem.fit(rule, **how, **flags) if problem.data or args.out else None
        runs = fitted.runs if fitted else problem.train(rule, **how, **flags)
    summary, found = _summary(runs), None
    if fitted:
        chosen = {"task": args.task, "rule": args.rule, "connectivity": args.connectivity}
        configuration = chosen | problem.remembered | settings
        model = dataclasses.replace(fitted.model, configuration=configuration)
        summary["interrupted"] = fitted.interrupted
        if args.out:  # first, since printing fails once the terminal is gone
            tj.models.save(out := spared(args.out, fitted.interrupted), model)
        if model.net.head.alphabet and tj.analysis.has_automaton(model.net):
            found = tj.analysis.analyse(model, most_states=MOST_SEARCHED)
        summary |= _on_data(problem, fitted, found)
    proved = problem.proved(runs)
    summary["exact"] = None if proved is None else float(proved.mean())
    sizes = (fitted.model if fitted else runs.best).net.sizes
    title = f"{problem.name} {sizes}, {args.rule} {args.preset or ''}".strip()
    lines = {"rule": _rule_in_words(runs, summary)} | _lines_on_runs(summary, problem)
    lines |= _lines_on_scores(summary, problem)
    summary["last_error"] = None if math.isnan(summary["last_error"]) else summary["last_error"]
    print(json.dumps(summary) if args.json else listed(title, lines | {"time": timing(summary)}))
    if args.out:
        say(f"saved {out}" + (f", and left {args.out} as it was" if out != args.out else ""))
    if args.plot and fitted:
        draw(tj.plots.training(fitted, problem.data, title, found), args.plot)
    elif args.plot:
        draw(tj.plots.overview(runs, title), args.plot)
    if summary["interrupted"]:
        raise KeyboardInterrupt


def _rule(args: Namespace, problem: Problem) -> tuple[Rule, dict[str, Any]]:
    """Return the rule that the flags name, and its settings."""
    flags = {name: vars(args)[name] for name in ("hidden", "preset", "horizon", "rate", "cell")}
    if args.rule in NAMED and not args.cell:
        flags["hidden"] = problem.hidden
    settings = {name: value for name, value in flags.items() if value is not None}
    settings |= parse_settings(args.set)
    rule = make_rule(args.rule, **settings).sized(problem.hidden)
    if args.connectivity:
        mask = _mask(args.connectivity, rule, problem)
        rule = make_rule(args.rule, mask=mask, **settings).sized(problem.hidden)
    return rule, settings


def _rule_in_words(runs: Runs, summary: dict[str, Any]) -> str:
    if name := runs.settings.get("procedure"):
        title = next(procedure.title for procedure in PROCEDURES if procedure.name == name)
        return f"{name}, the procedure for {title}; --json has its settings"
    return wrapped(summary["settings"] or "it has no settings", width=89)


def _limits_reached(runs: Runs) -> dict[str, float]:
    """Return the limits of the budget that ended a run."""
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
        task = tj.training.task_of(key, problem.task)
        return rule.net(task.adapted(rule).init(key, task))

    net = jax.eval_shape(first_net, jax.random.key(0))
    return tj.nets.connectivity(kind, **net.sizes._asdict())


def _state_of(runs: Runs) -> str:
    if len(runs.seeds) > 1:
        done, solved = runs.finished.sum(), runs.results.solved.sum()
        return f"{done} of {len(runs.seeds)} seeds done, {solved} solved"
    best = runs.best  # some rules check their net only now and then
    error = f", best error {best.validation_error:.3f}" if best.best_iteration > 0 else ""
    return f"iteration {best.iterations}{error}"


def _summary(runs: Runs) -> dict[str, Any]:
    of_seeds = summary_of(columns_of(runs)).items()
    return {name: value for name, value in of_seeds if "error" not in name} | {
        "hidden": runs.best.net.sizes.hidden,
        "best_seed": int(runs.seeds[runs.best_index]),
        "error": float(runs.best.error),
        "validation_error": None,
        "held_out_error": None,
        "last_error": float(runs.best.last_error),
        "limits": _limits_reached(runs),
    }


def _on_data(
    problem: Problem, fitted: "tj.models.Fitted", found: "tj.analysis.Findings | None"
) -> dict[str, Any]:
    if (data := problem.data) is None:
        return {}
    facts: dict[str, Any] = {
        "scores": fitted.scores,
        "scored": fitted.how,
        "second_scores": fitted.second_scores,
        "linear_scores": fitted.linear_scores,
        "choices": fitted.choices,
        "trained_on": fitted.trained_on,
        "notes": list(data.notes),
    }
    facts["validation_error"] = fitted.error if fitted.is_held_out else None
    facts["held_out_error"] = facts["validation_error"]
    if not data.encoding.head.alphabet:
        return facts
    count, error = data.task.count, float(fitted.runs.best.error)
    states = found and found.facts["states"]
    return facts | {"strings": count, "wrong": round(error * count), "states": states}


def _lines_on_runs(summary: dict[str, Any], problem: Problem) -> dict[str, str]:
    seeds, low, high = summary["seeds"], summary["solved_low"], summary["solved_high"]
    # Samples have no exact fit to find, so a run that uses its iterations has simply finished.
    is_exact = problem.data.is_exact if problem.data else summary["measure"] == "share wrong"
    words = ENDINGS if is_exact else ENDINGS | {"out_of_budget": "finished", "solved": "finished"}
    ended = Counter[str]()
    for ending, count in summary["endings"].items():
        ended[words.get(ending, ending)] += count
    lines = {}
    if seeds > 1 and is_exact:
        solved = round(summary["solved"] * seeds)
        lines["solved"] = f"{solved} of {seeds} seeds (95% interval {low:.0%} to {high:.0%})"
    lines["ended"] = ", ".join(f"{counted(count, 'seed')} {word}" for word, count in ended.items())
    if summary.get("restarts"):
        lines["ended"] += f"; new weights were drawn {summary['restarts']:,.0f} times"
    if summary["limits"] and is_exact:
        limits = (f"--{name} {limit:,}" for name, limit in summary["limits"].items())
        lines["limit"] = f"reached {' and '.join(limits)}"
    if summary["median_iterations"] is not None and is_exact:
        iterations, steps = summary["median_iterations"], summary["median_learning_steps"]
        lines["median"] = counted(iterations, "iteration") + (
            f", {steps:,.0f} learning steps" if steps is not None else ""
        )
    if summary["exact"] is not None:
        lines["proved"] = f"{round(summary['exact'] * seeds)} of {seeds} right on all strings"
    best, last = (_error_in_words(summary[k], summary, problem) for k in ("error", "last_error"))
    lines["best"] = f"seed {summary['best_seed']}, {best} in training"
    return lines | ({"last": f"the same run's last net: {last}"} if last != best else {})


def _error_in_words(error: float, summary: dict[str, Any], problem: Problem) -> str:
    if summary["measure"] == "share wrong":
        return f"wrong on {error:.1%}"
    return f"a {summary['measure']}{', over the variance,' if problem.data else ''} of {error:.3f}"


def _lines_on_scores(summary: dict[str, Any], problem: Problem) -> dict[str, str]:
    if (data := problem.data) is None:
        return {}
    lines = {"score": "\n".join([*in_words(summary["scores"]), summary["scored"]])}
    for column, scores in summary["second_scores"].items():
        role = dict(data.roles.suspects)[column]
        where = "on unseen levels of" if role == "group" else "on the latest cases by"
        lines["score"] += "\n".join([f"\n{where} {column!r}:", *in_words(scores)])
        if any(_falls(summary["scores"][name], score) for name, score in scores.items()):
            lines["score"] += f"\nthat is lower: if new cases will be so, pass --{role} {column!r}"
    if summary["linear_scores"]:
        frame = _frame_in_words(summary["choices"]["linear_frame"])
        scores = (line.partition(";")[0] for line in in_words(summary["linear_scores"]))
        lines["linear"] = "\n".join(
            [*scores, f"from a linear model on {frame}, on the same test set"]
        )
    if "candidates" in summary["choices"]:
        lines |= _choices_in_words(summary["choices"], data.encoding.real)
    lines["learnt"] = summary["trained_on"]
    first: dict[str, float] = next(iter(summary["scores"].values()), {})
    missed = first.get("accuracy", 0) - first.get("balanced_accuracy", 0) > RARE_CLASSES_MISSED
    if missed and data.encoding.when == "settled" and data.emphasis is None:
        lines["hint"] = "rare classes are often missed; --balance makes all classes count alike"
    if "strings" in summary:
        lines["fit"] = "wrong on {wrong:,} of the {strings:,} strings trained on".format(**summary)
        if summary["wrong"]:
            lines["fit"] += "; no net was found that fits them all, so this is the best"
        if summary["states"]:
            lines["states"] = (
                f"{summary['states']:,} in the minimal automaton, which `analyse` shows"
            )
    return lines


def _choices_in_words(choices: dict[str, Any], is_real: bool) -> dict[str, str]:
    def net(facts: dict[str, Any]) -> str:
        if facts["net"] == "series":
            return "the series net on raw samples"
        slowest = f"time constants up to {facts['time_constant']:,} samples"
        return f"the leaky net on {_frame_in_words(facts['frame'])}, with {slowest}"

    share, form = choices["linear_share"], ".3g" if is_real else ".1%"
    chosen = [net(choices) + (f"\nthe linear model gives {share:.0%} of the answer" * (share > 0))]
    if share == 1:
        chosen = [f"the linear model alone, on {_frame_in_words(choices['frame'])}; no net beat it"]
    if choices["hold"]:
        odds = f", or until another is {math.exp(choices['margin']):.2g} times as likely"
        hold = f"an answer is held through {counted(choices['hold'], 'step')} of disagreement"
        chosen.append(hold + odds * bool(choices["margin"]))
    if choices["kept"]:
        kept = {"inputs": "inputs", "neurons": "neurons", "both": "inputs and the neurons"}
        chosen.append(f"for `export --learn`, it keeps class means of the {kept[choices['kept']]}")
    tried = ["errors of short runs, by cross-validation in the training set (--frame overrules):"]
    for facts in choices["candidates"]:
        parts = {"net": "net_error", "linear": "linear_error", "blend": "error"}
        shown = list(parts.items())[: 2 if facts["net"] == "series" else 3]
        errors = ", ".join(f"{word} {facts[name]:{form}}" for word, name in shown)
        tried += [f"{net(facts)}:", f"- error: {errors}"]
    return {"chosen": "\n".join(chosen), "tried": "\n".join(tried)}


def _frame_in_words(frame: int) -> str:
    return f"frames of {frame} samples" if frame > 1 else "raw samples"


def _falls(first: dict[str, Any], second: dict[str, Any]) -> bool:
    measure = "accuracy" if "accuracy" in first else "r2"
    return bool((first[measure] or 0) - (second[measure] or 0) > CLEAR_FALL)
