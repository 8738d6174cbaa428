"""The parser, and the flags that several commands share."""

import argparse
import textwrap
from collections.abc import Callable
from typing import Any, NoReturn

from tramjax.errors import InputError

Add = Callable[..., None]
NUMBERS: dict[str, type] = dict.fromkeys(("N", "S", "I", "STEPS"), int)
NUMBERS |= dict.fromkeys(("X", "ETA", "SHARE", "SECONDS"), float)
"""The types of the values that go by these names. Any other is text."""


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


def flags(parser: Parser, title: str | None = None) -> Add:
    """Return a function that adds a flag, under this title, from its usage and its help.

    `--seeds N` takes a value, whose type `NUMBERS` gives, and `--ignore COLUMN...` takes several.
    A flag with no value is a switch, unless it has choices. A default is added to the help.
    """
    group = parser.add_argument_group(title) if title else parser

    def add(usage: str, meaning: str, **settings: Any) -> None:
        name, _, value = usage.removesuffix("...").partition(" ")
        if settings.get("default") is not None:
            meaning += " (default %(default)s)"
        if value:
            settings = {"metavar": value, "type": NUMBERS.get(value)} | settings
        elif name.startswith("--") and "choices" not in settings:
            settings.setdefault("action", "store_true")
        if usage.endswith("..."):
            settings |= {"nargs": "+", "action": "extend", "default": []}
        group.add_argument(name, help=meaning, **settings)

    return add


def add_header(add: Add, unless: str = "without one they are called 1, 2, ...", **how: Any) -> None:
    meaning = f"whether a row names the columns; {unless}"
    add("--header", meaning, action=argparse.BooleanOptionalAction, **how)


def add_text(add: Add) -> None:
    add("--decimal MARK", "the decimal mark, '.' or ',', if it is ambiguous", choices=(".", ","))
    add_encoding(add)


def add_encoding(add: Add) -> None:
    meaning = "the text encoding, such as cp1251 (default: UTF-8, UTF-16 or cp1252)"
    add("--encoding NAME", meaning, dest="text_encoding")


def add_missing(add: Add, default: str = "those such as -9999 that lie far from the rest") -> None:
    add("--missing CODE...", f"the missing-value codes, or none (default: {default})")


def add_new_file(add: Add) -> None:
    """Add the flags of a file that a trained net is to read."""
    add("--labels FILE", "for lines of strings, their true labels")
    add("--names PATTERN", "for recordings, what their paths give (default: as in training)")
    add_header(add, "by default, as in training")
    add_text(add)


def add_seeds(add: Add, default: int) -> None:
    add("--seeds N", "how many runs", default=default)
    add("--seed S", "the first run's seed", default=0)


def add_budget(add: Add) -> None:
    add("--iterations N", "give up after this many (default: the rule's choice)")
    add("--presentations N", "give up after showing this many patterns", type=float)
    add("--patience N", "give up after this many iterations with no better net")


def add_report(add: Add) -> None:
    add("--plot FILE.png", "draw the result (.png, .svg or .pdf)")
    add("--json", "print the summary as one JSON object")


def add_settings(add: Add, explained_by: str) -> None:
    add_cell(add)
    add("--rate ETA", "the learning rate")
    add("--set NAME=VALUE...", f"any other option; `tramjax rules {explained_by}` explains them")


def add_execution(add: Add) -> None:
    meaning = "how seeds are batched on a CPU; another form may round sums differently"
    add("--execution", meaning, choices=("one-kernel", "per-seed", "lock-step"))


def add_cell(add: Add) -> None:
    add("--cell MODULE:NAME", "a Flax cell, or its class: flax.linen:GRUCell")


def add_long_run(add: Add) -> None:
    add("--checkpoint FILE", "keep the runs here; the same command goes on from it")
    add("--checkpoint-seconds SECONDS", "how often to write it", default=60)
    add("--callback MODULE:NAME", "a function of the runs so far and the share done, for logging")
