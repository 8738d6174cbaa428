"""Saved trace models. See docs/format.md."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from tramjax.errors import InputError, check_range
from tramjax.io.archive import build, damaged, fields, read_npz, write_npz
from tramjax.io.files import PathLike
from tramjax.traces.curves import as_curve
from tramjax.traces.models import MAX_STEPS, TraceNet
from tramjax.traces.task import Trace


@dataclasses.dataclass(frozen=True, kw_only=True)
class SavedTrace:
    """A model, with the drawing that it learnt."""

    net: TraceNet
    trace: Trace
    configuration: dict[str, Any]
    seed: int | None

    def draw(self, steps: int, start: tuple[float, float] | None = None) -> np.ndarray:
        """The `steps` points that follow `start`, by default the drawing's; all in pixels."""
        check_range("steps", steps, 1, MAX_STEPS)
        if start is not None and not np.isfinite(start).all():
            raise InputError(f"the start must be two finite numbers, not {start}")
        first = self.trace.points[0] if start is None else self.trace.from_pixels(np.array(start))
        return self.trace.to_pixels(self.net.rollout(first, steps)[1:])


def save_trace(
    path: PathLike,
    net: TraceNet,
    trace: Trace,
    *,
    configuration: dict[str, Any] | None = None,
    seed: int | None = None,
) -> None:
    """Write one model and its drawing."""
    if not isinstance(net, TraceNet):
        raise InputError(
            f"a {type(net).__name__} can't be saved as a model: pass a result's `.net`"
        )
    _check(net, trace)
    meta = {"kind": "trace", "configuration": configuration or {}, "seed": seed}
    meta |= {
        name: getattr(part, name) for part in (net, trace) for name in fields(type(part), True)
    }
    arrays = {name: getattr(trace, name) for name in fields(Trace, False)}
    write_npz(path, meta, arrays | flatten_dict({"params": net.params}, sep="/"))


def load_trace(path: PathLike) -> SavedTrace:
    """Read a model that `save_trace` or `tramjax trace fit` wrote."""
    meta, arrays = read_npz(path)
    if meta.get("kind") != "trace":
        raise InputError(f"{path} is not a trace model: use it with `tramjax predict`")
    try:
        parts = jax.tree.map(jnp.asarray, unflatten_dict(arrays, sep="/"))
        parts |= meta | {"centre": tuple(meta["centre"])}
        net, trace = build(TraceNet, parts), build(Trace, parts)
        _check(net, trace)
        return SavedTrace(
            net=net, trace=trace, configuration=meta["configuration"], seed=meta["seed"]
        )
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(path, error) from None


def _check(net: TraceNet, trace: Trace) -> None:
    as_curve(trace.to_pixels(trace.points))
    shapes = jax.eval_shape(net.initialised, jax.random.key(0)).params
    if jax.tree.map(jnp.shape, shapes) != jax.tree.map(jnp.shape, net.params):
        raise InputError("the weights' shapes are not those of one model; of a batch, `take` one")
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(net)):
        raise InputError("a weight is NaN or infinite")
