"""One TRAM iteration on a real run, stage by stage. It stands in for the paper's Figures 1 to 4."""

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import tramjax as tj
from tramjax.plots.style import new_figure
from tramjax.rules import tram
from tramjax.tasks.base import is_right

HIDDEN = 4
STAGES = {
    "placed": "Steps 2 and 3: define a stable state with the right output, and place it",
    "modified": "Step 4: walk back, and flip the selected neuron",
    "after": "Step 5: fit the weights to the targets, and run again",
}


def run(quick: bool) -> pd.DataFrame:
    """The first seed and pattern that every stage changes, and that ends up right."""
    task, rule = tj.tasks.parity(4), tj.rules.Tram(hidden=HIDDEN, preset="paper")
    options = rule.options(task)
    settle_all = jax.vmap(tj.nets.settle, (None, 0))

    @jax.jit
    def stages(key: jax.Array) -> tuple[dict[str, tj.nets.Trajectory], jax.Array]:
        net = rule.init(key, task).net
        placed, wrong, _ = tram.define_targets(key, net, task, options.replace(selected=0))
        modified, _, _ = tram.define_targets(key, net, task, options)
        fitted, _ = tram.fit_weights(key, net, task, modified, options)
        paths = {"actual": settle_all(net, task.inputs), "placed": placed, "modified": modified}
        put_right = wrong & is_right(fitted.predict(task.inputs), task.targets, task.head)
        return paths | {"after": settle_all(fitted, task.inputs)}, put_right

    for seed in range(1000):
        paths, put_right = jax.device_get(stages(jax.random.key(seed)))
        edited = (paths["placed"].states != paths["modified"].states).any(axis=(1, 2))
        if (found := np.flatnonzero(put_right & edited & paths["actual"].stable)).size:
            break
    rows = [
        {"seed": seed, "pattern": found[0], "stage": stage, "step": t, "stable": path.stable}
        | {f"neuron_{i}": value for i, value in enumerate(path.states[t])}
        for stage, path in tj.take(paths, found[0]).items()
        for t in range(path.end + 1)
    ]
    return pd.DataFrame(rows)


def plot(table: pd.DataFrame) -> Figure:
    paths = {
        stage: tj.nets.Trajectory(
            states=rows.filter(like="neuron").to_numpy(),
            end=rows.step.max(),
            stable=rows.stable.all(),
        )
        for stage, rows in table.groupby("stage")
    }
    net = tj.nets.random_net(jax.random.key(0), inputs=4, hidden=HIDDEN, outputs=1)  # for its shape
    figure = new_figure(7.5, 8)
    figure.suptitle(
        f"One iteration on parity 4:4:1 (seed {table.seed[0]}, pattern {table.pattern[0]})"
    )
    pairs = [("actual", "placed"), ("placed", "modified"), ("modified", "after")]
    names = [("actual", "target"), ("target", "modified target"), ("modified target", "new actual")]
    for ax, (left, right), pair in zip(figure.subplots(3), pairs, names, strict=True):
        tj.plots.trajectories(ax, net, paths[left], paths[right], names=pair)
        ax.set_title(STAGES[right], loc="left", fontweight="bold", fontsize="medium")
    return figure
