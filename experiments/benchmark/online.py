"""The online rules: what a step costs as the net grows, and the library beside a plain loop.

The library gains on the plain loops by compiling a small net's loop as one kernel.
"""

import functools
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax

import tramjax as tj
from experiments.benchmark.measure import Row, row
from tramjax.tasks.base import Examples

SIZES, REPEATS, EVERY, RATE = (32, 320), 3, 10, 0.003
NAMES = ("truncated-bptt", "uoro", "snap", "rflo", "force", "rtrl")
BY_HAND = ("uoro", "snap", "rflo", "rtrl")


def rows(quick: bool) -> list[Row]:
    sizes = (4, 8) if quick else SIZES
    found = [row for name in NAMES[: 1 if quick else None] for row in growth(name, sizes)]
    steps = 200 if quick else 10_000
    return found + [
        beside_a_loop(name, sizes[0], steps) for name in BY_HAND[: 1 if quick else None]
    ]


def stream(steps: int) -> Examples:
    x = np.random.default_rng(0).choice([-1.0, 1.0], (1, steps, 1))
    return tj.tasks.sequences(x, np.roll(x, 2, axis=1) / 2, real=True)


def times(*functions: Callable[[], Any]) -> list[list[float]]:
    """Processor seconds of each function, in turns, after a first call that compiles it."""

    def once(function: Callable[[], Any]) -> float:
        began = time.process_time()
        jax.block_until_ready(function())
        return time.process_time() - began

    return np.transpose([list(map(once, functions)) for _ in range(1 + REPEATS)][1:]).tolist()


def growth(name: str, sizes: tuple[int, int]) -> list[Row]:
    """Memory is what XLA sets aside for a pass, the weights and the optimiser's state included."""
    calls, lengths, kilobytes = [], [], []
    for hidden in sizes:
        steps = 2000 if hidden < 100 else 3 if name == "rtrl" else 200
        task, key = stream(steps), jax.random.key(0)
        every = {"every": min(EVERY, steps - 1)} if name in BY_HAND else {}
        rule = tj.rules.make_rule(name, hidden=hidden, **every)
        state = jax.jit(rule.init)(key, task)
        step = jax.jit(rule.step).lower(key, state, task).compile()
        memory: Any = step.memory_analysis()
        calls.append(functools.partial(step, key, state, task))
        lengths.append(steps)
        kilobytes.append([(memory.temp_size_in_bytes + memory.output_size_in_bytes) / 1000])
    small, large = (
        np.divide(each, n / 1e6) for each, n in zip(times(*calls), lengths, strict=True)
    )
    work, beside = f"`{name}`, {sizes[1]} units", f"{sizes[0]} units"
    return [
        row(f"{work}: a step", "us", large.tolist(), beside, small.tolist()),
        row(f"{work}: memory", "kB", kilobytes[1], beside, kilobytes[0]),
    ]


def beside_a_loop(name: str, hidden: int, steps: int) -> Row:
    """All of `train`. Both loops judge the net before and after the pass."""
    task, key = stream(steps), jax.random.key(0)
    rule = tj.rules.make_rule(name, hidden=hidden, every=EVERY, optimiser="adam", rate=RATE)
    rule = rule.replace(skip=False)  # as in the plain loop
    (part,) = task.parts
    ours, theirs = times(
        lambda: tj.train(key, task, rule, budget=tj.Budget(iterations=1)),
        lambda: by_hand(name, hidden, key, part.inputs[0], part.targets[0]),
    )
    return row(f"`{name}`, {hidden} units: {steps:,} steps", "s", ours, "a plain loop", theirs)


@functools.partial(jax.jit, static_argnums=(0, 1))
def by_hand(name: str, hidden: int, key: jax.Array, x: jax.Array, y: jax.Array) -> Any:
    """The same rule and optimiser for one tanh net, with its derivatives worked out on paper."""
    keys, adam = jax.random.split(key, 4), optax.adam(RATE)
    inner = jax.random.normal(keys[0], (hidden, hidden + 2)) / hidden**0.5
    outer = jax.random.normal(keys[1], (1, hidden + 1)) / hidden**0.5
    back = jax.random.normal(keys[2], (1, hidden))

    def step(weights: Any, carry: Any, now: Any) -> Any:
        (inner, outer), (h, trace, total), (x, y, signs) = weights, carry, now
        seen = jnp.concatenate([h, x, jnp.ones(1)])
        h = jnp.tanh(inner @ seen)
        slope, read, recurrent = 1 - h**2, jnp.append(h, 1), inner[:, :hidden]
        miss = outer @ read - y
        felt = miss @ (back if name == "rflo" else outer[:, :hidden])
        if name == "rtrl":
            own = jnp.eye(hidden)[:, :, None] * seen[None, None]
            trace = slope[:, None, None] * (jnp.tensordot(recurrent, trace, 1) + own)
            gradient = jnp.tensordot(felt, trace, 1)
        elif name == "uoro":
            a, b, new = slope * (recurrent @ trace[0]), trace[1], jnp.outer(signs * slope, seen)
            gradient = (felt @ a) * b + jnp.outer(felt * slope, seen)
            r0 = jnp.sqrt(jnp.linalg.norm(b) / (jnp.linalg.norm(a) + 1e-7)) + 1e-7
            r1 = jnp.sqrt(jnp.linalg.norm(new) / hidden**0.5) + 1e-7
            trace = r0 * a + r1 * signs, b / r0 + new / r1
        else:
            kept = slope * jnp.diagonal(recurrent) if name == "snap" else jnp.zeros(hidden)
            trace = kept[:, None] * trace + jnp.outer(slope, seen)
            gradient = felt[:, None] * trace
        return (h, trace, (total[0] + gradient, total[1] + jnp.outer(miss, read))), None

    def window(carry: Any, steps: Any) -> Any:
        weights, moments, h, trace = carry
        zeros = jax.tree.map(jnp.zeros_like, weights)
        h, trace, total = lax.scan(functools.partial(step, weights), (h, trace, zeros), steps)[0]
        updates, moments = adam.update(jax.tree.map(lambda g: g / EVERY, total), moments)
        return (optax.apply_updates(weights, updates), moments, h, trace), None

    def error(inner: jax.Array, outer: jax.Array) -> jax.Array:
        def advance(h: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
            h = jnp.tanh(inner @ jnp.concatenate([h, x, jnp.ones(1)]))
            return h, outer @ jnp.append(h, 1)

        return ((lax.scan(advance, jnp.zeros(hidden), x)[1] - y) ** 2).mean()

    h = jnp.zeros(hidden)
    trace = {"rtrl": jnp.zeros((hidden, *inner.shape)), "uoro": (h, 0 * inner)}.get(name, 0 * inner)
    signs = jax.random.rademacher(keys[3], (len(x), hidden), float)
    windows = jax.tree.map(lambda a: a.reshape(-1, EVERY, a.shape[1]), (x, y, signs))
    last = lax.scan(window, ((inner, outer), adam.init((inner, outer)), h, trace), windows)[0][0]
    return last, error(inner, outer), error(*last)
