"""The cells of a sweep: a grid of them, and the rows that running one gives."""

import contextlib
import dataclasses
import functools
import importlib.metadata
import itertools
import math
import sys
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

import tramjax as tj
from tramjax import catalogue
from tramjax.analysis.proofs import proved_runs
from tramjax.analysis.tables import tabulate
from tramjax.catalogue import name_of
from tramjax.errors import (
    InputError,
    check_choice,
    check_names,
    check_range,
    check_value,
    imported,
    listing,
)
from tramjax.execution import Execution
from tramjax.files import PathLike, read_text
from tramjax.rules.base import Budget, Rule
from tramjax.rules.registry import NAMED, configured, make_rule
from tramjax.tasks.base import Task
from tramjax.training.driver import TaskSource, checked_rule, full_budget, task_of
from tramjax.training.history import Plan, Probe
from tramjax.training.seeds import MAX_SEEDS, train_seeds
from tramjax.training.seeds import fingerprint as job_fingerprint


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cell:
    """One rule on one task. The fields are `train_seeds`'s arguments."""

    task: TaskSource
    rule: Rule
    seeds: int
    seed: int = 0
    budget: Budget | None = None
    validation: Task | None = None
    history: int = 0
    record: Probe | None = None
    labels: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Columns that begin each of the cell's rows."""

    def __post_init__(self) -> None:
        check_value("seeds", self.seeds, int)
        check_value("seed", self.seed, int)
        check_range("seeds", self.seeds, 1, MAX_SEEDS)
        check_range("seed", self.seed, 0, 2**31 - self.seeds)


def fingerprint(cell: Cell) -> str:
    sizes = jax.eval_shape(lambda: task_of(jax.random.key(0), cell.task))
    budget = full_budget(cell.budget, checked_rule(cell.rule, sizes, None), sizes)
    plan = [Plan(cell.history, cell.record, 1)] if cell.history or cell.record else []
    return job_fingerprint(cell.task, cell.rule, cell.validation, budget, *plan)


def rows_of(
    cell: Cell, execution: Execution | None, progress: Callable[[float], None]
) -> pd.DataFrame:
    runs = train_seeds(
        cell.task,
        cell.rule,
        seeds=cell.seeds,
        seed=cell.seed,
        budget=cell.budget,
        validation=cell.validation,
        history=cell.history,
        record=cell.record,
        execution=execution,
        progress=lambda _, share: progress(share),
    )
    if runs.interrupted:
        raise KeyboardInterrupt
    table = tabulate(runs)
    if cell.history:  # the curves become lists, which JSON can hold
        table["history"] = [jax.tree.map(np.ndarray.tolist, curve) for curve in table.history]
    table.insert(1, "hidden", runs.settings.get("hidden"))
    if getattr(cell.task, "kind", None) == "traces":
        verdicts = pd.DataFrame(map(vars, tj.traces.judge_runs(runs, cell.task)))  # type: ignore[arg-type]
        table = table.assign(**verdicts.drop(columns="each"))
    if (exact := proved_runs(runs.results, cell.task)) is not None:
        table["exact"] = exact
    return table.assign(**_versions())


def failed_rows(cell: Cell, failure: str) -> pd.DataFrame:
    """Return the rows of a cell that failed. Its seeds count as unsolved."""
    seeds = range(cell.seed, cell.seed + cell.seeds)
    return pd.DataFrame({"seed": seeds}).assign(
        status="failed", solved=False, failure=failure, backend=jax.default_backend(), **_versions()
    )


@functools.cache
def _versions() -> dict[str, str]:
    others = ("jax", "jaxlib", "flax", "optax", "numpy")
    return {"tramjax_version": tj.__version__} | {
        f"{name}_version": importlib.metadata.version(name) for name in others
    }


def as_label(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "initialize_carry") and not isinstance(value, type):  # a Flax cell
        sizes = (str(size) for size in vars(value).values() if isinstance(size, int | float))
        return f"{type(value).__name__}({', '.join(sizes)})"
    return getattr(value, "__name__", None) or str(value)


MAX_CELLS = 10_000
MAX_FILE_BYTES = 2**20
LISTS = {"target", "ignore", "category", "number", "look_ahead", "lags"}
"""Settings whose one value is a list: only a list of lists varies them."""


