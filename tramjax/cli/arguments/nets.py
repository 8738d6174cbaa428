"""The flags of `train`, `compare` and `analyse`."""

from typing import Any

from tramjax.cli.arguments.common import (
    Parser,
    add_budget,
    add_cell,
    add_execution,
    add_long_run,
    add_report,
    add_seeds,
    add_settings,
    command,
)
from tramjax.cli.arguments.data import add_data_tasks, add_delay, add_forecast


def add_train(tasks: Any) -> None:
    for parser in (
        _add_parity(
            tasks, "train.train", "train parity --inputs 6 --hidden 3 --seeds 100 --preset paper"
        ),
        _add_teacher(
            tasks, "train.train", "train teacher --inputs 8 --hidden 3 --outputs 1 --seeds 50"
        ),
        *add_data_tasks(tasks, "train"),
    ):
        if "file" in _end_of_task(parser):
            parser.add_argument("--test", metavar="FILE", help="score the net on this file")
        add = parser.add_argument_group("the net and the rule").add_argument
        add(
            "--rule",
            default="tram",
            help="the learning rule (default tram); `tramjax rules` lists them. Or module:Name",
        )
        _add_size(add)
        add(
            "--connectivity",
            choices=("recurrent", "cascade", "layered"),
            help="hold other weights at zero",
        )
        add(
            "--horizon",
            type=int,
            metavar="STEPS",
            help="the most steps that a pattern may take to settle",
        )
        add_cell(add)
        add_settings(add, "RULE")
        add("--init", metavar="NET.npz", help="start from this net")
        add = parser.add_argument_group(
            "the run (Ctrl-C ends it, and keeps the best net)"
        ).add_argument
        add_seeds(add, 1)
        add_budget(add)
        add_execution(add)
        add_long_run(add)
        add = parser.add_argument_group("output").add_argument
        add("--out", metavar="NET.npz", help="save the best net")
        add_report(add)
    add_forecast(tasks)


def add_compare(tasks: Any) -> None:
    run = "compare.compare"
    for parser in (
        _add_parity(tasks, run, "compare parity --inputs 4 --hidden 4 --rules tram rbp bptt"),
        _add_teacher(tasks, run, "compare teacher --rules tram tram:preset=paper rbp:rate=0.1"),
        *add_data_tasks(tasks, "compare"),
    ):
        _end_of_task(parser)
        add = parser.add_argument_group(
            "the comparison",
            "Every rule gets the same seeds and budget: by default the presentations of\n"
            "5,000 passes over the patterns (sequences: 3,000; tables of samples: 150).\n"
            "Long streams get an equal number of iterations.",
        ).add_argument
        add(
            "--rules",
            nargs="+",
            default=["tram", "bptt", "straight-through"],
            metavar="RULE",
            help="from `tramjax rules`, with any settings as RULE:NAME=VALUE,NAME=VALUE",
        )
        _add_size(add)
        add_seeds(add, 20)
        add_budget(add)
        add("--out", metavar="RUNS.csv", help="save a row for each rule and seed")
        add_report(add)


def _end_of_task(parser: Parser) -> dict[str, Any]:
    """Mark the flags so far as the task's own. Those that are given go to the catalogue."""
    own = (action for action in parser._actions if action.dest not in ("help", "text_encoding"))
    defaults = {action.dest: action.default for action in own}
    parser.set_defaults(of_task=defaults)
    return defaults


def _add_size(add: Any) -> None:
    add("--hidden", type=int, metavar="N", help="hidden neurons (default: by the task's size)")
    add(
        "--preset",
        choices=("tuned", "paper", "recurrent"),
        help="TRAM at its best (default); as near to the paper as its text allows; or with the "
        "leaky recurrent net, on series and bits too",
    )


def _add_parity(tasks: Any, run: str, *examples: str) -> Parser:
    parser = command(
        tasks,
        "parity",
        run,
        "tell whether an even number of N bits are on",
        "A net solves it when, for all 2^N inputs, its whole state settles with the right output.",
        *examples,
    )
    _add_bits(parser)
    return parser


def _add_teacher(tasks: Any, run: str, *examples: str) -> Parser:
    parser = command(
        tasks,
        "teacher",
        run,
        "imitate a random net of the same shape",
        "Each seed draws its own teacher, and learns those inputs on which the teacher settles.",
        *examples,
    )
    _add_bits(parser)
    parser.add_argument(
        "--outputs", type=int, default=1, metavar="N", help="output neurons (default 1)"
    )
    return parser


def _add_bits(parser: Parser) -> None:
    parser.add_argument(
        "--inputs", type=int, default=4, metavar="N", help="input bits, 1 to 16 (default 4)"
    )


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
    add = parser.add_argument
    add("net", help="a net saved by train --out")
    add_cell(add)
    add("file", nargs="?", help="a table of inputs (default: all of them, or the mean row)")
    add(
        "--against",
        metavar="NAME",
        help="a language, or an automaton's .dot or .json file (default: what it learnt)",
    )
    add_delay(add)
    add(
        "--most-states",
        type=int,
        default=20_000,
        metavar="N",
        help="give up past this many (default 20,000)",
    )
    add("--out", metavar="AUTOMATON.dot", help="save the minimal automaton, for Graphviz or AALpy")
    add_report(add)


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
