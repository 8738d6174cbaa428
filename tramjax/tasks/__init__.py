"""Tasks: data that can judge a net."""

from tramjax.tasks.automata import Automaton, Language, automaton, language
from tramjax.tasks.base import Task
from tramjax.tasks.labelled import Series, Strings, example_strings, heartbeats, series, strings
from tramjax.tasks.patterns import (
    Memories,
    Patterns,
    arrays,
    associative_memory,
    imitate,
    parity,
    teacher,
    teacher_net,
)
from tramjax.tasks.stepwise import ACTIVITIES, Sequences, activity_log, memory_bits, sequences
from tramjax.tasks.streams import add, adding, copy, fresh, probabilities

__all__ = [
    "ACTIVITIES",
    "Automaton",
    "Language",
    "Memories",
    "Patterns",
    "Sequences",
    "Series",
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
    "imitate",
    "language",
    "memory_bits",
    "parity",
    "probabilities",
    "sequences",
    "series",
    "strings",
    "teacher",
    "teacher_net",
]
