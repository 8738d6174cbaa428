"""The Elman post's pictures, on generated shapes and seed 0: its recipe, then ours."""

from typing import Any

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import tramjax as tj
from experiments.post.fits import POST_EPOCHS, curve
from tramjax.plots.style import COLOURS, new_figure
from tramjax.traces.verdicts import GRID

FORMING = (60, 200, 600, 1500)


def run(quick: bool) -> pd.DataFrame:
    panels: list[pd.DataFrame] = []

    def add(row: int, title: str, trace: Any, net: Any, grid: bool = False) -> None:
        labels = {
            "row": row,
            "title": f"{title}\n{'solved' if tj.traces.judge(net, trace).solved else 'failed'}",
        }
        every = 3 if trace.preset == "post" else 1
        length = len(trace.points)
        panels.append(curve(trace.reference[::2], part="drawing", line=0, **labels))
        for line, start in enumerate(GRID if grid else [np.zeros(2)]):
            pen = np.asarray(net.rollout(start, length // 5 if grid else 2 * length))
            panels.append(
                curve(np.vstack([pen[:1], pen[1::every]]), part="net", line=line, **labels)
            )

    def trained(name: str, preset: Any, **settings: Any) -> tuple[Any, Any]:
        trace = tj.traces.prepare(tj.traces.shape(name), preset=preset)
        return trace, tj.train(jax.random.key(0), trace, tj.traces.Fit(**settings)).net

    for name, epochs in {"circle": 10}.items() if quick else POST_EPOCHS.items():
        found = trained(name, "post", epochs=epochs)
        add(0, f"post, {epochs:,} epochs", *found)
        add(1, "the same net from 16 starts", *found, grid=True)
    if not quick:
        for epochs in FORMING:
            add(2, f"forming: {epochs:,} epochs", *trained("eight", "post", epochs=epochs))
        add(3, "post, LSTM, 10,200 epochs", *trained("switch", "post", model="lstm", epochs=10200))
        add(3, "tuned, LSTM", *trained("switch", "tuned", model="lstm"))
        found = trained("switch", "tuned")
        add(3, "tuned, Elman", *found)
        add(3, "tuned, Elman, from 16 starts", *found, grid=True)
    titles = pd.concat(panels)
    first = titles.groupby(
        (titles.part.ne(titles.part.shift()) & titles.part.eq("drawing")).cumsum().to_numpy()
    )
    # A title stands once, on its panel's first row.
    return titles.assign(panel=first.ngroup(), title=titles.title.where(first.cumcount() == 0))


def plot(table: pd.DataFrame) -> Figure:
    figure = new_figure(12, 11.5)
    figure.suptitle("Generated shapes in grey, and what a net with 50 hidden units draws")
    for (_, panel), ax in zip(table.groupby("panel"), figure.subplots(4, 4).flat, strict=False):
        drawing = panel[panel.part == "drawing"]
        ax.plot(drawing.x, drawing.y, color="0.78", lw=2.5, label="drawing")
        lines = panel[panel.part == "net"].groupby("line")
        for _, line in lines:
            ax.plot(line.x, line.y, color=COLOURS[0], lw=0.6, label="net")
        ax.plot("x", "y", "o", data=lines.nth(0), ms=4, color=COLOURS[3], label="start")
        ax.plot("x", "y", "^", data=lines.nth(1), ms=5, color=COLOURS[4], label="first step")
        ax.set(xlim=(-2.8, 2.8), ylim=(-2.3, 2.3), aspect="equal")
        ax.set_title(panel.title.iloc[0], fontsize="medium")
        ax.label_outer()
    figure.supxlabel("x, in deviations of the drawing")
    figure.supylabel("y")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False
    )
    return figure
