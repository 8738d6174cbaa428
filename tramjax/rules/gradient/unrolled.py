"""Rules that work along the trajectory, on any cell: BPTT, and BPTT through sign neurons."""

from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray, PyTree

from tramjax.nets.base import Net, drives, run
from tramjax.nets.binary import HORIZON, BinaryNet
from tramjax.nets.leaky import LeakyNet
from tramjax.nets.weights import SequenceNet
from tramjax.records import Tree, as_floats, static, take
from tramjax.rules.base import TUNED, Cost, Settings, check_stored
from tramjax.rules.first_net import SCALES, SMOOTH_ONLY
from tramjax.rules.gradient.base import Gradient, GradientRule, cost_of, episodes_of
from tramjax.rules.tram.leaky import TramSignals
from tramjax.tasks.base import Episodes, Examples, Loss, LossName, Task, loss_for

ANY_EXAMPLES = ("patterns", "regression", "sequences", "real sequences")

Route = Callable[[Any, Episodes, Loss], tuple[Array, Net, Cost]]
"""A function that returns the sum of some episodes' weighted losses, its gradient and the cost."""


class Bptt(GradientRule):
    """Backprop through time: autodiff through all the steps."""

    steps: int = static(default=12)
    """The number of steps for which a pattern is run."""
    scored: int = static(default=4)
    """The loss is the mean over this many last steps, which teaches the net to rest."""
    loss: LossName | Loss | None = static(default=None)
    """squared, cross-entropy, or a function of one step's scores and targets."""
    takes: ClassVar[tuple[str, ...]] = ANY_EXAMPLES
    tuned_as: ClassVar[str] = "bptt"

    def refusal(self, task: Task) -> str | None:
        return None if isinstance(task, Examples) else super().refusal(task)

    def gradient(self, net: Net, task: Examples, key: PRNGKeyArray | None = None) -> Gradient:
        self.options(task)  # which refuses settings that this task has no use for
        parts = episodes_of(net, task, self.steps, self.scored, key)
        return mean_gradient(backprop, net, task, parts, self.loss)


def mean_gradient(
    route: Route, net: Net, task: Examples, parts: list[Episodes], loss: LossName | Loss | None
) -> Gradient:
    """Return the gradient of the mean loss, from the sums over each of a task's parts."""
    found = [route(net, part, loss_for(task, net, loss)) for part in parts]
    total = sum(part.weights.sum() for part in parts)
    value, gradient, cost = jax.tree.map(lambda *leaves: sum(leaves[1:], leaves[0]), *found)
    value, gradient = jax.tree.map(lambda a: a / jnp.where(total > 0, total, 1), (value, gradient))
    return Gradient(weights=gradient, loss=value, failed=jnp.zeros(task.count, bool), cost=cost)


def backprop(
    net: Net, episodes: Episodes, loss: Loss, depth: int | None = None
) -> tuple[Array, Net, Cost]:
    """Return the summed loss, its gradient and the cost. A `depth` truncates the backward pass."""
    steps, scored = episodes.steps, episodes.weights.shape[1]
    check_stored(len(episodes.inputs) * steps * sum(net.sizes[1:]), "the unrolled states")
    # No gradient reaches the first `lead` steps, so the backward pass leaves them out.
    lead = 0 if depth is None else min(steps - scored, max(steps - depth, 0))

    def scores_of(net: Net, inputs: Array, state: PyTree) -> Array:
        if depth is None:
            return net.unroll(inputs, steps, state)
        driven = drives(net, inputs, steps)
        if lead:
            state = run(*lax.stop_gradient((net, state, take(driven, slice(lead)))))[0]
        cut = depth if steps - lead > depth else None
        return run(net, state, take(driven, slice(lead, None)), cut)[1]

    def total(weights: Net) -> Array:
        trial = net.with_weights(weights)
        starts = episodes.start(trial.first_state())
        examples = (episodes.inputs, starts, at_each(episodes.targets, scored))

        def losses_of(inputs: Array, start: PyTree, targets: PyTree) -> Array:
            return jax.vmap(loss)(scores_of(trial, inputs, start)[-scored:], targets)

        losses = each_example(losses_of, *examples)
        return jnp.where(episodes.weights > 0, episodes.weights * losses, 0).sum()

    value, gradient = jax.value_and_grad(total)(as_floats(net))
    back = episodes.lengths - lead
    return value, gradient, cost_of(net, episodes.mask, episodes.lengths + back, back)


