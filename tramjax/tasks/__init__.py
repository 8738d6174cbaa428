"""Tasks: the data on which nets are trained and evaluated."""

from tramjax.tasks.automata import Automaton, automaton, language
from tramjax.tasks.base import Task
from tramjax.tasks.labelled import Strings, example_strings, heartbeats, series, strings
from tramjax.tasks.patterns import Patterns, arrays, associative_memory, parity, teacher
from tramjax.tasks.stepwise import ACTIVITIES, Sequences, activity_log, memory_bits, sequences
from tramjax.tasks.streams import add, adding, copy, fresh, probabilities

__all__ = [
    "ACTIVITIES",
    "Automaton",
    "Patterns",
    "Sequences",
    "Strings",
    "Task",
    "activity_log",
    "add",
    "adding",
    "arrays",
    "associative_memory",
    "automaton",
    "copy",
    "example_strings",
    "fresh",
    "heartbeats",
    "language",
    "memory_bits",
    "parity",
    "probabilities",
    "sequences",
    "series",
    "strings",
    "teacher",
]
