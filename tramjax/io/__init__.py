"""Tables in; nets in and out."""

from tramjax.io.encoding import Encoding
from tramjax.io.saved import Saved, load, save
from tramjax.io.tables import Table, read_table

__all__ = ["Encoding", "Saved", "Table", "load", "read_table", "save"]
