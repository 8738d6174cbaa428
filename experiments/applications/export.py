"""Exported nets: the proofs and their circuits, the cost of rounding, flash, and speed.

The rounding was designed on nets of seed 100: on held-out rows of letter and satimage, and on the
series sets FacesUCR and CricketX.
"""

import tempfile
import time
import timeit
import warnings
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

import tramjax as tj
from experiments.shared import public, toolchains
from tramjax.export import checks
from tramjax.export.rounding import assembled, rounded_rows
from tramjax.io.reading.sheet import read_sheet
from tramjax.models.model import plain_encoding

SEEDS = 3
SERIES = "ECG5000"
WIDTHS = (8, 4)
TIMINGS = 5

Row = dict[str, object]


def run(quick: bool, folder: Path | None) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if quick or folder is None:
            return pd.DataFrame(_untrained(scratch))
        rows = list(_proofs(scratch))
        for table in ("letter", "MNIST"):
            rows += _table(table, folder, scratch)
        for hidden in (16, 128):
            rows += _series(hidden, folder, scratch)
    return pd.DataFrame(rows)


def _untrained(scratch: Path) -> Iterator[Row]:
    """Each measurement on a random net, to check the script."""
    net = tj.nets.random_net(jax.random.key(0), inputs=4, hidden=2, outputs=1)
    yield _proof("random", net, scratch)
    iris = datasets.load_iris(as_frame=True).frame[:100]
    exported = tj.export.convert(net, tj.io.read_table(iris, "target").encoding)
    yield _rounding("iris", 0, exported, iris, scratch)
    yield from _speeds(exported, iris, scratch, 1)


def _proofs(scratch: Path) -> Iterator[Row]:
    """For each task, the net that `tramjax train --seeds 4` would save."""
    tasks = {"parity of 8 bits": tj.tasks.parity(8)}
    languages = {f"Tomita {n}": tj.tasks.language(f"tomita{n}") for n in range(1, 8)}
    for name, task in (tasks | languages).items():
        best = tj.train_seeds(task, tj.rules.Tram(hidden=8), seeds=4).best
        yield _proof(name, best.net, scratch) | {"solved": bool(best.solved)}


def _proof(name: str, net: tj.nets.Net, scratch: Path) -> Row:
    assert isinstance(net, tj.nets.BinaryNet | tj.nets.SequenceNet)
    exported = tj.export.convert(net)
    exported.write(scratch, "verilog")
    return {
        "part": "proof",
        "name": name,
        "sizes": str(net.sizes),
        "outcome": exported.check.outcome,
        "cases": exported.check.cases,
        "bits": exported.net.bits,
        "bits_by_rounding": _bits_by_rounding(net),
        "weight_bytes": exported.footprint.weight_bytes,
    } | toolchains.circuit(scratch)


def _bits_by_rounding(net: tj.nets.BinaryNet | tj.nets.SequenceNet) -> int | None:
    """The control: the fewest bits at which rounded weights pass the same proof."""
    encoding = plain_encoding(net, bits=True)
    inputs = checks.every_input(encoding)
    assert inputs is not None
    for bits in range(2, 17):
        integer = assembled(net, encoding, rounded_rows(net, encoding, bits, 1), 1, True)
        if checks.by_proof(net, integer, encoding, inputs).outcome == "proved":
            return bits
    return None


def _table(name: str, folder: Path, scratch: Path) -> Iterator[Row]:
    train, test = public.table(name, folder)
    table = tj.io.read_table(train, "target", category=["target"])
    for seed in range(SEEDS):
        net = _trained(table, tj.rules.Tram(), seed)
        for bits in WIDTHS:
            exported = tj.export.convert(net, table.encoding, bits=bits)
            yield _rounding(name, seed, exported, test, scratch)
            if (name, seed, bits) == ("letter", 0, 8):
                yield from _speeds(exported, test, scratch, TIMINGS)


def _series(hidden: int, folder: Path, scratch: Path) -> Iterator[Row]:
    x, labels, test_x, test_labels = public.series(SERIES, folder)
    train, test = (
        pd.DataFrame(values).add_prefix("t").assign(target=classes)
        for values, classes in ((x, labels), (test_x, test_labels))
    )
    table = tj.io.read_series(train, "target")
    for seed in range(SEEDS):
        net = _trained(table, tj.rules.Tram(hidden=hidden), seed)
        for bits in WIDTHS:
            exported = tj.export.convert(net, table.encoding, bits=bits)
            yield _rounding(SERIES, seed, exported, test, scratch) | toolchains.cortex_m0(scratch)


