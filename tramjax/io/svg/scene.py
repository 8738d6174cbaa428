"""Walking an SVG tree as a browser does, to find what is drawn and where."""

import dataclasses
import re
import warnings
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import svgelements as svg

from tramjax.errors import InputError, InputWarning
from tramjax.io.svg.document import Style, Styles, check_extent
from tramjax.io.svg.geometry import NUMBER, SHAPES, Size, length, numbers, outlines

MAX_POINTS = 500_000
_CONTAINERS = ("svg", "g", "a", "switch", "use")
_UNREAD = ("text", "flowRoot", "image", "foreignObject")
_TRANSFORM = re.compile(
    rf"(?:[\s,]*+(?:matrix|translate[XY]?|scale[XY]?|rotate|skew[XY])\s*+"
    rf"\((?:[\s,]*+{NUMBER}(?:px|deg|rad|turn)?+)++\s*+\))*+[\s,]*+"
)
_KEYWORDS = {"left": "0%", "top": "0%", "center": "50%", "right": "100%", "bottom": "100%"}


@dataclasses.dataclass(frozen=True)
class Piece:
    points: np.ndarray
    pen: str | None
    """The stroke's paint; None for the outline of a shape that is only filled."""
    clipped: bool


@dataclasses.dataclass(frozen=True)
class _Place:
    matrix: Any
    viewport: Size
    style: Style
    clips: tuple[np.ndarray, ...] = ()
    """Boxes within which nothing is clipped away."""
    depth: int = 0


class Scene:
    """The visible `pieces` in document order, and the kinds of content that were `unread`."""

    def __init__(self, root: Element) -> None:
        self._styles, self._room = Styles(root), MAX_POINTS
        self._by_id = {element.get("id"): element for element in reversed(list(root.iter()))}
        self.unread: set[str] = set()
        self._visited = 0
        shapes = list(self._walk(root, _Place(svg.Matrix(), _page_size(root), {}), None))
        self.pieces = [piece for shape in shapes for piece in self._pieces(*shape)]

    def _walk(
        self, element: Element, outer: _Place, user: Element | None
    ) -> Iterator[tuple[Element, _Place]]:
        self._visited += 1
        check_extent(outer.depth, self._visited)
        drawn = element.tag in _CONTAINERS + SHAPES or (
            element.tag == "symbol" and user is not None
        )
        if element.tag in _UNREAD:
            self.unread.add("an image" if element.tag == "image" else "text")
        if not (drawn and _applies(element)):
            return
        style = self._styles.of(element, outer.style)
        if style.get("display") == "none" or _is_zero(style.get("opacity")):
            return
        place = self._enter(element, style, outer, user)
        if element.tag in SHAPES:
            yield element, place
        elif element.tag == "use":
            link = element.get("href", "").strip()
            if link.startswith("#") and link[1:] in self._by_id:
                yield from self._walk(self._by_id[link[1:]], place, element)
            else:
                message = f"<use> of {link[:40]!r} is left out: it is not in this file"
                warnings.warn(message, InputWarning, stacklevel=2)
        else:
            children = list(element)
            if element.tag == "switch":
                children = [
                    c for c in children if c.tag in _CONTAINERS + SHAPES + _UNREAD and _applies(c)
                ][:1]
            for child in children:
                yield from self._walk(child, place, None)

    def _enter(self, element: Element, style: Style, outer: _Place, user: Element | None) -> _Place:
        matrix, viewport = _transform(style, outer.viewport) * outer.matrix, outer.viewport
        clips = outer.clips + self._clips(style, matrix, viewport)
        if element.tag in ("use", "svg", "symbol") and outer.depth:
            x, y = (length(element.get(n), whole) for n, whole in zip("xy", viewport, strict=True))
            matrix = svg.Matrix.translate(x, y) * matrix
        if element.tag in ("svg", "symbol"):
            if outer.depth:
                sizes = element.attrib | ({} if user is None else user.attrib)
                viewport = (
                    length(sizes.get("width"), viewport[0], viewport[0]),
                    length(sizes.get("height"), viewport[1], viewport[1]),
                )
            if box := _view_box(element):
                aspect = element.get("preserveAspectRatio")
                matrix = (
                    svg.Matrix(svg.Viewbox.viewbox_transform(0, 0, *viewport, *box, aspect))
                    * matrix
                )
                viewport = (box[2], box[3])
        return _Place(matrix, viewport, style, clips, outer.depth + 1)

    def _clips(self, style: Style, matrix: Any, viewport: Size) -> tuple[np.ndarray, ...]:
        """Plots and artboards clip to a rectangle, which mostly cuts nothing off."""
        boxes = []
        for name in ("clip-path", "mask"):
            if style.get(name, "none") != "none":
                clip = self._by_id.get(style[name].partition("#")[2].rstrip("\"') "))
                box = np.zeros((2, 2))
                if clip is not None and [child.tag for child in clip] == ["rect"]:
                    placed = _transform(dict(clip[0].attrib), viewport) * matrix
                    for edge in outlines(clip[0], placed, viewport, MAX_POINTS):
                        box = np.array([edge.min(axis=0) - 0.01, edge.max(axis=0) + 0.01])
                boxes.append(box)
        return tuple(boxes)

    def _pieces(self, element: Element, place: _Place) -> Iterator[Piece]:
        style = place.style
        pen = None if _is_zero(style.get("stroke-width")) else _paint(style, "stroke", "none")
        if style.get("visibility") in ("hidden", "collapse") or not (
            pen or _paint(style, "fill", "black")
        ):
            return
        for points in outlines(element, place.matrix, place.viewport, self._room):
            self._room -= len(points)
            clipped = any(((points < low) | (points > high)).any() for low, high in place.clips)
            yield Piece(points, pen, clipped)


