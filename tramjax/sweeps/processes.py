"""What the processes of one `jax.distributed` job tell each other. One process is such a job."""

import json
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from tramjax.errors import InputError


def my_share(seed: int, seeds: int) -> tuple[int, int]:
    """This process's first seed, and how many it has."""
    index, count = jax.process_index(), jax.process_count()
    begin, end = seeds * index // count, seeds * (index + 1) // count
    return seed + begin, end - begin


def gather(value: Any) -> list[Any]:
    """Every process's value, by way of JSON."""
    text = json.dumps(value).encode()
    if jax.process_count() == 1:
        return [json.loads(text)]
    longest = int(process_allgather(np.array([len(text)], np.int32), tiled=True).max())
    # A power of two, since each new size is compiled anew.
    padded = np.frombuffer(text.ljust(2 ** longest.bit_length()), np.uint8)
    return [json.loads(row.tobytes()) for row in process_allgather(padded[None], tiled=True)]


def on_first(function: Callable[[], Any]) -> Any:
    """Call it in process 0, and give all its result or its error: only that one needs the disk."""
    outcome: dict[str, Any] = {}
    if jax.process_index() == 0:
        try:
            outcome["value"] = function()
        except (InputError, OSError) as error:
            outcome["error"] = str(error)
    outcome = gather(outcome)[0]
    if "error" in outcome:
        raise InputError(outcome["error"])
    return outcome["value"]
