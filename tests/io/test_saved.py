import json
import zipfile
from pathlib import Path

import flax.linen as nn
import numpy as np
import pandas as pd
import pytest

import tramjax as tj
from tests.helpers import assert_same, key

FIXTURES = Path(__file__).parent / "fixtures"
NET = tj.nets.random_net(key(), inputs=2, hidden=3, outputs=1, horizon=5)


def test_round_trip(tmp_path):
    tj.io.save(tmp_path / "net", NET, seed=7, configuration={"rate": np.float32(0.5)})
    saved = tj.io.load(tmp_path / "net")
    assert_same(saved.net, NET)
    assert (saved.net.horizon, saved.seed, saved.configuration) == (5, 7, {"rate": 0.5})


@pytest.mark.parametrize("kind", ["binary", "continuous", "boltzmann"])
def test_format_version_1_still_predicts(kind):
    answers = tj.io.load(FIXTURES / f"{kind}-v1.npz").predict(FIXTURES / "fruit.csv")
    assert answers.kind.tolist() == pd.read_csv(FIXTURES / "fruit.csv").kind.tolist()


def test_a_version_1_sequence_net_is_still_proved_right():
    net = tj.io.load(FIXTURES / "sequence-v1.npz").net
    assert tj.analysis.prove(net, tj.tasks.automaton("tomita4")).proved


def test_a_version_1_regression_still_predicts():
    answers = tj.io.load(FIXTURES / "regression-v1.npz").predict(FIXTURES / "fruit.csv")
    np.testing.assert_allclose(answers["size"], pd.read_csv(FIXTURES / "fruit.csv")["size"], atol=1)


@pytest.mark.parametrize(
    "name",
    [f"{name}-v2" for name in ("table", "clipped", "steps", "series", "rival", "cell")]
    + [f"{name}-v3" for name in ("table", "steps", "series", "strings")]
    + ["steps-v4", "frames-v4"],
)
@pytest.mark.filterwarnings("ignore:nothing was held out")
def test_later_versions_still_answer_as_they_did(name):
    """Each CSV file has rows to answer, and beside them the probability that the net first gave."""
    cell = nn.GRUCell(3) if name == "cell-v2" else None
    saved, rows = tj.io.load(FIXTURES / f"{name}.npz", cell), FIXTURES / f"{name}.csv"
    found = saved.predict(rows, probabilities=True).p_oak
    np.testing.assert_allclose(found, pd.read_csv(rows).chance.dropna(), atol=1e-3)


@pytest.mark.parametrize("name", ["tanh-v3", "rate-v3", "elman-v3"])
def test_the_three_tanh_rnns_of_version_3_are_one_and_answer_as_they_did(name, tmp_path):
    rows, net = pd.read_csv(FIXTURES / f"{name}.csv"), tj.io.load(FIXTURES / f"{name}.npz").net
    assert isinstance(net, tj.nets.RateNet)
    np.testing.assert_allclose(
        net.predict(rows[["x0", "x1"]]).scores, rows[["y0", "y1"]], atol=1e-5
    )
    tj.io.save(tmp_path / "again.npz", net)
    assert_same(tj.io.load(tmp_path / "again.npz").net, net)


@pytest.mark.parametrize("name", ["forecast-gru-v3", "forecast-linear-v3", "forecast-v4"])
def test_a_forecast_still_goes_on_as_it_did(name):
    wanted = pd.read_csv(FIXTURES / f"{name}.csv", parse_dates=["month"])
    found = tj.io.load(FIXTURES / f"{name}.npz").predict(FIXTURES / "sold.csv", ahead=8)
    assert found.month.tolist() == wanted.month.tolist()
    np.testing.assert_allclose(found.sold, wanted.sold, rtol=1e-4)


