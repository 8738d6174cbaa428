"""Summaries of runs, for --json and in words."""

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


def timing(summary: dict[str, Any]) -> str:
    return "{compile_seconds:.1f} s compiling, {run_seconds:.1f} s training on {backend}".format(
        **summary
    )


def listed(title: str, lines: dict[str, str]) -> str:
    return "\n".join([title, *(f"  {name:9}{text}" for name, text in lines.items())])
