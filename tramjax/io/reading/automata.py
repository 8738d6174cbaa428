"""Automata in files: Graphviz's DOT language, and JSON. See docs/guide/automata.md."""

import html
import itertools
import json
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tramjax.errors import InputError, listing
from tramjax.files import FileKind, PathLike, read_text
from tramjax.tasks.automata import Automaton, one_hot

MAX_JSON_BYTES = 16 * 2**20
MAX_JSON_SYMBOLS = 1024
MAX_DOT_BYTES = 2 * 2**20
DOT_SUFFIXES = (".dot", ".gv")
DOT_FILE = FileKind("an automaton as tramjax left it")

Attributes = dict[str, str]

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_BARE = r"[^\W\d]\w*|-?(?:\.\d+|\d+\.?\d*)"
_UNDRAWN = ("none", "plain", "plaintext", "point")


def read_automaton(
    path: PathLike,
    symbols: Sequence[str] | Mapping[str, Sequence[float]] = ("0", "1"),
    labels: Sequence[str] = ("0", "1"),
) -> Automaton:
    """Read the automaton in a .dot, .gv or .json file.

    Args:
        path: the file. A JSON file numbers its symbols and outputs, and needs nothing more.
        symbols: the names on a DOT file's arrows, in the net's order, such as `net.head.alphabet`;
            or a mapping from each name to the net's inputs.
        labels: the names of the outputs, in the net's order. If there are two, a double circle
            stands for the second.
    """
    if Path(path).suffix.lower() == ".json":
        return _from_json(path)
    if not isinstance(symbols, Mapping):
        symbols = dict(zip(map(str, symbols), one_hot(len(symbols)), strict=True))
    outputs = ((-1.0,), (1.0,)) if len(labels) == 2 else one_hot(len(labels))
    text = read_text(path, MAX_DOT_BYTES)
    try:
        return _from_graph(_Graph(text), symbols, dict(zip(map(str, labels), outputs, strict=True)))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def to_dot(machine: Automaton, symbols: Sequence[str], answers: Sequence[str]) -> str:
    """Return DOT text: an acceptor if there is one output, else a Moore machine with `answers`."""
    lines = ["digraph automaton {", "rankdir=LR;"]
    for state, (outputs, answer) in enumerate(zip(machine.outputs, answers, strict=True)):
        if len(outputs) == 1:
            shape = "doublecircle" if outputs[0] > 0 else "circle"
            lines.append(f's{state} [label="s{state}", shape={shape}];')
        else:
            # A start that is never asked for an output must bear one all the same.
            text = re.sub(r"[|{}<>]", r"\\\g<0>", _escaped(answer if any(outputs) else answers[-1]))
            lines.append(f's{state} [label="s{state}|{text}", shape=record, style=rounded];')
    for state, moves in enumerate(machine.transitions):
        for symbol, following in zip(symbols, moves, strict=True):
            lines.append(f's{state} -> s{following} [label="{_escaped(symbol)}"];')
    lines += ['__start0 [label="", shape=none];', '__start0 -> s0 [label=""];', "}", ""]
    return "\n".join(lines)


def _escaped(text: str) -> str:
    """Escape a label. A quote becomes an entity, as AALpy ends a label even at an escaped one."""
    text = re.sub(r"&(?=#?\w+;)", "&amp;", text).replace('"', "&quot;")
    return text.replace("\\", "\\\\").replace("\n", "\\n")


def _from_json(path: PathLike) -> Automaton:
    text = read_text(path, MAX_JSON_BYTES)
    try:
        parts = json.loads(text)
        if (count := len(parts["transitions"][0])) != 2:
            parts = {"symbols": one_hot(min(count, MAX_JSON_SYMBOLS))} | parts
        if "accepting" not in parts:
            return Automaton(**parts)
        return Automaton.accepting(states=parts.pop("accepting"), **parts)
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{path} is not an automaton ({error}): it needs `transitions`, and `accepting` or "
            "`outputs`; state 0 is the start"
        ) from None


class _Arrow(NamedTuple):
    tail: str
    head: str
    attributes: Attributes

    def __str__(self) -> str:
        return f"the arrow {self.tail} -> {self.head}"


