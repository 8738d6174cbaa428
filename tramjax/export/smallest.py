"""Small whole-number weights that decide as a net does, at every step that it can take.

A neuron's sign, or a class column's winner, is a set of linear inequalities in its weights. So the
smallest weights are the solution of an integer program.
"""

import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from scipy import optimize

from tramjax.analysis.reachable import Steps
from tramjax.export.integers import bits_for, largest_in
from tramjax.export.rounding import Rows, blocks, weights_of
from tramjax.nets.weights import Weights

MOST_BITS = 24
MOST_UNKNOWNS = 64
"""Neurons with more weights than this are only scaled and rounded."""
NODES = 200
"""The most nodes of branch and bound for one program."""
EFFORT = 6_000
"""The budget for a whole net, in nodes of a small program. It is a count, so results don't depend
on speed. Neurons that come after it is spent are only scaled and rounded."""
SECONDS = 25.0
"""The search also ends after so long, on a machine that is too slow to spend its effort."""
ROOT_EFFORT = 10
"""The cost of an integer program before it branches. A linear program costs 1."""
OPTIMALITY_GAP = 0.1
"""The share by which the weights' sum may exceed the least. It never adds a bit to a weight."""
ADDED_PER_ROUND = 48
"""The number of violated inequalities that join the program in each round."""
SLACK_TOLERANCE = 1e-3
INFEASIBLE = 2
"""The solver's status when it has shown that there is no solution."""

Progress = Callable[[float, str], None]
"""A function that is given the share of the work that is done, and a remark."""


@dataclasses.dataclass(frozen=True)
class Constraints:
    """Inequalities: at `sources[row]`, field `higher` less field `lower` is at least `gap`.

    Field -1 is the constant 0, so that a sign is a comparison of two fields too.
    """

    sources: np.ndarray
    """The last column is 1, for the bias."""
    row: np.ndarray
    higher: np.ndarray
    lower: np.ndarray
    gap: np.ndarray

    @classmethod
    def of(cls, sources: np.ndarray, signs: np.ndarray | None, scores: np.ndarray | None) -> Self:
        """Require that neurons keep these signs, and that the first largest score still wins."""
        contests: list[tuple[np.ndarray, ...]] = []
        if signs is not None:
            row, neuron = np.indices(signs.shape, np.int32).reshape(2, -1)
            is_on = signs.ravel() > 0
            contests.append((row, np.where(is_on, neuron, -1), np.where(is_on, -1, neuron), ~is_on))
        if scores is not None:
            winner = scores.argmax(axis=1)
            case, rival = np.nonzero(np.arange(scores.shape[1]) != winner[:, None])
            contests.append((case, winner[case], rival, rival < winner[case]))
        with_one = np.column_stack([sources, np.ones(len(sources))])
        return cls(with_one, *map(np.concatenate, zip(*contests, strict=True)))

    def slack(self, weights: np.ndarray) -> np.ndarray:
        """Return each inequality's slack, which is negative if these weights violate it."""
        fields = self.sources @ np.vstack([weights, 0 * weights[0]]).T
        return fields[self.row, self.higher] - fields[self.row, self.lower] - self.gap

    def tightest(self, weights: np.ndarray) -> np.ndarray:
        """Return the indices of the inequalities that these weights come nearest to violating."""
        return np.argsort(self.slack(weights) + self.gap, kind="stable")[:ADDED_PER_ROUND]

    def matrix(self, which: np.ndarray, neurons: int) -> np.ndarray:
        """Return the chosen inequalities' coefficients, for the weights laid end to end."""
        one_hot = np.eye(neurons + 1)[:, :-1]
        contest = one_hot[self.higher[which]] - one_hot[self.lower[which]]
        coefficients = contest[:, :, None] * self.sources[self.row[which], None, :]
        return coefficients.reshape(len(which), -1)


def smallest(
    net: Weights,
    steps: Steps,
    groups: Sequence[int],
    otherwise: Rows,
    *,
    score_bits: int = 0,
    progress: Progress | None = None,
) -> Rows:
    """Find small weights for the hidden neurons and the outputs in `groups`.

    The other rows are taken from `otherwise`. With `score_bits`, the outputs are only scaled, to
    that many bits or more, so that their scores still say how sure the net is.
    """
    original = np.column_stack([weights_of(net), net.bias])
    found = np.column_stack([otherwise.weights, otherwise.bias])
    scales, search = otherwise.scales.copy(), _Search(time.monotonic() + SECONDS)
    parts = blocks(net.hidden, groups)
    for done, part in enumerate(parts):
        if progress:
            progress(max(done / len(parts), search.spent), "looking for the smallest weights")
        used = np.append(original[part, :-1].any(axis=0), True)  # no new connections are made
        constraints = _constraints(net, steps, part, used[:-1])
        fewest = score_bits if part.start >= net.hidden else 0
        scaled, scales[part] = _scaled(original[part][:, used], constraints, fewest)
        found[part, used] = scaled if fewest else search.improved(scaled, constraints)
    return Rows(found[:, :-1], found[:, -1], scales)


