"""The public names, parameters and flags, as plain data."""

import argparse
import dataclasses
import importlib
import inspect
from types import ModuleType

from tramjax.cli.arguments import build_parser

MODULES = ("", ".analysis", ".io", ".nets", ".plots", ".rules", ".rules.tram", ".rules.derivation")
MODULES += (".sweeps", ".tasks", ".traces", ".training")


def parameters(function):
    """Each name, with `*` if it must be given by keyword, and `=` if it has a default."""
    found = inspect.signature(function).parameters.values()
    return [
        "*" * (p.kind == p.KEYWORD_ONLY) + p.name + "=" * (p.default is not p.empty)
        for p in found
        if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    ]


def names():
    found = {}
    for suffix in MODULES:
        module = importlib.import_module(f"tramjax{suffix}")
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if isinstance(value, ModuleType):
                continue
            is_plain = inspect.isfunction(value) or dataclasses.is_dataclass(value)
            found[path] = parameters(value) if is_plain else []
            if inspect.isclass(value):
                found |= {f"{path}.{member}": p for member, p in _members(value).items()}
    return found


def _members(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("tramjax")]
    listed = {name for base in ours for name in vars(base) if not name.startswith("_")}
    fields = getattr(kind, "__dataclass_fields__", {})
    members = {name: getattr(kind, name, None) for name in sorted(listed - fields.keys())}
    return {name: parameters(m) if inspect.isroutine(m) else [] for name, m in members.items()}


def flags(parser=None):
    """For each command, its flags and each of their choices."""
    parser = parser or build_parser()
    found = {parser.prog: []}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                found |= flags(command)
        else:
            for flag in action.option_strings or [action.dest]:
                found[parser.prog] += [flag, *(f"{flag} {c}" for c in action.choices or ())]
    return found
