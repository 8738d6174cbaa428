"""`tramjax rules`, and the settings that `--set` takes."""

import ast
import contextlib
import dataclasses
import inspect
import itertools
import json
import textwrap
from argparse import Namespace
from collections.abc import Collection, Iterator, Sequence
from typing import Any, get_args

import numpy as np
import pandas as pd

import tramjax
from tramjax.errors import InputError, field_types, imported
from tramjax.rules.first_net import NetRule
from tramjax.rules.registry import NAMED, RULES, SOURCES, make_rule
from tramjax.rules.tram.paper import TramPaper
from tramjax.rules.tram.rule import PROCEDURES, Tram, procedure_for

TASKS = {"patterns": "patterns", "regression": "real targets", "sequences": "sequences"}


def show(args: Namespace) -> None:
    if args.rule is None:
        _list_rules()
        return
    kind = _rule_type(args.rule)
    _introduce(args.rule, kind)
    print(f"\nOptions of {args.rule}, for --set NAME=VALUE:")
    if not issubclass(kind, Tram):
        of_net = field_types(NetRule).keys() if issubclass(kind, NetRule) else set()
        examples = _examples_for(kind)
        useful = field_types(kind).keys() - _never_used(kind, examples)
        _explain(kind, useful - of_net)
        if of_net:
            print("Options of the net that it starts from:")
            _explain(kind, useful & of_net)
        _show_defaults({title: settings for title, (_, settings) in examples.items()})
        return
    print("The task and --preset choose a procedure, and each has options of its own.")
    for procedure in PROCEDURES:
        if TramPaper in procedure.__bases__:
            print(f"\n{procedure.name} has the options of tram-paper, with other defaults.")
        else:
            print(f"\n{procedure.name}, for {procedure.title}:")
            _explain(procedure, field_types(procedure))
    print("\nFor a procedure's defaults, name it, as in `tramjax rules tram-signals`.")


def _introduce(name: str, kind: type) -> None:
    description = (inspect.getdoc(kind) or "").partition(">>>")[0].strip()  # less any doctest
    print(f"{name}: {description}\n")
    if name in NAMED:
        print(f"Source: {SOURCES.get(name, 'our own procedure, after Saad (1992)')}")
    print(f"Code:   {kind.__name__}, in {kind.__module__}")


def _examples_for(kind: Any) -> dict[str, Any]:
    """Return an example of each kind of task that the rule learns, with its settings there."""
    found = {}
    for title, task in _examples().items():
        with contextlib.suppress(InputError, TypeError):  # it can't learn this, or needs arguments
            if (rule := kind()).refusal(task) is None and _suits(kind, task):
                found[title] = task, rule.settings(task)
    return found


def _never_used(kind: Any, examples: dict[str, Any]) -> set[str]:
    """Return the options that have no effect on any of the examples."""
    if not (examples and issubclass(kind, NetRule)):
        return set()
    return set.intersection(*(set(kind().unused(task)) for task, _ in examples.values()))


def _show_defaults(columns: dict[str, dict[str, Any]]) -> None:
    if not columns:
        return
    cells = {
        title: {name: _short(value) for name, value in settings.items() if name != "procedure"}
        for title, settings in columns.items()
    }
    print("\nDefaults on some examples. They follow a task's kind and size, and in Python")
    print("`rule.options(task)` gives those for yours.")
    print(textwrap.indent(pd.DataFrame(cells).fillna("-").to_string(), "  "))


def _suits(kind: type, task: Any) -> bool:
    """Return False for one of TRAM's procedures on a task for which no preset picks it."""
    preset: Any = "paper" if kind is TramPaper else "tuned"
    return kind not in PROCEDURES or kind is procedure_for(task, preset)


def _short(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(getattr(value, "__name__", value))


def _examples() -> dict[str, Any]:
    tasks, x = tramjax.tasks, np.random.default_rng(0).normal(size=(1000, 10))
    signal, labels = tasks.activity_log(10_000)
    return {
        "parity": tasks.parity(4),
        "classes": tasks.arrays(x, x[:, 0] > 0),
        "numbers": tasks.arrays(x, x[:, 0], real=True),
        "memory": tasks.associative_memory(8),
        "language": tasks.language("tomita4"),
        "strings": tasks.strings(*tasks.example_strings("tomita4", 500)),
        "series": tasks.series(*tasks.heartbeats(150)),
        "sensor log": tasks.sequences([signal], [labels], classes=4),
        "Add task": tasks.add(),
    }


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
        indents: dict[str, Any] = {"initial_indent": f"  {name:18}", "subsequent_indent": " " * 20}
        print(textwrap.fill(meaning or "-", 100, **indents))


def parse_settings(pairs: Sequence[str]) -> dict[str, Any]:
    """Turn `rate=0.1 adopt=false guards=none` into keyword arguments."""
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
