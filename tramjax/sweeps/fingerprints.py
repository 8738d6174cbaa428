"""A name for all that decides a cell's rows, so that no change can reuse old ones."""

import dataclasses
import functools
import hashlib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

import tramjax
from tramjax.sweeps.cells import Cell
from tramjax.training.checks import checked_rule
from tramjax.training.driver import full_budget, task_of, train


def fingerprint(cell: Cell) -> str:
    """Of the data, the settings with their defaults, the version, and any code of the user's."""
    key = jax.random.key(0)
    sizes = jax.eval_shape(lambda: task_of(key, cell.task))
    rule: Any = checked_rule(cell.rule, sizes, None)
    foreign: list[Any] = []
    budget = full_budget(cell.budget, rule, sizes)
    parts = _plain([cell.task, cell.validation, rule, budget], foreign)
    if foreign:  # its program shows what a function does, with its helpers and its globals
        whole = jax.jit(lambda key: train(key, cell.task, rule, validation=cell.validation))
        parts.append(whole.trace(key).lower(lowering_platforms=("cpu",)).as_text())
    elif hasattr(rule, "options"):
        parts.append(_plain(rule.options(sizes), foreign))
    parts += [tramjax.__version__, jax.config.values["jax_enable_x64"]]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def has_own_code(cell: Cell) -> bool:
    """Whether the rule or the task holds a class or a function of the user's."""
    foreign: list[Any] = []
    _plain([cell.task, cell.validation, cell.rule], foreign)
    return bool(foreign)


def _plain(value: Any, foreign: list[Any]) -> Any:
    """Values whose `repr` is whole, and the same in every process. Notes what isn't ours."""
    if isinstance(value, jax.Array | np.ndarray):
        digest = hashlib.sha256(np.asarray(value).tobytes()).hexdigest()
        return str(value.dtype), value.shape, digest
    if value is None or isinstance(value, str | int | float | np.generic):
        return value
    if isinstance(value, Mapping):
        return _plain(sorted(value.items()), foreign)
    if isinstance(value, list | tuple):
        return [_plain(item, foreign) for item in value]
    if isinstance(value, functools.partial):
        return _plain([value.func, value.args, value.keywords], foreign)
    code = value if hasattr(value, "__qualname__") else type(value)
    if not str(code.__module__).startswith("tramjax."):
        foreign.append(code)
    is_record = code is not value and dataclasses.is_dataclass(value)
    return code.__qualname__, _plain(vars(value) if is_record else None, foreign)
