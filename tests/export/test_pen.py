import functools
import shutil
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tramjax as tj
from experiments.shared.toolchains import SANITIZED, STRICT
from tramjax.export import checks
from tramjax.io.coding.pens import PenEncoding
from tramjax.nets import loop

ANGLES = np.linspace(0, 2 * np.pi, 40)
RING = 50 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])


@functools.cache
def turning(cues):
    """A net that turns its point round the centre, and lifts the pen on the left."""
    drawings = {"ring": [RING[:20], RING[22:]], "small": [RING[:30] / 5]}
    task = tj.traces.prepare_all(drawings) if cues else tj.traces.prepare(RING)
    head, inputs = tj.nets.Head("each step", real=True), 2 + task.cues
    net = tj.nets.LeakyNet.random(jax.random.key(0), inputs=inputs, hidden=4, outputs=5, head=head)
    direct = np.zeros((5, 1, inputs), np.float32)
    direct[:, 0, :2] = [[0.96, -0.28], [0.28, 0.96], [9, 9], [9, 9], [1, 0]]
    net = net.replace(direct=jnp.asarray(direct))
    return tj.export.convert(net, PenEncoding(trace=task), bits=16)


@pytest.mark.parametrize("cues", [False, True])
def test_the_integer_pen_follows_the_original(cues):
    found = turning(cues)
    moves, start = found.pen.moves(0, 60), found.pen.drawn.beginning(0)[0]
    wanted = np.array(loop.feed_back(found.original, start, np.zeros(60, int)))
    np.testing.assert_allclose(moves[:, :2] / found.net.unit, wanted[:, :2], atol=0.02)
    assert (moves[:, 2] == (wanted[:, 2] > 0 if cues else 1)).mean() > 0.95
    assert found.check.changed == 0
    wider = found.original.replace(direct=1.01 * found.original.direct)
    assert checks.by_drawing(wider, found.pen).changed == 1


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler, cc")
def test_the_plotter_example_prints_pythons_moves(tmp_path):
    found = turning(True)
    found.write(tmp_path)
    subprocess.run(["cc", *STRICT, *SANITIZED, "net.c", "main.c"], cwd=tmp_path, check=True)
    plot = functools.partial(subprocess.run, cwd=tmp_path, capture_output=True, text=True)
    whole = (tmp_path / "net_test_output.txt").read_text()
    assert plot(["./a.out"]).stdout == whole
    assert plot(["./a.out", "small"]).stdout == whole[whole.index("(drawing 1)") :]
    assert "G0 X-" in whole and "G1 X" in whole
    assert "no drawing 'big'" in plot(["./a.out", "big"]).stderr
