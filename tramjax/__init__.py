"""Train recurrent nets that settle on a point or a cycle."""

import importlib
from typing import TYPE_CHECKING, Any

from tramjax.errors import InputError, InputWarning

if TYPE_CHECKING:
    from tramjax import analysis, io, nets, plots, rules, tasks, training
    from tramjax.analysis import compare
    from tramjax.records import Record, static, take
    from tramjax.training import Budget, Result, Status, train, train_seeds

__version__ = "0.1.0"

# Loaded on first use, so that `tramjax --help` waits for neither JAX nor pandas.
_PACKAGES = ("analysis", "io", "nets", "plots", "rules", "tasks", "training")
_HOMES = {
    "analysis": ("compare",),
    "records": ("Record", "static", "take"),
    "training": ("Budget", "Result", "Status", "train", "train_seeds"),
}

__all__ = [
    "Budget",
    "InputError",
    "InputWarning",
    "Record",
    "Result",
    "Status",
    "analysis",
    "compare",
    "io",
    "nets",
    "plots",
    "rules",
    "static",
    "take",
    "tasks",
    "train",
    "train_seeds",
    "training",
]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return importlib.import_module(f"tramjax.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"tramjax.{home}"), name)
    raise AttributeError(f"module 'tramjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
