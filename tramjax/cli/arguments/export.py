"""The flags of `tramjax export`."""

from typing import Any

from tramjax.cli.arguments.common import add_new_file, command, flags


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
    add = flags(parser)
    add("net", "a net saved by train --out")
    add("--to", "the language", required=True, choices=("c", "verilog"), type=str.lower)
    add("--out FOLDER", "the folder to write; other files in it are kept", required=True)
    add("--bits N", "the bits of a weight, from 2 to 16 (default 8, or what the answers need)")
    add("--prefix NAME", "begins the names in the code, so nets can share a folder", default="net")
    add(
        "--range X",
        "the largest size of a coded input (default: what the coding gives); for a net that was "
        "saved with no encoding, it says that inputs are numbers, and not -1 and 1",
    )
    add("--sample-rate HZ", "the samples a second, in place of the recordings' rate", type=float)
    add("--json", "print the summary as one JSON object")
    add = flags(parser, "learning on the device")
    add("--learn", "add the code by which a device is taught, by the means of its classes")
    add("--spare N", "the number of new classes that can be taught (default 1)")
    add = flags(parser, "comparing the answers before and after")
    add("--test PATH", "files such as predict takes", nargs="+")
    add_new_file(add)
