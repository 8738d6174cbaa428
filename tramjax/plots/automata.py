"""A picture of an automaton."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, FancyArrowPatch

from tramjax.errors import InputError
from tramjax.plots.style import COLOURS, literal
from tramjax.tasks.automata import Automaton

MOST_STATES = 40
RADIUS = 0.3
BEND = 0.18


def automaton(
    ax: Axes,
    machine: Automaton,
    symbols: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
) -> None:
    """States on a ring, each with its number and its outputs; arrows bear their symbols' names."""
    count = len(machine.transitions)
    if count > MOST_STATES:
        raise InputError(
            f"the automaton has {count:,} states, and a picture can hold {MOST_STATES}"
        )
    symbols = symbols or [str(n) for n in range(len(machine.symbols))]
    outputs = outputs or ["".join("-?+"[value + 1] for value in row) for row in machine.outputs]
    angles = np.pi - 2 * np.pi * np.arange(count) / count
    outward, ring = np.column_stack([np.cos(angles), np.sin(angles)]), max(0.9, count / 4.5)
    places = ring * outward

    def arrow(tail: np.ndarray, head: np.ndarray, bend: float) -> None:
        style: dict[str, Any] = {"arrowstyle": "-|>", "connectionstyle": f"arc3,rad={bend}"}
        style |= {"mutation_scale": 13, "shrinkA": 0, "shrinkB": 0}
        ax.add_patch(FancyArrowPatch(tuple(tail), tuple(head), color="0.25", **style))

    def write(place: np.ndarray, text: str, colour: str = "white") -> None:
        ax.text(
            place[0],
            place[1],
            literal(text),
            ha="center",
            va="center",
            bbox={"fc": colour, "ec": "none", "pad": 1},
        )

    for state, (place, out) in enumerate(zip(places, outward, strict=True)):
        fill = COLOURS[5] if machine.outputs[state][0] > 0 else "white"
        ax.add_patch(Circle(tuple(place), RADIUS, fc=fill, ec="black"))
        write(place, f"q{state}\n{outputs[state]}", "none")
        for target in sorted(set(machine.transitions[state])):
            names = ", ".join(
                s for s, to in zip(symbols, machine.transitions[state], strict=True) if to == target
            )
            if target == state:
                arrow(place + RADIUS * _turned(out, -0.5), place + RADIUS * _turned(out, 0.5), 2.2)
                write(place + 2.5 * RADIUS * out, names)
                continue
            along = (places[target] - place) / np.linalg.norm(places[target] - place)
            tail, head = (
                place + RADIUS * _turned(along, -0.35),
                places[target] - RADIUS * _turned(along, 0.35),
            )
            arrow(tail, head, BEND)
            write(
                0.65 * tail + 0.35 * head + 0.455 * BEND * _turned(head - tail, -np.pi / 2), names
            )
    entry = _turned(outward[0], -1.2)
    arrow(places[0] + 2.2 * RADIUS * entry, places[0] + RADIUS * entry, 0)
    write(places[0] + 2.5 * RADIUS * entry, "start")
    ax.set(xlim=(-ring - 1, ring + 1), ylim=(-ring - 1, ring + 1), aspect="equal")
    ax.set_axis_off()


def _turned(vector: np.ndarray, angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) @ vector
