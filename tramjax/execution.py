"""How a batch of seeds runs. The only place that touches XLA's internals."""

import functools
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import sequential_vmap
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import jaxprs_in_params

from tramjax.records import Tree

Execution = Literal["lock-step", "per-seed", "one-kernel"]

# XLA hands these to a library or to its runtime, which a single kernel can't call.
_LIBRARY_CALLS = {
    *("sort", "top_k", "approx_top_k", "fft", "conv_general_dilated", "ragged_dot_general"),
    *("select_and_scatter", "select_and_scatter_add"),  # the gradient of a max-pool
    *("cholesky", "cholesky_update", "lu", "lu_pivots_to_permutation", "qr", "geqrf", "geqp3"),
    *("householder_product", "ormqr", "eig", "eigh", "svd", "schur", "hessenberg", "tridiagonal"),
    *("triangular_solve", "tridiagonal_solve", "symmetric_product", "ffi_call"),
    *("debug_callback", "debug_print", "pure_callback", "io_callback"),
}
_LIBRARY_REDUCTION = 4096

_kernel = jax.make_user_context(False)  # part of the key of jit's caches
only_for = jax.make_user_context(None)
"""The one platform that the code will be lowered for, which saves tracing it for others."""


def in_kernel() -> bool:
    """Return whether the code being traced is to be one kernel, where plain loops are quickest."""
    return _kernel.value


def execute(function: Callable[..., Tree], execution: Execution, *args: Any) -> Tree:
    """Call `function`, which must close over no traced value, and say what `vmap` does with it.

    In lock-step, every loop runs as long as its slowest seed needs and every branch is taken,
    which suits an accelerator. On a CPU, `per-seed` runs one seed after another, with real early
    exits. `one-kernel` also has XLA emit the call as one native function, free of dispatch, if
    nothing in it forbids that.
    """
    if execution == "lock-step" or only_for.value not in (None, "cpu"):
        return function(*args)
    one_kernel = execution == "one-kernel"

    @jax.jit
    def compiled(*args: Any) -> tuple[Tree, Any]:
        # XLA aborts on a kernel with an argument that it doesn't use, so all are handed back.
        with _kernel(one_kernel), only_for("cpu"):
            return function(*args), args if one_kernel else None

    if one_kernel and not _fits_one_kernel(compiled.trace(*args).jaxpr.jaxpr):
        return execute(function, "per-seed", *args)

    @sequential_vmap
    def on_cpu(args: tuple[Any, ...]) -> Tree:
        # XLA can also abort if it folds a constant argument into the kernel.
        result = compiled(*lax.optimization_barrier(args) if one_kernel else args)
        if one_kernel:  # fails to compile under lock-step vmap, hence only here
            result = set_xla_metadata(result, xla_cpu_small_call="true", inlineable="false")
        return lax.optimization_barrier(result)[0]

    if only_for.value == "cpu":
        return on_cpu(args)

    def elsewhere(args: tuple[Any, ...]) -> Tree:
        with _kernel(False):
            return function(*args)

    # The choice waits for lowering: asking for the default backend would leak the tag to a GPU.
    return lax.platform_dependent(args, cpu=on_cpu, default=elsewhere)


@functools.lru_cache(256)
def _fits_one_kernel(jaxpr: Any) -> bool:
    return all(
        not _needs_library(step.primitive.name, [v.aval for v in step.invars])
        and all(map(_fits_one_kernel, jaxprs_in_params(step.params)))
        for step in jaxpr.eqns
    )


def _needs_library(name: str, operands: list[Any]) -> bool:
    if name == "dot_general":
        return min(operand.ndim for operand in operands) > 1
    if name.startswith("scatter"):
        return operands[1].size > operands[0].ndim  # a scatter to one index is only a slice
    if name in ("reduce_sum", "reduce_max", "reduce_min"):
        return operands[0].size >= _LIBRARY_REDUCTION and jnp.issubdtype(
            operands[0].dtype, jnp.floating
        )
    return name in _LIBRARY_CALLS
