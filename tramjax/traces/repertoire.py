"""Drawings with pen lifts as a task: one net learns them all, and a cue says which to draw."""

from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray
from numpy.lib.stride_tricks import sliding_window_view

from tramjax import draws
from tramjax.errors import InputError
from tramjax.nets import loop
from tramjax.nets.base import Net
from tramjax.records import static
from tramjax.traces import curves
from tramjax.traces.curves import UP, lap_of, strokes_of
from tramjax.traces.scores import LIMIT, SPACING, InkScore, Pen, ink_score
from tramjax.traces.trace import (
    SHORT_ARC,
    STEP,
    WORST,
    Drawn,
    Names,
    TraceBatch,
    head_weights,
    repeats,
)

INK_LIMIT = 0.25
FINDING_LAPS, JUDGED_LAPS = 2, 3
MAX_DRAWINGS, MAX_LAP = 100, 1500

WINDOW, UNSCORED = 64, 6
"""An episode's steps, and how many of the first are unscored while the net finds its place."""
LEAST_EPISODES = 8
PEN_WEIGHT = 0.1
OPENING = 6
"""A lap's beginning is recognised by this many steps, and the one before them."""
GAP = 0.25
"""The space between drawings, as a share of the greatest height or the mean width, if larger."""
RUN_MULTIPLE = 1024


