"""Scores that can be believed. A learner by heart gets random labels right only through a leak."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tramjax as tj
from tests.stand_ins import fit_linear, fit_nearest, trained_by
from tramjax.io.coding.encoding import Reading
from tramjax.io.coding.holdout import Holdout


def noise(count, seed=0, columns=6):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(count, columns))).add_prefix("x")
    return frame.assign(y=random.choice(["a", "b"], count))


def visits(people, each, name):
    """Each person's rows are alike, and have one random label."""
    frame = noise(people).loc[np.repeat(np.arange(people), each)]
    frame.iloc[:, :-1] += np.random.default_rng(1).normal(0, 0.01, (len(frame), 6))
    return frame.assign(**{name: [f"P{n}" for n in frame.index]}).reset_index(drop=True)


@pytest.fixture
def by_heart(monkeypatch):
    trained_by(monkeypatch, fit_nearest)
    return lambda frame, **how: tj.fit(tj.io.read_table(frame, "y", **how))


@pytest.mark.parametrize("count", [150, 3000])
def test_copies_stay_on_one_side(by_heart, count):
    fitted = by_heart(pd.concat([noise(count)] * 4))
    assert abs(fitted.scores["y"]["accuracy"] - 0.5) < 0.12 and "duplicates kept" in fitted.how


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("ward", {"group": "ward"}),
        ("ward", {"ignore": "ward"}),
        ("Patient ID", {"ignore": "patient id"}),
        ("subject", {}),
    ],
)
def test_groups_are_held_out_whole(by_heart, name, how):
    fitted = by_heart(visits(120, 5, name), **how)
    assert abs(fitted.scores["y"]["accuracy"] - 0.5) < 0.15 and f"groups of {name!r}" in fitted.how


def test_without_their_groups_the_same_rows_leak(by_heart):
    assert by_heart(visits(120, 5, "who").drop(columns="who")).scores["y"]["accuracy"] > 0.95


@pytest.mark.parametrize("how", [{"ignore": "when"}, {"time": "when"}, {}])
@pytest.mark.parametrize("count", [300, 2500])
def test_a_table_with_dates_never_learns_from_the_future(count, how):
    days = np.random.default_rng(0).permutation(count)
    dates = (pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")).strftime("%d %b %Y")
    holdout = tj.io.read_table(noise(count).assign(when=dates), "y", **how).holdout
    scoring = [part for part in holdout.splits(True, False) if part.test.any()]
    assert len(scoring) == (5 if count == 300 else 1)
    for learns, chooses, scores in scoring:
        assert days[learns].max() < days[chooses].min() <= days[chooses].max() < days[scores].min()


def test_a_survey_is_scored_by_folds_and_a_truth_table_is_fitted_whole(by_heart):
    random = np.random.default_rng(0)
    survey = pd.DataFrame(random.choice(["yes", "no"], (200, 12))).assign(y=noise(200).y)
    fitted = by_heart(survey)
    assert fitted.is_held_out and abs(fitted.scores["y"]["accuracy"] - 0.5) < 0.12
    assert fitted.model.predict(survey, probabilities=True).p_a.between(0.3, 0.7).all()
    task = tj.tasks.parity(7)
    fitted = by_heart(pd.DataFrame(np.int8(task.inputs)).assign(y=np.int8(task.targets[:, 0])))
    assert fitted.scores["y"]["accuracy"] == 1 and "100% of the possible rows" in fitted.how


def test_a_test_file_gives_the_score_and_changes_nothing_else(monkeypatch):
    trained_by(monkeypatch, fit_linear)
    data, test = tj.io.read_table(noise(300), "y"), noise(77, seed=1)
    plain, tested = tj.fit(data), tj.fit(data, test=test)
    assert tested.scores["y"]["accuracy"] == (plain.model.predict(test).y == test.y).mean()
    assert tested.model.encoding == plain.model.encoding
    with pytest.raises(tj.InputError, match="no column 'y'"):
        tj.fit(data, test=test.drop(columns="y"))


def test_balancing_moves_the_decision_and_leaves_the_probabilities_true(monkeypatch):
    trained_by(monkeypatch, fit_linear)
    random = np.random.default_rng(0)
    rare = random.random(8000) < 0.05
    frame = pd.DataFrame(
        {"a": random.normal(size=8000) + 1.5 * rare, "y": np.where(rare, "r", "u")}
    )
    said = {}
    for balance in (False, True):
        model = tj.fit(tj.io.read_table(frame[:4000], "y", balance=balance)).model
        answers = model.predict(frame[4000:], probabilities=True)
        assert answers.p_r.mean() == pytest.approx(rare.mean(), abs=0.01)
        said[balance] = (answers.y == "r")[rare[4000:]].mean()
    assert said[False] < 0.3 and said[True] > 0.65


@given(
    sizes=st.lists(st.integers(1, 60), min_size=3, max_size=60),
    share=st.sampled_from([None, 0.1, 0.5]),
    chooses=st.booleans(),
    in_time=st.booleans(),
)
def test_no_unit_ever_has_two_roles(sizes, share, chooses, in_time):
    units = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    times = units * 1.0 if in_time else None
    rounds = Holdout.of(units, np.ones(len(units), int), share, times=times).splits(chooses, False)
    for part in rounds:
        roles = [set(units[flags]) for flags in part]
        assert roles[0] and sum(map(len, roles)) == len(set.union(*roles))
    scored = sum(part.test.astype(int) for part in rounds)
    assert scored.max() <= 1 and (in_time or len(rounds) == 1 or scored.all())


def waves(count, gain=1.0, steps=40, seed=0):
    random, fast = np.random.default_rng(seed), np.arange(count) % 2
    phase = np.arange(steps) / np.where(fast, 1.5, 4)[:, None] + random.uniform(0, 7, (count, 1))
    values = gain * (np.sin(phase) + random.normal(0, 0.2, phase.shape))
    return pd.DataFrame(values).add_prefix("t").assign(y=np.where(fast, "fast", "slow"))


def test_a_subject_is_a_group_and_never_a_step_or_a_channel():
    wide = waves(24).assign(subject=np.arange(24) // 4)
    data = tj.io.read_series(wide, "y")
    assert set(data.coded.lengths) == {40} and "subject" in data.holdout.basis
    long = wide.reset_index(names="run").melt(["run", "y", "subject"], var_name="t")
    long["t"] = long.t.str[1:].astype(int)
    for read in (tj.io.read_series, tj.io.read_sequences):
        data = read(long, "y", id="run", time="t")
        assert [c.name for c in data.encoding.inputs] == [
            "value"
        ] and "subject" in data.holdout.basis
    with pytest.raises(tj.InputError, match="'age' is unlike the measurements"):
        tj.io.read_series(waves(24).assign(age=np.linspace(20, 70, 24) ** 1.1 % 50), "y")


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ({"gain": 1000}, "same units"),
        ({"gain": 0.001}, "same units"),
        ({"steps": 8}, "length of 8 steps"),
        ({"steps": 2400}, "length of 2,400 steps"),
    ],
)
def test_series_in_other_units_or_of_another_length_are_refused(tmp_path, how, cause):
    def saved(frame):
        frame.set_index("y").to_csv(tmp_path / "series.tsv", sep="\t", header=False)
        return tmp_path / "series.tsv"

    encoding = tj.io.read_series(saved(waves(20))).encoding
    reading = Reading()
    assert len(encoding.read(saved(waves(6, gain=1.5, steps=55, seed=1)), reading).lengths) == 6
    with pytest.raises(tj.InputError, match=cause):
        encoding.read(saved(waves(6, **how)), reading)


