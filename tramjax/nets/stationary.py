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

MAX_STARTS = 512
MAX_STATE = 1024
MIN_ITERATIONS, MAX_ITERATIONS = 10, 200
"""The limits of one descent. Its first moves may be short only because the damping must adapt."""
CORRECTIONS = 3
BATCH_SIZE = 32
FINE, COARSE = 1e-7, 1e-2
"""A descent ends on a move under `FINE` if the point is slow enough to keep, else `COARSE`."""
FIRST_DAMPING, DAMPING_FALL, DAMPING_RISE = 10.0, 4, 8
PROGRESS = 0.9
"""A descent also goes on while a move shrinks the residual to under this share."""
MAX_PAIRED = 64
"""The number of points between which the second search starts."""

Displacement = Callable[[Array], Array]
"""A function from a flattened state to the step that the net takes from it."""


class FixedPoints(Record):
    """Arrays with a row for each point: the stable ones first, then the saddles, then the slow."""

    states: PyTree
    """The points, in the form of the net's state."""
    residual: Float[np.ndarray, " points"]
    """The length of the step that the net takes from the point."""
    fixed: Bool[np.ndarray, " points"]
    """Whether the point is fixed. At a slow point the step is shortest, but no root is near."""
    stable: Bool[np.ndarray, " points"]
    """Whether the point is fixed, and attracts the states on every side of it."""
    eigenvalues: Complex[np.ndarray, "points state"]
    """The eigenvalues of the Jacobian of the net's update, the largest in magnitude first."""
    eigenvectors: Complex[np.ndarray, "points state state"]
    """`[point, k]` goes with `eigenvalues[point, k]`, with the state's leaves joined in order."""

    @property
    def unstable_directions(self) -> np.ndarray:
        return (np.abs(self.eigenvalues) > 1).sum(axis=1)


def hidden_states(net: Net, inputs: ArrayLike) -> PyTree:
    """Return the net's state after each step of a sequence, or of each sequence in a batch."""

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
    searches: int = MAX_STARTS,
) -> FixedPoints:
    """Find the points at which the net's step under the input `x` is zero, or nearly so.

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
        searches: the most states to search from. One is enough to examine where a run has ended.
    """
    check_range("searches", searches, 1, MAX_STARTS)
    for name, value in (("tolerance", tolerance), ("slow", slow), ("merge", merge)):
        check_range(name, value, 0)
    first, step = _step_of(net, x, states)
    model, restore = flattened(first)
    check_range("the size of the state", model.size, 1, MAX_STATE)
    starts = _starts(states, first, model)[:searches]
    with jax.enable_x64(True):
        displacement = Partial(_displacement, step, first)
        precision = float(jnp.finfo(jax.eval_shape(_following, step, first, starts[0]).dtype).eps)
        points, residual, has_ended = _minima(displacement, starts, max(slow, tolerance), merge)
        steps, jacobians = _linearised(displacement, points)
        rounding = 4 * precision * np.maximum(np.abs(points).max(axis=1), 1)
        fixed = _distance_to_root(steps, jacobians, rounding) <= tolerance
        values, vectors = _spectrum(jacobians)
        # Where an eigenvalue is all but 1, only the states on either side show which way it goes.
        stable = fixed & (np.abs(values[:, 0]) < 1 + tolerance)
        for side in (2 * tolerance, -2 * tolerance):
            beside = _linearised(displacement, points + side * vectors[:, 0].real)[1]
            stable[stable] = np.abs(_spectrum(beside[stable])[0][:, 0]) < 1
    table = FixedPoints(
        states=jax.device_get(jax.vmap(restore)(jnp.asarray(points, model.dtype))),
        residual=residual,
        fixed=fixed,
        stable=stable,
        eigenvalues=values,
        eigenvectors=vectors,
    )
    # Far enough out, a cell's gates saturate, and the step is lost in rounding.
    is_near = np.abs(points).max(axis=1) <= np.abs(starts).max()
    is_saturated = (np.abs(values - 1) < 100 * rounding[:, None]).any(axis=1)
    kept = np.where(fixed, is_near | stable | ~is_saturated, is_near & has_ended)
    order = np.lexsort((table.unstable_directions, ~stable, ~fixed))
    return take(table, order[kept[order]])


def as_rows(states: PyTree, one: PyTree) -> np.ndarray:
    """Flatten states with any leading axes into a matrix of rows. `one` is a single state."""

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
    """Return one state as a template, and the function from a state to the next."""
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
    """Return the next state, in float64 so that a slow net's short steps survive rounding."""
    wide = jax.tree.map(lambda leaf: leaf.astype(jnp.promote_types(leaf.dtype, float)), first)
    try:
        return flattened(step(flattened(wide)[1](state)))[0]
    except TypeError:  # the step mixes the state with float32 in a way that allows no other type
        model, restore = flattened(first)
        return flattened(step(restore(state.astype(model.dtype))))[0]


def _displacement(step: Partial, first: PyTree, state: Array) -> Array:
    return _following(step, first, state) - state


