"""The rival rules' defaults: the best that the experiments `tuning` and `online_tuning` found."""

import copy

from jaxtyping import PyTree

from tramjax.records import Tree
from tramjax.tasks.base import Examples
from tramjax.tasks.stepwise import longest

Settings = dict[str, PyTree]

LARGE_LOGIC = 64
"""Logic with more patterns than this has defaults of its own."""
LONG = 100
"""Sequences of more steps than this are streams."""
STREAM_STEPS = 300_000
STREAM_BATCH = 16
DEPTH = 6
"""That of truncated BPTT, which updates after so many steps."""


def _gradient(*values: float, **more: PyTree) -> Settings:
    names = ("rate", "batch", "restart_after", "input_scale", "recurrent_scale", "decay", "noise")
    return dict(zip(names, values, strict=True)) | more


def _online(*values: float, **more: PyTree) -> Settings:
    names = ("rate", "every", "input_scale", "recurrent_scale")
    return dict(zip(names, values, strict=True)) | more


DEFAULTS: dict[str, dict[str, Settings]] = {
    "logic": {
        "bptt": _gradient(0.025, 16, 30, 1.0, 0.25, 0.0003, 0.0, loss="squared"),
        "rbp": _gradient(0.025, 16, 100, 1.0, 0.5, 0.0, 0.0, loss="cross-entropy"),
        "straight-through": _gradient(0.05, 0, 100, 2.0, 0.5, 0.01, 0.0, stability=0.03),
        "truncated-bptt": _gradient(0.025, 16, 100, 1.0, 0.25, 0.0, 0.0),
        "neumann": _gradient(0.05, 64, 30, 1.0, 0.5, 0.0, 0.0),
        "jacobian-free": _gradient(0.025, 0, 100, 1.0, 0.5, 0.0, 0.0),
        "tram-continuous": _gradient(0.025, 64, 30, 1.0, 0.25, 0.0, 0.0),
        "equilibrium": _gradient(0.05, 16, 10, 1.0, 0.5, 0.0, 0.0, nudge=0.1),
        "boltzmann": _gradient(0.2, 16, 30, 1.0, 0.5, 0.003, 0.0),
        "chir": {"hidden_sweeps": 8, "output_sweeps": 1, "restart_after": 1},
    },
    "large logic": {
        "straight-through": _gradient(0.012, 0, 300, 2.0, 0.25, 0.003, 0.0, stability=0.03)
    },
    "samples": {
        "straight-through": _gradient(0.006, 16, 0, 1.0, 0.25, 0.0, 0.3, stability=1.0),
        "bptt": _gradient(0.006, 64, 0, 0.5, 0.5, 0.0, 0.3),
        "rbp": _gradient(0.006, 64, 0, 0.5, 0.5, 0.0, 0.6),
    },
    "sequences": {
        "straight-through": _gradient(0.025, 4, 30, 1.0, 1.0, 0.003, 0.0, stability=1.0),
        "bptt": _gradient(0.025, 4, 30, 1.0, 0.5, 0.0, 0.05),
    },
    "streams": {
        "rtrl": _online(0.003, 10, 0.5, 0.25),
        "truncated-bptt": {"rate": 0.003, "input_scale": 0.5, "recurrent_scale": 1.0},
        "uoro": _online(0.001, 10, 0.5, 0.25, tau=1.0),
        "snap": _online(0.001, 3, 0.25, 0.5, tau=1.0),
        "rflo": _online(0.001, 10, 0.5, 1.0, tau=1.0),
        "force": {"ridge": 0.01, "input_scale": 0.12, "recurrent_scale": 0.8, "tau": 1.0},
    },
    "memories": {
        "rbp": _gradient(0.05, 0, 0, 1.0, 0.0, 0.0, 0.0, loss="cross-entropy", self_weight=2.0)
    },
}

UNSEARCHED: dict[str, Settings] = {
    "logic": _gradient(0.02, 0, 100, 1.0, 0.5, 0.0, 0.0),
    "samples": _gradient(0.006, 64, 0, 0.5, 0.5, 0.0, 0.0),
    "sequences": _gradient(0.02, 16, 300, 0.5, 0.5, 0.0, 0.0),
    "streams": _online(0.003, 10, 0.5, 0.5),
    "memories": _gradient(0.012, 0, 0, 1.0, 0.0, 0.0, 0.0, self_weight=2.0),
}
"""For a user's own cell or rule, and for our rules on tasks where they had no search."""


KIN = {"truncated-bptt": "bptt", "rtrl": "bptt", "neumann": "rbp", "jacobian-free": "rbp"}
"""Where a rule had no search of its own, it takes the defaults of the rule that it nears."""


def tuned(name: str, task: Examples) -> Settings:
    """A rule that had no search on such a task keeps only its particular settings from logic."""
    searched = DEFAULTS[task.family]
    if task.family == "logic" and task.count > LARGE_LOGIC:
        searched = searched | DEFAULTS["large logic"]
    particular = DEFAULTS["logic"].get(name, {}) | {"loss": None}
    found = searched.get(name) or searched.get(KIN.get(name, name), UNSEARCHED[task.family])
    settings: Settings = particular | found
    if not task.settles:
        settings.pop("stability", None)
    if task.head.real or task.kind == "probabilities" or hasattr(task, "draw"):
        settings["restart_after"] = 0  # the loss has a floor, or is noisy, so it will stall
    noise = 0 if task.head.real else settings.get("noise", 0)
    if task.family == "samples":
        # The search had 64 inputs. Fewer leave rows less room, and more move a field further.
        spread = (task.widths[0] / 64) ** 0.5
        noise *= min(spread, 1)
        settings["rate"] /= max(spread, 1)
    return settings | {"noise": noise or None}


def tuned_online(name: str, every: int | None) -> Settings:
    """Updates that come oftener than in the search are noisier, and get a lower rate."""
    found = DEFAULTS["streams"].get(name, UNSEARCHED["streams"])
    usual = found.get("every", DEPTH)
    rate = found["rate"] * min((every or usual) / usual, 1) ** 0.5
    settings = found | {"rate": rate, "every": usual if every is None else every}
    return settings | {"batch": STREAM_BATCH, "restart_after": 0, "decay": 0.0}


def filled(rule: Tree, defaults: Settings) -> Tree:
    """The rule, with these in place of the settings that it leaves as None."""
    full = copy.copy(rule)  # `replace` would check it again, and its rate may now be traced
    vars(full).update({k: v for k, v in defaults.items() if getattr(rule, k, 0) is None})
    return full


def chosen(setting: Tree | None) -> Tree:
    """A setting that has been filled in."""
    assert setting is not None
    return setting


def is_stream(task: Examples) -> bool:
    return task.head.when == "each step" and longest(task) > LONG


def stream_passes(task: Examples) -> int:
    """How many passes make the usual number of steps, with a batch of sequences side by side."""
    return max(STREAM_STEPS // (longest(task) * -(-task.count // STREAM_BATCH)), 1)
