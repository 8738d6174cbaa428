"""Fitting the coding of numbers: rare large values stay apart, and an outlier sets no scale.

A column takes one of three shapes. A *straight* one is standardised. A *robust* one is too, but
without its outliers, which are put just past the others. A *bent* one is robust, and its long
tails also grow as a logarithm. Each rises over the whole of the range trained on.
"""

import dataclasses
import functools
import itertools
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np

from tramjax.io.coding.columns import MOST_DECIMALS, Column, Knot
from tramjax.io.coding.familiar import MARGIN
from tramjax.io.reading.cells import Cells

Shape = Literal["straight", "robust", "bent"]
Sides = tuple[tuple[Column, ...], tuple[Column, ...]]

SAMPLE = 4096
"""About this many values are used to estimate a column's median and spread."""
ROUNDING = 1e-13
"""Values that differ by a smaller share are equal, as are 0.3 and 0.1 + 0.2."""
OUTLYING = 10
"""Outliers lie this many times as far from the median as any of the rest."""
FEWEST_INLIERS = 16
OUTLIER_SHARE, MOST_OUTLIER_VALUES = 0.01, 2
"""Far values are outliers if they are at most this share of a column, or have this few values."""
TYPO_SHARE, MOST_TYPOS = 0.001, 2
"""A target's outliers are clipped only if there are at most this share of them, or this many."""
MOST_NOTES = 8
BEND = 2.0
"""A long tail bends at this many spreads from the median."""
LONG_TAIL = 3
"""A tail is long if it goes this many times as far as the bend."""
KNOTS_PER_TAIL = 4
LARGEST = 8.0
"""A bent column is scaled so that its coded values are at most this far from 0."""
MOST_COMPARED, ROWS_PER_COMPARED = 512, 4
"""Shapes are compared on at most this many columns, and with this many rows for each."""
DEFAULT_DISCOUNT = 0.9
"""The factor on the default shape's residual, so that another must be clearly better."""
NORMAL_MAD = 0.6745
"""The median absolute deviation of a standard normal distribution."""
FEWEST_ALIKE = 32
"""In a table with this many numeric columns, those of one range may share a scale, as pixels do."""
NARROW = 0.25
"""A column is narrow if it covers less than this share of the shared range."""
SPARSE_BIT, SPARSE_NUMBER = 0.01, 0.25
"""A narrow column is sparse, as an image's edge is, if under this share of its cells are inked."""
SCALES_PER_RANGE = 3
"""The shared range is this many times the shared scale."""


