"""The online rules' estimates of the gradient: RTRL's exact one, and then the cheaper ones."""

import functools
from collections.abc import Sequence
from typing import ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.arrays import matmul
from tramjax.errors import InputError
from tramjax.nets.base import Net, drives, run, sign
from tramjax.records import as_floats, flattened, select, static, take
from tramjax.rules.base import Cost, Settings, check_stored
from tramjax.rules.gradient.base import Gradient, cost_of, episodes_of
from tramjax.rules.gradient.unrolled import ANY_EXAMPLES, backprop, each_example, mean_gradient
from tramjax.rules.online.loop import Carry, OnlineRule, State, Step, Window
from tramjax.rules.online.units import NONE, Units, at_weights, units_of
from tramjax.tasks.base import Episodes, Examples, Loss

TINY = 1e-7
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
        """The weights, with a first axis over the state."""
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
    """UORO: a noisy estimate of RTRL's gradient, with no bias, at about the cost of backprop.

    After Tallec and Ollivier (2018).

    RTRL's S = ds/dw is replaced by the outer product of a vector a, like the state, and a vector b,
    like the weights. With random signs v, its mean is S:

        a(t) = r0 dF/ds a(t - 1) + r1 v
        b(t) = b(t - 1) / r0 + v dF/dw / r1
        the gradient of the step's loss l = (dl/ds . a(t - 1)) b(t - 1) + dl/dw

    r0 and r1 give the two factors of each term equal norms, which makes the variance least.
    """

    tuned_as: ClassVar[str] = "uoro"

    def gradient(self, net: Net, task: Examples, key: PRNGKeyArray | None = None) -> Gradient:
        if key is None:
            raise InputError("UORO is stochastic: pass a key")
        return super().gradient(net, task, key)

    def first_trace(self, net: Net, state: State) -> Factors:
        return jax.tree.map(jnp.zeros_like, (state, as_floats(net)))

    def estimate(
        self, step: Step, net: Net, state: State, trace: Factors, key: PRNGKeyArray
    ) -> tuple[Net, Factors]:
        a, b = trace
        signs = sign(draws.uniform(key, state.shape)).astype(state.dtype)
        moved, felt = jax.jvp(lambda state: step(net, state), (state,), (a,))[1]
        direct = jax.grad(lambda net: step(net, state)[1])(net)
        pulled = jax.grad(lambda net: (signs * step(net, state)[0]).sum())(net)
        r0, r1 = _balance(b, moved), _balance(pulled, signs)
        gradient = jax.tree.map(lambda b, direct: felt * b + direct, b, direct)
        b = jax.tree.map(lambda b, new: (b / r0 + new / r1).astype(b.dtype), b, pulled)
        return gradient, ((r0 * moved + r1 * signs).astype(a.dtype), b)

    def passes(self, net: Net) -> float:
        return 4


def _balance(weights: Net, state: State) -> Array:
    return jnp.sqrt(_norm(weights) / (_norm(state) + TINY)) + TINY


def _norm(tree: PyTree) -> Array:
    return jnp.sqrt(sum((leaf * leaf.conj()).real.sum() for leaf in jax.tree.leaves(tree)))


class Snap(OnlineRule):
    """SnAp-1: RTRL with one trace for each weight, at the unit that the weight acts on.

    After Menick and others (2021).

    Of S = ds/dw it keeps each weight's effect on its own unit, and so of dF/ds only each unit's
    effect on itself, D:

        S(t) = D S(t - 1) + dF/dw
        the gradient of the step's loss l = dl/ds(t) S(t)

    Where a unit has several values, as an LSTM's has, a weight has a trace in each, and D is a
    small matrix.
    """

    tuned_as: ClassVar[str] = "snap"

    def first_trace(self, net: Net, state: State) -> list[Net]:
        """One for each of a unit's values."""
        return [jax.tree.map(jnp.zeros_like, as_floats(net))] * self._units(net).shape[0]

    def estimate(
        self, step: Step, net: Net, state: State, trace: list[Net], key: PRNGKeyArray
    ) -> tuple[Net, list[Net]]:
        units = self._units(step.net, step.x)
        (_, scores), to_weights = jax.vjp(lambda net: step.advance(net, state), net)
        factors = units.factors(step.net, state, step.x)

        def gradient(errors: Array, residuals: Array) -> Net:
            """That of errors . s(t) + residuals . scores, through this step and through D S."""
            earlier = units.pull_back(factors, self._cut(units), errors, residuals)

            def total(own: Array, unit: np.ndarray, *traces: Array) -> Array:
                parts = (at_weights(e, unit) * s for e, s in zip(earlier, traces, strict=True))
                return sum(parts, own).astype(own.dtype)

            own = to_weights((errors.ravel(), residuals))[0]
            return jax.tree.map(total, own, units.of_weight, *trace)

        # A weight reaches one unit, so a pass back from all units at once gives its own trace.
        none = jnp.zeros(units.shape, state.dtype)
        following = [gradient(none.at[p].set(1), jnp.zeros_like(scores)) for p in range(len(trace))]
        return gradient(none, jax.grad(step.loss)(scores)), following

    def _cut(self, units: Units) -> Sequence[np.ndarray | bool]:
        """What is left out of dF/ds."""
        return units.between

    def new_net(self, key: PRNGKeyArray, task: Examples) -> Net:
        net = super().new_net(key, task)
        self._units(net)  # a cell that has none is refused before any run
        return net

    def passes(self, net: Net) -> float:
        return 3 + 2 * self._units(net).shape[0]

    def _units(self, net: Net, x: Array | None = None) -> Units:
        x = jnp.zeros(net.sizes.inputs, jnp.float32) if x is None else x
        return units_of(net, x, type(self).__name__)