class Repertoire(Drawn):
    """Named drawings, in which the pen lifts.

    A row of `laps` or `outlines` is x, y, and +1 or -1 for a pen that is down or up. Shorter
    drawings are padded with the pen up.
    """

    goal = 1.0

    laps: Float[Array, "drawings steps 3"]
    """The paths to learn: the strokes in order, with straight moves between them and back."""
    lengths: Int[Array, " drawings"]
    """The steps of each lap."""
    outlines: Float[Array, "drawings points 3"]
    """The same paths, sampled more finely for the score."""
    repeating: tuple[bool, ...] = static()
    """Whether a drawing is one stroke that goes round and round, as a `Trace` is."""

    @property
    def cues(self) -> int:
        return len(self.names)

    @property
    def enough_hidden(self) -> int:
        """The default hidden size: 64 for one drawing, and 128 for 26."""
        return 8 * round(6 + 2 * self.cues**0.5)

    @property
    def steps(self) -> int:
        return int(self.lengths.sum())

    @property
    def limits(self) -> np.ndarray:
        """The scores to stay under. Laps that lie over each other never quite agree."""
        return np.where(self.repeating, LIMIT, INK_LIMIT)

    def strokes(self, cue: int, pen: ArrayLike | None = None) -> list[np.ndarray]:
        """Return the strokes, in pixels, of a drawing or of a pen that draws it."""
        pen = np.asarray(self.outlines)[cue] if pen is None else np.asarray(pen)
        return [self.to_pixels(stroke, cue) for stroke in strokes_of(pen)]

    def check(self) -> None:
        rows = (self.laps, self.lengths, self.outlines, self.centres, self.scales, self.repeating)
        is_whole = all(len(part) == self.cues for part in rows) and self.laps.shape[2:] == (3,)
        if not (is_whole and ((self.lengths > 0) & (self.lengths <= self.laps.shape[1])).all()):
            raise InputError("the drawings' names, laps and lengths don't match")
        for cue in range(self.cues):
            curves.as_curve(np.vstack(self.strokes(cue)))

    def examples(
        self, key: PRNGKeyArray, ahead: tuple[int, ...], weight: ArrayLike, signs: bool = False
    ) -> TraceBatch:
        """Return windows of the laps, from random places. The last target is the pen's state."""
        cues = np.arange(self.cues).repeat(-(-LEAST_EPISODES // self.cues))
        lengths = self.lengths[cues]
        begins = draws.below(draws.bits(draws.subkey(key, 1), len(cues)), lengths)

        def later(steps: int) -> Array:
            places = (begins + steps)[:, None] + np.arange(WINDOW, dtype=np.int32)[None, :]
            return self.laps[cues[:, None], places % lengths[:, None]]

        cue_inputs = np.eye(self.cues, dtype=np.float32)[cues, None].repeat(WINDOW, axis=1)
        points = [later(steps)[..., :2] for steps in (1, *ahead)]
        targets = jnp.concatenate([*points, later(1)[..., 2:]], axis=-1)
        shares = jnp.append(head_weights(ahead, weight).repeat(2) / 2, jnp.float32(PEN_WEIGHT))
        scored = np.arange(WINDOW)[None, :, None] >= UNSCORED
        shares = jnp.where(scored, shares[None, None, :] / (len(cues) * (WINDOW - UNSCORED)), 0)
        seen = later(0)[..., :2]
        if signs:  # sign neurons must train off the line, or far starts lead to spurious cycles
            seen = seen.at[:, 0].add(draws.normal(draws.subkey(key, 0), (len(cues), 2)))
        inputs = jnp.concatenate([seen, cue_inputs], axis=-1)
        return TraceBatch.of(inputs, targets, shares, cues=self.cues)

    def beginning(self, cue: int) -> tuple[Array, int]:
        return self.laps[cue, 0, :2], FINDING_LAPS * self.laps.shape[1]

    @property
    def run_steps(self) -> int:
        """The steps that a pen must run for, to be scored on any of the drawings."""
        return (FINDING_LAPS + JUDGED_LAPS) * self.laps.shape[1]

    def score(self, cue: ArrayLike, pen: Pen) -> InkScore:
        """Score the third to fifth laps of a pen that has had this cue for `run_steps`."""
        length, most = self.lengths[cue], JUDGED_LAPS * self.laps.shape[1]
        judged = jax.lax.dynamic_slice_in_dim(pen, FINDING_LAPS * length, most)
        return ink_score(judged, JUDGED_LAPS * length, self.outlines[cue])

    def scores(self, net: Net, starts: Float[Array, "starts 2"]) -> InkScore:
        """Score each drawing from its own start, and then from each of `starts`."""

        def of_drawing(cue: Array) -> InkScore:
            cues = jnp.full(self.run_steps, cue)
            points = jnp.vstack([self.laps[cue, :1, :2], starts])
            pens = jax.vmap(loop.feed_back, (None, 0, None))(net, points, cues)
            return jax.lax.map(lambda pen: self.score(cue, pen), pens)

        return jax.lax.map(of_drawing, jnp.arange(self.cues))

    def error(self, net: Net, key: PRNGKeyArray | None = None) -> Float[Array, ""]:
        """Return the worst score as a share of its limit, or about how many drawings fail, if any.

        Each is drawn from its own start, and from its centre.
        """
        scores = self.scores(net, jnp.zeros((1, 2), jnp.float32)).value.max(axis=1)
        shares = jnp.minimum(scores / self.limits, WORST)
        failing = (shares >= 1).sum()
        return jnp.where(failing, failing + shares.mean() / WORST, shares.max())

    def write(
        self, net: Net, names: Names | None, steps: int | None, start: ArrayLike | None
    ) -> list[np.ndarray]:
        cues = _cues(self, self.names if names is None else names)
        lengths, laps = np.asarray(self.lengths), np.asarray(self.laps)
        if start is not None:
            if len(cues) > 1:
                raise InputError("a start is for one drawing: name only one")
            point = self.from_pixels(start, cues[0])
            return self.strokes(
                cues[0], _run(net, point, np.full(steps or lengths[cues[0]], cues[0]))
            )

        # The net's lap may be half as long again as the drawing's: wait for one, and draw one.
        spans = [(FINDING_LAPS + 3) * lengths[cue] + (steps or 0) + 2 * OPENING for cue in cues]
        if sum(spans) > 2 * loop.MAX_STEPS:
            raise InputError(f"that takes more than {2 * loop.MAX_STEPS:,} steps: draw fewer")
        run = _run(net, laps[cues[0], 0, :2], np.repeat(cues, spans))
        pens = np.split(run, np.cumsum(spans)[:-1])
        strokes = []
        for cue, pen, shift in zip(cues, pens, _shifts(self, cues), strict=True):
            shown = _from_beginning(pen, laps[cue, : lengths[cue]], steps)
            strokes += [stroke + np.array([shift, 0]) for stroke in self.strokes(cue, shown)]
        return strokes


def prepare_all(drawings: Mapping[str, Sequence[ArrayLike]]) -> Repertoire:
    """Return a task from named drawings. Each is a list of strokes in pixels, with y down.

    >>> cross = [[[0, 0], [9, 9]], [[9, 0], [0, 9]]]  # or io.read_drawing(file).strokes
    >>> prepare_all({"cross": cross, "dash": [[[0, 5], [9, 5]]]}).names
    ('cross', 'dash')
    """
    if not isinstance(drawings, Mapping) or not all(isinstance(name, str) for name in drawings):
        raise InputError('give each drawing a name: {"A": io.read_drawing(file).strokes}')
    if not 1 <= len(drawings) <= MAX_DRAWINGS:
        raise InputError(f"a net learns 1 to {MAX_DRAWINGS} drawings, not {len(drawings):,}")
    normalised, centres, scales = [], [], []
    for name, drawing in drawings.items():
        try:
            strokes, centre, scale = _normalised(drawing)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        normalised.append(strokes)
        centres.append(centre)
        scales.append(scale)
    laps = [lap_of(strokes, STEP) for strokes in normalised]
    return Repertoire(
        laps=_padded(laps),
        lengths=jnp.array([len(lap) for lap in laps], jnp.int32),
        outlines=_padded([lap_of(strokes, SPACING) for strokes in normalised]),
        names=tuple(drawings),
        preset="lifts",
        centres=tuple(centres),
        scales=tuple(scales),
        repeating=tuple(map(_is_repeating, normalised)),
    )


def _normalised(
    drawing: Sequence[ArrayLike],
) -> tuple[list[np.ndarray], tuple[float, float], float]:
    """Return the strokes in units of the ink's deviation, and the centre and scale in pixels."""
    if not isinstance(drawing, Sequence | np.ndarray) or not len(drawing):
        raise InputError("a drawing is a list of strokes, such as io.read_drawing(file).strokes")
    if any(np.ndim(stroke) != 2 or not np.size(stroke) for stroke in drawing):
        raise InputError("a drawing is a list of strokes, and each has a row for each point")
    strokes = [curves.as_points(stroke) for stroke in drawing]
    if any(stroke.shape[1] != 2 for stroke in strokes):
        raise InputError("a pen lifts only in a plane: give two coordinates, or a single stroke")
    path = curves.as_curve(np.vstack([*strokes, strokes[0][:1]]))
    length = curves.arc_lengths(path)[-1]
    ink = np.vstack([curves.resample(stroke, length / 20_000) for stroke in strokes])
    centre, scale = ink.mean(axis=0), float(np.sqrt(ink.var(axis=0).mean()))
    steps = length / (STEP * max(scale, length * 1e-9)) + 2 * len(strokes)
    if steps > MAX_LAP:
        raise InputError(
            f"one lap would take about {steps:,.0f} steps, and the limit is {MAX_LAP:,}: "
            "leave some strokes out"
        )
    strokes = [(stroke - centre) / (scale, -scale) for stroke in strokes]
    return strokes, (float(centre[0]), float(centre[1])), scale


def _is_repeating(strokes: list[np.ndarray]) -> bool:
    is_long = curves.arc_lengths(strokes[0])[-1] >= SHORT_ARC
    return bool(len(strokes) == 1 and is_long and repeats(strokes[0]))


def _padded(pens: list[np.ndarray]) -> Array:
    padded = np.tile([0, 0, UP], (len(pens), max(map(len, pens)), 1))
    for row, pen in zip(padded, pens, strict=True):
        row[: len(pen)] = pen
    return jnp.asarray(padded, jnp.float32)


def _run(net: Net, start: np.ndarray, cues: np.ndarray) -> np.ndarray:
    """Run the net under these cues. Each length compiles anew, so the length is rounded up."""
    padded = np.pad(cues, (0, -len(cues) % RUN_MULTIPLE))
    return np.asarray(loop.feed_back(net, start, padded))[: len(cues)]


def _cues(repertoire: Repertoire, names: Names) -> list[int]:
    cues: list[int] = []
    for name in [names] if isinstance(names, str) else names:
        is_word = name not in repertoire.names and name and set(name) <= set(repertoire.names)
        cues += map(repertoire.index, name if is_word else [name])
    if not cues:
        raise InputError("name at least one drawing")
    return cues


def _from_beginning(pen: np.ndarray, lap: np.ndarray, steps: int | None) -> np.ndarray:
    """Return the pen's first whole lap after it has found the drawing, or `steps` from there."""
    opening = np.roll(lap, 1, axis=0)[: OPENING + 1]
    marked = np.column_stack([pen[:, :2], np.sign(pen[:, 2])])
    windows = sliding_window_view(marked, len(opening), axis=0)
    misfits = ((windows - opening.T) ** 2).sum(axis=(1, 2))

    def next_beginning(earliest: int, within: int) -> int:
        return earliest + int(misfits[earliest - 1 : earliest - 1 + within].argmin())

    begin = next_beginning(FINDING_LAPS * len(lap), within=3 * len(lap) // 2)
    if steps is not None:
        return pen[begin : begin + steps]
    end = next_beginning(begin + 2 * len(lap) // 3, within=2 * len(lap) // 3)
    is_closed = lap[-1, 2] > 0
    return pen[begin : end + 1 if is_closed else end]


def _shifts(repertoire: Repertoire, cues: list[int]) -> np.ndarray:
    """Return how far right each drawing moves from its own place."""
    inks = [np.vstack(repertoire.strokes(cue)) for cue in cues]
    lefts = np.array([ink[:, 0].min() for ink in inks])
    widths, heights = np.array([np.ptp(ink, axis=0) for ink in inks]).T
    advances = widths + GAP * max(heights.max(), widths.mean())
    return lefts[0] + np.cumsum(advances) - advances - lefts
