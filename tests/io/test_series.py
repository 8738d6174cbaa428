"""Files of series, and a saved net on them."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tramjax as tj
from tests.helpers import assert_same

UCR = "up\t1\tNaN\t3\t6\ndown\t-2\t-4\tNaN\tNaN\n?\t9\t9\t9\t9\n"
TS = "# a note\n@problemName p\n@classLabel true up down\n@data\n1,?,3,6:up\n-2,-4:down\n"
LONG = "run,t,v,way\nb,2,,\nb,1,1,up\na,7,-2,down\nb,3,3,UP\na,9,-4,\nb,10,6,\n"
WIDE = "a,b,c,d,way\n1,,3,6,up\n-2,-4,,,down\n"
BY_STEP = {"target": "way", "id": "run", "time": "t"}
FORMS = [
    (UCR, {}),
    (UCR.replace("\t", ","), {}),
    ("  " + UCR.replace("\t", "  ").replace("\n", "\r\n"), {}),
    (UCR.replace("\t", ";").replace("3", "3,0"), {"decimal": ","}),
    (TS, {}),
    (TS.replace("-2,-4", "(2024-01-01 10:00,-2),(2024-01-01 10:01,-4)"), {}),
    (LONG, BY_STEP),
    (WIDE, {"target": "way"}),
]


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "series.txt").write_bytes(text.encode())
        return tj.io.read_series(tmp_path / "series.txt", **options)

    return read


@pytest.mark.parametrize(("text", "options"), FORMS)
def test_every_form_gives_standardised_series_with_gaps_filled(read, text, options):
    table, known = read(text, **options), np.array([1, 3, 6, -2, -4])
    coded = (np.array([1, 1, 3, 6, -2, -4]) - known.mean()) / known.std()
    np.testing.assert_allclose(table.task.inputs.ravel()[:6], coded, rtol=1e-6)
    assert table.task.lengths.tolist() == [4, 2] and table.task.targets.ravel().tolist() == [1, -1]
    assert table.encoding.targets[0].levels == ("down", "up")


def test_channels_may_end_early(read):
    two = read(TS.replace(":up", ":0,2:up").replace(":down", ":4,2:down"))
    second = np.asarray(two.task.inputs)[:, :, 1] * 2**0.5 + 2
    np.testing.assert_allclose([*second[0], *second[1, :2]], [0, 2, 2, 2, 4, 2], atol=1e-6)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("\n", {}, "empty"),
        (WIDE, {}, "line 1: 'b' is not a number.*--target"),
        (UCR.replace("-4", "inf"), {}, "line 2.*infinite"),
        (UCR.replace("-4", "1,250"), {}, "line 2.*--decimal"),
        ("0.5,2,1\n0.7,3,0\n0.9,1,1\n", {}, "line 1.*begin with its label"),
        (UCR + "up\tNaN\n", {}, "line 4 has no numbers"),
        (TS.replace(":down", ""), {}, "line 6 must end in a colon"),
        (TS.replace(":down", ":1,2:down"), {}, "line 6 has 2 channels"),
        (TS.replace("@classLabel true up down", "@targetLabel true"), {}, "needs a class"),
        (LONG.replace("UP", "down"), BY_STEP, "line 5.*differs from the label"),
        (LONG.replace("b,3,3", "b,3,x"), BY_STEP, "line 5.*--ignore 'v'"),
        (LONG, {"id": "run", "time": "t"}, "needs a --target"),
        (WIDE.replace("a,", "id,"), {"target": "way"}, "--ignore 'id'"),
    ],
)
def test_bad_files(read, text, options, cause):
    with pytest.raises(tj.InputError, match=cause):
        read(text, **options)


MEAN_SIGN = tj.nets.SeriesNet(
    input=np.ones((1, 1, 1), np.float32),
    bias=np.zeros(1, np.float32),
    readout=np.ones((1, 1, 1), np.float32),
    offset=np.zeros(1, np.float32),
    spacings=(1,),
)
"""It gives the second class to a series that lies mostly above the mean."""


@pytest.mark.parametrize(("text", "options"), [FORMS[4], *FORMS[-2:]])
def test_predict_gives_a_row_for_each_series(read, cli, text, options):
    tj.io.save("net.npz", MEAN_SIGN, encoding=read(text, **options).calibrated(MEAN_SIGN))
    _, out, err = cli("predict net.npz series.txt --probabilities")
    answers = pd.read_csv(io.StringIO(out))
    assert answers[options.get("target", "label")].tolist() == ["up", "down"]
    assert (answers.p_up > 0.5).tolist() == [
        True,
        False,
    ] and "2 known answers: accuracy 100.0%" in err
    assert ("run" in answers) == ("id" in options)


def test_a_first_value_is_never_taken_for_a_label(read, tmp_path):
    tj.io.save(tmp_path / "net.npz", MEAN_SIGN, encoding=read("1,5,6\n0,-5,-6\n").encoding)
    saved, new = tj.io.load(tmp_path / "net.npz"), tmp_path / "new.txt"
    new.write_text("1,5\n")
    assert saved.predict(new).steps.tolist() == [2] and saved.score(new) == {}
    new.write_text("4.5,5,6\n")
    with pytest.raises(tj.InputError, match="begin each line with its label"):
        saved.predict(new)


def test_very_uneven_series_keep_their_order(tmp_path):
    tj.io.save(tmp_path / "net.npz", MEAN_SIGN)
    signs, lengths = np.random.default_rng(0).choice([-1, 1], 200), np.full(200, 2)
    lengths[77] = 500
    lines = ("?" + f",{sign}" * length for sign, length in zip(signs, lengths, strict=True))
    (tmp_path / "new.txt").write_text("\n".join(lines))
    answers = tj.io.load(tmp_path / "net.npz").predict(tmp_path / "new.txt")
    assert_same([answers.label.to_numpy(), answers.steps.to_numpy()], [signs > 0, lengths])


def test_train_series_and_the_hint_in_train_sequence(cli):
    run, t = np.divmod(np.arange(16 * 12), 12)
    noise = np.random.default_rng(0).normal(0, 0.1, len(t))
    way = np.where(run % 2, "up", "down")
    log = pd.DataFrame({"run": run, "t": t, "v": (run % 2 - 0.5) * (t - 6) + noise, "way": way})
    log.to_csv("log.csv", index=False)
    flags = "log.csv --id run --time t --target way"
    status, out, _ = cli(f"train series {flags} --hidden 4 --json --out net.npz --plot p.png")
    assert status == 0 and json.loads(out)["scores"]["way"]["accuracy"] == 1
    assert Path("p.png").exists() and (tj.io.load("net.npz").predict(log).way == way[::12]).all()
    assert "`tramjax train series`" in " ".join(
        cli(f"train sequence {flags} --rule none")[2].split()
    )
    log.assign(way=np.where(t > 5, "up", way)).to_csv("log.csv", index=False)
    assert "`tramjax train series`" not in cli(f"train sequence {flags} --rule none")[2]
