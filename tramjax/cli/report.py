"""A summary of runs, for --json."""

import math
from typing import Any

import pandas as pd

from tramjax.analysis import summarise


def summary_of(table: pd.DataFrame) -> dict[str, Any]:
    row = summarise(table).to_dict("records")[0]
    return {name: None if math.isnan(value) else value for name, value in row.items()} | {
        "presentations": round(row["presentations"]),
        "endings": {status: int(n) for status, n in table.status.value_counts().items()},
        "interrupted": bool((table.status == "interrupted").any()),
        "backend": table.backend.iloc[0],
    }
