"""Small generated tables of many shapes, with the names that people give their columns."""

import numpy as np
import pandas as pd


def generated(form, seed, awkward=True):
    """A table whose target is `y`. An awkward one may also be tiny, constant or full of gaps."""
    random = np.random.default_rng([seed, len(form)])

    def pick(*choices):
        return choices[random.integers(len(choices))]

    parts = pick(1, 2, 3, 5, 12, 30) if form != "forecast" else pick(1, 1, 1, 1, 2)
    parts = max(parts, 6) if form == "series" else parts
    length = pick(1, 2, 3, 9, 45, 210) if awkward else pick(45, 60, 210)
    owner, step = np.divmod(np.arange(count := parts * length), length)
    ticks = pick(step, np.arange(count))
    clocks = {
        "time": ticks / 50,
        "t": ticks,
        "timestamp": 1_700_000_000 + 60 * ticks,
        "millis": 20 * ticks + random.integers(0, 5, count),
        "date": (pd.Timestamp("2020-01-01") + pd.to_timedelta(ticks, "D")).strftime("%Y-%m-%d"),
        "Order Date": 44_000 + ticks,
        "year": 1800 + ticks % 300,
    }
    if form in ("table", "log"):
        clocks["seconds"] = ticks // 5
    marker = pick("run", "demo", "rep", "patient", "subject", "mouse", "device_id")
    clock = pick(*clocks)
    labels = pick(owner, owner + 100, np.char.add("p", owner.astype(str)))
    placing = {marker: labels, clock: clocks[clock]}
    table = {name: v for name, v in placing.items() if form == "series" or random.random() < 0.7}
    kinds = (owner if form == "series" else pick(owner, np.arange(count) // 35)) % pick(2, 3)
    if form == "motion":
        left = (1 + np.cos(np.pi * step / max(length - 1, 1))) / 2
        table |= {"x": (1 + owner / 20) * left, "y": left**2, "z": np.sin(np.pi * left)}
    else:
        table["a"] = (kinds + random.normal(size=count)).round(2)
        table["b"] = pick(random.integers(0, 900, count), random.integers(0, 2, count))
        words = np.array(["ash", "elm", "oak"])[kinds]
        numbers = table["a"] + random.normal(size=count)
        table["y"] = {"forecast": numbers, "series": words}.get(form, pick(words, kinds, numbers))
    if form == "series":
        table[pick("person", "site")] = owner // 2
    frame = pd.DataFrame(table)
    for _ in range(pick(0, 1, 2) if awkward else 0):
        name, rows = pick(*frame), random.random(count) < pick(0.02, 0.5, 1)
        frame[name] = frame[name].astype(object).mask(rows, pick("", -9999, 0, "null", "x"))
    order = pick(*[slice(None)] * 4, slice(None, None, -1), random.permutation(count))
    return frame.iloc[order if awkward or form in ("table", "forecast") else slice(None)]
