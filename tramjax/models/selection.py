"""Model selection for recordings and series, by cross-validation within the training set.

The linear model is cheap, so it picks a frame's length first. Short trainings then choose between
the samples and those frames, and the longest time constant. Their held-out scores also give the
linear model's share in the outputs, and how long an answer is held.
"""

import concurrent.futures
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy  # its parts load on first use
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from tramjax import draws
from tramjax.errors import InputError, check_choice
from tramjax.io.coding.dataset import Dataset
from tramjax.io.coding.encoding import Coded
from tramjax.io.coding.holdout import FEWEST_TO_SCORE, Holdout
from tramjax.io.coding.steps import run_steps
from tramjax.models.linear import Linear, at_rows, averaged, in_frames, rows_at
from tramjax.models.scores import false_changes, for_each_level
from tramjax.nets.base import Net
from tramjax.nets.front_end import FRAMES, feature_count, hop_of
from tramjax.nets.leaky import HOLD_RAMP, MAX_AGE, MAX_WINDOW, LeakyNet, steadied
from tramjax.rules.base import Rule
from tramjax.rules.tram import Tram
from tramjax.rules.tram.leaky import HIDDEN, PASSES, TramSignals
from tramjax.rules.tram.series import TramSeries
from tramjax.tasks.base import Examples
from tramjax.tasks.stepwise import label_duration, longest
from tramjax.training.driver import strong

FOLDS = 3
SAMPLE = 2**14
"""So many answers, evenly spread, fit the linear models and judge the candidates."""
MOST_FEATURES = 1024
SPELL_SHARES = (16, 64, 4, 1)
"""The linear model's average spans the time for which a label lasts, over one of these. It takes
the first if no label changes within a recording, since then nothing shows what a delay costs."""
FEWEST_ROWS = 4
"""The hops for which a label, or a series, must last."""
REAL_WINDOWS = (0, 2, 4)
SERIES_WINDOWS, MOST_SERIES_ROWS = 4, 512
NEARLY_AS_GOOD, NO_DIFFERENCE = 1.05, 0.002
"""A ratio of two errors, and a gap between them, that don't tell two candidates apart."""
RAW_TRIAL, FRAMES_TRIAL = 8, 3
"""A trial is so many times shorter than the training itself."""
FRAMES_SHARE = 4
"""A net learns a short log's frames by heart sooner, and is shown down to so many times fewer."""
SERIES_TRIAL = (256, 2048)
"""The fewest and the most series that an iteration of the series net's trial shows."""
CLEAR = 3
"""With a lead of so many standard errors, the series net's other folds are not run."""
FRAMES_LEAD = 0.85
"""A short trial flatters frames, which are learnt sooner, so they need this much less error."""
MUCH_ERROR, NETS_LEAD = 0.1, 0.75
"""Slower neurons are tried where a net has this error, but under this share of the linear one's."""
SLOWER, SLOWEST = 2, 8
LINEAR_SHARES = (0.0, 0.1, 0.25, 0.5, 0.75, 0.9, 1.0)
HOPELESS = 2
"""A linear model with so many times the net's error gets no share: it could help only by luck."""
TEMPERATURES = np.geomspace(1 / 64, 4, 17)
MARGINS = (0.0, 1.0, 0.5, 0.25)
"""In log-odds."""
FALSE_CHANGE = 1 / 32
"""A false change counts as wrong answers for this share of a label's spell."""
MOST_LOST = 0.003
"""The accuracy that a hold may cost."""
MOST_HELD_ROWS = 2**17
TIME_SCALES = ("taps", "spacing", "slowest", "pooling", "stretch", "batch")
"""These count a net's steps, so whoever gives one has also chosen to read the samples."""


class Baseline(NamedTuple):
    """A linear model, with one like it for each fold, which that fold didn't train."""

    model: Linear
    by_fold: list[Linear]
    scores: np.ndarray
    """Held out, at the sampled answers, as are all the scores below."""
    error: float


class Candidate(NamedTuple):
    """A net's settings, and the blend of it and a linear model that did best."""

    rule: Any
    baseline: Baseline
    own_error: float
    """That of the net alone."""
    error: float
    linear_share: float = 0.0
    gains: tuple[float, float] = (1.0, 0.0)
    """The factors on the net's scores, and on the linear model's."""
    row_scores: np.ndarray | None = None
    """The net's own, after each row of frames. None for a series net."""
    slowest: int = -1

    @property
    def frame(self) -> int:
        return 1 if self.row_scores is None else self.baseline.model.frame

    @property
    def facts(self) -> dict[str, Any]:
        return {
            "net": "series" if self.row_scores is None else "leaky",
            "frame": self.frame,
            "time_constant": hop_of(self.frame) << self.slowest if self.slowest >= 0 else None,
            "linear_share": self.linear_share,
            "net_error": float(self.own_error),
            "linear_error": self.baseline.error,
            "error": float(self.error),
        }


