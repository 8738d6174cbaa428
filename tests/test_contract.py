"""Every kind of net, and every form of data, from a file to a saved model and on to its export."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tramjax as tj
from tests.helpers import assert_same
from tramjax.nets.base import KINDS

RANDOM = np.random.default_rng(0)
X, SOIL = RANDOM.normal(size=60).round(2), RANDOM.choice(["clay", "sand", "peat"], 60)
STEPS = {"run": np.arange(60) // 10, "t": np.arange(60) % 10}
WORDS = ["".join(RANDOM.choice(["a", "b"], 1 + n % 6)) for n in range(60)]
PLACED = {"id": "run", "time": "t"}

# The command's task, the file, and how it is read.
FORMS = {
    "classes": ("table", {"x": X, "soil": SOIL, "y": np.where(X > 0, "oak", SOIL)}, {}),
    "numbers": ("table", {"x": X, "soil": SOIL, "y": 3 * X + 0.5}, {}),
    "bit steps": ("sequence", STEPS | {"x": X > 0, "y": np.roll(X > 0, 1)}, PLACED),
    "measured steps": ("sequence", STEPS | {"x": X, "y": np.where(X > 0, "up", "down")}, PLACED),
    "series": ("series", STEPS | {"x": X + STEPS["run"] % 2, "y": STEPS["run"] % 2}, PLACED),
    "strings": ("strings", {"string": WORDS, "y": [word[-1] == "a" for word in WORDS]}, {}),
}
GRU, SLOW = "flax.linen:GRUCell", pytest.mark.slow
CASES = [
    ("classes", "tram", None, "binary"),
    ("numbers", "tram", None, "binary"),
    pytest.param("classes", "rbp", None, "continuous", marks=SLOW),
    pytest.param("classes", "boltzmann", None, "boltzmann", marks=SLOW),
    ("bit steps", "tram", None, "sequence"),
    ("measured steps", "tram", None, "leaky"),
    pytest.param("measured steps", "bptt", "tramjax.nets:Lstm", "lstm", marks=SLOW),
    pytest.param("series", "bptt", GRU, "cell", marks=SLOW),
    ("series", "tram", None, "series"),
    ("strings", "tram", None, "sequence"),
]


@pytest.mark.filterwarnings("ignore:nothing was held out")
@pytest.mark.parametrize(("form", "rule", "cell", "kind"), CASES)
def test_python_and_the_command_agree_from_training_to_export(cli, form, rule, cell, kind):
    task, columns, reading = FORMS[form]
    pd.DataFrame(columns).to_csv("data.csv", index=False)
    flags = "".join(f" --{name} {value}" for name, value in reading.items())
    with_cell = f" --cell {cell}" if cell else ""
    line = f"train {task} data.csv --target y --validation 0 --rule {rule} --hidden 8{with_cell}"
    assert cli(f"{line}{flags} --iterations 3 --out net.npz")[0] == 0

    problem = tj.problem(task, file="data.csv", target="y", validation=0, **reading)
    made = tj.rules.make_rule(rule, hidden=8, **{"cell": cell} if cell else {})
    trained, loaded = (
        problem.fit(made, budget=tj.Budget(iterations=3)).model,
        tj.io.load("net.npz", cell),
    )
    assert type(loaded.net) is KINDS[kind] and loaded.encoding == trained.encoding
    assert_same(loaded.net, trained.net)

    has_classes = not trained.encoding.real
    expected = trained.predict("data.csv", probabilities=has_classes)
    status, out, _ = cli(f"predict net.npz data.csv{with_cell}" + " --probabilities" * has_classes)
    printed = pd.read_csv(io.StringIO(out), dtype=expected.dtypes.to_dict())
    pd.testing.assert_frame_equal(printed, expected)

    status, _, err = cli("export net.npz --to c --out firmware --bits 16")
    if loaded.net.smooth or loaded.net.stochastic:
        assert status == 2 and "sign" in err
        return
    assert status == 0 and Path("firmware/net.c").exists()
    exported = tj.export.convert(loaded.net, loaded.encoding, bits=16).predict("data.csv")
    if has_classes:
        assert (exported.y == expected.y).mean() > 0.95
    else:
        np.testing.assert_allclose(exported.y, expected.y, atol=0.05 * expected.y.std())
