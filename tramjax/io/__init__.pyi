import typing

from .coding.dataset import Dataset
from .coding.drawings import read_drawing, read_motion
from .coding.encoding import Encoding
from .coding.series import read_series
from .coding.steps import read_sequences
from .coding.strings import read_strings
from .coding.tables import read_table
from .reading.automata import read_automaton
from .roles import Flags, Roles

__all__ = [
    "Dataset",
    "Encoding",
    "Flags",
    "Roles",
    "read_automaton",
    "read_drawing",
    "read_motion",
    "read_sequences",
    "read_series",
    "read_strings",
    "read_table",
]

def __getattr__(name: str) -> typing.Any: ...
