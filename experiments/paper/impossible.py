"""Whether any weights at all solve parity with one hidden neuron, as an SMT solver decides it.

Two neurons have four states, so a run that settles has done so within four steps of the first.
A start of -1 stands for any start of signs, since a neuron's sign can be renamed. Parity of 3 bits
is the control: it has a solution.
"""

import itertools

import pandas as pd
import z3

STEPS = 4


def has_solution(bits: int, start: int) -> bool:
    solver = z3.Solver()
    weights = [[z3.Real(f"w{i}_{j}") for j in range(2 + bits + 1)] for i in range(2)]
    first = [start * (row[0] + row[1]) for row in weights]
    for x in itertools.product((-1, 1), repeat=bits):
        drives = [z3.Sum([w * v for w, v in zip(row[2:], (*x, 1), strict=True)]) for row in weights]
        states = [[drive + offset >= 0 for drive, offset in zip(drives, first, strict=True)]]
        for _ in range(STEPS):
            states.append([_fires(weights[i], states[-1], drives[i]) for i in range(2)])
        solver.add(*(a == b for a, b in zip(*states[-2:], strict=True)))
        solver.add(states[-1][1] == (x.count(1) % 2 == 0))  # odd parity is this with a bit negated
    verdict = solver.check()
    if verdict == z3.unknown:
        raise RuntimeError(solver.reason_unknown())
    return bool(verdict == z3.sat)


def _fires(weights: list[z3.ArithRef], state: list[z3.BoolRef], drive: z3.ArithRef) -> z3.BoolRef:
    return drive + z3.Sum([z3.If(on, w, -w) for on, w in zip(state, weights[:2], strict=True)]) >= 0


def run(quick: bool) -> pd.DataFrame:
    return pd.DataFrame(
        {"inputs": bits, "start": start, "solvable": has_solution(bits, start)}
        for bits in ([2] if quick else [3, 4])
        for start in (-1, 0)
    )


def summary(table: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "parity": table.inputs.map("{}:1:1".format),
            "start": table.start,
            "weights that solve it": table.solvable.map({True: "exist", False: "don't exist"}),
        }
    )
