"""How long a sample takes on an Arduino Uno, from a count of the C's operations."""

import math
from collections import Counter

from tramjax.export.integers import IntegerNet
from tramjax.export.leaky import IntegerLeakyNet

CLOCK = 16_000_000
CYCLES = {
    "sample": 420,
    "coded input": 707,
    "class's odds": 474,
    "neuron": 87,
    "leaky neuron": 324,
    "wide leaky neuron": 497,
    "moved value": 34,
    "byte by input": 35,
    "word by input": 73,
    "weight by state": 20,
    "weight by mean": 44,
    "word by mean": 181,
    "more for 64 bits": 37,
    "more for a packed weight": 30,
    "framed sample": 812,
    "turned butterfly": 485,
    "band": 428,
    "average": 356,
    "distance": 88,
}
"""The cycles of each operation with `avr-gcc -Os`, fitted to simavr's counts on 120 nets."""


def seconds_a_sample(net: IntegerNet, codes: bool, has_odds: bool) -> tuple[float, float]:
    """Return the mean and the longest time of a sample, in seconds."""
    inputs, _, outputs = net.sizes
    each, step = Counter({"sample": 1, "coded input": inputs * codes}), _sum_operations(net)
    if has_odds and net.template != "series":
        is_framed = isinstance(net, IntegerLeakyNet) and net.frame > 1
        (step if is_framed else each)["class's odds"] = max(outputs, 2) * net.sum_bits // 32
    if isinstance(net, IntegerLeakyNet):
        step += _leaky_operations(net)
    at_sample, at_step = (sum(CYCLES[k] * n for k, n in c.items()) / CLOCK for c in (each, step))
    return at_sample + at_step / getattr(net, "hop", 1), at_sample + at_step


def _sum_operations(net: IntegerNet) -> Counter[str]:
    """Count the operations of one step's weighted sums."""
    (_, hidden, outputs), is_wide = net.sizes, net.sum_bits > 32
    step = Counter({"neuron": (hidden + outputs) * net.sum_bits // 32})
    if net.taps > 1:
        lines = 2 * len(vars(net)["spacings"]) if net.template == "series" else 1
        step["moved value"] = lines * net.input.shape[1]
    has_bytes = 4 < net.bits <= 8 and not (is_wide or net.takes_bits)
    for name, weights in net.arrays().items():
        if weights.ndim < 2 or not weights.any():
            continue
        count = hidden * outputs if name == "votes" else weights.size
        if name.endswith("hidden"):
            step["weight by state"] += count * (2 if net.bits > 8 else 1)
        elif name.endswith(("means", "votes")):
            step["weight by mean"] += count
        else:
            step["byte by input" if has_bytes else "word by input"] += count
        if is_wide:
            step["more for 64 bits"] += count * (1 if name.endswith("hidden") else 4)
        if net.bits <= 4 and not net.takes_bits:
            step["more for a packed weight"] += count
    return step


def _leaky_operations(net: IntegerLeakyNet) -> Counter[str]:
    """Count the operations of a leaky net's step, beyond its weighted sums."""
    step = Counter({"leaky neuron": net.hidden, "average": len(net.windows) * net.features})
    if net.sum_bits > 32:
        step["wide leaky neuron"] = net.hidden
    if net.bits > 8 and net.readout.any():
        step["word by mean"] = net.readout.size
    if net.frame > 1:
        butterflies, unturned = net.hop * int(math.log2(net.frame)), 3 * net.hop - 2
        step["turned butterfly"] = net.channels * (butterflies - unturned)
        step["framed sample"], step["band"] = net.channels * net.frame, net.features
    if net.class_means:
        step["byte by input"] = net.novelty_size * (net.novelty_size + 1) // 2
        step["distance"] = net.novelty_size * len(net.class_means.means)
    return step