def _trained(table: tj.io.Dataset, rule: tj.rules.Rule, seed: int) -> tj.nets.Net:
    runs = tj.train_seeds(table.task, rule, seeds=1, seed=seed, validation=table.validation)
    return runs.best.net


def _rounding(
    name: str, seed: int, exported: tj.export.Exported, test: pd.DataFrame, scratch: Path
) -> Row:
    exported.write(scratch)
    comparison = exported.compare(test)
    printed = toolchains.answers(scratch, test.drop(columns="target").to_numpy())
    return {
        "part": "rounding",
        "name": name,
        "sizes": str(exported.original.sizes),
        "seed": seed,
        "bits": exported.net.bits,
        "cases": len(test),
        "before": comparison.before["target"]["accuracy"],
        "after": comparison.after["target"]["accuracy"],
        "changed": comparison.changed,
        "c_differs": int((exported.predict(test).target.astype(str) != printed).sum()),
        "weight_bytes": exported.footprint.weight_bytes,
    }


def _speeds(
    exported: tj.export.Exported, test: pd.DataFrame, scratch: Path, timings: int
) -> Iterator[Row]:
    """Both sides get standardised inputs. An MLP's speed doesn't depend on its fit."""
    x = exported.encoding.encode_inputs(read_sheet(test, []))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mlp = MLPClassifier((128,), max_iter=5, random_state=0).fit(x, test.target)

    def in_c(flags: str) -> float:
        return toolchains.seconds_a_row(scratch, exported.net.coded(x), flags)

    def in_mlp(rows: np.ndarray, calls: int) -> float:
        seconds = timeit.timeit(lambda: mlp.predict(rows), timer=time.process_time, number=calls)
        return seconds / calls / len(rows)

    ways = {
        "exported C, `-O2`": lambda: in_c("-O2"),
        "exported C, `-O3 -march=native`": lambda: in_c("-O3 -march=native"),
        "MLP, one row a call": lambda: in_mlp(x[:1], 1000),
        "MLP, all rows in one call": lambda: in_mlp(x, 20),
    }
    with threadpool_limits(1):
        rounds = [[way() for way in ways.values()] for _ in range(timings)]
    for name, seconds in zip(ways, np.median(rounds, axis=0), strict=True):
        yield {"part": "speed", "name": name, "seconds": seconds}


def _counts(values: pd.Series) -> pd.Series:
    return values.map("{:,.0f}".format)


def proofs(table: pd.DataFrame) -> pd.DataFrame:
    rows = table[table.part == "proof"]
    counts = {
        "bits": "bits a weight",
        "bits_by_rounding": "bits by rounding alone",
        "weight_bytes": "bytes in C",
        "cells": "Yosys cells",
    }
    shown = {
        "task": rows.name,
        "solves it": rows.solved.map({True: "yes", False: "no"}),
        "export": rows.outcome,
    }
    return pd.DataFrame(shown | {title: _counts(rows[name]) for name, title in counts.items()})


def rounding(table: pd.DataFrame) -> pd.DataFrame:
    rows = table[table.part == "rounding"]
    groups = rows.groupby(["name", "sizes", "bits"], sort=False)
    mean = groups.mean(numeric_only=True).reset_index()
    return pd.DataFrame(
        {
            "data": mean.name,
            "net": mean.sizes,
            "bits": _counts(mean.bits),
            "bytes": _counts(mean.weight_bytes),
            "accuracy before": mean.before.map("{:.2%}".format),
            "after": mean.after.map("{:.2%}".format),
            "answers changed": mean.changed.map("{:.2%}".format),
            "rows where C and Python differ": _counts(groups.c_differs.sum()).to_numpy(),
        }
    )


def flash(table: pd.DataFrame) -> pd.DataFrame:
    most = table.dropna(subset="flash").groupby(["sizes", "bits"], sort=False)
    titles = {
        "bits": "bits",
        "flash": "flash, bytes",
        "ram": "static RAM, bytes",
        "float_routines": "floating-point routines",
    }
    rows = most.max(numeric_only=True).reset_index()
    return pd.DataFrame({"net": rows.sizes} | {t: _counts(rows[n]) for n, t in titles.items()})


def speed(table: pd.DataFrame) -> pd.DataFrame:
    seconds = table[table.part == "speed"].set_index("name").seconds
    shown = {"microseconds a row": (1e6 * seconds).map("{:.2f}".format)}
    return pd.DataFrame(shown).reset_index(names="letter, 16:128:26")
