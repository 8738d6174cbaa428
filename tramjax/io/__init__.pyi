from .coding.dataset import Dataset
from .coding.encoding import Encoding
from .coding.series import read_series
from .coding.steps import read_sequences
from .coding.strings import read_strings
from .coding.tables import read_table
from .models.fitting import Fitted, fit
from .models.forecasting import Forecaster, fit_forecast
from .models.model import Model
from .models.saving import load, load_trace, save, save_trace
from .reading.automata import read_automaton
from .reading.drawings import read_drawing, read_motion

__all__ = [
    "Dataset",
    "Encoding",
    "Fitted",
    "Forecaster",
    "Model",
    "fit",
    "fit_forecast",
    "load",
    "load_trace",
    "read_automaton",
    "read_drawing",
    "read_motion",
    "read_sequences",
    "read_series",
    "read_strings",
    "read_table",
    "save",
    "save_trace",
]
