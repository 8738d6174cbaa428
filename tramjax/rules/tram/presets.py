"""The two presets. Each chooses from the task's sizes, never from its name."""

import math
from typing import Any, Literal

from tramjax.errors import InputError
from tramjax.rules.base import Budget
from tramjax.rules.sizes import family, weight_count
from tramjax.rules.tram.options import Options
from tramjax.tasks.patterns import Patterns

Preset = Literal["tuned", "paper"]


def choose(preset: Preset, task: Any, hidden: int) -> tuple[Options, Budget]:
    if preset == "paper":
        if task.kind != "patterns":
            raise InputError(f"the paper has no procedure for {task.kind}: use the tuned preset")
        return Options(sweeps=task.paper_sweeps or task.inputs.shape[1]), Budget(iterations=500)
    if task.real:
        return _real(task, hidden)
    return {"logic": _logic, "samples": _sample, "sequences": _sequences}[family(task)](
        task, hidden
    )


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


def _sequences(task: Any, hidden: int) -> tuple[Options, Budget]:
    """Short attempts. Mending only a sequence's first mistake is what lets a net learn to count."""
    count, steps, _ = task.inputs.shape
    options = Options(
        recurrent_scale=0.5 * math.sqrt(8 / max(hidden, 8)),
        step_flips=max(1, hidden // 16),
        walk_back=0.5,
        first_error=True,
        alternate=True,
        rate=0.4 / max(hidden, 8),
        sweeps=min(max(192 // count, 1), 12),
        margin=2.0,
        hidden_margin=0.5,
        decay=0.02,
        restart_after=30,
    )
    share = min(1, 16 / steps) * min(1, 128 / weight_count(task, hidden))
    return options, Budget(iterations=20_000, presentations=2e6 * share)


def _real(task: Any, hidden: int) -> tuple[Options, Budget]:
    """One attempt, with a falling rate."""
    inputs, stepwise = task.inputs.shape[-1], task.kind != "regression"
    options = Options(
        start=0.0,
        input_scale=math.sqrt(3 / inputs),
        recurrent_scale=stepwise * 0.3 / math.sqrt(hidden or 1),
        feedback_rate=0.1 * stepwise,
        step_flips=2,
        rate=0.004,
        batch=32,
        half_life=20,
        noise=0.1,
    )
    if not stepwise:  # a table's rows are few and noisy, so a wide net needs holding back
        options = options.replace(
            step_flips=max(2, hidden // 32),
            rate=0.016,
            hidden_margin=0.2,
            half_life=30 + hidden / 4,
            noise=0.05,
            ridge=max(hidden, 4) / 400,
            decay=min(hidden / 4000, 0.03),
        )
    return options, Budget(iterations=100)
