"""The flags of the tasks that read a user's file, and of `predict`."""

import argparse
from typing import Any

from tramjax.cli.arguments.common import (
    AS_TRAINED,
    NUMBERED,
    Parser,
    add_cell,
    add_encoding,
    add_missing,
    add_report,
    add_settings,
    add_text,
    command,
)

TABLE_EXAMPLES = (
    "train table flowers.csv --target species --out net.npz",
    "predict net.npz new.csv",
)
TABLE_FILES = "delimited text such as CSV (also as .gz), or .xlsx, .parquet or .arff"
_NAMES: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}


def add_data_tasks(tasks: Any, verb: str) -> list[Parser]:
    """A parser for each kind of file, under `verb`, which is train or compare."""
    return [add(tasks, verb) for add in (_add_table, _add_sequence, _add_series, add_strings)]


def _add_table(tasks: Any, verb: str) -> Parser:
    examples = {
        "train": TABLE_EXAMPLES,
        "compare": ("compare table flowers.csv --target species --seeds 5",),
    }
    parser = command(
        tasks,
        "table",
        f"{verb}.{verb}",
        "predict some columns of a table from the others",
        "Columns may hold 0/1, -1/+1, true/false, categories or numbers, and may have gaps; the "
        "command says how it read each. The score comes from rows that the net never saw.",
        *examples[verb],
    )
    parser.add_argument("file", help=TABLE_FILES)
    _add_columns(parser, required=True)
    parser.add_argument("--time", metavar="COLUMN", help="hold out the latest rows by it; or none")
    parser.add_argument(
        "--balance", action="store_true", help="make rare classes count as much as common ones"
    )
    return parser


def _add_sequence(tasks: Any, verb: str) -> Parser:
    examples = {
        "train": (
            "train sequence log.csv --target activity --out net.npz --plot log.png",
            "train sequence logs/*.csv --target activity --group person",
            "train sequence --language tomita4 --out net.npz",
        ),
        "compare": ("compare sequence --language recall --delay 4",),
    }
    parser = command(
        tasks,
        "sequence",
        f"{verb}.{verb}",
        "give an output at each step of a sequence",
        "Name files with a row for each step, such as a sensor's logs, or a built-in language. A "
        "target may be left empty. A binary net solves a language only when it is proved right on "
        "all strings.",
        *examples[verb],
    )
    add = parser.add_argument
    add("file", nargs="*", default=[], help=TABLE_FILES)
    add("--id", metavar="COLUMN", help="which recording a row is in, or none (default: inferred)")
    add("--time", metavar="COLUMN", help="the clock, or none (default: one that counts on)")
    _add_columns(parser, required=False)
    add = parser.add_argument_group("a built-in language").add_argument
    add("--language", metavar="NAME", help="parity, tomita1 to tomita7, recall or flip-flop")
    add_delay(add)
    add("--strings", type=int, default=64, metavar="N", help="strings to train on (default 64)")
    add("--length", type=int, default=16, metavar="N", help="their length (default 16)")
    return parser


def _add_series(tasks: Any, verb: str) -> Parser:
    examples = {
        "train": (
            "train series GunPoint_TRAIN.tsv --out net.npz --plot series.png",
            "train series log.csv --id run --time t --target gesture",
        ),
        "compare": ("compare series GunPoint_TRAIN.tsv --seeds 3 --validation 0.3",),
    }
    parser = command(
        tasks,
        "series",
        f"{verb}.{verb}",
        "give one label to a whole series of measurements",
        "Series may have several channels, gaps and different lengths. Without --target, the file "
        "is .ts, or has a line for each series with its label first, as in the UCR archive.",
        *examples[verb],
    )
    parser.add_argument("file", help="the series")
    add = parser.add_argument_group("a table of series").add_argument
    add("--target", metavar="COLUMN", help="the labels; without --id, the other columns are steps")
    add("--id", metavar="COLUMN", help="where a row is one step, which series it belongs to")
    add("--time", metavar="COLUMN", help="numbers or dates that order its steps")
    add("--ignore", help="columns to leave out", **_NAMES)
    _add_reading(parser.add_argument_group("reading").add_argument)
    return parser


def add_forecast(tasks: Any) -> None:
    parser = command(
        tasks,
        "forecast",
        "forecast.train",
        "continue a table of measurements in time order",
        "Every column of numbers is predicted. The latest rows choose among a linear "
        "autoregression, an echo state net and the last season, and give the winner's error.",
        "train forecast sales.csv --out net.npz --plot forecast.png",
        "predict net.npz sales.csv --ahead 12",
    )
    parser.add_argument("file", help=TABLE_FILES)
    add = parser.add_argument_group("reading the table").add_argument
    add("--columns", help="those to predict (default: all that hold measured numbers)", **_NAMES)
    add("--ignore", help="columns to leave out", **_NAMES)
    add("--time", metavar="COLUMN", help="the clock, or none (default: dates, or a counter)")
    add_missing(add)
    add_text(add, NUMBERED)
    add = parser.add_argument_group("the net and the rule").add_argument
    add("--ahead", type=int, metavar="N", help="the horizon to choose and score for")
    add("--rule", help="train by this rule alone; `tramjax rules` lists them. Or module:Name")
    add("--hidden", type=int, metavar="N", help="the echo state net's neurons (300), or the rule's")
    add_cell(add)
    add_settings(add, "RULE")
    add("--seed", type=int, default=0, metavar="S", help="of the random weights (default 0)")
    add = parser.add_argument_group("output").add_argument
    add("--out", metavar="NET.npz", help="save the net, which has learnt all the rows")
    add_report(add)


