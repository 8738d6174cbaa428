"""Building and running reference.c, the plain C reading of TRAM."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any


def run_reference(
    task: str, shape: tuple[int, int, int], seeds: int, sweeps: int, iterations: int
) -> dict[str, Any]:
    sizes = [f"-D{name}={size}" for name, size in zip("IHO", shape, strict=True)]
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder) / "reference", Path(__file__).with_suffix(".c")
        subprocess.run(
            ["cc", "-O3", "-march=native", *sizes, source, "-o", program, "-lm"], check=True
        )
        return json.loads(
            subprocess.check_output([program, task, str(seeds), str(sweeps), str(iterations)])
        )
