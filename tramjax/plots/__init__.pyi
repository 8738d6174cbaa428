from .comparisons import agreement, alignment, comparison, curves
from .forecasts import continuation, forecast
from .nets import automaton, basins, findings, fixed_points
from .runs import learning_curves, overview, success, trajectories, weights
from .scores import recording, training
from .traces import fit, ink, rollout, starts

__all__ = [
    "agreement",
    "alignment",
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
    "overview",
    "recording",
    "rollout",
    "starts",
    "success",
    "training",
    "trajectories",
    "weights",
]
