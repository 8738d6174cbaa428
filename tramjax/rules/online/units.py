"""Which layers a net's state has, and which unit each weight acts on, found from its step alone.

A layer is some arrays of the state, and a unit is one place in each: an LSTM's has its c and its h.
Let g(u) be the gradient of u . F in some value, where u covers one layer. If that value acts on
unit i alone, then numbering the units, as g(u * numbers), multiplies g by i's number, whatever u
and the state are. If not, the ratio varies.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jaxtyping import Array, ArrayLike, PyTree

from tramjax.errors import InputError
from tramjax.execution import in_kernel
from tramjax.nets.base import Net, Scores
from tramjax.records import as_floats, flattened
from tramjax.rules.online.loop import State, Step

NONE, SEVERAL = -1, -2
PROBES = 24
"""How many random states to try, since a unit such as a ReLU may be silent in some."""
RATIO_TOLERANCE = 1e-9

Layer = list[slice]
"""The slices of the state that hold a layer's arrays."""


class Units(NamedTuple):
    program: ClosedJaxpr
    """The program that computes the backward pass's factors: weight matrices, slopes and gates."""
    form: PyTree
    """The pytree structure that rebuilds the backward pass from its factors."""
    layers: Sequence[Layer] = ()
    of_weight: PyTree = None
    """A net that holds each weight's unit; NONE if it acts on no state, and else SEVERAL."""
    home: PyTree = None
    """A net that holds the layer of that unit, or NONE."""
    between: Sequence[np.ndarray] = ()
    """Flags on the factors that link one unit to another of its layer."""
    recurrent: Sequence[np.ndarray] = ()
    """Flags like `between`, which also cover the diagonals of those matrices."""
    exact: Sequence[int] = ()
    """The layers that have no such links, and that no other layer reads."""

    @property
    def depth(self) -> int:
        """The most values that a unit has."""
        return max(map(len, self.layers))

    def factors(self, net: Net, state: State, x: Array) -> list[Array]:
        return jaxpr_as_fun(self.program)(*jax.tree.leaves((net, state, x)))

    def pull_back(
        self, factors: list[Array], cut: Sequence[ArrayLike], errors: State, residuals: Scores
    ) -> State:
        """Run the backward pass to the state before the step, with the `cut` factors set to 0."""
        pairs = zip(factors, cut, strict=True)
        kept = [jnp.where(flags, jnp.zeros_like(factor), factor) for factor, flags in pairs]
        return jax.tree.unflatten(self.form, kept)((errors, residuals))[0]


def units_of(net: Net, x: Array, rule: str) -> Units:
    """Return the net's units, which depend only on the shapes and are cached by them."""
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
    """Return the value of each weight's unit, in a shape that broadcasts to the weights."""
    for axis in range(units.ndim):
        shared = units.max(axis, keepdims=True)
        if ((units == shared) | (units < 0)).all():
            units = shared
    if np.array_equal(units.ravel(), np.arange(len(values))):  # the usual case needs no gather
        return values.reshape(units.shape)
    return values[units.clip(0, len(values) - 1)]


def _advance(net: Net, state: State, x: Array) -> tuple[State, Scores]:
    return Step(x, jnp.sum, net).advance(net, state)


@functools.lru_cache(64)
def _probed(form: PyTree, shapes: tuple[PyTree, ...], _in_kernel: bool) -> Units | str:
    """Return the net's units, or the reason why it has none."""
    random = np.random.default_rng(0)
    # Small positive weights saturate no unit, and are in the domain of a root or a logarithm.
    leaves = [np.asarray(random.uniform(0.2, 1, s) / np.prod(s) ** 0.5, t) for s, t in shapes]
    net, x = jax.tree.unflatten(form, leaves)
    first, flat = jax.eval_shape(lambda net: (s := net.first_state(), flattened(s)[0]), net)
    program, backward = jax.make_jaxpr(
        lambda net, state, x: jax.vjp(lambda state: _advance(net, state, x), state)[1],
        return_shape=True,
    )(net, flat, x)
    units = Units(program, jax.tree.structure(backward))
    sizes = [a.size for a in jax.tree.leaves(first) for _ in range(1 + jnp.iscomplexobj(a))]
    parts = [slice(end - size, end) for end, size in zip(np.cumsum(sizes), sizes, strict=True)]
    numbers = np.concatenate([np.arange(size) for size in sizes])

    def covers(layer: Layer) -> np.ndarray:
        return np.isin(np.arange(flat.size), np.r_[*layer])

    def probe(layer: Layer) -> tuple[PyTree, ...]:
        """Return a net, an input, a state, and two vectors on the layer, plain and numbered."""
        u, v = random.normal(size=(2, flat.size)) * covers(layer)
        values = [random.normal(size=flat.size), u, u * (1 + numbers), v, v * (1 + numbers)]
        return net, random.normal(size=x.shape).astype(x.dtype), *np.array(values, flat.dtype)

    labels = _labeller(functools.partial(_gradients, units), probe, parts)
    layers = _layers(parts, [labels([part])[:2] for part in parts], numbers)
    weights, sources, *ends = zip(*map(labels, layers), strict=True)
    # For each factor, these have a row for each layer.
    targets, origins = ([np.stack(each) for each in zip(*end, strict=True)] for end in ends)
    inner = [(t >= 0) & (s >= 0) for t, s in zip(targets, origins, strict=True)]
    links = [flags & (t != s) for flags, t, s in zip(inner, targets, origins, strict=True)]
    is_linked = [flags.any(axis=tuple(range(1, flags.ndim))) for flags in links]
    units = units._replace(
        layers=layers,
        of_weight=jax.tree.map(lambda *found: _home(found)[0], *weights),
        home=jax.tree.map(lambda *found: _home(found)[1], *weights),
        between=[flags.any(axis=0) for flags in links],
        recurrent=[flags[rows].any(axis=0) for flags, rows in zip(inner, is_linked, strict=True)],
    )
    remainder, exact = _labeller(functools.partial(_remainder, units), probe, parts), []
    for number, layer in enumerate(layers):
        left, own = remainder(layer), covers(layer)
        if ((left != NONE) & (left != numbers) & own).any():
            return "this net mixes its units by other means than a matrix of weights"
        others = [n for n in range(len(layers)) if n != number]
        is_read = any((sources[n][own] != NONE).any() for n in others)
        if not is_read and not any(flags[number] for flags in is_linked):
            exact.append(number)
    return units._replace(exact=exact)


