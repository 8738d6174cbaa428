"""The fixed and slow points of a smooth net (Sussillo and Barak 2013)."""

import functools
import itertools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import lu_factor, lu_solve
from jax.tree_util import Partial
from jaxtyping import Array, ArrayLike, Bool, Complex, Float, PyTree

from tramjax.arrays import matmul, matvec
from tramjax.errors import InputError, check_range
from tramjax.nets.base import Net, as_inputs, as_sequences
from tramjax.records import Record, flattened, select, take

MOST_STARTS = 512
MAX_STATE = 1024
FEWEST_STEPS, MOST_STEPS = 10, 200
"""Of a descent. Its first moves may be short only because the damping has yet to adapt."""
CORRECTIONS = 3
AT_ONCE = 32
FINE, COARSE = 1e-7, 1e-2
"""The moves that end a descent, where the point is slow enough to keep and where it is not."""

Moved = Callable[[Array], Array]
"""From a state, as one row, to the step that the net takes from it."""


class FixedPoints(Record):
    """Arrays with a row for each point: the stable ones first, then the saddles, then the slow."""

    states: PyTree
    """In the form of the net's state."""
    residual: Float[np.ndarray, " points"]
    """The length of the step that the net takes from the point."""
    fixed: Bool[np.ndarray, " points"]
    """False for a slow point, where that step is shortest, but no root of it is near."""
    stable: Bool[np.ndarray, " points"]
    """Whether the point is fixed, and draws in the states on every side of it."""
    eigenvalues: Complex[np.ndarray, "points state"]
    """Of the step's Jacobian, the largest in size first."""
    eigenvectors: Complex[np.ndarray, "points state state"]
    """`[point, k]` goes with `eigenvalues[point, k]`, with the state's leaves joined in order."""

    @property
    def unstable_directions(self) -> np.ndarray:
        return (np.abs(self.eigenvalues) > 1).sum(axis=1)


def hidden_states(net: Net, inputs: ArrayLike) -> PyTree:
    """The net's state after each step of a sequence of inputs, or of each of a batch of such."""

    def advance(state: PyTree, x: Array) -> PyTree:
        return (net.advance(state, net.drive(x))[0],) * 2

    def states(sequence: Array) -> PyTree:
        return lax.scan(advance, net.first_state(), sequence)[1]

    x = as_sequences(inputs, net.sizes.inputs, jnp.float32)
    return states(x) if x.ndim == 2 else jax.vmap(states)(x)


def fixed_points(
    net: Net | Callable[[PyTree, Array], tuple[PyTree, PyTree]],
    x: ArrayLike,
    *,
    states: PyTree = None,
    tolerance: float = 1e-4,
    slow: float = 1e-2,
    merge: float = 1e-2,
    searches: int = MOST_STARTS,
) -> FixedPoints:
    """The points at which the net's step under the input `x` is nothing, or nearly so.

    The step's length is minimised from many states at once, in float64, and then again from between
    the points found, where the saddles lie. A point that no search comes near is missed.

    Args:
        net: a smooth net; or a function `(state, x) -> (state, output)`, such as a Flax cell that
            is bound to its variables.
        x: one row of inputs.
        states: the states to search from, with any leading axes, such as `hidden_states` gives. Up
            to 256 of them are used, and as many scattered about them. By default they are
            random, from -1 to 1.
        tolerance: a point is fixed if Newton's method puts a root within this distance of it. The
            step itself is no guide, since a net with long time constants is slow everywhere.
        slow: a slow point whose step is longer than this is left out, and so is one that lies
            further out than all the states.
        merge: points are one if no value of their states differs by more than this.
        searches: from how many states at most. One is enough to examine where a run has ended.
    """
    check_range("searches", searches, 1, MOST_STARTS)
    for name, value in (("tolerance", tolerance), ("slow", slow), ("merge", merge)):
        check_range(name, value, 0)
    first, step = _step_of(net, x, states)
    model, restore = flattened(first)
    check_range("the size of the state", model.size, 1, MAX_STATE)
    starts = _starts(states, first, model)[:searches]
    with jax.enable_x64(True):
        moved = Partial(_moved, step, first)
        precision = float(jnp.finfo(jax.eval_shape(_following, step, first, starts[0]).dtype).eps)
        points, residual, has_ended = _minima(moved, starts, max(slow, tolerance), merge)
        steps, slopes = _linearised(moved, points)
        rounding = 4 * precision * np.maximum(np.abs(points).max(axis=1), 1)
        fixed = _distance_to_root(steps, slopes, rounding) <= tolerance
        values, vectors = _spectrum(slopes)
        # Where an eigenvalue is all but 1, only the states on either side show which way it goes.
        stable = fixed & (np.abs(values[:, 0]) < 1 + tolerance)
        for side in (2 * tolerance, -2 * tolerance):
            beside = _linearised(moved, points + side * vectors[:, 0].real)[1]
            stable[stable] = np.abs(_spectrum(beside[stable])[0][:, 0]) < 1
    table = FixedPoints(
        states=jax.device_get(jax.vmap(restore)(jnp.asarray(points, model.dtype))),
        residual=residual,
        fixed=fixed,
        stable=stable,
        eigenvalues=values,
        eigenvectors=vectors,
    )
    # Far enough out, a cell's gates shut, and the step is lost in rounding.
    is_near = np.abs(points).max(axis=1) <= np.abs(starts).max()
    is_shut = (np.abs(values - 1) < 100 * rounding[:, None]).any(axis=1)
    kept = np.where(fixed, is_near | stable | ~is_shut, is_near & has_ended)
    order = np.lexsort((table.unstable_directions, ~stable, ~fixed))
    return take(table, order[kept[order]])


