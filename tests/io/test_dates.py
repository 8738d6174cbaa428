import datetime

import numpy as np
import pandas as pd
import pytest

import tramjax as tj
from tramjax.io.clock import Clock, arrange
from tramjax.io.coding.kinds import column_of, infer_kinds
from tramjax.io.reading.cells import Cells
from tramjax.io.reading.sheet import read_sheet

START = datetime.datetime(2023, 11, 5, 0, 15, tzinfo=datetime.UTC)
MOMENTS = [START + datetime.timedelta(days=11 * n, minutes=157 * n) for n in range(50)]
SECONDS = np.array([moment.timestamp() for moment in MOMENTS])
DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d.%m.%y", "%d-%m-%Y"]
DAYS += ["%d-%b-%y", "%d %b %Y", "%B %d, %Y", "%A, %d %B %Y", "%d%b%Y", "%Y%m%d"]
TIMES = ["%Y%m%dT%H%M%S", "%Y-%m-%dT%H:%M:%S.%fZ", "%m/%d/%Y %I:%M %p", "%d.%m.%Y, %H:%M:%S"]
TIMES += ["%a, %d %b %Y %H:%M:%S %z", "%Y-%m-%d %H:%M:%S UTC"]


def cells_of(*texts):
    return Cells.of("day", texts)


@pytest.mark.parametrize("form", DAYS + TIMES)
def test_spellings(form):
    zone = datetime.timezone(datetime.timedelta(hours=-3.5 * ("%z" in form)))
    cells = cells_of(*(moment.astimezone(zone).strftime(form) for moment in MOMENTS), "NA")
    expected = SECONDS if form in TIMES else SECONDS // 86400 * 86400
    np.testing.assert_array_equal(cells.seconds(), [*expected, np.nan])
    assert infer_kinds([cells], (), {}) == {"day": "number"}
    cycles = ("year", "week", "day") if form in TIMES else ("year", "week")
    assert column_of(cells, "number").cycles == cycles


@pytest.mark.parametrize("suffix", ["", ".xlsx", ".parquet"])
def test_real_date_cells(tmp_path, suffix):
    source = frame = pd.DataFrame({"day": pd.to_datetime(SECONDS, unit="s"), "v": 1})
    if suffix:
        pytest.importorskip("openpyxl" if suffix == ".xlsx" else "pyarrow")
        source = tmp_path / f"t{suffix}"
        (frame.to_excel if suffix == ".xlsx" else frame.to_parquet)(source, index=False)
    np.testing.assert_array_equal(read_sheet(source, (), text=()).column("day").seconds(), SECONDS)


@pytest.mark.parametrize(
    "texts",
    [["1.2.3", "1.2.4"], ["may", "june"], ["16:9", "4:3"], ["10-19", "20-29"], ["1/2", "3/4"]],
)
def test_what_only_resembles_a_date_is_a_category(texts):
    cells = cells_of(*texts)
    assert not cells.are_dates and infer_kinds([cells], (), {}) == {"day": "category"}


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["01/02/2024", "01/03/2024"], "line 1.*the day and the month in doubt"),
        ([f"24/03/{day:02}" for day in range(1, 29)], "in doubt"),
        ([f"2024-02-{day:02}" for day in range(1, 31)], "line 30.*is not a date"),
    ],
)
def test_doubtful_dates(texts, cause):
    with pytest.raises(tj.InputError, match=f"{cause}.*--ignore 'day'"):
        infer_kinds([cells_of(*texts)], (), {})


def test_a_date_has_a_trend_and_places_and_new_ones_follow_its_order():
    days = pd.date_range("2021-01-01", periods=730)
    frame = pd.DataFrame({"day": days.strftime("%m/%d/%Y"), "y": np.sqrt(np.arange(730))})
    column = tj.io.read_table(frame, "y", validation=0).encoding.inputs[0]
    trend, *waves = column.encode_input(cells_of(*frame.day))
    assert np.corrcoef(trend, np.arange(730))[0, 1] == pytest.approx(1)
    angles = [2 * np.pi * (days - pd.Timestamp(0)).days / period for period in (365.2425, 7)]
    np.testing.assert_allclose(waves, [f(a) for a in angles for f in (np.sin, np.cos)], atol=0.04)
    spelt = [column.encode_input(cells_of(day)) for day in ("02/03/2023", "3 Feb 2023")]
    assert spelt[0].tolist() == spelt[1].tolist() and spelt[0][0] > trend[-1]
    with pytest.raises(tj.InputError, match="not written like"):
        column.encode_input(cells_of("10:30"))


@pytest.mark.parametrize(
    ("times", "order"),
    [
        (["10 Mar 2024", "9 Mar 2024", "1 Apr 2024"], [1, 0, 2]),
        (["1:05 PM", "9:30 AM", "12:10 AM"], [2, 1, 0]),
        (["23:59:59", "00:00:00", "00:00:01"], [0, 1, 2]),
        (["10:00:00.5", "9:59:59", "10:00:00"], [1, 2, 0]),
    ],
)
def test_dates_and_clocks_order_steps(times, order):
    sheet = read_sheet(pd.DataFrame({"run": 1, "t": times}), ())
    assert arrange(sheet, ["run"], Clock.of(sheet, ["t"])).rows.tolist() == order
