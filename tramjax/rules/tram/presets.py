"""The two presets. Each chooses from the task's sizes, never from its name."""

from typing import Literal

from tramjax.rules.base import Budget
from tramjax.rules.tram.options import Options
from tramjax.tasks.patterns import Patterns

Preset = Literal["tuned", "paper"]

PARITY_SWEEPS = {2: 4, 3: 6, 4: 7, 5: 10, 6: 20}
WIDE = 24


def default_hidden(task: Patterns) -> int:
    inputs = task.inputs.shape[1]
    return inputs if task.discrete and inputs <= 12 else 64


def choose(preset: Preset, task: Patterns, hidden: int) -> tuple[Options, Budget]:
    patterns, inputs = task.inputs.shape
    if preset == "paper":
        return Options(sweeps=PARITY_SWEEPS.get(inputs, inputs)), Budget(iterations=500)
    if hidden < WIDE:
        return Options(sweeps=30, decay=0.1, restart_after=30), Budget(iterations=500)
    return Options(batch=16, rate=0.03, sweeps=5, selected=0), Budget(iterations=40)
