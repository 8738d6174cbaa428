import io
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

import tramjax as tj
from tramjax.rules.registry import NAMED

FIXTURES = Path(__file__).parents[1] / "io" / "fixtures"
XOR = "a,b,odd\n0,0,no\n0,1,yes\n1,0,yes\n1,1,no\n"


def test_parity_summary_picture_and_restart(cli):
    status, out, _ = cli(
        "train parity --inputs 3 --hidden 2 --seeds 6 --json --out net.npz --plot p.png"
    )
    summary = json.loads(out)
    assert (status, summary["seeds"], summary["solved"], summary["backend"]) == (0, 6, 1, "cpu")
    assert summary["presentations"] > 0 and summary["median_learning_steps"] > 0
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    assert (
        json.loads(cli("train parity --inputs 3 --init net.npz --json")[1])["median_iterations"]
        == 0
    )


def test_predict_finds_columns_by_name_and_equals_the_documented_replay(cli):
    Path("xor.csv").write_text(XOR)
    status, _, err = cli("train table xor.csv --target odd --out net.npz")
    assert status == 0 and "input, bit (0 as -1, 1 as +1): a, b" in err
    Path("new.tsv").write_text("note\tB\tA\nx\t0\t1\ny\t1\t1\n")
    answers = pd.read_csv(io.StringIO(cli("predict net.npz new.tsv")[1]))
    assert answers.odd.tolist() == ["yes", "no"] and answers.stable.all()
    with np.load("net.npz") as net:
        for x, answer in zip([[1, -1], [1, 1]], answers.itertuples(), strict=True):
            v = net["start"]
            for _ in range(answer.steps):
                v = np.where(net["recurrent"] @ v + net["input"] @ x + net["bias"] >= 0, 1, -1)
            assert (v[-1] > 0) == (answer.odd == "yes")


@pytest.mark.slow
def test_digits(cli):
    digits = load_digits(as_frame=True).frame.sample(frac=1, random_state=1)
    digits[:700].to_csv("train.csv", index=False)
    digits[700:].to_csv("test.csv", index=False)
    assert cli("train table train.csv --target target --iterations 40 --out net.npz")[0] == 0
    answers = pd.read_csv(io.StringIO(cli("predict net.npz test.csv")[1]))
    assert (answers.target == digits.target[700:].to_numpy()).mean() > 0.92


def test_unsettled_rows_are_flagged(cli):
    from tests.helpers import net_of

    tj.io.save("net.npz", net_of([[-1]], [[1]], [1]))
    Path("x.csv").write_text("x0\n1\n-1\n")
    _, out, err = cli("predict net.npz x.csv")
    assert pd.read_csv(io.StringIO(out)).stable.tolist() == [True, False] and "1 of 2 rows" in err


def test_contradictions_are_named_and_training_ends(cli):
    Path("xor.csv").write_text(XOR + "1,1,yes\n")
    status, out, err = cli("train table xor.csv --target odd")
    assert status == 0 and "lines 5 and 6" in err and "wrong on 20.0% in training" in out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train parity --inputs 40", "from 1 to 16"),
        ("train teacher --inputs 40", "from 1 to 16"),
        ("train parity --hidden -1", "hidden must be"),
        ("train parity --seeds 0", "seeds must be"),
        ("train parity --inputs x", "invalid int"),
        ("train parity --rule magic", "must be one of"),
        ("train parity --set guards=some", "one of 'changed'"),
        ("train parity --set hidden=2.5", "hidden must be"),
        ("train parity --set guards", "NAME=VALUE"),
        ("train parity --out no/net.npz", "create the folder"),
        ("train parity --plot p.doc", ".png"),
        ("train parity --init xor.csv", "not a tramjax net"),
        ("train parity --init net.npz", "starting net is"),
        ("train table none.csv --target odd", "no file"),
        ("train table xor.csv --target even", "no column 'even'"),
        ("train table xor.csv --target odd --out xor.csv", "overwritten"),
        ("predict net.npz xor.csv", "no column 'size'"),
        ("predict net.npz odd.csv --probabilities", "without a calibration"),
    ],
)
def test_bad_input_gets_one_line(cli, line, cause):
    Path("xor.csv").write_text(XOR)
    Path("odd.csv").write_text("size,colour,ripe\n1,red,true\n")
    Path("net.npz").write_bytes((FIXTURES / "binary-v1.npz").read_bytes())
    status, out, err = cli(line)
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err
    assert Path("xor.csv").read_text() == XOR


def test_options_are_explained(cli):
    assert "Eta of Eq. 22" in cli("rules tram")[1]


@pytest.mark.parametrize("name", sorted(NAMED.keys() - {"tram"}))
def test_a_rule_is_shown_with_its_source_and_the_defaults_that_it_runs_with(cli, name):
    text = cli(f"rules {name}")[1]
    assert re.search(r"Source: .*\(\d{4}\)", text) and NAMED[name].__module__ in text
    defaults = text.partition("Defaults on some examples")[2]
    assert re.search(r"^  hidden +\d", defaults, re.MULTILINE)
    if name == "rbp":
        rate = tj.rules.Rbp().options(tj.tasks.parity(4)).rate
        assert re.search(rf"^  rate +{rate:.3g} ", defaults, re.MULTILINE)


def test_help_needs_no_jax():
    code = (
        "import sys, tramjax.cli as c; c.build_parser().format_help(); print('jax' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.slow
def test_a_kill_saves_the_best_net_so_far_beside_the_one_that_was_there(tmp_path):
    line = "train parity --inputs 4 --hidden 1 --json --out net.npz"
    line += " --iterations 99999999"
    good = (FIXTURES / "binary-v1.npz").read_bytes()
    (tmp_path / "net.npz").write_bytes(good)
    with subprocess.Popen(
        [sys.executable, "-m", "tramjax", *line.split()],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        assert "iteration" in process.stderr.readline()
        process.send_signal(signal.SIGTERM)
        assert any("stopping" in line for line in process.stderr)
        summary = json.loads(process.communicate(timeout=60)[0])
    assert process.returncode == 130 and summary["interrupted"]
    assert (tmp_path / "net.npz").read_bytes() == good
    beside = tj.io.load(tmp_path / "net.interrupted.npz").net
    assert tj.tasks.parity(4).error(beside) == summary["error"]


@pytest.mark.slow
def test_ones_own_rule_and_callback_in_every_command(cli):
    Path("own_code.py").write_text(
        "import tramjax as tj\n"
        "class Brief(tj.rules.Chir):\n"
        "    def budget(self, task): return tj.Budget(presentations=1)\n"
        "def log(runs, share):\n"
        "    with open('log.txt', 'a') as file: file.write(f'{share} ')\n"
    )
    line = (
        "train parity --inputs 4 --rule own_code:Brief --callback own_code:log --checkpoint c.npz"
    )
    assert "reached --presentations 1" in cli(line)[1]
    assert Path("log.txt").read_text() == "1.0 " and Path("c.npz").exists()
    line = "compare parity --inputs 2 --rules own_code:Brief:restart_after=3 --seeds 1 --json"
    assert json.loads(cli(line)[1])["own_code:Brief:restart_after=3"]["solved"] == 1
    assert "hidden_sweeps" in cli("rules own_code:Brief")[1]
    assert "no: it needs symmetric weights" in cli("rules")[1]


def test_a_rule_lists_only_the_options_that_can_apply(cli):
    for_sequences, for_both = (cli(f"rules {name}")[1] for name in ("uoro", "bptt"))
    assert "\n  tau " in for_sequences and "\n  settling " not in for_sequences
    assert "\n  tau " in for_both and "\n  settling " in for_both
