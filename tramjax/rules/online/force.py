"""FORCE learning (Sussillo and Abbott 2009): recursive least squares on the readout alone.

With r what the readout reads, y the target, and P = I / ridge at first:

    gain = P r / (1 + r P r)
    weights -= (weights r - y) gain
    P -= gain r P

After any step, the weights are those of ridge regression on all the steps so far. We keep a square
root of P (Potter's form), since in float32 P itself soon ceases to be positive.
"""

from typing import ClassVar, Protocol, cast

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from tramjax.arrays import matvec, tally
from tramjax.errors import InputError
from tramjax.execution import Execution
from tramjax.nets.base import Net
from tramjax.records import Record, static
from tramjax.rules.base import TUNED, Budget, Cost, Settings, check_stored
from tramjax.rules.defaults import ONLINE, stream_passes
from tramjax.rules.first_net import NetRule
from tramjax.rules.gradient.base import cost_of
from tramjax.rules.gradient.unrolled import each_example
from tramjax.rules.online.loop import Window, over_windows
from tramjax.tasks.base import Examples, Task

BLOCK = 256
"""With no online updates, the steps are taken in this many at a time."""


class Reservoir(Protocol):
    """A net whose scores are linear in some features."""

    def features(self, state: PyTree, drive: PyTree) -> tuple[PyTree, Float[Array, " features"]]:
        """The next state, and what the readout reads of it."""

    def with_readout(self, weights: Float[Array, "outputs features"], bias: Array) -> Net: ...


class ForceState(Record):
    net: Net
    weights: Float[Array, "outputs features+1"]
    """The readout, with its bias last."""
    root: Array
    """Online, P is `root @ root.T`. Otherwise this is R of the QR of all features and targets."""


class Force(NetRule):
    """FORCE: recursive least squares on the readout of a random net, or an echo state net.

    The outputs are not fed back, so `every` sets when the weights move, and not where they end.
    """

    takes: ClassVar[tuple[str, ...]] = ("sequences", "real sequences")
    lacks: ClassVar[tuple[str, ...]] = ("mask",)
    ranges: ClassVar[dict[str, tuple[float, float]]] = NetRule.ranges | {
        "every": (0, 10**9),
        "ridge": (1e-12, 1e12),
    }

    every: int = static(default=1)
    """Steps between two updates; 0 to solve by ridge regression at the end of each pass."""
    ridge: float = TUNED
    """The paper's alpha: the cost of the readout's squared weights, beside the summed errors."""

    def defaults(self, task: Examples) -> Settings:
        return super().defaults(task) | ONLINE["force"]

    def init(self, key: PRNGKeyArray, task: Examples, net: Net | None = None) -> ForceState:
        """The first net keeps its readout, which the first step then replaces."""
        rule = (self if net is None else self.suited_to(net)).options(task)
        new = rule.first_net(key, task, net)
        if not hasattr(new, "with_readout"):
            raise InputError(
                f"Force needs {type(new).__name__} to define features and with_readout"
            )
        reservoir, drive = cast(Reservoir, new), new.drive(jnp.zeros(new.sizes.inputs, new.dtype))
        read = jax.eval_shape(reservoir.features, new.first_state(), drive)[1]
        size, outputs = read.size + 1, new.sizes.outputs
        check_stored(size * (size + task.count * (self.every or BLOCK)), "Force's matrices")
        scale = jnp.asarray(rule.ridge, read.dtype) ** (-0.5 if self.every else 0.5)
        root = scale * jnp.eye(size, size if self.every else size + outputs, dtype=read.dtype)
        return ForceState(net=new, weights=jnp.zeros((outputs, size), read.dtype), root=root)

    def step(self, key: PRNGKeyArray, state: ForceState, task: Examples) -> tuple[ForceState, Cost]:
        net, cost = state.net, Cost()

        def read(state: PyTree, inputs: Array) -> tuple[PyTree, Array]:
            return lax.scan(cast(Reservoir, net).features, state, jax.vmap(net.drive)(inputs))

        def learn(carry: PyTree, window: Window) -> PyTree:
            states, fit, updates = carry
            states, features = each_example(read, states, window.inputs)
            rows = jnp.concatenate([features, jnp.ones_like(features[..., :1]), window.targets], 2)
            counts = window.weights[..., None]
            rows = jnp.where(counts > 0, jnp.sqrt(counts) * rows, 0).astype(state.root.dtype)
            rows = rows.reshape(-1, rows.shape[2])
            if self.every:
                return states, lax.scan(_recursion, fit, rows)[0], updates + (counts > 0).any()
            root = jnp.linalg.qr(jnp.vstack([fit[1], rows]), mode="r")[: len(fit[1])]
            return states, (fit[0], root), jnp.int32(1)

        fit, updates = (state.weights, state.root), tally(jnp.bool_(False))
        for part in task.parts:
            episodes = part.episodes(1, 1)
            carry = episodes.start(net.first_state()), fit, updates
            _, fit, updates = over_windows(episodes, self.every or BLOCK, learn, carry)
            passes = 3.0 * episodes.lengths  # the net, P r, and the change of P
            cost += cost_of(net, episodes.mask, passes, episodes.lengths)
        weights, root = fit
        if not self.every:
            weights = solve_triangular(root[:, : len(root)], root[:, len(root) :]).T
        net = cast(Reservoir, net).with_readout(weights[:, :-1], weights[:, -1])
        return ForceState(net=net, weights=weights, root=root), cost.replace(updates=updates)

    def refusal(self, task: Task) -> str | None:
        if task.kind == "probabilities":
            return "it fits scores to their targets, and these are logits: give the task real=True"
        if not isinstance(task, Examples):
            return super().refusal(task)
        return "it learns along sequences" if task.settles else None

    def budget(self, task: Examples) -> Budget:
        """A second pass over the same examples would only weaken the ridge."""
        return Budget(iterations=stream_passes(task) if task.is_fresh else 1)

    def execution(self, task: Examples) -> Execution:
        return "per-seed"


def _recursion(fit: tuple[Array, Array], row: Array) -> tuple[tuple[Array, Array], None]:
    """One step. A row of zeros, which has no target, changes nothing."""
    weights, root = fit
    r, y = row[: len(root)], row[len(root) :]
    half = jnp.matmul(r, root, precision="highest")
    share = 1 / (1 + (half**2).sum())
    gain = share * matvec(root, half)
    weights -= jnp.outer(matvec(weights, r) - y, gain)
    return (weights, root - jnp.outer(gain / (1 + jnp.sqrt(share)), half)), None
