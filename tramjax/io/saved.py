"""Saved nets, and using them on tables. See docs/format.md."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from tramjax.errors import InputError
from tramjax.io.archive import build, damaged, fields, read_npz, write_npz
from tramjax.io.encoding import Encoding
from tramjax.io.files import PathLike
from tramjax.io.numbers import Decimal
from tramjax.io.sheet import read_sheet
from tramjax.nets.base import Settling
from tramjax.nets.binary import BinaryNet
from tramjax.nets.boltzmann import BoltzmannNet
from tramjax.nets.continuous import ContinuousNet
from tramjax.tasks.patterns import read_out

KINDS: dict[str, Any] = {
    "binary": BinaryNet,
    "continuous": ContinuousNet,
    "boltzmann": BoltzmannNet,
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Saved:
    """A net, with what is needed to use it on a table."""

    net: Any
    encoding: Encoding
    configuration: dict[str, Any]
    """How it was trained."""
    seed: int | None

    def predict(
        self, table: PathLike | pd.DataFrame, *, decimal: Decimal | None = None
    ) -> pd.DataFrame:
        """The target columns, `stable` and `steps` for each row. Columns are found by name."""
        sheet = read_sheet(table, [column.name for column in self.encoding.inputs])
        inputs = self.encoding.encode_inputs(sheet, decimal)
        prediction = self.net.predict(inputs, jax.random.key(self.seed or 0))
        if (prediction.status == Settling.NOT_FINITE).any():
            raise InputError("the net's fields overflow on these rows: train it again")
        answers = self.encoding.decode(np.asarray(read_out(prediction, self.encoding.groups)))
        flags = pd.DataFrame(
            {"stable": np.asarray(prediction.stable), "steps": np.asarray(prediction.steps)}
        )
        return pd.concat([answers, flags], axis=1)


def save(
    path: PathLike,
    net: Any,
    *,
    encoding: Encoding | None = None,
    configuration: dict[str, Any] | None = None,
    seed: int | None = None,
) -> None:
    """Write one net. Without an encoding, its columns are bits named x0, x1, ... and y."""
    kinds = [name for name, kind in KINDS.items() if type(net) is kind]
    if not kinds:
        raise InputError(f"a {type(net).__name__} can't be saved: pass one of tramjax's nets")
    settings = {name: getattr(net, name) for name in fields(type(net), static=True)}
    arrays = {name: np.asarray(getattr(net, name)) for name in fields(type(net), static=False)}
    encoding = encoding or Encoding.of_bits(net.input.shape[-1], net.outputs)
    _check(net, encoding)
    meta = settings | {
        "kind": kinds[0],
        "readout": "largest-field" if max(encoding.groups) > 1 else "state",
        "columns": dataclasses.asdict(encoding),
        "configuration": configuration or {},
        "seed": None if seed is None else int(seed),
    }
    write_npz(path, meta, arrays)


def load(path: PathLike) -> Saved:
    """Read a net that `save` or `tramjax train` wrote."""
    meta, arrays = read_npz(path)
    if meta.get("kind") == "trace":
        raise InputError(f"{path} is a trace model: use it with `tramjax trace draw`")
    try:
        net = build(KINDS[meta["kind"]], meta | jax.tree.map(jnp.asarray, arrays))
        encoding = Encoding.from_dict(meta["columns"])
        _check(net, encoding)
        return Saved(
            net=net, encoding=encoding, configuration=meta["configuration"], seed=meta["seed"]
        )
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(path, error) from None


def _check(net: Any, encoding: Encoding) -> None:
    net.check()
    if (sum(c.width for c in encoding.inputs), sum(encoding.groups)) != (
        net.input.shape[1],
        net.outputs,
    ):
        raise InputError("the columns don't match the net's inputs and outputs")
