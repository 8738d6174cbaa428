"""Tasks: data that can judge a net."""

from tramjax.tasks.automata import Automaton, automaton
from tramjax.tasks.base import Task
from tramjax.tasks.languages import Language, language
from tramjax.tasks.logic import imitate, parity, teacher, teacher_net
from tramjax.tasks.patterns import Patterns, arrays
from tramjax.tasks.timeseries import Sequences, sequences

__all__ = [
    "Automaton",
    "Language",
    "Patterns",
    "Sequences",
    "Task",
    "arrays",
    "automaton",
    "imitate",
    "language",
    "parity",
    "sequences",
    "teacher",
    "teacher_net",
]
