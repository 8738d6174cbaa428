"""The flags of `train`, `compare` and `analyse`."""

from typing import Any

from tramjax.cli.arguments import common
from tramjax.cli.arguments.common import Add, Parser, command, flags
from tramjax.cli.arguments.data import add_data_tasks, add_delay, add_forecast

EXAMPLES = {
    "train": (
        "train parity --inputs 6 --hidden 3 --seeds 100 --preset paper",
        "train teacher --inputs 8 --hidden 3 --outputs 1 --seeds 50",
    ),
    "compare": (
        "compare parity --inputs 4 --hidden 4 --rules tram rbp bptt",
        "compare teacher --rules tram tram:preset=paper rbp:rate=0.1",
    ),
}


def add_train(tasks: Any) -> None:
    for parser in (*_add_logic_tasks(tasks, "train"), *add_data_tasks(tasks, "train")):
        if "file" in _end_of_task(parser):
            flags(parser)("--test FILE", "score the net on this file")
        add = flags(parser, "the net and the rule")
        add("--rule RULE", "one that `tramjax rules` lists, or module:Name", default="tram")
        _add_size(add)
        kinds = ("recurrent", "cascade", "layered")
        add("--connectivity", "hold other weights at zero", choices=kinds)
        add("--horizon STEPS", "the most steps that a pattern may take to settle")
        common.add_settings(add, "RULE")
        add("--init NET.npz", "start from this net")
        add = flags(parser, "the run (Ctrl-C ends it, and keeps the best net)")
        common.add_seeds(add, 1)
        common.add_budget(add)
        common.add_execution(add)
        common.add_long_run(add)
        add = flags(parser, "output")
        add("--out NET.npz", "save the best net")
        common.add_report(add)
    add_forecast(tasks)


def add_compare(tasks: Any) -> None:
    for parser in (*_add_logic_tasks(tasks, "compare"), *add_data_tasks(tasks, "compare")):
        _end_of_task(parser)
        parser.description = (
            f"{parser.description}\n\n"
            "Every rule gets the same seeds and budget: by default the presentations of\n"
            "5,000 passes over the patterns (sequences: 3,000; tables of samples: 150).\n"
            "Long streams get an equal number of iterations."
        )
        add = flags(parser, "the comparison")
        meaning = "from `tramjax rules`, with any settings as RULE:NAME=VALUE,NAME=VALUE"
        add("--rules RULE", meaning, nargs="+", default=["tram", "bptt", "straight-through"])
        _add_size(add)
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


def _add_size(add: Add) -> None:
    add("--hidden N", "hidden neurons (default: by the task's size)")
    add(
        "--preset",
        "TRAM at its best (default); as near to the paper as its text allows; or with the leaky "
        "recurrent net, on series and bits too",
        choices=("tuned", "paper", "recurrent"),
    )


def _add_logic_tasks(tasks: Any, verb: str) -> list[Parser]:
    parity = command(
        tasks,
        "parity",
        f"{verb}.{verb}",
        "tell whether an even number of N bits are on",
        "A net solves it when, for all 2^N inputs, its whole state settles with the right output.",
        EXAMPLES[verb][0],
    )
    teacher = command(
        tasks,
        "teacher",
        f"{verb}.{verb}",
        "imitate a random net of the same shape",
        "Each seed draws its own teacher, and learns those inputs on which the teacher settles.",
        EXAMPLES[verb][1],
    )
    for parser in (parity, teacher):
        flags(parser)("--inputs N", "input bits, 1 to 16", default=4)
    flags(teacher)("--outputs N", "output neurons", default=1)
    return [parity, teacher]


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
