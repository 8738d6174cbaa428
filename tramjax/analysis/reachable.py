"""Where a net of signs can go: the states that it reaches, and its fixed points and cycles.

Proofs and the export rest on the one search that is here.
"""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, ArrayLike

from tramjax.errors import InputError
from tramjax.nets.answers import Prediction
from tramjax.nets.base import Net, as_inputs
from tramjax.records import flattened

MOST_STEPS = 2**19
MOST_VALUES = 2**25
"""The most values of states and inputs, over all the steps that are kept."""
FEW, MANY = 256, 8192
"""The sizes of batch for which a net's step is compiled."""

Advance = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""A function from rows of states and of inputs, to rows of the next states' signs and of scores."""

MOST_ENUMERATED = 2**22
MAX_PATTERNS = 1024
SAMPLED_STARTS = 256
SAMPLED_STEPS = 256
MAX_SAMPLED_WORK = 2**36


Step = Callable[[np.ndarray], np.ndarray]
"""A function from rows of bits, True for +1, to the rows that follow under one input."""


class Steps(NamedTuple):
    """A row for each distinct step: from `state`, under `x`, to `following`."""

    state: np.ndarray
    x: np.ndarray
    following: np.ndarray
    scores: np.ndarray
    reached: np.ndarray
    """The number of `following`. The start is 0, and the rest are numbered as they turn up."""


def first_signs(net: Net) -> np.ndarray:
    """Return the first state as one row. Unlike the later ones, it may hold any numbers."""
    return np.asarray(flattened(net.first_state())[0])


