"""Saved nets: one `.npz`, written atomically and read without pickle. See docs/format.md."""

import dataclasses
import json
import math
import zipfile
import zlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import tramjax
from tramjax.errors import InputError
from tramjax.io.encoding import Encoding
from tramjax.io.files import PathLike, check_readable, replacing
from tramjax.io.numbers import Decimal
from tramjax.io.sheet import read_sheet
from tramjax.nets.base import Settling
from tramjax.nets.binary import BinaryNet
from tramjax.nets.boltzmann import BoltzmannNet
from tramjax.nets.continuous import ContinuousNet
from tramjax.tasks.patterns import read_out

FORMAT_VERSION = 1
MAX_NET_BYTES = 2**30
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
    settings = {name: getattr(net, name) for name in _fields(type(net), static=True)}
    arrays = {name: np.asarray(getattr(net, name)) for name in _fields(type(net), static=False)}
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
    try:
        kind = KINDS[meta["kind"]]
        net = kind(
            **{name: meta[name] for name in _fields(kind, static=True)},
            **{name: jnp.asarray(arrays[name]) for name in _fields(kind, static=False)},
        )
        encoding = Encoding.from_dict(meta["columns"])
        _check(net, encoding)
        return Saved(
            net=net, encoding=encoding, configuration=meta["configuration"], seed=meta["seed"]
        )
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(path, error) from None


def write_npz(path: PathLike, meta: dict[str, Any], arrays: dict[str, Any]) -> None:
    stamp = {"format_version": FORMAT_VERSION, "written_by": f"tramjax {tramjax.__version__}"}
    text = json.dumps(stamp | meta, default=lambda value: np.asarray(value).tolist())
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, meta=text, **arrays)


def read_npz(path: PathLike) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    check_readable(path, MAX_NET_BYTES)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(_declared_bytes(archive, name) for name in archive.namelist()) > MAX_NET_BYTES:
                raise ValueError("it unpacks to more than 1 GB")
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        meta = json.loads(str(arrays.pop("meta")))
        is_newer = meta["format_version"] > FORMAT_VERSION
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        TypeError,
        ValueError,
        RuntimeError,
    ) as error:
        raise damaged(path, error) from None
    if is_newer:
        raise InputError(
            f"{path} has format version {meta['format_version']}, and this tramjax reads up to "
            f"{FORMAT_VERSION}: upgrade tramjax"
        )
    return meta, arrays


def damaged(path: PathLike, error: Exception) -> InputError:
    cause = f"no {error} in it" if isinstance(error, KeyError) else str(error)
    return InputError(
        f"{path} is damaged, or is not a tramjax net ({cause}): save or copy it again"
    )


def _declared_bytes(archive: zipfile.ZipFile, name: str) -> int:
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
    return math.prod(shape) * dtype.itemsize


def _fields(kind: Any, static: bool) -> list[str]:
    return [field.name for field in dataclasses.fields(kind) if bool(field.metadata) == static]


def _check(net: Any, encoding: Encoding) -> None:
    net.check()
    if (sum(c.width for c in encoding.inputs), sum(encoding.groups)) != (
        net.input.shape[1],
        net.outputs,
    ):
        raise InputError("the columns don't match the net's inputs and outputs")
