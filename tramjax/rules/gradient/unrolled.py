"""Rules that work along the trajectory, on any cell: BPTT, and BPTT through sign neurons."""

from collections.abc import Callable
from typing import Any, ClassVar, cast

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray, PyTree

from tramjax.nets.base import Net, drives, run
from tramjax.nets.binary import HORIZON, BinaryNet
from tramjax.nets.leaky import LeakyNet
from tramjax.nets.weights import SequenceNet
from tramjax.records import Tree, static, take
from tramjax.rules.base import Cost, check_stored, sizes_for
from tramjax.rules.defaults import Settings, chosen
from tramjax.rules.gradient.base import (
    CellRule,
    Gradient,
    GradientRule,
    NetType,
    cost_of,
    episodes_of,
)
from tramjax.rules.tram.leaky import Leaky
from tramjax.tasks.base import Episodes, Examples, Loss, LossName, Task, loss_for
from tramjax.tasks.stepwise import Sequences

Route = Callable[[Any, Episodes, Loss], tuple[Array, Net, Cost]]
"""One way to the sum of some episodes' weighted losses, its gradient, and their cost."""


class Unrolled(CellRule):
    """Base of the rules that follow a net along its steps."""

    takes: ClassVar[tuple[str, ...]] = ("patterns", "regression", "sequences", "real sequences")

    steps: int = static(default=12)
    """The length of a pattern's rollout."""
    scored: int = static(default=4)
    """The loss is the mean over this many last steps, which teaches the net to rest."""

    def refusal(self, task: Task) -> str | None:
        return None if isinstance(task, Examples) else super().refusal(task)

    def episodes(self, net: Net, task: Examples, key: PRNGKeyArray | None) -> list[Episodes]:
        self.check_used(task)
        return episodes_of(net, task, self.steps, self.scored, key)

    def along(self, route: Route, net: Net, task: Examples, key: PRNGKeyArray | None) -> Gradient:
        loss, parts = loss_for(task, net, self.loss), self.episodes(net, task, key)
        return mean_gradient(task, parts, [route(net, part, loss) for part in parts])


class Bptt(Unrolled):
    """Backprop through time: autodiff through the whole rollout."""

    tuned_as: ClassVar[str] = "bptt"

    def gradient(self, net: Net, task: Examples, key: PRNGKeyArray | None = None) -> Gradient:
        return self.along(backprop, net, task, key)


def mean_gradient(
    task: Examples, parts: list[Episodes], found: list[tuple[Array, Net, Cost]]
) -> Gradient:
    """That of the mean loss, from the sums over each of a task's parts."""
    total = sum(part.weights.sum() for part in parts)
    value, slope, cost = jax.tree.map(lambda *leaves: sum(leaves[1:], leaves[0]), *found)
    value, slope = jax.tree.map(lambda a: a / jnp.where(total > 0, total, 1), (value, slope))
    return Gradient(weights=slope, loss=value, failed=jnp.zeros(task.count, bool), cost=cost)


def backprop(
    net: Net, episodes: Episodes, loss: Loss, depth: int | None = None
) -> tuple[Array, Net, Cost]:
    steps, scored = episodes.steps, episodes.weights.shape[1]
    check_stored(len(episodes.inputs) * steps * sum(net.sizes[1:]), "the rollouts")
    # No gradient reaches the steps of this lead, so the backward pass leaves them out.
    lead = 0 if depth is None else min(steps - scored, max(steps - depth, 0))

    def scores_of(net: Net, inputs: Array, state: PyTree) -> Array:
        if depth is None:
            return net.unroll(inputs, steps, state)
        driven = drives(net, inputs, steps)
        if lead:
            state = run(*lax.stop_gradient((net, state, take(driven, slice(lead)))))[0]
        cut = depth if steps - lead > depth else None
        return run(net, state, take(driven, slice(lead, None)), cut)[1]

    def total(net: Net) -> Array:
        starts = episodes.start(net.first_state())
        examples = (episodes.inputs, starts, at_each(episodes.targets, scored))

        def losses_of(inputs: Array, start: PyTree, targets: PyTree) -> Array:
            return jax.vmap(loss)(scores_of(net, inputs, start)[-scored:], targets)

        losses = each_example(losses_of, *examples)
        return jnp.where(episodes.weights > 0, episodes.weights * losses, 0).sum()

    value, slope = jax.value_and_grad(total)(net)
    back = episodes.lengths - lead
    return value, slope, cost_of(net, episodes.mask, episodes.lengths + back, back)


