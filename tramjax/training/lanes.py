"""The compiled programs that begin and advance a block of seeds, each in a lane of a device."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import AxisType
from jaxtyping import Array, PRNGKeyArray, PyTree

from tramjax.execution import Execution, execute, only_for
from tramjax.rules.base import Budget, Rule
from tramjax.tasks.base import Task
from tramjax.training.driver import Result, begin, go_on, reopened, task_of

FIRST_LANES = 32
MOST_LANES = 4096
"""On an accelerator. A CPU takes seeds one by one, so more lanes than the first gain nothing."""
HOST_BYTES = 2**31
"""What the lanes of one device may take, if it doesn't say how much memory it has."""


class Shared(NamedTuple):
    """What all seeds have in common."""

    task: Task | None
    rule: Rule
    budget: Budget
    validation: Task | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Job:
    """What compiled code must know at compile time."""

    source: Callable[[PRNGKeyArray], Task] | None
    """A function can't be an argument of compiled code. A task must be one, or it is a constant."""
    history: int
    execution: Execution
    devices: tuple[jax.Device, ...]

    def task(self, key: PRNGKeyArray, shared: Shared) -> Task:
        return task_of(key, self.source or shared.task)  # type: ignore[arg-type]


@jax.jit(static_argnums=0)
def first_runs(job: Job, seeds: Array, init: PyTree, shared: Shared) -> Result:
    def one(seed: Array) -> Result:
        key = jax.random.key(seed)
        return begin(key, job.task(key, shared), shared.rule, shared.budget, init, job.history)

    with only_for(job.devices[0].platform):
        return jax.vmap(one)(seeds)


@jax.jit(static_argnums=0)
def _advance(job: Job, seeds: Array, runs: Result, pauses: Array, shared: Shared) -> Result:
    def one(seed: Array, run: Result, pause: Array, shared: Shared) -> Result:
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


def compiled_advance(job: Job, run: Result, seeds: int, shared: Shared) -> tuple[PyTree, int]:
    """The program that takes a block of runs to their pauses, and the lanes of each device.

    `run` has the shapes of one run. The lanes are as many as the program's memory allows.
    """

    def compiled(lanes: int) -> PyTree:
        width = lanes * len(job.devices)
        numbers = jax.ShapeDtypeStruct((width,), np.int32)
        runs = jax.tree.map(lambda a: jax.ShapeDtypeStruct((width, *a.shape), a.dtype), run)
        return _advance.lower(job, numbers, runs, numbers, shared).compile()

    on_cpu, each = job.devices[0].platform == "cpu", -(-seeds // len(job.devices))
    if on_cpu and job.execution != "lock-step":  # an idle lane costs only the copying of its run
        lanes = int(np.clip(FIRST_LANES * 2**14 // size_of(run), 1, FIRST_LANES))
        return compiled(lanes), lanes
    wanted, lanes = min(each, FIRST_LANES if on_cpu else MOST_LANES), min(each, FIRST_LANES)
    trial = compiled(lanes)
    fitting = int(np.clip(lanes * _room(job.devices[0]) // _need(trial), 1, wanted))
    return trial if fitting == lanes else compiled(fitting), fitting


def size_of(tree: PyTree) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _need(program: PyTree) -> int:
    """Bytes on each device."""
    use = program.memory_analysis()
    return use.temp_size_in_bytes + use.argument_size_in_bytes + use.output_size_in_bytes


def _room(device: jax.Device) -> int:
    memory = device.memory_stats()
    return (memory["bytes_limit"] - memory["bytes_in_use"]) // 2 if memory else HOST_BYTES
