"""Finite automata, the built-in languages, and the task of computing one on every string."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.arrays import repeat, row, with_row
from tramjax.errors import InputError, check_choice, check_range
from tramjax.nets.base import Net, sign
from tramjax.records import static
from tramjax.tasks.stepwise import Sequences

BITS = ((-1.0,), (1.0,))
MOST_DRAWN = 40
"""The most states that a picture of an automaton can hold."""
SEARCH_STATES = 512
COUNTEREXAMPLES = 4
"""How many of the strings begin with the net's shortest mistake."""
UNPROVED = 1e-6
"""The error of a net that gets the strings right, but not the language."""
JOINED_STRINGS = 4
BITS_PER_WORD = 30

Symbols = Sequence[Sequence[float]]


def one_hot(count: int) -> tuple[tuple[float, ...], ...]:
    """Return the inputs for each of `count` symbols, as a task of labelled strings codes them."""
    return tuple(map(tuple, (2 * np.eye(count) - 1).tolist()))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Automaton:
    """A Moore machine. It starts in state 0, and after each symbol gives its state's outputs."""

    transitions: Sequence[Sequence[int]]
    """`[state][symbol]` is the next state."""
    outputs: Sequence[Sequence[int]]
    """Each state's outputs: +1 or -1, or 0 where either will do."""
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
        """Return an automaton whose output is +1 in these states, and -1 in the others."""
        if not set(states) <= set(range(len(transitions))):
            raise InputError(f"accepting states must be from 0 to {len(transitions) - 1}")
        outputs = tuple((1 if state in states else -1,) for state in range(len(transitions)))
        return cls(transitions=transitions, outputs=outputs, symbols=symbols)

    def answer(self, string: Sequence[int]) -> Sequence[int]:
        """Return the outputs at the end of a string, which may be empty.

        >>> automaton("tomita4").answer([1, 0, 0, 0])
        (-1,)
        """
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
    """Return a built-in language.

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


class Language(Sequences):
    """Strings with an automaton's outputs at every step.

    A binary net solves it only if a search of its states finds no string that it gets wrong. A
    smooth net can't be searched, and must get right the strings when joined into longer ones.
    """

    strings: Int[Array, "sequences steps"]
    automaton: Automaton = static()

    def error(self, net: Net, key: PRNGKeyArray | None = None) -> Float[Array, ""]:
        def fails_on_others() -> Array:
            if net.finite:
                return ~search(net, self.automaton, 1)[0]
            longer = jnp.hstack(
                [jnp.roll(self.strings, shift, axis=0) for shift in range(JOINED_STRINGS)]
            )
            return Sequences.error(_labelled(longer, self.automaton), net) > 0

        error = super().error(net)
        return lax.cond(error > 0, lambda: error, lambda: jnp.float32(UNPROVED) * fails_on_others())

    def training_set(self, key: PRNGKeyArray, net: Net) -> Self:
        """Return the task with a few strings changed to begin with the net's shortest mistake."""
        if not net.finite:
            return self
        count, steps = self.strings.shape
        _, mistake, length = search(net, self.automaton, steps)
        offset = draws.below(draws.bits(key, 1)[0], jnp.int32(count))
        position = (jnp.arange(count) + offset) % count
        replaced = (position < COUNTEREXAMPLES)[:, None] & (jnp.arange(steps) < length)[None, :]
        return self.replace(
            **vars(_labelled(jnp.where(replaced, mistake[None, :], self.strings), self.automaton))
        )


def language(
    name: str | Automaton, *, strings: int = 64, length: int = 16, delay: int = 3, seed: int = 0
) -> Language:
    """Return a task of random strings from a built-in language (see `automaton`) or an automaton.

    Half of the strings favour some symbols, since long runs would otherwise be rare.
    """
    machine = name if isinstance(name, Automaton) else automaton(name, delay=delay)
    check_range("strings", strings, 1, 2**14)
    check_range("length", length, 1, 2**10)
    random, symbols = np.random.default_rng(seed), len(machine.symbols)
    probabilities = np.where(
        np.arange(strings)[:, None] % 2, 1 / symbols, random.dirichlet(np.ones(symbols), strings)
    )
    drawn = [random.choice(symbols, length, p=p) for p in probabilities]
    task = _labelled(jnp.asarray(np.array(drawn), jnp.int32), machine)
    if not isinstance(task.scored, jax.core.Tracer) and not task.scored.any():
        raise InputError(f"no string of length {length} has a target: make them longer")
    return task


