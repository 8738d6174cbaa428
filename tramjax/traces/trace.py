"""The base of the drawing tasks, and the task of one unbroken stroke."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self, TypeVar, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from tramjax import draws
from tramjax.errors import InputError, check_choice, check_range, listing, warn
from tramjax.nets import loop
from tramjax.nets.base import Net
from tramjax.records import static
from tramjax.tasks.base import Episodes, Family, Task
from tramjax.tasks.stepwise import Sequences
from tramjax.traces import curves
from tramjax.traces.scores import LENGTHS, LIMIT, SPACING, Curve, Score, frechet, score

Preset = Literal["tuned", "post"]
AnyNet = TypeVar("AnyNet", bound=Net)
Names = str | Sequence[str]
STEP = 0.3
MOST_POINTS = 1000
MAX_ARC = 1000
SHORT_ARC = 40
FEW_POINTS = 50
"""A stroke with fewer points than this is resampled, even if its speed is to be kept."""
ROUND = 0.12
"""A drawing is a circle if its laps' mean stays this near to one."""
WORST = 10.0
OPEN = 0.3
"""A stroke is open if its ends are further apart than this."""


class TraceBatch(Sequences):
    """A batch from a drawing. Inputs begin with a point, and targets with the next one."""

    shares: Float[Array, "sequences steps outputs"]
    """The loss is the sum of the squared errors, each times its share."""
    cues: int = static(default=0)
    """The number of cue inputs, which come after the point."""
    exact: int = static(default=0)
    """The number of points at the start of a sequence that get no noise."""

    @classmethod
    def of(cls, inputs: Array, targets: Array, shares: ArrayLike, **more: int) -> Self:
        count, steps, outputs = targets.shape
        shares = jnp.broadcast_to(jnp.float32(shares), targets.shape)
        return cls(
            inputs=inputs,
            targets=targets,
            shares=shares,
            scored=shares[..., 0] > 0,
            lengths=jnp.full(count, steps, jnp.int32),
            groups=(1,) * outputs,
            discrete=False,
            real=True,
            **more,  # type: ignore[arg-type]
        )

    def episodes(self, steps: int, scored: int) -> Episodes:
        """Return episodes whose targets are paired with their shares, for `shared_squares`."""
        shares = self.shares * self.scored.size  # rules take a mean over the steps
        every = jnp.ones(self.scored.shape, jnp.float32)
        return (
            super().episodes(steps, scored).replace(targets=(self.targets, shares), weights=every)
        )

    def with_uniform_weights(self) -> Self:
        """Scale each target by the root of its share, for a rule that weighs all outputs alike.

        Only the steps that have all their targets are still scored.
        """
        most = self.shares.max(axis=(0, 1), keepdims=True)
        is_whole = ((self.shares > 0) == (most > 0)).all(axis=-1, keepdims=True)
        shares = jnp.broadcast_to(is_whole * most[..., :1], self.shares.shape)
        targets = self.targets * jnp.sqrt(most / most[..., :1])
        return self.replace(targets=targets, shares=shares, scored=shares[..., 0] > 0)

    def rested(self, steps: int) -> Self:
        """Return the batch with `steps` more steps at zero."""
        more = (0, 0), (0, steps), (0, 0)
        inputs, targets = jnp.pad(self.inputs, more), jnp.pad(self.targets, more)
        return self.of(inputs, targets, jnp.pad(self.shares, more, "edge"), exact=self.exact)

    def noisy(self, key: PRNGKeyArray, deviation: float) -> Self:
        """Return the batch with noise on its points, but not on its cues."""
        points, cues = jnp.split(self.inputs, [self.widths[0] - self.cues], axis=-1)
        noise = jnp.float32(deviation) * draws.normal(key, points.shape)
        points += noise.at[:, : self.exact].set(0)
        return self.replace(inputs=jnp.concatenate([points, cues], axis=-1))