def test_one_long_recording_is_cut_in_time_and_loses_no_step():
    signal, labels = tj.tasks.activity_log(20_000, 0)
    data = tj.io.read_sequences(pd.DataFrame(signal).add_prefix("x").assign(y=labels), "y")
    parts = (data.task, data.validation)
    assert data.holdout.in_time and sum(int(part.scored.sum()) for part in parts) == 20_000
    assert all(len(p.group_ids) == p.count for t in parts for p in t.parts)


@pytest.mark.parametrize("spell", [str, int])
def test_a_group_of_any_name_gets_a_second_score(by_heart, spell):
    table = visits(120, 5, "k")
    table["k"] = table.k.str[1:].map(spell).radd("H" if spell is str else 0)
    fitted = by_heart(table)
    assert fitted.scores["y"]["accuracy"] > 0.9
    assert abs(fitted.second_scores["k"]["y"]["accuracy"] - 0.5) < 0.15
    assert not by_heart(table, group="none", time="none").second_scores
    assert not by_heart(table.assign(k=np.random.default_rng(0).integers(0, 41, 600))).second_scores


@pytest.mark.slow
def test_the_summary_gives_both_scores_and_names_the_flag(cli):
    visits(40, 6, "ward").to_csv("a.csv", index=False)
    out = cli("train table a.csv --target y --hidden 8")[1]
    first, second = map(float, re.findall(r"  accuracy ([\d.]+)%", out))
    assert first > 90 and second < 75 and "--group 'ward'" in out


def test_a_score_is_from_the_files_own_targets(monkeypatch):
    trained_by(monkeypatch, fit_linear)
    table = noise(300).assign(y=lambda rows: 1000 + 200 * rows.x0)
    table.loc[[20, 200], "y"] = 60_000
    fitted = tj.fit(tj.io.read_table(table, "y"))
    np.testing.assert_allclose(np.sort(fitted.predictions[0].truth), np.sort(table.y), rtol=1e-5)
    assert abs(fitted.scores["y"]["r2"]) < 0.05
    data = tj.io.read_table(table, "y", validation=0.5)
    truth = data.encoding.decode(np.asarray(data.validation.targets)).y
    np.testing.assert_allclose(truth, table.y[data.holdout.mask], rtol=1e-5)


def test_test_rows_that_were_trained_on_are_counted_and_left_out(monkeypatch):
    trained_by(monkeypatch, fit_nearest)
    table, fresh = noise(300), noise(200, seed=1)
    data = tj.io.read_table(table, "y")
    mixed, same = tj.fit(data, test=pd.concat([table, fresh])), tj.fit(data, test=table)
    assert mixed.scores == tj.fit(data, test=fresh).scores and "300 of its 500 rows" in mixed.how
    assert not same.is_held_out and "says little" in same.how and same.trained_on == "all 300 rows"


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_copied_stretch_of_a_log_is_found_and_idle_steps_are_no_copy(is_sparse):
    def log(seed):
        x = np.random.default_rng(seed).normal(size=6000)
        x = x > 1.7 if is_sparse else np.where(np.arange(6000) // 500 % 2, x, 0)
        return pd.DataFrame({"x": x, "y": np.arange(6000) // 500 % 2})

    data = tj.io.read_sequences(log(0), "y", validation=0)

    def seen(table):
        coded = data.encoding.encode(data.encoding.read(table, Reading()))
        return data.has_seen(coded, ~data.holdout.mask)

    assert seen(log(0)).all() and not seen(log(1)).any()
    flags = seen(pd.concat([log(1)[:1000], log(0)[2500:5000]]))
    assert flags[1000:].all() and not flags[:900].any()
