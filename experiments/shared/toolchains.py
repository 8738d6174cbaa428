"""Running other people's tools on an exported folder. A tool that is missing gives no figures."""

import dataclasses
import enum
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tramjax.export import Exported

FIRMWARE = Path(__file__).parent / "firmware"
FLOAT_ROUTINE = re.compile(r"__aeabi_(c?[fd]|u?[il]2[fd])|__\w+[sd]f\d?$|__(fix|float)")


STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror"]
SANITIZED = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
HAS_AVR = bool(shutil.which("avr-gcc") and shutil.which("simavr"))
CLOCK = 16_000_000

Kind = enum.IntEnum("Kind", "ANSWER ANSWER_RAW RESET FORGET LEARN LABEL TEACH CLASSIFY")


def order(
    kind: Kind, samples: np.ndarray | None = None, first: int = 0, second: int = 0
) -> np.ndarray:
    """The words that tell firmware/bench.c what to do."""
    samples = np.zeros(0, int) if samples is None else samples
    return np.append([kind, len(samples), first, second], samples).astype(np.int32)


def _switches(exported: Exported) -> list[str]:
    like = exported.answer(np.zeros((1, exported.net.sizes.inputs)))
    members = [name for name in ("confidence", "unfamiliar") if getattr(like, name) is not None]
    return [f"-D{name.upper()}" for name in (exported.encoding.layout, *members)]


def _numbers(text: str) -> list[list[int]]:
    return [list(map(int, line.split())) for line in text.splitlines() if line.strip()]


def on_host(folder: Path, exported: Exported, orders: Sequence[np.ndarray]) -> list[list[int]]:
    """The bench's line for each order, under every warning and the sanitizers."""
    if not (folder / "bench").exists():
        sources = "net.c", FIRMWARE / "bench.c"
        _run(
            folder, "cc", *STRICT, *SANITIZED, *_switches(exported), "-I.", *sources, "-o", "bench"
        )
    return _numbers(_run(folder, folder / "bench", given=np.concatenate(orders).tobytes()))


@dataclasses.dataclass(frozen=True)
class Simulated:
    lines: list[list[int]]
    cycles: np.ndarray
    """Of each call."""
    stack: int
    """The most bytes that a call took."""


def on_avr(
    folder: Path, exported: Exported, orders: Sequence[np.ndarray], chip: str = "atmega328p"
) -> Simulated:
    """The same bench, under simavr."""
    (folder / "words.h").write_text(", ".join(f"{word}LL" for word in [*np.concatenate(orders), 0]))
    flags = [f"-mmcu={chip}", "-Os", "-std=c99", "-Wall", "-Wextra", "-Werror", "-I."]
    _run(
        folder, "avr-gcc", *flags, *_switches(exported), "net.c", FIRMWARE / "bench.c", "-o", "avr"
    )
    command = ["simavr", "-m", chip, "-f", str(CLOCK), "avr"]
    said = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, check=True, timeout=300
    )
    text = "".join(re.findall(r"\x1b\[32m(.*?)\n", said.stderr)).replace(".", "\n")
    calls = np.array(_numbers("\n".join(re.findall(r"@(.*)", text)))).reshape(-1, 2)
    return Simulated(_numbers(re.sub(r"@.*", "", text)), calls[:, 0], int(calls[:, 1].max()))


def avr_sizes(folder: Path, compiler: str = "avr-gcc") -> tuple[int, int]:
    """The flash and the static RAM of net.c, with the arithmetic that it calls."""
    flags = ["-mmcu=atmega328p", "-Os", "-Wall", "-Wextra", "-Werror", "-nostartfiles"]
    _run(folder, compiler, *flags, "net.c", "-o", "sized")
    text, data, zeroed = map(int, _run(folder, "avr-size", "sized").split()[6:9])
    return text + data, data + zeroed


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
