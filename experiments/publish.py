"""Copying results into the docs, so that no figure there is typed by hand.

A page marks a place with `<!-- NAME.FUNCTION -->` and `<!-- end -->`. It is filled with
`experiments.NAME.FUNCTION(table)` of figures/NAME.csv, the command, and the machine it ran on.
A script with no `run` sums up other tables, and its function is given their folder. A mark with the
function `stamp` gets only the line that says how a table was made.
"""

import importlib
import json
import platform
import re
import subprocess
from pathlib import Path

import jax
import pandas as pd

_BLOCK = re.compile(r"<!-- (\w+)\.(\w+) -->\n.*?<!-- end -->", re.DOTALL)
_SOURCE = "`python -m experiments {}`: commit {commit}, {time} on {machine}, jax {jax}."


def current_commit() -> str:
    """With `-dirty` if the code has changed since."""

    def git(*arguments: str) -> str:
        line = ["git", "-C", str(Path(__file__).parents[1]), *arguments]
        return subprocess.run(line, capture_output=True, text=True).stdout.strip()

    changed = git("status", "--porcelain", "--", "tramjax", "experiments")
    return (git("rev-parse", "--short", "HEAD") or "unknown") + "-dirty" * bool(changed)


def stamp(csv: Path, seconds: float, commit: str) -> None:
    """Note beside a table what code made it, where, and in how much processor time."""
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    on_cpu = jax.default_backend() == "cpu"
    processor = f"an {names[0]}" if names else platform.machine()
    run = {
        "commit": commit,
        "time": f"{seconds:,.0f} s of processor time",
        "machine": processor if on_cpu else jax.devices()[0].device_kind,
        "jax": jax.__version__,
    }
    csv.with_suffix(".json").write_text(json.dumps(run) + "\n")


def _source(name: str, figures: Path) -> str:
    return _SOURCE.format(name, **json.loads((figures / f"{name}.json").read_text()))


def filled(page: str, figures: Path) -> str:
    def block(match: re.Match[str]) -> str:
        name, function = match.groups()
        if function == "stamp":
            return f"<!-- {name}.stamp -->\n{_source(name, figures)}\n<!-- end -->"
        script = importlib.import_module(f"experiments.{name}")
        if hasattr(script, "run"):
            table = getattr(script, function)(pd.read_csv(figures / f"{name}.csv"))
            source = ["", _source(name, figures)]
        else:
            table, source = getattr(script, function)(figures), []
        cells = table.astype(object).fillna("").to_numpy()
        rows = [table.columns, ["---"] * table.shape[1], *cells]
        lines = [f"| {' | '.join(map(str, row))} |" for row in rows]
        return "\n".join([f"<!-- {name}.{function} -->", *lines, *source, "<!-- end -->"])

    return _BLOCK.sub(block, page)


def publish(docs: Path, figures: Path) -> None:
    for page in docs.rglob("*.md"):
        page.write_text(filled(page.read_text(), figures))
