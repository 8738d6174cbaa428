import json
from pathlib import Path

import pandas as pd
import pytest

import tramjax as tj

FIXTURES = Path(__file__).parents[1] / "io" / "fixtures"
FRUIT = FIXTURES / "fruit.csv"


def export(name, *flags):
    return ["export", str(FIXTURES / f"{name}-v1.npz"), "--out", "out", *map(str, flags)]


def test_the_report_gives_the_scores_before_and_after(cli):
    status, out, _ = cli(export("binary", "--to", "c", "--bits", 2, "--test", FRUIT, "--json"))
    saved, summary = tj.io.load(FIXTURES / "binary-v1.npz"), json.loads(out)
    before = saved.predict(FRUIT)[["kind", "stable"]]
    after = tj.export.convert(saved.net, saved.encoding, bits=2).predict(FRUIT)[["kind", "stable"]]
    assert (status, summary["bits"], summary["test"]["before"]) == (0, 2, saved.score(FRUIT))
    assert summary["test"]["changed"] == (before != after).any(axis=1).mean()
    assert (
        summary["test"]["after"]["kind"]["accuracy"]
        == (after.kind == pd.read_csv(FRUIT).kind).mean()
    )


def test_a_folders_other_files_are_left_alone(cli):
    Path("out").mkdir()
    for name in ("main.c", "README.md", "notes.txt"):
        Path("out", name).write_text("mine")
    for _ in range(2):
        status, out, _ = cli(export("sequence", "--to", "c"))
        assert status == 0
    assert "proved equal" in out
    assert {Path("out", n).read_text() for n in ("main.c", "README.md", "notes.txt")} == {"mine"}
    assert "net.c net_main.c" in Path("out/net_README.md").read_text()


def test_an_export_replaces_an_earlier_one(cli):
    cli(export("sequence", "--to", "c"))
    cli(export("sequence", "--to", "c", "--prefix", "door"))
    assert "door_step" in Path("out/main.c").read_text()


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("continuous", ["--to", "c"], "only nets of sign neurons"),
        ("boltzmann", ["--to", "c"], "only nets of sign neurons"),
        ("trace", ["--to", "c"], "only nets of sign neurons"),
        ("binary", ["--to", "verilog"], "export it with --to c"),
        ("binary", ["--to", "c", "--bits", 1], "bits must be from 2 to 16"),
        ("binary", ["--to", "c", "--prefix", "a-b"], "can't begin a name"),
        ("binary", ["--to", "c", "--out", FRUIT], "name a folder"),
        ("binary", ["--to", "c", "--test", "absent.csv"], "there is no file"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(name, flags, cause, cli):
    status, _, err = cli(export(name, *flags))
    assert status == 2
    assert cause in err
    assert not Path("out").exists()
