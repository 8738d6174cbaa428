"""The outlines of SVG shapes, as points. svgelements parses them; we sample and transform."""

import dataclasses
import math
import re
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

import numpy as np
import svgelements as svg

from tramjax.errors import InputError, warn
from tramjax.io.reading.svg.document import NUMBER, Units, length, with_decimals
from tramjax.traces.curves import arc_lengths

SHAPES = ("path", "line", "polyline", "polygon", "rect", "circle", "ellipse")
MAX_POINTS = 500_000
STEPS_ACROSS = 200
"""Curves and long lines get a point about this often across their path's extent."""
ROUGH_POINTS, SHORT_LINE_STEPS = 17, 10

_N, _FLAG = rf"(?:[\s,]*+{NUMBER})", r"(?:[\s,]*+[01])"
_VALID_PATH = re.compile(
    rf"(?=\s*[Mm])(?:[\s,]*+(?:[Zz]|[HhVv]{_N}++|[MmLlTt](?:{_N}{{2}})++|[SsQq](?:{_N}{{4}})++"
    rf"|[Cc](?:{_N}{{6}})++|[Aa](?:{_N}{{3}}{_FLAG}{{2}}{_N}{{2}})++))*+|"
)


@dataclasses.dataclass(frozen=True)
class Outline:
    """One subpath, measured but not yet sampled."""

    segments: list[svg.PathSegment]
    rough: list[np.ndarray]
    """A few points of each segment, transformed but not shifted."""
    linear: np.ndarray
    shift: tuple[float, float]
    step: float
    """The distance between points that suits its size."""

    @property
    def length(self) -> float:
        return float(arc_lengths(np.vstack(self.rough))[-1])

    def points(self, least_step: float = 0) -> np.ndarray:
        """Return points along the outline, in the picture's pixels."""
        step = max(self.step, least_step)
        pairs = zip(self.segments, self.rough, strict=True)
        pieces = [_sample(segment, rough, self.linear, step) for segment, rough in pairs]
        return np.vstack([self.rough[0][:1], *pieces]) + self.shift


def outlines(element: Element, matrix: svg.Matrix, units: Units) -> Iterator[Outline]:
    """Yield each subpath of a shape that is more than a point."""
    check_points(len(re.findall(NUMBER, element.get("d") or element.get("points") or "")) // 6)
    linear, shift = np.array([[matrix.a, matrix.b], [matrix.c, matrix.d]]), (matrix.e, matrix.f)
    subpaths: list[list[svg.PathSegment]] = [[]]
    for segment in _segments(element, units):
        if not isinstance(segment, svg.Move):
            subpaths[-1].append(segment)
        if isinstance(segment, svg.Move | svg.Close):
            subpaths.append([])
    for segments in filter(None, subpaths):
        with np.errstate(invalid="ignore", over="ignore"):
            rough = [_rough(segment) @ linear for segment in segments]
            step = float(np.hypot(*np.ptp(np.vstack(rough), axis=0))) / STEPS_ACROSS
        if not math.isfinite(step):
            raise InputError("a coordinate of the SVG is infinite")
        if step > 0:
            yield Outline(segments, rough, linear, shift, step)


def least_step(picture: Sequence[Outline]) -> float:
    """Return a least spacing that keeps to the limit on points; zero if none is needed."""
    lengths = np.array([outline.length for outline in picture])
    wanted = sum(lengths / [outline.step for outline in picture])
    room = MAX_POINTS - sum(len(outline.segments) + 1 for outline in picture)
    return 0.0 if wanted < room else 2 * lengths.sum() / max(room, 1)


def check_points(count: int) -> None:
    if count > MAX_POINTS:
        raise InputError(f"the drawing passes the limit of {MAX_POINTS:,} points: simplify it")


def _is_straight(segment: svg.PathSegment) -> bool:
    if isinstance(segment, svg.Arc):  # one with no radius is a line, and one with no chord nothing
        return segment.sweep == 0 or segment.rx == 0 or segment.ry == 0
    return isinstance(segment, svg.Linear)


def _rough(segment: svg.PathSegment) -> np.ndarray:
    if _is_straight(segment):
        return np.array([[segment.start.x, segment.start.y], [segment.end.x, segment.end.y]])
    return np.asarray(segment.npoint(np.linspace(0, 1, ROUGH_POINTS)))


def _sample(
    segment: svg.PathSegment, rough: np.ndarray, linear: np.ndarray, step: float
) -> np.ndarray:
    """Return the points after the segment's start. A short line is a pen's sample, and is kept."""
    if len(rough) == 2:
        steps = math.dist(*rough) / step
        if 0 < steps <= SHORT_LINE_STEPS:
            return rough[1:]
        return np.linspace(rough[0], rough[1], math.ceil(steps) + 1)[1:]
    arc = arc_lengths(rough)
    evenly = np.linspace(0, arc[-1], math.ceil(arc[-1] / step) + 1)[1:]
    if len(evenly) < 2:
        return rough[-1:]
    return np.asarray(segment.npoint(np.interp(evenly, arc, np.linspace(0, 1, len(arc))))) @ linear


def _segments(element: Element, units: Units) -> list[svg.PathSegment]:
    def size(name: str, default: float = 0.0) -> float:
        whole = units.width if "x" in name or name == "width" else units.height
        if name == "r":
            whole = math.hypot(units.width, units.height) / math.sqrt(2)
        return length(element.get(name), whole, units.em, default)

    if element.tag == "path":
        return _path(element.get("d", ""))
    if element.tag == "line":
        return [svg.Line((size("x1"), size("y1")), (size("x2"), size("y2")))]
    if element.tag in ("polyline", "polygon"):
        points = element.get("points", "").strip()
        return _path(f"M{points}{'Z' * (element.tag == 'polygon')}") if points else []
    x, y = ("r", "r") if element.tag == "circle" else ("rx", "ry")
    rx, ry = size(x, size(y)), size(y, size(x))
    if element.tag != "rect":
        if min(rx, ry) <= 0:
            return []
        return list(svg.Ellipse(size("cx"), size("cy"), rx, ry).segments())
    box = [size(name) for name in ("x", "y", "width", "height")]
    return list(svg.Rect(*box, rx, ry).segments()) if min(box[2:]) > 0 else []


def _path(data: str) -> list[svg.PathSegment]:
    """Parse path data up to its first fault, as a browser does."""
    valid = _VALID_PATH.match(data)[0]  # type: ignore[index]
    if rest := data[len(valid) :].strip(" ,\t\r\n"):
        warn(f"path data is cut short or damaged at {rest[:20]!r}: it is read up to there")
    return list(_Path(with_decimals(valid.strip()))) if valid else []


class _Path(svg.Path):
    """A path whose `T` and `S` reflect a control point only after a curve of their own degree."""

    def smooth_quad(self, end: svg.Point, **_: bool) -> svg.Path:
        return self.quad(self._control_after(svg.QuadraticBezier), end)

    def smooth_cubic(self, control: svg.Point, end: svg.Point, **_: bool) -> svg.Path:
        return self.cubic(self._control_after(svg.CubicBezier), control, end)

    def _control_after(self, kind: type) -> svg.Point:
        return self.smooth_point if isinstance(self[-1], kind) else self.current_point
