"""The flags of `tramjax export`."""

from typing import Any

from tramjax.cli.arguments.common import AS_TRAINED, add_text, command


def add_export(commands: Any) -> None:
    parser = command(
        commands,
        "export",
        "export.export",
        "write a net of sign neurons as integer C, or as Verilog",
        "Where the inputs are bits or symbols, it looks for the smallest whole-number weights, "
        "and proves that they give the same answers. Where they are numbers, it rounds the "
        "weights, and --test shows what that costs. Verilog needs bits or symbols.",
        "export net.npz --to c --out firmware --test new.csv",
        "export net.npz --to c --out firmware --learn",
        "export net.npz --to verilog --out circuit --prefix door",
    )
    add = parser.add_argument
    add("net", help="a net saved by train --out")
    add("--to", required=True, choices=("c", "verilog"), type=str.lower, help="the language")
    add("--out", required=True, metavar="FOLDER", help="made if need be; its other files are kept")
    add(
        "--bits",
        type=int,
        metavar="N",
        help="the most for a weight, from 2 to 16 (default 8, or what the answers need)",
    )
    add(
        "--prefix",
        default="net",
        metavar="NAME",
        help="begins the names of the code and its files, so that nets can share a folder",
    )
    add(
        "--range",
        type=float,
        metavar="R",
        help="the largest size of a coded input (default: what the coding gives); for a net that "
        "was saved with no encoding, it says that inputs are numbers, and not -1 and 1",
    )
    add("--json", action="store_true", help="print the summary as one JSON object")
    add = parser.add_argument_group("learning on the device").add_argument
    add("--learn", action="store_true", help="add the code that learns classes, in integers")
    add(
        "--kept",
        type=int,
        metavar="N",
        help="lessons of each class to keep, against forgetting (default 1)",
    )
    add(
        "--longest-lesson",
        type=int,
        metavar="STEPS",
        help="default: 128, or twice what the net remembers",
    )
    add = parser.add_argument_group("comparing the answers before and after").add_argument
    add("--test", metavar="FILE", help="a file such as predict takes")
    add("--labels", metavar="FILE", help="for lines of strings, their true labels")
    add_text(add, AS_TRAINED)
