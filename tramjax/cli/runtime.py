"""JAX settings that suit a command, and that a library must not make."""

import contextlib
import os
import re
import warnings
from pathlib import Path
from typing import Any

import jax
import jaxlib.version

from tramjax.errors import InputError, check_range
from tramjax.files import cache_folder

CACHE_BYTES = 2**28
CACHE_FAULT = "Error (reading|writing) persistent compilation cache"
THIS_MACHINE = ("localhost", "127.0.0.1", "[::1]")


def configure(seeds: int | None = None) -> None:
    """Give each core a device, compile quickly, and keep compiled code for the next command."""
    settings = jax.config.values
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    flags = os.environ.setdefault("XLA_FLAGS", quick_compiling(cores))
    if settings["jax_num_cpu_devices"] < 0 and "device_count" not in flags:
        devices = max(min(cores, seeds or cores), 1)
        with contextlib.suppress(RuntimeError):  # a program that calls main() has started JAX
            jax.config.update("jax_num_cpu_devices", devices)
    if settings["jax_compilation_cache_dir"] is None:
        with contextlib.suppress(OSError):  # a read-only home only costs time
            (folder := cache_folder() / "compiled").mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
            _empty_when_faulty(folder)


def _empty_when_faulty(cache: Path) -> None:
    """A write that is cut short leaves half an entry, which JAX warns of and never replaces."""
    show = warnings.showwarning

    def mend_or_show(message: Warning | str, *more: Any, **named: Any) -> None:
        if not re.match(CACHE_FAULT, str(message)):
            show(message, *more, **named)
            return
        for entry in cache.glob("[!.]*"):  # all but the lock
            with contextlib.suppress(OSError):
                entry.unlink()

    warnings.filterwarnings("always", CACHE_FAULT)
    warnings.showwarning = mend_or_show


def quick_compiling(cores: int) -> str:
    """XLA's flags that halve the time to compile for a CPU, and leave the code about as quick.

    XLA aborts on a flag that it doesn't know, so each is only for the releases that have it.
    """
    last_release = {
        f"--xla_cpu_parallel_codegen_split_count={cores}": (0, 12),
        "--xla_cpu_use_fusion_emitters=false": (0, 10),
    }
    release = jaxlib.version.__version_info__[:2]
    return " ".join(flag for flag, last in last_release.items() if release <= last)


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
    alone: dict[str, Any] = {}
    if coordinator.rpartition(":")[0] in THIS_MACHINE:
        # JAX's defaults suit a cluster: they listen on every interface, and look for its manager.
        alone = {"coordinator_bind_address": coordinator, "cluster_detection_method": "deactivate"}
    jax.distributed.initialize(coordinator, processes, process, **alone)
