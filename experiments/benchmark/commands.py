"""How long a user waits for a command."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from experiments.benchmark.learning import generated
from experiments.benchmark.measure import Row, command, imports, row

MAKEFILE = Path(__file__).parents[2] / "Makefile"


def rows(quick: bool) -> Iterator[Row]:
    yield _over_imports("`tramjax --help`", "--help", 1)
    if quick:
        return
    with tempfile.TemporaryDirectory() as folder:
        demo = re.findall(r"/tramjax (train .*) demo.png", MAKEFILE.read_text())[0]
        demo += f" {folder}/demo.png"
        command(demo, cache=folder)
        yield _over_imports("a second `make demo`", demo, 2.2, cache=folder)
        generated(1000, 10, 3).to_csv(f"{folder}/rows.csv", index=False)
        table = f"train table {folder}/rows.csv --target y"
        yield _over_imports("a first `train table`, 1,000 rows", table, 6)
    strings = "train strings --language tomita3"
    yield _over_imports("a first `train strings`, 3,000 strings", strings, 60)
    yield _over_imports("a first `trace fit switch`", "trace fit switch", 20)


def _over_imports(work: str, line: str, most: float, cache: str | None = None) -> Row:
    ours, bare = zip(
        *((command(line, cache=cache)["wall"], imports()) for _ in range(3)), strict=True
    )
    return row(work, "s", ours, "the imports", bare, most)
