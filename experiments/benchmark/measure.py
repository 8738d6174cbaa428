"""Measuring in fresh processes that are pinned to their cores. Needs Linux."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

Row = dict[str, Any]

# Linux starts a child's peak memory at its parent's, so a small process stands between.
_LAUNCHER = """
import json, resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
wall, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print("\\n" + json.dumps({"wall": wall, "megabytes": peak / 1024}), end="")
"""


def python(*arguments: str, cores: int = 1, cache: str | None = None) -> Row:
    """Run Python: the JSON on its last line, its `wall` seconds and its peak `megabytes`.

    Nothing that XLA compiled is reused, unless a `cache` folder is named.
    """
    chosen = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    caching = {"XDG_CACHE_HOME": cache} if cache else {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    job = ["taskset", "-c", chosen, sys.executable, *arguments]
    line, env = [sys.executable, "-c", _LAUNCHER, *job], os.environ | caching
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # with no bytecode, imports take twice as long
    printed, _, report = subprocess.check_output(line, text=True, env=env).rpartition("\n")
    measured, last = json.loads(report), printed.rstrip().rpartition("\n")[2]
    return measured | (json.loads(last) if last.startswith("{") else {})


def command(line: str, **where: Any) -> Row:
    return python("-m", "tramjax", *line.split(), **where)


def call(function: Callable[..., Row], *arguments: Any, cores: int = 1) -> Row:
    """`function(*arguments)` in a process of its own."""
    code = (
        f"import json; from {function.__module__} import {function.__name__} as f; "
        f"print(json.dumps(f(*{arguments!r})))"
    )
    return python("-c", code, cores=cores)


def seconds(function: Callable[..., Any], *arguments: Any, repeats: int = 1) -> float:
    """The mean time of a call, until its result is ready."""
    began = time.perf_counter()
    for _ in range(repeats):
        jax.block_until_ready(function(*arguments))
    return (time.perf_counter() - began) / repeats


def row(
    work: str,
    unit: str,
    ours: Sequence[float],
    beside: str = "",
    theirs: Sequence[float] = (np.nan,),
) -> Row:
    """Medians, and the spread of the ratio over the repeats."""
    ratios = np.divide(ours, theirs)
    return {
        "work": work,
        "unit": unit,
        "ours": np.median(ours),
        "beside": beside,
        "theirs": np.median(theirs),
        "ratio": np.median(ratios),
        "lowest": ratios.min(),
        "highest": ratios.max(),
    }


def imports() -> float:
    """The seconds in which a new process imports JAX and matplotlib: a unit that suits any CPU."""
    return python("-c", "import jax, matplotlib.pyplot")["wall"]
