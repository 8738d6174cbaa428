import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tramjax as tj


def test_train_prove_and_refute(cli):
    status, out, _ = cli("train sequence --language tomita4 --seeds 2 --json --out n.npz")
    assert status == 0 and json.loads(out)["exact"] == 1
    out = cli("analyse n.npz --plot a.png")[1]
    assert "has 4 states" in out and "proved: it agrees with tomita4" in out
    Path("all.json").write_text('{"transitions": [[0, 0]], "accepting": [0]}')
    assert "differs from all.json after 0 0 0" in cli("analyse n.npz --against all.json")[1]


def test_a_shuffled_file_of_unequal_sequences(cli):
    random, rows = np.random.default_rng(0), []
    for run in range(15):
        doors = random.choice(["open", "shut"], random.integers(3, 12))
        was = ["", *np.where(doors[:-1] == "open", "yes", "no")]
        rows += zip([f"run {run}"] * 12, range(5, 17), doors, was, strict=False)
    table = pd.DataFrame(rows, columns=["run", "t", "door", "was"]).sample(frac=1, random_state=0)
    table.to_csv("log.csv", index=False)
    assert cli("train sequence log.csv --id run --time t --target was --out n.npz")[0] == 0
    answers = pd.read_csv(io.StringIO(cli("predict n.npz log.csv")[1]))
    known = (table.was != "").to_numpy()
    assert answers.was[known].tolist() == table.was[known].tolist()
    assert answers.steps.tolist() == (table.t - 4).tolist()
    pd.concat([table, table[:1]]).to_csv("log.csv", index=False)
    assert "comes twice" in cli("predict n.npz log.csv")[2]


@pytest.mark.slow
def test_a_whole_number_target_is_a_class_unless_overruled(cli):
    x = np.random.default_rng(0).uniform(0, 9, 300)
    pd.DataFrame({"x": x, "floor": 100 + x.astype(int)}).to_csv("t.csv", index=False)
    line = "train table t.csv --target floor --hidden 16 --iterations 20 --out n.npz"
    assert "--number" in cli(line)[2]
    assert cli(f"{line} --number floor")[0] == 0
    answers = pd.read_csv(io.StringIO(cli("predict n.npz t.csv")[1]))
    assert answers.floor.nunique() > 9 and abs(answers.floor - 100 - x.astype(int)).mean() < 0.4


def test_the_attractors_of_a_parity_net(cli):
    cli("train parity --inputs 2 --out n.npz")
    found = pd.DataFrame(json.loads(cli("analyse n.npz --json --plot b.png")[1])["attractors"])
    assert found[found.from_start].outputs.tolist() == ["+", "-", "-", "+"]


@pytest.mark.slow
def test_a_sensor_log_is_learnt_scored_and_drawn(cli):
    for seed in (0, 1):
        signal, labels = tj.tasks.activity_log(20_000, seed)
        pd.DataFrame(signal).add_prefix("x").assign(y=labels).to_csv(f"{seed}.csv", index=False)
    line = "train sequence 0.csv --target y --hidden 16 --set shown=1600 --out n.npz --plot a.png"
    status, out, _ = cli(line)
    assert status == 0 and "macro F1" in out and "changes" in out
    status, out, _ = cli("predict n.npz 1.csv --probabilities --plot b.png")
    answers = pd.read_csv(io.StringIO(out))
    right, sure = answers.y == labels, answers.filter(like="p_").max(axis=1)
    assert right.mean() > 0.8 and abs(sure.mean() - right.mean()) < 0.05
    assert Path("a.png").exists() and Path("b.png").exists()


@pytest.mark.slow
def test_a_recording_of_each_class_gives_a_net(cli):
    for name, size in (("quiet", 1), ("loud", 9)):
        shake = np.random.default_rng(size).normal(0, size, 400)
        pd.DataFrame({"shake": shake, "y": name}).to_csv(f"{name}.csv", index=False)
    line = "train sequence quiet.csv loud.csv --target y --hidden 4 --iterations 1 --out net.npz"
    status, _, err = cli(line)
    assert status == 0 and "2 recordings" in err
    assert tj.io.load("net.npz").encoding.targets[0].levels == ("loud", "quiet")
