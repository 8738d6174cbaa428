"""What a sequence net of signs computes, on all strings: its automaton, and proofs about it."""

import dataclasses
from typing import Literal

import numpy as np

from tramjax.analysis.reachable import Advance, first_signs, search, stepping
from tramjax.errors import InputError, check_range
from tramjax.nets.base import Net
from tramjax.records import take
from tramjax.tasks.automata import BITS, UNPROVED, Automaton, Language, Symbols, one_hot
from tramjax.training.driver import Result, TaskSource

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


def has_automaton(net: object) -> bool:
    return isinstance(net, Net) and net.finite and not (net.head.settles or net.head.real)


def prove(net: Net, automaton: Automaton, *, most_states: int = MOST_STATES) -> Proof:
    """Prove or refute that the net gives the automaton's outputs after every string.

    The two are run together, breadth first. They have finitely many pairs of states, so when no new
    pair turns up, all strings are covered. Past `most_states` pairs the answer is "not proved".

    If the net's head has an alphabet, the automaton's symbol k is the alphabet's symbol k, and the
    empty string counts. Any other net answers only after a symbol.
    """
    check_range("most_states", most_states, 1, 10**7)
    step, inputs, start, first_answer = _about_to_read(net, automaton.symbols)
    moves, wanted = np.array(automaton.transitions), np.array(automaton.outputs)
    if wanted.shape[1] != net.sizes.outputs:
        raise InputError(
            f"the net has {net.sizes.outputs} outputs, and the automaton {wanted.shape[1]}"
        )
    if (first_answer * wanted[0] < 0).any():
        return Proof(outcome="refuted", states=1, counterexample=())
    powers = 1 << np.arange(len(moves).bit_length())

    def together(pairs: np.ndarray, symbols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Advance pairs of states: the net's signs, and then the automaton's state in binary."""
        states, answers = step(pairs[:, : len(start)], inputs[symbols[:, 0]])
        places = moves[(pairs[:, len(start) :] > 0) @ powers, symbols[:, 0]]
        following = np.hstack([states, places[:, None] & powers > 0])
        return following, (answers * wanted[places] < 0).any(axis=1)

    trail, states, numbers = [], 1, np.arange(len(inputs))[:, None]
    for steps in search(together, np.append(start, 0 * powers), numbers, numbers):
        trail.append(steps.reached)
        states = max(states, 1 + int(steps.reached.max()))
        if steps.scores.any():
            trail[-1] = trail[-1][: steps.scores.argmax() + 1]
            string = _string_to(np.concatenate(trail), len(inputs))
            return Proof(outcome="refuted", states=states, counterexample=string)
        if states > most_states:
            return Proof(outcome="not proved", states=states)
    return Proof(outcome="proved", states=states)


def _string_to(reached: np.ndarray, symbols: int) -> tuple[int, ...]:
    """Return the symbols that lead to a search's last step. Each state took a step per symbol."""
    first_steps = np.unique(reached, return_index=True)[1]
    state, symbol = divmod(len(reached) - 1, symbols)
    string = [symbol]
    while state:
        state, symbol = divmod(int(first_steps[state - 1]), symbols)
        string.append(symbol)
    return tuple(string[::-1])


def proved_runs(
    results: Result, task: TaskSource, language: Automaton | None = None
) -> np.ndarray | None:
    """Flag the runs of a batch that are proved to compute the task's language, or else `language`.

    The result is None where there is no language, or the nets have no automaton.
    """
    hopeful = np.ones(len(results.error), bool)
    if isinstance(task, Language):
        language, hopeful = task.automaton, np.asarray(results.error) <= np.float32(UNPROVED)
    if language is None or not has_automaton(results.net):
        return None
    return np.array(
        [may and prove(take(results.net, n), language).proved for n, may in enumerate(hopeful)]
    )


def automaton_of(
    net: Net, symbols: Symbols | None = None, *, most_states: int = MOST_STATES
) -> Automaton | None:
    """Return the net's minimal automaton, or None if the net reaches over `most_states` states.

    If the net's head has an alphabet, those are the symbols, and state 0 has the empty string's
    label. For any other net, `symbols` are its inputs for each symbol: by default -1 and +1.
    """
    check_range("most_states", most_states, 1, 10**7)
    step, inputs, start, first_answer = _about_to_read(net, symbols)

    def answering(states: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Step the net, with its answer in the state, since that may depend on the last symbol."""
        states, answers = step(states[:, : len(start)], x)
        return np.hstack([states, answers.astype(np.int8)]), answers

    reached, answers = [], []
    for steps in search(answering, start, inputs, inputs):
        if steps.reached.max() >= most_states:
            return None
        reached.append(steps.reached)
        answers.append(steps.scores.astype(np.int8))
    moves = np.concatenate(reached)
    outputs = np.vstack(answers)[np.unique(moves, return_index=True)[1]]
    return _minimal(
        moves.reshape(-1, len(inputs)), np.vstack([first_answer, outputs]), inputs.tolist()
    )


def _minimal(moves: np.ndarray, outputs: np.ndarray, symbols: Symbols) -> Automaton:
    """Minimise by Moore's refinement. A start with no outputs joins any state that moves alike."""
    classes = _ranks(outputs)
    while (finer := _ranks(np.column_stack([classes, classes[moves]]))).max() > classes.max():
        classes = finer
    twins = np.flatnonzero((classes[moves[1:]] == classes[moves[0]]).all(axis=1))
    order = [1 + int(twins[0]) if twins.size and not outputs[0].any() else 0]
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


def _about_to_read(
    net: Net, symbols: Symbols | None
) -> tuple[Advance, np.ndarray, np.ndarray, np.ndarray]:
    """Return the net's step, the symbols' inputs, its start, and its answer there or else 0."""
    if not has_automaton(net):
        raise InputError("only a sequence net with binary neurons and outputs has an automaton")
    net.check()
    width, _, outputs = net.sizes
    labelled = bool(net.head.alphabet)
    if labelled:
        symbols = one_hot(width if symbols is None else len(symbols))
    inputs = np.array(BITS if symbols is None else symbols, float)
    if inputs.ndim != 2 or inputs.shape[1] != width or len(inputs) > MAX_SYMBOLS:
        raise InputError(
            f"the net has {width} symbols, and the automaton {len(inputs)}"
            if labelled
            else f"give up to {MAX_SYMBOLS} symbols, each of the net's {width} inputs"
        )
    step, start, answer = stepping(net, read=True), first_signs(net), np.zeros(outputs)
    if labelled:  # a string begins with a blank step
        (start,), (answer,) = step(start[None], -np.ones((1, width)))
    return step, inputs, start, answer