class _Graph:
    """The nodes and arrows of a digraph, with the attributes that Graphviz gives them."""

    def __init__(self, text: str) -> None:
        # pydot is slow to import, and calls pyparsing by names that are deprecated.
        with warnings.catch_warnings(action="ignore"):
            from pydot.dot_parser import GraphParser
        from pyparsing import ParseBaseException

        try:
            (graph, *more) = GraphParser.parser.parse_string(text, parse_all=True)
        except ParseBaseException as error:
            raise InputError(
                f"line {error.lineno} can't be read at {error.line[error.col - 1 :][:30]!r}. "
                "If Graphviz reads it, write it out plainly with `dot -Tcanon`"
            ) from None
        except (RecursionError, TypeError):
            raise InputError("it is nested too deeply, or has an attribute of no use") from None
        # pydot takes `--` for an arrow.
        bare = re.sub(rf"{_QUOTED}|(?://|#)[^\n]*|/\*.*?\*/", "", text, flags=re.DOTALL)
        if more or graph.get_type() != "digraph" or "--" in bare:
            raise InputError("an automaton is one `digraph`, with `->` for its arrows")
        self.nodes: dict[str, Attributes] = {}
        self.arrows: list[_Arrow] = []
        self._subgraphs: set[str] = set()
        self._enter(graph.obj_dict, {"node": {}, "edge": {}, "graph": {}})
        keys = set()
        for arrow in self.arrows:
            key = (*arrow[:2], "" if graph.get_strict() else arrow.attributes.get("key"))
            if key in keys and key[2] is not None:
                raise InputError(
                    f"{arrow} is given twice, and in a strict graph or under one key Graphviz "
                    "keeps only one: list its symbols in one label"
                )
            keys.add(key)

    def _enter(self, graph: Mapping[str, Any], defaults: dict[str, Attributes]) -> list[str]:
        """Carry out a graph's statements in order, and list its nodes. Defaults end with it."""
        if name := _text(graph["name"] or '""'):
            if name in self._subgraphs:
                raise InputError(f"the subgraph {name} is opened twice: write it in one piece")
            self._subgraphs.add(name)
        defaults, members = dict(defaults), []
        groups = (graph[kind].values() for kind in ("nodes", "edges", "subgraphs"))
        statements = itertools.chain.from_iterable(itertools.chain(*groups))
        for statement in sorted(statements, key=lambda statement: statement["sequence"]):
            given = {_text(name): _text(value) for name, value in statement["attributes"].items()}
            if statement["type"] == "subgraph":
                members += self._enter(statement, defaults)
            elif statement["type"] == "edge":
                tails, heads = (self._named(end, defaults) for end in statement["points"])
                members += tails + heads
                pairs = itertools.product(tails, heads)
                self.arrows += [_Arrow(*pair, defaults["edge"] | given) for pair in pairs]
            elif statement["name"] in defaults:
                defaults[statement["name"]] = defaults[statement["name"]] | given
            else:
                members += self._named(statement["name"], defaults)
                self.nodes[members[-1]] |= given
        return list(dict.fromkeys(members))

    def _named(self, end: str | Mapping[str, Any], defaults: dict[str, Attributes]) -> list[str]:
        """Return the nodes of a subgraph, or the one node that a name stands for, less its port."""
        if not isinstance(end, str):
            return self._enter(end, defaults)
        quoted = re.match(_QUOTED, end, re.DOTALL)
        if end.startswith("<") or end.partition(":")[0].lower() in defaults:
            raise InputError(f"a state can't be called {end[:30]}: put its name in quotes")
        name = _text(quoted[0] if quoted else end.partition(":")[0])
        self.nodes.setdefault(name, dict(defaults["node"]))
        return [name]


def _text(token: str | None) -> str:
    """Return a token without quotes or HTML tags. Backslashes and entities stay, for `_label`."""
    if token is None:
        raise InputError("an attribute has no value: put labels in quotes")
    if token.startswith('"'):
        return token[1:-1].replace('\\"', '"')
    if token.startswith("<"):
        lines = re.sub(r"(?i)<br\b[^>]*>", "\n", token[1:-1])
        return re.sub(r"<[^>]*>", "", lines).replace("\\", "\\\\")
    if not re.fullmatch(_BARE, token):
        raise InputError(f"Graphviz would cut the name {token[:30]} in two: put it in quotes")
    return token


def _label(attributes: Attributes, name: str = "") -> str:
    """Return the label as Graphviz draws it. A node's label is by default its name."""
    escapes = {"n": "\n", "l": "\n", "r": "\n", "N": name}
    text = re.sub(r"\\(.)", lambda m: escapes.get(m[1], m[1]), attributes.get("label", r"\N"))
    return re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), text)


def _is_invisible(attributes: Attributes) -> bool:
    return bool(re.search(r"\binvis(ible)?\b", attributes.get("style", "")))


