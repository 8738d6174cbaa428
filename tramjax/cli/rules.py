"""`tramjax rules`, and the settings that `--set` takes."""

import ast
import inspect
import itertools
import json
import textwrap
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any, get_args

import tramjax
from tramjax.errors import InputError
from tramjax.rules.registry import RULES, options_class
from tramjax.settings import field_types


def show(args: Namespace) -> None:
    if args.rule is None:
        for name, rule in RULES.items():
            print(f"{name:18}{str(rule.__doc__).splitlines()[0]}")
        return
    options = tramjax.traces.Fit if args.rule == "trace" else options_class(args.rule)
    print(f"Options of {args.rule}, for --set NAME=VALUE:")
    meanings = dict(_field_docstrings(options))
    for name, hint in field_types(options).items():
        words = [word for word in get_args(hint) if isinstance(word, str)]
        meaning = meanings.get(name, "") + (f" One of: {', '.join(words)}." if words else "")
        print(
            textwrap.fill(meaning, 100, initial_indent=f"  {name:17}", subsequent_indent=" " * 19)
        )


def parse_settings(pairs: Sequence[str]) -> dict[str, Any]:
    """`rate=0.1 adopt=false guards=none` as keyword arguments."""
    settings = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise InputError(f"a setting is NAME=VALUE, such as rate=0.1, not {pair!r}")
        try:
            value = json.loads("null" if text == "None" else text.lower())
        except ValueError:
            value = float(text) if text.lstrip(".").isdecimal() and text.count(".") == 1 else text
        settings[name.replace("-", "_")] = tuple(value) if isinstance(value, list) else value
    return settings


def _field_docstrings(record: type) -> Iterator[tuple[str, str]]:
    for base in reversed(record.__mro__[:-1]):
        definition: Any = ast.parse(inspect.getsource(base)).body[0]
        for field, after in itertools.pairwise(definition.body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                yield ast.unparse(field.target), " ".join(ast.literal_eval(after.value).split())
