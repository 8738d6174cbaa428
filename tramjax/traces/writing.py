"""Drawing with a net that has learnt a repertoire."""

from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import ArrayLike
from numpy.lib.stride_tricks import sliding_window_view

from tramjax.errors import InputError, check_range
from tramjax.traces.curves import as_start
from tramjax.traces.pens import MAX_STEPS, PenNet
from tramjax.traces.repertoire import FINDING_LAPS, Repertoire, check_cues

OPENING = 6
"""A lap's beginning is recognised by this many steps, and the one before them."""
GAP = 0.25
"""Between two drawings, as a share of the tallest one's height or of the mean width."""


def write(
    net: PenNet,
    repertoire: Repertoire,
    names: str | Sequence[str] | None = None,
    *,
    steps: int | None = None,
    start: ArrayLike | None = None,
) -> list[np.ndarray]:
    """The strokes, in pixels, of one unbroken run in which the cue takes each name in turn.

    After each change of cue, the pen is held off the paper until the net has had two laps to find
    the drawing, and has come round to its beginning. Each is set to the right of the one before.

    Args:
        net: a net that was fitted to the repertoire.
        repertoire: its drawings.
        names: those to draw, by default all. A word that is no name is spelt out.
        steps: how long to draw each one; by default, for one lap.
        start: a point in pixels, from which to show a single drawing's run from its first step.
    """
    if not isinstance(repertoire, Repertoire):
        raise InputError("write is for drawings from prepare_all: for one stroke, use net.rollout")
    check_cues(net, repertoire)
    check_range("steps", steps, 1, MAX_STEPS)
    cues = _cues(repertoire, repertoire.names if names is None else names)
    lengths, laps = np.asarray(repertoire.lengths), np.asarray(repertoire.laps)
    if start is not None:
        if len(cues) > 1:
            raise InputError("a start is for one drawing: name only one")
        point = repertoire.from_pixels(cues[0], as_start(start))
        pen = _run(net, point, np.full(steps or lengths[cues[0]], cues[0]))
        return repertoire.strokes(cues[0], pen)

    # The net's lap may be half as long again as the drawing's: one to wait for, and one to draw.
    spans = [(FINDING_LAPS + 3) * lengths[cue] + (steps or 0) + 2 * OPENING for cue in cues]
    if sum(spans) > 2 * MAX_STEPS:
        raise InputError(f"that takes more than {2 * MAX_STEPS:,} steps: draw fewer")
    run = _run(net, laps[cues[0], 0, :2], np.repeat(cues, spans))
    pens = np.split(run, np.cumsum(spans)[:-1])
    strokes = []
    for cue, pen, shift in zip(cues, pens, _shifts(repertoire, cues), strict=True):
        shown = _from_beginning(pen, laps[cue, : lengths[cue]], steps)
        strokes += [stroke + np.array([shift, 0]) for stroke in repertoire.strokes(cue, shown)]
    return strokes


def _run(net: PenNet, start: np.ndarray, cues: np.ndarray) -> np.ndarray:
    """Each length of run is compiled anew, so it is rounded up."""
    padded = np.pad(cues, (0, -len(cues) % 1024))
    return np.asarray(_compiled_run(net, start, padded))[: len(cues)]


_compiled_run = jax.jit(PenNet.run)


def _cues(repertoire: Repertoire, names: str | Sequence[str]) -> list[int]:
    cues: list[int] = []
    for name in [names] if isinstance(names, str) else names:
        is_word = name not in repertoire.names and name and set(name) <= set(repertoire.names)
        cues += map(repertoire.index, name if is_word else [name])
    if not cues:
        raise InputError("name at least one drawing")
    return cues


def _from_beginning(pen: np.ndarray, lap: np.ndarray, steps: int | None) -> np.ndarray:
    """The pen's first whole lap after those for finding the drawing, or `steps` from there."""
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
    """How far right each drawing moves from its own place."""
    inks = [np.vstack(repertoire.strokes(cue)) for cue in cues]
    lefts = np.array([ink[:, 0].min() for ink in inks])
    widths, heights = np.array([np.ptp(ink, axis=0) for ink in inks]).T
    advances = widths + GAP * max(heights.max(), widths.mean())
    return lefts[0] + np.cumsum(advances) - advances - lefts
