"""FORCE learning (Sussillo and Abbott 2009): recursive least squares on the readout alone.

With r what the readout reads, y the target, and P = I / ridge at first:

    gain = P r / (1 + r P r)
    weights -= (weights r - y) gain
    P -= gain r P

After any step, the weights are those of ridge regression on all the steps so far. We keep a square
root of P (Potter's form), since in float32 P itself soon ceases to be positive.
"""

from typing import Any, ClassVar, cast

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.arrays import matvec
from tramjax.errors import InputError
from tramjax.execution import Execution
from tramjax.nets.base import Net
from tramjax.nets.rate import RateNet
from tramjax.records import Record, select, static, take
from tramjax.rules.base import TUNED, Budget, Cost, Settings, check_stored
from tramjax.rules.defaults import ONLINE, stream_passes
from tramjax.rules.first_net import NetRule
from tramjax.rules.gradient.base import MEMORY_STREAM, cost_of, episodes_of
from tramjax.rules.gradient.unrolled import each_example
from tramjax.rules.online.loop import StreamPosition, Window, over_windows, windows_of
from tramjax.tasks.base import Examples, Task

BLOCK = 256
"""With no online updates, the steps are taken in this many at a time."""
PHASE_STEPS = 100
"""The most steps over which the targets are compared with their beginning."""
LATENESS_BONUS = 1e-4
GENERATOR = {"hidden": 500, "tau": 10.0, "recurrent_scale": 1.5, "ridge": 1.0, "skip": False}
"""The defaults with output feedback: the paper's chaotic net, with half of its neurons."""


class ForceState(Record):
    net: Net
    weights: Float[Array, "outputs features+1"]
    """The readout, with its bias last."""
    root: Array
    """Online, P is `root @ root.T`. Otherwise this is R of the QR of all features and targets."""
    position: StreamPosition | None


