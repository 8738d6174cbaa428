"""TRAM as a rule: the loop of the paper's section 4."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import PRNGKeyArray

from tramjax import draws
from tramjax.arrays import tally
from tramjax.errors import InputError, check_range
from tramjax.execution import Execution
from tramjax.nets.binary import BinaryNet, on_grid
from tramjax.nets.weights import MAX_NEURONS, Mask
from tramjax.records import Record, static
from tramjax.rules.base import Budget, Cost, Rule, check_fits
from tramjax.rules.restarts import Attempt
from tramjax.rules.sizes import fastest_form, shape_of
from tramjax.rules.tram import presets
from tramjax.rules.tram.flips import is_hidden
from tramjax.rules.tram.options import Options
from tramjax.rules.tram.sweeps import fit_weights
from tramjax.rules.tram.targets import define_targets
from tramjax.settings import check_names, check_value
from tramjax.tasks.patterns import Patterns

MAX_TARGET_VALUES = 2**28
_IS_STATIC = {f.name: bool(f.metadata) for f in dataclasses.fields(Options)}


class TramState(Record):
    net: BinaryNet
    attempt: Attempt


class Tram(Rule):
    """Trajectory modification (Saad 1992).

    Any field of `Options` may be given as a keyword, and the preset chooses the rest. `mask`
    (see `nets.connectivity`) holds the weights that it forbids at zero.

    >>> from tramjax.tasks import parity
    >>> options = Tram(hidden=3, preset="paper", decay=0.1).options(parity(6))
    >>> options.sweeps, options.decay
    (20, 0.1)
    """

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

    def options(self, task: Patterns) -> Options:
        """Every choice that the rule makes on this task."""
        options = self._preset(task)[0]
        if self.rates.keys() & {"start", "decay"}:  # the caller's choice holds in every attempt
            options = options.replace(alternate=False)
        options = options.replace(**dict(self.switches), **self.rates)
        return options if options.train_hidden else options.replace(stable_flips=0, selected=0)

    def budget(self, task: Patterns) -> Budget:
        return self._preset(task)[1]

    def execution(self, task: Patterns) -> Execution:
        return fastest_form(task, self.hidden) if self.options(task).batch == 1 else "per-seed"

    def init(self, key: PRNGKeyArray, task: Patterns, net: BinaryNet | None = None) -> TramState:
        options = self.options(task)
        size = (
            len(task.inputs) * (options.horizon + 2) * (self._hidden(task) + task.targets.shape[1])
        )
        if size > MAX_TARGET_VALUES:
            raise InputError(
                f"the target trajectories would hold {size:,} values, and the limit is "
                f"{MAX_TARGET_VALUES:,}: use fewer patterns or neurons, or a shorter horizon"
            )
        if net is None:
            net = self._new_net(key, task, _of_attempt(options, 0))
        check_fits(net, BinaryNet, task, self._hidden(task))
        net = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.float32), net)
        return self._first_state(net, options, 0)

    def step(self, key: PRNGKeyArray, state: TramState, task: Patterns) -> tuple[TramState, Cost]:
        restart_key, target_key, sweep_key, noise_key = (draws.subkey(key, i) for i in range(4))
        options = self.options(task)
        restart = state.attempt.is_over(options.restart_after)
        attempt = state.attempt.number + restart
        options = _of_attempt(options, attempt)
        state = lax.cond(
            restart,
            lambda: self._first_state(self._new_net(restart_key, task, options), options, attempt),
            lambda: state,
        )
        if options.noise is not None:
            noise = draws.normal(noise_key, task.inputs.shape)
            task = task.replace(inputs=task.inputs + jnp.float32(options.noise) * noise)

        targets, wrong, target_cost = define_targets(target_key, state.net, task, options)
        net = _decay(state.net, options)
        net, sweep_cost = fit_weights(sweep_key, net, task, targets, options, self.mask)

        state = TramState(net=net, attempt=state.attempt.after(tally(wrong)))
        return state, target_cost + sweep_cost

    def net(self, state: TramState) -> BinaryNet:
        return state.net

    def _hidden(self, task: Patterns) -> int:
        return shape_of(task, self.hidden)["hidden"]

    def _preset(self, task: Patterns) -> tuple[Options, Budget]:
        return presets.choose(self.preset, task, self._hidden(task))

    def _first_state(self, net: BinaryNet, options: Options, attempt: Any) -> TramState:
        net = net.replace(horizon=options.horizon).masked(self.mask)
        return TramState(net=net, attempt=Attempt.begin(attempt))

    def _new_net(self, key: PRNGKeyArray, task: Patterns, options: Options) -> BinaryNet:
        return BinaryNet.random(
            key,
            **shape_of(task, self.hidden),
            input_scale=options.input_scale,
            recurrent_scale=options.recurrent_scale,
            start=options.start,
        ).map_weights(on_grid)


def _of_attempt(options: Options, attempt: Any) -> Options:
    if not options.alternate:
        return options
    plain = attempt % 2 == 0
    return options.replace(
        start=jnp.where(plain, -1, options.start), decay=jnp.where(plain, 0, options.decay)
    )


def _decay(net: BinaryNet, options: Options) -> BinaryNet:
    keep = jnp.where(is_hidden(net) & (not options.train_hidden), 1, 1 - jnp.float32(options.decay))
    return net.map_weights(lambda w: on_grid(w * (keep if w.ndim == 1 else keep[:, None])))
