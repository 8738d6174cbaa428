"""A picture of a net's fixed points."""

import jax
import numpy as np
from jaxtyping import PyTree
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tramjax.analysis.stationary import FixedPoints, as_rows
from tramjax.plots.style import COLOURS

MOST_TRAJECTORIES = 16


def fixed_points(ax: Axes, points: FixedPoints, trajectories: PyTree = None) -> None:
    """The points, with the saddles' unstable directions, in the states' principal components.

    `trajectories` are states as `analysis.hidden_states` gives them. A 3D Axes shows three
    components, and any other two.
    """
    one = jax.tree.map(lambda leaf: np.zeros(leaf.shape[1:], leaf.dtype), points.states)
    places, paths = as_rows(points.states, one), []
    if trajectories is not None:
        leaf, model = (jax.tree.leaves(tree)[0] for tree in (trajectories, one))
        steps = leaf.shape[leaf.ndim - model.ndim - 1]
        paths = list(as_rows(trajectories, one).reshape(-1, steps, places.shape[1]))
    cloud = np.vstack([places, *paths])
    centre, count = cloud.mean(axis=0), 3 if ax.name == "3d" else 2
    components = np.zeros((count, cloud.shape[1]))
    found = np.linalg.svd(cloud - centre, full_matrices=False).Vh[:count]
    components[: len(found)] = found

    def project(rows: np.ndarray) -> np.ndarray:
        return components @ (rows - centre).T

    for index, path in enumerate(paths[:MOST_TRAJECTORIES]):
        label = None if index else "trajectories"
        ax.plot(*project(path), color="0.6", lw=0.5, alpha=0.6, label=label)
    reach, unstable = 0.07 * np.ptp(project(cloud)), points.fixed & ~points.stable
    for point, k in np.argwhere((np.abs(points.eigenvalues) > 1) & unstable[:, None]):
        vector, upper = points.eigenvectors[point, k], points.eigenvalues[point, k].imag >= 0
        way = vector.real if upper else vector.imag  # a complex pair spans a plane
        ends = places[point] + np.outer([-reach, reach], way / np.linalg.norm(way))
        ax.plot(*project(ends), color=COLOURS[1], lw=1.2)
    kinds = {
        "stable": (points.stable, "o", COLOURS[0]),
        "unstable, with its ways out": (unstable, "x", COLOURS[1]),
        "slow": (~points.fixed, "^", COLOURS[2]),
    }
    for name, (chosen, marker, colour) in kinds.items():
        if chosen.any():
            ax.plot(*project(places[chosen]), marker, color=colour, label=f"{name}: {chosen.sum()}")
    for index, name in enumerate("xyz"[:count]):
        ax.set(**{f"{name}label": f"component {index + 1}"})
        getattr(ax, f"{name}axis").set_major_locator(MaxNLocator(5))
    ax.legend(frameon=False, fontsize="small", loc="upper left")
