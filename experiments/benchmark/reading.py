"""Reading a table and coding it for training, beside `pandas.read_csv`, which only splits it."""

import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import tramjax as tj
from experiments.benchmark.measure import Row, call, row

REPEATS = 3


def pixels(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Like MNIST's, of which about a fifth are inked."""
    return random.integers(256, size=shape, dtype=np.uint8) * (
        random.random(shape, np.float32) < 0.2
    )


def decimals(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    return random.normal(size=shape).round(5)


def words(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    return random.choice([f"level {n}" for n in range(10)], shape)


TABLES: dict[str, tuple[Callable[..., np.ndarray], int, int]] = {
    "60,000 rows of 784 pixels": (pixels, 60_000, 784),
    "200,000 rows of 20 decimals": (decimals, 200_000, 20),
    "100,000 rows of 10 categories": (words, 100_000, 10),
    "200 rows of 10,000 decimals": (decimals, 200, 10_000),
}


def times(path: str, repeats: int) -> Row:
    def processor_time(read: Callable[[], object]) -> float:
        began = time.process_time()
        read()
        return time.process_time() - began

    warnings.simplefilter("ignore", tj.InputWarning)
    tj.io.read_table(pd.DataFrame({"x": [1.5, 4], "y": [0, 1]}), "y")  # the imports
    pairs = [
        (
            processor_time(lambda: tj.io.read_table(path, "y")),
            processor_time(lambda: pd.read_csv(path)),
        )
        for _ in range(repeats)
    ]
    return {"ours": [pair[0] for pair in pairs], "pandas": [pair[1] for pair in pairs]}


def rows(quick: bool) -> Iterator[Row]:
    random = np.random.default_rng(0)
    for name, (make, count, width) in list(TABLES.items())[: 1 if quick else None]:
        table = pd.DataFrame(make(random, (200 if quick else count, width))).add_prefix("x")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "table.csv"
            table.assign(y=random.integers(10, size=len(table))).to_csv(path, index=False)
            measured = call(times, str(path), 1 if quick else REPEATS)
        work = f"`read_table`, {name}"
        yield row(work, "s", measured["ours"], "`pandas.read_csv`", measured["pandas"])
        if make is pixels:
            yield row(work, "MB", [measured["megabytes"]])