class Force(NetRule):
    """FORCE: recursive least squares on the readout of a random net, or an echo state net.

    With r the readout's inputs and P the inverse of their correlations, a step is (Sussillo and
    Abbott 2009):

        k = P r / (1 + r P r),    readout -= (readout r - target) k,    P -= k (P r)

    Unless the outputs are fed back, `every` sets when the weights move, and not where they end. If
    they are, the trained net starts from a state late in its training, where the targets were in
    the same phase as at their beginning.
    """

    takes: ClassVar[tuple[str, ...]] = ("sequences", "real sequences")
    ranges: ClassVar[dict[str, tuple[float, float]]] = NetRule.ranges | {
        "every": (0, 10**9),
        "ridge": (1e-12, 1e12),
        "output_feedback": (0, 1e6),
    }

    every: int = static(default=1)
    """Steps between two updates; 0 to solve by ridge regression at the end of each pass."""
    ridge: float = TUNED
    """The paper's alpha: the penalty on the readout's squared weights, beside the summed errors."""

    output_feedback: float = static(default=0.0)
    """The bound of the random weights that feed the outputs back to our own neurons."""
    carry_over: bool = static(default=False)
    """Take each iteration's sequences as going on from those of the last, with no reset."""

    def defaults(self, task: Examples) -> Settings:
        return super().defaults(task) | (GENERATOR if self.output_feedback else ONLINE["force"])

    def new_net(self, key: PRNGKeyArray, task: Examples) -> Net:
        net = super().new_net(key, task)
        if not self.output_feedback:
            return net
        drawn = draws.uniform(draws.subkey(key, MEMORY_STREAM), net.sizes[1:])
        return net.replace(feedback=self.output_feedback * drawn, start=net.first_state())

    def unused(self, task: Examples | None) -> dict[str, str]:
        idle = () if self.cell is None else ("output_feedback",)
        return super().unused(task) | dict.fromkeys(idle, "for tramjax's own neurons")

    def pauses(self, task: Examples) -> int:
        return windows_of(task, self.every)

    def init(self, key: PRNGKeyArray, task: Examples, net: Net | None = None) -> ForceState:
        """Return the first state. The net keeps its readout until the first step replaces it."""
        rule = (self if net is None else self.suited_to(net)).options(task)
        new: Any = rule.first_net(key, task, net)
        if self.mask is not None and jnp.shape(self.mask) != (new.sizes.hidden,) * 2:
            raise InputError("Force fits the whole readout, so its mask must be hidden x hidden")
        new = new.masked(self.mask)
        if _feeds_back(new):
            new = new.replace(start=new.first_state())
        if (_feeds_back(new) and not self.every) or (self.output_feedback and not _feeds_back(new)):
            raise InputError("output feedback needs every=1 or more, and a net with `feedback`")
        if not hasattr(new, "with_readout"):
            raise InputError(
                f"Force needs {type(new).__name__} to define features(state, drive) and "
                "with_readout(weights, bias), as nets.RateNet does"
            )
        drive = new.drive(jnp.zeros(new.sizes.inputs, new.dtype))
        read = jax.eval_shape(new.features, new.first_state(), drive)[1]
        size, outputs = read.size + 1, new.sizes.outputs
        check_stored(size * (size + task.count * (self.every or BLOCK)), "Force's matrices")
        scale = jnp.asarray(rule.ridge, read.dtype) ** (-0.5 if self.every else 0.5)
        root = scale * jnp.eye(size, size if self.every else size + outputs, dtype=read.dtype)
        states = task.parts[0].episodes(1, 1).start(new.first_state())
        position, weights = (
            StreamPosition.first(states, task, self.carry_over),
            jnp.zeros((outputs, size)),
        )
        return ForceState(net=new, weights=weights.astype(read.dtype), root=root, position=position)

    def step(self, key: PRNGKeyArray, state: ForceState, task: Examples) -> tuple[ForceState, Cost]:
        net, cost, position = cast(Any, state.net), Cost(), state.position

        def learn(learnt: PyTree, states: PyTree, window: Window) -> PyTree:
            fit, updates, start = learnt
            now = net.with_readout(fit[0][:, :-1], fit[0][:, -1])

            def read(state: PyTree, inputs: Array) -> tuple[PyTree, Array]:
                return lax.scan(now.features, state, jax.vmap(now.drive)(inputs))

            states, features = each_example(read, states, window.inputs)
            rows = jnp.concatenate([features, jnp.ones_like(features[..., :1]), window.targets], 2)
            counts = window.weights[..., None]
            rows = jnp.where(counts > 0, jnp.sqrt(counts) * rows, 0).astype(state.root.dtype)
            rows = rows.reshape(-1, rows.shape[2])
            if self.every:
                fit, updates = lax.scan(_rls_step, fit, rows)[0], updates + (counts > 0).any()
            else:
                root = jnp.linalg.qr(jnp.vstack([fit[1], rows]), mode="r")[: len(fit[1])]
                fit, updates = (fit[0], root), jnp.int32(1)
            if _feeds_back(net):
                start = select(window.times[-1] + 1 == in_phase, take(states, 0), start)
            return (fit, updates, start), states

        learnt = (state.weights, state.root), jnp.int32(0), net.first_state()
        for episodes in episodes_of(net, task, 1, 1, key if net.is_noisy else None):
            if _feeds_back(net):
                in_phase = _return_time(episodes.targets[0], self.every)
                in_phase += position.time if position else 0
            where = episodes.start(net.first_state()), position, self.carry_over
            learnt, position = over_windows(episodes, self.every or BLOCK, learn, learnt, *where)
            passes = 3.0 * episodes.lengths  # the net, P r, and the change of P
            cost += cost_of(net, episodes.mask, passes, episodes.lengths)
        fit, updates, start = learnt
        net = net.replace(start=start) if _feeds_back(net) else net
        weights, root = fit
        if not self.every:
            weights = solve_triangular(root[:, : len(root)], root[:, len(root) :]).T
        net = net.with_readout(weights[:, :-1], weights[:, -1])
        state = ForceState(net=net, weights=weights, root=root, position=position)
        return state, cost.replace(updates=updates)

    def refusal(self, task: Task) -> str | None:
        if task.kind == "probabilities":
            return "it fits scores to their targets, and these are logits: give the task real=True"
        if not isinstance(task, Examples):
            return super().refusal(task)
        return "it learns along sequences" if task.settles else None

    def budget(self, task: Examples) -> Budget:
        """Allow one pass unless the data are fresh, since a second would only weaken the ridge."""
        return Budget(iterations=stream_passes(task) if task.is_fresh else 1)

    def execution(self, task: Examples) -> Execution:
        return "per-seed"


def _feeds_back(net: Net) -> bool:
    return isinstance(net, RateNet) and net.feedback is not None


def _return_time(targets: Array, every: int) -> Array:
    """Return the window's end, in the later half, where the targets best repeat their start."""
    steps, length = len(targets), min(PHASE_STEPS, len(targets) // 4)
    times = jnp.arange(steps - length + 1)

    def add(k: Array, distances: Array) -> Array:
        later = lax.dynamic_slice_in_dim(targets, k, len(times))
        return distances + ((later - targets[k][None]) ** 2).sum(axis=1)

    # Of equally good steps the latest wins, since its net is the nearest to the last.
    distances = lax.fori_loop(0, length, add, LATENESS_BONUS * targets.var() * (1 - times / steps))
    return jnp.where((2 * times >= steps) & (times % every == 0), distances, jnp.inf).argmin()


def _rls_step(fit: tuple[Array, Array], row: Array) -> tuple[tuple[Array, Array], None]:
    """Take one step of recursive least squares. A row of zeros (no target) changes nothing."""
    weights, root = fit
    r, y = row[: len(root)], row[len(root) :]
    half = jnp.matmul(r, root, precision="highest")
    share = 1 / (1 + (half**2).sum())
    gain = share * matvec(root, half)
    weights -= jnp.outer(matvec(weights, r) - y, gain)
    return (weights, root - jnp.outer(gain / (1 + jnp.sqrt(share)), half)), None
