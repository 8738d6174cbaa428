"""A model as one `.npz` file, written atomically and read without pickle.

docs/guide/format.md describes it.
"""

import dataclasses
import json
import math
import zipfile
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

import tramjax
from tramjax.errors import InputError
from tramjax.files import SAVED_NET, PathLike, check_readable, replacing
from tramjax.io.coding.encoding import LAYOUTS, Encoding, with_tuples
from tramjax.io.coding.pens import PenEncoding
from tramjax.models.model import Model, plain_encoding
from tramjax.models.upgrade import FORMAT_VERSION, Arrays, Meta, upgrade
from tramjax.nets import CellNet, Head
from tramjax.nets.base import KINDS, Net, Sizes, is_net_class
from tramjax.nets.flax_cell import as_cell
from tramjax.records import altered, static_names
from tramjax.rules.registry import named_cell
from tramjax.traces.trace import Drawn

MAX_NET_BYTES = 2**30
_ENCODING = "columns/"
"""The start of the names of an encoding's arrays."""


class CodeError(InputError):
    """The file is sound, but the cell or the class that it needs was not given."""


def save(
    path: PathLike,
    net: Net | Model,
    *,
    encoding: Encoding | None = None,
    configuration: dict[str, Any] | None = None,
    seed: int | None = None,
) -> None:
    """Write a model, or one net. A file that is there is replaced only if it is a saved net.

    Without an encoding, a net takes columns x0, x1, ... as they are, and gives y; or it takes the
    series or the strings that it was trained on.
    """
    if isinstance(net, Model):
        encoding, configuration = encoding or net.encoding, configuration or net.configuration
        seed = net.seed if seed is None else seed
        net = net.net
    if not isinstance(net, Net) or "kind" not in vars(type(net)):
        raise InputError(
            f"a {type(net).__name__} can't be saved: pass a result's `.net`, which must be a "
            "nets.Net whose class names its `kind`"
        )
    net.check()
    encoding = encoding or plain_encoding(net)
    encoding.check(net)
    (settings, weights), (columns, more) = _packed(net), encoding.packed()
    meta = {
        "format_version": FORMAT_VERSION,
        "written_by": f"tramjax {tramjax.__version__}",
        "kind": net.kind,
        "columns": columns | {"layout": encoding.layout},
        "configuration": configuration or {},
        "seed": None if seed is None else int(seed),
        "sizes": net.sizes,
        "trees": {} if isinstance(net, CellNet) else _outlines(weights),
    }
    if taken := (settings.keys() & meta.keys()) | (weights.keys() & {"meta", "file"}):
        raise InputError(f"a saved net's field can't be called {min(taken)!r}: rename it")
    arrays = {_name(place): leaf for place, leaf in jax.tree.leaves_with_path(weights)}
    arrays |= {_ENCODING + name: array for name, array in more.items()}
    text = json.dumps(
        meta | settings, default=lambda v: v.tolist() if hasattr(v, "tolist") else repr(v)
    )
    with replacing(path, SAVED_NET) as scratch, scratch.open("wb") as file:
        np.savez(file, meta=text, **jax.device_get(arrays))


def load(path: PathLike, cell: Any = None) -> Model:
    """Read a model that `save` or a command wrote, in this release or an earlier one.

    A file holds no code. So a net around a Flax `cell` needs that cell again, and a net of your
    own class needs that class to be defined. `cell` may also name either, as `module:Name`. For
    a net that holds a function of your own, `cell` is that function.
    """
    meta, arrays = _read_npz(path)
    try:
        _check_training(meta)
        meta, arrays = upgrade(meta, arrays)
        more = {k.removeprefix(_ENCODING): v for k, v in arrays.items() if k.startswith(_ENCODING)}
        columns = dict(meta["columns"])
        encoding = LAYOUTS[columns.pop("layout")].unpacked(columns, more)
        weights = {k: jnp.asarray(v) for k, v in arrays.items() if not k.startswith(_ENCODING)}
        cell = named_cell(cell, meta.get("hidden")) if isinstance(cell, str) else cell
        net = _unpacked(meta, weights, cell)
        net.check()
        encoding.check(net)
    except CodeError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise _damaged(path, error) from None
    return Model(net=net, encoding=encoding, configuration=meta["configuration"], seed=meta["seed"])


def save_trace(path: PathLike, net: Net, trace: Drawn, **how: Any) -> None:
    """Save a net with the drawings that it learnt. Keywords go to `save`."""
    save(path, net, encoding=PenEncoding(trace=trace), **how)


load_trace = load


def _packed(net: Net) -> tuple[Meta, dict[str, PyTree]]:
    """Return the net's static fields, and its other fields."""
    settings = {name: _placeholder(v) if callable(v) else v for name, v in net.settings().items()}
    for name, value in settings.items():
        if not all(isinstance(v, str | int | float) for v in jax.tree.leaves(value)):
            raise InputError(f"the static field {name!r} can't be saved: use numbers and text")
    names = [field.name for field in dataclasses.fields(net) if field.name not in settings]
    return settings | {"head": net.head._asdict()}, {name: vars(net)[name] for name in names}


