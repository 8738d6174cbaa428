"""A net with its encoding, which answers users' files."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import ArrayLike

from tramjax.errors import InputError, warn
from tramjax.files import PathLike
from tramjax.io.coding.columns import Column
from tramjax.io.coding.encoding import Cases, Encoding, Reading
from tramjax.io.coding.familiar import flattened_if_unfamiliar
from tramjax.io.coding.forecasts import ForecastEncoding
from tramjax.io.coding.pens import PenEncoding
from tramjax.io.coding.series import SeriesEncoding
from tramjax.io.coding.steps import StepEncoding
from tramjax.io.coding.strings import StringEncoding
from tramjax.io.coding.tables import RowEncoding
from tramjax.io.reading.cells import Cells, Decimal
from tramjax.io.reading.folders import Sources
from tramjax.io.roles import Names, listed
from tramjax.models.scores import (
    Predictions,
    Score,
    places_of,
    predictions_against,
    probabilities_of,
    values_of,
)
from tramjax.nets.answers import Prediction, Settling
from tramjax.nets.base import Net
from tramjax.traces.trace import Drawn, write


@dataclasses.dataclass(frozen=True, kw_only=True)
class Model:
    """A net, with what is needed to use it on a file."""

    net: Net
    encoding: Encoding
    configuration: dict[str, Any] = dataclasses.field(default_factory=dict)
    """The settings with which the net was trained."""
    seed: int | None = None

    def predict(
        self,
        table: Sources,
        *,
        decimal: Decimal | None = None,
        header: bool | None = None,
        keep: Names = (),
        probabilities: bool = False,
        ahead: int | None = None,
        missing: Names = (),
        names: str | None = None,
    ) -> pd.DataFrame:
        """Return the target columns, `stable` and `steps` for each row, series or string, in order.

        For sequences, the ID and the time come first, and `steps` is the row's step number.

        Args:
            table: a file or a DataFrame, of the kind trained on. Columns are found by name.
                Recordings may also be a folder or a list, and then the column `file` comes first.
            decimal: the decimal mark, in place of the one that the net remembers.
            header: whether there is one; by default, as in the file that was trained on.
            keep: columns to pass through, as text, before the answers.
            probabilities: add a column `p_LEVEL` for each class.
            ahead: for a model from `fit_forecast`, which gives the rows that would follow the
                table, how many; by default as many as it was chosen for.
            missing: for such a model, the missing-value codes, in place of those of training.
            names: the pattern of the recordings' paths, in place of that of training.
        """
        reading = Reading(
            decimal=decimal, header=header, keep=listed(keep), missing=listed(missing), names=names
        )
        if isinstance(self.encoding, ForecastEncoding):
            if keep or probabilities:
                raise InputError("a forecast has no probabilities, and no rows of yours to keep")
            ahead = self.encoding.ahead if ahead is None else ahead
            past = self.encoding.past(self.encoding.encoded(table), reading)
            return self.encoding.continued(self.net, past, ahead)
        if ahead is not None or reading.missing:
            raise InputError("only a net from `train forecast` can look ahead, or take new codes")
        answers = self.answers(table, reading).frame(probabilities)
        if isinstance(table, pd.DataFrame) and len(table) == len(answers):
            return answers.set_axis(table.index)
        return answers

    def score(
        self,
        table: Sources,
        *,
        decimal: Decimal | None = None,
        header: bool | None = None,
        labels: PathLike | None = None,
        names: str | None = None,
    ) -> dict[str, Score]:
        """Return how well the net predicts each target column that the table has.

        Classes get `accuracy`, `balanced_accuracy`, `macro_f1`, `calibration_error`, and
        `commonest_accuracy`, which is that of always giving the table's commonest answer. Numbers
        get `r2` and `rmse`. `count` says how many rows had an answer to compare with. `labels`
        names the file of labels for lines of strings. Steps of recordings also get `changes` of
        class, how many were `noticed` before the next, the median `delay` of those, in steps, and
        the `false_changes` of the answer.
        """
        reading = Reading(decimal=decimal, header=header, labels=labels, names=names)
        return self.answers(table, reading).scores()

    @property
    def trace(self) -> Drawn:
        """The drawings that the net learnt."""
        if not isinstance(self.encoding, PenEncoding):
            raise InputError("this model doesn't draw: use it with `tramjax predict`")
        return self.encoding.trace

    def draw(self, steps: int, start: ArrayLike | None = None) -> np.ndarray:
        """Return `steps` points from `start`, by default the drawing's, as `traces.write` does."""
        if self.trace.cues:
            raise InputError("this model lifts its pen: use traces.write(model.net, model.trace)")
        return write(self.net, self.trace, steps=steps, start=start)[0]

    def answers(self, source: Sources, reading: Reading | None = None) -> "Answers":
        """Run the net on a file, and return what `predict` and `score` are both made from."""
        reading = self._checked(reading)
        return self.answers_to(
            self.encoding.read(self.encoding.encoded(source, reading.names), reading), reading.keep
        )

    def answers_to(self, cases: Cases, keep: Sequence[str] = ()) -> "Answers":
        coded = self.encoding.encode(cases)
        prediction = self.encoding.predict(self.net, coded, jax.random.key(self.seed or 0))
        return Answers(self.encoding, cases, prediction, self.encoding.unfamiliar(coded), keep)

    def stream(self, source: Sources, reading: Reading | None = None) -> Iterator["Answers"]:
        """Yield `answers` in parts, so that a recording of any length needs the same memory."""
        reading, key, done = self._checked(reading), jax.random.key(self.seed or 0), 0
        for cases, prediction, flags in self.encoding.stream(
            self.net, self.encoding.encoded(source, reading.names), reading, key
        ):
            yield Answers(self.encoding, cases, prediction, flags, reading.keep, done)
            done += len(cases.sheet.cells)

    def _checked(self, reading: Reading | None) -> Reading:
        if reading and reading.labels is not None and not self.encoding.head.alphabet:
            raise InputError("a file of labels is only for a net that was trained on strings")
        return reading or Reading()


