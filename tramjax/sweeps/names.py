"""The tasks and rules that a grid can name."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

import tramjax as tj
from tramjax.errors import InputError, check_choice
from tramjax.rules.base import Rule
from tramjax.rules.registry import RULES, configured, make_rule
from tramjax.settings import imported


@dataclasses.dataclass(frozen=True, kw_only=True)
class NamedTask:
    task: Any
    validation: Any = None
    hidden: int | None = None
    """For rules that have no size of their own."""


def name_of(named: Any) -> str:
    return named if isinstance(named, str) else getattr(named, "__name__", type(named).__name__)


def as_label(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "initialize_carry") and not isinstance(value, type):  # a Flax cell
        sizes = (str(size) for size in vars(value).values() if isinstance(size, int | float))
        return f"{type(value).__name__}({', '.join(sizes)})"
    return getattr(value, "__name__", None) or str(value)


def named_rule(name: Any, settings: dict[str, Any]) -> Rule:
    if not isinstance(name, str) or name == "fit":
        return configured(tj.traces.Fit if name == "fit" else name, settings, name_of(name))
    if ":" not in name:
        check_choice("the rule", name, [*RULES, "fit", "module:Name"])
    return make_rule(name, **settings)


def named_task(name: Any, settings: dict[str, Any]) -> NamedTask:
    task = imported(name) if isinstance(name, str) and ":" in name else name
    if isinstance(task, str):
        check_choice("the task", task, _TASKS)
        task = _TASKS[task]
    elif not callable(task):
        if settings:
            raise InputError("a ready-made task takes no settings")
    elif not _suffice(task, settings):  # it wants a key too
        return NamedTask(task=functools.partial(task, **settings))
    made = _called(name, task, settings) if callable(task) else task
    if isinstance(made, NamedTask):
        return made
    if isinstance(made, tj.io.Table):
        return NamedTask(task=made.task, validation=made.validation)
    return NamedTask(task=made)


def _called(name: Any, function: Callable[..., Any], settings: dict[str, Any]) -> Any:
    try:
        return function(**settings)
    except TypeError as error:
        cause = str(error).rpartition("() ")[2]
        raise InputError(f"{name_of(name)} can't take the settings {settings}: {cause}") from error


def _suffice(function: Callable[..., Any], settings: dict[str, Any]) -> bool:
    try:
        inspect.signature(function).bind(**settings)
    except TypeError:
        return False
    return True


def _teacher(**shape: int) -> NamedTask:
    source = _teachers(**shape)
    return NamedTask(task=source, hidden=shape["hidden"])


@functools.cache  # one function for each shape, so that cells share their compiled code
def _teachers(*, inputs: int, hidden: int, outputs: int = 1, horizon: int = 16) -> Any:
    return functools.partial(
        tj.tasks.teacher, inputs=inputs, hidden=hidden, outputs=outputs, horizon=horizon
    )


def _table(*, file: str, target: Any, **reading: Any) -> Any:
    return tj.io.read_table(file, target, **reading)


def _sequence(*, language: str | None = None, **settings: Any) -> Any:
    if language is not None:
        return tj.tasks.language(language, **settings)
    if not {"file", "id", "time", "target"} <= settings.keys():
        raise InputError("a sequence task needs a language, or a file with id, time and target")
    return _table(**settings)


def _series(*, file: str | None = None, **settings: Any) -> Any:
    if file is None:
        return tj.tasks.series(*tj.tasks.heartbeats(**settings))
    return tj.io.read_series(file, **settings)


def _strings(*, file: str | None = None, **settings: Any) -> Any:
    if file is None:
        return tj.tasks.strings(*tj.tasks.example_strings(**settings))
    return tj.io.read_strings(file, **settings)


def _trace(
    *, shape: str | None = None, preset: Any = "tuned", keep_speed: bool = False, **source: Any
) -> Any:
    if (shape is None) == ("file" not in source):
        raise InputError("a trace task needs either a shape or a file")
    if shape is None:
        points = tj.io.read_drawing(source.pop("file"), **source).points
    else:
        points = tj.traces.shape(shape, **source)
    return tj.traces.prepare(points, preset=preset, keep_speed=keep_speed)


_TASKS: dict[str, Callable[..., Any]] = {
    "parity": tj.tasks.parity,
    "teacher": _teacher,
    "table": _table,
    "sequence": _sequence,
    "series": _series,
    "strings": _strings,
    "trace": _trace,
    "memory-bits": tj.tasks.memory_bits,
    "associative-memory": tj.tasks.associative_memory,
}
