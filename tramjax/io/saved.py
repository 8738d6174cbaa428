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
from tramjax.io.steps import in_order
from tramjax.nets.base import Settling
from tramjax.nets.binary import BinaryNet
from tramjax.nets.boltzmann import BoltzmannNet
from tramjax.nets.continuous import ContinuousNet
from tramjax.nets.sequence import SequenceNet
from tramjax.records import take
from tramjax.tasks.patterns import read_out
from tramjax.tasks.timeseries import from_rows

KINDS: dict[str, Any] = {
    "binary": BinaryNet,
    "continuous": ContinuousNet,
    "boltzmann": BoltzmannNet,
    "sequence": SequenceNet,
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
        """The target columns, `stable` and `steps` for each row. Columns are found by name.

        For sequences, the ID and the time come first, and `steps` is the row's place in its own.
        """
        encoding = self.encoding
        sheet = read_sheet(table, [*encoding.placing, *(column.name for column in encoding.inputs)])
        inputs = encoding.encode_inputs(sheet, decimal)
        if encoding.placing:
            order, lengths = in_order(sheet, encoding.placing[0], encoding.placing[1], decimal)
            task = from_rows(
                inputs[order], inputs[:, :1], np.ones(len(order), bool), lengths, (1,), False
            )
            steps = take(jax.device_get(self.net.predict(task.inputs)), np.asarray(task.scored))
            prediction = jax.tree.map(jnp.asarray, take(steps, np.argsort(order)))
        else:
            prediction = self.net.predict(inputs, jax.random.key(self.seed or 0))
        if (prediction.status == Settling.NOT_FINITE).any():
            raise InputError("the net's fields overflow on these rows: train it again")
        outputs = prediction.scores if encoding.real else read_out(prediction, encoding.groups)
        parts = [
            sheet.cells[[sheet.find(name) for name in encoding.placing]].reset_index(drop=True),
            encoding.decode(np.asarray(outputs)),
            pd.DataFrame(
                {"stable": np.asarray(prediction.stable), "steps": np.asarray(prediction.steps)}
            ),
        ]
        answers = pd.concat(parts, axis=1)
        return answers.set_axis(table.index) if isinstance(table, pd.DataFrame) else answers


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
    encoding = encoding or Encoding.plain(
        net.input.shape[-1], net.outputs, getattr(net, "real", False)
    )
    if isinstance(net, SequenceNet) and not encoding.placing:
        encoding = dataclasses.replace(encoding, placing=("id", "time"))
    _check(net, encoding)
    readout = "field" if encoding.real else "largest-field" if max(encoding.groups) > 1 else "state"
    meta = settings | {
        "kind": kinds[0],
        "readout": readout,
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
    if isinstance(net, SequenceNet) != bool(encoding.placing):
        raise InputError("only a sequence net has ID and time columns, and it must have them")
    if (sum(c.width for c in encoding.inputs), sum(encoding.groups)) != (
        net.input.shape[1],
        net.outputs,
    ):
        raise InputError("the columns don't match the net's inputs and outputs")
