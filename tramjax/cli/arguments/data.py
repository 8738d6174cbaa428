"""The flags of the tasks that read a user's file, and of `predict`."""

from typing import Any

from tramjax.cli.arguments import common
from tramjax.cli.arguments.common import Add, Parser, command, flags

TABLE_FILES = "delimited text such as CSV (also as .gz), or .xlsx, .parquet or .arff"
RECORDINGS = "files or folders of them: tables, WAV, or Edge Impulse's JSON"
TABLE_EXAMPLES = (
    "train table flowers.csv --target species --out net.npz",
    "predict net.npz new.csv",
)
EXAMPLES = (
    *TABLE_EXAMPLES[:1],
    "train sequence log.csv --target activity --out net.npz --plot log.png",
    "train sequence logs/*.csv --target activity --group person",
    'train sequence recordings --names "{label}/*" --out net.npz',
    "train sequence --language tomita4 --out net.npz",
    'train series digits --names "{digit}_{speaker}_*" --target digit --group speaker',
    "train series GunPoint_TRAIN.tsv --out net.npz --plot series.png",
    "train series log.csv --id run --time t --target gesture",
    "train strings --language tomita3 --out net.npz --plot automaton.png",
    "train strings train.tok --labels train.labels --out net.npz",
    "train strings codes.csv --column code --target valid",
    "compare table flowers.csv --target species --seeds 5",
    "compare sequence --language recall --delay 4",
    "compare series GunPoint_TRAIN.tsv --seeds 3 --validation 0.3",
    "compare strings --language tomita4 --rules tram straight-through --seeds 3",
)


def add_data_tasks(tasks: Any, verb: str) -> list[Parser]:
    """A parser for each kind of file, under `verb`, which is train or compare."""

    def task(name: str, summary: str, detail: str) -> Parser:
        examples = (line for line in EXAMPLES if line.startswith(f"{verb} {name} "))
        return command(tasks, name, f"{verb}.{verb}", summary, detail, *examples)

    table = task(
        "table",
        "predict some columns of a table from the others",
        "Columns may hold 0/1, -1/+1, true/false, categories or numbers, and may have gaps; the "
        "command says how it read each. The score comes from rows that the net never saw.",
    )
    add = flags(table)
    add("file", TABLE_FILES)
    add("--time COLUMN", "hold out the latest rows by this column; or none")
    add("--balance", "make rare classes count as much as common ones")
    _add_columns(table, required=True)

    sequence = task(
        "sequence",
        "give an output at each step of a sequence",
        "Name files with a row for each step, such as a sensor's logs, or a built-in language. A "
        "target may be left empty. A binary net solves a language only when it is proved right on "
        "all strings.",
    )
    add = flags(sequence)
    sequence.add_argument("file", nargs="*", default=[], help=RECORDINGS)
    _add_recordings(add)
    add("--id COLUMN", "which recording a row belongs to, or none (default: inferred)")
    add("--time COLUMN", "the clock, or none (default: dates, or a column that moves one way)")
    _add_columns(sequence, required=False)
    add = flags(sequence, "a built-in language")
    add("--language NAME", "parity, tomita1 to tomita7, recall or flip-flop")
    add_delay(add)
    add("--strings N", "strings to train on", default=64)
    add("--length N", "their length", default=16)

    series = task(
        "series",
        "give one label to a whole series of measurements",
        "Series may have several channels, gaps and different lengths. Of several files, each is "
        "one series, as is each take between empty lines. One file with no --target "
        "is .ts, or has a line for each series with its label first, as in the UCR archive.",
    )
    flags(series)("file", RECORDINGS, nargs="+")
    _add_recordings(flags(series))
    add = flags(series, "a table of series")
    add("--target COLUMN", "the labels; without --id, the other columns are steps")
    add("--id COLUMN", "where a row is one step, which series it belongs to")
    add("--time COLUMN", "numbers or dates that order its steps")
    _add_holdout(add)
    _add_reading(add)

    strings = task(
        "strings",
        "give one label to each string, and find an automaton that does",
        "Name a file of up to a million strings over up to 64 symbols, or a built-in language. "
        "With TRAM, each symbol has an equal share of the hidden neurons, one for each state that "
        "the automaton may use. Of the nets that fit, it prefers the smallest automaton.",
    )
    flags(strings)("file", "an Abbadingo file, lines of tokens, or a table", nargs="?")
    add = flags(strings, "reading the file")
    add("--labels FILE", "a label on each line, for a string on each line")
    add("--target COLUMN", "a table's column of labels (default label)")
    add("--column COLUMN", "its column of strings (default string, or the only other one)")
    separator = "what separates the symbols (default: spaces, if any string has one)"
    add("--split", separator, choices=("characters", "spaces"))
    common.add_header(add, default=True)
    common.add_encoding(add)
    add("--validation SHARE", "the share to hold out", default=0.0)
    add = flags(strings, "or random strings of a built-in language")
    add("--language NAME", "parity, tomita1 to tomita7, or flip-flop")
    add("--strings N", "how many", dest="count", default=3000)
    add("--length N", "the longest", dest="longest", default=30)
    return [table, sequence, series, strings]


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
    flags(parser)("file", TABLE_FILES)
    add = flags(parser, "reading the table")
    add("--columns COLUMN...", "the columns to predict (default: all that hold measured numbers)")
    add("--time COLUMN", "the clock, or none (default: dates, or a column that counts evenly)")
    _add_reading(add)
    add = flags(parser, "the net")
    add("--ahead N", "the number of rows ahead for which the model is chosen and scored")
    add("--hidden N", "the echo state net's neurons (300), or the rule's")
    add("--seed S", "the seed of the random weights", default=0)
    add = flags(parser, "output")
    add("--out NET.npz", "save the net, which has learnt all the rows")
    common.add_report(add)
    add = flags(parser, "for research")
    add("--rule RULE", "train by this rule alone; `tramjax rules` lists them. Or module:Name")
    common.add_settings(add, "RULE")


