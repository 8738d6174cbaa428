"""What is raised, or warned of, when the fault lies in the input."""

import numbers
import warnings
from collections.abc import Collection, Iterable


class InputError(ValueError):
    """The input can't be used. The message names the cause and the fix."""


class InputWarning(UserWarning):
    """The input is usable, but probably isn't what was meant."""


def warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=3)


def check_range(name: str, value: object, low: float, high: float = float("inf")) -> None:
    """Refuse a number outside [low, high]. None and JAX values, maybe traced, pass."""
    if isinstance(value, numbers.Real) and not (
        low <= float(value) <= high and value != float("inf")
    ):
        wanted = f"at least {low:,}" if high == float("inf") else f"from {low:,} to {high:,}"
        raise InputError(f"{name} must be {wanted}, not {value}")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse anything but None or one of `choices`."""
    if value is not None and value not in choices:
        raise InputError(f"{name} must be one of {listing(choices, 20)}, not {value!r}")


def listing(items: Iterable[object], most: int = 8) -> str:
    """Items for a one-line message, cut short if there are many."""
    shown = [repr(item) for item in items]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest
