"""The online rules' estimates of the gradient: RTRL's, two random ones, and truncated BPTT."""

import functools
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.arrays import matmul
from tramjax.errors import InputError
from tramjax.nets.base import Net, drives, run, sign
from tramjax.nets.rate import RateNet
from tramjax.records import as_floats, select, static, take
from tramjax.rules.base import TUNED, Cost, Settings, check_stored
from tramjax.rules.gradient.base import Gradient, cost_of, episodes_of
from tramjax.rules.gradient.unrolled import ANY_EXAMPLES, backprop, each_example, mean_gradient
from tramjax.rules.online.loop import Carry, OnlineRule, State, Step, Window
from tramjax.tasks.base import Episodes, Examples, Loss

TINY = 1e-7
DEPTH, STREAM_DEPTH = 6, 16
"""Truncated BPTT's default depths. On a stream, one that is shorter than a lag can diverge."""
Factors = tuple[State, Net]


class Rtrl(OnlineRule):
    """Real-time recurrent learning: BPTT's gradient, from sensitivities that run forwards.

    After Williams and Zipser (1989).

    With s the state, F the step and w the weights, the trace is the whole of S = ds/dw:

        S(t) = dF/ds S(t - 1) + dF/dw
        the gradient of the step's loss l = dl/ds S(t - 1) + dl/dw
    """

    takes: ClassVar[tuple[str, ...]] = ANY_EXAMPLES
    tuned_as: ClassVar[str] = "rtrl"

    def first_trace(self, net: Net, state: State) -> Net:
        """Return zeros like the weights, with a leading axis over the state."""
        return jax.tree.map(lambda w: jnp.zeros((state.size, *w.shape), w.dtype), as_floats(net))

    def estimate(
        self, step: Step, net: Net, state: State, trace: Net, key: PRNGKeyArray
    ) -> tuple[Net, Net]:
        immediate, jacobian = jax.jacrev(lambda *at: step(*at)[0], (0, 1))(net, state)
        direct, error = jax.grad(lambda *at: step(*at)[1], (0, 1))(net, state)

        def plus(rows: Array, trace: Array, own: Array) -> Array:
            carried = matmul(rows, trace.reshape(state.size, -1))
            return (own + carried.reshape(own.shape)).astype(own.dtype)

        return (
            jax.tree.map(functools.partial(plus, error[None]), trace, direct),
            jax.tree.map(functools.partial(plus, jacobian), trace, immediate),
        )

    def passes(self, net: Net) -> float:
        return 1 + sum(weights.size for weights in jax.tree.leaves(net))


class Uoro(OnlineRule):
    """UORO: a noisy but unbiased estimate of RTRL's gradient, at about the cost of backprop.

    After Tallec and Ollivier (2018).

    RTRL's S = ds/dw is replaced by the outer product of a vector a, like the state, and a vector b,
    like the weights. With random signs v, its mean is S:

        a(t) = r0 dF/ds a(t - 1) + r1 v
        b(t) = b(t - 1) / r0 + v dF/dw / r1
        the gradient of the step's loss l = (dl/ds . a(t - 1)) b(t - 1) + dl/dw

    r0 and r1 give the two factors of each term equal norms, which makes the variance least.
    """

    is_random: ClassVar[bool] = True
    tuned_as: ClassVar[str] = "uoro"

    def first_trace(self, net: Net, state: State) -> Factors:
        return jax.tree.map(jnp.zeros_like, (state, as_floats(net)))

    def estimate(
        self, step: Step, net: Net, state: State, trace: Factors, key: PRNGKeyArray
    ) -> tuple[Net, Factors]:
        a, b = trace
        signs = sign(draws.uniform(key, state.shape)).astype(state.dtype)
        moved, loss_change = jax.jvp(lambda state: step(net, state), (state,), (a,))[1]
        direct = jax.grad(lambda net: step(net, state)[1])(net)
        pulled = jax.grad(lambda net: (signs * step(net, state)[0]).sum())(net)
        r0, r1 = _balance(b, moved), _balance(pulled, signs)
        gradient = jax.tree.map(lambda b, direct: loss_change * b + direct, b, direct)
        b = jax.tree.map(lambda b, new: (b / r0 + new / r1).astype(b.dtype), b, pulled)
        return gradient, ((r0 * moved + r1 * signs).astype(a.dtype), b)

    def passes(self, net: Net) -> float:
        return 4


def _balance(divided: PyTree, multiplied: Array) -> Array:
    """Return the factor r for which `divided` / r and `multiplied` * r have the same norm."""
    return jnp.sqrt(_norm(divided) / (_norm(multiplied) + TINY)) + TINY


def _norm(tree: PyTree) -> Array:
    return jnp.sqrt(sum((leaf * leaf.conj()).real.sum() for leaf in jax.tree.leaves(tree)))


