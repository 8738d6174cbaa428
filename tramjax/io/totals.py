"""Finding a spreadsheet's row of totals, which would be trained on as data."""

import re

import numpy as np
import pandas as pd

from tramjax.errors import InputError
from tramjax.io.numbers import Decimal, parse_number, parse_numbers
from tramjax.io.sheet import Sheet, fold

LAST_ROWS = 3
FEWEST_TERMS = 8
"""A shorter column may end in its own sum by chance."""
_LABEL = re.compile(r"((grand |sub)?totals?|sum|average|mean):?")


def refuse_totals(sheet: Sheet, columns: list[str], decimal: Decimal) -> None:
    """Refuse a table that ends in a row labelled as a summary, or in its columns' sums."""
    cells = sheet.cells
    lines = [line for line in cells.index[-LAST_ROWS:] if _is_labelled(cells, line, decimal)]
    if lines or _ends_in_sums(cells[columns], decimal):
        raise InputError(
            f"line {min(lines or cells.index[-1:])} of {sheet.source} looks like a row of totals: "
            "delete it, or if it is data, move it to the top"
        )


def _is_labelled(cells: pd.DataFrame, line: int, decimal: Decimal) -> bool:
    """Whether the row's only word is such as "Total", and is no level of its column."""
    words = [
        (place, text)
        for place, text in enumerate(cells.loc[line])
        if text and np.isnan(parse_number(text, decimal))
    ]
    if len(words) != 1 or line == cells.index[0] or not _LABEL.fullmatch(fold(words[0][1])):
        return False
    place, label = words[0]
    return not cells.loc[line].iloc[:place].any() and (cells.iloc[:, place] == label).sum() == 1


def _ends_in_sums(cells: pd.DataFrame, decimal: Decimal) -> bool:
    def is_sum(name: str) -> bool:
        values = parse_numbers(cells[name], decimal)
        terms, total = values[:-1], values[-1]
        stands_out = np.count_nonzero(terms) >= FEWEST_TERMS and abs(total) > np.abs(terms).max()
        return bool(stands_out and np.isclose(terms.sum(), total, rtol=1e-3))

    numeric = [n for n, text in cells.iloc[-1].items() if np.isfinite(parse_number(text, decimal))]
    return bool(numeric) and all(map(is_sum, numeric))
