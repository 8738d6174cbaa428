import re
import shutil
import subprocess

import numpy as np
import pytest

import tramjax as tj
from tests.export.examples import KINDS, exported

needs_icarus = pytest.mark.skipif(not shutil.which("iverilog"), reason="needs Icarus Verilog")
TAKE_NUMBERS = ("layered", "series", "leaky", "frames", "blend", "linear")
TAKE_BITS = [k for k in KINDS if not k.startswith(TAKE_NUMBERS) and "numbers" not in k]


def simulate(folder):
    subprocess.run(["iverilog", "-g2005", "-o", "b", *folder.glob("*.v")], cwd=folder, check=True)
    return subprocess.run(["vvp", "b"], cwd=folder, capture_output=True, text=True)


@needs_icarus
@pytest.mark.parametrize("kind", TAKE_BITS)
def test_the_bench_passes(kind, tmp_path):
    exported(kind).write(tmp_path, "verilog", prefix="table")
    done = simulate(tmp_path)
    assert (done.returncode, done.stdout[:5]) == (0, "PASS:")


@needs_icarus
def test_the_bench_fails_a_circuit_whose_first_step_starts_from_minus_one(tmp_path):
    exported("settling bits").write(tmp_path, "verilog")
    source = tmp_path / "net.v"
    source.write_text(source.read_text().replace("(started ?", "(1 ?"))
    done = simulate(tmp_path)
    assert done.returncode != 0
    assert "FAIL" in done.stdout


@pytest.mark.parametrize("kind", ["settling bits", "sequence bits", "characters"])
def test_the_bench_expects_what_the_original_net_does_at_each_edge(kind, tmp_path):
    exported(kind).write(tmp_path, "verilog")
    net, coding = exported(kind).original, exported(kind).encoding
    w, u, b, start = (np.array(a, float) for a in (net.recurrent, net.input, net.bias, net.start))
    h, settles = net.hidden, isinstance(net, tj.nets.BinaryNet)
    w = w if settles else w[:, :h]

    def step(state, x):
        return np.where(w @ state + u @ x + b >= 0, 1, -1)[: w.shape[1]]

    ticks = re.findall(
        r"tick\((.), \d+'b(\d+), \d+'b(\d+), (.)\)", (tmp_path / "net_tb.v").read_text()
    )
    assert len(ticks) > 30
    for reset, x_bits, y_bits, stable in ticks:
        x, y = (np.array(list(bits[::-1]), int) * 2 - 1 for bits in (x_bits, y_bits))
        if reset == "1":
            state = start[: w.shape[1]]
            if coding.layout != "strings":
                continue
            x = -np.ones_like(x)
        state = step(state, x)
        fields, lone = (w @ state + u @ x + b)[h:], coding.groups.count(1)
        assert (y[:lone] == (state[h:] if settles else np.sign(fields))[:lone]).all()
        assert np.flatnonzero(y[lone:] > 0).tolist() == [fields[lone:].argmax()]
        assert int(stable) == (not settles or (step(state, x) == state).all())


def test_numbers_are_refused_before_anything_is_written(tmp_path):
    with pytest.raises(tj.InputError, match="--to c"):
        exported("layered").write(tmp_path / "new", "verilog")
    assert not list(tmp_path.iterdir())
