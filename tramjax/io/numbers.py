"""Numbers as spreadsheets write them."""

import re
from typing import Literal

import numpy as np
import pandas as pd

from tramjax.errors import InputError
from tramjax.io.sheet import Sheet

Decimal = Literal[".", ","]

_DECORATION = re.compile(r"[$€£¥%]|(?<=\d)[\s'\u2019](?=\d{3})")


def _form(point: str, group: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}|\d+"
    return re.compile(
        rf"[+-]?(?:(?:{whole})(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][+-]?\d+)?", re.ASCII
    )


_FORMS = {".": _form(".", ","), ",": _form(",", ".")}


def parse_number(text: str, decimal: Decimal) -> float:
    """The value of a cell, or NaN. Currency signs are dropped, and 5% is 0.05."""
    bare = _DECORATION.sub("", text).strip().replace("\u2212", "-")
    if bare.startswith("(") and bare.endswith(")"):  # an accountant's minus
        bare = "-" + bare[1:-1]
    if not _FORMS[decimal].fullmatch(bare):
        return np.nan
    value = float(bare.replace("," if decimal == "." else ".", "").replace(",", "."))
    return value / 100 if "%" in text else value


def parse_numbers(cells: pd.Series, decimal: Decimal) -> np.ndarray:
    codes, texts = pd.factorize(cells)
    return np.array([parse_number(text, decimal) for text in texts])[codes]


def decimal_mark(sheet: Sheet, columns: list[str]) -> Decimal:
    """The mark that the columns' numbers show. If they leave it open, and it matters, ask."""
    texts = pd.unique(sheet.cells[columns].to_numpy().ravel())
    marked = [text for text in texts if "," in text or "." in text]
    if sheet.separator != ";" and not any("," in text for text in marked):
        return "."
    readings = np.array([[parse_number(text, mark) for text in marked] for mark in (".", ",")])
    as_point, as_comma = ~np.isnan(readings)
    needs_point, needs_comma = (as_point & ~as_comma).any(), (as_comma & ~as_point).any()
    if needs_point != needs_comma:
        return "." if needs_point else ","
    if doubtful := [text for text, number in zip(marked, as_comma, strict=True) if number]:
        raise InputError(
            f"can't tell whether the decimal mark of {sheet.source} is a point or a comma, as in "
            f"{doubtful[0]!r}: say which with --decimal"
        )
    return "."
