"""Short attempts from new weights, of which the best and smallest is kept.

With one label at the end, the walk back by Eq. 23 memorises. So here the neurons compete, and one
is on at a time: it names the state. Every change of state can then be judged exactly (`replay`).
"""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from tramjax import draws
from tramjax.arrays import repeat
from tramjax.errors import InputError
from tramjax.execution import Execution, execute
from tramjax.nets.sequence import SequenceNet
from tramjax.records import select
from tramjax.rules.base import Budget, Cost
from tramjax.rules.tram.options import Options
from tramjax.rules.tram.procedure import Fitted, Preset, Procedure
from tramjax.rules.tram.strings.replay import Packed, Weights, mistakes, replay
from tramjax.rules.tram.strings.table import Table
from tramjax.tasks.labelled import Strings

BATCH = 256
BATCH_STEPS = 12_000
"""Batches of long strings are cut to about this many steps, padding included."""
SHORTEST = 300
"""An attempt begins on this many of the shortest strings."""
RAMP = 0.35
"""The share of an attempt in which the other strings are let in."""
COPYING = (0.15, 0.8)
"""The part of an attempt in which unused states become copies."""
HANDICAP = 0.1
"""How far a copy starts behind its original."""
COPY_MARGIN = 1.0
"""The most by which a copy's moves lead the others, so that it forgets those it never takes."""
STAY = 1.5
"""Every other attempt starts with this weight from each state to itself."""
STATE_PRICE = 0.02
"""Among nets that make mistakes, a further state must save about this share of them."""


class StringOptions(Options):
    attempts: int = 8
    """Strings: attempts from new weights in each iteration, of which the best is kept."""
    updates: int = 800
    """Strings: the batches in each attempt."""
    jitter: float = 0.1
    """Strings: the noise added to the weights at each update; it falls to 0 in an attempt."""
    crowding: float = 0.0025
    """Strings: the pull towards much used states, which makes the automaton small."""
    copying: float = 0.1
    """Strings: the chance at each update that an unused state becomes a near copy of a used one."""

    ranges: ClassVar[dict[str, tuple[float, float]]] = Options.ranges | {
        "attempts": (1, 10**4),
        "updates": (1, 10**6),
        "jitter": (0, 1e6),
        "crowding": (0, 1e6),
        "copying": (0, 1),
    }


