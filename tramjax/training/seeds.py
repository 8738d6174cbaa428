"""Many seeds from the host: compiled chunks, with progress, checkpoints and Ctrl-C between them."""

import contextlib
import dataclasses
import functools
import hashlib
import signal
import threading
import time
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import FrameType
from typing import NamedTuple, get_args

import jax
import numpy as np
from jax.sharding import AxisType
from jaxtyping import Array, PRNGKeyArray, PyTree

import tramjax
from tramjax.errors import InputError, check_choice, check_range
from tramjax.execution import Execution, execute, only_for
from tramjax.files import PathLike, check_writable, replacing
from tramjax.nets.base import Net
from tramjax.records import take
from tramjax.rules.base import Budget, Rule, Settings
from tramjax.rules.first_net import SCALES
from tramjax.tasks.base import Task
from tramjax.training.driver import (
    Result,
    Status,
    TaskSource,
    begin,
    check_alike,
    checked_rule,
    evaluate_last,
    full_budget,
    go_on,
    reopened,
    strong,
    task_of,
    train,
    within,
)
from tramjax.training.history import Plan, Probe

MAX_SEEDS = 10**6
MAX_RESULT_BYTES = 4 * 2**30
CHUNK_SECONDS = 0.25
MAX_CHUNK, MAX_CHUNK_GROWTH = 2**20, 4
STOP_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP")]
FIRST_LANES = 32
"""A lane is a slot for one seed in a device's batch."""
MOST_LANES = 4096
"""The most lanes on an accelerator. A CPU takes seeds one by one, so it gains nothing by more."""
CPU_LANE_BYTES = 2**14
HOST_BYTES = 2**31
"""The memory that one device's lanes may take, if it doesn't say how much it has."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Runs:
    """The runs of several seeds, on the host."""

    results: Result
    """The results, as NumPy arrays with a leading axis over `seeds`."""
    seeds: np.ndarray
    finished: np.ndarray
    """Whether each run has ended. It is false for those still going, or cut short by Ctrl-C."""
    backend: str
    compile_seconds: float
    run_seconds: float
    budget: Budget
    """The limits that the runs had, with all gaps filled."""
    settings: Settings
    """The settings that the rule ran with, its defaults included."""
    measure: str
    """What the errors are, in words."""

    @property
    def interrupted(self) -> bool:
        return not self.finished.all()

    @property
    def best_index(self) -> int:
        """The run with the least validation error, then training error, then iterations."""
        r = self.results
        broken = r.status == Status.NOT_FINITE
        return int(np.lexsort((r.iterations, r.error, r.validation_error, broken))[0])

    @property
    def best(self) -> Result:
        return take(self.results, self.best_index)


def train_seeds(
    task: TaskSource,
    rule: Rule,
    *,
    seeds: int,
    seed: int = 0,
    budget: Budget | None = None,
    validation: Task | None = None,
    init: Net | None = None,
    history: int = 0,
    record: Probe | None = None,
    execution: Execution | None = None,
    progress: Callable[[Runs, float], None] | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_seconds: float = 60,
) -> Runs:
    """Train seeds `seed`, `seed + 1`, ...: seed s is `train(jax.random.key(s), ...)`.

    Ctrl-C ends the training, and returns the runs as they stand. Arguments are `train`'s, and:

    Args:
        progress: a callback, for logging. It is called several times a second with the runs so
            far, whose arrays are reused, and with the share of the work that is done.
        checkpoint: a file in which to keep the runs. If it exists, they go on from it, and end
            just as unbroken ones would. Only the budget may differ from the job that wrote it.
        checkpoint_seconds: how often that file is written, besides at the end.
    """
    check_range("seeds", seeds, 1, MAX_SEEDS)
    check_range("seed", seed, 0, 2**31 - seeds)
    check_range("checkpoint_seconds", checkpoint_seconds, 0)
    check_choice("execution", execution, get_args(Execution))
    began = time.perf_counter()
    sizes = jax.eval_shape(lambda: task_of(jax.random.key(0), task))
    check_alike(sizes, validation, "validation")
    rule = checked_rule(rule, sizes, init)
    budget, settings = full_budget(budget, rule, sizes), rule.settings(sizes)
    if init is not None:
        settings = {k: v for k, v in settings.items() if k not in SCALES} | {"init": "given"}
    plan = Plan.of(history, record, rule, sizes, budget)
    job = _Job(
        source=task if callable(task) else None,
        plan=dataclasses.replace(plan, points=_saved_points(checkpoint) or plan.points),
        execution=execution or rule.execution(sizes),
        devices=tuple(jax.local_devices()[:seeds]),
    )
    shared = _Shared(None if callable(task) else task, strong(rule), budget, validation)
    pool = _Pool(job, shared, np.arange(seed, seed + seeds, dtype=np.int32), init)
    if checkpoint is not None:
        name = fingerprint(task, rule, validation, init, seed, seeds, job.plan, budget.check_every)
        pool.results = restored(checkpoint, name, pool.results)
    compile_seconds = time.perf_counter() - began
    began = stored = time.perf_counter()

    def so_far() -> Runs:
        return Runs(
            results=pool.results,
            seeds=pool.seeds,
            finished=pool.finished,
            backend=jax.default_backend(),
            compile_seconds=compile_seconds,
            run_seconds=time.perf_counter() - began,
            budget=pool.budget,
            settings=settings,
            measure=sizes.measure,
        )

    with _deferred_interrupt() as interrupted:
        while not (pool.finished.all() or interrupted.is_set()):
            share = pool.run_chunk()
            if progress is not None:
                progress(so_far(), share)
            if checkpoint is not None and time.perf_counter() - stored >= checkpoint_seconds:
                store(checkpoint, name, pool.results)
                stored = time.perf_counter()
        if checkpoint is not None:
            store(checkpoint, name, pool.results)
    if budget.check_every != 1:  # after the checkpoint, which must end as an unbroken run would
        for index in np.flatnonzero(~pool.finished & (pool.results.iterations > 0)):
            key, run = jax.random.key(seed + index), take(pool.results, index)
            run = evaluate_last(key, task_of(key, task), shared.rule, validation, run)
            for whole, part in zip(*map(jax.tree.leaves, (pool.results, run)), strict=True):
                whole[index] = part
    return so_far()


class _Shared(NamedTuple):
    """What all seeds have in common."""

    task: Task | None
    rule: Rule
    budget: Budget
    validation: Task | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Job:
    """What compiled code must know at compile time."""

    source: Callable[[PRNGKeyArray], Task] | None
    """A function can't be an argument of compiled code. A task must be one, or it is a constant."""
    plan: Plan
    execution: Execution
    devices: tuple[jax.Device, ...]

    def task(self, key: PRNGKeyArray, shared: _Shared) -> Task:
        return task_of(key, self.source or shared.task)  # type: ignore[arg-type]


