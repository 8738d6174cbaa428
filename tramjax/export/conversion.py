"""Conversion of a trained net to an integer net, with the evidence that the two agree."""

import dataclasses
import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from jaxtyping import ArrayLike

from tramjax.analysis.reachable import Steps, first_signs, joined, search, stepping
from tramjax.errors import InputError, check_choice, check_range, warn
from tramjax.export import c, checks, firmware, rounding, text, verilog
from tramjax.export.checks import Check
from tramjax.export.integers import LARGEST_INPUT, IntegerNet
from tramjax.export.leaky import IntegerLeakyNet
from tramjax.export.learner import Learner
from tramjax.export.smallest import Progress, smallest
from tramjax.files import PathLike
from tramjax.io.coding.encoding import Encoding, Reading
from tramjax.io.coding.pens import PenEncoding
from tramjax.io.coding.recorded import RecordedEncoding
from tramjax.io.reading.folders import Sources
from tramjax.models.model import Model, plain_encoding
from tramjax.models.scores import Score
from tramjax.nets import front_end
from tramjax.nets.base import Net
from tramjax.nets.binary import BinaryNet
from tramjax.nets.leaky import LeakyNet
from tramjax.nets.series import SeriesNet
from tramjax.nets.weights import SequenceNet, Weights
from tramjax.traces.trace import Drawn

BITS, MOST_BITS = 8, 16
MOST_CHANGED = 0.15
"""The share of random cases whose class may change before the default goes to more bits. Random
cases are near a tie far more often than real ones are, and a tie may fall either way."""
INPUT_RANGE = 32
SPARE = 1
WHICH_CAN = (
    "only nets of sign neurons can be exported: those of the rules tram, chir and straight-through"
)
TARGETS = {"c": c.files, "verilog": verilog.files}


@dataclasses.dataclass(frozen=True)
class Comparison:
    """The original net and the integer net on one file."""

    answers: int
    changed: float
    """The share of answers that differ; a number must move by 1% of its standard deviation."""
    before: dict[str, Score]
    """The original's scores, as `Model.score` gives them; empty if the file has no true answers."""
    after: dict[str, Score]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Exported:
    """An integer net, with its coding of raw values and the result of checking it."""

    net: IntegerNet
    original: Net
    encoding: Encoding
    check: Check
    learner: Learner | None = None
    """The C's learner, as it is after `net_learner_reset`. See `with_learner`."""
    pen: firmware.Pen | None = None
    """For a net that draws, the loop that its C has round it."""

    def predict(self, table: Sources, *, header: bool | None = None) -> pd.DataFrame:
        """Predict as `Model.predict` does, with the answers that the C gives."""
        return Model(net=self.net, encoding=self.encoding).predict(table, header=header)

    def compare(self, table: Sources, reading: Reading | None = None) -> Comparison:
        """Compare the integer net with the original, on a file such as `Model.predict` takes."""
        if self.pen:
            raise InputError("this net draws, and reads no file: its check compares the drawings")
        before = Model(net=self.original, encoding=self.encoding).answers(table, reading)
        after = Model(net=self.net, encoding=self.encoding).answers_to(before.cases)
        changed = checks.changes(before.prediction, after.prediction, self.net.head)
        return Comparison(len(changed), float(changed.mean()), before.scores(), after.scores())

    @property
    def raw_scale(self) -> float | np.ndarray:
        """The factor from a file's values to raw ones: `NET_RAW_SCALE`, or `NET_RAW_SCALES`."""
        coder = self._program.coder
        return 1 if coder is None else coder.scale or np.array(coder.scales)

    def code(self, raw: ArrayLike) -> np.ndarray:
        """Code one or more rows of raw integers, as `net_code` does."""
        if (coder := self._program.coder) is None:
            raise InputError("this net takes bits, which need no coding")
        return coder.code(raw)

    def answer(self, x: ArrayLike) -> firmware.Answer:
        """Return the C's answer to rows, or to one sequence or series, of inputs from `code`."""
        return firmware.answer(self.net, self.encoding, np.asarray(x, np.int64))

    def with_learner(self, *, spare: int = SPARE) -> "Exported":
        """Return a copy whose C can be taught on a device, with room for `spare` new classes."""
        if not (isinstance(self.net, IntegerLeakyNet) and self.net.class_means):
            raise InputError(
                "only a leaky net that knows the means of one column of classes can be taught on a "
                "device: `tramjax train sequence` makes one from recordings of measurements, and "
                "so does `train series --preset recurrent --hidden 16`"
            )
        if not firmware.has_odds(self.encoding):
            raise InputError("a learner gives its confidence, so convert with confidence=True")
        learner = Learner.of(self.net, firmware.limits_of(self.net, self.encoding), spare)
        return dataclasses.replace(self, learner=learner)

    @property
    def footprint(self) -> c.Footprint:
        """The flash and the RAM that its C needs."""
        return self._program.footprint

    def write(
        self, folder: PathLike, to: Literal["c", "verilog"] = "c", prefix: str = "net"
    ) -> list[Path]:
        """Write the source files, with a README and tests, and return their paths.

        Names in the code begin with `prefix`, and so do the files'. Only the files of an earlier
        export with that prefix are replaced.
        """
        check_choice("to", to, TARGETS)
        plan = text.Plan.of(folder, prefix)
        return plan.write(TARGETS[to](self._program, self.check, plan))

    @property
    def _program(self) -> c.Program:
        encoding = _as_bits(self.encoding) if self.net.takes_bits else self.encoding
        is_untaught = isinstance(self.net, IntegerLeakyNet) and not self.learner
        net = self.net.untaught() if is_untaught else self.net  # type: ignore[attr-defined]
        return c.Program(net, encoding, self.learner, self.pen)


