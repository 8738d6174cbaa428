"""Measurements of runs and of nets."""

from tramjax.analysis.basins import attractors
from tramjax.analysis.comparison import compare
from tramjax.analysis.gradients import gradient_agreement
from tramjax.analysis.proofs import Proof, automaton_of, prove
from tramjax.analysis.stationary import FixedPoints, fixed_points, hidden_states
from tramjax.analysis.statistics import summarise, tabulate

__all__ = [
    "FixedPoints",
    "Proof",
    "attractors",
    "automaton_of",
    "compare",
    "fixed_points",
    "gradient_agreement",
    "hidden_states",
    "prove",
    "summarise",
    "tabulate",
]
