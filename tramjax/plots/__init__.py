"""One function for each kind of picture. Each takes a matplotlib Axes, and data."""

from tramjax.plots.automata import automaton
from tramjax.plots.gradients import agreement
from tramjax.plots.nets import basins, trajectories, weights
from tramjax.plots.runs import learning_curves, success
from tramjax.plots.stationary import fixed_points
from tramjax.plots.traces import ink, rollout, starts

__all__ = [
    "agreement",
    "automaton",
    "basins",
    "fixed_points",
    "ink",
    "learning_curves",
    "rollout",
    "starts",
    "success",
    "trajectories",
    "weights",
]
