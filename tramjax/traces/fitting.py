"""Fitting a model to a drawing, as a rule for the one driver."""

from typing import Any, ClassVar, Literal, Self

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

from tramjax import draws
from tramjax.errors import InputError
from tramjax.execution import Execution
from tramjax.records import static
from tramjax.rules.base import Budget, Cost, Rule
from tramjax.rules.tram import Tram
from tramjax.settings import check_settings
from tramjax.traces.binary import BinaryFit, as_trace_net
from tramjax.traces.models import TraceNet
from tramjax.traces.task import Trace

ModelName = Literal["elman", "jordan", "lstm", "gru", "mtrnn", "mlp", "tram"]
MAX_HIDDEN = 1024
CHECKS = 6
LOOK_AHEAD = (4, 8, 16, 24, 32, 48, 64, 80, 96, 128)

PRESETS: dict[str, dict[str, Any]] = {
    "post": {"epochs": 1500, "rate": 3e-4, "noise": 0.0, "look_ahead": ()},
    "tuned": {"epochs": 3000, "rate": 1e-2, "noise": 0.12, "look_ahead": LOOK_AHEAD},
    "tram": {"epochs": 120, "rate": 8e-3, "noise": 0.1, "look_ahead": (3, 6), "hidden": 64},
}


class Fit(Rule):
    """Teacher forcing with Adam. An iteration is an epoch: one update on the whole sequence.

    Settings left as None come from the trace's preset. `tuned` also warms the rate up, lets it fall
    on a cosine, clips the gradient, and keeps the best of six checks. `post` keeps the last net.
    The model `tram` is trained by TRAM, with no gradient.

    >>> from tramjax.traces import prepare, shape
    >>> Fit(model="lstm").options(prepare(shape("circle"))).epochs
    3000
    """

    takes: ClassVar[tuple[str, ...]] = ("traces",)

    model: ModelName = static(default="elman")
    """The kind of net."""
    hidden: int | None = static(default=None)
    """Hidden units: by default 50, or 64 for tram."""
    epochs: int | None = static(default=None)
    """Updates, each on the whole sequence."""
    rate: float | None = None
    """Adam's, or TRAM's eta, at its peak."""
    noise: float | None = None
    """The deviation of the noise on the input points, which teaches the net to come back."""
    look_ahead: tuple[int, ...] | None = static(default=None)
    """Further readouts learn the points this many steps on, which makes the state count turns."""
    look_ahead_weight: float = 0.5
    """Their mean error's weight in the loss."""

    def __post_init__(self) -> None:
        ranges = {
            "hidden": (1, MAX_HIDDEN),
            "epochs": (1, 10**7),
            "rate": (0, 10),
            "noise": (0, 10),
        }
        check_settings(self, ranges | {"look_ahead_weight": (0, 1e6)})
        ahead = self.look_ahead or ()
        if not isinstance(ahead, tuple) or not all(isinstance(k, int) and k > 1 for k in ahead):
            raise InputError(f"look_ahead must be a tuple of steps above 1, not {ahead!r}")

    def options(self, task: Trace) -> Self:
        """The rule, with every setting that it takes on this trace filled in."""
        if self.model == "tram" and task.preset == "post":
            raise InputError("the post has no recipe for the model tram: use the tuned preset")
        preset = {"hidden": 50} | PRESETS["tram" if self.model == "tram" else task.preset]
        return self.replace(**{k: v for k, v in preset.items() if getattr(self, k) is None})

    def init(self, key: PRNGKeyArray, task: Trace, net: TraceNet | None = None) -> Any:
        rule: Any = self.options(task)
        shape: dict[str, Any] = {
            "model": self.model,
            "hidden": rule.hidden,
            "outputs": 2 + 2 * len(rule.look_ahead),
        }
        if net and any(getattr(net, name, None) != value for name, value in shape.items()):
            raise InputError(f"the starting net must be a TraceNet with {shape}")
        if self.model == "tram":
            return rule.binary().init(key, task, net)
        net = net or TraceNet(params={}, **shape).initialised(key)
        return net, rule._optimiser(task).init(net.params)

    def step(self, key: PRNGKeyArray, state: Any, task: Trace) -> tuple[Any, Cost]:
        rule: Any = self.options(task)
        if self.model == "tram":
            return rule.binary().step(key, state, task)
        net, moments = state
        inputs = task.points[:-1] + jnp.float32(rule.noise) * draws.normal(
            key, task.points[:-1].shape
        )

        def loss(params: Any) -> Array:
            outputs = net.replace(params=params).follow(inputs)
            goals, shares = look_ahead_targets(task.points, rule.look_ahead, rule.look_ahead_weight)
            return (shares * (outputs - goals) ** 2).sum()

        updates, moments = rule._optimiser(task).update(jax.grad(loss)(net.params), moments)
        net = net.replace(params=optax.apply_updates(net.params, updates))
        steps = len(inputs)
        return (net, moments), Cost(
            learning_steps=steps, presentations=steps, neuron_updates=2.0 * steps * net.hidden
        )

    def net(self, state: Any) -> TraceNet:
        return as_trace_net(state.net) if self.model == "tram" else state[0]

    def budget(self, task: Trace) -> Budget:
        epochs: Any = self.options(task).epochs
        checks = (
            1 if task.preset == "post" else max(n for n in range(1, CHECKS + 1) if epochs % n == 0)
        )
        return Budget(iterations=epochs, check_every=epochs // checks)

    def execution(self, task: Trace) -> Execution:
        return "per-seed"

    def binary(self: Any) -> BinaryFit:
        """What trains the model `tram`."""
        tram = Tram(
            hidden=self.hidden, rate=self.rate, half_life=self.epochs / 5, ridge=0.002, noise=None
        )
        return BinaryFit(rule=tram, noise=self.noise, look_ahead=self.look_ahead)

    def _optimiser(self: Any, task: Trace) -> Any:
        if task.preset == "post":
            return optax.adam(self.rate)
        shape = optax.warmup_cosine_decay_schedule(0, 1, self.epochs // 20, self.epochs, 0.01)
        return optax.chain(optax.clip_by_global_norm(1), optax.adam(lambda n: self.rate * shape(n)))


def look_ahead_targets(points: Array, ahead: tuple[int, ...], weight: Any) -> tuple[Array, Array]:
    """For each input point, the next one and those `ahead`; and each value's share of the loss."""
    later = jnp.arange(len(points) - 1)[:, None] + jnp.array((1, *ahead))[None, :]
    known = later < len(points)
    heads = jnp.where(jnp.arange(1 + len(ahead)) == 0, 1, jnp.float32(weight) / max(len(ahead), 1))
    shares = known * (heads / jnp.maximum(2 * known.sum(axis=0), 1))[None, :]
    goals = points[jnp.minimum(later, len(points) - 1)].reshape(len(later), -1)
    return goals, jnp.repeat(shares, 2, axis=1).astype(points.dtype)
