"""Export of sign-neuron nets as integer C and Verilog."""

from tramjax.export.checks import Check
from tramjax.export.conversion import Comparison, Exported, convert
from tramjax.export.integers import IntegerNet
from tramjax.export.learner import Learner

__all__ = ["Check", "Comparison", "Exported", "IntegerNet", "Learner", "convert"]
