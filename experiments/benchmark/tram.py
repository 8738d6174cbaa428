"""TRAM beside reference.c."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp

import tramjax as tj
from experiments.benchmark.measure import Row, call, command, row, seconds
from experiments.paper.reference import run_reference
from experiments.paper.shapes import Shape, label, paper_limits, task_of

CELLS = [("parity", (5, 4, 1)), ("parity", (6, 6, 1)), ("teacher", (8, 8, 2))]


def rows(quick: bool) -> Iterator[Row]:
    repeats = range(1 if quick else 3)
    for name, shape in CELLS[:1] if quick else CELLS:
        seeds = 8 if quick else 1000 if shape[0] == 5 else 300
        vmap, cli, c = zip(*(_three_ways(name, shape, seeds) for _ in repeats), strict=True)
        for form, runs in (("vmap", vmap), ("command line", cli)):
            work = f"{name} {label(shape)}, {form}"
            yield row(work, "ns a presentation", _each(runs), "reference.c", _each(c))
        compiling = [run["compile_seconds"] for run in cli]
        yield row(f"{name} {label(shape)}, compiling", "s", compiling)

    seeds = 8 if quick else 1000
    pairs = [
        (command(_line("parity", (6, 6, 1), seeds), cores=2), _in_c("parity", (6, 6, 1), seeds))
        for _ in repeats
    ]
    ours, theirs = ([run["run_seconds"] for run in side] for side in zip(*pairs, strict=True))
    work = f"{seeds:,} seeds of parity 6:6:1, two cores"
    yield row(work, "s", ours, "reference.c on one", theirs)
    yield row(work, "MB", [run["megabytes"] for run, _ in pairs])


def plain_vmap(name: str, shape: Shape, seeds: int) -> Row:
    task, rule = task_of(name, shape), tj.rules.Tram(hidden=shape[1], preset="paper")
    batch = jax.vmap(lambda key: tj.train(key, task, rule).cost.presentations)
    keys = jax.vmap(jax.random.key)(jnp.arange(seeds))
    presentations = float(batch(keys).sum())
    taken = seconds(batch, keys)
    return {"presentations": presentations, "run_seconds": taken}


def _three_ways(name: str, shape: Shape, seeds: int) -> tuple[Row, Row, Row]:
    vmap = call(plain_vmap, name, shape, seeds)
    return vmap, command(_line(name, shape, seeds)), _in_c(name, shape, seeds)


def _in_c(name: str, shape: Shape, seeds: int) -> Row:
    run = run_reference(name, shape, seeds, *paper_limits(name, shape))
    return run | {"run_seconds": run["seconds"]}


def _line(name: str, shape: Shape, seeds: int) -> str:
    sizes = f"--inputs {shape[0]} --hidden {shape[1]}"
    sizes += f" --outputs {shape[2]}" if name == "teacher" else ""
    return f"train {name} {sizes} --preset paper --seeds {seeds} --json"


def _each(runs: tuple[Row, ...]) -> list[float]:
    return [1e9 * run["run_seconds"] / run["presentations"] for run in runs]
