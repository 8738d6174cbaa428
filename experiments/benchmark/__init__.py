"""Speed and memory, each as a ratio to a peer or a limit, from one run on one machine."""

import pandas as pd

from experiments.benchmark import tram
from experiments.benchmark.measure import hardware


def run(quick: bool) -> pd.DataFrame:
    rows = [row for part in (tram,) for row in part.rows(quick)]
    return pd.DataFrame(rows).assign(hardware=hardware())
