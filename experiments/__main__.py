"""Rebuild figures/: `python -m experiments [NAME ...] [--quick] [--out FOLDER]`."""

import argparse
import inspect
import os
import time
from pathlib import Path
from typing import get_args

import jax
import pandas as pd

import experiments
from experiments import NAMES
from experiments.shared.publish import current_commit, data_file, publish, stamp
from tramjax.cli.runtime import configure
from tramjax.plots.style import save_figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help=f"of {', '.join(NAMES)}")
    parser.add_argument("--quick", action="store_true", help="a small run, to check the scripts")
    parser.add_argument("--redraw", action="store_true", help="only plot the existing CSV files")
    parser.add_argument("--out", type=Path, help="default: figures, or build/figures if quick")
    parser.add_argument("--folder", type=Path, help="where an experiment's outside data are")
    args = parser.parse_args()
    if unknown := set(args.names) - set(NAMES):
        parser.error(f"there is no experiment {', '.join(unknown)}")
    folder = args.out or Path("build/figures" if args.quick else "figures")
    (folder / "data").mkdir(parents=True, exist_ok=True)
    configure()
    for name in args.names:
        script, csv = experiments.script(name), data_file(folder, name)
        if not args.redraw:
            parameters = inspect.signature(script.run).parameters
            wanted = parameters.get("folder")
            inputs = {
                k: v for k, v in {"folder": args.folder, "out": folder}.items() if k in parameters
            }
            if wanted and not args.folder and not _can_do_without(wanted, args.quick):
                print(f"left out {name}: name the folder of its data with --folder", flush=True)
                continue
            commit, began = current_commit(), time.process_time() + _children_seconds()
            script.run(args.quick, **inputs).to_csv(csv, index=False, float_format="%.5g")
            stamp(csv, time.process_time() + _children_seconds() - began, commit)
        table = pd.read_csv(csv)
        if hasattr(script, "plot"):
            save_figure(script.plot(table), folder / f"{name}.png")
        if hasattr(script, "animate"):
            script.animate(table, folder)
        jax.clear_caches()  # or compiled code would pile up
        print(f"wrote {csv}", flush=True)
        if hasattr(script, "summary"):
            print(script.summary(table).to_string(index=False), flush=True)
    if folder == Path("figures"):
        publish(Path("docs"), folder)


def _can_do_without(folder: inspect.Parameter, quick: bool) -> bool:
    return folder.default is None or (quick and type(None) in get_args(folder.annotation))


def _children_seconds() -> float:
    return os.times().children_user + os.times().children_system


if __name__ == "__main__":
    main()
