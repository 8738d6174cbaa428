import errno
import functools
import json
import signal
from pathlib import Path

import jax
import pandas as pd
import pytest

import tramjax as tj
from tests.helpers import compilations
from tramjax.sweeps import runner
from tramjax.sweeps.grids import fingerprint

TIMES = ["compile_seconds", "run_seconds"]
JOLT = 0.5


class Jolt(tj.rules.Rule):
    def init(self, key, task, net=None):
        return tj.nets.random_net(key, inputs=2, hidden=0, outputs=1)

    def step(self, key, net, task):
        return net.replace(bias=net.bias + JOLT), tj.rules.Cost(presentations=4)


class Broken(Jolt):
    def step(self, key, net, task):
        raise ZeroDivisionError("a fault")


def cells(**changes):
    usual = {
        "tasks": [{"name": "parity", "inputs": 2}],
        "rules": [{"name": "chir", "restart_after": [3, 5]}],
        "seeds": 5,
    }
    return tj.sweeps.grid(**usual | changes)


def test_rows_are_single_runs_whatever_the_blocks_and_the_batching(tmp_path, monkeypatch):
    table = tj.sweeps.run(cells(seed=3), tmp_path / "a")
    alone = tj.train(jax.random.key(7), tj.tasks.parity(2), tj.rules.Chir(restart_after=5))
    last = table.iloc[-1]
    assert (last.seed, last.rule_restart_after, last.jax_version) == (7, 5, jax.__version__)
    assert (last.iterations, last.presentations) == (alone.iterations, alone.cost.presentations)
    monkeypatch.setattr(runner, "BLOCK_SEEDS", 3)
    other = tj.sweeps.run(cells(seed=3), tmp_path / "b", execution="lock-step")
    pd.testing.assert_frame_equal(table.drop(columns=TIMES), other.drop(columns=TIMES))
    pd.testing.assert_frame_equal(table, pd.read_csv(tmp_path / "a" / "results.csv"))


def test_a_second_run_does_only_what_is_new(tmp_path):
    first = tj.sweeps.run(cells(), tmp_path)
    second = tj.sweeps.run(cells(rules=[{"name": "chir", "restart_after": [5, 7]}]), tmp_path)
    assert second.run_seconds[0] == first.run_seconds[5] != second.run_seconds[5]
    assert len(tj.sweeps.load(tmp_path)) == 15


def test_every_change_gives_a_new_fingerprint(tmp_path, monkeypatch):
    def of(**changes):
        return fingerprint(cells(**changes)[0])

    def of_table(text):
        (tmp_path / "t.csv").write_text(f"a,y\n{text}")
        return of(tasks=[{"name": "table", "file": tmp_path / "t.csv", "target": ["y"]}])

    teacher = {"name": "teacher", "inputs": 3, "hidden": 2}
    names = [of(), of(budget={"iterations": 9}), of(rules=["rbp"]), of(rules=[Jolt])]
    names += [of(tasks=[teacher]), of(tasks=[teacher | {"horizon": 5}])]
    names += [of_table("0,1\n1,0"), of_table("0,0\n1,1")]
    assert [of(), of(rules=[Jolt])] == [names[0], names[3]]
    monkeypatch.setitem(globals(), "JOLT", 0.25)
    monkeypatch.setitem(tj.rules.defaults.LOGIC["rbp"], "rate", 0.123)
    tj.training.driver._train.clear_cache()
    names += [of(rules=[Jolt]), of(rules=["rbp"])]
    assert len(set(names)) == len(names)


@pytest.mark.slow
def test_a_failing_cell_is_recorded_and_the_others_go_on(tmp_path):
    grid = cells(rules=[Broken, "fit", Jolt], seeds=2, budget={"iterations": 3})
    table = tj.sweeps.run(grid, tmp_path)
    assert table.status.tolist() == ["failed"] * 4 + ["out_of_budget"] * 2
    line = Broken.step.__code__.co_firstlineno + 1
    assert table.failure[0] == f"ZeroDivisionError: a fault (test_sweeps.py, line {line})"
    assert "can't learn" in table.failure[2]
    assert len(tj.sweeps.load(tmp_path)) == 2


