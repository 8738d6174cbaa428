"""Truncated backprop through time (Williams and Peng 1990).

Each window is run again with the present weights, from `depth` steps before its end. A window that
is longer than that is cut into pieces of `depth` steps.
"""

import functools
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray, PyTree

from tramjax.nets.base import Net, drives, run
from tramjax.records import select, static, take
from tramjax.rules.base import Cost
from tramjax.rules.defaults import DEPTH, chosen
from tramjax.rules.gradient.base import Gradient, cost_of
from tramjax.rules.gradient.unrolled import Unrolled, backprop, each_example
from tramjax.rules.online.loop import Carry, OnlineRule, Window
from tramjax.rules.sizes import check_stored
from tramjax.tasks.base import Episodes, Examples
from tramjax.tasks.losses import Loss


class TruncatedBptt(OnlineRule):
    """Backprop through the last few steps of the rollout, or through each few of a sequence."""

    takes: ClassVar[tuple[str, ...]] = Unrolled.takes

    depth: int = static(default=DEPTH)
    """How many steps back."""
    tuned_as: ClassVar[str] = "truncated-bptt"

    def gradient(self, net: Net, task: Examples, key: PRNGKeyArray | None = None) -> Gradient:
        rule = self.options(task)
        if rule._is_online(task):
            return OnlineRule.gradient(rule, net, task, key)
        return self.along(functools.partial(backprop, depth=self.depth), net, task, key)

    def begin(self, net: Net, episodes: Episodes) -> Carry:
        """The trace is the inputs that are shown again, and the state is that before them."""
        count, _, width = episodes.inputs.shape
        check_stored(count * (chosen(self.every) + self._lead) * sum(net.sizes), "the rollouts")
        earlier = jnp.zeros((count, self._lead, width), episodes.inputs.dtype)
        return episodes.start(net.first_state()), earlier

    def window(
        self, net: Net, carry: Carry, window: Window, loss: Loss, key: PRNGKeyArray
    ) -> tuple[tuple[Array, Net], Carry]:
        inputs, size = jnp.concatenate([carry[1], window.inputs], axis=1), len(window.times)

        def sequence(net: Net, state: PyTree, inputs: Array, targets: PyTree) -> PyTree:
            driven = drives(net, inputs, len(inputs))
            if not self._lead:
                state, scores = run(net, state, driven, self.depth if size > self.depth else None)
                return jax.vmap(loss)(scores, targets), state

            def advance(state: PyTree, now: PyTree) -> PyTree:
                following, scores = net.advance(state, now[1])
                state = select(now[0] >= 0, following, state)  # it waits for the stream to begin
                return state, (state, scores)

            times = window.times[0] + jnp.arange(-self._lead, size)
            states, scores = lax.scan(advance, state, (times, driven))[1]
            return jax.vmap(loss)(scores[-size:], targets), take(states, size - 1)

        def total(net: Net) -> tuple[Array, PyTree]:
            one = functools.partial(sequence, net)
            losses, states = each_example(one, carry[0], inputs, window.targets)
            return jnp.where(window.weights > 0, window.weights * losses, 0).sum(), states

        (value, states), slope = jax.value_and_grad(total, has_aux=True)(net)
        return (value, slope), (states, inputs[:, size:])

    def cost(self, net: Net, episodes: Episodes) -> Cost:
        again = 1 + self._lead / chosen(self.every)
        return cost_of(net, episodes.mask, 2 * again * episodes.lengths, episodes.lengths)

    @property
    def _lead(self) -> int:
        """How many steps before a window its gradient reaches."""
        return max(self.depth - chosen(self.every), 0)

    def _usual_every(self) -> int:
        return self.depth
