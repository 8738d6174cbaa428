"""The flags of `train`, `compare` and `analyse`."""

from typing import Any

from tramjax.cli.arguments import common
from tramjax.cli.arguments.common import Add, Parser, command, flags
from tramjax.cli.arguments.data import add_data_tasks, add_delay, add_forecast

TASKS = {
    "parity": (
        "tell whether an even number of N bits are on",
        "A net solves it when, for all 2^N inputs, its whole state settles with the right output.",
        "--inputs 4 --hidden 3",
    ),
    "teacher": (
        "imitate a random net of the same shape",
        "Each seed draws its own teacher, and learns those inputs on which the teacher settles.",
        "--inputs 8 --hidden 3 --outputs 1",
    ),
    "add": (
        "tell a probability from two earlier bits of a stream",
        "The cross-entropy is 0.662 for a net that knows neither lag, and 0.454 with both.",
        "--hidden 32",
    ),
    "adding": ("add two marked numbers", "Always answering 1 has an error of 1/6.", "--length 20"),
    "copy": ("repeat some symbols after a delay", "The symbols are always new.", "--delay 5"),
    "memory-bits": ("hold the sign of each input's last pulse", "", "--bits 2"),
    "associative-memory": ("recall patterns from damaged copies", "", "--patterns 16"),
    "trace": ("draw a stroke over and over", "`trace fit` has more options.", "--shape eight"),
    "motion": ("follow a path to its goal", "`trace fit --motion` has more options.", "reach.csv"),
}
"""The tasks that read no table, each with its summary, a detail, and the flags of an example."""


def add_train(tasks: Any) -> None:
    for parser in (*_add_named_tasks(tasks, "train"), *add_data_tasks(tasks, "train")):
        own = _end_of_task(parser).keys()
        if "names" in own:
            flags(parser)("--test PATH", "score the net on these files or folders", nargs="+")
        elif own & {"header", "labels"}:
            flags(parser)("--test FILE", "score the net on this file")
        add = flags(parser, "the net")
        _add_hidden(add)
        if "names" in own:
            meaning = "the samples in a frame of the spectral front end, or 1 for raw samples"
            add("--frame N", f"{meaning} (default: chosen by cross-validation)")
        _add_preset(add)
        add("--init NET.npz", "start from this net")
        add = flags(parser, "output")
        add("--out NET.npz", "save the best net")
        common.add_report(add)
        add = flags(parser, "the run (Ctrl-C ends it, and keeps the best net)")
        common.add_seeds(add, 1)
        common.add_budget(add)
        add = flags(parser, "for research")
        add("--rule RULE", "one that `tramjax rules` lists, or module:Name", default="tram")
        common.add_settings(add, "RULE")
        kinds = ("recurrent", "cascade", "layered")
        add("--connectivity", "the architecture; other weights are held at zero", choices=kinds)
        add("--horizon STEPS", "the most steps that a pattern may take to settle")
        common.add_execution(add)
        common.add_long_run(add)
    add_forecast(tasks)


def add_compare(tasks: Any) -> None:
    for parser in (*_add_named_tasks(tasks, "compare"), *add_data_tasks(tasks, "compare")):
        _end_of_task(parser)
        parser.description = (
            f"{parser.description}\n\n"
            "Every rule gets the same seeds, examples and budget, and those that can share\n"
            "a net start from the same weights. The summary says in what the rules differ."
        )
        add = flags(parser, "the comparison")
        meaning = "from `tramjax rules`, with any settings as RULE:NAME=VALUE,NAME=VALUE"
        add("--rules RULE", meaning, nargs="+", default=["tram", "bptt", "straight-through"])
        _add_hidden(add)
        _add_preset(add)
        add("--init NET.npz", "start every run from this net")
        common.add_seeds(add, 20)
        common.add_budget(add)
        add("--out RUNS.csv", "save a row for each rule and seed")
        common.add_report(add)


