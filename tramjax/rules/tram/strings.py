"""TRAM for strings that have one label, at their end.

With one label at the end, the walk back by Eq. 23 memorises. So here the neurons compete, and one
is on at a time: it names the state. Every change of state can then be scored exactly (`replay`).
A run is many short attempts from new weights, of which the best and smallest is kept.
"""

from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.arrays import matmul, repeat, row, tally, with_row
from tramjax.errors import InputError
from tramjax.execution import execute
from tramjax.nets.answers import Head
from tramjax.nets.base import Net
from tramjax.nets.weights import SequenceNet
from tramjax.records import Record, select, static, take
from tramjax.rules.base import Budget, Cost
from tramjax.rules.tram.procedure import Procedure, Ranges, TramState
from tramjax.tasks.labelled import Strings
from tramjax.tasks.stepwise import longest

BATCH = 256
BATCH_STEPS = 12_000
"""Batches of long strings are cut to about this many steps, padding included."""
SHORTEST = 300
"""An attempt begins on this many of the shortest strings."""
RAMP = 0.35
"""The share of an attempt in which the other strings are let in."""
COPYING = (0.15, 0.8)
"""The start and end, as shares of an attempt, of the time when unused states become copies."""
HANDICAP = 0.1
"""How far a copy starts behind its original."""
COPY_MARGIN = 1.0
"""The most by which a copy's moves lead the others, so that it forgets those it never takes."""
STAY = 1.5
"""Every other attempt starts with this weight from each state to itself, or to the next count."""
COUNTERS, COUNTED = 512, 1024
"""How many counters are tried as a start, and on how many strings."""
LEAST_EVIDENCE = 20.0
"""How far a count's chi-squared against the labels must exceed its mean, to rule out chance."""
STATE_PENALTY = 0.02
"""Among nets that make mistakes, a further state must save about this share of them."""
MISTAKES_OFFSET = 1e-3
"""The offset that lets size rank the nets that make no mistakes."""
FIRST_SCALE = 0.015
COPY_LABEL_SCALE = -1e-3
"""The factor on a copy's label weights, when it is to differ from its original by its label."""


class Machine(Record):
    """A net in which one neuron at a time is on, kept as the table of which one that is."""

    moves: Int[Array, "symbols+1 states"]
    """The next state. The last row is the blank step's, which leads from state 0 to the start."""
    labels: Int[Array, " states"]

    @property
    def start(self) -> Int[Array, ""]:
        return self.moves[-1, 0]

    def reached(self) -> Bool[Array, " states"]:
        def grown(seen: Array) -> Array:
            return seen.at[jnp.where(seen[None, :], self.moves[:-1], self.start)].set(True)

        first = jnp.arange(self.labels.size) == self.start
        return lax.while_loop(lambda seen: (grown(seen) != seen).any(), grown, first)

    def minimal(self) -> Self:
        """Return an equivalent machine that uses only the first of any equivalent states."""
        moves = self.moves[:-1]

        def refined(alike: Array) -> Array:
            return alike & alike[moves[:, :, None], moves[:, None, :]].all(axis=0)

        alike = self.labels[:, None] == self.labels[None, :]
        alike = lax.while_loop(lambda alike: (refined(alike) != alike).any(), refined, alike)
        return self.replace(moves=alike.argmax(axis=1).astype(jnp.int32)[self.moves])

    def size(self) -> Float[Array, ""]:
        """Count the states in use, and add a fraction for the moves that avoid dead ends."""
        moves, reached = self.moves[:-1], self.reached()
        dead_ends = (moves == jnp.arange(self.labels.size)[None, :]).all(axis=0)
        arrows = tally(reached[None, :] & ~dead_ends[moves])
        return jnp.float32(tally(reached)) + jnp.float32(arrows) / (moves.size + 1)

    def net(self, hidden: int, head: Head) -> SequenceNet:
        """Return the net of sign neurons that runs this table (Minsky's construction).

        Neuron (a, j) is on when symbol a has just led to state j. All are off in the start state.
        """
        moves, (symbols, states) = self.moves[:-1], self.moves[:-1].shape
        outputs = sum(head.groups)
        symbol, state = jnp.divmod(jnp.arange(hidden), states)
        leads_here = moves[jnp.minimum(symbol, symbols - 1)] == state[:, None]
        used = (leads_here & self.reached()[None, :]).any(axis=1)
        used &= (symbol < symbols) & (state != self.start)
        classes = jnp.arange(outputs) if outputs > 1 else jnp.ones(1, jnp.int32)
        # For each neuron and output, the states that turn it on.
        wanted = jnp.vstack([leads_here & used[:, None], self.labels[None, :] == classes[:, None]])
        # At most one source is on, so this gives a field of +1 in those states and -1 elsewhere.
        at_start = jnp.float32(wanted[:, self.start])
        weights = (wanted[:, state] - at_start[:, None]) * used[None, :]
        # Any symbol but a neuron's own takes 2 from that field.
        gates = (symbol[:, None] == jnp.arange(symbols)[None, :]) & used[:, None]
        gates = jnp.pad(jnp.float32(gates), ((0, outputs), (0, 0)))
        return SequenceNet(
            recurrent=jnp.pad(weights, ((0, 0), (0, outputs))),
            input=gates,
            bias=2 * at_start - 1 + weights.sum(axis=1) - gates.sum(axis=1),
            start=-jnp.ones(hidden + outputs, jnp.float32),
            outputs=outputs,
            head=head,
        )


