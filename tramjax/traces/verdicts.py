"""Judging a net by what it draws, in plain words."""

import dataclasses
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from tramjax.errors import InputError, listing
from tramjax.nets import loop
from tramjax.nets.base import Net
from tramjax.nets.stationary import MAX_STATE, fixed_points
from tramjax.records import flattened, take
from tramjax.rules.base import Rule
from tramjax.traces.curves import plane_of, resample
from tramjax.traces.motion import ARRIVAL_DURATIONS, DIVERGED, NEAR, RUN, Motion
from tramjax.traces.orbits import STILL
from tramjax.traces.repertoire import Repertoire
from tramjax.traces.scores import FASTEST, LENGTHS, LIMIT, SLOWEST, InkScore, Score, frechet
from tramjax.traces.trace import Drawn, Trace, prepare
from tramjax.training.seeds import Runs, train_seeds

GRID = np.stack(np.meshgrid(*[np.linspace(-1.5, 1.5, 4)] * 2), axis=-1).reshape(-1, 2)
"""The starts on which nets are reported. Neither training nor the choice of a seed sees them."""
OWN_LIMIT = 1.0
"""The furthest that each coordinate of a motion may stray, in its own deviations."""
NOISE_RATIO = 2.0
"""A coordinate is only noise if its deviation is under this many times that of its steps."""
FLOWN_OFF = 1e3
"""The distance beyond which a run counts as having diverged."""
MIN_SPREAD = 1e-4


@dataclasses.dataclass(frozen=True, kw_only=True)
class Verdict:
    """Whether a net keeps drawing what it should, and if not, how it fails."""

    solved: bool
    score: float
    goal: float
    """The score to stay under."""
    reach: float
    """The share of starts that pass."""
    reason: str
    each: dict[str, "Verdict"] = dataclasses.field(default_factory=dict, hash=False, repr=False)
    """The verdict on each drawing, by its name."""

    def __str__(self) -> str:
        return f"{'solved' if self.solved else 'failed'}: {self.reason}"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arrival(Verdict):
    """Whether a net follows a motion and comes to rest. Distances are in the motion's own units.

    `score` is the largest Frechet distance to a learnt demonstration, in deviations.
    """

    pace: float
    """The median ratio of the net's time to near the goal to a demonstration's."""
    off: float
    """The furthest that the net gets from the goal, once it has had three demonstrations' time."""
    eigenvalue: float | None
    """The spectral radius at the closed loop's fixed point at its end, or None if there is none."""
    stable: bool | None
    """Whether that point is stable. None for sign neurons, whose step has no derivative."""

    @property
    def end(self) -> str:
        """A description of where the run ends."""
        if self.eigenvalue is None:
            kind = (
                "not smooth, or too large, to be examined"
                if self.stable is None
                else "no fixed point"
            )
            return f"{kind}; it stays within {self.off:.2g} of the goal"
        return (
            f"{'a stable' if self.stable else 'an unstable'} fixed point (largest eigenvalue "
            f"{self.eigenvalue:.3f}), within {self.off:.2g} of the goal"
        )


def judge(net: Net, trace: Drawn) -> Verdict:
    """Judge a net, which must pass from the drawing's own start and from most of a 4 x 4 grid.

    `score` is the grid's upper median. A repertoire is solved if each of its drawings is, and has
    the score of the worst. A motion's verdict is an `Arrival`.
    """
    trace.check_net(net)
    if isinstance(trace, Motion):
        return judge_motion(net, trace)
    judge_it: Callable[..., Verdict] = _judge_repertoire if trace.cues else _judge_trace
    return judge_it(net, trace)


def judge_runs(runs: Runs, trace: Drawn) -> list[Verdict]:
    """Return the verdict on each seed's net."""
    return [judge(take(runs.results.net, i), trace) for i in range(len(runs.seeds))]


def _judge_trace(net: Net, trace: Trace) -> Verdict:
    starts = np.vstack([trace.points[:1], grid_of(trace)]).astype(np.float32)
    rollouts, scores = jax.device_get(_from_starts(net, trace, starts))
    verdict = _over_starts(
        scores.value, float(trace.goal), lambda n: _reason(rollouts[n], take(scores, n), trace)
    )
    if trace.gap:
        closed = f"; the stroke was open, and a straight line of {trace.gap:.3g} pixels closes it"
        verdict = dataclasses.replace(verdict, reason=verdict.reason + closed)
    return dataclasses.replace(verdict, each={trace.names[0]: verdict})


def grid_of(trace: Trace) -> np.ndarray:
    return GRID @ plane_of(np.asarray(trace.reference))


