import itertools

import jax
import numpy as np
import pytest

import tramjax as tj
from tests.helpers import key
from tramjax.traces.curves import lap_of, strokes_of
from tramjax.traces.repertoire import INK_LIMIT, UNSCORED, WINDOW
from tramjax.traces.scores import ink_score

LEGS, BAR, DOT = [[0, 90], [40, 0], [80, 90]], [[15, 60], [65, 60]], [[100, 0]]
TASK = tj.traces.prepare_all({"A": [LEGS, BAR, DOT], "V": [LEGS]})
LAP = np.array(TASK.laps[0, : TASK.lengths[0]])
RUN = np.resize(LAP, (TASK.run_steps, 3))
score = jax.jit(TASK.score)


def test_a_lap_lifts_the_pen_only_between_strokes_that_are_apart():
    lines = [[[0, 0], [2, 0]], [[2, 0], [2, 1]], [[0, 1]]]
    lap = lap_of([np.array(line, float) for line in lines], 1)
    down = [[0, 0, 1], [1, 0, 1], [2, 0, 1], [2, 1, 1]]
    assert lap.tolist() == [*down, [1, 1, -1], [0, 1, 1], [0, 1, 1], [0, 0.5, -1]]
    assert [len(stroke) for stroke in strokes_of(lap)] == [4, 2]
    ring = lap_of([np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]], float)], 1)
    assert ring.tolist() == [[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]]


def test_the_score_equals_distances_between_densely_sampled_ink():
    def dense(pen):
        pairs = [(a, b) for a, b in itertools.pairwise(pen) if min(a[2], b[2]) > 0]
        lines = [np.linspace(a[:2], b[:2], 2001) for a, b in pairs]
        return np.vstack([pen[pen[:, 2] > 0, :2], *lines]), [line[1000] for line in lines]

    def farthest(points, ink):
        return max(np.hypot(*(ink - point).T).min() for point in points)

    for seed in range(3):
        pen, drawing = np.random.default_rng(seed).normal(0.5, 1, (2, 20, 3)).astype(np.float32)
        found = jax.jit(ink_score)(pen, 16, drawing)
        marks = [*pen[:16][pen[:16, 2] > 0, :2], *dense(pen[:16])[1]]
        wanted = drawing[drawing[:, 2] > 0, :2]
        uncovered = max(farthest(wanted, dense(half)[0]) for half in (pen[:9], pen[8:16]))
        stray = farthest(marks, dense(drawing)[0])
        np.testing.assert_allclose([found.stray, found.uncovered], [stray, uncovered], atol=2e-3)


def lifted(where):
    return np.column_stack([RUN[:, :2], np.where(where, -1, RUN[:, 2])])


PIXELS = TASK.to_pixels(RUN[:, :2])
FAULTS = {
    "no bar": (lifted(np.abs(PIXELS[:, 1] - 60) < 0.01), "uncovered"),
    "no dot": (lifted(PIXELS[:, 0] > 95), "uncovered"),
    "tires": (lifted(np.arange(len(RUN)) > 3.4 * len(LAP)), "uncovered"),
    "never down": (lifted(True), "uncovered"),
    "never up": (np.column_stack([RUN[:, :2], np.ones(len(RUN))]), "stray"),
    "jumps with the pen down": (np.resize(LAP[LAP[:, 2] > 0], RUN.shape), "stray"),
    "too small": (0.8 * RUN, "stray"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_wrong_ink_fails(name):
    pen, fault = FAULTS[name]
    assert vars(score(0, pen))[fault] > INK_LIMIT


def test_the_right_ink_passes_after_two_laps_of_anything_and_only_for_its_own_cue():
    late = np.vstack([np.full((2 * len(LAP), 3), 9.0), RUN[7:]])[: len(RUN)]
    assert score(0, late).value < 0.15 and score(1, RUN).value > INK_LIMIT
    assert score(0, np.nan * RUN).value == np.inf


def test_a_lesson_goes_round_each_lap_and_leaves_the_cue_clean():
    lesson, noisy = jax.device_get(
        jax.jit(lambda k: (made := TASK.examples(k, (5,), 0.5, signs=True), made.noisy(k, 1.0)))(
            key()
        )
    )
    assert lesson.inputs[:, 0, 2:].sum(axis=0).tolist() == [4, 4]
    for inputs, targets in zip(lesson.inputs, lesson.targets, strict=True):
        cue = inputs[0, 2:].argmax()
        lap = np.array(TASK.laps)[cue, : int(TASK.lengths[cue])]
        runs = [np.resize(np.roll(lap, -n, axis=0), (WINDOW + 5, 3)) for n in range(len(lap))]
        (run,) = [run for run in runs if (run[1:WINDOW, :2] == inputs[1:, :2]).all()]
        assert (run[0, :2] != inputs[0, :2]).all()
        assert (targets == np.hstack([run[1:-4, :2], run[5:, :2], run[1:-4, 2:]])).all()
    np.testing.assert_allclose(lesson.shares.sum(axis=(0, 1)), [0.5, 0.5, 0.25, 0.25, 0.1], 1e-4)
    assert not lesson.shares[:, :UNSCORED].any()
    assert (noisy.inputs != lesson.inputs).any(axis=(0, 1)).tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("drawings", "cause"),
    [
        ([[LEGS]], "a name"),
        ({}, "1 to 100"),
        ({"A": LEGS}, "A: a drawing is a list of strokes"),
        ({"A": [DOT, DOT]}, "single point"),
        ({"A": [[[0, 0], [1, np.nan]]]}, "NaN"),
        ({"A": [BAR] * 200}, "limit is 1,500"),
    ],
)
def test_refusals(drawings, cause):
    with pytest.raises(tj.InputError, match=cause):
        tj.traces.prepare_all(drawings)
