"""Finite automata, and the built-in languages."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Self

import numpy as np

from tramjax.errors import InputError, check_choice, check_range

BITS = ((-1.0,), (1.0,))
MOST_DRAWN = 40
"""The states that a picture of an automaton can hold."""

Symbols = Sequence[Sequence[float]]


def one_hot(count: int) -> tuple[tuple[float, ...], ...]:
    """The inputs for each of `count` symbols, as a task of labelled strings codes them."""
    return tuple(map(tuple, (2 * np.eye(count) - 1).tolist()))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Automaton:
    """A Moore machine. It starts in state 0, and after each symbol gives its state's outputs."""

    transitions: Sequence[Sequence[int]]
    """`[state][symbol]` is the next state."""
    outputs: Sequence[Sequence[int]]
    """For each state, +1 or -1 for each output; 0 where either will do."""
    symbols: Symbols = BITS
    """The net's inputs for each symbol."""

    def __post_init__(self) -> None:
        try:
            tables = {name: np.array(value, float) for name, value in vars(self).items()}
        except (TypeError, ValueError):
            raise InputError("an automaton's tables must be rectangles of numbers") from None
        moves, outputs, symbols = tables.values()
        if {t.ndim for t in tables.values()} != {2} or moves.shape != (len(outputs), len(symbols)):
            raise InputError(
                "each state of an automaton needs outputs, and a next state for each symbol"
            )
        if not (np.isin(moves, range(len(moves))).all() and np.isin(outputs, (-1, 0, 1)).all()):
            raise InputError(
                f"next states must be from 0 to {len(moves) - 1}, and outputs -1, 0 or 1"
            )
        for name, table in (
            ("transitions", moves.astype(int)),
            ("outputs", outputs.astype(int)),
            ("symbols", symbols),
        ):
            object.__setattr__(self, name, tuple(map(tuple, table.tolist())))

    @classmethod
    def accepting(
        cls, transitions: Sequence[Sequence[int]], states: Sequence[int], symbols: Symbols = BITS
    ) -> Self:
        """One whose output is +1 in these states, and -1 in the others."""
        if not set(states) <= set(range(len(transitions))):
            raise InputError(f"accepting states must be from 0 to {len(transitions) - 1}")
        outputs = tuple((1 if state in states else -1,) for state in range(len(transitions)))
        return cls(transitions=transitions, outputs=outputs, symbols=symbols)

    def run(self, string: Sequence[int]) -> np.ndarray:
        """The outputs after each symbol.

        >>> automaton("tomita4").run([0, 0, 1, 0, 0, 0])[:, 0].tolist()
        [1, 1, 1, 1, 1, -1]
        """
        states = itertools.accumulate(
            string, lambda s, symbol: self.transitions[s][symbol], initial=0
        )
        return np.array(self.outputs)[list(states)[1:]]

    def answer(self, string: Sequence[int]) -> Sequence[int]:
        """The outputs at the end of a string, which may be empty."""
        state = 0
        for symbol in string:
            state = self.transitions[state][symbol]
        return self.outputs[state]


# Each state's successors on 0 and on 1, and the accepting states.
_ACCEPTORS: dict[str, tuple[list[tuple[int, int]], list[int]]] = {
    "parity": ([(0, 1), (1, 0)], [0]),  # an even number of 1s
    "tomita1": ([(1, 0), (1, 1)], [0]),  # 1*
    "tomita2": ([(2, 1), (0, 2), (2, 2)], [0]),  # (10)*
    # No odd run of 0s comes anywhere after an odd run of 1s.
    "tomita3": ([(0, 1), (3, 0), (3, 2), (2, 4), (4, 4)], [0, 1, 2]),
    "tomita4": ([(1, 0), (2, 0), (3, 0), (3, 3)], [0, 1, 2]),  # no 000
    "tomita5": ([(1, 2), (0, 3), (3, 0), (2, 1)], [0]),  # even numbers of both 0s and 1s
    "tomita6": ([(1, 2), (2, 0), (0, 1)], [0]),  # those numbers differ by a multiple of 3
    "tomita7": ([(0, 1), (2, 1), (2, 3), (4, 3), (4, 4)], [0, 1, 2, 3]),  # 0*1*0*1*
}
LANGUAGES = (*_ACCEPTORS, "recall", "flip-flop")
MAX_DELAY = 7


def automaton(name: str, *, delay: int = 3) -> Automaton:
    """A built-in language.

    `recall` gives the input of `delay` steps ago. `flip-flop` has two inputs, set and reset, and
    its symbols are hold, set and reset.
    """
    check_choice("the language", name, LANGUAGES)
    check_range("delay", delay, 0, MAX_DELAY)
    if name == "flip-flop":
        return Automaton.accepting([(0, 1, 0), (1, 1, 0)], [1], [(-1, -1), (1, -1), (-1, 1)])
    if name != "recall":
        return Automaton.accepting(*_ACCEPTORS[name])
    # A state is the last few bits behind a leading 1, less one.
    full = 2 ** (delay + 1)
    codes = np.arange(1, 2 * full)
    shifted = 2 * codes[:, None] + np.arange(2)
    following = np.where(shifted < 2 * full, shifted, full + shifted % full)
    outputs = np.where(codes < full, 0, np.where(codes >> delay & 1, 1, -1))
    return Automaton(transitions=(following - 1).tolist(), outputs=outputs[:, None].tolist())
