"""TRAM's leaky net on HAPT's unbroken logs, beside its controls, straight-through and a GRU.

`--folder` holds labels.txt and the acc_*.txt files. People 1 to 21 train, and 22 to 30 test. TRAM's
defaults were chosen on the training people alone. The rivals get its stretches, taps, whitening,
noise and pooling.
"""

import functools
import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from jax import Array, lax
from sklearn.metrics import f1_score

import tramjax as tj
from experiments.shared import public
from tramjax.nets.base import Net, soft_sign
from tramjax.nets.leaky import LeakyNet
from tramjax.rules.base import Rule
from tramjax.rules.tram.leaky import LeakyState, TramSignals, Windows, packed
from tramjax.tasks.base import Examples, cross_entropy
from tramjax.tasks.stepwise import Sequences
from tramjax.training.driver import strong

FIRST_SEED = 10
LAST_TRAINED, TUNING_PEOPLE = 21, (1, 6, 11, 16, 21)
CONTROLS: dict[str, dict[str, Any]] = {
    "no trajectory pass": {"carry": 0.0},
    "no feedback": {"feedback_rate": 0.0},
    "no leak": {"slowest": 0},
    "hidden weights untrained": {"rate": 0.0},
}
RATES, SLOPES, SEARCH_SHARE = (0.003, 0.01, 0.03, 0.1), (2.0, 6.0), 6
FINALISTS, FINAL_SEEDS = 3, 2

Row = dict[str, object]


class Split(NamedTuple):
    train: Examples
    test: Examples


class Gru(LeakyNet):
    """A GRU behind the leaky net's taps and pooling. It uses no leaky neuron's weights."""

    gates: Array
    """From the inputs and a constant; and then from the state."""

    def cell(self, state: Array, x: Array) -> Array:
        width = x.shape[-1]
        driven = jnp.split(x @ self.gates[:width] + self.gates[width], 3, axis=-1)
        fed = jnp.split(state @ self.gates[width + 1 :], 3, axis=-1)
        reset, keep = jax.nn.sigmoid(driven[0] + fed[0]), jax.nn.sigmoid(driven[1] + fed[1])
        return keep * state + (1 - keep) * jnp.tanh(driven[2] + reset * fed[2])

    def fire(self, fields: Array, x: Array) -> tuple[Array, Array]:
        state = self.cell(fields, x)
        return state, state


class AdamState(LeakyState):
    moments: Any


class Backprop(TramSignals):
    """Adam on the cross-entropy, in place of TRAM's update. By default it is straight-through."""

    slope: float = 1.0
    """The surrogate is the slope of tanh(slope * field)."""
    is_gru: bool = tj.static(default=False)

    def init(self, key: Array, task: Sequences, net: Net | None = None) -> LeakyState:
        state = super().init(key, task)
        if self.is_gru:
            sources = len(packed(state.net))
            gates = jax.random.normal(key, (sources, 3 * self.hidden)) / sources**0.5
            state = state.replace(net=Gru(**vars(state.net), gates=gates))
        return AdamState(**vars(state), moments=_ADAM.init(state.net))

    def update(self, state: Any, batch: Windows, rate_scale: Any) -> LeakyState:
        def loss(net: Any) -> tuple[Array, LeakyState]:
            counted, means = self.read_out(state, batch, self.states(net, batch))
            entropy = functools.partial(cross_entropy, groups=net.head.groups)
            each = jax.vmap(jax.vmap(entropy))(means @ net.readout.T + net.offset, batch.targets)
            return (each * batch.scored).sum() / batch.scored.sum(), counted

        gradient, counted = jax.grad(loss, has_aux=True)(state.net)
        # A steep surrogate can overflow on a long window, and clipping can't mend that.
        is_finite = jnp.isfinite(optax.tree.norm(gradient))
        gradient = jax.tree.map(lambda part: jnp.where(is_finite, part, 0), gradient)
        steps, moments = _ADAM.update(gradient, state.moments)
        net = state.net.map_weights(lambda w, step: w - rate_scale * self.rate * step, steps)
        return counted.replace(net=net, moments=moments)

    def states(self, net: Any, batch: Windows) -> Array:
        weights = packed(net)

        def step(old: Array, seen: tuple[Array, Array]) -> tuple[Array, Array]:
            x, live = seen
            if self.is_gru:
                new = net.cell(old, x)
            else:
                sources = jnp.hstack([x, soft_sign(self.slope * old), jnp.ones_like(x[:, :1])])
                new = old + net.leaks * (sources @ weights - old)
            return (jnp.where(live[:, None], new, 0),) * 2

        values = lax.scan(step, jnp.zeros((self.batch, self.hidden)), (batch.inputs, batch.live))[1]
        return values if self.is_gru else soft_sign(self.slope * values)


_ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam())
_init = jax.jit(lambda rule, key, task: rule.init(key, task))
_step = jax.jit(lambda rule, key, state, task: rule.step(key, state, task)[0])


def trained(rule: Rule, task: Examples, seed: int) -> tuple[Net, float]:
    """The last net, and the processor time. The median iteration leaves the compiling out."""
    iterations, seconds = np.asarray(rule.budget(task).iterations).item(), []
    rule, key = strong(rule), jax.random.key(seed)
    state = _init(rule, jax.random.fold_in(key, 0), task)
    for number in range(1, 1 + iterations):
        began = time.process_time()
        state = jax.block_until_ready(_step(rule, jax.random.fold_in(key, number), state, task))
        seconds.append(time.process_time() - began)
    return rule.net(state), float(np.median(seconds)) * len(seconds)


def macro_f1(net: Net, task: Examples) -> float:
    return float(f1_score(*answers(net, task), average="macro"))


