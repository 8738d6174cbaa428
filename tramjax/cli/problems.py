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


def problem_of(args: Namespace, start: Any = None) -> Problem:
    """The task that the flags name. `start` is a saved net, whose size and columns it takes on."""
    hidden = start.net.hidden if start and args.hidden is None else args.hidden
    if args.task == "table":
        return _table(args, hidden, start and start.encoding)
    hidden = args.inputs if hidden is None else hidden
    if args.task == "parity":
        return Problem(name="parity", task=tj.tasks.parity(args.inputs), hidden=hidden)
    shape = {"inputs": args.inputs, "hidden": hidden, "outputs": args.outputs}
    if getattr(args, "horizon", None):
        shape["horizon"] = args.horizon
    return Problem(name="teacher", task=functools.partial(tj.tasks.teacher, **shape), hidden=hidden)


def _table(args: Namespace, hidden: int | None, encoding: Any) -> Problem:
    flags = ("ignore", "category", "number", "validation", "decimal", "keep_case")
    table = tj.io.read_table(
        args.file, args.target, encoding=encoding, **{f: getattr(args, f) for f in flags}
    )
    held_out = f"{len(table.validation.inputs)} held out" if table.validation else "fitted whole"
    say(f"{args.file}: {len(table.task.inputs)} rows to train on, {held_out}")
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