def _over_starts(scores: ArrayLike, goal: float, explain: Callable[[int], str]) -> Verdict:
    """Return a verdict from the score of the drawing's own start, followed by those of the grid."""
    values = np.nan_to_num(np.asarray(scores), nan=np.inf, posinf=np.inf)
    typical = 1 + int(np.argsort(values[1:])[len(GRID) // 2])
    shown = 0 if values[typical] < goal <= values[0] else typical
    passing = int((values[1:] < goal).sum())
    place = "from the drawing's own start, " if shown == 0 else ""
    return Verdict(
        solved=bool(values[shown] < goal),
        score=float(values[typical]),
        goal=goal,
        reach=passing / len(GRID),
        reason=f"{place}{explain(shown)}; {passing} of {len(GRID)} starts pass",
    )


def _judge_repertoire(net: Net, repertoire: Repertoire) -> Verdict:
    scores = jax.device_get(_ink_scores(repertoire, net, GRID.astype(np.float32)))
    each = {
        name: _judge_drawing(net, repertoire, cue, take(scores, cue))
        for cue, name in enumerate(repertoire.names)
    }
    worst = max(each.values(), key=lambda verdict: (not verdict.solved, verdict.score))
    if len(each) == 1:
        return dataclasses.replace(worst, each=each)
    failing = [name for name, verdict in each.items() if not verdict.solved]
    reason = f"{len(each) - len(failing)} of {len(each)} drawings pass"
    return dataclasses.replace(
        worst,
        reach=float(np.mean([verdict.reach for verdict in each.values()])),
        reason=f"{reason}; not {listing(failing)}" if failing else reason,
        each=each,
    )


def _judge_drawing(net: Net, repertoire: Repertoire, cue: int, scores: InkScore) -> Verdict:
    limit, scale = float(repertoire.limits[cue]), repertoire.scales[cue]
    verdict = _over_starts(
        scores.value, limit, lambda n: _ink_reason(take(scores, n), limit, scale)
    )
    if not (verdict.solved and repertoire.repeating[cue]):
        return verdict
    # Ink can't show a miscount of turns, so a stroke that goes round and round is judged in order.
    trace = prepare(repertoire.strokes(cue)[0])
    path = trace.rollout(net, repertoire.laps[cue, 0, :2], cue)
    in_order = judge_curve(trace.from_pixels(repertoire.to_pixels(path, cue)), trace)
    return verdict if in_order.solved else in_order


def _ink_reason(found: InkScore, limit: float, scale: float) -> str:
    if found.value < limit:
        return "it keeps drawing the figure"
    if not found.stray < FLOWN_OFF:
        return "the pen flies off"
    if not np.isfinite(found.uncovered):
        return "the pen stays up"
    faults = [
        f"{fault}, by up to {distance * scale:.3g} pixels"
        for fault, distance in (("ink is missing", found.uncovered), ("ink strays", found.stray))
        if distance >= limit
    ]
    return ", and ".join(faults)


def judge_curve(curve: ArrayLike, trace: Trace) -> Verdict:
    """Judge one rollout, in normalised units, that lasts five times the trace's steps."""
    curve = jnp.asarray(curve, jnp.float32)
    steps = LENGTHS * len(trace.points)
    if curve.shape not in [(steps + extra, trace.coordinates) for extra in (0, 1)]:
        raise InputError(
            f"the curve must have shape {(steps, trace.coordinates)}, not {curve.shape}"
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
_ink_scores = jax.jit(Repertoire.scores)


@jax.jit
def _from_starts(net: Net, trace: Trace, starts: Array) -> tuple[Array, Score]:
    rollouts = jax.lax.map(lambda start: trace.rollout(net, start), starts)
    return rollouts, jax.lax.map(trace.score, rollouts)


def _reason(rollout: np.ndarray, found: Score, trace: Trace) -> str:
    value, speed = float(found.value), float(found.speed)
    if value < trace.goal:
        return "it keeps drawing the figure"
    if not np.abs(rollout).max() < FLOWN_OFF:
        return "the pen flies off"
    ending = rollout[-len(trace.points) :]
    if np.ptp(ending[-len(ending) // 2 :], axis=0).max() < STILL:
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
        return f"it strays from the drawing, by up to {off * trace.scales[0]:.3g} pixels"
    if (missed := (distances.min(axis=0) >= LIMIT).mean()) > 0:
        return f"it keeps to a part of the drawing, and misses {max(missed, 0.01):.0%} of it"
    return "it stays near the lines, but takes them in the wrong order or miscounts its turns"


def distances(net: Net, motion: Motion, demonstrations: Sequence[ArrayLike]) -> np.ndarray:
    """Return each demonstration's Frechet distance to the run from its start, in its own units."""
    motion.check_net(net)
    paths = motion.paths_of(demonstrations)
    return motion.deviation * np.asarray(_followed(net, motion, paths[:, 0], paths)[1])


def held_out_distance(motion: Motion, rule: Rule, seed: int = 0) -> float:
    """Return the Frechet distance on the last demonstration, for a net trained on the others."""
    runs = train_seeds(motion.without_last(), rule, seeds=1, seed=seed)
    if runs.interrupted:
        raise KeyboardInterrupt
    apart = _followed(runs.best.net, motion, motion.paths[:, 0], motion.paths)[1]
    return motion.deviation * float(apart[-1])


@jax.jit
def _followed(net: Net, motion: Motion, starts: Array, paths: Array) -> tuple[Array, Array, Array]:
    runs = motion.runs(net, starts)
    return runs, *motion.distances(runs, paths)


def judge_motion(net: Net, motion: Motion) -> Arrival:
    paths, grid, scale = np.asarray(motion.paths), motion.grid, motion.deviation
    found = jax.device_get(_followed(net, motion, paths[:, 0], paths))
    runs, apart, off = (part[: int(motion.learnt)] for part in found)
    arrived = int((_followed(net, motion, grid, grid[:, None])[2] < NEAR).sum())
    pace = float(np.median(_steps_to_near(runs) / _steps_to_near(paths[: len(runs)])))
    eigenvalue, stable = _stability(net, motion) if off.max() < FLOWN_OFF else (None, False)
    axis, share = _worst_coordinate(runs, paths[: len(runs)])
    faults = {
        "it flies off": not off.max() < FLOWN_OFF,
        f"it stays up to {off.max() * scale:.3g} from the goal": off.max() >= NEAR,
        f"it strays from demonstration {apart.argmax() + 1}, by {apart.max() * scale:.3g}": (
            apart.max() >= LIMIT
        ),
        f"{motion.axes[axis]!r} strays by {share:.2g} standard deviations": share >= OWN_LIMIT,
        f"it takes {pace:.2g} times as long as the demonstrations": not SLOWEST <= pace <= FASTEST,
        "its end is no stable fixed point": stable is False,
    }
    fault = next((words for words, is_so in faults.items() if is_so), None)
    return Arrival(
        solved=fault is None,
        score=float(apart.max()),
        goal=LIMIT,
        reach=arrived / len(grid),
        reason=f"{fault or 'it follows the motion, and stays at the goal'}; "
        f"{arrived} of {len(grid)} new starts get there",
        pace=pace,
        off=float(off.max()) * scale,
        eigenvalue=eigenvalue,
        stable=stable,
    )


def _worst_coordinate(runs: np.ndarray, paths: np.ndarray) -> tuple[int, float]:
    """Return the coordinate whose Frechet distance over its deviation is largest, and that ratio.

    A coordinate that holds still, or is only noise, has no path to follow.
    """
    spreads = paths.std(axis=(0, 1))
    moves = spreads > np.maximum(NOISE_RATIO * np.diff(paths, axis=1).std(axis=(0, 1)), MIN_SPREAD)
    runs = np.nan_to_num(runs[:, : ARRIVAL_DURATIONS * paths.shape[1]], nan=DIVERGED).clip(
        -DIVERGED, DIVERGED
    )
    shares = np.where(
        moves, _frechet_by_axis(paths, runs).max(axis=0) / spreads.clip(MIN_SPREAD), 0
    )
    return int(shares.argmax()), float(shares.max())


@jax.jit
@jax.vmap
def _frechet_by_axis(path: Array, run: Array) -> Array:
    return jax.vmap(lambda a, b: frechet(a[:, None], b[:, None], whole=True), 1)(path, run)


def _steps_to_near(runs: np.ndarray) -> np.ndarray:
    """Return each run's steps until it stays within a fifth of its furthest from the goal."""
    away = np.linalg.norm(np.nan_to_num(runs, nan=DIVERGED).clip(-DIVERGED, DIVERGED), axis=2)
    return away.shape[1] - (away >= away.max(axis=1, keepdims=True) / 5)[:, ::-1].argmax(axis=1)


def _stability(net: Net, motion: Motion) -> tuple[float | None, bool | None]:
    """Return the spectral radius and stability of the fixed point where the first run ends."""
    end = loop.after(net, motion.paths[0, 0], RUN * motion.steps)
    if not net.smooth or flattened(end)[0].size > MAX_STATE:
        return None, None
    found = fixed_points(
        lambda place, cue: loop.turn(net, place, cue), 0, states=take(end, None), searches=1
    )
    is_there = np.linalg.norm(found.states[1] - np.asarray(end[1]), axis=1) < NEAR
    if not (there := np.flatnonzero(found.fixed & is_there)).size:
        return None, False
    return float(abs(found.eigenvalues[there[0], 0])), bool(found.stable[there[0]])
