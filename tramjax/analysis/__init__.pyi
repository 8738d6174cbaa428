from .comparison import compare
from .gradients import gradient_agreement
from .models import Findings, FixedPoints, analyse, fixed_points, hidden_states
from .proofs import Proof, automaton_of, prove
from .reachable import attractors
from .statistics import histories, summarise, tabulate

__all__ = [
    "Findings",
    "FixedPoints",
    "Proof",
    "analyse",
    "attractors",
    "automaton_of",
    "compare",
    "fixed_points",
    "gradient_agreement",
    "hidden_states",
    "histories",
    "prove",
    "summarise",
    "tabulate",
]
