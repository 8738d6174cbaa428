"""The C of an integer net: its header and source, an example, test vectors and a sketch."""

import dataclasses
import functools
import itertools
import re
import textwrap
import zlib
from collections.abc import Iterator

import numpy as np
import pandas as pd

from tramjax.export import checks, firmware, text, timing
from tramjax.export.checks import Check
from tramjax.export.integers import MEAN_UNIT, IntegerNet, Member, bits_for
from tramjax.export.leaky import IntegerLeakyNet
from tramjax.export.learner import Learner
from tramjax.export.rounding import trained_length
from tramjax.files import to_csv
from tramjax.io.coding.columns import TRUTH, WAVE, Column
from tramjax.io.coding.encoding import Encoding
from tramjax.io.reading.cells import GAPS
from tramjax.io.reading.dates import PERIODS

WIDTH = 96
VECTORS = 32
CODE_BYTES = {"layered": 800, "settling": 900, "sequence": 1000, "leaky": 1200, "series": 2000}
PART_BYTES = {"coder": 700, "odds": 700, "limits": 200, "learner": 1900, "pen": 900}
"""The code size of each part on an ATmega328P, with its share of the arithmetic routines."""
FRAME_BYTES = {32: 60, 64: 100}
"""The stack for saved registers and return addresses on that chip, by the bits of a sum."""
AVR_ARRAY, AVR_CONSTANTS = 2**15 - 1, 2**16 - 2**11
"""The most bytes that an AVR allows in one array, and in all the constants. The second limit leaves
room for the interrupt vectors and for Arduino's own tables."""


@dataclasses.dataclass(frozen=True)
class Constant:
    """An array in flash. A `packed` matrix holds two weights in each byte."""

    name: str
    values: np.ndarray
    bits: int
    packed: bool = False

    @property
    def type(self) -> str:
        return "uint8_t" if self.packed else f"int{self.bits}_t"

    @property
    def stored(self) -> np.ndarray:
        if not self.packed:
            return self.values
        halves = np.pad(self.values + 8, ((0, 0), (0, self.values.shape[1] % 2)))
        return halves[:, ::2] + 16 * halves[:, 1::2]

    @property
    def bytes(self) -> int:
        return self.stored.size * self.bits // 8

    def at(self, *places: str) -> str:
        """Return the C expression that reads one value."""
        return f"READ_{self.bits}({self.name}{''.join(f'[{place}]' for place in places)})"

    def __str__(self) -> str:
        form = "0x{:02x}" if self.packed else "{}"
        rows = [", ".join(map(form.format, row)) for row in np.atleast_2d(self.stored).tolist()]
        rows = [f"{{{row}}}," for row in rows] if self.values.ndim > 1 else rows
        indents = {"initial_indent": " " * 4, "subsequent_indent": " " * (3 + self.values.ndim)}
        body = "\n".join(textwrap.fill(row, WIDTH, **indents) for row in rows)  # type: ignore[arg-type]
        name = self.name + "".join(f"[{size}]" for size in self.stored.shape)
        return f"static const {self.type} {name} IN_FLASH = {{\n{body}\n}};"


def _smallest_type(name: str, values: np.ndarray) -> Constant:
    return Constant(name, values.astype(np.int64), _word(bits_for(values)))


def _word(bits: int) -> int:
    return min(size for size in (8, 16, 32, 64) if size >= bits)


def size_of(members: list[Member]) -> int:
    """Return the bytes of a struct in which each type is aligned to its size."""
    types = [(name, kind.removesuffix("_t"), shape) for kind, name, shape, _ in members]
    return np.dtype(types, align=True).itemsize


@dataclasses.dataclass(frozen=True, kw_only=True)
class Footprint:
    """The bytes and time that the C needs. Code and stack are estimated for an ATmega328P."""

    weight_bytes: int
    state_bytes: int
    flash_bytes: int
    """The weights, the other constants, and the code."""
    ram_bytes: int
    """The state, one sample, one answer, and the stack."""
    learner_bytes: int = 0
    """The learner's struct, which is all that it has been taught."""
    sample_seconds: float | None = None
    """The mean time of `net_code` and `net_step` on an Arduino Uno, if the net takes samples."""
    slowest_seconds: float | None = None
    """The time of the slowest sample, which is one that ends a hop."""
    avr_fault: str = ""
    """The reason why the net is too large for any AVR, or empty if it isn't."""


