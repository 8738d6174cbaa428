"""Reading an SVG tree as a browser does, to find what is drawn, and joining that into strokes."""

import itertools
import math
import re
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
import svgelements as svg

from tramjax.errors import InputError, warn
from tramjax.io.reading.svg.document import (
    DEFAULT_EM,
    NUMBER,
    Style,
    Styles,
    Units,
    check_extent,
    font_size,
    is_nothing,
    is_see_through,
    length,
    numbers,
    parse,
    with_decimals,
)
from tramjax.io.reading.svg.geometry import SHAPES, check_points, least_step, outlines
from tramjax.traces.curves import is_box

JOIN_TOLERANCE = 1e-3
"""Ends meet if they are this near, as a share of the drawing's extent."""
MOST_ENDS = 16
"""The most loose ends that are tried in one grid square, which bounds the work at a crowded one."""
CLIP_MARGIN = 0.01
DEFAULT_VIEW_BOX = (0, 0, 300, 150)
_DRAWN = ("svg", "g", "a", "switch", "use", *SHAPES)
_UNREAD = ("text", "flowRoot", "image", "foreignObject")
_TRANSFORM = re.compile(
    rf"(?:[\s,]*+(?:matrix|translate[xy]?|scale[xy]?|rotate|skew[xy])\s*+"
    rf"\((?:[\s,]*+{NUMBER}(?:px|deg|rad|turn)?+)++\s*+\))*+[\s,]*+",
    re.IGNORECASE,
)
_KEYWORDS = {"left": "0%", "top": "0%", "center": "50%", "right": "100%", "bottom": "100%"}


def read_strokes(path: Path, filled: bool) -> tuple[list[np.ndarray], bool, list[str]]:
    """Return the stroked lines; or if there are none, or if `filled`, filled shapes' outlines.

    Also return whether they are outlines, and descriptions of what else the picture holds.
    """
    try:
        scene = Scene(parse(path))
    except InputError:
        raise
    except (ValueError, IndexError, ArithmeticError) as error:
        raise InputError(
            f"{path} has a value that can't be read ({error}): save it again"
        ) from None
    filled = filled or not any(piece.pen for piece in scene.pieces)
    pieces = [piece for piece in scene.pieces if filled == (piece.pen is None)]
    if not pieces:
        if scene.unread:
            raise InputError(
                f"{path} holds only {' and '.join(sorted(scene.unread))}, and no stroke: convert "
                "text to paths, or draw over the image"
            )
        raise InputError(f"{path} has no visible stroke, or only single points: draw a line in it")
    if any(piece.clipped for piece in pieces):
        warn("clip-path and mask are not supported: strokes are read whole")
    left_out = [f"{what}, which is not read" for what in sorted(scene.unread)]
    if not filled and any(not (piece.pen or is_box(piece.points)) for piece in scene.pieces):
        left_out.append("filled shapes, which --filled takes")
    return _join(pieces), filled, left_out


class Piece(NamedTuple):
    points: np.ndarray
    pen: str | None
    """The stroke's paint; None for the outline of a shape that is only filled."""
    clipped: bool


class _Place(NamedTuple):
    matrix: svg.Matrix
    units: Units
    style: Style
    clips: tuple[np.ndarray, ...] = ()
    """Boxes within which nothing is clipped away."""
    depth: int = 0