class Drawn(Task):
    """Base of the tasks of drawing. Any net that reads sequences can be put to them.

    Each drawing has its own normalised units: centred, with y up and a deviation of 1.
    """

    kind: ClassVar[str] = "traces"
    family: ClassVar[Family] = "traces"
    measure: ClassVar[str] = "distance from the drawing"

    names: tuple[str, ...] = static()
    centres: tuple[tuple[float, ...], ...] = static()
    scales: tuple[float, ...] = static()
    preset: str = static()
    """The recipe by which `Fit` learns the task."""
    axes: tuple[str, ...] = static(default=("x", "y"))
    """The names of the coordinates."""

    @property
    def coordinates(self) -> int:
        return len(self.centres[0])

    @property
    def cues(self) -> int:
        """The number of inputs that a net has after those of the point."""
        return 0

    @property
    def enough_hidden(self) -> int:
        raise NotImplementedError

    @property
    def steps(self) -> int:
        """The number of points that are learnt."""
        raise NotImplementedError

    def examples(
        self, key: PRNGKeyArray, ahead: tuple[int, ...], weight: ArrayLike, signs: bool = False
    ) -> TraceBatch:
        """Return a batch whose targets are the next point and those `ahead`, which share `weight`.

        `signs` says that the batch is for sign neurons.
        """
        raise NotImplementedError

    def adapted(self, rule: Any) -> Any:
        """Wrap a rule for sequences in `Fit`, so that it learns the drawing by teacher forcing."""
        from tramjax.traces.fitting import Fit  # which imports this module

        return Fit.around(rule)

    def finished(self, net: AnyNet) -> AnyNet:
        """Return the net after any last adjustment that follows training."""
        return net

    def beginning(self, cue: int) -> tuple[Array, int]:
        """Return a drawing's first point, and the steps that a net may take to find the drawing."""
        raise NotImplementedError

    def write(
        self, net: Net, names: Names | None, steps: int | None, start: ArrayLike | None
    ) -> list[np.ndarray]:
        """Return the strokes for `traces.write`, which has checked the net."""
        raise NotImplementedError

    def check(self) -> None:
        """Refuse a record that could not have been prepared. For use outside `jit`."""
        raise NotImplementedError

    def check_net(self, net: Net) -> None:
        """Refuse a net that was fitted to another kind of task, or another number of drawings."""
        if not isinstance(net, Net):
            raise InputError(f"a {type(net).__name__} can't draw: pass a result's `.net`")
        inputs, outputs = self.coordinates + self.cues, self.coordinates + bool(self.cues)
        if net.head.settles or net.sizes.inputs != inputs or net.sizes.outputs < outputs:
            raise InputError(
                f"the task needs a net of sequences with {inputs} inputs, for a point and "
                f"{self.cues} cues, and {outputs} outputs or more: pass the task that it learnt"
            )

    def index(self, name: str) -> int:
        """Return the cue of the drawing with this name."""
        if name not in self.names:
            raise InputError(f"there is no drawing {name!r}; there are {listing(self.names, 30)}")
        return self.names.index(name)

    def unit(self, cue: int) -> np.ndarray:
        """Return the size of a normalised unit along each of the drawing's own axes."""
        return _flipped(self.scales[cue], self.coordinates)

    def to_pixels(self, points: ArrayLike, cue: int = 0) -> np.ndarray:
        return np.asarray(points, float) * self.unit(cue) + self.centres[cue]

    def from_pixels(self, points: ArrayLike, cue: int = 0) -> np.ndarray:
        return (np.asarray(points, float) - self.centres[cue]) / self.unit(cue)


def _flipped(scale: float, coordinates: int) -> np.ndarray:
    return np.where(np.arange(coordinates) == 1, -scale, scale)


def axes_for(coordinates: int, given: Sequence[str] | None) -> tuple[str, ...]:
    """Return the coordinates' names: by default x, y and z, or x1, x2, ..."""
    default = "xyz"[:coordinates] if coordinates <= 3 else [f"x{n + 1}" for n in range(coordinates)]
    if given and len(given) != coordinates:
        raise InputError(f"there are {coordinates} coordinates, and {len(given)} names for them")
    return tuple(map(str, given or default))


