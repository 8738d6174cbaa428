"""Tuning the rivals' defaults, with restarts, noise, decay and mini-batches in the search.

Each setting has a ladder of values. The search tries the rungs on both sides of its best candidate,
one setting at a time, until no step gains. So no winner lies on an edge, unless that edge is none
at all, such as no noise. `tramjax/rules/defaults.py` holds the winners.

The rules on smooth neurons share their first net and their noise. So those are searched first, by
the rules' mean, and then each rule's own settings are searched on that net.

Seeds are from 10^6. The families of tasks are logic (parity 3:3:1 and 6:6:1), large logic of over
64 patterns (8:3:1 and 8:8:1), samples (1,200 rows of the digits, of which 40% are held out),
sequences (Tomita 3 and 5) and memories (32 patterns in 64 neurons). A rule that was not searched on
a family takes the settings of `bptt` or `rbp` if it is kin to one, and otherwise middling ones.
"""

import functools
import json
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import PyTree
from sklearn.datasets import load_digits

import tramjax as tj
from tramjax.analysis.comparison import equal_budget
from tramjax.cli.console import say

Settings = dict[str, PyTree]

FIRST_SEED = 10**6  # far from every seed that is reported
LEAST_GAIN = {"samples": 0.003, "memories": 0.02}
LUCK = 0.1
"""A smaller gain is taken for luck. `LUCK` is in log10 of the presentations, or of an error."""

LADDERS: dict[str, list[PyTree]] = {
    "rate": [
        1e-5,
        3e-5,
        1e-4,
        3e-4,
        0.001,
        0.003,
        0.006,
        0.012,
        0.025,
        0.05,
        0.1,
        0.2,
        0.4,
        0.8,
        1.6,
    ],
    "restart_after": [1, 3, 10, 30, 100, 300, 1000, 0],
    "input_scale": [0.015, 0.03, 0.06, 0.12, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0],
    "recurrent_scale": [0.0, 0.06, 0.12, 0.25, 0.35, 0.5, 1.0, 2.0, 4.0],
    "decay": [0.0, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3],
    "noise": [0.0, 0.05, 0.15, 0.3, 0.6, 1.2, 2.4],
    "batch": [1, 4, 16, 64, 0],
    "loss": ["squared", "cross-entropy"],
    "stability": [0.0, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0],
    "self_weight": [0.0, 0.6, 1.2, 2.0, 4.0, 8.0, 16.0],
    "nudge": [0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0],
    "hidden_sweeps": [1, 2, 4, 8, 16, 32, 64],
    "output_sweeps": [1, 2, 4, 8, 16, 32, 64],
    "every": [1, 3, 10, 30, 100, 300],
    "ridge": [1e-5, 1e-4, 0.001, 0.01, 0.1, 1.0, 10.0, 100.0],
}


FIRST_NET = "the first net"
NETS: dict[str, Settings] = {
    "samples": {"input_scale": 0.5, "recurrent_scale": 0.5, "noise": 0.3},
    "logic": {"input_scale": 1.0, "recurrent_scale": 0.35},
    "sequences": {"input_scale": 1.0, "recurrent_scale": 0.5},
    "memories": {"input_scale": 1.0, "recurrent_scale": 0.0, "self_weight": 2.0},
}
OWN_NETS = ("straight-through", "chir")
"""These have sign neurons, and so no share in that net."""


def _start(rate: float, batch: int, restart_after: int, **more: PyTree) -> Settings:
    return {"rate": rate, "restart_after": restart_after, "decay": 0.0, "batch": batch} | more


def _signs(input_scale: float, recurrent_scale: float, noise: float = 0.0) -> Settings:
    return {"input_scale": input_scale, "recurrent_scale": recurrent_scale, "noise": noise}


_CHIR = {"hidden_sweeps": 8, "output_sweeps": 1, "restart_after": 1}
STARTS: dict[str, dict[str, Settings]] = {
    "samples": {
        "straight-through": _start(0.006, 16, 0, stability=1.0) | _signs(1.0, 0.25, 0.3),
        "bptt": _start(0.006, 64, 0),
        "rbp": _start(0.006, 64, 0),
    },
    "logic": {
        "bptt": _start(0.025, 16, 30, decay=0.0003, loss="squared"),
        "rbp": _start(0.025, 16, 100, loss="cross-entropy"),
        "straight-through": _start(0.05, 0, 100, stability=0.03, decay=0.01) | _signs(2.0, 0.5),
        "truncated-bptt": _start(0.025, 16, 100),
        "neumann": _start(0.05, 64, 30),
        "jacobian-free": _start(0.025, 0, 100),
        "tram-continuous": _start(0.025, 64, 30),
        "equilibrium": _start(0.05, 16, 10, nudge=0.1),
        "boltzmann": _start(0.2, 16, 30, decay=0.003),
        "chir": _CHIR,
    },
    "large logic": {
        "straight-through": _start(0.012, 0, 300, stability=0.03, decay=0.003) | _signs(2.0, 0.25)
    },
    "sequences": {
        "straight-through": _start(0.025, 4, 30, decay=0.003) | _signs(1.0, 1.0),
        "bptt": _start(0.025, 4, 30),
    },
    "memories": {"rbp": _start(0.05, 0, 0, loss="cross-entropy")},
}
"""Where each search begins: near its end, since coarser searches came first."""
IDLE = {"samples": {"restart_after"}, "memories": {"input_scale"}}
"""Settings that make no difference on such a task."""
HEADLINE = ("straight-through", "bptt", "rbp", "truncated-bptt", "neumann", "tram-continuous")
"""These solve parity of 6 bits, and get four times the seeds and the passes there."""


