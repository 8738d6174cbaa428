"""`tramjax sweep`."""

from argparse import Namespace
from pathlib import Path

import jax
import pandas as pd

import tramjax as tj
from tramjax.cli.console import progress_bar, say
from tramjax.cli.runtime import configure, join_processes
from tramjax.errors import counted
from tramjax.sweeps.runner import TABLE


def sweep(args: Namespace) -> int:
    configure()
    if args.distributed or args.coordinator:
        join_processes(args.coordinator, args.processes, args.process)
    elif (args.processes, args.process) != (None, None):
        raise tj.InputError("--processes and --process need --coordinator")
    cells = tj.sweeps.read_grid(args.grid)
    folder = Path(args.out or Path(args.grid).with_suffix(".sweep"))
    if jax.process_index():
        tj.sweeps.run(cells, folder, execution=args.execution)
        return 0
    devices = counted(jax.device_count(), f"{jax.default_backend()} device")
    say(f"{len(cells):,} cells of {cells[0].seeds:,} seeds, on {devices}")
    try:
        with progress_bar() as show:
            table = tj.sweeps.run(cells, folder, execution=args.execution, progress=show)
    except KeyboardInterrupt:
        say(f"finished cells are kept in {folder}: the same command goes on from there")
        raise
    summary = _summary(table)
    print(summary.to_json(orient="records") if args.json else _in_words(summary))
    say(f"saved {folder / TABLE}")
    failures = table.failure.dropna().unique() if "failure" in table else ()
    for failure in failures:
        say(f"failed: {failure}")
    return 1 if len(failures) else 0


def _summary(table: pd.DataFrame) -> pd.DataFrame:
    labels = list(table.columns[: table.columns.get_loc("cell") + 1])
    failed = table.assign(failed=table.status == "failed")
    return tj.analysis.summarise(failed, [*labels, "failed"])


def _in_words(summary: pd.DataFrame) -> str:
    shown = summary.iloc[:, : summary.columns.get_loc("cell")].convert_dtypes().astype(object)
    shown["solved"] = summary.solved.map("{:.0%}".format).where(~summary.failed, "failed")
    if "measure" in summary:  # some cell ran
        errors = summary[["validation_error", "last_validation_error"]].map("{:.3g}".format)
        shown[["best net", "last net"]] = errors.where(errors != "nan")
        shown["measure"] = summary.measure
    if "median_iterations" in summary:
        shown["median iterations"] = summary.median_iterations.astype("Int64").astype(object)
    return shown.fillna("-").to_string(index=False)