def add_delay(add: Add) -> None:
    add("--delay STEPS", "how long ago `recall` looks (default 3)")


def _add_recordings(add: Add) -> None:
    meaning = 'take labels and groups from the paths, as in "{label}/*" or "{label}_{person}_*"'
    add("--names PATTERN", meaning)
    add("--sample-rate HZ", "the samples a second, if the files don't show it", type=float)


def _add_columns(parser: Parser, required: bool) -> None:
    add = flags(parser, "reading the table")
    add("--target COLUMN...", "the columns to predict", required=required)
    add("--category COLUMN...", "columns to read as categories, though they hold numbers")
    add("--number COLUMN...", "columns to read as numbers, though they look like IDs or clocks")
    _add_holdout(add)
    _add_reading(add)


def _add_holdout(add: Add) -> None:
    add("--validation SHARE", "the share to hold out (default: 0.15, or 5 folds of small data)")
    add("--group COLUMN", "hold out whole people, machines or days; or none")
    add("--keep-case", "tell categories apart by letter case")


def _add_reading(add: Add) -> None:
    add("--ignore COLUMN...", "columns to leave out, such as an ID")
    common.add_missing(add)
    common.add_header(add)
    common.add_text(add)


def add_predict(commands: Any) -> None:
    parser = command(
        commands,
        "predict",
        "predict.predict",
        "run a saved net on a table, a recording, series or strings",
        "Prints CSV with a row for each of the file's: the targets, whether the net settled "
        "(stable), and in how many steps. A net that reads sequences has nothing to settle, so its "
        "steps are those that it has read. If the file has the true answers, the score goes to "
        "stderr. Columns are found by name, and others are ignored. A net trained on parity or a "
        "teacher reads columns x0, x1, ... of -1 and 1; on a language, also id and time.",
        "predict net.npz new.csv > answers.csv",
        "predict net.npz new.csv --probabilities --keep id",
        "predict net.npz sales.csv --ahead 12",
    )
    add = flags(parser)
    add("net", "a net saved by train --out")
    add(
        "file",
        "data in the form that was trained on; recordings may be several, or folders",
        nargs="+",
    )
    add("--ahead N", "for a forecast, print the N rows that would follow")
    add("--probabilities", "add a column p_CLASS for each class")
    add("--keep COLUMN...", "columns to pass through, such as an ID")
    add("--plot FILE", "draw a recording's first steps, or a forecast: .png, .svg or .pdf")
    common.add_missing(add, "as in training; only a forecast takes others")
    common.add_new_file(add)
    common.add_cell(add)
