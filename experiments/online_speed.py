"""The benchmark's rows on the online rules, which are in processor time and can be run alone.

The plain loops are the same rules for one tanh net, with derivatives worked out on paper. The
library gains on them by compiling a small net's loop as one kernel.
"""

import pandas as pd

from experiments.benchmark import online


def run(quick: bool) -> pd.DataFrame:
    return pd.DataFrame(online.rows(quick))


def summary(table: pd.DataFrame) -> pd.DataFrame:
    table = table.set_index(table.work.str.split(",").str[0].rename("rule"))
    steps, memory = (table[table.work.str.endswith(end)] for end in ("a step", "memory"))
    shown = {
        "microseconds a step, 32 units": steps.theirs.map("{:,.1f}".format),
        "320 units": steps.ours.map("{:,.0f}".format),
        "kB, 320 units": memory.ours.map("{:,.0f}".format),
    }
    return pd.DataFrame(shown).reset_index()
