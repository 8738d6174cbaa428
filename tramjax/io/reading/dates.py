"""Dates and times of day, as spreadsheets write them, in seconds since 1970."""

import datetime
import functools
import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

Order = Literal["plain", "dmy", "mdy", "ymd", "clock"]
"""The order of day, month and year in 01/02/03. "plain" is unambiguous; "clock" has no date."""

DAY = 86_400.0
PERIODS = {"year": 365.2425 * DAY, "week": 7 * DAY, "day": DAY}
SAMPLE = 20
PIVOT_YEAR = 69
"""Two-digit years below this are in the 2000s, as POSIX has it."""
FEWEST_INTERVALS, EVEN_RATIO = 7, 8
"""Even dates have at least FEWEST_INTERVALS intervals, all within EVEN_RATIO times the median."""
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_ISO = re.compile(r"\d{4}-\d\d(-\d\d([ T]\d\d(:\d\d)[\d:.]*(Z|[+-][\d:]+)?)?)?|\d{8}(T\d+Z?)?")
_CLOCK = r"(\d+):([0-5]\d)(?::([0-5]\d))?([.,]\d+)? ?(?:([ap])\.?m\.?)?"
_DURATION = re.compile(rf"(?:(\d+) days?,? )?{_CLOCK}", re.IGNORECASE)
_MOMENT = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?([^:]+?)(?:(?:,? | at |T){_CLOCK}"
    r" ?(?:z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?)?",
    re.IGNORECASE,
)
_DAY, _NAME, _YEAR = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<m>[a-z]{3,9})\.?", r"(?P<y>\d\d|\d{4})"
_PLAIN_DAYS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        r"(?P<y>\d{4})([-/.])(?P<m>\d\d?|[a-z]{3})\2(?P<d>\d\d?)",
        r"(?P<d>\d\d?)\. ?(?P<m>\d\d?)\. ?(?P<y>\d{4})",  # with full stops the day comes first
        r"(?P<d>\d\d)\.(?P<m>\d\d)\.(?P<y>\d\d)",
        rf"{_DAY}\.?[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
        rf"{_NAME}[-/ ]{_DAY},?[-/ ]{_YEAR}",
        rf"{_NAME}(?:-|,? (?=\d{{4}})){_YEAR}",
        r"(?P<m>\d\d?)/(?P<y>(?:19|20)\d\d)",
        r"(?P<y>(?:19|20)\d\d)(?P<m>\d\d)",
        r"(?P<y>\d{4})(?:[/m]|-m|[-/ ](?=[a-z]))(?P<m>\d\d?|[a-z]{3,9})",
        r"(?P<y>\d{4})[-/ ]?q(?P<q>[1-4])",
        r"q(?P<q>[1-4])[-/ ]?(?P<y>\d{4})",
        r"(?P<y>\d{4})[-/ ]?w(?P<w>\d\d?)",
    )
]
_PERIOD = re.compile(r"(\d\d?)[.,](19\d\d?|20\d\d?|2)|((?:19|20)\d\d)[/-]?(\d\d)")
_OPEN_DAY = re.compile(r"(\d\d?)([-/])(\d\d?)\2(\d\d|\d{4})(?!\d)")


