"""The exact gain (Eq. 24) of every change to a string's trajectory, by replaying its rest."""

from typing import Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PyTree

from tramjax.arrays import repeat, row, tally, with_row
from tramjax.records import Record, static, take
from tramjax.rules.tram.strings.table import Table
from tramjax.tasks.labelled import Strings


class Packed(Record):
    """A task's strings as symbols' numbers, shortest first. Masked strings come last."""

    symbols: Int[Array, " steps"]
    """The blank step is the symbol after the alphabet's last."""
    offsets: Int[Array, " strings"]
    lengths: Int[Array, " strings"]
    labels: Int[Array, " strings"]
    weights: Float[Array, " strings"]
    """More for short strings, which leave less doubt about what to change, and for rare labels."""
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
            strings.append((offset + steps * jnp.arange(count), part.lengths, labels, part.mask))
            offset += count * steps
        columns = [jnp.concatenate(c).astype(jnp.int32) for c in zip(*strings, strict=True)]
        offsets, lengths, labels, kept = take(columns, jnp.lexsort((columns[1], -columns[3])))
        alike = jnp.bincount(labels, kept, length=classes)[labels]
        return cls(
            symbols=jnp.concatenate(symbols).astype(jnp.int32),
            offsets=offsets,
            lengths=lengths,
            labels=labels,
            weights=jnp.sqrt(jnp.float32(kept.sum() / classes / jnp.maximum(alike, 1) / lengths)),
            count=tally(kept),
            longest=max(part.scored.shape[1] for part in task.parts),
            classes=classes,
        )


class Weights(Record):
    """From each state, under each symbol, to each state; and from each state to each label."""

    moves: Float[Array, "symbols+1 states states"]
    labels: Float[Array, "states classes"]

    def winners(self) -> Table:
        moves, labels = (w.argmax(axis=-1).astype(jnp.int32) for w in (self.moves, self.labels))
        return Table(moves=moves, labels=labels)


def replay(
    table: Table, strings: Packed, batch: Int[Array, " batch"]
) -> tuple[Weights, Int[Array, " states"]]:
    """The change of weights that a batch of strings asks for, and its visits to each state."""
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
    return Weights(moves=moves.reshape(-1, states, states), labels=labels), visits


def mistakes(table: Table, strings: Packed) -> Int[Array, ""]:
    """How many of all the strings get a wrong label."""
    states, successors = table.labels.size, table.moves.ravel()

    def add(n: Array, wrong: Array) -> Array:
        offset, length, label = row((strings.offsets, strings.lengths, strings.labels), n)

        def forward(t: Array, state: Array) -> Array:
            return row(successors, row(strings.symbols, offset + t) * states + state)

        return wrong + (row(table.labels, repeat(length, forward, jnp.int32(0))) != label)

    return repeat(strings.count, add, jnp.int32(0))
