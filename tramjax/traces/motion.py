"""Motions as a task: paths that keep their timing, and come to rest at a goal."""

import math
from collections.abc import Sequence
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from tramjax import draws
from tramjax.errors import InputError, check_range
from tramjax.nets import loop
from tramjax.nets.base import Net
from tramjax.records import static
from tramjax.traces import curves
from tramjax.traces.scores import LIMIT, frechet
from tramjax.traces.trace import AnyNet, Drawn, Names, TraceBatch, axes_for, head_weights

MAX_DEMONSTRATIONS = 1000
FEWEST_ROWS = 5
STEPS = 100
"""The net takes about this many steps for a demonstration of the median length."""
LONGEST = 4
"""No demonstration may last more than this many times the median length."""
RESTING = 40
"""The steps at the goal that are learnt after the longest demonstration."""
RUN = 10
"""In durations of a demonstration: the length of a run, and the time that a net has to arrive."""
ARRIVAL_DURATIONS = 3
NEAR = 0.05
"""The goal is reached within this distance."""
DIVERGED = 1e9
"""The value to which a run's huge or NaN coordinates are clipped."""
EPISODES, STALLED, SHAKEN = 24, 2, 4
"""The episodes of a batch, and how many of them stall and are shaken: see `examples`."""
BENDS, SIGN_BENDS = (0.6, 2.4), (0.4, 0.4)
"""The typical and the largest deviation of an episode's start, for smooth and for sign neurons."""
SHAKE, STALL, PULL = 0.4, 1.5, 0.8
"""`SHAKE` and `STALL` are the deviations of the shaking and of a stall's position. `PULL` is the
share of a stall's distance from the goal that one step should leave."""
STALL_WEIGHT = 0.1
EARLY, EARLY_DECAY = 10, 0.7
"""The first step's extra weight in the loss, and its decay per step. Without it the net would jump
from its start to the path."""
MAX_SPREAD_RATIO = 4.0
"""An axis is magnified if its deviation is below the overall one by more than this factor."""


