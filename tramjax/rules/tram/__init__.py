"""TRAM's stages, each a pure function. The manual maps them to the paper."""

from tramjax.rules.tram.paper import (
    Options,
    define_stable_state,
    define_targets,
    fit_weights,
    guard,
    judge_flips,
    modify_trajectory,
    perceptron,
    place_stable_state,
    select_neurons,
    step_error,
    sweep,
    trial_pass,
)
from tramjax.rules.tram.rule import Tram

__all__ = [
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
