"""Putting a table's rows in order, as the steps of sequences."""

import numpy as np
import pandas as pd

from tramjax.errors import InputError
from tramjax.io.columns import check_complete, refuse
from tramjax.io.numbers import Decimal, decimal_mark, parse_numbers
from tramjax.io.sheet import Sheet


def in_order(
    sheet: Sheet, id: str, time: str, decimal: Decimal | None
) -> tuple[np.ndarray, np.ndarray]:
    """The rows' positions, sequence by sequence and in time; and each sequence's length."""
    ids, times = sheet.cells[sheet.find(id)], sheet.cells[sheet.find(time)]
    if ids.name == times.name:
        raise InputError("the ID and the time must be different columns")
    check_complete(ids)
    check_complete(times)
    moments = parse_numbers(times, decimal or decimal_mark(sheet, [str(times.name)]))
    if np.isnan(moments).mean() > 0.5:
        dates = pd.to_datetime(times, format="ISO8601", errors="coerce", utc=True)
        refuse(
            times, dates.isna().to_numpy(), "is not a number, or a date such as 2024-01-31 14:05"
        )
        moments = dates.rank(method="dense").to_numpy()
    refuse(times, ~np.isfinite(moments), "is not a number: correct it")
    which = pd.factorize(ids)[0]
    twice = pd.DataFrame({"id": which, "time": moments}).duplicated().to_numpy()
    refuse(times, twice, "comes twice in one sequence: give each step its own time")
    return np.lexsort((moments, which)), np.bincount(which)
