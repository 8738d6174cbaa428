import itertools
import re

import numpy as np
import pytest

import tramjax as tj

DEFINITIONS = {
    "parity": lambda s: s.count("1") % 2 == 0,
    "tomita1": lambda s: re.fullmatch("1*", s),
    "tomita2": lambda s: re.fullmatch("(10)*", s),
    "tomita3": lambda s: not re.search("(?<!1)1(11)*(?!1).*(?<!0)0(00)*(?!0)", s),
    "tomita4": lambda s: "000" not in s,
    "tomita5": lambda s: s.count("0") % 2 == s.count("1") % 2 == 0,
    "tomita6": lambda s: (s.count("0") - s.count("1")) % 3 == 0,
    "tomita7": lambda s: re.fullmatch("0*1*0*1*", s),
}


@pytest.mark.parametrize("name", DEFINITIONS)
def test_a_language_is_its_definition(name):
    machine = tj.tasks.automaton(name)
    for string in itertools.product((0, 1), repeat=9):
        text = "".join(map(str, string))
        wanted = [bool(DEFINITIONS[name](text[:end])) for end in range(1, 10)]
        assert (machine.run(string)[:, 0] > 0).tolist() == wanted


@pytest.mark.parametrize("delay", [0, 1, 4])
def test_recall_gives_an_earlier_input(delay):
    task = tj.tasks.language("recall", delay=delay)
    np.testing.assert_array_equal(task.targets[:, delay:], task.inputs[:, : 16 - delay])
    assert task.scored[:, delay:].all() and not task.scored[:, :delay].any()


def test_the_flip_flop_holds():
    assert tj.tasks.automaton("flip-flop").run([0, 1, 0, 2, 0])[:, 0].tolist() == [-1, 1, 1, -1, -1]


def test_lists_and_nan_padding_are_one_task():
    nan = np.nan
    ragged = tj.tasks.sequences([[1, -1, 1], [-1]], [[nan, 1, 0], [1]])
    padded = tj.tasks.sequences(
        np.array([[1, -1, 1], [-1, nan, nan]]), np.array([[nan, 1, 0], [1, nan, nan]])
    )
    for task in (ragged, padded):
        assert task.targets[..., 0].tolist() == [[0, 1, -1], [1, 0, 0]]
        assert task.lengths.tolist() == [3, 1]
    with pytest.raises(tj.InputError, match="NaN or infinity before its end"):
        tj.tasks.sequences([[1, nan, 1]], [[1, 1, 1]])
