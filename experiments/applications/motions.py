"""Motions on LASA's handwriting: five demonstrations are learnt, and two are unseen.

`--folder` holds the shapes' .mat files (Khansari-Zadeh and Billard). They are for research only, so
the picture has figures alone. The defaults were chosen on 12 of the shapes, by learning three of
the first five demonstrations and scoring the other two, with other seeds.

Every method is scored on each tenth point. The DMP needs the extra `rivals`.
"""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.io import loadmat

import tramjax as tj
from tramjax.plots.style import COLOURS, MARKERS, new_figure
from tramjax.traces.curves import paced
from tramjax.traces.motion import Motion
from tramjax.traces.scores import frechet

LEARNT, EVERY, WITHIN, FIRST_SEED = 5, 10, 0.2, 20
NETS: dict[str, tuple[dict[str, Any], int]] = {
    "the default, an Elman net": ({}, 3),
    "sign neurons (`--model tram`)": ({"model": "tram"}, 1),
    "sign neurons, hidden weights untrained": ({"model": "tram", "rate": 0.0, "epochs": 100}, 1),
}
"""Each one's settings of `Fit`, and its number of seeds."""


def run(quick: bool, folder: Path | None) -> pd.DataFrame:
    rows = []
    for name, demonstrations in _shapes(quick, folder):
        learnt, unseen = demonstrations[:LEARNT], demonstrations[LEARNT:]
        motion = tj.traces.prepare_motion(learnt)
        for method, (settings, seeds) in list(NETS.items())[: 1 if quick else None]:
            rule = tj.traces.Fit(epochs=20) if quick else tj.traces.Fit(**settings)
            for seed in range(FIRST_SEED, FIRST_SEED + (1 if quick else seeds)):
                found = _of_net(motion, rule, seed, unseen)
                rows.append({"shape": name, "method": method, "seed": seed} | found)
        for method, make in _rivals(quick).items():
            thinned = np.array(learnt)[:, ::EVERY]
            apart = [_apart(d[::EVERY], make(thinned, d[0])) for d in unseen]
            rows.append({"shape": name, "method": method, "frechet": float(np.mean(apart))})
    return pd.DataFrame(rows)


def _shapes(quick: bool, folder: Path | None) -> Iterator[tuple[str, list[np.ndarray]]]:
    if quick or folder is None:
        yield (
            "hook",
            [paced(np.array([[-30 - n, 0], [-20, 20 + n], [0, 0]]), 1000) for n in range(7)],
        )
        return
    for file in sorted(folder.glob("*.mat")):
        yield file.stem, [demo["pos"].T for demo in loadmat(file, simplify_cells=True)["demos"]]


def _of_net(motion: Motion, rule: tj.traces.Fit, seed: int, unseen: list[np.ndarray]) -> dict:
    # Without its units, every shape's task shares one compiled program.
    bare = motion.replace(centres=((0.0, 0.0),), scales=(1.0,), stretches=(1.0, 1.0))
    net = tj.train(jax.random.key(seed), bare, rule).net
    starts = jnp.vstack([*(motion.from_pixels(d[0]) for d in unseen), motion.grid])
    runs = motion.to_pixels(_runs(bare, net, starts))
    off = np.nan_to_num(np.linalg.norm(runs[:, 300:1001], axis=2), nan=np.inf).max(axis=1)
    apart = [_apart(d[::EVERY], path[:300]) for d, path in zip(unseen, runs, strict=False)]
    count = len(unseen)
    return {
        "frechet": np.mean(apart),
        "off": off[:count].max(),
        "grid": (off[count:] < WITHIN).mean(),
    }


_runs = jax.jit(Motion.runs)


def _rivals(quick: bool) -> dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]]:
    """Each makes a path from the demonstrations and a new start."""

    def nearest(paths: np.ndarray, start: np.ndarray) -> np.ndarray:
        return paths[np.linalg.norm(paths[:, 0] - start, axis=1).argmin()]

    bent = {
        "the mean demonstration, bent": lambda paths, start: _bent(paths.mean(axis=0), start),
        "the nearest one, bent": lambda paths, start: _bent(nearest(paths, start), start),
    }
    primitives = {
        "a DMP of the mean": lambda paths, start: _dmp(paths, start, lambda p, _: p.mean(axis=0)),
        "a DMP of the nearest": lambda paths, start: _dmp(paths, start, nearest),
    }
    return bent if quick else bent | primitives


def _bent(path: np.ndarray, start: np.ndarray) -> np.ndarray:
    return path + np.outer(np.linspace(1, 0, len(path)), start - path[0])


def _dmp(paths: np.ndarray, start: np.ndarray, pick: Callable[..., np.ndarray]) -> np.ndarray:
    """With the settings that best give each learnt demonstration from the other four."""
    from movement_primitives.dmp import DMP

    def run(paths: np.ndarray, start: np.ndarray, weights: int, ridge: float) -> np.ndarray:
        primitive = DMP(2, dt=0.01, n_weights_per_dim=weights, smooth_scaling=True)
        primitive.imitate(np.linspace(0, 1, paths.shape[1]), pick(paths, start), ridge)
        primitive.configure(start_y=start, goal_y=np.zeros(2))
        return primitive.open_loop(run_t=3.0)[1]

    def error(settings: tuple[int, float]) -> float:
        others = (np.delete(paths, n, axis=0) for n in range(len(paths)))
        return sum(
            _apart(p, run(rest, p[0], *settings)) for p, rest in zip(paths, others, strict=True)
        )

    return run(paths, start, *min(itertools.product((6, 10, 15, 25), (0.0, 1e-6, 1e-3)), key=error))


@jax.jit
def _apart(demonstration: Any, path: Any) -> Any:
    return frechet(jnp.float32(demonstration), jnp.float32(path), whole=True)


def summary(table: pd.DataFrame) -> pd.DataFrame:
    def line(method: str, runs: pd.DataFrame) -> dict[str, str]:
        means = runs.groupby("seed", dropna=False).frechet.mean()
        spread = f" ({means.min():.2f} to {means.max():.2f})" * (len(means) > 1)
        cells = {"method": method, "mean Frechet distance": f"{means.mean():.2f}{spread}"}
        if runs.off.isna().all():
            return cells
        return cells | {
            "furthest from the goal": f"{runs.off.max():.2g}",
            "grid starts that arrive": f"{runs.grid.mean():.1%}",
        }

    return pd.DataFrame([line(*group) for group in table.groupby("method", sort=False)])


def plot(table: pd.DataFrame) -> Figure:
    means = table.pivot_table("frechet", "shape", "method", sort=False)
    figure = new_figure(11, 4.5)
    ax = figure.subplots()
    for index, name in enumerate(n for n in means if "untrained" not in n):
        style = {"color": COLOURS[index], "mfc": None if index == 0 else "none"}
        ax.semilogy(means[name], MARKERS[index], label=name.replace("`", ""), **style)
    ax.set_yticks([1, 2, 5, 10, 20], ["1", "2", "5", "10", "20"])
    ax.set(ylabel="Frechet distance, unseen")
    ax.tick_params("x", rotation=90)
    figure.legend(loc="outside right center", frameon=False)
    return figure