def readings(texts: Sequence[str]) -> dict[Order, np.ndarray]:
    """Return the texts' seconds in each order that suits most of them, with NaN for a non-date.

    There is no reading unless half of them are dates, and more than one if the order is in doubt.
    """
    texts = _respelt(texts)
    sample = texts[:: len(texts) // SAMPLE + 1]
    if 2 * sum(bool(_DURATION.fullmatch(text)) for text in sample) >= max(len(sample), 1):
        return {"clock": np.array([_duration(text) for text in texts])}
    if not any(_split(text, order)[0] for text in sample for order in ("dmy", "mdy")):
        return {}
    is_open = any(map(_OPEN_DAY.search, sample))
    orders: tuple[Order, ...] = ("dmy", "mdy", "ymd") if is_open else ("plain",)
    found = {order: _seconds(texts, order) for order in orders}
    fewest = min(np.isnan(seconds).sum() for seconds in found.values())
    if 2 * fewest > len(texts):
        return {}
    found = {
        order: seconds for order, seconds in found.items() if np.isnan(seconds).sum() == fewest
    }
    first, *others = found.values()
    if others and all(np.array_equal(first, other, equal_nan=True) for other in others):
        return {"plain": first}
    # A year of two digits seldom comes first, so that is a rival only if it draws the dates closer.
    if others and "ymd" in found and 2 * np.nanstd(found["ymd"]) >= np.nanstd(first):
        del found["ymd"]
    return found


def _respelt(texts: Sequence[str]) -> Sequence[str]:
    """Rewrite periods that only a whole column shows to be such: 03.2024, 202452 and 2023/24."""
    if not (texts and _PERIOD.fullmatch(texts[0])) or not all(map(_PERIOD.fullmatch, texts)):
        return texts
    pairs = [[part for part in _PERIOD.findall(text)[0] if part] for text in texts]
    if not texts[0][2:].isdecimal() and len(pairs[0][0]) == 4:
        is_yearly = all((int(a) + 1) % 100 == int(b) % 100 for a, b in pairs)
        return [f"{year}-01" for year, _ in pairs] if is_yearly else texts
    if len(pairs[0][0]) == 4:
        return [f"{a}-W{b}" for a, b in pairs] if max(b for _, b in pairs) >= "50" else texts
    is_monthly = len({int(month) for month, _ in pairs}) == 12  # a number has lost its last zeros
    return [f"{year:0<4}-{month:0>2}" for month, year in pairs] if is_monthly else texts


def _seconds(texts: Sequence[str], order: Order) -> np.ndarray:
    stamps, seconds = zip(*(_split(text, order) for text in texts), strict=True)
    moments = pd.to_datetime(pd.Series(stamps), format="ISO8601", errors="coerce", utc=True)
    since = moments.dt.as_unit("us") - pd.Timestamp(0, tz="UTC").as_unit("us")
    return since.dt.total_seconds().to_numpy() + np.array(seconds)


def _split(text: str, order: Order) -> tuple[str, float]:
    """Return the text's date in ISO 8601, or "" if it has none, and the seconds to add to it."""
    if _ISO.fullmatch(text):
        return text, 0.0
    if not (match := _MOMENT.fullmatch(" ".join(text.split()))):
        return "", 0.0
    day, *clock, sign, hours, minutes = match.groups()
    ahead = int(f"{sign}1") * (3600 * int(hours) + 60 * int(minutes or 0)) if sign else 0
    return _iso_day(day, order), _clock(*clock) - ahead if clock[0] else 0.0


@functools.lru_cache(maxsize=4096)
def _iso_day(text: str, order: Order) -> str:
    if order != "plain" and (match := _OPEN_DAY.fullmatch(text)):
        parts = dict(zip(order, match.group(1, 3, 4), strict=True))
    elif match := next(filter(None, (form.fullmatch(text) for form in _PLAIN_DAYS)), None):
        parts = match.groupdict()
    else:
        return ""
    year, day = int(parts["y"]), int(parts.get("d", 1))
    if len(parts["y"]) <= 2:
        year += 2000 if year < PIVOT_YEAR else 1900
    try:  # a quarter or a week stands for its first day
        if "w" in parts:
            return datetime.date.fromisocalendar(year, int(parts["w"]), 1).isoformat()
        month = 3 * int(parts["q"]) - 2 if "q" in parts else int(month_number(parts["m"]))
    except ValueError:
        return ""
    return f"{year:04}-{month:02}-{day:02}" if 1 <= month <= 12 and day <= 31 else ""


def month_number(text: str) -> float:
    """Return 3 for "3", "Mar" or "March", and also for the quarter "Q3"; NaN for other text."""
    word = text.lower().removesuffix(".")
    if re.fullmatch(r"q?\d\d?", word):
        return int(word.lstrip("q"))
    named = (n for n, name in enumerate(_MONTHS, 1) if len(word) > 2 and name.startswith(word))
    return next(named, np.nan)


def is_evenly_spaced(seconds: np.ndarray) -> bool:
    """Return whether there are enough dates to tell, and no interval is far from the median."""
    intervals = np.diff(np.unique(seconds[np.isfinite(seconds)]))
    if len(intervals) < FEWEST_INTERVALS:
        return False
    return bool(np.abs(np.log(intervals / np.median(intervals))).max() < np.log(EVEN_RATIO))


def _duration(text: str) -> float:
    match = _DURATION.fullmatch(" ".join(text.split()))
    return DAY * int(match[1] or 0) + _clock(*match.groups()[1:]) if match else np.nan


def _clock(
    hours: str, minutes: str, seconds: str | None, part: str | None, half: str | None
) -> float:
    fraction = float(f".{part[1:]}") if part else 0.0
    if part and not seconds:  # 12:30.5 is a stopwatch's minutes and seconds
        return 60 * int(hours) + int(minutes) + fraction
    hour = int(hours) % 12 + 12 * (half in "pP") if half else int(hours)
    return 3600 * hour + 60 * int(minutes) + int(seconds or 0) + fraction
