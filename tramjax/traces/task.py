"""A drawing as a task."""

import math
from typing import ClassVar, Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from tramjax.errors import InputError, check_choice
from tramjax.records import Record, static
from tramjax.traces import curves
from tramjax.traces.lessons import Lesson, look_ahead_targets
from tramjax.traces.pens import PenNet
from tramjax.traces.score import LENGTHS, LIMIT, SPACING, Curve, Score, frechet, score

Preset = Literal["tuned", "post"]
STEP = 0.3
MOST_POINTS = 1000
MAX_ARC = 1000
SHORT_ARC = 40
ROUND = 0.12
"""A drawing is a circle if its laps' mean stays this near to one."""
WORST = 10.0


class Trace(Record):
    """A drawing in normalised units: centred, with y up and a mean deviation of 1."""

    kind: ClassVar[str] = "traces"
    cues: ClassVar[int] = 0
    enough_hidden: ClassVar[int] = 50

    points: Curve
    """The training sequence."""
    reference: Curve
    """The drawing at even spacing, for the score."""
    goal: Float[Array, ""]
    """The score to stay under: 0.5, or less where a circle would pass for the drawing."""
    centre: tuple[float, float] = static()
    scale: float = static()
    preset: Preset = static()
    laps: int = static()
    """How often the stroke was repeated, after closing it; 1 if it was taken as it is."""

    def to_pixels(self, points: ArrayLike) -> np.ndarray:
        return np.asarray(points, float) * (self.scale, -self.scale) + self.centre

    def from_pixels(self, points: ArrayLike) -> np.ndarray:
        return (np.asarray(points, float) - self.centre) / (self.scale, -self.scale)

    def check(self) -> None:
        """Refuse a record that `prepare` could not have made. For use outside `jit`."""
        curves.as_curve(self.to_pixels(self.points))

    def examples(self, key: PRNGKeyArray, ahead: tuple[int, ...], weight: ArrayLike) -> Lesson:
        """The whole sequence. The targets are the next point and those `ahead`."""
        targets, shares = look_ahead_targets(self.points, ahead, weight)
        return Lesson(inputs=self.points[None, :-1], targets=targets[None], shares=shares[None])

    def score(self, curve: Curve) -> Score:
        """Of a rollout that lasts five drawings. The first is dropped."""
        pace = jnp.linalg.norm(jnp.diff(self.points, axis=0), axis=1).mean()
        return score(curve[len(curve) // LENGTHS :], self.reference, pace)

    def rollout(self, net: PenNet, start: Array) -> Curve:
        return net.rollout(start, LENGTHS * len(self.points))

    def error(self, net: PenNet, key: PRNGKeyArray | None = None) -> Float[Array, ""]:
        """The worse score from two starts: the drawing's own, and its centre.

        A net whose pen has the wrong speed ranks after all others, by its next-point error.
        """
        starts = self.points[:1] * jnp.array([[1], [0]], self.points.dtype)
        worst = jax.lax.map(lambda start: self.score(self.rollout(net, start)).value, starts).max()
        loss = ((net.follow(self.points[:-1])[:, :2] - self.points[1:]) ** 2).mean()
        return jnp.where(worst < WORST, worst, WORST + loss)


def prepare(points: ArrayLike, *, preset: Preset = "tuned", keep_speed: bool = False) -> Trace:
    """A task from a stroke in pixels. One with too few laps is closed and repeated.

    `tuned` resamples the stroke at even steps. `post`, or `keep_speed`, keeps the pen's speed by
    striding down to 1,000 points at most.
    """
    check_choice("preset", preset, get_args(Preset))
    pixels = curves.as_curve(points)
    strided = keep_speed or preset == "post"
    even = curves.resample(pixels, curves.arc_lengths(pixels)[-1] / 20_000)
    # Few vertices, or a pen that lingers, would skew the centre and the scale.
    weighed = pixels if strided and len(pixels) >= 50 else even
    centre, scale = weighed.mean(axis=0), float(weighed.std(axis=0).mean())
    curve = (pixels - centre) / (scale, -scale)
    arc = curves.arc_lengths(curve)[-1]
    if arc > MAX_ARC:
        raise InputError(
            f"the stroke is {arc:,.0f} times its own deviation long, and the limit is {MAX_ARC:,} "
            "(about 110 circles): draw fewer laps"
        )
    if len(curve) < 50:
        curve = curves.resample(curve, arc / 500)
    laps = 1
    if arc < SHORT_ARC or not repeats(curve):
        lap = curves.one_lap(curve, arc / len(curve))
        laps = int(np.clip(round(100 / curves.arc_lengths(lap)[-1]), 3, 10))
        if laps * arc > MAX_ARC:
            raise InputError("the stroke is long and never repeats itself: draw a shorter figure")
        curve = np.tile(lap, (laps, 1))
    reference = curves.resample(curve, SPACING)
    misfit, mean_misfit = curves.circle_misfit(reference)
    sequence = (
        curve[:: math.ceil(len(curve) / MOST_POINTS)] if strided else curves.resample(curve, STEP)
    )
    return Trace(
        points=jnp.asarray(sequence, jnp.float32),
        reference=jnp.asarray(reference, jnp.float32),
        # No circle can score under its misfit; 0.95 allows for the resampling.
        goal=jnp.float32(LIMIT if mean_misfit < ROUND else min(LIMIT, 0.95 * misfit)),
        centre=(float(centre[0]), float(centre[1])),
        scale=scale,
        preset=preset,
        laps=laps,
    )


def repeats(curve: np.ndarray) -> bool:
    """Whether the curve's last quarter goes over some earlier stretch again."""
    even = curves.resample(curve, 2 * SPACING).astype(np.float32)
    cut = 3 * len(even) // 4
    return bool(jax.jit(frechet)(even[cut:], even[:cut]) < 1.5 * LIMIT)
