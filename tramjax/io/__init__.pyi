from .drawings import Drawing, read_drawing
from .encoding import Encoding
from .saved import Saved, load, save
from .saved_traces import SavedTrace, load_trace, save_trace
from .series import read_series
from .strings import read_strings
from .tables import Table, read_table

__all__ = [
    "Drawing",
    "Encoding",
    "Saved",
    "SavedTrace",
    "Table",
    "load",
    "load_trace",
    "read_drawing",
    "read_series",
    "read_strings",
    "read_table",
    "save",
    "save_trace",
]
