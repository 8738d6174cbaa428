import csv
import io
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tramjax as tj
from tests.export.examples import HOSTILE, KINDS, exported
from tramjax.export import c, samples

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler, cc")
STRICT = "-std=c99 -pedantic -Wall -Wextra -Wconversion -Wshadow -Werror".split()  # noqa: SIM905
SANITIZED = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The folder of a kind's export, with the programs `example` and `scores` in it."""
    root = tmp_path_factory.mktemp("c")

    def build(kind):
        folder, layout = root / kind, exported(kind).encoding.layout
        if not folder.exists():
            exported(kind).write(folder, prefix="my")
            scores = [Path(__file__).with_name("scores.c"), "-I.", f"-D{layout.upper()}"]
            for arguments in (
                ["-c", "net.c"],
                ["net.o", "main.c", "-o", "example"],
                ["net.o", *scores, "-o", "scores"],
            ):
                subprocess.run(["cc", *STRICT, *SANITIZED, *arguments], cwd=folder, check=True)
        return folder

    return build


def run(program, text):
    return subprocess.run([program], input=text, capture_output=True, encoding="utf-8")


@pytest.mark.parametrize("kind", KINDS)
def test_the_c_gives_the_librarys_scores_bit_for_bit(kind, built):
    net, coding = exported(kind).net, exported(kind).encoding
    random, cases = np.random.default_rng(1), []
    limits = np.iinfo(np.int8 if net.takes_bits else np.int16)
    for count, raw in enumerate(samples.random_rows(coding, (40, 40))):
        x = net.coded(samples.coded(coding, raw[: 1 if coding.layout == "rows" else count + 1]))
        is_extreme = count % 2 and coding.layout != "strings"
        cases.append(random.choice([limits.min, limits.max], x.shape) if is_extreme else x)
    text = "\n".join(" ".join(map(str, [len(x), *x.ravel()])) for x in cases)
    done = run(built(kind) / "scores", text)
    assert (done.returncode, done.stderr) == (0, "")
    size = 0 if coding.layout == "rows" else c.program(net).state_bytes
    for line, said in zip(done.stdout.splitlines(), map(net.run, cases), strict=True):
        last = [*np.atleast_2d(said.scores)[-1], said.stable.ravel()[-1], size]
        assert list(map(int, line.split())) == last


@pytest.mark.parametrize("kind", KINDS)
def test_the_example_passes_its_test_vectors(kind, built):
    folder = built(kind)
    done = run(folder / "example", (folder / "net_test_input.txt").read_text("utf-8"))
    assert done.returncode == 0
    assert done.stdout == (folder / "net_test_output.txt").read_text("utf-8")


def test_the_kinds_cover_every_form_of_code():
    programs = [c.program(exported(kind).net) for kind in KINDS]
    assert {p.template for p in programs} == {"settling", "layered", "sequence", "series"}
    assert {p.weights.type for p in programs if p.weights} == {"uint8_t", "int8_t", "int16_t"}
    assert {c.sum_bits(exported(kind).net) for kind in KINDS} == {32, 64}


UNTIDY = """\
12.5,ÉCLAIR,45%,yes,3
 NA ," Oak,  RED",3.1e1%,0,-20
,7.0,0,TRUE,1e3
1e9,n/a,60 %,1.0,10
-4,birch,52%,7,?
"8",,20%,maybe,+.5
"""


@pytest.mark.filterwarnings("ignore::tramjax.InputWarning")
@pytest.mark.parametrize("kind", ["layered", "layered, real"])
def test_the_example_codes_raw_values_as_predict_does(kind, built, tmp_path):
    (tmp_path / "new.csv").write_text("size,wood,share,dry,raw\n" + UNTIDY, "utf-8")
    wanted = exported(kind).predict(tmp_path / "new.csv").drop(columns=["stable", "steps"])
    done = run(built(kind) / "example", "\ufeff" + UNTIDY.replace("\n", "\r\n"))
    if kind == "layered":
        assert done.stdout.splitlines() == wanted[HOSTILE[1]].tolist()
    else:
        said = np.array(list(csv.reader(io.StringIO(done.stdout))), float)
        np.testing.assert_allclose(said, wanted, rtol=1e-8)
    assert "line 5, column 'wood': 'birch' was not seen" in done.stderr
    assert "line 3, column 'raw': '1e3' is out of range" in done.stderr


def test_labels_reach_the_program_byte_for_byte(built):
    program = (built("characters") / "example").read_bytes()
    assert all(label.encode() + b"\0" in program for label in HOSTILE)


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        ("layered", "1;7;4%;1;2", "line 1: the line must have 5 values"),
        ("layered", "1,7,4%,1,2\n0x10,7,4%,1,2", "line 2, column 'size': '0x10' is not a plain"),
        ("layered", "1,7,45,1,2", "has no percent sign"),
        ("layered", '1,"7,4%,1,2', "quote is not closed"),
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
    for kind in ("settling numbers", "characters", "series"):
        exported(kind).write(tmp_path)
        subprocess.run(["cc", "-O2", "-ffreestanding", "-c", "net.c"], cwd=tmp_path, check=True)
        symbols = subprocess.check_output(["nm", "net.o"], cwd=tmp_path, text=True).splitlines()
        assert {line.split()[-2].lower() for line in symbols} <= {"t", "r", "s"}


def test_columns_come_in_the_training_files_order():
    coding = exported("layered").encoding
    shuffled = tj.io.Encoding(**vars(coding) | {"order": ("raw", "dry", "share", "wood", "size")})
    assert [field.first for field in c.example.columns(shuffled)] == [8, 7, 6, 2, 0]
