import dataclasses
import io
import json
import warnings

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import tramjax as tj
from experiments.applications.forecasts import lorenz
from tests.helpers import key
from tramjax.io.coding.forecasts import Steps
from tramjax.io.coding.measurements import read_measurements
from tramjax.models import forecasting
from tramjax.nets.loop import continuations
from tramjax.nets.rate import EchoNet

ROWS = 120


def steps_of(source, **flags):
    return Steps.of(read_measurements(source, tj.io.Flags(**flags), "forecast"))


def sales(count=ROWS):
    n = np.arange(count)
    months = pd.date_range("2001-01-31", periods=count, freq="ME")
    return pd.DataFrame({"Date": months, "shop": "A", "sold": 900 + 5 * n + 80 * np.sin(n / 2)})


@pytest.fixture(scope="module")
def found():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forecasting, "ECHO", {name: v[:1] for name, v in forecasting.ECHO.items()})
        return tj.io.fit_forecast(sales(), hidden=8)


def test_continuations_are_those_of_a_plain_loop():
    net = EchoNet.random(key(), inputs=2, hidden=5, outputs=2, taps=3, tau=2.0)
    random = np.random.default_rng(0)
    net = net.replace(
        direct=jnp.float32(random.normal(size=(2, 6)) / 9), gains=jnp.float32([1, 2, 0])
    )
    past, w = (
        random.normal(size=(9, 2)),
        {k: np.asarray(v) for k, v in vars(net).items() if k != "head"},
    )
    for end, said in zip((4, 9), continuations(net, past, (4, 9), 3), strict=True):
        rows, h = [np.zeros(2), np.zeros(2), *past[:end]], np.zeros(5)
        for t in range(2, end + 4):
            h = (h + np.tanh(w["recurrent"] @ h + w["input"] @ rows[t] + w["bias"])) / 2
            taps = np.concatenate([rows[t], 2 * rows[t - 1], 0 * rows[t - 2]])
            rows += [w["readout"] @ h + w["direct"] @ taps] * (t == len(rows) - 1)
        np.testing.assert_allclose(said, rows[-3:], atol=1e-5)


def test_a_trend_with_a_season_is_continued_with_its_dates_and_after_saving(found, tmp_path):
    tj.io.save(tmp_path / "net.npz", found.model)
    sales().iloc[::-1].to_csv(tmp_path / "new.csv", sep=";", decimal=",", date_format="%d.%m.%Y")
    said = tj.io.load(tmp_path / "net.npz").predict(tmp_path / "new.csv", ahead=14)
    truth = sales(ROWS + 14)[ROWS:]
    assert said.Date.tolist() == truth.Date.tolist()
    np.testing.assert_allclose(said.sold, truth.sold, atol=2)


def test_the_baseline_of_the_last_value_is_right_and_the_net_beats_it(found):
    sold, block, ahead = sales().sold.to_numpy(), 18, 6
    ends = [np.arange(ROWS - block + h, ROWS) for h in range(ahead)]
    wanted = [np.sqrt(((sold[end] - sold[end - h - 1]) ** 2).mean()) for h, end in enumerate(ends)]
    np.testing.assert_allclose(found.errors["last"], wanted, rtol=1e-4)
    assert (found.errors.net < found.errors["last"] / 20).all() and found.diverged == 0
    assert set(found.tried.net) == {
        "linear autoregression",
        "echo state net",
        "last season, repeated",
    }


def test_the_rows_that_score_choose_nothing():
    noise = np.random.default_rng(0).normal(size=ROWS)
    other = np.where(np.arange(ROWS) < ROWS - 18, noise, noise[::-1])
    a, b = (tj.io.fit_forecast(x, tj.rules.Force(every=0, hidden=4)) for x in (noise, other))
    pd.testing.assert_frame_equal(a.tried, b.tried)
    assert not np.allclose(a.errors.net, b.errors.net) and a.errors.net.mean() > 0.6


def test_a_forecast_that_runs_far_warns_and_gives_its_numbers(found):
    net = found.model.net
    growing = dataclasses.replace(found.model, net=net.replace(direct=1.3 * net.direct))
    with pytest.warns(tj.InputWarning, match="far from any number"):
        said = growing.predict(sales(), ahead=60).sold
    assert said.notna().all() and said.max() > 10_000 and said.min() >= 0


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (sales()[:1], "more of the past"),
        (sales()[::3], "3 times as far apart"),
        (sales().drop(columns="sold"), "no column 'sold'"),
        (pd.concat([sales(), sales()]), "comes twice"),
        (sales().astype({"sold": object}).replace({900.0: "9oo"}), "'9oo' is not a number"),
    ],
)
def test_a_table_that_cannot_be_continued_is_refused(found, table, words):
    with pytest.raises(tj.InputError, match=words):
        found.model.predict(table, ahead=3)