def _starts(states: PyTree, first: PyTree, model: Array) -> np.ndarray:
    random = np.random.default_rng(0)
    if states is None:
        return random.uniform(-1, 1, (MAX_STARTS, model.size))
    rows = as_rows(states, first)
    if not (len(rows) and np.isfinite(rows).all()):
        raise InputError("give at least one state to search from, and none that is NaN or infinite")
    starts = np.resize(rows[random.permutation(len(rows))[:MAX_STARTS]], (MAX_STARTS, model.size))
    # No run may have led to some of the points, so the second half is scattered about the states.
    bound, starts = max(np.abs(rows).max(), 1), starts.astype(float)
    scattered = starts[MAX_STARTS // 2 :]
    scattered += random.normal(size=scattered.shape) * random.uniform(0, bound, (len(scattered), 1))
    return starts.clip(-bound, bound)


def _minima(
    displacement: Displacement, starts: np.ndarray, max_residual: float, merge: float
) -> list[np.ndarray]:
    """Return the distinct ends of the descents that are slow enough, as `_descents` gives them."""
    batch_size = min(BATCH_SIZE, len(starts))

    def found_from(starts: np.ndarray, *known: list[np.ndarray]) -> list[np.ndarray]:
        starts = np.resize(starts, (-(-len(starts) // batch_size), batch_size, starts.shape[1]))
        ends = [_descents(displacement, max_residual, batch) for batch in starts]
        found = [np.concatenate(part) for part in zip(*ends, *known, strict=True)]
        points, residual, _ = found
        kept: list[int] = []
        for index in np.argsort(residual):
            apart = np.abs(points[kept] - points[index]).max(axis=1) > merge
            if residual[index] <= max_residual and apart.all():
                kept.append(index)
        return [part[kept] for part in found]

    found = found_from(starts)
    if len(found[0]) < 2:
        return found
    pairs = np.array(list(itertools.combinations(found[0][:MAX_PAIRED], 2)))
    nearest = np.argsort(np.linalg.norm(pairs[:, 0] - pairs[:, 1], axis=1))[:MAX_STARTS]
    return found_from(pairs[nearest].mean(axis=1), found)


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, None, 0))
def _descents(displacement: Displacement, slow: float, state: Array) -> tuple[Array, Array, Array]:
    """Run Levenberg-Marquardt. Return the last state, its step's length, and whether it ended.

    The damping is in proportion to that length squared, so a slow net is searched as a quick one.
    """

    def improve(carry: PyTree) -> PyTree:
        state, length, damping, _, count = carry
        jacobian = jax.jacfwd(displacement)(state)
        ridge = damping * length**2 + 1e-16 * (jacobian**2).sum()
        factors = lu_factor(matmul(jacobian.T, jacobian) + ridge * jnp.eye(state.size))

        # Slow states lie in narrow, curved valleys. Further moves return to the valley's floor.
        def corrected(_: Array, trial: Array) -> Array:
            return trial - lu_solve(factors, matvec(jacobian.T, displacement(trial)))

        trial = lax.fori_loop(0, CORRECTIONS, corrected, state)
        reached = jnp.linalg.norm(displacement(trial))
        is_better = reached < length
        is_short = jnp.linalg.norm(trial - state) <= jnp.where(length > slow, COARSE, FINE)
        goes_on = (reached < PROGRESS * length) | ~is_short | (count < MIN_ITERATIONS)
        accepted = (trial, reached, damping / DAMPING_FALL)
        after = select(is_better, accepted, (state, length, DAMPING_RISE * damping))
        return *after, goes_on & (length > 0), count + 1

    start = (state, jnp.linalg.norm(displacement(state)), FIRST_DAMPING, True, 0)
    state, length, _, goes_on, _ = lax.while_loop(
        lambda carry: carry[3] & (carry[4] < MAX_ITERATIONS), improve, start
    )
    return state, length, jnp.logical_not(goes_on)


def _linearised(displacement: Displacement, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's step, and the Jacobian of that step."""
    count, size = points.shape
    steps, jacobians = np.empty((count, size)), np.empty((count, size, size))
    for n, point in enumerate(points):
        steps[n], jacobians[n] = _with_jacobian(displacement, point)
    return steps, jacobians


@jax.jit
def _with_jacobian(displacement: Displacement, state: Array) -> tuple[Array, Array]:
    return displacement(state), jax.jacfwd(displacement)(state)


def _distance_to_root(steps: np.ndarray, jacobians: np.ndarray, rounding: np.ndarray) -> np.ndarray:
    """Return the length of Newton's move, ignoring the part of a step that may be rounding."""
    directions, singular_values, _ = np.linalg.svd(jacobians)
    parts = np.maximum(np.abs(np.einsum("pik,pi->pk", directions, steps)) - rounding[:, None], 0)
    return np.linalg.norm(parts / np.maximum(singular_values, 1e-100), axis=1)


def _spectrum(jacobians: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues and eigenvectors, as `FixedPoints` has them."""
    values, vectors = np.linalg.eig(jacobians)
    by_size = np.argsort(-np.abs(values + 1), axis=1, kind="stable")
    return (
        np.take_along_axis(values + 1, by_size, axis=1).astype(complex),
        np.take_along_axis(vectors.mT, by_size[..., None], axis=1).astype(complex),
    )
