"""The rules by name."""

from typing import Any

from tramjax.errors import check_choice
from tramjax.rules.base import Rule
from tramjax.rules.chir import Chir
from tramjax.rules.gradient.boltzmann import Boltzmann
from tramjax.rules.gradient.settled import Equilibrium, JacobianFree, Neumann, Rbp
from tramjax.rules.gradient.straight_through import StraightThrough
from tramjax.rules.gradient.unrolled import Bptt, Rtrl, TramContinuous, TruncatedBptt
from tramjax.rules.tram import Options, Tram
from tramjax.settings import check_names

RULES: dict[str, type[Rule]] = {
    "tram": Tram,
    "tram-continuous": TramContinuous,
    "rbp": Rbp,
    "neumann": Neumann,
    "jacobian-free": JacobianFree,
    "bptt": Bptt,
    "truncated-bptt": TruncatedBptt,
    "rtrl": Rtrl,
    "equilibrium": Equilibrium,
    "boltzmann": Boltzmann,
    "straight-through": StraightThrough,
    "chir": Chir,
}


def make_rule(name: str, /, **settings: Any) -> Rule:
    """The rule that the command line knows by this name."""
    check_choice("the rule", name, RULES)
    if name != "tram":
        check_names(name, settings, RULES[name])
    return RULES[name](**settings)


def options_class(name: str) -> Any:
    check_choice("the rule", name, RULES)
    return Options if name == "tram" else RULES[name]
