from .curves import shape
from .fitting import Fit
from .motion import Motion, prepare_motion
from .orbits import Cycle, cycle, cycles
from .repertoire import Repertoire, prepare_all
from .trace import Drawn, Trace, prepare, write
from .verdicts import Arrival, Verdict, distances, held_out_distance, judge, judge_curve, judge_runs

__all__ = [
    "Arrival",
    "Cycle",
    "Drawn",
    "Fit",
    "Motion",
    "Repertoire",
    "Trace",
    "Verdict",
    "cycle",
    "cycles",
    "distances",
    "held_out_distance",
    "judge",
    "judge_curve",
    "judge_runs",
    "prepare",
    "prepare_all",
    "prepare_motion",
    "shape",
    "write",
]
