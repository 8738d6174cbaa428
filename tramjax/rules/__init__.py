"""Learning rules."""

from tramjax.rules import derivation, tram
from tramjax.rules.base import Cost, Rule
from tramjax.rules.chir import Chir
from tramjax.rules.gradient.base import Gradient, GradientRule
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
from tramjax.rules.online.loop import OnlineRule, Step
from tramjax.rules.registry import make_rule
from tramjax.rules.tram import Tram
from tramjax.rules.tram.leaky import TramSignals
from tramjax.rules.tram.paper import TramPaper
from tramjax.rules.tram.sequences import TramSymbols
from tramjax.rules.tram.series import TramSeries
from tramjax.rules.tram.settling import TramLogic, TramMemory
from tramjax.rules.tram.strings import TramStrings
from tramjax.rules.tram.tables import TramClassification, TramRegression
from tramjax.rules.wrappers import Batches, Decay, Noise, Restarts

__all__ = [
    "Batches",
    "Boltzmann",
    "Bptt",
    "Chir",
    "Cost",
    "Decay",
    "EProp",
    "Equilibrium",
    "Force",
    "Gradient",
    "GradientRule",
    "JacobianFree",
    "KfRtrl",
    "Neumann",
    "Noise",
    "OnlineRule",
    "Rbp",
    "Restarts",
    "Rflo",
    "Rtrl",
    "Rule",
    "Snap",
    "Step",
    "StraightThrough",
    "Tram",
    "TramClassification",
    "TramContinuous",
    "TramLogic",
    "TramMemory",
    "TramPaper",
    "TramRegression",
    "TramSeries",
    "TramSignals",
    "TramStrings",
    "TramSymbols",
    "TruncatedBptt",
    "Uoro",
    "derivation",
    "make_rule",
    "tram",
]
