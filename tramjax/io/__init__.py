"""Tables and drawings in; nets in and out."""

from typing import TYPE_CHECKING

from tramjax import lazy

if TYPE_CHECKING:
    from tramjax.io.drawings import Drawing, read_drawing
    from tramjax.io.encoding import Encoding
    from tramjax.io.saved import Saved, load, save
    from tramjax.io.saved_traces import SavedTrace, load_trace, save_trace
    from tramjax.io.series import read_series
    from tramjax.io.strings import read_strings
    from tramjax.io.tables import Table, read_table
else:
    __getattr__ = lazy.loader(
        __name__,
        {
            "drawings": ("Drawing", "read_drawing"),
            "encoding": ("Encoding",),
            "saved": ("Saved", "load", "save"),
            "saved_traces": ("SavedTrace", "load_trace", "save_trace"),
            "series": ("read_series",),
            "strings": ("read_strings",),
            "tables": ("Table", "read_table"),
        },
    )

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


def __dir__() -> list[str]:
    return __all__