class Scene:
    """The visible `pieces` in document order, and the kinds of content that were `unread`."""

    def __init__(self, root: Element) -> None:
        self._styles = Styles(root)
        self._by_id = {element.get("id"): element for element in reversed(list(root.iter()))}
        self.unread: set[str] = set()
        self._visited = 0
        em = font_size(self._styles.of(root, {}).get("font-size"), DEFAULT_EM)
        page = _Place(svg.Matrix(), Units(*_page_size(root, em)), {})
        self.pieces = _pieces(list(self._walk(root, page, None)))

    def _walk(
        self, element: Element, outer: _Place, user: Element | None
    ) -> Iterator[tuple[Element, _Place]]:
        self._visited += 1
        check_extent(outer.depth, self._visited)
        drawn = element.tag in _DRAWN or (element.tag == "symbol" and user is not None)
        if element.tag in _UNREAD:
            self.unread.add("an image" if element.tag == "image" else "text")
        if not (drawn and _applies(element)):
            return
        style = self._styles.of(element, outer.style)
        if style.get("display") == "none" or is_nothing(style.get("opacity")):
            return
        place = self._enter(element, style, outer, user)
        if element.tag in SHAPES:
            yield element, place
        elif element.tag == "use":
            link = element.get("href", "").strip()
            if link.startswith("#") and link[1:] in self._by_id:
                yield from self._walk(self._by_id[link[1:]], place, element)
            else:
                warn(f"<use> of {link[:40]!r} is left out: it is not in this file")
        else:
            children = list(element)
            if element.tag == "switch":
                children = [c for c in children if c.tag in _DRAWN + _UNREAD and _applies(c)][:1]
            for child in children:
                yield from self._walk(child, place, None)

    def _enter(self, element: Element, style: Style, outer: _Place, user: Element | None) -> _Place:
        units = outer.units._replace(em=font_size(style.get("font-size"), outer.units.em))
        width, height, em = units
        matrix = _transform(style, units) * outer.matrix
        clips = outer.clips + self._clips(style, matrix, units)
        if element.tag in ("use", "svg", "symbol") and outer.depth:
            x, y = length(element.get("x"), width, em), length(element.get("y"), height, em)
            matrix = svg.Matrix.translate(x, y) * matrix
        if element.tag in ("svg", "symbol"):
            if outer.depth:
                sizes = element.attrib | ({} if user is None else user.attrib)
                width = length(sizes.get("width"), width, em, default=width)
                height = length(sizes.get("height"), height, em, default=height)
            if box := _view_box(element):
                aspect = element.get("preserveAspectRatio")
                fitting = svg.Viewbox.viewbox_transform(0, 0, width, height, *box, aspect)
                matrix = svg.Matrix(fitting) * matrix
                width, height = box[2:]
        return _Place(matrix, Units(width, height, em), style, clips, outer.depth + 1)

    def _clips(self, style: Style, matrix: svg.Matrix, units: Units) -> tuple[np.ndarray, ...]:
        """Return a box for each clip or mask. A plot's rectangle seldom cuts anything off."""
        boxes = []
        for name in ("clip-path", "mask"):
            if style.get(name, "none").lower() != "none":
                clip = self._by_id.get(style[name].partition("#")[2].rstrip("\"') "))
                box = np.zeros((2, 2))
                if clip is not None and [child.tag for child in clip] == ["rect"]:
                    placed = _transform(dict(clip[0].attrib), units) * matrix
                    for outline in outlines(clip[0], placed, units):
                        edge = outline.points()
                        low, high = edge.min(axis=0), edge.max(axis=0)
                        box = np.array([low - CLIP_MARGIN, high + CLIP_MARGIN])
                boxes.append(box)
        return tuple(boxes)


def _pieces(shapes: list[tuple[Element, _Place]]) -> list[Piece]:
    """Sample the visible shapes. All are measured first, so that they share the limit on points."""
    visible, segments = [], 0
    for element, place in shapes:
        style = place.style
        pen = None if is_nothing(style.get("stroke-width")) else _paint(style, "stroke", "none")
        hidden = style.get("visibility") in ("hidden", "collapse")
        if hidden or not (pen or _paint(style, "fill", "black")):
            continue
        for outline in outlines(element, place.matrix, place.units):
            visible.append((outline, pen, place.clips))
            segments += len(outline.segments)
            check_points(segments)
    step = least_step([outline for outline, _, _ in visible])
    pieces = []
    for outline, pen, clips in visible:
        points = outline.points(step)
        clipped = any(((points < low) | (points > high)).any() for low, high in clips)
        pieces.append(Piece(points, pen, clipped))
    return pieces


def _applies(element: Element) -> bool:
    """Return whether an English-language browser with no extensions would show the element."""
    languages = re.findall(r"(?:^|,)\s*([a-z]+)", element.get("systemLanguage", "en").lower())
    return "requiredExtensions" not in element.attrib and "en" in languages