@dataclasses.dataclass(frozen=True, kw_only=True)
class Selection:
    """What to train, and what to make of the trained net."""

    data: Dataset
    """In frames, if the net reads them."""
    rule: Rule
    baseline: Linear | None = None
    chosen: Candidate | None = None
    hold: tuple[int, float] = (0, 0.0)
    """The net's `hold` and `margin`."""
    tried: tuple[Candidate, ...] = ()

    def finished(self, net: Net) -> Net:
        """The trained neurons behind their front end, blended with the linear model."""
        if self.chosen is None or not isinstance(net, LeakyNet):
            return net
        (own, other), linear = self.chosen.gains, self.chosen.baseline.model
        weights, offset = (np.float32(other * part) for part in (linear.weights, linear.offset))
        return net.replace(
            frame=linear.frame,
            channels=sum(column.width for column in self.data.encoding.inputs),
            windows=linear.windows,
            linear=weights if other else None,
            readout=own * net.readout,
            direct=None if net.direct is None else own * net.direct,
            offset=own * net.offset + offset,
            hold=self.hold[0],
            margin=self.hold[1],
        )

    def facts(self, net: Net) -> dict[str, Any]:
        """What was chosen, as plain values. Times are in samples."""
        if self.baseline is None:
            return {}
        found: dict[str, Any] = {"linear_frame": self.baseline.frame}
        if self.chosen is None:
            return found
        found["candidates"] = [candidate.facts for candidate in self.tried]
        found |= self.chosen.facts | {"hold": self.hold[0] * hop_of(self.chosen.frame)}
        found["margin"] = self.hold[1]
        is_teachable = isinstance(net, LeakyNet) and net.class_means is not None
        return found | {"kept": vars(net)["kept"] if is_teachable else None}


