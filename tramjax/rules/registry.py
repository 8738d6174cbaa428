"""The rules by name."""

from typing import Any

from tramjax.errors import check_choice
from tramjax.rules.base import Rule
from tramjax.rules.tram import Options, Tram

RULES: dict[str, type[Rule]] = {"tram": Tram}


def make_rule(name: str, **settings: Any) -> Rule:
    """The rule that the command line knows by this name."""
    check_choice("the rule", name, RULES)
    return RULES[name](**settings)


def options_class(name: str) -> Any:
    check_choice("the rule", name, RULES)
    return Options if name == "tram" else RULES[name]
