"""Teaching on a device: each class's mean is the mean of all its lessons, in whatever order.

`templates/c/learner.c.jinja` does the same, bit for bit.
"""

import dataclasses
import math
from typing import Self

import numpy as np
from jaxtyping import ArrayLike

from tramjax.errors import InputError, check_range
from tramjax.export import firmware
from tramjax.export.integers import LARGEST_INPUT, Member
from tramjax.export.leaky import IntegerLeakyNet, IntegerMeans, distances

MOST_SPARE = 64
LARGEST_COUNT = 2**16 - 1
"""The largest total weight of a class's lessons. Their weights are halved to stay within it."""
SHARE_BITS = 14


@dataclasses.dataclass(frozen=True, kw_only=True)
class Learner:
    """The C's `net_learner_t`, with its functions as methods that return a new learner.

    A recording is a row of the net's whole-number inputs for each sample, as `Exported.code` gives.
    Each is run from `net_reset`.
    """

    net: IntegerLeakyNet
    limits: firmware.Familiar | None
    sums: np.ndarray
    """For each class, the weighted sum of the whitened values that it was taught."""
    counts: np.ndarray
    """The sums of those weights. An exported mean weighs as much as one sample."""

    @classmethod
    def of(cls, net: IntegerLeakyNet, limits: firmware.Familiar | None, spare: int) -> Self:
        """Return the learner as it is after `net_learner_reset`."""
        assert net.class_means is not None
        check_range("the spare classes", spare, 0, MOST_SPARE)
        sums = np.pad(net.class_means.means, ((0, spare), (0, 0)))
        counts = np.repeat([1, 0], [len(sums) - spare, spare])
        return cls(net=net, limits=limits, sums=sums, counts=counts)

    def forget(self) -> Self:
        """Return a learner that knows no class."""
        return dataclasses.replace(self, sums=0 * self.sums, counts=0 * self.counts)

    def teach(self, x: ArrayLike, label: int) -> Self:
        """Apply `net_teach` after each sample. A series is one lesson, at its end."""
        if self.net.head.when == "last step":
            return self.learn(x, label, 1)
        white, ages = self._along(x)
        return self._taught(white[ages > 0], label, 1)

    def learn(self, x: ArrayLike, label: int, pace: int) -> Self:
        """Apply `net_learn`: one lesson at the recording's end, which weighs `pace` samples."""
        check_range("the pace", pace, 0, 255)
        white, ages = self._along(x)
        return self._taught(white[-1:][ages[-1:] > 0], label, pace)

    def classify(self, x: ArrayLike) -> firmware.Answer:
        """Apply `net_classify` after each sample. The scores are the exported net's."""
        (white, ages), is_known = self._along(x), self.counts > 0
        squares = np.where(is_known, distances(white, self._means), 2**32 - 1)
        classes, nearest = squares.argmin(axis=1), squares.min(axis=1)
        scores, is_far = self.net.along(None, np.asarray(x, np.int64))
        is_past_limit = (nearest > self.known.taught_limit) & (ages >= self.net.warm_up)
        has_none = (ages == 0) | ~is_known.any()
        assert is_far is not None
        unfamiliar = np.where(self.counts[classes] > 1, is_past_limit, is_far) | ~is_known.any()
        if self.limits:
            outside = self.limits.outside(np.asarray(x))
            is_series = self.net.head.when == "last step"
            unfamiliar |= np.logical_or.accumulate(outside) if is_series else outside
        shift, factor = self.odds
        gaps = np.minimum((squares - nearest[:, None])[:, is_known] >> shift, 2**15 - 1)
        confidence = firmware.percent(-gaps * factor >> 10) if is_known.any() else 0 * classes
        return firmware.Answer(
            scores=scores,
            classes=np.where(has_none, 0, classes)[:, None],
            confidence=np.where(unfamiliar | has_none, 0, confidence)[:, None],
            unfamiliar=unfamiliar,
        )

    def label(self, x: ArrayLike) -> int:
        """Return the number of the class at the recording's end, as `net_label` does."""
        classes = self.classify(x).classes
        assert classes is not None
        return int(classes[-1, 0])

    @property
    def known(self) -> IntegerMeans:
        assert self.net.class_means is not None
        return self.net.class_means

    @property
    def odds(self) -> tuple[int, int]:
        """The shift and the factor from a squared distance to log-odds, as in `firmware.Odds`."""
        factor = 2**10 * firmware.BIT / math.log(2) * self.known.sharpness
        shift = min(max(10 - math.frexp(factor)[1], 0), 30)
        return shift, min(round(factor * 2**shift), 2**15 - 1)

    @property
    def window(self) -> int:
        """The number of samples that makes a lesson long enough for `net_learn`."""
        return max(2 * self.net.hop << max(self.net.pooling, *self.net.windows), 128)

    def members(self) -> list[Member]:
        return [
            ("int32_t", "sums", self.sums.shape, "of what each class was taught"),
            ("uint16_t", "counts", self.counts.shape, "of its lessons; 0 if it has had none"),
        ]

    @property
    def _means(self) -> np.ndarray:
        """Each class's mean, computed with one division for all of its values."""
        counts = self.counts.clip(1)[:, None]
        shifts = np.frexp(counts)[1].astype(np.int64) - 1
        shares = (1 << (shifts + SHARE_BITS)) // counts
        return ((self.sums >> shifts) * shares + 2 ** (SHARE_BITS - 1)) >> SHARE_BITS

    def _taught(self, rows: np.ndarray, label: int, weight: int) -> Self:
        check_range("the label", label, 0, len(self.counts) - 1)
        sums, counts = self.sums.copy(), self.counts.copy()
        for white in rows:
            if counts[label] + weight > LARGEST_COUNT:
                sums[label], counts[label] = sums[label] >> 1, counts[label] >> 1
            sums[label], counts[label] = sums[label] + weight * white, counts[label] + weight
        return dataclasses.replace(self, sums=sums, counts=counts)

    def _along(self, x: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return the whitened values after each sample, and the net's steps up to there."""
        samples = np.asarray(x)
        is_coded = (
            samples.dtype.kind in "iu" and samples.size and np.abs(samples).max() <= LARGEST_INPUT
        )
        if not (is_coded and samples.shape[1:] == (self.net.channels,)):
            raise InputError(
                f"a recording has a row of {self.net.channels} whole numbers for each sample, as "
                "`Exported.code` gives them"
            )
        states = [self.net.first_state(), *self.net.states(samples.astype(np.int64))]
        steps = np.arange(1, len(samples) + 1) // self.net.hop
        return np.array(list(map(self.net.whitened, states)))[steps], steps
