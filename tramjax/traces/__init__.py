"""Nets that learn a drawing as a limit cycle."""

from typing import TYPE_CHECKING

from tramjax import lazy

if TYPE_CHECKING:
    from tramjax.traces.cycles import Cycle, cycle
    from tramjax.traces.fitting import Fit
    from tramjax.traces.models import TraceNet
    from tramjax.traces.shapes import shape
    from tramjax.traces.task import Trace, prepare
    from tramjax.traces.verdicts import Verdict, judge, judge_curve
else:
    __getattr__ = lazy.loader(
        __name__,
        {
            "cycles": ("Cycle", "cycle"),
            "fitting": ("Fit",),
            "models": ("TraceNet",),
            "shapes": ("shape",),
            "task": ("Trace", "prepare"),
            "verdicts": ("Verdict", "judge", "judge_curve"),
        },
    )

__all__ = [
    "Cycle",
    "Fit",
    "Trace",
    "TraceNet",
    "Verdict",
    "cycle",
    "judge",
    "judge_curve",
    "prepare",
    "shape",
]


def __dir__() -> list[str]:
    return __all__
