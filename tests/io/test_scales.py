import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tramjax as tj
from tramjax.errors import InputError
from tramjax.io.coding.columns import Column
from tramjax.io.coding.encoding import with_tuples
from tramjax.io.coding.kinds import column_of, kind_of
from tramjax.io.coding.scales import outlier_notes, scale_channel, scale_table
from tramjax.io.reading.sheet import read_sheet


def cells_of(**columns):
    return read_sheet(pd.DataFrame(columns), (), text=()).columns()


def fitted(y=None, **inputs):
    """The inputs' codings, and then the target's."""
    cells = cells_of(**inputs)
    answers = cells_of(y=np.arange(len(cells[0].values)) % 2 if y is None else y)
    columns = [column_of(c, kind_of(c)) for c in cells]
    targets = [column_of(answers[0], "bit" if y is None else "number")]
    every = np.ones(len(cells[0].values), bool)
    sides = scale_table(columns, cells, targets, answers, every, every)
    return sides[0] + sides[1]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**20),
    count=st.sampled_from([2, 5, 40, 9000]),
    skew=st.floats(0.01, 4),
    zeros=st.sampled_from([0, 0.5, 0.98]),
    outliers=st.lists(st.sampled_from([-9999, 1e12, 3e12, 0.1 + 0.2, 0.3]), max_size=4),
    real=st.booleans(),
)
def test_values_trained_on_stay_apart_and_any_other_is_bounded(
    seed, count, skew, zeros, outliers, real
):
    random = np.random.default_rng(seed)
    x = np.append(
        random.lognormal(0, skew, count).round(3) * (random.random(count) > zeros), outliers
    )
    column = fitted(random.normal(size=len(x)) if real else None, x=x)[0]
    assert Column(**with_tuples(json.loads(json.dumps(dataclasses.asdict(column))))) == column
    values = np.unique(x.round(3))
    assert (np.diff(column.coded(values)) > 0).all() and len(column.knots) <= 16
    probes = np.append(values, [-1e100, 1e100])
    np.testing.assert_allclose(column.coded(probes), np.interp(probes, *column.corners), atol=1e-6)
    assert np.abs(column.coded(probes)).max() < 5 * np.sqrt(len(x))


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("outliers", [[1e9], [-9999] * 100, [-9999, 9999], [4e4, 5e5, 6e6]])
def test_outliers_values_set_no_scale_and_are_named(outliers, real):
    tame = np.random.default_rng(0).normal(50, 10, 500)
    x, y = np.append(tame, outliers), np.append(tame, tame[: len(outliers)])
    channel = scale_channel(Column(name="x", kind="number"), *cells_of(x=x), np.ones(len(x), bool))
    for column in (fitted(y if real else None, x=x)[0], channel):
        np.testing.assert_allclose(column.coded(tame), (tame - tame.mean()) / tame.std(), atol=1e-9)
        assert np.abs(column.coded(x)).max() < 8
        assert column.outside(cells_of(x=x)[0]).tolist() == [False] * 500 + [True] * len(outliers)
        assert (
            f"line 501, column 'x': '{outliers[0]:.0f}'"
            in outlier_notes([column], cells_of(x=x))[0]
        )


def test_a_line_decides_whether_the_inputs_of_a_number_are_bent():
    a, b = np.random.default_rng(0).lognormal(0, 2, (2, 600))
    a[0] = 1000 * a.max()
    column, _, target = fitted(a + b, a=a, b=b)
    np.testing.assert_allclose(column.coded(a), (a - a.mean()) / a.std(), atol=1e-9)
    assert target.scale == pytest.approx((a + b).std())
    assert np.corrcoef(fitted(np.log(b), b=b)[0].coded(b), np.log(b))[0, 1] > 0.8


def test_a_slip_in_a_target_is_reined_in_but_many_large_targets_are_not():
    x = np.random.default_rng(0).normal(size=400)
    for count, is_reined in ((1, True), (20, False)):
        y = np.where(np.arange(400) < count, 99999, x)
        target = fitted(y, x=x)[1]
        decoded = target.decode(target.clipped(target.encode_target(cells_of(y=y)[0])).T)
        np.testing.assert_allclose(decoded[count:], y[count:], atol=1e-9)
        assert decoded[0] < 8 if is_reined else decoded[0] == pytest.approx(99999)


def test_only_columns_like_the_pixels_share_their_scale():
    random = np.random.default_rng(0)
    pixels = {f"p{n}": random.choice([0, 80, 240], 200) for n in range(40)}
    seldom = np.where(np.arange(200) < 5, 6, 0)
    others = {"p40": seldom, "p41": random.uniform(size=200), "visits": seldom}
    assert [column.scale == 80 for column in fitted(**pixels, **others)[39:43]] == [1, 1, 0, 0]


@pytest.mark.parametrize("kind", [None, "category"])
@pytest.mark.parametrize("dtype", [bool, float])
def test_bools_and_floats_are_coded_alike(dtype, kind):
    flags = np.array([True, False, False])
    cells = cells_of(x=flags.astype(dtype))[0]
    column = column_of(cells, kind or kind_of(cells), keep_case=True)
    one, other = (column.encode_input(c) for c in cells_of(a=flags, b=flags.astype(float)))
    assert one.tolist() == other.tolist() and one[0, 0] > one[0, 1]


def test_decimals_and_a_damaged_coding():
    x = np.append(np.arange(100), 0.125)
    columns = fitted(a=x, b=np.float32(x.round(1)), c=x.round(), d=x / 3)
    assert [column.decimals for column in columns[:4]] == [3, 1, 0, 9]
    with pytest.raises(InputError, match="makes no sense"):
        Column(name="x", kind="number", knots=((1, 0), (0, 1))).check()


def skewed(name, seed):
    random = np.random.default_rng(seed)
    x = random.lognormal(3, 1, 4000)
    if name == "twice":
        return pd.DataFrame({"x": x, "y": 2 * x})
    if name == "tail":
        return pd.DataFrame({"x": x, "other": random.normal(size=4000), "y": x > 250})
    kind = random.choice(3, 4000, p=[0.96, 0.02, 0.02])
    return pd.DataFrame({"x": random.normal(np.array([100, 600, 900])[kind], 15), "y": kind})


@pytest.mark.parametrize("name", ["twice", "tail", "peaks"])
@pytest.mark.slow
def test_a_net_learns_from_rare_large_values(name):
    table, new = tj.io.read_table(skewed(name, 0), "y"), skewed(name, 1)
    answers = tj.fit(table, scored=False).model.predict(new).y
    if name == "twice":
        assert ((answers - new.y) ** 2).mean() < 0.01 * new.y.var()
    else:
        assert (answers == new.y).groupby(new.y).mean().mean() > 0.9


def test_a_signals_long_tails_are_coded_on_a_straight_line_and_a_tables_are_bent():
    step = np.arange(4000)
    x = np.random.default_rng(0).laplace(size=len(step)) * (1 + step // 500 % 2)
    frame = pd.DataFrame({"x": x, "loud": step // 500 % 2})

    def ratio(data):
        (column,) = data.encoding.inputs
        zero, one, eight = column.coded(np.array([0.0, 1.0, 8.0]))
        return (eight - zero) / (one - zero)

    assert ratio(tj.io.read_sequences(frame, "loud")) == pytest.approx(8, rel=1e-3)
    assert ratio(tj.io.read_table(frame, "loud")) < 7