class Packed(Record):
    """A task's strings as symbols' numbers, shortest first. Masked strings come last."""

    symbols: Int[Array, " steps"]
    """The blank step is the symbol after the alphabet's last."""
    offsets: Int[Array, " strings"]
    lengths: Int[Array, " strings"]
    labels: Int[Array, " strings"]
    weights: Float[Array, " strings"]
    """The strings' weights: more for rare labels, and for short strings, whose blame is clearer."""
    tallies: Float[Array, "strings symbols"]
    """How often each symbol occurs in each string."""
    count: Int[Array, ""]
    longest: int = static()
    classes: int = static()

    @classmethod
    def of(cls, task: Strings) -> Self:
        alphabet, classes = task.widths[0], max(task.widths[1], 2)
        symbols, strings, offset = [], [], 0
        for part in task.parts:
            on, (count, steps) = part.inputs > 0, part.scored.shape
            symbols.append(jnp.where(on.any(axis=-1), on.argmax(axis=-1), alphabet).ravel())
            wanted = part.targets[jnp.arange(count), part.lengths - 1]
            labels = wanted.argmax(axis=1) if wanted.shape[1] > 1 else wanted[:, 0] > 0
            starts = offset + steps * jnp.arange(count)
            strings.append((starts, part.lengths, labels, part.mask, on.sum(axis=1)))
            offset += count * steps
        columns = [jnp.concatenate(c).astype(jnp.int32) for c in zip(*strings, strict=True)]
        offsets, lengths, labels, kept, tallies = take(
            columns, jnp.lexsort((columns[1], -columns[3]))
        )
        alike = jnp.bincount(labels, kept, length=classes)[labels]
        return cls(
            symbols=jnp.concatenate(symbols).astype(jnp.int32),
            offsets=offsets,
            lengths=lengths,
            labels=labels,
            weights=jnp.sqrt(jnp.float32(kept.sum() / classes / jnp.maximum(alike, 1) / lengths)),
            tallies=jnp.float32(tallies),
            count=tally(kept),
            longest=longest(task),
            classes=classes,
        )


class Votes(Record):
    """The weights from each state to each next state, for each symbol, and to each label."""

    moves: Float[Array, "symbols+1 states states"]
    labels: Float[Array, "states classes"]

    def winners(self) -> Machine:
        moves, labels = (w.argmax(axis=-1).astype(jnp.int32) for w in (self.moves, self.labels))
        return Machine(moves=moves, labels=labels)