def test_a_full_disk_loses_no_finished_cell(tmp_path, monkeypatch):
    write = Path.write_text

    def until_full(path, text, **more):
        if list(tmp_path.glob("cells/[!.]*")):
            write(path, text[:20])
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, text, **more)

    with monkeypatch.context() as patch, pytest.raises(tj.InputError, match="No space left"):
        patch.setattr(Path, "write_text", until_full)
        tj.sweeps.run(cells(), tmp_path)
    kept = tj.sweeps.load(tmp_path)
    assert len(list(tmp_path.glob("cells/*"))) == 1
    pd.testing.assert_frame_equal(tj.sweeps.run(cells(), tmp_path)[:5], kept)


def test_ctrl_c_saves_no_half_done_cell(tmp_path):
    def interrupt(share, _):
        if share > 0.5:
            signal.raise_signal(signal.SIGINT)

    grid = cells(rules=[Jolt], budget={"iterations": [1, 10**8]})
    with pytest.raises(KeyboardInterrupt):
        tj.sweeps.run(grid, tmp_path, progress=interrupt)
    assert tj.sweeps.load(tmp_path).iterations.tolist() == [1] * 5


def test_more_seeds_compile_nothing_new():
    train = functools.partial(tj.train_seeds, tj.tasks.parity(2), tj.rules.Chir())
    train(seeds=10)
    with compilations() as compiled:
        train(seeds=100)
        jax.jit(lambda: 1)()
    assert compiled == ["jit(<lambda>)"]


@pytest.mark.slow
def test_a_file_with_a_users_rule_a_language_and_a_trace(cli):
    Path("study").mkdir()
    Path("study/my_rules.py").write_text(
        "import tramjax as tj\ndef wide(n): return tj.rules.Tram(hidden=4 * n)"
    )
    Path("study/grid.toml").write_text(
        'seeds = 2\nrules = [{name = "my_rules:wide", n = 2, label = "=mine"}, '
        '{name = "fit", model = "mlp", epochs = 5}]\n'
        'tasks = [{name = "sequence", language = "tomita1"}, {name = "trace", shape = "circle"}]'
    )
    status, out, err = cli("sweep study/grid.toml --json")
    assert status == 1 and "Fit can't learn sequences" in err
    assert [cell["failed"] for cell in json.loads(out)] == [False, True, False, False]
    table = pd.read_csv("study/grid.sweep/results.csv")
    assert table.exact[0] and table.rule[0] == "'=mine" and "starts pass" in table.reason[7]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seeds = ", "not valid TOML"),
        ("seedz = 3", "seedz"),
        ('rules = ["tram"]', "needs tasks"),
        ('tasks = ["parity"]\nrules = ["tram"]', "inputs"),
        ('tasks = ["parity"]\n[[rules]]\nname = "tram"\nseeds = 3', "must come before"),
        ('tasks = [{name = "parity", inputs = 2}]\nrules = ["no:Such"]', "can't import"),
        ('tasks = [{name = "parity", inputs = []}]\nrules = ["tram"]', "empty list"),
    ],
)
def test_bad_grids(cli, text, cause):
    Path("g.toml").write_text(text)
    status, _, err = cli("sweep g.toml")
    assert status == 2 and cause in err and not Path("g.sweep").exists()


def test_a_huge_grid_is_refused_before_it_is_made():
    with pytest.raises(tj.InputError, match="number of cells"):
        cells(rules=[{"name": "tram", "sweeps": range(1, 10**6), "hidden": range(1000)}])


def test_a_version_1_folder_opens():
    table = tj.sweeps.load(Path(__file__).parents[1] / "io" / "fixtures" / "sweep-v1")
    assert table.seed.tolist() == [0, 1] and table.solved.all() and table.rule[0] == "chir"


def test_a_global_changed_since_the_last_run_is_seen(tmp_path, monkeypatch):
    always = tj.tasks.arrays([[True, False]], [1])
    grid = cells(tasks=[always], rules=[Jolt], budget={"iterations": 20})
    assert tj.sweeps.run(grid, tmp_path).solved.all()
    monkeypatch.setitem(globals(), "JOLT", 0.0)
    assert not tj.sweeps.run(grid, tmp_path).solved.all()


def test_two_rules_may_not_share_a_label():
    with pytest.raises(tj.InputError, match="label of its own"):
        cells(rules=[tj.rules.Chir(restart_after=3), tj.rules.Chir(restart_after=5)])
