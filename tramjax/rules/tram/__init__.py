"""TRAM's stages, each a pure function. The manual maps them to the paper."""

from tramjax.rules.tram.batches import fit_weights, sweep
from tramjax.rules.tram.options import Options
from tramjax.rules.tram.paper.flips import Flips, judge_flips
from tramjax.rules.tram.paper.perceptron import guard, perceptron, step_error
from tramjax.rules.tram.paper.stable_state import define_stable_state, place_stable_state
from tramjax.rules.tram.paper.targets import define_targets
from tramjax.rules.tram.paper.trajectory import modify_trajectory, select_neurons, trial_pass
from tramjax.rules.tram.rule import Tram

__all__ = [
    "Flips",
    "Options",
    "Tram",
    "define_stable_state",
    "define_targets",
    "fit_weights",
    "guard",
    "judge_flips",
    "modify_trajectory",
    "perceptron",
    "place_stable_state",
    "select_neurons",
    "step_error",
    "sweep",
    "trial_pass",
]