class Selector:
    """It keeps a dataset's frames, which all of its splits share."""

    def __init__(
        self, data: Dataset, rule: Rule, frame: int | None, init: Net | None, seed: int
    ) -> None:
        check_choice("frame", frame, FRAMES)
        self.data, self.rule, self.key = data, rule, jax.random.key(seed)
        self.is_series = data.encoding.layout == "series"
        self.framed = functools.cache(functools.partial(in_frames, data))
        self.averages = functools.cache(self._averages)
        known = np.flatnonzero(data.scored)
        self.answers = self.steps = known[:: len(known) // SAMPLE | 1]
        if self.is_series:
            self.steps = np.cumsum(data.coded.lengths)[self.answers] - 1
        self.init = init.plain() if isinstance(init, LeakyNet) else init
        is_measured = self.is_series or (
            data.encoding.layout == "steps" and data.whole.family == "streams"
        )
        channels = data.coded.values.shape[1]
        self.applies = is_measured and channels <= MOST_FEATURES
        given = vars(rule) | dict(vars(rule).get("switches", ())) | vars(rule).get("rates", {})
        self.given = given
        is_tuned = isinstance(rule, Tram) and rule.preset == "tuned"
        is_bare = is_tuned and not (given["switches"] or given["rates"]) and init is None
        if is_tuned and self.is_series and ((frame or 1) > 1 or isinstance(init, LeakyNet)):
            self.rule = rule = rule.replace(preset="recurrent").sized(HIDDEN)
        kind = type(rule.options(data.whole)) if self.applies and isinstance(rule, Tram) else None
        self.is_leaky = self.applies and (kind is TramSignals or isinstance(rule, TramSignals))
        self.may_leak = self.is_leaky or (kind is TramSeries and is_bare and frame is None)
        self.may_slow = init is None and all(given.get(n) is None for n in ("slowest", "stretch"))
        if isinstance(init, LeakyNet):
            if frame not in (None, init.frame):
                raise InputError(f"the starting net has --frame {init.frame}, which it must keep")
            frame = init.frame
        if (frame or 1) > 1:
            self._check_frame(frame or 1)
        has_scales = any(given.get(name) is not None for name in TIME_SCALES)
        self.frame = 1 if frame is None and has_scales else frame

    def _averages(self, frame: int, windows: tuple[int, ...]) -> np.ndarray:
        """At the sampled answers."""
        rows = rows_at(self.data.recordings, frame, self.steps)
        return averaged(self.framed(frame).recordings, windows)[rows]

    def _check_frame(self, frame: int) -> None:
        if not self.is_leaky:
            raise InputError("a frame is for TRAM's leaky net, on recordings of measurements")
        if self.is_series and hop_of(frame) > (shortest := self.data.coded.lengths.min()):
            raise InputError(f"a series has only {shortest} samples, too few for --frame {frame}")
        if self.framed(frame).scored.sum() < FEWEST_TO_SCORE:
            raise InputError(f"the recordings are too few or too short for --frame {frame}")
        if feature_count(frame, self.data.coded.values.shape[1]) > MOST_FEATURES:
            raise InputError(f"frames of so many channels have over {MOST_FEATURES:,} features")

    def select(self, holdout: Holdout, cases: np.ndarray) -> Selection:
        """From the flagged cases alone. The folds keep the groups of `holdout` whole."""

        def data_in(frame: int) -> Dataset:
            data = self.framed(frame)
            return data if holdout is data.holdout else dataclasses.replace(data, holdout=holdout)

        plain = Selection(data=data_in(1), rule=self.rule)
        is_enough = self.data.scored.sum() >= FEWEST_TO_SCORE
        if not (self.applies and is_enough):
            return plain
        search = _Search(self, folds_of(plain.data, cases))
        if len(search.fold_numbers) < 2:
            return plain
        baseline = min(map(search.baseline, search.frames), key=lambda found: found.error)
        plain = dataclasses.replace(plain, baseline=baseline.model)
        if not self.may_leak:
            return plain
        tried = search.candidates(baseline)
        chosen = tried[0]
        for other in tried[1:]:
            learns_sooner = chosen.frame == 1 < other.frame and chosen.row_scores is not None
            bound = FRAMES_LEAD * chosen.error - NO_DIFFERENCE if learns_sooner else chosen.error
            chosen = other if other.error < bound else chosen
        return Selection(
            data=data_in(chosen.frame),
            rule=chosen.rule,
            baseline=baseline.model,
            chosen=chosen,
            hold=search.best_hold(chosen),
            tried=tuple(tried),
        )


class _Search:
    """The folds of one training set, and the answers by which they judge."""

    def __init__(self, selector: Selector, folds: np.ndarray) -> None:
        self.selector, self.data = selector, (data := selector.data)
        self.is_series, self.encoding = selector.is_series, data.encoding
        self.recordings = data.recordings
        self.folds = folds
        """Each answer's fold, or -1 outside the training set."""
        self.is_sampled = folds[selector.answers] >= 0
        self.answers, self.steps = (a[self.is_sampled] for a in (selector.answers, selector.steps))
        self.truth, self.fold = data.targets[self.answers], self.folds[self.answers]
        self.fold_numbers = np.unique(self.fold)
        self.spell = int(np.median(self.recordings.lengths))
        if not (self.is_series or self.encoding.real):
            counted = data.scored & (self.folds >= 0)
            self.spell = label_duration(data.targets[counted], counted, self.recordings.lengths)
        owners = np.searchsorted(self.recordings.firsts, self.steps, "right")
        self.has_changes = np.diff(self.truth, axis=0)[np.diff(owners) == 0].any()
        self.baseline = functools.cache(self._baseline)

    @property
    def frames(self) -> list[int]:
        """Those that leave a label enough steps. A series also has a most."""
        channels, most = self.recordings.values.shape[1], self.spell // FEWEST_ROWS
        if self.is_series:
            most = min(most, self.recordings.lengths.min())
        elif self.encoding.real or not self.has_changes:
            most = self.spell // SPELL_SHARES[0]
        fit = [f for f in FRAMES if feature_count(f, channels) <= MOST_FEATURES]
        fit = [f for f in fit if hop_of(f) <= most or f == 1]
        if self.is_series:
            return [f for f in fit if self.spell // hop_of(f) <= MOST_SERIES_ROWS] or fit[-1:]
        return fit

    def _windows(self, frame: int) -> list[tuple[int, ...]]:
        rows = max(self.spell // hop_of(frame), 1)
        whole = min((rows - 1).bit_length(), MAX_WINDOW)
        if self.is_series:  # several windows tell the early part from the late
            found = [(whole,), tuple(range(whole, -1, -1))[:SERIES_WINDOWS]]
        elif self.encoding.real:
            found = [(0,), REAL_WINDOWS]
        else:
            shares = SPELL_SHARES if self.has_changes else SPELL_SHARES[:1]
            found = [(min(max(rows // n, 1).bit_length() - 1, MAX_WINDOW),) for n in shares]
        features = feature_count(frame, self.recordings.values.shape[1])
        return [w for w in dict.fromkeys(found) if len(w) * features <= MOST_FEATURES]

    def _baseline(self, frame: int) -> Baseline:
        """With the windows that suit this frame best."""
        places, found = rows_at(self.recordings, frame, self.steps), []
        for windows in self._windows(frame):
            x = self.selector.averages(frame, windows)[self.is_sampled].astype(float)

            def fitted(flags: np.ndarray, x: np.ndarray = x, w: Any = windows) -> Linear:
                flags = flags & (places >= 0) if (flags & (places >= 0)).any() else flags
                return Linear.fit(frame, w, x[flags], self.truth[flags], self.encoding)

            by_fold = [fitted(self.fold != k) for k in self.fold_numbers]
            scores = self._by_fold([model.scores(x) for model in by_fold], self.fold)
            scores[places < 0] = 0
            found.append(Baseline(fitted(self.fold >= 0), by_fold, scores, self._error(scores)))
        return min(found, key=lambda baseline: baseline.error)

    def _best_frame(self, best: Baseline) -> int:
        """Of those that are nearly the best, a log takes the shortest, which answers soonest.

        A series takes the longest, which leaves the fewest steps to learn from.
        """
        bound = NEARLY_AS_GOOD * best.error + NO_DIFFERENCE
        frames = [frame for frame in self.frames if self.baseline(frame).error <= bound]
        return frames[-1] if self.is_series else frames[0]

    def candidates(self, baseline: Baseline) -> list[Candidate]:
        """The simplest first."""
        selector, rule, found = self.selector, self.selector.rule, []
        frames = [selector.frame] if selector.frame else sorted({1, self._best_frame(baseline)})
        if not selector.is_leaky:
            candidate, is_beaten = self._series_net(baseline)
            if not is_beaten:
                return [candidate]
            rule = rule.replace(preset="recurrent").sized(HIDDEN)
            found, frames = [candidate], frames[-1:]
        with concurrent.futures.ThreadPoolExecutor() as pool:  # most of the time is compiling
            found += pool.map(functools.partial(self._leaky_net, rule), frames)
        best = min(found, key=lambda candidate: candidate.error)
        while selector.may_slow and not self.is_series and self._needs_memory(best, baseline):
            slowest = best.slowest + SLOWER
            found.append(self._leaky_net(rule.replace(slowest=slowest), best.frame))
            if found[-1].error > best.error / NEARLY_AS_GOOD:
                break
            best = found[-1]
        return found

    def _needs_memory(self, best: Candidate, baseline: Baseline) -> bool:
        has_room = 2**best.slowest < longest(self.selector.framed(best.frame).whole) / 4
        leads = MUCH_ERROR < best.own_error < NETS_LEAD * baseline.error
        return leads and has_room and best.slowest + SLOWER <= SLOWEST

    def _series_net(self, baseline: Baseline) -> tuple[Candidate, bool]:
        """It, and whether the linear model beats it by more than two standard errors."""
        rule, whole = self.selector.rule, self.data.whole
        trial = rule.replace(hidden=min(vars(rule)["hidden"] or HIDDEN, HIDDEN)).options(whole)
        trial = trial.replace(shown=int(np.clip(whole.count, *SERIES_TRIAL)))
        # The same series for every split, so that they share compiled code.
        judged = self.selector.answers[:: len(self.selector.answers) // SERIES_TRIAL[0] | 1]
        coded, scores = self.data.coded_of(judged), np.zeros_like(self.data.targets)
        for k, net in zip(
            self.fold_numbers, self._trials(trial, self.data, self.folds), strict=True
        ):
            own = self.folds[judged] == k
            scores[judged[own]] = self.encoding.predict(net, coded, None).scores[own]
            is_judged = np.isin(self.answers, judged) & (self.fold <= k)
            errors = self._errors(scores[self.answers])[is_judged]
            lead = errors - self._errors(baseline.scores)[is_judged]
            doubt = lead.std() / math.sqrt(len(lead)) if len(lead) > 1 else math.inf
            if len(lead) >= FEWEST_TO_SCORE and abs(lead.mean()) >= CLEAR * doubt:
                break
        return Candidate(rule, baseline, errors.mean(), errors.mean()), lead.mean() > 2 * doubt

    def _leaky_net(self, rule: Rule, frame: int) -> Candidate:
        data = self.selector.framed(frame)
        options = rule.options(data.whole)
        if frame > 1 and not self.is_series and self.selector.given.get("shown") is None:
            passes = 2 * PASSES * len(data.scored) // options.stretch // options.cycle
            shown = int(np.clip(passes, options.shown // FRAMES_SHARE, options.shown))
            rule, options = rule.replace(shown=shown), options.replace(shown=shown)
        shorter = RAW_TRIAL if frame == 1 else FRAMES_TRIAL
        trial = options.replace(shown=-(-options.shown // shorter))
        folds = self._row_folds(frame)
        nets = self._trials(trial, data, self.folds if self.is_series else folds)
        row_scores = np.zeros((len(folds), self.truth.shape[1]), np.float32)
        for k, net in zip(self.fold_numbers, nets, strict=True):
            if (own := folds == k).any():
                row_scores[own] = run_steps(net, _runs(data.recordings, own))[1].scores
        scores, baseline = (
            at_rows(row_scores, self.recordings, frame, self.steps),
            self.baseline(frame),
        )
        own_gain, other_gain = map(self._temperature, (scores, baseline.scores))
        blends = []
        is_hopeless = baseline.error > HOPELESS * self._error(scores) + NO_DIFFERENCE
        for share in LINEAR_SHARES[: 1 if is_hopeless else None]:
            gains = (1 - share) * own_gain, share * other_gain
            blend = gains[0] * scores + gains[1] * baseline.scores
            blends.append((self._error(blend), self._log_loss(blend), share, gains))
        # Either part alone is smaller than a blend, and is taken if it does as well.
        alone = min(blends[0], blends[-1])
        error, _, share, gains = (
            alone if alone[0] <= min(blends)[0] + NO_DIFFERENCE / 2 else min(blends)
        )
        return Candidate(
            rule, baseline, blends[0][0], error, share, gains, row_scores, options.slowest
        )

    def _trials(self, rule: Any, data: Dataset, folds: np.ndarray) -> Iterator[Net]:
        """A net for each fold. They mask one task, and so share their compiled code."""
        for k in self.fold_numbers:
            learnt = (folds >= 0) & (folds != k)
            if self.is_series:
                task = data.masked(learnt)
            else:
                leaves = jax.tree.leaves(
                    dataclasses.replace(data, scored=data.scored & learnt).whole
                )
                task = jax.tree.unflatten(jax.tree.structure(data.whole), leaves)
            yield _trained(strong(rule), self.selector.key, task, self.selector.init)

    def best_hold(self, chosen: Candidate) -> tuple[int, float]:
        """The one with the fewest wrong answers and false changes, taken together."""
        if chosen.row_scores is None or self.is_series or not self.encoding.has_one_class_column:
            return 0, 0.0
        data, baseline = self.selector.framed(chosen.frame), chosen.baseline
        spell = self.spell // hop_of(chosen.frame)
        most = min(spell // 4, MAX_AGE >> HOLD_RAMP)
        if not most:
            return 0, 0.0
        folds, x = self._row_folds(chosen.frame), averaged(data.recordings, baseline.model.windows)
        rows = np.flatnonzero(folds >= 0)[:MOST_HELD_ROWS]
        linear = self._by_fold([model.scores(x[rows]) for model in baseline.by_fold], folds[rows])
        scores = chosen.gains[0] * chosen.row_scores[rows] + chosen.gains[1] * linear
        ages = np.concatenate([_runs(data.recordings, folds == k).ages for k in self.fold_numbers])
        ages = ages[np.argsort(np.argsort(folds[folds >= 0], kind="stable"))][: len(rows)]
        known = data.scored[rows]
        truth = self.encoding.targets[0].chosen(data.targets[rows[known]])
        runs, options = np.cumsum(ages == 0)[known], [(0, 0.0)]
        options += itertools.product((2**n for n in range(most.bit_length())), MARGINS)
        holds, margins = map(np.array, zip(*options, strict=True))
        each = _held_classes(
            np.float32(scores), np.int32(ages), np.int32(holds), np.float32(margins)
        )
        # With no change of label to be late for, each recording's start stands for one.
        delayed = 0 if self.has_changes else (ages == 0).sum()
        answers = np.asarray(each)[:, known]
        wrong = (answers != truth).sum(axis=1)
        false = np.array([false_changes(given, truth, runs) for given in answers])
        is_affordable = wrong <= wrong.min() + MOST_LOST * len(truth)
        costs = wrong + holds * delayed + FALSE_CHANGE * spell * false
        return options[np.where(is_affordable, costs, np.inf).argmin()]

    def _row_folds(self, frame: int) -> np.ndarray:
        if self.is_series:
            return np.repeat(self.folds, self.selector.framed(frame).coded.lengths)
        return self.folds[(self.recordings.ages + 1) % hop_of(frame) == 0]

    def _by_fold(self, each: list[Any], folds: np.ndarray) -> np.ndarray:
        """Each row from the array of its own fold."""
        return np.select([folds[:, None] == k for k in self.fold_numbers], each)

    def _errors(self, scores: np.ndarray) -> np.ndarray:
        if self.encoding.real:
            return ((scores - self.truth) ** 2).mean(axis=1)
        pairs = zip(*map(self.encoding.by_target, (scores, self.truth)), strict=True)
        return np.mean(
            [c.chosen(given) != c.chosen(true) for (c, given), (_, true) in pairs], axis=0
        )

    def _error(self, scores: np.ndarray) -> float:
        return float(self._errors(scores).mean())

    def _log_loss(self, scores: np.ndarray) -> float:
        total = 0.0
        pairs = zip(*map(self.encoding.by_target, (scores, self.truth)), strict=True)
        for (column, given), (_, true) in () if self.encoding.real else pairs:
            logs = scipy.special.log_softmax(for_each_level(given), axis=1)
            total -= logs[np.arange(len(logs)), column.chosen(true)].mean()
        return total

    def _temperature(self, scores: np.ndarray) -> float:
        """The factor that turns scores into log-odds."""
        if self.encoding.real:
            return 1.0
        return float(min(TEMPERATURES, key=lambda factor: self._log_loss(factor * scores)))


def folds_of(data: Dataset, cases: np.ndarray) -> np.ndarray:
    """Each answer's fold, or -1 outside the flagged cases. Groups are never parted.

    If the cases are all one group, the answers of each class are cut in time.
    """
    turns, sizes = data.holdout.turns, data.holdout.sizes * cases
    totals = np.bincount(turns, sizes)
    by_case = (FOLDS * (totals.cumsum() - totals / 2) // totals.sum())[turns].clip(0, FOLDS - 1)
    by_case = np.where(cases, by_case.astype(int), -1)
    folds = by_case if data.encoding.when == "last step" else np.repeat(by_case, data.coded.lengths)
    if len(np.unique(by_case[sizes > 0])) > 1:
        return folds
    labels = data.encoding.targets[0].chosen(data.targets[:, : data.encoding.groups[0]])
    labels = np.where(data.scored, labels * (not data.encoding.real), -1)
    for own in ((labels == label) & (folds >= 0) for label in np.unique(labels)):
        folds[own] = FOLDS * np.arange(own.sum()) // max(own.sum(), 1)
    return folds


def _runs(coded: Coded, kept: np.ndarray) -> Coded:
    """The flagged rows, as recordings that end wherever a row is left out."""
    rows = np.flatnonzero(kept)
    begins = (np.diff(rows, prepend=-2) > 1) | (coded.ages[rows] == 0)
    return Coded(coded.values[rows], np.diff(np.flatnonzero(begins), append=len(rows)))


@jax.jit
def _trained(rule: Any, key: PRNGKeyArray, task: Examples, init: Net | None) -> Net:
    def iteration(number: Array, state: Any) -> Any:
        return rule.step(draws.subkey(key, 1 + number), state, task)[0]

    first = rule.init(draws.subkey(key, 0), task, init)
    return rule.net(lax.fori_loop(0, rule.cycle, iteration, first))


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, None, 0, 0))
def _held_classes(scores: Array, ages: Array, hold: Array, margin: Array) -> Array:
    def step(state: tuple[Array, Array], row: tuple[Array, Array]) -> tuple[Any, Array]:
        state = steadied(state[0], state[1] * (row[1] > 0), *row, hold, margin)
        return state, state[0].argmax() if scores.shape[1] > 1 else state[0][0] >= 0

    return lax.scan(step, (scores[0], ages[0]), (scores, ages))[1]
