"""A saved net on new files. The nets are written by hand, so every answer is known."""

import dataclasses
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import tramjax as tj
from tests.helpers import key, net_of
from tramjax.io.coding.columns import Column
from tramjax.models.calibration import Rates, calibrated_column
from tramjax.models.scores import Predictions, calibration_error, probabilities_of

PRICES = "price;kind\n12,5;cheap\n80;cheap\n1.800;dear\n2.400,5;dear\n3.100;dear\n"


@pytest.fixture
def save(cli):
    """Save as net.npz a net that gives the second class where its first input is above the mean."""

    def save(text, target="kind", **options):
        Path("old.csv").write_text(text)
        table = tj.io.read_table("old.csv", target, **options)
        inputs, outputs = table.task.widths
        net = net_of(np.zeros((outputs,) * 2), np.eye(outputs, inputs), [0] * outputs, outputs)
        tj.io.save("net.npz", net, encoding=table.calibrated(net))

    return save


@pytest.fixture
def predict(cli):
    def predict(text, flags=""):
        Path("new.csv").write_text(text)
        status, out, err = cli(f"predict net.npz new.csv {flags}")
        return pd.read_csv(io.StringIO(out), dtype=str) if status == 0 else None, err

    return predict


@pytest.mark.parametrize(
    ("prices", "kinds"),
    [("2.400 3.100", "dear dear"), ("2.400,5 1,5", "dear cheap"), ("2.5 2400.5", "cheap dear")],
)
def test_a_net_remembers_its_decimal_mark_unless_the_file_shows_another(
    save, predict, prices, kinds
):
    save(PRICES)
    assert predict("\n".join(["price", *prices.split()]))[0].kind.tolist() == kinds.split()


@pytest.mark.parametrize(
    "text", ['price\n10\n""\n2400\n\n20\n\n', "price,note\n10,a\n,\n\n2400,b\n,\n20,c\n,\n"]
)
def test_empty_rows_keep_their_places(save, predict, text):
    save(PRICES)
    answers, err = predict(text)
    assert len(answers) == 5 and answers.kind[::2].tolist() == ["cheap", "dear", "cheap"]
    assert "line 3, column 'price'" in err


def test_an_unseen_level_gets_an_answer_and_a_warning(save, predict):
    save("depth,soil,kind\n1,clay,a\n,sand,b\n9,peat,b\n")
    answers, err = predict("depth,soil\n1,chalk\n,clay\n9,sand\n")
    assert answers.kind.tolist() == ["a", "b", "b"]
    assert err.count("warning") == 1 and "'chalk'" in err


def test_a_net_remembers_that_there_was_no_header(save, predict):
    save("a,1.5,7\nb,9.5,3\na,2,3\n", 1, header=False)
    for text in ("b,9,7\nb,1,3\n", "9,7\n1,3\n"):
        assert predict(text)[0]["1"].tolist() == ["b", "a"]
    assert "must have the 3" in predict("9\n1\n")[1]
    assert "--header" in predict("2,3\n9,7\n")[1]
    assert predict("3,2\n7,9\n", "--header")[0]["1"].tolist() == ["b"]
    assert tj.io.load("net.npz").predict(pd.DataFrame({"3": [1], "2": [9]}))["1"].tolist() == ["b"]
    save(PRICES)
    assert "--no-header" in predict("10\n2400\n")[1]
    assert predict("10\n2400\n", "--no-header")[0].kind.tolist() == ["cheap", "dear"]


def test_columns_pass_through_as_typed_and_names_stay_distinct(save, predict):
    save("a,steps,stable\n0,few,no\n1,many,yes\n", ["steps", "stable"])
    answers, _ = predict("id,a,steps\n007,0,few\n=1+1,1,few\n", "--keep id steps")
    assert list(answers) == ["id", "steps_", "steps", "stable", "stable_", "steps__"]
    assert answers.id.tolist() == ["007", "'=1+1"] and answers.steps.tolist() == ["few", "many"]


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_the_score_is_that_of_the_printed_answers(save, predict):
    save(PRICES)
    truth = ["cheap", "Cheap", "cheap", "dear", "", "free"]
    rows = "".join(f"{p},{k}\n" for p, k in zip([1, 2, 3000, 3000, 5, 6], truth, strict=True))
    answers, err = predict("price,kind\n" + rows, "--probabilities")
    known = [n for n, kind in enumerate(truth) if kind]
    pair = [truth[n].lower() for n in known], answers.kind[known]
    assert f"on 5 known answers: accuracy {metrics.accuracy_score(*pair):.1%}" in err
    assert f"macro F1 {metrics.f1_score(*pair, average='macro'):.3f}" in err
    assert f"balanced accuracy {metrics.balanced_accuracy_score(*pair):.1%}" in err
    assert "the commonest answer gets 60.0%" in err and "only rough" in err
    shares = answers[["p_cheap", "p_dear"]].astype(float)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert (shares.idxmax(axis=1) == "p_" + answers.kind).all()