def scale_table(
    inputs: Sequence[Column],
    input_cells: Sequence[Cells],
    targets: Sequence[Column],
    target_cells: Sequence[Cells],
    trained: np.ndarray,
    scored: np.ndarray,
    are_signals: bool = False,
) -> Sides:
    """Return the inputs and the targets, with their numbers' coding fitted to the `trained` rows.

    The targets have cells for the `scored` rows only.
    """
    x = [_numbers(*pair) for pair in zip(inputs, input_cells, strict=True)]
    shared = _on_one_scale(inputs, x, trained)
    bent = tuple(shared.get(n) or _fitted(c, x[n], trained, "bent") for n, c in enumerate(inputs))
    answers = [cells.rows(trained[scored]) for cells in target_cells]

    def coding(shape: Shape) -> Sides:
        """Return the columns in this shape. One that doesn't bend is the same in every shape."""
        sources = (
            _fitted(c, x[n], trained, shape) if len(c.knots) > 2 and shape != "bent" else c
            for n, c in enumerate(bent)
        )
        outputs = (_target(*pair, shape) for pair in zip(targets, answers, strict=True))
        return tuple(sources), tuple(outputs)

    # A sum of amounts needs straight inputs, and a growth rate bent ones, so a linear fit decides.
    is_real = targets[0].kind == "number"
    shapes: tuple[Shape, ...] = ("robust", "bent", "straight") if is_real else ("bent", "robust")
    if are_signals and not is_real:
        # Bending a signal distorts its spectrum, and brings an unfamiliar input near the others.
        shapes = ("robust", "bent")
    default, *others = dict.fromkeys(map(coding, shapes))
    used = {n: numbers for n, numbers in enumerate(x) if numbers is not None}
    rows = _sample(np.flatnonzero(trained & scored), 2 * SAMPLE)
    if not (others and 0 < len(used) <= min(MOST_COMPARED, len(rows) // ROWS_PER_COMPARED)):
        return default
    truths = [cells.rows(_sample(np.arange(len(cells.values)), 2 * SAMPLE)) for cells in answers]

    def unexplained(sides: Sides) -> float:
        sources = np.nan_to_num([sides[0][n].coded(numbers[rows]) for n, numbers in used.items()])
        pairs = zip(sides[1], truths, strict=True)
        share = _unexplained(sources, np.vstack([c.clipped(c.encode_target(t)) for c, t in pairs]))
        return DEFAULT_DISCOUNT * share if sides is default else share

    return min([default, *others], key=unexplained)


def scale_channel(column: Column, cells: Cells, trained: np.ndarray) -> Column:
    """Fit a channel's coding to the `trained` steps. Peaks are signal, so it is never bent."""
    column = Column(
        name=cells.name, kind="number", percent=cells.has_percent, missing=column.missing
    )
    return _fitted(column, _numbers(column, cells), trained, "robust")


def outlier_notes(columns: Sequence[Column], cells: Sequence[Cells]) -> list[str]:
    """Return a sentence for each of the first few columns that hold outliers."""
    notes = []
    for column, own_cells in zip(columns, cells, strict=True):
        if len(column.knots) > 2 and (far := column.outside(own_cells, OUTLYING / 2 - 1)).any():
            span = f"{column.low:.6g} to {column.high:.6g}"
            words = (
                f"lies far outside the column's other values, {span}, and is learnt as just past"
            )
            notes.append(own_cells.remark(far, f"{words} them; --missing names a code for a gap"))
    return notes[:MOST_NOTES]


def _numbers(column: Column, cells: Cells) -> np.ndarray | None:
    if column.kind == "bit" and not cells.is_text:
        return cells.values
    return column.numbers(cells, gaps=True) if column.kind == "number" else None


def _known(numbers: np.ndarray) -> np.ndarray:
    numbers = numbers.astype(float, copy=False)
    return numbers[~gaps] if (gaps := np.isnan(numbers)).any() else numbers


def _decimals(numbers: np.ndarray) -> int:
    if numbers.dtype.kind != "f" or not len(numbers):
        return 0
    sample, slack = _sample(numbers), 4 * np.finfo(numbers.dtype).eps

    def need_more(values: np.ndarray, places: int) -> np.ndarray:
        shifted = values * np.float64(10**places)
        return abs(shifted - np.rint(shifted)) > slack * abs(shifted)

    enough = (n for n in range(MOST_DECIMALS) if not need_more(sample[0], n))  # a cheap first test
    return next((n for n in enough if not need_more(sample, n).any()), MOST_DECIMALS)


def _sample(values: np.ndarray, count: int = SAMPLE) -> np.ndarray:
    """Return evenly spaced values. The step is odd, so that it doesn't alias alternating rows."""
    return values[:: len(values) // count | 1]


def _target(column: Column, cells: Cells, shape: Shape) -> Column:
    """Fit a target's coding. It decodes linearly, so knots only clip outliers in training."""
    if column.kind != "number":
        return column
    numbers, every = column.numbers(cells), np.ones(len(cells.values), bool)
    fitted = _fitted(column, numbers, every, "robust" if shape == "bent" else shape)
    outliers = ((numbers < fitted.low) | (numbers > fitted.high)).sum()
    if outliers > max(TYPO_SHARE * len(numbers), MOST_TYPOS):
        fitted = _fitted(column, numbers, every, "straight")  # too many to be typos
    knots = fitted.knots if len(fitted.knots) > 2 else ()
    return dataclasses.replace(fitted, clip=None, cycles=(), knots=knots)


def _unexplained(sources: np.ndarray, targets: np.ndarray) -> float:
    """Return the share of the targets' variance that least squares leaves. Rows are variables."""
    x, y = (values - values.mean(axis=1, keepdims=True) for values in (sources, targets))
    weights = np.linalg.solve(x @ x.T + 1e-6 * np.eye(len(x)), x @ y.T)
    return float(((y - weights.T @ x) ** 2).sum() / max((y**2).sum(), 1e-30))


def _fitted(
    column: Column, numbers: np.ndarray | None, trained: np.ndarray, shape: Shape
) -> Column:
    """Return the column with its mean, scale, range and knots fitted to the `trained` rows."""
    if numbers is None or column.kind == "bit":
        return column
    fitted = functools.partial(dataclasses.replace, column, decimals=_decimals(numbers))
    known = _known(numbers[trained])
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
    if high - low <= ROUNDING * abs(high):
        return fitted(mean=low, low=low, high=high)
    median, spread = _median_and_spread(known, high - low)
    under = over = known[:0]
    if shape != "straight" and max(high - median, median - low) > OUTLYING * spread:
        is_outlier = _outliers(known, median, spread)
        known, outliers = known[~is_outlier], known[is_outlier]
        under, over = outliers[outliers < median], outliers[outliers > median]
        low, high = float(known.min()), float(known.max())

    # The knots, in the numbers' own units, from the median outwards on each side.
    bend, bends = BEND * spread, [(median, median)]
    for sign, end in ((-1, median - low), (1, high - median)):
        if shape == "bent" and end > LONG_TAIL * bend:
            far = np.geomspace(bend, end, min(math.ceil(math.log2(end / bend)), KNOTS_PER_TAIL) + 1)
            near = bend * (1 + np.log(far / bend))
            bends += zip(median + sign * far, median + sign * near, strict=True)
        elif end > ROUNDING * max(abs(median), high - low) / 2:
            bends.append((median + sign * end, median + sign * end))
    line = sorted(bends)
    is_bent = len(line) > 3  # a straight line has only the median and the two ends
    values = np.interp(_sample(known), *np.array(line).T) if is_bent else known
    mean = float(values.sum() / len(values))
    values -= mean
    scale = math.sqrt(values @ values / len(values)) or 1.0
    if is_bent:
        scale = max(scale, (line[-1][1] - mean) / LARGEST, (mean - line[0][1]) / LARGEST)
    below, above = _tail(line[::-1], under, mean, scale), _tail(line, over, mean, scale)
    corners = _corners([*below[::-1], *line, *above])
    knots = tuple((float(x), float((y - mean) / scale)) for x, y in corners)
    return fitted(mean=mean, scale=float(scale), clip=None, knots=knots, low=low, high=high)


def _median_and_spread(known: np.ndarray, span: float) -> tuple[float, float]:
    """Return the median and a robust standard deviation, which skips values at the median."""
    sample = np.sort(_sample(known))
    median = float(sample[len(sample) // 2])
    distances = np.sort(np.abs(sample - median))
    distances = distances[distances > ROUNDING * abs(median)]
    return median, float(distances[len(distances) // 2]) / NORMAL_MAD if len(distances) else span


def _outliers(known: np.ndarray, median: float, spread: float) -> np.ndarray:
    """Return which values lie past a wide gap, and are rare or take only one or two values."""
    distances = np.abs(known - median)
    # The sample shows how far out the first gap might be, and so spares sorting the rest.
    near = np.sort(np.maximum(_sample(distances), spread))
    start = near[np.append(near[1:] > OUTLYING * near[:-1], True).argmax()]
    far = np.sort(np.append(distances[distances > start], start))
    for last in np.flatnonzero(far[1:] > OUTLYING * far[:-1]):
        is_outlier = distances > far[last]
        count, kinds = is_outlier.sum(), len(np.unique(known[is_outlier]))
        is_rare = count <= OUTLIER_SHARE * len(known) or kinds <= MOST_OUTLIER_VALUES
        if is_rare and len(known) - count >= FEWEST_INLIERS:
            return is_outlier
    return np.zeros(len(known), bool)


def _tail(line: list[Knot], outliers: np.ndarray, mean: float, scale: float) -> list[Knot]:
    """Return the knots past the last of `line`: at its outliers, or where it levels off."""
    (inner, inner_value), (end, value) = line[-2:]
    sign = math.copysign(1, end - inner)
    if len(outliers):
        # The first knot lets a value that is unfamiliar be told from the largest of the others.
        outliers, edge = sign * np.unique(sign * outliers), end + MARGIN * (end - line[0][0])
        places = np.append(edge, outliers[np.unique([0, len(outliers) // 2, len(outliers) - 1])])
        rises = np.minimum(np.abs(np.diff(places, prepend=end)), scale)
        return list(zip(places, value + sign * rises.cumsum(), strict=True))
    # The longer a tail is, the further a new value may pass the largest so far.
    slope, length = (value - inner_value) / (end - inner), abs(value - mean) / scale
    rise = scale * max(length, 1) * min(max(length / 2 - 1, 1), 3) * math.sqrt(slope)
    return [(end + sign * rise / slope, value + sign * rise)]


def _corners(knots: list[Knot]) -> list[Knot]:
    """Return the ends, and the knots at which the slope changes."""
    kept = [knots[0]]
    for (x, y), (next_x, next_y) in itertools.pairwise(knots[1:]):
        before, after = (y - kept[-1][1]) * (next_x - x), (next_y - y) * (x - kept[-1][0])
        if not math.isclose(before, after, rel_tol=1e-6):
            kept.append((x, y))
    return [*kept, knots[-1]]


def _on_one_scale(
    columns: Sequence[Column], numbers: Sequence[np.ndarray | None], trained: np.ndarray
) -> dict[int, Column]:
    """Return the columns of one kind of measurement, by index, with one scale among them.

    A pixel that is rarely inked has a tiny deviation, and its own scale would blow up its noise.
    """
    if sum(column.kind == "number" for column in columns) < FEWEST_ALIKE:
        return {}
    ranges = {
        n: (float(np.fmin.reduce(values)), float(np.fmax.reduce(values)))
        for n, values in enumerate(numbers)
        if values is not None
    }
    measured = [ranges[n] for n, column in enumerate(columns) if column.kind == "number"]
    (low, high), count = Counter(measured).most_common(1)[0]
    if 2 * count <= len(measured) or not low < high:
        return {}
    stems = [re.sub(r"\d", "", column.name) for column in columns]
    common_stems = {stems[n] for n in ranges if ranges[n] == (low, high)}
    shared = {}
    for n, (least, greatest) in ranges.items():
        column, values = columns[n], np.asarray(numbers[n])
        if not low <= least <= greatest <= high:
            continue
        if column.kind == "bit" or greatest - least < NARROW * (high - low):
            # A narrow column is of their kind only if it is named alike, and is seldom inked.
            inked = np.count_nonzero((values > low) & (values < high) | (values == 1)) / len(values)
            is_sparse = inked < (SPARSE_BIT if column.kind == "bit" else SPARSE_NUMBER)
            if not (is_sparse and stems[n] in common_stems):
                continue
        known = _known(values[trained])
        number = column if column.kind == "number" else Column(name=column.name, kind="number")
        mean = float(known.mean()) if len(known) else low
        bounded = dataclasses.replace(number, decimals=_decimals(values), low=low, high=high)
        shared[n] = dataclasses.replace(bounded, mean=mean, scale=(high - low) / SCALES_PER_RANGE)
    return shared
