"""The paper's tasks and net shapes, written inputs:hidden:outputs."""

import functools
from typing import Any

import tramjax as tj

Shape = tuple[int, int, int]

PARITY: list[Shape] = [(n, n - fewer, 1) for n in range(2, 7) for fewer in range(4) if fewer < n]
IMPOSSIBLE = (4, 1, 1)


def label(shape: Shape) -> str:
    return ":".join(map(str, shape))


def task_of(name: str, shape: Shape) -> Any:
    inputs, hidden, outputs = shape
    if name == "parity":
        return tj.tasks.parity(inputs)
    return functools.partial(tj.tasks.teacher, inputs=inputs, hidden=hidden, outputs=outputs)


def paper_limits(name: str, shape: Shape) -> tuple[int, int]:
    """The paper's R and its most iterations."""
    if name == "parity":
        return task_of(name, shape).paper_sweeps, 500
    return shape[0], 100 if shape[2] == 1 else 500
