import dataclasses
import itertools

import jax.numpy as jnp
import numpy as np
import pytest

import tramjax as tj
from tests.export import examples
from tests.export.examples import BITS, SEVERAL, exported
from tests.helpers import net_of
from tramjax.export import checks, reachable, samples
from tramjax.tasks.logic import all_inputs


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
    inputs = samples.every_input(found.encoding)
    spoilt = dataclasses.replace(found.net, recurrent=found.net.recurrent[:, ::-1])
    assert found.check.outcome == "proved"
    assert checks.by_proof(found.original, spoilt, found.encoding, inputs).outcome == "refuted"


def shift_register(length):
    """Its output is on only after `length` ones in a row."""
    recurrent = np.eye(length + 1, k=-1)
    recurrent[-1, :-1] = 1
    arrays = (recurrent, np.eye(length + 1, 1), np.append(np.zeros(length), 0.5 - length))
    net = net_of(*arrays)
    return tj.nets.SequenceNet(**{k: v for k, v in vars(net).items() if k != "horizon"})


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
    net = examples.sequence(BITS, SEVERAL)[0].replace(activation="tanh")
    with pytest.raises(tj.InputError, match="only nets of sign neurons"):
        tj.export.convert(net)
    with pytest.raises(tj.InputError, match="NaN"):
        tj.export.convert(net.replace(activation="sign", bias=net.bias * jnp.nan))
