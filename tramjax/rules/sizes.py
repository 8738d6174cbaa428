"""What rules conclude from a task's sizes."""

import math
from typing import Any, Literal

from tramjax.arrays import SMALL_MATRIX
from tramjax.execution import Execution

Family = Literal["logic", "samples", "sequences"]
MOST_HIDDEN = 128


def family(task: Any) -> Family:
    """Logic is a function of bits, to be fitted exactly. From samples a net must generalise."""
    if task.inputs.ndim == 3:
        return "sequences"
    patterns, inputs = task.inputs.shape
    exhaustive = inputs <= 12 or 2 * patterns >= 2**inputs
    return "logic" if task.discrete and exhaustive and not task.real else "samples"


def shape_of(task: Any, hidden: int | None) -> dict[str, Any]:
    """A net's sizes. By default logic gets enough hidden neurons for a weight per target bit."""
    inputs, outputs = task.inputs.shape[-1], task.targets.shape[-1]
    if hidden is None and family(task) == "sequences":
        exact = task.discrete and not task.real
        hidden = min(max(8, 2 * max(inputs, outputs)), MOST_HIDDEN) if exact else 64
    if hidden is None:
        enough = max(inputs, math.ceil(task.targets.size / (inputs + outputs + 1)))
        hidden = min(enough, MOST_HIDDEN) if family(task) == "logic" else MOST_HIDDEN
    return {"inputs": inputs, "hidden": hidden, "outputs": outputs}


def weight_count(task: Any, hidden: int | None) -> int:
    """Of a fully connected net, thresholds aside."""
    inputs, hidden, outputs = shape_of(task, hidden).values()
    return (hidden + outputs) * (hidden + outputs + inputs)


def fastest_form(task: Any, hidden: int | None) -> Execution:
    """A tiny net spends its time on dispatch; a wide one needs XLA's matrix products."""
    return "one-kernel" if weight_count(task, hidden) <= SMALL_MATRIX else "per-seed"
