"""The stages that give every pattern its target trajectory, put together."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from tramjax import draws
from tramjax.arrays import branch, map_patterns, sum_rows, tally
from tramjax.nets.binary import BinaryNet, Input, Trajectory, settle
from tramjax.rules.base import Cost
from tramjax.rules.tram.options import Options
from tramjax.rules.tram.paper.stable_state import define_stable_state, place_stable_state
from tramjax.rules.tram.paper.trajectory import modify_trajectory, select_neurons, trial_pass
from tramjax.tasks.patterns import Patterns


def is_right(
    net: BinaryNet, x: Input, y: Float[Array, " outputs"], actual: Trajectory, options: Options
) -> Bool[Array, ""]:
    """Whether the whole state is stable, and every output right by the margin."""
    right = actual.stable & (actual.endpoint[net.hidden :] == y).all()
    if not options.strict_margin:
        return right
    return right & (net.field(actual.endpoint, x)[net.hidden :] * y >= options.margin).all()


def define_targets(
    key: PRNGKeyArray, net: BinaryNet, task: Patterns, options: Options
) -> tuple[Trajectory, Bool[Array, " patterns"], Cost]:
    """Each pattern's target trajectory, which patterns were wrong, and the work done.

    A right pattern's target is its actual trajectory.
    """

    def stable_target(pattern: tuple[Array, ...]) -> tuple[Trajectory, Array, Array, Array]:
        index, x, y, counts = pattern

        def run() -> tuple[Trajectory, Array, Array, Array]:
            actual = settle(net, x)
            wrong = ~is_right(net, x, y, actual, options)

            def correct() -> tuple[Trajectory, Array]:
                stable, rounds = define_stable_state(net, x, y, actual.endpoint, options)
                return place_stable_state(
                    draws.subkey(key, index), net, actual, stable, options
                ), rounds

            target, rounds = branch(wrong, correct, lambda: (actual, jnp.int32(0)))
            return target, wrong, rounds, actual.end + 1 + 2 * wrong * (rounds + 1)

        return branch(counts, run, lambda: jax.tree.map(jnp.zeros_like, jax.eval_shape(run)))

    patterns = (jnp.arange(len(task.inputs), dtype=jnp.int32), task.inputs, task.targets, task.mask)
    targets, wrong, changed, passes = map_patterns(stable_target, patterns)
    if options.selected:
        walked = jnp.where(wrong, targets.end, 0)  # an end of 0 leaves nothing to walk back over
        modified, flipped = _modify_all(net, task.inputs, targets.replace(end=walked), options)
        targets = modified.replace(end=targets.end)
        changed, passes = changed + flipped, passes + 4 * wrong * (walked - 1)
    updates = jnp.float32(tally(passes)) * net.bias.size
    return targets, wrong, Cost(learning_steps=tally(changed), neuron_updates=updates)


def _modify_all(
    net: BinaryNet, inputs: Array, targets: Trajectory, options: Options
) -> tuple[Trajectory, Array]:
    if options.trial_rank == "pattern":
        trial = map_patterns(lambda p: trial_pass(net, p[0], p[1], options), (inputs, targets))
    else:
        together = jax.vmap(
            lambda x, t: trial_pass(net, x, t, options, "pattern"), axis_name="pattern"
        )
        trial = together(inputs, targets)
    gain, activation = trial
    selected = select_neurons(net, sum_rows(gain), sum_rows(activation), options)
    return map_patterns(
        lambda p: modify_trajectory(net, p[0], p[1], selected, options), (inputs, targets)
    )
