"""Running cells in blocks of seeds, each saved as a JSON file. See docs/guide/format.md."""

import dataclasses
import functools
import json
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

import jax
import numpy as np
import pandas as pd
from jax.experimental.multihost_utils import process_allgather

from tramjax.analysis.tables import histories
from tramjax.errors import InputError, check_choice, check_range
from tramjax.execution import Execution
from tramjax.files import PathLike, check_writable, to_csv, write_text
from tramjax.sweeps.grids import Cell, as_label, failed_rows, fingerprint, rows_of
from tramjax.training.seeds import has_own_code

BLOCK_SEEDS = 500
ACCELERATOR_BLOCK_SEEDS = 8192
MAX_RUNS = 10**7
CELLS_COMPILED = 16
"""Compiled code is dropped after this many cells, or it would fill the memory."""
_LIBRARIES = {"tramjax", "jax", "jaxlib", "flax", "optax", "numpy", *sys.stdlib_module_names}

FORMAT_VERSION = 1
TABLE, CURVES = "results.csv", "curves.csv"


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Block:
    cell: Cell
    """The cell, restricted to this block's seeds."""
    labels: dict[str, Any]
    path: Path
    failure: str | None


def run(
    cells: Sequence[Cell],
    folder: PathLike,
    *,
    execution: Execution | None = None,
    progress: Callable[[float, str], None] | None = None,
) -> pd.DataFrame:
    """Run the cells, and return a row for each cell and seed, also saved as `results.csv`.

    Cells that `folder` already holds are not run again. A cell that fails gets rows with the status
    `failed`, and is tried again next time. Under `jax.distributed`, every process must make the
    same call, and gets the whole table.

    `progress` is called with the share of the remaining work that is done, and the current cell.
    """
    check_choice("execution", execution, get_args(Execution))
    if not cells or not all(isinstance(cell, Cell) for cell in cells):
        raise InputError("a sweep needs a list of cells, such as `sweeps.grid` gives")
    check_range("the number of runs", sum(cell.seeds for cell in cells), 1, MAX_RUNS)
    folder = Path(folder)
    on_first(lambda: _prepare(folder))
    if any(has_own_code(cell.task, cell.validation, cell.rule, cell.record) for cell in cells):
        jax.clear_caches()  # jit doesn't see that a global or a method has changed since it traced
    blocks = [block for cell in cells for block in _blocks(cell, folder)]
    if len({str(names) for names in gather([b.path.name for b in blocks])}) > 1:
        raise InputError("the processes have different cells: give all the same grid and files")
    found = on_first(lambda: [_saved(block) for block in blocks])
    waiting = [index for index, columns in enumerate(found) if columns is None]
    compiled = set()
    for done, index in enumerate(waiting):
        block = blocks[index]
        words = " ".join(str(value) for name, value in block.labels.items() if name != "cell")

        def show(share: float, done: int = done, words: str = words) -> None:
            if progress is not None:
                progress((done + share) / len(waiting), words)

        show(0)
        # Another run on this folder may have done the block since.
        found[index] = on_first(functools.partial(_saved, block)) or _run(block, execution, show)
        compiled.add(block.labels["cell"])
        if len(compiled) > CELLS_COMPILED:
            jax.clear_caches()
            compiled.clear()
    table = _joined(
        [{"labels": b.labels, "columns": c} for b, c in zip(blocks, found, strict=True)]
    )
    plain = table.drop(columns="history", errors="ignore")
    on_first(lambda: write_text(folder / TABLE, to_csv(plain)))
    if "history" in table:
        on_first(lambda: write_text(folder / CURVES, to_csv(histories(table))))
    return table


def _blocks(cell: Cell, folder: Path) -> Iterator[_Block]:
    name, failure = "", None
    try:
        name = fingerprint(cell)
    except Exception as error:
        failure = _failure(error)
    labels = {str(key): as_label(value) for key, value in cell.labels.items()} | {"cell": name}
    size = BLOCK_SEEDS if jax.default_backend() == "cpu" else ACCELERATOR_BLOCK_SEEDS
    for done in range(0, cell.seeds, size):
        part = dataclasses.replace(cell, seed=cell.seed + done, seeds=min(size, cell.seeds - done))
        path = folder / "cells" / f"{name}-{part.seed}-{part.seeds}.json"
        yield _Block(cell=part, labels=labels, path=path, failure=failure)


