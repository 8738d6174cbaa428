"""Tasks that draw new examples in each iteration, and targets that are probabilities."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from tramjax import draws
from tramjax.errors import InputError, check_range
from tramjax.nets.answers import Prediction
from tramjax.nets.base import Net
from tramjax.records import Record, static
from tramjax.tasks.base import Examples, cross_entropy
from tramjax.tasks.stepwise import MAX_VALUES, Sequences
from tramjax.tasks.stepwise import sequences as from_sequences

Draw = Callable[[PRNGKeyArray], Examples]
LEAST_PROBABILITY = 1e-3


class _Fresh(Record):
    """A mixin for a task's own class, so that every rule still recognises the task."""

    draw: Draw = static()
    is_fresh: ClassVar[bool] = True

    def training_set(self, key: PRNGKeyArray, net: Net | None = None) -> Examples:
        """Draw new examples. Settings that traced arrays can't show come from the first draw."""
        new = self.draw(key)
        known = {name: getattr(self, name) for name in {"discrete", "duration"} & vars(new).keys()}
        return renewed_by(self.draw, new.replace(**known))


@functools.cache
def _fresh_class(kind: Any) -> type:
    return type(f"Fresh{kind.__name__}", (_Fresh, kind), {"__module__": __name__})


@dataclasses.dataclass(frozen=True)
class _Call:
    """A call like `functools.partial`, except that equal calls share their compiled code."""

    function: Callable[..., Examples]
    settings: tuple[Any, ...]

    def __call__(self, key: PRNGKeyArray) -> Examples:
        return self.function(key, *self.settings)


def fresh(
    function: Callable[[PRNGKeyArray], Examples | tuple[Array, Array]],
    *,
    classes: int | None = None,
    real: bool = False,
    seed: int = 0,
) -> Examples:
    """Return a task that calls `function(key)` for new examples in each iteration.

    The function is traced, so it draws with `jax.random`. It returns a task of `arrays`,
    `sequences` or `probabilities`; or the inputs and targets for `sequences`, which `classes` and
    `real` then describe. Nets are scored on one more draw, from `seed`, that no run trains on.

    >>> def delayed(key):
    ...     x = jax.random.normal(key, (4, 20, 1))
    ...     return x, jnp.roll(x, 1, axis=1).at[:, 0].set(jnp.nan)
    >>> fresh(delayed, real=True).inputs.shape
    (4, 20, 1)
    """
    if not callable(function):
        raise InputError("fresh takes a function from a key to new examples")
    draw, key = _Call(_examples, (function, classes, real)), jax.random.key(seed)
    first = draw(key)
    try:
        jax.eval_shape(draw, key)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise InputError(
            "fresh calls its function inside compiled code: draw with jax.random and jax.numpy, "
            "in arrays of a fixed shape"
        ) from error
    return renewed_by(draw, first)


def renewed_by(draw: Draw, first: Examples) -> Examples:
    """Return the task `first`, with a new one from `draw` as each training set."""
    return _fresh_class(cast(Any, type(first)))(**vars(first), draw=draw)


def _examples(
    key: PRNGKeyArray, function: Callable[..., Any], classes: int | None, real: bool
) -> Examples:
    made = function(key)
    if isinstance(made, tuple | list) and len(made) == 2:
        return from_sequences(*made, classes=classes, real=real)
    if not isinstance(made, Examples) or isinstance(made, _Fresh):
        raise InputError("fresh's function must return inputs and targets, or a task made of them")
    if classes or real:
        raise InputError("this function returns a task, so give `classes` or `real` to that")
    return made


class Probabilities(Sequences):
    """Each target is the probability that its output is on. The error is the cross-entropy.

    If `real`, the scores are to be those probabilities. Otherwise they are logits, and a target p
    is kept as 2 p - 1, between the two values of a bit.
    """

    measure: ClassVar[str] = "cross-entropy"
    enough_hidden: ClassVar[int] = 32

    @property
    def kind(self) -> str:
        return super().kind if self.real else "probabilities"

    def answer_errors(self, prediction: Prediction, targets: Array) -> Array:
        """Return the nats per output. A real score is clipped to within 0.001 of 0 and 1."""
        logits = prediction.scores
        if self.real:
            clipped = logits.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
            logits, targets = jax.scipy.special.logit(clipped), 2 * targets - 1
        entropy = functools.partial(cross_entropy, groups=self.groups)
        return jax.vmap(jax.vmap(entropy))(logits, targets) / len(self.groups)

    answer_losses = answer_errors


