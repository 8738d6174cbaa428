import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tramjax as tj
from tramjax.rules.tram.strings import Machine, Packed, best_counter, mistakes, replay

STRINGS = [s for n in range(5) for s in itertools.product(range(3), repeat=n)]


def random_table(seed, classes):
    random = np.random.default_rng(seed)
    moves, labels = random.integers(5, size=(4, 5)), random.integers(classes, size=5)
    # State 4 is a twin of state 3, so that there is something to merge.
    moves[:, 4], labels[4] = moves[:, 3], labels[3]
    return Machine(moves=moves.astype(np.int32), labels=labels.astype(np.int32))


def of_strings(net):
    return net.replace(head=net.head._replace(alphabet=("0", "1", "2")))


def end_of(table, string, state=None):
    state = table.moves[-1, 0] if state is None else state
    for symbol in string:
        state = table.moves[symbol, state]
    return state


def test_the_gains_are_those_of_trying_every_state_at_every_step():
    table, random = random_table(0, 3), np.random.default_rng(1)
    labels = random.integers(3, size=len(STRINGS))
    packed = jax.jit(Packed.of)(tj.tasks.strings(STRINGS, labels, classes=3))
    moves, votes, visits = np.zeros((4, 5, 5)), np.zeros((5, 3)), np.zeros(5)
    for string, label in zip(STRINGS, labels, strict=True):
        weight = np.sqrt(len(labels) / 3 / (labels == label).sum() / (len(string) + 1))
        steps, state = (3, *string), 0
        was_right = table.labels[end_of(table, string)] == label
        for t, symbol in enumerate(steps):
            for other in range(5):
                is_right = table.labels[end_of(table, steps[t + 1 :], other)] == label
                moves[symbol, state, other] += weight * (int(is_right) - int(was_right))
            state = table.moves[symbol, state]
            visits[state] += 1
        votes[state, label] += weight
    change, seen = jax.jit(replay)(table, packed, jnp.arange(len(STRINGS)))
    assert np.abs(moves).max() > 1
    np.testing.assert_allclose(change.moves, moves, atol=1e-4)
    np.testing.assert_allclose(change.labels, votes, atol=1e-4)
    np.testing.assert_array_equal(seen, visits)
    said = [table.labels[end_of(table, string)] for string in STRINGS]
    assert jax.jit(mistakes)(table, packed) == (said != labels).sum()


@jax.jit(static_argnums=1)
def net_and_size(table, outputs):
    return table.minimal().net(17, tj.nets.Head("last step", (outputs,))), table.minimal().size()


@pytest.mark.parametrize(("seed", "classes"), list(itertools.product(range(4), (2, 3))))
def test_a_tables_net_gives_its_labels_and_its_size_is_the_fewest_states(seed, classes):
    table = random_table(seed, classes)
    net, size = net_and_size(table, classes if classes > 2 else 1)
    w, u, b = (np.array(a, float) for a in (net.recurrent, net.input, net.bias))
    for string in STRINGS:
        state = np.array(net.start[:17])
        for symbol in (3, *string):
            x = np.where(np.arange(3) == symbol, 1, -1)
            state = np.sign(w[:17, :17] @ state + u[:17] @ x + b[:17])
        fields = w[17:, :17] @ state + b[17:]
        said = fields.argmax() if classes > 2 else fields[0] > 0
        assert said == table.labels[end_of(table, string)]
    futures = {tuple(table.labels[end_of(table, s + t)] for t in STRINGS) for s in STRINGS}
    found = tj.analysis.automaton_of(of_strings(net))
    assert int(size) == len(found.transitions) == len(futures)


def test_the_empty_string_counts_in_a_proof():
    # Only the empty string is accepted.
    table = Machine(moves=np.array([[1] * 5] * 3 + [[0] * 5]), labels=np.array([1, 0, 0, 0, 0]))
    net = net_and_size(jax.tree.map(np.int32, table), 1)[0]
    nothing = tj.tasks.Automaton.accepting([(0, 0, 0)], [], 2 * np.eye(3) - 1)
    assert tj.analysis.prove(net, nothing).proved
    assert tj.analysis.prove(of_strings(net), nothing).counterexample == ()


def test_memory_follows_the_number_of_symbols():
    task = tj.tasks.strings(["ab"] * 2000 + ["a" * 5000], [0] * 2000 + [1])
    assert task.kind == "strings" and sum(part.scored.size for part in task.parts) == 11_001
    packed = jax.jit(Packed.of)(task)
    for number, symbols in ((0, [2, 0, 1]), (2000, [2] + [0] * 5000)):
        offset, length = int(packed.offsets[number]), int(packed.lengths[number])
        assert np.array(packed.symbols)[offset : offset + length].tolist() == symbols
    assert np.flatnonzero(packed.labels).tolist() == [2000]


@pytest.mark.parametrize(
    ("strings", "more", "message"),
    [
        (["", ""], {}, "every string is empty"),
        (["a", "b"], {"alphabet": "a"}, "'b' is not in the alphabet"),
        ([range(65), []], {}, "from 1 to 64"),
        (["a"], {}, "one label for each"),
    ],
)
def test_bad_strings_are_refused(strings, more, message):
    with pytest.raises(tj.InputError, match=message):
        tj.tasks.strings(strings, [0, 1], **more)


def test_a_count_that_tells_the_labels_of_long_strings_is_found_and_luck_is_not():
    random = np.random.default_rng(0)
    drawn = random.integers(3, size=(300, 25))
    moves = jax.jit(lambda task: best_counter(jax.random.key(0), Packed.of(task), (4, 6)))
    counted = ((drawn == 1).sum(axis=1) % 3 == 0) & (drawn[:, 0] > 0)
    found, lucky = (moves(tj.tasks.strings(drawn, y)) for y in (counted, random.random(300) < 0.5))
    ends = [end_of(Machine(moves=np.array(found), labels=None), string) for string in drawn]
    assert len(set(zip(ends, (drawn == 1).sum(axis=1) % 3, strict=True))) == len(set(ends)) == 3
    assert (lucky == np.arange(6)[None]).all()
