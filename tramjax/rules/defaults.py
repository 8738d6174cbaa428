"""The rival rules' defaults: the best that the experiments `tuning` and `online_tuning` found.

They depend on a task's family, and never on the length of its sequences.
"""

from tramjax.rules.base import Settings
from tramjax.tasks.base import Examples
from tramjax.tasks.stepwise import longest

LARGE_LOGIC = 64
"""Logic with more patterns than this has defaults of its own."""
STREAM_STEPS = 300_000
"""How many steps an online rule runs for, with `STREAM_BATCH` sequences side by side."""
STREAM_BATCH = 16
SEARCHED_INPUTS = 64
"""The number of inputs in the search on samples."""

FIRST_NETS: dict[str, Settings] = {
    "logic": {"input_scale": 1.0, "recurrent_scale": 0.35},
    "samples": {"input_scale": 0.5, "recurrent_scale": 0.5, "noise": 0.3},
    "sequences": {"input_scale": 1.0, "recurrent_scale": 0.5},
    "streams": {"input_scale": 0.25, "recurrent_scale": 0.7},
    "memories": {"input_scale": 1.0, "recurrent_scale": 0.0, "self_weight": 2.0},
}
"""The settings that all rules on smooth neurons share, for equal first weights and examples."""

FALLBACK: Settings = {"optimiser": "adam", "batch": 0, "restart_after": 0, "decay": 0.0}
"""The settings that apply where the tables below give none."""

LOGIC: dict[str, Settings] = {
    "bptt": {"rate": 0.025, "batch": 16, "restart_after": 10, "decay": 0.0003, "loss": "squared"},
    "rbp": {"rate": 0.025, "batch": 16, "restart_after": 100, "loss": "cross-entropy"},
    "truncated-bptt": {"rate": 0.025, "batch": 4, "restart_after": 30},
    "neumann": {"rate": 0.025, "batch": 16, "restart_after": 30, "decay": 0.0003},
    "jacobian-free": {"rate": 0.025, "restart_after": 30},
    "tram-continuous": {"rate": 0.025, "batch": 64, "restart_after": 10},
    "equilibrium": {"rate": 0.05, "batch": 16, "restart_after": 10, "nudge": 0.1},
    "boltzmann": {"rate": 0.1, "batch": 16, "restart_after": 30, "decay": 0.003},
    "chir": {"hidden_sweeps": 8, "output_sweeps": 1, "restart_after": 1},
}
SEARCHED: dict[str, dict[str, Settings]] = {
    "logic": LOGIC,
    "samples": {"bptt": {"rate": 0.012, "batch": 64}, "rbp": {"rate": 0.006, "batch": 64}},
    "sequences": {"bptt": {"rate": 0.025, "batch": 4, "restart_after": 30}},
    "memories": {"rbp": {"rate": 0.05, "loss": "cross-entropy"}},
}
SIGN_RATES: dict[str, Settings] = {
    "logic": {"rate": 0.05, "restart_after": 100, "decay": 0.01, "stability": 0.03},
    "large logic": {"rate": 0.025, "restart_after": 1000, "decay": 0.003, "stability": 0.03},
    "samples": {"rate": 0.006, "batch": 16, "stability": 1.0},
    "sequences": {"rate": 0.025, "batch": 4, "restart_after": 30, "decay": 0.003},
}
"""The training settings of straight-through."""
SIGN_NETS: dict[str, Settings] = {
    "logic": {"input_scale": 2.0, "recurrent_scale": 0.5},
    "large logic": {"input_scale": 2.0, "recurrent_scale": 0.25},
    "samples": {"input_scale": 1.0, "recurrent_scale": 0.25, "noise": 0.3},
    "sequences": {"input_scale": 1.0, "recurrent_scale": 1.0},
}
"""The first weights and input noise of straight-through's sign neurons."""
ONLINE: dict[str, Settings] = {
    "rtrl": {"optimiser": "adam", "rate": 0.0003, "every": 10},
    "truncated-bptt": {"optimiser": "adam", "rate": 0.001, "every": 6},
    "uoro": {"optimiser": "adam", "rate": 0.0003, "every": 10},
    "snap": {"optimiser": "adam", "rate": 0.0001, "every": 1},
    "rflo": {"optimiser": "sgd", "rate": 0.006, "every": 10},
    "force": {"ridge": 0.01},
}
"""The online rules' tuned settings on streams."""
APPROXIMATE = ("uoro", "snap", "rflo")
UNSEARCHED_ONLINE: dict[str, Settings] = {
    "exact": {"rate": 0.003, "every": 10, "batch": STREAM_BATCH},
    "approximate": {"rate": 0.001, "every": 10, "batch": STREAM_BATCH},
}
"""The online rules' settings on labelled logs, and for a user's own cell, rule or optimiser."""
STABLE_SGD, SEARCHED_SOURCES = 0.05, 33
"""SGD's highest learning rate, and the most neurons plus inputs at which that rate is stable."""

