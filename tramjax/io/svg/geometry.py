"""The outlines of SVG shapes, as points. svgelements parses them; we sample and transform."""

import math
import re
import warnings
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import svgelements as svg

from tramjax.errors import InputError, InputWarning
from tramjax.traces.curves import arc_lengths

SHAPES = ("path", "line", "polyline", "polygon", "rect", "circle", "ellipse")
STEPS_ACROSS = 200
"""Curves and long lines get a point about this often across their path's extent."""

NUMBER = r"[+-]?+(?:\d++(?:\.\d*+)?+|\.\d++)(?:[eE][+-]?+\d++)?+"
_N, _FLAG = rf"(?:[\s,]*+{NUMBER})", r"(?:[\s,]*+[01])"
_VALID_PATH = re.compile(
    rf"(?=\s*[Mm])(?:[\s,]*+(?:[Zz]|[HhVv]{_N}++|[MmLlTt](?:{_N}{{2}})++|[SsQq](?:{_N}{{4}})++"
    rf"|[Cc](?:{_N}{{6}})++|[Aa](?:{_N}{{3}}{_FLAG}{{2}}{_N}{{2}})++))*+|"
)
_LENGTH = re.compile(rf"\s*{NUMBER}(px|pt|pc|mm|cm|in|em|%)?\s*", re.IGNORECASE)

Size = tuple[float, float]


def length(text: str | None, whole: float, default: float = 0.0) -> float:
    """In pixels. A percentage is of `whole`."""
    if text is None or text.strip() in ("", "auto"):
        return default
    if not _LENGTH.fullmatch(text):
        raise InputError(f"the SVG length {text[:30]!r} is not supported: use pixels")
    return float(
        svg.Length(text.strip().lower()).value(ppi=96, relative_length=whole, font_size=16)
    )


def numbers(text: str | None) -> list[float]:
    return [float(number) for number in re.findall(NUMBER, text or "")]


def outlines(element: Element, matrix: Any, viewport: Size, room: int) -> Iterator[np.ndarray]:
    """Each subpath of a shape, in the picture's pixels; refused past `room` points."""
    check_points(
        len(re.findall(NUMBER, element.get("d") or element.get("points") or "")) // 6, room
    )
    linear, shift = np.array([[matrix.a, matrix.b], [matrix.c, matrix.d]]), (matrix.e, matrix.f)
    subpaths: list[list[Any]] = [[]]
    for segment in _segments(element, viewport):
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
            pieces = [rough[0][:1]]
            for segment, points in zip(segments, rough, strict=True):
                pieces.append(_sample(segment, points, linear, step))
                check_points(len(pieces[-1]), room)
                room -= len(pieces[-1])
            yield np.vstack(pieces) + shift


def check_points(count: int, room: int) -> None:
    if count > room:
        raise InputError("the drawing passes the limit of 500,000 points: simplify its paths")


def _is_straight(segment: Any) -> bool:
    if isinstance(segment, svg.Arc):  # one with no radius is a line, and one with no chord nothing
        return segment.sweep == 0 or segment.rx == 0 or segment.ry == 0
    return isinstance(segment, svg.Linear)


def _rough(segment: Any) -> np.ndarray:
    if _is_straight(segment):
        return np.array([[segment.start.x, segment.start.y], [segment.end.x, segment.end.y]])
    return np.asarray(segment.npoint(np.linspace(0, 1, 17)))


def _sample(segment: Any, rough: np.ndarray, linear: np.ndarray, step: float) -> np.ndarray:
    """Points after the segment's start. A short line is a pen's own sample, and stays as it is."""
    if len(rough) == 2:
        steps = math.dist(*rough) / step
        return (
            np.linspace(rough[0], rough[1], math.ceil(steps) + 1)[1:]
            if steps > 10 or not steps
            else rough[1:]
        )
    arc = arc_lengths(rough)
    evenly = np.linspace(0, arc[-1], math.ceil(arc[-1] / step) + 1)[1:]
    if len(evenly) < 2:
        return rough[-1:]
    return np.asarray(segment.npoint(np.interp(evenly, arc, np.linspace(0, 1, len(arc))))) @ linear


def _segments(element: Element, viewport: Size) -> list[Any]:
    def size(name: str, default: float = 0.0) -> float:
        axis = 0 if "x" in name or name == "width" else 1
        whole = math.hypot(*viewport) / math.sqrt(2) if name == "r" else viewport[axis]
        return length(element.get(name), whole, default)

    if element.tag == "path":
        return _path(element.get("d", ""))
    if element.tag == "line":
        return [svg.Line((size("x1"), size("y1")), (size("x2"), size("y2")))]
    if element.tag in ("polyline", "polygon"):
        points = element.get("points", "").strip()
        return _path(f"M{points}{'Z' * (element.tag == 'polygon')}") if points else []
    rx, ry = (
        (size("r"),) * 2
        if element.tag == "circle"
        else (size("rx", size("ry")), size("ry", size("rx")))
    )
    if element.tag != "rect":
        return (
            list(svg.Ellipse(size("cx"), size("cy"), rx, ry).segments()) if min(rx, ry) > 0 else []
        )
    box = [size(name) for name in ("x", "y", "width", "height")]
    return list(svg.Rect(*box, rx, ry).segments()) if min(box[2:]) > 0 else []


def _path(data: str) -> list[Any]:
    """As a browser does, draw up to the first fault."""
    valid = _VALID_PATH.match(data)[0]  # type: ignore[index]
    if rest := data[len(valid) :].strip(" ,\t\r\n"):
        message = f"path data is cut short or damaged at {rest[:20]!r}: it is read up to there"
        warnings.warn(message, InputWarning, stacklevel=2)
    return list(svg.Path(valid.strip())) if valid else []
