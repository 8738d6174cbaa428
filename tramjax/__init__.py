"""Train recurrent nets that settle on a point or a cycle."""

from typing import TYPE_CHECKING

from tramjax import lazy
from tramjax.errors import InputError, InputWarning

__version__ = "0.2.0"

if TYPE_CHECKING:
    from tramjax import analysis, io, nets, plots, rules, sweeps, tasks, traces, training
    from tramjax.analysis import compare
    from tramjax.records import Record, static, take
    from tramjax.training import Budget, Result, Status, train, train_seeds
else:
    __getattr__ = lazy.loader(
        __name__,
        {
            **dict.fromkeys(("io", "nets", "plots", "rules", "sweeps", "tasks", "traces"), ()),
            "analysis": ("compare",),
            "records": ("Record", "static", "take"),
            "training": ("Budget", "Result", "Status", "train", "train_seeds"),
        },
    )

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
    "sweeps",
    "take",
    "tasks",
    "traces",
    "train",
    "train_seeds",
    "training",
]


def __dir__() -> list[str]:
    return __all__
