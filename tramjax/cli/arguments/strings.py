"""The flags of `train strings` and `compare strings`."""

import argparse

from tramjax.cli.arguments.common import Parser, command

EXAMPLES = {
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
        *EXAMPLES[verb],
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
    add("--validation", type=float, default=0.0, metavar="SHARE", help="to hold out (default none)")
    add = parser.add_argument_group("or random strings of a built-in language").add_argument
    add("--language", metavar="NAME", help="parity, tomita1 to tomita7, or flip-flop")
    add("--strings", type=int, default=3000, metavar="N", help="how many (default 3,000)")
    add("--length", type=int, default=30, metavar="N", help="the longest (default 30)")
    return parser