@jax.jit(static_argnums=1)
def _labelled(strings: Array, machine: Automaton) -> Language:
    moves = jnp.array(machine.transitions, jnp.int32)

    def advance(states: Array, symbols: Array) -> tuple[Array, Array]:
        return moves[states, symbols], moves[states, symbols]

    visited = lax.scan(advance, jnp.zeros(len(strings), jnp.int32), strings.T)[1].T
    targets = jnp.array(machine.outputs, jnp.float32)[visited]
    return Language(
        inputs=jnp.array(machine.symbols, jnp.float32)[strings],
        targets=targets,
        scored=(targets != 0).all(axis=-1),
        lengths=jnp.full(len(strings), strings.shape[1], jnp.int32),
        groups=(1,) * targets.shape[-1],
        strings=strings,
        automaton=machine,
    )


def search(net: Net, machine: Automaton, steps: int) -> tuple[Bool[Array, ""], Array, Array]:
    """Search pairs of states breadth first, to compare the net with the automaton.

    Return whether they agree, a shortest mistake, and its length. The length is 0 if no mistake of
    at most `steps` symbols was found among `SEARCH_STATES` pairs.
    """
    moves = jnp.array(machine.transitions, jnp.int32)
    outputs, symbols = (jnp.array(t, jnp.float32) for t in (machine.outputs, machine.symbols))
    neurons = np.arange(net.first_state().size)
    words, bits = np.divmod(neurons, BITS_PER_WORD)
    packing = jnp.array((words == np.unique(words)[:, None]) * 2**bits, jnp.int32)

    def follow(carry: PyTree) -> PyTree:
        edge, count, _, (states, codes, trail) = carry
        parent, symbol = edge // len(symbols), edge % len(symbols)
        x = row(symbols, symbol)
        state, scores = net.advance(row(states, parent), net.drive(x))
        machine_state = row(row(moves, row(codes.T, parent)[0]), symbol)
        wrong = (sign(scores) * row(outputs, machine_state) < 0).any()
        code = jnp.append(
            machine_state, (packing * (state > 0)[None, :]).sum(axis=1, dtype=jnp.int32)
        )
        # The start is left out: its outputs have not been checked, and it may not be all +-1.
        known = (jnp.arange(SEARCH_STATES + 1) < count) & (jnp.arange(SEARCH_STATES + 1) > 0)
        new = ~((codes == code[:, None]).all(axis=0) & known).any()
        step = jnp.stack([parent, symbol, row(trail, parent)[2] + 1])
        codes = lax.dynamic_update_index_in_dim(codes, code, count, 1)
        return (
            edge + 1,
            count + (new & ~wrong),
            wrong,
            (with_row(states, count, state), codes, with_row(trail, count, step)),
        )

    size = SEARCH_STATES + 1
    queue = (
        jnp.broadcast_to(net.first_state(), (size, len(neurons))),
        jnp.zeros((1 + len(packing), size), jnp.int32),
        jnp.zeros((size, 3), jnp.int32),  # parent, symbol, depth
    )
    edge, count, wrong, (_, _, trail) = lax.while_loop(
        lambda c: (c[0] < c[1] * len(symbols)) & (c[1] < size) & ~c[2],
        follow,
        (jnp.int32(0), jnp.int32(1), jnp.bool_(False), queue),
    )
    length = jnp.where(wrong & (row(trail, count)[2] <= steps), row(trail, count)[2], 0)

    def back(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        parent, symbol, depth = row(trail, carry[0])
        return parent, with_row(carry[1], depth - 1, symbol)

    mistake = repeat(length, back, (count, jnp.zeros(steps, jnp.int32)))[1]
    return ~wrong & (edge == count * len(symbols)), mistake, length
