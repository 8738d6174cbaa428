"""The results on tables and on series, beside those of their rivals."""

from pathlib import Path

import pandas as pd

from experiments import public
from experiments.study import wide

SOURCES = {
    "tables": ("table_default", "tables", "table_rivals"),
    "series": ("series", "minirocket", "series_gru"),
}


def _means(figures: Path, kind: str, data: str) -> pd.DataFrame:
    runs = pd.concat(pd.read_csv(figures / f"{name}.csv") for name in SOURCES[kind])
    return runs.groupby(["method", data], sort=False).mean().reset_index()


def _percent(shares: pd.Series) -> pd.Series:
    return (100 * shares).map("{:.1f}".format)


def _accuracies(figures: Path, names: tuple[str, ...]) -> pd.DataFrame:
    means = _means(figures, "tables", "table")
    means = means[means.table.isin(names)]
    return wide(means, "method", "table", _percent(means.accuracy))


def large(figures: Path) -> pd.DataFrame:
    means = _means(figures, "tables", "table")
    by_method = means[means.table.isin(public.LARGE)].groupby("method").accuracy
    overall = _percent(by_method.mean()[by_method.size() == len(public.LARGE)])
    table = _accuracies(figures, public.LARGE)
    return table.assign(mean=table.method.map(overall))


def small(figures: Path) -> pd.DataFrame:
    return _accuracies(figures, public.SMALL)


def images(figures: Path) -> pd.DataFrame:
    return _accuracies(figures, public.IMAGES)


def calibration(figures: Path) -> pd.DataFrame:
    means = _means(figures, "tables", "table")
    ours = means[means.method == "`tuned`"].set_index("table").calibration_error
    line = means.groupby("table").line_calibration_error.mean().dropna()
    errors = pd.DataFrame({"`tuned`": _percent(ours), "logistic regression": _percent(line)})
    return errors.loc[ours.index].T.reset_index(names="method")


def series(figures: Path) -> pd.DataFrame:
    means = _means(figures, "series", "set")
    by_method = means[means.calibration_error.isna()].groupby("method", sort=False)
    columns = {
        "mean accuracy": _percent(by_method.accuracy.mean()),
        "weights, the median over the sets": by_method.weights.median().map("{:,.0f}".format),
        "seconds on the slowest set": by_method.seconds.max().round(1),
    }
    return pd.DataFrame(columns).reset_index()