def answers(net: Net, task: Examples) -> tuple[np.ndarray, np.ndarray]:
    """The true classes, and the net's."""
    prediction, targets, counted = jax.device_get(task.answers(net, None))
    return targets[counted].argmax(axis=-1), prediction.scores[counted].argmax(axis=-1)


def weights_of(net: Any) -> int:
    """Those that a chip would keep. A whitening folds into the others."""
    hidden = (
        [net.gates] if isinstance(net, Gru) else [net.input, net.bias, vars(net).get("recurrent")]
    )
    return sum(np.size(part) for part in jax.tree.leaves([*hidden, net.readout, net.offset]))


class Trial(NamedTuple):
    """One data set's methods."""

    split: Split
    tuning: Split
    score: Callable[[Net, Examples], float]
    quick: bool

    def shortened(self, rule: Any) -> Any:
        """Cut the rule's budget to one batch in a quick run."""
        return rule.replace(shown=rule.batch) if self.quick else rule

    def rows(self, method: str, rule: Any, seeds: int, **notes: object) -> Iterator[Row]:
        for net, row in self.runs(method, rule, seeds):
            yield row | notes | {"score": self.score(net, self.split.test)}

    def runs(self, method: str, rule: Any, seeds: int) -> Iterator[tuple[Net, Row]]:
        rule = self.shortened(rule)
        for seed in range(FIRST_SEED, FIRST_SEED + (1 if self.quick else seeds)):
            net, seconds = trained(rule, self.split.train, seed)
            facts = {"seed": seed, "weights": weights_of(net), "seconds": seconds}
            yield net, {"method": method, **facts}

    def controls(self, rule: TramSignals, seeds: int) -> Iterator[Row]:
        for name, change in list(CONTROLS.items())[: 1 if self.quick else None]:
            yield from self.rows(name, rule.replace(**change), seeds)

    def rivals(self, rule: TramSignals, units: int, seeds: int) -> Iterator[Row]:
        """Each with the setting that does best on a validation set."""
        signs = Backprop(**vars(rule))
        rates = RATES[:1] if self.quick else RATES
        gru = signs.replace(hidden=units, is_gru=True)
        for name, rival, slopes in (
            ("straight-through", signs, SLOPES),
            (f"GRU of {units}", gru, (1.0,)),
        ):
            grid = [rival.replace(rate=r, slope=s) for r, s in itertools.product(rates, slopes)]
            best = self.searched(grid)
            yield from self.rows(name, best, seeds, rate=best.rate, slope=best.slope)

    def searched(self, grid: list[Backprop]) -> Backprop:
        """Short runs choose finalists, and whole runs the winner: a high rate may fail late."""

        def score(rule: Backprop, seeds: int) -> float:
            rule = self.shortened(rule)
            nets = (trained(rule, self.tuning.train, seed)[0] for seed in range(seeds))
            return float(np.mean([self.score(net, self.tuning.test) for net in nets]))

        ranked = sorted(grid, key=lambda r: -score(r.replace(shown=r.shown // SEARCH_SHARE), 1))
        return max(ranked[:FINALISTS], key=lambda rule: score(rule, FINAL_SEEDS))


def people(folder: Path | None, quick: bool) -> list[pd.DataFrame]:
    """The logs to train and to test on; and then those for a search, out of the first."""
    if quick or folder is None:
        signal, labels = tj.tasks.activity_log(3000)
        return 4 * [
            pd.DataFrame(signal, columns=public.AXES).assign(recording=0, activity=labels + 1)
        ]
    logs = public.hapt(folder)
    trains, tunes = logs.person <= LAST_TRAINED, logs.person.isin(TUNING_PEOPLE)
    return [logs[trains], logs[~trains], logs[trains & ~tunes], logs[tunes]]


def unbroken(logs: pd.DataFrame) -> Examples:
    each = [log for _, log in logs.groupby("recording")]
    return tj.tasks.sequences(
        [log[public.AXES] for log in each], [log.activity - 1 for log in each], classes=6
    )


def run(quick: bool, folder: Path | None) -> pd.DataFrame:
    tasks = [unbroken(logs) for logs in people(folder, quick)]
    trial = Trial(Split(*tasks[:2]), Split(*tasks[2:]), macro_f1, quick)
    default, small = (tj.rules.Tram(hidden=n).options(tasks[0]) for n in (None, 16))
    wide = tj.rules.Tram(hidden=64).options(tasks[0])
    return told(
        [] if quick else trial.rows("TRAM, 64 neurons", wide, 3),
        [] if quick else trial.rows(f"TRAM, {default.hidden} neurons (the default)", default, 3),
        trial.rows("TRAM, 16 neurons", small, 3),
        trial.controls(small, 1),
        trial.rivals(small, 8, 1),
    )


def told(*parts: Any) -> pd.DataFrame:
    """The rows, which are printed as they come."""
    rows = []
    for row in itertools.chain(*parts):
        print(row, flush=True)
        rows.append(row)
    return pd.DataFrame(rows)


def summary(table: pd.DataFrame, measure: str = "macro F1", form: str = "{:.3f}") -> pd.DataFrame:
    def line(rows: pd.DataFrame) -> dict[str, object]:
        low, mean, high = (form.format(v) for v in rows.score.agg(["min", "mean", "max"]))
        method, weights = rows.method.iloc[0], rows.weights.iloc[0]
        size = weights * (4 if method.startswith("GRU") else 1)
        return {
            measure: mean + (len(rows) > 1) * f" ({low} to {high})",
            "seeds": len(rows),
            "bytes": "" if "bytes" in method else f"{size:,}",
            "seconds": f"{rows.seconds.mean():.0f}",
        }

    groups = table.groupby("method", sort=False)
    return pd.DataFrame([{"method": method} | line(rows) for method, rows in groups])
