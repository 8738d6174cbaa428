"""Automata in files."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from aalpy.automata import Dfa
from aalpy.utils import load_automaton_from_file

import tramjax as tj
from tests.helpers import outputs_along
from tramjax.io.reading.automata import _Graph, _label, read_automaton, to_dot
from tramjax.tasks.automata import one_hot

ODD = "p -> q [label=x]; q -> p [label=x]; p -> p [label=y]; q -> q [label=y]"
START, RING = "__start0 -> p", "q [shape=doublecircle]"
"""With these, the automaton accepts an odd number of x."""
ALIKE = [
    f"{START}; {RING}; {ODD}",
    f"/* a note */ rankdir=LR\n node [shape=doublecircle]; q\n node [shape=circle] // -- \n"
    f"in [shape=point]; in -> p; {ODD}",
    f'in [style="filled,invisible"]; in -> p; q [peripheries=2]; {ODD}',
    f'{START}; q [shape="double\\\ncir" + "cle"]; {ODD}',
    f"{START}; {{ node [shape=doublecircle]; p; q }} {ODD}",
    f"subgraph cluster_a {{ NODE [shape=doublecircle]; q }} {START}; {ODD}; {{ rank=same; p q }}",
    f"{START}; {RING}; p [shape=doublecircle, peripheries=1]; {ODD}; q -> p [style=invis]",
    f'{START}; "q":n ["shape"=doublecircle label=<q<sub>1</sub>>]; '
    + ODD.replace("p -> q [label=x]", '"p":e -> q:w:n [label=<<i>x</i>>]'),
    f'{START}; "Node" [shape=doublecircle]; ' + ODD.replace("q", '"Node"'),
    f'{START}; {RING}; edge [label=x]; p -> q -> p; edge [label="&#121;"]; p -> p; q -> {{q}}',
    f'{START}; p [label="0 / even"]; q [label="1 / odd"]; {ODD}',
    f'{START}; node [shape=record]; p [label="{{p|even}}"]; q [label="\\N|odd"]; {ODD}',
    f'{START}; {RING}; p [label="p/r"]; {ODD}',
]


@pytest.fixture
def read(tmp_path):
    def read(text, symbols="xy", labels=("even", "odd"), name="a.dot"):
        (tmp_path / name).write_text(text)
        return read_automaton(tmp_path / name, symbols, labels)

    return read


@pytest.mark.parametrize("body", ALIKE)
def test_dot_as_people_write_it(read, body):
    assert read(f"digraph {{ {body} }}") == tj.tasks.Automaton.accepting(
        [(1, 0), (0, 1)], [1], one_hot(2)
    )


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_random_graphs_are_read_as_graphviz_reads_them():
    random = np.random.default_rng(0)

    def statements(depth):
        a, b, c = (random.choice(["a", '"a"', "b:n", "c", '"edge"', "7"]) for _ in range(3))
        n, inner = random.integers(9), statements(depth - 1) if depth else a
        kinds = [
            *(f"{name} [label={n}]" for name in ("node", "Edge", a, f"{a} -> {b} -> {c}")),
            *(a, f"{a} -> {b}", f"{{ {inner} }}", f"subgraph {{ {inner} }} -> {c}"),
        ]
        return "; ".join(random.choice(kinds, 3))

    for _ in range(20):
        text = f"digraph {{ {statements(1)}; {statements(2)} }}"
        ours = _Graph(text)
        made = subprocess.run(["dot", "-Tdot_json"], input=text, capture_output=True, text=True)
        theirs = json.loads(made.stdout)
        nodes = {n["_gvid"]: n for n in theirs.get("objects", [])[theirs["_subgraph_cnt"] :]}
        assert {name: _label(node, name) for name, node in ours.nodes.items()} == {
            n["name"]: (n.get("label") or r"\N").replace(r"\N", n["name"]) for n in nodes.values()
        }
        assert sorted((*arrow[:2], _label(arrow.attributes)) for arrow in ours.arrows) == sorted(
            (nodes[e["tail"]]["name"], nodes[e["head"]]["name"], e.get("label", ""))
            for e in theirs.get("edges", [])
        )


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_can_write_out_what_we_refuse(read):
    text = f"digraph {{ {START}; p, q [shape=doublecircle; color=red]; {ODD} }}"
    plain = subprocess.run(["dot", "-Tcanon"], input=text, capture_output=True, text=True).stdout
    assert read(plain).outputs == ((1,), (1,))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"digraph {{ {START}\n p, q [shape=doublecircle]; {ODD} }}", "line 2 can't be read"),
        (f"digraph {{ {START}; {RING}; {ODD}", "line 1 can't be read"),
        (f"digraph {{ {START}; {RING}; {ODD} }} digraph {{ p }}", "one `digraph`"),
        (f"digraph {{ {START}; {RING}; p -- q [label=x] }}", "`->` for its arrows"),
        (f"strict digraph {{ {START}; {RING}; {ODD}; p -> q [label=y] }}", "given twice"),
        (f"digraph {{ {START}; {RING}; p -> q [label=x, dir=back] }}", "another way"),
        (f"digraph {{ {START}; {RING}; p -> 1q [label=x] }}", "cut the name 1q"),
        (f"digraph {{ {START}; subgraph s {{ p }} subgraph s {{ q }} }}", "opened twice"),
        (f"digraph {{ {RING}; {ODD} }}", "marks 0 start states"),
        (f"digraph {{ {START}; {RING}; p -> q [label=z] }}", "p -> q is labelled 'z'"),
        (f'digraph {{ {START}; p -> p [label="x/odd"] }}', "Mealy"),
        (f"digraph {{ {START}; {RING}; {ODD}; p -> p [label=x] }}", "p has a second arrow"),
        (f"digraph {{ {START}; q [color=green]; {ODD} }}", "no state has a double circle"),
        (f'digraph {{ {START}; p [label="p|yes"]; p -> p [label="x,y"] }}', "one of 'even'"),
        (f'digraph {{ {START}; p [label="p|odd"]; p -> p [label=x] }}', "from each state"),
        (f'digraph {{ {START}; node [label="|even"]; p [label="|odd"]; {RING} }}', "disagree"),
    ],
)
def test_what_graphviz_might_read_otherwise_is_refused(read, text, message):
    with pytest.raises(tj.InputError, match=message):
        read(text)


def test_a_missing_arrow_refuses_for_ever(read):
    machine = read(f'digraph {{ {START}; {RING}; p -> q [label="x, y"] }}')
    assert machine.transitions == ((1, 1), (2, 2), (2, 2))
    assert machine.outputs == ((-1,), (1,), (-1,))


def test_aalpy_and_we_read_each_others_dot(tmp_path):
    machine, path = tj.tasks.automaton("tomita3"), tmp_path / "a.dot"
    path.write_text(to_dot(machine, ["(", "a->b"], ["?"] * 5))
    dfa = load_automaton_from_file(path, "dfa")
    for string in np.random.default_rng(0).integers(2, size=(20, 9)):
        said = dfa.execute_sequence(dfa.initial_state, [("(", "a->b")[n] for n in string])
        assert said == (outputs_along(machine, string)[:, 0] > 0).tolist()
    setup = {"even": (True, {0: "even", 1: "odd"}), "odd": (False, {0: "odd", 1: "even"})}
    Dfa.from_state_setup(setup).save(path)
    assert read_automaton(path, {"0": (-1,), "1": (1,)}) == tj.tasks.automaton("parity")


def test_any_symbols_and_labels_stay_text(read, tmp_path):
    symbols, answers = ['"];x', "\\n", " ", "&quot;", ",", "--", "a/b"], ["a|b", "{->}", '"']
    moves = [[1, 2, 0, 1, 2, 0, 0], [2, 2, 1, 0, 0, 1, 2], [0, 1, 2, 2, 1, 1, 0]]
    machine = tj.tasks.Automaton(transitions=moves, outputs=one_hot(3), symbols=one_hot(7))
    assert read(to_dot(machine, symbols, answers), symbols, answers) == machine
    assert len(load_automaton_from_file(tmp_path / "a.dot", "moore").get_input_alphabet()) == 7
    if shutil.which("dot"):
        subprocess.run(["dot", "-Tcanon", tmp_path / "a.dot"], check=True, capture_output=True)


def test_json_needs_no_symbols(read):
    parity = '{"transitions": [[0, 1], [1, 0]], "accepting": [0]}'
    assert read(parity, name="a.json") == tj.tasks.automaton("parity")
    three = read('{"transitions": [[0, 0, 0]], "outputs": [[1]]}', name="a.json")
    assert three.symbols == one_hot(3)
    with pytest.raises(tj.InputError, match="not an automaton"):
        read(parity.replace("}", ', "start": 1}'), name="a.json")
