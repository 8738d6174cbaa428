import contextlib

import jax.numpy as jnp
import numpy as np
import pytest

import tramjax as tj
from tramjax.traces.curves import resample, shape
from tramjax.traces.orbits import period_of
from tramjax.traces.scores import frechet

SWITCH = tj.traces.prepare(shape("switch", laps=4))
STEPS = 5 * len(SWITCH.points)
ANGLE = np.linspace(0, 2 * np.pi, 100)
RING = np.column_stack([np.cos(ANGLE), np.sin(ANGLE)])


def switch(laps, turns=2.5):
    return SWITCH.from_pixels(shape("switch", laps=laps, turns=turns, wobble=0))


def verdict(curve, trace=SWITCH):
    return tj.traces.judge_curve(resample(curve, 0.3)[: 5 * len(trace.points)], trace)


LEFT_CIRCLE = SWITCH.from_pixels(250 + 100 * (np.tile(RING, (200, 1)) - (1.5, 0)) * (1, -1))
BAD = {
    "one circle": (LEFT_CIRCLE, "keeps to a part"),
    "1.5 turns": (switch(40, 1.5), "miscounts"),
    "3.5 turns": (switch(30, 3.5), "miscounts"),
    "one miscount": (np.vstack([switch(11), LEFT_CIRCLE[25:125], switch(20)]), "miscounts"),
    "right and then stuck": (np.vstack([switch(15), LEFT_CIRCLE[25:]]), "keeps to a part"),
    "backwards": (switch(30)[::-1], "backwards"),
    "scaled by 0.7": (0.7 * switch(40), "strays"),
}


@pytest.mark.parametrize("seed", range(4))
def test_frechet_equals_the_plain_recursion(seed):
    window, curve = np.split(
        np.random.default_rng(seed).normal(size=(30, 2)).astype(np.float32), [8]
    )
    table = np.full((9, 23), np.inf)
    table[0] = 0
    for i, j in np.ndindex(8, 22):
        table[i + 1, j + 1] = max(
            np.hypot(*(window[i] - curve[j])), min(table[i, j], table[i, j + 1], table[i + 1, j])
        )
    np.testing.assert_allclose(frechet(window, curve), table[-1].min(), rtol=1e-6)
    np.testing.assert_allclose(frechet(window, curve, jnp.int32(5)), table[-1, :6].min(), rtol=1e-6)


def test_the_right_curve_passes():
    assert verdict(switch(30)).solved and verdict(switch(30)).score < 0.2


@pytest.mark.parametrize("name", BAD)
def test_bad_curves_fail_and_are_told_how(name):
    curve, words = BAD[name]
    assert not verdict(curve).solved and words in verdict(curve).reason


def test_a_point_nan_and_the_wrong_speed_fail():
    fast = resample(switch(80), 0.7)[:STEPS]
    for curve, words in ((0 * fast, "stops"), (np.nan * fast, "flies off"), (fast, "speed")):
        found = tj.traces.judge_curve(curve, SWITCH)
        assert found.score == np.inf and words in found.reason


@pytest.mark.parametrize(("corners", "passes"), [(3, False), (4, False), (99, True)])
def test_a_circle_passes_only_for_a_circle(corners, passes):
    angle = np.linspace(0, 2 * np.pi, corners + 1)
    polygon = np.column_stack([np.cos(angle), -np.sin(angle)])
    trace = tj.traces.prepare(polygon)
    assert trace.laps > 1 and verdict(trace.from_pixels(np.tile(polygon, (80, 1))), trace).solved
    rings = [verdict(r * np.tile(RING, (90, 1)), trace) for r in np.arange(1.2, 1.7, 0.03)]
    assert any(ring.solved for ring in rings) == passes


@pytest.mark.parametrize("laps", [0.93, 1, 1.15, 1.5, 2.3])
def test_a_loop_with_a_gap_or_an_overlap_becomes_whole_laps(laps):
    angle = np.linspace(0, 2 * np.pi * laps, 300)
    with pytest.warns(match="straight line") if laps < 1 else contextlib.nullcontext():
        trace = tj.traces.prepare(np.column_stack([np.cos(angle), np.sin(angle)]))
    pixels = trace.to_pixels(trace.points)
    turning = np.diff(np.unwrap(np.arctan2(pixels[:, 1], pixels[:, 0])))
    turns = turning.sum() / (2 * np.pi)
    assert turning.min() > 0.15 and abs(turns - trace.laps * max(int(laps), 1)) < 0.1


def test_the_period_and_exponents_of_a_known_cycle():
    class Rotation(tj.nets.Net):
        @property
        def sizes(self):
            return tj.nets.Sizes(2, 0, 2)

        def first_state(self):
            return jnp.zeros(0)

        def advance(self, state, point):
            radius, angle = jnp.linalg.norm(point), jnp.arctan2(point[1], point[0]) + 0.27
            return state, (0.9 * radius + 0.1) * jnp.array([jnp.cos(angle), jnp.sin(angle)])

    cycle = tj.traces.cycle(Rotation(head=tj.nets.Head("each step", real=True)), SWITCH)
    np.testing.assert_allclose(cycle.period, 2 * np.pi / 0.27, rtol=1e-3)
    np.testing.assert_allclose(cycle.floquet, [1, 0.9**cycle.period], rtol=0.02)
    assert period_of(np.random.default_rng(0).normal(size=(400, 2))) is None


def test_an_overshoot_is_trimmed_but_the_tail_of_a_nine_is_kept():
    angles = np.linspace(0, 2.4 * np.pi, 121)
    overshot = 100 * np.column_stack([np.cos(angles), np.sin(angles)])
    trace = tj.traces.prepare(overshot)
    length = len(trace.reference) * 0.1 * trace.scales[0]
    assert length / trace.laps == pytest.approx(200 * np.pi, rel=0.02)
    with pytest.warns(match="ends 200 pixels from its start"):
        trace = tj.traces.prepare(
            np.vstack([overshot[:101], np.linspace([100, 5], [100, 200], 40)])
        )
    assert trace.to_pixels(trace.reference)[:, 1].max() > 190
