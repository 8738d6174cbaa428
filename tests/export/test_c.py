import csv
import dataclasses
import io
import json
import re
import shutil
import subprocess

import numpy as np
import pytest

import tramjax as tj
from experiments.shared.toolchains import (
    CLOCK,
    HAS_AVR,
    SANITIZED,
    STRICT,
    Kind,
    avr_sizes,
    on_avr,
    on_host,
    order,
)
from tests.export import examples
from tests.export.examples import HOSTILE, KINDS, exported
from tramjax.export import c, checks

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler, cc")
needs_avr = pytest.mark.skipif(not HAS_AVR, reason="needs gcc-avr, avr-libc and simavr")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The folder of a kind's export, with the program `example` in it."""
    root = tmp_path_factory.mktemp("c")

    def build(kind):
        folder = root / kind
        if not folder.exists():
            exported(kind).write(folder)
            sources = ["net.c", "main.c", "-o", "example"]
            subprocess.run(["cc", *STRICT, *SANITIZED, *sources], cwd=folder, check=True)
        return folder

    return build


def run(program, text):
    return subprocess.run([program], input=text, capture_output=True, encoding="utf-8")


def trials(kind, count):
    """Orders for the bench, and its right lines: of usual, extreme, stuck and raw inputs."""
    found, random = exported(kind), np.random.default_rng(1)
    net, coding = found.net, found.encoding
    limits, orders, lines = np.iinfo(np.int8 if net.takes_bits else np.int16), [], []
    for case, rows in enumerate(checks.random_rows(coding, (count, 40))):
        steps = 1 if coding.layout == "rows" else 1 + 40 * case // count
        x = net.coded(checks.coded(coding, rows[:steps]))
        if case % 4 == 1 and coding.layout != "strings":
            x = random.choice([limits.min, limits.max], x.shape)
        if case % 4 == 2 and not net.takes_bits:
            x[steps // 2 :, 0] = 7
        orders.append(order(Kind.ANSWER, x))
        if case % 4 == 3 and not net.takes_bits:
            raw = random.normal(10, 6, x.shape) * found.raw_scale
            raw = np.where(random.random(x.shape) < 0.1, random.choice([-(2**31), 2**31 - 1]), raw)
            x, orders[-1] = found.code(raw.round()), order(Kind.ANSWER_RAW, raw.round())
        scores, classes, confidence, unfamiliar = found.answer(x)
        each_target = [part[-1] for part in (classes, confidence) if part is not None]
        line = [net.run(x).stable.ravel()[-1], *scores[-1], *np.ravel(each_target, "F")]
        lines.append(line if unfamiliar is None else [*line, unfamiliar[-1]])
    return orders, lines


@pytest.mark.parametrize("kind", KINDS)
def test_the_c_gives_the_librarys_answers_bit_for_bit(kind, built):
    orders, lines = trials(kind, 60)
    assert on_host(built(kind), exported(kind), orders) == lines


@pytest.mark.slow
@needs_avr
@pytest.mark.parametrize("kind", KINDS)
def test_a_chip_with_16_bit_ints_answers_alike_in_the_room_that_was_printed(kind, tmp_path):
    found, (orders, lines) = exported(kind), trials(kind, 12)
    found.write(tmp_path)
    simulated, needs = on_avr(tmp_path, found, orders), found.footprint
    assert simulated.lines == lines
    for flash, static_ram in (avr_sizes(tmp_path), avr_sizes(tmp_path, "avr-g++")):
        assert static_ram == 0  # so the weights stay in flash
        assert flash <= needs.flash_bytes
    assert simulated.stack + needs.state_bytes * (not found.net.head.settles) <= needs.ram_bytes
    if needs.sample_seconds and not found.net.takes_bits:
        raw = np.random.default_rng(0).normal(10, 4, (64, found.net.sizes.inputs)) * found.raw_scale
        cycles = on_avr(tmp_path, found, [order(Kind.ANSWER_RAW, raw.round())]).cycles[32:64]
        assert needs.sample_seconds == pytest.approx(cycles.mean() / CLOCK, rel=0.25)


@pytest.mark.slow
@needs_avr
def test_no_step_of_a_series_costs_twice_the_usual_one(tmp_path):
    found = exported("series")
    found.write(tmp_path)
    raw = np.random.default_rng(0).normal(10, 2, (60, 2)) * found.raw_scale
    cycles = on_avr(tmp_path, found, [order(Kind.ANSWER, found.code(raw.round()))]).cycles
    assert cycles.max() < 2 * np.median(cycles)


@pytest.mark.parametrize("kind", KINDS)
def test_the_example_passes_its_test_vectors(kind, built):
    folder = built(kind)
    done = run(folder / "example", (folder / "net_test_input.txt").read_text("utf-8"))
    assert done.returncode == 0
    assert done.stdout == (folder / "net_test_output.txt").read_text("utf-8")


def test_the_kinds_cover_every_form_of_code():
    programs = [c.Program(exported(kind).net, exported(kind).encoding) for kind in KINDS]
    assert {p.net.template for p in programs} == set(c.CODE_BYTES)
    assert {p.matrix.type for p in programs if p.matrix} == {"uint8_t", "int8_t", "int16_t"}
    assert {p.net.sum_bits for p in programs} == {32, 64}


UNTIDY = """\
12.5,ÉCLAIR,45%,yes,3,9.25
 NA ," Oak,  RED",3.1e1%,0,-20,15
,7.0,0,TRUE,1e3,-7
1e9,n/a,60 %,1.0,10,512.5
-4,birch,52%,7,?,1e7
"8",,20%,maybe,+.5,3
"""


@pytest.mark.filterwarnings("ignore::tramjax.InputWarning")
@pytest.mark.parametrize("kind", ["layered", "layered, real"])
def test_the_example_codes_raw_values_as_predict_does(kind, built, tmp_path):
    (tmp_path / "new.csv").write_text("size,wood,share,dry,raw,cost\n" + UNTIDY, "utf-8")
    wanted = exported(kind).predict(tmp_path / "new.csv")
    done = run(built(kind) / "example", "\ufeff" + UNTIDY.replace("\n", "\r\n"))
    if kind == "layered":
        assert done.stdout.splitlines() == wanted[HOSTILE[1]].tolist()
    else:
        said = np.array(list(csv.reader(io.StringIO(done.stdout))), float)
        np.testing.assert_allclose(said, wanted[["u", "v"]], rtol=1e-8)
    assert "line 5, column 'wood': 'birch' was not seen" in done.stderr
    assert "line 3, column 'raw': '1e3' is out of range" in done.stderr


def test_the_example_reads_dates_times_and_units_as_predict_does(built, tmp_path):
    lines = "2024-02-29,09:30,3 kg\n1969-07-20T20:17:40,23:59:59,4\n,00:01,12.5kg\n"
    (tmp_path / "new.csv").write_text("day,hour,mass\n" + lines)
    said = csv.reader(io.StringIO(run(built("layered dates") / "example", lines).stdout))
    wanted = exported("layered dates").predict(tmp_path / "new.csv")[["u", "v"]]
    np.testing.assert_allclose(np.array(list(said), float), wanted, rtol=1e-8)


def test_the_example_holds_a_sensors_value_over_a_gap_as_predict_does(tmp_path):
    net, coding = exported("leaky, real").original, exported("leaky, real").encoding
    found = tj.export.convert(net, dataclasses.replace(coding, holds=True, placing=("", "")))
    found.write(tmp_path)
    subprocess.run(["cc", *STRICT, "net.c", "main.c"], cwd=tmp_path, check=True)
    (tmp_path / "log.csv").write_text("c0,c1\n" + (lines := "3,20\n,7\n15,NA\n"))
    said = list(csv.reader(io.StringIO(run(tmp_path / "a.out", lines).stdout)))
    wanted = found.predict(tmp_path / "log.csv")[["u", "v"]]
    np.testing.assert_allclose(np.array(said, float), wanted, rtol=1e-8)


def test_labels_reach_the_program_byte_for_byte(built):
    program = (built("characters") / "example").read_bytes()
    assert all(label.encode() + b"\0" in program for label in HOSTILE)


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        ("layered", "1;7;4%;1;2", "line 1: the line must have 6 values"),
        (
            "layered",
            "1,7,4%,1,2,3\n0x10,7,4%,1,2,3",
            "line 2, column 'size': '0x10' is not a plain",
        ),
        ("layered", "1,7,45,1,2,3", "has no percent sign"),
        ("layered", '1,"7,4%,1,2', "quote is not closed"),
        ("layered dates", "31/01/2024,09:30,3", "is not written as 2024-01-31"),
        ("settling bits", "1,0,turbo", "'turbo' is none of the values"),
        ("words", "a ab\naab", "line 2: aab is none of the symbols"),
        ("series", "1,2,3", "each step must have 2 values"),
    ],
)
def test_the_example_stops_at_a_line_that_it_cannot_read(kind, text, cause, built):
    done = run(built(kind) / "example", text)
    assert done.returncode == 2
    assert cause in done.stderr


