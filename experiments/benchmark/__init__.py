"""Speed and memory, each as a ratio to a peer, from one run on one machine."""

import pandas as pd

from experiments.benchmark import fixed_point, growth, learning, online, pytorch, surrogate, tram


def run(quick: bool) -> pd.DataFrame:
    parts = (tram, surrogate, pytorch, fixed_point, learning, growth, online)
    return pd.DataFrame([row for part in parts for row in part.rows(quick)])


def summary(table: pd.DataFrame) -> pd.DataFrame:
    """The times beside peers. Memory, growth and compiling are left to the full table."""
    is_growth = table.beside.str.fullmatch(r"[\d,]+( units)?", na=False)
    shown = table[table.beside.notna() & ~is_growth & ~table.work.str.endswith("command line")]
    return pd.DataFrame(
        {
            "work": shown.work,
            "ours": shown.ours.map("{:,.4g} ".format) + shown.unit,
            "beside": shown.beside,
            "ratio": shown.ratio.map("{:.3g}".format),
        }
    )


def online_steps(table: pd.DataFrame) -> pd.DataFrame:
    table = table.set_index(table.work.str.split(",").str[0].rename("rule"))
    steps, memory = (table[table.work.str.endswith(end)] for end in ("a step", "memory"))
    shown = {
        "microseconds a step, 32 units": steps.theirs.map("{:,.1f}".format),
        "320 units": steps.ours.map("{:,.0f}".format),
        "kB, 320 units": memory.ours.map("{:,.0f}".format),
    }
    return pd.DataFrame(shown).reset_index()
