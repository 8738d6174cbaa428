"""Is recurrence what lets few neurons compute parity? Three connectivities, equal in neurons."""

import jax.numpy as jnp
import numpy as np
import pandas as pd

import tramjax as tj
from experiments.paper.shapes import Shape, label, sizes
from experiments.shared.study import out_of, summed_up, sweep, wide

SHAPES = [(2, 1, 1), (3, 1, 1), (3, 3, 1), (4, 2, 1), (4, 4, 1), (5, 2, 1), (5, 5, 1), (6, 3, 1)]
PASSES = 10_000


def run(quick: bool) -> pd.DataFrame:
    cells = [
        tj.sweeps.Cell(
            task=tj.tasks.parity(shape[0]),
            rule=tj.rules.Tram(hidden=shape[1], mask=tj.nets.connectivity(kind, **sizes(shape))),
            seeds=4 if quick else 100,
            budget=tj.Budget(presentations=PASSES * 2 ** shape[0]),
            labels={"shape": label(shape), "connectivity": kind, "built": builds(shape)},
        )
        for shape in SHAPES[: 1 if quick else None]
        for kind in ("layered", "cascade", "recurrent")
    ]
    return summed_up(sweep("connectivity", cells))


def builds(shape: Shape) -> bool:
    """Whether a cascade with weights set by formula computes parity.

    Each neuron is one binary digit, highest first, of the number of inputs that are +1. It is on
    if that number, less the higher digits, reaches its own place value. The output is the last.
    """
    inputs, neurons = shape[0], shape[1] + 1
    places = 2.0 ** np.arange(neurons)[::-1]
    higher = np.tri(neurons, k=-1) * places[None, :]
    net = tj.nets.BinaryNet(
        recurrent=jnp.asarray(-higher),
        input=jnp.ones((neurons, inputs)),
        bias=jnp.asarray(inputs - higher.sum(axis=1) - 2 * places + 1),
        start=-jnp.ones(neurons),
        outputs=1,
    )
    task = tj.tasks.parity(inputs)
    return bool(task.replace(targets=-task.targets).error(net) == 0)  # the last digit marks odd


def summary(table: pd.DataFrame) -> pd.DataFrame:
    built = table.drop_duplicates("shape").built.map({True: "right", False: "wrong"}).to_numpy()
    return wide(table, "shape", "connectivity", out_of(table)).assign(
        **{"cascade by formula": built}
    )
