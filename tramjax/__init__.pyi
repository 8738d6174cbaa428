from . import analysis, export, io, models, nets, plots, rules, sweeps, tasks, traces, training
from .analysis import compare
from .catalogue import Problem, problem
from .errors import InputError, InputWarning
from .files import TextFile
from .models import fit
from .records import Record, fixed, static, take
from .training import Budget, Result, Status, train, train_seeds

__version__: str
__all__ = [
    "Budget",
    "InputError",
    "InputWarning",
    "Problem",
    "Record",
    "Result",
    "Status",
    "TextFile",
    "analysis",
    "compare",
    "export",
    "fit",
    "fixed",
    "io",
    "models",
    "nets",
    "plots",
    "problem",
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