class Motion(Drawn):
    """Demonstrations of one path. In normalised units their common end, the goal, is at zero."""

    goal = 1.0

    paths: Float[Array, "demonstrations steps coordinates"]
    """The demonstrations, resampled at the net's steps. Each stays at the goal after its end."""
    learnt: Int[Array, ""]
    """The number of demonstrations, from the first on, that are learnt."""
    stretches: tuple[float, ...] = static()
    """Each axis's magnification, so that the net attends to an axis with a small range."""
    stride: float = static()
    """The demonstrations' rows in one step of the net."""
    period: float | None = static(default=None)
    """The sampling interval, which is the time between two rows, if it is known."""

    @property
    def enough_hidden(self) -> int:
        return min(48 + 8 * self.coordinates, 256)

    @property
    def steps(self) -> int:
        return self.paths.shape[1] - RESTING

    @property
    def deviation(self) -> float:
        """The unit of distance: the paths' spread, as if it were all shared between two axes."""
        return self.scales[0] * math.sqrt(self.coordinates / 2)

    def unit(self, cue: int) -> np.ndarray:
        return self.scales[0] / np.array(self.stretches)

    def check(self) -> None:
        sizes = {self.paths.shape[2], len(self.stretches), len(self.axes)}
        if sizes != {self.coordinates} or min(self.steps, self.stride, *self.stretches) <= 0:
            raise InputError("the demonstrations don't match their units")
        curves.as_curve(self.to_pixels(self.paths[0]))

    def without_last(self) -> Self:
        """Return the same task, with the last demonstration held out."""
        check_range("the number of demonstrations", len(self.paths), 2)
        return self.replace(learnt=jnp.int32(len(self.paths) - 1))

    def examples(
        self, key: PRNGKeyArray, ahead: tuple[int, ...], weight: ArrayLike, signs: bool = False
    ) -> TraceBatch:
        """Return a batch of whole demonstrations, each bent so that it begins somewhere else.

        A few are shaken hard. A few stall at a random spot, from which the net must in the end make
        for the goal, so that it has nowhere else to rest. Sign neurons would be lost in all
        that, and only get starts that are near.
        """
        keys = [draws.subkey(key, n) for n in range(4)]
        seen = paths = self._bent(keys[0], *(SIGN_BENDS if signs else BENDS))
        steps, heads = np.arange(paths.shape[1]), np.array((1, *ahead))
        targets = paths[:, np.minimum(steps[:, None] + heads[None], steps[-1])]
        by_step = jnp.tile(jnp.float32(1 + EARLY * EARLY_DECAY**steps), (EPISODES, 1))

        if not signs:
            middles = paths[:STALLED, :1] / 2
            spots = middles + STALL * draws.normal(keys[1], middles.shape)
            halts = draws.below(draws.bits(keys[2], STALLED), jnp.int32(self.steps // 2))
            has_halted = (steps[None] >= halts[:, None])[..., None]
            seen = seen.at[:STALLED].set(jnp.where(has_halted, spots, paths[:STALLED]))
            seen = seen.at[-SHAKEN:].add(SHAKE * draws.normal(keys[3], paths[-SHAKEN:].shape))
            pulled = spots[:, None] * jnp.float32(PULL**heads)[None, None, :, None]
            targets = targets.at[:STALLED].set(pulled)
            is_late = jnp.float32(steps >= self.steps)[None]
            by_step = by_step.at[:STALLED].set(STALL_WEIGHT * is_late)

        by_head = head_weights(ahead, weight).repeat(self.coordinates) / paths.size
        shares = by_step[..., None] * by_head[None, None]
        return TraceBatch.of(seen, targets.reshape(shares.shape), shares, exact=1)

    def _bent(
        self, key: PRNGKeyArray, typical: float, most: float
    ) -> Float[Array, "episodes steps coordinates"]:
        """Return paths from random starts, each merging into roughly the nearest demonstration."""
        keys, starts = [draws.subkey(key, n) for n in range(4)], self.paths[:, 0]
        about = starts[draws.below(draws.bits(keys[0], EPISODES), self.learnt)]
        share = (1 + draws.uniform(keys[1], (EPISODES, 1))) / 2
        sizes = typical * share + (most - typical) * share**6
        begins = about + sizes * draws.normal(keys[2], about.shape)
        gaps = jnp.linalg.norm(begins[:, None] - starts[None], axis=2)
        gaps += 0.1 * draws.normal(keys[3], gaps.shape)  # so that close neighbours are blended
        is_learnt = jnp.arange(len(starts))[None] < self.learnt
        paths = self.paths[jnp.where(is_learnt, gaps, jnp.inf).argmin(axis=1)]
        moves = jnp.linalg.norm(jnp.diff(paths, axis=1, append=paths[:, -1:]), axis=2)
        left = jnp.cumsum(moves[:, ::-1], axis=1)[:, ::-1]
        return paths + (begins - paths[:, 0])[:, None] * (left / left[:, :1])[..., None]

    def finished(self, net: AnyNet) -> AnyNet:
        """Subtract the net's output at the goal, since noise leaves its rest a little off it."""
        path = jnp.pad(self.paths[0], ((0, ARRIVAL_DURATIONS * self.steps), (0, 0)))
        offset = net.unroll(path, len(path), net.first_state())[-RESTING:].mean(axis=0)
        return net.shifted(-offset) or net

    @property
    def grid(self) -> np.ndarray:
        """Starts that no training sees: 5 x 5, over the paths and a quarter of their size more."""
        points = np.asarray(self.paths).reshape(-1, self.coordinates)
        plane, centre = curves.plane_of(points), points.mean(axis=0)
        flat = (points - centre) @ plane.T
        margin = np.ptp(flat, axis=0).max() / 4
        sides = np.linspace(flat.min(axis=0) - margin, flat.max(axis=0) + margin, 5)
        return (centre + np.stack(np.meshgrid(*sides.T), -1).reshape(-1, 2) @ plane).astype("f")

    def runs(self, net: Net, starts: Array) -> Float[Array, "starts steps coordinates"]:
        return jax.vmap(lambda start: loop.rollout(net, start, RUN * self.steps))(starts)

    def distances(self, runs: Array, paths: Array) -> tuple[Array, Array]:
        """Return each run's Frechet distance to its path, and how far it later gets from the goal.

        They are in units of `deviation`, with no axis stretched.
        """
        # A maximum may skip a NaN.
        runs = jnp.nan_to_num(runs, nan=DIVERGED).clip(-DIVERGED, DIVERGED)
        runs, paths = (
            a * jnp.float32(self.unit(0) / self.deviation)[None, None] for a in (runs, paths)
        )
        early, late = jnp.split(runs, [ARRIVAL_DURATIONS * self.steps], axis=1)
        apart = jax.vmap(lambda run, path: frechet(path, run, whole=True))(early, paths)
        return apart, jnp.linalg.norm(late, axis=2).max(axis=1)

    def error(self, net: Net, key: PRNGKeyArray | None = None) -> Float[Array, ""]:
        """Return the worst of the `distances` as a share of its limit, over the learnt paths."""
        apart, off = self.distances(self.runs(net, self.paths[:, 0]), self.paths)
        shares = jnp.where(
            jnp.arange(len(off)) < self.learnt, jnp.maximum(apart / LIMIT, off / NEAR), 0
        )
        return shares.max()

    def write(
        self, net: Net, names: Names | None, steps: int | None, start: ArrayLike | None
    ) -> list[np.ndarray]:
        """Return a run, start first. By default it lasts the longest demonstration and a rest."""
        first = self.paths[0, 0] if start is None else self.from_pixels(start)
        rows = np.arange(steps or round(self.paths.shape[1] * self.stride)) / self.stride
        run = np.asarray(loop.rollout(net, first, math.ceil(rows[-1])))
        return [self.to_pixels(curves.at(rows, np.arange(len(run)), run))]

    def paths_of(self, demonstrations: Sequence[ArrayLike]) -> Array:
        """Return further demonstrations in the form of `paths`. Their sampling must be the same."""
        given = _checked(demonstrations)
        if given[0].shape[1] != self.coordinates:
            raise InputError(
                f"the motion has {self.coordinates} coordinates, not {given[0].shape[1]}"
            )
        return _thinned([self.from_pixels(points) for points in given], self.stride)


def prepare_motion(
    demonstrations: Sequence[ArrayLike] | np.ndarray,
    *,
    axes: Sequence[str] | None = None,
    period: float | None = None,
) -> Motion:
    """Return a motion to learn, from demonstrations that end at one goal.

    Args:
        demonstrations: each has a column for each coordinate, and rows that are evenly spaced in
            time. They may differ in length.
        axes: the coordinates' names.
        period: the time between two rows.

    >>> t = np.linspace(1, 0, 500)[:, None] ** 2
    >>> motion = prepare_motion([t * [9, 4, 1], t * [8, 5, 1]])
    >>> motion.coordinates, motion.stride
    (3, 5.0)
    """
    given = _checked(demonstrations)
    for points in given:
        refuse_wrapped_angles(points, axes_for(points.shape[1], axes))
    lengths = np.array([len(points) for points in given])
    median = float(np.median(lengths))
    if lengths.max() > LONGEST * median:
        raise InputError(
            f"demonstration {lengths.argmax() + 1} has {lengths.max():,} rows, over {LONGEST} "
            f"times the median of {median:,.0f}: trim it, or leave it out"
        )
    stride = median / STEPS if median > 1.5 * STEPS or median < STEPS / 4 else 1.0
    goal = np.mean([points[-1] for points in given], axis=0)
    spread = np.vstack(given).std(axis=0)
    scale = float(np.sqrt((spread**2).mean()))
    end_gaps = [np.linalg.norm(points[-1] - goal) for points in given]
    if max(end_gaps) > LIMIT * scale * math.sqrt(len(goal) / 2):
        raise InputError(
            f"the demonstrations must end at one goal, but number {np.argmax(end_gaps) + 1} ends "
            f"{max(end_gaps):.3g} from their mean end: trim or shift it, or leave it out"
        )
    stretches = np.maximum(
        scale / (MAX_SPREAD_RATIO * np.where(spread > 1e-6 * scale, spread, scale)), 1
    )
    paths = []
    for points in given:  # each is bent, little by little, to end exactly at the goal
        arc = curves.arc_lengths(points)
        paths.append(
            (points - goal - np.outer(arc / arc[-1], points[-1] - goal)) * stretches / scale
        )
    return Motion(
        paths=_thinned(paths, stride),
        learnt=jnp.int32(len(given)),
        names=("motion",),
        centres=(tuple(goal.tolist()),),
        scales=(scale,),
        preset="motion",
        axes=axes_for(len(goal), axes),
        stretches=tuple(stretches.tolist()),
        stride=stride,
        period=period,
    )


def refuse_wrapped_angles(points: np.ndarray, axes: Sequence[str]) -> None:
    """Raise if an angle wraps, as from pi to -pi: it has hardly moved, but a net would leap."""
    steps = np.abs(np.diff(points, axis=0))
    for turn, words in ((2 * np.pi, "2 pi"), (360, "360 degrees")):
        is_wrap = np.abs(steps - turn) < turn / 5
        is_wrap &= np.where(is_wrap, 0, steps).max(axis=0, initial=0) < turn / 5
        if is_wrap.any() and is_wrap.sum() < len(steps) / 5:
            row, axis = np.argwhere(is_wrap)[0]
            raise InputError(
                f"{axes[axis]!r} jumps by about {words} after row {row + 1} of a demonstration, as "
                "an angle that wraps round does: make it continuous, as numpy.unwrap does"
            )


def _checked(demonstrations: Sequence[ArrayLike] | np.ndarray) -> list[np.ndarray]:
    check_range("the number of demonstrations", len(demonstrations), 1, MAX_DEMONSTRATIONS)
    if np.ndim(demonstrations[0]) < 2:
        raise InputError("give a list of demonstrations, each with a row for each point")
    given = []
    for number, points in enumerate(demonstrations, 1):
        try:
            given.append(curves.as_curve(points))
            check_range("the number of rows", len(given[-1]), FEWEST_ROWS)
        except InputError as error:
            raise InputError(f"demonstration {number}: {error}") from None
    if len({points.shape[1] for points in given}) > 1:
        raise InputError("all the demonstrations must have the same number of coordinates")
    return given


def _thinned(paths: list[np.ndarray], stride: float) -> Array:
    rows = stride * np.arange(math.ceil(max(map(len, paths)) / stride) + RESTING)
    return jnp.float32(np.stack([curves.at(rows, np.arange(len(path)), path) for path in paths]))
