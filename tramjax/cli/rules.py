"""`tramjax rules`, and the settings that `--set` takes."""

import ast
import dataclasses
import inspect
import itertools
import json
import textwrap
from argparse import Namespace
from collections.abc import Collection, Iterator, Sequence
from typing import Any, get_args

import tramjax
from tramjax.errors import InputError, field_types, imported
from tramjax.rules.first_net import NetRule
from tramjax.rules.registry import RULES, make_rule
from tramjax.rules.tram.paper import TramPaper
from tramjax.rules.tram.rule import PROCEDURES, Tram

TASKS = {"patterns": "patterns", "regression": "real targets", "sequences": "sequences"}


def show(args: Namespace) -> None:
    if args.rule is None:
        _list_rules()
        return
    kind = _rule_type(args.rule)
    print(f"Options of {args.rule}, for --set NAME=VALUE:")
    if not issubclass(kind, Tram):
        of_net = field_types(NetRule).keys() if issubclass(kind, NetRule) else set()
        _explain(kind, field_types(kind).keys() - of_net)
        if of_net:
            print("Options of the net that it starts from:")
            _explain(kind, of_net)
        return
    print("The task and --preset choose a procedure, and each has options of its own.")
    for procedure in PROCEDURES:
        if TramPaper in procedure.__bases__:
            print(f"\n{procedure.name} has the options of tram-paper, with other defaults.")
        else:
            print(f"\n{procedure.name}, for {procedure.title}:")
            _explain(procedure, field_types(procedure))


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
    procedures = ", ".join(procedure.name for procedure in PROCEDURES)
    print(textwrap.fill(f"tram picks one of these, which are rules too: {procedures}.", 100))


def _rule_type(name: str) -> type:
    if name == "trace":
        return tramjax.traces.Fit
    named = imported(name) if ":" in name else None
    return named if isinstance(named, type) else type(make_rule(name))


def _explain(kind: Any, names: Collection[str]) -> None:
    meanings = dict(_field_docstrings(kind))
    for name, hint in field_types(kind).items():
        if name not in names or name in kind.lacks:
            continue
        words = [word for word in get_args(hint) if isinstance(word, str)]
        meaning = meanings.get(name, "") + (f" One of: {', '.join(words)}." if words else "")
        indents: dict[str, Any] = {"initial_indent": f"  {name:17}", "subsequent_indent": " " * 19}
        print(textwrap.fill(meaning or "-", 100, **indents))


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
    for base in reversed([base for base in record.__mro__ if dataclasses.is_dataclass(base)]):
        definition: Any = ast.parse(inspect.getsource(base)).body[0]
        for field, after in itertools.pairwise(definition.body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                yield ast.unparse(field.target), " ".join(ast.literal_eval(after.value).split())