UNSEARCHED: dict[str, Settings] = {
    "logic": {"rate": 0.02, "restart_after": 100},
    "samples": {"rate": 0.006, "batch": 64},
    "sequences": {"rate": 0.02, "batch": 16, "restart_after": 300},
    "memories": {"rate": 0.012},
}
"""The settings for a user's own cell, rule or optimiser, and for our rules where not searched."""

RULE_SPECIFIC: Settings = {"nudge": LOGIC["equilibrium"]["nudge"], "stability": 0.03}
"""Settings that only one rule has, for the tasks where it had no search."""

NEAREST_RULE = dict.fromkeys(("truncated-bptt", "rtrl", "uoro", "snap", "rflo"), "bptt")
NEAREST_RULE |= dict.fromkeys(("neumann", "jacobian-free"), "rbp")
"""The nearest relative of each rule, whose defaults it takes where it had no search."""


def is_graded(task: Examples) -> bool:
    """Return whether the targets are real numbers or probabilities, as in the online search."""
    return task.head.real or task.kind == "probabilities"


def shared(task: Examples) -> Settings:
    is_labelled_log = task.family == "streams" and not is_graded(task)
    return FIRST_NETS["sequences" if is_labelled_log else task.family]


def online(name: str, task: Examples, hidden: int, is_searched: bool) -> Settings:
    """Return an online rule's defaults, for data that never repeat or can't be fitted exactly."""
    if not (is_searched and is_graded(task) and (found := ONLINE.get(name))):
        return FALLBACK | UNSEARCHED_ONLINE["approximate" if name in APPROXIMATE else "exact"]
    # The search had one stream. The mean over several is less noisy, and bears a higher rate.
    rate = found["rate"] * min(task.count, STREAM_BATCH) ** 0.5
    if found["optimiser"] == "sgd":
        rate = min(rate, STABLE_SGD * min(SEARCHED_SOURCES / (hidden + task.widths[0]), 1))
    return FALLBACK | found | {"batch": STREAM_BATCH, "rate": rate}


def tuned(name: str, task: Examples, has_cell: bool = False) -> Settings:
    """Return a rule's defaults on a task, where it makes one update for each batch."""
    family = "sequences" if task.family == "streams" else task.family
    found = SEARCHED[family].get(name) or SEARCHED[family].get(NEAREST_RULE.get(name, name))
    if has_cell:
        settings = FALLBACK | UNSEARCHED[family]
    elif name == "straight-through" and family in SIGN_RATES:
        size = "large logic" if family == "logic" and task.count > LARGE_LOGIC else family
        settings = FALLBACK | SIGN_NETS[size] | SIGN_RATES[size]
    else:
        settings = FALLBACK | shared(task) | (found or UNSEARCHED[family])
    if is_graded(task) or task.is_fresh:
        settings["restart_after"] = 0  # the loss has a floor, or is noisy, so it will stall
    noise = 0 if task.head.real else settings.get("noise", 0)
    if family == "samples":
        # With fewer inputs, rows bear less noise. With more, an update moves a field further.
        spread = (task.widths[0] / SEARCHED_INPUTS) ** 0.5
        noise *= min(spread, 1)
        settings["rate"] /= max(spread, 1)
    return RULE_SPECIFIC | settings | {"noise": noise or None}


def stream_passes(task: Examples) -> int:
    """Return how many passes over the sequences make `STREAM_STEPS`."""
    return max(STREAM_STEPS // (longest(task) * -(-task.count // STREAM_BATCH)), 1)
