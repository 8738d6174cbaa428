"""How long a user waits for a command, or for a table to be read."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import tramjax as tj
from experiments import benchmark
from experiments.applications.forecasts import lorenz
from experiments.benchmark import reading
from experiments.benchmark.learning import generated
from experiments.benchmark.measure import Row, command, imports, row
from tramjax.traces.curves import paced

MAKEFILE = Path(__file__).parents[2] / "Makefile"


def run(quick: bool) -> pd.DataFrame:
    return pd.DataFrame([*_commands(quick), *reading.rows(quick)])


summary = benchmark.summary


def _commands(quick: bool) -> Iterator[Row]:
    yield _over_imports("`tramjax --help`", "--help")
    if quick:
        return
    with tempfile.TemporaryDirectory() as folder:
        demo = re.findall(r"/tramjax (train .*) demo.png", MAKEFILE.read_text())[0]
        demo += f" {folder}/demo.png"
        command(demo, cache=folder)
        yield _over_imports("a second `make demo`", demo, cache=folder)
        generated(1000, 10, 3).to_csv(f"{folder}/rows.csv", index=False)
        table = f"train table {folder}/rows.csv --target y"
        yield _over_imports("a first `train table`, 1,000 rows", table)
        signal, labels = tj.tasks.activity_log(20_000)
        log = pd.DataFrame(signal).add_prefix("x")
        log.assign(y=labels).to_csv(f"{folder}/log.csv", index=False)
        yield _over_imports(
            "a first `train sequence`, 20,000 steps", f"train sequence {folder}/log.csv --target y"
        )
        days, noise = np.arange(400), np.random.default_rng(0).normal(0, 4, 400)
        sold = 200 + 0.3 * days + 40 * np.sin(2 * np.pi * days / 7) + noise
        sales = pd.DataFrame({"date": pd.date_range("2021-01-01", periods=400), "sold": sold})
        sales.to_csv(f"{folder}/sales.csv", index=False)
        yield _over_imports(
            "a first `train forecast`, 400 rows", f"train forecast {folder}/sales.csv"
        )
        np.savetxt(f"{folder}/lorenz.txt", lorenz(0, 5000))
        yield _over_imports(
            "a first `train forecast`, 5,000 rows", f"train forecast {folder}/lorenz.txt"
        )
        np.save(
            f"{folder}/motion.npy", [paced(np.array([[n, 0], [9, 9], [20, 0]])) for n in range(5)]
        )
        yield _over_imports(
            "a first `trace fit --motion`", f"trace fit {folder}/motion.npy --motion"
        )
    strings = "train strings --language tomita3"
    yield _over_imports("a first `train strings`, 3,000 strings", strings)
    yield _over_imports("a first `trace fit switch`", "trace fit switch")


def _over_imports(work: str, line: str, cache: str | None = None) -> Row:
    ours, bare = zip(
        *((command(line, cache=cache)["wall"], imports()) for _ in range(7 if cache else 3)),
        strict=True,
    )
    return row(work, "s", ours, "the imports", bare)
