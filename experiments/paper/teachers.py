"""What the experiments on the teacher problem share."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd

import tramjax as tj
from experiments.paper.shapes import TEACHER_INPUTS, Shape, paper_cell, sized, sizes, task_of
from experiments.shared.study import summed_up, sweep
from tramjax.tasks.patterns import all_inputs, teacher_net

SEEDS = 200


def imitated(name: str, families: Sequence[str], iterations: int, quick: bool) -> pd.DataFrame:
    cases = [(family, n) for family in families for n in TEACHER_INPUTS]
    cells = [
        paper_cell(
            "teacher",
            sized(family, n),
            8 if quick else SEEDS,
            {"family": family, "inputs": n},
            iterations=iterations,
        )
        for family, n in cases[: 1 if quick else None]
    ]
    return summed_up(sweep(name, cells))


def answers(shape: Shape, seeds: int, horizon: int = 16) -> Any:
    """The predictions, on all inputs, of the teachers that seeds 0, 1, ... train on."""
    draw = functools.partial(teacher_net, **sizes(shape), horizon=horizon)

    def one(seed: jax.Array) -> Any:
        net: Any = tj.training.task_of(jax.random.key(seed), draw)  # type: ignore[arg-type]
        return net.predict(all_inputs(shape[0]))

    return jax.device_get(jax.jit(jax.vmap(one))(np.arange(seeds)))


def constant(teachers: Any) -> np.ndarray:
    """Which teachers give one output on all the inputs that they settle on."""
    kept = teachers.stable[..., None]
    seen = [((teachers.outputs == value) & kept).any(axis=1) for value in (-1, 1)]
    return ~(seen[0] & seen[1]).any(axis=1)


def settling(shape: Shape, seeds: int, horizon: int = 16) -> tuple[Any, Any, Any]:
    """The runs of `paper`, and the teachers' and the trained nets' predictions."""
    rule = tj.rules.Tram(hidden=shape[1], preset="paper", horizon=horizon)
    results = tj.train_seeds(task_of("teacher", shape, horizon), rule, seeds=seeds).results
    trained = jax.jit(jax.vmap(lambda net: net.predict(all_inputs(shape[0]))))(results.net)
    return results, answers(shape, seeds, horizon), jax.device_get(trained)