def replay(
    table: Machine, strings: Packed, batch: Int[Array, " batch"]
) -> tuple[Votes, Int[Array, " states"]]:
    """Return the weight change that a batch of strings asks for, and its visits to each state."""
    states = table.labels.size
    successors = table.moves.ravel()

    def present(n: Array, carry: PyTree) -> PyTree:
        moves, labels, visits, path = carry
        offset, length, label, weight = row(
            (strings.offsets, strings.lengths, strings.labels, strings.weights), row(batch, n)
        )

        def forward(t: Array, carry: PyTree) -> PyTree:
            state, visits, path = carry
            move = row(strings.symbols, offset + t) * states + state
            state = row(successors, move)
            return state, with_row(visits, state, row(visits, state) + 1), with_row(path, t, move)

        last, visits, path = repeat(length, forward, (jnp.int32(0), visits, path))
        vote = weight * (jnp.arange(strings.classes) == label)
        labels = with_row(labels, last, row(labels, last) + vote)

        # Eq. 24: `gain[j]` is +1 if state j after step t would mend the answer, and -1 if it would
        # spoil it. A step back is one look-up for each state, so all replays cost a single pass.
        def back(carry: PyTree) -> PyTree:
            t, gain, moves = carry
            move, symbol = row(path, t), row(strings.symbols, offset + t)
            # Eq. 22, in which the only source that is on is the state before step t
            moves = with_row(moves, move, row(moves, move) + weight * gain)
            return t - 1, jax.vmap(row, (None, 0))(gain, row(table.moves, symbol)), moves

        is_right = jnp.int32(table.labels == label)
        _, _, moves = lax.while_loop(
            lambda carry: (carry[0] >= 0) & (carry[1] != 0).any(),
            back,
            (length - 1, is_right - row(is_right, last), moves),
        )
        return moves, labels, visits, path

    blank = (
        jnp.zeros((successors.size, states), jnp.float32),
        jnp.zeros((states, strings.classes), jnp.float32),
        jnp.zeros(states, jnp.int32),
        jnp.zeros(strings.longest, jnp.int32),
    )
    moves, labels, visits, _ = repeat(batch.size, present, blank)
    return Votes(moves=moves.reshape(-1, states, states), labels=labels), visits


def mistakes(table: Machine, strings: Packed) -> Int[Array, ""]:
    """Return how many of all the strings get a wrong label."""
    states, successors = table.labels.size, table.moves.ravel()

    def add(n: Array, wrong: Array) -> Array:
        offset, length, label = row((strings.offsets, strings.lengths, strings.labels), n)

        def forward(t: Array, state: Array) -> Array:
            return row(successors, row(strings.symbols, offset + t) * states + state)

        return wrong + (row(table.labels, repeat(length, forward, jnp.int32(0))) != label)

    return repeat(strings.count, add, jnp.int32(0))


