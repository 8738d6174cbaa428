"""Learning rules."""

from tramjax.rules import derivation, tram
from tramjax.rules.base import Cost, Rule
from tramjax.rules.chir import Chir
from tramjax.rules.gradient.base import Gradient, GradientRule
from tramjax.rules.gradient.boltzmann import Boltzmann
from tramjax.rules.gradient.equilibrium import Equilibrium
from tramjax.rules.gradient.settled import JacobianFree, Neumann, Rbp
from tramjax.rules.gradient.straight_through import StraightThrough
from tramjax.rules.gradient.tram_continuous import TramContinuous
from tramjax.rules.gradient.unrolled import Bptt, Rtrl, TruncatedBptt
from tramjax.rules.registry import make_rule
from tramjax.rules.tram import Tram
from tramjax.rules.wrappers import Batches, Decay, Noise, Restarts

__all__ = [
    "Batches",
    "Boltzmann",
    "Bptt",
    "Chir",
    "Cost",
    "Decay",
    "Equilibrium",
    "Gradient",
    "GradientRule",
    "JacobianFree",
    "Neumann",
    "Noise",
    "Rbp",
    "Restarts",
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
