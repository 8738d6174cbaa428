"""One clock orders rows, finds holes and restarts, and continues dates."""

import numpy as np
import pandas as pd
import pytest

import tramjax as tj
from tramjax.io.coding.encoding import Reading
from tramjax.io.coding.forecasts import Steps
from tramjax.io.coding.measurements import read_measurements

COUNT = 60
VALUES = np.random.default_rng(0).normal(50, 9, COUNT).round(1)
STEP = np.arange(1200)
SHAKE = np.random.default_rng(1).normal(size=1200).round(2)
LOG = pd.DataFrame({"shake": SHAKE, "y": np.where(STEP // 250 % 2, "on", "off")})


def steps_of(table, **flags):
    return Steps.of(read_measurements(table, tj.io.Flags(**flags), "forecast"))


def following(steps, count=3):
    return steps.table.clock.following(steps.grid, count)


@pytest.mark.parametrize("is_reversed", [False, True])
@pytest.mark.parametrize(
    ("start", "step", "spell"),
    [
        ("1966-01-01", "MS", "%b-%y"),
        ("1952-01-01", "MS", "%b-%y"),
        ("2021-01-01", "MS", "%d/%m/%Y"),
        ("2021-01-01", "MS", "%m/%d/%Y"),
        ("2021-01-01", "MS", "%YM%m"),
        ("2021-01-01", "MS", lambda date: 100 * date.year + date.month),
        ("2021-01-31", "ME", "%Y-%m-%d"),
        ("2021-01-29", "BME", "%Y-%m-%d"),
        ("1990-01-01", "QS", lambda date: f"{date.year} Q{date.quarter}"),
        ("1990-01-01", "QS", lambda date: f"Q{date.quarter}-{date.year}"),
        ("2020-06-01", "W-MON", "%G-W%V"),
        ("2012-01-01", "MS", "%m.%Y"),
        ("2018-01-01", "MS", lambda date: round(date.month + date.year / 10_000, 4)),
        ("2020-06-01", "W-MON", "%G%V"),
        ("1950-01-01", "YS", lambda date: f"{date.year}/{(date.year + 1) % 100:02}"),
        ("2021-01-01", "28D", "%Y-%m-%d"),
        ("2021-01-01", "B", "%Y-%m-%d"),
        ("2021-01-01", "15min", "%Y-%m-%d %H:%M"),
    ],
)
def test_dates_are_ordered_and_continued_as_pandas_would(start, step, spell, is_reversed):
    dates = pd.date_range(start, periods=COUNT + 3, freq=step)
    when = dates.strftime(spell) if isinstance(spell, str) else dates.map(spell)
    table = pd.DataFrame({"k": when[:COUNT], "v": VALUES})
    steps = steps_of(table[::-1] if is_reversed else table)
    assert steps.values[:, 0].tolist() == VALUES.tolist()
    assert following(steps)["k"].tolist() == dates[COUNT:].tolist()


@pytest.mark.parametrize("step", ["D", "MS"])
def test_a_spreadsheets_day_numbers_are_dates_too(step):
    days = pd.date_range("2021-01-01", periods=COUNT + 3, freq=step) - pd.Timestamp("1899-12-30")
    steps = steps_of(pd.DataFrame({"k": days.days[:COUNT], "v": VALUES})[::-1])
    assert steps.values[:, 0].tolist() == VALUES.tolist()
    assert following(steps)["k"].tolist() == days.days[COUNT:].tolist()


def test_a_period_index_and_a_date_in_several_columns():
    months = pd.period_range("2001-03", periods=COUNT + 3, freq="M")
    steps = steps_of(pd.DataFrame({"v": VALUES}, months[:COUNT]))
    assert following(steps)["time"].tolist() == months[COUNT:].to_timestamp().tolist()
    for names in (months.month, months.strftime("%B")):
        table = pd.DataFrame({"a": names[:COUNT], "b": months.year[:COUNT], "v": VALUES})
        steps = steps_of(table.sample(frac=1, random_state=0))
        assert steps.values.tolist() == VALUES[:, None].tolist()
        later = {name: values.tolist() for name, values in following(steps).items()}
        assert later == {"b": [2006] * 3, "a": [3, 4, 5]}


def test_a_holiday_is_a_gap_and_keeps_the_weekdays_in_place():
    days = pd.bdate_range("2024-01-01", periods=COUNT).delete([7, 30, 31])
    steps = steps_of(pd.DataFrame({"k": days, "v": days.day_of_week + 0.5}))
    wanted = np.arange(COUNT) % 5 + 0.5
    wanted[[7, 30, 31]] = np.nan
    np.testing.assert_array_equal(steps.values[:, 0], wanted)


@pytest.mark.parametrize("step", ["h", "15min"])
def test_the_hour_that_comes_twice_in_autumn_keeps_its_place(step):
    zoned = pd.date_range("2023-10-28 22:00", periods=COUNT + 3, freq=step, tz="Europe/Berlin")
    local = zoned.tz_localize(None)
    steps = steps_of(pd.DataFrame({"k": local[:COUNT], "v": VALUES}))
    assert steps.values[:, 0].tolist() == VALUES.tolist()
    assert following(steps)["k"].tolist() == local[COUNT:].tolist()


def test_later_times_keep_the_tables_zone():
    hours = [f"2024-03-01T0{hour}:00+01:00" for hour in range(4)]
    later = following(steps_of(pd.DataFrame({"when": hours, "v": 1.5})))
    assert str(later["when"][0]) == "2024-03-01 04:00:00+01:00"


def test_a_measurement_that_is_called_t_orders_nothing():
    table = pd.DataFrame({"t": VALUES[::-1], "v": VALUES})
    assert steps_of(table).values.tolist() == table.to_numpy().tolist()


@pytest.mark.parametrize("shops", [["A", "B"], [7, 9]])
@pytest.mark.parametrize(
    "clock",
    [
        {"year": 2015 + STEP[:COUNT] // 12, "month": STEP[:COUNT] % 12 + 1},
        {"day": pd.date_range("2020-01-01", periods=COUNT)},
        {"n": STEP[:COUNT]},
    ],
)
def test_several_series_are_never_run_as_one(clock, shops):
    table = pd.concat(pd.DataFrame({"shop": shop, **clock, "v": VALUES}) for shop in shops)
    for rows in (table, table.sort_index(kind="stable")):
        with pytest.raises(tj.InputError, match="column 'shop' parts the table"):
            steps_of(rows.reset_index(drop=True))


@pytest.mark.parametrize("flags", [{}, {"time": "ms"}])
@pytest.mark.parametrize(
    ("ms", "lengths", "words"),
    [
        (20 * STEP % 16384, [820, 380], "starts the clock again"),
        (20 * (STEP % 600) + 7 * (STEP // 600), [600, 600], "starts the clock again"),
        (20 * STEP + 3_600_000 * (STEP >= 700), [700, 500], "follows a hole"),
        (np.cumsum(np.where(STEP < 600, 10, 20)), [1200], "the rate of the rows changes"),
        (20 * STEP - 30 * (STEP == 500), [1200], "a little out of order"),
    ],
)
def test_a_logs_rows_stay_in_place_and_its_breaks_begin_recordings(ms, lengths, words, flags):
    data, plain = (
        tj.io.read_sequences(table, "y", validation=0, **how)
        for table, how in ((LOG.assign(ms=ms), flags), (LOG, {}))
    )
    assert data.coded.lengths.tolist() == lengths and words in " ".join(data.notes)
    np.testing.assert_array_equal(data.coded.values, plain.coded.values)


def test_stamps_that_come_in_bursts_are_one_recording():
    data = tj.io.read_sequences(LOG.assign(ms=200 * (STEP // 10) + STEP % 10), "y", validation=0)
    assert data.count == 1 and data.roles.time == ("ms",)


def test_a_column_that_was_only_seen_to_rise_never_sorts_a_new_log():
    encoding = tj.io.read_sequences(LOG.assign(temp=20 + STEP / 200), "y").encoding
    for temp in (SHAKE, 30 - STEP / 200):
        cases = encoding.read(LOG.assign(temp=temp), Reading())
        assert cases.inputs[0].numbers.tolist() == SHAKE.tolist() and len(cases.lengths) == 1


def test_a_slip_among_dates_is_named_and_loses_no_order():
    days = pd.date_range("2021-01-01", periods=COUNT).strftime("%Y-%m-%d").tolist()
    with pytest.raises(tj.InputError, match="'see note' is not a date"):
        steps_of(pd.DataFrame({"k": [*days[:9], "see note", *days[10:]], "v": VALUES})[::-1])
    footed = pd.DataFrame({"k": [*days, "end"], "a": [*VALUES, None], "y": [*VALUES, None]})
    assert tj.io.read_table(footed, "y").holdout.in_time
    serial = pd.DataFrame({"k": 44197 + STEP[:COUNT], "a": VALUES, "y": VALUES})
    assert tj.io.read_table(serial, "y").holdout.in_time


def test_a_year_and_its_days_are_one_clock():
    days = pd.date_range("2022-11-20", periods=COUNT)
    steps = steps_of(pd.DataFrame({"a": days.year, "b": days.day_of_year, "v": VALUES})[::-1])
    assert steps.values.tolist() == VALUES[:, None].tolist()


@pytest.mark.parametrize(
    "columns",
    [
        {"sec": 1_700_000_000 + STEP // 50, "nsec": STEP % 50 * 20_000_000},
        {"hh": 9, "mm": 10 + STEP // 60, "ss": STEP % 60},
        {"ms": 20 * STEP, "battery": 100 - STEP // 80},
    ],
)
def test_the_parts_of_a_clock_and_a_battery_cut_no_log(columns):
    data = tj.io.read_sequences(LOG.assign(**columns), "y")
    assert (data.count, data.roles.inputs) == (1, ("shake",))


def test_a_new_log_at_another_rate_gets_a_warning():
    encoding = tj.io.read_sequences(LOG.assign(ms=20 * STEP), "y").encoding
    with pytest.warns(tj.InputWarning, match="10 times as far apart"):
        encoding.read(LOG.assign(ms=200 * STEP), Reading())


def test_a_table_is_split_by_the_dates_that_its_rows_follow_and_suspects_unix_times():
    days = pd.date_range("2020-01-01", periods=1200)
    table = LOG.assign(born=np.random.default_rng(0).permutation(days), visit=days)
    assert tj.io.read_table(table, "y").roles.time == ("visit",)
    shuffled = LOG.assign(k=1_700_000_000 + 977 * STEP**2 // 50).sample(frac=1, random_state=0)
    assert tj.io.read_table(shuffled, "y").roles.suspects == (("k", "time"),)
    salaries = np.sort(np.random.default_rng(0).integers(38_000, 47_000, 1200))
    assert not tj.io.read_table(LOG.assign(k=salaries), "y").roles.time
