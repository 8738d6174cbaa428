"""Each procedure lowers for a GPU and a TPU, with no call that only a CPU has."""

import jax
import numpy as np
import pytest

import tramjax as tj
from tests.helpers import key, keys
from tramjax.nets.loop import continuations
from tramjax.nets.rate import EchoNet

SIGNAL, LABELS = tj.tasks.activity_log(300)
PATH = np.linspace([4, 1, 2], 0, 30)
TASKS = {
    "log": lambda: tj.tasks.sequences([SIGNAL], [SIGNAL[:, 0] > 1]),
    "real": lambda: tj.tasks.sequences([SIGNAL], [SIGNAL[:, 0]], real=True),
    "table": lambda: tj.tasks.arrays(SIGNAL, SIGNAL[:, 0] > 1),
    "series": lambda: tj.tasks.series(*tj.tasks.heartbeats(12)),
    "motion": lambda: tj.traces.prepare_motion([PATH]),
}
CASES = [
    *((task, tj.rules.Tram(hidden=8)) for task in ("log", "real", "table", "series")),
    *(("real", tj.rules.make_rule(n, hidden=4)) for n in ("rtrl", "uoro", "snap", "rflo", "force")),
    ("real", tj.rules.Force(hidden=4, every=0)),
    *(("motion", tj.traces.Fit(model=model, hidden=4)) for model in ("elman", "tram")),
]


def assert_lowers(function, *arguments):
    traced = jax.jit(function).trace(*arguments)
    for platform in ("cuda", "tpu"):
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert "stablehlo.while" in text
        assert "small_call" not in text and "lapack" not in text


@pytest.mark.slow
@pytest.mark.parametrize(("task", "rule"), CASES)
def test_a_batch_of_seeds_lowers(task, rule):
    task = TASKS[task]()
    assert_lowers(jax.vmap(lambda k: tj.train(k, task, rule).net), keys(2))


def test_forecasts_lower():
    net = EchoNet.random(key(), inputs=3, hidden=4, outputs=3, taps=2)
    assert_lowers(lambda past: continuations(net, past, (5, 9), 4), SIGNAL)
