"""Judging a net by what it draws, in plain words."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from tramjax.errors import InputError
from tramjax.records import take
from tramjax.traces.curves import resample
from tramjax.traces.score import FASTEST, LENGTHS, LIMIT, SLOWEST, Score
from tramjax.traces.task import Trace

GRID = np.stack(np.meshgrid(*[np.linspace(-1.5, 1.5, 4)] * 2), axis=-1).reshape(-1, 2)
"""The starts on which nets are reported. Neither training nor the choice of a seed sees them."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Verdict:
    solved: bool
    score: float
    goal: float
    """The score to stay under."""
    reach: float
    """The share of starts that pass."""
    reason: str

    def __str__(self) -> str:
        return f"{'solved' if self.solved else 'failed'}: {self.reason}"


def judge(net: Any, trace: Trace) -> Verdict:
    """Solved if the net passes from the drawing's own start, and from most of a 4 x 4 grid.

    `score` is the grid's upper median.
    """
    starts = np.vstack([trace.points[:1], GRID]).astype(np.float32)
    rollouts, scores = jax.device_get(_from_starts(net, trace, starts))
    values, goal = np.nan_to_num(scores.value, nan=np.inf, posinf=np.inf), float(trace.goal)
    typical = 1 + np.argsort(values[1:])[len(GRID) // 2]
    shown = 0 if values[typical] < goal <= values[0] else typical
    passing = int((values[1:] < goal).sum())
    reason = _reason(rollouts[shown], take(scores, shown), trace)
    if shown == 0:
        reason = f"from the drawing's own start, {reason}"
    return Verdict(
        solved=bool(values[shown] < goal),
        score=float(values[typical]),
        goal=goal,
        reach=passing / len(GRID),
        reason=f"{reason}; {passing} of {len(GRID)} starts pass",
    )


def judge_curve(curve: ArrayLike, trace: Trace) -> Verdict:
    """The verdict on one rollout, in normalised units, that lasts five times the trace's steps."""
    curve = jnp.asarray(curve, jnp.float32)
    if curve.shape not in [(LENGTHS * len(trace.points) + extra, 2) for extra in (0, 1)]:
        raise InputError(
            f"the curve must have shape {(LENGTHS * len(trace.points), 2)}, not {curve.shape}"
        )
    found = _score(trace, curve)
    solved = bool(found.value < trace.goal)
    reason = _reason(np.asarray(curve), found, trace)
    return Verdict(
        solved=solved,
        score=float(found.value),
        goal=float(trace.goal),
        reach=float(solved),
        reason=reason,
    )


_score = jax.jit(Trace.score)


@jax.jit
def _from_starts(net: Any, trace: Trace, starts: Array) -> tuple[Array, Score]:
    rollouts = jax.lax.map(lambda start: trace.rollout(net, start), starts)
    return rollouts, jax.lax.map(trace.score, rollouts)


def _reason(rollout: np.ndarray, found: Score, trace: Trace) -> str:
    value, speed = float(found.value), float(found.speed)
    if value < trace.goal:
        return "it keeps drawing the figure"
    if not np.abs(rollout).max() < 1e3:
        return "the pen flies off"
    ending = rollout[-len(trace.points) :]
    if np.ptp(ending[-len(ending) // 2 :], axis=0).max() < 0.05:
        return "the pen stops at a point"
    if not SLOWEST <= speed <= FASTEST:
        return f"the pen moves at {speed:.2g} times the drawing's speed"
    if value < LIMIT:
        return "it follows the drawing no better than a circle does"
    if _score(trace, rollout[::-1]).value < LIMIT:
        return "it draws the figure backwards"
    drawn, wanted = resample(ending, 0.2)[-1500:], np.asarray(trace.reference)[::2][:1500]
    distances = np.linalg.norm(drawn[:, None] - wanted[None], axis=2)
    if (off := distances.min(axis=1).max()) >= LIMIT:
        return f"it strays from the drawing, by up to {off * trace.scale:.3g} pixels"
    if (missed := (distances.min(axis=0) >= LIMIT).mean()) > 0:
        return f"it keeps to a part of the drawing, and misses {max(missed, 0.01):.0%} of it"
    return "it stays near the lines, but takes them in the wrong order or miscounts its turns"