def _end_of_task(parser: Parser) -> dict[str, Any]:
    """Mark the flags so far as the task's own. Those that are given go to the catalogue."""
    own = (action for action in parser._actions if action.dest not in ("help", "text_encoding"))
    defaults = {action.dest: action.default for action in own}
    parser.set_defaults(of_task=defaults)
    return defaults


def _add_hidden(add: Add) -> None:
    add("--hidden N", "the number of hidden neurons (default: by the task's size)")


def _add_preset(add: Add) -> None:
    add(
        "--preset",
        "tuned is the default; paper follows TRAM's paper; recurrent trains the leaky net that "
        "sensor logs get, even on series or on inputs that are bits",
        choices=("tuned", "paper", "recurrent"),
    )


def _add_named_tasks(tasks: Any, verb: str) -> list[Parser]:
    made = {
        name: command(tasks, name, f"{verb}.{verb}", summary, detail, f"{verb} {name} {example}")
        for name, (summary, detail, example) in TASKS.items()
    }
    add = {name: flags(parser) for name, parser in made.items()}
    for name in ("parity", "teacher"):
        add[name]("--inputs N", "input bits, 1 to 16", default=4)
    add["teacher"]("--outputs N", "output neurons", default=1)
    for name, length in {"add": 1000, "adding": 50, "memory-bits": 100}.items():
        add[name]("--length N", "the steps of a sequence", default=length)
    for name, count in {"add": 1, "adding": 64, "copy": 64, "memory-bits": 64}.items():
        add[name]("--sequences N", "how many there are in an iteration", default=count)
    add["add"]("--lags N", "how far back the two bits are (default 6 10)", nargs=2)
    add["copy"]("--length N", "how many symbols are to be repeated", default=5)
    add["copy"]("--delay N", "the blank steps before the cue", default=10)
    add["copy"]("--symbols N", "how many kinds there are", default=8)
    add["memory-bits"]("--bits N", "inputs, and so outputs", default=3, dest="n")
    add["associative-memory"]("--patterns N", "how many are stored", default=8)
    add["associative-memory"]("--neurons N", "the bits of a pattern", default=64)
    add["associative-memory"]("--damage SHARE", "of a copy's bits, those flipped", default=0.1)
    add["trace"]("file", "a drawing", nargs="?")
    add["trace"]("--shape NAME", "or one that is generated, such as circle or eight")
    add["motion"]("file", "a table of demonstrations")
    return list(made.values())


def add_analyse(commands: Any) -> None:
    parser = command(
        commands,
        "analyse",
        "analyse.analyse",
        "find a net's attractors, its fixed points or its automaton",
        "For a smooth net: its fixed and slow points, and which are stable. For a binary net that "
        "settles: the fixed points, cycles and basins under each input. For a binary "
        "sequence net: its minimal automaton, and a proof that it agrees with a language on every "
        "string, or a shortest string on which it doesn't. For a trace model: its "
        "cycles, or the end of its motion.",
        "analyse net.npz",
        "analyse net.npz --against tomita4 --plot automaton.png",
    )
    add = flags(parser)
    add("net", "a net saved by train --out")
    common.add_cell(add)
    add("file", "a table of inputs (default: all of them, or the mean row)", nargs="?")
    add("--against NAME", "a language, or a .dot or .json automaton (default: what it learnt)")
    add_delay(add)
    add("--most-states N", "give up past this many", default=20_000)
    add("--out AUTOMATON.dot", "save the minimal automaton, for Graphviz or AALpy")
    common.add_report(add)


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
    add = flags(parser)
    add("grid", "a TOML file")
    add("--out FOLDER", "default: the file's name, ending in .sweep")
    add("--json", "print a JSON list, with a summary of each cell")
    common.add_execution(add)
    add = flags(parser, "several processes, each running this command")
    add("--distributed", "let JAX find the cluster: Slurm, a TPU pod")
    add("--coordinator HOST:PORT", "or say where process 0 listens")
    add("--processes N", "how many there are")
    add("--process I", "which one this is, from 0")