@jax.jit(static_argnums=0)
def _first_runs(job: _Job, seeds: Array, init: Net | None, shared: _Shared) -> Result:
    def one(seed: Array) -> Result:
        key = jax.random.key(seed)
        return begin(key, job.task(key, shared), shared.rule, shared.budget, init, job.plan)

    with only_for(job.devices[0].platform):
        return jax.vmap(one)(seeds)


@jax.jit(static_argnums=0)
def _advance(job: _Job, seeds: Array, runs: Result, pauses: Array, shared: _Shared) -> Result:
    def one(seed: Array, run: Result, pause: Array, shared: _Shared) -> Result:
        key, (_, rule, budget, validation) = jax.random.key(seed), shared
        task, run = job.task(key, shared), reopened(run, budget)
        return execute(go_on, job.execution, key, task, rule, budget, validation, run, pause)

    batch = jax.vmap(one, (0, 0, 0, None))
    if (count := len(job.devices)) > 1:
        mesh = jax.make_mesh((count,), ("seed",), axis_types=(AxisType.Auto,), devices=job.devices)
        split = jax.P("seed")
        specs = (split, split, split, jax.P())
        batch = jax.shard_map(batch, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False)
    with only_for(job.devices[0].platform):
        return batch(seeds, runs, pauses, shared)


