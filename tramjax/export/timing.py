"""How long a sample takes on an Arduino Uno, from a count of the C's operations."""

import math
from collections import Counter

from tramjax.export.integers import IntegerNet
from tramjax.export.leaky import IntegerLeakyNet

CLOCK = 16_000_000
CYCLES = {
    "sample": 440,
    "coded input": 670,
    "class's odds": 530,
    "neuron": 105,
    "leaky neuron": 305,
    "wide leaky neuron": 410,
    "moved value": 36,
    "byte by input": 40,
    "word by input": 70,
    "weight by state": 19,
    "weight by mean": 39,
    "word by mean": 200,
    "more for 64 bits": 36,
    "more for a packed weight": 32,
    "framed sample": 245,
    "butterfly": 495,
    "turned butterfly": 300,
    "band": 705,
    "average": 195,
    "whitened value": 325,
    "distance": 59,
}
"""For each operation, with `avr-gcc -Os`. They were fitted to simavr's counts on 120 nets."""


def seconds_a_sample(net: IntegerNet, codes: bool, has_odds: bool) -> tuple[float, float]:
    """The mean, and the most."""
    each, step = (
        sum(CYCLES[name] * n for name, n in counts.items()) / CLOCK
        for counts in operations(net, codes, has_odds)
    )
    return each + step / getattr(net, "hop", 1), each + step


def operations(net: IntegerNet, codes: bool, has_odds: bool) -> tuple[Counter[str], Counter[str]]:
    """Those of every sample, and those of every step."""
    (inputs, hidden, outputs), is_wide = net.sizes, net.sum_bits > 32
    each = Counter({"sample": 1, "coded input": inputs * codes})
    each["class's odds"] = max(outputs, 2) * (has_odds and net.template != "series") * (1 + is_wide)
    step = Counter(
        {
            "neuron": (hidden + outputs) * (1 + is_wide),
            "moved value": net.input.shape[1] * (net.taps > 1),
        }
    )
    for name, weights in net.arrays().items():
        if weights.ndim < 2 or not weights.any():
            continue
        count = hidden * outputs if name == "votes" else weights.size
        kind = (
            "byte by input"
            if 4 < net.bits <= 8 and not (is_wide or net.takes_bits)
            else "word by input"
        )
        if name.endswith(("hidden", "means", "votes")):
            kind = "weight by state" if name.endswith("hidden") else "weight by mean"
        step[kind] += count * (1 + (net.bits > 8 and kind == "weight by state"))
        step["more for 64 bits"] += count * is_wide * (1 + 3 * (kind != "weight by state"))
        step["more for a packed weight"] += count * (net.bits <= 4 and not net.takes_bits)
    if net.template == "series":
        step["moved value"] *= 2 * len(vars(net)["spacings"])
    if not isinstance(net, IntegerLeakyNet):
        return each, step
    step["leaky neuron"] = hidden
    step["wide leaky neuron"] = hidden * is_wide
    step["word by mean"] = net.readout.size * (net.bits > 8) * bool(net.readout.any())
    step["average"] = len(net.windows) * net.features
    if net.frame > 1:
        step["framed sample"], step["band"] = inputs * net.frame, net.features
        step["class's odds"] = each.pop("class's odds")
        step["butterfly"] = inputs * net.hop * int(math.log2(net.frame))
        step["turned butterfly"] = step["butterfly"] - inputs * (3 * net.hop - 2)
    if net.class_means:
        classes, values = len(net.class_means.means), net.watched
        step["byte by input"] += values * (values + 1) // 2
        step["distance"] = values * classes
        step["whitened value"] = values
    return each, step
