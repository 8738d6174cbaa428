"""An SVG file as a tree, within limits; the style of each element; and its attributes' values."""

import math
import re
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import svgelements as svg

from tramjax.errors import InputError, warn
from tramjax.files import read_bytes

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 100
MAX_ELEMENTS = 100_000

_PAINTS = ("stroke", "stroke-opacity", "stroke-width", "fill", "fill-opacity", "color")
_INHERITED = ("visibility", *_PAINTS)
_LINKS = ("clip-path", "mask")
_TRANSFORMS = ("transform", "transform-origin", "transform-box")
_PROPERTIES = ("display", "opacity", "font-size", *_TRANSFORMS, *_LINKS, *_INHERITED)
_SIMPLE_SELECTOR = re.compile(r"(\*|[\w-]+)?((?:[.#][\w-]+)*)")
_SVG = ("", "http://www.w3.org/2000/svg")
NUMBER = r"[+-]?+(?:\d++(?:\.\d*+)?+|\.\d++)(?:[eE][+-]?+\d++)?+"
DEFAULT_EM = 16.0
PIXELS_PER_INCH = 96

_UNIT = "(?:px|pt|pc|mm|cm|in|em|%)"
_LENGTH = re.compile(rf"\s*{NUMBER}{_UNIT}?\s*", re.IGNORECASE)
_FONT_SIZE = re.compile(rf"(?<!\S){NUMBER}{_UNIT}(?![a-z])|^{NUMBER}$")
_BARE_POINT = re.compile(r"(?<=\d)\.(?!\d)")

Style = dict[str, str]


