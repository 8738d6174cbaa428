"""The paper's tasks and net shapes, written inputs:hidden:outputs."""

import functools
from typing import Any

import tramjax as tj

Shape = tuple[int, int, int]

PARITY: list[Shape] = [(n, n - fewer, 1) for n in range(2, 7) for fewer in range(4) if fewer < n]
IMPOSSIBLE = (4, 1, 1)
FIGURE_6 = ("N:1:1", "N:2:1", "N:3:1", "N:N:1")
FIGURE_7 = ("N:N:1", "N:N:2", "N:N:3", "N:N:N")
TEACHER_INPUTS = range(3, 9)


def label(shape: Shape) -> str:
    return ":".join(map(str, shape))


def sized(family: str, inputs: int) -> Shape:
    """`N:N:2` with 5 inputs is 5:5:2."""
    _, hidden, outputs = family.replace("N", str(inputs)).split(":")
    return inputs, int(hidden), int(outputs)


TEACHERS = sorted({sized(family, n) for family in FIGURE_6 + FIGURE_7 for n in TEACHER_INPUTS})


def sizes(shape: Shape) -> dict[str, Any]:
    return dict(zip(("inputs", "hidden", "outputs"), shape, strict=True))


@functools.cache  # the same function, so that compiled code is shared
def task_of(name: str, shape: Shape, horizon: int = 16) -> Any:
    if name == "parity":
        return tj.tasks.parity(shape[0])
    return functools.partial(tj.tasks.teacher, **sizes(shape), horizon=horizon)


def paper_limits(name: str, shape: Shape) -> tuple[int, int]:
    """The paper's R and its most iterations."""
    if name == "parity":
        return task_of(name, shape).paper_sweeps, 500
    return shape[0], 100 if shape[2] == 1 else 500


def paper_cell(
    name: str, shape: Shape, seeds: int, labels: dict[str, Any], **options: Any
) -> tj.sweeps.Cell:
    """The `paper` preset, with the paper's limit unless `iterations` is given."""
    iterations = options.pop("iterations", paper_limits(name, shape)[1])
    return tj.sweeps.Cell(
        task=task_of(name, shape),
        rule=tj.rules.Tram(hidden=shape[1], preset="paper", **options),
        seeds=seeds,
        budget=tj.Budget(iterations=iterations),
        labels={"task": name, "shape": label(shape)} | labels,
    )
