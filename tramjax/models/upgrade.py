"""Upgrading saved files of older format versions."""

from typing import Any

import numpy as np

FORMAT_VERSION = 4

Meta = dict[str, Any]
Arrays = dict[str, np.ndarray]


def upgrade(meta: Meta, arrays: Arrays) -> tuple[Meta, Arrays]:
    """Return a file's contents in the current format.

    A column or an encoding that lacks a newer field takes its default, which is the old behaviour.
    """
    if meta["format_version"] < 3:
        meta, arrays = (_of_trace if meta["kind"] == "trace" else _with_head)(meta, arrays)
    if meta["format_version"] < 4:
        meta, arrays = _as_rate_net(meta, arrays)
    if meta["kind"] == "leaky" and "frame" not in meta:  # it had its neurons, and nothing more
        plain = {"frame": 1, "channels": 0, "windows": [], "kept": "inputs"}
        plain |= {"hold": 0, "margin": 0.0}
        meta = meta | plain | {"trees": meta["trees"] | {"linear": None, "class_means": None}}
    return meta, arrays


def _as_rate_net(meta: Meta, arrays: Arrays) -> tuple[Meta, Arrays]:
    """Convert the three older kinds of tanh RNN, each with its own layout of the weights."""
    w, plain = dict(arrays), {"activation": "tanh", "tau": 1.0, "state_noise": 0.0}
    if meta["kind"] == "elman":
        w |= {name: w[name].T for name in ("recurrent", "input", "readout")}
        w["bias"] = w["bias"] + w.pop("recurrent_bias")
    elif meta["kind"] == "sequence" and meta["activation"] != "sign":
        meta, h = meta | {"kind": "rate"}, len(w["bias"]) - meta["outputs"]
        w["recurrent"] = w["recurrent"][:, :h]
        for whole, part in {"recurrent": "readout", "input": "direct", "bias": "offset"}.items():
            w[whole], w[part] = np.split(w[whole], [h])
        w["start"] = w["start"][:h]
    elif meta["kind"] not in ("rate", "echo"):
        return meta, arrays
    lacking = dict.fromkeys({"direct", "start", "links", "signs", "feedback"} - w.keys())
    return plain | meta | {"trees": lacking}, w


def _with_head(meta: Meta, arrays: Arrays) -> tuple[Meta, Arrays]:
    """Add the head, which older files left to be inferred from their columns."""
    columns = dict(meta["columns"])
    layout = columns.setdefault("layout", "steps" if columns.get("placing") else "rows")
    columns |= columns.pop("details", {})
    targets = columns["targets"]
    head = {
        "when": {"rows": "settled", "steps": "each step"}.get(layout, "last step"),
        "groups": [len(c["levels"]) if len(c["levels"]) > 2 else 1 for c in targets],
        "real": targets[0]["kind"] == "number",
        "alphabet": [c["name"] for c in columns["inputs"] if layout == "strings"],
    }
    return meta | {"columns": columns, "head": head, "trees": {}}, arrays


def _of_trace(meta: Meta, arrays: Arrays) -> tuple[Meta, Arrays]:
    """Convert the old kind "trace", which kept the drawing's fields beside the net's."""
    if meta.get("cues"):
        pen = {name: meta[name] for name in ("names", "centres", "scales", "repeating")}
        pen["preset"] = "lifts"
    else:
        pen = {"names": ["drawing"], "centres": [meta["centre"]], "scales": [meta["scale"]]}
        pen |= {"preset": meta["preset"], "laps": meta["laps"]}
    weights = {name: array for name, array in arrays.items() if "/" in name}
    drawing = {f"columns/{name}": array for name, array in arrays.items() if name not in weights}
    net, weights = (meta["net"], weights) if "net" in meta else _of_flax_model(meta, weights)
    head = {"when": "each step", "real": True}
    upgraded = {"columns": pen | {"layout": "pen"}, "head": head, "trees": {}}
    return meta | net | upgraded, weights | drawing


def _of_flax_model(meta: Meta, params: Arrays) -> tuple[Meta, Arrays]:
    names = {"input/kernel": "input", "input/bias": "bias"}
    names |= {"readout/kernel": "readout", "readout/bias": "offset"}
    params = {name.removeprefix("params/"): array for name, array in params.items()}
    w = {names.get(name, name): array for name, array in params.items()}
    if meta["model"] == "jordan":  # its last two inputs were the context, which left the cues out
        w["input"], context = w["input"][:-2], w["input"][-2:]
        w["context"] = np.pad(context, ((0, len(w["input"]) - 2), (0, 0)))
    if meta["model"] != "tram":
        return {"kind": meta["model"]}, w
    hidden, outputs = meta["hidden"], meta["outputs"]
    fed_back = np.hstack([w["recurrent"], w["readout"][:hidden]]).T
    return {"kind": "sequence", "activation": "sign"}, {
        "recurrent": np.pad(fed_back, ((0, 0), (0, outputs))),
        "input": np.hstack([w["input"], w["readout"][hidden:]]).T,
        "bias": np.append(w["bias"] + w["recurrent_bias"], w["offset"]),
        "start": np.zeros(hidden + outputs, np.float32),
    }
