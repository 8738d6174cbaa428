"""What each choice in the `paper` preset is worth."""

from typing import Any

import pandas as pd

from experiments.paper.shapes import paper_cell
from experiments.shared.study import compared, effects, sweep

SHAPES = [(2, 1, 1), (4, 4, 1), (5, 2, 1), (6, 3, 1)]


def changes(hidden: int) -> dict[str, dict[str, Any]]:
    return {
        "none": {},
        "fixed order of patterns": {"shuffle": False},
        "no adoption": {"adopt": False},
        "no guards": {"guards": "none"},
        "start state 0": {"start": 0.0},
        "step 2 flips only the top third": {"stable_flips": max(hidden // 3, 1)},
        "no flips in step 2": {"stable_flips": 0},
        "stable state at the most similar step": {"placement": "similar"},
        "outputs may be selected in step 4": {"select_outputs": True},
        "no flips in step 4": {"selected": 0},
        "decay 0.1": {"decay": 0.1},
    }


def run(quick: bool) -> pd.DataFrame:
    cells = [
        paper_cell("parity", shape, 8 if quick else 400, {"change": change}, **options)
        for shape in SHAPES
        for change, options in changes(shape[1]).items()
    ]
    return compared(sweep("ablation", cells[: 2 if quick else None]))


summary = effects