def stepping(net: Net, *, read: bool = False) -> Advance:
    """Return the net's step. With `read` it gives the head's answers, of +-1, and not scores."""

    def advance(state: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size = FEW if len(x) < MANY else MANY
        padded = np.resize(np.arange(len(x)), (-(-len(x) // size), size))
        pieces = [
            _advance(net, read, state[rows].astype(np.float32), x[rows].astype(np.float32))
            for rows in padded
        ]
        following, scores = (np.vstack(arrays)[: len(x)] for arrays in zip(*pieces, strict=True))
        if (np.abs(following) != 1).any():
            raise InputError(f"a {type(net).__name__} is finite, but its state is not all +-1")
        return following.astype(np.int8), scores

    return advance


@functools.partial(jax.jit, static_argnums=1)
def _advance(net: Net, read: bool, states: Array, inputs: Array) -> tuple[Array, Array]:
    first, restore = flattened(net.first_state())

    def step(state: Array, x: Array) -> tuple[Array, Array]:
        state, scores = net.advance(restore(state.astype(first.dtype)), net.drive(x))
        if read:
            scores = net.head.read(
                Prediction.of_steps(net.outputs_of(scores), scores, jnp.int32(1))
            )
        return flattened(state)[0], scores

    return jax.vmap(step)(states, inputs)


def search(
    advance: Advance,
    start: np.ndarray,
    opening: np.ndarray,
    symbols: np.ndarray | None,
    depth: float = math.inf,
) -> Iterator[Steps]:
    """Search breadth first, in batches, until no new state turns up or `depth` steps are taken.

    The first step is under each input of `opening`. Then each state, in the order of their numbers,
    meets each of `symbols`. If those are None, a run keeps the input that it began with.
    """
    numbers: dict[bytes, int] = {}
    states, choices = start[None], opening[None]
    while len(states) and depth > 0:
        new_states, new_inputs, each = [], [], choices.shape[1]
        for first in range(0, len(states), some := max(MANY // each, 1)):
            state = states[first : first + some].repeat(each, axis=0)
            x = choices[first : first + some].reshape(len(state), -1)
            following, scores = advance(state, x)
            keys = np.packbits(following > 0, axis=1)
            if symbols is None:
                keys = np.hstack([keys, np.ascontiguousarray(x).view(np.uint8)])
            known = len(numbers)
            reached = np.array([numbers.setdefault(k.tobytes(), len(numbers) + 1) for k in keys])
            found, places = np.unique(reached, return_index=True)
            new_states.append(following[places[found > known]])
            new_inputs.append(x[places[found > known]])
            yield Steps(state, x, following, scores, reached)
        states, depth = np.vstack(new_states), depth - 1
        if symbols is None:
            choices = np.vstack(new_inputs)[:, None]
        else:
            choices = np.broadcast_to(symbols, (len(states), *symbols.shape))


def joined(batches: Iterable[Steps]) -> Steps | None:
    """Return all the steps of a search, or None if there are too many."""
    taken, count = [], 0
    for steps in batches:
        taken.append(steps)
        count += len(steps.x)
        if count > MOST_STEPS or count * (steps.state.shape[1] + steps.x.shape[1]) > MOST_VALUES:
            return None
    return Steps(*map(np.concatenate, zip(*taken, strict=True)))


class _Attractor(NamedTuple):
    cycle: np.ndarray
    basin: float
    from_start: bool


def attractors(net: Net, inputs: ArrayLike) -> pd.DataFrame:
    """Return a row for each input pattern and attractor.

    The columns are `pattern`, `period`, `states` (+ and - for each neuron), `outputs`, `basin` (a
    share of all states), `from_start` and `exact`. Where patterns x 2^neurons is over 2^22, basins
    are estimated from 256 random states, and `exact` is False; a period of 0 then stands for the
    runs that found no cycle in 256 steps.
    """
    if not net.finite:
        raise InputError(f"attractors are found for nets of signs, not for a {type(net).__name__}")
    net.check()
    patterns = np.atleast_2d(as_inputs(inputs, net.sizes.inputs, np.float32))
    advance, start = stepping(net), first_signs(net)
    exact = len(patterns) * 2**start.size <= MOST_ENUMERATED
    work = 1 if exact else SAMPLED_STARTS * 16 * sum(map(np.size, jax.tree.leaves(net)))
    most = min(MAX_PATTERNS, MAX_SAMPLED_WORK // work)
    if len(patterns) > most or not np.isfinite(patterns).all():
        raise InputError(f"for this net, give at most {most:,} patterns of finite numbers")

    def bits_after(x: np.ndarray, part: int, bits: np.ndarray) -> np.ndarray:
        """Return the bits after one step: part 0 is the state, and part 1 the outputs."""
        signs = 2 * bits.astype(np.int8) - 1
        return advance(signs, np.broadcast_to(x, (len(bits), len(x))))[part] >= 0

    rows = []
    for pattern, x in enumerate(patterns):
        first = advance(start[None], x[None])[0][0] > 0
        found = (_enumerated if exact else _sampled)(functools.partial(bits_after, x, 0), first)
        before = np.vstack([np.roll(cycle, 1, axis=0) for cycle, _, _ in found])
        outputs = iter(bits_after(x, 1, before) if len(before) else ())
        rows += [
            {
                "pattern": pattern,
                "period": len(cycle),
                "states": " ".join(map(_word, cycle)),
                "outputs": " ".join(_word(next(outputs)) for _ in cycle),
                "basin": basin,
                "from_start": from_start,
                "exact": exact,
            }
            for cycle, basin, from_start in found
        ]
    return pd.DataFrame(rows).sort_values(
        ["pattern", "basin"], ascending=[True, False], ignore_index=True
    )


def _word(bits: np.ndarray) -> str:
    return "".join(np.where(bits, "+", "-"))


def _enumerated(step: Step, first: np.ndarray) -> list[_Attractor]:
    powers = 1 << np.arange(len(first), dtype=np.int32)
    codes = np.arange(2 ** len(first), dtype=np.int32)
    blocks = np.split(codes, max(len(codes) // MANY, 1))
    following = np.concatenate([step(block[:, None] & powers > 0) @ powers for block in blocks])
    # By doubling: where each state is after 2^k steps, and the least state on the way.
    far, least = following, codes
    for _ in powers:
        far, least = far[far], np.minimum(least, least[far])
    found = []
    for name, count in zip(*np.unique(least[far], return_counts=True), strict=True):
        cycle = [name]
        while following[cycle[-1]] != name:
            cycle.append(following[cycle[-1]])
        reached = bool(least[far[first @ powers]] == name)
        found.append(_Attractor(np.array(cycle)[:, None] & powers > 0, count / len(far), reached))
    return found


def _sampled(step: Step, first: np.ndarray) -> list[_Attractor]:
    states = np.vstack([first, np.random.default_rng(0).random((SAMPLED_STARTS, len(first))) < 0.5])
    seen: list[dict[bytes, int]] = [{} for _ in states]
    ends: list[tuple[bytes, ...]] = [()] * len(states)
    going = np.arange(len(states))
    for time in range(SAMPLED_STEPS):
        for run in going:
            entry = seen[run].setdefault(bytes(states[run]), time)
            if entry < time:
                cycle = list(seen[run])[entry:]
                turn = cycle.index(min(cycle))
                ends[run] = (*cycle[turn:], *cycle[:turn])
        going = going[[not ends[run] for run in going]]
        if not going.size:
            break
        states[going] = step(states[going])
    return [
        _Attractor(
            np.frombuffer(b"".join(end), bool).reshape(len(end), len(first)),
            ends[1:].count(end) / SAMPLED_STARTS,
            end == ends[0],
        )
        for end in dict.fromkeys(ends)
    ]
