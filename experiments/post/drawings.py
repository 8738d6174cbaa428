"""The numbers on the post's own drawings: `python -m experiments drawings --folder FOLDER`.

They are by the post's author, in `rnn/data/` of the repository sergio-verduzco/deep_explorations.
They have no licence, so neither they nor pictures of them are shipped.
"""

from pathlib import Path
from typing import Any

import pandas as pd

import tramjax as tj
from experiments.post.fits import POST_EPOCHS, counts, fit, miscounts

SHAPES = {
    "circle10_1": "circle",
    "triangle10_1": "triangle",
    "infty10_1": "eight",
    "switch_circle2_circle2": "switch",
    "switch_circle5_triangle5_1": None,
}


def run(quick: bool, folder: Path) -> pd.DataFrame:
    tables = []
    for name, shape in SHAPES.items():
        points = tj.io.read_drawing(folder / f"{name}.svg").points
        for recipe, (preset, seeds, settings) in _recipes(shape).items():
            trace = tj.traces.prepare(points, preset=preset)
            table, nets = fit(trace, 1 if quick else seeds, **settings)
            if (shape, recipe) == ("switch", "`tuned`, Elman"):
                table["miscounts"] = [miscounts(net, trace) for net in nets]
            tables.append(table.assign(drawing=name, recipe=recipe))
    return pd.concat(tables)


def _recipes(shape: str | None) -> dict[str, tuple[Any, int, dict[str, Any]]]:
    recipes: dict[str, tuple[Any, int, dict[str, Any]]] = {}
    if shape:
        recipes["`post`, Elman"] = ("post", 8, {"epochs": POST_EPOCHS[shape]})
        recipes["`post`, no memory"] = ("post", 8, {"epochs": POST_EPOCHS[shape], "model": "mlp"})
        recipes["`tuned`, no memory"] = ("tuned", 8, {"model": "mlp"})
    if shape == "switch":
        recipes["`post`, LSTM"] = ("post", 2, {"epochs": 10200, "model": "lstm"})
    return recipes | {"`tuned`, Elman": ("tuned", 16, {})}


def summary(table: pd.DataFrame) -> pd.DataFrame:
    long_runs = table.dropna(subset="miscounts")
    clean = long_runs.assign(recipe="1,000 switches, no miscount", solved=long_runs.miscounts == 0)
    return counts(pd.concat([table, clean]), "recipe", "drawing")
