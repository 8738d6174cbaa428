"""The results of `series`, beside those of `minirocket` and `series_gru`."""

from pathlib import Path

import pandas as pd

from experiments.shared.publish import data_file

SOURCES = ("series", "minirocket", "series_gru")


def summary(figures: Path) -> pd.DataFrame:
    runs = pd.concat(pd.read_csv(data_file(figures, name)) for name in SOURCES)
    means = runs.groupby(["method", "set"], sort=False).mean().reset_index()
    by_method = means[means.calibration_error.isna()].groupby("method", sort=False)
    columns = {
        "mean accuracy": (100 * by_method.accuracy.mean()).map("{:.1f}".format),
        "weights, the median over the sets": by_method.weights.median().map("{:,.0f}".format),
        "seconds on the slowest set": by_method.seconds.max().round(1),
    }
    return pd.DataFrame(columns).reset_index()
