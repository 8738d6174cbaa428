"""Progress and remarks, which go to stderr."""

import contextlib
import datetime
import sys
import time
from collections.abc import Callable, Iterator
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

LOG_SECONDS = 5.0


def say(text: str) -> None:
    with contextlib.suppress(OSError):  # a closed terminal must not lose the net
        print(text, file=sys.stderr)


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
