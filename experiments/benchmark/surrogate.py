"""The time to a solution, beside straight-through."""

from collections.abc import Iterator

import tramjax as tj
from experiments.benchmark.measure import Row, call, row
from experiments.paper.shapes import Shape, label


def rows(quick: bool) -> Iterator[Row]:
    for shape, seeds in [((2, 2, 1), 4)] if quick else [((6, 3, 1), 30), ((8, 8, 1), 8)]:
        run = call(both, shape, seeds, 1 if quick else 3)
        work = f"a solution of parity {label(shape)}, failures counted"
        yield row(work, "ms", run["tram"], "`straight-through`", run["straight-through"])


def both(shape: Shape, seeds: int, repeats: int) -> Row:
    """Each repeat has its own seeds. A rule that solves none is charged as if it solved one."""
    times: dict[str, list[float]] = {"tram": [], "straight-through": []}
    for repeat in range(repeats):
        table = tj.compare(
            tj.tasks.parity(shape[0]),
            list(times),
            hidden=shape[1],
            seeds=seeds,
            seed=repeat * seeds,
        )
        for name, runs in table.groupby("rule"):
            times[name].append(1e3 * runs.run_seconds.sum() / max(runs.solved.sum(), 1))
    return times
