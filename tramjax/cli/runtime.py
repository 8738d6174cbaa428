"""JAX settings that suit a command, and that a library must not make."""

import contextlib
import os
from pathlib import Path

import jax


def configure(seeds: int) -> None:
    """Give each core a device, and keep compiled code for the next command."""
    settings = jax.config.values
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    if settings["jax_num_cpu_devices"] < 0 and "device_count" not in os.environ.get(
        "XLA_FLAGS", ""
    ):
        with contextlib.suppress(RuntimeError):  # a program that calls main() has started JAX
            jax.config.update("jax_num_cpu_devices", max(min(cores, seeds), 1))
    if settings["jax_compilation_cache_dir"] is None:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "tramjax"
        with contextlib.suppress(OSError):  # a read-only home only costs time
            folder.mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