def _saved(block: _Block) -> dict[str, list] | None:
    return _read_block(block.path)["columns"] if block.path.exists() else None


def _run(
    block: _Block, execution: Execution | None, show: Callable[[float], None]
) -> dict[str, list]:
    seed, seeds = my_share(block.cell.seed, block.cell.seeds)
    mine: dict[str, Any] = {"failure": block.failure, "columns": {}}
    try:
        if seeds and not block.failure:
            share = dataclasses.replace(block.cell, seed=seed, seeds=seeds)
            mine["columns"] = rows_of(share, execution, show).to_dict("list")
    except KeyboardInterrupt:
        mine["interrupted"] = True
    except Exception as error:
        mine["failure"] = _failure(error)
    parts = gather(mine)
    if any("interrupted" in part for part in parts):
        raise KeyboardInterrupt
    if failures := [part["failure"] for part in parts if part["failure"]]:
        return failed_rows(block.cell, failures[0]).to_dict("list")
    columns = pd.concat(pd.DataFrame(p["columns"]) for p in parts if p["columns"]).to_dict("list")
    saved = {"format_version": FORMAT_VERSION, "labels": block.labels, "columns": columns}
    on_first(lambda: write_text(block.path, json.dumps(saved)))
    return columns


def _failure(error: Exception) -> str:
    text = str(error).partition("\n")[0]
    if isinstance(error, InputError):
        return text
    places = [
        f" ({Path(frame.f_code.co_filename).name}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES
    ]
    return f"{type(error).__name__}: {text}{''.join(places[-1:])}"


def my_share(seed: int, seeds: int) -> tuple[int, int]:
    """Return this process's first seed, and its number of seeds."""
    index, count = jax.process_index(), jax.process_count()
    begin, end = seeds * index // count, seeds * (index + 1) // count
    return seed + begin, end - begin


def gather(value: Any) -> list[Any]:
    """Return every process's value, passed as JSON."""
    text = json.dumps(value).encode()
    if jax.process_count() == 1:
        return [json.loads(text)]
    longest = int(process_allgather(np.array([len(text)], np.int32), tiled=True).max())
    # Pad to a power of two, since each new size is compiled anew.
    padded = np.frombuffer(text.ljust(2 ** longest.bit_length()), np.uint8)
    return [json.loads(row.tobytes()) for row in process_allgather(padded[None], tiled=True)]


def on_first(function: Callable[[], Any]) -> Any:
    """Call the function in process 0, which alone uses the disk; share its result or error."""
    outcome: dict[str, Any] = {}
    if jax.process_index() == 0:
        try:
            outcome["value"] = function()
        except (InputError, OSError) as error:
            outcome["error"] = str(error)
    outcome = gather(outcome)[0]
    if "error" in outcome:
        raise InputError(outcome["error"])
    return outcome["value"]


def _prepare(folder: Path) -> None:
    for path in (folder / TABLE, folder / CURVES):
        if path.exists() and not (folder / "cells").is_dir():
            raise InputError(f"{path} is not a sweep's, and would be overwritten: move it")
    try:
        (folder / "cells").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"can't make the folder {folder}: {error.strerror}") from error
    check_writable(folder / TABLE)


def _read_block(path: Path) -> dict:
    try:
        block = json.loads(path.read_bytes())
        if block["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} has a newer format than this tramjax reads: upgrade tramjax")
        pd.DataFrame(block["labels"] | block["columns"])
    except InputError:
        raise
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged: delete it, and its seeds will be run again") from None
    return block


def _joined(blocks: list[dict]) -> pd.DataFrame:
    """Concatenate the blocks into one table, with all the labels first."""
    table = pd.concat([pd.DataFrame(b["labels"] | b["columns"]) for b in blocks], ignore_index=True)
    labels = dict.fromkeys(name for block in blocks for name in block["labels"])
    labels["cell"] = labels.pop("cell")
    return table[[*labels, *table.columns.drop(list(labels))]]


def load(folder: PathLike) -> pd.DataFrame:
    """Return every finished run in a sweep's folder, even from earlier settings and releases."""
    paths = sorted((Path(folder) / "cells").glob("[!.]*.json"))
    if not paths:
        raise InputError(f"{folder} holds no finished cell of a sweep")
    table = _joined([_read_block(path) for path in paths]).drop_duplicates(["cell", "seed"])
    return table.sort_values(["cell", "seed"], ignore_index=True)