def test_a_series_with_gaps_is_answered_as_if_they_were_filled(built):
    gappy, filled = "?,3,9,,NA,20,-5,1,,\n", "10,3,9,3,9,20,-5,1\n"
    net, coding = exported("series").net, exported("series").encoding
    x = (np.array(filled.split(","), float).reshape(-1, 2) - 10) / 4
    label = coding.targets[0].levels[net.predict(x).scores.argmax()]
    assert run(built("series") / "example", gappy + filled).stdout.splitlines() == [label] * 2


def test_the_net_calls_nothing_and_keeps_nothing(tmp_path):
    for kind in ("settling numbers", "characters", "series", "leaky", "frames"):
        exported(kind).write(tmp_path)
        subprocess.run(["cc", "-O2", "-ffreestanding", "-c", "net.c"], cwd=tmp_path, check=True)
        symbols = subprocess.check_output(["nm", "net.o"], cwd=tmp_path, text=True).splitlines()
        assert {line.split()[-2].lower() for line in symbols} <= {"t", "r", "s"}


def test_columns_come_in_the_training_files_order():
    coding = exported("layered").encoding
    shuffled = dataclasses.replace(coding, order=("cost", "raw", "dry", "share", "wood", "size"))
    assert [field.first for field in c.fields(shuffled, 1)] == [9, 8, 7, 6, 2, 0]