def convert(
    net: Net | Model,
    encoding: Encoding | None = None,
    *,
    bits: int | None = None,
    input_range: float | None = None,
    confidence: bool = True,
    sample_rate: float | None = None,
    progress: Progress | None = None,
) -> Exported:
    """Turn a net of sign neurons into whole numbers, and check the result against it.

    If the inputs are bits or symbols, this looks for small weights that behave as the net's own
    do, and proves that they do. Otherwise the weights are rounded.

    Args:
        net: a saved model, or a binary, sequence, series or leaky net of sign neurons.
        encoding: the coding of the net's table. Without one, inputs are +-1 if the net allows it.
        bits: the most bits for a weight, from 2 to 16. By default a proof takes as many as it
            needs. Rounding takes 8, or 16 for real answers and where 8 change too many classes.
        input_range: the largest size of a coded input. By default it suits the encoding. For a
            net with no encoding of its own, giving it says that the inputs are numbers.
        confidence: whether the answers keep their calibration. Without it a circuit is smaller.
        sample_rate: the rate in Hz, in place of the one that the net's recordings showed.
        progress: a function that is given the share of the search that is done, and a remark.
    """
    if isinstance(net, Model):
        encoding, net = encoding or net.encoding, net.net
    rounder = _rounder(net)
    check_range("bits", bits, 2, MOST_BITS)
    check_range("the inputs' range", input_range, 2, LARGEST_INPUT + 1)
    net.check()
    encoding = encoding or plain_encoding(net)
    if sample_rate is not None:
        if not isinstance(encoding, RecordedEncoding):
            raise InputError("only a net of recordings or series has a sample rate")
        encoding = dataclasses.replace(encoding, sample_rate=sample_rate)
    encoding.check(net)
    if encoding.layout == "forecast":
        raise InputError("a net that forecasts can't be exported: use `predict --ahead`")
    if isinstance(encoding, PenEncoding):
        return _drawing(net, encoding.trace, bits)
    net = net.replace(head=net.head._replace(groups=encoding.groups, real=encoding.real))
    if not confidence:
        targets = tuple(dataclasses.replace(c, sharpness=None) for c in encoding.targets)
        encoding = dataclasses.replace(encoding, targets=targets)
    is_bit = (c.levels and not (c.kind == "number" and input_range) for c in encoding.inputs)
    if isinstance(net, Weights) and all(is_bit):
        integer, check = _from_bits(net, _as_bits(encoding), bits, progress)
        return Exported(net=integer, original=net, encoding=encoding, check=check)
    unit = 2 ** math.floor(math.log2((LARGEST_INPUT + 1) / (input_range or _range_of(encoding))))
    if isinstance(net, LeakyNet) and net.frame > 1:
        if input_range and unit != front_end.UNIT:
            raise InputError("this net was trained on its front end's own range: drop --range")
        unit = front_end.UNIT
    default_widths = [MOST_BITS] if encoding.real else [BITS, MOST_BITS]
    for width in [bits] if bits else default_widths:
        integer = rounder(encoding, width, unit)
        check = checks.by_trial(net, integer, encoding)
        if check.changed <= MOST_CHANGED:
            break
    return Exported(net=integer, original=net, encoding=encoding, check=check)