def as_rows(states: PyTree, one: PyTree) -> np.ndarray:
    """States with any leading axes, as a matrix with a row for each. `one` is a single state."""

    def batch(like: Array, given: ArrayLike) -> Array:
        array = jnp.asarray(given, like.dtype)
        if array.shape[array.ndim - like.ndim :] != like.shape:
            raise ValueError
        return lax.collapse(array[None], 0, 1 + array.ndim - like.ndim)  # it may be empty

    try:
        rows = jax.tree.map(batch, one, states)
        return np.asarray(jax.vmap(lambda state: flattened(state)[0])(rows))
    except (TypeError, ValueError):
        shape = jax.tree.map(jnp.shape, one)
        raise InputError(f"states must be a batch of the net's, of shape {shape}") from None


def _step_of(
    net: Net | Callable[..., PyTree], x: ArrayLike, states: PyTree
) -> tuple[PyTree, Partial]:
    """One state, as a model of their form, and the step from a state to the next."""
    if not isinstance(net, Net):
        if not callable(net) or states is None:
            raise InputError("give a net; or a function of a state and an input, and some states")
        step = Partial(lambda x, state: net(state, x)[0], jnp.asarray(x))
        return take(jax.tree.map(jnp.asarray, states), 0), step
    if not net.smooth:
        raise InputError("this net is not smooth: use analysis.attractors or analysis.automaton_of")
    row = as_inputs(x, net.sizes.inputs, jnp.float32).squeeze()
    if row.ndim > 1:
        raise InputError("fixed points are found under one input: give a single row")
    return net.first_state(), Partial(_advanced, net, net.drive(jnp.atleast_1d(row)))


def _advanced(net: Net, drive: PyTree, state: PyTree) -> PyTree:
    return net.advance(state, drive)[0]


def _following(step: Partial, first: PyTree, state: Array) -> Array:
    """In float64, or the short steps of a slow net would be lost in rounding."""
    wide = jax.tree.map(lambda leaf: leaf.astype(jnp.promote_types(leaf.dtype, float)), first)
    try:
        return flattened(step(flattened(wide)[1](state)))[0]
    except TypeError:  # the step mixes the state with float32 in a way that allows no other type
        model, restore = flattened(first)
        return flattened(step(restore(state.astype(model.dtype))))[0]


def _moved(step: Partial, first: PyTree, state: Array) -> Array:
    return _following(step, first, state) - state


