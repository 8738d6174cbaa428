"""The scores of a comparison's nets on the test set."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.nets.base import Net
from tramjax.tasks.base import Examples, Task, weighted_mean
from tramjax.training.driver import TaskSource, stream_of, task_of
from tramjax.training.seeds import Runs

SCORES = ("held_out_error", "held_out_loss", "last_held_out_error", "last_held_out_loss")
FEWEST_CLUSTERS = 20
"""Fewer sequences than this are cut into windows, to estimate the standard error of their mean."""


def held_out_columns(
    runs: Runs, task: TaskSource, validation: Task | None, test: Task | None
) -> dict[str, np.ndarray]:
    """Return each run's `SCORES` with their standard errors, and the steps of data it was given."""
    source = jax.tree_util.Partial(task) if callable(task) else task
    nets = runs.results.net, runs.results.last
    found, steps = (np.array(a, float) for a in _scores(source, validation, test, runs.seeds, nets))
    found[~np.isfinite(runs.results.last_error), 2:] = np.nan  # its weights are not finite
    columns = dict(zip(SCORES, found[..., 0].T, strict=True))
    if test is not None:  # seeds that draw their own test sets show the draw in their spread
        columns |= {f"{name}_se": found[:, n, 1] for n, name in enumerate(SCORES)}
    return columns | {"steps": np.asarray(runs.results.iterations) * steps}


@jax.jit
def _scores(
    task: TaskSource, validation: Task | None, test: Task | None, seeds: Array, nets: PyTree
) -> tuple[Array, Array]:
    def one(run: PyTree) -> tuple[Array, Array]:
        seed, (best, last) = run
        own, key = task_of(jax.random.key(seed), task), stream_of(jax.random.key(seed), "test")
        steps = own.total_steps if isinstance(own, Examples) else np.nan
        fresh = (t.training_set(key, best) for t in (validation, own) if t and t.is_fresh)
        if (examples := test or next(fresh, None)) is None:
            return jnp.full((len(SCORES), 2), np.nan), jnp.float32(steps)
        scores = [_scored(examples, net, draws.subkey(key, 1)) for net in (best, last)]
        return jnp.vstack(scores), jnp.float32(steps)

    return jax.lax.map(one, (seeds, nets))


def _scored(task: Task, net: Net, key: PRNGKeyArray) -> Array:
    """Return a row for the error and one for the loss, each with its standard error."""
    if not isinstance(task, Examples):
        return jnp.array([[task.error(net, key), np.nan], [np.nan, np.nan]])
    values, counts, clusters = [], [], []
    for index, part in enumerate(task.parts):
        prediction, targets, count = part.answers(net, key)
        each = part.answer_errors(prediction, targets), part.answer_losses(prediction, targets)
        values.append(jnp.float32(jnp.stack(each)).reshape(2, -1))
        counts.append(jnp.float32(count).ravel())
        clusters.append(_clusters(part, count.size, sum(p.count for p in task.parts[:index]), task))
    weights = jnp.concatenate(counts)
    numbers = jnp.unique(jnp.concatenate(clusters), return_inverse=True, size=weights.size)[1]

    def mean_and_error(values: Array) -> Array:
        """Return the mean and its standard error, summing each cluster's correlated residuals."""
        mean = weighted_mean(values, weights)
        residuals = jnp.where(weights > 0, weights * (values - mean), 0)
        sums = jax.ops.segment_sum(residuals, numbers, weights.size)
        return jnp.array([mean, jnp.linalg.norm(sums) / weights.sum()])

    error, loss = jax.vmap(mean_and_error)(jnp.hstack(values))
    has_loss = task.head.real or net.smooth  # a sign neuron's field is no logit
    return jnp.stack([error.at[0].set(task.error(net, key)), loss if has_loss else loss * np.nan])


def _clusters(part: Examples, answers: int, first: int, whole: Examples) -> Array:
    """Return a number for each answer, which it shares with the others of its group or sequence."""
    examples = first + jnp.arange(part.count) if part.group_ids is None else part.group_ids
    steps, pieces = answers // part.count, -(-FEWEST_CLUSTERS // whole.count)
    return (examples[:, None] * pieces + (np.arange(steps) * pieces // steps)[None]).ravel()