class Rflo(Snap):
    """RFLO: local traces that fade by each unit's leak, and errors sent back by random weights.

    After Murray (2019).

    For rate neurons, h(t) = (1 - 1/tau) h(t - 1) + f(u(t)) / tau, the weight from b to a has a
    trace:

        p(t) = (1 - 1/tau) p(t - 1) + f'(u_a(t)) h_b(t - 1) / tau
        the gradient = (B residual(t))_a p(t)

    B is drawn from the run's key, and the readout follows its true gradient. That is SnAp-1 without
    a unit's weight to itself, so on any other cell a trace fades by the unit's leak or its gates.
    With the readout's own weights for B, it is symmetric e-prop (Bellec and others 2020) on rate
    neurons.
    """

    feedback: Literal["random", "symmetric"] = static(default="random")
    """What carries the outputs' errors to the units: fixed random weights, or the readout's."""
    tuned_as: ClassVar[str] = "rflo"

    def estimate(
        self, step: Step, net: Net, state: State, trace: list[Net], key: PRNGKeyArray
    ) -> tuple[Net, list[Net]]:
        if self.feedback == "symmetric":
            return super().estimate(step, net, state, trace, key)
        # The net with B for its readout has the same states, and is told of the true residuals.
        units = self._units(step.net, step.x).of_weight
        residuals = jax.grad(step.loss)(step.advance(net, state)[1])
        fed_back = step.net.map_weights(_readouts_from, step.memory, units)
        told = Step(step.x, lambda scores: (residuals * scores).sum(), fed_back)
        gradient, trace = super().estimate(told, as_floats(fed_back), state, trace, key)
        true = jax.grad(lambda net: step(net, state)[1])(net)
        return gradient.map_weights(_readouts_from, true, units), trace

    def first_memory(self, key: PRNGKeyArray, net: Net) -> Net | None:
        """A net of random weights. B is its readout, which is the weights that act on no state."""
        if self.feedback == "symmetric":
            return None
        weights, restore = flattened(as_floats(net))
        drawn = draws.normal(key, weights.shape) / net.sizes.outputs**0.5
        return restore(drawn.astype(weights.dtype))

    def _cut(self, units: Units) -> list[bool]:
        """Every matrix of weights between the units, with its diagonal."""
        return [bool(flags.any()) for flags in units.between]


def _readouts_from(weights: Array, others: Array | np.ndarray, units: np.ndarray) -> Array:
    return jnp.where(units == NONE, others, weights) if (units == NONE).any() else weights


class TruncatedBptt(OnlineRule):
    """Backprop through the last few steps of a pattern, or through each few of a sequence.

    After Williams and Peng (1990).

    Each window is run again with the present weights, from `depth` steps before its end. A window
    that is longer than that is cut into pieces of `depth` steps.
    """

    takes: ClassVar[tuple[str, ...]] = ANY_EXAMPLES

    depth: int = static(default=6)
    """How many steps back."""
    tuned_as: ClassVar[str] = "truncated-bptt"

    def gradient(self, net: Net, task: Examples, key: PRNGKeyArray | None = None) -> Gradient:
        rule = self.options(task)
        if rule.is_online(task):
            return super().gradient(net, task, key)
        parts = episodes_of(net, task, self.steps, self.scored, key)
        route = functools.partial(backprop, depth=self.depth)
        return mean_gradient(route, net, task, parts, self.loss)

    def begin(self, net: Net, episodes: Episodes) -> Carry:
        """The trace is the inputs that are shown again, and the state is that before them."""
        count, _, width = episodes.inputs.shape
        check_stored(count * (self.every + self._lead) * sum(net.sizes), "the unrolled states")
        earlier = jnp.zeros((count, self._lead, width), episodes.inputs.dtype)
        return episodes.start(net.first_state()), earlier

    def window(
        self, net: Net, memory: PyTree, carry: Carry, window: Window, loss: Loss, key: PRNGKeyArray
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

        def total(weights: Net) -> tuple[Array, PyTree]:
            one = functools.partial(sequence, net.with_weights(weights))
            losses, states = each_example(one, carry[0], inputs, window.targets)
            return jnp.where(window.weights > 0, window.weights * losses, 0).sum(), states

        (value, states), gradient = jax.value_and_grad(total, has_aux=True)(as_floats(net))
        return (value, gradient), (states, inputs[:, size:])

    def cost(self, net: Net, episodes: Episodes) -> Cost:
        again = 1 + self._lead / self.every
        return cost_of(net, episodes.mask, 2 * again * episodes.lengths, episodes.lengths)

    @property
    def _lead(self) -> int:
        """How many steps before a window its gradient reaches."""
        return max(self.depth - self.every, 0)

    def defaults(self, task: Examples) -> Settings:
        """On a stream, it updates after each `depth` steps."""
        if self.every is None and (task.family == "streams" or task.is_fresh) and not task.settles:
            return self.replace(every=self.depth).defaults(task) | {"every": self.depth}
        return super().defaults(task)
