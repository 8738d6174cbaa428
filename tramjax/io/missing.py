"""Missing-value codes, such as -9999: one rule finds them, in every form of data."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from tramjax.errors import listing
from tramjax.io.reading.cells import Cells

Codes = Mapping[str, tuple[str, ...]]
"""The missing-value codes of each column, by its name."""

FAR = 2
"""A code lies beyond the other values by this many times their range."""
FEWEST_OTHERS = 8
NULL_SHARE, NULL_RUN = 0.1, 20
"""`null` is a class if it has NULL_SHARE of the rows, or runs of NULL_RUN rows on average."""
MOST_SHOWN, PRICE_SAMPLE = 8, 100
_NINES = re.compile(r"-9|-?99+(\.9+)?")


def find_codes(columns: Sequence[Cells], given: Sequence[str]) -> tuple[Codes, list[str]]:
    """Return each column's codes, and a note on those that occur. `given` overrules the rule."""
    if given:
        codes = {cells.name: tuple(given) for cells in columns if list(given) != ["none"]}
        why = "as --missing says"
    else:
        codes = {cells.name: own for cells in columns if (own := _codes_in(cells))}
        why = "since they look like missing-value codes and lie far from the rest (--missing none "
        why += "keeps them, and --missing CODE names others)"
    found = [(c, c.matches(codes[c.name])) for c in columns if c.name in codes]
    found = [(cells, flags) for cells, flags in found if flags.any()]
    places = [cells.remark(flags, "") for cells, flags in found]
    shown, rest = places[:MOST_SHOWN], found[MOST_SHOWN:]
    more = f"; and in {listing(c.name for c, _ in rest)}" if len(places) > MOST_SHOWN else ""
    return codes, [f"read as gaps, {why}: {'; '.join(shown)}{more}"] if places else []


def _codes_in(cells: Cells) -> tuple[str, ...]:
    """Return the values spelt in nines that are outliers, or negative where no other value is."""
    numbers = cells.numbers
    if not any(_is_nines(end.reduce(numbers)) for end in (np.fmin, np.fmax)):
        return ()
    values = np.unique(numbers[np.isfinite(numbers)])
    is_spelt = np.array([_is_nines(value) for value in values])
    others = values[~is_spelt]
    if len(others) < 2 or np.isin(numbers, others).sum() < FEWEST_OTHERS:
        return ()
    low, high = float(others[0]), float(others[-1])
    is_far = (values < low - FAR * (high - low)) | (values > high + FAR * (high - low))
    if np.mean([f"{value:.15g}".endswith("9") for value in others[:PRICE_SAMPLE]]) > 0.5:
        is_far &= values < 0  # among prices that end in 9, 999 is one more
    return tuple(f"{v:.15g}" for v in values[is_spelt & (is_far | ((values < 0) & (low >= 0)))])


def _is_nines(number: float) -> bool:
    return bool(_NINES.fullmatch(f"{number:.15g}"))


def find_null_classes(targets: Sequence[Cells], codes: Codes) -> tuple[dict[str, str], list[str]]:
    """Return the spelling of `null` in each target where it names a class, and notes on them."""
    words, notes = {}, []
    for cells in (c for c in targets if c.has_words and "null" not in codes.get(c.name, ())):
        is_null = cells.matches(["null"]) & cells.gaps
        runs = np.count_nonzero(np.diff(is_null, prepend=False) & is_null)
        if runs and (is_null.mean() >= NULL_SHARE or is_null.sum() >= NULL_RUN * runs):
            words[cells.name] = cells.rows(is_null).texts[0]
            notes.append(cells.remark(is_null, "is a class; --missing null makes it a gap"))
    return words, notes
