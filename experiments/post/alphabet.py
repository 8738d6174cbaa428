"""The 26 capitals of the Hershey simplex font in one net. It needs the package Hershey-Fonts.

Dr. A. V. Hershey created the font at the U.S. National Bureau of Standards, and James Hurt of
Cognition, Inc. the format of its data.
"""

import itertools
import string
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, PyTree
from matplotlib.figure import Figure

import tramjax as tj
from experiments.post.fits import SIGN_METHODS, ink_rows, ink_sheet, stroke_rows, strokes_in
from tramjax.io.pens import write_pen
from tramjax.nets import Net
from tramjax.nets.loop import feed_back
from tramjax.traces.repertoire import FINDING_LAPS, INK_LIMIT, Repertoire

WORD = "TRAMJAX"
SHOWN = "`--model tram`"
METHODS: dict[str, tuple[dict[str, PyTree], int]] = {
    "Elman": ({}, 8),
    "no memory (`mlp`)": ({"model": "mlp"}, 2),
    **{
        name: ({"model": "tram"} | settings, 8 if name == SHOWN else 2)
        for name, settings in SIGN_METHODS.items()
    },
    "`straight-through`, 3,000 updates": (
        SIGN_METHODS["`straight-through`"] | {"model": "tram", "epochs": 3000},
        1,
    ),
}
"""Each one's settings and seeds."""


def capitals() -> dict[str, list[np.ndarray]]:
    from HersheyFonts import HersheyFonts

    font = HersheyFonts()
    font.load_default_font("futural")  # the simplex font
    return {
        letter: [np.array(stroke, float) for stroke in font.strokes_for_text(letter)]
        for letter in string.ascii_uppercase
    }


def run(quick: bool) -> pd.DataFrame:
    bars = {"I": [np.array([[0, 0], [0, 9]])], "-": [np.array([[0, 5], [9, 5]])]}
    letters = tj.traces.prepare_all(bars if quick else capitals())
    methods = {SHOWN: ({"model": "mlp", "epochs": 6}, 1)} if quick else METHODS
    parts = [_mistaken(letters)]
    for method, (settings, seeds) in methods.items():
        for seed in range(seeds):
            began = time.process_time()
            net = tj.train(jax.random.key(seed), letters, tj.traces.Fit(**settings)).net
            each = tj.traces.judge(net, letters).each
            seconds = time.process_time() - began
            facts = {
                "hidden": net.sizes.hidden,
                "passing": sum(verdict.solved for verdict in each.values()),
                "letters": len(each),
                "score": max(verdict.score for verdict in each.values()),
                "seconds": seconds,
                "changes": _changes_passed(net, letters, seed),
            }
            parts.append(pd.DataFrame([facts]).assign(part="verdict", method=method, seed=seed))
            if (method, seed) == (SHOWN, 0):
                parts += [ink_rows(net, letters, name) for name in letters.names]
                word = tj.traces.write(net, letters, None if quick else WORD)
                parts.append(stroke_rows(word, part="word"))
    return pd.concat(parts)


def _pairs(letters: Repertoire) -> np.ndarray:
    return np.array(list(itertools.permutations(range(letters.cues), 2)), np.int32)


def _changes_passed(net: Net, letters: Repertoire, seed: int) -> float:
    """The share of ordered pairs in which the second letter passes after a change from the first.

    The change comes at a random step of the first letter's third lap.
    """
    old, new = _pairs(letters).T
    laps = np.asarray(letters.lengths)[old]
    moments = FINDING_LAPS * laps + np.random.default_rng(seed).integers(laps)
    return float(np.mean(_after_change(net, letters, old, new, moments) < INK_LIMIT))


@jax.jit
def _after_change(net: Net, letters: Repertoire, *changes: Array) -> Array:
    steps = jnp.arange((FINDING_LAPS + 1) * letters.laps.shape[1] + letters.run_steps)

    def pen_after(old: Array, new: Array, moment: Array) -> Array:
        pen = feed_back(net, letters.laps[old, 0, :2], jnp.where(steps < moment, old, new))
        return jax.lax.dynamic_slice_in_dim(pen, moment, letters.run_steps)

    return _scores(letters, changes[1], jax.vmap(pen_after)(*changes))


def _mistaken(letters: Repertoire) -> pd.DataFrame:
    """The control on the verdict: the score of one letter, drawn perfectly, as each other one."""
    drawn, wanted = _pairs(letters).T
    laps = [lap[:length] for lap, length in zip(letters.laps, letters.lengths, strict=True)]
    pens = np.array([np.resize(lap, (letters.run_steps, 3)) for lap in laps])
    scores = np.asarray(_scores(letters, wanted, pens[drawn]))
    facts = {"passing": (scores < INK_LIMIT).sum(), "letters": len(scores), "score": scores.min()}
    return pd.DataFrame([facts]).assign(part="mistaken")


@jax.jit
def _scores(letters: Repertoire, cues: Array, pens: Array) -> Array:
    return jax.lax.map(lambda pair: letters.score(*pair).value, (cues, pens))


def plot(table: pd.DataFrame) -> Figure:
    title = "The Hershey simplex capitals, and one lap of each by one net of sign neurons (seed 0)"
    return ink_sheet(table, title, columns=9)


def animate(table: pd.DataFrame, folder: Path) -> None:
    if word := strokes_in(table[table.part == "word"]):
        write_pen(folder / "tramjax.gif", word)


def summary(table: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for method, runs in table[table.part == "verdict"].groupby("method", sort=False):
        rows.append(
            {
                "net": method,
                "hidden units": int(runs.hidden.iloc[0]),
                "seeds in which all pass": f"{(runs.passing == runs.letters).sum()}/{len(runs)}",
                "letters that pass": _span(runs.passing, "{:.0f}"),
                "the worst letter's score": _span(runs.score, "{:.2f}"),
                "changes of cue that pass": f"{runs.changes.mean():.1%}",
                "seconds a seed": _span(runs.seconds, "{:.0f}"),
            }
        )
    return pd.DataFrame(rows)


def _span(values: pd.Series, form: str) -> str:
    return " to ".join(dict.fromkeys(map(form.format, (values.min(), values.max()))))
