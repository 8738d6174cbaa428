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
"""With TRAM's procedures, of which `tram` picks one."""

CELL_FEATURES = 16


def make_rule(name: str, /, **settings: PyTree) -> Rule:
    """The rule that the command line knows by this name, or your own as `module:Name`.

    A `cell` or a `loss` may be named in that way too. A cell's class is called with `hidden`.
    """
    if ":" not in name:
        check_choice("the rule", name, [*NAMED, "module:Name"])
    return configured(imported(name) if ":" in name else NAMED[name], settings, name)


def configured(rule: Rule | Callable[..., Rule], settings: dict[str, PyTree], name: str) -> Rule:
    """A rule with these settings, from its class, from a function, or from another such rule."""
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
    """The Flax cell `module:Name`: as it is, or if that is a class, one of this size."""
    return imported(name)(hidden or CELL_FEATURES) if names_cell_class(name) else imported(name)


def names_cell_class(name: object) -> bool:
    """Whether this is `module:Name` of a class of Linen cell, which has yet to be given a size."""
    cell = imported(name) if isinstance(name, str) else None
    return isinstance(cell, type) and not is_net_class(cell) and not is_nnx(cell)
