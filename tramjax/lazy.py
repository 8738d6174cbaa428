"""Packages whose names load on first use, so that a command imports only what it needs."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any


def loader(package: str, homes: Mapping[str, Sequence[str]]) -> Callable[[str], Any]:
    """A module's `__getattr__`. `homes` maps each submodule to the names that come from it."""

    def load(name: str) -> Any:
        for home, names in homes.items():
            if name in (home, *names):
                module = importlib.import_module(f"{package}.{home}")
                return getattr(module, name) if name in names else module
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return load
