"""The post's drawings with sign neurons: `python -m experiments binary_traces --folder FOLDER`.

See `drawings` for the folder.
"""

from pathlib import Path

import pandas as pd

import tramjax as tj
from experiments.post.fits import SIGN_METHODS, counts, fit

DRAWINGS = (
    "circle10_1",
    "triangle10_1",
    "infty10_1",
    "switch_circle2_circle2",
    "switch_circle5_triangle5_1",
)
CONTROLLED = "switch_circle2_circle2"


def run(quick: bool, folder: Path) -> pd.DataFrame:
    tables = []
    for name in DRAWINGS[: 1 if quick else None]:
        trace = tj.traces.prepare(tj.io.read_drawing(folder / f"{name}.svg").points)
        for method, settings in list(SIGN_METHODS.items())[: None if name == CONTROLLED else 1]:
            table, _ = fit(trace, 1 if quick else 8, model="tram", **settings)
            tables.append(table.assign(drawing=name, method=method))
    return pd.concat(tables)


def summary(table: pd.DataFrame) -> pd.DataFrame:
    return counts(table, "method", "drawing")