def _constraints(net: Weights, steps: Steps, part: slice, used: np.ndarray) -> Constraints:
    is_state = part.start < steps.state.shape[1]  # a sequence net's outputs are not
    scores = steps.scores[:, max(part.start - net.hidden, 0) : max(part.stop - net.hidden, 0)]
    is_class = scores.shape[1] > 1
    sources = np.hstack([steps.state if is_state else steps.following, steps.x])[:, used]
    if is_state:
        return Constraints.of(sources, steps.following[:, part], scores if is_class else None)
    return (
        Constraints.of(sources, None, scores)
        if is_class
        else Constraints.of(sources, scores >= 0, None)
    )


def _scaled(
    original: np.ndarray, constraints: Constraints, fewest: int
) -> tuple[np.ndarray, float]:
    """Return the weights rounded at the least power of two that is feasible, and that scale."""
    largest = np.abs(original[:, :-1]).max(initial=0) or np.abs(original).max() or 1.0
    tight = constraints.tightest(original)  # these alone rule out most scales, and cheaply
    matrix = constraints.matrix(tight, len(original))
    for bits in range(max(fewest, 2), MOST_BITS + 1):
        scale = 2.0 ** np.floor(np.log2(largest_in(bits) / largest))
        scaled = original * scale
        weights = np.round(scaled)
        weights[:, -1] = np.floor(scaled[:, -1]).clip(-(2**40), 2**40)
        meets_those = (matrix @ weights.ravel() >= constraints.gap[tight]).all()
        if meets_those and constraints.slack(weights).min() >= 0:
            break
    return weights, scale


@dataclasses.dataclass
class _Search:
    deadline: float
    effort: float = EFFORT

    @property
    def spent(self) -> float:
        """The share of the effort or of the time that is spent, whichever is larger."""
        seconds = max(self.deadline - time.monotonic(), 0)
        return 1 - min(max(self.effort, 0) / EFFORT, seconds and seconds / SECONDS)

    def improved(self, known: np.ndarray, constraints: Constraints) -> np.ndarray:
        """Return weights that have the fewest bits that the search finds, and a small sum.

        Most inequalities follow from a few, so the program is given only those that were violated.
        It is first solved in real numbers, which finds most of them at little cost.
        """
        if known.size > MOST_UNKNOWNS or known.shape == (1, 1):
            return known
        active, bits, whole = constraints.tightest(known), 2, False
        while self.effort > 0 and bits <= bits_for(known[:, :-1]):
            status, weights = self._solve(constraints, active, len(known), largest_in(bits), whole)
            if status == INFEASIBLE:
                bits, whole = bits + 1, False
            elif weights is None:  # a limit was reached, which says nothing of these bits
                break
            elif (violated := np.flatnonzero(constraints.slack(weights) < -SLACK_TOLERANCE)).size:
                spread = np.linspace(0, len(violated) - 1, ADDED_PER_ROUND).astype(int)
                active = np.union1d(active, violated[spread])
            elif (weights == weights.round()).all():
                return weights
            else:
                whole = True
        return known

    def _solve(
        self, constraints: Constraints, active: np.ndarray, neurons: int, top: int, whole: bool
    ) -> tuple[int, np.ndarray | None]:
        """Solve one program. A weight is split as p - n with p, n >= 0, so its size is p + n."""
        matrix, width = constraints.matrix(active, neurons), constraints.sources.shape[1]
        is_bias = np.tile(np.arange(width) == width - 1, 2 * neurons)
        signed, seconds = np.hstack([matrix, -matrix]), max(self.deadline - time.monotonic(), 0)
        result = optimize.milp(
            c=np.where(is_bias, 1, 2),  # so that a neuron which never changes is left unread
            integrality=int(whole),
            bounds=optimize.Bounds(0, np.where(is_bias, 2 * top * width, top)),
            constraints=optimize.LinearConstraint(signed, constraints.gap[active]),
            options={"node_limit": NODES, "mip_rel_gap": OPTIMALITY_GAP, "time_limit": seconds},
        )
        nodes = ROOT_EFFORT + (result.mip_node_count or 0) if whole else 1
        self.effort = self.effort - nodes * max(len(active) / ADDED_PER_ROUND, 1) if seconds else 0
        if result.x is None:
            return result.status, None
        positive, negative = result.x.reshape(2, neurons, width)
        return result.status, (positive - negative).round(0 if whole else 6)
