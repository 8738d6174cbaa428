"""FLaRe's regular languages: TRAM beside state merging, a GRU, and checking the syntax alone.

The folder has one of its own for each language, with train.tok, train.labels, test.tok and
test.labels. Without a folder, the quick run uses generated strings.

RPNI and EDSM get twice as many of the shortest strings each time, until all fit or 40 seconds are
up. The GRU has 32 units and the better of two rates. Further rows run the easy languages on 3,000
strings, and the hard ones for one iteration with `copying=0` or `crowding=0`.
"""

import contextlib
import re
import signal
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import pandas as pd
from aalpy.automata import Dfa
from aalpy.learning_algs import run_EDSM, run_RPNI

import tramjax as tj
from experiments.applications.flare_languages import ALPHABETS, LANGUAGES, SYNTAX, unfolded
from experiments.applications.strings import (
    PLAIN,
    SEEDS,
    TRAM,
    Row,
    Sample,
    accuracy,
    by_language,
    proved,
    task_of,
    trial,
)
from tramjax.io.reading.string_files import lines_of
from tramjax.tasks import Automaton

EASY, HARD = list(LANGUAGES)[:4], ("dyck-2-3", "cycle-navigation")
FEWER = "TRAM on 3,000 strings"
MERGERS = {"RPNI": run_RPNI, "EDSM": run_EDSM}
MERGING_SECONDS = 40
GRU_RATES, GRU_PASSES = (0.004, 0.02), 20
PARTS = {
    "one iteration": tj.rules.Tram(),
    "`copying=0`": tj.rules.Tram(copying=0.0),
    "`crowding=0`": tj.rules.Tram(crowding=0.0),
}


def run(quick: bool, folder: Path | None) -> pd.DataFrame:
    rows = []
    for name in list(LANGUAGES)[: 1 if quick else None]:
        train: Sample
        test: Sample
        if folder is None:
            train, test = (tj.tasks.example_strings(LANGUAGES[name], 100, seed=n) for n in (0, 1))
        else:
            train, test = (_read(folder / name / part, name) for part in ("train", "test"))
        for method, row in _runs(name, train, test, quick):
            rows.append({"language": name, "method": method} | row)
    return pd.DataFrame(rows)


def _read(stem: Path, name: str) -> Sample:
    lines, labels = (lines_of(stem.with_suffix(suffix)) for suffix in (".tok", ".labels"))
    strings = [[ALPHABETS[name].index(token) for token in line.split()] for line in lines]
    sample = strings, np.array(labels) == "1"
    assert accuracy(LANGUAGES[name], sample) == 1, f"our automaton disagrees with {stem}"
    return sample


def _runs(name: str, train: Sample, test: Sample, quick: bool) -> Iterator[tuple[str, Row]]:
    truth, tram = LANGUAGES[name], tj.rules.Tram()
    for method, merge in MERGERS.items():
        yield method, _merged(merge, truth, train, test)
    if quick:
        yield TRAM, trial(truth, train, test, tram.replace(attempts=1, updates=50), 0)
        return
    for seed in SEEDS if name in HARD else SEEDS[:3]:
        yield TRAM, trial(truth, train, test, tram, seed)
    for seed in SEEDS if name in EASY else ():
        yield FEWER, trial(truth, (train[0][:3000], train[1][:3000]), test, tram, seed)
    for method, rule in PARTS.items() if name in HARD else ():
        for seed in SEEDS[:5]:
            yield method, trial(truth, train, test, rule, seed, budget=tj.Budget(iterations=1))
    yield PLAIN, trial(truth, train, test, tram, SEEDS[0], plain=True)
    yield "GRU", _gru(truth, train, test)
    if name in SYNTAX:
        texts = ("".join(ALPHABETS[name][n] for n in string) for string in test[0])
        well_formed = [bool(re.fullmatch(SYNTAX[name], text)) for text in texts]
        yield "syntax alone", {"accuracy": np.mean(well_formed == test[1])}


