"""Which unit each weight of a net acts on, found from its step alone.

A unit is one place in each array of the state: an LSTM's has its c and its h. Let g(u) be the
gradient of u . F in some value. If that value acts on unit i alone, then numbering the units, as
g(u * numbers), multiplies g by i's number, whatever u and the state are. If not, the ratio varies.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jaxtyping import Array, ArrayLike, Float, PyTree

from tramjax.errors import InputError
from tramjax.execution import in_kernel
from tramjax.nets.base import Net, Scores
from tramjax.records import as_floats, flattened
from tramjax.rules.online.loop import State, Step

NONE, SEVERAL = -1, -2
PROBES = 24
"""Random states to try, since a unit such as a ReLU may be silent in some."""

ByUnit = Float[Array, "parts units"]


class Units(NamedTuple):
    shape: tuple[int, int]
    """Of the state, as `ByUnit`."""
    program: ClosedJaxpr
    """It gives the factors of the step's backward pass: matrices of weights, slopes and gates."""
    form: PyTree
    """Which makes that pass of its factors."""
    of_weight: PyTree = None
    """A net that holds each weight's unit, or NONE."""
    between: Sequence[np.ndarray] = ()
    """Flags on the factors that link one unit to another."""

    def factors(self, net: Net, state: State, x: Array) -> list[Array]:
        return jaxpr_as_fun(self.program)(*jax.tree.leaves((net, state, x)))

    def pull_back(
        self, factors: list[Array], cut: Sequence[ArrayLike], errors: ByUnit, residuals: Scores
    ) -> ByUnit:
        """The backward pass to the state before the step, less the factors that are `cut`."""
        pairs = zip(factors, cut, strict=True)
        kept = [jnp.where(flags, jnp.zeros_like(factor), factor) for factor, flags in pairs]
        return jax.tree.unflatten(self.form, kept)((errors.ravel(), residuals))[0].reshape(
            self.shape
        )


def units_of(net: Net, x: Array, rule: str) -> Units:
    """They depend on the shapes alone, and are worked out once for each."""
    leaves, form = jax.tree.flatten((net, x))
    shapes = tuple((jnp.shape(leaf), jnp.result_type(leaf)) for leaf in leaves)
    with jax.default_matmul_precision("highest"):
        found = _probed(form, shapes, in_kernel())
    if isinstance(found, str):
        raise InputError(
            f"{rule} keeps a trace for each weight at its own unit, but {found}: use uoro or rtrl"
        )
    return found


def at_weights(values: Array, units: np.ndarray) -> Array:
    """The value of each weight's unit, in a shape that broadcasts to the weights."""
    for axis in range(units.ndim):
        shared = units.max(axis, keepdims=True)
        if ((units == shared) | (units == NONE)).all():
            units = shared
    if np.array_equal(units.ravel(), np.arange(len(values))):  # the usual case needs no gather
        return values.reshape(units.shape)
    return values[np.maximum(units, 0)]


def _advance(net: Net, state: State, x: Array) -> tuple[State, Scores]:
    return Step(x, jnp.sum, net).advance(net, state)


@functools.lru_cache(64)
def _probed(form: PyTree, shapes: tuple[PyTree, ...], _in_kernel: bool) -> Units | str:
    """The units, or why the net has none."""
    random = np.random.default_rng(0)
    # Small positive weights saturate no unit, and are in the domain of a root or a logarithm.
    leaves = [np.asarray(random.uniform(0.2, 1, s) / np.prod(s) ** 0.5, t) for s, t in shapes]
    net, x = jax.tree.unflatten(form, leaves)
    first, flat = jax.eval_shape(lambda net: (s := net.first_state(), flattened(s)[0]), net)
    if len(sizes := {leaf.size for leaf in jax.tree.leaves(first)}) != 1:
        return "the arrays of this net's state are not of one size, so they form no units"
    count = sizes.pop()
    program, backward = jax.make_jaxpr(
        lambda net, state, x: jax.vjp(lambda state: _advance(net, state, x), state)[1],
        return_shape=True,
    )(net, flat, x)
    units = Units((flat.size // count, count), program, jax.tree.structure(backward))

    def probe() -> tuple[PyTree, ...]:
        values = random.normal(size=(3, *units.shape)).astype(flat.dtype)
        return (net, random.normal(size=x.shape).astype(x.dtype), *values)

    of_weight, targets, sources = _labels(functools.partial(_slopes, units), probe)
    for path, found in jax.tree.leaves_with_path(of_weight):
        if (found == SEVERAL).any():
            return f"a weight of {jax.tree_util.keystr(path)} acts on several units in one step"
    between = [(t >= 0) & (s >= 0) & (t != s) for t, s in zip(targets, sources, strict=True)]
    units = units._replace(of_weight=of_weight, between=between)
    left = _labels(functools.partial(_remainder, units), probe)
    if ((left != NONE) & (left != np.arange(count))).any():
        return "this net mixes its units by other means than a matrix of weights"
    return units


def _slopes(units: Units, net: Net, x: Array, state: ByUnit, u: ByUnit, v: ByUnit) -> PyTree:
    """Plain and numbered: for the weights' units, and for each factor's target and source."""
    step = Step(x, jnp.sum, net)
    (_, scores), to_weights = jax.vjp(lambda w: step.advance(w, state.ravel()), as_floats(net))
    factors = units.factors(net, state.ravel(), x)

    def by_factor(u: ByUnit, v: ByUnit) -> list[Array]:
        def product(factors: list[Array]) -> Array:
            return (units.pull_back(factors, [False] * len(factors), u, 0 * scores) * v).sum()

        slopes = jax.grad(product, allow_int=True)(factors)
        return [jnp.zeros(a.shape) if a.dtype == jax.dtypes.float0 else a for a in slopes]

    plain, numbered = (to_weights((a.ravel(), 0 * scores))[0] for a in (u, _numbered(u)))
    both = (numbered, by_factor(_numbered(u), v), by_factor(u, _numbered(v)))
    return (plain, by_factor(u, v), by_factor(u, v)), both


def _remainder(units: Units, net: Net, x: Array, state: ByUnit, u: ByUnit, _: ByUnit) -> PyTree:
    """Plain and numbered: what reaches each unit backwards, once the links are cut."""
    factors, residuals = (
        units.factors(net, state.ravel(), x),
        0 * _advance(net, state.ravel(), x)[1],
    )
    return [units.pull_back(factors, units.between, a, residuals) for a in (u, _numbered(u))]


def _numbered(values: ByUnit) -> ByUnit:
    return values * jnp.arange(1, 1 + values.shape[1])[None]


def _labels(slopes: Callable[..., PyTree], probe: Callable[[], PyTree]) -> PyTree:
    """For each value, the unit whose number is the ratio in every probe; or NONE, or SEVERAL."""

    def moments(plain: Array, numbered: Array) -> np.ndarray:
        a, b = (np.nan_to_num(np.asarray(g, complex)) for g in (plain, numbered))
        return np.real([a * a.conj(), a * b.conj(), b * b.conj()])

    def label(sums: np.ndarray) -> np.ndarray:
        aa, ab, bb = sums
        unit = np.round(ab / np.where(aa > 0, aa, 1)).astype(int) - 1
        return np.where(ab**2 >= (1 - 1e-9) * aa * bb, unit, SEVERAL)

    compiled = jax.jit(slopes).lower(*probe()).compile()  # runs at once, even while tracing
    found = (jax.tree.map(moments, *compiled(*probe())) for _ in range(PROBES))
    return jax.tree.map(label, functools.reduce(functools.partial(jax.tree.map, np.add), found))
