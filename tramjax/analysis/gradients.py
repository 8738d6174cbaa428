"""How near each rule's step is to the exact gradient."""

import contextlib
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from tramjax.errors import InputError, check_range
from tramjax.nets.base import Net, drives, run, settle_state
from tramjax.nets.rate import RateNet
from tramjax.nets.weights import ContinuousNet, Weights
from tramjax.records import as_floats, flattened
from tramjax.rules.base import Settings
from tramjax.rules.gradient.base import Gradient, GradientRule
from tramjax.rules.gradient.settled import Equilibrium, JacobianFree, Neumann, Rbp, TramContinuous
from tramjax.rules.gradient.unrolled import Bptt
from tramjax.rules.online.estimates import KfRtrl, Rtrl, TruncatedBptt, Uoro
from tramjax.rules.online.local import EProp, Rflo, Snap
from tramjax.tasks.base import Examples

MOST_RTRL_VALUES = 24**2 * 48
"""RTRL is left out where the state's size times the number of weights is more than this."""

PROBES, PROBED_STEPS = 16, 8

Groups = dict[str, np.ndarray]
Candidate = tuple[str, int | None, GradientRule]


def gradient_agreement(
    net: Net,
    task: Examples,
    *,
    depths: Sequence[int] = (1, 2, 4, 8, 16, 32),
    radii: Sequence[float] | None = None,
    rules: Mapping[str, GradientRule] | None = None,
    draws: int = 200,
) -> pd.DataFrame:
    """Return each rule's `cosine` and `relative_error` against the exact gradient.

    Both are of the weights before the readout, since any rule gets the readout's gradient right.
    Each group of weights has its own cosine too, as in `cosine_recurrent` and `cosine_readout`.

    On sequences the gradient is BPTT's. On patterns it is Eq. 19, with L inverted densely: only
    patterns that have it count, `patterns` says how many, and `contraction` is the largest spectral
    radius of the step's Jacobian among them. Equilibrium propagation is included if the net is
    symmetric, and is compared with the gradient among symmetric nets.

    For a stochastic rule, the cosine is the mean over its draws, and the error is their root mean
    square. The error's square is about `bias` squared plus `variance`, all in units of the exact
    gradient's length. `bias` is corrected for the noise that is left in the mean of the draws.

    Args:
        net: a smooth net, ours or one around a Flax cell. Use float64 and a small tolerance for
            fine errors.
        task: patterns, or sequences.
        depths: terms of `neumann`, and steps back of `truncated-bptt`.
        radii: spectral radii to which the recurrent weights of our own nets are scaled in turn.
        rules: further gradient rules, by label.
        draws: how many estimates to take of a rule whose estimate depends on the key.
    """
    if not (isinstance(net, Net) and net.smooth):
        raise InputError(f"only a smooth net has a gradient, and this {type(net).__name__} is not")
    check_range("draws", draws, 2, 10**7)
    net = net.replace(head=task.head)
    net.check()
    # Section 2 and equilibrium propagation lower Eq. 1, so for their net all rules do.
    loss: Settings = {"loss": "squared" if net.bit_loss == "squared" else None}
    candidates = _candidates(net, task, depths, loss)
    candidates += [(label, None, rule) for label, rule in (rules or {}).items()]
    rows, groups = [], weight_groups(net)
    for radius, scaled in _scaled(net, radii):
        reference = Rbp(backward="dense", **loss) if task.settles else Bptt(**loss)
        exact = _gradient(reference, scaled, task, 0)
        kept = task.only(~exact.failed) if task.settles else task
        where = {"radius": radius, "contraction": _contraction(scaled, kept)}
        patterns = sum(int(part.mask.sum()) for part in kept.parts)
        for name, depth, rule in candidates:
            most = draws if name in ("uoro", "kf-rtrl") or name in (rules or {}) else 1
            true = _flat(rule.constrain(exact.weights))
            measures = _measures(rule, scaled, kept, true, groups, most)
            rows.append({"rule": name, "depth": depth} | where | measures | {"patterns": patterns})
    return pd.DataFrame(rows)


def weight_groups(net: Net) -> Groups:
    """Return a mask of the flattened weights for each column of cosines.

    The masks cover all the weights before the readout, each array of them, and the readout. The
    readout is the weights that act on no state, or else those of the output neurons.
    """

    def probe(weights: Net, key: Array) -> Array:
        """Return a random projection of the state, after a few random inputs."""
        trial, shape = net.with_weights(weights), (PROBED_STEPS, net.sizes.inputs)
        driven = drives(trial, jax.random.normal(key, shape, net.dtype), PROBED_STEPS)
        state = flattened(run(trial, trial.first_state(), driven)[0])[0]
        return (jax.random.normal(key, state.shape) * state).sum()

    keys, weights = jax.random.split(jax.random.key(0), PROBES), as_floats(net)
    effects = jax.jit(jax.vmap(jax.grad(probe), (None, 0)))(weights, keys)
    acts = (np.asarray(jax.vmap(lambda effect: flattened(effect)[0])(effects)) != 0).any(axis=0)
    if isinstance(net, Weights):
        acts &= _flat(net.map_weights(lambda w: jnp.ones_like(w).at[net.hidden :].set(0))) != 0
    paths, leaves = zip(*jax.tree.leaves_with_path(weights), strict=True)
    owners = np.repeat(np.arange(len(leaves)), [flattened(leaf)[0].size for leaf in leaves])
    names = (jax.tree_util.keystr(path, simple=True, separator="/") for path in paths)
    groups = {
        name.removeprefix("params/cell/"): acts & (owners == number)
        for number, name in enumerate(names)
    }
    named = {f"cosine_{name}": flags for name, flags in groups.items() if flags.any()}
    # A net may be all readout.
    return {"cosine": acts if acts.any() else ~acts} | named | {"cosine_readout": ~acts}


