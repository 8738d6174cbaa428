from .comparison import compare
from .gradients import gradient_agreement
from .models import Findings, FixedPoints, analyse, fixed_points, hidden_states
from .passive import alignment
from .proofs import Proof, automaton_of, has_automaton, prove
from .reachable import attractors
from .tables import histories, summarise, tabulate

__all__ = [
    "Findings",
    "FixedPoints",
    "Proof",
    "alignment",
    "analyse",
    "attractors",
    "automaton_of",
    "compare",
    "fixed_points",
    "gradient_agreement",
    "has_automaton",
    "hidden_states",
    "histories",
    "prove",
    "summarise",
    "tabulate",
]
