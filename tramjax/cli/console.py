"""What the commands print: summaries; and progress and remarks, which go to stderr."""

import contextlib
import datetime
import math
import sys
import textwrap
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from tramjax.analysis import statistics

LOG_SECONDS = 5.0


def say(text: str) -> None:
    with contextlib.suppress(OSError):  # a closed terminal must not lose the net
        print(text, file=sys.stderr)


def say_notes(title: str, notes: Iterable[str]) -> None:
    """How a file was read."""
    say("\n".join([title, *(wrapped(note, "  ") for note in notes)]))


def wrapped(text: str, indent: str = "", width: int = 100) -> str:
    indents: dict[str, Any] = {"initial_indent": indent, "subsequent_indent": indent + "  "}
    return textwrap.fill(text, width, break_on_hyphens=False, **indents)


def draw(figure: Any, path: str) -> None:
    from tramjax.plots.style import save_figure  # matplotlib is slow to import

    save_figure(figure, path)
    say(f"drew {path}")


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """Shows the share done and a remark: as a bar, or in a log as a line now and then."""
    console = Console(stderr=True)
    remark = TextColumn("{task.description}", markup=False)
    columns = (
        BarColumn(24),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        remark,
    )
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("compiling", total=None)
        began, logged = time.monotonic(), -LOG_SECONDS

        def show(share: float, text: str) -> None:
            nonlocal logged
            bar.update(task, total=1, completed=share, description=text)
            if not console.is_terminal and time.monotonic() - logged >= LOG_SECONDS:
                logged, is_first = time.monotonic(), logged < 0
                left = datetime.timedelta(
                    seconds=round((logged - began) * (1 - share) / max(share, 1e-3))
                )
                say(f"{share:4.0%} {text}" + ("" if is_first else f"; about {left} left"))

        yield show


def summary_of(runs: Mapping[str, Any]) -> dict[str, Any]:
    """Summarise the columns of some runs as plain values."""

    def plain(name: str, value: Any) -> Any:
        if isinstance(value, str | int):
            return value
        is_count = name in ("presentations", "updates", "restarts")
        return None if math.isnan(value) else round(value) if is_count else float(value)

    endings = dict(Counter(map(str, runs["status"])).most_common())
    return {name: plain(name, value) for name, value in statistics.summary_of(runs).items()} | {
        "endings": endings,
        "interrupted": "interrupted" in endings,
        "backend": str(next(iter(runs["backend"]))),
    }


def timing(summary: dict[str, Any]) -> str:
    return "{compile_seconds:.1f} s compiling, {run_seconds:.1f} s training on {backend}".format(
        **summary
    )


def listed(title: str, lines: dict[str, str]) -> str:
    """Each text beside its label, with its further lines beneath its first."""
    rows = [title]
    for label, text in lines.items():
        first, *rest = text.split("\n")
        rows += [f"  {label:9}{first}", *(" " * 11 + line.lstrip() for line in rest)]
    return "\n".join(rows)


def in_words(scores: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """A line for each target."""
    lines = []
    for name, score in scores.items():
        if "accuracy" in score:
            form = (
                "accuracy {accuracy:.1%}, balanced accuracy {balanced_accuracy:.1%}, macro F1 "
                "{macro_f1:.3f}; the commonest answer gets {commonest_accuracy:.1%}"
            )
            if score.get("noticed"):
                form += "\nit notices {noticed:,} of {changes:,} changes, "
                form += "half of them within {delay:,.0f} steps"
            if "false_changes" in score:
                form += "\nits answer makes {false_changes:,} false changes in {count:,} steps"
        else:
            r2 = "" if score["r2"] is None else "R^2 {r2:.3f} (always the mean gets 0), "
            form = f"{r2}root mean squared error {{rmse:.4g}}"
        lines.append((f"{name}: " if len(scores) > 1 else "") + form.format(**score))
    return lines