def _layers(parts: Layer, found: list[PyTree], numbers: np.ndarray) -> list[Layer]:
    """Group the arrays of the state into layers, the widest first.

    Two arrays of one size share a layer if a weight has a unit in both, or if each unit of one
    reads only its own place in the other. `found` has each array's labels of weights and state.
    """

    def share_layer(a: int, b: int) -> ArrayLike:
        read = found[a][1][parts[b]]
        is_diagonal = (read >= 0).any() and ((read == NONE) | (read == numbers[parts[b]])).all()
        return widths[a] == widths[b] and (is_diagonal or (has_unit[a] & has_unit[b]).any())

    has_unit = [np.concatenate(jax.tree.leaves(labels), axis=None) >= 0 for labels, _ in found]
    widths, places = [part.stop - part.start for part in parts], range(len(parts))
    from scipy.sparse.csgraph import connected_components  # slow to import

    adjacency = np.array([[share_layer(a, b) for b in places] for a in places])
    count, owners = connected_components(adjacency)
    layers = [[parts[place] for place in places if owners[place] == n] for n in range(count)]
    return sorted(layers, key=lambda layer: layer[0].start - layer[0].stop)


def _home(found: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return each weight's unit in the first layer where it has one, and that layer's number."""
    labels = np.stack(found)
    home = np.where((labels >= 0).any(axis=0), (labels >= 0).argmax(axis=0), NONE)
    unit = np.take_along_axis(labels, home[None], axis=0)[0]
    return np.where(home >= 0, unit, labels.min(axis=0)), home


def _gradients(units: Units, net: Net, x: Array, state: State, *vectors: State) -> PyTree:
    """Return plain and numbered gradients: in weights, state, and factors by target and source."""
    step, (u, numbered_u, v, numbered_v) = Step(x, jnp.sum, net), vectors
    (_, scores), pull_back = jax.vjp(step.advance, as_floats(net), state)
    factors = units.factors(net, state, x)

    def by_factor(u: State, v: State) -> list[Array]:
        def product(factors: list[Array]) -> Array:
            return (units.pull_back(factors, [False] * len(factors), u, 0 * scores) * v).sum()

        found = jax.grad(product, allow_int=True)(factors)
        return [jnp.zeros(a.shape) if a.dtype == jax.dtypes.float0 else a for a in found]

    plain = (*pull_back((u, 0 * scores)), by_factor(u, v), by_factor(u, v))
    ends = by_factor(numbered_u, v), by_factor(u, numbered_v)
    return plain, (*pull_back((numbered_u, 0 * scores)), *ends)


def _remainder(units: Units, net: Net, x: Array, state: State, *vectors: State) -> PyTree:
    """Return the plain and numbered gradients that reach each unit once the links are cut."""
    factors, residuals = units.factors(net, state, x), 0 * _advance(net, state, x)[1]
    return [units.pull_back(factors, units.between, u, residuals) for u in vectors[:2]]


def _labeller(gradients: PyTree, probe: PyTree, like: Layer) -> Callable[[Layer], PyTree]:
    """Return a function that labels each value with its unit in a layer, or NONE or SEVERAL.

    A value's unit is the one whose number is the ratio of its two gradients in every probe.
    """

    def moments(plain: Array, numbered: Array) -> np.ndarray:
        a, b = (np.nan_to_num(np.asarray(g, complex)) for g in (plain, numbered))
        return np.real([a * a.conj(), a * b.conj(), b * b.conj()])

    def label(sums: np.ndarray) -> np.ndarray:
        aa, ab, bb = sums
        unit = np.round(ab / np.where(aa > 0, aa, 1)).astype(int) - 1
        return np.where(ab**2 >= (1 - RATIO_TOLERANCE) * aa * bb, unit, SEVERAL)

    def labels(layer: Layer) -> PyTree:
        found = (jax.tree.map(moments, *compiled(*probe(layer))) for _ in range(PROBES))
        return jax.tree.map(label, functools.reduce(functools.partial(jax.tree.map, np.add), found))

    compiled = jax.jit(gradients).lower(*probe(like)).compile()  # runs at once, even while tracing
    return labels
