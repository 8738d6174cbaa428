"""The problems of `train table` and `train sequence`."""

import textwrap
from argparse import Namespace
from typing import Any

import tramjax as tj
from tramjax.cli.console import say
from tramjax.cli.problems import Problem
from tramjax.io.encoding import Encoding


def sequence(args: Namespace, encoding: Encoding | None) -> Problem:
    given = [bool(flag) for flag in (args.file, args.id, args.time, args.target)]
    if args.language and not any(given):
        return _language(args)
    if args.language or not all(given):
        raise tj.InputError("give either --language, or a file with --id, --time and --target")
    return table(args, encoding)


def _language(args: Namespace) -> Problem:
    which = {} if args.delay is None else {"delay": args.delay}
    task = tj.tasks.language(args.language, strings=args.strings, length=args.length, **which)
    return Problem(
        name=args.language,
        task=task,
        hidden=args.hidden,
        remembered={"language": args.language} | which,
    )


def table(args: Namespace, encoding: Encoding | None) -> Problem:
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
        hidden=args.hidden,
        validation=table.validation,
        encoding=table.encoding,
    )
