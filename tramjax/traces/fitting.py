"""Fitting a model to a drawing, as a rule that the training driver runs."""

import functools
from typing import Any, ClassVar, Literal, Self

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.arrays import when
from tramjax.errors import InputError, check_settings, listing
from tramjax.execution import Execution
from tramjax.nets.base import KINDS, Net, is_net_class
from tramjax.nets.leaky import LeakyNet
from tramjax.records import Record, static
from tramjax.rules.base import TUNED, Budget, Cost, Rule, Settings, check_fits, filled
from tramjax.rules.gradient.base import GradientRule
from tramjax.rules.gradient.unrolled import Bptt
from tramjax.rules.tram import Tram
from tramjax.rules.tram.leaky import TramSignals
from tramjax.rules.wrappers import with_net
from tramjax.tasks.streams import renewed_by
from tramjax.traces.trace import Drawn, TraceBatch, shared_squares

ModelName = Literal["elman", "jordan", "lstm", "gru", "mtrnn", "mlp", "tram"]
MAX_HIDDEN = 1024
CHECKS = 6
WARM_UP_PARTS = 20
"""The learning rate warms up during the first of this many equal parts of the epochs."""
FINAL_RATE_SCALE = 0.01
LOOK_AHEAD = (4, 8, 16, 24, 32, 48, 64, 80, 96, 128)

PRESETS: dict[str, dict[str, Any]] = {
    "post": {"epochs": 1500, "rate": 3e-4, "noise": 0.0, "look_ahead": ()},
    "tuned": {"epochs": 3000, "rate": 1e-2, "noise": 0.12, "look_ahead": LOOK_AHEAD},
    "lifts": {"epochs": 3000, "rate": 1e-2, "noise": 0.12, "look_ahead": (4, 8, 16, 32)},
    "motion": {"epochs": 2500, "rate": 1e-2, "noise": 0.08, "look_ahead": (4, 8, 16)},
}
SIGN_PRESETS: dict[str, dict[str, Any]] = {
    "tuned": {"look_ahead": (4, 8, 16, 32, 64)},
    "lifts": {},
    "motion": {"noise": 0.04},
}
"""The changes that the model tram makes to `PRESETS`."""
TRAM_OPTIONS: dict[str, Any] = {
    "reach": 0.07,
    "bar": 0.8,
    "carry": 2.0,
    "momentum": 0.6,
    "ridge": 1e-3,
}
"""The options of TRAM's procedure for measured sequences, as they suit drawings."""
TRAM_PRESETS: dict[str, dict[str, Any]] = {
    "tuned": {"slowest": 3},
    "lifts": {"slowest": 2},
    "motion": {"slowest": 4, "ridge": 1e-4},
}
SLOW_TO_REST, MORE_REST = ("gru", "lstm", "jordan"), 160
"""The models that drift from a motion's goal, and the extra steps there that they must learn."""
CUE_GAIN = 2.5
"""The gain on a sign neuron's cue inputs, so that they can compete with the feedback."""

_UNUSED = {"hidden", "cell", "loss", "noise", "batch", "decay", "restart_after", "mask", "every"}
_TRAM_USED = {*TRAM_OPTIONS, "slowest", "rate", "feedback_rate", "output_rate"}


class FitState(Record):
    inner: PyTree
    """The state of the rule that learns."""
    age: Array

    @property
    def net(self) -> Net:
        return self.inner.net


