"""Nets that learn a drawing as a limit cycle."""

from typing import TYPE_CHECKING

from tramjax import lazy

if TYPE_CHECKING:
    from tramjax.traces.cycles import Cycle, cycle
    from tramjax.traces.fitting import Fit
    from tramjax.traces.models import TraceNet
    from tramjax.traces.repertoire import Repertoire, prepare_all
    from tramjax.traces.shapes import shape
    from tramjax.traces.task import Trace, prepare
    from tramjax.traces.verdicts import Verdict, judge, judge_curve
    from tramjax.traces.writing import write
else:
    __getattr__ = lazy.loader(
        __name__,
        {
            "cycles": ("Cycle", "cycle"),
            "fitting": ("Fit",),
            "models": ("TraceNet",),
            "repertoire": ("Repertoire", "prepare_all"),
            "shapes": ("shape",),
            "task": ("Trace", "prepare"),
            "verdicts": ("Verdict", "judge", "judge_curve"),
            "writing": ("write",),
        },
    )

__all__ = [
    "Cycle",
    "Fit",
    "Repertoire",
    "Trace",
    "TraceNet",
    "Verdict",
    "cycle",
    "judge",
    "judge_curve",
    "prepare",
    "prepare_all",
    "shape",
    "write",
]


def __dir__() -> list[str]:
    return __all__
