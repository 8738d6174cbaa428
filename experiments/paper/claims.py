"""Each claim of the paper and the post, with a verdict that follows from the other tables."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import tramjax as tj
from experiments.paper import figure8
from experiments.paper.shapes import IMPOSSIBLE, label
from experiments.shared.publish import data_file
from experiments.shared.study import SIGNIFICANT

Read = Callable[[str], pd.DataFrame]
Claim = tuple[str, str, str, str]
"""The claim, the measurement, the verdict and the experiment."""

LARGE_EFFECT = 1.5
"""A significant change of the median cost by this factor is more than "little"."""


def summary(figures: Path) -> pd.DataFrame:
    def read(name: str) -> pd.DataFrame:
        return pd.read_csv(data_file(figures, name))

    parts = (_teachers, _parity, _side_claims, _rivals, _post)
    table = pd.DataFrame(
        [claim for part in parts for claim in part(read)],
        columns=["claim", "measured, with 95% intervals", "verdict", "NAME"],
    )
    return table.assign(NAME=table.NAME.map("`{}`".format))


def _verdict(*parts: Any) -> str:
    return "holds" if all(parts) else "**in part**" if any(parts) else "**fails**"


def _share(row: Any, column: str = "solved") -> str:
    share, low, high = (row[column + end] for end in ("", "_low", "_high"))
    return f"{share:.0%} ({100 * low:.0f} to {100 * high:.0f})"


def _at_least(claim: str, cells: pd.DataFrame, least: float, name: str) -> Claim:
    worst = cells.loc[cells.solved.idxmin()]
    measured = (
        f"{(cells.solved >= least).sum()} of {len(cells)} shapes reach it; "
        f"the worst is {worst['shape']}, {_share(worst)}"
    )
    return claim, measured, _verdict(*(cells.solved >= least)), name


def _teachers(read: Read) -> Iterator[Claim]:
    cells = read("figure5").query("horizon == 16").set_index("shape")
    for column, claim, small in (
        ("kept", "Larger teachers settle on fewer inputs", "3:1:1"),
        ("constant", "Small teachers are often trivial, large ones seldom", "3:3:1"),
    ):
        few, many = cells.loc[small], cells.loc["8:8:8"]
        measured = f"{_share(few, column)} at {small}, {_share(many, column)} at 8:8:8"
        yield claim, measured, _verdict(many[f"{column}_high"] < few[f"{column}_low"]), "figure5"
    yield _at_least(
        "90% of teachers or more are learnt: one output", read("figure6"), 0.9, "figure6"
    )
    yield _at_least(
        "The same with N hidden neurons, 1 to N outputs", read("figure7"), 0.9, "figure7"
    )

    times = read("figure8").query("horizon == 16").groupby(["shape", "net"])
    found = {key: figure8.moments(group) for key, group in times}
    pairs = {s: (found[s, "solution"], found[s, "teacher"]) for s in map(label, figure8.SHAPES)}
    measured = "; ".join(
        f"{shape}: {ours[0]:.1f} +- {ours[1]:.1f} steps against {theirs[0]:.1f} +- {theirs[1]:.1f}"
        for shape, (ours, theirs) in pairs.items()
    )
    verdict = _verdict(*np.ravel([np.less(*pair) for pair in pairs.values()]))
    yield "Solutions settle faster than teachers, and more evenly", measured, verdict, "figure8"


def _parity(read: Read) -> Iterator[Claim]:
    cells = read("figure9")
    possible = cells[cells["shape"] != label(IMPOSSIBLE)]
    yield _at_least("70% of parity runs or more succeed (4:1:1 aside)", possible, 0.7, "figure9")

    cells = read("connectivity")
    solved = (cells.pivot(index="shape", columns="connectivity", values="solved") > 0).assign(
        built=cells.groupby("shape").built.first()
    )
    beyond_layered = solved.recurrent & ~solved.layered
    beyond_any = solved.recurrent & ~(solved.layered | solved.cascade | solved.built)
    measured = (
        f"of {len(solved)} shapes, recurrent nets solve {beyond_layered.sum()} that layered ones "
        f"don't, and {beyond_any.sum()} that no feed-forward cascade does"
    )
    verdict = _verdict(beyond_layered.any(), beyond_any.any())
    yield (
        "Recurrent nets need fewer neurons than feed-forward ones",
        measured,
        verdict,
        "connectivity",
    )


def _side_claims(read: Read) -> Iterator[Claim]:
    cells = read("side_claims")
    usual = cells.groupby(["task", "shape"]).median_learning_steps.transform("first")
    cells["ratio"] = cells.median_learning_steps / usual
    for claim, word in (
        ("The output emphasis (2, 3, 5) matters little", "emphasis"),
        ("R matters little (halved, doubled), parity aside", "R "),
        ("The placing of the stable state matters little", "similar"),
        ("Selection by least activation matters little", "selection"),
    ):
        tried = cells[cells.change.str.contains(word)]
        if word == "R ":  # the paper itself makes this exception
            tried = tried[tried.task != "parity"]
        ratios = tried.ratio[np.isfinite(tried.ratio)]
        costly = (tried.p_cost < SIGNIFICANT) & ~tried.ratio.between(1 / LARGE_EFFECT, LARGE_EFFECT)
        measured = (
            f"at worst {_share(tried.loc[tried.solved.idxmin()])} solved, "
            f"with {ratios.min():.2f} to {ratios.max():.2f} times the learning steps"
        )
        verdict = _verdict(not costly.any(), (tried.p_solved >= SIGNIFICANT).all())
        yield claim, measured, verdict, "side_claims"


def _rivals(read: Read) -> Iterator[Claim]:
    cells = tj.analysis.summarise(read("rivals"), ["inputs", "rule"]).set_index(["inputs", "rule"])
    rules = ["tram paper", "rbp", "boltzmann"]
    tram, *others = cells.median_iterations.loc[2][rules]
    yield (
        "XOR takes TRAM 20 iterations, RBP 100 and the Boltzmann machine 500",
        "medians of {:.0f}, {:.0f} and {:.0f}".format(tram, *others),
        _verdict(tram < min(others), tram * 5 <= others[0] and tram * 25 <= others[1]),
        "rivals",
    )
    largest = cells.loc[6].loc[rules]
    yield (
        "The gap grows with size",
        "parity 6:6:1 is solved by {}, {} and {}".format(
            *(_share(r) for _, r in largest.iterrows())
        ),
        _verdict(*(largest.solved_high.iloc[1:] < largest.solved_low.iloc[0])),
        "rivals",
    )


def _post(read: Read) -> Iterator[Claim]:
    runs = read("drawings").groupby(["recipe", "drawing"]).solved
    circle, triangle, eight = "circle10_1", "triangle10_1", "infty10_1"
    switch, elman = "switch_circle2_circle2", "`post`, Elman"

    def claim(text: str, recipe: str, expected: dict[str, bool]) -> Claim:
        seeds = [runs.get_group((recipe, drawing)) for drawing in expected]
        counts = ", ".join(f"{solved.sum()}/{len(solved)}" for solved in seeds)
        agree = [(s.mean() > 0.5) == e for s, e in zip(seeds, expected.values(), strict=True)]
        return text, f"{counts} seeds with {recipe}", _verdict(*agree), "drawings"

    learnt = dict.fromkeys((circle, triangle, eight), True)
    yield claim("Post: an Elman net learns the circle, triangle and eight", elman, learnt)
    yield claim("Post: its recipe fails on the switching circles", elman, {switch: False})
    yield claim("Post: so does its LSTM", "`post`, LSTM", {switch: False})
    yield claim(
        "Post: a net with no memory can do the circle and triangle, but not the eight",
        "`tuned`, no memory",
        learnt | {eight: False},
    )
    lstm = read("models").query("model == 'lstm' and shape == 'switch'").solved
    yield (
        "Post: with better settings an LSTM can switch",
        f"{lstm.sum()}/{len(lstm)} seeds with `tuned`, on generated circles",
        _verdict(lstm.mean() > 0.5),
        "models",
    )
