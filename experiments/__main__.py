"""Rebuild figures/: `python -m experiments [NAME ...] [--quick] [--out FOLDER]`."""

import argparse
import importlib
import time
from pathlib import Path

import jax
import pandas as pd

from experiments.publish import publish, stamp
from tramjax.cli.runtime import configure
from tramjax.plots.style import save_figure

NAMES = (
    *(f"figure{number}" for number in range(5, 10)),
    "iteration",
    "agreement",
    "side_claims",
    "ablation",
    "connectivity",
    "targets",
    "tuned_ablation",
    "languages",
    "tables",
    "regression",
    "tuning",
    "rivals",
    "gradients",
    "post",
    "models",
    "unseen",
    "benchmark",
)
NEED_A_FOLDER = ("drawings", "binary_traces")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help=f"of {', '.join(NAMES)}")
    parser.add_argument("--quick", action="store_true", help="a small run, to check the scripts")
    parser.add_argument("--redraw", action="store_true", help="only plot the existing CSV files")
    parser.add_argument("--out", type=Path, help="default: figures, or build/figures if quick")
    parser.add_argument("--folder", type=Path, help="where the post's drawings are")
    args = parser.parse_args()
    if unknown := set(args.names) - {*NAMES, *NEED_A_FOLDER}:
        parser.error(f"there is no experiment {', '.join(unknown)}")
    if set(args.names) & set(NEED_A_FOLDER) and not (args.folder or args.redraw):
        parser.error("name the folder of the post's drawings with --folder")
    folder = args.out or Path("build/figures" if args.quick else "figures")
    folder.mkdir(parents=True, exist_ok=True)
    configure()
    for name in args.names:
        script = importlib.import_module(f"experiments.{name}")
        csv = folder / f"{name}.csv"
        if not args.redraw:
            began = time.perf_counter()
            inputs = [args.folder] if name in NEED_A_FOLDER else []
            script.run(args.quick, *inputs).to_csv(csv, index=False, float_format="%.5g")
            stamp(csv, time.perf_counter() - began)
        table = pd.read_csv(csv)
        if hasattr(script, "plot"):
            save_figure(script.plot(table), csv.with_suffix(".png"))
        jax.clear_caches()  # or compiled code would pile up
        print(f"wrote {csv}", flush=True)
        if hasattr(script, "summary"):
            print(script.summary(table).to_string(index=False), flush=True)
    if folder == Path("figures"):
        publish(Path("docs"), folder)


if __name__ == "__main__":
    main()
