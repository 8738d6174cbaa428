"""How near each rule's step is to the exact gradient."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from tramjax.errors import InputError
from tramjax.nets.continuous import ContinuousNet
from tramjax.rules import derivation
from tramjax.rules.gradient.base import GradientRule
from tramjax.rules.gradient.settled import Equilibrium, JacobianFree, Neumann, Rbp
from tramjax.rules.gradient.unrolled import Bptt, Rtrl, TramContinuous, TruncatedBptt
from tramjax.tasks.patterns import Patterns

MOST_RTRL_NEURONS = 24


def gradient_agreement(
    net: ContinuousNet,
    task: Patterns,
    *,
    depths: Sequence[int] = (1, 2, 4, 8, 16, 32),
    radii: Sequence[float] | None = None,
    rules: Mapping[str, GradientRule] | None = None,
) -> pd.DataFrame:
    """Each rule's `cosine` and `relative_error` against Eq. 19, with L inverted densely.

    Only patterns with an exact gradient count; `patterns` says how many. `contraction` is the
    largest spectral radius of f'W among them. Equilibrium propagation is included if the net is
    symmetric, and is held against the gradient among symmetric nets.

    Args:
        net: the weights at which to compare. Use float64 and a small tolerance for fine errors.
        task: the patterns.
        depths: terms of `neumann`, and steps back of `truncated-bptt`.
        radii: spectral radii to which the recurrent weights are scaled in turn.
        rules: further gradient rules, by label.
    """
    if not isinstance(net, ContinuousNet):
        raise InputError(f"only a ContinuousNet has a gradient, not a {type(net).__name__}")
    net.check()
    own = _radius(net.recurrent)
    if radii is not None and own == 0:
        raise InputError("these recurrent weights have a spectral radius of 0, so can't be scaled")
    candidates = _candidates(net, depths) + [(k, None, rule) for k, rule in (rules or {}).items()]
    rows = []
    for radius in [own] if radii is None else radii:
        scaled = net if radii is None else net.replace(recurrent=net.recurrent * (radius / own))
        exact = _gradient(Rbp(backward="dense"), scaled, task)
        kept = task.replace(mask=task.mask & ~exact.failed)
        where = {"radius": radius, "contraction": _contraction(scaled, kept)}
        for name, depth, rule in candidates:
            found = _gradient(rule, scaled, kept)
            ours, true = _flat(found.weights), _flat(rule.constrain(exact.weights))
            with np.errstate(invalid="ignore", divide="ignore"):
                cosine = ours @ true / (np.linalg.norm(ours) * np.linalg.norm(true))
                error = np.linalg.norm(ours - true) / np.linalg.norm(true)
            counts = {"patterns": int(kept.mask.sum()), "failed": int(found.failed.sum())}
            measures = {"cosine": cosine, "relative_error": error}
            rows.append({"rule": name, "depth": depth} | where | measures | counts)
    return pd.DataFrame(rows)


def _candidates(net: ContinuousNet, depths: Sequence[int]) -> list[tuple[str, int | None, Any]]:
    long: dict[str, Any] = {"steps": net.horizon, "scored": 1}
    whole = {"rbp": Rbp(), "bptt": Bptt(**long), "jacobian-free": JacobianFree()}
    whole["tram-continuous"] = TramContinuous(steps=net.horizon)
    if net.bias.size <= MOST_RTRL_NEURONS:
        whole["rtrl"] = Rtrl(**long)
    if np.array_equal(net.recurrent, net.recurrent.T):
        whole["equilibrium"] = Equilibrium(nudge=0.05)
    return [
        *((name, None, rule) for name, rule in whole.items()),
        *(("neumann", k, Neumann(terms=k)) for k in depths),
        *(("truncated-bptt", k, TruncatedBptt(depth=k, **long)) for k in depths),
    ]


@jax.jit
def _gradient(rule: GradientRule, net: ContinuousNet, task: Patterns) -> Any:
    return rule.gradient(net, task, jax.random.key(0))


def _contraction(net: ContinuousNet, task: Patterns) -> float:
    matrices = jax.vmap(lambda x: derivation.l_matrix(net, x, net.settle(x).state))(task.inputs)
    identity = np.eye(net.bias.size)
    return max((_radius(identity - m) for m in np.asarray(matrices)[task.mask]), default=np.nan)


def _radius(matrix: Any) -> float:
    return float(np.abs(np.linalg.eigvals(np.asarray(matrix))).max())


def _flat(weights: ContinuousNet) -> np.ndarray:
    return np.asarray(
        jnp.column_stack([weights.recurrent, weights.input, weights.bias]), float
    ).ravel()
