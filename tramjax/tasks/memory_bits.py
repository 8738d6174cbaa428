"""The n-bit flip-flop of Sussillo and Barak (2013)."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from tramjax.arrays import tally
from tramjax.errors import check_range
from tramjax.nets.base import Net
from tramjax.tasks.timeseries import Sequences, from_rows

NEAR = 0.2


class _HeldValues(Sequences):
    """A net whose signs alone are right may still drift, and so have no fixed points to show."""

    def error(self, net: Net, key: PRNGKeyArray | None = None) -> Float[Array, ""]:
        near = (jnp.abs(net.predict(self.inputs, key).scores - self.targets) <= NEAR).all(axis=-1)
        return jnp.float32(tally(self.scored & ~near)) / tally(self.scored)


def memory_bits(
    n: int, *, sequences: int = 64, length: int = 100, real: bool = True, seed: int = 0
) -> Sequences:
    """Each of n outputs holds the sign of its own input's last pulse.

    An input is 0 but for pulses of +-1, and each has one at the first step. Some sequences have
    many pulses and some few, so that a net must hold its bits for long. The error is the share of
    steps at which an output is over 0.2 from its +-1; with `real=False`, at which a sign is wrong.
    """
    check_range("n", n, 1, 64)
    check_range("sequences", sequences, 1, 2**12)
    check_range("length", length, 1, 2**10)
    random, shape = np.random.default_rng(seed), (sequences, length, n)
    chance = np.geomspace(0.3, 0.003, sequences)[:, None, None]
    steps = np.arange(length)[None, :, None]
    pulsed = (random.random(shape) < chance) | (steps == 0)
    inputs = np.where(pulsed, random.choice([-1.0, 1.0], shape), 0)
    last_pulse = np.maximum.accumulate(np.where(pulsed, steps, 0), axis=1)
    targets = np.take_along_axis(inputs, last_pulse, axis=1)
    rows, lengths = np.ones(sequences * length, bool), np.full(sequences, length)
    task = from_rows(inputs.reshape(-1, n), targets.reshape(-1, n), rows, lengths, (1,) * n, real)
    return _HeldValues(**vars(task)) if real else task