@dataclasses.dataclass(frozen=True)
class Program:
    """An integer net, with everything else that the templates need."""

    net: IntegerNet
    encoding: Encoding
    learner: Learner | None = None
    pen: firmware.Pen | None = None

    @property
    def layout(self) -> str:
        return "pen" if self.pen else self.encoding.layout

    @functools.cached_property
    def weights(self) -> dict[str, Constant]:
        """The weight arrays, without matrices of zeros.

        A net that takes bits is small, and stays unpacked so that its weights can be read.
        """
        bits = self.net.bits
        return {
            name: Constant(name, values, _word(bits), bits <= 4 and not self.net.takes_bits)
            if values.ndim > 1
            else _smallest_type(name, values)
            for name, values in self.net.arrays().items()
            if (values.any() if values.ndim > 1 else values.size)
        }

    @property
    def matrix(self) -> Constant | None:
        """Any matrix of weights, since they all have one type."""
        return next((table for table in self.weights.values() if table.values.ndim > 1), None)

    @functools.cached_property
    def coder(self) -> firmware.Coder | None:
        reads_numbers = not (self.net.takes_bits or self.pen)
        return firmware.Coder.of(self.encoding, self.net.unit) if reads_numbers else None

    @property
    def fills_gaps(self) -> bool:
        """Whether a missing number is forward filled."""
        return vars(self.encoding).get("holds", self.layout == "series")

    @property
    def length(self) -> int:
        return trained_length(self.encoding)

    @property
    def avr_fault(self) -> str:
        """The reason why an AVR's 16-bit pointers can't address the constants, or else empty."""
        sizes = [table.bytes for table in self.tables.values()]
        if max(sizes) > AVR_ARRAY:
            return f"an array has {max(sizes):,} bytes, and the limit on an AVR is {AVR_ARRAY:,}"
        if sum(sizes) > AVR_CONSTANTS:
            return f"the constants have {sum(sizes):,} bytes, and an AVR reads only the first 64 KB"
        return ""

    @property
    def odds(self) -> list[firmware.Odds]:
        return firmware.odds_of(self.net, self.encoding)

    @property
    def limits(self) -> firmware.Familiar | None:
        return firmware.limits_of(self.net, self.encoding)

    @functools.cached_property
    def tables(self) -> dict[str, Constant]:
        arrays = self.coder.arrays() if self.coder else {}
        if self.odds:
            arrays["class_offset"] = np.concatenate([odds.offsets for odds in self.odds])
        if limits := self.limits:
            arrays |= {"lowest": np.array(limits.low), "highest": np.array(limits.high)}
            arrays |= {"longest_still": np.array(limits.still)} if any(limits.still) else {}
            if limits.rest_low and any(limits.still):
                arrays |= {name: np.array(vars(limits)[name]) for name in ("rest_low", "rest_high")}
        arrays |= {"first_point": self.pen.starts} if self.pen else {}
        arrays |= self.net.other_arrays()
        return self.weights | {name: _smallest_type(name, array) for name, array in arrays.items()}

    @property
    def has_latest(self) -> bool:
        """Whether the net's delay line already holds the previous sample."""
        return isinstance(self.net, IntegerLeakyNet) and self.net.taps > 1 and self.net.frame == 1

    @property
    def has_frames(self) -> bool:
        return isinstance(self.net, IntegerLeakyNet) and self.net.frame > 1

    @property
    def flags_unfamiliar(self) -> bool:
        """Whether an answer says if its input is unfamiliar."""
        return bool(self.limits) or "class_means" in self.tables

    @property
    def takes_length(self) -> bool:
        """Whether the C has the interface for a series, which takes its length."""
        return self.layout == "series" and self.net.template in ("series", "leaky")

    @property
    def state(self) -> list[Member]:
        members, inputs = self.net.members(), (self.net.sizes.inputs,)
        if "longest_still" in self.tables:
            if not self.has_latest:
                members.append(("int16_t", "latest", inputs, "each input's value"))
            count = "uint8_t" if self.tables["longest_still"].bits == 8 else "uint16_t"
            members.append((count, "still", inputs, "the steps for which each input has stood"))
        is_leaky, is_series = self.net.template == "leaky", self.net.head.when == "last step"
        if self.limits and (is_series or is_leaky):
            which = "any sample has been" if is_series else "the latest sample was"
            members.append(("uint8_t", "unfamiliar", (), f"whether {which}"))
        if self.has_frames and self.odds:
            members.append(("uint8_t", "confidence", (len(self.odds),), "as at the last hop"))
        if is_leaky and self.takes_length:
            members[:0] = [
                ("uint32_t", "length", (), "of the series"),
                ("uint32_t", "calls", (), "so far"),
            ]
        return members

    def values(self, check: Check, stem: str) -> dict[str, object]:
        """Return the values that both the C and the Verilog templates take."""
        net, encoding = self.net, self.encoding
        numbers = text.numbers(net, encoding)
        return {
            "model": net,
            "encoding": encoding,
            "check": check,
            "stem": stem,
            "numbers": numbers,
        }

    @property
    def footprint(self) -> Footprint:
        net, (inputs, hidden, outputs) = self.net, self.net.sizes
        outer = self.coder, self.odds, self.limits, self.learner, self.pen
        code = CODE_BYTES[net.template] + sum(itertools.compress(PART_BYTES.values(), outer))
        neurons = 2 * (hidden + outputs) if net.template == "settling" else hidden
        stack = FRAME_BYTES[net.sum_bits] + (2 * net.input.shape[1] if net.taps > 1 else 0)
        stack += 0 if net.template == "series" else neurons
        for more_code, more_stack in _leaky_parts(net) if isinstance(net, IntegerLeakyNet) else ():
            code, stack = code + more_code, stack + more_stack
        code = code * (net.sum_bits + 80) // 112
        sample = inputs * (1 if net.takes_bits else 6)
        answer = outputs * net.sum_bits // 8 + 3 * len(self.encoding.targets) + 1
        seconds = None
        if not (self.pen or net.head.settles):
            seconds = timing.seconds_a_sample(net, bool(self.coder), bool(self.odds))
        return Footprint(
            weight_bytes=sum(table.bytes for table in self.weights.values()),
            state_bytes=size_of(self.state) if self.state else neurons,
            flash_bytes=sum(table.bytes for table in self.tables.values()) + code,
            ram_bytes=size_of(self.state) + sample + answer + stack,
            learner_bytes=size_of(self.learner.members()) if self.learner else 0,
            sample_seconds=seconds and seconds[0],
            slowest_seconds=seconds and seconds[1],
            avr_fault=self.avr_fault,
        )


