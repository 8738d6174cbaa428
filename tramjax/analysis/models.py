"""The analysis that suits a saved model, reported in the names of its own columns and symbols."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import PyTree

from tramjax.analysis.proofs import (
    MAX_SYMBOLS,
    MOST_STATES,
    Proof,
    automaton_of,
    has_automaton,
    prove,
)
from tramjax.analysis.reachable import attractors
from tramjax.errors import InputError, counted, listing
from tramjax.files import PathLike, write_text
from tramjax.io.coding.encoding import Encoding
from tramjax.io.reading.automata import DOT_FILE, DOT_SUFFIXES, read_automaton, to_dot
from tramjax.io.reading.sheet import Source, read_sheet
from tramjax.models.model import Model
from tramjax.nets.base import Net
from tramjax.nets.stationary import FixedPoints, as_rows, fixed_points, hidden_states
from tramjax.tasks.automata import Automaton, automaton, one_hot
from tramjax.traces.motion import Motion
from tramjax.traces.orbits import Cycle, cycles
from tramjax.traces.verdicts import judge_motion

MOST_INPUTS = 16
RUNS, STEPS = 16, 48
JOLT_PERIOD, JOLT_STEPS = 16, 2
"""Each `JOLT_PERIOD` steps of a probing run begin with `JOLT_STEPS` random inputs."""

Inputs = dict[str, Sequence[float]]
"""The net's inputs for each symbol or row, by its name."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Findings:
    """The result of `analyse`, which `tj.plots.findings` draws."""

    headline: str
    table: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    """A row for each state, attractor or point."""
    notes: tuple[str, ...] = ()
    facts: dict[str, Any]
    """All the findings as plain values, fit for JSON."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Machine(Findings):
    """The findings for a sequence net of sign neurons."""

    automaton: Automaton | None
    """The minimal automaton, or None if the net reaches too many states."""
    symbols: list[str]
    answers: list[str]
    """The answer of each state."""
    proof: Proof | None

    def save(self, path: PathLike) -> None:
        """Write the automaton as DOT."""
        write_text(path, to_dot(self.built(), self.symbols, self.answers), DOT_FILE)

    def built(self) -> Automaton:
        if self.automaton is None:
            raise InputError("there is no automaton to write or draw: raise --most-states")
        return self.automaton


@dataclasses.dataclass(frozen=True, kw_only=True)
class Basins(Findings):
    """The findings for a net of sign neurons that has no automaton."""

    attractors: pd.DataFrame


@dataclasses.dataclass(frozen=True, kw_only=True)
class Points(Findings):
    """The findings for a smooth net."""

    points: dict[str, FixedPoints]
    """The fixed and slow points under each input."""
    trajectories: dict[str, PyTree]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cycles(Findings):
    """The findings for a model that draws."""

    cycles: dict[str, Cycle]


def analyse(
    model: Model,
    table: Source | None = None,
    *,
    against: Automaton | PathLike | None = None,
    delay: int | None = None,
    most_states: int = MOST_STATES,
) -> Findings:
    """Find a model's minimal automaton, attractors, fixed points or cycles, as suits its net.

    Args:
        model: a model, as `io.load` gives it.
        table: rows of inputs to look under; by default all that there can be, or else zeros.
        against: for a net that has an automaton, one to prove it equal to: an `Automaton`, a .dot
            or .json file, or a built-in language. By default it is the language trained on, if any.
        delay: the delay of the language `recall`.
        most_states: the number of states past which an automaton or a proof is given up.
    """
    net = model.net
    if model.encoding.layout == "pen":
        if table is not None or against:
            raise InputError("a trace model runs on its own, so it takes no table and no --against")
        if isinstance(model.trace, Motion):
            verdict = judge_motion(net, model.trace)
            facts = {name: value for name, value in vars(verdict).items() if name != "each"}
            return Findings(
                headline=str(verdict), notes=(f"its end is {verdict.end}",), facts=facts
            )
        found = cycles(net, model.trace)
        return Cycles(
            headline="the net's cycles",
            notes=tuple(f"  {name}  {cycle}" for name, cycle in found.items()),
            facts={"cycles": {name: cycle.facts() for name, cycle in found.items()}},
            cycles=found,
        )
    if has_automaton(net):
        if table is not None:
            raise InputError("a sequence net is analysed on all strings, so it takes no table")
        delay = model.configuration.get("delay", 3) if delay is None else delay
        return _machine(model, against or model.configuration.get("language"), delay, most_states)
    if against:
        raise InputError("only a sequence net with binary neurons and outputs has an automaton")
    if not (net.finite or net.smooth):
        raise InputError(
            f"a {type(net).__name__} is not smooth, and its state is not just signs, so it has no "
            "attractors that can be listed"
        )
    return (_basins if net.finite else _points)(net, *_rows_to_try(model.encoding, net, table))


def _symbols(encoding: Encoding) -> Inputs:
    """Return every input that the net can be given."""
    if alphabet := encoding.head.alphabet:
        return dict(zip(alphabet, one_hot(len(alphabet)), strict=True))
    return dict(encoding.symbols())


def _rows_to_try(encoding: Encoding, net: Net, table: Source | None) -> tuple[Inputs, list[str]]:
    if table is not None:
        sheet = read_sheet(table, [column.name for column in encoding.inputs])
        names = (f"line {line}" for line in sheet.cells.index)
        return dict(zip(names, encoding.encode_inputs(sheet).tolist(), strict=True)), []
    try:
        return _symbols(encoding), []
    except InputError:
        note = "there are too many inputs to try them all, so all are 0; name a table for others"
        return {"all 0": [0.0] * net.sizes.inputs}, [note]


def _basins(net: Net, inputs: Inputs, notes: list[str]) -> Basins:
    found = attractors(net, np.array(list(inputs.values())))
    found.insert(1, "input", np.array(list(inputs))[found.pattern])
    points, longer = int((found.period == 1).sum()), int((found.period > 1).sum())
    how = "all states" if found.exact.all() else "256 random states"
    return Basins(
        headline=f"fixed points: {points:,}; cycles: {longer:,}; inputs tried: {len(inputs):,}, "
        f"each from {how}",
        table=found.drop(columns=["pattern", "exact"]).round(4),
        notes=tuple(notes),
        facts={"fixed_points": points, "cycles": longer, "attractors": found.to_dict("records")},
        attractors=found,
    )


def _points(net: Net, inputs: Inputs, notes: list[str]) -> Points:
    if len(inputs) > MOST_INPUTS:
        notes.append(f"there are {len(inputs):,} inputs, and the first {MOST_INPUTS} were tried")
    found, paths = {}, {}
    for name, x in list(inputs.items())[:MOST_INPUTS]:
        paths[name] = hidden_states(net, _probe_sequences(x))
        found[name] = fixed_points(net, np.array(x), states=paths[name])
    table = pd.concat([_rows(net, name, points) for name, points in found.items()])
    stable, slow = (int((table.kind == kind).sum()) for kind in ("stable", "slow"))
    counts = {"fixed_points": len(table) - slow, "stable": stable, "slow_points": slow}
    return Points(
        headline=f"fixed points: {len(table) - slow}, of which {stable} stable; slow points: "
        f"{slow}; inputs tried: {len(found)}",
        table=table.drop(columns="state"),
        notes=tuple(notes),
        facts=counts | {"points": table.to_dict("records")},
        points=found,
        trajectories=paths,
    )


def _probe_sequences(x: Sequence[float]) -> np.ndarray:
    """Return sequences that throw the net into many states, and then hold it under `x`."""
    jolts = np.random.default_rng(0).choice([-1.0, 1.0], (RUNS, STEPS, len(x)))
    return np.where(
        np.arange(STEPS)[None, :, None] % JOLT_PERIOD < JOLT_STEPS, jolts, np.asarray(x, float)
    )


def _rows(net: Net, name: str, points: FixedPoints) -> pd.DataFrame:
    kinds = {
        "stable": points.stable,
        "slow": ~points.fixed,
        "unstable": points.unstable_directions > 0,
    }
    return pd.DataFrame(
        {
            "input": name,
            "kind": np.select(list(kinds.values()), list(kinds), "neutral"),
            "unstable_directions": points.unstable_directions,
            "largest_eigenvalue": np.abs(points.eigenvalues[:, 0]).round(6),
            "residual": points.residual.astype(float),
            "state": as_rows(points.states, net.first_state()).tolist(),
        }
    )


def _machine(model: Model, against: Automaton | PathLike | None, delay: int, most: int) -> Machine:
    encoding = model.encoding
    name = "the given automaton" if isinstance(against, Automaton) else str(against)
    wanted, inputs, notes = _matched(against, name, delay, encoding)
    symbols, rows = list(inputs), list(inputs.values())
    net = model.net.replace(head=encoding.head)
    found = automaton_of(net, rows, most_states=most)
    proof = prove(net, wanted, most_states=most) if wanted else None
    if proof:
        notes.append(_verdict(proof, name, symbols, most))
    headline = f"the net reaches over {most:,} states, so its automaton was not built"
    table, answers, count = pd.DataFrame(), [], None
    if found:
        answers, count = _answers(found.outputs, encoding), len(found.transitions)
        headline = f"the minimal automaton has {counted(count, 'state')}, and starts in 0"
        table = pd.DataFrame(found.transitions, columns=[f"on {_shown(s)}" for s in symbols])
        table = table.assign(output=answers).reset_index(names="state")
    parts = {"automaton": found, "proof": proof}
    return Machine(
        headline=headline,
        table=table,
        notes=tuple(notes),
        facts={"states": count, "against": name if against else None, "symbols": symbols}
        | {key: part and dataclasses.asdict(part) for key, part in parts.items()},
        automaton=found,
        symbols=symbols,
        answers=answers,
        proof=proof,
    )


def _matched(
    against: Automaton | PathLike | None, name: str, delay: int, encoding: Encoding
) -> tuple[Automaton | None, Inputs, list[str]]:
    """Return the other automaton, the net's inputs (its symbols first), and how they pair up."""
    suffix = Path(name).suffix.lower()
    if not against:
        return None, _symbols(encoding), []
    if suffix in DOT_SUFFIXES:
        (width, *more) = encoding.groups
        if more:
            raise InputError("a DOT file can stand for one target, and this net has several")
        inputs, labels = _symbols(encoding), one_hot(width) if width > 1 else ((-1,), (1,))
        return read_automaton(name, inputs, _answers(labels, encoding)), inputs, []
    if not isinstance(against, Automaton):
        against = read_automaton(name) if suffix == ".json" else automaton(name, delay=delay)
    numbered: Inputs = {str(number): x for number, x in enumerate(against.symbols)}
    if not encoding.head.alphabet:
        return against, *_with_the_rest(numbered, name, encoding)
    own = _symbols(encoding)
    if len(own) != len(numbered):
        raise InputError(
            f"{name} has {len(numbered)} symbols, and the net has {len(own)}: {listing(own)}"
        )
    pairs = ", ".join(f"{number} is {symbol}" for number, symbol in enumerate(own))
    return (
        against,
        own,
        [] if list(own) == list(numbered) else [f"of the symbols of {name}, {pairs}"],
    )


