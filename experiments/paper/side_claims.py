"""The paper's claims that four choices matter little.

Each row changes one setting, for 400 seeds. The paper says that R matters little except on parity,
so that claim is judged on the teachers alone.
"""

from typing import Any

import pandas as pd

from experiments.paper.shapes import paper_cell, paper_limits
from experiments.shared.study import compared, effects, sweep

# Selection needs six hidden neurons or more, since a third of them are considered.
CELLS = [
    ("parity", (4, 4, 1)),
    ("parity", (6, 6, 1)),
    ("teacher", (6, 6, 2)),
    ("teacher", (8, 3, 1)),
]


def changes(sweeps: int) -> dict[str, dict[str, Any]]:
    return {
        "none": {},
        "emphasis 2": {"emphasis": 2.0},
        "emphasis 5": {"emphasis": 5.0},
        "R halved": {"sweeps": sweeps // 2},
        "R doubled": {"sweeps": 2 * sweeps},
        "stable state at the most similar step": {"placement": "similar"},
        "selection by least activation": {"selection": "least-activation"},
    }


def run(quick: bool) -> pd.DataFrame:
    cells = [
        paper_cell(name, shape, 8 if quick else 400, {"change": change}, **options)
        for name, shape in CELLS
        for change, options in changes(paper_limits(name, shape)[0]).items()
    ]
    return compared(sweep("side_claims", cells[: 2 if quick else None]))


summary = effects