def _leaky_parts(net: IntegerLeakyNet) -> Iterator[tuple[int, int]]:
    """Yield the bytes of code and of stack for each part that a net has beyond its neurons."""
    call = FRAME_BYTES[32] // 2
    if net.frame > 1:
        yield 2100, 4 * net.frame + 2 * net.features + 2 * call
    if net.class_means:
        yield 1000, 2 * len(net.class_means.bias) + call
    if net.windows:
        yield 400, 2 * len(net.windows) * net.features
    if net.hold:
        yield 300, net.sizes.outputs * net.sum_bits // 8


def files(program: Program, check: Check, plan: text.Plan) -> dict[str, str]:
    net, encoding, stem = program.net, program.encoding, plan.stem(".h")
    main = plan.common_name("main.c", stem)
    # Arduino finds a library by a header's name, so each export has one that no other has.
    own_header = f"tramjax_{plan.library}_{stem}.h"
    array, on = ("raw", "1") if program.coder else ("x", "+1")
    values = program.values(check, stem) | {
        "program": program,
        "tables": program.tables,
        "input_legend": text.input_legend(encoding, array, on),
        "class_names": _class_names(encoding),
        "columns": fields(encoding, net.unit),
        "labels": _labels(encoding),
        "gaps": sorted(GAPS),
        "wave": np.column_stack(WAVE).tolist(),
        "mean_unit": MEAN_UNIT,
        "main": main,
        "library": plan.library,
        "own_header": own_header,
        "sample_rate": vars(encoding).get("sample_rate"),
        "signature": zlib.crc32("".join(map(str, program.tables.values())).encode()) % 2**16,
    }
    given, expected = ("", _plotted(program.pen)) if program.pen else _test_vectors(net, encoding)
    sources = {f"{stem}.h": "net.h", f"{stem}.c": f"net_{net.template}.c"}
    extras = {
        main: f"main_{program.layout}.c",
        plan.common_name("README.md", stem): "README.md",
        f"examples/{stem}_serial/{stem}_serial.ino": "plotter.ino" if program.pen else "sketch.ino",
        own_header: "library.h",
        "library.properties": "library.properties",
        "library.json": "library.json",
    }
    sources |= {name: source for name, source in extras.items() if plan.is_free(name)}
    written = {name: plan.filled(f"c/{source}", **values) for name, source in sources.items()}
    return written | {f"{stem}_test_input.txt": given, f"{stem}_test_output.txt": expected}


def _class_names(encoding: Encoding) -> list[str]:
    """Return the first target's levels as C names, or none if any is empty or repeated."""
    levels = encoding.targets[0].levels
    names = ["_".join(re.findall("[A-Z0-9]+", level.upper()))[:24] for level in levels]
    return names if all(names) and len(set(names)) == len(names) else []