def _paint(style: Style, name: str, default: str) -> str | None:
    paint = style.get(name, default)
    paint = style.get("color", "black") if paint == "currentcolor" else paint
    return None if is_see_through(paint) or is_nothing(style.get(f"{name}-opacity")) else paint


def _transform(style: Style, units: Units) -> svg.Matrix:
    text = style.get("transform", "none")
    if text == "none":
        return svg.Matrix()
    if not _TRANSFORM.fullmatch(text):
        raise InputError(f"the transform {text[:40]!r} is not supported: apply it in your editor")
    if style.get("transform-box", "view-box") != "view-box":
        raise InputError("transform-box is not supported: apply the transform in your editor")
    words = [*style.get("transform-origin", "0 0").replace(",", " ").split(), "center", "center"]
    across, down = words[:2]
    if across in ("top", "bottom") or down in ("left", "right"):
        across, down = down, across
    x = length(_KEYWORDS.get(across, across), units.width, units.em)
    y = length(_KEYWORDS.get(down, down), units.height, units.em)
    matrix = svg.Matrix(with_decimals(text))
    return svg.Matrix.translate(-x, -y) * matrix * svg.Matrix.translate(x, y)


def _view_box(element: Element) -> list[float] | None:
    box = numbers(element.get("viewBox"))
    return box if len(box) == 4 and min(box[2:]) > 0 else None


def _page_size(root: Element, em: float | None) -> tuple[float, float]:
    """Return the page's size. A side that is missing, or a percentage, follows from the viewBox."""
    _, _, *box = _view_box(root) or DEFAULT_VIEW_BOX
    width, height = (
        0 if "%" in root.get(n, "") else length(root.get(n), 0, em) for n in ("width", "height")
    )
    scale = width / box[0] or height / box[1] or 1
    return width or scale * box[0], height or scale * box[1]


def _join(pieces: Sequence[Piece]) -> list[np.ndarray]:
    """Join the pieces into strokes: first consecutive ones, then loose ends, reversed as needed."""
    near = JOIN_TOLERANCE * np.ptp(np.vstack([piece.points for piece in pieces]), axis=0).max()
    runs = [[pieces[0]]]
    for before, piece in itertools.pairwise(pieces):
        if piece.pen != before.pen or math.dist(before.points[-1], piece.points[0]) > near:
            runs.append([])
        runs[-1].append(piece)
    lines = {index: _chain([piece.points for piece in run]) for index, run in enumerate(runs)}

    def square(point: np.ndarray) -> tuple[int, int]:
        return int(point[0] // near), int(point[1] // near)

    ends: dict[tuple[str | None, int, int], list[tuple[int, int]]] = {}
    for index, line in lines.items():
        if math.dist(line[0], line[-1]) > near:
            for end in (0, -1):
                ends.setdefault((runs[index][0].pen, *square(line[end])), []).append((index, end))

    def onward(point: np.ndarray, pen: str | None) -> np.ndarray | None:
        x, y = square(point)
        for place in itertools.product([pen], (x, x - 1, x + 1), (y, y - 1, y + 1)):
            for index, end in ends.get(place, [])[:MOST_ENDS]:
                if index in lines and math.dist(lines[index][end], point) <= near:
                    return lines.pop(index)[:: 1 if end == 0 else -1]
        return None

    strokes = []
    for index in range(len(runs)):
        if index in lines:
            chain, pen = deque([lines.pop(index)]), runs[index][0].pen
            while math.dist(chain[0][0], chain[-1][-1]) > near:
                if (after := onward(chain[-1][-1], pen)) is not None:
                    chain.append(after)
                elif (ahead := onward(chain[0][0], pen)) is not None:
                    chain.appendleft(ahead[::-1])
                else:
                    break
            strokes.append(_chain(list(chain)))
    return strokes


def _chain(lines: list[np.ndarray]) -> np.ndarray:
    return np.vstack([lines[0], *(line[1:] for line in lines[1:])])
