import io

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import tramjax as tj
from tests.helpers import net_of
from tramjax.analysis.statistics import median_cost, median_interval
from tramjax.plots.style import new_figure


def test_flipped_bits_are_ringed():
    net = net_of([[0, 0], [1, 0]], [[1], [0]], [0, 0])
    actual = tj.nets.settle(net, jnp.ones(1))
    ax = new_figure(4, 3).subplots()
    tj.plots.trajectories(
        ax, net, actual, actual.replace(states=actual.states.at[1, 1].multiply(-1))
    )
    assert ax.lines[0].get_xydata().tolist() == [[4 + 1, 1]]


def test_success_counts_unsolved_seeds_and_keeps_a_label_as_text():
    runs = {"rule": r"_$\bad$", "solved": [True, False, True, False], "iterations": [9, 50, 3, 50]}
    figure = new_figure(4, 3)
    tj.plots.success(figure.subplots(), pd.DataFrame(runs))
    figure.savefig(io.BytesIO())
    assert figure.axes[0].lines[0].get_xydata()[1:3].tolist() == [[3, 0.25], [9, 0.5]]
    assert "bad" in figure.axes[0].get_legend().texts[0].get_text()


@pytest.mark.parametrize(("solved", "median"), [([1, 1, 1, 0], 3), ([1, 1, 0, 0], None)])
def test_the_median_is_none_when_half_are_unsolved(solved, median):
    assert median_cost([1, 2, 3, 4], solved) == median


def test_the_medians_interval_covers_it():
    samples = np.random.default_rng(0).exponential(size=(2000, 50))
    low, high = np.transpose([median_interval(sample, True) for sample in samples])
    assert 0.945 < np.mean((low <= np.log(2)) & (np.log(2) <= high)) < 0.99
