"""The post's update, beside PyTorch. Left out unless that is installed."""

import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

import tramjax as tj
from experiments.benchmark.measure import Row, call, row, seconds

PEERS = {"elman": "RNN", "lstm": "LSTM"}
EPOCHS = 500


def rows(quick: bool) -> Iterator[Row]:
    if quick or importlib.util.find_spec("torch") is None:
        return
    for model, peer in PEERS.items():
        run = call(both, model)
        work = f"the post's update, {model}, {run['points']:,} points"
        yield row(work, "ms", run["ours"], f"PyTorch {run['torch']} `nn.{peer}`", run["theirs"])


def both(model: Any) -> Row:
    import torch

    trace = tj.traces.prepare(tj.traces.shape("switch"), preset="post")
    rule, key = tj.traces.Fit(model=model), jax.random.key(0)

    @jax.jit
    def ours(state: Any, trace: Any) -> Any:
        return jax.lax.fori_loop(0, EPOCHS, lambda _, s: rule.step(key, s, trace)[0], state)

    state, theirs = rule.init(key, trace), _update(PEERS[model], np.array(trace.points))
    jax.block_until_ready(ours(state, trace))
    theirs()
    times = [(seconds(ours, state, trace) / EPOCHS, seconds(theirs, repeats=40)) for _ in range(5)]
    found = dict(zip(("ours", "theirs"), (1e3 * np.array(times)).T.tolist(), strict=True))
    return found | {"points": len(trace.points), "torch": torch.__version__.partition("+")[0]}


def _update(peer: str, drawing: np.ndarray) -> Callable[[], None]:
    import torch

    torch.set_num_threads(1)
    points = torch.from_numpy(drawing)[:, None]
    layer, readout = getattr(torch.nn, peer)(2, 50), torch.nn.Linear(50, 2)
    adam = torch.optim.Adam([*layer.parameters(), *readout.parameters()], 3e-4)

    def update() -> None:
        adam.zero_grad()
        torch.nn.functional.mse_loss(readout(layer(points[:-1])[0]), points[1:]).backward()
        adam.step()

    return update
