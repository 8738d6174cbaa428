"""How long a user waits for a command."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from experiments.benchmark.measure import Row, command, row

MAKEFILE = Path(__file__).parents[2] / "Makefile"


def rows(quick: bool) -> Iterator[Row]:
    repeats = range(1 if quick else 3)
    yield row(
        "`tramjax --help`", "s", [command("--help")["wall"] for _ in repeats], "limit", [1], 1
    )
    if quick:
        return
    with tempfile.TemporaryDirectory() as folder:
        demo = re.findall(r"/tramjax (train .*) demo.png", MAKEFILE.read_text())[0]
        runs = [command(f"{demo} {folder}/demo.png", cores=2, cache=folder) for _ in range(4)]
    yield row(
        "a second `make demo`, two cores", "s", [r["wall"] for r in runs[1:]], "limit", [4], 1
    )
    fits = [command("trace fit switch", cores=2) for _ in repeats]
    work = "`trace fit switch`, two cores, compiling too"
    yield row(work, "s", [run["wall"] for run in fits], "limit", [20], 1)
    yield row(work, "MB", [run["megabytes"] for run in fits], "limit", [1000], 1)
