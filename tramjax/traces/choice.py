"""Fitting several seeds, and judging each."""

import dataclasses

import jax
import numpy as np

from tramjax.records import select, take
from tramjax.rules.base import Rule
from tramjax.traces.pens import PenNet
from tramjax.traces.repertoire import Drawn
from tramjax.traces.verdicts import Verdict, judge
from tramjax.training.driver import Status
from tramjax.training.seeds import Runs


def judged(runs: Runs, rule: Rule, trace: Drawn) -> tuple[Runs, list[Verdict]]:
    """The runs and their verdicts. One that was cut short gets its last net, if that is better."""
    results = runs.results
    if runs.interrupted:
        last = rule.net(results.state)
        errors = np.array([_error(trace, take(last, i)) for i in range(len(runs.seeds))])
        better = (errors < results.error) & (results.status != Status.NOT_FINITE)
        found = results.replace(net=last, error=errors, validation_error=errors)
        results = jax.device_get(jax.vmap(select)(better, found, results))
    verdicts = [judge(take(results.net, i), trace) for i in range(len(runs.seeds))]
    return dataclasses.replace(runs, results=results), verdicts


@jax.jit
def _error(trace: Drawn, net: PenNet) -> jax.Array:
    return trace.error(net)