def _unpacked(meta: Meta, arrays: dict[str, jax.Array], cell: Any) -> Net:
    if meta["kind"] not in KINDS:
        raise CodeError(
            f"this net is of the kind {meta['kind']!r}, and a file holds no code: import the class "
            "that has that kind first, or name it as --cell module:Name"
        )
    kind = KINDS[meta["kind"]]
    settings = {name: with_tuples(meta[name]) for name in static_names(kind)}
    settings["head"] = Head(**with_tuples(meta["head"]))
    if kind is CellNet:
        return _cell_net(cell, settings, meta, arrays)
    for name in [name for name, value in settings.items() if str(value).startswith("<function ")]:
        function, cell = (getattr(cell, name), cell) if isinstance(cell, kind) else (cell, None)
        if _placeholder(function) != settings[name]:
            raise CodeError(
                f"this net's {name} is the {settings[name][1:-1]}, and a file holds no code: pass "
                "that function again, as load(path, cell=function)"
            )
        settings[name] = function
    if meta["trees"] is None or isinstance(cell, kind):
        return _from_template(kind, settings, meta, arrays, cell)
    if cell is not None and not is_net_class(cell):
        raise CodeError(f"this is a net of the kind {kind.kind!r}, which takes no cell")
    names = (field.name for field in dataclasses.fields(kind) if field.name not in settings)
    trees = {name: meta["trees"].get(name, name) for name in names}
    return kind(**settings, **jax.tree.map(arrays.__getitem__, with_tuples(trees)))


def _cell_net(cell: Any, settings: Meta, meta: Meta, arrays: dict[str, jax.Array]) -> Net:
    """Rebuild a net around the given cell, which says how the weights are nested."""
    trained = f"a {meta['cell']} with {meta['hidden']} outputs"
    if cell is None:
        raise CodeError(
            f"this net was trained around {trained}, and a file holds no code: pass that cell "
            "again, as cell= or --cell module:Name"
        )
    settings = settings | {"cell": as_cell(cell, meta["hidden"]), "outputs": meta["outputs"]}
    blank = jax.eval_shape(lambda key: CellNet.random(key, **settings), jax.random.key(0))
    return _filled(
        blank, arrays, f"this cell has other weights than the net's, which was {trained}"
    )


def _from_template(
    kind: type[Net], settings: Meta, meta: Meta, arrays: dict[str, jax.Array], like: Any
) -> Net:
    """Rebuild a net whose fields hold any pytrees, nested as in another net of its class."""
    fix = f"pass another {kind.__name__} of its form, as load(path, cell=net)"
    if not isinstance(like, kind):
        sizes = Sizes(*meta["sizes"])._asdict() | {"head": settings["head"]}
        like = jax.eval_shape(lambda key: kind.random(key, **sizes), jax.random.key(0))
    return _filled(
        altered(like, settings), arrays, f"the file has other arrays than such a net: {fix}"
    )


def _placeholder(function: object) -> str:
    return f"<function {getattr(function, '__name__', type(function).__name__)}>"


def _filled(blank: Net, arrays: dict[str, jax.Array], refusal: str) -> Net:
    shapes = {_name(path): jnp.shape(leaf) for path, leaf in jax.tree.leaves_with_path(blank)}
    if shapes != jax.tree.map(jnp.shape, arrays):
        raise CodeError(refusal)
    return jax.tree.map_with_path(lambda path, _: arrays[_name(path)], blank)


def _outlines(fields: dict[str, PyTree]) -> Meta | None:
    """Return the fields' nesting, with each array's name in its place; None for other pytrees."""
    if not all(map(_is_plain, fields.values())):
        return None
    return jax.tree.map_with_path(lambda place, _: _name(place), fields)


def _is_plain(tree: PyTree) -> bool:
    if isinstance(tree, Mapping):
        return all(isinstance(k, str) and "/" not in k and _is_plain(v) for k, v in tree.items())
    if type(tree) in (tuple, list):
        return all(map(_is_plain, tree))
    return jax.tree_util.all_leaves([tree]) or tree is None


def _name(path: PyTree) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _read_npz(path: PathLike) -> tuple[Meta, Arrays]:
    check_readable(path, MAX_NET_BYTES)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(_declared_bytes(archive, name) for name in archive.namelist()) > MAX_NET_BYTES:
                raise ValueError("it unpacks to more than 1 GB")
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        meta = json.loads(str(arrays.pop("meta")))
        is_newer = meta["format_version"] > FORMAT_VERSION
    except Exception as error:  # zipfile, its codecs and NumPy's header parser share no type
        raise _damaged(path, error) from None
    if is_newer:
        raise InputError(
            f"{path} has format version {meta['format_version']}, and this tramjax reads up to "
            f"{FORMAT_VERSION}: upgrade tramjax"
        )
    return meta, arrays


def _check_training(meta: Meta) -> None:
    seed = meta["seed"]
    if seed is not None and not (isinstance(seed, int) and abs(seed) < 2**63):
        raise ValueError(f"its seed is {seed!r}, not a whole number")
    if not isinstance(meta["configuration"], dict):
        raise ValueError("its configuration is not a table of settings")


def _damaged(path: PathLike, error: Exception) -> InputError:
    cause = f"no {error} in it" if isinstance(error, KeyError) else str(error)
    return InputError(
        f"{path} is damaged, or is not a tramjax net ({cause}): check the name, or save it again"
    )


def _declared_bytes(archive: zipfile.ZipFile, name: str) -> int:
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
    if min(shape, default=0) < 0:
        raise ValueError(f"{name} has a negative size")
    return math.prod(shape) * dtype.itemsize
