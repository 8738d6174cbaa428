import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from scipy.special import softmax

import tramjax as tj
from tests.export import examples
from tests.export.examples import BITS, SEVERAL, exported
from tests.helpers import net_of
from tramjax.analysis import reachable
from tramjax.export import checks, smallest
from tramjax.tasks.patterns import all_inputs


def test_a_neuron_gets_the_fewest_bits_that_enumeration_finds():
    x, random = all_inputs(4), np.random.default_rng(0)
    small = np.array(list(itertools.product(range(-1, 2), repeat=4))) @ x.T
    needed = set()
    for weights in random.normal(size=(12, 5)):
        on = x @ weights[:4] + weights[4] >= 0
        fits = small[:, on].min(axis=1, initial=99) > small[:, ~on].max(axis=1, initial=-99)
        found = tj.export.convert(net_of([[0]], [weights[:4]], weights[4:]))
        assert ((x @ found.net.input[0] + found.net.bias >= 0) == on).all()
        assert (found.check.outcome, found.net.bits) == ("proved", 2 if fits.any() else 3)
        needed.add(found.net.bits)
    assert needed == {2, 3}


@pytest.mark.parametrize("kind", ["settling bits", "sequence bits", "characters"])
def test_a_proof_holds_and_a_changed_weight_refutes_it(kind):
    found = exported(kind)
    inputs = checks.every_input(found.encoding)
    spoilt = dataclasses.replace(found.net, recurrent=found.net.recurrent[:, ::-1])
    assert found.check.outcome == "proved"
    assert checks.by_proof(found.original, spoilt, found.encoding, inputs).outcome == "refuted"


def shift_register(length):
    """Its output is on only after `length` ones in a row."""
    recurrent = np.eye(length + 1, k=-1)
    recurrent[-1, :-1] = 1
    arrays = (recurrent, np.eye(length + 1, 1), np.append(np.zeros(length), 0.5 - length))
    net = net_of(*arrays)
    return tj.nets.SequenceNet(
        **{k: v for k, v in vars(net).items() if k not in ("horizon", "head")}
    )


def test_the_product_finds_a_difference_that_only_one_long_string_shows(monkeypatch):
    found = tj.export.convert(shift_register(12))
    assert (found.check.outcome, found.check.cases) == ("proved", 2 * 2**12 + 2)
    never = dataclasses.replace(found.net, bias=found.net.bias - 99 * (np.arange(13) == 12))
    check = checks.by_proof(found.original, never, found.encoding, np.array([[-1], [1]]))
    assert (check.outcome, round(check.changed * check.cases)) == ("refuted", 2)
    monkeypatch.setattr(reachable, "MOST_STEPS", 1000)
    assert str(tj.export.convert(shift_register(12)).check).startswith("tested, not proved")


def test_too_many_inputs_are_tested_and_not_proved():
    found = tj.export.convert(net_of([[0]], [np.arange(1, 18)], [-1]))
    assert (found.check.outcome, found.check.changed) == ("tested", 0)  # whole weights stay exact


def test_too_few_bits_for_the_proof_are_said_to_be():
    with pytest.warns(tj.InputWarning, match="weights of 4 bits keep every answer"):
        found = tj.export.convert(*examples.settling(BITS, SEVERAL, start=0.0), bits=2)
    assert (found.net.bits, found.check.outcome) == (2, "refuted")


def test_neurons_that_nothing_reads_are_dropped():
    net, coding = examples.sequence(BITS, SEVERAL)
    found = tj.export.convert(net.replace(recurrent=net.recurrent.at[:, 1:3].set(0)), coding)
    assert (found.net.hidden, found.check.outcome) == (2, "proved")


@pytest.mark.parametrize("kind", ["settling bits, real", "layered, real", "sequence numbers"])
def test_sixteen_bits_keep_real_answers(kind):
    original, coding = exported(kind).original, exported(kind).encoding
    check = tj.export.convert(original, coding, bits=16).check
    assert check.outcome == "tested"
    assert check.changed < 0.02


def test_an_integer_leaky_net_follows_the_original_until_a_field_is_nearly_0():
    """Feedback then parts the two runs, so only most of the answers can be near."""
    found, x = exported("leaky, real"), np.random.default_rng(0).normal(size=(40, 30, 2))
    before, after = (np.array(net.predict(x).scores) for net in (found.original, found.net))
    assert np.quantile(np.abs(after - before), 0.9) < 0.003 < before.std() / 50


def test_an_integer_series_net_follows_the_original_at_any_length():
    original, coding = examples.series()
    net = tj.export.convert(original, coding, bits=16, input_range=8).net
    x, lengths = np.random.default_rng(0).normal(size=(20, 20, 2)), np.arange(1, 21)
    before, after = (np.array(n.predict(x, lengths=lengths).scores) for n in (original, net))
    np.testing.assert_allclose(after - after[:, :1], before - before[:, :1], atol=0.02)


def test_an_integer_series_net_is_compared_on_a_file_of_uneven_series(tmp_path):
    beats, labels = tj.tasks.heartbeats(30)
    lines = (" ".join(map(str, [y, *x])) for x, y in zip(beats, labels, strict=True))
    (path := tmp_path / "beats.txt").write_text("\n".join(lines))
    coding, (net, _) = tj.io.read_series(path).encoding, examples.series(channels=1)
    outputs = sum(coding.groups)
    net = net.replace(readout=net.readout[:outputs], offset=net.offset[:outputs])
    found = tj.export.convert(net, coding, bits=16).compare(path)
    assert (found.answers, found.changed) == (30, 0)
    assert found.before == found.after != {}