def plain_encoding(net: Net, bits: bool = False) -> Encoding:
    """Return an encoding, chosen by its head, for a net with no file. See `Encoding.plain`."""
    forms: dict[str, type[Encoding]] = {
        "settled": RowEncoding,
        "each step": StepEncoding,
        "last step": StringEncoding if net.head.alphabet else SeriesEncoding,
    }
    return forms[net.head.when].plain(net.sizes.inputs, net.sizes.outputs, net.head, bits)


@dataclasses.dataclass(frozen=True)
class Answers:
    """A model's answers, with a row for each of `cases.sheet`."""

    encoding: Encoding
    cases: Cases
    prediction: Prediction
    unfamiliar: np.ndarray | None
    """Flags on the inputs that are unlike any in training, if the model knows those."""
    keep: Sequence[str]
    earlier: int = 0
    """How many answers came in the parts before this one."""

    def __post_init__(self) -> None:
        if (self.prediction.status == Settling.NOT_FINITE).any():
            raise InputError("the net's fields overflow on these rows: train it again")
        if (is_far := self.prediction.is_far) is not None:
            vars(self)["unfamiliar"] = (
                is_far if self.unfamiliar is None else is_far | self.unfamiliar
            )

    def frame(self, with_probabilities: bool = False) -> pd.DataFrame:
        """Return kept columns, targets, `stable`, `steps`, probabilities and `unfamiliar`."""
        sheet, prediction = self.cases.sheet, self.prediction
        columns = dict(self.encoding.decode(values_of(prediction, self.encoding)).items())
        passed = [
            (name, sheet.column(name, sheet.decimal or ".").texts)
            for name in dict.fromkeys(map(sheet.find, [*self.cases.naming, *self.keep]))
        ]
        rest: list[tuple[str, ArrayLike]] = [
            ("stable", prediction.stable),
            ("steps", prediction.steps),
        ]
        rest += self._probabilities() if with_probabilities else []
        rest += [] if self.unfamiliar is None else [("unfamiliar", self.unfamiliar)]
        targets, order = list(columns), []
        for name, values in passed + rest:
            while name in columns:  # a target keeps its name
                name += "_"
            columns[name] = values
            order.append(name)
        frame = pd.DataFrame(columns)[order[: len(passed)] + targets + order[len(passed) :]]
        if self.encoding.when != "each step":
            return frame
        as_in_files = np.lexsort((sheet.cells.index, sheet.files))
        return frame.iloc[as_in_files].reset_index(drop=True)

    def _probabilities(self) -> list[tuple[str, np.ndarray]]:
        encoding = self.encoding
        named: list[tuple[str, np.ndarray]] = []
        if encoding.real:
            raise InputError("this net predicts numbers, and only classes have probabilities")
        for column, fields in encoding.by_target(self.prediction.scores):
            if column.sharpness is None:
                raise InputError(
                    "this net was saved without a calibration: train it again on a file, or from "
                    "Python save it with encoding=table.calibrated(net)"
                )
            prefix = "p_" if len(encoding.targets) == 1 else f"p_{column.name}_"
            by_level = self.probabilities(fields, column).T
            named += zip((prefix + level for level in column.levels), by_level, strict=True)
        if not encoding.held_out:
            message = (
                "nothing was held out in training, so these probabilities are only rough: "
                "train on more rows, and without --validation 0"
            )
            warn(message)
        return named

    def probabilities(self, fields: np.ndarray, column: Column) -> np.ndarray:
        """Return each level's probability, which is nearly uniform for unfamiliar input."""
        probabilities = probabilities_of(fields, column)
        return (
            probabilities
            if self.unfamiliar is None
            else flattened_if_unfamiliar(probabilities, self.unfamiliar)
        )

    def predictions(self, chosen: np.ndarray | None = None) -> list[Predictions]:
        """Return predictions for each target that the file has, in all rows or the `chosen`."""
        arrays = values_of(self.prediction, self.encoding), np.asarray(self.prediction.scores)
        places = places_of(self.earlier + np.arange(len(arrays[0])), self.prediction, self.encoding)
        found = [
            predictions_against(self._truth(column.name), column, values, fields, places, chosen)
            for (column, values), (_, fields) in zip(
                *map(self.encoding.by_target, arrays), strict=True
            )
            if self.cases.sheet.has(column.name)
        ]
        return [one for one in found if len(one.truth)]

    def scores(self) -> dict[str, Score]:
        return {one.column.name: one.score() for one in self.predictions()}

    def _truth(self, name: str) -> Cells:
        sheet = self.cases.sheet
        inputs = [column.name for column in self.encoding.inputs if sheet.has(column.name)]
        return sheet.column(name, sheet.decimal_mark([name, *inputs]))
