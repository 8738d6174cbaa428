"""The Verilog of an integer net whose inputs are bits, and its test bench."""

import dataclasses
import textwrap

import numpy as np

from tramjax.errors import InputError
from tramjax.export import checks, text
from tramjax.export.c import Program
from tramjax.export.checks import Check
from tramjax.export.integers import IntegerRecurrentNet, IntegerSettlingNet, signs
from tramjax.export.rounding import blocks
from tramjax.io.coding.encoding import Encoding

MOST_PATTERNS = 256
"""The most patterns that the bench tries. A net with no more than this is tried on them all."""
SEQUENCES = 32


@dataclasses.dataclass(frozen=True)
class Circuit:
    """A net as logic gates.

    A bit b stands for 2b - 1, so a field is a sum of bits and inverted bits, less a constant.
    """

    net: IntegerRecurrentNet
    encoding: Encoding

    @property
    def word(self) -> int:
        """The bits of a score."""
        weights = np.hstack([self.net.recurrent, self.net.input])[self.net.hidden :]
        largest = np.abs(weights).sum(axis=1) + np.abs(self.net.bias[self.net.hidden :])
        return int(largest.max()).bit_length() + 1

    @property
    def outputs(self) -> int:
        return len(self.net.scales) * (self.word if self.encoding.real else 1)

    @property
    def groups(self) -> list[range]:
        return [range(part.start, part.stop) for part in blocks(0, self.encoding.groups)]

    def reset(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the state after a reset, and the scores of a string's blank step, taken then."""
        if self.encoding.layout == "strings":
            return self.net.advance(self.net.start, np.full(self.net.input.shape[1], -1))
        return self.net.start, None

    def fires(self, neuron: int) -> str:
        """Return the expression for whether the neuron's field is at least 0.

        A start of 0 is stored as -1, and the first step's threshold makes up for that.
        """
        total, bias = self._total(neuron), int(self.net.bias[neuron])
        is_state = neuron < len(self.net.start)
        owed = int(self.net.recurrent[neuron] @ (self.reset()[0] == 0)) if is_state else 0
        later, first = (min(max((total - b + 1) // 2, 0), total + 1) for b in (bias, bias + owed))
        if later == first and later in (0, total + 1):
            return "1'b0" if later else "1'b1"
        least, at_first = (_number(n, total + 1) for n in (later, first))
        threshold = least if later == first else f"(started ? {least} : {at_first})"
        return f"{self._sum(neuron)} >= {threshold}"

    def score(self, output: int) -> str:
        neuron = self.net.hidden + output
        constant = int(self.net.bias[neuron]) - self._total(neuron)
        sign = "-" if constant < 0 else "+"
        return f"2 * ({self._sum(neuron)}) {sign} {_number(abs(constant), abs(constant))}"

    def y(self, state: np.ndarray, scores: np.ndarray | None) -> str:
        """Return the output port's value, as a literal."""
        if scores is None:
            return literal(np.zeros(self.outputs))
        if self.encoding.real:
            return literal((scores[:, None] >> np.arange(self.word) & 1).ravel())
        on = (state[self.net.hidden :] if self.net.head.settles else signs(scores)) > 0
        for group in (group for group in self.groups if len(group) > 1):
            on[group] = np.arange(len(group)) == scores[group].argmax()
        return literal(on)

    def _total(self, neuron: int) -> int:
        return int(np.abs(self.net.recurrent[neuron]).sum() + np.abs(self.net.input[neuron]).sum())

    def _sum(self, neuron: int) -> str:
        source = "state" if neuron < len(self.net.start) else "next"
        terms = [
            _term(weight, f"{name}[{j}]")
            for name, matrix in (("x", self.net.input), (source, self.net.recurrent))
            for j, weight in enumerate(matrix[neuron].tolist())
            if weight
        ]
        lines = textwrap.wrap(" +\0".join(terms) or "0", 64)
        return "\n        ".join(lines).replace("\0", " ")


def _term(weight: int, bit: str) -> str:
    return ("" if abs(weight) == 1 else f"{abs(weight)}*") + ("!" if weight < 0 else "") + bit


def _number(value: int, largest: int) -> str:
    """Return a literal, of 64 bits if need be. That widens the sum, which otherwise has 32."""
    return str(value) if largest < 2**31 else f"64'd{value}"


def literal(values: np.ndarray) -> str:
    """Return a binary literal whose bit i is 1 where value i is positive."""
    bits = "".join("1" if value > 0 else "0" for value in values[::-1]) or "0"
    return f"{len(bits)}'b{bits}"


def ticks(circuit: Circuit) -> list[tuple[int, str, str, int]]:
    """Return, for each rising edge of the bench, reset and x before it, and y and stable after."""
    net, encoding = circuit.net, circuit.encoding
    start, first_scores = circuit.reset()
    rows = []
    if isinstance(net, IntegerSettlingNet):
        inputs = checks.every_input(encoding)
        if inputs is None or len(inputs) > MOST_PATTERNS:
            inputs = checks.random_inputs(encoding, MOST_PATTERNS)
        for x in inputs:
            state = np.where(start > 0, 1, -1)  # what the register holds
            rows.append((1, literal(x), circuit.y(state, net.advance(state, x)[1]), 0))
            following = net.advance(start, x)[0]
            for _ in range(min(net.horizon, checks.STEPS)):
                state, (following, scores) = following, net.advance(following, x)
                stable = int((following == state).all())
                rows.append((0, literal(x), circuit.y(state, scores), stable))
                if stable:
                    break
        return rows
    for sequence in checks.random_inputs(encoding, SEQUENCES, checks.STEPS)[:, -checks.STEPS :]:
        answered = int(first_scores is not None)
        rows.append((1, literal(sequence[-1]), circuit.y(start, first_scores), answered))
        state = start
        for x in sequence:
            state, scores = net.advance(state, x)
            rows.append((0, literal(x), circuit.y(state, scores), 1))
    return rows


def files(program: Program, check: Check, plan: text.Plan) -> dict[str, str]:
    net, encoding, stem = program.net, program.encoding, plan.stem(".v")
    if not (net.takes_bits and isinstance(net, IntegerRecurrentNet)):
        raise InputError(
            "Verilog is for nets whose inputs are all bits, categories or symbols, and this one "
            "takes numbers: export it with --to c"
        )
    circuit = Circuit(net, encoding)
    start, first_scores = circuit.reset()
    values = program.values(check, stem) | {
        "module": plan.module,
        "circuit": circuit,
        "start": literal(start),
        "first_y": circuit.y(start, first_scores),
        "input_legend": text.input_legend(encoding, "x", "1"),
        "output_legend": text.legend(encoding.targets, "y", "1"),
        "ticks": ticks(circuit),
    }
    return {
        f"{stem}.v": plan.filled("verilog/net.v", **values),
        f"{stem}_tb.v": plan.filled("verilog/net_tb.v", **values),
        plan.common_name("README.md", stem): plan.filled("verilog/README.md", **values),
    }
