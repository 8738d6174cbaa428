"""`tramjax analyse` on a smooth net: its fixed and slow points."""

import json
from argparse import Namespace

import jax
import numpy as np
import pandas as pd
from jaxtyping import PyTree

import tramjax as tj
from tramjax.analysis.stationary import FixedPoints, as_rows
from tramjax.cli.console import say
from tramjax.cli.report import draw, show_table

MOST_INPUTS = 16
RUNS, STEPS = 16, 48


def analyse_smooth(args: Namespace, net: PyTree, inputs: dict[str, np.ndarray]) -> None:
    """`inputs` are the rows to look under, by name."""
    if len(inputs) > MOST_INPUTS:
        say(f"there are {len(inputs):,} inputs, and the first {MOST_INPUTS} are tried")
    inputs = dict(list(inputs.items())[:MOST_INPUTS])
    found, paths = {}, {}
    for name, x in inputs.items():
        paths[name] = tj.analysis.hidden_states(net, _jolts_and_then(x))
        found[name] = tj.analysis.fixed_points(net, x, states=_starts(paths[name]))
    table = pd.concat([_rows(net, name, points) for name, points in found.items()])
    counts = {
        "fixed_points": int((table.kind != "slow").sum()),
        "stable": int((table.kind == "stable").sum()),
        "slow_points": int((table.kind == "slow").sum()),
    }
    if args.json:
        print(json.dumps(counts | {"points": table.to_dict("records")}))
    else:
        words = "fixed points: {fixed_points}, of which {stable} stable; slow points: {slow_points}"
        print(f"{words.format(**counts)}; inputs tried: {len(inputs)}")
        show_table(table.drop(columns="state"))
    if args.plot:
        name = next(iter(inputs))
        title = f"{args.net}, under the input {name}"
        draw(
            args.plot, (7, 6), title, lambda ax: tj.plots.fixed_points(ax, found[name], paths[name])
        )


def _jolts_and_then(x: np.ndarray) -> np.ndarray:
    """Sequences that throw the net into many states, and then hold it under `x`."""
    jolts = np.random.default_rng(0).choice([-1.0, 1.0], (RUNS, STEPS, len(x)))
    return np.where(np.arange(STEPS)[None, :, None] % 16 < 2, jolts, np.asarray(x, float))


def _starts(paths: PyTree) -> PyTree:
    """The paths' states, and as many scattered about them: no input may lead to some points."""
    random = np.random.default_rng(0)

    def with_scatter(states: np.ndarray) -> np.ndarray:
        bound = max(np.abs(states).max(), 1)
        return np.stack([states, (states + random.normal(size=states.shape)).clip(-bound, bound)])

    return jax.tree.map(with_scatter, jax.device_get(paths))


def _rows(net: PyTree, name: str, points: FixedPoints) -> pd.DataFrame:
    kinds = np.select([points.stable, points.fixed], ["stable", "unstable"], "slow")
    return pd.DataFrame(
        {
            "input": name,
            "kind": kinds,
            "unstable_directions": points.unstable_directions,
            "largest_eigenvalue": np.abs(points.eigenvalues[:, 0]).round(4),
            "residual": points.residual.astype(float),
            "state": as_rows(points.states, net.first_state()).tolist(),
        }
    )