class KfRtrl(OnlineRule):
    """KF-RTRL: an unbiased estimate of RTRL's gradient, with less noise than UORO's.

    After Mujika, Meier and Steger (2018).

    In a `RateNet` the fields are [recurrent input bias] z, with z = (h, x, 1). So dF/dw is the
    Kronecker product of z and D = dF/dbias, and the trace is another, of u and A. With random signs
    c, its mean is RTRL's:

        u(t) = c0 r0 u(t - 1) + c1 r1 z
        A(t) = c0 dF/ds A(t - 1) / r0 + c1 D / r1
        the gradient of the step's loss l = (dl/ds A(t - 1)) x u(t - 1) + dl/dw
    """

    needs: ClassVar[str | None] = "a RateNet"
    is_random: ClassVar[bool] = True
    tuned_as: ClassVar[str] = "uoro"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cell is not None and RateNet not in getattr(self.cell, "__mro__", ()):
            raise InputError("KfRtrl needs a RateNet, so it can't take a cell of another kind")

    def first_trace(self, net: Net, state: State) -> tuple[Array, Array]:
        if not isinstance(net, RateNet) or state.size != net.hidden or net.feedback is not None:
            raise InputError("KfRtrl needs a RateNet that feeds no output back: use uoro")
        return jnp.zeros(state.size + net.sizes.inputs + 1, state.dtype), 0 * jnp.diag(state)

    def estimate(
        self, step: Step, net: Any, state: State, trace: tuple[Array, Array], key: PRNGKeyArray
    ) -> tuple[Net, tuple[Array, Array]]:
        (u, a), hidden = trace, state.size
        direct, error = jax.grad(lambda *at: step(*at)[1], (0, 1))(net, state)
        earlier = jnp.outer(matmul(error[None], a), u)
        links = 1 if step.net.links is None else step.net.links  # type: ignore[attr-defined]
        gradient = direct.replace(
            recurrent=direct.recurrent + links * earlier[:, :hidden],
            input=direct.input + earlier[:, hidden:-1],
            bias=direct.bias + earlier[:, -1],
        )
        moved = matmul(jax.jacrev(lambda state: step(net, state)[0])(state), a)
        d = jnp.diag(jax.grad(lambda bias: step(net.replace(bias=bias), state)[0].sum())(net.bias))
        z = jnp.concatenate([state, step.x[: net.sizes.inputs], jnp.ones(1, state.dtype)])
        r0, r1, (c0, c1) = _balance(moved, u), _balance(d, z), sign(draws.uniform(key, (2,)))
        return gradient, (c0 * r0 * u + c1 * r1 * z, c0 * moved / r0 + c1 * d / r1)

    def passes(self, net: Net) -> float:
        return 4 + net.sizes.hidden


class TruncatedBptt(OnlineRule):
    """Backprop through the last few steps of a pattern, or through each few of a sequence.

    After Williams and Peng (1990).

    Each window is run again with the present weights, from `depth` steps before its end. A window
    that is longer than that is cut into pieces of `depth` steps.
    """

    takes: ClassVar[tuple[str, ...]] = ANY_EXAMPLES

    depth: int = static(default=TUNED)
    """How many steps back the gradient flows. It should cover the longest lag that matters."""
    tuned_as: ClassVar[str] = "truncated-bptt"

    def gradient(self, net: Net, task: Examples, key: PRNGKeyArray | None = None) -> Gradient:
        rule = self.options(task)
        if rule.is_online(task):
            return super().gradient(net, task, key)
        parts = episodes_of(net, task, self.steps, self.scored, key)
        route = functools.partial(backprop, depth=rule.depth)
        return mean_gradient(route, net, task, parts, self.loss)

    def begin(self, net: Net, episodes: Episodes) -> Carry:
        """Return the first carry: the state before the replayed inputs, and those inputs."""
        count, _, width = episodes.inputs.shape
        check_stored(count * (self.every + self._lead) * sum(net.sizes), "the unrolled states")
        earlier = jnp.zeros((count, self._lead, width), episodes.inputs.dtype)
        return episodes.start(net.first_state()), earlier

    def window(
        self, net: Net, memory: PyTree, carry: Carry, window: Window, loss: Loss, key: PRNGKeyArray
    ) -> tuple[tuple[Array, Net], Carry, PyTree]:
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

        def total(weights: Net) -> tuple[Array, PyTree]:
            one = functools.partial(sequence, net.with_weights(weights))
            losses, states = each_example(one, carry[0], inputs, window.targets)
            return jnp.where(window.weights > 0, window.weights * losses, 0).sum(), states

        (value, states), gradient = jax.value_and_grad(total, has_aux=True)(as_floats(net))
        return (value, gradient), (states, inputs[:, size:]), memory

    def cost(self, net: Net, episodes: Episodes) -> Cost:
        again = 1 + self._lead / self.every
        return cost_of(net, episodes.mask, 2 * again * episodes.lengths, episodes.lengths)

    @property
    def _lead(self) -> int:
        """How many steps before a window its gradient reaches."""
        return max(self.depth - self.every, 0)

    def defaults(self, task: Examples) -> Settings:
        """Return the defaults, with an update after each `depth` steps on a stream."""
        depth = self.depth or (STREAM_DEPTH if self.is_endless(task) else DEPTH)
        if self.every is None and self.is_endless(task):
            return self.replace(every=depth).defaults(task) | {"every": depth}
        return super().defaults(task) | {"depth": depth}
