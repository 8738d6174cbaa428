"""What the experiments on drawings share."""

from typing import Any

import numpy as np
import pandas as pd

import tramjax as tj

POST_EPOCHS = {"circle": 300, "triangle": 600, "eight": 1500, "switch": 4200}


def fit(trace: Any, seeds: int, **settings: Any) -> tuple[pd.DataFrame, list[Any]]:
    return judged(tj.train_seeds(trace, tj.traces.Fit(**settings), seeds=seeds), trace)


def judged(runs: Any, trace: Any) -> tuple[pd.DataFrame, list[Any]]:
    """A row with the verdict for each seed, and the nets."""
    nets = [tj.take(runs.results.net, i) for i in range(len(runs.seeds))]
    rows = [{"seed": i} | vars(tj.traces.judge(net, trace)) for i, net in enumerate(nets)]
    return pd.DataFrame(rows), nets


def counts(table: pd.DataFrame, rows: str, columns: str) -> pd.DataFrame:
    """Seeds solved, as `15/16`."""
    cells = table.groupby([rows, columns]).solved.agg(
        lambda solved: f"{solved.sum()}/{len(solved)}"
    )
    return cells.unstack().loc[table[rows].unique(), table[columns].unique()].reset_index()


def curve(points: Any, **labels: Any) -> pd.DataFrame:
    return pd.DataFrame(np.round(np.asarray(points, float), 2), columns=["x", "y"]).assign(**labels)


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
