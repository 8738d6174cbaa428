"""The paper's procedure with our settings: margins, decay and restarts, and no trajectory pass."""

import math
from typing import ClassVar

from tramjax.rules.base import Budget
from tramjax.rules.sizes import weight_count
from tramjax.rules.tram import batches
from tramjax.rules.tram.options import Options
from tramjax.rules.tram.paper.procedure import Paper
from tramjax.rules.tram.procedure import Preset
from tramjax.tasks.patterns import Patterns


class Settling(Paper):
    """The tuned procedure for logic, and the one for samples in which the net feeds back."""

    reads: ClassVar[set[str]] = Paper.reads | {"batch"}
    sweep = staticmethod(batches.sweep)

    @classmethod
    def suits(cls, preset: Preset, task: Patterns) -> bool:
        return task.kind in cls.takes

    @classmethod
    def preset(cls, preset: Preset, task: Patterns, hidden: int) -> tuple[Options, Budget]:
        if preset == "paper":
            return super().preset(preset, task, hidden)
        return _logic(task, hidden) if task.family == "logic" else _sample(task, hidden)


def _logic(task: Patterns, hidden: int) -> tuple[Options, Budget]:
    """Many short attempts, of two kinds in turn: decay helps on parity and hurts on teachers."""
    options = Options(
        start=0.0,
        stable_flips=max(2, hidden // 8),
        flip_rank="cheapest",
        selected=0,
        sweeps=min(max(len(task.inputs) // 3, 10), 40),
        margin=4.0,
        hidden_margin=1.0,
        decay=0.2,
        restart_after=8,
        alternate=True,
    )
    share = min(1, 256 / weight_count(task, hidden))
    return options, Budget(iterations=2000, presentations=2e7 * share)


def _sample(task: Patterns, hidden: int) -> tuple[Options, Budget]:
    """One long attempt. Wide margins, noise and weak feedback all help it to generalise."""
    patterns, inputs = task.inputs.shape
    reach = min(math.sqrt(inputs / 64), 1)  # how the input's field and spacing grow with its size
    options = Options(
        horizon=8,
        start=0.0,
        recurrent_scale=0.02,
        stable_flips=max(1, hidden // 16),
        flip_rank="cheapest",
        stable_rounds=1,
        selected=0,
        rate=0.02,
        sweeps=1,
        batch=32,
        guards="none",
        margin=hidden / 8,
        strict_margin=True,
        hidden_margin=3 * reach,
        feedback_rate=0.05,
        noise=0.5 * reach,
        decay=min(patterns / 50_000, 0.1),
    )
    iterations = min(max(150_000 // patterns, 10), 600)
    return options, Budget(iterations=iterations, patience=max(iterations // 2, 10))