@pytest.mark.parametrize(
    ("meta", "arrays", "cause"),
    [
        ({"format_version": 99}, {}, "upgrade tramjax"),
        ({"kind": "other"}, {}, "import the class"),
        ({"seed": "seven"}, {}, "its seed is 'seven'"),
        (
            {
                "columns": {
                    "layout": "rows",
                    "inputs": [],
                    "targets": [{"name": "y", "kind": "bit", "levels": []}],
                }
            },
            {},
            "no sense",
        ),
        ({"outputs": 2}, {}, "the head is for|columns don't match"),
        ({}, {"bias": np.zeros(9)}, "shapes"),
        ({}, {"bias": np.full(4, np.nan)}, "NaN"),
        ({}, {"bias": np.array([{}] * 4)}, "damaged"),
    ],
)
def test_altered_files(tmp_path, meta, arrays, cause):
    path = tmp_path / "net.npz"
    tj.io.save(path, NET)
    with np.load(path) as file:
        contents = dict(file)
    np.savez(
        path, **contents | arrays | {"meta": json.dumps(json.loads(str(contents["meta"])) | meta)}
    )
    with pytest.raises(tj.InputError, match=cause):
        tj.io.load(path)


def test_a_file_cut_anywhere_is_refused(tmp_path):
    whole = (FIXTURES / "binary-v1.npz").read_bytes()
    for size in range(0, len(whole), 211):
        (tmp_path / "cut.npz").write_bytes(whole[:size])
        with pytest.raises(tj.InputError, match="damaged"):
            tj.io.load(tmp_path / "cut.npz")


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(file, **_):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    tj.io.save(tmp_path / "net.npz", NET)
    old = (tmp_path / "net.npz").read_bytes()
    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(tj.InputError, match="No space left"):
        tj.io.save(tmp_path / "net.npz", NET)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [old]


@pytest.mark.parametrize("shape", ["(-4,)", "(4,", "(4,), 'x"])
def test_an_array_with_a_bad_header(tmp_path, shape):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}, }}\n".encode()
    with zipfile.ZipFile(tmp_path / "net.npz", "w") as archive:
        archive.writestr("bias.npy", b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header)
    with pytest.raises(tj.InputError, match="damaged"):
        tj.io.load(tmp_path / "net.npz")


def test_no_name_and_a_protected_file_are_refused_before_training(cli):
    Path("net.npz").write_text("old")
    Path("net.npz").chmod(0o444)
    for out, cause in (("", "empty"), ("net.npz", "write-protected")):
        status, printed, err = cli(["train", "parity", "--out", out])
        assert (status, printed) == (2, "") and cause in err
    assert Path("net.npz").read_text() == "old"


def test_a_users_other_file_is_never_replaced_and_a_private_net_stays_private(cli):
    Path("keep.csv").write_text("a,b\n1,2\n")
    status, printed, _ = cli("train parity --out keep.csv")
    assert (status, printed, Path("keep.csv").read_text()) == (2, "", "a,b\n1,2\n")
    with pytest.raises(tj.InputError):
        tj.io.save("keep.csv", NET)
    tj.io.save("net.npz", NET)
    Path("net.npz").chmod(0o600)
    tj.io.save("net.npz", NET)
    assert Path("net.npz").stat().st_mode & 0o777 == 0o600


def test_a_net_of_strings_keeps_its_alphabet(tmp_path):
    """Its one neuron is on after a `b`, and the output copies it."""
    head = tj.tasks.strings(["ab", "ba"], [True, False]).head
    weights = {"recurrent": [[0, 0], [1, 0]], "input": [[0, 1], [0, 0]], "bias": [0, 0]}
    arrays = {name: np.float32(value) for name, value in (weights | {"start": [-1, -1]}).items()}
    tj.io.save(tmp_path / "net.npz", tj.nets.SequenceNet(**arrays, outputs=1, head=head))
    answers = tj.io.load(tmp_path / "net.npz").predict(pd.DataFrame({"string": ["aab", "bba"]}))
    assert answers.label.tolist() == [1, 0] and answers.steps.tolist() == [3, 3]


def test_a_net_with_an_output_for_each_of_two_classes_is_saved(tmp_path):
    head, x = tj.nets.Head("each step", (2,)), np.random.default_rng(0).normal(size=(30, 1))
    net = tj.nets.RateNet.random(key(), inputs=1, hidden=3, outputs=2, head=head)
    tj.io.save(tmp_path / "net.npz", net)
    found = tj.io.load(tmp_path / "net.npz").predict(pd.DataFrame({"x0": x[:, 0]})).y
    assert found.astype(int).tolist() == net.predict(x).scores.argmax(axis=1).tolist()
