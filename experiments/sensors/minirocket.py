"""MiniROCKET (Dempster, Schmidt and Webb 2021), as aeon has it, on the sets of `series`.

aeon pins its own NumPy and scikit-learn, so it runs in the Python that AEON_PYTHON names.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.shared import public

SEEDS = 3
_SCRIPT = """
import sys, time
import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier

for path in sys.argv[2:]:
    x, y, test_x, test_y = np.load(path).values()
    for seed in range(int(sys.argv[1])):
        began = time.process_time()
        model = MiniRocketClassifier(random_state=seed).fit(x[:, None], y)
        seconds = time.process_time() - began
        ridge = model.pipeline_[-1]
        weights = ridge.coef_.size + np.size(ridge.intercept_) + ridge.n_features_in_
        print(seed, model.score(test_x[:, None], test_y), weights, seconds)
"""


def run(quick: bool, folder: Path | None) -> pd.DataFrame:
    """Its weights are the readout's and a threshold for each feature; its kernels are fixed."""
    columns = ["seed", "accuracy", "weights", "seconds"]
    if quick:  # CI has no aeon
        return pd.DataFrame(columns=["set", "method", *columns])
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch) / f"{name}.npz" for name in public.SERIES]
        for path in paths:
            np.savez(path, *public.series(path.stem, folder))
        command = [os.environ["AEON_PYTHON"], "-c", _SCRIPT, str(SEEDS), *map(str, paths)]
        lines = subprocess.check_output(command, text=True).splitlines()
    names = pd.DataFrame({"set": np.repeat(public.SERIES, SEEDS), "method": "MiniROCKET"})
    return names.join(pd.DataFrame(np.loadtxt(lines), columns=columns))