SERIAL = """
#include <iostream>
struct {
    void begin(long) {}
    int peek() { return std::cin.peek() < 0 ? throw 0 : std::cin.peek(); }
    int read() { return std::cin.get(); }
    long parseInt() { long number = 0; std::cin >> number; return number; }
    template <class T> void print(T value, int = 0) { std::cout << value; }
    void print(unsigned char value) { std::cout << +value; }
    void println(const char *text = "") { std::cout << text << "\\n"; }
} Serial;
#include "examples/door_net_serial/door_net_serial.ino"
int main() { try { for (setup();;) loop(); } catch (int) {} }
"""


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler, c++")
def test_two_nets_share_an_arduino_library_and_a_sketch_prints_the_answers(tmp_path):
    door = exported("series")
    exported("leaky").write(tmp_path)
    door.write(tmp_path, prefix="door")
    (tmp_path / "board.cpp").write_text(SERIAL)
    sources = ["board.cpp", *(path.name for path in tmp_path.glob("*.c"))]
    flags = ["-Wall", "-Wextra", "-Werror", "-DARDUINO", "-I.", "-x", "c++", "-o", "board"]
    subprocess.run(["c++", *flags, *sources], cwd=tmp_path, check=True)
    raw = (
        np.random.default_rng(0).integers(8, 13, (30, 2)) * door.raw_scale + np.arange(30)[:, None]
    )
    said = run(tmp_path / "board", "\n".join(f"{a}, {b}" for a, b in [*raw, *0 * raw]) + "\n")
    first, stuck = (door.answer(door.code(values)) for values in (raw, 0 * raw))
    assert said.stdout.splitlines() == [
        f"{HOSTILE[first.classes.item()]} {first.confidence.item()}%",
        f"{HOSTILE[stuck.classes.item()]} 0% (unfamiliar input)",
    ]


def test_the_example_takes_a_missing_value_code_as_a_gap(built):
    rest = ",7,40%,1,3,20\n"
    said = [run(built("layered, real") / "example", size + rest) for size in ("", "-9999.0", "-99")]
    assert said[0].stdout == said[1].stdout != said[2].stdout


def test_each_librarys_example_finds_its_own_net(tmp_path):
    for name, kind in (("pump", "leaky"), ("fan", "series"), ("насос", "layered")):
        exported(kind).write(tmp_path / name)
    for folder in tmp_path.iterdir():
        sketch = (folder / "examples/net_serial/net_serial.ino").read_text()
        (header,) = re.findall("#include <(.*)>", sketch)
        others = [f"-I{other}" for other in tmp_path.iterdir() if other != folder]
        line = ["cc", "-M", *others, f"-I{folder}", "-x", "c", "-"]
        found = subprocess.check_output(line, input=f"#include <{header}>\n", text=True)
        assert re.findall(r"\S+/net\.h", found) == [str(folder / "net.h")]
        assert json.loads((folder / "library.json").read_text())["frameworks"] == "*"


@needs_avr
@pytest.mark.parametrize(("inputs", "hidden", "limit"), [(180, 190, "32,767"), (175, 175, "64 KB")])
def test_a_net_too_large_for_an_avr_is_a_build_error_there(tmp_path, inputs, hidden, limit):
    columns = tuple(examples.number(f"x{n}") for n in range(inputs))
    net = examples.settling(columns, examples.SEVERAL, hidden, feedback=1.0 * (hidden == inputs))
    tj.export.convert(*net, bits=8).write(tmp_path)
    line = ["avr-gcc", "-mmcu=atmega2560", "-c", "net.c"]
    built = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert built.returncode and limit in built.stderr
    subprocess.run(["cc", *STRICT, "-c", "net.c"], cwd=tmp_path, check=True)


def test_on_an_esp8266_every_constant_is_marked_for_flash(tmp_path):
    exported("layered").write(tmp_path)
    reads = {"byte": 8, "word": 16, "dword": 32}
    macros = [f"#define pgm_read_{k}(at) (*(const uint{n}_t *)(at))" for k, n in reads.items()]
    macros.append('#define PROGMEM __attribute__((section(".irom.text")))')
    (tmp_path / "pgmspace.h").write_text("\n".join(macros) + "\n")
    subprocess.run(["cc", "-DESP8266", "-I.", "-c", "net.c"], cwd=tmp_path, check=True)
    sections = subprocess.check_output(["size", "-A", "net.o"], cwd=tmp_path, text=True)
    assert ".irom.text" in sections and ".rodata" not in sections
