from .forecasts import continuation, forecast
from .nets import automaton, basins, findings, fixed_points, trajectories, weights
from .runs import agreement, comparison, curves, learning_curves, success
from .scores import recording, training
from .traces import fit, ink, rollout, starts

__all__ = [
    "agreement",
    "automaton",
    "basins",
    "comparison",
    "continuation",
    "curves",
    "findings",
    "fit",
    "fixed_points",
    "forecast",
    "ink",
    "learning_curves",
    "recording",
    "rollout",
    "starts",
    "success",
    "training",
    "trajectories",
    "weights",
]