def _rounder(net: Net) -> Callable[[Encoding, int, int], IntegerNet]:
    """Return the function that rounds this kind of net, or raise if it can't be exported."""
    is_run_as_built = net.head.settles == isinstance(net, BinaryNet)
    match net:
        case LeakyNet() if not net.head.alphabet:
            return functools.partial(IntegerLeakyNet.of, net)
        case SeriesNet():
            return functools.partial(rounding.series, net)
        case BinaryNet() | SequenceNet() if net.finite and is_run_as_built:
            return functools.partial(rounding.recurrent, net)
    raise InputError(f"this is a {type(net).__name__} with other neurons, and {WHICH_CAN}")


def _drawing(net: Net, drawn: Drawn, bits: int | None) -> Exported:
    """Export a net that draws. Training under noise mostly lets its real outputs stand 8 bits."""
    if drawn.preset == "motion" or drawn.coordinates != 2:
        raise InputError("of the nets that draw, only those of cycles in a plane can be exported")
    encoding, unit = plain_encoding(net), (LARGEST_INPUT + 1) // INPUT_RANGE
    lift = net.sizes.outputs - 1 if drawn.cues else 1
    read = sorted({0, 1, lift})  # the other outputs only aided training
    for width in [bits] if bits else [BITS, MOST_BITS]:
        pen = firmware.Pen(_rounder(net)(encoding, width, unit).with_outputs(read), drawn)
        if not (check := checks.by_drawing(net, pen)).changed:
            break
    encoding = dataclasses.replace(encoding, targets=encoding.targets[: len(read)])
    return Exported(net=pen.net, original=net, encoding=encoding, check=check, pen=pen)


def _range_of(encoding: Encoding) -> float:
    """Return an input range that covers every value that the coding can give."""
    ends = (np.abs(c.corners[1]).max() for c in encoding.inputs if c.kind == "number" and c.corners)
    return min(max(INPUT_RANGE, *ends, 0), LARGEST_INPUT)


def _as_bits(encoding: Encoding) -> Encoding:
    """Turn number columns into bits. A net with no encoding has them, with levels -1 and 1."""
    inputs = [
        dataclasses.replace(c, kind="bit") if c.kind == "number" else c for c in encoding.inputs
    ]
    return dataclasses.replace(encoding, inputs=tuple(inputs))


def _from_bits(
    net: Weights, encoding: Encoding, bits: int | None, progress: Progress | None
) -> tuple[IntegerNet, Check]:
    whole, inputs = rounding.with_whole_start(net), checks.every_input(encoding)
    rows = rounding.rounded_rows(whole, encoding, bits or (MOST_BITS if encoding.real else BITS), 1)
    integer = rounding.assembled(whole, encoding, rows, 1, True)
    steps = None if inputs is None else _steps(whole, encoding, inputs)
    if inputs is None or steps is None:
        return integer, checks.by_trial(net, integer, encoding)
    groups = () if encoding.real else encoding.groups
    score_bits = min(bits or BITS, BITS) if firmware.has_odds(encoding) else 0
    rows = smallest(whole, steps, groups, rows, score_bits=score_bits, progress=progress)
    small = rounding.assembled(whole, encoding, rows, 1, True)
    if bits and small.bits > bits:
        warn(f"weights of {small.bits} bits keep every answer, but these are rounded to {bits}")
    else:
        integer = small
    return integer, checks.by_proof(net, integer, encoding, inputs)


def _steps(net: Weights, encoding: Encoding, inputs: np.ndarray) -> Steps | None:
    advance, start = stepping(net), first_signs(net).astype(np.int8)
    if net.head.settles:
        return joined(search(advance, start, inputs, None, net.settings()["horizon"] + 1))
    return joined(search(advance, start, checks.opening(encoding, inputs), inputs))
