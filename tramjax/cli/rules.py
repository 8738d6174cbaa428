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
from tramjax.rules.registry import RULES, make_rule
from tramjax.rules.tram.options import WITHOUT_EFFECT
from tramjax.rules.tram.rule import OPTION_TYPES, Tram
from tramjax.settings import field_types, imported

TASKS = {"patterns": "patterns", "regression": "real targets", "sequences": "sequences"}


def show(args: Namespace) -> None:
    if args.rule is None:
        _list_rules()
        return
    print(f"Options of {args.rule}, for --set NAME=VALUE:")
    _explain(_option_types(args.rule))


def _list_rules() -> None:
    for name, rule in RULES.items():
        print(f"{name:18}{str(rule.__doc__).splitlines()[0]}")
    print(
        f"\n{'which takes which':18}", *(f"{title:13}" for title in TASKS.values()), "a Flax cell"
    )
    for name, rule in RULES.items():
        marks = (f"{'yes' if kind in rule.takes else '-':13}" for kind in TASKS)
        print(f"{name:18}", *marks, f"no: it needs {rule.needs}" if rule.needs else "yes")
    print("A rule for sequences also takes series and strings. Your own is module:Name.")


def _option_types(name: str) -> Sequence[type]:
    if name == "trace":
        return [tramjax.traces.Fit]
    named = imported(name) if ":" in name else make_rule(name)
    kind = named if isinstance(named, type) else type(make_rule(name))
    return OPTION_TYPES if issubclass(kind, Tram) else [kind]


def _explain(kinds: Sequence[type]) -> None:
    meanings = {name: text for kind in kinds for name, text in _field_docstrings(kind)}
    hints = {name: hint for kind in kinds for name, hint in field_types(kind).items()}
    for name, hint in hints.items():
        if name in WITHOUT_EFFECT and kinds == OPTION_TYPES:
            continue
        words = [word for word in get_args(hint) if isinstance(word, str)]
        meaning = meanings.get(name, "") + (f" One of: {', '.join(words)}." if words else "")
        print(
            textwrap.fill(
                meaning or "-", 100, initial_indent=f"  {name:17}", subsequent_indent=" " * 19
            )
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