class Problem(NamedTuple):
    task: PyTree
    hidden: int
    seeds: int
    passes: int
    validation: PyTree = None


@functools.cache
def problems(family: str, effort: int) -> list[Problem]:
    parity = tj.tasks.parity
    if family == "logic":
        sizes = ((3, 3, 16, 300), (6, 6, 4 * effort, 600 * effort))
        return [Problem(parity(inputs), *rest) for inputs, *rest in sizes]
    if family == "large logic":
        return [Problem(parity(8), hidden, 4, 3000) for hidden in (3, 8)]
    if family == "sequences":
        return [Problem(tj.tasks.language(name), 8, 16, 600) for name in ("tomita3", "tomita5")]
    if family == "memories":
        task = tj.tasks.associative_memory(32, copies=4, seed=FIRST_SEED)
        return [Problem(task, 0, 1, 200, task.training_set(jax.random.key(FIRST_SEED + 1)))]
    rows = load_digits(as_frame=True).frame.iloc[np.random.default_rng(0).permutation(1797)[:1200]]
    table = tj.io.read_table(rows, "target", validation=0.4)
    return [Problem(table.task, 64, 1, 25, table.validation)]


def run(quick: bool) -> pd.DataFrame:
    tables = []
    for family, starts in {"logic": {"chir": _CHIR}}.items() if quick else STARTS.items():
        tables += family_tables(family, starts, quick)
    return pd.concat(tables)


def family_tables(family: str, starts: dict[str, Settings], quick: bool) -> list[pd.DataFrame]:
    def judge(name: str, net: Settings, own: Settings) -> float:
        cases = problems(family, 4 if name in HEADLINE else 1)[: 1 if quick else None]
        settings = own if name in OWN_NETS else net | own
        return float(np.mean([loss(name, settings, case) for case in cases]))

    def of_net(net: Settings) -> float:
        return float(np.mean([judge(name, net, starts[name]) for name in sharing]))

    how: PyTree = {"idle": IDLE.get(family, set()), "least_gain": LEAST_GAIN.get(family, LUCK)}
    sharing = [name for name in starts if name not in OWN_NETS]
    tables = [searched(family, FIRST_NET, NETS[family], of_net, **how)] if sharing else []
    net = winner(tables[0]) if sharing else {}
    for name, start in starts.items():
        tables.append(searched(family, name, start, functools.partial(judge, name, net), **how))
        jax.clear_caches()
    return tables


def searched(family: str, rule: str, start: Settings, judge: PyTree, **how: PyTree) -> pd.DataFrame:
    rows = pd.DataFrame(climb(start, judge, **how))
    say(f"{family}, {rule}: {winner(rows)}, {rows.loss[rows.step].min():.3f}")
    return rows.assign(family=family, rule=rule)[["family", "rule", *rows.columns]]


def winner(rows: pd.DataFrame) -> Settings:
    return json.loads(rows.settings[rows.step].iloc[-1])


def climb(
    start: Settings,
    judge: Callable[[Settings], float],
    idle: set[str],
    least_gain: float,
    ladders: dict[str, list[PyTree]] = LADDERS,
) -> Iterator[Settings]:
    """A row for each candidate. `step` marks those that the search moved to."""
    best, least, tried = start, np.inf, set()
    waiting = [start]
    while waiting:
        candidate = waiting.pop(0)
        if (text := json.dumps(candidate)) in tried:
            continue
        tried.add(text)
        loss = judge(candidate)
        yield {"settings": text, "loss": loss, "step": (step := loss < least - least_gain)}
        if step:
            moved = [name for name in start if candidate[name] != best[name]]
            best, least = candidate, loss
            names = [name for name in start if name not in idle]
            turn = names.index(moved[0]) if moved else 0  # go on from the setting that gained
            waiting = [
                n
                for name in names[turn:] + names[:turn]
                for n in neighbours(best, name, ladders[name])
            ]


def neighbours(settings: Settings, name: str, ladder: list[PyTree]) -> list[Settings]:
    rung = ladder.index(settings[name])
    return [settings | {name: value} for value in ladder[max(rung - 1, 0) : rung + 2]]


def loss(name: str, settings: Settings, case: Problem) -> float:
    """The held-out error; or log10 of the presentations to solve.

    A failure costs three times the budget, and more the larger its error.
    """
    most = case.passes * case.task.count
    results = tj.train_seeds(
        case.task,
        tj.rules.make_rule(name, hidden=case.hidden, **settings),
        seeds=case.seeds,
        seed=FIRST_SEED,
        validation=case.validation,
        budget=equal_budget(case.task, tj.Budget(presentations=most)),
    ).results
    if case.validation is not None:
        return float(results.validation_error.mean())
    failure = 3 * most * (1 + 100 * results.error)
    return np.log10(np.where(results.solved, results.cost.presentations + 1, failure)).mean()


def best(table: pd.DataFrame) -> pd.DataFrame:
    """Each rule's winner. SGD must beat Adam clearly, since its best rate is more a task's own."""
    steps = table[table.step].reset_index(drop=True)
    losses = steps.loss + LUCK * steps.settings.str.contains("sgd")
    return steps.loc[losses.groupby([steps.family, steps.rule], sort=False).idxmin()]


def summary(table: pd.DataFrame) -> pd.DataFrame:
    winners = best(table)
    settings = pd.DataFrame(map(json.loads, winners.settings), dtype=object)
    counts = table.groupby(["family", "rule"], sort=False).size().to_numpy()
    shown = winners[["family", "rule"]].reset_index(drop=True).assign(candidates=counts)
    return shown.assign(
        settings=[
            ", ".join(f"{k} {v}" for k, v in row.dropna().items() if v)
            for _, row in settings.iterrows()
        ]
    )