def parse(path: Path) -> Element:
    """Parse the file and return its root. Tags lose the SVG namespace; `xlink:href` is `href`."""
    data = read_bytes(path, MAX_BYTES)
    builder, depth, count = TreeBuilder(), 0, 0

    def start(name: str, attributes: Style) -> None:
        nonlocal depth, count
        depth, count = depth + 1, count + 1
        check_extent(depth, count)
        link = attributes.get("http://www.w3.org/1999/xlink href")
        builder.start(_tag(name), ({"href": link} if link else {}) | attributes)

    def end(name: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(_tag(name))

    def entity(name: str, _: Any, value: str | None, *__: Any) -> None:
        # Illustrator defines short entities for namespaces and styles; no drawing needs more.
        if value is None or "&" in value or len(value) * data.count(b"&") > 4 * MAX_BYTES:
            raise InputError(
                f"the XML entity {name!r} is external, nested or huge, and is not read"
            )

    parser = expat.ParserCreate(namespace_separator=" ")
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, entity
    try:
        parser.Parse(data.lstrip(), True)
    except (expat.ExpatError, LookupError) as error:
        raise InputError(
            f"{path} is not SVG, or is damaged ({error}): save it as plain SVG"
        ) from None
    root = builder.close()
    if root.tag != "svg":
        raise InputError(f"{path} is not SVG: it begins with <{root.tag.split()[-1]}>")
    return root


def check_extent(depth: int, elements: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"the SVG is nested past the limit of {MAX_DEPTH}, or a <use> uses itself")
    if elements > MAX_ELEMENTS:
        raise InputError(
            f"the SVG passes the limit of {MAX_ELEMENTS:,} elements, with each <use> expanded"
        )


class Styles:
    """The cascade, for selectors of one tag, ID or set of classes."""

    def __init__(self, root: Element) -> None:
        self._rules: dict[str, list[tuple[Any, ...]]] = {}
        css = re.sub(r"(?s)/\*.*?(\*/|$)", "", " ".join(e.text or "" for e in root.iter("style")))
        css = re.sub(r"@[^{};]*+(;|\{(?:[^{}]|\{[^{}]*+\})*+\})", "", css)  # fonts, media, motion
        for order, block in enumerate(css.split("}")):
            selectors, _, body = block.partition("{")
            if declared := _declarations(body):
                for selector in selectors.split(","):
                    self._add(selector.strip(), order, declared)

    def _add(self, selector: str, order: int, declared: Style) -> None:
        if not (match := _SIMPLE_SELECTOR.fullmatch(selector)):
            warn(f"the CSS selector {selector[:40]!r} is not supported, and is ignored")
            return
        needs = [*re.findall(r"[.#][\w-]+", match[2]), match[1] or "*"]
        weight = (selector.count("#"), selector.count("."), needs[-1] != "*", order)
        self._rules.setdefault(needs[0], []).append((weight, set(needs), declared))

    def of(self, element: Element, parent: Style) -> Style:
        names = {"*", element.tag, f"#{element.get('id')}"}
        names |= {f".{name}" for name in element.get("class", "").split()}
        own = {k: v.strip() for k, v in element.attrib.items() if k in _PROPERTIES}
        rules = [rule for name in names for rule in self._rules.get(name, ()) if rule[1] <= names]
        for _, _, declared in sorted(rules, key=lambda rule: rule[0]):
            own |= declared
        own |= _declarations(element.get("style", ""))
        # CSS ignores the case of its keywords and units, but not of an ID.
        own = {name: value if name in _LINKS else value.lower() for name, value in own.items()}
        inherited = {name: value for name, value in parent.items() if name in _INHERITED}
        return inherited | {name: value for name, value in own.items() if value != "inherit"}


def _declarations(text: str) -> Style:
    pairs = (part.partition(":") for part in text.split(";"))
    found = {}
    for written, _, value in pairs:
        name = written.strip().lower()
        found["font-size" if name == "font" else name] = value.partition("!")[0].strip()
    return {name: value for name, value in found.items() if name in _PROPERTIES}


def _tag(name: str) -> str:
    namespace, _, tag = name.rpartition(" ")
    return tag if namespace in _SVG else name


class Units(NamedTuple):
    """The sizes, in pixels, to which relative lengths refer."""

    width: float
    height: float
    em: float | None = DEFAULT_EM
    """The font size, or None if it is given as a word."""


def length(text: str | None, whole: float, em: float | None, default: float = 0.0) -> float:
    """Return an SVG length in pixels. A percentage is a share of `whole`."""
    text = (text or "").strip().lower()
    if text in ("", "auto"):
        return default
    if not _LENGTH.fullmatch(text):
        raise InputError(f"the SVG length {text[:30]!r} is not supported: use pixels")
    if em is None and text.endswith("em"):
        warn(f"{text!r} is under a font size that is no length, so 1em is taken as 16 pixels")
    font_size = DEFAULT_EM if em is None else em
    parsed = svg.Length(with_decimals(text))
    return float(parsed.value(ppi=PIXELS_PER_INCH, relative_length=whole, font_size=font_size))


def font_size(declared: str | None, inherited: float | None) -> float | None:
    """Return the size in pixels that `font-size` or `font` gives, or None if it names no length."""
    if declared is None:
        return inherited
    size = _FONT_SIZE.search(declared)
    if size is None or (inherited is None and size[0].endswith(("em", "%"))):
        return None
    return length(size[0], inherited or math.nan, inherited)


def numbers(text: str | None) -> list[float]:
    return [float(number) for number in re.findall(NUMBER, text or "")]


def with_decimals(text: str) -> str:
    """Rewrite numbers such as `10.` as `10.0`, since svgelements needs a digit after the point."""
    return _BARE_POINT.sub(".0", text)


def is_nothing(text: str | None) -> bool:
    """Return whether an opacity or a width leaves nothing to see."""
    found = numbers(text)
    return len(found) == 1 and found[0] <= 0


def is_see_through(paint: str) -> bool:
    """Return whether a paint, in lower case, has no colour or an alpha of zero."""
    if paint.startswith(("rgb", "hsl")) and "/" not in paint:
        return is_nothing("".join(paint.split(",")[3:]))
    if "/" in paint and not paint.startswith("url"):
        return is_nothing(paint.rpartition("/")[2])
    return paint in ("none", "transparent", "") or bool(re.fullmatch(r"#(\w{3}0|\w{6}00)", paint))