def _compiled_advance(job: _Job, run: Result, seeds: int, shared: _Shared) -> tuple[PyTree, int]:
    """Compile the program that takes runs to their pauses. Return it, and each device's lanes.

    `run` has the shapes of one run. The lanes are as many as the program's memory allows.
    """

    def compiled(lanes: int) -> PyTree:
        width = lanes * len(job.devices)
        numbers = jax.ShapeDtypeStruct((width,), np.int32)
        runs = jax.tree.map(lambda a: jax.ShapeDtypeStruct((width, *a.shape), a.dtype), run)
        return _advance.lower(job, numbers, runs, numbers, shared).compile()

    on_cpu, each = job.devices[0].platform == "cpu", -(-seeds // len(job.devices))
    if on_cpu and job.execution != "lock-step":  # an idle lane costs only the copying of its run
        lanes = int(np.clip(FIRST_LANES * CPU_LANE_BYTES // _size_of(run), 1, FIRST_LANES))
        return compiled(lanes), lanes
    wanted, lanes = min(each, FIRST_LANES if on_cpu else MOST_LANES), min(each, FIRST_LANES)
    trial = compiled(lanes)
    fitting = int(np.clip(lanes * _bytes_to_use(job.devices[0]) // _bytes_needed(trial), 1, wanted))
    return trial if fitting == lanes else compiled(fitting), fitting


def _size_of(tree: PyTree) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _bytes_needed(program: PyTree) -> int:
    """Return the bytes that the program takes on each device."""
    use = program.memory_analysis()
    return use.temp_size_in_bytes + use.argument_size_in_bytes + use.output_size_in_bytes


def _bytes_to_use(device: jax.Device) -> int:
    """Return half of the device's free memory, or a fixed amount if it doesn't report any."""
    memory = device.memory_stats()
    return (memory["bytes_limit"] - memory["bytes_in_use"]) // 2 if memory else HOST_BYTES


class _Pool:
    """All the runs, on the host. Those that are not finished take turns in the devices' lanes."""

    def __init__(self, job: _Job, shared: _Shared, seeds: np.ndarray, init: Net | None) -> None:
        default_block = np.resize(seeds, FIRST_LANES * len(job.devices))  # to share a tracing
        one = jax.eval_shape(lambda: take(_first_runs(job, default_block, init, shared), 0))
        if _size_of(one) * len(seeds) > MAX_RESULT_BYTES:
            raise InputError(
                f"{len(seeds):,} results of this size would pass the limit of 4 GB: "
                f"train at most {MAX_RESULT_BYTES // _size_of(one):,} seeds at a time"
            )
        self._advance, lanes = _compiled_advance(job, one, len(seeds), shared)
        # Seeds are dealt to the devices in turn, so that a few keep all of them busy.
        self._lanes = np.arange(lanes * len(job.devices)).reshape(-1, lanes).T.ravel()
        width = len(self._lanes)
        blocks = [
            _first_runs(job, np.resize(seeds[i : i + width], width), init, shared)
            for i in range(0, len(seeds), width)
        ]
        self.results = jax.tree.map(lambda *parts: np.concatenate(parts)[: len(seeds)], *blocks)
        self.seeds, self.finished = seeds, np.zeros(len(seeds), bool)
        self._shared, self.budget, self._chunk = shared, jax.device_get(shared.budget), 1

    def run_chunk(self) -> float:
        """Take some runs a few iterations on, and say what share of the work is done."""
        began, results, budget = time.perf_counter(), self.results, self.budget
        # Finished seeds give up their lanes, so that a slow seed holds up no other.
        active = np.flatnonzero(~self.finished)[: len(self._lanes)]
        busy, idle = np.split(self._lanes, [len(active)])
        indices = np.full(len(self._lanes), active[0])
        indices[busy] = active
        runs = take(results, indices)
        runs.status[idle], runs.iterations[idle] = Status.SOLVED, budget.iterations
        pauses = np.maximum(runs.iterations, 0) + np.int32(self._chunk)
        runs = jax.device_get(self._advance(self.seeds[indices], runs, pauses, self._shared))
        for whole, part in zip(jax.tree.leaves(results), jax.tree.leaves(runs), strict=True):
            whole[active] = part[busy]
        used = np.maximum(
            (results.iterations + 1.0) / (budget.iterations + 1.0),
            (results.cost.presentations + 1.0) / (budget.presentations + 1.0),
        )
        ended = (results.status != Status.OUT_OF_BUDGET) | ~within(budget, results)
        self.finished[active] = ended[active]
        slack = CHUNK_SECONDS / (time.perf_counter() - began)
        self._chunk = int(np.clip(self._chunk * min(slack, MAX_CHUNK_GROWTH), 1, MAX_CHUNK))
        return float(np.where(self.finished, 1, np.minimum(used, 1)).mean())


@contextlib.contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Turn the first KeyboardInterrupt of a signal's handler into a flag, so that it can't fall
    amid an update of the results."""
    interrupted = threading.Event()
    is_main = threading.current_thread() is threading.main_thread()
    handlers: PyTree = {
        s: h for s in STOP_SIGNALS if is_main and callable(h := signal.getsignal(s))
    }
    if is_main and signal.SIGINT not in handlers:  # as in a shell's background job
        handlers[signal.SIGINT] = signal.default_int_handler

    def deferred(number: int, frame: FrameType | None) -> None:
        try:
            handlers[number](number, frame)
        except KeyboardInterrupt:
            if interrupted.is_set() and number == signal.SIGINT:
                raise
            interrupted.set()

    before = {number: signal.signal(number, deferred) for number in handlers}
    try:
        yield interrupted
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def restored(path: PathLike, fingerprint: str, fresh: Result) -> Result:
    """Return the runs that the file holds; or the fresh ones, if there is no such file yet."""
    check_writable(path)
    if not Path(path).exists():
        return fresh
    leaves, form = jax.tree.flatten(fresh)
    try:
        with Path(path).open("rb") as opened, np.load(opened, allow_pickle=False) as file:
            if str(file["fingerprint"]) == fingerprint:
                saved = (file[f"arr_{index}"] for index in range(len(leaves)))
                arrays = [a.view(b.dtype) for a, b in zip(saved, leaves, strict=True)]
                return jax.tree.unflatten(form, arrays)
    except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} is not a checkpoint, or is damaged: name another file") from None
    raise InputError(
        f"{path} is the checkpoint of other data, settings, seeds or another tramjax release: "
        "run the same job again, or name another file"
    )


def _saved_points(path: PathLike | None) -> int | None:
    """Return a checkpoint's `Plan.points`, which a resumed run keeps whatever its new budget."""
    # `restored` says what is wrong with a file.
    with contextlib.suppress(Exception), Path(path or "").open("rb") as file:
        return int(np.load(file, allow_pickle=False)["points"])
    return None


def store(path: PathLike, fingerprint: str, runs: Result) -> None:
    points = 1 if runs.history is None else runs.history.plan.points
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, *jax.tree.leaves(runs), fingerprint=fingerprint, points=points)


def fingerprint(task: TaskSource, rule: Rule, validation: Task | None, *more: object) -> str:
    """Hash the data, the settings with their defaults, the version, and any code of the user's."""
    key = jax.random.key(0)
    sizes = jax.eval_shape(lambda: task_of(key, task))
    checked = checked_rule(rule, sizes, None)
    foreign: list[object] = []
    parts = _plain([task, validation, checked, *more], foreign)
    if foreign:  # its program shows what a function does, with its helpers and its globals
        probe = next((part.probe for part in more if isinstance(part, Plan)), None)
        how: PyTree = {"validation": validation, "history": 2 if probe else 0, "record": probe}
        whole = jax.jit(lambda key: train(key, task, checked, **how))
        parts.append(whole.trace(key).lower(lowering_platforms=("cpu",)).as_text())
    else:
        parts.append(_plain(checked.settings(sizes), foreign))
    parts += [tramjax.__version__, jax.config.values["jax_enable_x64"]]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def has_own_code(*parts: object) -> bool:
    """Return whether these rules or tasks hold a class or a function of the user's."""
    foreign: list[object] = []
    _plain(jax.tree.map(lambda leaf: None if isinstance(leaf, jax.Array) else leaf, parts), foreign)
    return bool(foreign)


def _plain(value: PyTree, foreign: list[object]) -> PyTree:
    """Return values with a full, reproducible `repr`, and add the user's code to `foreign`."""
    if isinstance(value, jax.Array | np.ndarray):
        digest = hashlib.sha256(np.asarray(value).tobytes()).hexdigest()
        return str(value.dtype), value.shape, digest
    if value is None or isinstance(value, str | int | float | np.generic):
        return value
    if isinstance(value, Mapping):
        return _plain(sorted(value.items()), foreign)
    if isinstance(value, list | tuple):
        return [_plain(item, foreign) for item in value]
    if isinstance(value, functools.partial):
        return _plain([value.func, value.args, value.keywords], foreign)
    code = value if hasattr(value, "__qualname__") else type(value)
    if not str(code.__module__).startswith("tramjax."):
        foreign.append(code)
    is_record = code is not value and dataclasses.is_dataclass(value)
    names = [field.name for field in dataclasses.fields(value)] if is_record else []
    return code.__qualname__, _plain({name: getattr(value, name) for name in names}, foreign)