class Fit(Rule[Drawn]):
    """Teacher forcing: a net learns, from each point of a drawing, the next ones.

    An iteration is an epoch: one update on the whole of a `Trace`, on a window of each drawing of
    a `Repertoire`, or on some demonstrations of a `Motion`. Settings left as None come from the
    task's preset. `post` is plain Adam. The others warm the learning rate up, let it fall on a
    cosine, and clip the gradient; for a cycle they keep the best of six checks. The model `tram` is
    trained by TRAM, with no gradient.

    >>> from tramjax.traces import prepare, shape
    >>> Fit(model="lstm").options(prepare(shape("circle"))).epochs
    3000
    """

    takes: ClassVar[tuple[str, ...]] = ("traces",)
    needs: ClassVar[str | None] = None

    model: ModelName = static(default="elman")
    """The kind of net."""
    cell: PyTree = static(default=None)
    """A cell to train in place of a model: a subclass of nets.Net, or a Flax RNNCellBase, which has
    its own size."""
    rule: Rule | None = None
    """The learning rule: by default Bptt(), or Tram() for the model tram."""
    hidden: int = static(default=TUNED)
    """Hidden units: 50 for one stroke; with pen lifts, from 64 for one drawing to 128 for 26; for a
    motion, 48 and 8 for each coordinate. The model tram has twice as many."""
    epochs: int = static(default=TUNED)
    """The number of updates."""
    rate: float = TUNED
    """The peak learning rate: Adam's, or TRAM's eta."""
    noise: float = TUNED
    """The deviation of the noise on the input points, which teaches the net to come back."""
    look_ahead: tuple[int, ...] = static(default=TUNED)
    """Further readouts learn the points this many steps on, which makes the state count turns."""
    look_ahead_weight: float = TUNED
    """The weight in the loss of the look-ahead readouts' mean error."""

    def __post_init__(self) -> None:
        ranges = {"hidden": (1, MAX_HIDDEN), "epochs": (1, 10**7), "look_ahead_weight": (0, 1e6)}
        check_settings(self, ranges | {"rate": (0, 10), "noise": (0, 10)})
        ahead = self.look_ahead or ()
        if not isinstance(ahead, tuple) or not all(isinstance(k, int) and k > 1 for k in ahead):
            raise InputError(f"look_ahead must be a tuple of steps above 1, not {ahead!r}")
        if self.cell is not None:
            Bptt(cell=self.cell, hidden=self.hidden)  # refuses what is no cell, or has its size
            if self.model != "elman":
                raise InputError("give a model or a cell, not both")
        if self.rule is not None:
            self._check_rule()

    @classmethod
    def around(cls, rule: Rule) -> Rule:
        """Wrap a rule for sequences in a `Fit`, which takes over its size and its cell."""
        if not isinstance(rule, Tram | GradientRule) or "real sequences" not in rule.takes:
            return rule
        net = {name: value for name, value in vars(rule).items() if name in ("hidden", "cell")}
        inner = rule.replace(**dict.fromkeys(net))
        return cls(rule=inner, model="tram" if rule.needs == "sign neurons" else "elman", **net)

    def options(self, task: Drawn) -> Self:
        hidden = task.enough_hidden if self._takes_size else None
        preset = PRESETS[task.preset] | {"hidden": hidden, "look_ahead_weight": 0.5}
        if self.model == "tram":
            if task.preset not in SIGN_PRESETS:
                raise InputError("the post has no recipe for the model tram: use the tuned preset")
            preset |= SIGN_PRESETS[task.preset] | {"look_ahead_weight": 0.2}
            preset["hidden"] = 2 * task.enough_hidden
        if self._uses_tram:
            preset |= {"epochs": 1000, "rate": 0.05}
        return filled(self, preset)

    def init(self, key: PRNGKeyArray, task: Drawn, net: Net | None = None) -> FitState:
        self = self.options(task)
        batch = self._batch(key, task)
        rule = self._inner_rule(task, batch)
        if self.model == "tram":
            new = self._sign_net(key, task, batch)
            check_fits(net := net or new, new)
        return FitState(inner=rule.init(key, batch, net), age=jnp.int32(0))

    def step(self, key: PRNGKeyArray, state: FitState, task: Drawn) -> tuple[FitState, Cost]:
        """Take one step of the inner rule, which sees the drawing as a task of fresh sequences."""
        self = self.options(task)

        def draw(key: PRNGKeyArray) -> TraceBatch:
            return self._batch(draws.subkey(key, 2), task).noisy(key, self.noise)

        batch = draw(key)
        inner, cost = self._inner_rule(task, batch).step(key, state.inner, renewed_by(draw, batch))
        if task.preset == "motion":
            is_last = (state.age + 1) % self.epochs == 0
            inner = with_net(inner, inner.net, when(is_last, task.finished, inner.net))
        cost = cost.replace(presentations=batch.scored.size)
        return FitState(inner=inner, age=state.age + 1), cost

    def settings(self, task: Drawn) -> Settings:
        """Return the inner rule's settings, and then this rule's own."""
        self = self.options(task)
        batch = jax.eval_shape(self._batch, jax.random.key(0), task)
        own = {name: value for name, value in super().settings(task).items() if name != "rule"}
        return self._inner_rule(task, batch).settings(batch) | own

    def loss_at(self, net: Net, task: Drawn, key: PRNGKeyArray) -> Array:
        batch = self.options(task)._batch(key, task)
        follow = jax.vmap(lambda inputs: net.unroll(inputs, len(inputs), net.first_state()))
        return shared_squares(follow(batch.inputs), (batch.targets, batch.shares))

    def stall_error(self, state: PyTree, task: Drawn, key: PRNGKeyArray) -> Array:
        return self.loss_at(self.net(state), task, key)

    def budget(self, task: Drawn) -> Budget:
        epochs = self.options(task).epochs
        most = 1 if task.preset in ("post", "motion") or self._uses_tram else CHECKS
        checks = max(n for n in range(1, most + 1) if epochs % n == 0)
        return Budget(iterations=epochs, check_every=epochs // checks)

    def execution(self, task: Drawn) -> Execution:
        return "per-seed"

    def sized(self, hidden: int | None) -> Self:
        return super().sized(hidden) if self._takes_size else self

    @property
    def _takes_size(self) -> bool:
        return self.cell is None or is_net_class(self.cell)

    @property
    def _uses_tram(self) -> bool:
        """Whether TRAM trains the net, and not a gradient rule."""
        return self.model == "tram" and not isinstance(self.rule, GradientRule)

    def _batch(self, key: PRNGKeyArray, task: Drawn) -> TraceBatch:
        batch = task.examples(key, self.look_ahead, self.look_ahead_weight, self.model == "tram")
        if task.preset == "motion" and (self.cell is not None or self.model in SLOW_TO_REST):
            batch = batch.rested(MORE_REST)
        if self._uses_tram and batch.count == 1:
            # A copy, with its own noise, costs next to nothing.
            batch = jax.tree.map(lambda rows: rows.repeat(2, axis=0), batch)
        return batch.with_uniform_weights() if self._uses_tram else batch

    def _inner_rule(self, task: Drawn, batch: TraceBatch) -> Rule:
        """Return the rule, set to one update an iteration. It keeps its own rate and optimiser."""
        if self._uses_tram:
            return self._procedure(task, batch)
        rule: Any = self.rule or Bptt()
        own: Settings = {"hidden": self.hidden, "rate": self.rate, "batch": 0, "every": 0}
        if rule.optimiser is None and task.preset != "post":
            own["optimiser"] = functools.partial(_scheduled_adam, epochs=self.epochs)
        if self.model != "tram":
            own["cell"] = self.cell or KINDS[self.model]
        return filled(rule, own | {"loss": shared_squares, "decay": 0.0})

    def _procedure(self, task: Drawn, batch: TraceBatch) -> TramSignals:
        sources = self.hidden + batch.widths[0]
        own: Settings = {"hidden": self.hidden, "batch": 0, "shown": 1, "cycle": self.epochs}
        own |= {"pooling": 0, "taps": 1, "jitter": 0.0, "rate": self.rate}
        own |= {"output_rate": 1.5 / (batch.count * sources)}
        given = _given(self.rule) if isinstance(self.rule, Tram) else {}
        return TramSignals(**TRAM_OPTIONS | own | TRAM_PRESETS[task.preset] | given)

    def _sign_net(self, key: PRNGKeyArray, task: Drawn, batch: TraceBatch) -> LeakyNet:
        procedure, (inputs, outputs) = self._procedure(task, batch), batch.widths
        net = LeakyNet.random(
            key,
            inputs=inputs,
            hidden=procedure.hidden,
            outputs=outputs,
            slowest=procedure.slowest,
            head=batch.head,
        )
        gains = jnp.float32([1] * task.coordinates + [CUE_GAIN if task.cues > 1 else 1] * task.cues)
        feedback = net.recurrent * (procedure.feedback_rate > 0)
        return net.replace(whitening=jnp.diag(gains), recurrent=feedback)

    def _check_rule(self) -> None:
        rule, name = self.rule, type(self.rule).__name__
        if not isinstance(rule, Tram | GradientRule) or "real sequences" not in rule.takes:
            raise InputError(
                f"the rule must learn real sequences, as Bptt() does, and {name} can't. "
                "A wrapper, such as rules.Decay, goes round Fit itself"
            )
        if (rule.needs == "sign neurons") != (self.model == "tram"):
            raise InputError(
                f"{name} can't train the model {self.model}: the model tram takes a rule for sign "
                "neurons, and the others a rule that takes any cell"
            )
        unused = [field for field in sorted(_UNUSED) if vars(rule).get(field) is not None]
        if isinstance(rule, Tram):
            unused += sorted(_given(rule).keys() - _TRAM_USED)
            if rule.preset == "paper":
                unused.append("preset")
        if unused:
            raise InputError(
                f"{name}'s {listing(unused)} would not be used: Fit has its own hidden, cell and "
                "noise, and rules.Decay and rules.Restarts can wrap it"
            )


def _given(rule: Tram) -> dict[str, Any]:
    return dict(rule.switches) | rule.rates


def _scheduled_adam(rate: float, epochs: int) -> optax.GradientTransformation:
    schedule = optax.warmup_cosine_decay_schedule(
        0, 1, epochs // WARM_UP_PARTS, epochs, FINAL_RATE_SCALE
    )
    return optax.chain(optax.clip_by_global_norm(1), optax.adam(lambda n: rate * schedule(n)))
