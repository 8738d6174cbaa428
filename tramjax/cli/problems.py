"""From flags to a task."""

import dataclasses
import functools
import textwrap
from argparse import Namespace
from pathlib import Path
from typing import Any

import tramjax as tj
from tramjax.cli.console import say
from tramjax.io.files import check_writable, picture_format


@dataclasses.dataclass(frozen=True, kw_only=True)
class Problem:
    name: str
    task: Any
    hidden: int | None
    validation: Any = None
    encoding: Any = None
    remembered: dict[str, Any] = dataclasses.field(default_factory=dict)
    """What a saved net should say of the task."""


def problem_of(args: Namespace, start: Any = None) -> Problem:
    """The task that the flags name. `start` is a saved net, whose size and columns it takes on."""
    hidden = start.net.hidden if start and args.hidden is None else args.hidden
    if args.task == "sequence":
        given = [bool(flag) for flag in (args.file, args.id, args.time, args.target)]
        if args.language and not any(given):
            return _language(args, hidden)
        if args.language or not all(given):
            raise tj.InputError("give either --language, or a file with --id, --time and --target")
    if args.task in ("table", "sequence"):
        return _table(args, hidden, start and start.encoding)
    hidden = args.inputs if hidden is None else hidden
    if args.task == "parity":
        return Problem(name="parity", task=tj.tasks.parity(args.inputs), hidden=hidden)
    shape = {"inputs": args.inputs, "hidden": hidden, "outputs": args.outputs}
    if getattr(args, "horizon", None):
        shape["horizon"] = args.horizon
    return Problem(name="teacher", task=functools.partial(tj.tasks.teacher, **shape), hidden=hidden)


def _language(args: Namespace, hidden: int | None) -> Problem:
    which = {} if args.delay is None else {"delay": args.delay}
    task = tj.tasks.language(args.language, strings=args.strings, length=args.length, **which)
    return Problem(
        name=args.language, task=task, hidden=hidden, remembered={"language": args.language} | which
    )


def _table(args: Namespace, hidden: int | None, encoding: Any) -> Problem:
    flags = ("id", "time", "ignore", "category", "number", "validation", "decimal", "keep_case")
    reading: dict[str, Any] = {flag: getattr(args, flag, None) for flag in flags}
    table = tj.io.read_table(args.file, args.target, encoding=encoding, **reading)
    held_out = f"{len(table.validation.inputs)} held out" if table.validation else "fitted whole"
    noun = "rows" if args.task == "table" else "sequences"
    say(f"{args.file}: {len(table.task.inputs)} {noun} to train on, {held_out}")
    for line in table.encoding.describe():
        say(
            textwrap.fill(
                line, 100, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False
            )
        )
    return Problem(
        name=args.file,
        task=table.task,
        hidden=hidden,
        validation=table.validation,
        encoding=table.encoding,
    )


def budget_of(args: Namespace) -> Any:
    return tj.Budget(
        iterations=args.iterations, presentations=args.presentations, patience=args.patience
    )


def check_outputs(
    *outputs: str | None, picture: str | None = None, inputs: tuple[str | None, ...] = ()
) -> None:
    """Refuse, before any work, a path that can't be written or that would destroy an input."""
    if picture:
        picture_format(picture)
    taken = {Path(path).resolve() for path in inputs if path}
    for path in filter(None, (*outputs, picture)):
        if Path(path).resolve() in taken:
            raise tj.InputError(f"{path} would be overwritten: give the output a name of its own")
        taken.add(Path(path).resolve())
        check_writable(path)