@pytest.mark.parametrize(
    ("text", "names", "values"),
    [
        ("5\n6\n7\n", "1", [5, 6, 7]),
        ("Flow at the weir\n\nflow\n5\n\n7\n", "flow", [5, np.nan, 7]),
        ("year,people\n1992,7\n1991,6\n1990,5\n", "people", [5, 6, 7]),
        ("a,b,v\n2001,1,7\n2000,12,6\n2000,11,5\n", "v", [5, 6, 7]),
        ("T,p\n9,1\n7,2\n8,3\n", "T p", [9, 7, 8]),
        ("date,v\n2024-02-01,7\n2024-01-30,5\n2024-01-31,6\n", "v", [5, 6, 7]),
        (",0\n0,5\n1,6\n2,7\n3,2\n", "0", [5, 6, 7]),
        (",v\n0,5\n1,6\n2,7\n3,2\n", "v", [5, 6, 7]),
        (
            "date,time,v\n2024-01-02,00:00,7\n2024-01-01,22:00,5\n2024-01-01,23:00,6\n",
            "v",
            [5, 6, 7],
        ),
        ("t,v\n" + "".join(f"{n},{n} kg\n" for n in range(20) if n != 1), "v", [0, np.nan, 2]),
    ],
)
def test_what_places_the_rows_orders_them_and_is_not_predicted(tmp_path, text, names, values):
    (tmp_path / "t.csv").write_text(text)
    steps = steps_of(tmp_path / "t.csv")
    assert [column.name for column in steps.table.columns] == names.split()
    np.testing.assert_array_equal(steps.values[:3, 0], values)
    again = steps_of(tmp_path / "t.csv", columns=names.split())
    np.testing.assert_array_equal(again.values, steps.values)


def test_numbers_in_an_unknown_spelling_lose_no_column():
    with pytest.raises(tj.InputError, match="'5-' is not a number"):
        steps_of(pd.DataFrame({"a": [1, 2], "b": ["5-", "6-"]}))


@pytest.mark.parametrize("code", [-9999, -999])
def test_codes_are_gaps_however_many_there_are(found, code):
    table = sales()
    table.loc[10:70:10, "sold"] = code
    assert np.isnan(steps_of(table).values).sum() == 7
    assert (steps_of(table, missing="none").values == code).sum() == 7
    with pytest.warns(tj.InputWarning, match="line 11, column 'sold'"):
        said = found.model.predict(table, ahead=3)
    np.testing.assert_allclose(said.sold, sales(ROWS + 3).sold[ROWS:], atol=5)


def test_a_forecast_starts_after_the_last_value(found):
    blank = sales(ROWS + 9).assign(sold=sales().sold)
    pd.testing.assert_frame_equal(*(found.model.predict(t, ahead=4) for t in (blank, sales())))


def test_a_real_rise_is_data_and_counts_in_the_error():
    rate = 3.75 + (np.arange(ROWS) >= ROWS - 7) + np.random.default_rng(0).normal(0, 0.004, ROWS)
    found = tj.io.fit_forecast(rate, hidden=8)
    assert found.errors.net.min() > 0.2
    assert found.model.predict(rate, ahead=1).to_numpy() == pytest.approx(4.75, abs=0.3)


def test_counts_never_go_below_zero_but_a_balance_may(found):
    falling = sales().assign(sold=sales().sold.to_numpy()[::-1] - 960)
    for table, floor in ((falling.assign(sold=falling.sold.clip(0)), 0), (falling, -np.inf)):
        net = found.model.net.replace(offset=found.model.net.offset - 0.3)
        with warnings.catch_warnings(action="ignore"):
            least = dataclasses.replace(found.model, net=net).predict(table, ahead=9).sold.min()
        assert least == 0 if floor == 0 else least < 0


def test_a_season_too_long_for_the_lags_is_repeated_and_the_search_stops_early():
    random, day = np.random.default_rng(0), np.arange(1000)
    sold = 400 + random.normal(0, 5, 1000) + np.tile(random.normal(0, 50, 200), 5)
    sold[day % 200 == 150] = 3000
    found = tj.io.fit_forecast(sold, hidden=8)
    assert found.model.configuration["season"] == 200
    assert (found.errors.net == found.errors.seasonal).all()
    assert (found.errors.net < found.errors.linear / 3)[:20].all()
    assert (found.tried.net == "echo state net").sum() == len(forecasting.ECHO["ridge"])
    said = found.model.predict(sold, ahead=200).to_numpy()[:, 0]
    np.testing.assert_allclose(said, sold[-200:], atol=0.01)


def test_too_few_rows_or_too_far_a_horizon_is_refused():
    with pytest.raises(tj.InputError, match="needs 40"):
        tj.io.fit_forecast(sales(30))
    with pytest.raises(tj.InputError, match="from 1 to 18"):
        tj.io.fit_forecast(sales(), ahead=19)


@pytest.mark.slow
def test_the_commands_continue_lorenz_for_several_lyapunov_times(cli):
    series = pd.DataFrame(lorenz(9, 3200), columns=["x", "y", "z"])
    series[:3000].to_csv("past.csv", index=False)
    summary = json.loads(cli("train forecast past.csv --out n.npz --plot n.png --json")[1])
    assert summary["chosen"]["net"] == "echo state net"
    assert summary["errors"][-1]["net"] < 0.1 < summary["errors"][-1]["linear"]
    said = pd.read_csv(io.StringIO(cli("predict n.npz past.csv --ahead 200 --plot p.png")[1]))
    np.testing.assert_allclose(said, series[3000:], atol=2)
    assert "last value" in cli("train forecast past.csv --rule tram --hidden 16 --out n.npz")[1]
    assert len(cli("predict n.npz past.csv --ahead 5")[1].splitlines()) == 6
    assert "can't be exported" in cli("export n.npz --to c --out c")[2]
