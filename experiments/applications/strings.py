"""Automata from 3,000 generated strings, with clean labels and with 2% of them flipped."""

import time
from collections.abc import Callable, Sequence

import jax
import numpy as np
import pandas as pd

import tramjax as tj
from tramjax.tasks import Automaton

SEEDS = range(1000, 1010)
"""The defaults were chosen on other seeds."""
FLIPPED = 0.02
NOISY = ("tomita3", "tomita4", "tomita7")
LANGUAGES = {f"tomita{n}": tj.tasks.automaton(f"tomita{n}") for n in range(1, 8)} | {
    "the c's are a multiple of 3": Automaton.accepting(
        [(0, 0, 1), (1, 1, 2), (2, 2, 0)], [0], np.eye(3).tolist()
    )
}
TRAM, PLAIN = "TRAM", "trajectory pass"

Sample = tuple[Sequence[Sequence[int]], np.ndarray]
Row = dict[str, object]


def run(quick: bool) -> pd.DataFrame:
    cases = [(name, 0.0) for name in LANGUAGES] + [(name, FLIPPED) for name in NOISY]
    rows = []
    for name, flipped in cases[: 1 if quick else None]:
        truth = LANGUAGES[name]
        test = tj.tasks.example_strings(truth, 3000, seed=0)
        runs = [(TRAM, seed) for seed in SEEDS] + [(PLAIN, seed) for seed in SEEDS[:3]]
        for method, seed in runs[: 1 if quick else None]:
            strings, labels = tj.tasks.example_strings(truth, 100 if quick else 3000, seed=seed)
            labels[: round(flipped * len(labels))] ^= True
            rule = tj.rules.Tram(attempts=1, updates=50) if quick else tj.rules.Tram()
            found = trial(truth, (strings, labels), test, rule, seed, plain=method == PLAIN)
            rows.append({"language": name, "flipped": flipped, "method": method} | found)
    return pd.DataFrame(rows)


def task_of(sample: Sample, truth: Automaton) -> tj.tasks.Strings:
    return tj.tasks.strings(*sample, alphabet=range(len(truth.symbols)))


def accuracy(machine: Automaton, sample: Sample) -> float:
    return float(np.mean([machine.answer(string)[0] > 0 for string in sample[0]] == sample[1]))


def trial(
    truth: Automaton,
    train: Sample,
    test: Sample,
    rule: tj.rules.Rule,
    seed: int,
    plain: bool = False,
    budget: tj.Budget | None = None,
) -> Row:
    """Train a net of sign neurons. If `plain`, as on any sequences, by the walk back of Eq. 23."""
    strings = task_of(train, truth)
    task: tj.tasks.Sequences = strings
    if plain:
        task = tj.tasks.Sequences(**{k: v for k, v in vars(task).items() if k != "alphabet"})
    began = time.process_time()
    result = jax.block_until_ready(tj.train(jax.random.key(seed), task, rule, budget=budget))
    seconds = time.process_time() - began
    net = result.net.replace(head=result.net.head._replace(alphabet=strings.alphabet))
    machine = tj.analysis.automaton_of(net, most_states=10**6)
    assert machine is not None
    return {
        "seed": seed,
        "proved": tj.analysis.prove(net, truth).proved,
        "fitted": 1 - float(result.error),
        "accuracy": accuracy(machine, test),
        "states": len(machine.transitions),
        "seconds": seconds,
    }


def proved(runs: pd.DataFrame) -> str:
    return f"{runs.proved.sum():.0f}/{len(runs)}"


def by_language(table: pd.DataFrame, row: Callable[[pd.DataFrame], Row]) -> pd.DataFrame:
    groups = table.groupby("language", sort=False)
    return pd.DataFrame([{"language": name} | row(runs) for name, runs in groups])


def summary(table: pd.DataFrame) -> pd.DataFrame:
    def row(runs: pd.DataFrame) -> Row:
        tram = runs[runs.method == TRAM]
        return {
            "seeds proved": proved(tram),
            "slowest seed, s": f"{tram.seconds.max():.1f}",
            "trajectory pass: seeds proved": proved(runs[runs.method == PLAIN]),
        }

    return by_language(table[table.flipped == 0], row)


def noise(table: pd.DataFrame) -> pd.DataFrame:
    def row(runs: pd.DataFrame) -> Row:
        tram = runs[runs.method == TRAM]
        return {
            "mean accuracy": f"{tram.accuracy.mean():.2%}",
            "worst seed": f"{tram.accuracy.min():.2%}",
            "seeds proved": proved(tram),
            "slowest seed, s": f"{tram.seconds.max():.1f}",
            "trajectory pass: mean accuracy": f"{runs[runs.method == PLAIN].accuracy.mean():.2%}",
        }

    return by_language(table[table.flipped > 0], row)
