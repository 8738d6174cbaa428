"""Every command's flags and help. Imports nothing heavy."""

import tramjax
from tramjax.cli.arguments.common import Parser, command, examples, group
from tramjax.cli.arguments.data import TABLE_EXAMPLES, add_predict
from tramjax.cli.arguments.export import add_export
from tramjax.cli.arguments.nets import add_analyse, add_compare, add_sweep, add_train
from tramjax.cli.arguments.traces import add_trace


def build_parser() -> Parser:
    parser = Parser(
        prog="tramjax",
        description="Train recurrent nets that settle on a point or a cycle.",
        epilog=examples(
            "train parity --inputs 6 --hidden 3 --seeds 100",
            *TABLE_EXAMPLES,
            "trace fit drawing.svg --plot fit.png",
        ),
    )
    parser.add_argument("--version", action="version", version=f"tramjax {tramjax.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    add_train(group(commands, "train", "train a net on a task", "TASK"))
    add_predict(commands)
    add_analyse(commands)
    add_export(commands)
    add_compare(group(commands, "compare", "compare learning rules on a task", "TASK"))
    add_sweep(commands)
    add_trace(
        group(commands, "trace", "turn a drawing or a motion into a net that repeats it", "STEP")
    )
    rules = command(
        commands,
        "rules",
        "rules.show",
        "list the learning rules, or give one's source, options and defaults",
        "",
        "rules tram",
    )
    rules.add_argument("rule", nargs="?", help="the rule whose options to explain")
    return parser
