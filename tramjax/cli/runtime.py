"""JAX settings that suit a command, and that a library must not make."""

import contextlib
import os
from pathlib import Path

import jax
from jaxtyping import PyTree

from tramjax.errors import InputError, check_range

CACHE_BYTES = 2**28
THIS_MACHINE = ("localhost", "127.0.0.1", "[::1]")


def configure(seeds: int | None = None) -> None:
    """Give each core a device, and keep compiled code for the next command."""
    settings = jax.config.values
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    if settings["jax_num_cpu_devices"] < 0 and "device_count" not in os.environ.get(
        "XLA_FLAGS", ""
    ):
        with contextlib.suppress(RuntimeError):  # a program that calls main() has started JAX
            jax.config.update(
                "jax_num_cpu_devices", max(min(cores, cores if seeds is None else seeds), 1)
            )
    if settings["jax_compilation_cache_dir"] is None:
        folder = (
            Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
            / "tramjax"
            / "compiled"
        )
        with contextlib.suppress(OSError):  # a read-only home only costs time
            folder.mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def join_processes(coordinator: str | None, processes: int | None, process: int | None) -> None:
    """Start `jax.distributed`: as told, or with no coordinator as JAX finds the cluster."""
    # With that service on, JAX would take SIGTERM for a notice of preemption, and carry on.
    jax.config.update("jax_enable_preemption_service", False)
    if coordinator is None:
        try:
            jax.distributed.initialize()
        except ValueError as error:
            raise InputError(f"found no cluster ({error}): give --coordinator") from None
        return
    if processes is None or process is None or not coordinator.rpartition(":")[2].isdecimal():
        raise InputError("give --coordinator HOST:PORT with --processes N and --process I")
    check_range("--process", process, 0, processes - 1)
    alone: dict[str, PyTree] = {}
    if coordinator.rpartition(":")[0] in THIS_MACHINE:
        # JAX's defaults suit a cluster: they listen on every interface, and look for its manager.
        alone = {"coordinator_bind_address": coordinator, "cluster_detection_method": "deactivate"}
    jax.distributed.initialize(coordinator, processes, process, **alone)
