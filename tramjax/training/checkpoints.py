"""Going on with a stopped job: its runs on disk, under a name for all that decides them."""

import dataclasses
import functools
import hashlib
import zipfile
from collections.abc import Mapping
from pathlib import Path

import jax
import numpy as np
from jaxtyping import PyTree

import tramjax
from tramjax.errors import InputError
from tramjax.files import PathLike, check_writable, replacing
from tramjax.rules.base import Rule
from tramjax.tasks.base import Task
from tramjax.training.checks import checked_rule
from tramjax.training.driver import Result, TaskSource, task_of, train


def restored(path: PathLike, fingerprint: str, fresh: Result) -> Result:
    """The runs that the file holds; or the fresh ones, if there is no such file yet."""
    check_writable(path)
    if not Path(path).exists():
        return fresh
    leaves, form = jax.tree.flatten(fresh)
    try:
        with Path(path).open("rb") as opened, np.load(opened, allow_pickle=False) as file:
            if str(file["fingerprint"]) == fingerprint:
                saved = (file[f"arr_{index}"] for index in range(len(leaves)))
                arrays = [a.view(b.dtype) for a, b in zip(saved, leaves, strict=True)]
                return jax.tree.unflatten(form, arrays)
    except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} is not a checkpoint, or is damaged: name another file") from None
    raise InputError(
        f"{path} is the checkpoint of other data, settings, seeds or another tramjax release: "
        "run the same job again, or name another file"
    )


def store(path: PathLike, fingerprint: str, runs: Result) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, *jax.tree.leaves(runs), fingerprint=fingerprint)


def fingerprint(task: TaskSource, rule: Rule, validation: Task | None, *more: object) -> str:
    """Of the data, the settings with their defaults, the version, and any code of the user's."""
    key = jax.random.key(0)
    sizes = jax.eval_shape(lambda: task_of(key, task))
    checked = checked_rule(rule, sizes, None)
    foreign: list[object] = []
    parts = _plain([task, validation, checked, *more], foreign)
    if foreign:  # its program shows what a function does, with its helpers and its globals
        whole = jax.jit(lambda key: train(key, task, checked, validation=validation))
        parts.append(whole.trace(key).lower(lowering_platforms=("cpu",)).as_text())
    elif hasattr(checked, "options"):
        parts.append(_plain(checked.options(sizes), foreign))
    parts += [tramjax.__version__, jax.config.values["jax_enable_x64"]]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def has_own_code(*parts: object) -> bool:
    """Whether these rules or tasks hold a class or a function of the user's."""
    foreign: list[object] = []
    _plain(jax.tree.map(lambda leaf: None if isinstance(leaf, jax.Array) else leaf, parts), foreign)
    return bool(foreign)


def _plain(value: PyTree, foreign: list[object]) -> PyTree:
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
    names = [field.name for field in dataclasses.fields(value)] if is_record else []
    return code.__qualname__, _plain({name: getattr(value, name) for name in names}, foreign)
