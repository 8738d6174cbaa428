"""Fitting a model to a drawing, as a rule for the one driver."""

import functools
from typing import Any, ClassVar, Literal, Self

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, PRNGKeyArray, PyTree

from tramjax import draws
from tramjax.arrays import when
from tramjax.errors import InputError, check_settings, listing
from tramjax.execution import Execution
from tramjax.nets.base import KINDS, Net, is_net_class
from tramjax.nets.leaky import LeakyNet
from tramjax.records import Record, static
from tramjax.rules.base import Budget, Cost, Rule, check_fits
from tramjax.rules.gradient.base import Descending, Descent, GradientRule
from tramjax.rules.gradient.unrolled import Bptt
from tramjax.rules.tram import Tram
from tramjax.rules.tram.leaky import SOLVED_BATCHES, Leaky, Stretches, Walking
from tramjax.traces.trace import Drawn, Lesson, shared_squares

ModelName = Literal["elman", "jordan", "lstm", "gru", "mtrnn", "mlp", "tram"]
MAX_HIDDEN = 1024
CHECKS = 6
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
"""What the model tram changes in those."""
WALK: dict[str, Any] = {"reach": 0.07, "bar": 0.8, "carry": 2.0, "momentum": 0.6, "ridge": 1e-3}
"""The options of TRAM's procedure for measured sequences, as they suit drawings."""
WALKS: dict[str, dict[str, Any]] = {
    "tuned": {"slowest": 3},
    "lifts": {"slowest": 2},
    "motion": {"slowest": 4, "ridge": 1e-4},
}
SLOW_TO_REST, MORE_REST = ("gru", "lstm", "jordan"), 160
"""These drift from a motion's goal, unless they learn to stay there for so many more steps."""
CUE_GAIN = 2.5
"""A sign neuron sees a cue this much larger, so that it can compete with the feedback."""

_UNUSED = {"hidden", "cell", "loss", "noise", "batch", "decay", "restart_after", "mask", "every"}
_TRAM_USED = {*WALK, "slowest", "rate", "feedback_rate", "output_rate"}


class Epochs(Record):
    """The state of a fit by gradients."""

    descent: Descending
    age: Array

    @property
    def net(self) -> Net:
        return self.descent.net


