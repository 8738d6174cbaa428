"""Learning tables, series and the alphabet, and running an exported net, on generated data."""

import tempfile
import time
import timeit
import warnings
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

import tramjax as tj
from experiments.benchmark.measure import Row, call, command, imports, row, seconds
from experiments.benchmark.reading import pixels
from experiments.post.alphabet import capitals
from experiments.shared import toolchains

REPEATS = 3


def generated(count: int, inputs: int, classes: int) -> pd.DataFrame:
    x, y = make_classification(
        count, inputs, n_informative=inputs, n_redundant=0, n_classes=classes, random_state=0
    )
    return pd.DataFrame(x.round(4)).add_prefix("x").assign(y=y)


def rows(quick: bool) -> Iterator[Row]:
    run = call(table, 200 if quick else 15_000, 1 if quick else REPEATS)
    work = "training on 15,000 rows of 16 numbers, 26 classes"
    yield row(work, "s", run["training"], "scikit-learn's MLP", run["mlp_training"])
    work = "one row through that net, exported as C"
    yield row(work, "us", run["row"], "that MLP's `predict`", run["mlp_row"])
    if quick:
        return
    jobs = {"1,000 series": series, "a log of 20,000 steps": log, "26 letters": letters}
    for work, job in jobs.items():
        yield row(f"training on {work}", "s", call(job)["seconds"], "the imports", [imports()])
    with tempfile.TemporaryDirectory() as folder:
        images = pd.DataFrame(pixels(np.random.default_rng(0), (60_000, 784))).add_prefix("x")
        images.assign(y=images.index % 10).to_csv(f"{folder}/images.csv", index=False)
        used = command(f"train table {folder}/images.csv --target y")["megabytes"]
    yield row("`train table`, 60,000 rows of 784 pixels", "MB", [used])


def table(count: int, repeats: int) -> Row:
    """Compiling is not counted."""
    read = tj.io.read_table(generated(count, 16, 26), "y", category=["y"])
    x, y = np.asarray(read.task.inputs), np.asarray(read.task.targets).argmax(axis=1)
    mlp = MLPClassifier((128,), random_state=0)
    warnings.simplefilter("ignore", ConvergenceWarning)

    def train() -> tj.Result:
        return tj.train(jax.random.key(0), read.task, tj.rules.Tram(), validation=read.validation)

    exported, times = tj.export.convert(train().net, read.encoding), []
    with tempfile.TemporaryDirectory() as folder:
        exported.write(folder)
        for _ in range(repeats):
            ours, began = seconds(train), time.perf_counter()
            mlp.fit(x, y)
            theirs = time.perf_counter() - began
            in_c = toolchains.seconds_a_row(Path(folder), exported.net.coded(x), "-O2")
            in_mlp = timeit.timeit(lambda: mlp.predict(x[:1]), number=1000) / 1000
            times.append((ours, theirs, 1e6 * in_c, 1e6 * in_mlp))
    names = ("training", "mlp_training", "row", "mlp_row")
    return dict(zip(names, np.transpose(times).tolist(), strict=True))


def series() -> Row:
    return _training(tj.tasks.series(*tj.tasks.heartbeats(1000)), tj.rules.Tram())


def log() -> Row:
    signal, labels = tj.tasks.activity_log(20_000)
    return _training(tj.tasks.sequences([signal], [labels], classes=4), tj.rules.Tram())


def letters() -> Row:
    return _training(tj.traces.prepare_all(capitals()), tj.traces.Fit())


def _training(task: tj.tasks.Task, rule: tj.rules.Rule) -> Row:
    """The first run compiles, and is not counted."""
    times = [seconds(tj.train, jax.random.key(seed), task, rule) for seed in range(1 + REPEATS)]
    return {"seconds": times[1:]}
