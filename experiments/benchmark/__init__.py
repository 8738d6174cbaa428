"""Speed and memory, each as a ratio to a peer or a limit, from one run on one machine."""

import pandas as pd

from experiments.benchmark import fixed_point, tram


def run(quick: bool) -> pd.DataFrame:
    return pd.DataFrame([row for part in (tram, fixed_point) for row in part.rows(quick)])


def summary(table: pd.DataFrame) -> pd.DataFrame:
    def line(r: pd.Series) -> dict[str, str]:
        met = "met" if r.ratio <= r.target else "**missed**"
        return {
            "work": r.work,
            "ours": f"{r.ours:,.4g} {r.unit}",
            "beside": f"{r.beside}: {r.theirs:,.4g}",
            "ratio (range)": f"{r.ratio:.2f} ({r.lowest:.2f} to {r.highest:.2f})",
            "target": "" if pd.isna(r.target) else f"{r.target:.2g}, {met}",
        }

    return pd.DataFrame([line(r) for _, r in table.iterrows()])
