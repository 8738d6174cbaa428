"""Running other people's tools on an exported folder. A tool that is missing gives no figures."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np

FIRMWARE = Path(__file__).parent / "firmware"
FLOAT_ROUTINE = re.compile(r"__aeabi_(c?[fd]|u?[il]2[fd])|__\w+[sd]f\d?$|__(fix|float)")


def _run(folder: Path, *command: str | Path, given: bytes = b"") -> str:
    done = subprocess.run(command, cwd=folder, input=given, stdout=subprocess.PIPE, check=True)
    return done.stdout.decode()


def circuit(folder: Path) -> dict[str, float]:
    """The edges on which the bench passes under Icarus, and the generic cells that Yosys makes."""
    figures = {}
    if shutil.which("iverilog"):
        _run(folder, "iverilog", "-o", "bench", "net.v", "net_tb.v")
        figures["edges"] = float(re.findall(r"PASS: (\d+)", _run(folder, "vvp", "bench"))[0])
    if shutil.which("yosys"):
        report = _run(folder, "yosys", "-p", "synth -top net", "net.v").rpartition("=== net ===")[2]
        counts = re.findall(r"^ +(\$_\w+) +(\d+)$", report, re.MULTILINE)
        figures["cells"] = sum(int(count) for _, count in counts)
        figures["flip_flops"] = sum(int(count) for cell, count in counts if "DFF" in cell)
    return figures


def answers(folder: Path, rows: np.ndarray) -> list[str]:
    """What the example prints for these raw values."""
    _run(folder, "cc", "-std=c99", "-O2", "net.c", "main.c", "-o", "example")
    text = "\n".join(",".join(map(repr, row)) for row in rows.tolist())
    return _run(folder, folder / "example", given=text.encode()).splitlines()


def seconds_a_row(folder: Path, coded: np.ndarray, flags: str) -> float:
    _run(folder, "cc", *flags.split(), "-I.", "net.c", FIRMWARE / "timer.c", "-o", "timer")
    return float(_run(folder, folder / "timer", given=coded.astype(np.int16).tobytes()))


def cortex_m0(folder: Path) -> dict[str, float]:
    """The sizes of a whole firmware. It links libgcc alone, which has the floating point."""
    if not shutil.which("arm-none-eabi-gcc"):
        return {}
    flags = ["-mcpu=cortex-m0", "-mthumb", "-Os", "-ffreestanding", "-nostdlib", "-I."]
    _run(folder, "arm-none-eabi-gcc", *flags, "net.c", FIRMWARE / "sensor.c", "-lgcc", "-o", "m0")
    text, data, zeroed = map(int, _run(folder, "arm-none-eabi-size", "m0").split()[6:9])
    symbols = _run(folder, "arm-none-eabi-nm", "--format=just-symbols", "m0").split()
    return {
        "flash": text + data,
        "ram": data + zeroed,
        "float_routines": sum(bool(FLOAT_ROUTINE.match(symbol)) for symbol in symbols),
    }
