"""TRAM as a rule: the loop of the paper's section 4."""

import dataclasses
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int, PRNGKeyArray

from tramjax import draws
from tramjax.arrays import tally
from tramjax.errors import InputError, check_range, listing
from tramjax.execution import Execution
from tramjax.nets.binary import BinaryNet, on_grid
from tramjax.nets.sequence import SequenceNet
from tramjax.nets.weights import MAX_NEURONS, Mask
from tramjax.records import Record, static
from tramjax.rules.base import Budget, Cost, Rule, check_fits
from tramjax.rules.restarts import Attempt
from tramjax.rules.sizes import fastest_form, shape_of
from tramjax.rules.tram import presets
from tramjax.rules.tram.flips import is_hidden
from tramjax.rules.tram.options import READS, Options
from tramjax.rules.tram.real_targets import learn_real_targets
from tramjax.rules.tram.sequences import learn_sequences
from tramjax.rules.tram.sweeps import fit_weights
from tramjax.rules.tram.targets import define_targets
from tramjax.settings import check_names, check_value
from tramjax.tasks.timeseries import Sequences

MAX_TARGET_VALUES = 2**28
_IS_STATIC = {f.name: bool(f.metadata) for f in dataclasses.fields(Options)}


class TramState(Record):
    net: Any
    attempt: Attempt
    age: Int[Array, ""]
    """Iterations since the last restart."""