def each_example(function: Callable[..., Tree], *examples: PyTree) -> Tree:
    """Apply `vmap`, except to a batch of one, where XLA would copy each product's operands."""
    if len(jax.tree.leaves(examples)[0]) > 1:
        return jax.vmap(function)(*examples)
    return jax.tree.map(lambda a: a[None], function(*take(examples, 0)))


def at_each(tree: PyTree, steps: int) -> PyTree:
    """Pad each array's step axis at the front to `steps` steps, by repeating its first step."""

    def filled(a: Array) -> Array:
        return jnp.concatenate([jnp.repeat(a[:, :1], steps - a.shape[1], axis=1), a], axis=1)

    return jax.tree.map(filled, tree)


class StraightThrough(GradientRule):
    """Today's way to train TRAM's binary net: backprop with a surrogate gradient.

    For a net that settles, the loss is taken at the last two steps. A softplus of every neuron's
    last field against its previous value is added, which asks for a stable state.
    """

    takes: ClassVar[tuple[str, ...]] = ANY_EXAMPLES
    lacks: ClassVar[tuple[str, ...]] = SMOOTH_ONLY

    steps: int = static(default=6)
    """The number of steps for which a pattern is run."""
    stability: float = TUNED
    """The weight of the loss on the last step's changes."""
    horizon: int = static(default=HORIZON)
    """The most steps that a pattern may take to settle."""
    loss: LossName | Loss | None = static(default=None)
    """squared, cross-entropy, or a function of one step's scores and targets."""
    needs: ClassVar[str | None] = "sign neurons"
    tuned_as: ClassVar[str] = "straight-through"

    def refusal(self, task: Task) -> str | None:
        return None if isinstance(task, Examples) else super().refusal(task)

    def net_type(self, task: Examples) -> tuple[type[Net], Settings]:
        if task.settles:
            return BinaryNet, {"horizon": self.horizon}
        return LeakyNet if task.family == "streams" else SequenceNet, {}

    def new_net(self, key: PRNGKeyArray, task: Any) -> Net:
        if task.family != "streams":
            return super().new_net(key, task)
        return TramSignals().sized(self.hidden).options(task).new_net(key, task)

    def unused(self, task: Examples | None) -> dict[str, str]:
        idle = SCALES if task is not None and task.family == "streams" else ()
        reason = "not for measured sequences, on which the net is TRAM's leaky one"
        return super().unused(task) | dict.fromkeys(idle, reason)

    def gradient(self, net: Net, task: Examples, key: PRNGKeyArray | None = None) -> Gradient:
        route: Route = self.options(task)._to_rest if task.settles else backprop
        parts = episodes_of(net, task, self.steps, 1, key)
        return mean_gradient(route, net, task, parts, self.loss)

    def _to_rest(self, net: BinaryNet, episodes: Episodes, loss: Loss) -> tuple[Array, Net, Cost]:
        check_stored(len(episodes.inputs) * self.steps * net.bias.size, "the unrolled states")

        def one(net: BinaryNet, start: Array, x: Array, y: Array) -> Array:
            before, scores = run(net, start, drives(net, x, self.steps - 1))
            field = net.field(before, x[0])
            last_two = [*scores[-1:], field[net.hidden :]]
            wrong = sum(loss(scores, y[0]) for scores in last_two) / len(last_two)
            return wrong + self.stability * jax.nn.softplus(-before * field).mean()

        def total(net: BinaryNet) -> Array:
            examples = episodes.start(net.first_state()), episodes.inputs, episodes.targets
            return (episodes.weights[:, 0] * jax.vmap(one, (None, 0, 0, 0))(net, *examples)).sum()

        value, gradient = jax.value_and_grad(total)(net)
        return value, gradient, cost_of(net, episodes.mask, 2 * self.steps, self.steps)