def test_the_score_of_numbers(save):
    save("x,kind\n1.5,10.5\n2,30\n4,35\n")
    new = pd.DataFrame({"x": [1, 2, 3, 3], "kind": [12, 19, 33, np.nan]})
    saved = tj.io.load("net.npz")
    expected = metrics.r2_score(new.kind[:3], saved.predict(new).kind[:3])
    assert saved.score(new)["kind"]["r2"] == pytest.approx(expected, rel=1e-5)
    with pytest.raises(tj.InputError, match="only classes"):
        saved.predict(new, probabilities=True)


def test_calibration_finds_the_odds_that_made_the_labels():
    random = np.random.default_rng(0)
    fields, offsets = 20 * random.normal(size=(20_000, 3)), np.array([1.0, 0, -1])
    truth = (0.1 * fields + offsets + random.gumbel(size=fields.shape)).argmax(axis=1)
    column = Column(name="y", kind="category", levels=("a", "b", "c"))
    marks = Predictions(column=column, predicted=truth, truth=truth, fields=fields)
    found = calibrated_column(marks, Rates(np.bincount(truth) / len(truth)))
    assert found.sharpness == pytest.approx(0.1, rel=0.03)
    np.testing.assert_allclose(found.offsets, offsets, atol=0.06)
    lone, weights = fields[:, :1], random.uniform(size=len(truth))
    bits = dataclasses.replace(marks, truth=(truth == 0) * 1, fields=lone, weights=weights)
    found = calibrated_column(bits, Rates(np.bincount(bits.truth, weights) / weights.sum()))
    logistic = LogisticRegression().fit(lone, bits.truth, weights)
    np.testing.assert_allclose(
        probabilities_of(lone, found), logistic.predict_proba(lone), atol=2e-3
    )


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    chances = np.array([[0.95, 0.05]] * 4 + [[0.45, 0.55]] * 2)
    truth = np.array([0, 0, 0, 1, 1, 1])
    assert calibration_error(chances, truth) == pytest.approx((4 * 0.2 + 2 * 0.45) / 6)


def test_a_net_saved_without_an_encoding_takes_numbers_as_they_are(predict):
    tj.io.save("net.npz", net_of([[0]], [[1]], [-4]))
    assert predict("x0\n5.0\n3.5\n")[0].y.tolist() == ["1", "-1"]
    assert "integers 0 and 1" in predict("x0\n0\n1\n")[1]
    assert tj.io.load("net.npz").encoding.symbols() == {"-1": [-1], "1": [1]}


def test_uneven_sequences_are_not_padded_to_the_longest(tmp_path, monkeypatch):
    net = tj.nets.SequenceNet.random(
        key(), inputs=1, hidden=2, outputs=1, head=tj.nets.Head("each step", real=True), start=-1.0
    )
    tj.io.save(tmp_path / "net.npz", net)
    ids = np.repeat(np.arange(301), [3] * 300 + [400])
    x = np.random.default_rng(0).normal(size=len(ids))
    table = pd.DataFrame({"id": ids, "time": np.arange(len(ids)), "x0": x})
    run, sizes = tj.nets.SequenceNet.predict, []
    monkeypatch.setattr(
        tj.nets.SequenceNet, "predict", lambda net, x, key: sizes.append(x.size) or run(net, x)
    )
    answers = tj.io.load(tmp_path / "net.npz").predict(table.sample(frac=1, random_state=0))
    assert sum(sizes) == len(ids)
    short, long = run(net, x[:900].reshape(300, 3, 1)), run(net, x[900:].reshape(1, 400, 1))
    expected = np.concatenate([short.scores.ravel(), long.scores.ravel()])
    np.testing.assert_allclose(answers.y.sort_index(), expected, atol=1e-6)
