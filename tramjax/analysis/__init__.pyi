from .comparison import compare
from .gradients import gradient_agreement
from .models import Findings, analyse
from .proofs import Proof, automaton_of, prove
from .reachable import attractors
from .stationary import FixedPoints, fixed_points, hidden_states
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