def grid(
    *,
    tasks: Sequence[Any],
    rules: Sequence[Any],
    seeds: int = 20,
    seed: int = 0,
    budget: Budget | Mapping[str, Any] | None = None,
    validation: Any = None,
    history: int = 0,
    record: Probe | str | None = None,
) -> list[Cell]:
    """Return a cell for each task, rule, budget and combination of settings. Grids join with `+`.

    A task or a rule is a name, or a mapping with a `name` and settings, of which lists are varied.
    In place of a name may stand your own task, rule, class or function, and `label` renames it.
    `validation` is a task, or a mapping of the settings in which it differs from each cell's task,
    such as `{"seed": 1}`. `history` and `record` are as for `train`.

    >>> cells = grid(tasks=[{"name": "parity", "inputs": [3, 4]}], rules=["tram", "rbp"])
    >>> len(cells), cells[-1].labels
    (4, {'task': 'parity', 'task_inputs': 4, 'rule': 'rbp'})
    """
    limits = vars(budget) if isinstance(budget, Budget) else budget or {}
    if not isinstance(limits, Mapping):
        raise InputError("the budget must be a table of limits, such as iterations = 500")
    check_names("the budget", limits, Budget)
    axes: list[list[Mapping[str, Any]]] = [
        _entries("tasks", tasks),
        _entries("rules", rules),
        [{name: value for name, value in limits.items() if value is not None}],
    ]
    count = math.prod([sum(map(_combinations, entries)) for entries in axes])
    check_range("the number of cells", count, 1, MAX_CELLS)
    cells = []
    for task, task_labels in _varied("task", axes[0]):
        name = task.pop("name")
        problem, validation_task = catalogue.problem(name, **task), validation
        if isinstance(validation, Mapping):
            changed = {"name": name, **task, **validation}
            validation_task = catalogue.problem(changed.pop("name"), **changed).source
        if not isinstance(validation_task, Task | None):
            raise InputError("the validation must be a task; a file's is set by its `validation`")
        for rule, rule_labels in _varied("rule", axes[1]):
            made = named_rule(rule.pop("name"), rule).sized(problem.hidden)
            cells += [
                Cell(
                    task=problem.task,
                    validation=validation_task or problem.validation,
                    history=history,
                    record=imported(record) if isinstance(record, str) else record,
                    rule=made,
                    seeds=seeds,
                    seed=seed,
                    budget=Budget(**chosen),
                    labels=task_labels | rule_labels | budget_labels,
                )
                for chosen, budget_labels in _varied("budget", axes[2])
            ]
    return cells


def read_grid(path: PathLike) -> list[Cell]:
    """Call `grid` with a TOML file's arguments. Files and modules are found beside that file."""
    try:
        config = tomllib.loads(read_text(path, MAX_FILE_BYTES))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    known = ("tasks", "rules", "seeds", "seed", "budget", "validation", "history", "record")
    if unknown := config.keys() - known:
        raise InputError(f"{path} has {listing(sorted(unknown))}; a sweep has {listing(known)}")
    folder = str(Path(path).resolve().parent)
    sys.path.insert(0, folder)
    try:
        with contextlib.chdir(folder):
            return grid(tasks=config.pop("tasks", []), rules=config.pop("rules", []), **config)
    finally:
        sys.path.remove(folder)


def _entries(what: str, given: Any) -> list[Mapping[str, Any]]:
    listed = given if isinstance(given, list | tuple) else [given]
    entries = [entry if isinstance(entry, Mapping) else {"name": entry} for entry in listed]
    if not entries or not all("name" in entry for entry in entries):
        raise InputError(f"a sweep needs {what}, each with a name")
    for entry in entries:
        # In TOML, all that follows a table's header belongs to that table.
        if misplaced := entry.keys() & {"seeds", "budget", "tasks", "rules", "history", "record"}:
            raise InputError(f"{listing(sorted(misplaced))} must come before the first [[table]]")
    return entries


def _choices(entry: Mapping[str, Any]) -> dict[str, Sequence[Any]]:
    def of(name: str, value: Any) -> Sequence[Any]:
        if isinstance(value, np.ndarray) and value.ndim == 1:
            value = value.tolist()
        if not isinstance(value, list | range):
            return [value]
        if name in LISTS and not any(isinstance(item, list | tuple) for item in value):
            return [tuple(value)]
        if not value:
            raise InputError(f"{name} is an empty list: give it a value")
        return value

    return {name: of(name, value) for name, value in entry.items()}


def _combinations(entry: Mapping[str, Any]) -> int:
    return math.prod([len(values) for values in _choices(entry).values()])


def _varied(
    what: str, entries: list[Mapping[str, Any]]
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Yield each combination of settings, and its labels."""
    seen = set()
    for choices in map(_choices, entries):
        for values in itertools.product(*choices.values()):
            chosen = {
                name: tuple(value) if isinstance(value, list) else value
                for name, value in zip(choices, values, strict=True)
            }
            label = chosen.pop("label", None)
            labels = {what: label or name_of(chosen["name"])} if "name" in chosen else {}
            labels |= {f"{what}_{k}": v for k, v in chosen.items() if k != "name"}
            if (shown := str({k: as_label(v) for k, v in labels.items()})) in seen:
                raise InputError(f"two {what}s would both be {shown}: give each a label of its own")
            seen.add(shown)
            yield chosen, labels


def named_rule(name: Any, settings: dict[str, Any]) -> Rule:
    if not isinstance(name, str) or name == "fit":
        return configured(tj.traces.Fit if name == "fit" else name, settings, name_of(name))
    if ":" not in name:
        check_choice("the rule", name, [*NAMED, "fit", "module:Name"])
    return make_rule(name, **settings)