class Tram(Rule):
    """Trajectory modification (Saad 1992).

    Any field of `Options` may be given as a keyword, and the preset chooses the rest. `mask`
    (see `nets.connectivity`) holds the weights that it forbids at zero.

    >>> from tramjax.tasks import parity
    >>> options = Tram(hidden=3, preset="paper", decay=0.1).options(parity(6))
    >>> options.sweeps, options.decay
    (20, 0.1)
    """

    takes: ClassVar[tuple[str, ...]] = tuple(READS)

    hidden: int | None = static()
    preset: presets.Preset = static()
    mask: Mask | None
    switches: tuple[tuple[str, Any], ...] = static()
    rates: dict[str, Any]

    def __init__(
        self,
        *,
        hidden: int | None = None,
        preset: presets.Preset = "tuned",
        mask: Mask | None = None,
        **options: Any,
    ) -> None:
        check_value("hidden", hidden, int | None)
        check_range("hidden", hidden, 0, MAX_NEURONS - 1)
        check_value("preset", preset, presets.Preset)
        check_names("tram", options, Options)
        Options(**options)  # checks the values
        vars(self).update(
            hidden=hidden,
            preset=preset,
            mask=None if mask is None else jnp.asarray(mask, bool),
            switches=tuple(sorted(item for item in options.items() if _IS_STATIC[item[0]])),
            rates={name: value for name, value in options.items() if not _IS_STATIC[name]},
        )

    def replace(self, **changes: Any) -> Self:
        mine: dict[str, Any] = {"hidden": self.hidden, "preset": self.preset, "mask": self.mask}
        return type(self)(**mine | dict(self.switches) | self.rates | changes)

    def options(self, task: Any) -> Options:
        """Every choice that the rule makes on this task."""
        given = dict(self.switches) | self.rates
        if unread := given.keys() - READS[task.kind]:
            raise InputError(f"TRAM has no use for {listing(sorted(unread))} on {task.kind}")
        if given.keys() & {"start", "decay", "first_error"}:  # these must hold in every attempt
            given = {"alternate": False} | given
        options = self._preset(task)[0].replace(**given)
        return (
            options
            if options.train_hidden
            else options.replace(stable_flips=0, selected=0, step_flips=0)
        )

    def budget(self, task: Any) -> Budget:
        return self._preset(task)[1]

    def execution(self, task: Any) -> Execution:
        return fastest_form(task, self.hidden) if self.options(task).batch == 1 else "per-seed"

    def init(self, key: PRNGKeyArray, task: Any, net: Any = None) -> TramState:
        options = self.options(task)
        _, hidden, outputs = shape_of(task, self.hidden).values()
        steps = {"patterns": options.horizon + 2, "regression": 1}.get(
            task.kind, task.inputs.shape[1]
        )
        if (size := len(task.inputs) * steps * (hidden + outputs)) > MAX_TARGET_VALUES:
            raise InputError(
                f"the target trajectories would hold {size:,} values, and the limit is "
                f"{MAX_TARGET_VALUES:,}: use fewer patterns, neurons or steps"
            )
        new = self._new_net(key, task, _of_attempt(options, task, 0))
        net = new if net is None else net
        check_fits(net, type(new), task, hidden)
        net = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.float32), net)
        return self._first_state(
            new.replace(start=net.start).map_weights(lambda _, w: w, net), task, 0
        )

    def step(self, key: PRNGKeyArray, state: TramState, task: Any) -> tuple[TramState, Cost]:
        restart_key, target_key, sweep_key, noise_key = (draws.subkey(key, i) for i in range(4))
        options = self.options(task)
        restart = state.attempt.is_over(options.restart_after)
        attempt = state.attempt.number + restart
        options = _of_attempt(options, task, attempt)
        state = lax.cond(
            restart,
            lambda: self._first_state(self._new_net(restart_key, task, options), task, attempt),
            lambda: state,
        )
        if options.noise is not None:
            noise = jnp.float32(options.noise) * draws.normal(noise_key, task.inputs.shape)
            task = task.replace(inputs=task.inputs + noise)

        net = _decay(state.net, options)
        if task.kind == "patterns":
            targets, wrong, target_cost = define_targets(target_key, state.net, task, options)
            net, sweep_cost = fit_weights(sweep_key, net, task, targets, options, self.mask)
            error, cost = tally(wrong), target_cost + sweep_cost
        elif task.kind == "sequences":
            net, error, cost = learn_sequences(sweep_key, net, task, options, self.mask)
        else:
            options = options.replace(
                rate=options.rate * 0.5 ** (state.age / jnp.float32(options.half_life))
            )
            net, error, cost = learn_real_targets(
                sweep_key, net, _stepwise(task), options, self.mask
            )
        return TramState(net=net, attempt=state.attempt.after(error), age=state.age + 1), cost

    def net(self, state: TramState) -> Any:
        return state.net

    def _preset(self, task: Any) -> tuple[Options, Budget]:
        return presets.choose(self.preset, task, shape_of(task, self.hidden)["hidden"])

    def _first_state(self, net: Any, task: Any, attempt: Any) -> TramState:
        if task.kind == "regression":  # one hidden layer, and outputs that feed nothing back
            forward = ~is_hidden(net)[:, None] & is_hidden(net)[None, :]
            net = net.replace(recurrent=jnp.where(forward, net.recurrent, 0))
        return TramState(
            net=net.masked(self.mask), attempt=Attempt.begin(attempt), age=jnp.int32(0)
        )

    def _new_net(self, key: PRNGKeyArray, task: Any, options: Options) -> Any:
        settings = {
            name: getattr(options, name) for name in ("input_scale", "recurrent_scale", "start")
        }
        settings |= shape_of(task, self.hidden)
        if task.inputs.ndim == 3:
            return SequenceNet.random(key, real=task.real, **settings).map_weights(on_grid)
        return BinaryNet.random(key, horizon=options.horizon, **settings).map_weights(on_grid)


def _of_attempt(options: Options, task: Any, attempt: Any) -> Options:
    if not options.alternate:
        return options
    even = attempt % 2 == 0
    if task.kind == "sequences":
        return options.replace(first_error=even & options.first_error)
    return options.replace(
        start=jnp.where(even, -1, options.start), decay=jnp.where(even, 0, options.decay)
    )


def _decay(net: Any, options: Options) -> Any:
    keep = jnp.where(is_hidden(net) & (not options.train_hidden), 1, 1 - jnp.float32(options.decay))
    return net.map_weights(lambda w: on_grid(w * (keep if w.ndim == 1 else keep[:, None])))


def _stepwise(task: Any) -> Sequences:
    """Patterns as sequences of one step."""
    if task.inputs.ndim == 3:
        return task
    return Sequences(
        inputs=task.inputs[:, None],
        targets=task.targets[:, None],
        scored=task.mask[:, None],
        lengths=task.mask.astype(jnp.int32),
        groups=task.groups,
        real=True,
    )
