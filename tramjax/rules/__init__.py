"""Learning rules."""

from tramjax.rules import derivation, tram
from tramjax.rules.base import Cost, Rule
from tramjax.rules.chir import Chir
from tramjax.rules.gradient.base import Gradient, GradientRule
from tramjax.rules.gradient.boltzmann import Boltzmann
from tramjax.rules.gradient.settled import Equilibrium, JacobianFree, Neumann, Rbp
from tramjax.rules.gradient.straight_through import StraightThrough
from tramjax.rules.gradient.unrolled import Bptt, Rtrl, TramContinuous, TruncatedBptt
from tramjax.rules.registry import make_rule
from tramjax.rules.tram import Tram

__all__ = [
    "Boltzmann",
    "Bptt",
    "Chir",
    "Cost",
    "Equilibrium",
    "Gradient",
    "GradientRule",
    "JacobianFree",
    "Neumann",
    "Rbp",
    "Rtrl",
    "Rule",
    "StraightThrough",
    "Tram",
    "TramContinuous",
    "TruncatedBptt",
    "derivation",
    "make_rule",
    "tram",
]
