"""The flags of `sweep`."""

from typing import Any

from tramjax.cli.arguments.common import add_execution, command

EXAMPLE = """

grid.toml, in which each list is varied:
  seeds = 100
  [[tasks]]
  name = "parity"
  inputs = [4, 5, 6]
  [[rules]]
  name = "tram"
  preset = ["paper", "tuned"]"""


def add_sweep(commands: Any) -> None:
    parser = command(
        commands,
        "sweep",
        "sweep.sweep",
        "run a grid of tasks, rules and settings",
        "It writes results.csv, with a row for each run. Each cell is saved as it ends, so after "
        "Ctrl-C or a kill the same command goes on. The exit status is 1 if a cell failed.",
        "sweep grid.toml --out study",
    )
    parser.epilog = f"{parser.epilog}{EXAMPLE}"
    add = parser.add_argument
    add("grid", help="a TOML file")
    add("--out", metavar="FOLDER", help="default: the file's name, ending in .sweep")
    add("--json", action="store_true", help="print a JSON list, with a summary of each cell")
    add_execution(add)
    add = parser.add_argument_group("several processes, each running this command").add_argument
    add("--distributed", action="store_true", help="let JAX find the cluster: Slurm, a TPU pod")
    add("--coordinator", metavar="HOST:PORT", help="or say where process 0 listens")
    add("--processes", type=int, metavar="N", help="how many there are")
    add("--process", type=int, metavar="I", help="which one this is, from 0")
