"""What logs and series share: they may come in many files, whose paths hold their labels."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tramjax.errors import InputError, check_range, warn
from tramjax.io.clock import TWO_RATES, Arrangement, intervals_of_files
from tramjax.io.coding.encoding import Encoding, Reading
from tramjax.io.coding.tables import read_new
from tramjax.io.reading.cells import Cells, fold
from tramjax.io.reading.folders import (
    EXAMPLES,
    Sources,
    columns_of,
    fields_of,
    files_in,
    is_folder,
    named_files,
)
from tramjax.io.reading.sheet import NamedFile, Sheet, Source
from tramjax.io.roles import Names, listed
from tramjax.nets.base import Net

FILE = "file"
"""The column of `predict` that says which of several files an answer is for."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class RecordedEncoding(Encoding):
    path_names: str | None = None
    """The pattern of `--names`, by which the paths of new files give their true answers."""
    takes: bool = False
    """Whether an empty line begins a new recording."""
    sample_rate: float | None = None
    beat: float | None = None
    """The mean sampling interval of the training rows, in their clock's unit, if they had one."""

    def encoded(self, source: Sources, names: str | None = None) -> list[Source]:
        """Return new files with the columns their paths give. Several also get a file column."""
        given = source if isinstance(source, list | tuple) else [source]
        files = [Encoding.encoded(self, file) for file in files_in(source)]
        columns = [
            dict(f.columns) if isinstance(f, NamedFile) else {} for f in named_files(files, names)
        ]
        if self.path_names and not names:
            found = [columns_of(file, self.path_names) for file in files]
            columns = found if self._have_labels(found) else columns  # type: ignore[assignment]
        is_several = len(files) > 1 or any(map(is_folder, given))
        for file, own in zip(files, columns, strict=True):
            if is_several and not isinstance(file, pd.DataFrame):
                own[self.file_column] = str(file)
        return [NamedFile(f, own) if own else f for f, own in zip(files, columns, strict=True)]

    @property
    def file_column(self) -> str:
        taken = {*self.order, *(fields_of(self.path_names) if self.path_names else ())}
        return FILE + "_" if FILE in map(fold, taken) else FILE

    def _have_labels(self, found: Sequence[dict[str, str] | None]) -> bool:
        """Return whether the paths give labels. {label}/* matches any, so one must be known."""
        target = self.targets[0]
        labels = [fields.get(target.name, "") for fields in found if fields]
        if len(labels) < len(found) or target.name not in fields_of(self.path_names or ""):
            return len(labels) == len(found)
        cells = Cells.of(target.name, labels)
        return bool((np.isfinite(cells.numbers) if self.real else target.places(cells) >= 0).any())

    def sheet_of(self, sources: Sources, reading: Reading) -> Sheet:
        """Read new files as one sheet."""
        given = sources if isinstance(sources, list) else [sources]
        sheets = [self.read_file(source, reading) for source in given]
        return Sheet.joined(sheets, [column.name for column in self.inputs])

    def read_file(self, source: Source, reading: Reading) -> Sheet:
        return self.in_recordings(read_new(self, source, reading))

    def in_recordings(self, sheet: Sheet) -> Sheet:
        return sheet.in_takes() if self.takes else sheet

    def check_interval(self, sheet: Sheet, order: Arrangement) -> None:
        """Warn if new rows come at another rate, since a net takes all steps as equal."""
        if not self.beat:
            return
        ratios = intervals_of_files(sheet, order) / self.beat
        odd = ratios[~ratios.between(1 / TWO_RATES, TWO_RATES)]
        if len(odd):
            others = f", and {len(odd) - 1} more of the files differ" if len(odd) > 1 else ""
            warn(
                f"the rows of {odd.index[0]} are about {odd.iloc[0]:.2g} times as far apart as in "
                f"training{others}: resample them, or the answers may be wrong"
            )

    def naming(self, sheet: Sheet) -> list[str]:
        return [self.file_column] if self.file_column in sheet.from_path else []

    def check(self, net: Net) -> None:
        super().check(net)
        check_range("the sample rate", self.sample_rate, 1e-9, 1e12)
        if self.path_names is not None:
            fields_of(self.path_names)


def training_files(
    source: Sources, target: Names | None, names: str | None, saved: Any
) -> tuple[list[Source], list[str], str | None]:
    """Return the files, the targets, and the pattern, by default that of a `saved` encoding.

    The target is by default the pattern's field `label`, or else its first.
    """
    names = names or getattr(saved, "path_names", None)
    files, targets = named_files(files_in(source), names), listed(target)
    if names and not targets:
        fields = fields_of(names)
        targets = [min(fields, key=lambda field: fold(field) != "label")]
    return files, targets, names


def no_labels(files: Sequence[Source]) -> InputError:
    return InputError(
        f"say where the labels of {files[0]} are: in a column, with --target; or in the path, with "
        f"--names, such as {EXAMPLES}"
    )
