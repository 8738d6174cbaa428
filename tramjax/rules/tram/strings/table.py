"""A net in which one neuron at a time is on, kept as the table of which one that is."""

from typing import Self

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from tramjax.arrays import tally
from tramjax.nets.sequence import SequenceNet
from tramjax.records import Record


class Table(Record):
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
        """The same answers to all strings, with only the first of any equivalent states in use."""
        moves = self.moves[:-1]

        def refined(alike: Array) -> Array:
            return alike & alike[moves[:, :, None], moves[:, None, :]].all(axis=0)

        alike = self.labels[:, None] == self.labels[None, :]
        alike = lax.while_loop(lambda alike: (refined(alike) != alike).any(), refined, alike)
        return self.replace(moves=alike.argmax(axis=1).astype(jnp.int32)[self.moves])

    def size(self) -> Float[Array, ""]:
        """The states in use, plus a fraction for the moves that don't end in a dead end."""
        moves, reached = self.moves[:-1], self.reached()
        dead_ends = (moves == jnp.arange(self.labels.size)[None, :]).all(axis=0)
        arrows = tally(reached[None, :] & ~dead_ends[moves])
        return jnp.float32(tally(reached)) + jnp.float32(arrows) / (moves.size + 1)

    def net(self, hidden: int, outputs: int) -> SequenceNet:
        """The net of sign neurons that runs this table (Minsky's construction).

        Neuron (a, j) is on when symbol a has just led to state j. All are off in the start state.
        """
        moves, (symbols, states) = self.moves[:-1], self.moves[:-1].shape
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
        )