def probabilities(
    inputs: Sequence[ArrayLike] | Array | np.ndarray,
    targets: Sequence[ArrayLike] | Array | np.ndarray,
    *,
    real: bool = False,
) -> Sequences:
    """Return a task as `sequences` does, for targets from 0 to 1. Its error is the cross-entropy.

    A net's scores are logits, and gradient rules lower the cross-entropy. With `real=True` the
    scores are the probabilities themselves, fitted by squared error, which TRAM and FORCE need.
    """
    task = from_sequences(inputs, targets, real=True)

    def converted(part: Sequences) -> Probabilities:
        p = part.targets
        if not isinstance(p, jax.core.Tracer) and not 0 <= np.min(p) <= np.max(p) <= 1:
            raise InputError("probabilities must be from 0 to 1")
        return Probabilities(**vars(part)).replace(real=real, targets=p if real else 2 * p - 1)

    parts = tuple(map(converted, task.parts))
    return task.replace(buckets=parts) if len(parts) > 1 else parts[0]


def add(
    *,
    lags: tuple[int, int] = (6, 10),
    length: int = 1000,
    sequences: int = 1,
    real: bool = True,
    seed: int = 0,
) -> Sequences:
    """Return the Add task of Marschall, Cho and Savin (2020), in fresh streams of random bits.

    The target is the probability 0.5 + 0.5 x(t - 6) - 0.25 x(t - 10). Its cross-entropy is at least
    0.662 for a net that knows neither lag, 0.519 with the first, and 0.454 with both. With
    `real=False` the scores are logits, as in that paper: see `probabilities`.
    """
    first, second = lags
    check_range("a lag", min(lags), 0)
    check_range("length", length, max(lags) + 1)
    _check_size(sequences, length, 2)
    return cast(Sequences, fresh(_Call(_add, (first, second, length, sequences, real)), seed=seed))


def _add(
    key: PRNGKeyArray, first: int, second: int, length: int, count: int, real: bool
) -> Examples:
    on = draws.uniform(key, (count, length, 1)) >= 0
    p = 0.5 + 0.5 * jnp.roll(on, first, axis=1) - 0.25 * jnp.roll(on, second, axis=1)
    return probabilities(on, p.at[:, : max(first, second)].set(jnp.nan), real=real)


def adding(*, length: int = 50, sequences: int = 64, seed: int = 0) -> Examples:
    """Return the adding problem (Hochreiter and Schmidhuber 1997), in fresh sequences.

    One input is a number from 0 to 1, and the other marks one step in each half. The last step's
    target is the sum of the two marked numbers. Always answering 1 has a squared error of 1/6.
    """
    check_range("length", length, 2)
    _check_size(sequences, length, 3)
    return fresh(_Call(_adding, (length, sequences)), seed=seed)


def _adding(key: PRNGKeyArray, length: int, count: int) -> Examples:
    for_values, for_markers = jax.random.split(key)
    values, half = jax.random.uniform(for_values, (count, length), jnp.float32), length // 2
    low, high = jnp.array([[0, half]]), jnp.array([[half, length]])
    places = jax.random.randint(for_markers, (count, 2), low, high, jnp.int32)
    markers = jax.nn.one_hot(places, length, dtype=jnp.float32).sum(axis=1)
    targets = jnp.full((count, length), jnp.nan).at[:, -1].set((values * markers).sum(axis=1))
    return from_sequences(jnp.stack([values, markers], axis=2), targets, real=True)


def copy(
    *, delay: int = 10, length: int = 5, symbols: int = 8, sequences: int = 64, seed: int = 0
) -> Examples:
    """Return the copy task, drawn fresh: `length` symbols, `delay` blanks, and a cue to repeat.

    There is an input for each symbol, one for the blank and one for the cue. Only the `length`
    steps after the cue have targets.
    """
    check_range("delay", delay, 0)
    check_range("length", length, 1)
    check_range("symbols", symbols, 2, 1024)
    _check_size(sequences, 2 * length + delay + 1, 2 * symbols + 2)
    return fresh(_Call(_copy, (delay, length, symbols, sequences)), seed=seed)


def _copy(key: PRNGKeyArray, delay: int, length: int, symbols: int, count: int) -> Examples:
    shown = jax.random.randint(key, (count, length), 0, symbols, jnp.int32)
    tokens = jnp.pad(shown, ((0, 0), (0, delay + 1 + length)), constant_values=symbols)
    tokens = tokens.at[:, length + delay].set(symbols + 1)
    targets = jnp.full(tokens.shape, jnp.nan).at[:, -length:].set(shown)
    inputs = jax.nn.one_hot(tokens, symbols + 2, dtype=jnp.float32)
    return from_sequences(inputs, targets, classes=symbols)


def _check_size(sequences: int, length: int, width: int) -> None:
    check_range("sequences", sequences, 1)
    check_range("the number of values in one draw", sequences * length * width, 1, MAX_VALUES)
