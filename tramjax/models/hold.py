"""Choosing how long a leaky net holds an answer: false changes are weighed against delay."""

import functools
import itertools
from typing import NamedTuple

import jax
import numpy as np
from jax import lax
from jaxtyping import Array

from tramjax.models.scores import false_changes
from tramjax.nets.leaky import HOLD_RAMP, MAX_AGE, apply_hold

MARGINS = (0.0, 1.0, 0.5, 0.25)
"""The margins to try, in log-odds."""
LONGEST_HOLD = 1 / 4
"""The longest hold, as a share of the steps for which a label lasts."""
FALSE_CHANGE = 1 / 32
"""The wrong answers that one false change costs, as a share of those steps."""
MOST_LOST = 0.003
"""The accuracy that a hold may cost."""


class Hold(NamedTuple):
    """A `LeakyNet`'s `hold` and `margin`."""

    steps: int = 0
    margin: float = 0.0


def best_hold(scores: np.ndarray, ages: np.ndarray, truth: np.ndarray, spell: int) -> Hold:
    """Choose a hold from held-out scores at each step and the true classes (-1 if unknown).

    `ages` counts the steps of each recording from 0, and a label lasts for `spell` steps.
    """
    longest = min(int(LONGEST_HOLD * spell), MAX_AGE >> HOLD_RAMP)
    lengths = (2**n for n in range(longest.bit_length()))
    holds = [Hold(), *itertools.starmap(Hold, itertools.product(lengths, MARGINS))]
    steps, margins = np.array(holds, np.float32).T
    each = _held_classes(scores.astype(np.float32), ages.astype(np.int32), np.int32(steps), margins)
    known = truth >= 0
    answers, truth, runs = np.asarray(each)[:, known], truth[known], np.cumsum(ages == 0)[known]
    wrong = (answers != truth).sum(axis=1)
    costs = wrong + FALSE_CHANGE * spell * np.array(
        [false_changes(a, truth, runs) for a in answers]
    )
    if not np.diff(truth)[np.diff(runs) == 0].any():
        # No change shows the delay, so the start of each recording stands for one.
        costs += steps * (ages == 0).sum()
    is_affordable = wrong <= wrong.min() + MOST_LOST * len(truth)
    return holds[np.where(is_affordable, costs, np.inf).argmin()]


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, None, 0, 0))
def _held_classes(scores: Array, ages: Array, hold: Array, margin: Array) -> Array:
    def step(
        state: tuple[Array, Array], row: tuple[Array, Array]
    ) -> tuple[tuple[Array, Array], Array]:
        (held, dissent), (new, age) = state, row
        held, dissent = apply_hold(held, dissent * (age > 0), new, age, hold, margin)
        return (held, dissent), held.argmax() if len(held) > 1 else held[0] >= 0

    return lax.scan(step, (scores[0], ages[0]), (scores, ages))[1]
