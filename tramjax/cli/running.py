"""Running seeds for a command: with its progress bar, its checkpoint and its callback."""

import contextlib
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tramjax as tj
from tramjax.cli.console import progress_bar
from tramjax.errors import imported
from tramjax.training.seeds import Runs


@contextlib.contextmanager
def run_flags(args: Namespace, remark: Callable[[Runs], str]) -> Iterator[dict[str, Any]]:
    """The arguments of `train_seeds` that the flags give, with a progress bar while it runs."""
    callback = args.callback and imported(args.callback)
    if args.callback and not callable(callback):
        raise tj.InputError(f"{args.callback} must be a function of the runs and the share done")
    with progress_bar() as show:

        def progress(runs: Runs, share: float) -> None:
            show(share, remark(runs))
            if callback:
                callback(runs, share)

        flags = ("seeds", "seed", "checkpoint", "checkpoint_seconds")
        yield {flag: vars(args)[flag] for flag in flags} | {"progress": progress}


def spared(path: str, interrupted: bool) -> str:
    """Where to save. A net that was cut short never replaces another: it is saved beside it."""
    file, number = Path(path), 1
    while interrupted and file.exists():
        mark = "interrupted" if number == 1 else f"interrupted-{number}"
        file, number = Path(path).with_suffix(f".{mark}{Path(path).suffix}"), number + 1
    return str(file)
