"""Copying results into the docs, so that no figure there is typed by hand.

A page marks a place with `<!-- NAME.FUNCTION -->` and `<!-- end -->`. It is filled with
`experiments.NAME.FUNCTION(table)` of figures/NAME.csv. A script with no `run` sums up other tables,
and its function is given their folder.

The command, the commit and the machine follow each table, unless the page has a place that is
marked `<!-- sources NAME ... -->`. They then stand there once, for the page's tables and for any
further experiments that the mark names.
"""

import importlib
import json
import platform
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import jax
import pandas as pd

_BLOCK = re.compile(r"<!-- (\w+)\.(\w+) -->\n.*?<!-- end -->", re.DOTALL)
_SOURCES = re.compile(r"(<!-- sources([\w ]*) -->)\n.*?<!-- end -->", re.DOTALL)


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


def _sources(names: Iterable[str], figures: Path) -> str:
    """How experiments were run, with links from a page of docs/results to their full tables."""
    by_machine = defaultdict(list)
    for name in sorted(names):
        run = json.loads((figures / f"{name}.json").read_text())
        link = f"[{name}](../../figures/{name}.csv) ({run['commit']})"
        by_machine[f"On {run['machine']}, with jax {run['jax']}"].append(link)
    lines = [f"{machine}: {', '.join(links)}." for machine, links in by_machine.items()]
    first = "`python -m experiments NAME` made these data, at the commits in brackets."
    return "\n".join([first, *lines])


def _markdown(table: pd.DataFrame) -> list[str]:
    def line(row: Iterable[object]) -> str:
        return "|" + " |".join(map(str, row)) + "|"

    cells = table.astype(object).fillna("").to_numpy()
    return [line(table.columns), "|---" * table.shape[1] + "|", *map(line, cells)]


def filled(page: str, figures: Path) -> str:
    shown = set()

    def block(match: re.Match[str]) -> str:
        name, function = match.groups()
        script = importlib.import_module(f"experiments.{name}")
        if hasattr(script, "run"):
            shown.add(name)
            lines = _markdown(getattr(script, function)(pd.read_csv(figures / f"{name}.csv")))
            if not _SOURCES.search(page):
                lines += ["", _sources([name], figures)]
        else:
            lines = _markdown(getattr(script, function)(figures))
        return "\n".join([f"<!-- {name}.{function} -->", *lines, "<!-- end -->"])

    def sources(match: re.Match[str]) -> str:
        return f"{match[1]}\n{_sources(shown | set(match[2].split()), figures)}\n<!-- end -->"

    return _SOURCES.sub(sources, _BLOCK.sub(block, page))


def publish(docs: Path, figures: Path) -> None:
    for page in docs.rglob("*.md"):
        page.write_text(filled(page.read_text(), figures))