def add_delay(add: Any) -> None:
    add("--delay", type=int, metavar="STEPS", help="how long ago `recall` looks (default 3)")


def _add_columns(parser: Parser, required: bool) -> None:
    add = parser.add_argument_group("reading the table").add_argument
    add("--target", required=required, help="the columns to predict", **_NAMES)
    add("--ignore", help="columns to leave out, such as an ID", **_NAMES)
    add("--category", help="columns to read as categories, though they hold numbers", **_NAMES)
    add(
        "--number",
        help="columns to read as numbers, though they look like IDs or classes",
        **_NAMES,
    )
    _add_reading(add)


def _add_reading(add: Any) -> None:
    add(
        "--validation",
        type=float,
        metavar="SHARE",
        help="how much to hold out (default: 0.15, or where there is little, each fifth in turn)",
    )
    add("--group", metavar="COLUMN", help="hold out whole people, machines or days; or none")
    add("--keep-case", action="store_true", help="tell categories apart by letter case")
    add_missing(add)
    add_text(add, NUMBERED)


def add_predict(commands: Any) -> None:
    parser = command(
        commands,
        "predict",
        "predict.predict",
        "run a saved net on a table, a recording, series or strings",
        "Prints CSV with a row for each of the file's: the targets, whether the net settled "
        "(stable), and in how many steps. If the file has the true answers, the score goes to "
        "stderr. Columns are found by name, and others are ignored. A net trained on parity or a "
        "teacher reads columns x0, x1, ... of -1 and 1; on a language, also id and time.",
        "predict net.npz new.csv > answers.csv",
        "predict net.npz new.csv --probabilities --keep id",
        "predict net.npz sales.csv --ahead 12",
    )
    add = parser.add_argument
    add("net", help="a net saved by train --out")
    add("file", help="a file of the kind that the net was trained on")
    add("--ahead", type=int, metavar="N", help="for a forecast, print the N rows that would follow")
    add("--probabilities", action="store_true", help="add a column p_CLASS for each class")
    add("--keep", help="columns to pass through, such as an ID", **_NAMES)
    add(
        "--plot",
        metavar="FILE",
        help="draw a recording's first steps, or a forecast: .png, .svg or .pdf",
    )
    add("--labels", metavar="FILE", help="for lines of strings, their true labels")
    add_missing(add, "as in training; only a forecast takes others")
    add_text(add, AS_TRAINED)
    add_cell(add)


STRING_EXAMPLES = {
    "train": (
        "train strings --language tomita3 --out net.npz --plot automaton.png",
        "train strings train.tok --labels train.labels --out net.npz",
        "train strings codes.csv --column code --target valid",
    ),
    "compare": ("compare strings --language tomita4 --rules tram straight-through --seeds 3",),
}


def add_strings(tasks: "argparse._SubParsersAction[Parser]", verb: str) -> Parser:
    parser = command(
        tasks,
        "strings",
        f"{verb}.{verb}",
        "give one label to each string, and find an automaton that does",
        "Name a file of up to a million strings over up to 64 symbols, or a built-in language. "
        "With TRAM, each symbol has an equal share of the hidden neurons, one for each state that "
        "the automaton may use. Of the nets that fit, it prefers the smallest automaton.",
        *STRING_EXAMPLES[verb],
    )
    parser.add_argument("file", nargs="?", help="an Abbadingo file, lines of tokens, or a table")
    add = parser.add_argument_group("reading the file").add_argument
    add("--labels", metavar="FILE", help="a label on each line, for a string on each line")
    add("--target", metavar="COLUMN", help="a table's column of labels (default label)")
    add("--column", help="its column of strings (default string, or the only other one)")
    add(
        "--split",
        choices=("characters", "spaces"),
        help="what parts the symbols (default: spaces, if any string has one)",
    )
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="whether a table has one; without it the columns are called 1, 2, ...",
    )
    add_encoding(add)
    add("--validation", type=float, default=0.0, metavar="SHARE", help="to hold out (default none)")
    add = parser.add_argument_group("or random strings of a built-in language").add_argument
    add("--language", metavar="NAME", help="parity, tomita1 to tomita7, or flip-flop")
    add(
        "--strings",
        dest="count",
        type=int,
        default=3000,
        metavar="N",
        help="how many (default 3,000)",
    )
    add(
        "--length",
        dest="longest",
        type=int,
        default=30,
        metavar="N",
        help="the longest (default 30)",
    )
    return parser
