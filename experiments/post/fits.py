"""What the experiments on drawings share."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import tramjax as tj
from tramjax.nets import Net
from tramjax.plots.style import new_figure
from tramjax.plots.traces import ink
from tramjax.traces.repertoire import Repertoire

POST_EPOCHS = {"circle": 300, "triangle": 600, "eight": 1500, "switch": 4200}
SIGN_METHODS: dict[str, dict[str, Any]] = {
    "`--model tram`": {},
    "no trajectory pass": {"rule": tj.rules.Tram(carry=0.0)},
    "no leak": {"rule": tj.rules.Tram(slowest=0)},
    "hidden weights untrained": {"rate": 0.0},
    "`straight-through`": {"rule": tj.rules.StraightThrough(), "epochs": 1000, "rate": 2e-2},
}
"""Settings of `Fit(model="tram")`. All have the same net, lessons and number of updates."""


def fit(trace: Any, seeds: int, **settings: Any) -> tuple[pd.DataFrame, list[Any]]:
    """A row with the verdict for each seed, and the nets."""
    runs = tj.train_seeds(trace, tj.traces.Fit(**settings), seeds=seeds)
    table = pd.DataFrame(map(vars, tj.traces.judge_runs(runs, trace))).drop(columns="each")
    table.insert(0, "seed", runs.seeds)
    return table, [tj.take(runs.results.net, i) for i in range(len(runs.seeds))]


def counts(table: pd.DataFrame, rows: str, columns: str) -> pd.DataFrame:
    """Seeds solved, as `15/16`."""
    cells = table.groupby([rows, columns]).solved.agg(
        lambda solved: f"{solved.sum()}/{len(solved)}"
    )
    return cells.unstack().loc[table[rows].unique(), table[columns].unique()].reset_index()


def curve(points: Any, **labels: Any) -> pd.DataFrame:
    return pd.DataFrame(np.round(np.asarray(points, float), 2), columns=["x", "y"]).assign(**labels)


def stroke_rows(strokes: list[np.ndarray], **labels: str) -> pd.DataFrame:
    rows = [curve(stroke, stroke=number, **labels) for number, stroke in enumerate(strokes)]
    return pd.concat(rows) if rows else pd.DataFrame()


def strokes_in(rows: pd.DataFrame) -> list[np.ndarray]:
    return [stroke[["x", "y"]].to_numpy() for _, stroke in rows.groupby("stroke")]


def ink_rows(net: Net, task: Repertoire, name: str) -> pd.DataFrame:
    """A drawing, and one lap of the net's ink."""
    drawing = stroke_rows(task.strokes(task.index(name)), part="drawing", name=name)
    return pd.concat(
        [drawing, stroke_rows(tj.traces.write(net, task, name), part="net", name=name)]
    )


def ink_sheet(table: pd.DataFrame, title: str, columns: int) -> Figure:
    """A panel for each drawing of `ink_rows`."""
    drawings = table[table.part.isin(["drawing", "net"])].groupby("name", sort=False)
    rows = -(-len(drawings) // columns)
    figure = new_figure(12, 12 * rows / columns + 1)
    figure.suptitle(title)
    for place, (_, lines) in enumerate(drawings, 1):
        ax = figure.add_subplot(rows, columns, place)
        ink(ax, strokes_in(lines[lines.part == "net"]), strokes_in(lines[lines.part == "drawing"]))
        ax.set_axis_off()
    legend = figure.axes[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=2, frameon=False)
    return figure


def miscounts(net: Any, trace: Any, switches: int = 1000) -> int:
    """Of that many visits to a side, those whose turns differ from the drawing's usual number."""
    drawn = np.median(_turns(np.asarray(trace.points)))
    steps = int(1.5 * (switches + 20) * len(trace.points) / len(_turns(np.asarray(trace.points))))
    turns = _turns(np.asarray(net.rollout(trace.points[0], steps)))[:switches]
    return int((np.abs(turns - drawn) > 0.5).sum() + switches - len(turns))


def _turns(points: np.ndarray) -> np.ndarray:
    """How far the pen's heading turns between two changes of side."""
    sided = np.flatnonzero(np.abs(points[:-1, 0]) > 0.8)
    changes = sided[1:][np.diff(np.sign(points[sided, 0])) != 0]
    heading = np.unwrap(np.arctan2(*np.diff(points, axis=0).T))
    return np.abs(np.diff(heading[changes])) / (2 * np.pi)
