"""Bellec and others (2020): 20 spiking neurons store a bit and recall it, by e-prop and by BPTT.

Four groups of inputs spike at 50 Hz when they are on: two for the bit's values, one to store and
one to recall. Each period shows a random bit, and the last asks for the one that was stored. Each
rule's rate is the best of `RATES` on a seed of its own, with Adam and clipped gradients.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from matplotlib.figure import Figure

import tramjax as tj
from experiments.shared.study import at_best_rates, last_errors
from tramjax.plots.style import new_figure

NEURONS, GROUP, PERIOD, PERIODS, BATCH = 20, 20, 50, 6, 32
UPDATES, RATES, SEEDS, SPIKE_CHANCE = 400, (0.003, 0.01, 0.03), 5, 0.05
THRESHOLD, ADAPTATION, DAMPING = 0.6, 0.03, 0.3
LEAK, SLOW_LEAK = np.exp(-1 / 20), np.exp(-1 / 300)
"""The voltage and the readout keep this share in a step of 1 ms; and the threshold, this."""


@jax.custom_jvp
def spike(excess: jax.Array) -> jax.Array:
    return jnp.float32(excess > 0)


spike.defjvps(lambda tangent, _, excess: tangent * DAMPING * jnp.maximum(1 - abs(excess), 0))


class Spiking(nn.RNNCellBase):
    """Leaky integrate-and-fire neurons under a leaky readout. Some raise their own thresholds."""

    adaptive: int
    frozen: bool = False
    num_feature_axes = 1

    @nn.compact
    def __call__(self, carry: Any, x: jax.Array) -> Any:
        voltage, adaptation, spikes, output = carry
        drive = nn.Dense(NEURONS, False)(jnp.append(x, spikes))
        drive = jax.lax.stop_gradient(drive) if self.frozen else drive
        voltage = LEAK * voltage + drive - THRESHOLD * spikes
        adaptation = SLOW_LEAK * adaptation + spikes
        threshold = THRESHOLD + ADAPTATION * (np.arange(NEURONS) < self.adaptive) * adaptation
        spikes = spike((voltage - threshold) / THRESHOLD)
        output = LEAK * output + nn.Dense(2)(spikes)
        return (voltage, adaptation, spikes, output), output

    def initialize_carry(self, key: Any, shape: Any) -> Any:
        return *[jnp.zeros(NEURONS)] * 3, jnp.zeros(2)


def trials(key: jax.Array, count: int = BATCH) -> tuple[jax.Array, jax.Array]:
    for_bits, for_times, for_spikes = jax.random.split(key, 3)
    bits, periods = jax.random.bernoulli(for_bits, 0.5, (count, PERIODS)), jnp.arange(PERIODS)[None]
    stored = periods == jax.random.randint(for_times, (count, 1), 0, PERIODS - 2)
    asked = jnp.broadcast_to(periods == PERIODS - 1, bits.shape)
    is_on = jnp.stack([bits & ~asked, ~bits & ~asked, stored, asked], axis=2)
    is_on = is_on.repeat(PERIOD, axis=1).repeat(GROUP, axis=2)
    spikes = is_on & jax.random.bernoulli(for_spikes, SPIKE_CHANCE, is_on.shape)
    targets = jnp.where(asked, (bits & stored).any(axis=1, keepdims=True), jnp.nan).repeat(
        PERIOD, 1
    )
    return jnp.float32(spikes), targets.at[:, : -PERIOD // 2].set(jnp.nan)


def clipped_adam(rate: float) -> optax.GradientTransformation:
    return optax.chain(optax.clip_by_global_norm(1), optax.adam(rate))


def run(quick: bool) -> pd.DataFrame:
    cell, how = Spiking(NEURONS // 2), {"optimiser": clipped_adam, "batch": 0}
    rules: Any = {
        "e-prop": how | {"cell": cell, "every": 0},
        "bptt": how | {"cell": cell},
        "e-prop, with no adaptation": how | {"rule": "e-prop", "cell": Spiking(0), "every": 0},
        "the readout alone": how | {"rule": "bptt", "cell": Spiking(NEURONS // 2, frozen=True)},
    }
    budget = tj.Budget(iterations=2 if quick else UPDATES, check_every=1 if quick else 20)
    task, validation = tj.tasks.fresh(trials), tj.tasks.fresh(lambda key: trials(key, 256), seed=1)
    return at_best_rates(task, rules, RATES, SEEDS, quick, budget=budget, validation=validation)


def plot(table: pd.DataFrame) -> Figure:
    ax = (figure := new_figure(4.5, 3.2)).subplots()
    tj.plots.curves(ax, table, log="neither")
    ax.set(xlabel="updates", ylabel="share of recalls that are wrong", ylim=(0, 0.7))
    return figure


def summary(table: pd.DataFrame) -> pd.DataFrame:
    return last_errors(table, "share wrong", "{:.1%}")
