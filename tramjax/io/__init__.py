"""Tables and drawings in; models in and out."""

import importlib
from typing import Any

import lazy_loader

_own, _, _names = lazy_loader.attach_stub(__name__, __file__)
# The manual reads and writes all files through `tj.io`, but these names are defined in `models`.
_OF_MODELS = [
    *("Fitted", "Forecaster", "Model", "fit", "fit_forecast"),
    *("load", "load_trace", "save", "save_trace"),
]
__all__ = [*_names, *_OF_MODELS]


def __getattr__(name: str) -> Any:
    if name in _OF_MODELS:
        return getattr(importlib.import_module("tramjax.models"), name)
    return _own(name)


def __dir__() -> list[str]:
    return __all__
