import numpy as np
import pandas as pd
import pytest

import tramjax as tj
from tramjax.io.coding.columns import Column
from tramjax.io.coding.encoding import Reading
from tramjax.io.coding.familiar import Familiar, flattened_if_unfamiliar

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
    shares = flattened_if_unfamiliar(np.array([[0.001, 0.999]] * 2), np.array([True, False]))
    np.testing.assert_allclose(shares, [[0.495, 0.505], [0.001, 0.999]], atol=1e-4)


def flags_on(new, table, read=tj.io.read_sequences):
    encoding = read(table, "y").encoding
    return encoding.unfamiliar(encoding.encode(encoding.read(new, Reading())))


@pytest.mark.filterwarnings("ignore:most values")
@pytest.mark.parametrize("slip", [-9999, -31234, -1e9])
def test_one_code_or_outlier_hides_no_dead_sensor(slip):
    shake = np.random.default_rng(0).normal(512, 30, 3000).round()
    table = pd.DataFrame({"shake": shake, "y": np.arange(3000) // 300 % 2})
    table.loc[100, "shake"] = slip
    assert flags_on(pd.DataFrame({"shake": np.arange(300) * 7 % 20}), table).all()
    assert not flags_on(table[101:], table).any()


def test_a_value_at_which_a_channel_rested_is_no_stuck_sensor_but_another_is():
    is_on = np.arange(3000) // 300 % 2
    table = pd.DataFrame(
        {"amps": is_on * np.random.default_rng(0).normal(5, 0.3, 3000), "y": is_on}
    )
    flags = flags_on(pd.DataFrame({"amps": np.repeat([0, 5.1], [2000, 200])}), table)
    assert not flags[:2000].any() and flags[-100:].all()


def test_a_date_far_past_those_trained_on_is_unfamiliar():
    days = pd.date_range("2021-01-01", periods=600)
    table = pd.DataFrame({"date": days, "y": np.arange(600) / 2})
    flags = flags_on(table[200:], table[:200], tj.io.read_table)
    assert not flags[:90].any() and flags[110:].all()
