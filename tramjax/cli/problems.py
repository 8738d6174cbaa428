"""Turning a command's flags into a problem, its budget, its run and its outputs."""

import contextlib
import dataclasses
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tramjax as tj
from tramjax.catalogue import Problem
from tramjax.cli.console import progress_bar, say_notes
from tramjax.errors import imported
from tramjax.files import SAVED_NET, FileKind, check_writable, picture_format
from tramjax.training.seeds import Runs

ROLES = ("time", "group")


def problem_of(args: Namespace, start: "tj.models.Model | None" = None) -> Problem:
    """The task that the flags name. `start` is a saved net, whose size and columns it takes on."""
    flags = vars(args)
    hidden = start.net.sizes.hidden if start and args.hidden is None else args.hidden
    hidden = flags.get("inputs") if hidden is None else hidden
    given = {name: flags[name] for name, default in args.of_task.items() if flags[name] != default}
    if "inputs" in flags:
        given["inputs"] = args.inputs
    elif start and args.task in ("table", "sequence", "series", "strings"):
        given["encoding"] = start.encoding
    if args.task == "teacher":
        given |= {"hidden": hidden} | ({"horizon": args.horizon} if flags.get("horizon") else {})
    problem = dataclasses.replace(tj.problem(args.task, **given), hidden=hidden)
    if data := problem.data:
        count, noun = data.count, data.encoding.noun
        if count == 1 and noun != "series":
            noun = noun.removesuffix("s")
        lines = [*data.encoding.describe(), *data.notes]
        if args.task != "strings" and (lacking := [r for r in ROLES if not vars(data.roles)[r]]):
            lines.append(", ".join(f"no {role} column (--{role} names one)" for role in lacking))
        say_notes(f"{problem.name}: {count:,} {noun}", lines)
    return problem


def files_of(args: Namespace) -> tuple[str | None, ...]:
    """Return the files from which a command reads its data."""
    named = (vars(args).get(flag) or [] for flag in ("file", "labels", "test"))
    return tuple(
        name for names in named for name in (names if isinstance(names, list) else [names])
    )


def budget_of(args: Namespace) -> tj.Budget:
    return tj.Budget(
        iterations=args.iterations, presentations=args.presentations, patience=args.patience
    )


def check_outputs(
    *outputs: str | None,
    picture: str | None = None,
    inputs: tuple[str | None, ...] = (),
    kind: FileKind | None = SAVED_NET,
) -> None:
    """Refuse, before any work, a path that can't be written or that would destroy another file.

    The first output may replace only a file of its `kind`.
    """
    if picture is not None:
        picture_format(picture)
    taken = {Path(path).resolve() for path in inputs if path}
    for path in (path for path in (*outputs, picture) if path is not None):
        if Path(path).resolve() in taken:
            raise tj.InputError(f"{path} would be overwritten: give the output a name of its own")
        taken.add(Path(path).resolve())
        check_writable(path, kind if path in outputs[:1] else None)


@contextlib.contextmanager
def run_flags(args: Namespace, remark: Callable[[Runs], str]) -> Iterator[dict[str, Any]]:
    """The arguments of `train_seeds` that the flags give, with a progress bar while it runs."""
    callback = args.callback and imported(args.callback)
    if args.callback and not callable(callback):
        raise tj.InputError(f"{args.callback} must be a function of the runs and the share done")
    with progress_bar() as show:

        def progress(runs: Runs, share: float) -> None:
            show(share, remark(runs))
            if callback:
                callback(runs, share)

        flags = ("seeds", "seed", "checkpoint", "checkpoint_seconds")
        yield {flag: vars(args)[flag] for flag in flags} | {"progress": progress}


def spared(path: str, interrupted: bool) -> str:
    """Where to save. A net that was cut short never replaces another: it is saved beside it."""
    file, number = Path(path), 1
    while interrupted and file.exists():
        mark = "interrupted" if number == 1 else f"interrupted-{number}"
        file, number = Path(path).with_suffix(f".{mark}{Path(path).suffix}"), number + 1
    return str(file)