def write(
    net: Net,
    task: Drawn,
    names: Names | None = None,
    *,
    steps: int | None = None,
    start: ArrayLike | None = None,
) -> list[np.ndarray]:
    """Return the strokes, in pixels, of one unbroken run in which the cue takes each name in turn.

    After each change of cue, the pen is held off the paper until the net has had two laps to find
    the drawing, and has come round to its beginning. Each is set to the right of the one before.

    Args:
        net: a net that was fitted to the task.
        task: the drawings. A `Trace` gives one stroke, from the net's first step on. A `Motion`
            gives one from its start on, with rows as far apart in time as the demonstrations'.
        names: the drawings to draw, by default all. A word that is no name is spelt out.
        steps: how long to draw each one; by default, for as many steps as were learnt.
        start: a point in pixels, from which to show a single drawing's run from its first step.
    """
    task.check_net(net)
    check_range("steps", steps, 1, loop.MAX_STEPS)
    if names and not task.cues:
        raise InputError("this model holds one path, so there is no drawing to choose")
    start = None if start is None else curves.as_start(start, task.coordinates)
    return task.write(net, names, steps, start)


class Trace(Drawn):
    """One unbroken stroke, which a net is to draw over and over."""

    points: Curve
    """The training sequence."""
    reference: Curve
    """The drawing at even spacing, for the score."""
    goal: Float[Array, ""]
    """The score to stay under: 0.5, or less where a circle would pass for the drawing."""
    laps: int = static()
    """How often the stroke was repeated, after closing it; 1 if it was taken as it is."""
    gap: float = static(default=0.0)
    """If the stroke was open, the length in pixels of the straight line that closed it."""

    @property
    def enough_hidden(self) -> int:
        return 50

    @property
    def steps(self) -> int:
        return len(self.points)

    def check(self) -> None:
        curves.as_curve(self.to_pixels(self.points))

    def beginning(self, cue: int) -> tuple[Array, int]:
        return self.points[0], len(self.points)

    def write(
        self, net: Net, names: Names | None, steps: int | None, start: ArrayLike | None
    ) -> list[np.ndarray]:
        first = self.points[0] if start is None else self.from_pixels(start)
        return [self.to_pixels(loop.rollout(net, first, steps or len(self.points))[1:])]

    def examples(
        self, key: PRNGKeyArray, ahead: tuple[int, ...], weight: ArrayLike, signs: bool = False
    ) -> TraceBatch:
        """Return the whole sequence as a batch. Targets past its end have no share."""
        later = np.arange(len(self.points) - 1)[:, None] + np.array((1, *ahead))[None, :]
        known = later < len(self.points)
        shares = known / np.maximum(self.coordinates * known.sum(axis=0), 1)
        shares = jnp.float32(shares) * head_weights(ahead, weight)[None, :]
        targets = jnp.asarray(self.points)[later.clip(max=len(later))].reshape(1, len(later), -1)
        shares = shares.repeat(self.coordinates, axis=1)
        return TraceBatch.of(self.points[None, :-1], targets, shares[None])

    def score(self, curve: Curve) -> Score:
        """Score a rollout that lasts five drawings. The first is dropped."""
        pace = jnp.linalg.norm(jnp.diff(self.points, axis=0), axis=1).mean()
        return score(curve[len(curve) // LENGTHS :], self.reference, pace)

    def rollout(self, net: Net, start: Array, cue: int = 0) -> Curve:
        return loop.rollout(net, start, LENGTHS * len(self.points), cue)

    def error(self, net: Net, key: PRNGKeyArray | None = None) -> Float[Array, ""]:
        """Return the worse score from two starts: the drawing's own, and its centre.

        A net whose pen has the wrong speed ranks after all others, by its next-point error.
        """
        starts = self.points[:1] * jnp.array([[1], [0]], self.points.dtype)
        worst = jax.lax.map(lambda start: self.score(self.rollout(net, start)).value, starts).max()
        following = net.unroll(self.points[:-1], len(self.points) - 1, net.first_state())
        loss = ((following[:, : self.coordinates] - self.points[1:]) ** 2).mean()
        return jnp.where(worst < WORST, worst, WORST + loss)


def prepare(
    points: ArrayLike,
    *,
    preset: Preset = "tuned",
    keep_speed: bool = False,
    axes: Sequence[str] | None = None,
) -> Trace:
    """Return a cycle to learn, from a stroke with a column for each coordinate, named by `axes`.

    A stroke with too few laps is repeated. An open stroke is closed by a straight line, with a
    warning: for a path that ends, use `prepare_motion`.

    `tuned` resamples the stroke at even steps. `post`, or `keep_speed`, keeps the pen's speed by
    striding down to 1,000 points at most.
    """
    check_choice("preset", preset, get_args(Preset))
    pixels = curves.as_curve(points)
    strided = keep_speed or preset == "post"
    even = curves.resample(pixels, curves.arc_lengths(pixels)[-1] / 20_000)
    # Few vertices, or a pen that lingers, would skew the centre and the scale.
    weighed = pixels if strided and len(pixels) >= FEW_POINTS else even
    centre, scale = weighed.mean(axis=0), float(weighed.std(axis=0).mean())
    curve = (pixels - centre) / _flipped(scale, len(centre))
    arc = curves.arc_lengths(curve)[-1]
    if arc > MAX_ARC:
        raise InputError(
            f"the stroke is {arc:,.0f} times its own deviation long, and the limit is {MAX_ARC:,} "
            "(about 110 circles): draw fewer laps"
        )
    if len(curve) < FEW_POINTS:
        curve = curves.resample(curve, arc / 500)
    laps, gap = 1, 0.0
    if arc < SHORT_ARC or not repeats(curve):
        lap, gap = curves.one_lap(curve, arc / len(curve))
        laps = int(np.clip(round(100 / curves.arc_lengths(lap)[-1]), 3, 10))
        if laps * arc > MAX_ARC:
            raise InputError("the stroke is long and never repeats itself: draw a shorter figure")
        curve = np.tile(lap, (laps, 1))
    if gap > OPEN:
        message = (
            f"the stroke ends {gap * scale:.3g} pixels from its start, so a straight line closes "
            "it; for a path that stops at its end, use --motion, or traces.prepare_motion"
        )
        warn(message)
    reference = curves.resample(curve, SPACING)
    misfit, mean_misfit = curves.circle_misfit(reference) if len(centre) == 2 else (0, 0)
    sequence = (
        curve[:: math.ceil(len(curve) / MOST_POINTS)] if strided else curves.resample(curve, STEP)
    )
    return Trace(
        points=jnp.asarray(sequence, jnp.float32),
        reference=jnp.asarray(reference, jnp.float32),
        # No circle can score under its misfit; 0.95 allows for the resampling.
        goal=jnp.float32(LIMIT if mean_misfit < ROUND else min(LIMIT, 0.95 * misfit)),
        names=("drawing",),
        centres=(tuple(centre.tolist()),),
        scales=(scale,),
        preset=preset,
        axes=axes_for(len(centre), axes),
        laps=laps,
        gap=gap * scale if gap > OPEN else 0.0,
    )


def repeats(curve: np.ndarray) -> bool:
    """Return whether the curve's last quarter retraces an earlier segment."""
    even = curves.resample(curve, 2 * SPACING).astype(np.float32)
    cut = 3 * len(even) // 4
    return bool(jax.jit(frechet)(even[cut:], even[:cut]) < 1.5 * LIMIT)


def shared_squares(scores: Array, targets: tuple[Array, Array]) -> Array:
    """Return the loss of one step of a batch: its squared errors, weighted by their shares."""
    goals, shares = targets
    return (shares * (scores - goals) ** 2).sum()


def head_weights(ahead: tuple[int, ...], weight: ArrayLike) -> Array:
    """Return each readout's weight: 1 for the next point, while those `ahead` share `weight`."""
    return jnp.where(jnp.arange(1 + len(ahead)) == 0, 1, jnp.float32(weight) / max(len(ahead), 1))