class Replaying(Procedure):
    """Each symbol has an equal share of the hidden neurons, one for each state."""

    takes: ClassVar[tuple[str, ...]] = ("strings",)
    reads: ClassVar[set[str]] = {"attempts", "updates", "jitter", "crowding", "copying", "decay"}
    option_type: ClassVar[type[Options]] = StringOptions

    @classmethod
    def preset(cls, preset: Preset, task: Strings, hidden: int) -> tuple[Options, Budget]:
        return StringOptions(decay=0.015), Budget(iterations=20, patience=5)

    def execution(self, task: Strings) -> Execution:
        return "per-seed"

    def new_net(self, key: PRNGKeyArray, task: Strings) -> SequenceNet:
        symbols, outputs = task.widths
        if self.mask is not None:
            raise InputError("on strings TRAM chooses its own connections, so it takes no mask")
        if self.hidden < symbols:
            raise InputError(
                f"on strings TRAM needs a hidden neuron for each symbol and state, so {symbols} "
                f"for each state, and {self.hidden} is too few: try {task.enough_hidden}"
            )
        nothing = jnp.zeros((symbols + 1, 1), jnp.int32)
        return Table(moves=nothing, labels=nothing[0]).net(self.hidden, outputs)

    def learn(
        self, key: PRNGKeyArray, state: Fitted, task: Strings
    ) -> tuple[SequenceNet, Array, Cost]:
        (symbols, outputs), strings = task.widths, Packed.of(task)
        shape = (symbols + 1, self.hidden // symbols)

        def better(number: Array, carry: tuple[Table, Array, Array]) -> tuple[Table, Array, Array]:
            weights = _first_weights(draws.subkey(key, 2 * number), shape, strings, number % 2 == 0)
            given = draws.subkey(key, 2 * number + 1), weights, strings, self.options
            found, wrong, steps = execute(_attempt, "one-kernel", *given)
            found = found.minimal()
            price = _price(wrong, found.size())
            return *select(price < carry[1], (found, price), carry[:2]), carry[2] + steps

        nothing = Table(moves=jnp.zeros(shape, jnp.int32), labels=jnp.zeros(shape[1], jnp.int32))
        best, price, steps = repeat(
            self.options.attempts, better, (nothing, state.error, jnp.float32(0))
        )
        updates = jnp.float32(self.options.attempts) * self.options.updates
        cost = Cost(
            learning_steps=steps,
            presentations=updates * _batch_size(strings),
            neuron_updates=2 * steps * shape[1],
        )
        return select(price < state.error, best.net(self.hidden, outputs), state.net), price, cost


def _attempt(
    key: PRNGKeyArray, weights: Weights, strings: Packed, options: StringOptions
) -> tuple[Table, Int[Array, ""], Float[Array, ""]]:
    """The table that these weights are trained to, its mistakes, and the steps that were run."""
    count, batch = jnp.float32(strings.count), _batch_size(strings)
    fewest = jnp.minimum(count, SHORTEST)

    def update(number: Array, carry: tuple[Weights, Array]) -> tuple[Weights, Array]:
        weights, steps = carry
        keys = [draws.subkey(draws.subkey(key, number), i) for i in range(3)]
        done = jnp.float32(number + 1) / options.updates
        reach = jnp.round(fewest * (count / fewest) ** jnp.minimum(done / RAMP, 1))
        chosen = draws.below(draws.bits(keys[0], batch), jnp.int32(reach))
        change, visits = replay(weights.winners(), strings, chosen)
        weights = jax.tree.map(
            lambda w, dw: (1 - options.decay) * w + BATCH / batch * dw, weights, change
        )
        pull = options.crowding * jnp.sqrt(jnp.float32(visits) / visits.sum())
        noise = options.jitter * (1 - done) / 2 * draws.uniform(keys[1], weights.moves.shape)
        weights = weights.replace(moves=weights.moves + pull[None, None, :] + noise)
        chance = options.copying * ((done > COPYING[0]) & (done < COPYING[1]))
        return _with_copies(keys[2], weights, visits, chance), steps + visits.sum()

    weights, steps = repeat(options.updates, update, (weights, jnp.float32(0)))
    return weights.winners(), mistakes(weights.winners(), strings), steps


def _batch_size(strings: Packed) -> int:
    return max(min(BATCH, BATCH_STEPS * strings.lengths.size // strings.symbols.size), 1)


def _first_weights(
    key: PRNGKeyArray, shape: tuple[int, int], strings: Packed, stays: Array
) -> Weights:
    """Small and random. States that stay put carry a gain over symbols that don't matter."""
    rows, states = shape
    moves = 0.015 * draws.uniform(draws.subkey(key, 0), (rows, states, states))
    labels = 0.015 * draws.uniform(draws.subkey(key, 1), (states, strings.classes))
    return Weights(
        moves=moves + stays * STAY * jnp.eye(states, dtype=jnp.float32)[None], labels=labels
    )


def _with_copies(
    key: PRNGKeyArray, weights: Weights, visits: Int[Array, " states"], chance: Array
) -> Weights:
    """Some unused states become copies of used ones, but for one move or their label.

    Strings that the difference would mend then find a gain in the copy, and so a state splits.
    """
    rows, states, _ = weights.moves.shape
    tosses, picks, places = draws.bits(key, 3 * states).reshape(3, states)
    used = jnp.cumsum(visits > 0, dtype=jnp.int32)
    picked = (used[None, :] > draws.below(picks, used[-1])[:, None]).argmax(axis=1)
    is_copy = (visits == 0) & (tosses < chance * 2.0**32)
    original = jnp.where(is_copy, picked, jnp.arange(states))
    place = draws.below(places, jnp.int32(rows))
    differs = is_copy[None, :] & (jnp.arange(rows)[:, None] == place[None, :])
    # The blank step has no source to copy, so its row of `differs` stands for the label.
    leaving = weights.moves[:-1, original]
    loosened = jnp.maximum(leaving - leaving.max(axis=-1, keepdims=True), -COPY_MARGIN)
    leaving = jnp.where(is_copy[None, :, None], loosened * ~differs[:-1, :, None], leaving)
    moves = jnp.concatenate([leaving, weights.moves[-1:]])[:, :, original]
    return Weights(
        moves=moves - HANDICAP * jnp.float32(is_copy)[None, None, :],
        labels=weights.labels[original] * jnp.where(differs[-1], -1e-3, 1)[:, None],
    )


def _price(wrong: Int[Array, ""], size: Float[Array, ""]) -> Float[Array, ""]:
    """Less is better. Any net that fits beats any that doesn't, and then the smaller wins."""
    return (jnp.float32(wrong) + 1e-3) * (1 + STATE_PRICE * size)