def _starts(states: PyTree, first: PyTree, model: Array) -> np.ndarray:
    random = np.random.default_rng(0)
    if states is None:
        return random.uniform(-1, 1, (MOST_STARTS, model.size))
    rows = as_rows(states, first)
    if not (len(rows) and np.isfinite(rows).all()):
        raise InputError("give at least one state to search from, and none that is NaN or infinite")
    starts = np.resize(rows[random.permutation(len(rows))[:MOST_STARTS]], (MOST_STARTS, model.size))
    # No run may have led to some of the points, so the second half is scattered about the states.
    bound, starts = max(np.abs(rows).max(), 1), starts.astype(float)
    scattered = starts[MOST_STARTS // 2 :]
    scattered += random.normal(size=scattered.shape) * random.uniform(0, bound, (len(scattered), 1))
    return starts.clip(-bound, bound)


def _minima(moved: Moved, starts: np.ndarray, most: float, merge: float) -> list[np.ndarray]:
    """The distinct ends of the descents that are slow enough, as `_descents` gives them."""
    at_once = min(AT_ONCE, len(starts))

    def found_from(starts: np.ndarray, *known: list[np.ndarray]) -> list[np.ndarray]:
        starts = np.resize(starts, (-(-len(starts) // at_once), at_once, starts.shape[1]))
        ends = [_descents(moved, most, batch) for batch in starts]
        found = [np.concatenate(part) for part in zip(*ends, *known, strict=True)]
        points, residual, _ = found
        kept: list[int] = []
        for index in np.argsort(residual):
            apart = np.abs(points[kept] - points[index]).max(axis=1) > merge
            if residual[index] <= most and apart.all():
                kept.append(index)
        return [part[kept] for part in found]

    found = found_from(starts)
    if len(found[0]) < 2:
        return found
    pairs = np.array(list(itertools.combinations(found[0][:64], 2)))
    nearest = np.argsort(np.linalg.norm(pairs[:, 0] - pairs[:, 1], axis=1))[:MOST_STARTS]
    return found_from(pairs[nearest].mean(axis=1), found)


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, None, 0))
def _descents(moved: Moved, slow: float, state: Array) -> tuple[Array, Array, Array]:
    """Levenberg and Marquardt's descent: its last state, the step's length, and whether it ended.

    The damping is in proportion to that length squared, so a slow net is searched as a quick one.
    """

    def improve(carry: PyTree) -> PyTree:
        state, length, damping, _, count = carry
        slope = jax.jacfwd(moved)(state)
        ridge = damping * length**2 + 1e-16 * (slope**2).sum()
        factors = lu_factor(matmul(slope.T, slope) + ridge * jnp.eye(state.size))

        # Slow states lie in narrow, curved valleys. Further moves return to the valley's floor.
        def corrected(_: Array, trial: Array) -> Array:
            return trial - lu_solve(factors, matvec(slope.T, moved(trial)))

        trial = lax.fori_loop(0, CORRECTIONS, corrected, state)
        reached = jnp.linalg.norm(moved(trial))
        is_better = reached < length
        is_short = jnp.linalg.norm(trial - state) <= jnp.where(length > slow, COARSE, FINE)
        goes_on = (reached < 0.9 * length) | ~is_short | (count < FEWEST_STEPS)
        after = select(is_better, (trial, reached, damping / 4), (state, length, 8 * damping))
        return *after, goes_on & (length > 0), count + 1

    start = (state, jnp.linalg.norm(moved(state)), 10.0, True, 0)
    state, length, _, goes_on, _ = lax.while_loop(
        lambda carry: carry[3] & (carry[4] < MOST_STEPS), improve, start
    )
    return state, length, jnp.logical_not(goes_on)


def _linearised(moved: Moved, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's step, and the Jacobian of that."""
    count, size = points.shape
    steps, slopes = np.empty((count, size)), np.empty((count, size, size))
    for n, point in enumerate(points):
        steps[n], slopes[n] = _with_slope(moved, point)
    return steps, slopes


@jax.jit
def _with_slope(moved: Moved, state: Array) -> tuple[Array, Array]:
    return moved(state), jax.jacfwd(moved)(state)


def _distance_to_root(steps: np.ndarray, slopes: np.ndarray, rounding: np.ndarray) -> np.ndarray:
    """The length of Newton's move, leaving out what in a step may be mere rounding."""
    ways, gains, _ = np.linalg.svd(slopes)
    parts = np.maximum(np.abs(np.einsum("pik,pi->pk", ways, steps)) - rounding[:, None], 0)
    return np.linalg.norm(parts / np.maximum(gains, 1e-100), axis=1)


def _spectrum(slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and eigenvectors, as `FixedPoints` has them."""
    values, vectors = np.linalg.eig(slopes)
    by_size = np.argsort(-np.abs(values + 1), axis=1, kind="stable")
    return (
        np.take_along_axis(values + 1, by_size, axis=1).astype(complex),
        np.take_along_axis(vectors.mT, by_size[..., None], axis=1).astype(complex),
    )
