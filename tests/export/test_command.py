import errno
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
    names = ("main.c", "README.md", "notes.txt", "library.properties")
    for name in names:
        Path("out", name).write_text("mine")
    for _ in range(2):
        status, out, _ = cli(export("sequence", "--to", "c"))
        assert status == 0
    assert "proved equal" in out
    assert {Path("out", n).read_text() for n in names} == {"mine"}
    assert "net.c net_main.c" in Path("out/net_README.md").read_text()


def contents():
    return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


@pytest.mark.parametrize("to", ["c", "verilog"])
def test_an_export_replaces_its_own_files_and_keeps_another_prefixs(to, cli):
    assert cli(export("sequence", "--to", to, "--prefix", "door"))[0] == 0
    doors = contents()
    for prefix in ("net", "lamp", "net", "door"):
        assert cli(export("sequence", "--to", to, "--prefix", prefix))[0] == 0
    assert doors.items() < contents().items()


@pytest.mark.parametrize("name", ["net.c", "net.h", "net_test_input.txt"])
def test_a_users_own_file_is_never_replaced(name, cli):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    status, _, err = cli(export("sequence", "--to", "c"))
    assert (status, contents()) == (2, {Path("out", name): b"mine"})
    assert "choose another --prefix" in err


def test_a_net_h_that_has_another_prefix_is_kept_for_that_prefix(cli):
    cli(export("sequence", "--to", "c", "--prefix", "door"))
    Path("out/door_net.h").rename("out/net.h")
    assert cli(export("sequence", "--to", "c"))[0] == 2
    assert cli(export("binary", "--to", "c", "--prefix", "door"))[0] == 0
    assert "door_run" in Path("out/net.h").read_text()


def test_a_full_disk_leaves_the_earlier_export_whole(cli, monkeypatch):
    cli(export("sequence", "--to", "c"))
    before, write = contents(), Path.write_text

    def until_full(path, text, **options):
        if path.suffix == ".txt":
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, text, **options)

    monkeypatch.setattr(Path, "write_text", until_full)
    status, _, err = cli(export("binary", "--to", "c"))
    assert (status, contents()) == (2, before)
    assert "No space" in err


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("continuous", ["--to", "c"], "only nets of sign neurons"),
        ("trace", ["--to", "c"], "only nets of sign neurons"),
        ("boltzmann", ["--to", "c"], "only nets of sign neurons"),
        ("binary", ["--to", "verilog"], "export it with --to c"),
        ("binary", ["--to", "c", "--learn"], "only a leaky net"),
        ("binary", ["--to", "c", "--spare", 2], "needs --learn"),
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