class Fit(Rule[Drawn]):
    """Teacher forcing: a net learns, from each point of a drawing, the next ones.

    An iteration is an epoch: one update on the whole of a `Trace`, on a stretch of each drawing of
    a `Repertoire`, or on some demonstrations of a `Motion`. Settings left as None come from the
    task's preset. `post` is plain Adam. The others warm the rate up, let it fall on a cosine, and
    clip the gradient; a cycle's keep the best of six checks. The model `tram` is trained by TRAM,
    with no gradient.

    >>> from tramjax.traces import prepare, shape
    >>> Fit(model="lstm").options(prepare(shape("circle"))).epochs
    3000
    """

    takes: ClassVar[tuple[str, ...]] = ("traces",)
    needs: ClassVar[str | None] = None

    model: ModelName = static(default="elman")
    """The kind of net."""
    cell: PyTree = static(default=None)
    """What to train in place of a model: a subclass of nets.Net, or a Flax RNNCellBase, which has
    its own size."""
    rule: Rule | None = None
    """What learns: by default Bptt(), or Tram() for the model tram."""
    hidden: int | None = static(default=None)
    """Hidden units: 50 for one stroke; with pen lifts, from 64 for one drawing to 128 for 26; for a
    motion, 48 and 8 for each coordinate. The model tram has twice as many."""
    epochs: int | None = static(default=None)
    """How many updates."""
    rate: float | None = None
    """Adam's, or TRAM's eta, at its peak."""
    noise: float | None = None
    """The deviation of the noise on the input points, which teaches the net to come back."""
    look_ahead: tuple[int, ...] | None = static(default=None)
    """Further readouts learn the points this many steps on, which makes the state count turns."""
    look_ahead_weight: float | None = None
    """Their mean error's weight in the loss."""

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

    def options(self, task: Drawn) -> Self:
        """The rule, with every setting that it takes on this task filled in."""
        hidden = task.enough_hidden if self._takes_size else None
        preset = PRESETS[task.preset] | {"hidden": hidden, "look_ahead_weight": 0.5}
        if self.model == "tram":
            if task.preset not in SIGN_PRESETS:
                raise InputError("the post has no recipe for the model tram: use the tuned preset")
            preset |= SIGN_PRESETS[task.preset] | {"look_ahead_weight": 0.2}
            preset["hidden"] = 2 * task.enough_hidden
        if self._walks:
            preset |= {"epochs": 1000, "rate": 0.05}
        return self.replace(**{k: v for k, v in preset.items() if vars(self)[k] is None})

    def init(self, key: PRNGKeyArray, task: Drawn, net: Net | None = None) -> PyTree:
        lesson = self._lesson(key, task)
        if self.model == "tram":
            new = self._sign_net(key, task, lesson)
            check_fits(net := net or new, new)
            if self._walks:
                return Walking.of(jax.tree.map(jnp.float32, net))
        return Epochs(descent=self._descent(task, lesson).init(key, lesson, net), age=jnp.int32(0))

    def step(self, key: PRNGKeyArray, state: PyTree, task: Drawn) -> tuple[PyTree, Cost]:
        if self._walks:
            return self._walk(key, state, task)
        lesson = self._lesson(draws.subkey(key, 2), task)
        lesson = lesson.noisy(key, self._settings(task)["noise"])
        descent, cost = self._descent(task, lesson).step(key, state.descent, lesson)
        is_last = (state.age + 1) % self._settings(task)["epochs"] == 0
        if task.preset == "motion":
            descent = descent.replace(net=when(is_last, task.finished, descent.net))
        cost = cost.replace(presentations=lesson.scored.size)
        return Epochs(descent=descent, age=state.age + 1), cost

    def net(self, state: PyTree) -> Net:
        return state.net

    def loss_at(self, net: Net, task: Drawn, key: PRNGKeyArray) -> Array:
        lesson = self._lesson(key, task)
        follow = jax.vmap(lambda inputs: net.unroll(inputs, len(inputs), net.first_state()))
        return shared_squares(follow(lesson.inputs), (lesson.targets, lesson.shares))

    def stall_error(self, state: PyTree, task: Drawn, key: PRNGKeyArray) -> Array:
        return self.loss_at(self.net(state), task, key)

    def budget(self, task: Drawn) -> Budget:
        epochs = self._settings(task)["epochs"]
        most = 1 if task.preset in ("post", "motion") or self._walks else CHECKS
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
    def _walks(self) -> bool:
        """Whether TRAM learns, and not a gradient."""
        return self.model == "tram" and not isinstance(self.rule, GradientRule)

    def _settings(self, task: Drawn) -> dict[str, Any]:
        return vars(self.options(task))

    def _lesson(self, key: PRNGKeyArray, task: Drawn) -> Lesson:
        settings = self._settings(task)
        lesson = task.examples(
            key, settings["look_ahead"], settings["look_ahead_weight"], signs=self.model == "tram"
        )
        if task.preset == "motion" and (self.cell is not None or self.model in SLOW_TO_REST):
            lesson = lesson.rested(MORE_REST)
        return lesson.evened() if self._walks else lesson

    def _descent(self, task: Drawn, lesson: Lesson) -> Descent:
        """The rule keeps a rate and an optimiser that it was given."""
        settings = self._settings(task)
        rule: Any = self.rule or Bptt()
        changes = {
            "hidden": settings["hidden"],
            "loss": shared_squares,
            "rate": settings["rate"] if rule.rate is None else rule.rate,
        }
        if rule.optimiser == "adam" and task.preset != "post":
            changes["optimiser"] = functools.partial(_scheduled_adam, epochs=settings["epochs"])
        if self.model != "tram":
            changes["cell"] = self.cell or KINDS[self.model]
        return Descent(rule=rule.replace(**changes).options(lesson))

    def _procedure(self, task: Drawn, lesson: Lesson) -> Leaky:
        settings = self._settings(task)
        sources = settings["hidden"] + lesson.widths[0]
        own = {"rate": settings["rate"], "output_rate": 1.5 / (lesson.count * sources)}
        given = _given(self.rule) if isinstance(self.rule, Tram) else {}
        options = WALK | own | WALKS[task.preset] | given
        return Leaky(hidden=settings["hidden"], **options)

    def _sign_net(self, key: PRNGKeyArray, task: Drawn, lesson: Lesson) -> LeakyNet:
        procedure, (inputs, outputs) = self._procedure(task, lesson), lesson.widths
        net = LeakyNet.random(
            key,
            inputs=inputs,
            hidden=procedure.hidden,
            outputs=outputs,
            slowest=procedure.slowest,
            head=lesson.head,
        )
        gains = jnp.float32([1] * task.coordinates + [CUE_GAIN if task.cues > 1 else 1] * task.cues)
        feedback = net.recurrent * (procedure.feedback_rate > 0)
        return net.replace(whitening=jnp.diag(gains), recurrent=feedback)

    def _walk(self, key: PRNGKeyArray, state: Walking, task: Drawn) -> tuple[Walking, Cost]:
        """One update by TRAM. After the last, the outputs are found again by ridge regression."""
        settings = self._settings(task)

        def lesson(number: ArrayLike) -> Lesson:
            drawn = self._lesson(draws.subkey(key, 2 * number), task)
            if drawn.count == 1:  # a second copy, with its own noise, costs next to nothing
                drawn = jax.tree.map(lambda rows: rows.repeat(2, axis=0), drawn)
            return drawn.noisy(draws.subkey(key, 2 * number + 1), settings["noise"])

        def batch(lesson: Lesson) -> Stretches:
            return Stretches(
                inputs=lesson.inputs.swapaxes(0, 1) * jnp.diag(state.net.whitening)[None, None],
                live=jnp.ones(lesson.scored.T.shape, bool),
                targets=lesson.targets.swapaxes(0, 1),
                scored=lesson.scored.T,
            )

        def solved(net: LeakyNet) -> LeakyNet:
            net = procedure.solved(net, lambda number: batch(lesson(number)), SOLVED_BATCHES)
            return task.finished(net)

        first, epochs = lesson(0), settings["epochs"]
        procedure, age = self._procedure(task, first), state.age % epochs
        learnt = procedure.update(state, batch(first), 1 - age / epochs)
        net, steps = when(age == epochs - 1, solved, learnt.net), first.scored.size
        cost = Cost(
            learning_steps=steps, presentations=steps, neuron_updates=2.0 * steps * net.hidden
        )
        return learnt.replace(net=net, age=state.age + 1), cost

    def _check_rule(self) -> None:
        rule, name = self.rule, type(self.rule).__name__
        if not isinstance(rule, Tram | GradientRule) or "real sequences" not in rule.takes:
            raise InputError(
                f"the rule must learn real sequences, as Bptt() does, and {name} can't. "
                "A wrapper, such as rules.Decay, goes round Fit itself"
            )
        if (rule.needs is None) == (self.model == "tram"):
            raise InputError(
                f"{name} can't train the model {self.model}: the model tram takes a rule for sign "
                "neurons, and the others a rule that takes any cell"
            )
        unused = [field for field in sorted(_UNUSED) if vars(rule).get(field) is not None]
        if isinstance(rule, Tram):
            unused += sorted(_given(rule).keys() - _TRAM_USED) + ["preset"] * (
                rule.preset == "paper"
            )
        if unused:
            raise InputError(
                f"{name}'s {listing(unused)} would not be used: Fit has its own hidden, cell and "
                "noise, and rules.Decay and rules.Restarts can wrap it"
            )


def _given(rule: Tram) -> dict[str, Any]:
    return dict(rule.switches) | rule.rates


def _scheduled_adam(rate: float, epochs: int) -> optax.GradientTransformation:
    shape = optax.warmup_cosine_decay_schedule(0, 1, epochs // 20, epochs, 0.01)
    return optax.chain(optax.clip_by_global_norm(1), optax.adam(lambda n: rate * shape(n)))
