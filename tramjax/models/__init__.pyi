from .calibration import calibrated_encoding
from .fitting import Fitted, fit
from .forecasting import Forecaster, fit_forecast
from .model import Model
from .saving import load, load_trace, save, save_trace

__all__ = [
    "Fitted",
    "Forecaster",
    "Model",
    "calibrated_encoding",
    "fit",
    "fit_forecast",
    "load",
    "load_trace",
    "save",
    "save_trace",
]
