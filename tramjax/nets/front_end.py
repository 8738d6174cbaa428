"""The spectral front end: each frame of a channel gives its mean, and its power in a few bands.

Frames overlap by half, so there is one for each hop of half a frame. All the arithmetic is in 32
bits, and is that of the exported C, so a net trains on exactly what it will see on a chip. The
functions take NumPy's arrays or JAX's.
"""

import itertools
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Array

Values = TypeVar("Values", np.ndarray, Array)

FRAMES = (1, 4, 8, 16, 32, 64, 128, 256, 512, 1024)
"""The lengths that a frame may have. With 1, a net reads the samples themselves."""
UNIT = 1024
"""The whole number that stands for a sample, or a feature, of 1."""
LARGEST = 2**15 - 1
BANDS, FEWEST_BANDS = 24, 2
"""The channels share `BANDS` bands, and each channel gets at least `FEWEST_BANDS`."""
COSINE_BITS = 14
OCTAVE = 256
"""The increase in a band's feature when its power doubles."""
VALUES_AT_ONCE = 2**16
"""The values in one block of frames: few enough to stay in the processor's cache."""


def hop_of(frame: int) -> int:
    return max(frame // 2, 1)


def band_edges(frame: int, channels: int) -> np.ndarray:
    """Return each band's first bin, and the end. The top band is 4 times as wide as the lowest."""
    positions = np.linspace(0, 1, min(max(BANDS // channels, FEWEST_BANDS), frame // 2) + 1)
    return np.unique(np.round(1 + frame // 2 * (4**positions - 1) / 3).astype(int))


def feature_count(frame: int, channels: int) -> int:
    return channels * len(band_edges(frame, channels)) if frame > 1 else channels


def cosines(frame: int) -> np.ndarray:
    return np.round(2**COSINE_BITS * np.cos(2 * np.pi * np.arange(frame) / frame)).astype(np.int32)


def log_offsets(frame: int, channels: int) -> np.ndarray:
    """Return the offsets that make each band's feature 0 for white noise of deviation 1 LSB.

    The LSB is the samples' last bit. The Hann window leaves a power of 3 / 8 / frame in each bin.
    """
    power = 3 / 8 / frame * np.diff(band_edges(frame, channels)) * 4.0**15
    return np.round(OCTAVE * np.log2(power)).astype(np.int32)


def quantise(samples: Values) -> Values:
    """Round samples to 16-bit integers, in which `UNIT` stands for 1."""
    xp: Any = samples.__array_namespace__()
    return xp.floor(samples * UNIT + 0.5).clip(-LARGEST, LARGEST).astype(np.int32)


def features(frames: Values) -> Values:
    """Map integers [frame, channels, ...] to [features, ...], channel after channel.

    A band's feature is OCTAVE * log2(power) as `log_offsets` sets its zero, and is never under 0.
    """
    xp: Any = frames.__array_namespace__()
    (length, channels), rest = frames.shape[:2], frames.shape[2:]
    frames = frames.reshape(length, -1)
    means = (frames.sum(axis=0, keepdims=True, dtype=np.int32) + length // 2) // length
    centred = frames - means
    # Each frame is scaled to fill 16 bits, so that a faint one loses no precision.
    exponent = _bit_length(abs(centred).max(axis=0, keepdims=True))
    hann = (2**COSINE_BITS - cosines(length)[:, None]) >> 1
    real, imaginary = _fft(_rounded(((centred << 15) >> exponent) * hann))
    power, edges = real * real + imaginary * imaginary, band_edges(length, channels)
    sums = [power[a:b].sum(axis=0, dtype=np.int32) for a, b in itertools.pairwise(edges)]
    logs = _log2(xp.stack(sums)) + 2 * OCTAVE * exponent - log_offsets(length, channels)[:, None]
    both = xp.concatenate([means, logs.clip(0)]).reshape(len(edges), channels, -1)
    return both.swapaxes(0, 1).reshape(-1, *rest)


def frame_rows(samples: np.ndarray, lengths: np.ndarray, frame: int) -> np.ndarray:
    """Return float features for concatenated recordings, with a row for each whole hop.

    A row has seen the samples up to the end of its hop. A recording's first sample stands for
    those before it.
    """
    if frame == 1:
        return samples
    (ends, firsts), channels = hop_ends(lengths, frame), samples.shape[1]
    rows = np.empty((len(ends), feature_count(frame, channels)), np.float32)
    size, ages = max(VALUES_AT_ONCE // (frame * channels), 1), np.arange(1 - frame, 1)[:, None]
    for part in (slice(start, start + size) for start in range(0, len(ends), size)):
        frames = quantise(samples[np.maximum(ends[part] + ages, firsts[part])])
        rows[part] = features(frames.swapaxes(1, 2)).T / UNIT
    return rows


def hop_ends(lengths: np.ndarray, frame: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the last sample of each whole hop, and the first of its recording."""
    hop, counts = hop_of(frame), row_counts(lengths, frame)
    firsts = np.repeat(np.cumsum(lengths) - lengths, counts)
    numbers = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return firsts + np.minimum((numbers + 1) * hop, np.repeat(lengths, counts)) - 1, firsts


def row_counts(lengths: np.ndarray, frame: int) -> np.ndarray:
    """Count each recording's rows. The least is one, even within a hop, as no task may be empty."""
    return np.maximum(lengths // hop_of(frame), 1)


def _fft(values: Values) -> tuple[Values, Values]:
    """Return the discrete Fourier transform along the first axis, divided by the length.

    It decimates in frequency, and halves the values at each stage so that they stay in 16 bits.
    """
    xp: Any = values.__array_namespace__()
    length, table = len(values), cosines(len(values))
    real, imaginary = values[None], 0 * values[None]
    while (half := real.shape[1] // 2) > 0:
        turns = np.arange(half)[None, :, None] * len(real)
        cos, sin = table[turns], table[turns - length // 4]
        real, imaginary = real >> 1, imaginary >> 1
        a, b = (part[:, :half] - part[:, half:] for part in (real, imaginary))
        turned = (a * cos + b * sin, b * cos - a * sin)
        real, imaginary = (
            xp.concatenate([part[:, :half] + part[:, half:], _rounded(odd)])
            for part, odd in zip((real, imaginary), turned, strict=True)
        )
    return real[:, 0], imaginary[:, 0]


def _rounded(product: Values) -> Values:
    """Round away the fractional bits that a product with a cosine has gained."""
    return (product + 2 ** (COSINE_BITS - 1)) >> COSINE_BITS


def _bit_length(values: Values) -> Values:
    length = 0 * values
    for shift in (16, 8, 4, 2, 1):
        length = length + (values >> length >> shift > 0) * np.int32(shift)
    return length + (values > 0)


def _log2(values: Values) -> Values:
    """Return OCTAVE * log2(values), interpolated linearly between powers of two; and 0 for 0."""
    values = values.clip(1)
    length = _bit_length(values)
    return OCTAVE * (length - 2) + (values << (31 - length) >> 22)
