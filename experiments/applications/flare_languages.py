"""The seven regular languages of FLaRe (Butoi and others, ICLR 2025), as automata."""

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

import numpy as np

from tramjax.tasks import Automaton

State = TypeVar("State", bound=Hashable)
DIGITS = "01234"
ALPHABETS: dict[str, Sequence[str]] = {
    **dict.fromkeys(("parity", "even-pairs", "first", "repeat-01"), "01"),
    "dyck-2-3": ("(0", "(1", ")0", ")1"),
    "cycle-navigation": DIGITS + "<=>",
    "modular-arithmetic-simple": DIGITS + "+-*=",
}
SYNTAX = {"cycle-navigation": r"[<=>]*\d", "modular-arithmetic-simple": r"\d([-+*]\d)*=\d"}
"""The well-formed strings, right or wrong. The other languages have no such part."""


def unfolded(
    alphabet: Sequence[str],
    start: State,
    move: Callable[[State, str], State | None],
    accepts: Callable[[State], bool],
) -> Automaton:
    """The automaton of all states that can be reached. None is the state that refuses for ever."""
    states: list[State | None] = [start]
    numbers, transitions = {states[0]: 0}, []
    for state in states:
        following = [None if state is None else move(state, symbol) for symbol in alphabet]
        for new in following:
            if numbers.setdefault(new, len(states)) == len(states):
                states.append(new)
        transitions.append([numbers[new] for new in following])
    accepting = [n for n, state in enumerate(states) if state is not None and accepts(state)]
    return Automaton.accepting(transitions, accepting, np.eye(len(alphabet)).tolist())


def _bracket(stack: str, symbol: str) -> str | None:
    side, kind = symbol[0], symbol[1]
    if side == "(":
        return stack + kind if len(stack) < 3 else None
    return stack[:-1] if stack.endswith(kind) else None


def _navigate(place: str, symbol: str) -> str | None:
    if place == "done" or symbol in DIGITS:
        return "done" if symbol == place else None
    return str((int(place) + "<=>".index(symbol) - 1) % 5)


def _calculate(pending: str, symbol: str) -> str | None:
    """A state is the value so far, and the sign after it if one has come."""
    if pending == "done" or (symbol in DIGITS) != (len(pending) == 2):
        return None
    if len(pending) == 1:
        return pending + symbol
    if pending[1] == "=":
        return "done" if symbol == pending[0] else None
    operation = {"+": operator.add, "-": operator.sub, "*": operator.mul}[pending[1]]
    return str(operation(int(pending[0]), int(symbol)) % 5)


_DEFINITIONS: dict[str, tuple[str, Callable[[str, str], str | None], Callable[[str], bool]]] = {
    "parity": ("0", lambda odd, bit: str(int(odd != bit)), lambda odd: odd == "1"),
    "even-pairs": ("", lambda ends, bit: (ends + bit)[0] + bit, lambda ends: ends[:1] == ends[1:]),
    "first": ("", lambda first, bit: first or bit, lambda first: first == "1"),
    "repeat-01": ("1", lambda last, bit: None if bit == last else bit, lambda last: last == "1"),
    "dyck-2-3": ("", _bracket, lambda stack: not stack),
    "cycle-navigation": ("0", _navigate, lambda place: place == "done"),
    "modular-arithmetic-simple": ("0+", _calculate, lambda pending: pending == "done"),
}
LANGUAGES = {name: unfolded(ALPHABETS[name], *parts) for name, parts in _DEFINITIONS.items()}
