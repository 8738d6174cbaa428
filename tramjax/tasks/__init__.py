"""Tasks: data that can judge a net."""

from tramjax.tasks.automata import Automaton, automaton
from tramjax.tasks.base import Task
from tramjax.tasks.languages import Language, language
from tramjax.tasks.logic import imitate, parity, teacher, teacher_net
from tramjax.tasks.memories import Memories, associative_memory
from tramjax.tasks.memory_bits import memory_bits
from tramjax.tasks.patterns import Patterns, arrays
from tramjax.tasks.timeseries import Sequences, sequences

__all__ = [
    "Automaton",
    "Language",
    "Memories",
    "Patterns",
    "Sequences",
    "Task",
    "arrays",
    "associative_memory",
    "automaton",
    "imitate",
    "language",
    "memory_bits",
    "parity",
    "sequences",
    "teacher",
    "teacher_net",
]
