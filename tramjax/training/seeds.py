"""Many seeds from the host: compiled chunks, with progress and Ctrl-C between them."""

import contextlib
import dataclasses
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType
from jaxtyping import Array, PRNGKeyArray

from tramjax.errors import InputError, check_range
from tramjax.execution import Execution
from tramjax.records import take
from tramjax.rules.base import Budget, Rule
from tramjax.tasks.patterns import Task
from tramjax.training.checks import checked_rule
from tramjax.training.driver import Result, Status, TaskSource, begin, full_budget, task_of, train

MAX_SEEDS = 10**6
MAX_RESULT_BYTES = 4 * 2**30
CHUNK_SECONDS = 0.25


@dataclasses.dataclass(frozen=True, kw_only=True)
class Runs:
    """The runs of several seeds, on the host."""

    results: Result
    """NumPy arrays, with a leading axis over `seeds`."""
    seeds: np.ndarray
    finished: np.ndarray
    """False for the runs that are still going, or that Ctrl-C cut short."""
    backend: str
    compile_seconds: float
    run_seconds: float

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
    init: Any = None,
    history: int = 0,
    execution: Execution | None = None,
    progress: Callable[[Runs, float], None] | None = None,
) -> Runs:
    """Train seeds `seed`, `seed + 1`, ...: seed s is `train(jax.random.key(s), ...)`.

    `progress` is called after each chunk with the runs so far and the share that is done.
    Ctrl-C ends the training and returns the runs as they stand. Other arguments are `train`'s.
    """
    check_range("seeds", seeds, 1, MAX_SEEDS)
    check_range("seed", seed, 0, 2**31 - seeds)
    began = time.perf_counter()
    # A function can't be an argument of compiled code; a task must be, or it would be a constant.
    source, data = (task, None) if callable(task) else (None, task)
    shape_of_task = jax.eval_shape(lambda: task_of(jax.random.key(0), task))
    rule = checked_rule(rule, shape_of_task, init)
    budget = full_budget(budget, rule, shape_of_task)
    job = _Job(source=source, history=history, execution=execution)
    shared = (data, rule, budget, validation)
    numbers = np.arange(seed, seed + seeds, dtype=np.int32)

    one = jax.eval_shape(lambda *args: _begin(job, *args), numbers[:1], init, *shared)
    size = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(one))
    if size * seeds > MAX_RESULT_BYTES:
        raise InputError(
            f"{seeds:,} results of this size would pass the limit of 4 GB: "
            f"train at most {MAX_RESULT_BYTES // size:,} seeds at a time"
        )
    devices = tuple(jax.local_devices()[:seeds])
    lanes = _lanes(size)
    if (
        jax.default_backend() != "cpu"
        or (execution or rule.execution(shape_of_task)) == "lock-step"
    ):
        lanes = min(lanes, -(-seeds // len(devices)))  # only here does an idle lane cost time
    width = len(devices) * lanes
    blocks = [np.resize(numbers[i : i + width], width) for i in range(0, seeds, width)]
    first = _begin.lower(job, blocks[0], init, *shared).compile()
    results = jax.tree.map(
        lambda *parts: np.concatenate(parts)[:seeds], *(first(b, init, *shared) for b in blocks)
    )
    limits = np.zeros(width, np.int32)
    advance = _advance.lower(
        job, devices, blocks[0], take(results, blocks[0] - seed), limits, *shared
    ).compile()
    compile_seconds = time.perf_counter() - began

    began = time.perf_counter()
    most_iterations, most_presentations = int(budget.iterations), float(budget.presentations)  # type: ignore[arg-type]
    finished, chunk = np.zeros(seeds, bool), 1

    def so_far() -> Runs:
        return Runs(
            results=results,
            seeds=numbers,
            finished=finished,
            backend=jax.default_backend(),
            compile_seconds=compile_seconds,
            run_seconds=time.perf_counter() - began,
        )

    with _deferred_interrupt() as interrupted:
        while not finished.all():
            chunk_began = time.perf_counter()
            # Finished seeds give up their places, so that a slow seed holds up no other.
            active = np.flatnonzero(~finished)[:width]
            dealt = np.arange(width).reshape(len(devices), -1).T.ravel()[: len(active)]
            places, limits = np.full(width, active[0]), np.zeros(width, np.int32)
            places[dealt] = active
            limits[dealt] = np.minimum(
                np.maximum(results.iterations[active], 0) + chunk, most_iterations
            )
            pool = take(results, places)
            pool.status[np.setdiff1d(np.arange(width), dealt)] = Status.SOLVED  # idle lanes
            pool = jax.device_get(advance(numbers[places], pool, limits, *shared))
            for whole, part in zip(jax.tree.leaves(results), jax.tree.leaves(pool), strict=True):
                whole[active] = part[dealt]
            used = np.maximum(
                (results.iterations + 1) / (most_iterations + 1),
                (results.cost.presentations + 1) / (most_presentations + 1),
            )
            finished[active] = (results.status[active] != Status.OUT_OF_BUDGET) | (
                used[active] >= 1
            )
            if progress is not None:
                progress(so_far(), float(np.where(finished, 1, used).mean()))
            if interrupted.is_set():
                break
            slack = CHUNK_SECONDS / (time.perf_counter() - chunk_began)
            chunk = int(np.clip(chunk * min(slack, 4), 1, 2**20))
    return so_far()


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Job:
    """What compiled code must know at compile time."""

    source: Callable[[PRNGKeyArray], Task] | None
    history: int
    execution: Execution | None


def _lanes(result_bytes: int) -> int:
    """Seeds on one device in one chunk: enough to fill it, within a bound on memory."""
    most = 32 if jax.default_backend() == "cpu" else 4096
    return int(np.clip(most * 2**14 // result_bytes, 1, most))


@jax.jit(static_argnums=0)
def _begin(job: _Job, seeds: Array, init: Any, task: Any, rule: Rule, *_: Any) -> Result:
    def one(seed: Array) -> Result:
        key = jax.random.key(seed)
        return begin(key, task_of(key, job.source or task), rule, init, job.history)

    return jax.vmap(one)(seeds)


@jax.jit(static_argnums=(0, 1))
def _advance(
    job: _Job, devices: tuple[Any, ...], seeds: Array, runs: Result, limits: Array, *shared: Any
) -> Result:
    def one(seed: Array, run: Result, limit: Array, shared: tuple[Any, ...]) -> Result:
        task, rule, budget, validation = shared
        return train(
            jax.random.key(seed),
            job.source or task,
            rule,
            budget=budget.replace(iterations=limit),
            validation=validation,
            resume=run,
            execution=job.execution,
        )

    batch = jax.vmap(one, (0, 0, 0, None))
    if len(devices) > 1:
        mesh = jax.make_mesh(
            (len(devices),), ("seed",), axis_types=(AxisType.Auto,), devices=devices
        )
        split = jax.P("seed")
        batch = jax.shard_map(
            batch,
            mesh=mesh,
            in_specs=(split, split, split, jax.P()),
            out_specs=split,
            check_vma=False,
        )
    return batch(seeds, runs, limits, shared)


@contextlib.contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C into a flag, so that it can't fall amid an update of the results."""
    interrupted = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield interrupted
        return

    def note(*_: Any) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, previous)

    previous = signal.signal(signal.SIGINT, note)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous)
