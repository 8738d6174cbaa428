"""Copying results into the docs, so that no figure there is typed by hand.

A page marks a place with `<!-- NAME.FUNCTION -->` and `<!-- end -->`. It is filled with
that script's `FUNCTION(table)`, for the table in figures/data/NAME.csv. A script with no `run` sums
up other tables, and its function is given the folder figures.

The command, the commit and the machine follow each table, unless the page has a place that is
marked `<!-- sources NAME ... -->`. They then stand there once, for the page's tables and for any
further experiments that the mark names.

A block of code that `<!-- output -->` follows gets what it printed in the run of `tutorials`.
"""

import json
import platform
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import jax
import pandas as pd

import experiments

MANIFEST = "manifest.json"
_BLOCK = re.compile(r"<!-- (\w+)\.(\w+) -->\n.*?<!-- end -->", re.DOTALL)
_OUTPUT = re.compile(r"(```sh\n((?:(?!```).)*)```\n\n<!-- output -->)\n.*?<!-- end -->", re.DOTALL)
_SOURCES = re.compile(r"(<!-- sources([\w ]*) -->)\n.*?<!-- end -->", re.DOTALL)


def data_file(figures: Path, name: str) -> Path:
    return figures / "data" / f"{name}.csv"


def _manifest(data: Path) -> dict[str, dict[str, str]]:
    path = data / MANIFEST
    return json.loads(path.read_text()) if path.exists() else {}


def current_commit() -> str:
    """Return the commit's short hash, with `-dirty` if the code has changed since."""

    def git(*arguments: str) -> str:
        line = ["git", "-C", str(Path(__file__).parents[2]), *arguments]
        return subprocess.run(line, capture_output=True, text=True).stdout.strip()

    changed = git("status", "--porcelain", "--", "tramjax", "experiments")
    return (git("rev-parse", "--short", "HEAD") or "unknown") + "-dirty" * bool(changed)


def stamp(csv: Path, seconds: float, commit: str) -> None:
    """Note in the manifest what code made a table, where, and in how much processor time."""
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
    runs = sorted((_manifest(csv.parent) | {csv.stem: run}).items())
    lines = ",\n".join(f' "{name}": {json.dumps(run)}' for name, run in runs)
    (csv.parent / MANIFEST).write_text(f"{{\n{lines}\n}}\n")


def _sources(names: Iterable[str], figures: Path) -> str:
    """How experiments were run, with links from a page of docs/results to their full tables."""
    by_machine = defaultdict(list)
    for name in sorted(names):
        run = _manifest(figures / "data")[name]
        link = f"[{name}](../../figures/data/{name}.csv) ({run['commit']})"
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
        script = experiments.script(name)
        if hasattr(script, "run"):
            shown.add(name)
            lines = _markdown(getattr(script, function)(pd.read_csv(data_file(figures, name))))
            if not _SOURCES.search(page):
                lines += ["", _sources([name], figures)]
        else:
            lines = _markdown(getattr(script, function)(figures))
        return "\n".join([f"<!-- {name}.{function} -->", *lines, "<!-- end -->"])

    def sources(match: re.Match[str]) -> str:
        return f"{match[1]}\n{_sources(shown | set(match[2].split()), figures)}\n<!-- end -->"

    def output(match: re.Match[str]) -> str:
        runs = pd.read_csv(data_file(figures, "tutorials"))
        printed = dict(zip(runs.code, runs.output, strict=True))[match[2]]
        return f"{match[1]}\n```text\n{printed}```\n<!-- end -->"

    return _SOURCES.sub(sources, _BLOCK.sub(block, _OUTPUT.sub(output, page)))


def publish(docs: Path, figures: Path) -> None:
    for page in docs.rglob("*.md"):
        page.write_text(filled(page.read_text(), figures))