def each_example(function: Callable[..., Tree], *examples: PyTree) -> Tree:
    """`vmap`, but not over a batch of one, in which XLA would copy each product's operands."""
    if len(jax.tree.leaves(examples)[0]) > 1:
        return jax.vmap(function)(*examples)
    return jax.tree.map(lambda a: a[None], function(*take(examples, 0)))


def at_each(tree: PyTree, steps: int) -> PyTree:
    """Arrays with a row for each example, filled out to this many last steps."""

    def filled(a: Array) -> Array:
        return jnp.concatenate([jnp.repeat(a[:, :1], steps - a.shape[1], axis=1), a], axis=1)

    return jax.tree.map(filled, tree)


_SCALES = ("input_scale", "recurrent_scale", "self_weight")


def _is_measured(task: Examples) -> bool:
    return task.kind in ("sequences", "real sequences") and getattr(task, "measured", False)


class StraightThrough(GradientRule):
    """Today's way to train TRAM's binary net: backprop with a surrogate slope.

    For a net that settles, the loss is taken at the last two steps. A softplus of every neuron's
    last field against its previous value is added, which asks for a stable state.
    """

    takes: ClassVar[tuple[str, ...]] = ("patterns", "regression", "sequences", "real sequences")

    steps: int = static(default=6)
    """The length of the rollout."""
    stability: float | None = None
    """The weight of the loss on the last step's changes."""
    horizon: int = static(default=HORIZON)
    """The most steps that a pattern may take to settle."""
    loss: LossName | Loss | None = static(default=None)
    """squared, cross-entropy, or a function of one step's scores and targets."""
    needs: ClassVar[str | None] = "sign neurons"
    tuned_as: ClassVar[str] = "straight-through"

    def refusal(self, task: Task) -> str | None:
        return None if isinstance(task, Examples) else super().refusal(task)

    def net_type(self, task: Examples) -> NetType:
        if task.settles:
            return BinaryNet, {"horizon": self.horizon}
        return (LeakyNet, {}) if _is_measured(task) else (SequenceNet, {"activation": "sign"})

    def new_net(self, key: PRNGKeyArray, task: Examples) -> Net:
        if not _is_measured(task):
            return super().new_net(key, task)
        measured = cast(Sequences, task)
        return Leaky.tuned(measured, sizes_for(task, self.hidden).hidden).new_net(key, measured)

    def check_used(self, task: Examples) -> None:
        super().check_used(task)
        if _is_measured(task):
            self._refuse(
                _SCALES, "not for measured sequences, on which the net is TRAM's leaky one"
            )

    def _defaults(self, task: Examples) -> Settings:
        idle = _SCALES if _is_measured(task) else ()
        return {name: value for name, value in super()._defaults(task).items() if name not in idle}

    def gradient(self, net: Net, task: Examples, key: PRNGKeyArray | None = None) -> Gradient:
        route: Route = self.options(task)._to_rest if task.settles else backprop
        loss, parts = loss_for(task, net, self.loss), episodes_of(net, task, self.steps, 1, key)
        return mean_gradient(task, parts, [route(net, part, loss) for part in parts])

    def _to_rest(self, net: BinaryNet, episodes: Episodes, loss: Loss) -> tuple[Array, Net, Cost]:
        check_stored(len(episodes.inputs) * self.steps * net.bias.size, "the rollouts")

        def one(net: BinaryNet, start: Array, x: Array, y: Array) -> Array:
            before, scores = run(net, start, drives(net, x, self.steps - 1))
            field = net.field(before, x[0])
            last_two = [*scores[-1:], field[net.hidden :]]
            wrong = sum(loss(scores, y[0]) for scores in last_two) / len(last_two)
            return wrong + chosen(self.stability) * jax.nn.softplus(-before * field).mean()

        def total(net: BinaryNet) -> Array:
            examples = episodes.start(net.first_state()), episodes.inputs, episodes.targets
            return (episodes.weights[:, 0] * jax.vmap(one, (None, 0, 0, 0))(net, *examples)).sum()

        value, slope = jax.value_and_grad(total)(net)
        return value, slope, cost_of(net, episodes.mask, 2 * self.steps, self.steps)
