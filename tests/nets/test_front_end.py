import jax
import numpy as np
import pytest

import tramjax as tj
from tests.export import examples
from tramjax.io.coding.encoding import Coded
from tramjax.io.coding.steps import run_steps
from tramjax.models.linear import averaged
from tramjax.nets import front_end
from tramjax.nets.leaky import apply_hold


def by_numpy(frames):
    """Each band's mean power in octaves, over that of white noise of deviation 1."""
    length = len(frames)
    hann = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(length) / length)
    spectrum = np.fft.rfft((frames - np.floor(frames.mean(axis=0) + 0.5)) * hann[:, None], axis=0)
    power, edges = abs(spectrum) ** 2 / (3 / 8 * length), front_end.band_edges(length, 1)
    return np.log2(np.add.reduceat(power, edges[:-1]) / np.diff(edges)[:, None] + 1e-9)


@pytest.mark.parametrize("length", front_end.FRAMES[1:])
@pytest.mark.parametrize("size", [30, 1000, 30_000])
def test_the_front_end_is_numpys_fft_within_a_quarter_of_an_octave(length, size):
    random = np.random.default_rng(0)
    tones = np.sin(np.arange(length)[:, None] * random.uniform(0, 3, 50))
    frames = (size * (tones + random.normal(0, 0.1, tones.shape))).clip(-32767, 32767).round()
    found = front_end.features(frames.astype(np.int32)[:, None])
    wanted = by_numpy(frames)
    is_heard = (wanted > wanted.max(axis=0) - 10) & (wanted > 4)  # within 30 dB of the loudest
    assert abs(found[0] - frames.mean(axis=0)).max() <= 0.5
    assert abs(found[1:] / front_end.OCTAVE - wanted)[is_heard].max() < 0.25


def test_numpy_and_jax_agree_on_frames_that_fill_16_bits():
    frames = np.random.default_rng(0).choice([-32767, 0, 32767], (16, 3, 200)).astype(np.int32)
    wanted = front_end.features(frames)
    np.testing.assert_array_equal(jax.jit(front_end.features)(frames), wanted)
    np.testing.assert_allclose(wanted[1] / 256, by_numpy(frames[:, 0])[0], atol=0.25)


def test_a_net_answers_alike_by_whole_recordings_by_samples_and_by_rows_of_frames():
    net, _ = examples.blended(examples.CLASSES, hold=3, margin=1.0)
    x = np.random.default_rng(0).normal(size=(2, 61, 2)).astype(np.float32)
    whole, lengths = net.predict(x), np.array([61, 61])
    streamed = run_steps(net, Coded(np.vstack(x), lengths))[1]
    np.testing.assert_allclose(np.vstack(whole.scores), streamed.scores, atol=1e-4)
    np.testing.assert_array_equal(whole.is_far.ravel(), streamed.is_far)
    rows = front_end.frame_rows(np.vstack(x), lengths, 8).reshape(2, 15, -1)
    np.testing.assert_allclose(
        net.replace(frame=1).predict(rows).scores, whole.scores[:, 3::4], atol=1e-4
    )
    assert not whole.scores[:, :3].any() and whole.scores[:, 3].all()


def test_averages_begin_as_the_first_row_and_widen():
    net, _ = examples.blended(examples.CLASSES, frame=1)
    x = np.random.default_rng(0).normal(size=(12, 2)).astype(np.float32)
    wanted = [x[0]]
    for row, share in zip(x[1:], [1 / 2, 1 / 4, 1 / 4] + [1 / 8] * 8, strict=True):
        wanted.append(wanted[-1] + share * (row - wanted[-1]))
    np.testing.assert_allclose(tj.analysis.hidden_states(net, x).averages[:, 0], wanted, atol=1e-6)
    twice = averaged(Coded(np.vstack([x, x]), np.array([12, 12])), (3,))
    np.testing.assert_allclose(twice, wanted + wanted, atol=1e-6)


@pytest.mark.parametrize(
    ("leads", "wanted"),
    [
        ([1, -1, 1, -1, 1], [0, 0, 0, 0, 0]),
        ([1, 1, 1, -1], [0, 0, 1, 1]),
        ([1, 1, -1, 1, 1], [0, 0, 0, 0, 1]),
        ([3, -1, -3], [1, 1, 0]),
    ],
)
def test_an_answer_yields_to_a_lasting_rival_or_a_clear_one(leads, wanted):
    held, dissent, given = np.float32([1, 0]), np.int32(0), []
    for lead in leads:
        held, dissent = apply_hold(held, dissent, np.float32([0, lead]), np.int32(99), 2, 2.0)
        given.append(int(held.argmax()))
    assert given == wanted