class TramStrings(Procedure[Strings]):
    """Each symbol has an equal share of the hidden neurons, one for each state."""

    name: ClassVar[str] = "tram-strings"
    title: ClassVar[str] = "labelled strings"
    takes: ClassVar[tuple[str, ...]] = ("strings",)

    attempts: int = 8
    """Attempts from new weights in each iteration, of which the best is kept."""
    updates: int = 800
    """The batches in each attempt."""
    jitter: float = 0.1
    """The noise added to the weights at each update; it falls to 0 in an attempt."""
    crowding: float = 0.0025
    """The pull towards much used states, which makes the automaton small."""
    copying: float = 0.1
    """The probability at each update that an unused state becomes a near copy of a used one."""
    decay: float = 0.015
    """The share by which all weights shrink at each update."""

    ranges: ClassVar[Ranges] = Procedure.ranges | {
        "attempts": (1, 10**4),
        "updates": (1, 10**6),
        "jitter": (0, 1e6),
        "crowding": (0, 1e6),
        "copying": (0, 1),
        "decay": (0, 1),
    }

    def budget(self, task: Strings) -> Budget:
        return Budget(iterations=20, patience=5)

    def init(
        self, key: PRNGKeyArray, task: Strings, net: Net | None = None
    ) -> TramState[SequenceNet]:
        self, symbols = self.options(task), task.widths[0]
        if self.hidden < symbols:
            raise InputError(
                f"on strings TRAM needs a hidden neuron for each symbol and state, so {symbols} "
                f"for each state, and {self.hidden} is too few: try {task.enough_hidden}"
            )
        nothing = jnp.zeros((symbols + 1, 1), jnp.int32)
        return TramState.begin(
            Machine(moves=nothing, labels=nothing[0]).net(self.hidden, task.head), net
        )

    def step(
        self, key: PRNGKeyArray, state: TramState[SequenceNet], task: Strings
    ) -> tuple[TramState[SequenceNet], Cost]:
        self, symbols, strings = self.options(task), task.widths[0], Packed.of(task)
        shape = (symbols + 1, self.hidden // symbols)
        staying = jnp.broadcast_to(jnp.arange(shape[1]), shape)
        counting = best_counter(draws.subkey(key, 2 * self.attempts), strings, shape)

        def better(
            number: Array, carry: tuple[Machine, Array, Array]
        ) -> tuple[Machine, Array, Array]:
            favoured = jnp.where((state.age > 0) & (number % 4 == 0), counting, staying)
            weights = _first_weights(
                draws.subkey(key, 2 * number), favoured, strings, number % 2 == 0
            )
            given = draws.subkey(key, 2 * number + 1), weights, strings, self
            found, wrong, steps = execute(_attempt, "one-kernel", *given)
            found = found.minimal()
            loss = _penalised_loss(wrong, found.size())
            return *select(loss < carry[1], (found, loss), carry[:2]), carry[2] + steps

        nothing = Machine(moves=jnp.zeros(shape, jnp.int32), labels=jnp.zeros(shape[1], jnp.int32))
        best, loss, steps = repeat(self.attempts, better, (nothing, state.error, jnp.float32(0)))
        updates = jnp.float32(self.attempts) * self.updates
        cost = Cost(
            updates=updates,
            restarts=self.attempts - jnp.int32(state.age == 0),
            learning_steps=steps,
            presentations=updates * _batch_size(strings),
            neuron_updates=2 * steps * shape[1],
        )
        net = select(loss < state.error, best.net(self.hidden, task.head), state.net)
        return state.after(net, loss), cost


def _attempt(
    key: PRNGKeyArray, weights: Votes, strings: Packed, rule: TramStrings
) -> tuple[Machine, Int[Array, ""], Float[Array, ""]]:
    """Train these weights, and return their table, its mistakes, and the steps that were run."""
    count, batch = jnp.float32(strings.count), _batch_size(strings)
    fewest = jnp.minimum(count, SHORTEST)

    def update(number: Array, carry: tuple[Votes, Array]) -> tuple[Votes, Array]:
        weights, steps = carry
        keys = [draws.subkey(draws.subkey(key, number), i) for i in range(3)]
        done = jnp.float32(number + 1) / rule.updates
        admitted = jnp.round(fewest * (count / fewest) ** jnp.minimum(done / RAMP, 1))
        chosen = draws.below(draws.bits(keys[0], batch), jnp.int32(admitted))
        change, visits = replay(weights.winners(), strings, chosen)
        weights = jax.tree.map(
            lambda w, dw: (1 - rule.decay) * w + BATCH / batch * dw, weights, change
        )
        pull = rule.crowding * jnp.sqrt(jnp.float32(visits) / visits.sum())
        noise = rule.jitter * (1 - done) / 2 * draws.uniform(keys[1], weights.moves.shape)
        weights = weights.replace(moves=weights.moves + pull[None, None, :] + noise)
        probability = rule.copying * ((done > COPYING[0]) & (done < COPYING[1]))
        return _with_copies(keys[2], weights, visits, probability), steps + visits.sum()

    weights, steps = repeat(rule.updates, update, (weights, jnp.float32(0)))
    return weights.winners(), mistakes(weights.winners(), strings), steps


def _batch_size(strings: Packed) -> int:
    return max(min(BATCH, BATCH_STEPS * strings.lengths.size // strings.symbols.size), 1)


def best_counter(key: PRNGKeyArray, strings: Packed, shape: tuple[int, int]) -> Array:
    """Return moves that count some symbols modulo 2 to 5, if such a count predicts the labels.

    Otherwise every state stays put. In long strings, a count that is nearly right tells nothing,
    so no gain leads to it.
    """
    (rows, states), keys = shape, [draws.subkey(key, i) for i in range(3)]
    chosen = draws.below(draws.bits(keys[0], COUNTED), strings.count)
    moduli = 2 + np.arange(COUNTERS, dtype=np.int32) % 4
    words = draws.bits(keys[1], rows * COUNTERS).reshape(rows, COUNTERS)
    counted = jnp.abs(draws.uniform(keys[2], words.shape)) < min(0.5, 2 / rows)
    steps = ((1 + draws.below(words, jnp.asarray(moduli - 1)[None])) * counted).at[-1].set(0)
    totals = jnp.int32(matmul(strings.tallies[chosen], jnp.float32(steps[:-1])))
    counts = jax.nn.one_hot(totals % moduli[None], moduli.max())
    labels = jax.nn.one_hot(strings.labels[chosen], strings.classes)
    seen = jnp.einsum("skc,sl->kcl", counts, labels)
    expected = seen.sum(axis=2, keepdims=True) * seen.sum(axis=1, keepdims=True) / COUNTED
    squares = ((seen - expected) ** 2 / (expected + 1)).sum(axis=(1, 2))
    # Strings are drawn again and again where they are few, which is no more evidence.
    evidence = squares / (1 + COUNTED / strings.count) - (moduli - 1) * (strings.classes - 1)
    best = jnp.where(moduli <= states, evidence, 0).argmax()
    modulus, state = jnp.asarray(moduli)[best], jnp.arange(states)[None]
    moved = state - state % modulus + (state + steps[:, best, None]) % modulus
    return jnp.where((evidence[best] > LEAST_EVIDENCE) & (moved < states), moved, state)


def _first_weights(key: PRNGKeyArray, favoured: Array, strings: Packed, favours: Array) -> Votes:
    """Return small random weights, plus `STAY` on the `favoured` moves if `favours` is true.

    States that stay put carry a gain back over symbols that don't matter.
    """
    rows, states = favoured.shape
    moves = FIRST_SCALE * draws.uniform(draws.subkey(key, 0), (rows, states, states))
    labels = FIRST_SCALE * draws.uniform(draws.subkey(key, 1), (states, strings.classes))
    return Votes(
        moves=moves + favours * STAY * jax.nn.one_hot(favoured, states, dtype=jnp.float32),
        labels=labels,
    )


def _with_copies(
    key: PRNGKeyArray, weights: Votes, visits: Int[Array, " states"], probability: Array
) -> Votes:
    """Turn some unused states into copies of used ones, except for one move or their label.

    Strings that the difference would mend then find a gain in the copy, and so a state splits.
    """
    rows, states, _ = weights.moves.shape
    tosses, picks, places = draws.bits(key, 3 * states).reshape(3, states)
    used = jnp.cumsum(visits > 0, dtype=jnp.int32)
    picked = (used[None, :] > draws.below(picks, used[-1])[:, None]).argmax(axis=1)
    is_copy = (visits == 0) & (tosses < probability * 2.0**32)
    original = jnp.where(is_copy, picked, jnp.arange(states))
    place = draws.below(places, jnp.int32(rows))
    differs = is_copy[None, :] & (jnp.arange(rows)[:, None] == place[None, :])
    # The blank step has no source to copy, so its row of `differs` stands for the label.
    leaving = weights.moves[:-1, original]
    loosened = jnp.maximum(leaving - leaving.max(axis=-1, keepdims=True), -COPY_MARGIN)
    leaving = jnp.where(is_copy[None, :, None], loosened * ~differs[:-1, :, None], leaving)
    moves = jnp.concatenate([leaving, weights.moves[-1:]])[:, :, original]
    return Votes(
        moves=moves - HANDICAP * jnp.float32(is_copy)[None, None, :],
        labels=weights.labels[original] * jnp.where(differs[-1], COPY_LABEL_SCALE, 1)[:, None],
    )


def _penalised_loss(wrong: Int[Array, ""], size: Float[Array, ""]) -> Float[Array, ""]:
    """Return an attempt's loss. A net that fits beats any that doesn't; then the smaller wins."""
    return (jnp.float32(wrong) + MISTAKES_OFFSET) * (1 + STATE_PENALTY * size)
