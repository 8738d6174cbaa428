"""The task of giving one label to a whole series of measurements."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from tramjax.errors import InputError, check_range
from tramjax.nets.base import Net
from tramjax.nets.series import MAX_STEPS, SeriesNet
from tramjax.nets.weights import MAX_NEURONS
from tramjax.tasks.base import MOST_HIDDEN, Family
from tramjax.tasks.patterns import coded_targets, mean_error
from tramjax.tasks.ragged import Ragged, buckets
from tramjax.tasks.timeseries import MAX_VALUES, Sequences

MAX_CHANNELS = 1024


class Series(Sequences):
    """Sequences that are scored at their last step. `targets` has one step, which holds for all."""

    @property
    def kind(self) -> str:
        return "series"

    @property
    def family(self) -> Family:
        return "samples"

    @property
    def enough_hidden(self) -> int:
        return MOST_HIDDEN

    def error(self, net: Net, key: PRNGKeyArray | None = None) -> Float[Array, ""]:
        """The share of series that get the wrong label."""
        if not isinstance(net, SeriesNet):
            return super().error(net, key)
        answers = net.predict(self.inputs, lengths=self.lengths)
        return mean_error(jax.tree.map(lambda a: a[:, None], answers), self, self.mask[:, None])


def series(
    series: Sequence[ArrayLike] | np.ndarray, labels: ArrayLike, classes: int | None = None
) -> Series:
    """A task from series of any lengths, and a label from 0 to `classes` - 1 for each.

    A series has a value, or a row with a value for each channel, for each step. Give a list of
    arrays, or one array padded with NaN. Channels are best of like size. Two classes get one
    output, which is on for class 1, and more get one each. By default the largest label tells how
    many there are.

    >>> task = series([[0.1, 0.9, 0.2], [0.5, 0.4]], [1, 0])
    >>> task.lengths.tolist(), task.targets.ravel().tolist()
    ([3, 2], [1.0, -1.0])
    """
    labels = np.asarray(labels)
    if labels.shape != (len(series),) or not labels.size:
        raise InputError("give one label for each series, and at least one series")
    targets, groups = _coded(labels, classes)
    return from_series([_steps(values, n) for n, values in enumerate(series)], targets, groups)


def from_series(series: Sequence[np.ndarray], targets: np.ndarray, groups: Sequence[int]) -> Series:
    """From finite arrays of shape (steps, channels), and a row of coded targets for each."""
    if len(widths := {x.shape[1] for x in series}) > 1:
        raise InputError(f"the series have {min(widths)} to {max(widths)} channels: give all alike")
    channels, lengths = widths.pop(), np.array([len(x) for x in series])
    check_range("a series' channels", channels, 1, MAX_CHANNELS)
    check_range("a series' length", int(lengths.max()), 1, MAX_STEPS)
    numbers = buckets(lengths)
    if (size := channels * sum(len(n) * int(lengths[n].max()) for n in numbers)) > MAX_VALUES:
        raise InputError(
            f"the series would hold {size:,} values, and the limit is {MAX_VALUES:,}: "
            "use fewer or shorter ones"
        )

    def padded(chosen: np.ndarray) -> Series:
        steps, ends = np.arange(lengths[chosen].max()), lengths[chosen, None]
        inputs = np.zeros((len(chosen), len(steps), channels), np.float32)
        inputs[steps < ends] = np.vstack([series[n] for n in chosen])
        return Series(
            inputs=jnp.asarray(inputs),
            targets=jnp.asarray(targets[chosen, None], jnp.float32),
            scored=jnp.asarray(steps == ends - 1),
            lengths=jnp.asarray(lengths[chosen], jnp.int32),
            groups=tuple(groups),
            discrete=False,
        )

    return Ragged.of([padded(chosen) for chosen in numbers], numbers)


def _coded(labels: np.ndarray, classes: int | None) -> tuple[np.ndarray, tuple[int, ...]]:
    most = MAX_NEURONS if classes is None else classes
    check_range("classes", most, 2, MAX_NEURONS)
    if labels.dtype.kind not in "biuf" or not np.isin(labels, range(most)).all():
        raise InputError(
            f"labels must be whole numbers from 0 to {most - 1}: "
            "np.unique(labels, return_inverse=True) numbers others"
        )
    count = classes or int(labels.max()) + 1
    return coded_targets(labels[:, None], count if count > 2 else None, real=False)


def _steps(values: ArrayLike, number: int) -> np.ndarray:
    """One series as (steps, channels), without its padding."""
    x = np.asarray(values)
    if x.dtype.kind not in "biuf" or x.ndim not in (1, 2) or not x.size:
        raise InputError(f"series {number} needs a number, or a row of numbers, for each step")
    x = np.where(x, 1, -1) if x.dtype == bool else x
    with np.errstate(over="ignore"):
        x = x.reshape(len(x), -1).astype(np.float32)
    x = x[: len(np.trim_zeros(~np.isnan(x).all(axis=1), "b"))]
    if not (len(x) and np.isfinite(x).all()):
        raise InputError(f"series {number} holds NaN or infinity before its end: fill it in")
    return x
