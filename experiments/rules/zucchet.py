"""Zucchet and others (2023): stacked LRUs learn to copy, online, by BPTT and by spatial backprop.

Each rule's rate is the best of `RATES` on a seed of its own, with Adam and a cosine fall.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
import pandas as pd
from matplotlib.figure import Figure

import tramjax as tj
from experiments.shared.study import at_best_rates, last_errors
from tramjax.plots.style import new_figure

LAYERS, WIDTH, UNITS = 2, 32, 32
LENGTH, BITS, PAUSE, BATCH = 10, 7, 7, 16
UPDATES, RATES, SEEDS = 3000, (0.004, 0.016, 0.064), 3
RULES: dict[str, dict[str, Any]] = {
    "online": {"rule": "snap", "every": 0},
    "bptt": {"rule": "bptt"},
    "spatial backprop": {"rule": "truncated-bptt", "depth": 1, "every": 0},
}


class Lru(nn.Module):
    """A linear recurrent unit (Orvieto and others 2023) in a residual block, under a gate."""

    @nn.compact
    def __call__(self, state: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        def drawn(name: str, function: Any) -> jax.Array:
            return self.param(
                name, lambda key: function(jax.random.uniform(key, (UNITS,), float, 1e-3))
            )

        decay = jnp.exp(drawn("decay", lambda u: jnp.log(-jnp.log(u) / 2)))
        phase = jnp.exp(drawn("phase", lambda u: jnp.log(2 * jnp.pi * u)))
        seen = nn.LayerNorm()(x)
        drive = jax.lax.complex(*jnp.split(nn.Dense(2 * UNITS, False)(seen), 2))
        state = jnp.exp(-decay + 1j * phase) * state + jnp.sqrt(-jnp.expm1(-2 * decay) / 2) * drive
        read = nn.gelu(nn.Dense(WIDTH)(jnp.concatenate([state.real, state.imag, seen])))
        return state, x + nn.glu(nn.Dense(2 * WIDTH)(read))


class Stack(nn.RNNCellBase):
    num_feature_axes = 1

    @nn.compact
    def __call__(self, carry: Any, x: jax.Array) -> Any:
        x, states = nn.Dense(WIDTH)(x), []
        for state in carry:
            state, x = Lru()(state, x)
            states.append(state)
        return states, x

    def initialize_carry(self, key: Any, shape: Any) -> Any:
        return [jnp.zeros(UNITS, jnp.complex64)] * LAYERS


def copies(key: jax.Array, count: int = BATCH) -> Any:
    """Words of random bits, a pause, a cue, and then the steps at which to repeat the words."""
    words = jnp.float32(jax.random.bernoulli(key, 0.5, (count, LENGTH, BITS)))
    inputs = (
        jnp.pad(words, ((0, 0), (0, PAUSE + 1 + LENGTH), (0, 1))).at[:, LENGTH + PAUSE, -1].set(1)
    )
    targets = jnp.pad(words, ((0, 0), (LENGTH + PAUSE + 1, 0), (0, 0)), constant_values=jnp.nan)
    return tj.tasks.probabilities(inputs, targets)


def falling_adam(rate: float) -> optax.GradientTransformation:
    return optax.adam(lambda update: rate * optax.cosine_decay_schedule(1, UPDATES)(update))


def run(quick: bool) -> pd.DataFrame:
    task, validation = tj.tasks.fresh(copies), tj.tasks.fresh(lambda key: copies(key, 512), seed=1)
    budget = tj.Budget(
        iterations=2 if quick else UPDATES, check_every=1 if quick else UPDATES // 40
    )

    own = {"cell": Stack(), "optimiser": falling_adam, "batch": 0}
    rules = {label: settings | own for label, settings in RULES.items()}
    return at_best_rates(task, rules, RATES, SEEDS, quick, budget=budget, validation=validation)


def plot(table: pd.DataFrame) -> Figure:
    ax = (figure := new_figure(4.5, 3.2)).subplots()
    tj.plots.curves(ax, table, log="y")
    ax.set(xlabel="updates", ylabel="validation cross-entropy of a bit")
    return figure


def summary(table: pd.DataFrame) -> pd.DataFrame:
    return last_errors(table, "cross-entropy", "{:.2g}")
