"""The rules by name."""

from collections.abc import Callable

from jaxtyping import PyTree

from tramjax.errors import InputError, check_choice, check_names, imported
from tramjax.nets.base import is_net_class
from tramjax.nets.nnx_cell import is_nnx
from tramjax.rules.base import Rule
from tramjax.rules.chir import Chir
from tramjax.rules.gradient.settled import (
    Boltzmann,
    Equilibrium,
    JacobianFree,
    Neumann,
    Rbp,
    TramContinuous,
)
from tramjax.rules.gradient.unrolled import Bptt, StraightThrough
from tramjax.rules.online.estimates import KfRtrl, Rtrl, TruncatedBptt, Uoro
from tramjax.rules.online.force import Force
from tramjax.rules.online.local import EProp, Rflo, Snap
from tramjax.rules.tram.rule import PROCEDURES, Tram

RULES: dict[str, type[Rule]] = {
    "tram": Tram,
    "tram-continuous": TramContinuous,
    "rbp": Rbp,
    "neumann": Neumann,
    "jacobian-free": JacobianFree,
    "bptt": Bptt,
    "truncated-bptt": TruncatedBptt,
    "rtrl": Rtrl,
    "uoro": Uoro,
    "kf-rtrl": KfRtrl,
    "snap": Snap,
    "rflo": Rflo,
    "e-prop": EProp,
    "force": Force,
    "equilibrium": Equilibrium,
    "boltzmann": Boltzmann,
    "straight-through": StraightThrough,
    "chir": Chir,
}
NAMED = RULES | {procedure.name: procedure for procedure in PROCEDURES}
"""Every name of a rule, including TRAM's procedures, of which `tram` picks one."""

SOURCES = {
    "tram": "Saad (1992), sections 3 and 4; only tram-paper follows it throughout",
    "tram-paper": "Saad (1992), section 4",
    "tram-continuous": "Saad (1992), section 2",
    "rbp": "Pineda (1987) and Almeida (1987); it is Eq. 19 of Saad (1992)",
    "neumann": "Liao and others (2018)",
    "jacobian-free": "Fung and others (2022)",
    "bptt": "Rumelhart, Hinton and Williams (1986)",
    "truncated-bptt": "Williams and Peng (1990)",
    "rtrl": "Williams and Zipser (1989)",
    "uoro": "Tallec and Ollivier (2018)",
    "kf-rtrl": "Mujika, Meier and Steger (2018)",
    "snap": "Menick and others (2021); for several layers, Zucchet and others (2023)",
    "rflo": "Murray (2019)",
    "e-prop": "Bellec and others (2020)",
    "force": "Sussillo and Abbott (2009)",
    "equilibrium": "Scellier and Bengio (2017)",
    "boltzmann": "Hinton, Sejnowski and Ackley (1984)",
    "straight-through": "Bengio, Leonard and Courville (2013)",
    "chir": "Grossman, Meir and Domany (1988)",
}
"""The paper behind each rule. TRAM's other procedures are this project's own."""

CELL_FEATURES = 16


def make_rule(name: str, /, **settings: PyTree) -> Rule:
    """Return the rule that the command line knows by this name, or your own as `module:Name`.

    A `cell` or a `loss` may be named in that way too. A cell's class is called with `hidden`.
    """
    if ":" not in name:
        check_choice("the rule", name, [*NAMED, "module:Name"])
    return configured(imported(name) if ":" in name else NAMED[name], settings, name)


def configured(rule: Rule | Callable[..., Rule], settings: dict[str, PyTree], name: str) -> Rule:
    """Make a rule with these settings, from its class, a function, or another such rule."""
    if not (isinstance(rule, Rule) or callable(rule)):
        raise InputError(f"{name} is not a rule: give a name, or a subclass of rules.Rule")
    settings = dict(settings)
    if isinstance(settings.get("cell"), str):
        size = settings.pop("hidden", None) if names_cell_class(settings["cell"]) else None
        settings["cell"] = named_cell(settings["cell"], size)
    if ":" in str(settings.get("loss")) and isinstance(settings["loss"], str):
        settings["loss"] = imported(settings["loss"])
    if isinstance(rule, type) and issubclass(rule, Rule) and not issubclass(rule, Tram):
        check_names(name, {k: v for k, v in settings.items() if k != "cell"}, rule)
    try:
        return rule.replace(**settings) if isinstance(rule, Rule) else rule(**settings)
    except TypeError as error:
        cause = str(error).rpartition("() ")[2]
        raise InputError(f"{name} can't take the settings {settings}: {cause}") from error


def named_cell(name: str, hidden: int | None) -> PyTree:
    """Import the Flax cell `module:Name`. If that is a class, make a cell of this size."""
    return imported(name)(hidden or CELL_FEATURES) if names_cell_class(name) else imported(name)


def names_cell_class(name: object) -> bool:
    """Return whether this names a class of Linen cell, which has yet to be given a size."""
    cell = imported(name) if isinstance(name, str) else None
    return isinstance(cell, type) and not is_net_class(cell) and not is_nnx(cell)