def test_a_net_with_no_encoding_takes_bits_unless_it_is_given_a_range():
    net = net_of([[0]], [[1, -0.01]], [0])
    with pytest.raises(tj.InputError, match="--range"):
        tj.export.convert(net).net.predict([0.5, 100.0])
    numbers = tj.export.convert(net, input_range=200).net
    assert numbers.predict([[0.5, 100.0], [1.5, 100.0]]).outputs.tolist() == [[-1], [1]]
    with pytest.warns(tj.InputWarning, match="clipped to 256"):
        numbers.predict([0.5, 300.0])


def test_smooth_neurons_are_refused():
    signs = examples.sequence(BITS, SEVERAL)[0]
    net = tj.nets.RateNet.random(jax.random.key(0), **signs.sizes._asdict(), head=signs.head)
    with pytest.raises(tj.InputError, match="only nets of sign neurons"):
        tj.export.convert(net)
    with pytest.raises(tj.InputError, match="NaN"):
        tj.export.convert(signs.replace(bias=signs.bias * jnp.nan))


def test_a_solvers_limit_is_not_taken_for_a_proof_that_more_bits_are_needed(monkeypatch):
    tops = []

    def out_of_nodes(*, bounds, **_):
        tops.append(bounds.ub[0])
        return optimize.OptimizeResult(status=1, x=None, mip_node_count=smallest.NODES)

    monkeypatch.setattr(optimize, "milp", out_of_nodes)
    found = tj.export.convert(net_of([[0]], [[0.9, 0.53, 0.31, 0.2]], [0.1]))
    assert (tops, found.check.outcome) == ([1], "proved")


def test_a_search_with_no_time_left_still_ends_in_a_proof_and_shows_its_progress(monkeypatch):
    monkeypatch.setattr(smallest, "SECONDS", 0)
    shares = []
    found = tj.export.convert(
        *examples.settling(BITS, SEVERAL), progress=lambda s, _: shares.append(s)
    )
    assert found.check.outcome == "proved"
    assert shares == [1] * 6


def test_the_default_bits_keep_the_score_of_a_skewed_number():
    x = np.random.default_rng(0).lognormal(3, 1, 400)
    table = tj.io.read_table(frame := pd.DataFrame({"x": x, "y": 2 * x}), "y")
    net = tj.train(jax.random.key(0), table.task, tj.rules.Tram(hidden=16)).net
    found = tj.export.convert(net, table.encoding).compare(frame)
    assert found.changed < 0.02
    assert found.after["y"]["r2"] == pytest.approx(found.before["y"]["r2"], abs=1e-4)


def test_the_check_sees_changes_in_signals_that_a_wild_scale_has_made_faint():
    """Loud signals all get one class, and so would hide what rounding does to faint ones."""
    net, coding = examples.series(channels=1)
    faint = np.random.default_rng(0).normal(size=(200, 40, 1)) / 1000
    net = net.replace(bias=net.bias / 1000)
    found = tj.export.convert(net, coding, bits=16)
    real = checks.changes(net.predict(faint), found.net.predict(faint), found.net.head).mean()
    assert real > 0.05
    assert found.check.changed > 0.02


def test_net_code_follows_the_columns_own_coding():
    found = exported("layered")
    rows = checks.random_rows(found.encoding, (500,))
    rows[:100, -1], scale = np.geomspace(0.1, 2e5, 100).round(), found.raw_scale
    wanted = found.net.coded(checks.coded(found.encoding, rows))
    raw, numbers = (wanted > 0).astype(float), [0, 6, 8, 9]
    raw[:, numbers] = np.nan_to_num(scale * rows[:, [0, 2, 4, 5]], nan=-(2**31)).round()
    assert np.abs(found.code(raw) - wanted).max() <= 1
    assert (found.code(raw) == wanted).mean() > 0.99


def test_a_file_of_whole_numbers_has_a_raw_scale_of_one():
    counts = np.random.default_rng(0).integers(300, 700, 60)
    for step, scale in ((1, 1), (0.25, 100)):
        table = tj.io.read_table(pd.DataFrame({"adc": step * counts, "y": counts > 500}), "y")
        assert tj.export.convert(net_of([[0]], [[1]], [0]), table.encoding).raw_scale == scale


@pytest.mark.parametrize("kind", ["layered", "settling numbers", "calibrated bits"])
def test_the_confidence_is_the_calibrated_probability_of_the_original(kind):
    found = exported(kind)
    x = checks.coded(found.encoding, checks.random_rows(found.encoding, (300,))).clip(-2, 2)
    answer, scores = found.answer(found.net.coded(x)), np.array(found.original.predict(x).scores)
    for k, (column, fields) in enumerate(found.encoding.by_target(scores)):
        fields = fields if column.width > 1 else np.hstack([0 * fields, fields])
        chances = softmax(column.sharpness * fields + np.array(column.offsets), axis=1)
        wanted = 100 * chances[np.arange(len(x)), answer.classes[:, k]]
        assert np.quantile(np.abs(answer.confidence[:, k] - wanted), 0.9) < 1.5
        assert wanted.std() > 5


def test_a_column_too_large_for_the_raw_scale_gets_its_own_and_spoils_no_other(tmp_path):
    columns = (
        examples.number("volts", mean=0.002, scale=0.001, decimals=6),
        examples.number("hertz", mean=5e9, scale=1e8, decimals=0),
    )
    found = tj.export.convert(*examples.settling(columns, SEVERAL))
    found.write(tmp_path)
    header = (tmp_path / "net.h").read_text()
    assert "#define NET_RAW_SCALES {1000000, 0.1}" in header and "NET_RAW_SCALE " not in header
    assert found.code((found.raw_scale * [0.003, 4.8e9]).round()).tolist() == [1024, -2048]