@dataclasses.dataclass(frozen=True)
class Field:
    """A column as main.c finds it on a line."""

    column: Column
    index: int
    """The column's index in the encoding."""
    first: int
    """The index of the column's first input neuron."""
    unit: int

    @property
    def corners(self) -> list[list[float]]:
        return np.column_stack(firmware.curve(self.column, self.unit)).tolist()

    @property
    def periods(self) -> list[float]:
        return [PERIODS[cycle] for cycle in self.column.cycles]

    @property
    def words(self) -> dict[str, int]:
        """The level's index for each spelling. C can only fold the case of ASCII letters."""
        column, words = self.column, {}
        keeps_case = column.keep_case and column.kind != "bit"
        for place, level in enumerate(column.levels):
            key = column.key(level)
            spellings = [level, level.lower(), level.upper(), level.title()]
            spellings += [f"{key}.0", *TRUTH] + ([key] if isinstance(key, str) else [])
            for spelling in spellings:
                if column.key(spelling) == key and (column.as_typed or spelling != f"{key}.0"):
                    word = b" ".join(spelling.encode().split())
                    words[(word if keeps_case else word.lower()).decode()] = place
        return words

    @property
    def values(self) -> dict[float, int]:
        """The index of each level that is a number, however it is written."""
        keys = map(self.column.key, self.column.levels)
        return {key: place for place, key in enumerate(keys) if isinstance(key, float)}


def fields(encoding: Encoding, unit: int) -> list[Field]:
    """Return the input columns in the order of the training file."""
    firsts = np.cumsum([0, *(column.width for column in encoding.inputs)]).tolist()
    found = [Field(column, k, firsts[k], unit) for k, column in enumerate(encoding.inputs)]
    places = {name: place for place, name in enumerate(encoding.order)}
    if encoding.layout == "strings":
        return found
    return sorted(found, key=lambda field: places.get(field.column.name, 0))


def _labels(encoding: Encoding) -> list[list[str]]:
    """Return each target's printed levels, as CSV if there are several targets or a line end."""

    def printed(level: str) -> str:
        if len(encoding.targets) == 1 and level.splitlines() == [level]:
            return level
        return to_csv(pd.DataFrame({"": [level]})).partition("\n")[2].removesuffix("\n")

    return [[printed(level) for level in column.levels] for column in encoding.targets]


def _test_vectors(net: IntegerNet, encoding: Encoding) -> tuple[str, str]:
    """Return random input lines for main.c, and what it must print for them."""
    longest = {"rows": 1, "series": 100}.get(encoding.layout, checks.STEPS)
    longest = max(longest, 4 * (vars(net).get("frame", 1) - 1))
    raw = checks.random_rows(encoding, (VECTORS, longest))
    inputs, lines = net.coded(checks.coded(encoding, raw)), _lines(encoding, raw)
    every_step = net.replace(head=net.head._replace(when="each step"))
    given, expected = [], []
    for case, (x, steps) in enumerate(zip(inputs, lines.tolist(), strict=True)):
        unused = longest - 1 - case * longest // VECTORS
        x, steps = x[: len(x) - unused], steps[: longest - unused]
        if encoding.layout == "steps":
            given += [*steps, ""]
            expected += [*_printed(every_step, encoding, x), ""]
        else:
            given.append(_separator(encoding).join(steps))
            expected.append(_printed(net, encoding, x)[-1])
    return "\n".join(given) + "\n", "\n".join(expected) + "\n"


def _plotted(pen: firmware.Pen) -> str:
    """Return what the example program prints for all the drawings."""
    lines = []
    for cue, (wait, steps) in enumerate(pen.spans):
        size, moves = pen.drawn.scales[cue] / pen.net.unit, pen.moves(cue, wait + steps)[wait:]
        moves[:, 2] &= np.append(0, moves[:-1, 2])
        lines.append(f"(drawing {cue})")
        lines += [f"G{down} X{x * size:.3f} Y{y * size:.3f}" for x, y, down in moves.tolist()]
    return "\n".join(lines) + "\n"


def _separator(encoding: Encoding) -> str:
    if encoding.layout != "strings":
        return ","
    return " " if any(len(column.name) > 1 for column in encoding.inputs) else ""


def _lines(encoding: Encoding, raw: np.ndarray) -> np.ndarray:
    """Return each raw row, or symbol, as the text that main.c reads."""
    if encoding.layout == "strings":
        return np.array([column.name for column in encoding.inputs], object)[raw]

    def cell(value: str | float) -> str:
        word = " ".join(value.split()) if isinstance(value, str) else repr(value)
        if {",", '"'} & set(word):
            return '"{}"'.format(word.replace('"', '""'))
        return word if value == value else ""

    table = checks.cells(encoding, raw)[[field.column.name for field in fields(encoding, 1)]]
    lines = [",".join(map(cell, row)) or '""' for row in table.to_numpy(object).tolist()]
    return np.array(lines, object).reshape(raw.shape[:-1])


def _printed(net: IntegerNet, encoding: Encoding, x: np.ndarray) -> list[str]:
    answer = firmware.answer(net, encoding, x)
    if answer.classes is None:
        _, offsets, factors = zip(*text.numbers(net, encoding), strict=True)
        values = np.array(offsets) + np.array(factors) * answer.scores
        return [",".join(f"{value:.9g}" for value in row) for row in values]
    names = _labels(encoding)
    return [",".join(names[k][place] for k, place in enumerate(row)) for row in answer.classes]
