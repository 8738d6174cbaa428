"""The gradient through a fixed point, beside optimistix, each with its quickest backward solve."""

import logging
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import tramjax as tj
from experiments.benchmark.measure import Row, call, row, seconds

TOLERANCE = 1e-5
OURS = ("matrix-free", "dense")


def rows(quick: bool) -> Iterator[Row]:
    for neurons in (10,) if quick else (10, 100, 1000):
        times = call(beside_optimistix, neurons)["times"]
        ours, peer = (next(n for n in times if (n in OURS) == side) for side in (True, False))
        work = f"fixed-point gradient, {neurons:,} neurons, `{ours}`"
        yield row(work, "us", times[ours], f"optimistix, {peer}", times[peer])
    neurons = 20 if quick else 2000
    work = f"the same, {neurons:,} neurons and 100 patterns"
    yield row(work, "MB", [call(wide, neurons)["megabytes"]])


def beside_optimistix(neurons: int) -> Row:
    """The times of each backward solver that reaches the same gradient, the quickest first."""
    import lineax
    import optimistix

    params, guess = _problem(neurons, 1), jnp.zeros(neurons)
    params = (params[0], params[1][0])

    def theirs(linear: Any) -> Any:
        solver: Any = optimistix.FixedPointIteration(rtol=0, atol=TOLERANCE)
        adjoint = optimistix.ImplicitAdjoint(linear_solver=linear)
        return lambda p: (
            optimistix.fixed_point(
                lambda z, p: _layer(p, z), solver, guess, p, adjoint=adjoint
            ).value
        )

    def ours(backward: Any) -> Any:
        solver = tj.nets.Solver(tolerance=TOLERANCE)
        return lambda p: (
            tj.nets.fixed_point(_layer, p, guess, solver=solver, backward=backward).state
        )

    forms = {
        **{backward: ours(backward) for backward in OURS},
        "LU": theirs(lineax.LU()),
        "GMRES": theirs(lineax.GMRES(rtol=TOLERANCE, atol=TOLERANCE)),
        "BiCGStab": theirs(lineax.BiCGStab(rtol=TOLERANCE, atol=TOLERANCE)),
    }
    slopes = {
        name: jax.jit(jax.grad(lambda p, f=f: (f(p) ** 2).sum())) for name, f in forms.items()
    }
    expected = slopes["dense"](params)[1]
    logging.disable()  # a breakdown is logged at length
    for name in forms:
        try:
            np.testing.assert_allclose(slopes[name](params)[1], expected, atol=1e-3)
        except jax.errors.JaxRuntimeError:  # a Krylov solver may break down
            del slopes[name]
    times: dict[str, list[float]] = {name: [] for name in slopes}
    for _ in range(9):
        for name, slope in slopes.items():
            times[name].append(1e6 * seconds(slope, params, repeats=10_000 // neurons))
    ranked = sorted(times, key=lambda name: np.median(times[name]))
    return {"times": {name: times[name] for name in ranked}}


def wide(neurons: int) -> Row:
    weights, drives = _problem(neurons, 100)

    def loss(weights: jax.Array) -> jax.Array:
        settled = jax.vmap(lambda d: tj.nets.fixed_point(_layer, (weights, d), 0 * d))(drives)
        return (settled.state**2).mean()

    return {"norm": float(jnp.linalg.norm(jax.jit(jax.grad(loss))(weights)))}


def _layer(params: Any, state: jax.Array) -> jax.Array:
    return jnp.tanh(params[0] @ state + params[1])


def _problem(neurons: int, patterns: int) -> tuple[jax.Array, jax.Array]:
    drawn = jax.random.normal(jax.random.key(0), (neurons + patterns, neurons))
    return 0.7 * drawn[:neurons] / neurons**0.5, 0.5 * drawn[neurons:]