def _applies(element: Element) -> bool:
    """As in a browser that has no extensions and speaks English."""
    languages = re.findall(r"(?:^|,)\s*([a-z]+)", element.get("systemLanguage", "en").lower())
    return "requiredExtensions" not in element.attrib and "en" in languages


def _is_zero(text: str | None) -> bool:
    return numbers(text) == [0]


def _paint(style: Style, name: str, default: str) -> str | None:
    paint = style.get(name, default).lower()
    paint = style.get("color", "black").lower() if paint == "currentcolor" else paint
    see_through = paint.startswith(("#", "rgba", "hsla")) and svg.Color(paint).alpha == 0
    hidden = paint in ("none", "transparent", "") or _is_zero(style.get(f"{name}-opacity"))
    return None if hidden or see_through else paint


def _transform(style: Style, viewport: Size) -> Any:
    text = style.get("transform", "none")
    if text == "none":
        return svg.Matrix()
    if not _TRANSFORM.fullmatch(text):
        raise InputError(f"the transform {text[:40]!r} is not supported: apply it in your editor")
    if style.get("transform-box", "view-box") != "view-box":
        raise InputError("transform-box is not supported: apply the transform in your editor")
    words = [*style.get("transform-origin", "0 0").replace(",", " ").split(), "center", "center"][
        :2
    ]
    if words[0] in ("top", "bottom") or words[1] in ("left", "right"):
        words.reverse()
    x, y = (length(_KEYWORDS.get(w, w), whole) for w, whole in zip(words, viewport, strict=True))
    return svg.Matrix.translate(-x, -y) * svg.Matrix(text) * svg.Matrix.translate(x, y)


def _view_box(element: Element) -> list[float] | None:
    box = numbers(element.get("viewBox"))
    return box if len(box) == 4 and min(box[2:]) > 0 else None


def _page_size(root: Element) -> Size:
    """A side that isn't given, or is a percentage, follows from the viewBox."""
    _, _, *box = _view_box(root) or (0, 0, 300, 150)
    width, height = (
        0 if "%" in root.get(n, "") else length(root.get(n), 0) for n in ("width", "height")
    )
    scale = width / box[0] or height / box[1] or 1
    return width or scale * box[0], height or scale * box[1]
