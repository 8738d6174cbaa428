"""What the procedures for classes, values and series share: their options and their schedule."""

from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, PyTree

from tramjax.execution import Execution
from tramjax.records import static
from tramjax.rules.base import Cost
from tramjax.rules.sizes import check_fits
from tramjax.rules.tram.layer.whitening import Whitening
from tramjax.rules.tram.options import Options
from tramjax.rules.tram.procedure import Fitted, Procedure


class LayerOptions(Options):
    """The options of the procedures for tables and series."""

    shown: int = static(default=1024)
    """Tables and series: how many examples one iteration shows."""
    reach: float = 1.0
    """Tables and series: the largest `|field|` at which a hidden neuron heeds its target."""
    jitter: float = 0.0
    """Tables and series: the deviation of the noise on the whitened inputs."""
    output_rate: float = 0.01
    """Tables of classes: eta of Eq. 22 for the outputs."""
    directions: int = static(default=128)
    """Tables: a wider one is learnt within this many directions of its inputs."""

    ranges: ClassVar[dict[str, tuple[float, float]]] = Options.ranges | {
        "shown": (1, 10**8),
        "reach": (0, 1e6),
        "jitter": (0, 1e6),
        "output_rate": (0, 1e6),
        "directions": (2, 4096),
    }


class Whitened(Fitted):
    whitening: Whitening


class Layered(Procedure):
    """Eq. 23 gives one layer of neurons their targets, and Eq. 22 fits them, a batch at a time.

    The state holds the net as the user gets it. An iteration unfolds its weights into whitened
    coordinates, trains them there, and folds them back. A subclass writes `start` and `improve`.
    """

    option_type: ClassVar[type[Options]] = LayerOptions
    reads: ClassVar[set[str]] = {"rate", "batch", "ridge", "train_hidden"}
    reads |= {"shown", "reach", "jitter"}
    cycle: ClassVar[int]
    """The iterations in which the rates fall to zero. A longer run begins another such fall."""

    def start(self, key: PRNGKeyArray, task: PyTree, net: PyTree) -> tuple[PyTree, Whitening]:
        """A new net, with outputs of 0, and the whitening. `net` is the one to follow, if any."""
        raise NotImplementedError

    def improve(self, key: PRNGKeyArray, state: Whitened, task: PyTree) -> tuple[PyTree, Cost]:
        """One iteration: the new net, and the work."""
        raise NotImplementedError

    def init(self, key: PRNGKeyArray, task: PyTree, net: PyTree = None) -> Whitened:
        new, whitening = self.start(key, task, net)
        if net is not None:
            check_fits(net, new)
            new = net.map_weights(lambda weights: jnp.asarray(weights, jnp.float32))
        return Whitened(net=new, whitening=whitening, error=jnp.float32(jnp.inf), age=jnp.int32(0))

    def step(self, key: PRNGKeyArray, state: PyTree, task: PyTree) -> tuple[Whitened, Cost]:
        net, cost = self.improve(key, state, task)
        return state.replace(net=net, age=state.age + 1), cost

    def stall_error(self, state: Fitted, task: PyTree, key: PRNGKeyArray) -> Array:
        return task.error(state.net, key)

    def execution(self, task: PyTree) -> Execution:
        return "per-seed"

    @property
    def batches(self) -> int:
        """In one iteration."""
        return -(-self.options.shown // self.options.batch)

    def fade(self, age: Array, batch: Array) -> Array:
        """The share of the rates that is left at this batch of an iteration."""
        return 1 - (age % self.cycle + jnp.float32(batch) / self.batches) / self.cycle
