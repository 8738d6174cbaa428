"""Refusing bad input: the errors, and checks of values and of a record's settings."""

import dataclasses
import functools
import numbers
import pkgutil
import types
import warnings
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

_type_hints: Any = functools.cache(get_type_hints)


class InputError(ValueError):
    """The input can't be used. The message names the cause and the fix."""


class InputWarning(UserWarning):
    """The input is usable, but probably isn't what was meant."""


def warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=3)


def check_range(name: str, value: object, low: float, high: float = float("inf")) -> None:
    """Refuse a number outside [low, high]. None and JAX values, maybe traced, pass."""
    if isinstance(value, numbers.Real) and not (
        low <= float(value) <= high and value != float("inf")
    ):
        wanted = f"at least {low:,}" if high == float("inf") else f"from {low:,} to {high:,}"
        raise InputError(f"{name} must be {wanted}, not {value}")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse anything but None or one of `choices`."""
    if value is not None and value not in choices:
        raise InputError(f"{name} must be one of {listing(choices, 30)}, not {value!r}")


def listing(items: Iterable[object], most: int = 8) -> str:
    """Join items for a one-line message, and cut the list short if it is long."""
    shown = [repr(item) for item in items]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def counted(count: float, noun: str) -> str:
    """Return a count with its noun, as in "1 step" and "1,200 steps"."""
    return f"{count:,.0f} {noun}" if round(count) == 1 else f"{count:,.0f} {noun}s"


def field_types(record: type) -> dict[str, Any]:
    hints = _type_hints(record)
    return {field.name: hints[field.name] for field in dataclasses.fields(record)}


def check_names(owner: str, given: Mapping[str, Any], *records: type) -> None:
    names = {name: None for record in records for name in field_types(record)}
    if unknown := given.keys() - names.keys():
        known = ", ".join(names)
        raise InputError(f"{owner} has no option {listing(sorted(unknown))}; it has {known}")


def check_settings(record: Any, ranges: Mapping[str, tuple[float, float]]) -> None:
    """Refuse a value of the wrong type, or out of its range. A traced field may hold an array."""
    hints = field_types(type(record))
    for field in dataclasses.fields(record):
        name, value = field.name, getattr(record, field.name)
        if "static" in field.metadata and not isinstance(value, Hashable):
            raise InputError(
                f"{name} is compiled into the run, so it must be a plain value, and can't be "
                "such an array or list, or be varied by vmap"
            )
        if value is not None or field.default is not None:
            check_value(name, value, hints[name])
        if name in ranges:
            check_range(name, value, *ranges[name])


def check_value(name: str, value: Any, hint: Any) -> None:
    if (wanted := _mismatch(value, hint)) is not None:
        raise InputError(f"{name} must be {wanted}, not {value!r}")


def _mismatch(value: Any, hint: Any) -> str | None:
    """Describe what the annotation asks for, or return None if the value fits it."""
    if get_origin(hint) in (Union, types.UnionType):
        options = [hint for hint in get_args(hint) if hint is not types.NoneType]
        if value is None and len(options) < len(get_args(hint)):
            return None
        wanted = [_mismatch(value, option) for option in options]
        return wanted[0] if all(wanted) else None
    if get_origin(hint) is Literal:
        return None if value in get_args(hint) else f"one of {listing(get_args(hint), 20)}"
    if get_origin(hint) is Callable:
        return None if callable(value) else "a function"
    if get_origin(hint) is tuple:
        return None if isinstance(value, tuple) else "a tuple"
    if hint is bool:
        fits = isinstance(value, bool) or getattr(value, "dtype", None) == "bool"
        return None if fits else "true or false"
    if hint in (int, float) and (isinstance(value, numbers.Number) or not hasattr(value, "shape")):
        kind = numbers.Integral if hint is int else numbers.Real
        fits = isinstance(value, kind) and not isinstance(value, bool)
        if not fits:
            return "a whole number" if hint is int else "a number"
    return None


def imported(name: str) -> Any:
    """Import and return the object `module:Name`."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"can't import {name}: {error}") from error
