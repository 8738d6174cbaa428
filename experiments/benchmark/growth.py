"""Time and memory with ten times the work, and with twice the cores.

Memory is a process's peak, with about 300 MB for JAX itself.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

import tramjax as tj
from experiments.benchmark.measure import Row, call, row, seconds


def patterns(size: int) -> Callable[[], Any]:
    return _training(_samples(size), tj.rules.Tram(hidden=64))


def neurons(size: int) -> Callable[[], Any]:
    return _training(_samples(500), tj.rules.Tram(hidden=size))


def steps(size: int) -> Callable[[], Any]:
    bits = np.random.default_rng(0).choice([-1, 1], (2, 64, size))
    return _training(tj.tasks.sequences(*bits), tj.rules.Tram(first_error=False))


def points(size: int) -> Callable[[], Any]:
    angles = np.linspace(0, 20 * np.pi, size)
    line = " ".join(f"{100 * np.cos(a):.3f},{100 * np.sin(a):.3f}" for a in angles)
    svg = f'<svg xmlns="http://www.w3.org/2000/svg"><path stroke="red" d="M {line}"/></svg>'

    def read() -> Any:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder) / "drawing.svg").write_text(svg)
            return tj.traces.prepare(tj.io.read_drawing(path).points)

    return read


def seeds(size: int) -> Callable[[], Any]:
    cells = tj.sweeps.grid(tasks=[{"name": "parity", "inputs": 4}], rules=["tram"], seeds=size)

    def sweep() -> None:
        with tempfile.TemporaryDirectory() as folder:
            tj.sweeps.run(cells, folder)

    return sweep


CASES = {
    "patterns": ("TRAM's patterns", 1000),
    "neurons": ("TRAM's neurons (100 times the weights)", 64),
    "steps": ("TRAM's sequence length", 100),
    "points": ("an SVG's points", 10_000),
    "seeds": ("a sweep's seeds", 500),
}
"""What is grown, and its first size."""


def rows(quick: bool) -> Iterator[Row]:
    for name, (what, size) in CASES.items():
        if quick and name != "points":
            continue
        small, large = call(timed, name, size), call(timed, name, 10 * size)
        work, beside = f"{what}: {10 * size:,}", f"{size:,}"
        yield row(work, "s", large["seconds"], beside, small["seconds"])
        yield row(work, "MB", [large["megabytes"]], beside, [small["megabytes"]])
    if not quick:
        two, one = ([call(long_sweep, cores=n)["seconds"] for _ in range(3)] for n in (2, 1))
        yield row("a long sweep, two cores", "s", two, "one core", one)


def timed(name: str, size: int) -> Row:
    work = globals()[name](size)
    jax.block_until_ready(work())  # compiles
    return {"seconds": [seconds(work) for _ in range(3)]}


def long_sweep() -> Row:
    """Compilation is left out: it is the same for any number of seeds."""
    from tramjax.cli.runtime import configure

    configure()
    parity, paper = {"name": "parity", "inputs": 6}, {"name": "tram", "preset": "paper"}
    for count in (2, 1000):
        with tempfile.TemporaryDirectory() as folder:
            began = time.perf_counter()
            tj.sweeps.run(tj.sweeps.grid(tasks=[parity], rules=[paper], seeds=count), folder)
    return {"seconds": time.perf_counter() - began}


def _samples(count: int) -> Any:
    random = np.random.default_rng(0)
    return tj.tasks.arrays(random.normal(size=(count, 16)), random.random(count) < 0.5)


def _training(task: Any, rule: Any) -> Callable[[], Any]:
    """The targets are random, so no run ends early."""
    budget = tj.Budget(iterations=5, presentations=1e30)
    return lambda: tj.train(jax.random.key(0), task, rule, budget=budget)
