"""Every command, on small files of many shapes, gives a result or a message: never a traceback."""

import pytest

import tramjax as tj
from tests.io.shapes import generated

QUICK = "--hidden 2 --iterations 1 --validation 0.3 --out n.npz"
LINES = {
    "table": f"train table a.csv --target y --test a.csv {QUICK}",
    "log": f"train sequence a.csv b.csv --target y {QUICK}",
    "series": "train series a.csv --target y --id {0} --time {1} " + QUICK,
    "forecast": "train forecast a.csv --hidden 2 --out n.npz",
    "motion": "trace fit a.csv --motion --hidden 2 --epochs 1 --test a.csv --out n.npz",
}


class Reached(Exception):
    """The command has read its file, and would now train."""


def saved(form, seed):
    table = generated(form, seed)
    table.to_csv("a.csv", index=False)
    table[: len(table) // 2 + 1].to_csv("b.csv", index=False)
    return [word.format(*table) for word in LINES[form].split()]


def run(cli, words):
    status, _, err = cli(words)
    assert status == 0 or (status == 2 and err.splitlines()[-1].startswith("error: ")), words
    return status


@pytest.mark.parametrize("form", LINES)
def test_reading_ends_in_training_or_in_a_message(cli, monkeypatch, form):
    def stop(*_, **__):
        raise Reached

    monkeypatch.setattr("tramjax.models.fitting.train_seeds", stop)
    monkeypatch.setattr("tramjax.models.forecasting._solve", stop)
    monkeypatch.setattr("tramjax.models.selection._trained", stop)
    monkeypatch.setattr(tj, "train_seeds", stop)
    reached = 0
    for seed in range(40):
        try:
            run(cli, saved(form, seed))
        except Reached:
            reached += 1
    assert reached >= 10


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 105))
@pytest.mark.parametrize("form", LINES)
def test_training_and_what_follows_it_end_in_a_result_or_a_message(cli, form, seed):
    if run(cli, saved(form, seed)) == 0:
        again = "trace draw n.npz" if form == "motion" else "predict n.npz a.csv"
        assert run(cli, again.split()) == 0
        run(cli, ["export", "n.npz", "--to", "c", "--out", "c", "--test", "b.csv"])
        run(cli, ["analyse", "n.npz"])