def _from_graph(
    graph: _Graph, symbols: Mapping[str, Sequence[float]], answers: dict[str, Sequence[float]]
) -> Automaton:
    """Build the automaton of a graph. An arrow from a node that is not drawn marks the start."""
    markers = {
        name
        for name, node in graph.nodes.items()
        if name.startswith("__start") or node.get("shape") in _UNDRAWN or _is_invisible(node)
    }
    arrows = [arrow for arrow in graph.arrows if not _is_invisible(arrow.attributes)]
    starts = [arrow for arrow in arrows if arrow.tail in markers]
    if len(starts) != 1:
        raise InputError(
            f"it marks {len(starts)} start states, and needs one: mark it as `__start0 -> s0;`"
        )
    states = dict.fromkeys([starts[0].head, *(name for name in graph.nodes if name not in markers)])
    numbers = {name: number for number, name in enumerate(states)}
    moves: dict[tuple[int, str], int] = {}
    for arrow in arrows:
        if arrow.attributes.get("dir", "") not in ("", "forward"):
            raise InputError(f"{arrow} is drawn to point another way: remove its `dir`")
        if arrow.head in markers or (arrow is starts[0] and _label(arrow.attributes) in symbols):
            raise InputError(f"{arrow} joins a state to a node that is not drawn as one")
        for symbol in () if arrow is starts[0] else _symbols_on(arrow, list(symbols)):
            head = numbers[arrow.head]
            if moves.setdefault((numbers[arrow.tail], symbol), head) != head:
                raise InputError(
                    f"{arrow.tail} has a second arrow for {symbol!r}, but the automaton must be "
                    "deterministic"
                )
    outputs, is_acceptor = _outputs({name: graph.nodes[name] for name in states}, answers)
    dead = len(numbers)
    if len(moves) < dead * len(symbols):
        if not is_acceptor:
            raise InputError(f"it needs an arrow from each state for each of {listing(symbols)}")
        outputs.append((-1,))
    table = [[moves.get((state, name), dead) for name in symbols] for state in range(len(outputs))]
    return Automaton(transitions=table, outputs=outputs, symbols=list(symbols.values()))


def _symbols_on(arrow: _Arrow, known: list[str]) -> list[str]:
    label = _label(arrow.attributes)
    parts = [label] if label in known else re.split(r",\s*|\n", label.strip())
    names = [name if name in known else name.strip() for name in parts]
    if unknown := [name for name in names if name not in known]:
        if "/" in unknown[0]:
            raise InputError(
                f"{arrow} is labelled {unknown[0]!r}, as in a Mealy machine, whose outputs are on "
                "its arrows. Give an acceptor or a Moore machine, with its outputs on its states"
            )
        raise InputError(
            f"{arrow} is labelled {unknown[0]!r}, which is none of the net's symbols: "
            f"{listing(known)}"
        )
    return names


def _outputs(
    states: dict[str, Attributes], answers: dict[str, Sequence[float]]
) -> tuple[list[Any], bool]:
    """Return each state's outputs, and whether they are an acceptor's, shown by double circles."""
    circled = [(1,) if _is_ringed(node) else (-1,) for node in states.values()]
    written = [answers.get(_written(name, node, answers)) for name, node in states.items()]
    has_circles = len(answers) == 2 and (1,) in circled
    if has_circles and all(written) and written != circled:
        raise InputError("the double circles and the outputs in the states' labels disagree")
    is_plain = not any(re.search("[|/]", _label(node, name)) for name, node in states.items())
    if has_circles or (len(answers) == 2 and is_plain and len(states) == 1):
        return circled, True
    for name, outputs in zip(states, written, strict=True):
        if not outputs:
            raise InputError(
                ("no state has a double circle, so " if len(answers) == 2 else "")
                + f'state {name} needs a label of the form "{name}|output", where the output is '
                f"one of {listing(answers)}"
            )
    return written, False


def _is_ringed(node: Attributes) -> bool:
    if rings := node.get("peripheries"):
        return rings.isdecimal() and rings.lstrip("0") not in ("", "1")
    return node.get("shape") in ("doublecircle", "doubleoctagon")


def _written(name: str, node: Attributes, answers: dict[str, Sequence[float]]) -> str:
    """Return the output in a label such as AALpy's `name|output` or LearnLib's `name / output`."""
    label = _label(node, name)
    label = label[1:-1] if label.startswith("{") and label.endswith("}") else label
    ends = (label[mark.end() :].strip() for mark in re.finditer("[|/]", label))
    return next((end for end in ends if end in answers), "")
