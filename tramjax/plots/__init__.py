"""One function for each kind of picture. Each takes a matplotlib Axes, and data."""

from tramjax.plots.nets import trajectories, weights
from tramjax.plots.runs import learning_curves, success

__all__ = ["learning_curves", "success", "trajectories", "weights"]
