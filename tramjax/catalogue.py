"""The tasks that the commands and the sweeps know by name."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

import tramjax as tj
from tramjax.analysis.proofs import has_automaton, proved_runs
from tramjax.errors import InputError, check_choice, imported
from tramjax.files import PathLike
from tramjax.io.coding.dataset import Dataset
from tramjax.io.coding.strings import of_strings
from tramjax.io.models.fitting import Fitted, fit
from tramjax.io.models.model import Model, plain_encoding
from tramjax.nets.base import check_size
from tramjax.nets.binary import HORIZON
from tramjax.rules.base import Rule
from tramjax.tasks.base import Task
from tramjax.training.driver import TaskSource
from tramjax.training.seeds import train_seeds


@dataclasses.dataclass(frozen=True, kw_only=True)
class Problem:
    """A task or a user's data, and what a model of it should remember."""

    name: str
    source: TaskSource | Dataset
    hidden: int | None = None
    """For rules that have no size of their own."""
    bits: bool = False
    """Whether a task's inputs can only be -1 and 1."""
    remembered: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def data(self) -> Dataset | None:
        return self.source if isinstance(self.source, Dataset) else None

    @property
    def task(self) -> TaskSource:
        return self.source.task if isinstance(self.source, Dataset) else self.source

    @property
    def validation(self) -> Task | None:
        return None if self.data is None else self.data.validation

    def fit(self, rule: Rule, *, seeds: int = 1, **how: Any) -> Fitted:
        """As `io.fit`. A task that is no dataset gets no score but its runs' errors."""
        rule = rule.sized(self.hidden)
        if self.data is not None:
            fitted = fit(self.data, rule, seeds=seeds, **how)
        elif how.pop("test", None) is not None:
            raise InputError(f"{self.name} has no file of its own, and so takes no test file")
        else:
            runs = train_seeds(self.task, rule, seeds=seeds, **how)
            net, seed = runs.best.net, int(runs.seeds[runs.best_index])
            model = Model(net=net, encoding=plain_encoding(net, self.bits), seed=seed)
            fitted = Fitted(model=model, runs=runs, interrupted=runs.interrupted)
        model = dataclasses.replace(fitted.model, configuration=self.remembered)
        return dataclasses.replace(fitted, model=model)

    def proved(self, fitted: Fitted) -> np.ndarray | None:
        """Which runs are right on all strings. None without a language, or a net of signs."""
        if "language" not in self.remembered or not has_automaton(fitted.model.net):
            return None
        language = tj.tasks.automaton(self.remembered["language"]) if self.data else None
        return proved_runs(fitted.runs.results, self.task, language)


def problem(name: Any, /, **settings: Any) -> Problem:
    """The task with this name; or your own, as `module:Name`, a function or a task.

    >>> problem("parity", inputs=3).task.count
    8
    """
    made = imported(name) if isinstance(name, str) and ":" in name else name
    if isinstance(made, str):
        check_choice("the task", made, TASKS)
        made = TASKS[made]
    elif not callable(made):
        if settings:
            raise InputError("a ready-made task takes no settings")
    elif not _suffice(made, settings):  # it wants a key too
        return Problem(name=name_of(name), source=functools.partial(made, **settings))
    try:
        made = made(**settings) if callable(made) else made
    except TypeError as error:
        cause = str(error).rpartition("() ")[2]
        raise InputError(f"{name_of(name)} can't take the settings {settings}: {cause}") from error
    if isinstance(made, Problem):
        return made
    return Problem(name=str(settings.get("file") or name_of(name)), source=made)


def name_of(named: Any) -> str:
    return named if isinstance(named, str) else getattr(named, "__name__", type(named).__name__)


def _suffice(function: Callable[..., Any], settings: dict[str, Any]) -> bool:
    try:
        inspect.signature(function).bind(**settings)
    except TypeError:
        return False
    return True


def _parity(*, inputs: int) -> Problem:
    return Problem(name="parity", source=tj.tasks.parity(inputs), bits=True)


def _teacher(*, inputs: int, hidden: int, outputs: int = 1, horizon: int = HORIZON) -> Problem:
    check_size(inputs, hidden, outputs)
    source = _teachers(inputs=inputs, hidden=hidden, outputs=outputs, horizon=horizon)
    return Problem(name="teacher", source=source, hidden=hidden, bits=True)


@functools.cache  # one function for each shape, so that cells share their compiled code
def _teachers(**shape: Any) -> TaskSource:
    return functools.partial(tj.tasks.teacher, **shape)


def _table(*, file: PathLike, target: Any, **reading: Any) -> Dataset:
    return tj.io.read_table(file, target, **reading)


def _sequence(*, language: str | None = None, **settings: Any) -> Problem:
    given = settings.keys() & {"file", "id", "time", "target"}
    if language is None and given >= {"file", "target"}:
        source = settings.pop("file")
        data = tj.io.read_sequences(source, **settings)
        names = source if isinstance(source, list | tuple) else [source]
        return Problem(
            name=f"{names[0]}" + (len(names) > 1) * f" and {len(names) - 1} more", source=data
        )
    if language is None or given:
        raise InputError("give either --language, or files and a --target")
    settings.pop("encoding", None)  # a language's inputs are always its symbols
    remembered = {"language": language} | {k: v for k, v in settings.items() if k == "delay"}
    task = tj.tasks.language(language, **settings)
    return Problem(name=language, source=task, bits=True, remembered=remembered)


def _series(*, file: PathLike | None = None, **settings: Any) -> Task | Dataset:
    if file is None:
        return tj.tasks.series(*tj.tasks.heartbeats(**settings))
    return tj.io.read_series(file, **settings)


def _strings(
    *,
    file: PathLike | None = None,
    language: str | None = None,
    validation: float = 0,
    **settings: Any,
) -> Problem | Dataset:
    if file is not None and language is None:
        return tj.io.read_strings(file, validation=validation, **settings)
    if language is None or file is not None or "labels" in settings:
        raise InputError("give either a file of strings, or --language")
    settings.pop("encoding", None)
    machine = tj.tasks.automaton(language)
    strings, accepted = tj.tasks.example_strings(machine, **settings)
    data = of_strings(strings, accepted, len(machine.symbols), validation)
    return Problem(name=language, source=data, remembered={"language": language})


def _trace(
    *, shape: str | None = None, preset: Any = "tuned", keep_speed: bool = False, **source: Any
) -> Task:
    if (shape is None) == ("file" not in source):
        raise InputError("a trace task needs either a shape or a file")
    if shape is None:
        points = tj.io.read_drawing(source.pop("file"), **source).points
    else:
        points = tj.traces.shape(shape, **source)
    return tj.traces.prepare(points, preset=preset, keep_speed=keep_speed)


TASKS: dict[str, Callable[..., Any]] = {
    "parity": _parity,
    "teacher": _teacher,
    "table": _table,
    "sequence": _sequence,
    "series": _series,
    "strings": _strings,
    "trace": _trace,
    "add": tj.tasks.add,
    "adding": tj.tasks.adding,
    "copy": tj.tasks.copy,
    "memory-bits": tj.tasks.memory_bits,
    "associative-memory": tj.tasks.associative_memory,
}
