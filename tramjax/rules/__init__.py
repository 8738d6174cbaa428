"""Learning rules."""

from tramjax.rules import tram
from tramjax.rules.base import Cost, Rule
from tramjax.rules.tram import Tram

__all__ = ["Cost", "Rule", "Tram", "tram"]
