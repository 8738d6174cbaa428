from .cycles import Cycle, cycle
from .fitting import Fit
from .models import TraceNet
from .repertoire import Repertoire, prepare_all
from .shapes import shape
from .task import Trace, prepare
from .verdicts import Verdict, judge, judge_curve
from .writing import write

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
