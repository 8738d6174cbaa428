"""What a binary sequence net computes, on all strings: its automaton, and proofs about it."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from tramjax.errors import InputError, check_range
from tramjax.nets.sequence import SequenceNet
from tramjax.records import take
from tramjax.tasks.automata import BITS, Automaton
from tramjax.tasks.languages import UNPROVED, Language

MOST_STATES = 20_000
MAX_SYMBOLS = 256


@dataclasses.dataclass(frozen=True, kw_only=True)
class Proof:
    outcome: Literal["proved", "refuted", "not proved"]
    states: int
    """The pairs of states that were visited."""
    counterexample: tuple[int, ...] | None = None
    """A shortest string, as symbols' numbers, after which the two give different outputs."""

    @property
    def proved(self) -> bool:
        return self.outcome == "proved"


def prove(net: SequenceNet, automaton: Automaton, *, most_states: int = MOST_STATES) -> Proof:
    """Whether the net gives the automaton's outputs after every string of one symbol or more.

    The two are run together, breadth first. They have finitely many pairs of states, so when no new
    pair turns up, all strings are covered. Past `most_states` pairs the answer is "not proved".
    """
    check_range("most_states", most_states, 1, 10**7)
    machine = _Machine(net, automaton.symbols)
    if len(automaton.outputs[0]) != net.outputs:
        raise InputError(
            f"the net has {net.outputs} outputs, and the automaton {len(automaton.outputs[0])}"
        )
    queue = [(machine.start, 0)]
    trail: dict[tuple[Any, int], Any] = {queue[0]: None}
    for pair in queue:
        for symbol, (state, fields) in enumerate(machine.successors(pair[0])):
            place = automaton.transitions[pair[1]][symbol]
            if (np.where(fields >= 0, 1, -1) * automaton.outputs[place] < 0).any():
                string = [symbol]
                while trail[pair]:
                    pair, symbol = trail[pair]
                    string.append(symbol)
                return Proof(
                    outcome="refuted", states=len(queue), counterexample=tuple(string[::-1])
                )
            if (state, place) not in trail:
                trail[state, place] = (pair, symbol)
                queue.append((state, place))
        if len(queue) > most_states:
            return Proof(outcome="not proved", states=len(queue))
    return Proof(outcome="proved", states=len(queue))


def proved_runs(results: Any, task: Any) -> np.ndarray | None:
    """Which of a batch of runs are proved right; None without a language and a binary net."""
    if not isinstance(task, Language) or getattr(results.net, "activation", None) != "sign":
        return None
    return np.array(
        [
            error <= np.float32(UNPROVED) and prove(take(results.net, i), task.automaton).proved
            for i, error in enumerate(results.error)
        ]
    )


def automaton_of(
    net: SequenceNet,
    symbols: Any = BITS,
    *,
    groups: tuple[int, ...] | None = None,
    most_states: int = MOST_STATES,
) -> Automaton | None:
    """The minimal automaton that the net computes; None if it reaches over `most_states` states.

    `symbols` are the net's inputs for each symbol, and `groups` as in a task.
    """
    check_range("most_states", most_states, 1, 10**7)
    machine = _Machine(net, symbols)
    queue, numbers = [machine.start], {}  # the start has no output, so it is kept apart
    moves, scores = [], []
    for current in queue:
        following = []
        for state, fields in machine.successors(current):
            if state not in numbers:
                numbers[state] = len(queue)
                queue.append(state)
                scores.append(fields)
            following.append(numbers[state])
        moves.append(following)
        if len(queue) > most_states:
            return None
    parts = np.split(np.array(scores), np.cumsum(groups or (1,) * net.outputs)[:-1], axis=1)
    on = np.hstack(
        [p >= 0 if p.shape[1] == 1 else np.eye(p.shape[1])[p.argmax(axis=1)] for p in parts]
    )
    return _minimal(np.array(moves), np.where(on, 1, -1), symbols)


def _minimal(moves: np.ndarray, outputs: np.ndarray, symbols: Any) -> Automaton:
    """Moore's refinement. State 0 is never entered, and joins any state that moves as it does."""
    classes = np.append(0, 1 + _ranks(outputs))
    while (finer := _ranks(np.column_stack([classes, classes[moves]]))).max() > classes.max():
        classes = finer
    twins = np.flatnonzero((classes[moves[1:]] == classes[moves[0]]).all(axis=1))
    outputs = np.vstack([0 * outputs[:1], outputs])
    order = [1 + int(twins[0]) if twins.size else 0]
    numbers = {classes[order[0]]: 0}
    for state in order:
        for following in moves[state]:
            if classes[following] not in numbers:
                numbers[classes[following]] = len(order)
                order.append(following)
    transitions = tuple(tuple(numbers[c] for c in classes[moves[state]]) for state in order)
    return Automaton(transitions=transitions, outputs=outputs[order].tolist(), symbols=symbols)


def _ranks(rows: np.ndarray) -> np.ndarray:
    return np.unique(rows, axis=0, return_inverse=True)[1].ravel()


class _Machine:
    """The net in float64, where its sums are exact. A state is its bytes."""

    def __init__(self, net: SequenceNet, symbols: Any) -> None:
        if not isinstance(net, SequenceNet) or net.activation != "sign" or net.real:
            raise InputError("only a sequence net with binary neurons and outputs has an automaton")
        net.check()
        symbols, h = np.array(symbols, float), net.hidden
        if (
            symbols.ndim != 2
            or symbols.shape[1] != net.input.shape[1]
            or len(symbols) > MAX_SYMBOLS
        ):
            raise InputError(
                f"give up to {MAX_SYMBOLS} symbols, each of the net's {net.input.shape[1]} inputs"
            )
        net = net.masked(None)
        self._weights = np.array(net.recurrent[:, :h], float)
        self._drives = symbols @ np.array(net.input, float).T + np.array(net.bias, float)
        self._first, self._hidden = np.array(net.start[:h], float), h
        self.start: bytes | None = None

    def successors(self, state: bytes | None) -> Iterator[tuple[bytes, np.ndarray]]:
        """For each symbol, the next state and its outputs' fields."""
        h = self._hidden
        values = self._first if state is None else np.frombuffer(state, bool) * 2.0 - 1
        on = self._weights[:h] @ values + self._drives[:, :h] >= 0
        fields = (on * 2.0 - 1) @ self._weights[h:].T + self._drives[:, h:]
        return zip(map(bytes, on), fields, strict=True)
