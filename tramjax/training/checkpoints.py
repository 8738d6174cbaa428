"""The runs of `train_seeds`, kept on disk so that a long job can go on after it was stopped."""

import zipfile
from pathlib import Path

import jax
import numpy as np

from tramjax.errors import InputError
from tramjax.files import PathLike, check_writable, replacing
from tramjax.training.driver import Result


def restored(path: PathLike, fingerprint: str, fresh: Result) -> Result:
    """The runs that the file holds; or the fresh ones, if there is no such file yet."""
    check_writable(path)
    if not Path(path).exists():
        return fresh
    leaves, form = jax.tree.flatten(fresh)
    try:
        with Path(path).open("rb") as opened, np.load(opened, allow_pickle=False) as file:
            if str(file["fingerprint"]) == fingerprint:
                saved = (file[f"arr_{index}"] for index in range(len(leaves)))
                arrays = [a.view(b.dtype) for a, b in zip(saved, leaves, strict=True)]
                return jax.tree.unflatten(form, arrays)
    except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} is not a checkpoint, or is damaged: name another file") from None
    raise InputError(
        f"{path} is the checkpoint of other data, settings, seeds or another tramjax release: "
        "run the same job again, or name another file"
    )


def store(path: PathLike, fingerprint: str, runs: Result) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, *jax.tree.leaves(runs), fingerprint=fingerprint)
