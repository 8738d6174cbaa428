import numpy as np
import pytest

import tramjax as tj
from tests import oracle
from tests.helpers import key, net_of
from tramjax.tasks.patterns import imitate, teacher_net


def test_parity_is_on_for_an_even_count():
    task = tj.tasks.parity(5)
    assert len(np.unique(task.inputs, axis=0)) == 32
    assert ((task.targets[:, 0] > 0) == ((task.inputs > 0).sum(axis=1) % 2 == 0)).all()


def test_a_teacher_keeps_the_inputs_on_which_it_settles():
    net = teacher_net(key(3), inputs=5, hidden=4, outputs=2)
    task = imitate(net)
    assert task.mask.tolist() == [oracle.Net(net).settle(x)[1] for x in np.array(task.inputs)]
    assert 0 < task.mask.sum() < 32 and task.error(net) == 0


def test_a_right_output_beside_a_cycling_hidden_neuron_is_wrong():
    net = net_of([[-1, 0], [0, 0]], [[0], [1]], [0, 0])
    assert tj.tasks.arrays([[1], [-1]], [1, -1]).error(net) == 1


def test_the_largest_field_names_the_class():
    net = net_of(np.zeros((3, 3)), [[0], [1], [-1]], [-9, -9, -9], outputs=3)
    assert tj.tasks.arrays([[1], [-1]], [1, 2], classes=3).error(net) == 0


def test_contradictions_are_named():
    with pytest.warns(tj.InputWarning, match="rows 0 and 2"):
        tj.tasks.arrays([[1, 1], [1, -1], [1, 1]], [1, 1, 0])


@pytest.mark.parametrize(
    ("inputs", "targets", "cause"),
    [
        ([[np.nan]], [1], "NaN"),
        ([[1.0]], [1, 0], "pair up"),
        ([[1.0]], [2], "classes=n"),
        ([["a"]], [1], "numbers"),
    ],
)
def test_bad_arrays(inputs, targets, cause):
    with pytest.raises(tj.InputError, match=cause):
        tj.tasks.arrays(inputs, targets)
