import numpy as np

from tramjax.io.coding.columns import Column
from tramjax.io.coding.familiar import Familiar, doubted

COLUMNS = [Column(name=name, kind="number", scale=k + 2.0) for k, name in enumerate("ab")]


def test_a_value_far_out_of_range_is_unfamiliar_and_fresh_rows_are_not():
    rows, fresh = np.random.default_rng(0).normal(size=(2, 500, 2))
    familiar = Familiar.of(rows, COLUMNS, None)
    assert not familiar.outside(fresh).any()
    assert familiar.outside(np.array([[0, 9], [-9, 0], [3, 3]])).tolist() == [True, True, False]


def test_a_sensor_that_sticks_within_its_range_is_caught_but_a_setting_is_not():
    series = np.random.default_rng(0).normal(size=(20, 50, 2))
    series[..., 1] = series[:, :1, 1]
    familiar = Familiar.of(np.vstack(series), COLUMNS, np.full(20, 50))
    stuck = series[0].copy()
    stuck[10:40, 0] = 0.25
    assert not any(familiar.outside(x).any() for x in series)
    assert np.flatnonzero(familiar.outside(stuck)).tolist() == [*range(10 + familiar.still[0], 40)]
    assert (familiar.length, familiar.still[1], familiar.still[0] < 20) == (50, 0, True)


def test_doubt_flattens_probabilities_and_keeps_their_order():
    shares = doubted(np.array([[0.001, 0.999]] * 2), np.array([True, False]))
    np.testing.assert_allclose(shares, [[0.495, 0.505], [0.001, 0.999]], atol=1e-4)