def _measures(
    rule: GradientRule, net: Net, task: Examples, true: np.ndarray, groups: Groups, draws: int
) -> dict[str, float]:
    """Return a rule's cosines and errors, from running sums so that draws aren't all stored."""
    inner = groups["cosine"]
    first, total = _gradient(rule, net, task, 0), np.zeros_like(true[inner])
    cosines, squares = [], []
    for seed in range(draws):
        ours = _flat(rule.constrain((_gradient(rule, net, task, seed) if seed else first).weights))
        with np.errstate(invalid="ignore", divide="ignore"):
            residual = (ours - true)[inner] / np.linalg.norm(true[inner])
        if seed == 1 and np.array_equal(residual, total, equal_nan=True):
            break  # the key makes no difference
        total += residual
        squares.append(residual @ residual)
        cosines.append([_cosine(ours[flags], true[flags]) for flags in groups.values()])
    count = len(squares)
    of_mean = total @ total / count**2
    variance = max(np.mean(squares) - of_mean, 0) * count / max(count - 1, 1)
    return dict(zip(groups, np.mean(cosines, axis=0), strict=True)) | {
        "relative_error": np.mean(squares) ** 0.5,
        "bias": max(of_mean - variance / count, 0) ** 0.5,
        "variance": variance,
        "draws": count,
        "failed": int(first.failed.sum()),
    }


def _cosine(ours: np.ndarray, true: np.ndarray) -> float:
    """Return the cosine: 0 if the rule leaves these weights alone, NaN if they have no gradient."""
    if not true.any():
        return np.nan
    return ours @ true / (np.linalg.norm(ours) * np.linalg.norm(true)) if ours.any() else 0.0


def _candidates(net: Net, task: Examples, depths: Sequence[int], loss: Settings) -> list[Candidate]:
    """Return every rule that takes this net and this task."""
    long: Settings = ({"steps": net.solver().horizon, "scored": 1} if task.settles else {}) | loss
    whole: dict[str, GradientRule] = {"rbp": Rbp(**loss), "bptt": Bptt(**long)}
    whole["jacobian-free"] = JacobianFree(**loss)
    if isinstance(net, ContinuousNet):
        whole["tram-continuous"] = TramContinuous(steps=net.horizon)
    if flattened(net.first_state())[0].size * _flat(net).size <= MOST_RTRL_VALUES:
        whole["rtrl"] = Rtrl(**long)
    if isinstance(net, ContinuousNet) and np.array_equal(net.recurrent, net.recurrent.T):
        whole["equilibrium"] = Equilibrium(nudge=0.05)
    if not task.settles:
        whole["uoro"] = Uoro(**loss)
        state = flattened(net.first_state())[0]
        for name, kind in {"kf-rtrl": KfRtrl, "snap": Snap, "rflo": Rflo, "e-prop": EProp}.items():
            with contextlib.suppress(InputError):  # it doesn't take this net
                kind().first_trace(net, state)
                whole[name] = kind(**loss)
    candidates: list[Candidate] = [(name, None, rule) for name, rule in whole.items()]
    candidates += [("neumann", k, Neumann(terms=k, **loss)) for k in depths]
    candidates += [("truncated-bptt", k, TruncatedBptt(depth=k, every=0, **long)) for k in depths]
    return [candidate for candidate in candidates if candidate[2].refusal(task) is None]


def _scaled(net: Net, radii: Sequence[float] | None) -> list[tuple[float, Net]]:
    own = _radius(net.recurrent) if isinstance(net, Weights | RateNet) else np.nan
    if radii is None:
        return [(own, net)]
    if not isinstance(net, Weights | RateNet) or own == 0:
        raise InputError(
            "only our own nets' recurrent weights can be scaled, if they are not all 0"
        )
    return [(radius, net.replace(recurrent=net.recurrent * (radius / own))) for radius in radii]


@jax.jit
def _gradient(rule: GradientRule, net: Net, task: Examples, seed: int) -> Gradient:
    return rule.gradient(net, task, jax.random.key(seed))


def _contraction(net: Net, task: Examples) -> float:
    if not task.settles:
        return np.nan

    def jacobian(x: Array) -> Array:
        state, restore = flattened(settle_state(net, net.first_state(), x).state)
        return jax.jacfwd(lambda z: flattened(net.advance(restore(z), net.drive(x))[0])[0])(state)

    (patterns,) = task.parts
    jacobians = np.asarray(jax.vmap(jacobian)(patterns.inputs))[patterns.mask]
    return max(map(_radius, jacobians), default=np.nan)


def _radius(matrix: Array | np.ndarray) -> float:
    return float(np.abs(np.linalg.eigvals(np.asarray(matrix))).max())


def _flat(weights: Net) -> np.ndarray:
    """Return the weights as one vector, in which those that aren't learnt are 0."""
    learnt = as_floats(jax.tree.map(np.zeros_like, weights).with_weights(weights))
    return np.asarray(flattened(learnt)[0], float)
