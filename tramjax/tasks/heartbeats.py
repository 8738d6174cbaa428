"""Generated series that look like heartbeats, to try things on. They are no medical data."""

import numpy as np

from tramjax.errors import check_range

# The place, width and height of each wave (P, Q, R, S and T), in a beat of length 1.
_NORMAL = np.array(
    [(0.2, 0.04, 0.4), (0.37, 0.015, -0.4), (0.42, 0.02, 3), (0.47, 0.015, -0.7), (0.72, 0.06, 0.7)]
)
_WIDE_R, _INVERTED_T = _NORMAL.copy(), _NORMAL.copy()
_WIDE_R[2, 1] *= 1.7
_INVERTED_T[4, 2] *= -0.6
_CLASSES = (_NORMAL, _WIDE_R, _INVERTED_T)


def heartbeats(count: int, seed: int = 0) -> tuple[list[np.ndarray], np.ndarray]:
    """Noisy beats of 80 to 120 steps, and their labels: 0 normal, 1 a wide peak, 2 a late dip.

    >>> beats, labels = heartbeats(4)
    >>> labels.tolist(), all(80 <= len(beat) <= 120 for beat in beats)
    ([0, 1, 2, 0], True)
    """
    check_range("count", count, 1, 10**5)
    random, labels = np.random.default_rng(seed), np.arange(count) % len(_CLASSES)
    return [_beat(random, _CLASSES[label]) for label in labels], labels


def _beat(random: np.random.Generator, waves: np.ndarray) -> np.ndarray:
    time = np.linspace(0, 1, random.integers(80, 121))
    places, widths, heights = waves.T
    places = places + random.uniform(-0.08, 0.08)
    widths, heights = (
        values * random.uniform(0.8, 1.2, len(waves)) for values in (widths, heights)
    )
    beat = np.exp(-0.5 * ((time[:, None] - places) / widths) ** 2) @ heights
    wander = 0.3 * np.sin(2 * np.pi * (time + random.random()))
    return beat + wander + random.normal(0, 0.2, len(time))
