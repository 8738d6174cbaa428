"""Speed and memory, each as a ratio to a peer or a limit, from one run on one machine."""

import pandas as pd

from experiments.benchmark import (
    commands,
    fixed_point,
    growth,
    learning,
    pytorch,
    reading,
    surrogate,
    tram,
)


def run(quick: bool) -> pd.DataFrame:
    parts = (tram, surrogate, pytorch, fixed_point, commands, reading, learning, growth)
    return pd.DataFrame([row for part in parts for row in part.rows(quick)])


def summary(table: pd.DataFrame) -> pd.DataFrame:
    def line(r: pd.Series) -> dict[str, str]:
        met = "met" if r.ratio <= r.target else "**missed**"
        return {
            "work": r.work,
            "ours": f"{r.ours:,.4g} {r.unit}",
            "beside": f"{r.beside}: {r.theirs:,.4g}",
            "ratio (range)": f"{r.ratio:.3g} ({r.lowest:.3g} to {r.highest:.3g})",
            "target": "" if pd.isna(r.target) else f"{r.target:.3g}, {met}",
        }

    return pd.DataFrame([line(r) for _, r in table.iterrows()])
