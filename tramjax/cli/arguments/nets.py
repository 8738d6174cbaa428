"""The flags of `train`, `compare` and `predict`."""

from typing import Any

from tramjax.cli.arguments.common import (
    Parser,
    add_budget,
    add_decimal,
    add_execution,
    add_report,
    add_seeds,
    add_settings,
    command,
)

TABLE_EXAMPLES = (
    "train table flowers.csv --target species --out net.npz",
    "predict net.npz new.csv",
)


def add_train(tasks: Any) -> None:
    for parser in (
        _add_parity(
            tasks, "train.train", "train parity --inputs 6 --hidden 3 --seeds 100 --preset paper"
        ),
        _add_teacher(
            tasks, "train.train", "train teacher --inputs 8 --hidden 3 --outputs 1 --seeds 50"
        ),
        _add_table(tasks, "train.train", *TABLE_EXAMPLES),
        _add_sequence(
            tasks,
            "train.train",
            "train sequence --language tomita4 --out net.npz",
            "train sequence log.csv --id run --time t --target alarm",
        ),
    ):
        add = parser.add_argument_group("the net and the rule").add_argument
        add(
            "--rule",
            default="tram",
            help="the learning rule (default tram); `tramjax rules` lists them",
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
        add_settings(add, "RULE")
        add("--init", metavar="NET.npz", help="start from this net")
        add = parser.add_argument_group(
            "the run (Ctrl-C ends it, and keeps the best net)"
        ).add_argument
        add_seeds(add, 1)
        add_budget(add)
        add_execution(add)
        add = parser.add_argument_group("output").add_argument
        add("--out", metavar="NET.npz", help="save the best net")
        add_report(add)


def add_compare(tasks: Any) -> None:
    run = "compare.compare"
    for parser in (
        _add_parity(tasks, run, "compare parity --inputs 4 --hidden 4 --rules tram rbp bptt"),
        _add_teacher(tasks, run, "compare teacher --rules tram tram:preset=paper rbp:rate=0.1"),
        _add_table(tasks, run, "compare table flowers.csv --target species --seeds 5"),
        _add_sequence(tasks, run, "compare sequence --language recall --delay 4"),
    ):
        add = parser.add_argument_group(
            "the comparison",
            "Every rule gets the same seeds and budget: by default the presentations of\n"
            "5,000 passes over the patterns (sequences: 3,000; tables of samples: 150).",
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


def add_predict(commands: Any) -> None:
    parser = command(
        commands,
        "predict",
        "predict.predict",
        "run a saved net on the rows of a table",
        "Prints CSV: the target columns, whether the net settled on the row (stable), and in how "
        "many steps. Columns are found by name, and others are ignored. A net trained on parity "
        "or a teacher reads columns x0, x1, ... of -1 and 1; on a language, also id and time.",
        "predict net.npz new.csv > answers.csv",
    )
    parser.add_argument("net", help="a net saved by train --out")
    parser.add_argument("file", help="a CSV or TSV file")
    add_decimal(parser.add_argument)


def _add_size(add: Any) -> None:
    add("--hidden", type=int, metavar="N", help="hidden neurons (default: by the task's size)")
    add("--preset", choices=("tuned", "paper"), help="TRAM at its best (default), or as published")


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


def _add_table(tasks: Any, run: str, *examples: str) -> Parser:
    parser = command(
        tasks,
        "table",
        run,
        "predict some columns of a CSV or TSV file from the others",
        "Columns may hold 0/1, -1/+1, true/false, categories or numbers; the command says how it "
        "read each. Some rows are held out to choose the best net, unless the table is small or a "
        "truth table.",
        *examples,
    )
    parser.add_argument("file", help="the table, with a header row")
    _add_columns(parser, required=True)
    return parser


def _add_sequence(tasks: Any, run: str, *examples: str) -> Parser:
    parser = command(
        tasks,
        "sequence",
        run,
        "give an output at each step of a sequence",
        "Name a built-in language, or a file with a row for each step. A target may be left empty. "
        "A binary net solves a language only when it is proved right on all strings.",
        *examples,
    )
    parser.add_argument("file", nargs="?", help="a CSV or TSV file, with a header row")
    parser.add_argument("--id", metavar="COLUMN", help="which sequence a row belongs to")
    parser.add_argument(
        "--time", metavar="COLUMN", help="numbers or ISO dates that order its steps"
    )
    _add_columns(parser, required=False)
    add = parser.add_argument_group("a built-in language").add_argument
    add("--language", metavar="NAME", help="parity, tomita1 to tomita7, recall or flip-flop")
    _add_delay(add)
    add("--strings", type=int, default=64, metavar="N", help="strings to train on (default 64)")
    add("--length", type=int, default=16, metavar="N", help="their length (default 16)")
    return parser


def _add_delay(add: Any) -> None:
    add("--delay", type=int, metavar="STEPS", help="how long ago `recall` looks (default 3)")


def add_analyse(commands: Any) -> None:
    parser = command(
        commands,
        "analyse",
        "analyse.analyse",
        "find a binary net's attractors, or its automaton",
        "For a net that settles: the fixed points, cycles and basins under each input. For a "
        "sequence net: its minimal automaton, and a proof that it agrees with a language on every "
        "string, or a shortest string on which it doesn't.",
        "analyse net.npz",
        "analyse net.npz --against tomita4 --plot automaton.png",
    )
    add = parser.add_argument
    add("net", help="a net saved by train --out")
    add("file", nargs="?", help="a table of inputs (default: all of them, or the mean row)")
    add(
        "--against",
        "--language",
        metavar="NAME",
        help="a language, or an automaton's .json file (default: what it learnt)",
    )
    _add_delay(add)
    add(
        "--most-states",
        type=int,
        default=20_000,
        metavar="N",
        help="give up past this many (default 20,000)",
    )
    add_report(add)


def _add_columns(parser: Parser, required: bool) -> None:
    add = parser.add_argument_group("reading the table").add_argument
    names: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}
    add("--target", required=required, help="the columns to predict", **names)
    add("--ignore", help="columns to leave out, such as an ID", **names)
    add("--category", help="columns to read as categories, though they hold numbers", **names)
    add(
        "--number", help="columns to read as numbers, though they look like IDs or classes", **names
    )
    add("--validation", type=float, metavar="SHARE", help="how much to hold out (default 0.15)")
    add("--keep-case", action="store_true", help="tell categories apart by letter case")
    add_decimal(add)
