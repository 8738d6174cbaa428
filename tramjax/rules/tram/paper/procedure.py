"""The loop of section 4."""

import dataclasses
from typing import ClassVar

from jaxtyping import Array, PRNGKeyArray

from tramjax import draws
from tramjax.arrays import tally
from tramjax.nets.binary import BinaryNet
from tramjax.rules.base import Budget, Cost
from tramjax.rules.sizes import check_stored
from tramjax.rules.tram.options import Options
from tramjax.rules.tram.paper.sweeps import repeat_sweeps, sweep
from tramjax.rules.tram.paper.targets import define_targets
from tramjax.rules.tram.procedure import Fitted, Preset, Procedure
from tramjax.tasks.patterns import Patterns

_NOT_READ = {"batch", "step_flips", "walk_back", "first_error", "ridge", "half_life"}


class Paper(Procedure):
    """Give every pattern a target trajectory that ends in a stable state, and fit the weights."""

    reads: ClassVar[set[str]] = {field.name for field in dataclasses.fields(Options)} - _NOT_READ
    reads |= {"mask"}
    sweep = staticmethod(sweep)

    @classmethod
    def suits(cls, preset: Preset, task: Patterns) -> bool:
        return preset == "paper" and task.kind in cls.takes

    @classmethod
    def preset(cls, preset: Preset, task: Patterns, hidden: int) -> tuple[Options, Budget]:
        return Options(sweeps=task.paper_sweeps or task.widths[0]), Budget(iterations=500)

    def new_net(self, key: PRNGKeyArray, task: Patterns) -> BinaryNet:
        horizon, neurons = self.options.horizon, self.hidden + task.widths[1]
        check_stored(task.count * (horizon + 2) * neurons, "the target trajectories")
        return self.random_net(BinaryNet, key, task, horizon=horizon)

    def learn(
        self, key: PRNGKeyArray, state: Fitted, task: Patterns
    ) -> tuple[BinaryNet, Array, Cost]:
        targets, wrong, choosing = define_targets(
            draws.subkey(key, 1), state.net, task, self.options
        )
        net, fitting = repeat_sweeps(
            self.sweep,
            draws.subkey(key, 2),
            self.decayed(state.net),
            task,
            targets,
            self.options,
            self.mask,
        )
        return net, tally(wrong), choosing + fitting
