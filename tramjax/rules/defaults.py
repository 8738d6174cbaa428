"""The rival rules' defaults: the best that `python -m experiments tuning` found."""

from typing import Any

from tramjax.records import Tree
from tramjax.rules.sizes import family

_G = {"rate": 0.05, "input_scale": 1, "recurrent_scale": 0.5, "decay": 0, "restart_after": 200}
_ALL = dict.fromkeys(
    ("tram-continuous", "rbp", "neumann", "jacobian-free", "bptt", "truncated-bptt", "boltzmann"),
    _G,
)
_ALL |= {"equilibrium": _G | {"nudge": 0.3}, "straight-through": _G | {"stability": 0.3}}
_ALL |= {"chir": {"hidden_sweeps": 8, "output_sweeps": 4, "restart_after": 20}}
# fmt: off
DEFAULTS: dict[str, dict[str, dict[str, Any]]] = {"logic": _ALL, "samples": _ALL, "sequences": _ALL}
# fmt: on


def with_defaults(rule: Tree, name: str, task: Any) -> Tree:
    tuned = DEFAULTS[family(task)][name]
    gaps = {setting: value for setting, value in tuned.items() if getattr(rule, setting) is None}
    return rule.replace(**gaps)  # type: ignore[attr-defined]
