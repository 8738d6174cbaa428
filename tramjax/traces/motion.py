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
"""The net takes about this many steps for a demonstration of the usual length."""
LONGEST = 4
"""No demonstration may last for more than this many times the usual one."""
RESTING = 40
"""The steps at the goal that are learnt after the longest demonstration."""
RUN = 10
"""A net is run for this many demonstrations' steps. It has three to arrive, and must then stay."""
ARRIVING = 3
NEAR = 0.05
"""The goal is reached within this distance."""
GONE = 1e9
EPISODES, STALLED, SHAKEN = 24, 2, 4
"""A lesson's episodes, and how many of them are of the two kinds that `examples` describes."""
BENDS, SIGN_BENDS = (0.6, 2.4), (0.4, 0.4)
"""The deviation of an episode's start is mostly up to the first, and at most the second."""
SHAKE, STALL, PULL = 0.4, 1.5, 0.8
"""The deviations of the shaking and of the stalls; and what a step should leave of a stall."""
EARLY = 10
"""The first steps weigh up to so much more, or the net would jump from its start to the path."""
SLIM = 4.0
"""An axis whose deviation is under the others' by more than this factor is stretched."""


class Motion(Drawn):
    """Demonstrations of one path. In normalised units their common end, the goal, is at zero."""

    goal = 1.0

    paths: Float[Array, "demonstrations steps coordinates"]
    """At the net's steps. Each stays at the goal after its end."""
    learnt: Int[Array, ""]
    """How many of them, from the first on, are learnt."""
    stretches: tuple[float, ...] = static()
    """By how much each axis is magnified, so that the net attends to one with a small range."""
    stride: float = static()
    """The demonstrations' rows in one step of the net."""
    period: float | None = static(default=None)
    """The time between two rows, if it is known."""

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
        """The same task, but that the last demonstration is not learnt."""
        check_range("the number of demonstrations", len(self.paths), 2)
        return self.replace(learnt=jnp.int32(len(self.paths) - 1))

    def examples(
        self, key: PRNGKeyArray, ahead: tuple[int, ...], weight: ArrayLike, signs: bool = False
    ) -> TraceBatch:
        """Whole demonstrations, each bent so that it begins somewhere else.

        A few are shaken hard. A few stall at a random spot, from which the net must in the end make
        for the goal, so that it has nowhere else to rest. Sign neurons would be lost in all
        that, and only get starts that are near.
        """
        keys = [draws.subkey(key, n) for n in range(4)]
        seen = paths = self._bent(keys[0], *(SIGN_BENDS if signs else BENDS))
        steps, heads = np.arange(paths.shape[1]), np.array((1, *ahead))
        targets = paths[:, np.minimum(steps[:, None] + heads[None], steps[-1])]
        by_step = jnp.tile(jnp.float32(1 + EARLY * 0.7**steps), (EPISODES, 1))

        if not signs:
            middles = paths[:STALLED, :1] / 2
            spots = middles + STALL * draws.normal(keys[1], middles.shape)
            halts = draws.below(draws.bits(keys[2], STALLED), jnp.int32(self.steps // 2))
            has_halted = (steps[None] >= halts[:, None])[..., None]
            seen = seen.at[:STALLED].set(jnp.where(has_halted, spots, paths[:STALLED]))
            seen = seen.at[-SHAKEN:].add(SHAKE * draws.normal(keys[3], paths[-SHAKEN:].shape))
            pulled = spots[:, None] * jnp.float32(PULL**heads)[None, None, :, None]
            targets = targets.at[:STALLED].set(pulled)
            by_step = by_step.at[:STALLED].set(0.1 * jnp.float32(steps >= self.steps)[None])

        by_head = head_weights(ahead, weight).repeat(self.coordinates) / paths.size
        shares = by_step[..., None] * by_head[None, None]
        return TraceBatch.of(seen, targets.reshape(shares.shape), shares, exact=1)

    def _bent(
        self, key: PRNGKeyArray, usual: float, most: float
    ) -> Float[Array, "episodes steps coordinates"]:
        """From each of some random starts, about the nearest demonstration, moved less and less."""
        keys, starts = [draws.subkey(key, n) for n in range(4)], self.paths[:, 0]
        about = starts[draws.below(draws.bits(keys[0], EPISODES), self.learnt)]
        share = (1 + draws.uniform(keys[1], (EPISODES, 1))) / 2
        sizes = usual * share + (most - usual) * share**6
        begins = about + sizes * draws.normal(keys[2], about.shape)
        gaps = jnp.linalg.norm(begins[:, None] - starts[None], axis=2)
        gaps += 0.1 * draws.normal(keys[3], gaps.shape)  # so that close neighbours are blended
        is_learnt = jnp.arange(len(starts))[None] < self.learnt
        paths = self.paths[jnp.where(is_learnt, gaps, jnp.inf).argmin(axis=1)]
        moves = jnp.linalg.norm(jnp.diff(paths, axis=1, append=paths[:, -1:]), axis=2)
        left = jnp.cumsum(moves[:, ::-1], axis=1)[:, ::-1]
        return paths + (begins - paths[:, 0])[:, None] * (left / left[:, :1])[..., None]

    def finished(self, net: AnyNet) -> AnyNet:
        """Noise leaves its rest a little off the goal, so what it says there is taken off."""
        path = jnp.pad(self.paths[0], ((0, ARRIVING * self.steps), (0, 0)))
        said = net.unroll(path, len(path), net.first_state())[-RESTING:].mean(axis=0)
        return net.shifted(-said) or net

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
        """Each run's Frechet distance to its path, and how far it gets from the goal later on.

        They are in units of `deviation`, with no axis stretched.
        """
        runs = jnp.nan_to_num(runs, nan=GONE).clip(-GONE, GONE)  # a maximum may skip a NaN
        runs, paths = (
            a * jnp.float32(self.unit(0) / self.deviation)[None, None] for a in (runs, paths)
        )
        early, late = jnp.split(runs, [ARRIVING * self.steps], axis=1)
        apart = jax.vmap(lambda run, path: frechet(path, run, whole=True))(early, paths)
        return apart, jnp.linalg.norm(late, axis=2).max(axis=1)

    def error(self, net: Net, key: PRNGKeyArray | None = None) -> Float[Array, ""]:
        """The worse of the two `distances` as a share of its limit, over those that are learnt."""
        apart, off = self.distances(self.runs(net, self.paths[:, 0]), self.paths)
        shares = jnp.where(
            jnp.arange(len(off)) < self.learnt, jnp.maximum(apart / LIMIT, off / NEAR), 0
        )
        return shares.max()

    def write(
        self, net: Net, names: Names | None, steps: int | None, start: ArrayLike | None
    ) -> list[np.ndarray]:
        """The start is the first row. By default it lasts the longest demonstration, and a rest."""
        first = self.paths[0, 0] if start is None else self.from_pixels(start)
        rows = np.arange(steps or round(self.paths.shape[1] * self.stride)) / self.stride
        run = np.asarray(loop.rollout(net, first, math.ceil(rows[-1])))
        return [self.to_pixels(curves.at(rows, np.arange(len(run)), run))]

    def paths_of(self, demonstrations: Sequence[ArrayLike]) -> Array:
        """Further demonstrations, with rows as far apart in time as these, as `paths` has them."""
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
    """A motion to learn, from demonstrations that end at one goal.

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
    usual = float(np.median(lengths))
    if lengths.max() > LONGEST * usual:
        raise InputError(
            f"demonstration {lengths.argmax() + 1} has {lengths.max():,} rows, over {LONGEST} "
            f"times the usual {usual:,.0f}: trim it, or leave it out"
        )
    stride = usual / STEPS if usual > 1.5 * STEPS or usual < STEPS / 4 else 1.0
    goal = np.mean([points[-1] for points in given], axis=0)
    spread = np.vstack(given).std(axis=0)
    scale = float(np.sqrt((spread**2).mean()))
    misses = [np.linalg.norm(points[-1] - goal) for points in given]
    if max(misses) > LIMIT * scale * math.sqrt(len(goal) / 2):
        raise InputError(
            f"the demonstrations must end at one goal, but number {np.argmax(misses) + 1} ends "
            f"{max(misses):.3g} from their mean end: trim or shift it, or leave it out"
        )
    stretches = np.maximum(scale / (SLIM * np.where(spread > 1e-6 * scale, spread, scale)), 1)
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
    """An angle that passes from pi to -pi has hardly moved, but a net would have to leap."""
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
