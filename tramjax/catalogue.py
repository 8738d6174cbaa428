"""The tasks that the commands and the sweeps know by name."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np

import tramjax as tj
from tramjax.errors import InputError, check_choice, imported
from tramjax.files import PathLike
from tramjax.nets.base import check_size
from tramjax.nets.binary import HORIZON
from tramjax.rules.base import Rule
from tramjax.tasks.base import Task
from tramjax.training.driver import TaskSource
from tramjax.training.seeds import Runs, train_seeds

if TYPE_CHECKING:  # `io` brings pandas, which a task with no file can do without
    from tramjax.io import Dataset
    from tramjax.models import Fitted, Model


@dataclasses.dataclass(frozen=True, kw_only=True)
class Problem:
    """A task or a user's data, and the configuration that a model of it should keep."""

    name: str
    source: "TaskSource | Dataset"
    hidden: int | None = None
    """The number of hidden neurons, for rules that have no size of their own."""
    bits: bool = False
    """Whether a task's inputs can only be -1 and 1."""
    remembered: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def data(self) -> "Dataset | None":
        return cast("Dataset", self.source) if hasattr(self.source, "encoding") else None

    @property
    def task(self) -> TaskSource:
        return cast(TaskSource, self.source) if self.data is None else self.data.task

    @property
    def validation(self) -> Task | None:
        return None if self.data is None else self.data.validation

    def fit(self, rule: Rule, *, seeds: int = 1, **how: Any) -> "Fitted":
        """Fit as `tj.fit` does. A task that is not a dataset is scored only by its runs' errors."""
        if self.data is None:
            runs = self.train(rule, seeds=seeds, **how)
            return tj.models.Fitted(
                model=self.model_of(runs), runs=runs, interrupted=runs.interrupted
            )
        fitted = tj.fit(self.data, rule.sized(self.hidden), seeds=seeds, **how)
        model = dataclasses.replace(fitted.model, configuration=self.remembered)
        return dataclasses.replace(fitted, model=model)

    def train(self, rule: Rule, *, test: None = None, frame: None = None, **how: Any) -> Runs:
        """Train as `train_seeds` does."""
        if test is not None or frame is not None:
            raise InputError(f"{self.name} has no file of its own, so takes no --test or --frame")
        return train_seeds(self.task, rule.sized(self.hidden), **how)

    def model_of(self, runs: Runs) -> "Model":
        """Return a model of the best net of `runs`. It takes its inputs as they are."""
        from tramjax.io.coding.pens import PenEncoding
        from tramjax.models.model import Model, plain_encoding
        from tramjax.traces.trace import Drawn

        net, seed = runs.best.net, int(runs.seeds[runs.best_index])
        if isinstance(self.source, Drawn):
            encoding: Any = PenEncoding(trace=self.source)
        else:
            encoding = plain_encoding(net, self.bits)
        return Model(net=net, encoding=encoding, configuration=self.remembered, seed=seed)

    def proved(self, runs: Runs) -> np.ndarray | None:
        """Flag the runs that are right on all strings. This needs a language and sign neurons."""
        if "language" not in self.remembered:
            return None
        from tramjax.analysis.proofs import has_automaton, proved_runs

        language = tj.tasks.automaton(self.remembered["language"]) if self.data else None
        return (
            proved_runs(runs.results, self.task, language) if has_automaton(runs.best.net) else None
        )


def problem(name: Any, /, **settings: Any) -> Problem:
    """Return the task with this name, or your own: a `module:Name`, a function or a task.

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
    elif not _can_bind(made, settings):  # it wants a key too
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


def _can_bind(function: Callable[..., Any], settings: dict[str, Any]) -> bool:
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


@functools.cache  # one function for each shape, so that a sweep compiles it once
def _teachers(**shape: Any) -> TaskSource:
    return functools.partial(tj.tasks.teacher, **shape)


def _table(*, file: PathLike, target: Any, **reading: Any) -> "Dataset":
    return tj.io.read_table(file, target, **reading)


def _sequence(*, language: str | None = None, **settings: Any) -> Problem:
    given = settings.keys() & {"file", "id", "time", "target", "names", "sample_rate"}
    if language is None and "file" in given:
        source = settings.pop("file")
        return Problem(name=_name_of_files(source), source=tj.io.read_sequences(source, **settings))
    if language is None or given:
        raise InputError("give either --language, or files and a --target")
    settings.pop("encoding", None)  # a language's inputs are always its symbols
    remembered = {"language": language} | {k: v for k, v in settings.items() if k == "delay"}
    task = tj.tasks.language(language, **settings)
    return Problem(name=language, source=task, bits=True, remembered=remembered)


def _series(*, file: Any = None, **settings: Any) -> "Task | Problem":
    if file is None:
        return tj.tasks.series(*tj.tasks.heartbeats(**settings))
    return Problem(name=_name_of_files(file), source=tj.io.read_series(file, **settings))


def _name_of_files(source: Any) -> str:
    first, *others = source if isinstance(source, list | tuple) else [source]
    return f"{first} and {len(others)} more" if others else str(first)


def _strings(
    *,
    file: PathLike | None = None,
    language: str | None = None,
    validation: float = 0,
    **settings: Any,
) -> "Problem | Dataset":
    if file is not None and language is None:
        return tj.io.read_strings(file, validation=validation, **settings)
    if language is None or file is not None or "labels" in settings:
        raise InputError("give either a file of strings, or --language")
    from tramjax.io.coding.strings import of_strings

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


def _motion(*, file: PathLike, **reading: Any) -> Task:
    found = tj.io.read_motion(file, **reading)
    return tj.traces.prepare_motion(found.strokes, axes=found.axes, period=found.period)


TASKS: dict[str, Callable[..., Any]] = {
    "parity": _parity,
    "teacher": _teacher,
    "table": _table,
    "sequence": _sequence,
    "series": _series,
    "strings": _strings,
    "trace": _trace,
    "motion": _motion,
    "add": tj.tasks.add,
    "adding": tj.tasks.adding,
    "copy": tj.tasks.copy,
    "memory-bits": functools.partial(tj.tasks.memory_bits, n=3),
    "associative-memory": functools.partial(tj.tasks.associative_memory, patterns=8),
}
