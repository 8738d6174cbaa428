"""The parser, and the flags that several commands share."""

import argparse
import textwrap
from typing import Any, NoReturn

from tramjax.errors import InputError

NUMBERED = "whether a row names the columns; without one they are called 1, 2, ..."
AS_TRAINED = "whether a row names the columns (default: as in training)"


class Parser(argparse.ArgumentParser):
    """A parser whose errors are one line."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(
            formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **settings
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def examples(*lines: str) -> str:
    return "examples:\n" + "\n".join(f"  tramjax {line}" for line in lines)


def group(commands: Any, name: str, summary: str, metavar: str) -> Any:
    parser = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
    return parser.add_subparsers(required=True, metavar=metavar)


def command(commands: Any, name: str, run: str, summary: str, detail: str, *lines: str) -> Parser:
    description = textwrap.fill(f"{summary[0].upper()}{summary[1:]}. {detail}", 79)
    parser = commands.add_parser(
        name, help=summary, description=description, epilog=examples(*lines)
    )
    parser.set_defaults(run=run, task=name)
    return parser


def add_text(add: Any, header: str | None = None) -> None:
    """The flags that say how a file's text is read. `header` is the help of that one."""
    if header is not None:
        add("--header", action=argparse.BooleanOptionalAction, help=header)
    add("--decimal", choices=".,", metavar="MARK", help="'.' or ',', where numbers leave it open")
    add_encoding(add)


def add_encoding(add: Any) -> None:
    meaning = "of the text, such as cp1251 (default: UTF-8, UTF-16 or cp1252)"
    add("--encoding", dest="text_encoding", metavar="NAME", help=meaning)


def add_missing(add: Any, default: str = "those such as -9999 that lie far from the rest") -> None:
    meaning = f"the values that stand for a gap, or none (default: {default})"
    add("--missing", nargs="+", action="extend", default=[], metavar="CODE", help=meaning)


def add_seeds(add: Any, default: int) -> None:
    add(
        "--seeds", type=int, default=default, metavar="N", help=f"how many runs (default {default})"
    )
    add("--seed", type=int, default=0, metavar="S", help="the first run's seed (default 0)")


def add_budget(add: Any) -> None:
    add(
        "--iterations",
        type=int,
        metavar="N",
        help="give up after this many (default: the rule's choice)",
    )
    add("--presentations", type=float, metavar="N", help="give up after showing this many patterns")
    add(
        "--patience",
        type=int,
        metavar="N",
        help="give up after this many iterations with no better net",
    )


def add_report(add: Any) -> None:
    add("--plot", metavar="FILE.png", help="draw the result (.png, .svg or .pdf)")
    add("--json", action="store_true", help="print the summary as one JSON object")


def add_settings(add: Any, explained_by: str) -> None:
    add("--rate", type=float, metavar="ETA", help="the learning rate")
    add(
        "--set",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME=VALUE",
        help=f"any other option; `tramjax rules {explained_by}` explains them",
    )


def add_execution(add: Any) -> None:
    add(
        "--execution",
        choices=("one-kernel", "per-seed", "lock-step"),
        help="how seeds are batched on a CPU; another form may round sums otherwise",
    )


def add_cell(add: Any) -> None:
    add("--cell", metavar="MODULE:NAME", help="a Flax cell, or its class: flax.linen:GRUCell")


def add_long_run(add: Any) -> None:
    add("--checkpoint", metavar="FILE", help="keep the runs here; the same command goes on from it")
    add(
        "--checkpoint-seconds",
        type=float,
        default=60,
        metavar="S",
        help="how often to write it (default 60)",
    )
    add(
        "--callback",
        metavar="MODULE:NAME",
        help="a function of the runs so far and the share done, for logging",
    )
