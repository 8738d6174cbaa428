"""How a batch of seeds runs. The only place that touches XLA's internals."""

from collections.abc import Callable
from typing import Any, Literal

import jax
from jax import lax
from jax.custom_batching import sequential_vmap
from jax.experimental.xla_metadata import set_xla_metadata

from tramjax.records import Tree

Execution = Literal["lock-step", "per-seed", "one-kernel"]


def execute(function: Callable[..., Tree], execution: Execution, *args: Any) -> Tree:
    """Call `function`, which must close over no traced value, and say what `vmap` does with it.

    In lock-step, every loop runs as long as its slowest seed needs and every branch is taken,
    which suits an accelerator. On a CPU, `per-seed` runs one seed after another, with real early
    exits, and `one-kernel` also has XLA emit the call as one native function, free of dispatch.
    """
    if execution == "lock-step":
        return function(*args)
    compiled = jax.jit(function)

    @sequential_vmap
    def on_cpu(args: tuple[Any, ...]) -> Tree:
        result = compiled(*args)
        if execution == "one-kernel":  # fails to compile under lock-step vmap, hence only here
            result = set_xla_metadata(result, xla_cpu_small_call="true", inlineable="false")
        return result

    # The choice waits for lowering: asking for the default backend would leak the tag to a GPU.
    return lax.platform_dependent(args, cpu=on_cpu, default=lambda args: compiled(*args))
