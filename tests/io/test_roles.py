"""What each column is taken for, whatever it is called."""

import numpy as np
import pandas as pd
import pytest

import tramjax as tj
from tests.io.shapes import generated
from tramjax.io.coding.encoding import Reading
from tramjax.io.coding.measurements import read_measurements

STEP = np.arange(3000)
SHAKE = np.random.default_rng(1).normal(512, 8, 3000).round()
LOG = pd.DataFrame({"shake": SHAKE, "y": np.where(STEP // 370 % 2, "on", "off")})


@pytest.mark.parametrize(
    ("name", "rate"),
    {
        **{"time": 2, "Elapsed time": 2, "time (s)": 2, "time_ms": 2000, "t/ns": 2e9},
        **{"time (min)": 1 / 30, "time_h": 1 / 1800, "time [days]": 1 / 43200},
        **{"year": None, "time (weeks)": None, "h": None},
    }.items(),
)
def test_a_clock_gives_a_sample_rate_only_in_the_unit_that_it_names(name, rate):
    data = tj.io.read_sequences(LOG.assign(**{name: STEP / 2}), target="y")
    assert data.roles.time == (name,)
    assert data.encoding.sample_rate == (rate and pytest.approx(rate))


@pytest.mark.parametrize("spelling", ["{} ms", "{}ms"])
def test_a_clock_with_its_unit_in_each_cell_is_no_input(spelling):
    table = LOG.assign(elapsed=[spelling.format(20 * step) for step in STEP])
    data = tj.io.read_sequences(table, target="y")
    assert data.roles.time == ("elapsed",) and "elapsed" not in data.roles.inputs
    assert data.encoding.sample_rate == pytest.approx(50)
    assert read_measurements(table, tj.io.Flags(), "forecast").roles.time == ("elapsed",)


@pytest.mark.parametrize(("cell", "words"), [("ERR", "not a number"), ("3 s", "not in 'ms'")])
def test_one_bad_cell_in_a_clock_with_units_is_named(cell, words):
    cells = [cell if step == 150 else f"{20 * step} ms" for step in STEP]
    with pytest.raises(tj.InputError, match=f"'{cell}' is {words}"):
        tj.io.read_sequences(LOG.assign(elapsed=cells), target="y")


@pytest.mark.parametrize(
    "form", ["log", "series", pytest.param("forecast", marks=pytest.mark.slow)]
)
def test_a_new_clock_in_another_unit_is_refused(form):
    def table(unit):
        rows = LOG.assign(elapsed=[f"{20 * step} {unit}" for step in STEP])[:740]
        return rows.assign(take=STEP[:740] // 37) if form == "series" else rows

    if form == "forecast":
        read = tj.io.fit_forecast(table("ms"), columns="shake").model.encoding.past
    elif form == "log":
        read = tj.io.read_sequences(table("ms"), "y").encoding.read
    else:
        read = tj.io.read_series(table("ms"), "y", id="take", time="elapsed").encoding.read
    read(table("ms"), Reading())
    with pytest.raises(tj.InputError, match="'elapsed' is in 's', and the training rows"):
        read(table("s"), Reading())


def roles_of(form, table, target):
    if form in ("forecast", "motion"):
        return read_measurements(table, tj.io.Flags(), form).roles
    if form == "series":
        return tj.io.read_series(table, target, id=table.columns[0], time=table.columns[1]).roles
    return (tj.io.read_table if form == "table" else tj.io.read_sequences)(table, target).roles


@pytest.mark.filterwarnings("ignore::tramjax.InputWarning")
@pytest.mark.parametrize("form", ["table", "log", "series", "forecast", "motion"])
def test_nonsense_names_never_change_the_roles_in_silence(form):
    outcomes = []
    for seed in range(60):
        table = generated(form, seed, awkward=False)
        nonsense = {name: f"qz{'kw' * n}" for n, name in enumerate(table)}
        try:
            named = roles_of(form, table, "y")
        except tj.InputError:
            continue
        try:
            blind = roles_of(form, table.rename(columns=nonsense), nonsense["y"])
        except tj.InputError as error:
            assert "--" in str(error), seed
            outcomes.append("asked")
            continue
        parts = ["inputs", "time"]
        if any(table[name].nunique() > 1 for name in named.recording):
            parts += ["recording", "ignored"]
        is_same = nonsense.get(named.group) == blind.group and all(
            [nonsense[name] for name in vars(named)[part]] == list(vars(blind)[part])
            for part in parts
        )
        decided = {nonsense[name] for name in (named.group, *named.time) if name}
        assert is_same or decided & {column for column, _ in blind.suspects}, (seed, named, blind)
        outcomes.append("same" if is_same else "both scores")
    assert outcomes.count("same") >= 30, outcomes


@pytest.mark.parametrize("name", ["seconds", "qzkw"])
@pytest.mark.parametrize(
    "clock",
    [STEP // 10, STEP // 50, 1.7e9 + STEP // 100, np.cumsum(SHAKE % 3 + 9), (STEP / 33).round(1)],
)
def test_a_clock_is_never_an_input(name, clock):
    data = tj.io.read_sequences(LOG.assign(**{name: clock}), "y")
    assert (data.roles.inputs, data.roles.time, data.count) == (("shake",), (name,), 1)


def test_a_rising_sensor_is_taken_for_a_clock_aloud_and_the_remedy_works():
    warming = LOG.assign(temp=20 + STEP / 200)
    assert "--number 'temp'" in " ".join(tj.io.read_sequences(warming, "y").notes)
    assert tj.io.read_sequences(warming, "y", number="temp").roles.inputs == ("shake", "temp")


@pytest.mark.parametrize(
    ("column", "flags"),
    [(STEP // 100, "--time 'k'.*--id 'k'"), (3000 - STEP, "--time 'k'.*--ignore 'k'")],
)
def test_where_two_readings_remain_it_asks(column, flags):
    with pytest.raises(tj.InputError, match=flags):
        tj.io.read_sequences(LOG.assign(k=column), "y")
    assert tj.io.read_sequences(LOG.assign(k=column), "y", time="k").roles.inputs == ("shake",)


def test_a_column_whose_values_never_come_back_parts_recordings_and_a_switch_is_an_input():
    table = LOG.assign(k=np.repeat([*"pqr"], [900, 1300, 800]), mode=STEP // 410 % 3)
    data = tj.io.read_sequences(table, "y", validation=0)
    assert data.coded.lengths.tolist() == [900, 1300, 800]
    assert data.roles.inputs == ("shake", "mode")
    assert tj.io.read_sequences(table, "y", id="none").count == 1


def test_two_devices_that_take_turns_are_not_run_as_one():
    table = LOG.assign(ms=STEP // 2 * 20, k=np.tile(["left", "right"], 1500))
    with pytest.raises(tj.InputError, match="--id 'k'"):
        tj.io.read_sequences(table, "y")
    assert tj.io.read_sequences(table, "y", id="k").count == 2


@pytest.mark.parametrize("order", [None, "day"])
def test_serial_dates_are_split_as_dates_are(order):
    walk = np.cumsum(np.random.default_rng(0).normal(size=(200, 2)), axis=0)
    rows = pd.DataFrame(walk, columns=["a", "y"]).assign(day=44197 + STEP[:200])
    table = pd.concat([rows.assign(shop=shop) for shop in "NS"], ignore_index=True)
    table = table.sort_values(order) if order else table
    dated = table.assign(day=pd.to_datetime(table.day, unit="D", origin="1899-12-30"))
    serial, iso = (tj.io.read_table(t, "y").holdout for t in (table, dated))
    assert serial.in_time and serial.group_ranks.tolist() == iso.group_ranks.tolist()
    assert not tj.io.read_table(table, "y", time="none").holdout.in_time


@pytest.mark.parametrize(
    ("odd", "flags", "is_gap"),
    [
        (-9999, {}, True),
        (-99, {}, True),
        (99999, {}, True),
        (9999.9, {}, True),
        (60000, {}, False),
        (-5000, {}, False),
        (599, {}, False),
        (-9999, {"missing": "none"}, False),
        (-9999, {"missing": -1}, False),
        (-1, {"missing": -1}, True),
        ("n.d.", {"missing": [-1, "N.D."]}, True),
    ],
)
def test_one_rule_finds_codes_in_every_form(odd, flags, is_gap):
    def outcome(value):
        table = LOG[:800].assign(shake=[*SHAKE[:5], value, *SHAKE[6:800]])
        long = table.assign(run=STEP[:800] // 10, t=STEP[:800] % 10)
        return [
            tj.io.read_table(table, "y", **flags).coded.values,
            tj.io.read_sequences(table, "y", **flags).coded.values,
            tj.io.read_series(long, "y", id="run", time="t", **flags).coded.values,
            read_measurements(table, tj.io.Flags(**flags), "forecast").values,
        ]

    for found, blank in zip(outcome(odd), outcome(np.nan), strict=True):
        assert np.array_equal(found, blank, equal_nan=True) == is_gap


def test_a_saved_encoding_knows_its_codes_and_999_among_its_like_is_data():
    table = LOG.assign(shake=np.where(STEP == 5, -9999, SHAKE), price=STEP * 7 % 1000)
    shake, price = tj.io.read_table(table, "y").encoding.inputs
    assert (shake.missing, price.missing) == (("-9999",), ())
    assert not tj.io.read_table(LOG.assign(p=np.resize([199, 249, 999], 3000)), "y").roles.missing


@pytest.mark.parametrize(("rows", "is_class"), [(370, True), (3, False)])
def test_null_is_a_class_where_it_fills_whole_spells(rows, is_class):
    table = LOG.assign(y=LOG.y.where(STEP // rows != 2, "null"))
    data = tj.io.read_sequences(table, "y")
    assert ("null" in data.encoding.targets[0].levels) == is_class == data.scored.all()
    assert not tj.io.read_sequences(table, "y", missing="null").scored.all()


@pytest.mark.parametrize(
    ("name", "encoding"), [("tlak_ř", "cp1250"), ("давление", "cp1251"), ("圧力", "shift-jis")]
)
def test_a_text_encoding_is_named_remembered_and_shown(cli, name, encoding):
    LOG[:400].rename(columns={"shake": name}).to_csv("a.csv", index=False, encoding=encoding)
    line = "train table a.csv --target y --validation 0 --iterations 1 --hidden 2 --out n.npz"
    assert "--encoding" in cli(line)[2]
    status, _, err = cli(f"{line} --encoding {encoding}")
    assert status == 0 and name in err and f"read as {encoding.replace('-', '_')}" in err
    assert cli("predict n.npz a.csv")[0] == 0
    assert "not text in NONESUCH" in cli(f"{line} --encoding nonesuch")[2]


def test_groups_with_noisy_labels_are_suspected_and_a_weak_cause_is_not():
    random = np.random.default_rng(0)
    k, flips = random.integers(0, 60, 3000), random.random(3000) < 0.2
    for labels, suspects in ((random.random(60) < 0.5, 1), (np.arange(60) < 30, 0)):
        table = LOG.assign(k=k, y=labels[k] ^ flips)
        assert len(tj.io.read_table(table, "y").roles.suspects) == suspects