def _with_the_rest(numbered: Inputs, name: str, encoding: Encoding) -> tuple[Inputs, list[str]]:
    """Return a language's symbols and then the net's other inputs, with notes that explain them."""
    try:
        names = {tuple(x): text for text, x in _symbols(encoding).items()}
    except InputError:  # inputs that are numbers can't all be listed
        return numbered, []
    others = [x for x in names if x not in numbered.values()]
    if not 0 < len(others) <= MAX_SYMBOLS - len(numbered) or len(others[0]) != len(numbered["0"]):
        return numbered, []
    rest: Inputs = {str(number): x for number, x in enumerate(others, len(numbered))}
    columns = " ".join(column.name for column in encoding.inputs)
    pairs = ", ".join(f"{n} is ({names.get(tuple(x), x)})" for n, x in (numbered | rest).items())
    return numbered | rest, [
        f"as inputs ({columns}), symbol {pairs}",
        f"{name} has no symbol {', '.join(rest)}, so the proof is of strings without it",
    ]


def _answers(outputs: Sequence[Sequence[float]], encoding: Encoding) -> list[str]:
    names = encoding.decode(np.array(outputs)).astype(str).agg(" ".join, axis=1)
    return list(names.where(np.any(outputs, axis=1), "none"))


def _shown(symbol: str) -> str:
    return symbol if symbol.strip() and symbol.isprintable() else repr(symbol)


def _verdict(proof: Proof, name: str, symbols: list[str], most: int) -> str:
    if proof.proved:
        return f"proved: it agrees with {name} on every string ({proof.states:,} pairs of states)"
    if proof.counterexample is None:
        return f"not proved: no difference from {name} within the limit of {most:,} pairs of states"
    string = " ".join(_shown(symbols[number]) for number in proof.counterexample)
    where = f"after {string}" if string else "on the empty string"
    return f"refuted: it differs from {name} {where}"