def _merged(merge: Callable[..., Dfa], truth: Automaton, train: Sample, test: Sample) -> Row:
    """On twice as many of the shortest strings each time, until all fit or the time is up."""
    distinct = {tuple(string): bool(label) for string, label in zip(*train, strict=True)}
    examples = sorted(distinct.items(), key=lambda example: len(example[0]))
    alphabet = [str(number) for number in range(len(truth.symbols))]
    count, began = 125, time.process_time()
    found: list[tuple[float, int, Automaton]] = []
    with _for_at_most(MERGING_SECONDS):
        while not found or (found[-1][0] < 1 and found[-1][1] < len(examples)):
            count = min(2 * count, len(examples))
            dfa = merge(examples[:count], "dfa", print_info=False)
            machine = unfolded(
                alphabet,
                dfa.initial_state,
                lambda state, symbol: state.transitions.get(int(symbol)),
                lambda state: state.is_accepting,
            )
            found.append((accuracy(machine, train), count, machine))
    fitted, count, machine = max(found, key=lambda attempt: attempt[0])
    return {
        "seconds": time.process_time() - began,
        "proved": _are_equal(machine, truth),
        "fitted": fitted,
        "accuracy": accuracy(machine, test),
        "states": len(machine.transitions),
        "most_strings": found[-1][1],
    }


@contextlib.contextmanager
def _for_at_most(seconds: float) -> Iterator[None]:
    def stop(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds, 1)  # again, as a collector's hook may eat it
    try:
        with contextlib.suppress(TimeoutError):
            yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _are_equal(one: Automaton, other: Automaton) -> bool:
    def move(pair: tuple[int, int], symbol: str) -> tuple[int, int]:
        return one.transitions[pair[0]][int(symbol)], other.transitions[pair[1]][int(symbol)]

    alphabet = [str(number) for number in range(len(one.symbols))]
    both = unfolded(alphabet, (0, 0), move, lambda p: one.outputs[p[0]] == other.outputs[p[1]])
    return (-1,) not in both.outputs


def _gru(truth: Automaton, train: Sample, test: Sample) -> Row:
    """The better of two rates, by the training strings."""
    task, budget = task_of(train, truth), tj.Budget(iterations=GRU_PASSES)
    began, results = time.process_time(), []
    for rate in GRU_RATES:
        rule = tj.rules.Bptt(cell=nn.GRUCell(32), rate=rate)
        results.append(tj.train(jax.random.key(SEEDS[0]), task, rule, budget=budget))
        if results[-1].solved:
            break
    best = min(results, key=lambda result: float(result.error))
    return {
        "seconds": time.process_time() - began,
        "fitted": 1 - float(best.error),
        "accuracy": 1 - float(task_of(test, truth).error(best.net)),
    }


def _each(methods: list[str], cell: Callable[[pd.DataFrame], str]) -> Callable[[pd.DataFrame], Row]:
    def row(runs: pd.DataFrame) -> Row:
        found = dict(list(runs.groupby("method")))
        return {method: cell(found[method]) if method in found else "" for method in methods}

    return row


def summary(table: pd.DataFrame) -> pd.DataFrame:
    def cell(runs: pd.DataFrame) -> str:
        proofs = "" if runs.proved.isna().all() else f" ({proved(runs)})"
        return f"{100 * runs.accuracy.mean():.2f}{proofs}"

    return by_language(table, _each([TRAM, *MERGERS, "GRU", "syntax alone", PLAIN], cell))


def times(table: pd.DataFrame) -> pd.DataFrame:
    def cell(runs: pd.DataFrame) -> str:
        reached = runs.most_strings.max()
        return f"{runs.seconds.median():.1f}" + ("" if np.isnan(reached) else f" ({reached:,.0f})")

    return by_language(table, _each([TRAM, *MERGERS, "GRU"], cell))
